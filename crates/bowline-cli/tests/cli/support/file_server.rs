//! Serves the files of one folder over HTTP on loopback, as a chart repository does.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Dropping it closes the port.
pub struct FileServer {
    pub address: String,
    alive: Option<Arc<()>>,
}

impl FileServer {
    pub fn start(folder: PathBuf) -> Self {
        Self::serve(folder, None)
    }

    /// For the one `USER:PASSWORD`.
    pub fn with_login(folder: PathBuf, login: &str) -> Self {
        Self::serve(folder, Some(format!(": Basic {}", BASE64_STANDARD.encode(login))))
    }

    fn serve(folder: PathBuf, authorization: Option<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, alive) = (listener.local_addr().unwrap().to_string(), Arc::new(()));
        let watch = Arc::downgrade(&alive);
        thread::spawn(move || {
            let streams = listener.incoming().flatten().take_while(|_| watch.upgrade().is_some());
            streams.for_each(|stream| answer(stream, &folder, authorization.as_deref()));
        });
        Self { address, alive: Some(alive) }
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        self.alive = None;
        TcpStream::connect(&self.address).ok();
    }
}

fn answer(mut stream: TcpStream, folder: &Path, authorization: Option<&str>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let name = head.first().and_then(|line| line.split([' ', '?']).nth(1)?.rsplit('/').next());
    let (status, body) = match fs::read(folder.join(name.unwrap_or_default())) {
        _ if authorization.is_some_and(|wanted| !head.iter().any(|line| line.ends_with(wanted))) => {
            ("401 Unauthorized", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat()).ok();
}
