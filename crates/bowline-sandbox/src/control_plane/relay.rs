//! The API server's only way out: an HTTP CONNECT proxy, on a socket in the state folder, that reaches loopback alone.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::symlink;
use std::os::unix::net;
use std::path::Path;
use std::thread::{self, JoinHandle};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::runtime;
use tokio::sync::oneshot;

use crate::task::pause;

pub const SOCKET: &str = "webhooks.sock";

const MAX_REQUEST_BYTES: u64 = 8 << 10;

/// Works until it is dropped, on a thread of its own.
pub struct Relay {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Relay {
    pub fn start(folder: &Path) -> io::Result<Self> {
        let listener = bind(folder)?;
        listener.set_nonblocking(true)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(accept(listener));
        let (stop, stopped) = oneshot::channel();
        let run = move || drop(runtime.block_on(stopped));
        let thread = thread::Builder::new().name("sandbox-relay".to_owned()).spawn(run)?;
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A socket's address holds about 100 bytes, so a deeper folder is reached through a link.
fn bind(folder: &Path) -> io::Result<net::UnixListener> {
    if let Ok(address) = net::SocketAddr::from_pathname(folder.join(SOCKET)) {
        return net::UnixListener::bind_addr(&address);
    }
    let shallow = tempfile::tempdir_in("/tmp")?;
    let link = shallow.path().join("folder");
    symlink(folder, &link)?;
    net::UnixListener::bind(link.join(SOCKET))
}

async fn accept(listener: net::UnixListener) -> io::Result<()> {
    let listener = UnixListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            // The API server reports a tunnel that breaks.
            Ok((caller, _)) => drop(tokio::spawn(tunnel(caller))),
            Err(_) => pause().await,
        }
    }
}

async fn tunnel(caller: UnixStream) -> io::Result<()> {
    let mut caller = BufReader::new(caller);
    let mut head = (&mut caller).take(MAX_REQUEST_BYTES).lines();
    let request = head.next_line().await?.unwrap_or_default();
    while head.next_line().await?.is_some_and(|header| !header.is_empty()) {}

    let addresses = loopback_addresses(&request);
    if addresses.is_empty() {
        return answer(&mut caller, "403 the sandbox calls only webhooks with a loopback url").await;
    }
    match TcpStream::connect(&addresses[..]).await {
        Ok(mut webhook) => {
            answer(&mut caller, "200 OK").await?;
            copy_bidirectional(&mut caller, &mut webhook).await.map(drop)
        }
        Err(error) => answer(&mut caller, &format!("502 {}", error.kind())).await,
    }
}

/// The API server quotes the status in its error.
async fn answer(caller: &mut BufReader<UnixStream>, status: &str) -> io::Result<()> {
    caller.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await
}

/// Where a request line asks to go, if that is on loopback. No name is looked up, since that would dial a resolver.
fn loopback_addresses(request: &str) -> Vec<SocketAddr> {
    let ["CONNECT", target, _] = request.split(' ').collect::<Vec<_>>()[..] else { return Vec::new() };
    if let Some(Ok(port)) = target.to_ascii_lowercase().strip_prefix("localhost:").map(str::parse::<u16>) {
        return vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    }
    target.parse().into_iter().filter(|address: &SocketAddr| address.ip().is_loopback()).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn only_loopback_is_reached() {
        let count = |target: &str| loopback_addresses(&format!("CONNECT {target} HTTP/1.1")).len();
        assert_eq!(["127.0.0.1:8443", "127.9.9.9:1", "[::1]:443", "LocalHost:443"].map(count), [1, 1, 1, 2]);
        let others =
            ["192.0.2.1:443", "0.0.0.0:443", "[::]:443", "example.com:443", "localhost.example.com:443"];
        assert_eq!(others.map(count), [0; 5]);
        assert_eq!(["127.0.0.1", "localhost:70000", "127.0.0.1:1 x", ""].map(count), [0; 4]);
        assert_eq!(loopback_addresses("GET 127.0.0.1:1 HTTP/1.1"), []);
    }

    #[test]
    fn no_request_line_leads_off_loopback() {
        let pieces = ["127", "0", "1", ".", ":", "::", "[", "]", "localhost", "192", "ffff", "@", " ", "é"];
        let mut state = 1_u64;
        let mut piece = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            pieces[(state >> 33) as usize % pieces.len()]
        };
        for _ in 0..20_000 {
            let target = format!("{0}{1}.0.0.{2}:{3}", piece(), piece(), piece(), piece());
            let addresses = loopback_addresses(&format!("CONNECT {target} HTTP/1.1"));
            assert!(addresses.iter().all(|address| address.ip().is_loopback()), "{target}");
        }
    }

    #[test]
    fn a_folder_may_be_too_deep_for_a_socket_address() {
        let root = tempfile::tempdir().unwrap();
        let (folder, link) = (root.path().join("x".repeat(150)), root.path().join("link"));
        std::fs::create_dir(&folder).unwrap();
        symlink(&folder, &link).unwrap();
        let _relay = Relay::start(&folder).unwrap();

        let mut caller = net::UnixStream::connect(link.join(SOCKET)).unwrap();
        caller.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let mut reply = String::new();
        caller.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 403 "), "{reply}");
    }
}
