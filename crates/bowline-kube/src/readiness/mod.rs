//! Whether an object is ready, as a function of that object alone.

pub(crate) mod headway;
mod kinds;
pub(crate) mod stall;
pub(crate) mod stateful_pods;
#[cfg(test)]
mod tests;

use bowline_core::ObjectRef;
use serde_json::Value;

use crate::json::{condition, explanation, is_terminating, items, text};
use crate::kinds::{CRD_GROUP, CRD_KIND};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Waiting(String),
    Failed(String),
}

/// How far an object has to get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Ready, where a Job only has to have started.
    Running,
    /// Ready, and Jobs complete: other nodes build on their work.
    Settled,
    /// As for a Helm hook: Jobs and Pods finish, CRDs are established, and all else only has to exist.
    Finished,
}

pub fn readiness(object: &ObjectRef, live: &Value, goal: Goal) -> Readiness {
    let kind = (object.group.as_str(), object.kind.as_str());
    // How a Job ended counts even while its TTL removes it.
    if kind == ("batch", "Job")
        && let Some(ending) = kinds::job_ending(live)
    {
        return ending;
    }
    if goal == Goal::Finished && !matches!(kind, ("batch", "Job") | ("", "Pod") | (CRD_GROUP, CRD_KIND)) {
        return Readiness::Ready;
    }
    if let Some(verdict) = common_verdict(live) {
        return verdict;
    }
    match kind {
        ("apps", "Deployment") => kinds::deployment(live),
        ("apps", "StatefulSet") => kinds::stateful_set(live),
        ("apps", "DaemonSet") => kinds::daemon_set(live),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => kinds::replica_set(live),
        ("batch", "Job") => kinds::unfinished_job(live, goal),
        ("", "Pod") => kinds::pod(live, goal),
        ("", "PersistentVolumeClaim") => kinds::claim(live),
        ("", "Service") => kinds::service(live),
        (CRD_GROUP, CRD_KIND) => kinds::crd(live),
        _ => by_ready_condition(live),
    }
}

fn common_verdict(live: &Value) -> Option<Readiness> {
    if is_terminating(live) {
        return Some(waiting("it is being deleted"));
    }
    if lags(live, &live["status"]) {
        return Some(waiting("its controller has not seen the change yet"));
    }
    let holding =
        items(&live["status"]["conditions"]).iter().filter(|condition| condition["status"] == "True");
    holding.into_iter().find_map(|condition| match text(&condition["type"]) {
        "Reconciling" => Some(Readiness::Waiting(described("it is reconciling", condition))),
        "Stalled" => Some(Readiness::Failed(described("it has stalled", condition))),
        _ => None,
    })
}

fn by_ready_condition(live: &Value) -> Readiness {
    match condition(live, "Ready") {
        Some(ready) if lags(live, ready) && !lacks_status_subresource(live) => {
            waiting("its controller has not seen the change yet")
        }
        Some(ready) if ready["status"] != "True" => Readiness::Waiting(described("it is not Ready", ready)),
        _ => Readiness::Ready,
    }
}

/// Whether the status is written with the rest of the object. Each such write raises the generation, so that no
/// condition ever names the current one.
fn lacks_status_subresource(live: &Value) -> bool {
    let entries = items(&live["metadata"]["managedFields"]);
    entries.iter().any(|entry| entry["fieldsV1"]["f:status"].is_object())
        && entries.iter().all(|entry| entry["subresource"] != "status")
}

/// Whether the object shows only failures that it showed as `earlier`, and that its controller can still take back.
pub(crate) fn is_old_failure(earlier: &Value, live: &Value) -> bool {
    // A controller that has looked at the change and left `Stalled` in place means it. A Deployment's does not.
    let has_looked = earlier["status"]["observedGeneration"] != live["status"]["observedGeneration"];
    let is_old = |condition: &Value| {
        items(&earlier["status"]["conditions"]).contains(condition)
            && !(has_looked && condition["type"] == "Stalled")
    };
    let is_failure = |condition: &&Value| match text(&condition["type"]) {
        "Stalled" => condition["status"] == "True",
        "Progressing" => condition["reason"] == "ProgressDeadlineExceeded",
        "NamesAccepted" => condition["status"] == "False",
        _ => false,
    };
    let mut failures = items(&live["status"]["conditions"]).iter().filter(is_failure).peekable();
    failures.peek().is_some() && failures.all(is_old)
}

/// Whether a status or a condition speaks of an earlier generation.
fn lags(live: &Value, report: &Value) -> bool {
    matches!(
        (live["metadata"]["generation"].as_i64(), report["observedGeneration"].as_i64()),
        (Some(current), Some(observed)) if observed != current
    )
}

fn waiting(reason: &str) -> Readiness {
    Readiness::Waiting(reason.to_owned())
}

fn described(summary: &str, source: &Value) -> String {
    match explanation(source) {
        detail if detail.is_empty() => summary.to_owned(),
        detail => format!("{summary} ({detail})"),
    }
}
