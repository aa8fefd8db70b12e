//! Nodes that are removed from the files.

use serde_json::json;

use crate::support::definitions::{crd, namespace, resource, settings};
use crate::support::documents::{CLAIM, WEB, config_map};
use crate::support::{Helm, Proxy, TestStack, Verdict};

/// The chart `./app` has one ConfigMap, named after its release.
fn stack_with_chart(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.chart("app", &[&config_map("'{{ .Release.Name }}'", "")]);
    stack
}

#[test]
fn removed_nodes_of_each_kind_go_dependents_first_and_only_when_asked() {
    let stack = stack_with_chart("pruning");
    stack.file("plain.yaml", settings("b", "")).definition(
        "Part",
        "spec: {}",
        &[&resource("it", &settings("c", ""))],
    );
    let keeper = "name: keeper, chart: ./app";
    stack.nodes(&[
        keeper,
        "name: a, chart: ./app",
        "name: b, path: plain.yaml, needs: [a]",
        "name: c, definition: Part.yaml, needs: [b]",
        "name: d, chart: ./app, wave: 1",
    ]);
    stack.run("apply").succeeds();
    stack.nodes(&[keeper]).applies("", "keeper unchanged 1");
    let listed = stack.run_json("diff --detailed-exitcode");
    let names =
        |node: &serde_json::Value| format!("{} {}", node["action"], node["objects"][0]["object"]["name"]);
    let removed: Vec<_> = listed.json()["removed"].as_array().unwrap().iter().map(names).collect();
    assert_eq!(
        (listed.code, removed),
        (Some(2), ["d", "c", "b", "a"].map(|name| format!(r#""remove" "{name}""#)).to_vec())
    );

    let run = stack.applies("--prune", "a deleted, b deleted, c deleted, d deleted, keeper unchanged 1");
    assert_eq!(run.changes(), ["d", "c", "b", "a"].map(|name| format!("deleted ConfigMap {name}")));
    assert_eq!(stack.names("ConfigMap"), "keeper");
    assert_eq!(stack.names("Secret"), "sh.helm.release.v1.keeper.v1");
    stack.run("diff --detailed-exitcode").succeeds();
}

#[test]
fn a_node_is_found_in_a_namespace_that_the_files_no_longer_name() {
    let stack = stack_with_chart("prune-far");
    let near = "name: near, chart: ./app";
    stack.releases(&[near, "name: far, chart: ./app, namespace: prune-farther"]).run("apply").succeeds();
    stack.releases(&[near]).applies("--prune", "far deleted, near unchanged 1");
    assert!(stack.cluster().get("ConfigMap", "prune-farther", "far").is_none());
}

#[test]
fn unselected_and_foreign_releases_are_never_pruned() {
    let stack = stack_with_chart("prune-choice");
    let keeper = "name: keeper, chart: ./app, tags: [web]";
    let others =
        ["name: web, chart: ./app, tags: [web]", "name: db, chart: ./app", "name: lent, chart: ./app"];
    stack.releases(&[&[keeper], &others[..]].concat()).run("apply").succeeds();
    stack.helm(Helm::V4, "install helms ./app").succeeds();
    stack.helm(Helm::V4, "upgrade db ./app").succeeds();

    stack.releases(&[others[2]]).edit("stack.yaml", "name: prune-choice\n", "name: another\n");
    stack.applies("--prune --adopt", "lent unchanged 1").prints("adopted from");

    stack
        .releases(&[keeper])
        .applies("--prune --release keeper", "keeper unchanged 1")
        .prints("leaves out 2 removed nodes");
    stack.applies("--prune --tag web", "keeper unchanged 1, web deleted");
    stack.applies("--prune", "db deleted, keeper unchanged 1");
    assert_eq!(stack.names("ConfigMap"), "helms keeper lent");
}

#[test]
fn a_release_that_helm_installed_joins_the_stack_without_a_new_revision() {
    let stack = stack_with_chart("prune-joined");
    let keeper = "name: keeper, chart: ./app";
    stack.helm(Helm::V4, "install old ./app --create-namespace").succeeds();
    stack.releases(&[keeper, "name: old, chart: ./app"]).applies("", "keeper installed 1, old unchanged 1");
    stack.is_left_alone();
    stack.releases(&[keeper]).applies("--prune", "keeper unchanged 1, old deleted");
}

#[test]
fn nothing_is_pruned_after_a_failure_or_from_a_stack_with_no_name() {
    let stack = stack_with_chart("prune-failed");
    stack.chart("web", &[WEB]).releases(&["name: old, chart: ./app"]).run("apply").succeeds();
    stack.releases(&["name: new, chart: ./web, set: {fail: image-pull}, apply: {failureGrace: 1s}"]);
    stack.run("apply --prune").fails_with(&["Deployment"]);
    stack.edit("stack.yaml", "name: prune-failed\n", "").run("apply --prune").fails_with(&["`name`"]);
    stack.stack("").run("apply --prune").fails_with(&["no node"]);
    assert_eq!(stack.revisions("old"), "1 deployed");
}

#[test]
fn data_is_pruned_only_with_leave_and_never_from_under_a_node_that_stays() {
    let stack = stack_with_chart("prune-data");
    stack.chart("db", &[CLAIM]);
    stack.file(
        "base.yaml",
        format!("{}\n---\n{}", namespace("prune-data-more"), crd("prune-data", "Pruned", &[])),
    );
    stack.file("thing.yaml", "{apiVersion: prune-data.test/v1, kind: Pruned, metadata: {name: thing}}");
    let [keeper, db, base] =
        ["name: keeper, chart: ./app", "name: db, chart: ./db", "name: base, path: base.yaml"];
    let users = ["name: inside, chart: ./app, namespace: prune-data-more", "name: thing, path: thing.yaml"];
    stack.nodes(&[keeper, db, base, users[0], users[1]]).run("apply").succeeds();

    let before = stack.versions();
    let changed = "name: keeper, chart: ./app, set: {any: change}";
    stack.nodes(&[changed, base, users[0], users[1]]);
    stack.run("apply --prune").fails_with(&["PersistentVolumeClaim prune-data/data", "--allow-destroy"]);
    stack.run("diff --dry-run").succeeds().prints("pruning would delete PersistentVolumeClaim");
    stack.run("diff --dry-run --prune").fails_with(&["pruning would delete PersistentVolumeClaim"]);
    stack.nodes(&[changed, db, users[0], users[1]]).run("apply --prune --allow-destroy").fails_with(&[
        "Namespace prune-data-more, which `default/prune-data-more/inside` still needs",
        "widgets.prune-data.test, which `default/prune-data/thing` still needs",
    ]);
    assert_eq!(stack.versions(), before);

    stack.nodes(&[keeper]).run("apply --prune --allow-destroy").succeeds();
    assert!(!stack.has("PersistentVolumeClaim", "data") && !stack.has("Namespace", "prune-data-more"));
}

#[test]
fn a_node_that_is_not_selected_keeps_the_crd_of_its_objects() {
    let stack = stack_with_chart("prune-unseen");
    stack.chart("base", &[&crd("prune-unseen", "Unseen", &[])]);
    stack.file("thing.yaml", "{apiVersion: prune-unseen.test/v1, kind: Unseen, metadata: {name: thing}}");
    let [keeper, thing] = ["name: keeper, chart: ./app, tags: [base]", "name: thing, path: thing.yaml"];
    stack.nodes(&[keeper, thing, "name: base, chart: ./base, tags: [base]"]).run("apply").succeeds();
    stack
        .nodes(&[keeper, thing])
        .run("apply --prune --allow-destroy --tag base")
        .fails_with(&["which `default/prune-unseen/thing` still needs"]);
    assert_eq!(stack.revisions("base"), "1 deployed");
}

#[test]
fn what_flux_has_taken_over_is_left_to_it() {
    let stack = stack_with_chart("prune-flux");
    let keeper = "name: keeper, chart: ./app";
    stack.file("plain.yaml", settings("plain", "")).nodes(&[keeper, "name: plain, path: plain.yaml"]);
    stack.run("apply").succeeds();
    stack.patch(
        "ConfigMap",
        "plain",
        json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "plain"}}}),
    );
    stack.nodes(&[keeper]).applies("--prune", "keeper unchanged 1").prints("is left to Flux");
    assert!(stack.has("ConfigMap", "plain"));
}

#[test]
fn a_deletion_that_hangs_names_the_finalizer_and_can_be_finished_later() {
    let stack = stack_with_chart("prune-hangs");
    let keeper = "name: keeper, chart: ./app, delete: {timeout: 1s}";
    stack.releases(&[keeper, "name: old, chart: ./app"]).run("apply").succeeds();
    let finalizers = |list| stack.patch("ConfigMap", "old", json!({"metadata": {"finalizers": list}}));
    finalizers(json!(["example.com/backup"]));
    stack
        .releases(&[keeper])
        .run("apply --prune")
        .fails_with(&["ConfigMap prune-hangs/old", "example.com/backup"]);
    finalizers(json!([]));
    stack.applies("--prune", "keeper unchanged 1, old deleted");
}

#[test]
fn a_namespace_that_hangs_names_the_finalizer_of_what_it_holds() {
    let stack = TestStack::new("hangs-inside");
    stack
        .chart("app", &[&namespace("hangs-inside-more")])
        .app("delete: {timeout: 15s}")
        .run("apply")
        .succeeds();
    let held = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held", "finalizers": ["example.com/backup"]}});
    stack.cluster().apply("hangs-inside-more", &held);
    stack.run("delete --yes").fails_with(&["so as not to lose ConfigMap hangs-inside-more/held"]);
    let maps = stack.cluster().resource("ConfigMap");
    stack
        .cluster()
        .with_client(async |client| client.delete(&maps, Some("hangs-inside-more"), "held", None).await)
        .unwrap();
    stack.run("delete --yes").fails_with(&["Namespace hangs-inside-more", "example.com/backup"]);
}

#[test]
fn the_records_of_a_pruned_release_are_read_alone_only_at_its_turn() {
    let stack = stack_with_chart("prune-reads");
    let releases = ["keeper", "a", "b", "c"].map(|name| format!("name: {name}, chart: ./app"));
    stack.releases(&releases.each_ref().map(String::as_str)).run("apply").succeeds();
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    stack.releases(&[&releases[0]]).run("apply --prune --kubeconfig proxy.yaml").succeeds();
    assert_eq!(stack.revisions("b"), "");
    // One list of the active records, and one of the superseded.
    assert_eq!(proxy.seen().iter().filter(|request| request.path.contains("name%3Db")).count(), 2);
}
