//! What the next run makes of one that was killed or interrupted. `crash.rs` tries the same at random points.

use rustix::process::Signal;
use serde_json::json;

use crate::support::documents::{SETTINGS, WEB, job};
use crate::support::{Helm, Proxy, Request, Run, TestStack, Verdict, eventually};

/// A hook Job that does not start until [`resume`] lets it.
fn suspended(name: &str, annotations: &str) -> String {
    job(name, annotations).replace("backoffLimit", "suspend: true\n  backoffLimit")
}

fn resume(stack: &TestStack, name: &str) {
    stack.patch("Job", name, json!({"spec": {"suspend": false}}));
}

/// Runs the command until it waits for something, and sends it the signal.
fn stop(stack: &TestStack, command: &str, signal: Signal) {
    let mut running = stack.start(&mut stack.command(&format!("{command} -o json --lock-ttl 1s")));
    running.wait_for("node-waiting");
    running.signal(signal);
    running.finish();
}

/// Runs the command, and lets the Job finish once the command waits for it.
fn run_through(stack: &TestStack, command: &str, job: &str) -> Run {
    let mut running = stack.start(&mut stack.command(&format!("{command} -o json")));
    running.wait_for("node-waiting");
    resume(stack, job);
    running.finish().succeeds()
}

fn only_job(stack: &TestStack) -> String {
    let name = stack.names("Job");
    assert!(!name.is_empty() && !name.contains(' '), "{name}");
    name
}

#[test]
fn a_running_hook_is_rejoined_after_an_interrupt_and_a_kill_whatever_its_name() {
    let stack = TestStack::new("rejoined");
    let hook = suspended("migrate-", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded");
    stack.chart("app", &[&hook.replace("{name: migrate-", "{generateName: migrate-"), SETTINGS]).app("");
    stop(&stack, "apply", Signal::TERM);
    let name = only_job(&stack);
    stop(&stack, "apply", Signal::KILL);
    assert_eq!(stack.revisions("app"), "1 failed, 2 pending-install");

    let run = run_through(&stack, "apply", &name);
    assert_eq!(run.changes(), [format!("deleted Job {name}"), "created ConfigMap settings".to_owned()]);
    assert_eq!(stack.revisions("app"), "1 failed, 2 failed, 3 deployed");
    stack.is_left_alone();
}

#[test]
fn a_hook_that_completed_and_expired_with_nobody_watching_is_not_repeated() {
    let stack = TestStack::new("expired-hook");
    let hook = suspended("migrate", "helm.sh/hook: 'pre-install,pre-upgrade'");
    stack
        .chart("app", &[&hook.replace("suspend:", "ttlSecondsAfterFinished: 0\n  suspend:"), SETTINGS])
        .app("");
    let expire = || {
        resume(&stack, "migrate");
        eventually("the Job has expired", || stack.list("Job").is_empty());
    };
    stop(&stack, "apply", Signal::KILL);
    expire();
    assert_eq!(stack.applies("", "app installed 2").changes(), ["created ConfigMap settings"]);

    // The install's Job has left its event behind, which says nothing about the upgrade's.
    stop(stack.app("set: {colour: blue}"), "apply", Signal::KILL);
    stack.delete("Job", "migrate");
    assert_eq!(run_through(&stack, "apply", "migrate").changes()[0], "created Job migrate");
}

#[test]
fn what_an_unfinished_revision_generated_stays_even_where_it_cannot_be_changed() {
    let stack = TestStack::new("generated-once");
    let key = "{apiVersion: v1, kind: Secret, metadata: {name: key}, immutable: true, stringData: {key: x{{ randAlpha 9 }} }}";
    stop(
        stack.chart("app", &[key, &suspended("last", "helm.sh/hook: post-install")]).app(""),
        "apply",
        Signal::KILL,
    );
    stack.run("diff").succeeds().prints("do not start again");
    assert_eq!(run_through(&stack, "apply", "last").changes(), [""; 0]);
    stack.is_left_alone();
}

#[test]
fn with_other_files_a_running_hook_gets_to_finish_and_is_cleared_away() {
    let stack = TestStack::new("wound-up");
    let annotations = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded";
    stop(stack.chart("app", &[&suspended("old", annotations)]).app(""), "apply", Signal::KILL);
    let run = run_through(stack.chart("app", &[&job("new", annotations)]), "apply", "old");
    assert_eq!(run.changes(), ["deleted Job old", "created Job new", "deleted Job new"]);
}

#[test]
fn an_apply_takes_back_a_delete_that_was_killed() {
    let stack = TestStack::new("undeleted");
    let policy = "helm.sh/hook-delete-policy: hook-succeeded";
    let hooks =
        ["pre", "post"].map(|when| suspended(when, &format!("helm.sh/hook: {when}-delete, {policy}")));
    stack.chart("app", &[SETTINGS, &hooks[0], &hooks[1]]).app("").applies("", "app installed 1");
    stop(&stack, "delete", Signal::KILL);
    assert_eq!(run_through(&stack, "apply", "pre").outcomes(), "app unchanged 1");

    // The first hook runs anew, since the release has been in use since.
    let mut running = stack.start(&mut stack.command("delete -o json --lock-ttl 1s"));
    running.wait_for("node-waiting");
    resume(&stack, "pre");
    eventually("the last hook has started", || stack.has("Job", "post"));
    drop(running);
    assert_eq!(stack.revisions("app"), "1 uninstalling");
    assert_eq!(run_through(&stack, "apply", "post").outcomes(), "app installed 2");
    assert_eq!(
        (stack.revisions("app").as_str(), stack.names("Job").as_str()),
        ("1 uninstalled, 2 deployed", "")
    );
    stack.helm(Helm::V4, "upgrade app ./app").succeeds();
}

#[test]
fn a_rollback_that_was_killed_is_carried_on_to_the_same_revision() {
    let stack = TestStack::new("rolled-on");
    stack.chart("app", &[SETTINGS, &suspended("undo", "helm.sh/hook: pre-rollback")]);
    stack.app("").applies("", "app installed 1");
    stack.app("set: {colour: blue}").applies("", "app upgraded 2");
    stop(&stack, "rollback app", Signal::KILL);
    assert_eq!(run_through(&stack, "rollback app", "undo").changes(), ["updated ConfigMap settings"]);
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "red");
    assert_eq!(stack.run_json("rollback app 1").succeeds().outcomes(), "app unchanged 4");
}

#[test]
fn an_inventory_lists_the_revisions_that_are_stored_and_no_others_are_left() {
    let stack = TestStack::new("half-stored");
    let version = |number: u8| {
        stack.file("all.yaml", format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: v{number}}}}}"))
    };
    let killed_at = |method: &'static str| {
        let is_it = move |request: &Request| {
            request.method == method && (request.path.clone() + &request.body).contains("bowline.revision.")
        };
        let proxy =
            Proxy::start(&stack, move |it| if is_it(it) { Verdict::ResetBefore } else { Verdict::Forward });
        let _killed = stack.start(&mut stack.command("apply -k proxy.yaml --lock-ttl 1s"));
        eventually("it has come that far", || proxy.seen().iter().any(is_it));
    };
    version(1).nodes(&["name: all, path: all.yaml, apply: {historyMax: 1}"]);
    killed_at("POST");
    stack.applies("", "all installed 1");
    version(2);
    killed_at("DELETE");
    version(3).applies("", "all upgraded 3");
    assert_eq!(stack.names("Secret"), "bowline.inventory.all bowline.revision.all.v3");
}

#[test]
fn a_pending_record_is_left_alone_unless_its_writer_is_known_to_be_dead() {
    let stack = TestStack::new("not-ours");
    stack.chart("app", &[WEB]).app("").applies("", "app installed 1");
    let helm = stack.start_helm(Helm::V4, "upgrade app ./app --set delay=1h --wait");
    eventually("Helm has begun", || stack.revisions("app") == "1 deployed, 2 pending-upgrade");
    drop(helm);
    stack.run("apply").fails_with(&["revision 2 has been pending-upgrade", "--takeover"]);
    stack.applies("--takeover", "app upgraded 3");

    // A stack of another name has a lock of its own, which the record leads to.
    let mut other = stack
        .start(&mut stack.app("set: {delay: 1h}").command("apply -o json --lock-owner ada --lock-ttl 5s"));
    other.wait_for("node-waiting");
    stack.app("").edit("stack.yaml", "name: not-ours", "name: renamed");
    stack.run("apply --adopt").fails_with(&["ada", "is at work on the release"]);
    drop(other);
    stack.applies("--adopt", "app upgraded 5");
}
