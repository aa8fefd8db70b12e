//! A conflict is where someone disagrees, and `--force-conflicts` ends it.

use serde_json::{Value, json};

use crate::support::definitions::settings;
use crate::support::kinds::for_each_kind;
use crate::support::objects::{deployment, service};
use crate::support::{Helm, TestStack};

#[test]
fn the_manager_that_made_a_release_is_migrated_whatever_its_name() {
    let stack = TestStack::new("embedded-helm");
    let web = deployment("", "", "env: [{name: MODE, value: a}, {name: OLD, value: a}],");
    stack.chart("app", &[&web]).helm(Helm::V3, "install app ./app --create-namespace").succeeds();
    stack.edit_as("test", "Deployment", "web", |web| {
        let entries = web["metadata"]["managedFields"].as_array_mut().unwrap().iter_mut();
        entries
            .filter(|entry| entry["manager"] == "helm")
            .for_each(|entry| entry["manager"] = "terraform".into());
    });
    stack
        .chart("app", &[&deployment("", "", "env: [{name: MODE, value: b}],")])
        .app("")
        .applies("", "app upgraded 2");
    assert_eq!(stack.pod_spec()["containers"][0]["env"], json!([{"name": "MODE", "value": "b"}]));
}

#[test]
fn a_field_that_is_back_at_the_applied_value_is_no_conflict() {
    for_each_kind("agreed", |stack, kind| {
        let scale = |to: u32| {
            stack.edit_as("kubectl-edit", "Deployment", "web", |web| web["spec"]["replicas"] = to.into())
        };
        stack.only(kind, "app", &[&deployment("replicas: 1,", "", "")]).applies("", "app installed 1");
        scale(3);
        stack.only(kind, "app", &[&deployment("replicas: 2,", "", "")]);
        stack.run("apply").fails_with(&[".spec.replicas was set by kubectl-edit"]);
        scale(1);
        for rights in ["", stack.reader()] {
            assert_eq!(stack.run_json(&format!("diff {rights}")).json()["nodes"][0]["dangers"], json!([]));
        }
        stack.applies("", "app upgraded 2");
        assert_eq!(stack.get("Deployment", "web")["spec"]["replicas"], 2);
    });
}

#[test]
fn a_blank_that_a_controller_has_filled_is_left_to_it() {
    for_each_kind("blank", |stack, kind| {
        let secret = |note: &str| {
            format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: tls}}, data: {{cert: '', ca: Cg==, key: '', note: {note}}}}}"
            )
        };
        stack.only(kind, "app", &[&secret("YQ==")]).applies("", "app installed 1");
        stack.edit_as("operator", "Secret", "tls", |it| {
            (it["data"]["cert"], it["data"]["ca"]) = ("eA==".into(), "eA==".into())
        });
        stack.differs_by("", &[]);
        stack.is_left_alone();
        stack.only(kind, "app", &[&secret("Yg==")]).applies("", "app upgraded 2");

        stack.edit_as("kubectl-edit", "Secret", "tls", |it| it["data"]["key"] = "eA==".into());
        stack.run("apply").fails_with(&[".data.key was set by kubectl-edit"]);
        stack.applies("--force-conflicts", "app repaired 2");
        assert_eq!(
            stack.get("Secret", "tls")["data"],
            json!({"cert": "eA==", "ca": "eA==", "key": "", "note": "Yg=="})
        );
    });
}

#[test]
fn a_field_that_is_set_only_at_install_is_left_to_its_controller() {
    let stack = TestStack::new("install-only");
    let template = settings("settings", "always: a, {{ if .Release.IsInstall }} policy: ignore {{ end }}");
    stack.chart("app", &[&template]).app("").applies("", "app installed 1");
    stack.edit_as("controller", "ConfigMap", "settings", |it| it["data"]["policy"] = "fail".into());
    stack.differs_by("", &[]);
    stack.is_left_alone();
    stack.edit_as("controller", "ConfigMap", "settings", |it| it["data"]["always"] = "b".into());
    stack.run("apply").fails_with(&[".data.always was set by controller"]);
    stack.applies("--force-conflicts", "app repaired 1");
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"always": "a", "policy": "fail"}));
}

#[test]
fn forcing_removes_the_entries_that_clash_and_no_others() {
    for_each_kind("clash", |stack, kind| {
        let from_field = "env: [{name: MODE, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],";
        let web = deployment("", "volumes: [{name: data, emptyDir: {}}],", from_field);
        stack
            .only(kind, "app", &[&web, &service("web", "ports: [{name: http, port: 80}]")])
            .applies("", "app installed 1");
        let installed = stack.pod_spec();
        stack.edit_as("kubectl-edit", "Deployment", "web", |web| {
            let pod = &mut web["spec"]["template"]["spec"];
            pod["containers"][0]["env"] = json!([{"name": "MODE", "value": "by hand"}]);
            pod["volumes"] = json!([{"name": "data", "hostPath": {"path": "/data"}}]);
        });
        stack.edit_as("kubectl-edit", "Service", "web", |web| {
            web["spec"]["ports"] = json!([{"name": "http", "port": 81}, {"name": "debug", "port": 9000}]);
        });
        stack
            .run("apply")
            .fails_with(&["env[name=MODE].value was set by kubectl-edit", ".spec.ports[port=81"]);
        stack.applies("--force-conflicts", "app repaired 1");
        assert_eq!(stack.pod_spec(), installed);
        let ports = stack.get("Service", "web")["spec"]["ports"].take();
        let mut numbers: Vec<&Value> = ports.as_array().unwrap().iter().map(|port| &port["port"]).collect();
        numbers.sort_by_key(|number| number.as_u64());
        assert_eq!(numbers, [80, 9000]);
        stack.is_left_alone();
    });
}

#[test]
fn a_conflict_stops_only_its_node_and_dependents_if_the_run_is_to_go_on() {
    let stack = TestStack::new("conflict-alone");
    let write = |colour: &str| {
        let [a, b, c] = ["a", "b", "c"]
            .map(|name| stack.source("chart", name, &[&settings(name, &format!("colour: {colour}"))]));
        stack.nodes(&[&a, &format!("{b}, needs: [a]"), &c])
    };
    write("red").run("apply").succeeds();
    stack.edit_as("kubectl-edit", "ConfigMap", "a", |it| it["data"]["colour"] = "green".into());
    assert_eq!(write("blue").run_json("apply").fails_with(&["kubectl-edit"]).outcomes(), "");
    let run = stack.run_json("apply --continue-on-error").fails_with(&["kubectl-edit"]);
    assert_eq!(run.outcomes(), "a failed, b blocked, c upgraded 2");
    assert_eq!(stack.revisions("a"), "1 deployed");
}
