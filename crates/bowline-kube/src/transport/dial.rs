//! Opening a connection to a server: directly, or through an HTTP or a SOCKS proxy.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Secret};
use bowline_net::Proxy;
use futures::future::BoxFuture;
use http::{HeaderValue, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{Service, ServiceExt};

use super::BoxError;
use crate::login::basic;

/// Short, so that a wrong address fails within seconds. The handshakes count towards a request's own time limit.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Dialer {
    tcp: HttpConnector,
    via: Via,
}

#[derive(Clone)]
enum Via {
    Nothing,
    Http { proxy: Uri, authorization: Option<HeaderValue>, connector: HttpsConnector<HttpConnector> },
    Socks { proxy: Uri, login: Option<(String, Secret)> },
}

impl Dialer {
    /// `proxy_tls` is for a proxy that is itself reached over TLS.
    pub(super) fn new(proxy: Option<&Proxy>, proxy_tls: ClientConfig) -> Result<Self, Diagnostic> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        // Otherwise a connection's first request waits 40 ms for the server to acknowledge the handshake's end.
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let Some(proxy) = proxy else { return Ok(Self { tcp, via: Via::Nothing }) };
        let address = proxy.address().parse().map_err(|error| {
            Diagnostic::coded(ErrorCode::InvalidSetting, format!("cannot use {proxy}")).with_cause(error)
        })?;
        let via = if proxy.is_socks() {
            Via::Socks { proxy: address, login: proxy.login() }
        } else {
            let authorization =
                proxy.login().map(|(user, password)| basic(&user, password.expose())).transpose()?;
            Via::Http {
                proxy: address,
                authorization,
                connector: HttpsConnector::from((tcp.clone(), proxy_tls)),
            }
        };
        Ok(Self { tcp, via })
    }

    /// The header for a request that the proxy forwards, as it does those of plain HTTP.
    pub(super) fn proxy_authorization(&self) -> Option<HeaderValue> {
        match &self.via {
            Via::Http { authorization, .. } => authorization.clone(),
            _ => None,
        }
    }

    async fn dial(self, server: Uri) -> Result<Stream, BoxError> {
        let io = match self.via {
            Via::Nothing => MaybeHttpsStream::Http(self.tcp.oneshot(server).await?),
            Via::Http { proxy, connector, .. } if server.scheme_str() == Some("http") => {
                return Ok(Stream { io: connector.oneshot(proxy).await?, is_forwarded: true });
            }
            Via::Http { proxy, authorization, connector } => {
                authorization
                    .into_iter()
                    .fold(Tunnel::new(proxy, connector), Tunnel::with_auth)
                    .oneshot(server)
                    .await?
            }
            Via::Socks { proxy, login } => {
                let mut socks = SocksV5::new(proxy, self.tcp);
                if let Some((user, password)) = login {
                    socks = socks.with_auth(user, password.expose().to_owned());
                }
                MaybeHttpsStream::Http(socks.oneshot(server).await?)
            }
        };
        Ok(Stream { io, is_forwarded: false })
    }
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Box::pin(self.clone().dial(server))
    }
}

/// A connection that ends at the server, or at a proxy that forwards each request and so needs its whole URL.
pub(super) struct Stream {
    io: MaybeHttpsStream<TokioIo<TcpStream>>,
    is_forwarded: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
