use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bowline_core::{Diagnostic, Digest};
use tempfile::TempDir;

use super::*;

enum Reply {
    Whole,
    Status(u16),
    Cut,
    Stalled,
    Corrupt,
    WholeAfter(mpsc::Receiver<()>),
}

/// A loopback mirror of one package, which gives the scripted replies in turn, and an empty cache.
struct Mirror {
    channel: Channel,
    sha256: String,
    requests: Arc<Mutex<Vec<String>>>,
    cache: TempDir,
}

impl Mirror {
    fn new(replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = mirror_url(&format!("http://user:hunter2@{}/channel/", listener.local_addr().unwrap()));
        let (archive, requests) = (archive(), Arc::new(Mutex::new(Vec::new())));
        let (sha256, seen, replies) = (Digest::of(&archive).hex(), requests.clone(), replies.into_iter());
        thread::spawn(move || {
            let mut stalled = Vec::new();
            for (stream, reply) in listener.incoming().map(Result::unwrap).zip(replies) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                seen.lock().unwrap().push(head[0].clone());
                answer(&stream, &reply, &archive);
                stalled.extend(matches!(reply, Reply::Stalled).then_some(stream));
            }
        });
        let cache = TempDir::new().unwrap();
        let retry = RetryPolicy { attempts: 5, backoff: Duration::ZERO, ..RetryPolicy::default() };
        Self { channel: Channel { url, cache: cache.path().to_owned(), retry }, sha256, requests, cache }
    }

    fn install(&self, progress: &dyn Fn(Progress)) -> Result<PathBuf, Error> {
        let package = Package {
            subdir: "linux-64",
            file: "tool-1-0.tar.bz2",
            sha256: &self.sha256,
            binaries: &["tool"],
        };
        self.channel.install(&package, progress)
    }

    fn platform_folder(&self) -> PathBuf {
        self.cache.path().join("programs/v1/linux-64")
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(mut stream: &TcpStream, reply: &Reply, archive: &[u8]) {
    let corrupt = vec![0; archive.len()];
    let (status, body) = match reply {
        Reply::Whole => (200, archive),
        Reply::Status(status) => (*status, archive),
        Reply::Cut | Reply::Stalled => (200, &archive[..10]),
        Reply::Corrupt => (200, &corrupt[..]),
        Reply::WholeAfter(signal) => signal.recv().map(|()| (200, archive)).unwrap(),
    };
    let head =
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", archive.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
}

fn archive() -> Vec<u8> {
    let mut tar = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()));
    for path in ["info/tool", "bin/other", "bin/tool"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(path.len() as u64);
        tar.append_data(&mut header, path, path.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn keeps_only_the_wanted_binary_and_downloads_it_once() {
    let mirror = Mirror::new([Reply::Whole]);
    let steps = Mutex::new(Vec::new());
    let folder = mirror.install(&|step| steps.lock().unwrap().push(format!("{step:?}"))).unwrap();
    assert_eq!(names_in(&folder), ["tool"]);
    assert_eq!(fs::read_to_string(folder.join("tool")).unwrap(), "bin/tool");
    assert_ne!(fs::metadata(folder.join("tool")).unwrap().permissions().mode() & 0o100, 0);

    let (package, size) = ("tool-1-0", archive().len() as u64);
    let last_steps = [
        Progress::Downloading { package, received: size, total: Some(size) },
        Progress::Unpacking { package },
        Progress::Finished { package },
    ];
    assert!(steps.lock().unwrap().ends_with(&last_steps.map(|step| format!("{step:?}"))), "{steps:?}");

    assert_eq!(mirror.install(&|step| panic!("{step:?} for a cached package")).unwrap(), folder);
    assert_eq!(mirror.requests(), ["GET /channel/linux-64/tool-1-0.tar.bz2 HTTP/1.1"]);
}

#[test]
fn retries_a_server_error_a_cut_a_stall_and_a_corrupt_body() {
    let mut mirror =
        Mirror::new([Reply::Status(503), Reply::Cut, Reply::Stalled, Reply::Corrupt, Reply::Whole]);
    mirror.channel.retry.stall = Duration::from_secs(2);
    assert_eq!(names_in(&mirror.install(&|_| {}).unwrap()), ["tool"]);
    assert_eq!(mirror.requests().len(), 5);
}

#[test]
fn a_missing_package_is_not_retried_and_the_password_is_not_shown() {
    let mirror = Mirror::new([Reply::Status(404), Reply::Whole]);
    let error = Diagnostic::from(mirror.install(&|_| {}).unwrap_err());
    assert!(error.message.ends_with("tool-1-0.tar.bz2: the server answered 404 Not Found"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn a_package_with_another_checksum_never_enters_the_cache() {
    let mirror = Mirror::new(std::iter::repeat_with(|| Reply::Corrupt));
    assert!(matches!(mirror.install(&|_| {}), Err(Error::Checksum { .. })));
    assert_eq!(names_in(&mirror.platform_folder()), ["tool-1-0.lock"]);
}

#[test]
fn what_a_killed_download_or_a_cleaner_left_is_replaced() {
    let mirror = Mirror::new([Reply::Whole]);
    let folder = mirror.platform_folder();
    for leftover in ["tool-1-0.partial/bin/tool", "tool-1-0/stray"].map(|path| folder.join(path)) {
        fs::create_dir_all(leftover.parent().unwrap()).unwrap();
        fs::write(leftover, "half").unwrap();
    }
    assert_eq!(fs::read_to_string(mirror.install(&|_| {}).unwrap().join("tool")).unwrap(), "bin/tool");
    assert_eq!(names_in(&folder), ["tool-1-0", "tool-1-0.lock"]);
}

#[test]
fn a_second_caller_waits_for_the_first_download() {
    let (release, released) = mpsc::channel();
    let mirror = Mirror::new([Reply::WholeAfter(released)]);
    let release_once_waiting = |step: Progress| {
        if matches!(step, Progress::Waiting { .. }) {
            release.send(()).unwrap();
        }
    };
    let install = || mirror.install(&release_once_waiting).unwrap();
    thread::scope(|scope| {
        let other = scope.spawn(install);
        assert_eq!(install(), other.join().unwrap());
    });
    assert_eq!(mirror.requests().len(), 1);
}

#[test]
fn a_folder_of_binaries_is_all_that_is_searched() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("helm3"), "").unwrap();
    let store = Store::folder(folder.path());
    assert_eq!(store.path(Program::Helm3, &|_| {}).unwrap(), folder.path().join("helm3"));
    assert!(matches!(store.path(Program::Etcd, &|_| {}), Err(Error::NotInFolder { program: "etcd", .. })));
}

#[test]
fn the_pinned_programs_run_and_have_their_versions() {
    let store = Store::from_env().unwrap();
    for (program, argument, version) in [
        (Program::Helm4, "version", "v4.2.0"),
        (Program::Helm3, "version", "v3.19.0"),
        (Program::Etcd, "--version", "3.4.16"),
        (Program::KubeApiserver, "--version", "v1.34.3"),
        (Program::KubeControllerManager, "--version", "v1.34.3"),
    ] {
        let output = Command::new(store.path(program, &|_| {}).unwrap()).arg(argument).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(version), "{program:?}: {output:?}");
    }
}
