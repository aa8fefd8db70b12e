//! Undoing removes only what the run created, and a run whose record is gone writes nothing more.

use rustix::process::Signal;

use crate::support::definitions::{deployment, settings};
use crate::support::documents::config_map;
use crate::support::kinds::{BROKEN, for_each_kind};
use crate::support::{Proxy, TestStack, Verdict, eventually};

#[test]
fn a_failed_rename_keeps_the_moved_objects_however_often_it_is_tried() {
    for_each_kind("retry-rename", |stack, kind| {
        let running = settings("running", "a: b");
        stack.only("chart", "old", &[&running]).applies("", "old installed 1");
        let uid = stack.uid("ConfigMap", "running");

        stack.only(kind, "new", &[&running, &settings("fresh", "a: b"), BROKEN]);
        for _ in 0..3 {
            stack.run("apply --prune").fails_with(&["what the failed install created was removed again"]);
            assert_eq!(stack.names("ConfigMap"), "running");
        }
        // The earlier files take it back.
        stack.only("chart", "old", &[&running]).run("apply --prune").succeeds();
        assert_eq!(stack.uid("ConfigMap", "running"), uid);
        stack.is_left_alone();
    });
}

#[test]
fn a_failed_upgrade_keeps_what_it_took_over_even_with_leave_to_destroy() {
    for_each_kind("undo-adopted", |stack, kind| {
        let own = settings("own", "a: b");
        stack.only(kind, "app", &[&own]).applies("", "app installed 1");
        stack.put(&settings("theirs", "a: b"));

        let node = stack.source(
            kind,
            "app",
            &[&own, &settings("theirs", "a: b"), &settings("fresh", "a: b"), BROKEN],
        );
        stack.nodes(&[&format!("{node}, apply: {{takeOwnership: true}}")]);
        for _ in 0..2 {
            stack.run("apply --allow-destroy").fails_with(&["rolled back to revision"]);
            assert_eq!(stack.names("ConfigMap"), "own theirs");
        }
    });
}

#[test]
fn undoing_a_killed_run_keeps_what_was_live_before_it() {
    for_each_kind("undo-killed", |stack, kind| {
        let earlier = settings("earlier", "a: b");
        let node = stack.source(kind, "app", &[&earlier, BROKEN]);
        stack
            .nodes(&[&format!("{node}, apply: {{atomic: false}}")])
            .run("apply")
            .fails_with(&["left in place"]);

        stack.only(kind, "app", &[&earlier, &deployment("slow", "web", "5m")]);
        let run = stack.start(&mut stack.command("apply --run-id killed --lock=false"));
        eventually("the Deployment exists", || stack.has("Deployment", "slow"));
        run.signal(Signal::KILL);
        run.finish();

        for _ in 0..2 {
            stack.run("rollback --run-id killed --takeover").succeeds();
            assert_eq!(stack.names("ConfigMap"), "earlier");
            assert!(!stack.has("Deployment", "slow"));
        }
        stack.run("delete").succeeds();
        assert_eq!(stack.names("ConfigMap"), "");
    });
}

#[test]
fn an_install_that_took_objects_over_is_undone_without_its_delete_hooks() {
    let stack = TestStack::new("undo-hooks");
    stack.put(&settings("theirs", "a: b"));
    let node = stack.source(
        "chart",
        "app",
        &[&settings("theirs", "a: b"), &config_map("wipe", "helm.sh/hook: pre-delete"), BROKEN],
    );
    stack
        .nodes(&[&format!("{node}, apply: {{takeOwnership: true}}")])
        .run("apply")
        .fails_with(&["the rest stays"]);
    assert_eq!(stack.names("ConfigMap"), "theirs");
}

#[test]
fn a_node_whose_record_is_removed_during_the_wait_is_not_written_again() {
    for_each_kind("record-gone", |stack, kind| {
        stack.only(kind, "app", &[&deployment("web", "web", "0s"), &settings("dropped", "a: b")]);
        stack.applies("", "app installed 1");
        let node = stack.source(kind, "app", &[&deployment("web", "web", "5m")]);
        stack.nodes(&[&format!("{node}, apply: {{timeout: 8s}}")]);
        let run = stack.start(&mut stack.command("apply"));
        eventually("the upgrade has begun", || stack.get("Deployment", "web")["metadata"]["generation"] == 2);
        stack.names("Secret").split(' ').for_each(|record| stack.delete("Secret", record));
        stack.delete("Deployment", "web");

        run.finish().fails_with(&["someone else has written or removed"]);
        assert_eq!(stack.names("Secret"), "");
        assert!(!stack.has("Deployment", "web"));
    });
}

#[test]
fn a_rollback_that_ends_with_two_deployed_revisions_is_finished_by_running_it_again() {
    for (name, command) in
        [("two-deployed-node", "rollback app"), ("two-deployed-run", "rollback --run-id two")]
    {
        let stack = TestStack::new(name);
        stack.only("chart", "app", &[&settings("a", "v: one")]).applies("", "app installed 1");
        stack.only("chart", "app", &[&settings("a", "v: two")]).applies("--run-id two", "app upgraded 2");
        Proxy::start(&stack, |request| {
            if request.method == "PUT" && request.path.contains(".app.v2") {
                return Verdict::status(403, "Forbidden", "cut short");
            }
            Verdict::Forward
        });
        stack.run(&format!("{command} --kubeconfig proxy.yaml")).fails_with(&["cut short"]);
        assert_eq!(stack.revisions("app"), "1 superseded, 2 deployed, 3 deployed");

        stack.run(command).succeeds();
        assert_eq!(stack.revisions("app"), "1 superseded, 2 superseded, 3 deployed");
        assert_eq!(stack.get("ConfigMap", "a")["data"]["v"], "one");
    }
}

#[test]
fn a_rollback_has_a_diff_a_dry_run_and_the_flags_that_its_hints_name() {
    for_each_kind("rollback-diff", |stack, kind| {
        stack.only(kind, "app", &[&settings("a", "v: one")]).applies("", "app installed 1");
        stack
            .only(kind, "app", &[&settings("a", "v: two"), &settings("b", "v: two")])
            .applies("", "app upgraded 2");
        let before = stack.versions();
        for flag in ["--diff", "--dry-run"] {
            let differences = stack.run_json(&format!("rollback app {flag}")).succeeds().differences();
            assert_eq!(
                differences,
                ["app rollback", "change ConfigMap a", r#"data.v "two" "one""#, "destroy ConfigMap b"]
            );
        }
        assert_eq!(stack.versions(), before);

        stack.put(&settings("a", "v: edited"));
        for command in ["rollback app --dry-run", "rollback app"] {
            stack.run(command).fails_with(&["--force-conflicts"]);
        }
        assert_eq!(stack.history("app"), "1 superseded, 2 deployed");
        stack.run("rollback app --force-conflicts").succeeds();
        assert_eq!(stack.get("ConfigMap", "a")["data"]["v"], "one");
    });
}

#[test]
fn two_tries_at_an_install_are_undone_one_after_the_other() {
    for_each_kind("two-undos", |stack, kind| {
        let node = stack.source(kind, "app", &[&settings("first", "a: b"), BROKEN]);
        stack
            .nodes(&[&format!("{node}, apply: {{atomic: false}}")])
            .run("apply --run-id one")
            .fails_with(&[]);
        stack.only(kind, "app", &[&settings("first", "a: b"), &settings("second", "a: b")]);
        stack.run("apply --run-id two").succeeds();
        for (run, left) in [("two", "first"), ("one", "")] {
            stack.run(&format!("rollback --run-id {run}")).succeeds();
            assert_eq!(stack.names("ConfigMap"), left);
        }
    });
}
