//! What an install would make of an object, and how a live one differs from that.

use bowline_kube::Patch;
use bowline_kube::change::compare;
use serde_json::{Map, Value};

use crate::support::TestStack;

/// Set by the server or a controller, or by the tool that installs.
const ASSIGNED: [&str; 12] = [
    "nodePort",
    "healthCheckNodePort",
    "clusterIPs",
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/",
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
    "bowline.dev/",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/metadata.name",
];

/// The server's dry run of creating the object under another name. `None` if it refuses.
pub fn install(stack: &TestStack, object: &Value) -> Option<Value> {
    let mut object = object.clone();
    let name = "fresh-copy";
    object["metadata"]["name"] = name.into();
    // As each install does. A Job with no label would get those of its pods.
    object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
    let resource = stack.cluster().resource_in(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&stack.name);
    let apply = Patch::Apply { object: &object, manager: "fresh", force: true, dry_run: true };
    stack.cluster().with_client(async |client| {
        client.with_retry_budget(Default::default()).patch(&resource, Some(namespace), name, apply).await.ok()
    })
}

/// A line for each field in which the two differ.
pub fn differences(live: Option<&Value>, fresh: &Value) -> Vec<String> {
    let Some(live) = live else { return vec!["it does not exist".to_owned()] };
    let [live, fresh] = [live, fresh].map(|object| {
        let mut object = object.clone();
        object["metadata"].as_object_mut().unwrap().retain(|key, _| key == "labels" || key == "annotations");
        without_assigned(&mut object);
        object
    });
    let show = |value: &Option<Value>| value.clone().unwrap_or_default();
    let is_empty =
        |value: &Option<Value>| value.as_ref().is_none_or(|it| it.as_object().is_some_and(Map::is_empty));
    let mut all = compare(&live, &fresh);
    // Only an empty selector means something else than none.
    all.retain(|it| {
        it.path.to_string().ends_with("elector") || !(is_empty(&it.before) && is_empty(&it.after))
    });
    all.iter().map(|it| format!("{} is {}, not {}", it.path, show(&it.before), show(&it.after))).collect()
}

fn without_assigned(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| {
                !(ASSIGNED.iter().any(|start| key.starts_with(start))
                    || (key == "clusterIP" && value != "None"))
            });
            fields.values_mut().for_each(without_assigned);
        }
        Value::Array(items) => items.iter_mut().for_each(without_assigned),
        _ => {}
    }
}
