//! How sandboxes start and end. The ignored tests are the parts that other processes play.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use bowline_core::Diagnostic;
use bowline_programs::Store;
use bowline_sandbox::named::{self, State};
use bowline_sandbox::{Error, Options, Sandbox};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{SANDBOX, client_for, eventually};

const PLAYING: &str = "BOWLINE_TEST_PLAYING";

/// This test binary, running one ignored test, behind a proxy that does not exist.
fn playing(part: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--ignored", "--nocapture", &format!("lifetime::{part}")]).env(PLAYING, "1");
    command.env("HTTPS_PROXY", "http://127.0.0.1:1").env_remove("NO_PROXY").env_remove("no_proxy");
    command.env_remove("RUST_BACKTRACE");
    command
}

#[tokio::test]
#[ignore = "run by another test"]
async fn owner() {
    let Some(root) = env::var_os(PLAYING).and(env::var_os("BOWLINE_SANDBOX_DIR")) else { return };
    let mut interrupts = signal(SignalKind::interrupt()).unwrap();
    fs::write(Path::new(&root).join("ready"), SANDBOX.server()).unwrap();
    interrupts.recv().await;
    client_for(SANDBOX.kubeconfig()).await.probe("/readyz").await.unwrap();
    fs::write(Path::new(&root).join("cleaned-up"), "").unwrap();
    io::read_to_string(io::stdin()).unwrap();
}

#[tokio::test]
#[ignore = "run by another test"]
async fn server() {
    if env::var_os(PLAYING).is_some() {
        named::serve().await.map_err(Diagnostic::from).unwrap();
    }
}

/// How many processes have `folder` in their command line.
fn processes_in(folder: &Path) -> usize {
    let commands =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    commands.filter(|command| String::from_utf8_lossy(command).contains(folder.to_str().unwrap())).count()
}

fn folders_in(parent: &Path) -> usize {
    fs::read_dir(parent).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
}

/// Programs that complain and exit.
fn broken_programs() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["etcd", "kube-apiserver", "kube-controller-manager"] {
        let path = folder.path().join(name);
        fs::write(&path, "#!/bin/sh\necho no space left on device >&2\nexit 3\n").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

#[tokio::test]
async fn a_throwaway_sandbox_outlasts_ctrl_c_and_leaves_nothing_after_sigkill() {
    // Downloads the programs, which the owner could not do through its proxy.
    assert!(SANDBOX.version().starts_with("v1."));
    let root = TempDir::new().unwrap();
    let mut command = playing("owner");
    command
        .env("BOWLINE_SANDBOX_DIR", root.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null());
    let mut owner = command.spawn().unwrap();
    eventually("the owner's sandbox", async || root.path().join("ready").exists()).await;

    kill_process_group(Pid::from_child(&owner), Signal::INT).unwrap();
    eventually("the owner to clean up", async || root.path().join("cleaned-up").exists()).await;
    assert_eq!(processes_in(root.path()), 4);

    kill_process_group(Pid::from_child(&owner), Signal::KILL).unwrap();
    owner.wait().unwrap();
    eventually("the processes to end", async || processes_in(root.path()) == 0).await;
    assert_eq!(folders_in(&root.path().join("throwaway")), 0);
}

#[tokio::test]
async fn a_failed_start_shows_the_log_and_leaves_no_state_nor_any_that_was_abandoned() {
    let (root, programs) = (TempDir::new().unwrap(), broken_programs());
    fs::create_dir_all(root.path().join("throwaway/abandoned")).unwrap();
    let options = Options::new(root.path(), Store::folder(programs.path()));
    let own_options = options.clone();
    let start = tokio::spawn(async move { Sandbox::start(&own_options, |_| {}).await });
    let error = Diagnostic::from(start.await.unwrap().err().unwrap());
    assert_eq!(error.message, "etcd stopped unexpectedly (exit status: 3)");
    assert_eq!(error.notes, ["log: no space left on device"]);
    assert_eq!((processes_in(root.path()), folders_in(&root.path().join("throwaway"))), (0, 0));

    let error = Diagnostic::from(named::up(&options, "dev", playing("server"), |_| {}).await.unwrap_err());
    assert!(error.notes.concat().contains("no space left on device"), "{error:?}");
}

#[tokio::test]
async fn a_named_sandbox_starts_once_turns_stale_when_killed_and_goes_down() {
    let (root, name) = (TempDir::new().unwrap(), "../eu/prod");
    let options = Options::new(root.path(), Store::from_env().unwrap());
    let up = || named::up(&options, name, playing("server"), |_| {});
    let state = || named::find(&options, name).unwrap().map(|status| status.state);
    assert_eq!(state(), None);

    let (first, same) = tokio::try_join!(up(), up()).unwrap();
    assert_eq!(first, same);
    assert_eq!(state(), Some(State::Running(first.clone())));
    assert_eq!(named::list(&options).unwrap().iter().map(|status| &status.name).collect::<Vec<_>>(), [name]);
    client_for(&first.kubeconfig).await.probe("/readyz").await.unwrap();

    kill_process(Pid::from_raw(first.pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
    eventually("a stale sandbox", async || state() == Some(State::Stale)).await;
    let second = up().await.unwrap();
    assert_ne!(second.started, first.started);

    fs::write(second.kubeconfig.with_file_name("sandbox.json"), r#"{"format": 2}"#).unwrap();
    assert!(matches!(named::find(&options, name), Err(Error::NewerRecord(_))));

    assert!(named::down(&options, name).await.unwrap());
    assert_eq!((processes_in(root.path()), state()), (0, None));
    assert!(!named::down(&options, name).await.unwrap());
    assert!(matches!(named::down(&options, "").await, Err(Error::InvalidName(_))));
}
