//! The files in a chart's `crds/`.

use crate::support::documents::{SETTINGS, crd};
use crate::support::{Helm, TestStack};

fn fields(stack: &TestStack) -> Vec<String> {
    let crd = stack.get("CustomResourceDefinition", &format!("widgets.{}.test", stack.name));
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

#[test]
fn crds_follow_their_policy_and_shrink_only_when_allowed() {
    let stack = TestStack::new("crds");
    let define = |versions, fields| stack.file("app/crds/widget.yaml", crd("crds", versions, fields));
    stack.chart("app", &[SETTINGS]);
    define(&["v1", "v2"], &["a"]).app("apply: {crds: skip}").applies("", "app installed 1");
    assert!(!stack.has("CustomResourceDefinition", "widgets.crds.test"));
    stack.app("apply: {crds: create}").applies("", "app repaired 1");
    define(&["v1", "v2"], &["a", "b"]).applies("", "app upgraded 2");
    assert_eq!(fields(&stack), ["a"]);
    define(&["v1", "v2"], &["a", "c"]).app("").applies("", "app upgraded 3");
    assert_eq!(fields(&stack), ["a", "c"]);

    define(&["v1"], &["a", "c"]).run("apply").fails_with(&["the served version v2", "--allow-destroy"]);
    define(&["v1", "v2"], &["c"]).run("apply").fails_with(&["the v1 field .a", "--allow-destroy"]);
    assert_eq!(fields(&stack), ["a", "c"]);
    stack.applies("--allow-destroy", "app upgraded 4");
    stack.run("delete --yes").succeeds();
    assert_eq!(fields(&stack), ["c"]);
}

#[test]
fn two_releases_share_a_crd_and_use_it_at_once() {
    let stack = TestStack::new("shared-crd");
    stack.chart(
        "app",
        &["apiVersion: shared-crd.test/v1\nkind: Widget\nmetadata: {name: {{ .Release.Name }} }"],
    );
    stack.file("app/crds/widget.yaml", crd("shared-crd", &["v1"], &["a"]));
    stack
        .releases(&["name: a, chart: ./app", "name: b, chart: ./app"])
        .applies("", "a installed 1, b installed 1");
    stack.is_left_alone();
}

#[test]
fn a_changed_crd_alone_upgrades_a_release_of_helm() {
    let stack = TestStack::new("helm-crd");
    stack.chart("app", &[SETTINGS]).file("app/crds/widget.yaml", crd("helm-crd", &["v1"], &["a"])).app("");
    stack.helm(Helm::V3, "install app ./app --create-namespace").succeeds();
    stack.applies("", "app unchanged 1");
    stack.file("app/crds/widget.yaml", crd("helm-crd", &["v1"], &["a", "b"])).applies("", "app upgraded 2");
    assert_eq!(fields(&stack), ["a", "b"]);
}

#[test]
fn an_older_copy_of_a_crd_cannot_drop_what_another_release_of_the_run_brought() {
    let stack = TestStack::new("rival-crd");
    stack.chart("new", &[]).file("new/crds/widget.yaml", crd("rival-crd", &["v1"], &["a", "b"]));
    stack.chart("old", &[]).file("old/crds/widget.yaml", crd("rival-crd", &["v1"], &["a"]));
    // Whichever goes first, the field survives; the older one fails only if it comes second.
    stack.releases(&["name: new, chart: ./new", "name: old, chart: ./old"]).run("apply");
    assert_eq!(fields(&stack), ["a", "b"]);
}

#[test]
fn a_key_left_empty_in_a_custom_resource_is_dropped_as_helm_3_has_it() {
    let stack = TestStack::new("empty-key");
    stack.chart("app", &["apiVersion: empty-key.test/v1\nkind: Widget\nmetadata: {name: w}\na:\nb: set"]);
    stack.file("app/crds/widget.yaml", crd("empty-key", &["v1"], &["a", "b"])).app("");
    stack.helm(Helm::V4, "install probe ./app --create-namespace --wait").fails_with(&["Invalid value"]);
    stack.applies("", "app installed 1");
    stack.is_left_alone();
}
