//! The status of an instance.

use bowline_compose::State;
use serde_json::{Value, json};

use crate::support::{Run, graph, listed, texts};

const RESOURCES: &str = "
- {id: web, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}
- id: route
  includeWhen: ['${schema.spec.public}']
  template: {apiVersion: v1, kind: Service, metadata: {name: web}}
";
const SPEC: &str = "spec: {public: boolean | default=false, note: string}";

fn summary(status: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let line =
        |it: &Value| ["type", "status", "reason", "lastTransitionTime"].map(|key| text(&it[key])).join(" ");
    status["conditions"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_field_appears_once_its_data_does() {
    let status = r#"
status:
  ready: ${web.status.readyReplicas}
  links: {address: '${route.spec.clusterIP}'}
  names: ['${route.metadata.name}', '${web.metadata.name}']
  mode: '${schema.spec.public ? route.spec.type : "private"}'
  note: ${schema.spec.note}
  optional: ${web.?status.replicas}"#;
    let mut run = Run::new(&graph(&format!("{SPEC}{status}"), RESOURCES), json!({}));
    run.resolve("route").unwrap();
    run.observe("web", json!({"metadata": {"name": "web"}, "status": {}}), false);
    let mut early = run.0.status(&Value::Null, "t1");
    assert_eq!(texts(early.missing.iter().map(|(path, _)| path)), ["links.address", "names[0]", "ready"]);
    assert_eq!(
        summary(&early.value),
        [
            "InstanceManaged True Managed t1",
            "GraphResolved True Resolved t1",
            "ResourcesReady False NotReady t1",
            "Ready False NotReady t1"
        ],
    );

    run.observe("web", json!({"metadata": {"name": "web"}, "status": {"readyReplicas": 2}}), true);
    let late = run.0.status(&early.value, "t2");
    assert_eq!((late.state, &late.value["ready"]), (State::Active, &json!(2)));
    assert_eq!(
        summary(&late.value),
        [
            "InstanceManaged True Managed t1",
            "GraphResolved True Resolved t1",
            "ResourcesReady True AllResourcesReady t2",
            "Ready True Ready t2"
        ],
    );
    assert_eq!(late.value["conditions"][3]["observedGeneration"], 3);
    assert_eq!(run.0.status(&late.value, "t3").value, late.value);
    early.value.as_object_mut().unwrap().remove("conditions");
    assert_eq!(early.value, json!({"state": "IN_PROGRESS", "names": ["web"], "mode": "private"}));
    run.0.fail(0);
    assert_eq!(run.0.status(&Value::Null, "t4").value["state"], "ERROR");
}

#[test]
fn custom_conditions_replace_the_built_in_ones() {
    let status = r#"
status:
  conditions:
    - "${runtime.newCondition({type: 'Ready', status: runtime.condition(schema, 'ResourcesReady').status})}"
    - "${web.status.conditions.map(c, runtime.newCondition({type: c.type, status: c.status, reason: 'Copied'}))}""#;
    let mut run = Run::new(&graph(&format!("{SPEC}{status}"), RESOURCES), json!({}));
    run.resolve("route").unwrap();
    let live = |name, status| json!({"status": {"conditions": [{"type": name, "status": status}]}});
    run.observe("web", live("Available", "True"), true);
    let first = run.0.status(&Value::Null, "t1");
    assert_eq!(summary(&first.value), ["Ready True - t1", "Available True Copied t1"]);

    run.observe("web", json!({}), false);
    let pending = run.0.status(&first.value, "t2");
    assert_eq!(pending.state, State::InProgress);
    assert_eq!(summary(&pending.value), ["Ready False - t2", "Available True Copied t1"]);

    for (live, expected) in
        [(live("Ready", "True"), "the same type"), (live("Available", "Maybe"), "cannot evaluate")]
    {
        run.observe("web", live, true);
        let failed = run.0.status(&Value::Null, "t3");
        assert_eq!(failed.state, State::Error);
        assert!(listed(&failed.errors).contains(expected), "{}", listed(&failed.errors));
    }
}
