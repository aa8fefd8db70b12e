//! A limit on the rate of requests to one cluster.

use std::sync::Mutex;
use std::time::Duration;

use bowline_core::sync::locked;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub per_second: f64,
    /// How many requests may go at once after a quiet time.
    pub burst: u32,
}

/// A token bucket, kept as the time at which it will be full again.
pub(crate) struct Throttle {
    interval: Duration,
    allowance: Duration,
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(limit: RateLimit, now: Instant) -> Self {
        let longest = Duration::from_secs(3600);
        let interval = Duration::try_from_secs_f64(1.0 / limit.per_second).unwrap_or(longest).min(longest);
        Self { interval, allowance: interval * limit.burst.saturating_sub(1), full_at: Mutex::new(now) }
    }

    /// Takes a token, and says how long to wait before using it.
    pub(crate) fn reserve(&self, now: Instant) -> Duration {
        let mut full_at = locked(&self.full_at);
        let backlog = full_at.saturating_duration_since(now);
        *full_at = now + backlog + self.interval;
        backlog.saturating_sub(self.allowance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let now = Instant::now();
        let throttle = Throttle::new(RateLimit { per_second: 10.0, burst: 2 }, now);
        let waits: Vec<u128> = (0..4).map(|_| throttle.reserve(now).as_millis()).collect();
        assert_eq!(waits, [0, 0, 100, 200]);
        assert_eq!(throttle.reserve(now + Duration::from_secs(5)), Duration::ZERO);
    }
}
