//! The guards around deleting and pruning nodes.

use crate::support::TestStack;
use crate::support::definitions::{crd, deployment, namespace, settings};
use crate::support::kinds::{DATABASE, for_each_kind};

fn node(stack: &TestStack, kind: &str, name: &str) -> String {
    stack.source(kind, name, &[&settings(name, "a: b")])
}

#[test]
fn a_node_is_not_deleted_while_an_installed_node_needs_it() {
    for_each_kind("needed", |stack, kind| {
        let db = node(stack, kind, "db");
        let api = node(stack, kind, "api") + ", needs: [db]";
        stack.nodes(&[&db, &api]).run("apply").succeeds();
        let refusal = stack.run("delete --release db --yes").fails_with(&["/api` is installed and needs it"]);
        assert!(!refusal.stderr.contains("--include"), "{refusal}");
        stack.nodes(&[&db]).run("delete --yes").fails_with(&["needs it", "has left the stack's files"]);
        assert_eq!(stack.names("ConfigMap"), "api db");

        stack.nodes(&[&db, &api]);
        assert_eq!(stack.run_json("delete --release api").succeeds().outcomes(), "api deleted");
        assert_eq!(stack.run_json("delete --release db").succeeds().outcomes(), "db deleted");
    });
}

#[test]
fn a_node_that_has_left_the_files_is_deleted_by_name_and_no_other_is_suggested() {
    for_each_kind("by-name", |stack, kind| {
        let stays = node(stack, kind, "t02") + ", tags: [tenants]";
        stack.nodes(&[&stays, &(node(stack, kind, "t20") + ", needs: [t02]")]).run("apply").succeeds();
        stack.nodes(&[&stays]);
        stack.run("delete --release t20 --dry-run").succeeds().prints("/t20: remove");
        assert_eq!(stack.run_json("delete --release t20").succeeds().outcomes(), "t20 deleted");
        assert_eq!(stack.names("ConfigMap"), "t02");

        for command in ["delete --release t20", "rollback t20", "delete --tag tenant"] {
            let run = stack.run(command).fails_with(&[]);
            assert!(!run.stderr.contains("did you mean"), "{run}");
        }
    });
}

#[test]
fn no_run_deletes_an_object_that_an_unselected_node_declares() {
    for_each_kind("declared", |stack, kind| {
        let shared = settings("shared", "a: b");
        let stays = node(stack, "files", "stays") + ", tags: [t]";
        let old = stack.source(kind, "old", &[&settings("own", "a: b"), &shared]) + ", tags: [t]";
        stack.nodes(&[&stays, &old]).run("apply").succeeds();
        let uid = stack.uid("ConfigMap", "shared");

        let new = stack.source(kind, "new", &[&shared]) + ", tags: [u]";
        stack
            .nodes(&[&stays, &new])
            .run("apply --prune --tag t")
            .succeeds()
            .prints("/new` declares its ConfigMap");
        let old = stack.source(kind, "old", &[&settings("own", "a: b")]) + ", tags: [t]";
        stack.nodes(&[&stays, &old, &new]).run("apply --tag t").succeeds().prints("/new` declares it");

        stack.nodes(&[&stays, &new]).applies("--prune", "new installed 1, old deleted, stays unchanged 1");
        assert_eq!(stack.uid("ConfigMap", "shared"), uid);
    });
}

#[test]
fn a_large_prune_asks_as_a_large_delete_does() {
    let stack = TestStack::new("prune-asks");
    let nodes = ["a", "b", "c"].map(|name| node(&stack, "files", name));
    stack.nodes(&nodes.each_ref().map(String::as_str)).run("apply").succeeds();
    stack
        .nodes(&[&nodes[0]])
        .file("stack.yaml", stack.read("stack.yaml") + "cli: {delete: {confirmThreshold: 2}}");
    stack.run("apply --prune").fails_with(&[
        "pruning 2 nodes",
        "prune-asks/b, default/prune-asks/c",
        "--yes",
    ]);
    assert_eq!(stack.names("ConfigMap"), "a b c");
    stack.applies("--prune --yes", "a unchanged 1, b deleted, c deleted");
}

#[test]
fn a_delete_that_leaves_a_listed_namespace_fails_until_it_may_take_the_claims() {
    for_each_kind("teardown", |stack, kind| {
        let home = stack.source("files", "home", &[&namespace(&stack.name)]);
        stack
            .nodes(&[&home, &(stack.source(kind, "app", &[DATABASE]) + ", needs: [home]")])
            .run("apply")
            .succeeds();
        stack.run("delete --dry-run").fails_with(&["so as not to lose PersistentVolumeClaim"]);
        stack.run("delete --dry-run --allow-destroy").succeeds();
        let run = stack
            .run_json("delete --yes")
            .fails_with(&["so as not to lose PersistentVolumeClaim", "--allow-destroy"]);
        assert_eq!(run.outcomes(), "app deleted, home failed");

        stack.run("delete --allow-destroy").succeeds();
        assert!(stack.cluster().get("Namespace", "", &stack.name).is_none());
    });
}

#[test]
fn an_empty_flag_does_not_select_every_node() {
    let stack = TestStack::offline("empty-flag");
    stack.nodes(&[&node(&stack, "files", "a")]);
    for flag in ["--release", "--tag", "--cluster", "--from-path", "--git-range"] {
        stack.run(&format!("delete {flag}=")).fails_with(&[&format!("{flag} is empty")]);
    }
}

#[test]
fn a_node_is_not_deleted_with_an_object_that_another_declares_or_uses() {
    for_each_kind("shared-object", |stack, kind| {
        let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}";
        let web =
            deployment("web", "web", "0s").replace("containers:", "serviceAccountName: runner, containers:");
        let user = stack.source("chart", "user", &[&web]);
        stack.nodes(&[&stack.source(kind, "old", &[account]), &user]).run("apply").succeeds();
        stack.nodes(&[&user]).run("diff --prune").succeeds().prints("1 danger would stop the run");
        stack.run("apply --prune").fails_with(&["/user` is installed and needs it"]);

        stack.nodes(&[&stack.source(kind, "new", &[account]), &user]);
        stack.run("delete --release old").fails_with(&["ServiceAccount", "/new` declares"]);
        stack.applies("--prune", "new installed 1, old deleted, user unchanged 1");
        assert!(stack.has("ServiceAccount", "runner"));
    });
}

#[test]
fn a_crd_stays_for_the_objects_of_another_stack_and_a_dry_run_says_so() {
    for_each_kind("crd-in-use", |stack, kind| {
        let resource = format!("Used{kind}");
        stack.only(kind, "app", &[&crd(&stack.name, &resource, &[])]).run("apply --run-id one").succeeds();
        let other = TestStack::new(&format!("crd-user-{kind}"));
        let instance =
            format!("{{apiVersion: {}.test/v1, kind: {resource}, metadata: {{name: theirs}}}}", stack.name);
        other.only("files", "app", &[&instance]).run("apply").succeeds();

        for flags in ["--dry-run", "--allow-destroy"] {
            stack.run(&format!("delete {flags}")).fails_with(&["is kept, so as not to lose", "/theirs"]);
        }
        other.run("delete").succeeds();
        stack.run("delete --dry-run").succeeds();
        stack.run("delete --yes").succeeds();
    });
}
