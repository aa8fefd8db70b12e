//! The agent's figures, for Prometheus. They name no stack and no client, so they need no login.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bowline_core::ErrorCode;
use bowline_core::sync::locked;
use serde_json::json;

use super::Shared;
use super::store::Outcome;

const OUTCOMES: [Outcome; 6] = [
    Outcome::Succeeded,
    Outcome::Failed,
    Outcome::Interrupted,
    Outcome::Previewed,
    Outcome::Refused,
    Outcome::Lost,
];

#[derive(Default)]
pub(super) struct Metrics {
    /// How many, and their time in all.
    requests: Mutex<BTreeMap<Outcome, (u64, Duration)>>,
    refusals: Mutex<BTreeMap<ErrorCode, u64>>,
    pub is_config_stale: AtomicBool,
}

impl Metrics {
    pub fn count_request(&self, outcome: Outcome, time: Duration) {
        let mut requests = locked(&self.requests);
        let (count, sum) = requests.entry(outcome).or_default();
        *count += 1;
        *sum += time;
    }

    pub fn count_refusal(&self, code: ErrorCode) {
        *locked(&self.refusals).entry(code).or_default() += 1;
    }
}

pub(super) fn render(shared: &Shared) -> impl Display {
    fmt::from_fn(|f| {
        let metrics = &shared.metrics;
        let listeners =
            usize::from(shared.limits.listeners.get()).saturating_sub(shared.listeners.available_permits());
        let gauges = [
            ("runs", "Requests that are under way.", shared.workers.borrow().len()),
            ("listeners", "Clients that are reading a log.", listeners),
            (
                "draining",
                "1 once it takes no new request.",
                shared.is_draining.load(Ordering::Relaxed).into(),
            ),
            (
                "config_stale",
                "1 while its configuration is wrong.",
                metrics.is_config_stale.load(Ordering::Relaxed).into(),
            ),
        ];
        for (name, help, value) in gauges {
            describe(f, name, "gauge", help)?;
            writeln!(f, "bowline_agent_{name} {value}")?;
        }
        describe(f, "request_seconds", "summary", "Requests that have ended, and their time.")?;
        for outcome in OUTCOMES {
            let (count, time) = locked(&metrics.requests).get(&outcome).copied().unwrap_or_default();
            let label = json!(outcome);
            writeln!(f, "bowline_agent_request_seconds_count{{outcome={label}}} {count}")?;
            writeln!(f, "bowline_agent_request_seconds_sum{{outcome={label}}} {}", time.as_secs_f64())?;
        }
        describe(f, "refusals_total", "counter", "Logins and uploads that were refused.")?;
        for (code, count) in locked(&metrics.refusals).iter() {
            writeln!(f, "bowline_agent_refusals_total{{code=\"{code}\"}} {count}")?;
        }
        Ok(())
    })
}

fn describe(f: &mut fmt::Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP bowline_agent_{name} {help}\n# TYPE bowline_agent_{name} {kind}")
}
