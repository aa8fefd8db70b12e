//! Watches that end, expire and fail.

use bowline_kube::{Change, Collection, Snapshot, Watch, kinds};
use serde_json::{Value, json};

use crate::script::{Reply, Script, object, page};

fn event(kind: &str, name: &str, version: &str) -> Value {
    json!({"type": kind, "object": object(name, version)})
}

/// Asserts the changes that the replies make, and the requests: `list`, or the version that a watch starts from.
async fn follows(replies: Vec<Reply>, changes: &[&str], requests: &[&str]) {
    let script = Script::new(replies);
    let mut watch = Watch::new(script.client(), Collection::new(&kinds::secrets(), Some("shop")));
    let mut seen = Vec::new();
    for _ in changes {
        seen.push(match watch.next().await {
            Change::Listed(items) => {
                format!("listed {}", Vec::from_iter(items.iter().map(Snapshot::name)).join(" "))
            }
            Change::Put(item) => format!("put {}", item.name()),
            Change::Gone(item) => format!("gone {}", item.name()),
            Change::Failed(error) => format!("failed {:?}", error.code()),
            Change::Resumed => "resumed".to_owned(),
        });
    }
    assert_eq!(seen, changes);
    let sent = script.requests();
    let starts = sent.iter().map(|request| request.split_once("resourceVersion=").map_or("list", |it| it.1));
    assert_eq!(Vec::from_iter(starts), requests);
}

#[tokio::test]
async fn a_watch_that_ends_goes_on_from_its_last_event_or_bookmark() {
    let replies = vec![
        page(&["a"], ""),
        Reply::Events(vec![event("ADDED", "b", "11"), event("BOOKMARK", "", "15")]),
        Reply::Events(vec![event("DELETED", "a", "16")]),
    ];
    follows(replies, &["listed a", "put b", "gone a"], &["list", "10", "15"]).await;
}

#[tokio::test]
async fn an_expired_version_leads_to_a_new_list() {
    let in_stream = Reply::Events(vec![json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}})]);
    for expiry in [Reply::Refusal(410, "Expired"), in_stream] {
        let replies = vec![page(&["a"], ""), expiry, page(&["b"], "")];
        follows(replies, &["listed a", "listed b"], &["list", "10", "list"]).await;
    }
}

#[tokio::test]
async fn a_passing_failure_is_reported_and_loses_no_event() {
    let events = Reply::Events(vec![event("MODIFIED", "a", "11")]);
    let replies = vec![page(&["a"], ""), Reply::SlowDown(0), Reply::Reset, events];
    let changes = ["listed a", "failed Some(429)", "failed None", "resumed", "put a"];
    follows(replies, &changes, &["list", "10", "10", "10"]).await;
}

#[tokio::test]
async fn a_watch_that_is_forbidden_fails_and_starts_over() {
    let replies = vec![page(&["a"], ""), Reply::Refusal(403, "Forbidden"), page(&["b"], "")];
    follows(replies, &["listed a", "failed Some(403)", "listed b"], &["list", "10", "list"]).await;
}

#[tokio::test]
async fn a_watch_that_is_cut_off_again_and_again_has_failed() {
    let empty = || Reply::Events(Vec::new());
    let replies = vec![page(&["a"], ""), empty(), empty(), empty()];
    follows(replies, &["listed a", "failed None"], &["list", "10", "10", "10"]).await;
}
