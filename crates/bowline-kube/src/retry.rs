//! When a failed request is sent again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::client::{Client, Notice};
use crate::error::{ApiError, Fault};

/// A 500 without a reason is as often a fault of the request as of the server.
const MAX_TRIES_WITHOUT_REASON: u32 = 6;

/// The failed tries of one request, counted against its client's retry budget.
pub(crate) struct Retries<'a> {
    client: &'a Client,
    started: Instant,
    tries: u32,
}

impl<'a> Retries<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Self { client, started: Instant::now(), tries: 0 }
    }

    /// Sleeps until the next try is due, or gives the error back if there is to be none.
    pub(crate) async fn pause_after(&mut self, error: ApiError) -> Result<(), ApiError> {
        self.tries += 1;
        let asked = error.status().and_then(|status| status.retry_after);
        let pause = backoff(self.tries).max(asked.unwrap_or_default());
        let lacks_reason =
            matches!(error.fault(), Fault::Refused(status) if status.code == 500 && status.reason.is_empty());
        if !error.fault().is_transient()
            || self.started.elapsed() + pause > self.client.retry_budget()
            || (lacks_reason && self.tries >= MAX_TRIES_WITHOUT_REASON)
        {
            return Err(error);
        }
        self.client.notify(Notice::Retrying(&error));
        sleep(pause).await;
        Ok(())
    }
}

/// The pause after this many failures: from 50 ms, doubling to about 3 s, and spread so that requests which failed
/// together do not return together.
pub(crate) fn backoff(tries: u32) -> Duration {
    let jitter = 75 + RandomState::new().hash_one(tries) % 50;
    Duration::from_millis((25 << tries.min(7)) * jitter / 100)
}
