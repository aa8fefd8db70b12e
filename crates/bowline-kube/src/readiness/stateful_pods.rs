//! The pods of a StatefulSet that its controller does nothing about.

use jiff::Timestamp;
use serde_json::Value;

use super::stall::{container_statuses, is_observed, is_ready, pod_stall};
use crate::json::{is_terminating, items, label, number, text};

/// What is known of the revision that a StatefulSet is leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predecessor {
    Deployed,
    /// It has failed, or is being rolled back.
    Abandoned,
}

pub(crate) fn is_on_delete(set: &Value) -> bool {
    set["spec"]["updateStrategy"]["type"] == "OnDelete"
}

fn is_at(set: &Value, revision: &str, pod: &Value) -> bool {
    label(pod, "controller-revision-hash") == set["status"][revision].as_str()
}

/// Whether the pod is unready and of a revision that was given up. The controller waits for such a pod to become
/// ready before it replaces it, which never happens.
pub(crate) fn is_abandoned(set: &Value, pod: &Value, predecessor: Predecessor) -> bool {
    if !is_observed(set) || is_ready(pod) || is_terminating(pod) || is_at(set, "updateRevision", pod) {
        return false;
    }
    let is_given_up = predecessor == Predecessor::Abandoned;
    let is_stalled = pod_stall(pod).is_some();
    if is_on_delete(set) {
        // When a pod that has worked moves on is for its owner to say.
        return is_stalled && (is_given_up || pod["status"]["phase"] == "Pending");
    }
    let spec = &set["spec"];
    let ordinal =
        text(&pod["metadata"]["name"]).rsplit('-').next().and_then(|digits| digits.parse::<i64>().ok());
    let Some(position) = ordinal.map(|ordinal| ordinal.saturating_sub(number(&spec["ordinals"]["start"])))
    else {
        return false;
    };
    // The controller deletes a surplus pod itself, and its claims may go with it.
    if !(0..spec["replicas"].as_i64().unwrap_or(1)).contains(&position) {
        return false;
    }
    let is_held_back = position < number(&spec["updateStrategy"]["rollingUpdate"]["partition"]);
    !is_at(set, "currentRevision", pod) || (!is_held_back && (is_given_up || is_stalled))
}

/// What keeps an `OnDelete` StatefulSet from being ready, where that may last until someone acts.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Holdout {
    /// This pod and any other that is unready are of an earlier revision.
    Outdated(String),
    /// The unready pods of the present revision all run. It compares equal until one of them restarts.
    Running { pod: String, restarts: Vec<(String, i64)>, since: Option<Timestamp> },
}

/// `pods` are those of every revision.
pub(crate) fn holdout<'p>(set: &Value, pods: impl Iterator<Item = &'p Value>) -> Option<Holdout> {
    let unready: Vec<&Value> = pods.filter(|pod| !is_ready(pod)).collect();
    if !is_on_delete(set) || !is_observed(set) || unready.iter().any(|pod| is_terminating(pod)) {
        return None;
    }
    let name = |pod: &Value| text(&pod["metadata"]["name"]).to_owned();
    let (mut current, outdated): (Vec<&Value>, Vec<&Value>) =
        unready.into_iter().partition(|pod| is_at(set, "updateRevision", pod));
    current.sort_by_key(|pod| name(pod));
    let Some(first) = current.first() else {
        return outdated.into_iter().map(name).min().map(Holdout::Outdated);
    };

    let containers = || current.iter().flat_map(|pod| items(&pod["status"]["containerStatuses"]));
    let all_run = current.iter().all(|pod| pod["status"]["phase"] == "Running")
        && containers().all(|container| container["state"]["running"].is_object());
    let restarts = |pod: &&Value| {
        let counts = container_statuses(pod).map(|container| number(&container["restartCount"]));
        (name(pod), counts.fold(0, i64::saturating_add))
    };
    let starts =
        containers().filter_map(|container| text(&container["state"]["running"]["startedAt"]).parse().ok());
    all_run.then(|| Holdout::Running {
        pod: name(first),
        restarts: current.iter().map(restarts).collect(),
        since: starts.max(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(strategy: Value) -> Value {
        json!({"spec": {"replicas": 2, "updateStrategy": strategy}, "status": {"currentRevision": "old", "updateRevision": "new"}})
    }

    /// `state` is `ready`, `running`, or the reason for which it waits.
    fn pod(ordinal: u32, revision: &str, state: &str) -> Value {
        let runs = matches!(state, "ready" | "running");
        let container = if runs { json!({"running": {}}) } else { json!({"waiting": {"reason": state}}) };
        json!({
            "metadata": {"name": format!("db-{ordinal}"), "labels": {"controller-revision-hash": revision}},
            "status": {
                "phase": if runs || state == "CrashLoopBackOff" { "Running" } else { "Pending" },
                "conditions": [{"type": "Ready", "status": if state == "ready" { "True" } else { "False" }}],
                "containerStatuses": [{"state": container}],
            },
        })
    }

    #[test]
    fn only_an_unready_pod_that_nothing_else_would_replace_is_abandoned() {
        let rolling = set(json!({}));
        let canary = set(json!({"rollingUpdate": {"partition": 1}}));
        let on_delete = set(json!({"type": "OnDelete"}));
        let mut unobserved = rolling.clone();
        unobserved["metadata"] = json!({"generation": 2});
        // After a revision that was deployed, and after one that was abandoned.
        for (set, pod, expected) in [
            (&rolling, pod(0, "bad", "running"), [true, true]),
            (&rolling, pod(0, "bad", "ready"), [false, false]),
            (&rolling, pod(2, "bad", "running"), [false, false]),
            (&rolling, pod(0, "new", "ImagePullBackOff"), [false, false]),
            (&rolling, pod(0, "old", "running"), [false, true]),
            (&rolling, pod(0, "old", "CrashLoopBackOff"), [true, true]),
            (&unobserved, pod(0, "bad", "running"), [false, false]),
            (&canary, pod(0, "old", "CrashLoopBackOff"), [false, false]),
            (&canary, pod(1, "old", "CrashLoopBackOff"), [true, true]),
            (&on_delete, pod(0, "bad", "running"), [false, false]),
            (&on_delete, pod(0, "old", "CrashLoopBackOff"), [false, true]),
            (&on_delete, pod(0, "old", "ImagePullBackOff"), [true, true]),
        ] {
            let verdicts =
                [Predecessor::Deployed, Predecessor::Abandoned].map(|it| is_abandoned(set, &pod, it));
            assert_eq!(verdicts, expected, "{set} {pod}");
        }
    }

    #[test]
    fn an_on_delete_set_is_held_by_pods_that_run_or_that_it_does_not_update() {
        let on_delete = set(json!({"type": "OnDelete"}));
        let of = |pods: &[Value]| holdout(&on_delete, pods.iter());
        assert_eq!(of(&[pod(0, "new", "ready")]), None);
        assert_eq!(of(&[pod(0, "new", "running"), pod(1, "new", "ContainerCreating")]), None);
        assert_eq!(of(&[pod(0, "new", "CrashLoopBackOff")]), None);
        assert_eq!(of(&[pod(0, "old", "CrashLoopBackOff")]), Some(Holdout::Outdated("db-0".into())));
        assert_eq!(holdout(&set(json!({})), [pod(0, "new", "running")].iter()), None);

        let sealed = pod(0, "new", "running");
        let mut restarted = sealed.clone();
        restarted["status"]["containerStatuses"][0]["restartCount"] = 1.into();
        let [before, after] = [sealed, restarted].map(|pod| of(&[pod]));
        assert!(before.is_some() && after.is_some() && before != after);
    }
}
