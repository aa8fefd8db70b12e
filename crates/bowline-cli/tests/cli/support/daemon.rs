//! Real servers and controllers that a test runs on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use serde_json::json;

use super::{TestStack, eventually, find_program};

/// The program ends when this is dropped, or with the process.
pub struct Daemon {
    _keeper: Child,
}

impl Daemon {
    /// Arguments are split at spaces. It gets no variables but these.
    pub fn start(program: &Path, arguments: &str, variables: &[(&str, &Path)], log: Stdio) -> Self {
        let mut keeper = Command::new(find_program("sh").unwrap());
        keeper
            .args(["-c", r#""$0" "$@" >&2 & read _; kill $!"#])
            .arg(program)
            .args(arguments.split_whitespace());
        keeper.env_clear().envs(variables.iter().copied());
        Self { _keeper: keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap() }
    }
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

impl TestStack {
    /// Starts a registry without TLS, and gives its address. With a line of `htpasswd`, it wants that login.
    pub fn registry(&self, htpasswd: Option<&str>) -> Option<(Daemon, String)> {
        let (program, address) = (find_program("docker-registry")?, free_address());
        let storage = json!({"filesystem": {"rootdirectory": self.path("../registry")}});
        let mut config = json!({"version": 0.1, "storage": storage, "http": {"addr": address}});
        if let Some(line) = htpasswd {
            self.file("../htpasswd", line);
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": self.path("../htpasswd")}});
        }
        self.file("../registry.yaml", config.to_string());
        let arguments = format!("serve {}", self.path("../registry.yaml").display());
        let daemon = Daemon::start(&program, &arguments, &[], Stdio::null());
        eventually("the registry listens", || TcpStream::connect(&address).is_ok());
        Some((daemon, address))
    }

    /// Commits all that is in the folder, which becomes a repository if it is none.
    pub fn commit_all(&self, folder: &str) -> &Self {
        let commit = "-c user.name=test -c user.email=test@example.com commit -q --allow-empty -m change";
        self.shell(&format!("cd {folder}; git init -q -b main; git add -A; git {commit}")).succeeds();
        self
    }

    /// Serves the repositories beside the stack's folder, itself `stack` among them, until the process ends.
    /// Gives the URL that they are under.
    pub fn git_server(&self) -> String {
        let (listener, root) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), fs::canonicalize(self.path("..")).unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(answer_as_git(&stream, &root)))
        });
        url
    }
}

/// Passes one request to `git http-backend`.
fn answer_as_git(mut stream: &TcpStream, root: &Path) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
        pairs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let [method, target, ..] = head.first().map_or("", String::as_str).split(' ').collect::<Vec<_>>()[..]
    else {
        return Ok(());
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", method),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    backend.stdin.take().unwrap().write_all(&body)?;
    stream.write_all(
        &[b"HTTP/1.1 200 OK\r\nConnection: close\r\n", &backend.wait_with_output()?.stdout[..]].concat(),
    )
}
