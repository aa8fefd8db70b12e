//! Talking to an agent.

use std::error::Error;
use std::time::{Duration, Instant};

use bowline_core::{Diagnostic, ErrorClass, ErrorCode, Limits, Secret};
use bowline_journal::{RawRun, RunEntry};
use bowline_net::{Environment, Network, Tls, tls_fault, transport_class, transport_hint};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::address::is_loopback;
use crate::http::HEARTBEAT;
use crate::protocol::{About, Message, Problem, Request, Search, Ticket, line};
use crate::{Result, token};

const CONNECTING: Duration = Duration::from_secs(15);
/// For a request that sends no bundle.
const ANSWERING: Duration = Duration::from_secs(60);
const UPLOADING: Duration = Duration::from_mins(15);
/// How long a stream that has broken is tried again, which is time for an agent's pod to be replaced.
const REJOINING: Duration = Duration::from_mins(2);
const PAUSE: Duration = Duration::from_millis(500);

/// How to reach an agent.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// A URL, or `HOST:PORT`.
    pub address: String,
    /// For an address with no scheme: whether to use TLS even on loopback.
    pub wants_tls: bool,
    pub token: Option<Secret>,
    pub tls: Tls,
    pub server_name: Option<String>,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Connection {
    fn url(&self) -> Result<Url> {
        let wrong = |why: &str| {
            Diagnostic::coded(ErrorCode::Usage, format!("the address of the agent {why}"))
                .with_hint("write it as in https://agent.example.com:8443")
        };
        let has_scheme = self.address.contains("://");
        let text = if has_scheme { self.address.clone() } else { format!("https://{}", self.address) };
        let mut url = Url::parse(&text).map_err(|error| wrong("is no URL").with_cause(error))?;
        let is_local = url.host_str().is_some_and(is_loopback);
        let wants_tls = self.wants_tls || self.tls != Tls::default() || self.server_name.is_some();
        if !has_scheme && is_local && !wants_tls {
            url = Url::parse(&format!("http://{}", self.address)).unwrap_or(url);
        }
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(
                wrong("has a login or a query").with_note("a token is given with --remote-token-file")
            );
        }
        match url.scheme() {
            "https" => Ok(url),
            "http" if wants_tls => Err(wrong("has no TLS, so the --remote-tls flags would do nothing")),
            "http" if is_local => Ok(url),
            "http" => Err(wrong("has no TLS, and is not on loopback")),
            _ => Err(wrong("is not one of HTTP")),
        }
    }
}

impl Client {
    pub fn new(connection: &Connection, limits: &Limits) -> Result<Self> {
        let base = connection.url()?;
        let mut network = Network::new(&Environment::from_process());
        network.server_name.clone_from(&connection.server_name);
        network.proxy_for(&base)?;
        let mut headers = HeaderMap::new();
        if let Some(token) = &connection.token {
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose())).map_err(|_| {
                Diagnostic::coded(ErrorCode::Usage, "the token for the agent is not one line of text")
            })?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let builder = network.client_builder(&connection.tls, limits)?;
        // An idle connection belongs to the runtime that made it, and a live page has a runtime of its own.
        let built =
            builder.default_headers(headers).connect_timeout(CONNECTING).pool_max_idle_per_host(0).build();
        let failed = |error| Diagnostic::coded(ErrorCode::Tls, "cannot make a client").with_cause(error);
        Ok(Self { http: built.map_err(failed)?, base })
    }

    /// For [`Request::nonce`].
    pub fn nonce() -> Result<String> {
        token::random()
    }

    /// Fails unless the agent is there, and knows this client.
    pub async fn about(&self) -> Result<About> {
        self.get(self.url(&["agent"])).await
    }

    /// After an error of a retryable class it is safe to send the same again.
    pub async fn submit(&self, request: &Request, bundle: Bytes) -> Result<Ticket> {
        let mut url = self.url(&["requests"]);
        url.query_pairs_mut().append_pair("request", line(request).trim_end());
        self.read(self.http.post(url).body(bundle).timeout(UPLOADING)).await
    }

    /// The latest request that is or was a run, unless the agent no longer has its log.
    pub async fn find(&self, search: &Search) -> Result<Option<Ticket>> {
        self.get(self.searching(&["requests", "latest"], search)).await
    }

    pub async fn refresh(&self, ticket: &Ticket) -> Result<Ticket> {
        self.get(self.of_ticket(ticket, &[])).await
    }

    pub async fn stop(&self, ticket: &Ticket) -> Result<()> {
        self.send(self.http.post(self.of_ticket(ticket, &["stop"])).timeout(ANSWERING)).await.map(drop)
    }

    /// `refusal` is why the run may not go on.
    pub async fn answer(&self, ticket: &Ticket, refusal: Option<Diagnostic>) -> Result<()> {
        let request = self.http.post(self.of_ticket(ticket, &["answer"])).body(line(&refusal));
        self.send(request.timeout(ANSWERING)).await.map(drop)
    }

    /// Newest first.
    pub async fn runs(&self, search: &Search) -> Result<Vec<RunEntry>> {
        self.get(self.searching(&["runs"], search)).await
    }

    /// The newest that fits.
    pub async fn run(&self, search: &Search) -> Result<RawRun> {
        self.get(self.searching(&["runs", "latest"], search)).await
    }

    /// The request's log from its start. With `follow`, also what is yet to come.
    pub fn messages(&self, ticket: &Ticket, follow: bool) -> Messages {
        Messages {
            client: self.clone(),
            url: self.of_ticket(ticket, &["messages"]),
            follow,
            response: None,
            unread: Vec::new(),
            searched: 0,
            count: 0,
        }
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        url
    }

    fn of_ticket(&self, ticket: &Ticket, rest: &[&str]) -> Url {
        self.url(&[&["stacks", &ticket.stack, "requests", &ticket.number.to_string()], rest].concat())
    }

    fn searching(&self, segments: &[&str], search: &Search) -> Url {
        let mut url = self.url(segments);
        let limit = search.limit.map(|limit| limit.to_string());
        let pairs = [
            ("stack", &search.stack),
            ("profile", &search.profile),
            ("runId", &search.run_id),
            ("limit", &limit),
        ];
        url.query_pairs_mut()
            .extend_pairs(pairs.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        url
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.read(self.http.get(url).timeout(ANSWERING)).await
    }

    async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).map_err(|error| self.foreign().with_cause(error))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.unwrap_or_default();
        let (error, class) = match serde_json::from_slice::<Problem>(&body) {
            Ok(problem) if status.as_u16() == 503 => (problem.error, ErrorClass::Unavailable),
            Ok(problem) => (problem.error, ErrorClass::Other),
            // Such as from a proxy in front of it.
            Err(_) => (self.foreign().with_cause(status), bowline_net::status_class(status.as_u16())),
        };
        Err(error.with_class(class))
    }

    fn foreign(&self) -> Diagnostic {
        Diagnostic::coded(ErrorCode::AgentFailed, format!("{} does not answer as an agent does", self.base))
            .with_hint("check the address, and any proxy in front of the agent")
    }

    fn unreachable(&self, error: &reqwest::Error) -> Diagnostic {
        let cause = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
        let hint = match tls_fault(error) {
            Some(rustls::Error::AlertReceived(_)) => Some(
                "a client certificate has to be valid, of X.509 version 3, and from the agent's `tls.clientCaFile`; its log says why it refused one"
                    .to_owned(),
            ),
            _ => transport_hint(error).map(|hint| hint.replace("in BOWLINE_CA_FILE", "with --remote-tls-ca")),
        };
        Diagnostic::coded(ErrorCode::AgentFailed, format!("cannot reach the agent at {}", self.base))
            .with_class(transport_class(error))
            .with_cause(cause.unwrap_or(error))
            .with_hint(
                hint.unwrap_or_else(|| "check that it runs there, and whether it speaks TLS".to_owned()),
            )
    }
}

/// A reader of a request's log. When the connection breaks, it goes on after the last whole line.
pub struct Messages {
    client: Client,
    url: Url,
    follow: bool,
    response: Option<Response>,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
    /// The lines that have been read.
    count: u64,
}

impl Messages {
    /// `None` only if it does not follow, and has read all that there is so far.
    pub async fn next<D: DeserializeOwned>(&mut self) -> Result<Option<Message<D>>> {
        let mut broken_since = None;
        loop {
            if let Some(line) = self.take_line() {
                match serde_json::from_slice(&line) {
                    Ok(message) => return Ok(Some(message)),
                    // One of a later version.
                    Err(_) if line.starts_with(br#"{"event""#) => continue,
                    Err(error) => return Err(self.client.foreign().with_cause(error)),
                }
            }
            let error = match self.receive().await {
                Ok(true) => {
                    broken_since = None;
                    continue;
                }
                Ok(false) if !self.follow => return Ok(None),
                Ok(false) => silent(),
                Err(error) => error,
            };
            (self.response, self.searched) = (None, 0);
            self.unread.clear();
            if !error.class.is_retryable()
                || broken_since.get_or_insert_with(Instant::now).elapsed() > REJOINING
            {
                return Err(error);
            }
            sleep(PAUSE).await;
        }
    }

    /// Passes over the empty lines that keep a connection alive.
    fn take_line(&mut self) -> Option<Vec<u8>> {
        loop {
            let Some(found) = self.unread[self.searched..].iter().position(|&byte| byte == b'\n') else {
                self.searched = self.unread.len();
                return None;
            };
            let line: Vec<u8> = self.unread.drain(..=std::mem::take(&mut self.searched) + found).collect();
            if line.len() > 1 {
                self.count += 1;
                return Some(line);
            }
        }
    }

    /// Says whether anything came, rather than the end of the response.
    async fn receive(&mut self) -> Result<bool> {
        let response = match &mut self.response {
            Some(response) => response,
            None => {
                let mut url = self.url.clone();
                url.set_query(Some(&format!("after={}&follow={}", self.count, self.follow)));
                let sent = timeout(ANSWERING, self.client.send(self.client.http.get(url))).await;
                self.response.insert(sent.map_err(|_| silent())??)
            }
        };
        let chunk = timeout(HEARTBEAT * 4, response.chunk()).await.map_err(|_| silent())?;
        let chunk = chunk.map_err(|error| self.client.unreachable(&error))?;
        self.unread.extend_from_slice(chunk.as_deref().unwrap_or_default());
        Ok(chunk.is_some())
    }
}

fn silent() -> Diagnostic {
    Diagnostic::coded(ErrorCode::AgentFailed, "the agent has fallen silent").with_class(ErrorClass::Transport)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn at(address: &str) -> Connection {
        Connection { address: address.to_owned(), ..Connection::default() }
    }

    #[test]
    fn a_token_is_never_sent_in_clear_beyond_loopback() {
        assert_eq!(at("localhost:443").url().unwrap().as_str(), "http://localhost:443/");
        assert_eq!(at("agent.test:7443").url().unwrap().as_str(), "https://agent.test:7443/");
        assert_eq!(Connection { wants_tls: true, ..at("localhost:1") }.url().unwrap().scheme(), "https");
        for address in ["http://agent.test", "ftp://localhost", "https://a:b@agent.test", ""] {
            assert!(at(address).url().is_err(), "{address}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn lines_are_the_same_however_they_are_cut(lines in prop::collection::vec("[a-z]{0,9}", 0..9), size in 1..20usize) {
            let client = Client { http: reqwest::Client::builder().tls_certs_only([]).build().unwrap(), base: at("localhost:1").url().unwrap() };
            let ticket = Ticket { stack: "a".into(), number: 1, run_id: "r".into(), state: crate::protocol::State::Ended, is_joined: false };
            let (mut messages, mut read) = (client.messages(&ticket, false), Vec::new());
            let sent: Vec<String> = lines.iter().map(|line| format!("{line}\n")).collect();
            for chunk in sent.concat().as_bytes().chunks(size) {
                messages.unread.extend_from_slice(chunk);
                read.extend(std::iter::from_fn(|| messages.take_line()).map(|line| String::from_utf8(line).unwrap()));
            }
            let wanted: Vec<String> = sent.into_iter().filter(|line| line != "\n").collect();
            prop_assert_eq!(messages.count as usize, wanted.len());
            prop_assert_eq!(read, wanted);
        }
    }
}
