//! The stand-in node, under the real controllers.

use serde_json::{Value, json};

use crate::cluster::{Namespace, eventually, has_condition, pod, workload};

fn rehearsing(key: &str, value: &str, mut pod: Value) -> Value {
    pod["metadata"]["annotations"][format!("sandbox.bowline.dev/{key}")] = json!(value);
    pod
}

fn claim(class: Option<&str>) -> Value {
    json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

fn is_bound(claim: &Value) -> bool {
    claim["status"]["phase"] == "Bound"
}

#[tokio::test]
async fn a_deployment_rolls_out_rolls_over_and_is_collected() {
    let space = Namespace::new("deployment").await;
    let mut deployment = workload("web");
    deployment["spec"]["replicas"] = json!(5);
    let spec = &mut deployment["spec"]["template"]["spec"];
    spec["initContainers"] =
        json!([{"name": "a", "image": "a"}, {"name": "b", "image": "b", "restartPolicy": "Always"}]);
    spec["readinessGates"] = json!([{"conditionType": "example.com/registered"}]);
    space.create("Deployment", "web", deployment).await;
    space.until("Deployment", "web", |web| web["status"]["availableReplicas"] == 5).await;
    assert!(space.list("Pod").await.iter().all(|pod| has_condition(pod, "example.com/registered")));

    space
        .patch("Deployment", "web", json!({"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}}))
        .await;
    eventually("the old pods to go", async || {
        let pods = space.list("Pod").await;
        pods.len() == 5 && pods.iter().all(|pod| pod["metadata"]["labels"]["new"] == "yes")
    })
    .await;

    space.delete("Deployment", "web").await;
    eventually("all pods to go", async || space.list("Pod").await.is_empty()).await;
}

#[tokio::test]
async fn stateful_sets_daemon_sets_and_load_balancers_turn_ready() {
    let space = Namespace::new("others").await;
    let (mut db, mut agent, mut data) = (workload("db"), workload("agent"), claim(Some("on-demand")));
    data["metadata"]["name"] = json!("data");
    db["spec"]["replicas"] = json!(2);
    db["spec"]["volumeClaimTemplates"] = json!([data]);
    agent["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "linux"});
    space.create("StatefulSet", "db", db).await;
    space.create("DaemonSet", "agent", agent).await;
    space
        .create("Service", "front", json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}))
        .await;

    space.until("StatefulSet", "db", |db| db["status"]["readyReplicas"] == 2).await;
    space.until("PersistentVolumeClaim", "data-db-1", is_bound).await;
    space.until("DaemonSet", "agent", |agent| agent["status"]["numberAvailable"] == 1).await;
    let is_loopback = |ip: &Value| ip.as_str().is_some_and(|ip| ip.starts_with("127."));
    space
        .until("Service", "front", |front| is_loopback(&front["status"]["loadBalancer"]["ingress"][0]["ip"]))
        .await;
}

#[tokio::test]
async fn a_claim_waits_for_a_consumer_only_if_its_class_says_so() {
    let space = Namespace::new("claims").await;
    for (name, class) in [("lazy", Some("on-demand")), ("plain", None), ("cloud", Some("gp3"))] {
        space.create("PersistentVolumeClaim", name, claim(class)).await;
    }
    assert_eq!(
        space.until("PersistentVolumeClaim", "plain", is_bound).await["spec"]["storageClassName"],
        "standard"
    );
    space.until("PersistentVolumeClaim", "cloud", is_bound).await;
    assert!(!is_bound(&space.get("PersistentVolumeClaim", "lazy").await.unwrap()));

    let mut user = pod("Always");
    user["spec"]["volumes"] = json!([{"name": "v", "persistentVolumeClaim": {"claimName": "lazy"}}]);
    space.create("Pod", "user", user).await;
    space.until("PersistentVolumeClaim", "lazy", is_bound).await;

    space.delete("PersistentVolumeClaim", "plain").await;
    space.until_gone("PersistentVolumeClaim", "plain").await;
}

#[tokio::test]
async fn jobs_complete_or_fail_as_they_ask() {
    let space = Namespace::new("jobs").await;
    let jobs = [
        ("never", pod("Never"), "Complete"),
        ("on-failure", pod("OnFailure"), "Complete"),
        ("late", rehearsing("start-delay", "1s", pod("Never")), "Complete"),
        ("exits", rehearsing("fail", "exit", pod("Never")), "Failed"),
        ("crashes", rehearsing("fail", "crash-loop", pod("OnFailure")), "Failed"),
    ];
    for (name, template, _) in &jobs {
        space.create("Job", name, json!({"spec": {"backoffLimit": 0, "template": template}})).await;
    }
    for (name, _, outcome) in jobs {
        space.until("Job", name, |job| has_condition(job, outcome)).await;
    }
}

#[tokio::test]
async fn a_failure_shows_in_the_status_and_an_event_until_its_annotation_goes() {
    let space = Namespace::new("failures").await;
    let waiting = "/status/containerStatuses/0/state/waiting/reason";
    for (failure, pointer, reason, warning) in [
        ("image-pull", waiting, "ImagePullBackOff", "Failed to pull image \"app:1\""),
        ("crash-loop", waiting, "CrashLoopBackOff", "Back-off restarting failed container app"),
        ("unschedulable", "/status/conditions/0/reason", "Unschedulable", "0/1 nodes are available"),
        ("typo", waiting, "CreateContainerConfigError", "`typo` is not one of image-pull,"),
    ] {
        let created = space.create("Pod", failure, rehearsing("fail", failure, pod("Always"))).await;
        let failing = space.until("Pod", failure, |pod| pod.pointer(pointer) == Some(&json!(reason))).await;
        assert!(!has_condition(&failing, "Ready"));
        let is_warning = |event: &Value| {
            event["type"] == "Warning"
                && event["involvedObject"]["uid"] == created["metadata"]["uid"]
                && event["message"].as_str().unwrap().contains(warning)
        };
        eventually(warning, async || space.list("Event").await.iter().any(is_warning)).await;

        space.patch("Pod", failure, json!({"metadata": {"annotations": null}})).await;
        space.until("Pod", failure, |pod| has_condition(pod, "Ready")).await;
    }
}
