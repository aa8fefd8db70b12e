//! Records that an earlier version left in a cluster. The fixture is never written again.

use bowline_kube::Patch;
use serde_json::Value;

use crate::support::definitions::{namespace, settings};
use crate::support::{TestStack, checkout};

/// A release, manifests and a composition, each at its second revision: the first held `one`, and this holds `two`.
fn restored() -> TestStack {
    let (stack, fixture) =
        (TestStack::new("records-v1"), checkout("crates/bowline-cli/tests/fixtures/records-v1"));
    stack.copy(&fixture.join("stack"), ".").put(&namespace(&stack.name));
    let objects: Vec<Value> =
        serde_json::from_slice(&std::fs::read(fixture.join("objects.json")).unwrap()).unwrap();
    for object in &objects {
        let (cluster, name) = (stack.cluster(), object["metadata"]["name"].as_str().unwrap());
        let resource = cluster.resource(object["kind"].as_str().unwrap());
        let manager = if name.contains("app") { "helm" } else { "bowline" };
        let patch = Patch::Apply { object, manager, force: false, dry_run: false };
        cluster
            .with_client(async |client| client.patch(&resource, Some(&stack.name), name, patch).await)
            .unwrap();
    }
    stack
}

#[test]
fn records_of_format_1_are_left_alone_known_as_the_stacks_and_rolled_back() {
    let stack = restored();
    let objects =
        || stack.versions().into_iter().filter(|(name, _)| !name.starts_with("Secret")).collect::<Vec<_>>();
    let before = objects();
    stack.run("diff --detailed-exitcode").succeeds();
    // The records gain their owner's names, and nothing else is written.
    stack.applies("--prune", "app unchanged 2, files unchanged 2, shop unchanged 2");
    assert_eq!(objects(), before);
    stack.is_left_alone();
    for node in ["app", "files", "shop"] {
        assert_eq!(stack.history(node), "1 superseded, 2 deployed");
    }
    let own = stack.read("stack.yaml");
    stack.file("other.yaml", settings("other", "")).nodes(&["name: other, path: ./other.yaml"]);
    let diff = stack.run_json("diff").succeeds().json();
    assert_eq!(diff["removed"].as_array().unwrap().len(), 3, "the labels say whose they are");

    stack.file("stack.yaml", own);
    for node in ["app", "files", "shop"] {
        stack.run(&format!("rollback {node}")).succeeds();
        assert_eq!(stack.get("ConfigMap", node)["data"]["value"], "one");
    }
}
