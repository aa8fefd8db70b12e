//! Stacks through the `bowline` crate, and definitions that a program prints.

use std::sync::{Arc, Mutex};

use bowline::event::{EventKind, Outcome, RunStatus};
use bowline::journal::{Resume, RunState};
use bowline::seal::{Bundle, PrivateKey, Seal};
use bowline::stack::{Apply, Cancel, Definition, Delete, Node, NodeState, Rollback, Selection, Stack};
use bowline::{Diagnostic, ErrorClass};
use serde_json::json;

use crate::support::TestStack;
use crate::support::definitions::{resource, settings};
use crate::support::documents::{CLAIM, SETTINGS, WEB};

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn opened(files: &TestStack) -> Stack {
    Stack::open(files.path("")).unwrap().kubeconfig(files.cluster().kubeconfig())
}

/// `Outer.yaml` makes an `Inner`, which makes the ConfigMap `inner` with the colour of the spec.
fn nested_definitions(files: &TestStack) -> String {
    let (schema, colour) = ("spec: {colour: string}", "colour: '${schema.spec.colour}'");
    let inner =
        format!("{{apiVersion: kro.run/v1alpha1, kind: Inner, metadata: {{name: in}}, spec: {{{colour}}}}}");
    files.definition("Inner", schema, &[&resource("it", &settings("inner", colour))]);
    files.definition(
        "Outer",
        &format!("{schema}, status: {{colour: '${{it.spec.colour}}'}}"),
        &[&resource("it", &inner)],
    );
    format!("{}---\n{}", files.read("Inner.yaml"), files.read("Outer.yaml"))
}

#[test]
fn a_stack_built_in_code_is_planned_applied_read_and_deleted() {
    let files = TestStack::new("in-code");
    files.chart("app", &[SETTINGS, CLAIM]);
    let tricky = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plain"}, "data": {"a": "no", "b": "x\n---\n${y}"}});
    let heard = Arc::new(Mutex::new(Vec::new()));
    let hearing = heard.clone();
    let stack = Stack::builder("in-code")
        .folder(files.path(""))
        .namespace("in-code")
        .create_namespaces()
        .node(Node::composition(
            "part",
            Definition::yaml(nested_definitions(&files)),
            json!({"colour": "${outputs.app.colour}"}),
        ))
        .node(Node::objects("plain", [&tricky]).needs("part"))
        .node(
            Node::release("app", "./app")
                .set("colour", "blue")
                .output("colour", r#"${object("ConfigMap", "settings").data.colour}"#),
        )
        .build()
        .unwrap()
        .kubeconfig(files.cluster().kubeconfig())
        .observe(move |event| {
            if let EventKind::NodeSucceeded { node, .. } = &event.kind {
                hearing.lock().unwrap().push(node.name().to_owned());
            }
        });

    let plan = block_on(stack.plan()).unwrap();
    assert_eq!(plan.steps().iter().map(|step| step.id.name()).collect::<Vec<_>>(), ["app", "part", "plain"]);
    assert!(block_on(stack.dry_run(Apply::new())).unwrap().has_changes());
    let report = block_on(stack.apply(Apply::new())).unwrap();
    assert!(!block_on(stack.diff(Apply::new())).unwrap().has_changes());
    assert_eq!(report.state_of("app"), Some(&NodeState::Succeeded(Outcome::Installed { revision: 1 })));
    assert_eq!(report.state_of("in-code/app"), report.state_of("app"));
    assert_eq!(*heard.lock().unwrap(), ["app", "part", "plain"]);
    assert_eq!(files.get("ConfigMap", "plain")["data"], tricky["data"]);
    assert_eq!(block_on(stack.outputs("part")).unwrap().unwrap().values()["colour"], "blue");

    let refusal = block_on(stack.delete(Delete::new())).unwrap_err();
    assert!(refusal.report().is_none() && refusal.to_string().contains("PersistentVolumeClaim"), "{refusal}");
    block_on(stack.delete(Delete::new().allow_destroy())).unwrap();
    assert_eq!(files.names("ConfigMap"), "");
}

#[test]
fn a_stack_on_disk_shares_its_records_with_the_command() {
    let files = TestStack::new("from-disk");
    files.chart("app", &[SETTINGS]).chart("web", &[WEB]);
    files.releases(&["name: app, chart: ./app", "name: web, chart: ./web"]).run("apply").succeeds();
    files.releases(&["name: app, chart: ./app, set: {colour: blue}", "name: web, chart: ./web"]);
    let stack = opened(&files).select(Selection::new().node("app"));
    assert_eq!(block_on(stack.apply(Apply::new())).unwrap().nodes().len(), 1);
    block_on(stack.rollback("app", Rollback::new())).unwrap();
    assert_eq!(block_on(stack.history("app")).unwrap().len(), 3);
    assert_eq!(files.get("ConfigMap", "settings")["data"]["colour"], "red");
}

#[test]
fn an_executor_replaces_the_work_and_its_failures_are_retried_and_block_dependents() {
    let files = TestStack::new("executor");
    files.chart("app", &[SETTINGS]).chart("none", &[]);
    files.releases(&[
        "name: a, chart: ./app",
        "name: b, chart: ./none, needs: [a]",
        "name: c, chart: ./none, needs: [b]",
    ]);
    let tries = Arc::new(Mutex::new(0));
    let counted = tries.clone();
    let stack = opened(&files).attempts(2).executor(move |task| {
        let counted = counted.clone();
        async move {
            if task.node().name() == "a" {
                return task.run().await;
            }
            *counted.lock().unwrap() += 1;
            Err(Diagnostic::new("not now").with_class(ErrorClass::Unavailable).into())
        }
    });
    let error = block_on(stack.apply(Apply::new())).unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), *tries.lock().unwrap()),
        ("`default/executor/b` failed: not now", 2)
    );
    assert!(
        matches!(error.report().unwrap().state_of("c"), Some(NodeState::Blocked(by)) if by.name() == "b")
    );
    assert_eq!((files.revisions("a"), files.revisions("b")), ("1 deployed".to_owned(), String::new()));
}

#[test]
fn a_failed_run_is_listed_audited_resumed_and_taken_back() {
    let files = TestStack::new("library-runs");
    files.chart("app", &[SETTINGS]).chart("none", &[]);
    let nodes = [Node::release("a", "./app"), Node::release("b", "./none").needs("a")];
    let builder = Stack::builder("library-runs").folder(files.path("")).namespace("library-runs");
    let stack = nodes.into_iter().fold(builder.create_namespaces(), |stack, node| stack.node(node));
    let stack = stack.build().unwrap().kubeconfig(files.cluster().kubeconfig());
    assert!(stack.runs().unwrap_err().to_string().contains("keeps no journal"));
    let stack = stack.journal(files.path("state"));
    assert_eq!(stack.runs().unwrap(), []);

    let failing = stack.clone().executor(|task| async {
        if task.node().name() == "b" { Err(Diagnostic::new("no").into()) } else { task.run().await }
    });
    block_on(failing.apply(Apply::new())).unwrap_err();
    let [failed] = &stack.runs().unwrap()[..] else { panic!() };
    let audit = stack.audit(&failed.id).unwrap();
    audit.verify().unwrap();
    assert_eq!((failed.state, audit.critical_path().len()), (RunState::Ended(RunStatus::Failed), 2));
    assert!(matches!(audit.report().state_of("b"), Some(NodeState::Failed(_))));

    let resumed = block_on(stack.resume(Resume::latest(), Apply::new())).unwrap();
    assert_eq!((files.revisions("a"), files.revisions("b")), ("1 deployed".into(), "1 deployed".into()));
    block_on(stack.rollback_run(resumed.run_id(), Rollback::new())).unwrap();
    assert_eq!(files.revisions("b"), "");
}

#[test]
fn a_stack_built_in_code_is_sealed_signed_and_applied_by_the_command() {
    let files = TestStack::new("library-seal");
    files.chart("app", &[SETTINGS]);
    let part =
        Node::composition("part", Definition::yaml(nested_definitions(&files)), json!({"colour": "blue"}));
    let builder = Stack::builder("library-seal").folder(files.path("")).namespace("library-seal");
    let stack = builder.create_namespaces().node(part).node(Node::release("app", "./app")).build().unwrap();
    let (mut bundle, diff) =
        block_on(stack.kubeconfig(files.cluster().kubeconfig()).seal_with_diff(Seal::new())).unwrap();
    assert!(diff.has_changes());
    let key = PrivateKey::generate().unwrap();
    assert!(Stack::from_signed_bundle(&bundle, &key.public()).is_err());
    bundle.sign(&key).unwrap();
    bundle.write(files.path("plan.tgz")).unwrap();
    key.public().write(files.path("key.json")).unwrap();
    std::fs::remove_dir_all(files.path("app")).unwrap();

    files.applies(
        "--from-bundle plan.tgz --require-signed --bundle-pub key.json",
        "app installed 1, part installed 1",
    );
    let again =
        Stack::from_signed_bundle(&Bundle::read(files.path("plan.tgz")).unwrap(), &key.public()).unwrap();
    let again = again.kubeconfig(files.cluster().kubeconfig()).journal(files.path("state"));
    assert!(block_on(again.apply(Apply::new())).unwrap_err().report().is_none(), "the plan is stale by now");
}

#[test]
fn a_bundle_from_the_library_prunes_only_if_it_was_sealed_to() {
    let files = TestStack::new("library-prune");
    files.chart("app", &[&settings("{{ .Release.Name }}", "")]);
    files.releases(&["name: kept, chart: ./app", "name: old, chart: ./app"]).run("apply").succeeds();
    files.releases(&["name: kept, chart: ./app"]);
    for (options, left) in [(Seal::new(), "kept old"), (Seal::new().prune(), "kept")] {
        let (bundle, _) = block_on(opened(&files).seal_with_diff(options)).unwrap();
        let sealed = Stack::from_bundle(&bundle).unwrap().kubeconfig(files.cluster().kubeconfig());
        block_on(sealed.journal(files.path("state")).apply(Apply::new())).unwrap();
        assert_eq!(files.names("ConfigMap"), left);
    }
}

#[test]
fn a_cancelled_run_leaves_no_pending_record() {
    let files = TestStack::new("cancelled");
    files.chart("app", &[WEB]).app("set: {delay: 1h}");
    let cancel = Cancel::new();
    let stack = opened(&files).cancelled_by(&cancel).observe(move |event| {
        if matches!(event.kind, EventKind::NodeWaiting { .. }) {
            cancel.cancel();
        }
    });
    let error = block_on(stack.apply(Apply::new())).unwrap_err();
    assert_eq!(
        (error.problems()[0].class, files.revisions("app").as_str()),
        (ErrorClass::Interrupted, "1 failed")
    );
}

#[test]
fn a_command_prints_a_definition_with_those_that_it_nests() {
    let stack = TestStack::new("printed");
    stack.file("both.yaml", nested_definitions(&stack)).script("print", "echo ran >> runs; cat \"$1\"");
    let node = |name: &str, file: &str| {
        format!("name: {name}, definition: {{command: [./print, {file}]}}, spec: {{colour: blue}}")
    };
    stack.nodes(&[&node("app", "both.yaml")]).applies("", "app installed 1");
    assert_eq!(
        (stack.get("ConfigMap", "inner")["data"]["colour"].as_str(), stack.read("runs").as_str()),
        (Some("blue"), "ran\n")
    );
    stack.is_left_alone();
    stack.run("plan --bundle plan.tgz").succeeds();
    let runs = stack.read("runs");
    stack.applies("--from-bundle plan.tgz", "app unchanged 1");
    assert_eq!(stack.read("runs"), runs, "a bundle holds what was printed");

    stack.nodes(&[&node("app", "missing.yaml")]).run("validate").fails_with(&[
        "stack.yaml:",
        "failed",
        "missing.yaml",
    ]);
    stack.file(
        "both.yaml",
        stack.read("Inner.yaml") + "---\n" + &stack.read("Inner.yaml").replace("Inner", "Other"),
    );
    stack
        .nodes(&[&node("app", "both.yaml")])
        .run("validate")
        .fails_with(&["the output of `./print both.yaml`", "neither uses the other"]);
    stack
        .nodes(&["name: app, definition: {command: []}"])
        .run("validate")
        .fails_with(&["`command`", "empty"]);
    stack.nodes(&[&node("app", "missing.yaml")]).run("delete").succeeds();
    assert!(!stack.has("ConfigMap", "inner"));
}
