//! Sending requests to one API server: limits, timeouts and retries.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::Diagnostic;
use bowline_net::{Environment, Mask};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, Method};
use kube::client::Body;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::config::{Settings, Target};
use crate::error::{ApiError, Fault, Status};
use crate::fence::Fence;
use crate::login::Credentials;
use crate::retry::Retries;
use crate::throttle::{RateLimit, Throttle};
use crate::transport::Transport;

/// Each request in flight holds a connection of its own.
const MAX_IN_FLIGHT: usize = 64;
/// The server gives up on a request after a minute.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
const DEFAULT_RETRY_BUDGET: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";

/// Something that the user may want to hear of while a request is under way.
pub enum Notice<'a> {
    Retrying(&'a ApiError),
    /// The text of a `Warning` header, such as that of a deprecated API.
    Warning(&'a str),
    /// An object was not sent as it is written, and why.
    Adjusted(&'a str),
    /// A watch fails, so its objects are read again and again instead.
    WatchFailed(&'a ApiError),
}

type Listener = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

/// A handle on one API server. Clones share connections and limits.
///
/// Transient faults are retried, so a request may reach the server twice.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    context: Option<Arc<str>>,
    retry_budget: Duration,
    reply_timeout: Duration,
    listener: Option<Listener>,
    /// `None` unless requests are traced.
    mask: Option<Mask>,
    is_for_lock: bool,
}

struct Shared {
    server: String,
    transport: Arc<Transport>,
    in_flight: Semaphore,
    throttle: Option<Throttle>,
    fence: Fence,
}

pub(crate) struct Request {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
}

impl Request {
    pub(crate) fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: Bytes::new() }
    }

    pub(crate) fn with_body(method: Method, path: String, body: &serde_json::Value) -> Self {
        Self { method, body: serde_json::to_vec(body).unwrap_or_default().into(), ..Self::get(path) }
    }
}

impl Client {
    /// A client for the cluster that a kubeconfig names. It loads the credentials, and sends nothing.
    pub async fn new(target: &Target, rate: Option<RateLimit>) -> Result<Self, Diagnostic> {
        let environment = Environment::from_process();
        Self::with_settings(target.load(&environment)?, &environment, rate).await
    }

    /// A client for the caller's own configuration. It loads the credentials, and sends nothing.
    pub async fn from_config(config: &kube::Config, rate: Option<RateLimit>) -> Result<Self, Diagnostic> {
        Self::with_settings(Settings::of_config(config)?, &Environment::from_process(), rate).await
    }

    async fn with_settings(
        settings: Settings,
        environment: &Environment,
        rate: Option<RateLimit>,
    ) -> Result<Self, Diagnostic> {
        let server = settings.endpoint.server().to_owned();
        let context = settings.context.as_deref().map(Arc::from);
        let transport = Transport::new(settings, environment).await?;
        Ok(Self { context, ..Self::with_transport(Arc::new(transport), server, rate) })
    }

    /// A client whose requests go to a tower service, with only a path for a URI. `server` names it in messages.
    ///
    /// It must be made inside a Tokio runtime.
    pub fn from_service<S, B>(service: S, server: &str, rate: Option<RateLimit>) -> Self
    where
        S: tower_service::Service<http::Request<Body>, Response = http::Response<B>> + Send + 'static,
        S::Future: Send + 'static,
        S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let transport = Transport::over(kube::Client::new(service, "default"));
        Self::with_transport(Arc::new(transport), server.to_owned(), rate)
    }

    fn with_transport(transport: Arc<Transport>, server: String, rate: Option<RateLimit>) -> Self {
        let shared = Shared {
            server,
            transport,
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            throttle: rate.map(|rate| Throttle::new(rate, Instant::now())),
            fence: Fence::default(),
        };
        Self {
            shared: Arc::new(shared),
            context: None,
            retry_budget: DEFAULT_RETRY_BUDGET,
            reply_timeout: REPLY_TIMEOUT,
            listener: None,
            mask: None,
            is_for_lock: false,
        }
    }

    /// A client for another run, with a fence and limits of its own, over the same connections and login.
    pub fn for_another_run(&self, rate: Option<RateLimit>) -> Self {
        let fresh = Self::with_transport(self.shared.transport.clone(), self.server(), rate);
        Self { context: self.context.clone(), ..fresh }
    }

    /// The kubeconfig's context, if the client was made from one.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// The API server's URL.
    pub fn server(&self) -> String {
        self.shared.server.clone()
    }

    pub(crate) fn retry_budget(&self) -> Duration {
        self.retry_budget
    }

    /// A handle on which each request is retried for this long.
    pub fn with_retry_budget(&self, retry_budget: Duration) -> Self {
        Self { retry_budget, ..self.clone() }
    }

    pub fn with_reply_timeout(&self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self.clone() }
    }

    pub fn with_listener(&self, listener: impl Fn(Notice<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self.clone() }
    }

    /// A handle whose requests are `tracing` events. A path may hold a name that is secret, so it is masked.
    pub fn with_trace(&self, mask: Mask) -> Self {
        Self { mask: Some(mask), ..self.clone() }
    }

    /// What the writes of all handles on this server have to pass.
    pub fn fence(&self) -> &Fence {
        &self.shared.fence
    }

    /// A handle for keeping the lock. It passes the fence, and does not queue behind a busy run's requests.
    pub fn for_lock(&self) -> Self {
        Self { is_for_lock: true, ..self.clone() }
    }

    /// Sends a request until it succeeds, fails for good, or the retry budget is spent.
    pub(crate) async fn send(&self, action: impl fmt::Display, request: Request) -> Result<Bytes, ApiError> {
        let mut retries = Retries::new(self);
        loop {
            match self.try_once(&request).await {
                Ok(body) => return Ok(body),
                Err(fault) => {
                    let notes = self.shared.transport.notes_on(&fault);
                    retries.pause_after(ApiError::new(&action, fault).with_notes(notes)).await?;
                }
            }
        }
    }

    /// Starts a reply that is read as it comes. It is tried once, and holds no place among those in flight.
    pub(crate) async fn open(&self, request: &Request) -> Result<Body, Fault> {
        self.wait_for_turn().await;
        let exchange = |credentials| self.traced(request, self.start(request, credentials));
        self.shared.transport.logged_in(exchange).await
    }

    async fn try_once(&self, request: &Request) -> Result<Bytes, Fault> {
        let _place = if self.is_for_lock {
            None
        } else {
            self.wait_for_turn().await;
            Some(self.shared.in_flight.acquire().await)
        };
        let exchange = |credentials| {
            self.traced(request, async move {
                let (code, body) = self.start(request, credentials).await?;
                Ok((code, read_all(body).await?))
            })
        };
        self.shared.transport.logged_in(exchange).await
    }

    /// Awaits a reply within the timeout, and logs the exchange. Bodies and headers may be secret, and are left out.
    async fn traced<T>(
        &self,
        request: &Request,
        reply: impl Future<Output = Result<(u16, T), Fault>>,
    ) -> Result<T, Fault> {
        let started = Instant::now();
        let reply =
            timeout(self.reply_timeout, reply).await.unwrap_or(Err(Fault::Silent(self.reply_timeout)));
        let (status, failure) = match &reply {
            Ok((code, _)) | Err(Fault::Refused(Status { code, .. })) => (Some(*code), None),
            Err(fault) => (None, Some(tracing::field::debug(fault.class()))),
        };
        let ms = started.elapsed().as_millis();
        if let Some(mask) = &self.mask {
            tracing::trace!(verb = %request.method, path = %mask.apply(&request.path), status, failure, ms, "API request");
        }
        reply.map(|(_, content)| content)
    }

    async fn wait_for_turn(&self) {
        if let Some(throttle) = &self.shared.throttle {
            sleep(throttle.reserve(Instant::now())).await;
        }
    }

    /// Sends the request, and gives the status code and the unread body of a success.
    async fn start(&self, request: &Request, credentials: Arc<Credentials>) -> Result<(u16, Body), Fault> {
        let message = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(ACCEPT, request.accept)
            .header(CONTENT_TYPE, request.content_type)
            .header(USER_AGENT, concat!("bowline/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(request.body.clone()))
            .map_err(|error| Fault::Malformed(error.to_string()))?;
        if request.method != Method::GET && !self.is_for_lock {
            self.shared.fence.check()?;
        }
        let reply = self.shared.transport.send(message, &credentials).await?;
        let (head, body) = reply.into_parts();
        for warning in head.headers.get_all(WARNING) {
            self.notify(Notice::Warning(&warning_text(&String::from_utf8_lossy(warning.as_bytes()))));
        }
        if head.status.is_success() {
            return Ok((head.status.as_u16(), body));
        }
        let mut status = Status::from_reply(head.status, &read_all(body).await?);
        status.retry_after = retry_after(&head.headers);
        Err(Fault::Refused(status))
    }

    pub(crate) fn notify(&self, notice: Notice<'_>) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }
}

async fn read_all(body: Body) -> Result<Bytes, Fault> {
    body.collect_bytes().await.map_err(|error| Fault::from_transport(&error))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds: u64 = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(30)))
}

/// The quoted part of `299 - "text"`.
fn warning_text(header: &str) -> String {
    let quoted = header.find('"').map_or(header, |start| &header[start..]);
    serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
}
