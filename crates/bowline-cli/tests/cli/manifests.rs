//! Plain manifests.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::definitions::{crd, deployment, namespace, resource, settings};
use crate::support::documents::CLAIM;
use crate::support::{Proxy, TestStack, Verdict, eventually, find_program};

fn custom(group: &str, kind: &str, name: &str) -> String {
    format!("{{apiVersion: {group}.test/v1, kind: {kind}, metadata: {{name: {name}}}}}")
}

fn data(stack: &TestStack, name: &str) -> Value {
    stack.get("ConfigMap", name)["data"].clone()
}

#[test]
fn every_source_is_applied_and_the_remote_ones_stay_as_they_were_pinned() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let Some(kubectl) = find_program("kubectl") else { return };
    let stack = TestStack::new("sources");
    symlink(kubectl, stack.path("../bin/kubectl")).unwrap();
    let served = Arc::new(Mutex::new(String::new()));
    let content = served.clone();
    let site = Proxy::start(&stack, move |_| Verdict::Answer(200, content.lock().unwrap().clone()));
    let publish = |version: &str| {
        *served.lock().unwrap() = settings("url", &format!("version: {version}"));
        stack.file("../repo/deploy/all.yaml", settings("git", &format!("version: {version}")));
        for arguments in [
            "-c init.defaultBranch=main init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -qm change",
        ] {
            assert!(
                Command::new("git")
                    .args(arguments.split(' '))
                    .current_dir(stack.path("../repo"))
                    .status()
                    .unwrap()
                    .success()
            );
        }
    };
    publish("first");
    stack.file(
        "one.yaml",
        format!("\u{feff}{}\r\n---\r\n---\r\n{}\r\n", settings("file-a", ""), settings("file-b", "")),
    );
    stack.file("folder/deep/a.yml", settings("folder", "")).file("folder/notes.yaml", "not: an object");
    stack
        .file("overlay/a.yaml", settings("a", ""))
        .file("overlay/kustomization.yaml", "namePrefix: built-\nresources: [a.yaml]");
    stack.nodes(&[
        "name: file, path: one.yaml",
        "name: folder, path: folder",
        "name: overlay, path: overlay",
        &format!("name: url, path: '{}/all.yaml'", site.url),
        &format!(
            "name: git, path: 'git+file://{}//deploy?ref=main'",
            stack.path("../repo").canonicalize().unwrap().display()
        ),
    ]);
    stack.run("apply").fails_with(&["this document has no `apiVersion`", "folder/notes.yaml:1", "`exclude`"]);
    stack.edit("stack.yaml", "path: folder", "path: folder, exclude: [notes.yaml]").run("lock").succeeds();
    stack.run("apply").succeeds();
    assert_eq!(stack.names("ConfigMap"), "built-a file-a file-b folder git url");

    publish("second");
    stack.is_left_alone();
    std::fs::remove_dir_all(stack.path("../home/.cache")).unwrap();
    stack.run("apply").fails_with(&["all.yaml", "bowline lock --update"]);
    stack.run("lock --update").succeeds();
    stack.applies("--release url,git", "git upgraded 2, url upgraded 2");
    assert_eq!(
        [data(&stack, "url"), data(&stack, "git")],
        [json!({"version": "second"}), json!({"version": "second"})]
    );
}

#[test]
fn each_strategy_treats_what_exists_in_its_own_way() {
    let stack = TestStack::new("strategies");
    let write = |name: &str, value: &str| {
        stack.file(&format!("{name}.yaml"), settings(name, &format!("value: {value}")))
    };
    for name in ["merge", "replace", "skip", "fail"] {
        write(name, "first");
    }
    stack.put(&settings("theirs", "value: theirs"));
    stack.file("theirs.yaml", settings("theirs", "value: ours"));
    stack.nodes(&[
        "name: merge, path: merge.yaml, fieldManager: platform",
        "name: replace, path: replace.yaml, strategy: replace",
        "name: skip, path: skip.yaml, strategy: skipIfExists",
        "name: theirs, path: theirs.yaml, strategy: skipIfExists",
        "name: fail, path: fail.yaml, strategy: fail",
    ]);
    stack.run("apply").succeeds();
    assert_eq!(stack.get("ConfigMap", "merge")["metadata"]["managedFields"][0]["manager"], "platform");
    stack.is_left_alone();

    for name in ["merge", "replace", "skip", "fail"] {
        stack.patch("ConfigMap", name, json!({"data": {"added": "by hand"}}));
        write(name, "second");
    }
    stack.run("apply --continue-on-error").fails_with(&["ConfigMap strategies/fail exists and differs"]);
    assert_eq!(data(&stack, "merge"), json!({"value": "second", "added": "by hand"}));
    assert_eq!(data(&stack, "replace"), json!({"value": "second"}));
    assert_eq!(
        ["skip", "fail", "theirs"].map(|name| data(&stack, name)["value"].clone()),
        ["first", "first", "theirs"]
    );

    for name in ["merge", "replace"] {
        stack.patch("ConfigMap", name, json!({"data": {"value": "edited"}}));
    }
    stack.delete("ConfigMap", "skip");
    stack.applies("--release replace,skip", "replace repaired 2, skip repaired 2");
    stack.run("apply --release merge").fails_with(&["conflict", ".data.value", "apply.forceConflicts"]);
    stack.edit(
        "stack.yaml",
        "fieldManager: platform",
        "fieldManager: platform, apply: {forceConflicts: true}",
    );
    stack.applies("--release merge", "merge repaired 2");
    assert_eq!(["merge", "replace", "skip"].map(|name| data(&stack, name)["value"].clone()), ["second"; 3]);

    stack.run("delete").succeeds();
    assert_eq!([stack.names("ConfigMap"), stack.names("Secret")], ["theirs", ""]);
}

#[test]
fn an_object_moves_between_nodes_only_when_it_is_taken() {
    let stack = TestStack::new("handover");
    let (release, moved) =
        ("name: old, chart: ./app", |value: &str| settings("moved", &format!("value: {value}")));
    stack.chart("app", &[&moved("chart"), &settings("stays", "")]).nodes(&[release]).run("apply").succeeds();
    let uid = stack.get("ConfigMap", "moved")["metadata"]["uid"].clone();

    stack.file("all.yaml", moved("manifest")).nodes(&[release, "name: new, path: all.yaml"]);
    stack.run("apply --release new").fails_with(&["exists and belongs to handover/old", "takeOwnership"]);
    stack.edit("stack.yaml", "all.yaml", "all.yaml, apply: {takeOwnership: true}");
    assert_eq!(stack.applies("--release new", "new installed 1").changes(), ["adopted ConfigMap moved"]);
    stack.chart("app", &[&settings("stays", "")]).file("all.yaml", moved("changed"));
    stack.applies("", "new upgraded 2, old upgraded 2");
    assert_eq!(data(&stack, "moved")["value"], "changed");
    stack.run("delete --release new").fails_with(&["an object that was adopted", "--yes"]);
    stack
        .file("all.yaml", settings("other", ""))
        .run("apply")
        .fails_with(&["was adopted", "--allow-destroy"]);

    stack.chart("app", &[&moved("back")]);
    stack.nodes(&[&format!("{release}, apply: {{takeOwnership: true}}"), "name: new, path: all.yaml"]);
    stack.applies("--release old", "old upgraded 3");
    stack.run("delete --release new").succeeds();
    let back = stack.get("ConfigMap", "moved");
    assert_eq!((&back["metadata"]["uid"], &back["data"]["value"]), (&uid, &json!("back")));
}

#[test]
fn a_node_brings_its_own_namespace_and_destroys_nothing_unasked() {
    let stack = TestStack::new("own-home");
    let write = |documents: &[&str]| stack.file("all.yaml", documents.join("\n---\n"));
    let (own, crd, home) =
        (custom("own-home", "Gizmo", "own"), crd("own-home", "Gizmo", &[]), namespace("own-home"));
    let crd_name = "widgets.own-home.test";
    write(&[&own, CLAIM, &crd, &home]).nodes(&["name: all, path: all.yaml"]);
    let changes = stack.applies("", "all installed 1").changes();
    assert_eq!(
        changes[..2],
        ["created Namespace own-home".to_owned(), format!("created CustomResourceDefinition {crd_name}")]
    );
    stack.is_left_alone();

    for (rest, lost) in [
        ([CLAIM, &home], "its 1 instance"),
        ([CLAIM, &crd], "everything in it"),
        ([&crd, &home], "its storage"),
    ] {
        write(&rest).run("apply").fails_with(&[lost, "--allow-destroy"]);
    }
    assert_eq!(stack.history("all"), "1 deployed");
    stack.applies("--allow-destroy", "all upgraded 2");
    assert!(!stack.has("PersistentVolumeClaim", "data") && !stack.has("Gizmo", "own"));

    stack.put(&custom("own-home", "Gizmo", "theirs"));
    stack.run("delete").fails_with(&["Namespace own-home", crd_name, "--yes"]);
    let run = stack
        .run("delete --yes")
        .fails_with(&["Namespace own-home is kept, so as not to lose Gizmo own-home/theirs"]);
    run.prints(&format!("{crd_name} is kept"));
    stack.cluster().delete("Gizmo", "own-home", "theirs");
    stack.run("delete --yes").succeeds();
    assert!(!stack.has("Namespace", "own-home") && !stack.has("CustomResourceDefinition", crd_name));
}

#[test]
fn what_an_undone_failure_spares_stays_listed_until_the_node_is_deleted() {
    let stack = TestStack::new("spared");
    let (good, bad) =
        (settings("good", ""), [CLAIM, &deployment("web", "registry.invalid/web", "0s")].join("\n---\n"));
    stack.file("all.yaml", &bad).nodes(&["name: all, path: all.yaml, apply: {failureGrace: 1ms}"]);
    stack.run("apply").fails_with(&[
        "registry.invalid",
        "spared/data was left as it is",
        "was removed again",
    ]);
    assert!(stack.has("PersistentVolumeClaim", "data") && !stack.has("Deployment", "web"));
    stack.file("all.yaml", good).applies("", "all installed 1");
    stack.run("delete").fails_with(&["PersistentVolumeClaim spared/data"]);
    stack.run("delete --yes").succeeds();
    assert_eq!([stack.names("PersistentVolumeClaim"), stack.names("Secret")], ["", ""]);
}

#[test]
fn a_namespace_that_was_created_just_before_a_crash_is_no_orphan() {
    let stack = TestStack::new("lone-home");
    let _proxy = Proxy::start(&stack, |request| match request.method.as_str() {
        "POST" if request.path.contains("/secrets") => {
            Verdict::status(403, "Forbidden", "no inventory today")
        }
        _ => Verdict::Forward,
    });
    stack.file("all.yaml", namespace("lone-home")).nodes(&["name: all, path: all.yaml"]);
    stack.run("apply --kubeconfig proxy.yaml").fails_with(&["no inventory today"]);
    let running = stack.start(&mut stack.command("delete --yes --lock-ttl 1s"));
    eventually("the namespace is on its way out", || !stack.has("Namespace", "lone-home"));
    drop(running);
    stack.applies("", "all installed 1");
}

#[test]
fn ready_when_and_verify_judge_a_custom_kind() {
    let stack = TestStack::new("ready-rules");
    stack.file(
        "all.yaml",
        [crd("ready-rules", "Dial", &["phase"]), custom("ready-rules", "Dial", "w")].join("\n---\n"),
    );
    stack.definition("App", "", &[&format!("id: widget, template: {}", custom("ready-rules", "Dial", "x"))]);
    let rule = r#"apply: {readyWhen: [{kind: Dial, expression: '${self.phase == "Up"}'}]}"#;
    stack.nodes(&[
        &format!("name: all, path: all.yaml, {rule}"),
        &format!("name: app, definition: App.yaml, {rule}"),
    ]);
    let mut running = stack.start(&mut stack.command("apply --log-level debug"));
    for name in ["w", "x"] {
        running.wait_for(&format!("Dial {name}: `self.phase` is not set"));
        let patch = json!({"apiVersion": "ready-rules.test/v1", "kind": "Dial", "metadata": {"name": name}, "phase": "Up"});
        stack.cluster().apply("ready-rules", &patch);
    }
    running.finish().succeeds();

    let verify = "verify: {enabled: true, timeout: 1s, requireConditions: [{group: ready-rules.test, kind: Dial, type: Synced}]}";
    stack.edit("stack.yaml", rule, verify);
    for node in ["all", "app"] {
        stack
            .run(&format!("apply --release {node} --allow-missing-deps"))
            .fails_with(&["verify failed", "no condition Synced"]);
    }
}

#[test]
fn a_secrets_value_reaches_no_message() {
    const VALUE: &str = "90817263544536";
    let stack = TestStack::new("quiet-secret");
    let secret = |name: &str, value: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{pin: {value}}}}}")
    };
    stack.file("all.yaml", secret("plain", VALUE));
    stack.definition(
        "App",
        "spec: {given: object}",
        &[&format!("id: own, template: {}", secret("own", "'${schema.spec.given.pin}'"))],
    );
    stack.nodes(&[
        "name: all, path: all.yaml, apply: {atomic: false}",
        &format!(
            "name: app, definition: App.yaml, apply: {{atomic: false}}, spec: {{given: {{pin: {VALUE}}}}}"
        ),
    ]);
    let failure = stack.run_json("apply --continue-on-error").fails_with(&["stringData.pin"]);
    assert_eq!(failure.outcomes(), "all failed, app failed");
    stack.file("all.yaml", secret("plain", &format!("{VALUE}: [")));
    assert!(!stack.run("validate").fails_with(&["all.yaml:1:"]).stderr.contains(VALUE));
    stack.file("all.yaml", secret("plain", VALUE));
    let commands = ["history all", "history app", "plan", "explain all", "explain app"];
    for run in commands.map(|command| stack.run_json(command)).into_iter().chain([failure]) {
        assert!(!run.to_string().contains(VALUE), "{run}");
    }
}

#[test]
fn rights_to_one_namespace_are_enough_for_manifests_and_compositions() {
    let stack = TestStack::new("few-rights");
    stack.put(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: few-rights},
          roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: few-rights}]}",
    );
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = "few-rights".into();
    stack.file("user.yaml", config.to_string()).file("all.yaml", deployment("plain", "web", "0s"));
    stack.definition("App", "", &[&resource("web", &deployment("composed", "web", "0s"))]);
    stack.nodes(&["name: all, path: all.yaml", "name: app, definition: App.yaml"]);
    for (command, summary) in [("apply", "2 installed"), ("apply", "2 unchanged"), ("delete", "2 deleted")] {
        stack.run(&format!("{command} -k user.yaml")).succeeds().prints(summary);
    }
}

#[test]
fn the_inventorys_namespace_stays_while_a_crd_is_kept_for_others() {
    let (stack, elsewhere) = (TestStack::new("last-home"), TestStack::new("last-home-user"));
    stack.file("all.yaml", [namespace("last-home"), crd("last-home", "Lodger", &[])].join("\n---\n"));
    stack.nodes(&["name: all, path: all.yaml"]).run("apply").succeeds();
    eventually("the kind is served", || stack.cluster().serves("Lodger"));
    elsewhere.put(&custom("last-home", "Lodger", "theirs"));
    stack.run("delete --yes").fails_with(&["Namespace last-home is kept, since it holds the record of"]);

    elsewhere.delete("Lodger", "theirs");
    stack.run("delete --yes").succeeds();
    assert!(
        !stack.has("Namespace", "last-home")
            && !stack.has("CustomResourceDefinition", "widgets.last-home.test")
    );
}

#[test]
fn skip_if_exists_passes_over_the_nodes_own_namespace() {
    let stack = TestStack::new("skip-home");
    stack.put(&settings("theirs", ""));
    stack.file("all.yaml", [namespace("skip-home"), settings("ours", "")].join("\n---\n"));
    stack.nodes(&["name: all, path: all.yaml, strategy: skipIfExists"]);
    assert_eq!(stack.applies("", "all installed 1").changes(), ["created ConfigMap ours"]);
}
