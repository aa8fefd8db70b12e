//! Carrying on an earlier run, and rolling one back.

use std::fs;

use crate::support::definitions::{resource, settings};
use crate::support::documents::{CLAIM, SETTINGS};
use crate::support::{Run, TestCluster, TestStack};

/// Fails until the file `go` exists.
const GATE: &str = "hooks: {preApply: [{type: script, script: {command: [test, -e, go]}}]}";
/// Adds a line to the file `count`.
const COUNTER: &str = "hooks: {preApply: [{type: script, script: {command: [sh, -c, 'echo >>count']}}]}";

/// `db`, a release, is needed by `files`, manifests, which `shop`, a composition, needs. Each holds `value`.
fn one_of_each(stack: &TestStack, value: &str, more: &[&str]) {
    stack
        .file("db.yaml", format!("value: {value}"))
        .file("files.yaml", settings("files", &format!("value: {value}")));
    let template = settings("shop", "value: '${schema.spec.value}'");
    stack.definition("Shop", "spec: {value: string}", &[&resource("settings", &template)]);
    let db = format!("name: db, chart: ./settings, values: [db.yaml], {COUNTER}");
    let shop = format!("name: shop, definition: ./Shop.yaml, spec: {{value: {value}}}, needs: [files]");
    stack.nodes(&[&[db.as_str(), "name: files, path: ./files.yaml, needs: [db]", &shop], more].concat());
}

fn values(stack: &TestStack) -> [String; 3] {
    ["db", "files", "shop"]
        .map(|name| stack.get("ConfigMap", name)["data"]["value"].as_str().unwrap().to_owned())
}

fn started(run: &Run) -> Vec<String> {
    let name =
        |event: &serde_json::Value| event["node"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    run.events_of("node-started").iter().map(name).collect()
}

#[test]
fn a_resumed_run_leaves_what_succeeded_and_refuses_drift_by_name() {
    let stack = TestStack::new("resume").with_workloads();
    let api = format!("name: api, chart: ./settings, needs: [shop], {GATE}");
    let more = [api.as_str(), "name: web, chart: ./settings, needs: [api]"];
    one_of_each(&stack, "one", &more);
    stack.run("apply --resume").fails_with(&["it has no run yet"]);
    stack.run("apply --run-id first --concurrency 3").fails_with(&["api failed"]);
    stack.run("delete --resume").fails_with(&["run first was of `apply`, so `delete` cannot resume it"]);
    stack.run("apply --allow-drift").fails_with(&["--resume"]);

    one_of_each(&stack, "two", &[more[0], "name: new, chart: ./settings"]);
    stack.edit("settings/Chart.yaml", "1.0.0", "1.1.0").run("apply --resume").fails_with(&[
        "the stack has changed since run first",
        "db: chart changed from settings 1.0.0 to settings 1.1.0, values file 1 (db.yaml) changed",
        "files: manifests (./files.yaml) changed",
        "shop: `spec` changed",
        "new was not in that run",
        "web is no longer in the stack",
    ]);

    // The same files in another folder are no drift.
    one_of_each(stack.edit("settings/Chart.yaml", "1.1.0", "1.0.0"), "one", &more);
    stack.file("go", "").run("apply --resume --plan-only").succeeds();
    fs::rename(stack.path(""), stack.path("").with_file_name("moved")).unwrap();
    fs::create_dir(stack.path("")).unwrap();
    let rerun = stack.run_json("rerun-failed --config ../moved").succeeds();
    assert_eq!(rerun.outcomes(), "api installed 1");
    assert_eq!(rerun.events_of("node-started")[0]["attempt"], 2);
    assert_eq!(rerun.events_of("run-resumed")[0]["from"], "first");
    assert_eq!(rerun.events_of("run-started")[0]["concurrency"], 3);
    stack.applies(
        "--resume --config ../moved",
        "api already-done 1, db already-done 1, files already-done 1, shop already-done 1, web installed 1",
    );
    assert_eq!(stack.read("../moved/count"), "\n");
    stack.run("rerun-failed --config ../moved").fails_with(&["has no failed node"]);
}

#[test]
fn allowed_drift_keeps_every_success_and_a_replan_only_the_unchanged() {
    let stack = TestStack::new("replan").with_workloads();
    let api = format!("name: api, chart: ./settings, needs: [shop], {GATE}");
    one_of_each(&stack, "one", &[&api]);
    stack.run("apply").fails_with(&["api failed"]);

    one_of_each(&stack, "one", &["name: api, chart: ./settings", "name: new, chart: ./settings"]);
    stack.edit("files.yaml", "one", "two").applies(
        "--resume --allow-drift",
        "api installed 1, db already-done 1, files already-done 1, shop already-done 1",
    );
    stack.edit("stack.yaml", "defaults:", "cli: {resume: {rerunFailed: true}}\ndefaults:");
    stack.run("delete --release api").succeeds();
    let resumed = stack.run_json("runs").json()[1]["runId"].clone();
    stack.applies(
        &format!("--replan --run-id {}", resumed.as_str().unwrap()),
        "api installed 1, db already-done 1, files upgraded 2, new installed 1, shop already-done 1",
    );
}

#[test]
fn an_edit_to_what_a_post_renderer_reads_is_drift() {
    let stack = TestStack::new("filtered");
    stack.chart("app", &[&settings("app", "by: nobody")]);
    stack.script("filter.sh", "sed -f rules/all.sed").file("rules/all.sed", "s/nobody/one/");
    stack.releases(&[
        "name: app, chart: ./app, apply: {postRenderer: {command: [./filter.sh], files: [rules]}}",
        &format!("name: last, chart: ./empty, needs: [app], {GATE}"),
    ]);
    stack.chart("empty", &[]).run("apply").fails_with(&["last failed"]);
    stack.run("apply --resume --plan-only").succeeds();

    stack.file("rules/all.sed", "s/nobody/two/").file("go", "");
    stack.run("apply --resume").fails_with(&["app: the post-renderer's files changed"]);
    stack.applies("--replan", "app upgraded 2, last installed 1");
    assert_eq!(stack.get("ConfigMap", "app")["data"]["by"], "two");
}

#[test]
fn a_node_that_failed_only_its_verification_is_only_verified() {
    let stack = TestStack::new("reverify").with_workloads();
    let condition = "{group: apps, kind: Deployment, type: Blessed}";
    let verify = format!("verify: {{enabled: true, timeout: 1s, requireConditions: [{condition}]}}");
    stack.releases(&[&format!("name: db, chart: ./workload, {verify}, {COUNTER}")]);
    for command in ["apply", "apply --resume"] {
        stack.run(command).fails_with(&["Blessed"]);
    }
    assert_eq!((stack.read("count"), stack.revisions("db")), ("\n".to_owned(), "1 deployed".to_owned()));

    let run_id = stack.run_json("runs").json()[0]["runId"].clone();
    stack.run("delete").succeeds();
    stack.run(&format!("apply --resume --run-id {}", run_id.as_str().unwrap())).fails_with(&["Blessed"]);
    assert_eq!(stack.read("count"), "\n\n", "once its revision is gone, it runs in full");
}

#[test]
fn a_resumed_delete_keeps_its_selection_and_still_asks() {
    let stack = TestStack::new("resume-delete").with_workloads();
    let gated = format!("name: db, chart: ./data, tags: [old], {}", GATE.replace("preApply", "preDelete"));
    stack.chart("data", &[CLAIM]).releases(&[
        &gated,
        "name: api, chart: ./settings, tags: [old], needs: [db]",
        "name: other, chart: ./settings",
    ]);
    stack.run("apply").succeeds();
    stack.run("delete --tag old --yes --run-id gone").fails_with(&["db failed"]);
    stack.file("go", "").run("rerun-failed").fails_with(&["needs confirmation"]);
    assert_eq!(stack.run_json("delete --resume --yes").succeeds().outcomes(), "api already-done, db deleted");
    assert!(stack.has("ConfigMap", "other"));
    stack.run("rollback --run-id gone").fails_with(&["deleted nodes"]);
}

#[test]
fn a_run_is_rolled_back_dependents_first_and_loses_no_data() {
    let stack = TestStack::new("undo").with_workloads();
    let same = "name: same, chart: ./settings";
    one_of_each(&stack, "one", &[same]);
    stack.run("apply").succeeds();
    let broken = "name: broken, chart: ./workload, needs: [store], set: {fail: image-pull}, \
                  apply: {atomic: false, failureGrace: 1s}";
    stack.chart("data", &[CLAIM, SETTINGS]);
    one_of_each(&stack, "two", &[same, "name: store, chart: ./data, needs: [shop]", broken]);
    stack.run("apply --run-id bad").fails_with(&["broken failed"]);
    stack
        .edit("files.yaml", "two", "three")
        .run("apply --run-id later --release files --allow-missing-deps")
        .succeeds();

    stack.run("rollback --run-id bad").fails_with(&["revision 3 is not the run's", "undo/files"]);
    assert_eq!(values(&stack), ["two", "three", "two"]);
    stack.run("rollback --run-id later").succeeds();
    let run = stack.run_json("rollback --run-id bad").succeeds().prints("so as not to lose");
    assert_eq!(
        run.outcomes(),
        "broken deleted, db rolled-back 3, files rolled-back 5, same unchanged 1, shop rolled-back 3, store deleted"
    );
    let order: Vec<String> = started(&run).into_iter().filter(|name| name != "same").collect();
    assert_eq!(order, ["broken", "store", "shop", "files", "db"]);
    assert_eq!(values(&stack), ["one"; 3]);
    assert!(stack.has("PersistentVolumeClaim", "data") && !stack.has("ConfigMap", "settings"));

    assert!(stack.run_json("rollback --run-id bad").succeeds().changes().is_empty());
    stack.run("apply --run-id again --release store --allow-missing-deps").succeeds();
    stack.run("rollback --run-id again --allow-destroy").succeeds();
    assert!(stack.has("PersistentVolumeClaim", "data"), "that run did not create it");

    stack.run("delete --release store --allow-destroy --allow-missing-deps").succeeds();
    stack.run("apply --run-id anew --release store --allow-missing-deps").succeeds();
    stack.run("rollback --run-id anew --allow-destroy").succeeds();
    assert!(!stack.has("PersistentVolumeClaim", "data"));
}

#[test]
fn a_killed_run_is_rolled_back_from_its_pending_revision() {
    let stack = TestStack::new("undo-killed").with_workloads();
    stack.releases(&["name: db, chart: ./workload"]).applies("", "db installed 1");
    stack.releases(&["name: db, chart: ./workload, set: {delay: 1h}"]);
    let mut apply = stack.start(&mut stack.command("apply --run-id killed --lock-ttl 1s -o json"));
    apply.wait_for("node-waiting");
    drop(apply);
    assert_eq!(stack.run_json("rollback --run-id killed").succeeds().outcomes(), "db rolled-back 3");
    assert_eq!(stack.revisions("db"), "1 superseded, 2 failed, 3 deployed");
}

#[test]
fn a_rollback_warns_of_pruned_nodes_and_refuses_a_run_that_moved_objects() {
    let stack = TestStack::new("undo-pruned").with_workloads();
    let old = "name: old, chart: ./fixed";
    stack
        .chart("fixed", &[SETTINGS])
        .releases(&[old, "name: gone, chart: ./settings"])
        .run("apply")
        .succeeds();
    stack.releases(&[old]).applies("--prune --run-id pruned", "gone deleted, old unchanged 1");
    stack.run("rollback --run-id pruned").succeeds().prints("so it is not restored");

    stack.releases(&["name: new, chart: ./fixed"]).run("apply --prune --run-id renamed").succeeds();
    stack
        .run("rollback --run-id renamed")
        .fails_with(&["moved ConfigMap undo-pruned/settings between nodes"]);
    assert!(stack.has("ConfigMap", "settings"));
}

#[test]
fn another_cluster_is_refused_for_resuming_and_for_rolling_back() {
    let (stack, other) = (TestStack::new("elsewhere").with_workloads(), TestCluster::start());
    stack.releases(&["name: db, chart: ./settings"]);
    stack.applies(&format!("--run-id far -k {}", other.kubeconfig().display()), "db installed 1");
    stack.applies("", "db installed 1");
    for command in
        ["apply --resume", "apply --replan --allow-drift", "rerun-failed", "rollback --allow-drift"]
    {
        stack
            .run(&format!("{command} --run-id far"))
            .fails_with(&["run far was made against another cluster"]);
    }
    assert_eq!(stack.revisions("db"), "1 deployed");
}

#[test]
fn a_success_counts_only_while_nobody_has_deleted_or_installed_the_node() {
    let stack = TestStack::new("overtaken").with_workloads();
    let api = format!("name: api, chart: ./settings, needs: [shop], {GATE}");
    one_of_each(&stack, "one", &[&api]);
    stack.run("apply --run-id first").fails_with(&["api failed"]);
    stack.run("delete --run-id gone").succeeds();
    one_of_each(&stack, "two", &[]);
    stack.run("apply").succeeds();

    one_of_each(stack.file("go", ""), "one", &[&api]);
    stack.applies(
        "--resume --run-id first",
        "api installed 1, db upgraded 2, files upgraded 2, shop upgraded 2",
    );
    assert_eq!(values(&stack), ["one"; 3]);
    stack.run("delete --release api --allow-missing-deps").succeeds();
    let deleted = stack.run_json("delete --resume --run-id gone").succeeds();
    assert_eq!(deleted.outcomes(), "api already-done, db deleted, files deleted, shop deleted");
}

#[test]
fn neither_resuming_nor_rolling_back_removes_a_node_and_leaves_out_its_replacement() {
    let stack = TestStack::new("replaced").with_workloads();
    let (base, old) = (format!("name: base, chart: ./settings, {GATE}"), "name: old, chart: ./settings");
    stack.releases(&[&base, old]).run("apply --continue-on-error").fails_with(&["base failed"]);
    stack.releases(&[&base, "name: new, chart: ./settings, needs: [base]"]);
    let refusal = ["--prune needs every selected node", "replaced/new` as it is"];
    stack.run("apply --resume --allow-drift --prune").fails_with(&refusal);
    stack.run("apply --prune --run-id stopped").fails_with(&["base failed"]);
    stack.file("go", "").run("apply --rerun-failed --prune").fails_with(&refusal);
    stack.applies("--rerun-failed", "base installed 1").prints("run stopped had yet to prune this node");
    stack.applies("--resume --prune", "base already-done 1, new installed 1, old deleted");

    let undo = format!("rollback --run-id {}", stack.run_json("runs").json()[0]["runId"].as_str().unwrap());
    stack.run(&undo).fails_with(&["the run pruned `default/replaced/old`", "would leave neither"]);
    assert!(stack.has("ConfigMap", "new"));
    assert_eq!(
        stack.run_json(&format!("{undo} --allow-drift")).succeeds().outcomes(),
        "base unchanged 1, new deleted"
    );
}
