//! Every command respects whose a node is.

use crate::support::definitions::settings;
use crate::support::documents::config_map;
use crate::support::kinds::for_each_kind;
use crate::support::{Helm, TestStack};

fn with_profiles(stack: &TestStack) {
    stack.file("stack.yaml", stack.read("stack.yaml") + "profiles: {prod: {}, preview: {}}\n");
}

#[test]
fn a_node_of_another_profile_stops_each_command_before_its_first_write() {
    for_each_kind("other-profile", |stack, kind| {
        for value in ["one", "two"] {
            with_profiles(stack.only(kind, "app", &[&settings("a", &format!("v: {value}"))]));
            stack.run("apply --profile prod").succeeds();
        }
        let owner = format!("the node belongs to the stack `{}`, profile `prod`", stack.name);
        stack.run("diff --profile preview").succeeds().prints(&owner).prints("1 danger would stop the run");

        let first = stack.source("files", "first", &[&settings("b", "v: one")]);
        with_profiles(stack.nodes(&[&first, &stack.source(kind, "app", &[&settings("a", "v: three")])]));
        let before = stack.versions();
        for command in [
            "apply",
            "apply --dry-run",
            "delete --yes",
            "delete --dry-run",
            "rollback app",
            "rollback app --dry-run",
        ] {
            stack.run(&format!("{command} --profile preview")).fails_with(&[&owner, "--adopt"]);
        }
        assert_eq!(stack.versions(), before);

        stack.run("apply --profile preview --adopt").succeeds().prints("adopted from the stack");
        stack.run("delete --release app --profile prod").fails_with(&["profile `preview`"]);
        stack.run("delete --release app --profile prod --adopt").succeeds();
        assert_eq!(stack.names("ConfigMap"), "b");
    });
}

#[test]
fn an_unchanged_node_passes_to_another_stack_only_with_adopt() {
    for_each_kind("other-stack", |stack, kind| {
        stack.only(kind, "app", &[&settings("a", "v: one")]).applies("", "app installed 1");
        stack.file("stack.yaml", stack.read("stack.yaml").replacen("name: ", "name: team-b-", 1));
        stack.run("apply").fails_with(&[&format!("belongs to the stack `{}`", stack.name)]);
        stack.applies("--adopt", "app unchanged 1");
        stack.is_left_alone();
    });
}

#[test]
fn a_release_that_helm_installed_is_taken_over_unless_it_is_of_another_chart() {
    let stack = TestStack::new("other-chart");
    stack
        .chart("redis", &[&settings("redis", "a: b")])
        .helm(Helm::V4, "install app ./redis --create-namespace")
        .succeeds();
    stack.only("chart", "app", &[&settings("a", "v: one")]);
    for command in ["apply", "delete"] {
        stack.run(command).fails_with(&["from the chart `redis`", "--adopt"]);
    }
    assert_eq!(stack.names("ConfigMap"), "redis");
    stack.applies("--adopt", "app upgraded 2");
}

#[test]
fn a_copy_of_a_stack_in_other_namespaces_does_not_prune_it() {
    for_each_kind("copied-stack", |stack, kind| {
        stack.only(kind, "app", &[&settings("a", "v: one")]).applies("--prune", "app installed 1");
        stack.only(kind, "other", &[&settings("a", "v: one")]);
        stack.edit("stack.yaml", "namespace: ", "namespace: pr12-");
        stack.applies("--prune", "other installed 1");
        stack.run("diff").succeeds().prints("will not be pruned");
        stack.run("delete --release app").fails_with(&["there is no node `app`"]);
        assert_eq!(stack.names("ConfigMap"), "a");

        stack.run(&format!("delete --release {}/app", stack.name)).succeeds();
        assert_eq!(stack.names("ConfigMap"), "");
    });
}

#[test]
fn a_removed_node_with_a_namespace_of_its_own_is_still_pruned() {
    let stack = TestStack::new("own-namespace");
    let stays = stack.source("chart", "stays", &[&settings("a", "v: one")]);
    let tenant =
        stack.source("chart", "tenant", &[&settings("a", "v: one")]) + ", namespace: own-namespace-tenant";
    stack.nodes(&[&stays, &tenant]).run("apply").succeeds();
    stack.nodes(&[&stays]).applies("--prune", "stays unchanged 1, tenant deleted");
}

#[test]
fn a_helm_release_is_retired_once_all_of_its_objects_are_adopted() {
    for_each_kind("retires-helm", |stack, kind| {
        let objects = [settings("a", "v: one"), settings("b", "v: one")];
        let objects = objects.each_ref().map(String::as_str);
        stack.chart("raw", &objects).helm(Helm::V4, "install raw ./raw --create-namespace").succeeds();
        let adopt = |objects: &[&str]| {
            let node = stack.source(kind, "app", objects) + ", apply: {takeOwnership: true}";
            stack.nodes(&[&node]).run("apply").succeeds()
        };
        adopt(&objects[..1]).prints("still lists objects that this node has adopted");
        assert_eq!(stack.revisions("raw"), "1 deployed");

        adopt(&objects).prints("is marked as uninstalled");
        stack.helm(Helm::V4, "uninstall raw").succeeds();
        assert_eq!(stack.names("ConfigMap"), "a b");
    });
}

#[test]
fn a_hook_does_not_replace_another_nodes_object() {
    let stack = TestStack::new("hook-over-other");
    let first = stack.source("files", "first", &[&settings("a", "v: precious")]);
    stack.nodes(&[&first]).run("apply").succeeds();
    stack.only("chart", "app", &[&config_map("a", "helm.sh/hook: pre-install")]);
    for command in ["apply --dry-run", "apply"] {
        stack.run(command).fails_with(&["a hook would replace ConfigMap", "/first"]);
    }
    assert_eq!(stack.get("ConfigMap", "a")["data"]["v"], "precious");
}
