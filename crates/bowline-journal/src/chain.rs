//! The digests that bind a run's plan, its events and its row to each other.

use bowline_core::{Digest, Hasher};
use serde::{Deserialize, Serialize};

/// An event as it is stored. The digest is over this very text, so that no later version need write it alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    pub seq: i64,
    pub body: String,
    pub digest: String,
}

/// What a run's row says of it. It is rewritten with each batch of events, so it always names the last.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub number: i64,
    pub id: String,
    pub summary: String,
    pub last_digest: String,
    pub digest: String,
}

pub(crate) struct Chain {
    plan: Digest,
    last: Digest,
}

impl Chain {
    pub(crate) fn new(run_id: &str, record: &str) -> Self {
        let plan = Hasher::default().field("bowline-plan/1").field(run_id).field(record).finish();
        Self { plan, last: plan }
    }

    /// Adds an event, and gives its digest.
    pub(crate) fn extend(&mut self, seq: i64, body: &str) -> Digest {
        let mut hasher = Hasher::default();
        hasher.field("bowline-event/1").field(self.last.as_bytes()).field(seq.to_string()).field(body);
        self.last = hasher.finish();
        self.last
    }

    pub(crate) fn last(&self) -> Digest {
        self.last
    }

    pub(crate) fn run_digest(&self, summary: &str) -> Digest {
        let mut hasher = Hasher::default();
        hasher.field("bowline-run/1").field(self.plan.as_bytes()).field(summary).field(self.last.as_bytes());
        hasher.finish()
    }
}

/// The stored digests beside those worked out afresh.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Integrity {
    pub events_ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events_error: Option<String>,
    pub last_event_digest: String,
    pub stored_last_digest: String,
    pub run_digest_ok: bool,
    pub run_digest_expected: String,
    pub run_digest_stored: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_digest_error: Option<String>,
}

impl Integrity {
    pub(crate) fn check(row: &Row, record: &str, links: &[Link]) -> Self {
        let (mut chain, mut broken) = (Chain::new(&row.id, record), None);
        for (index, link) in links.iter().enumerate() {
            if chain.extend(link.seq, &link.body).to_string() != link.digest {
                let before = if index == 0 { "the plan" } else { "what came before it" };
                broken.get_or_insert_with(|| {
                    format!(
                        "the chain breaks at event {}: it or {before} was changed, moved or removed",
                        link.seq
                    )
                });
            }
        }
        let (last, expected) = (chain.last().to_string(), chain.run_digest(&row.summary).to_string());
        let cut_short = || "the last event is not the one that the run recorded as its last".to_owned();
        let events_error = broken.or_else(|| (last != row.last_digest).then(cut_short));
        let run_digest_error = (expected != row.digest)
            .then(|| "the run's digest does not match its plan, its summary and its events".to_owned());
        Self {
            events_ok: events_error.is_none(),
            events_error,
            last_event_digest: last,
            stored_last_digest: row.last_digest.clone(),
            run_digest_ok: run_digest_error.is_none(),
            run_digest_expected: expected,
            run_digest_stored: row.digest.clone(),
            run_digest_error,
        }
    }

    /// The first thing that is wrong.
    pub fn fault(&self) -> Option<&str> {
        self.events_error.as_deref().or(self.run_digest_error.as_deref())
    }
}
