//! Why a pod is not getting anywhere, and how long that may last.

use std::time::Duration;

use bowline_core::ObjectRef;
use serde_json::Value;

use crate::json::{annotation, condition_at, explanation, is_terminating, items, label, number, text};

/// How long a rollout may stay stalled before it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grace {
    /// For what does not mend itself: an image that cannot be pulled, a quota.
    pub failure: Duration,
    /// For what often does: a crash loop, a pod that fits no node, a Secret that is still to come.
    pub recovery: Duration,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StallKind {
    Hopeless,
    Blocked,
    CrashLoop,
    /// It is expected to pass, so only the timeout ends the wait.
    Passing,
}

impl StallKind {
    pub(crate) fn grace(self, grace: Grace) -> Option<Duration> {
        match self {
            Self::Hopeless => Some(grace.failure),
            Self::Blocked | Self::CrashLoop => Some(grace.recovery),
            Self::Passing => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stall {
    pub kind: StallKind,
    pub reason: String,
    /// The pod at fault, unless the trouble is that there is none.
    pub pod: Option<Value>,
    /// A container that has crashed before is running. Only its next crash shows that the loop goes on.
    pub is_running: bool,
}

/// Controllers pass on only the words of a refusal. These say that admission could not decide, not that it said no.
const UNDECIDED: [&str; 5] = [
    "failed calling webhook",
    "Internal error occurred",
    "Timeout: request did not complete",
    "status unknown for quota",
    "the server is currently unable",
];

impl Stall {
    /// `source` is the condition or the event that tells of a refused pod.
    pub(crate) fn without_pod(source: &Value) -> Self {
        let is_undecided = UNDECIDED.iter().any(|sign| text(&source["message"]).contains(sign));
        Self {
            kind: if is_undecided { StallKind::Passing } else { StallKind::Hopeless },
            reason: format!("it cannot create pods ({})", explanation(source)),
            pod: None,
            is_running: false,
        }
    }

    pub(crate) fn passing(self) -> Self {
        Self { kind: StallKind::Passing, ..self }
    }
}

pub(crate) fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]))
}

pub(crate) fn is_ready(pod: &Value) -> bool {
    condition_at(pod, "Ready", "True").is_some()
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

/// Whether the pod is starting or stopping, with nothing in its way.
pub(crate) fn is_on_its_way(pod: &Value) -> bool {
    !has_ended(pod) && (is_terminating(pod) || (!is_ready(pod) && pod_stall(pod).is_none()))
}

pub(crate) fn pod_stall(pod: &Value) -> Option<Stall> {
    if is_terminating(pod) || has_ended(pod) {
        return None;
    }
    let unschedulable =
        condition_at(pod, "PodScheduled", "False").filter(|condition| condition["reason"] == "Unschedulable");
    let (kind, is_running, reason) = container_statuses(pod)
        .filter_map(container_stall)
        .chain(unschedulable.map(|condition| (StallKind::Blocked, false, explanation(condition))))
        .min_by_key(|(kind, is_running, _)| (*kind, *is_running))?;
    Some(Stall {
        kind,
        reason: format!("pod {}: {reason}", text(&pod["metadata"]["name"])),
        pod: Some(pod.clone()),
        is_running,
    })
}

/// Also says whether the container is running.
fn container_stall(status: &Value) -> Option<(StallKind, bool, String)> {
    let waiting = &status["state"]["waiting"];
    let last_exit = &status["lastState"]["terminated"];
    // Between two back-offs a crashing container runs, or shows as terminated. One restart is no loop.
    let has_crashed = status["ready"] != true
        && status["state"]["terminated"]["exitCode"] != 0
        && number(&status["restartCount"]) > 1
        && number(&last_exit["exitCode"]) != 0;
    let (kind, detail) = match text(&waiting["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
            (StallKind::Hopeless, explanation(waiting))
        }
        "CreateContainerConfigError" | "CreateContainerError" => (StallKind::Blocked, explanation(waiting)),
        reason if reason == "CrashLoopBackOff" || has_crashed => (
            StallKind::CrashLoop,
            format!("CrashLoopBackOff: it last exited with code {}", number(&last_exit["exitCode"])),
        ),
        _ => return None,
    };
    Some((
        kind,
        status["state"]["running"].is_object(),
        format!("container {}: {detail}", text(&status["name"])),
    ))
}

/// Whether the workload's controller has seen its latest change.
pub(crate) fn is_observed(live: &Value) -> bool {
    live["status"]["observedGeneration"] == live["metadata"]["generation"]
}

/// Whether a pod or ReplicaSet that `workload` owns was made from its present template.
pub(crate) fn is_current_child(workload: &ObjectRef, live: &Value, child: &Value) -> bool {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    // Until the controller has seen the change, the workload still names its old revision.
    let is_observed = is_observed(live);
    match workload.kind.as_str() {
        "Deployment" => is_observed && annotation(child, REVISION) == annotation(live, REVISION),
        "StatefulSet" => {
            is_observed
                && label(child, "controller-revision-hash") == live["status"]["updateRevision"].as_str()
        }
        "DaemonSet" => {
            label(child, "pod-template-generation")
                == annotation(live, "deprecated.daemonset.template.generation")
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind_of(container: Value) -> Option<StallKind> {
        pod_stall(&json!({"status": {"phase": "Pending", "initContainerStatuses": [container]}}))
            .map(|stall| stall.kind)
    }

    #[test]
    fn containers_stall_by_their_reason() {
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        assert_eq!(kind_of(waiting("ImagePullBackOff")), Some(StallKind::Hopeless));
        assert_eq!(kind_of(waiting("CreateContainerConfigError")), Some(StallKind::Blocked));
        assert_eq!(kind_of(waiting("CrashLoopBackOff")), Some(StallKind::CrashLoop));
        assert_eq!(kind_of(waiting("ContainerCreating")), None);
    }

    #[test]
    fn a_crash_loop_holds_while_the_container_runs_again_until_it_is_ready() {
        let restarted = |ready| json!({"ready": ready, "restartCount": 2, "state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}}});
        assert_eq!(kind_of(restarted(false)), Some(StallKind::CrashLoop));
        assert_eq!(kind_of(restarted(true)), None);
    }

    #[test]
    fn one_restart_is_no_loop_and_a_running_container_is_not_given_up_on() {
        let stall = |restarts: u32, state: Value| {
            let container = json!({"restartCount": restarts, "state": state, "lastState": {"terminated": {"exitCode": 1}}});
            pod_stall(&json!({"status": {"containerStatuses": [container]}})).map(|stall| stall.is_running)
        };
        assert_eq!(stall(1, json!({"running": {}})), None);
        assert_eq!(stall(3, json!({"running": {}})), Some(true));
        assert_eq!(stall(3, json!({"terminated": {"exitCode": 1}})), Some(false));
        assert_eq!(stall(3, json!({"terminated": {"exitCode": 0}})), None);
    }

    #[test]
    fn a_webhook_that_is_away_has_not_refused() {
        let kind = |message| Stall::without_pod(&json!({"message": message})).kind;
        assert_eq!(kind(r#"Internal error occurred: failed calling webhook "a": EOF"#), StallKind::Passing);
        assert_eq!(kind(r#"admission webhook "a" denied the request: no"#), StallKind::Hopeless);
    }

    #[test]
    fn pods_of_an_earlier_revision_do_not_count() {
        let workload = ObjectRef::new("apps", "StatefulSet", Some("a"), "db");
        let live = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}});
        let pod = |hash| json!({"metadata": {"labels": {"controller-revision-hash": hash}}});
        assert!(is_current_child(&workload, &live, &pod("new")));
        assert!(!is_current_child(&workload, &live, &pod("old")));
    }
}
