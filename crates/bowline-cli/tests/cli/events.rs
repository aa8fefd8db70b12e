//! The stream of events and the trace: what they say, and that no reader of them holds up a run.

use std::io::Read;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use bowline::event::{Event, EventKind};
use bowline::kube::Config;
use bowline::stack::{Apply, Delete, Operation, Stack};
use bowline::{Diagnostic, ErrorCode};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::locks::leases;
use crate::support::documents::{CLAIM, SETTINGS};
use crate::support::{FileServer, Proxy, TestStack, Verdict, eventually};

/// Many times what a pipe holds.
const CHATTER_LINES: usize = 900;

/// The node `app`, whose first hook prints a lot, makes the file `printed`, and waits for the file `go`.
fn chatty(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.file("chatter", format!("{}\n", "x".repeat(1000)).repeat(CHATTER_LINES));
    stack.script("hook", "cat chatter; touch printed; until test -e go; do sleep 0.05; done");
    stack.chart("app", &[SETTINGS]).app("hooks: {preApply: [{type: script, script: {command: [./hook]}}]}");
    stack.put("{apiVersion: v1, kind: ConfigMap, metadata: {name: so-that-the-lease-has-a-namespace}}");
    stack
}

/// Starts an apply whose output nobody reads, and returns once its hook has printed.
fn start_unread(stack: &TestStack, flags: &str) -> Child {
    let mut command = stack.command(&format!("apply --lock-ttl 3s {flags}"));
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the hook has printed", || stack.path("printed").exists());
    child
}

fn await_renewals(stack: &TestStack) {
    let renewed = || leases(stack)[0]["spec"]["renewTime"].clone();
    for _ in 0..2 {
        let before = renewed();
        eventually("the Lease is renewed", || renewed() != before);
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[test]
fn a_run_keeps_its_lock_and_ends_while_nobody_reads_its_json_and_the_reader_misses_nothing() {
    let stack = chatty("unread-json");
    let mut child = start_unread(&stack, "-o json");
    await_renewals(&stack);
    stack.file("go", "");
    eventually("the run has ended", || stack.revisions("app") == "1 deployed" && leases(&stack).is_empty());

    let mut text = String::new();
    child.stdout.take().unwrap().read_to_string(&mut text).unwrap();
    assert!(child.wait().unwrap().success());
    let events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(events.iter().filter(|event| event["type"] == "hook-output").count(), CHATTER_LINES);
    assert_eq!(events.last().unwrap()["status"], "succeeded");
}

#[test]
fn one_signal_ends_a_run_whose_log_or_json_or_trace_nobody_reads() {
    for (name, flags) in
        [("unread-log", ""), ("unread-events", "-o json"), ("unread-trace", "--log-level trace")]
    {
        let stack = chatty(name);
        let mut child = start_unread(&stack, flags);
        await_renewals(&stack);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        eventually("it has exited", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(130), "{name}");
        assert_eq!(leases(&stack), [Value::Null; 0]);
        assert_eq!(stack.run_json("runs").succeeds().json()[0]["status"], "interrupted");
    }
}

#[test]
fn a_busy_journal_holds_up_the_revision_that_it_has_to_record_and_not_the_lock() {
    let stack = chatty("busy-journal");
    let running = stack.start(stack.command("apply --lock-ttl 3s").env("BOWLINE_STATE_DIR", "state"));
    eventually("the hook has printed", || stack.path("printed").exists());
    let journal = rusqlite::Connection::open(stack.path("state").join(bowline_journal::DATABASE)).unwrap();
    journal.execute_batch("BEGIN IMMEDIATE").unwrap();
    stack.file("go", "");
    await_renewals(&stack);
    assert_eq!(stack.revisions("app"), "");
    drop(journal);
    running.finish().succeeds();
    assert_eq!(stack.revisions("app"), "1 deployed");
}

#[test]
fn an_observer_that_blocks_does_not_stop_a_run_on_a_single_thread() {
    let files = TestStack::new("blocked-observer");
    files.chart("app", &[SETTINGS]).app("");
    let (unblock, blocked) = mpsc::channel::<()>();
    let blocked = Mutex::new(blocked);
    let stack = Stack::open(files.path("")).unwrap().kubeconfig(files.cluster().kubeconfig());
    let stack = stack.observe(move |_| blocked.lock().unwrap().recv().unwrap_or_default());
    let run = std::thread::spawn(move || block_on(stack.apply(Apply::new())));
    eventually("it is deployed", || files.revisions("app") == "1 deployed");
    drop(unblock);
    run.join().unwrap().unwrap();
}

#[test]
fn a_refusal_is_numbered_among_the_events() {
    let stack = TestStack::new("refusal-event");
    stack.chart("app", &["{{ fail \"not today\" }}"]).app("");
    let events = stack.run_json("apply").fails_with(&["not today"]).events();
    let last = events.last().unwrap();
    assert_eq!((&last["type"], &last["seq"]), (&json!("run-refused"), &json!(events.len())));

    let unreadable = stack.file("stack.yaml", "[").run_json("apply").fails_with(&[]).json();
    assert!(matches!(
        serde_json::from_value(unreadable),
        Ok(Event { seq: 1, kind: EventKind::RunRefused { .. }, .. })
    ));
}

#[test]
fn a_prepared_run_is_refused_or_confirmed_and_observers_hear_which() {
    let files = TestStack::new("prepared");
    files.chart("app", &[CLAIM]).app("");
    let refusals = Arc::new(Mutex::new(Vec::new()));
    let heard = refusals.clone();
    let stack =
        Stack::open(files.path("")).unwrap().kubeconfig(files.cluster().kubeconfig()).observe(move |event| {
            if let EventKind::RunRefused { errors, .. } = &event.kind {
                heard.lock().unwrap().push(errors[0].code);
            }
        });
    block_on(async {
        stack.apply(Apply::new()).await.unwrap();
        let prepare = async || stack.prepare(Operation::delete(Delete::new())).await.unwrap();
        assert_eq!(prepare().await.execute().await.unwrap_err().code(), ErrorCode::DataLoss);
        prepare().await.refuse(Diagnostic::new("not approved")).await;
        let run = prepare().await;
        assert_eq!(run.losses()[0].object.kind, "PersistentVolumeClaim");
        run.confirm().execute().await.unwrap();
        files.file("stack.yaml", "[");
        stack.apply(Apply::new()).await.unwrap_err();
    });
    assert_eq!(refusals.lock().unwrap()[..2], [ErrorCode::DataLoss, ErrorCode::Other]);
    assert_eq!((refusals.lock().unwrap().len(), files.revisions("app").as_str()), (3, ""));
}

#[test]
fn each_run_says_which_context_and_server_it_writes_to() {
    let stack = TestStack::new("says-where");
    stack.chart("app", &[SETTINGS]).app("");
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    let run = stack.run_json("apply -k proxy.yaml").succeeds();
    let expected = json!([{"name": "default", "context": "proxy", "server": proxy.url}]);
    assert_eq!(run.events_of("run-started")[0]["clusters"], expected);
    for command in ["apply --reapply", "rollback app", "delete"] {
        stack
            .run(&format!("{command} -k proxy.yaml"))
            .succeeds()
            .prints("writing to context proxy at http://[SERVER]");
    }
}

#[test]
fn a_programs_own_configuration_reaches_the_cluster_and_is_not_passed_off_to_kubectl() {
    let files = TestStack::new("own-config");
    files.chart("app", &[SETTINGS]).app("");
    let proxy = Proxy::start(&files, |_| Verdict::Forward);
    let stack = Stack::open(files.path("")).unwrap().kubeconfig(files.path("absent"));
    let stack = stack.kube_config(Config::new(proxy.url.parse().unwrap()));
    block_on(stack.apply(Apply::new())).unwrap();
    assert_eq!(files.revisions("app"), "1 deployed");

    files.app("hooks: {preApply: [{type: kubectl, kubectl: {args: [version, --client]}}]}");
    assert!(block_on(stack.apply(Apply::new())).unwrap_err().to_string().contains("runs kubectl"));
}

#[test]
fn a_trace_shows_each_request_of_any_command_and_masks_secrets() {
    let stack = TestStack::new("traced");
    let named_by_secret = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.token }} }}";
    stack.chart("app", &[named_by_secret]).app("set: {token: 'secret://ci/TOKEN'}");
    stack.file(".bowline.yaml", "secrets: {providers: {ci: {type: env}}}");
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    let run = |arguments: &str| {
        let mut command = stack.command(&format!("{arguments} -k proxy.yaml"));
        stack.start(command.env("TOKEN", "correct-horse")).finish().succeeds()
    };
    let applied = run("apply --log-level trace").prints("configmaps/***");
    assert!(!applied.stderr.contains("correct-horse"), "{applied}");
    assert!(!run("apply --log-level debug").stderr.contains("API request"));

    let before = proxy.seen().len();
    let history = run("history app --log-level trace");
    assert_eq!(history.stderr.matches("API request").count(), proxy.seen().len() - before, "{history}");
}

#[test]
fn a_trace_shows_a_request_for_a_source_without_its_login_or_query() {
    let stack = TestStack::offline("traced-source");
    stack.file("served/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}");
    let server = FileServer::start(stack.path("served"));
    let url = format!("http://reader:hunter2@{}/app.yaml?token=correct-horse", server.address);
    let run =
        stack.stack(&format!("manifests: [{{name: app, path: '{url}'}}]")).run("template --log-level trace");
    let run = run.succeeds();
    let lines: Vec<&str> = run.stderr.lines().filter(|line| line.contains("source request")).collect();
    assert!(
        matches!(lines[..], [line] if line.contains("/app.yaml") && line.contains("status=200")),
        "{run}"
    );
    assert!(!run.stderr.contains("hunter2") && !run.stderr.contains("correct-horse"), "{run}");
}
