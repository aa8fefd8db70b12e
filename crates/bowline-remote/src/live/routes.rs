//! The addresses of a live run, and who may read them.

use std::fmt::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, ORIGIN, REFERRER_POLICY,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bowline_journal::html;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;

use super::{Feed, Shared};
use crate::http::{Gone, Outlet, Peer, Refusal, STALL, is_for_loopback};
use crate::{Result, token};

const SCRIPT: &str = "/live.js";
/// A comment, to a reader of server-sent events.
const HEARTBEAT: &str = ":\n\n";
/// Without it a browser would connect again for ever. A field of data is needed for it to be delivered.
const END: &str = "event: end\ndata: {}\n\n";
const EVENTS_AT_ONCE: usize = 64;

#[derive(Deserialize)]
struct Parameters {
    token: Option<String>,
    /// The `seq` of the last event that the reader has.
    #[serde(default)]
    after: u64,
}

pub(super) fn router(shared: Arc<Shared>, bound: SocketAddr) -> Router {
    let script = async || ([(CONTENT_TYPE, "text/javascript")], include_str!("live.js"));
    Router::new()
        .route("/", get(page))
        .route("/page", get(pages))
        .route("/events", get(events))
        .route("/ws", get(socket))
        .route_layer(from_fn_with_state((shared.clone(), bound), guard))
        .route(SCRIPT, get(script))
        .with_state(shared)
}

async fn guard(
    State((shared, bound)): State<(Arc<Shared>, SocketAddr)>,
    Query(parameters): Query<Parameters>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    if is_from_another_site(headers) || (bound.ip().is_loopback() && !is_for_loopback(headers)) {
        return (StatusCode::FORBIDDEN, "Another site may not read this run.\n").into_response();
    }
    let given = token::bearer(headers).or(parameters.token.as_deref());
    if !given.is_some_and(|given| token::matches(given, &shared.token)) {
        let advice = "Use the address that bowline printed, with its token.\n";
        return (StatusCode::UNAUTHORIZED, advice).into_response();
    }
    let mut response = next.run(request).await;
    // The token is in the address.
    let fixed = [
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    let Some(origin) = headers.get(ORIGIN) else { return false };
    let site = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    site.is_none_or(|(_, site)| headers.get(HOST).is_none_or(|host| host != site))
}

fn take_place(shared: &Shared) -> Result<OwnedSemaphorePermit, Refusal> {
    shared.listeners.clone().try_acquire_owned().map_err(|_| Refusal::busy("this run has too many listeners"))
}

fn event_stream(body: Body) -> Response {
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

async fn page(State(shared): State<Arc<Shared>>) -> Html<String> {
    Html(html::document("bowline", &shared.render().await.main, Some(SCRIPT)))
}

/// What is inside `<main>`, as a JSON string, whenever it has changed.
async fn pages(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
) -> Result<Response, Refusal> {
    let place = take_place(&shared)?;
    let (outlet, body) = Outlet::open(&peer);
    let mut pages = shared.page.subscribe();
    tokio::spawn(async move {
        let _place = place;
        outlet.send("retry: 1000\n\n").await?;
        loop {
            let page = pages.borrow_and_update().clone();
            if !page.main.is_empty() {
                outlet.send(format!("data: {}\n\n", serde_json::Value::from(&*page.main))).await?;
            }
            if page.is_final {
                return outlet.send(END).await;
            }
            outlet.idle(HEARTBEAT, pages.changed()).await?.map_err(|_| Gone)?;
        }
    });
    Ok(event_stream(body))
}

/// A reader's place among the events.
struct Cursor {
    feed: watch::Receiver<Feed>,
    after: u64,
    _place: OwnedSemaphorePermit,
}

impl Cursor {
    fn open(shared: &Shared, after: u64) -> Result<Self, Refusal> {
        Ok(Self { feed: shared.feed.subscribe(), after, _place: take_place(shared)? })
    }

    /// Waits for events. There are none once the run has ended and all are read.
    async fn next(&mut self) -> Vec<(u64, Arc<str>)> {
        let after = self.after;
        let has_news =
            |feed: &Feed| feed.has_ended || feed.events.last().is_some_and(|(seq, _)| *seq > after);
        let Ok(feed) = self.feed.wait_for(has_news).await else { return Vec::new() };
        let first = feed.events.partition_point(|(seq, _)| *seq <= after);
        let events: Vec<_> = feed.events[first..].iter().take(EVENTS_AT_ONCE).cloned().collect();
        self.after = events.last().map_or(after, |(seq, _)| *seq);
        events
    }
}

async fn events(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let mut cursor = Cursor::open(&shared, resumed.unwrap_or(parameters.after))?;
    let (outlet, body) = Outlet::open(&peer);
    tokio::spawn(async move {
        loop {
            let events = outlet.idle(HEARTBEAT, cursor.next()).await?;
            if events.is_empty() {
                return outlet.send(END).await;
            }
            let mut chunk = String::new();
            for (seq, event) in events {
                write!(chunk, "id: {seq}\ndata: {event}\n\n").ok();
            }
            outlet.send(chunk).await?;
        }
    });
    Ok(event_stream(body))
}

async fn socket(
    State(shared): State<Arc<Shared>>,
    Query(parameters): Query<Parameters>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let cursor = Cursor::open(&shared, parameters.after)?;
    // A reader has nothing to say.
    let upgrade = upgrade.read_buffer_size(1024).max_message_size(1024).max_frame_size(1024);
    Ok(upgrade.on_upgrade(async |socket| {
        send_events(socket, cursor).await;
    }))
}

async fn send_events(mut socket: WebSocket, mut cursor: Cursor) -> Option<()> {
    loop {
        let events = tokio::select! {
            events = cursor.next() => events,
            // Reading is what answers a ping, and notices that the reader has left.
            heard = socket.recv() => {
                heard?.ok()?;
                continue;
            }
        };
        if events.is_empty() {
            let normal = axum::extract::ws::CloseFrame { code: 1000, reason: "the run has ended".into() };
            return timeout(STALL, socket.send(Message::Close(Some(normal)))).await.ok()?.ok();
        }
        for (_, event) in events {
            timeout(STALL, socket.send(Message::text(&*event))).await.ok()?.ok()?;
        }
    }
}
