//! The rules of the built-in kinds.

use serde_json::Value;

use super::{Goal, Readiness, described, waiting};
use crate::json::{condition, condition_at, items, number, text};

/// `progressDeadlineSeconds` at this value turns the `Progressing` condition off.
const NO_DEADLINE: i64 = i32::MAX as i64;

fn wanted_replicas(live: &Value) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// The first of the status counts that is below `wanted`, each with the word for its pods.
fn shortfall(live: &Value, wanted: i64, counts: &[(&str, &str)]) -> Option<Readiness> {
    counts.iter().find_map(|(field, word)| {
        let count = number(&live["status"][field]);
        (count < wanted).then(|| Readiness::Waiting(format!("{count} of {wanted} pods {word}")))
    })
}

fn surplus(live: &Value, wanted: i64) -> Option<Readiness> {
    let extra = number(&live["status"]["replicas"]).saturating_sub(wanted);
    (extra > 0).then(|| {
        Readiness::Waiting(format!("{} left to stop", bowline_core::text::count(extra as usize, "old pod")))
    })
}

pub(super) fn deployment(live: &Value) -> Readiness {
    if live["spec"]["paused"] == true {
        return Readiness::Ready;
    }
    let progressing = condition(live, "Progressing").unwrap_or(&Value::Null);
    if progressing["reason"] == "ProgressDeadlineExceeded" {
        return Readiness::Failed(described("its rollout made no progress", progressing));
    }
    let wanted = wanted_replicas(live);
    let counts =
        [("updatedReplicas", "updated"), ("readyReplicas", "ready"), ("availableReplicas", "available")];
    let has_deadline =
        live["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|seconds| seconds != NO_DEADLINE);
    let is_complete = condition_at(live, "Available", "True").is_some()
        && (!has_deadline || progressing["reason"] == "NewReplicaSetAvailable");
    shortfall(live, wanted, &counts).or_else(|| surplus(live, wanted)).unwrap_or_else(|| {
        if is_complete { Readiness::Ready } else { waiting("its rollout is not complete") }
    })
}

pub(super) fn stateful_set(live: &Value) -> Readiness {
    let (strategy, status) = (&live["spec"]["updateStrategy"], &live["status"]);
    let wanted = wanted_replicas(live);
    // Nothing updates the pods until someone deletes them.
    if strategy["type"] == "OnDelete" {
        return shortfall(live, wanted, &[("readyReplicas", "ready")]).unwrap_or(Readiness::Ready);
    }
    let rollout = || match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => {
            shortfall(live, wanted.saturating_sub(partition), &[("updatedReplicas", "updated")])
        }
        None => shortfall(live, wanted, &[("currentReplicas", "updated")]).or_else(|| {
            (status["currentRevision"] != status["updateRevision"])
                .then(|| waiting("its rollout is not complete"))
        }),
    };
    shortfall(live, wanted, &[("readyReplicas", "ready")])
        .or_else(|| surplus(live, wanted))
        .or_else(rollout)
        .unwrap_or(Readiness::Ready)
}

pub(super) fn daemon_set(live: &Value) -> Readiness {
    if live["status"]["observedGeneration"].is_null() {
        return waiting("its controller has not seen it yet");
    }
    let counts = [
        ("updatedNumberScheduled", "updated"),
        ("currentNumberScheduled", "scheduled"),
        ("numberReady", "ready"),
        ("numberAvailable", "available"),
    ];
    // Under OnDelete, nothing updates the pods until someone deletes them.
    let skipped = usize::from(live["spec"]["updateStrategy"]["type"] == "OnDelete");
    shortfall(live, number(&live["status"]["desiredNumberScheduled"]), &counts[skipped..])
        .unwrap_or(Readiness::Ready)
}

pub(super) fn replica_set(live: &Value) -> Readiness {
    if let Some(failure) = condition_at(live, "ReplicaFailure", "True") {
        return Readiness::Waiting(described("it cannot create pods", failure));
    }
    let wanted = wanted_replicas(live);
    let counts =
        [("fullyLabeledReplicas", "created"), ("readyReplicas", "ready"), ("availableReplicas", "available")];
    shortfall(live, wanted, &counts).or_else(|| surplus(live, wanted)).unwrap_or(Readiness::Ready)
}

pub(super) fn job_ending(live: &Value) -> Option<Readiness> {
    match condition_at(live, "Failed", "True") {
        Some(failure) => Some(Readiness::Failed(described("it failed", failure))),
        None => condition_at(live, "Complete", "True").map(|_| Readiness::Ready),
    }
}

pub(super) fn unfinished_job(live: &Value, goal: Goal) -> Readiness {
    let is_suspended = live["spec"]["suspend"] == true && condition_at(live, "Suspended", "True").is_some();
    let has_started = live["status"]["startTime"].is_string();
    match goal {
        Goal::Running | Goal::Settled if is_suspended => Readiness::Ready,
        Goal::Running if has_started => Readiness::Ready,
        _ if has_started => waiting("it is running"),
        _ => waiting("it has not started"),
    }
}

pub(super) fn pod(live: &Value, goal: Goal) -> Readiness {
    match text(&live["status"]["phase"]) {
        "Succeeded" => Readiness::Ready,
        "Failed" => Readiness::Failed(described("it failed", &live["status"])),
        "Running" if goal == Goal::Finished => waiting("it is running"),
        "Running" if condition_at(live, "Ready", "True").is_some() => Readiness::Ready,
        "Running" => waiting("it is running but not ready"),
        _ => waiting("it has not started"),
    }
}

pub(super) fn claim(live: &Value) -> Readiness {
    if live["status"]["phase"] == "Bound" { Readiness::Ready } else { waiting("it is not bound to a volume") }
}

pub(super) fn service(live: &Value) -> Readiness {
    let lacks_address = live["spec"]["type"] == "LoadBalancer" && text(&live["spec"]["clusterIP"]).is_empty();
    if lacks_address { waiting("it has no cluster IP") } else { Readiness::Ready }
}

pub(super) fn crd(live: &Value) -> Readiness {
    let refusal = items(&live["status"]["conditions"]).iter().find(|condition| {
        condition["status"] == "False"
            && (condition["type"] == "NamesAccepted"
                || (condition["type"] == "Established" && condition["reason"] != "Installing"))
    });
    match refusal {
        Some(refusal) => Readiness::Failed(described("it was not accepted", refusal)),
        None if condition_at(live, "Established", "True").is_some() => Readiness::Ready,
        None => waiting("it is not established"),
    }
}
