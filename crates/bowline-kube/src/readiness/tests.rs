use serde_json::json;

use super::*;

fn verdict(group: &str, kind: &str, goal: Goal, live: &Value) -> String {
    match readiness(&ObjectRef::new(group, kind, Some("ns"), "x"), live, goal) {
        Readiness::Ready => "ready".to_owned(),
        Readiness::Waiting(reason) => reason,
        Readiness::Failed(reason) => format!("FAILED {reason}"),
    }
}

/// Checks `base`, which is ready, then each variant: a JSON pointer, the value put there, and the verdict.
fn check(group: &str, kind: &str, base: Value, variants: &[(&str, Value, &str)]) {
    assert_eq!(verdict(group, kind, Goal::Running, &base), "ready");
    for (pointer, value, expected) in variants {
        let mut live = base.clone();
        *live.pointer_mut(pointer).unwrap() = value.clone();
        assert_eq!(verdict(group, kind, Goal::Running, &live), *expected, "{pointer} = {value}");
    }
}

#[test]
fn deployment() {
    let base = json!({"metadata": {"generation": 2, "deletionTimestamp": null}, "spec": {"replicas": 2, "progressDeadlineSeconds": 600},
        "status": {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2, "conditions": [
            {"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}});
    check(
        "apps",
        "Deployment",
        base,
        &[
            ("/metadata/generation", json!(3), "its controller has not seen the change yet"),
            ("/metadata/deletionTimestamp", json!("2026-01-01T00:00:00Z"), "it is being deleted"),
            ("/status", json!({}), "0 of 2 pods updated"),
            ("/status/readyReplicas", json!(1), "1 of 2 pods ready"),
            ("/status/replicas", json!(3), "1 old pod left to stop"),
            ("/status/conditions/1/reason", json!("ReplicaSetUpdated"), "its rollout is not complete"),
            (
                "/status/conditions/1/reason",
                json!("ProgressDeadlineExceeded"),
                "FAILED its rollout made no progress (ProgressDeadlineExceeded)",
            ),
            ("/spec", json!({"replicas": 9, "paused": true}), "ready"),
        ],
    );
}

#[test]
fn stateful_set() {
    let base = json!({"spec": {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}},
        "status": {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1, "currentReplicas": 2}});
    check(
        "apps",
        "StatefulSet",
        base,
        &[
            ("/status/readyReplicas", json!(2), "2 of 3 pods ready"),
            ("/spec/updateStrategy/rollingUpdate/partition", json!(0), "1 of 3 pods updated"),
            ("/spec/updateStrategy", json!({}), "2 of 3 pods updated"),
            ("/spec", json!({"replicas": 3, "updateStrategy": {"type": "OnDelete"}}), "ready"),
            ("/spec", json!({"replicas": 9, "updateStrategy": {"type": "OnDelete"}}), "3 of 9 pods ready"),
        ],
    );
}

#[test]
fn daemon_set() {
    let base = json!({"status": {"observedGeneration": 1, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberReady": 2, "numberAvailable": 2}});
    check(
        "apps",
        "DaemonSet",
        base,
        &[
            ("/status", json!({"desiredNumberScheduled": 0}), "its controller has not seen it yet"),
            ("/status/updatedNumberScheduled", json!(1), "1 of 2 pods updated"),
        ],
    );
}

#[test]
fn a_custom_resource_follows_its_ready_condition_at_the_current_generation() {
    let base = json!({"metadata": {"generation": 4}, "status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 4}]}});
    check(
        "example.com",
        "Widget",
        base,
        &[
            ("/status", json!(null), "ready"),
            ("/metadata/generation", json!(5), "its controller has not seen the change yet"),
            ("/status/conditions/0/status", json!("False"), "it is not Ready"),
            ("/status/conditions/0/type", json!("Stalled"), "FAILED it has stalled"),
        ],
    );
}

#[test]
fn the_generation_of_a_condition_counts_only_with_a_status_subresource() {
    let written_through = |subresource: Value| {
        let entry = json!({"subresource": subresource, "fieldsV1": {"f:status": {}}});
        let live = json!({"metadata": {"generation": 2, "managedFields": [entry]},
            "status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}});
        verdict("example.com", "Widget", Goal::Running, &live)
    };
    assert_eq!(written_through(Value::Null), "ready");
    assert_eq!(written_through(json!("status")), "its controller has not seen the change yet");
}

#[test]
fn a_failure_is_old_until_its_controller_says_it_again() {
    let state = |observed: u32, condition: &Value| json!({"status": {"observedGeneration": observed, "conditions": [condition]}});
    let deadline =
        |time| json!({"type": "Progressing", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": time});
    let stalled = json!({"type": "Stalled", "status": "True"});
    let failed_job = json!({"type": "Failed", "status": "True"});
    for (earlier, live, expected) in [
        (state(1, &deadline("a")), state(2, &deadline("a")), true),
        (state(1, &deadline("a")), state(1, &deadline("b")), false),
        (json!({}), state(1, &deadline("a")), false),
        (state(1, &stalled), state(1, &stalled), true),
        (state(1, &stalled), state(2, &stalled), false),
        (state(1, &failed_job), state(1, &failed_job), false),
    ] {
        assert_eq!(is_old_failure(&earlier, &live), expected, "{earlier} to {live}");
    }
}

#[test]
fn crd() {
    check(
        CRD_GROUP,
        CRD_KIND,
        json!({"status": {"conditions": [{"type": "Established", "status": "True"}]}}),
        &[
            (
                "/status/conditions/0",
                json!({"type": "Established", "status": "False", "reason": "Installing"}),
                "it is not established",
            ),
            (
                "/status/conditions/0",
                json!({"type": "NamesAccepted", "status": "False"}),
                "FAILED it was not accepted",
            ),
        ],
    );
}

#[test]
fn the_goal_decides_how_far_jobs_and_pods_must_get() {
    let by_goal = |group, kind, live: Value| {
        [Goal::Running, Goal::Settled, Goal::Finished].map(|goal| verdict(group, kind, goal, &live))
    };
    assert_eq!(
        by_goal("batch", "Job", json!({"status": {"startTime": "t"}})),
        ["ready", "it is running", "it is running"]
    );
    let leaving = json!({"metadata": {"deletionTimestamp": "t"}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    assert_eq!(by_goal("batch", "Job", leaving), ["ready"; 3]);
    let running =
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    assert_eq!(by_goal("", "Pod", running), ["ready", "ready", "it is running"]);
    assert_eq!(by_goal("", "Pod", json!({"status": {"phase": "Failed"}})), ["FAILED it failed"; 3]);
    assert_eq!(
        by_goal("", "PersistentVolumeClaim", json!({}))[1..],
        ["it is not bound to a volume", "ready"]
    );
}
