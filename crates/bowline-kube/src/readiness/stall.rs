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
}

impl StallKind {
    pub(crate) fn grace(self, grace: Grace) -> Duration {
        if self == Self::Hopeless { grace.failure } else { grace.recovery }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stall {
    pub kind: StallKind,
    pub reason: String,
    /// The pod at fault, unless the trouble is that there is none.
    pub pod: Option<Value>,
}

impl Stall {
    pub(crate) fn without_pod(source: &Value) -> Self {
        Self {
            kind: StallKind::Hopeless,
            reason: format!("it cannot create pods ({})", explanation(source)),
            pod: None,
        }
    }
}

pub(crate) fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]))
}

pub(crate) fn pod_stall(pod: &Value) -> Option<Stall> {
    if is_terminating(pod) || matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed") {
        return None;
    }
    let unschedulable =
        condition_at(pod, "PodScheduled", "False").filter(|condition| condition["reason"] == "Unschedulable");
    let (kind, reason) = container_statuses(pod)
        .filter_map(container_stall)
        .chain(unschedulable.map(|condition| (StallKind::Blocked, explanation(condition))))
        .min_by_key(|(kind, _)| *kind)?;
    Some(Stall {
        kind,
        reason: format!("pod {}: {reason}", text(&pod["metadata"]["name"])),
        pod: Some(pod.clone()),
    })
}

fn container_stall(status: &Value) -> Option<(StallKind, String)> {
    let waiting = &status["state"]["waiting"];
    let last_exit = &status["lastState"]["terminated"];
    // Between two back-offs a crashing container runs, or shows as terminated.
    let has_crashed =
        status["ready"] != true && number(&status["restartCount"]) > 0 && number(&last_exit["exitCode"]) != 0;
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
    Some((kind, format!("container {}: {detail}", text(&status["name"]))))
}

/// Whether a pod or ReplicaSet that `workload` owns was made from its present template.
pub(crate) fn is_current_child(workload: &ObjectRef, live: &Value, child: &Value) -> bool {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    // Until the controller has seen the change, the workload still names its old revision.
    let is_observed = live["status"]["observedGeneration"] == live["metadata"]["generation"];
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
    fn pods_of_an_earlier_revision_do_not_count() {
        let workload = ObjectRef::new("apps", "StatefulSet", Some("a"), "db");
        let live = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}});
        let pod = |hash| json!({"metadata": {"labels": {"controller-revision-hash": hash}}});
        assert!(is_current_child(&workload, &live, &pod("new")));
        assert!(!is_current_child(&workload, &live, &pod("old")));
    }
}
