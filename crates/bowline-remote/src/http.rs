//! Accepting connections, and what the agent's and the live page's servers do alike.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{HOST, RETRY_AFTER};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use bowline_core::{Diagnostic, ErrorCode};
use bytes::Bytes;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::Layer;

use crate::Result;
use crate::address::is_loopback;
use crate::protocol::Problem;

/// For the handshake, and for the head of each request.
const GREETING: Duration = Duration::from_secs(10);
/// A reader that takes nothing for this long is cut off. It can come back and resume.
pub(crate) const STALL: Duration = Duration::from_secs(60);
/// How often a quiet stream shows proxies and its reader that it is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(10);

/// The other end of a connection.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    /// Of its certificate, which has been verified.
    pub common_name: Option<String>,
    hang_up: CancellationToken,
}

pub(crate) fn bind(address: SocketAddr) -> Result<(std::net::TcpListener, SocketAddr)> {
    let bind = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind().map_err(|error| {
        Diagnostic::coded(ErrorCode::AgentFailed, format!("cannot listen on {address}"))
            .with_cause(error)
            .with_hint("choose another address; with the port 0, the system picks a free one")
    })
}

type Refused = Arc<dyn Fn(SocketAddr, &rustls::Error) + Send + Sync>;

pub(crate) struct Tls<'a> {
    /// It is asked for each connection, so that a certificate can be renewed.
    pub config: &'a (dyn Fn() -> Option<Arc<ServerConfig>> + Sync),
    /// Hears of each client whose certificate is refused.
    pub refused: Refused,
}

/// Serves until it is dropped.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    most_connections: usize,
    tls: Option<Tls<'_>>,
) -> Infallible {
    let places = Arc::new(Semaphore::new(most_connections));
    loop {
        let place = places.clone().acquire_owned().await;
        let Ok((stream, address)) = listener.accept().await else {
            // Such as too many open files, which passes as connections close.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let router = router.clone();
        let tls = tls.as_ref().and_then(|tls| Some(((tls.config)()?, tls.refused.clone())));
        tokio::spawn(async move {
            greet(stream, address, router, tls).await;
            drop(place);
        });
    }
}

async fn greet(
    stream: TcpStream,
    address: SocketAddr,
    router: Router,
    tls: Option<(Arc<ServerConfig>, Refused)>,
) {
    stream.set_nodelay(true).ok();
    let mut peer = Peer { address, common_name: None, hang_up: CancellationToken::new() };
    let Some((config, refused)) = tls else { return converse(stream, peer, router).await };
    match timeout(GREETING, TlsAcceptor::from(config).accept(stream)).await {
        Ok(Ok(stream)) => {
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            peer.common_name = leaf.and_then(|certificate| common_name(certificate));
            converse(stream, peer, router).await;
        }
        Ok(Err(error)) => {
            let fault = error.get_ref().and_then(|inner| inner.downcast_ref());
            if let Some(fault @ rustls::Error::InvalidCertificate(_)) = fault {
                refused(address, fault);
            }
        }
        Err(_) => {}
    }
}

fn common_name(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    certificate.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: Peer, router: Router) {
    let hang_up = peer.hang_up.clone();
    let service = TowerToHyperService::new(Extension(peer).layer(router));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    hang_up.run_until_cancelled(connection).await;
}

/// Whether the request names this machine, and not a name that a web page has pointed at it.
pub(crate) fn is_for_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| is_loopback(host.host()))
}

/// The writing end of a response that goes on. Only its own task ever waits for the reader.
pub(crate) struct Outlet {
    sender: mpsc::Sender<Bytes>,
    hang_up: CancellationToken,
}

/// The reader has left, or has been cut off.
pub(crate) struct Gone;

impl Outlet {
    pub fn open(peer: &Peer) -> (Self, Body) {
        let (sender, mut receiver) = mpsc::channel(1);
        let chunks = futures::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        (Self { sender, hang_up: peer.hang_up.clone() }, Body::from_stream(chunks))
    }

    pub async fn send(&self, chunk: impl Into<Bytes>) -> Result<(), Gone> {
        self.sender.send_timeout(chunk.into(), STALL).await.map_err(|_| {
            self.hang_up.cancel();
            Gone
        })
    }

    /// Waits for `news`, and sends `heartbeat` while there is none.
    pub async fn idle<T>(&self, heartbeat: &'static str, news: impl Future<Output = T>) -> Result<T, Gone> {
        let mut news = std::pin::pin!(news);
        loop {
            tokio::select! {
                found = &mut news => return Ok(found),
                () = self.sender.closed() => return Err(Gone),
                () = sleep(HEARTBEAT) => self.send(heartbeat).await?,
            }
        }
    }
}

/// An error as a response.
pub(crate) struct Refusal(pub StatusCode, pub Diagnostic);

impl Refusal {
    /// For a limit that frees itself.
    pub fn busy(message: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, Diagnostic::coded(ErrorCode::AgentFailed, message))
    }
}

impl From<Diagnostic> for Refusal {
    fn from(error: Diagnostic) -> Self {
        let status = match error.code {
            ErrorCode::NotAllowed | ErrorCode::BadSignature => StatusCode::FORBIDDEN,
            ErrorCode::RunNotFound => StatusCode::NOT_FOUND,
            ErrorCode::BundleSuperseded => StatusCode::CONFLICT,
            ErrorCode::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::Usage
            | ErrorCode::InvalidBundle
            | ErrorCode::BundleAltered
            | ErrorCode::NewerFormat => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "2")]);
        (status, retry, Json(Problem { error })).into_response()
    }
}

/// Does file work off the threads that serve.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        Diagnostic::coded(ErrorCode::Internal, "a task ended unexpectedly").with_cause(error)
    })?
}
