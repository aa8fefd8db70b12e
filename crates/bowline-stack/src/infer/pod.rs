//! The objects that a workload's pods refer to.

use serde_json::Value;

use super::footprint::{items, text};
use super::key::Strength::{self, Preferred, Required};
use crate::ReasonKind::{self, ConfigMap, Pvc, Rbac, Secret, ServiceAccount};

/// The rule, the name of an object in the workload's namespace, and how much the pods depend on it.
pub(super) type Reference<'a> = (ReasonKind, &'a str, Strength);

/// Empty for an object that is not a workload.
pub(super) fn references<'a>(kind: &str, object: &'a Value) -> Vec<Reference<'a>> {
    let Some(spec) = pod_spec(kind, object) else { return Vec::new() };
    let mut found = Vec::new();
    let account = text(&spec["serviceAccountName"]).or(text(&spec["serviceAccount"]));
    if let Some(account) = account.filter(|&account| account != "default") {
        found.extend([(ServiceAccount, account, Required), (Rbac, account, Required)]);
    }
    let mut add = |kind, reference: &'a Value, key: &str, strength| {
        let strength = if reference["optional"] == true { Preferred } else { strength };
        found.extend(text(&reference[key]).map(|name| (kind, name, strength)));
    };
    for volume in items(&spec["volumes"]) {
        add(Pvc, &volume["persistentVolumeClaim"], "claimName", Required);
        add(ConfigMap, &volume["configMap"], "name", Required);
        add(Secret, &volume["secret"], "secretName", Required);
        for source in items(&volume["projected"]["sources"]) {
            add(ConfigMap, &source["configMap"], "name", Preferred);
            add(Secret, &source["secret"], "name", Preferred);
        }
    }
    // torque does not follow the preferred references, so a cycle through one must not fail a stack of its.
    for (list, strength) in [("containers", Required), ("initContainers", Preferred)] {
        for container in items(&spec[list]) {
            for source in items(&container["envFrom"]) {
                add(ConfigMap, &source["configMapRef"], "name", strength);
                add(Secret, &source["secretRef"], "name", strength);
            }
            for variable in items(&container["env"]) {
                add(ConfigMap, &variable["valueFrom"]["configMapKeyRef"], "name", strength);
                add(Secret, &variable["valueFrom"]["secretKeyRef"], "name", strength);
            }
        }
    }
    items(&spec["imagePullSecrets"]).iter().for_each(|secret| add(Secret, secret, "name", Preferred));
    found
}

fn pod_spec<'a>(kind: &str, object: &'a Value) -> Option<&'a Value> {
    object.pointer(match kind {
        "Pod" => "/spec",
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" => "/spec/template/spec",
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        _ => return None,
    })
}
