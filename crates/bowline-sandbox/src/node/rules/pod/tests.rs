use serde_json::json;

use super::*;

fn pod(policy: &str, annotations: &[(&str, &str)]) -> Value {
    let annotations: Value =
        annotations.iter().map(|&(key, value)| (format!("sandbox.bowline.dev/{key}"), value)).collect();
    json!({
        "metadata": {"name": "web", "namespace": "shop", "uid": "7", "annotations": annotations},
        "spec": {"nodeName": "sandbox", "restartPolicy": policy, "containers": [{"name": "app", "image": "app:1"}]},
        "status": {"phase": "Pending"},
    })
}

fn decide_at(pod: &Value, seconds: u64) -> Decision {
    decide(pod, Duration::from_secs(seconds), Timestamp::from_second(seconds.cast_signed()).unwrap())
}

/// Applies the report that is due, checks that it leaves nothing more to do, and gives its events' reasons.
fn settle(pod: &mut Value, seconds: u64) -> Vec<String> {
    let Some(Action::Report { status, events }) = decide_at(pod, seconds).action else {
        panic!("no report for {pod}")
    };
    pod["status"] = status;
    assert_eq!(decide_at(pod, seconds + 1).action, None);
    events.iter().map(|event| text(&event["reason"]).to_owned()).collect()
}

/// The phase, then the state of each container.
fn summary(pod: &Value) -> String {
    let containers = pod_status::CONTAINER_LISTS.iter().flat_map(|list| items(&pod["status"][list]));
    let states = containers.map(|container| {
        let state = &container["state"];
        state["waiting"]["reason"].as_str().or(state["terminated"]["reason"].as_str()).unwrap_or("running")
    });
    [text(&pod["status"]["phase"])].into_iter().chain(states).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_restart_policy_and_the_annotation_choose_the_outcome() {
    for (policy, failure, outcome, events) in [
        ("Always", "", "Running running", &[][..]),
        ("OnFailure", "", "Succeeded Completed", &[]),
        ("Never", "", "Succeeded Completed", &[]),
        ("Never", "image-pull", "Pending ImagePullBackOff", &["Failed"; 3]),
        ("Always", "crash-loop", "Running CrashLoopBackOff", &["BackOff"]),
        ("OnFailure", "crash-loop", "Running CrashLoopBackOff", &["BackOff"]),
        ("Never", "crash-loop", "Failed Error", &[]),
        ("Always", "exit", "Running CrashLoopBackOff", &["BackOff"]),
        ("OnFailure", "exit", "Failed Error", &[]),
        ("Always", "crashloop", "Pending CreateContainerConfigError", &["Failed"]),
    ] {
        let mut pod = pod(policy, &[("fail", failure)]);
        assert_eq!(settle(&mut pod, 0), events, "{policy} {failure}");
        assert_eq!(summary(&pod), outcome, "{policy} {failure}");
    }
}

#[test]
fn a_pod_is_bound_unless_it_is_gated_or_unschedulable() {
    let unbound = |annotations| {
        let mut pod = pod("Always", annotations);
        pod["spec"]["nodeName"].take();
        pod
    };
    let mut gated = unbound(&[]);
    assert_eq!(decide_at(&gated, 0).action, Some(Action::Bind));
    gated["spec"]["schedulingGates"] = json!([{"name": "quota"}]);
    assert_eq!(decide_at(&gated, 0).action, None);
    assert_eq!(settle(&mut unbound(&[("fail", "unschedulable")]), 0), ["FailedScheduling"]);
}

#[test]
fn a_start_delay_holds_the_pod_for_as_long_as_it_says() {
    let mut pod = pod("Always", &[("start-delay", "1m")]);
    settle(&mut pod, 0);
    assert_eq!(summary(&pod), "Pending ContainerCreating");
    assert_eq!(decide_at(&pod, 45).revisit, Some(Duration::from_secs(15)));
    settle(&mut pod, 60);
    assert_eq!(summary(&pod), "Running running");
}

#[test]
fn a_crash_loop_backs_off_and_mends_when_the_annotation_goes() {
    let mut pod = pod("Always", &[("fail", "crash-loop")]);
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].clone();
    for (seconds, count, next) in [(0, 1, 10), (10, 2, 20), (35, 3, 35), (610, 7, 300)] {
        settle(&mut pod, seconds);
        assert_eq!(
            (restarts(&pod), decide_at(&pod, seconds).revisit),
            (json!(count), Some(Duration::from_secs(next)))
        );
    }
    pod["metadata"]["annotations"].take();
    settle(&mut pod, 611);
    assert_eq!((summary(&pod).as_str(), restarts(&pod)), ("Running running", json!(7)));
}

#[test]
fn an_init_container_that_cannot_be_pulled_holds_up_those_after_it() {
    let mut pod = pod("Always", &[]);
    pod["spec"]["initContainers"] = json!([
        {"name": "first", "image": "a"},
        {"name": "second", "image": "registry.invalid/b"},
        {"name": "sidecar", "image": "c", "restartPolicy": "Always"},
    ]);
    settle(&mut pod, 0);
    assert_eq!(summary(&pod), "Pending Completed ImagePullBackOff PodInitializing PodInitializing");
    pod["spec"]["initContainers"][1]["image"] = json!("b");
    settle(&mut pod, 5);
    assert_eq!(summary(&pod), "Running Completed Completed running running");
}

#[test]
fn a_terminating_pod_goes_at_once_but_ends_first_if_a_finalizer_keeps_it() {
    let mut pod = pod("Never", &[]);
    pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:30Z");
    pod["metadata"]["deletionGracePeriodSeconds"] = json!(30);
    assert_eq!(decide_at(&pod, 0).action, Some(Action::Remove));
    pod["metadata"]["finalizers"] = json!(["batch.kubernetes.io/job-tracking"]);
    pod["metadata"]["deletionGracePeriodSeconds"] = json!(0);
    settle(&mut pod, 0);
    assert_eq!(summary(&pod), "Failed Error");
}
