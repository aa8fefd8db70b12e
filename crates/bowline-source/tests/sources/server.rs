//! A scripted HTTP server on loopback that logs what it is asked.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use bowline_core::Digest;

/// The header for `me:HUSH`.
pub const BASIC: &str = "Basic bWU6SFVTSA==";

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub body: String,
    headers: BTreeMap<String, String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

pub enum Reply {
    /// Sent as it is, and then the connection is closed.
    Raw(Vec<u8>),
    /// Nothing, until the client gives up.
    Stall,
}

impl Reply {
    pub fn new(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Self {
        let (body, headers) =
            (body.as_ref(), headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let headers = headers.collect::<String>() + "connection: close\r\n";
        let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
        Self::Raw([head.as_bytes(), body].concat())
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::new(200, &[], body)
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, &[], "")
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(307, &[("location", location)], "")
    }

    pub fn file(folder: &Path, request: &Request) -> Self {
        let Ok(content) = std::fs::read(folder.join(&request.path()[1..])) else { return Self::status(404) };
        let etag = format!("\"{}\"", Digest::of(&content).hex());
        if request.header("if-none-match") == Some(&etag) {
            return Self::status(304);
        }
        Self::new(200, &[("etag", &etag)], content)
    }
}

pub struct Server {
    pub host: String,
    pub url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let server = Self { url: format!("http://{host}"), host, log: Arc::default() };
        let log = Arc::clone(&server.log);
        let answer = Arc::new(move |request: Request| {
            log.lock().unwrap().push(request.clone());
            script(&request)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let answer = Arc::clone(&answer);
                thread::spawn(move || serve(stream, &*answer));
            }
        });
        server
    }

    pub fn files(folder: PathBuf) -> Self {
        Self::new(move |request| Reply::file(&folder, request))
    }

    pub fn files_behind_password(folder: PathBuf) -> Self {
        Self::new(move |request| match request.header("authorization") {
            Some(BASIC) => Reply::file(&folder, request),
            _ => Reply::status(401),
        })
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    /// Sorted.
    pub fn targets(&self) -> Vec<String> {
        let mut targets: Vec<String> = self.requests().into_iter().map(|request| request.target).collect();
        targets.sort();
        targets
    }
}

fn serve(mut stream: TcpStream, answer: &dyn Fn(Request) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    // Such as a TLS handshake.
    if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Ok(());
    }
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = String::new();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    reader.by_ref().take(length).read_to_string(&mut body)?;
    match answer(Request { target: head[0].split(' ').nth(1).unwrap().to_owned(), body, headers }) {
        Reply::Raw(bytes) => stream.write_all(&bytes),
        Reply::Stall => io::copy(&mut reader, &mut io::sink()).map(drop),
    }
}
