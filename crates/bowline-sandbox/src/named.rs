//! Sandboxes that last until they are taken down, each kept by a detached process.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, io, process};

use bowline_programs::Progress;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::control_plane::{ControlPlane, Programs, Remains};
use crate::folder::{Folder, ensure_parent, folders_in, ignore_absence, is_held, take_lock};
use crate::task::{poll, unblocked};
use crate::{Error, Options, Webhooks};

/// How [`up`] tells [`serve`] the state folder.
const FOLDER_VARIABLE: &str = "BOWLINE_SANDBOX_SERVE";
const RECORD_FILE: &str = "sandbox.json";
const RECORD_FORMAT: u64 = 1;
const SERVE_LOG: &str = "serve";
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// A cluster may have any name, so what a file name cannot hold is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const MAX_FOLDER_NAME: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    /// Holds the logs.
    pub folder: PathBuf,
    pub state: State,
    pub webhooks: Webhooks,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running(Running),
    /// Its processes were killed, or the machine restarted. [`up`] replaces it with an empty one.
    Stale,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running {
    pub kubeconfig: PathBuf,
    pub server: String,
    /// Of Kubernetes, such as `v1.34.3`.
    pub version: String,
    pub pid: u32,
    pub started: Timestamp,
}

/// Starts the sandbox unless it is running, and returns once it is ready.
///
/// `serve_command` must run a program that calls [`serve`]. It needs no argument for the name.
pub async fn up(
    options: &Options,
    name: &str,
    serve_command: Command,
    progress: impl Fn(Progress) + Send + Sync + 'static,
) -> Result<Running, Error> {
    let (_turn, folder) = take_turn(options, name).await?;
    if !folder.is_alive() {
        let store = options.programs.clone();
        let programs = unblocked(move || Programs::fetch(&store, &progress)).await?;
        folder.remove()?;
        let lock = folder.create(options.webhooks)?;
        programs.link_into(&folder)?;
        launch(serve_command, &folder, lock)?;
    } else if options.webhooks == Webhooks::Loopback && folder.webhooks() == Webhooks::Skipped {
        return Err(Error::SkipsWebhooks(name.to_owned()));
    }
    poll(|| match state_of(&folder) {
        Ok(State::Starting) => None,
        Ok(State::Running(running)) => Some(Ok(running)),
        Ok(State::Stale) => {
            Some(Err(Error::NotStarted { name: name.to_owned(), log: folder.log_tail(SERVE_LOG) }))
        }
        Err(error) => Some(Err(error)),
    })
    .await
}

/// The work of the process that [`up`] starts. Returns when the sandbox is taken down or its folder removed.
pub async fn serve() -> Result<(), Error> {
    let folder = Folder::at(env::var_os(FOLDER_VARIABLE).ok_or(Error::NotStartedByUp)?.into());
    // Leaving the session puts it beyond the terminal's Ctrl-C and hang-up.
    rustix::process::setsid().map_err(|_| Error::NotStartedByUp)?;
    let lock =
        || io::stdin().as_fd().try_clone_to_owned().map(File::from).map_err(Error::state(folder.path()));
    tokio::select! {
        () = dismissal(lock()?) => Ok(()),
        failure = keep_running(&folder, lock()?) => failure,
    }
}

/// Stops the sandbox and removes its state. Says whether there was one.
pub async fn down(options: &Options, name: &str) -> Result<bool, Error> {
    let (_turn, folder) = take_turn(options, name).await?;
    let existed = folder.path().exists();
    if let Ok(lock) = File::open(folder.lock_path()) {
        fs::remove_file(folder.lock_path()).map_err(Error::state(folder.path()))?;
        timeout(STOP_TIMEOUT, poll(|| (!is_held(&lock)).then_some(()))).await.map_err(|_| {
            let pid = read_record(&folder).ok().flatten().map(|running| running.pid);
            Error::NotStopped { name: name.to_owned(), pid }
        })?;
    }
    folder.remove().map(|()| existed)
}

pub fn find(options: &Options, name: &str) -> Result<Option<Status>, Error> {
    let path = parent(options).join(folder_name(name)?);
    path.is_dir().then(|| status_of(&Folder::at(path))).transpose()
}

pub fn list(options: &Options) -> Result<Vec<Status>, Error> {
    folders_in(&parent(options))?.iter().map(status_of).collect()
}

fn parent(options: &Options) -> PathBuf {
    options.root.join("named")
}

fn folder_name(name: &str) -> Result<String, Error> {
    Some(utf8_percent_encode(name, ESCAPED).to_string())
        .filter(|escaped| (1..=MAX_FOLDER_NAME).contains(&escaped.len()))
        .ok_or_else(|| Error::InvalidName(name.to_owned()))
}

/// Waits until no other command is starting or stopping this sandbox.
async fn take_turn(options: &Options, name: &str) -> Result<(File, Folder), Error> {
    let name = folder_name(name)?;
    let path = ensure_parent(&parent(options))?.join(name);
    unblocked(move || Ok((take_lock(&path.with_extension("lock"))?, Folder::at(path)))).await
}

/// The lock goes along as standard input, so that it is never free in between.
fn launch(mut command: Command, folder: &Folder, lock: File) -> Result<(), Error> {
    command
        .env(FOLDER_VARIABLE, folder.path())
        .stdin(lock)
        .stdout(folder.open_log(SERVE_LOG)?)
        .stderr(folder.open_log(SERVE_LOG)?);
    // tokio reaps a child whose handle is dropped.
    tokio::process::Command::from(command).spawn().map(drop).map_err(Error::spawn("the sandbox's process"))
}

/// Resolves once the lock file has been removed, which is how [`down`] asks for a stop without a signal.
async fn dismissal(lock: File) {
    while lock.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn keep_running(folder: &Folder, lock: File) -> Result<(), Error> {
    let mut control_plane = ControlPlane::start(folder, lock, Remains::Kept).await?;
    let running = Running {
        kubeconfig: folder.kubeconfig(),
        server: control_plane.server.clone(),
        version: control_plane.version.clone(),
        pid: process::id(),
        started: Timestamp::now(),
    };
    let running = serde_json::to_value(running).map_err(|error| Error::state(folder.path())(error.into()))?;
    folder.write(RECORD_FILE, json!({"format": RECORD_FORMAT, "sandbox": running}).to_string())?;
    loop {
        sleep(Duration::from_secs(1)).await;
        control_plane.check()?;
    }
}

fn status_of(folder: &Folder) -> Result<Status, Error> {
    let escaped = folder.path().file_name().unwrap_or_default().to_string_lossy();
    let name = percent_decode_str(&escaped).decode_utf8_lossy().into_owned();
    Ok(Status {
        name,
        folder: folder.path().to_owned(),
        state: state_of(folder)?,
        webhooks: folder.webhooks(),
    })
}

fn state_of(folder: &Folder) -> Result<State, Error> {
    if !folder.is_alive() {
        return Ok(State::Stale);
    }
    Ok(read_record(folder)?.map_or(State::Starting, State::Running))
}

fn read_record(folder: &Folder) -> Result<Option<Running>, Error> {
    let path = folder.path().join(RECORD_FILE);
    let Some(bytes) = ignore_absence(fs::read(&path).map(Some)).map_err(Error::state(&path))? else {
        return Ok(None);
    };
    parse_record(&bytes, path).map(Some)
}

fn parse_record(bytes: &[u8], path: PathBuf) -> Result<Running, Error> {
    let damaged = |error: serde_json::Error| Error::state(&path)(error.into());
    let record: Value = serde_json::from_slice(bytes).map_err(damaged)?;
    if record["format"].as_u64() > Some(RECORD_FORMAT) {
        return Err(Error::NewerRecord(path));
    }
    Running::deserialize(&record["sandbox"]).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"format":1,"sandbox":{"kubeconfig":"/s/kubeconfig","pid":7,
        "server":"https://127.0.0.1:6443","started":"2026-01-02T03:04:05Z","version":"v1.34.3"}}"#;

    #[test]
    fn format_1_reads_and_a_newer_one_is_refused() {
        let read = |text: &str| parse_record(text.as_bytes(), PathBuf::new());
        assert_eq!(read(FORMAT_1).unwrap().server, "https://127.0.0.1:6443");
        assert!(matches!(read(r#"{"format":2}"#), Err(Error::NewerRecord(_))));
    }
}
