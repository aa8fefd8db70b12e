//! A tower service that gives prepared replies in order, and notes the requests.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bowline_kube::{Client, RateLimit};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use kube::client::Body;
use serde_json::{Value, json};

pub enum Reply {
    Json(Value),
    /// A `Status` with this code and reason.
    Refusal(u16, &'static str),
    /// 429, with `Retry-After` in seconds.
    SlowDown(u32),
    /// The lines of a watch, which then ends.
    Events(Vec<Value>),
    Reset,
    Silence,
}

#[derive(Clone, Default)]
pub struct Script {
    replies: Arc<Mutex<VecDeque<Reply>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self { replies: Arc::new(Mutex::new(replies.into_iter().collect())), ..Self::default() }
    }

    pub fn client(&self) -> Client {
        Client::from_service(self.clone(), "https://scripted.test", None)
    }

    pub fn limited_client(&self, rate: RateLimit) -> Client {
        Client::from_service(self.clone(), "https://scripted.test", Some(rate))
    }

    /// The method, path and query of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl tower_service::Service<Request<Body>> for Script {
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Response<Body>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.requests.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
        let reply = self.replies.lock().unwrap().pop_front();
        let head = Response::builder();
        let (head, body) = match reply.unwrap_or(Reply::Refusal(400, "the script has ended")) {
            Reply::Json(value) => (head, value.to_string()),
            Reply::Refusal(code, reason) => {
                (head.status(code), json!({"reason": reason, "message": "no"}).to_string())
            }
            Reply::SlowDown(seconds) => (head.status(429).header("retry-after", seconds), String::new()),
            Reply::Events(events) => (head, events.iter().map(|event| format!("{event}\n")).collect()),
            Reply::Reset => return async { Err(io::ErrorKind::ConnectionReset.into()) }.boxed(),
            Reply::Silence => return pending().boxed(),
        };
        let response = head.body(Body::from(body.into_bytes())).unwrap();
        async { Ok(response) }.boxed()
    }
}

pub fn object(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "resourceVersion": version}})
}

/// A page of a list at version 10. `next` is the token of the one after it.
pub fn page(names: &[&str], next: &str) -> Reply {
    let items: Vec<Value> = names.iter().map(|name| object(name, "1")).collect();
    Reply::Json(json!({"metadata": {"resourceVersion": "10", "continue": next}, "items": items}))
}

pub fn version() -> Reply {
    Reply::Json(json!({"gitVersion": "v1.33.0", "major": "1", "minor": "33"}))
}

/// An aggregated discovery document with one namespaced kind, whose plural ends in `s`.
pub fn group(name: &str, kind: &str) -> Reply {
    let plural = format!("{}s", kind.to_lowercase());
    let resource = json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced"});
    let versions = json!([{"version": "v1", "resources": [resource]}]);
    Reply::Json(json!({"items": [{"metadata": {"name": name}, "versions": versions}]}))
}
