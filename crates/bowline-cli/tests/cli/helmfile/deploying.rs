//! Helmfile's meaning with bowline's safety, against a cluster.

use serde_json::json;

use super::HOOKS;
use crate::support::TestStack;
use crate::support::definitions::settings;
use crate::support::documents::{CLAIM, PASSWORD};

#[test]
fn data_goes_only_when_a_flag_or_a_variable_allows_it() {
    let stack = TestStack::new("helmfile-data").with_workloads();
    stack.chart("db", &[CLAIM]);
    let with = |keys: &str| {
        stack.project(
            "",
            &[&format!("name: db, chart: ./db, {keys}"), "name: api, chart: ./settings, needs: [db]"],
        )
    };
    with("").helmfile("apply").succeeds();
    for (keys, command) in [("installed: false", "apply"), ("installed: false", "sync"), ("", "destroy")] {
        with(keys).helmfile(command).fails_with(&["PersistentVolumeClaim", "--allow-destroy"]);
        assert!(stack.has("PersistentVolumeClaim", "data") && stack.has("ConfigMap", "api"), "{command}");
    }
    assert_eq!(with("installed: false").helmfile("diff --detailed-exitcode").code, Some(2));
    stack.shell("BOWLINE_ALLOW_DESTROY=1 bowline helmfile apply").succeeds();
    stack.helmfile("diff --detailed-exitcode").succeeds();
    with("").helmfile("sync").succeeds();
    stack.helmfile("destroy -l name=db --allow-destroy").succeeds();
    assert_eq!((stack.revisions("db").as_str(), stack.revisions("api").as_str()), ("", "1 deployed"));
    stack.helmfile("status").fails_with(&["db"]);

    stack.edit_as("kubectl-edit", "ConfigMap", "api", |object| object["data"]["value"] = "by hand".into());
    stack.helmfile("apply -l name=api").fails_with(&["kubectl-edit"]);
    stack.shell("BOWLINE_FORCE_CONFLICTS=true bowline helmfile apply -l name=api").succeeds();
    assert_eq!(stack.get("ConfigMap", "api")["data"]["value"], "");
}

#[test]
fn a_release_that_is_uninstalled_makes_room_for_its_successor() {
    let stack = TestStack::new("helmfile-successor");
    stack.chart("app", &[&settings("settings", "a: b")]);
    stack.project("", &["name: old, chart: ./app"]).helmfile("apply").succeeds();
    stack
        .project(
            "",
            &["name: new, chart: ./app", "name: old, chart: ./gone, installed: false, values: [gone.yaml]"],
        )
        .helmfile("apply")
        .succeeds();
    assert_eq!(
        stack.get("ConfigMap", "settings")["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "new"
    );
    assert_eq!(stack.revisions("old"), "");
}

#[test]
fn its_defaults_hold_and_its_keys_change_them() {
    let stack = TestStack::new("helmfile-defaults").with_workloads();
    stack.file(
        "workload/templates/extra.yaml",
        format!("{{{{ if .Values.extra }}}}{}{{{{ end }}}}", settings("extra", "a: b")),
    );
    let with =
        |keys: &str| stack.project(HOOKS, &[&format!("name: app, chart: ./workload, hooks: *hooks, {keys}")]);
    with("description: first, values: [{delay: 1h}]").helmfile("apply").succeeds();
    stack.run("history app").succeeds().prints("first");
    // It is not ready, and it has not changed.
    stack.helmfile("apply --wait --timeout 1").succeeds();
    stack.take_events();
    with("cleanupOnFail: true, values: [{delay: 2h, extra: true}]")
        .helmfile("sync --wait --timeout 1")
        .fails_with(&["what it created is removed"]);
    assert!(stack.take_events().contains("app postsync sync failed, app cleanup sync, file cleanup sync"));
    assert!(!stack.has("ConfigMap", "extra") && stack.has("Deployment", "app"));
    assert_eq!(stack.revisions("app"), "1 deployed, 2 failed");
    let record = stack.get("Secret", "sh.helm.release.v1.app.v1");
    assert!(!record["metadata"].to_string().contains("bowline.dev/owner"));
}

#[test]
fn state_files_run_in_order_and_a_later_one_sees_what_an_earlier_did() {
    let stack = TestStack::new("helmfile-order").with_workloads();
    let release =
        |name: &str, keys: &str| format!("releases: [{{name: {name}, chart: ../settings, {keys}}}]");
    let hook = "hooks: [{events: [postsync], command: sh, args: [-c, 'echo \"value: written\" >made.values; echo loud'], showlogs: true}]";
    stack
        .file("helmfile.d/1.yaml", release("first", hook))
        .file("helmfile.d/2.yaml", release("second", "values: [made.values]"))
        .file("asked.yaml.gotmpl", r#"value: {{ exec "bowline" (list "helmfile" "-f" "helmfile.d/2.yaml" "status") | contains "healthy" }}"#)
        .file("helmfile.d/3.yaml", release("third", "values: [../asked.yaml.gotmpl]"));
    // With no `namespace`, a release is in that of the context.
    let mut kubeconfig: serde_json::Value = bowline_template::yaml::deserialize(
        &std::fs::read(stack.cluster().kubeconfig()).unwrap(),
        &Default::default(),
    )
    .unwrap();
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(stack.name);
    stack.file("../kubeconfig", kubeconfig.to_string());
    stack.shell("bowline helmfile --kubeconfig ../kubeconfig apply").succeeds().prints("loud");
    assert_eq!(
        ["second", "third"].map(|name| stack.get("ConfigMap", name)["data"]["value"].clone()),
        ["written", "true"]
    );
    let destroyed = stack.helmfile("destroy --kubeconfig ../kubeconfig").succeeds().stderr;
    assert!(
        destroyed.find("third") < destroyed.find("second")
            && destroyed.find("second") < destroyed.find("first")
    );
    assert_eq!(stack.names("ConfigMap"), "");
}

#[test]
fn no_diff_or_hook_shows_a_secret_and_a_generated_password_stays() {
    let stack = TestStack::new("helmfile-secrets").with_workloads();
    let Some(key) = stack.file("secrets.yaml", "pin: hunter2\n").encrypt("secrets.yaml") else { return };
    stack
        .chart("app", &[PASSWORD, &settings("app", "a: b")])
        .file("plain/a.yaml.gotmpl", settings("plain", "a: {{ .Values.pin | upper }}"));
    let patch = settings("app", "pin: 'x{{ .Values.pin | trunc 6 }}'");
    let write = |text: &str| {
        stack.project(
            "environments: {default: {secrets: [secrets.yaml]}}\n---",
            &[
                &format!("name: a, chart: ./settings, values: [{{value: '{text}{{{{ .Values.pin | title }}}}'}}]"),
                &format!("name: b, chart: ./app, values: [{{n: {text}}}], strategicMergePatches: [{}]", patch.replace('x', text)),
                "name: c, chart: ./plain, hooks: [{events: [prepare, presync], command: echo, args: ['{{ .Values.pin }}'], showlogs: true}]",
            ],
        );
        let run = stack
            .start(stack.command("helmfile apply --debug").env("SOPS_AGE_KEY", &key))
            .finish()
            .succeeds()
            .prints("***");
        assert!(!run.to_string().to_lowercase().contains("hunte"), "{run}");
        stack.get("Secret", "password")["data"].clone()
    };
    assert_eq!(write("one"), write("two"));
    assert_eq!(stack.get("ConfigMap", "app")["data"]["pin"], "twohunter");
}

#[test]
fn a_release_sees_what_earlier_releases_and_hooks_have_done() {
    let stack = TestStack::new("helmfile-late").with_workloads();
    let hook =
        |event: &str, script: &str| format!("{{events: [{event}], command: sh, args: [-c, '{script}']}}");
    stack
        .file("b.yaml", "value: old")
        .chart("own", &[&settings("own", "a: old")])
        .file("new.yaml", settings("own", "a: new"));
    stack.project(
        "",
        &[
            &format!("name: a, chart: ./own, hooks: [{}, {}]", hook("presync", "cat new.yaml >own/templates/all.yaml"), hook("postsync", "echo value: new >b.yaml")),
            "name: b, chart: ./settings, needs: [a], values: [b.yaml], setString: [{name: value, value: dropped}], jsonPatches: [{target: {kind: ConfigMap}, patch: [{op: replace, path: /data/more, value: added}]}]",
        ],
    );
    stack.helmfile("sync").succeeds().prints("`setString` has no effect");
    assert_eq!(stack.get("ConfigMap", "own")["data"], json!({"a": "new"}));
    assert_eq!(stack.get("ConfigMap", "b")["data"], json!({"value": "new", "more": "added"}));
}

#[test]
fn hooks_may_clear_the_way_call_helmfile_and_clean_up_after_a_failure() {
    let stack = TestStack::new("helmfile-way").with_workloads();
    stack
        .file("inner.yaml", "releases: [{name: a, namespace: helmfile-way, chart: ./one, installed: false}]");
    stack
        .chart("one", &[&settings("b", "")])
        .project("", &["name: a, chart: ./one"])
        .helmfile("sync")
        .succeeds();
    let refused = stack
        .project("", &["name: b, chart: ./settings"])
        .helmfile("sync")
        .fails_with(&["`takeOwnership: true`"]);
    assert!(!refused.to_string().contains("apply."), "{refused}");
    let hooks = format!(
        "[{{events: [presync], command: {}, args: [helmfile, -f, inner.yaml, sync]}}, {{events: [postsync], command: ./fail}}, \
         {{events: [cleanup], command: ./note, args: [cleaned]}}]",
        env!("CARGO_BIN_EXE_bowline")
    );
    stack.script("fail", "exit 1").project("", &[&format!("name: b, chart: ./settings, hooks: {hooks}")]);
    stack.helmfile("sync").fails_with(&["./fail"]);
    assert_eq!(
        [stack.revisions("a"), stack.revisions("b"), stack.take_events()],
        ["", "1 deployed", "cleaned"]
    );
}

#[test]
fn the_hint_for_a_conflict_names_a_key_that_settles_it() {
    let stack = TestStack::new("helmfile-conflict").with_workloads();
    stack
        .chart("one", &[&settings("own", "a: one")])
        .project("", &["name: a, chart: ./one"])
        .helmfile("sync")
        .succeeds();
    stack.edit_as("kubectl-edit", "ConfigMap", "own", |own| own["data"]["a"] = "edited".into());
    let refused = stack.helmfile("sync").fails_with(&["`forceConflicts: true`"]);
    assert!(!refused.to_string().contains("diff.ignore"), "{refused}");
    stack.project("", &["name: a, chart: ./one, forceConflicts: true"]).helmfile("sync").succeeds();
    assert_eq!(stack.get("ConfigMap", "own")["data"]["a"], "one");
}
