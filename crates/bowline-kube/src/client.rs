//! Sending requests to one API server: limits, timeouts and retries.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, Method};
use kube::client::Body;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::config::{ConfigError, Target};
use crate::error::{ApiError, Fault, Status};
use crate::fence::Fence;
use crate::throttle::{RateLimit, Throttle};

/// Each request in flight holds a connection of its own.
const MAX_IN_FLIGHT: usize = 64;
/// The server gives up on a request after a minute.
const REPLY_TIMEOUT: Duration = Duration::from_secs(70);
const DEFAULT_RETRY_BUDGET: Duration = Duration::from_secs(30);
/// A 500 without a reason is as often a fault of the request as of the server.
const MAX_TRIES_WITHOUT_REASON: u32 = 6;
const JSON: &str = "application/json";

/// Something that the user may want to hear of while a request is under way.
pub enum Notice<'a> {
    Retrying(&'a ApiError),
    /// The text of a `Warning` header, such as that of a deprecated API.
    Warning(&'a str),
}

type Listener = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

/// A handle on one API server. Clones share connections and limits.
///
/// Transient faults are retried, so a request may reach the server twice.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    retry_budget: Duration,
    reply_timeout: Duration,
    listener: Option<Listener>,
    is_for_lock: bool,
}

struct Shared {
    config: kube::Config,
    transport: Mutex<kube::Client>,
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

/// A failed try, with the pause that the server asked for.
struct RetryableError(Fault, Option<Duration>);

impl From<Fault> for RetryableError {
    fn from(fault: Fault) -> Self {
        Self(fault, None)
    }
}

impl Client {
    /// Loads the configuration and credentials. Sends nothing.
    pub async fn new(target: &Target, rate: Option<RateLimit>) -> Result<Self, ConfigError> {
        let config = target.load().await?;
        let shared = Shared {
            transport: Mutex::new(build_transport(&config).await?),
            config,
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            throttle: rate.map(|rate| Throttle::new(rate, Instant::now())),
            fence: Fence::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            retry_budget: DEFAULT_RETRY_BUDGET,
            reply_timeout: REPLY_TIMEOUT,
            listener: None,
            is_for_lock: false,
        })
    }

    pub fn server(&self) -> String {
        server_of(&self.shared.config)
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

    /// What the writes of all handles on this server have to pass.
    pub fn fence(&self) -> &Fence {
        &self.shared.fence
    }

    /// A handle for keeping the lock. It passes the fence, and does not queue behind a busy run's requests.
    pub fn for_lock(&self) -> Self {
        Self { is_for_lock: true, ..self.clone() }
    }

    pub(crate) async fn send(&self, action: impl fmt::Display, request: Request) -> Result<Bytes, ApiError> {
        let started = Instant::now();
        let mut tries = 0;
        loop {
            let RetryableError(fault, asked_pause) = match self.try_once(&request).await {
                Ok(body) => return Ok(body),
                Err(retryable) => retryable,
            };
            tries += 1;
            let pause = backoff(tries).max(asked_pause.unwrap_or_default());
            let lacks_reason =
                matches!(&fault, Fault::Refused(status) if status.code == 500 && status.reason.is_empty());
            let gives_up = !fault.is_transient()
                || started.elapsed() + pause > self.retry_budget
                || (lacks_reason && tries >= MAX_TRIES_WITHOUT_REASON);
            let error = ApiError::new(&action, fault);
            if gives_up {
                return Err(error);
            }
            self.notify(Notice::Retrying(&error));
            sleep(pause).await;
        }
    }

    /// Starts a reply that is read as it comes. It is tried once, and holds no place among those in flight.
    pub(crate) async fn open(&self, request: &Request) -> Result<Body, Fault> {
        self.wait_for_turn().await;
        let reply = timeout(self.reply_timeout, self.start(request)).await;
        reply.map_err(|_| Fault::Silent(self.reply_timeout))?.map_err(|RetryableError(fault, _)| fault)
    }

    async fn try_once(&self, request: &Request) -> Result<Bytes, RetryableError> {
        let _place = if self.is_for_lock {
            None
        } else {
            self.wait_for_turn().await;
            Some(self.shared.in_flight.acquire().await)
        };
        let reply = async { Ok(read_all(self.start(request).await?).await?) };
        timeout(self.reply_timeout, reply).await.map_err(|_| Fault::Silent(self.reply_timeout))?
    }

    async fn wait_for_turn(&self) {
        if let Some(throttle) = &self.shared.throttle {
            sleep(throttle.reserve(Instant::now())).await;
        }
    }

    async fn start(&self, request: &Request) -> Result<Body, RetryableError> {
        let message = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(ACCEPT, request.accept)
            .header(CONTENT_TYPE, request.content_type)
            .header(USER_AGENT, concat!("bowline/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(request.body.clone()))
            .map_err(|error| Fault::Malformed(error.to_string()))?;
        let transport = self.transport().await?;
        if request.method != Method::GET && !self.is_for_lock {
            self.shared.fence.check()?;
        }
        let reply = transport.send(message).await.map_err(|error| Fault::from_transport(&error))?;
        let (head, body) = reply.into_parts();
        for warning in head.headers.get_all(WARNING) {
            self.notify(Notice::Warning(&warning_text(&String::from_utf8_lossy(warning.as_bytes()))));
        }
        if head.status.is_success() {
            return Ok(body);
        }
        let status = Status::from_reply(head.status, &read_all(body).await?);
        Err(RetryableError(Fault::Refused(status), retry_after(&head.headers)))
    }

    /// kube renews tokens itself, but not a client certificate that a plugin gave.
    async fn transport(&self) -> Result<kube::Client, Fault> {
        let mut transport = self.shared.transport.lock().await;
        if transport.valid_until().is_some_and(|end| end.as_second() <= jiff::Timestamp::now().as_second()) {
            let renewed = build_transport(&self.shared.config).await;
            *transport =
                renewed.map_err(|error| Fault::Trust(bowline_core::Diagnostic::from(error).to_string()))?;
        }
        Ok(transport.clone())
    }

    fn notify(&self, notice: Notice<'_>) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }
}

/// Credential plugins block, so this runs on a thread of its own.
async fn build_transport(config: &kube::Config) -> Result<kube::Client, ConfigError> {
    let failed = |source| ConfigError::Credentials { server: server_of(config), source };
    let own_config = config.clone();
    match tokio::task::spawn_blocking(move || kube::Client::try_from(own_config)).await {
        Ok(Ok(transport)) => Ok(transport),
        Ok(Err(error)) => Err(failed(login_failure(error))),
        Err(error) => Err(failed(error.into())),
    }
}

/// kube's message for a failed plugin holds the plugin's environment and standard output, which are secret.
fn login_failure(error: kube::Error) -> Box<dyn std::error::Error + Send + Sync> {
    match error {
        kube::Error::Auth(kube::client::AuthError::AuthExecRun { out, .. }) => {
            let complaint = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin failed ({}): {}", out.status, complaint.trim()).into()
        }
        kube::Error::Auth(error) => error.into(),
        error => error.into(),
    }
}

fn server_of(config: &kube::Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}

async fn read_all(body: Body) -> Result<Bytes, Fault> {
    body.collect_bytes().await.map_err(|error| Fault::from_transport(&error))
}

/// From 50 ms, doubling to about 3 s, spread so that requests which failed together do not return together.
pub(crate) fn backoff(tries: u32) -> Duration {
    let jitter = 75 + RandomState::new().hash_one(tries) % 50;
    Duration::from_millis((25 << tries.min(7)) * jitter / 100)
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
