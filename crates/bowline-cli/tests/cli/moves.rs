//! Objects that move from one node to another.

use serde_json::{Value, json};

use crate::support::TestStack;
use crate::support::definitions::{crd, resource, settings};
use crate::support::documents::{CLAIM, WEB, config_map};

fn uid(stack: &TestStack, kind: &str, name: &str) -> Value {
    stack.get(kind, name)["metadata"]["uid"].clone()
}

#[test]
fn an_object_keeps_its_uid_whichever_of_the_two_releases_goes_first() {
    let stack = TestStack::new("move");
    let (own, moving) =
        (config_map("'{{ .Release.Name }}'", ""), settings("moving", "from: '{{ .Release.Name }}'"));
    stack.releases(&["name: first, chart: ./first", "name: second, chart: ./second, needs: [first]"]);
    stack.chart("first", &[&own, &moving, CLAIM]).chart("second", &[&own]).run("apply").succeeds();
    let uids = || [uid(&stack, "ConfigMap", "moving"), uid(&stack, "PersistentVolumeClaim", "data")];
    let before = uids();

    for (giver, taker) in [("first", "second"), ("second", "first")] {
        stack.chart(giver, &[&own]).chart(taker, &[&own, &moving, CLAIM]);
        let totals = stack.run_json("diff --dry-run").succeeds().json()["totals"].clone();
        assert_eq!([&totals["add"], &totals["change"], &totals["destroy"]], [0, 2, 0]);
        let changes = stack.run_json("apply").succeeds().changes();
        assert_eq!(changes, ["moved ConfigMap moving", "moved PersistentVolumeClaim data"]);
        assert_eq!(
            (uids(), &stack.get("ConfigMap", "moving")["data"]),
            (before.clone(), &json!({"from": taker}))
        );
        stack.is_left_alone();
    }
    // It was created by the stack, and so is not protected as an adopted object is.
    stack.chart("first", &[&own, CLAIM]).applies("", "first upgraded 4, second unchanged 3");
    assert!(!stack.has("ConfigMap", "moving"));
}

#[test]
fn a_node_can_be_renamed_or_change_its_kind() {
    let stack = TestStack::new("move-kinds");
    stack.chart("app", &[&settings("it", "chart: a")]).file("plain.yaml", settings("it", "plain: a"));
    stack.definition("Part", "spec: {}", &[&resource("it", &settings("it", "part: a"))]);
    stack.nodes(&["name: old, chart: ./app"]).run("apply").succeeds();
    let before = uid(&stack, "ConfigMap", "it");
    stack
        .nodes(&["name: new, chart: ./app"])
        .run("apply")
        .fails_with(&["belongs to move-kinds/old", "--prune"]);

    for (node, key) in [
        ("name: new, chart: ./app", "chart"),
        ("name: new, path: plain.yaml", "plain"),
        ("name: part, definition: Part.yaml", "part"),
        ("name: part, chart: ./app, apply: {serverSide: false}", "chart"),
    ] {
        stack.nodes(&[node]).run("diff --dry-run --prune").succeeds();
        stack.run("apply --prune").succeeds();
        let moved = stack.get("ConfigMap", "it");
        assert_eq!((&moved["metadata"]["uid"], &moved["data"]), (&before, &json!({key: "a"})), "{node}");
        assert_eq!(moved["metadata"]["annotations"].as_object().unwrap().len(), 2, "{node}");
        stack.is_left_alone();
    }
    stack.run("delete").succeeds();
    assert_eq!((stack.names("ConfigMap"), stack.names("Secret")), Default::default());
}

#[test]
fn the_object_outlives_the_failure_of_either_side() {
    let stack = TestStack::new("move-fails");
    let (own, moving) = (config_map("'{{ .Release.Name }}'", ""), settings("moving", ""));
    let failing = "set: {fail: image-pull}, apply: {failureGrace: 1s}";
    stack.chart("giver", &[&own, &moving]).releases(&["name: giver, chart: ./giver"]).run("apply").succeeds();
    let before = uid(&stack, "ConfigMap", "moving");

    stack.chart("giver", &[&own]).chart("taker", &[&moving, WEB]);
    stack.releases(&[
        "name: giver, chart: ./giver, needs: [taker]",
        &format!("name: taker, chart: ./taker, {failing}"),
    ]);
    stack.run("apply").fails_with(&["was removed again"]);

    stack.chart("giver", &[&own, WEB]).chart("taker", &[&moving]);
    stack.releases(&[
        &format!("name: giver, chart: ./giver, needs: [taker], {failing}"),
        "name: taker, chart: ./taker",
    ]);
    stack.run("apply").fails_with(&["rolled back to revision 1"]);

    stack.chart("giver", &[&own]).run("apply").succeeds();
    assert_eq!(uid(&stack, "ConfigMap", "moving"), before);
}

#[test]
fn an_object_is_not_taken_from_a_node_that_is_not_selected() {
    let stack = TestStack::new("move-unselected");
    let (own, moving) = (config_map("'{{ .Release.Name }}'", ""), settings("moving", ""));
    stack.releases(&["name: giver, chart: ./giver", "name: taker, chart: ./taker"]);
    stack.chart("giver", &[&own, &moving]).chart("taker", &[&own]).run("apply").succeeds();
    stack.chart("giver", &[&own]).chart("taker", &[&own, &moving]);
    stack.run("apply --release taker").fails_with(&["belongs to move-unselected/giver"]);
}

#[test]
fn an_object_moves_out_of_manifests_and_compositions_that_stay() {
    let stack = TestStack::new("move-tracked");
    let put_in = |holder: &str| {
        let objects = |node: &str| {
            let names = [node, "moving"].into_iter().take(if node == holder { 2 } else { 1 });
            names.map(|name| (name.to_owned(), settings(name, ""))).collect::<Vec<_>>()
        };
        let documents =
            |node: &str| objects(node).into_iter().map(|(_, body)| body).collect::<Vec<_>>().join("\n---\n");
        let resources: Vec<String> = objects("part").iter().map(|(id, body)| resource(id, body)).collect();
        stack.file("plain.yaml", documents("plain")).chart("app", &[&documents("app")]);
        stack.definition("Part", "spec: {}", &resources.iter().map(String::as_str).collect::<Vec<_>>());
    };
    put_in("plain");
    stack.nodes(&[
        "name: plain, path: plain.yaml",
        "name: part, definition: Part.yaml, needs: [plain]",
        "name: app, chart: ./app, needs: [part]",
    ]);
    stack.run("apply").succeeds();
    let before = uid(&stack, "ConfigMap", "moving");
    for taker in ["part", "app", "part", "plain", "app"] {
        put_in(taker);
        let totals = stack.run_json("diff --dry-run").succeeds().json()["totals"].clone();
        assert_eq!([&totals["add"], &totals["change"], &totals["destroy"]], [0, 1, 0], "{taker}");
        stack.run("apply").succeeds();
        assert_eq!(uid(&stack, "ConfigMap", "moving"), before, "{taker}");
        stack.is_left_alone();
    }
}

#[test]
fn what_a_node_needs_without_owning_it_outlives_its_owner() {
    let stack = TestStack::new("move-relied");
    let definition = crd("move-relied", "Relied", &[]);
    stack.chart("app", &[&definition]).file("seed.yaml", settings("seed", ""));
    stack.nodes(&["name: app, chart: ./app", "name: old, path: seed.yaml"]).run("apply").succeeds();
    let uids = || {
        [
            uid(&stack, "CustomResourceDefinition", "widgets.move-relied.test"),
            uid(&stack, "ConfigMap", "seed"),
        ]
    };
    let before = uids();

    stack.chart("app", &[&settings("app", "")]).file("app/crds/widget.yaml", &definition);
    stack.nodes(&["name: app, chart: ./app", "name: new, path: seed.yaml, strategy: skipIfExists"]);
    assert_eq!(stack.run_json("diff --dry-run --prune").succeeds().json()["totals"]["destroy"], 0);
    stack.run("apply --prune --allow-destroy").succeeds();
    assert_eq!(uids(), before);
    stack.run("diff --detailed-exitcode").succeeds();
}

#[test]
fn a_rollback_with_hooks_leaves_the_object_to_its_new_node() {
    let stack = TestStack::new("move-hooked");
    let (hook, moving) =
        (config_map("hook", "helm.sh/hook: pre-rollback"), settings("moving", "from: '{{ .Release.Name }}'"));
    stack
        .chart("giver", &[&hook, &moving])
        .releases(&["name: giver, chart: ./giver"])
        .run("apply")
        .succeeds();

    stack.chart("giver", &[&hook, WEB]).chart("taker", &[&moving]);
    stack.releases(&[
        "name: giver, chart: ./giver, needs: [taker], set: {fail: image-pull}, apply: {failureGrace: 1s}",
        "name: taker, chart: ./taker",
    ]);
    stack.run("apply").fails_with(&["rolled back to revision 1"]);
    let moved = stack.get("ConfigMap", "moving");
    assert_eq!(
        [&moved["data"]["from"], &moved["metadata"]["annotations"]["meta.helm.sh/release-name"]],
        ["taker"; 2]
    );
}
