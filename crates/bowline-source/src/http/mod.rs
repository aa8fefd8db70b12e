//! HTTP with retries, limits, and redirects that leave credentials behind.

mod address;
mod error;

use std::time::{Duration, Instant};

pub use bowline_core::secret::redact;
use bowline_core::{Diagnostic, Limit, Limits, Secret};
pub(crate) use bowline_net::Tls;
use bowline_net::{Mask, Network, OnceMap, Proxy, if_retryable, status_class, tls_fault};
use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, StatusCode};
use tokio::sync::Semaphore;

pub(crate) use self::address::{Address, Login};
use self::error::{HttpError, is_refusal};
use crate::task::{Result, blocking};
use crate::{Environment, RetryPolicy};

const MOST_AT_ONCE: usize = 16;
const MOST_REDIRECTS: usize = 10;

#[derive(Clone)]
pub(crate) struct Request {
    address: Address,
    tls: Tls,
    headers: Vec<(&'static str, String)>,
    /// Headers that go to the origin of `address` alone.
    credentials: Vec<(&'static str, Secret)>,
    /// Makes it a POST. Only logins have one, so it is a credential too.
    body: Option<Secret>,
}

impl Request {
    pub fn new(address: &Address, tls: &Tls) -> Self {
        let (headers, credentials) = (Vec::new(), Vec::new());
        Self { address: address.without_login(), tls: tls.clone(), headers, credentials, body: None }
    }

    pub fn header(mut self, name: &'static str, value: Option<&str>) -> Self {
        self.headers.extend(value.map(|value| (name, value.to_owned())));
        self
    }

    pub fn credential(mut self, name: &'static str, value: Option<Secret>) -> Self {
        self.credentials.extend(value.map(|value| (name, value)));
        self
    }

    pub fn login(self, login: Option<&Login>) -> Self {
        self.credential("authorization", login.map(Login::basic))
    }

    pub fn post(mut self, content_type: &str, body: Secret) -> Self {
        self.body = Some(body);
        self.header("content-type", Some(content_type))
    }

    fn method(&self) -> Method {
        if self.body.is_some() { Method::POST } else { Method::GET }
    }

    fn redirected(self, to: Address) -> Result<Self, HttpError> {
        let (from, to) = (self.address.clone(), to.without_login());
        if from.is_https() && !to.is_https() {
            Err(HttpError::Downgrade { from, to })
        } else if from.shares_credentials_with(&to) {
            Ok(Self { address: to, ..self })
        } else if self.body.is_some() {
            Err(HttpError::LoginRedirected { from, to })
        } else {
            Ok(Self { address: to, tls: self.tls.without_identity(), credentials: Vec::new(), ..self })
        }
    }

    fn header_map(&self) -> Result<HeaderMap, HttpError> {
        let plain = self.headers.iter().map(|(name, value)| (*name, value.as_str(), false));
        let secret = self.credentials.iter().map(|(name, value)| (*name, value.expose(), true));
        let mut map = HeaderMap::new();
        for (name, value, sensitive) in plain.chain(secret) {
            let mut value = HeaderValue::from_str(value).map_err(|_| HttpError::BadHeader(name))?;
            value.set_sensitive(sensitive);
            map.insert(name, value);
        }
        Ok(map)
    }
}

pub(crate) struct Response {
    /// Who answered, after redirects.
    pub address: Address,
    /// Whether a redirect led away from the origin that was asked.
    pub left_origin: bool,
    pub status: StatusCode,
    pub body: Bytes,
    headers: HeaderMap,
    proxy: Option<Proxy>,
}

impl Response {
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    pub fn is_refusal(&self) -> bool {
        is_refusal(self.status)
    }

    /// Fails unless the status is a success.
    pub fn ok(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.failure()) }
    }

    pub fn failure(&self) -> Diagnostic {
        let error = HttpError::Status {
            address: self.address.clone(),
            status: self.status,
            left_origin: self.left_origin,
        };
        noting(self.proxy.as_ref(), error)
    }

    fn retry_after(&self) -> Duration {
        Duration::from_secs(self.header("retry-after").and_then(|seconds| seconds.parse().ok()).unwrap_or(0))
    }
}

/// Costs nothing until its first request.
pub(crate) struct Http {
    network: Network,
    mask: Mask,
    limits: Limits,
    retry: RetryPolicy,
    clients: OnceMap<Tls, Client>,
    slots: Semaphore,
}

impl Http {
    pub fn new(environment: Environment, limits: Limits, retry: RetryPolicy) -> Self {
        Self::through(Network::new(&environment), limits, retry)
    }

    pub fn through(network: Network, limits: Limits, retry: RetryPolicy) -> Self {
        let slots = Semaphore::new(MOST_AT_ONCE);
        Self { network, mask: Mask::default(), limits, retry, clients: OnceMap::default(), slots }
    }

    /// With this, the trace of a request hides the run's secrets.
    pub fn with_mask(self, mask: &Mask) -> Self {
        Self { mask: mask.clone(), ..self }
    }

    /// The last answer, whatever its status, once passing faults have had their retries.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        let retry_after = |outcome: &Result<Response>| match outcome {
            Ok(response) if status_class(response.status.as_u16()).is_retryable() => {
                Some(response.retry_after())
            }
            _ => if_retryable(outcome),
        };
        self.retry.run(|| self.follow(request.clone()), retry_after).await
    }

    /// Whether the server at this `https://` address turns out to speak plain HTTP instead.
    pub async fn is_plain(&self, secure: &Address, plain: &Address, tls: &Tls) -> Result<bool> {
        let client = self.client(tls).await?;
        self.network.proxy_for(secure.url())?;
        let started = Instant::now();
        let answer = client.head(secure.url().clone()).send().await;
        self.trace(&Method::HEAD, secure, answer.as_ref().ok().map(reqwest::Response::status), started);
        let Err(error) = answer else { return Ok(false) };
        if tls_fault(&error).is_some_and(|fault| !matches!(fault, rustls::Error::InvalidMessage(_))) {
            return Ok(false);
        }
        // A TLS server answers a plain request with 400, if at all.
        Ok(self.send(&Request::new(plain, tls)).await?.status != StatusCode::BAD_REQUEST)
    }

    async fn follow(&self, mut request: Request) -> Result<Response> {
        let _slot = self.slots.acquire().await;
        let first = request.address.clone();
        let mut left_origin = false;
        for _ in 0..=MOST_REDIRECTS {
            let started = Instant::now();
            let response = self.exchange(&request, left_origin).await;
            self.trace(
                &request.method(),
                &request.address,
                response.as_ref().ok().map(|response| response.status),
                started,
            );
            let response = response?;
            let redirects = matches!(response.status.as_u16(), 301 | 302 | 303 | 307 | 308);
            let Some(location) = response.header("location").filter(|_| redirects) else {
                return Ok(response);
            };
            let next = request.address.join(location)?.require_http()?;
            left_origin |= !request.address.shares_credentials_with(&next);
            request = request.redirected(next)?;
        }
        Err(HttpError::RedirectLoop(first).into())
    }

    async fn exchange(&self, request: &Request, left_origin: bool) -> Result<Response> {
        let (client, address) = (self.client(&request.tls).await?, &request.address);
        let proxy = self.network.proxy_for(address.url())?;
        let broken = |error: reqwest::Error| {
            noting(proxy.as_ref(), HttpError::Transport(address.clone(), error.without_url()))
        };
        let within_limit = |size| {
            self.limits
                .check(Limit::DownloadBytes, size)
                .map_err(|limit| HttpError::TooLarge(address.clone(), limit))
        };
        let mut builder = client.request(request.method(), address.url().clone());
        if let Some(body) = &request.body {
            builder = builder.body(body.expose().to_owned());
        }
        let mut answer = builder.headers(request.header_map()?).send().await.map_err(broken)?;
        let announced = answer.content_length().map_or(0, |size| usize::try_from(size).unwrap_or(usize::MAX));
        within_limit(announced)?;
        let mut body = Vec::with_capacity(announced);
        while let Some(chunk) = answer.chunk().await.map_err(broken)? {
            within_limit(body.len().saturating_add(chunk.len()))?;
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(answer.headers_mut());
        Ok(Response {
            address: address.clone(),
            left_origin,
            status: answer.status(),
            body: body.into(),
            headers,
            proxy,
        })
    }

    async fn client(&self, tls: &Tls) -> Result<Client> {
        let network = self.network.clone();
        let limits = self.limits;
        let stall = self.retry.stall;
        let settings = tls.clone();
        let build = move || {
            let builder = network.client_builder(&settings, &limits)?;
            Ok(builder.connect_timeout(stall).read_timeout(stall).build().map_err(HttpError::Client)?)
        };
        self.clients.get(tls.clone(), blocking(build)).await
    }

    /// An [`Address`] prints without its user part and its query. There is no status if no whole answer came.
    fn trace(&self, method: &Method, url: &Address, status: Option<StatusCode>, started: Instant) {
        let status = status.map(|status| status.as_u16());
        let ms = started.elapsed().as_millis();
        tracing::trace!(%method, url = %self.mask.apply(url), status, ms, "source request");
    }
}

/// The error, with the proxy that its request took.
fn noting(proxy: Option<&Proxy>, error: HttpError) -> Diagnostic {
    proxy.map(Proxy::note).into_iter().fold(error.into(), Diagnostic::with_note)
}
