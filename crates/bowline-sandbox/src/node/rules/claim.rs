//! Binding PersistentVolumeClaims. Any class will do, so that stacks written for a cloud run unchanged.

use serde_json::{Value, json};

use super::{items, text};

#[derive(Debug, PartialEq)]
pub enum Action {
    AwaitConsumer,
    Assign { volume: String },
    Report { status: Value },
}

/// The name of the class that [`decide`] needs to see.
pub fn class_to_consult(claim: &Value) -> Option<&str> {
    Some(text(&claim["spec"]["storageClassName"])).filter(|class| !class.is_empty() && !has_volume(claim))
}

pub fn decide(claim: &Value, class: Option<&Value>, is_used: impl FnOnce() -> bool) -> Option<Action> {
    let (spec, status) = (&claim["spec"], &claim["status"]);
    if claim["metadata"]["deletionTimestamp"].is_string() {
        None
    } else if has_volume(claim) {
        let size = &spec["resources"]["requests"]["storage"];
        (status["phase"] != "Bound" || status["capacity"]["storage"] != *size).then(|| Action::Report {
            status: json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": {"storage": size}}),
        })
    } else if class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer") && !is_used() {
        Some(Action::AwaitConsumer)
    } else {
        Some(Action::Assign { volume: format!("pvc-{}", text(&claim["metadata"]["uid"])) })
    }
}

/// The claims that a pod mounts, once it has a node.
pub fn used_by(pod: &Value) -> Vec<String> {
    let volumes = items(&pod["spec"]["volumes"]).iter().filter(|_| pod["spec"]["nodeName"].is_string());
    let claim_of = |volume: &Value| match volume.get("ephemeral") {
        Some(_) => Some(format!("{}-{}", text(&pod["metadata"]["name"]), text(&volume["name"]))),
        None => volume["persistentVolumeClaim"]["claimName"].as_str().map(str::to_owned),
    };
    volumes.filter_map(claim_of).collect()
}

fn has_volume(claim: &Value) -> bool {
    !text(&claim["spec"]["volumeName"]).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_class_that_asks_for_it_waits_for_a_consumer() {
        let claim = json!({"metadata": {"uid": "7"}, "spec": {"storageClassName": "fast"}});
        let class = json!({"volumeBindingMode": "WaitForFirstConsumer"});
        let assign = Some(Action::Assign { volume: "pvc-7".to_owned() });
        assert_eq!(decide(&claim, Some(&class), || false), Some(Action::AwaitConsumer));
        assert_eq!(decide(&claim, Some(&class), || true), assign);
        assert_eq!(decide(&claim, None, || false), assign);
    }

    #[test]
    fn the_capacity_follows_the_request() {
        let claim = |capacity| {
            json!({
                "spec": {"volumeName": "v", "resources": {"requests": {"storage": "2Gi"}}},
                "status": {"phase": "Bound", "capacity": {"storage": capacity}},
            })
        };
        assert_eq!(decide(&claim("2Gi"), None, || false), None);
        let Some(Action::Report { status }) = decide(&claim("1Gi"), None, || false) else { panic!() };
        assert_eq!(status["capacity"]["storage"], "2Gi");
    }

    #[test]
    fn a_pod_uses_its_claims_once_it_has_a_node() {
        let mut pod = json!({"metadata": {"name": "web"}, "spec": {"volumes": [
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "scratch", "ephemeral": {}},
            {"name": "c", "emptyDir": {}},
        ]}});
        assert!(used_by(&pod).is_empty());
        pod["spec"]["nodeName"] = json!("sandbox");
        assert_eq!(used_by(&pod), ["data", "web-scratch"]);
    }
}
