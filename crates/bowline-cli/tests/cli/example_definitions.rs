//! kro's own examples and fixtures, unedited, with the results that the corpus's SOURCES.md gives.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::examples::{Example, documents, index};
use crate::support::{TestStack, at_rest, corpus, eventually};

const BARE_WORD: &str = "is not a marker of the form `key=value`";
const REFUSED: [(&str, &str); 4] = [
    ("gcp-gemma-tpu", "belong under `metadata`"),
    ("aws-ecr-controller", BARE_WORD),
    ("aws-sqs-controller", BARE_WORD),
    ("aws-iam-controller", "only a string can be part of a longer text, and this is bool"),
];
/// Each is sound alone, and does not fit the definitions that it uses.
const MISFITS: [(&str, &str); 2] = [
    ("aws-service-ingress", "not defined for (string, null)"),
    ("lattice-webservice", "no field `gatewayClassName`"),
];

fn node_for(example: &str, instance: &Value) -> Value {
    json!({"name": instance["metadata"]["name"], "definition": format!("rgds/{example}/rgd.yaml"), "spec": instance["spec"]})
}

#[test]
fn validate_accepts_and_refuses_the_definitions_that_kro_does() {
    let Some(folder) = corpus().map(|corpus| corpus.join("rgds")) else { return };
    let (stack, examples) = (TestStack::offline("definitions"), index(&folder));
    assert_eq!(examples.len(), 58);
    stack.copy(&folder, ".");
    let reason_in =
        |list: &[(&str, &'static str)], name: &str| list.iter().find(|it| it.0 == name).map(|it| it.1);
    for Example { name, is_built_in, uses } in &examples {
        let alone = stack.run(&format!("validate {name}/rgd.yaml"));
        if let Some(reason) = reason_in(&REFUSED, name) {
            alone.fails_with(&[reason, &format!("--> {name}/rgd.yaml:")]);
            continue;
        }
        assert_eq!(alone.succeeds().stderr.contains("no schema is known"), !is_built_in, "{name}");
        if !uses.is_empty() {
            let files: String = uses.iter().map(|used| format!(" {used}/rgd.yaml")).collect();
            let together = stack.run(&format!("validate {name}/rgd.yaml{files}"));
            match reason_in(&MISFITS, name) {
                Some(reason) => drop(together.fails_with(&[reason])),
                None => assert!(!together.succeeds().stderr.contains(" in kro.run/"), "{name}"),
            }
        }
    }
}

#[test]
fn the_invalid_instances_are_refused_with_the_field_named() {
    let Some(folder) = corpus().map(|corpus| corpus.join("rgds/validation-markers")) else { return };
    let stack = TestStack::new("invalid-instances");
    stack.copy(&folder, "rgds/validation-markers");
    let instances = documents(&folder.join("invalid-instances.yaml"));
    let fields = ["priorities", "tags", "tags", "priorities", "username", "email", "tags[2]"];
    assert_eq!(instances.len(), fields.len());
    for (instance, field) in instances.iter().zip(fields) {
        stack.stack(&format!("compositions: [{}]", node_for("validation-markers", instance)));
        stack.run("apply").fails_with(&[&format!("`spec.{field}`"), "--> stack.yaml:3:"]);
    }
    assert!(!stack.has("Namespace", &stack.name));
}

#[test]
fn the_instances_with_built_in_kinds_are_applied_left_alone_and_deleted() {
    let Some(folder) = corpus().map(|corpus| corpus.join("rgds")) else { return };
    let stack = TestStack::new("rgds");
    let cluster = stack.cluster();
    stack.copy(&folder, "rgds");
    cluster.apply("default", &documents(&folder.join("external-ref-optional/prerequisites.yaml"))[0]);

    // Instances that share a name get a namespace each. Some put their objects into `default`.
    let namespaces = ["rgds-0", "rgds-1", "rgds-2", "default"];
    let (mut nodes, mut namesakes, mut examples) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for example in index(&folder).iter().filter(|example| example.is_built_in) {
        for instance in documents(&folder.join(&example.name).join("instance.yaml")) {
            let mut node = node_for(&example.name, &instance);
            let earlier: &mut usize = namesakes.entry(node["name"].to_string()).or_default();
            node["namespace"] = namespaces[*earlier].into();
            *earlier += 1;
            nodes.push(node);
            examples.insert(example.name.clone());
        }
    }
    assert_eq!((examples.len(), nodes.len()), (24, 25));
    stack.stack(&format!("compositions: {:#}", Value::from(nodes)));
    for name in namespaces {
        cluster.apply("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        eventually("the namespace is furnished", || {
            cluster.get("ConfigMap", name, "kube-root-ca.crt").is_some()
        });
        eventually("it has an account", || cluster.get("ServiceAccount", name, "default").is_some());
    }
    let versions = || namespaces.map(|namespace| cluster.versions(Some(namespace)));
    let before = versions();

    let run = stack.run_json("apply").succeeds();
    assert_eq!(run.outcomes().matches("installed 1").count(), 25, "{run}");
    let statuses = run.events_of("node-outputs");
    assert_eq!(statuses.iter().filter(|event| event["outputs"]["state"] == "ACTIVE").count(), 25, "{run}");
    assert_eq!(cluster.get("ConfigMap", "rgds-0", "config").unwrap()["data"]["ECHO_VALUE"], "Hello, World!");
    let read = stack.run_json("outputs").succeeds().json();
    for event in statuses {
        let read = read[event["node"].as_str().unwrap()].as_object().unwrap();
        assert!(read.keys().eq(event["outputs"].as_object().unwrap().keys()), "{event}");
    }

    let applied = at_rest(versions);
    assert_eq!(stack.run_json("apply").succeeds().outcomes().matches("unchanged 1").count(), 25);
    assert_eq!(versions(), applied);

    stack.run("delete --yes").succeeds().prints("25 deleted");
    eventually("the pods have been collected, and nothing is left", || versions() == before);
}
