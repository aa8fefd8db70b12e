//! The Warning events that go with a pod's status.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::pod_status::{CONTAINER_LISTS, pull_error};
use super::{describe, entry, items, text, timestamp};

pub fn warnings(pod: &Value, status: &Value, now: Timestamp) -> Vec<Value> {
    let scheduled = entry(&status["conditions"], "type", "PodScheduled");
    if scheduled["status"] == "False" {
        return vec![event(pod, "default-scheduler", "FailedScheduling", text(&scheduled["message"]), now)];
    }
    let mut events = Vec::new();
    for (list, field) in CONTAINER_LISTS.into_iter().zip(["initContainers", "containers"]) {
        for container in items(&status[list]) {
            for (reason, message) in complaints(pod, container) {
                let mut event = event(pod, "kubelet", reason, &message, now);
                event["involvedObject"]["fieldPath"] =
                    json!(format!("spec.{field}{{{}}}", text(&container["name"])));
                events.push(event);
            }
        }
    }
    events
}

fn complaints(pod: &Value, container: &Value) -> Vec<(&'static str, String)> {
    let (name, image, waiting) =
        (text(&container["name"]), text(&container["image"]), &container["state"]["waiting"]);
    match text(&waiting["reason"]) {
        "ImagePullBackOff" => vec![
            ("Failed", format!("Failed to pull image \"{image}\": {}", pull_error(image))),
            ("Failed", "Error: ErrImagePull".to_owned()),
            ("Failed", "Error: ImagePullBackOff".to_owned()),
        ],
        "CrashLoopBackOff" => {
            vec![("BackOff", format!("Back-off restarting failed container {name} in pod {}", describe(pod)))]
        }
        "CreateContainerConfigError" => vec![("Failed", format!("Error: {}", text(&waiting["message"])))],
        _ => Vec::new(),
    }
}

fn event(pod: &Value, component: &str, reason: &str, message: &str, now: Timestamp) -> Value {
    let metadata = &pod["metadata"];
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": metadata["namespace"], "generateName": format!("{}-", text(&metadata["name"]))},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "uid": metadata["uid"],
        },
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": component},
        "reportingComponent": component,
        "count": 1,
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
    })
}
