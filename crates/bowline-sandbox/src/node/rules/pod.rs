//! The life of a pod: bound, started or failed as it asks, and removed.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::rehearsal::{Failure, Rehearsal, invalid_host};
use super::{items, pod_events, pod_status, text};

pub struct Decision {
    pub action: Option<Action>,
    /// How soon the decision changes even if the pod does not.
    pub revisit: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Bind,
    Report { status: Value, events: Vec<Value> },
    Remove,
}

/// What a pod's status should say.
pub(super) enum Stage {
    Unschedulable,
    Creating,
    Misconfigured(String),
    /// Of every image, or else of those on an invalid host.
    PullFailed {
        all: bool,
    },
    CrashLoop {
        restarts: u64,
        backoff: Duration,
    },
    Running,
    Exited {
        code: u8,
    },
}

const KILLED: Stage = Stage::Exited { code: 137 };

/// `age` is how long ago the node first saw the pod.
pub fn decide(pod: &Value, age: Duration, now: Timestamp) -> Decision {
    let only = |action| Decision { action, revisit: None };
    let metadata = &pod["metadata"];
    let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    if metadata["deletionTimestamp"].is_string() {
        // A Job's finalizer keeps the pod, and the Job may wait to see it end.
        let is_awaited = !has_ended && !items(&metadata["finalizers"]).is_empty();
        let has_grace = metadata["deletionGracePeriodSeconds"] != 0;
        return only(if is_awaited {
            report(pod, &KILLED, now)
        } else {
            has_grace.then_some(Action::Remove)
        });
    }
    if has_ended || !items(&pod["spec"]["schedulingGates"]).is_empty() {
        return only(None);
    }
    let rehearsal = Rehearsal::of(pod);
    let has_node = pod["spec"]["nodeName"].is_string();
    let (stage, revisit) = match rehearsal {
        Ok(Rehearsal { failure: Some(Failure::Unschedulable), .. }) if !has_node => {
            (Stage::Unschedulable, None)
        }
        _ if !has_node => return only(Some(Action::Bind)),
        Ok(rehearsal) => stage_on_node(pod, &rehearsal, age),
        Err(message) => (Stage::Misconfigured(message), None),
    };
    Decision { action: report(pod, &stage, now), revisit }
}

fn stage_on_node(pod: &Value, rehearsal: &Rehearsal, age: Duration) -> (Stage, Option<Duration>) {
    let Some(uptime) = age.checked_sub(rehearsal.start_delay) else {
        return (Stage::Creating, Some(rehearsal.start_delay - age));
    };
    let spec = &pod["spec"];
    let mut containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let stage = match (rehearsal.failure, text(&spec["restartPolicy"])) {
        (Some(Failure::ImagePull), _) => Stage::PullFailed { all: true },
        _ if containers.any(|container| invalid_host(text(&container["image"])).is_some()) => {
            Stage::PullFailed { all: false }
        }
        (Some(Failure::CrashLoop), "Never") | (Some(Failure::Exit), "Never" | "OnFailure") => {
            Stage::Exited { code: 1 }
        }
        (Some(Failure::CrashLoop | Failure::Exit), _) => return crash_loop(uptime),
        (_, "Never" | "OnFailure") => Stage::Exited { code: 0 },
        _ => Stage::Running,
    };
    (stage, None)
}

/// A kubelet restarts a container at once, then after 10 s, doubling up to 5 minutes.
fn crash_loop(uptime: Duration) -> (Stage, Option<Duration>) {
    let (mut restarts, mut backoff, mut waited) = (1, Duration::from_secs(10), uptime);
    while waited >= backoff {
        waited -= backoff;
        backoff = (backoff * 2).min(Duration::from_secs(300));
        restarts += 1;
    }
    (Stage::CrashLoop { restarts, backoff }, Some(backoff - waited))
}

fn report(pod: &Value, stage: &Stage, now: Timestamp) -> Option<Action> {
    let status = pod_status::of(pod, stage, now);
    pod_status::differs(&pod["status"], &status).then(|| {
        let events = pod_events::warnings(pod, &status, now);
        Action::Report { status, events }
    })
}

#[cfg(test)]
mod tests;
