//! The objects that every sandbox starts with.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::timestamp;
use crate::node::NAME;

pub fn node(version: &str, now: Timestamp) -> Value {
    let capacity = json!({"cpu": "1000", "memory": "4Ti", "pods": "100000"});
    let now = timestamp(now);
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": NAME,
            "labels": {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        },
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "nodeInfo": {"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64"},
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "KubeletReady",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        },
    })
}

pub fn storage_classes() -> [Value; 2] {
    [("standard", "Immediate", true), ("on-demand", "WaitForFirstConsumer", false)].map(
        |(name, mode, is_default)| {
            json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {
                    "name": name,
                    "annotations": {"storageclass.kubernetes.io/is-default-class": is_default.to_string()},
                },
                "provisioner": "sandbox.bowline.dev/volumes",
                "volumeBindingMode": mode,
                "allowVolumeExpansion": true,
            })
        },
    )
}
