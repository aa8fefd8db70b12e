//! Single requests: retries, lost replies, throttling, paging, the fence and the trace.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bowline_core::{Diagnose, ErrorClass};
use bowline_kube::{ApiError, Client, Collection, Fault, Notice, RateLimit, Snapshot, kinds};
use serde_json::{Value, json};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::script::{Reply, Script, object, page};

fn found() -> Reply {
    Reply::Json(object("keys", "1"))
}

async fn read(client: &Client) -> Result<Option<Value>, ApiError> {
    client.get(&kinds::secrets(), Some("shop"), "keys").await
}

async fn write(client: &Client) -> Result<Value, ApiError> {
    let secret =
        json!({"metadata": {"name": "keys", "namespace": "shop"}, "data": {"password": "aHVudGVyMg=="}});
    client.create(&kinds::secrets(), &secret, "test").await
}

#[tokio::test]
async fn passing_faults_are_retried_and_reported() {
    let script =
        Script::new([Reply::Refusal(503, "ServiceUnavailable"), Reply::Reset, Reply::SlowDown(0), found()]);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let classes = heard.clone();
    let client = script.client().with_listener(move |notice| {
        if let Notice::Retrying(error) = notice {
            classes.lock().unwrap().push(error.class());
        }
    });
    assert!(read(&client).await.unwrap().is_some());
    assert_eq!(
        *heard.lock().unwrap(),
        [ErrorClass::Unavailable, ErrorClass::Transport, ErrorClass::RateLimit]
    );
}

#[tokio::test]
async fn a_refusal_of_the_request_itself_is_final() {
    for (code, reason) in [(401, "Unauthorized"), (403, "Forbidden"), (409, "Conflict"), (422, "Invalid")] {
        let script = Script::new([Reply::Refusal(code, reason), found()]);
        assert_eq!(write(&script.client()).await.unwrap_err().code(), Some(code));
        assert_eq!(script.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_pause_that_the_server_asks_for_counts_against_the_retry_budget() {
    let script = Script::new([Reply::SlowDown(30), found()]);
    let error = read(&script.client().with_retry_budget(Duration::from_secs(20))).await.unwrap_err();
    assert_eq!(error.class(), ErrorClass::RateLimit);
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn the_next_try_waits_as_long_as_the_server_asks() {
    let started = Instant::now();
    read(&Script::new([Reply::SlowDown(1), found()]).client()).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_server_that_never_answers_is_a_timeout() {
    let client = Script::new([Reply::Silence]).client().with_reply_timeout(Duration::from_millis(1));
    let error = read(&client.with_retry_budget(Duration::ZERO)).await.unwrap_err();
    assert!(matches!(error.fault(), Fault::Silent(_)), "{error:?}");
}

#[tokio::test]
async fn a_request_beyond_the_burst_waits_and_one_for_the_lock_does_not() {
    let script = Script::new([found(), found()]);
    let client = script.limited_client(RateLimit { per_second: 0.001, burst: 1 });
    read(&client).await.unwrap();
    let for_lock = client.for_lock();
    tokio::select! {
        biased;
        _ = read(&client) => panic!("the limit was passed"),
        reply = read(&for_lock) => assert!(reply.unwrap().is_some()),
    }
    assert_eq!(script.requests().len(), 2);
}

#[tokio::test]
async fn a_deletion_whose_reply_is_lost_counts_as_done() {
    for second in [Reply::Refusal(404, "NotFound"), Reply::Refusal(409, "Conflict")] {
        let client = Script::new([Reply::Reset, second]).client();
        assert_eq!(client.delete(&kinds::secrets(), Some("shop"), "keys", Some("id")).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_deletion_of_one_version_fails_once_the_object_has_changed() {
    let client = Script::new([Reply::Refusal(409, "Conflict")]).client();
    let options = json!({"preconditions": {"uid": "id", "resourceVersion": "1"}});
    assert!(
        client.delete_with(&kinds::secrets(), Some("shop"), "keys", options).await.unwrap_err().is_stale()
    );
}

#[tokio::test]
async fn a_list_is_read_in_pages_and_starts_over_when_its_token_expires() {
    let expired = Reply::Refusal(410, "Expired");
    let script =
        Script::new([page(&["old"], "x"), expired, page(&["a"], "y/z"), Reply::Reset, page(&["b"], "")]);
    let listing = script.client().list(&Collection::new(&kinds::secrets(), Some("shop"))).await.unwrap();
    assert_eq!(Vec::from_iter(listing.items.iter().map(Snapshot::name)), ["a", "b"]);
    let requests = script.requests();
    let tokens = requests.iter().map(|request| request.split_once("&continue=").map_or("", |it| it.1));
    assert_eq!(Vec::from_iter(tokens), ["", "x", "", "y%2Fz", "y%2Fz"]);
}

#[tokio::test]
async fn a_closed_fence_stops_only_the_writes_of_the_run() {
    let script = Script::new([found(), found()]);
    let client = script.client();
    client.fence().close();
    assert!(matches!(write(&client).await.unwrap_err().fault(), Fault::LockLost));
    assert!(script.requests().is_empty());
    read(&client).await.unwrap();
    write(&client.for_lock()).await.unwrap();
}

#[tokio::test]
async fn each_try_of_a_write_passes_the_fence() {
    let script = Script::new([Reply::Reset, found()]);
    let client = script.client();
    client.fence().open_for(Duration::ZERO);
    let renewer = client.clone();
    let client = client.with_listener(move |notice| match notice {
        Notice::Retrying(error) if matches!(error.fault(), Fault::LockInDoubt) => renewer.fence().open(),
        _ => renewer.fence().close(),
    });
    assert!(matches!(write(&client).await.unwrap_err().fault(), Fault::LockLost));
    assert_eq!(script.requests().len(), 1);
}

/// Keeps the fields of this crate's events as text, apart from the time.
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("bowline_kube")
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Vec::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| match field.name() {
            "ms" => fields.push("ms".to_owned()),
            name => fields.push(format!("{name}={value:?}")),
        });
        self.0.lock().unwrap().push(fields.join(" "));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn each_try_is_traced_masked_and_without_its_body() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    // For all threads: a subscriber of this one alone would race with the other tests over tracing's cache.
    tracing::subscriber::set_global_default(Recorder(lines.clone())).unwrap();
    let script = Script::new([Reply::Reset, Reply::Refusal(503, "ServiceUnavailable"), found()]);
    let secret =
        json!({"metadata": {"name": "keys", "namespace": "traced"}, "data": {"password": "aHVudGVyMg=="}});
    let client = script.client().with_trace(bowline_net::Mask::new(|path| path.replace("hush", "***")));
    client.create(&kinds::secrets(), &secret, "hush").await.unwrap();
    let start = "message=API request verb=POST path=/api/v1/namespaces/traced/secrets?fieldManager=***";
    let expected = ["failure=Transport", "status=503", "status=200"].map(|end| format!("{start} {end} ms"));
    let lines = lines.lock().unwrap();
    assert_eq!(Vec::from_iter(lines.iter().filter(|line| line.contains("/traced/")).cloned()), expected);
}

#[tokio::test]
async fn a_client_from_a_configuration_names_its_server() {
    let config = kube::Config::new("http://127.0.0.1:1/".parse().unwrap());
    assert_eq!(Client::from_config(&config, None).await.unwrap().server(), "http://127.0.0.1:1");
}
