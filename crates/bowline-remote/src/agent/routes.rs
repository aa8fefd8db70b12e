//! The agent's HTTP interface.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use bowline_core::{Diagnostic, ErrorCode};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::access::Caller;
use super::listening::{self, Position};
use super::store::{Key, Record};
use super::{Shared, admission, history, metrics, upload};
use crate::Result;
use crate::http::{Peer, Refusal, blocking};
use crate::protocol::{About, Request, Search, Ticket};

type Agent = State<Arc<Shared>>;

/// For all but a bundle.
const BODY_BYTES: usize = 1 << 20;

pub(super) fn router(shared: Arc<Shared>) -> Router {
    let request = Router::new()
        .route("/", get(ticket))
        .route("/messages", get(messages))
        .route("/stop", post(stop))
        .route("/answer", post(answer));
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(figures))
        .route("/v1/agent", get(about))
        .route("/v1/requests", post(submit))
        .route(
            "/v1/requests/latest",
            get(|agent, caller, search| find(agent, caller, search, history::latest_request)),
        )
        .route("/v1/runs", get(|agent, caller, search| find(agent, caller, search, history::runs)))
        .route(
            "/v1/runs/latest",
            get(|agent, caller, search| find(agent, caller, search, history::latest_run)),
        )
        .nest("/v1/stacks/{stack}/requests/{number}", request)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(shared)
}

async fn ready(State(shared): Agent) -> (StatusCode, &'static str) {
    if shared.is_draining.load(Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, "draining\n");
    }
    (StatusCode::OK, "ok\n")
}

async fn figures(State(shared): Agent) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render(&shared).to_string())
}

async fn about(State(shared): Agent, caller: Caller) -> Json<About> {
    let version = env!("CARGO_PKG_VERSION").to_owned();
    Json(About { version, client: caller.name, upload_bytes: shared.limits.upload_bytes.get() })
}

#[derive(Deserialize)]
struct Submission {
    /// JSON. The body is the bundle.
    request: String,
}

async fn submit(
    State(shared): Agent,
    caller: Caller,
    Query(submission): Query<Submission>,
    body: Body,
) -> Result<Json<Ticket>, Refusal> {
    let accept = async {
        let request: Request = parse(submission.request.as_bytes())?;
        admission::check(&shared, &request)?;
        let upload = upload::receive(&shared, body).await?;
        let (shared, by) = (shared.clone(), caller.clone());
        // In a task of its own, which a client that hangs up cannot stop half-way.
        let admitting = tokio::spawn(async move { admission::admit(&shared, &by, request, upload).await });
        admitting.await.map_err(|error| {
            Diagnostic::coded(ErrorCode::Internal, "cannot admit the request").with_cause(error)
        })?
    };
    accept.await.map(Json).inspect_err(|Refusal(_, error)| shared.note_refusal(&caller, error))
}

async fn find<T: Serialize + Send + 'static>(
    State(shared): Agent,
    caller: Caller,
    Query(search): Query<Search>,
    look: fn(&Shared, &Caller, &Search) -> Result<T>,
) -> Result<Json<T>, Refusal> {
    search.stack.iter().try_for_each(|stack| require(&shared, &caller, stack))?;
    Ok(Json(blocking(move || look(&shared, &caller, &search)).await?))
}

fn require(shared: &Shared, caller: &Caller, stack: &str) -> Result<()> {
    caller.require(stack).inspect_err(|error| shared.note_refusal(caller, error))
}

async fn record(shared: &Arc<Shared>, caller: &Caller, key: &Key) -> Result<Record> {
    require(shared, caller, &key.stack)?;
    let (shared, key) = (shared.clone(), key.clone());
    blocking(move || shared.store.record(&key)).await
}

async fn ticket(State(shared): Agent, caller: Caller, Path(key): Path<Key>) -> Result<Json<Ticket>, Refusal> {
    Ok(Json(shared.ticket(&key.stack, &record(&shared, &caller, &key).await?)))
}

async fn messages(
    State(shared): Agent,
    caller: Caller,
    Path(key): Path<Key>,
    Query(position): Query<Position>,
    Extension(peer): Extension<Peer>,
) -> Result<impl IntoResponse, Refusal> {
    record(&shared, &caller, &key).await?;
    let body = listening::open(&shared, &key, position, &peer)?;
    // Without the second, nginx would hold lines back until it has a buffer full.
    Ok(([("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")], body))
}

async fn stop(State(shared): Agent, caller: Caller, Path(key): Path<Key>) -> Result<(), Refusal> {
    let record = record(&shared, &caller, &key).await?;
    if let Some(worker) = shared.worker(&key) {
        shared
            .log("stop-asked", json!({"stack": key.stack, "runId": record.run_id, "by": caller.to_string()}));
        worker.stop();
    }
    Ok(())
}

async fn answer(
    State(shared): Agent,
    caller: Caller,
    Path(key): Path<Key>,
    body: Bytes,
) -> Result<(), Refusal> {
    let record = record(&shared, &caller, &key).await?;
    let refusal: Option<Box<Diagnostic>> = parse(&body)?;
    if let Some(worker) = shared.worker(&key) {
        let by = caller.to_string();
        shared.log(
            "answered",
            json!({"stack": key.stack, "runId": record.run_id, "by": by, "yes": refusal.is_none()}),
        );
        worker.answer(refusal);
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        Diagnostic::coded(ErrorCode::Usage, "the agent cannot read the request")
            .with_cause(error)
            .with_hint("if the client is newer than the agent, upgrade the agent")
    })
}
