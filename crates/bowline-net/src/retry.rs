//! Trying again, with growing pauses.

use std::time::Duration;

use bowline_core::Retryable;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How often something is tried, and how long a server is waited for.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// In all.
    pub attempts: u32,
    /// The pause before the second attempt; it doubles from there.
    pub backoff: Duration,
    /// How long a connection may stay silent.
    pub stall: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { attempts: 4, backoff: Duration::from_millis(250), stall: Duration::from_secs(30) }
    }
}

impl RetryPolicy {
    /// Gives the first outcome that is final, or else the last.
    ///
    /// `retry_after` gives `None` for a final outcome, and otherwise the least pause that the outcome asks for.
    pub async fn run<T, F: Future<Output = T>>(
        &self,
        mut attempt: impl FnMut() -> F,
        retry_after: impl Fn(&T) -> Option<Duration>,
    ) -> T {
        let mut pause = self.backoff;
        for _ in 1..self.attempts {
            let asked = {
                let outcome = attempt().await;
                let Some(asked) = retry_after(&outcome) else { return outcome };
                asked
            };
            tokio::time::sleep(pause.max(asked).min(LONGEST_PAUSE)).await;
            pause = pause.saturating_mul(2);
        }
        attempt().await
    }
}

/// For [`RetryPolicy::run`]: tries again after a failure that may pass.
pub fn if_retryable<T>(outcome: &Result<T, impl Retryable>) -> Option<Duration> {
    outcome.as_ref().is_err_and(Retryable::is_retryable).then_some(Duration::ZERO)
}
