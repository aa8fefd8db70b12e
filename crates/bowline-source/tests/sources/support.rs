//! A scratch folder that is also the home folder, and the programs that tests run in it.

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use bowline_core::Diagnostic;
use bowline_programs::{Program, Store};
use bowline_source::{
    ChartRequest, Environment, LOCKFILE, Loaded, Options, Repository, RetryPolicy, SecretOptions, Secrets,
    Sources,
};
pub use bowline_testing::installed;
use tempfile::TempDir;

static HELM: LazyLock<PathBuf> =
    LazyLock::new(|| Store::from_env().unwrap().path(Program::Helm4, &|_| {}).unwrap());

const RETRY: RetryPolicy =
    RetryPolicy { attempts: 3, backoff: Duration::from_millis(1), stall: Duration::from_secs(60) };

pub struct Home {
    _folder: TempDir,
    pub root: PathBuf,
}

impl Home {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Puts a shell script on the PATH. Another process writes it: a file that this one has had open for
    /// writing may still be open in a child forked meanwhile, and then cannot be run.
    pub fn script(&self, name: &str, body: &str) {
        let draft = self.write(&format!("bin/{name}.draft"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        self.run("cp", &[draft.to_str().unwrap(), &format!("bin/{name}")]);
    }

    pub fn chart(&self, folder: &str, name: &str, version: &str, more: &str) {
        self.write(
            &format!("{folder}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: {version}\n{more}"),
        );
    }

    /// Packages versions of a chart into `site/` with Helm.
    pub fn package(&self, name: &str, versions: &[&str], description: &str) {
        let folders: Vec<String> =
            versions.iter().map(|version| format!("drafts/{name}-{version}")).collect();
        for (folder, version) in folders.iter().zip(versions) {
            self.chart(folder, name, version, &format!("description: {description}\n"));
        }
        self.helm(&format!("package -d site {}", folders.join(" ")));
    }

    pub fn publish(&self, name: &str, versions: &[&str], description: &str) {
        self.package(name, versions, description);
        self.helm("repo index site");
    }

    pub fn helm(&self, arguments: &str) -> String {
        self.run(&*HELM, &arguments.split(' ').collect::<Vec<_>>())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables()).current_dir(&self.root).stdin(Stdio::null());
        command
    }

    /// Its standard output, then its standard error.
    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{arguments:?}: {printed}");
        printed
    }

    fn variables(&self) -> [(&'static str, String); 2] {
        let path = format!("{}:{}", self.path("bin").display(), env::var("PATH").unwrap());
        [("HOME", self.root.display().to_string()), ("PATH", path)]
    }

    pub fn environment(&self) -> Environment {
        self.variables().into_iter().collect()
    }

    pub fn options(&self) -> Options {
        let lockfile = Some(self.path(LOCKFILE));
        Options { environment: self.environment(), lockfile, retry: RETRY, ..Options::default() }
    }

    pub fn offline(&self) -> Options {
        Options { offline: true, ..self.options() }
    }

    /// Options in which `shop` is an alias of this repository.
    pub fn with_shop(&self, url: &str) -> Options {
        self.with_repository(Repository { url: url.to_owned(), ..Repository::default() }, &[])
    }

    /// Options in which this is the repository `shop`, and these variables are set.
    pub fn with_repository(&self, shop: Repository, variables: &[(&str, &str)]) -> Options {
        let environment =
            variables.iter().fold(self.environment(), |all, (name, value)| all.with(name, value));
        let secrets =
            Secrets::new(SecretOptions { environment: environment.clone(), ..self.secret_options() });
        Options { repositories: [("shop".to_owned(), shop)].into(), environment, secrets, ..self.options() }
    }

    pub fn secret_options(&self) -> SecretOptions {
        let (environment, root) = (self.environment(), self.root.clone());
        SecretOptions { environment, root, retry: RETRY, ..SecretOptions::default() }
    }

    pub fn request(&self, reference: &str, version: &str) -> ChartRequest {
        let version = Some(version.to_owned()).filter(|version| !version.is_empty());
        ChartRequest {
            reference: reference.to_owned(),
            base: self.root.clone(),
            version,
            ..ChartRequest::default()
        }
    }

    /// Loads a chart in a run of its own.
    pub async fn load(&self, options: Options, reference: &str, version: &str) -> Result<Loaded, Diagnostic> {
        Sources::new(options).chart(&self.request(reference, version)).await
    }

    pub fn clear_cache(&self) {
        let cache = self.path(".cache/bowline");
        if cache.exists() {
            fs::remove_dir_all(cache).unwrap();
        }
    }
}

/// Callers spawn these futures and nest them, so they must be `Send` and small.
pub fn sendable<F: Future + Send>(future: F) -> F {
    assert!(size_of::<F>() < 16 << 10, "the future has {} bytes", size_of::<F>());
    future
}

/// Asserts that some part of the error says this.
#[track_caller]
pub fn says<T>(result: &Result<T, Diagnostic>, words: &str) {
    let shown = everything(result);
    assert!(shown.contains(words), "`{words}` is not in: {shown}");
}

/// Asserts that no part of the error shows the marker that tests use for secret values.
#[track_caller]
pub fn keeps_quiet<T>(result: &Result<T, Diagnostic>) {
    let shown = everything(result);
    assert!(!shown.contains("HUSH"), "{shown}");
}

#[track_caller]
fn everything<T>(result: &Result<T, Diagnostic>) -> String {
    let Err(error) = result else { panic!("it succeeded") };
    format!("{error}\n{}", serde_json::to_string(error).unwrap())
}

/// A server program, which ends with the value.
pub struct Daemon {
    child: Child,
    pub host: String,
}

impl Daemon {
    /// `command` is given the address to listen on.
    pub fn start(log: &Path, command: impl FnOnce(&str) -> Command) -> Self {
        let host = format!("127.0.0.1:{}", free_ports());
        let output = fs::File::create(log).unwrap();
        let child = command(&host).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let mut daemon = Self { child, host };
        while TcpStream::connect(&daemon.host).is_err() {
            assert!(daemon.child.try_wait().unwrap().is_none(), "{}", fs::read_to_string(log).unwrap());
            std::thread::sleep(Duration::from_millis(20));
        }
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The first of two, since Vault also takes the port after its own.
fn free_ports() -> u16 {
    loop {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        if port.checked_add(1).is_some_and(|next| TcpListener::bind(("127.0.0.1", next)).is_ok()) {
            return port;
        }
    }
}
