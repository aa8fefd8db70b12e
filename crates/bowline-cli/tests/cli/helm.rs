//! Releases that move between bowline and real Helm.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::documents::{PASSWORD, SETTINGS, WEB, job};
use crate::support::{Helm, TestStack};

/// Helm 3 and Helm 4 give the last value other ends, and own the keys in other ways.
const TEXTS: &str = "
apiVersion: v1
kind: Secret
metadata: {name: texts}
stringData:
  key-{{ .Values.extra }}: a
  file: |+
    text

";

fn chart_with_a_checksum(stack: &TestStack) {
    stack.file("app/templates/texts.yaml", TEXTS);
    let checksum = r#"annotations:
        checksum: {{ include (print .Template.BasePath "/password.yaml") . | sha256sum }}"#;
    stack
        .chart("app", &[SETTINGS, &WEB.replace("annotations:", checksum)])
        .file("app/templates/password.yaml", PASSWORD);
}

fn takes_over_and_hands_back(name: &str, installer: Helm, other: Helm) {
    let stack = TestStack::new(name);
    chart_with_a_checksum(&stack);
    stack.helm(installer, "install app ./app --create-namespace --set extra=one").succeeds();
    let (settings, password) = (
        || stack.get("ConfigMap", "settings")["data"].clone(),
        || stack.get("Secret", "password")["data"].clone(),
    );
    let first_password = password();

    stack.app("set: {extra: one}").applies("", "app unchanged 1");
    stack.is_left_alone();
    stack.app("set: {colour: blue}").applies("", "app upgraded 2");
    assert_eq!(settings(), json!({"colour": "blue"}));
    assert_eq!(stack.get("Secret", "texts")["data"].get("key-one"), None);

    for (helm, revision) in [(other, 3), (installer, 6)] {
        stack.helm(helm, "upgrade app ./app --reuse-values --set extra=two").succeeds();
        assert_eq!(settings()["extra"], "two");
        stack.helm(helm, "rollback app").succeeds();
        assert_eq!(settings(), json!({"colour": "blue"}));
        stack.applies("", &format!("app unchanged {}", revision + 1));
        stack.applies("--reapply", &format!("app upgraded {}", revision + 2));
    }
    assert_eq!(password(), first_password);
    stack.helm(other, "uninstall app").succeeds();
    assert!(!stack.has("ConfigMap", "settings") && stack.revisions("app").is_empty());
}

#[test]
fn a_release_of_helm_3_is_taken_over_and_handed_back() {
    takes_over_and_hands_back("from-helm3", Helm::V3, Helm::V4);
}

#[test]
fn a_release_of_helm_4_is_taken_over_and_handed_back() {
    takes_over_and_hands_back("from-helm4", Helm::V4, Helm::V3);
}

#[test]
fn both_helms_read_our_records() {
    let stack = TestStack::new("records");
    stack
        .chart("app", &[SETTINGS])
        .file("app/values.yaml", "size: 1")
        .file("app/templates/NOTES.txt", "hello");
    stack.app("set: {colour: blue}").applies("", "app installed 1");
    for helm in [Helm::V3, Helm::V4] {
        let read = |arguments: &str| stack.helm(helm, &format!("{arguments} app -o json")).succeeds().json();
        assert_eq!(read("get values"), json!({"colour": "blue"}));
        assert_eq!(read("get values --all"), json!({"colour": "blue", "size": 1}));
        assert_eq!(read("get metadata")["version"], "1.0.0");
        assert_eq!(read("history")[0]["description"], "Install complete");
        assert_eq!(read("status")["info"]["notes"], "hello");
    }
}

#[test]
fn a_release_that_helm_uninstalled_but_remembers_is_installed_again() {
    let stack = TestStack::new("kept-history");
    stack.chart("app", &[SETTINGS]).app("").applies("", "app installed 1");
    stack.helm(Helm::V4, "uninstall app --keep-history").succeeds();
    stack.applies("", "app installed 2");
    stack.is_left_alone();
}

#[test]
fn records_can_be_config_maps() {
    let stack = TestStack::new("driver");
    stack.chart("app", &[SETTINGS]).app("");
    let run =
        |arguments| stack.start(stack.command(arguments).env("HELM_DRIVER", "configmap")).finish().succeeds();
    assert_eq!(run("apply -o json").outcomes(), "app installed 1");
    assert_eq!(run("apply -o json").outcomes(), "app unchanged 1");
    assert!(stack.has("ConfigMap", "sh.helm.release.v1.app.v1") && stack.list("Secret").is_empty());
    run("delete");
    assert!(!stack.has("ConfigMap", "sh.helm.release.v1.app.v1"));
}

#[test]
fn what_only_helm_3_takes_goes_in_client_side() {
    let stack = TestStack::new("client-side");
    let twice =
        WEB.replace("image: web", "image: web, bogus: 1, env: [{name: A, value: a}, {name: A, value: b}]");
    stack
        .chart("app", &[SETTINGS, &twice])
        .app("")
        .run("apply")
        .fails_with(&["Deployment", "`apply.serverSide: false`"]);
    stack.app("apply: {serverSide: false}, set: {extra: one}").applies("", "app installed 1");
    stack.is_left_alone();
    stack
        .edit("app/templates/all.yaml", "value: b", "value: c")
        .app("apply: {serverSide: false}")
        .applies("", "app upgraded 2");
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"colour": "red"}));
    assert_eq!(
        stack.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["env"][1]["value"],
        "c"
    );
    stack.is_left_alone();
}

#[test]
fn a_stored_manifest_may_name_a_removed_api() {
    let stack = TestStack::new("removed-api");
    stack.chart("app", &[SETTINGS, WEB]).app("").applies("", "app installed 1");
    let manifest = "---\napiVersion: extensions/v1beta1\nkind: Deployment\nmetadata: {name: web}\n\
        ---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: gone}\n";
    let record = json!({"name": "app", "version": 1, "info": {"status": "deployed"}, "manifest": manifest});
    let encoded = BASE64_STANDARD.encode(record.to_string());
    stack.patch("Secret", "sh.helm.release.v1.app.v1", json!({"stringData": {"release": encoded}}));
    stack.chart("app", &[SETTINGS]).applies("", "app upgraded 2");
    assert!(!stack.has("Deployment", "web"));
}

#[test]
fn template_prints_the_bytes_of_helm() {
    let stack = TestStack::offline("template");
    let hook = job("check", "helm.sh/hook: test");
    let facts = "kind: Facts\nvalues: {{ toJson .Values }}\nof: {{ .Release.Namespace }} {{ .Release.IsUpgrade }} \
        {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has \"a/v1\" }}";
    stack.chart("app", &[SETTINGS, &hook]).file("app/templates/facts.yaml", facts);
    stack.file("app/crds/a.yaml", "kind: A\n").file("more.yaml", "a: {b: 1.0}");
    for flags in [
        "--include-crds -n other --is-upgrade -a a/v1",
        "--skip-tests -f more.yaml --set a.c=1,d[1]=x --set-string e=2 --set-json f=[1] --set-file g=more.yaml --set-literal h=a,b",
        "--no-hooks",
        "-s templates/facts.yaml",
    ] {
        let arguments = format!("template r ./app --kube-version 1.33.1 {flags}");
        let ours = stack.start(stack.command(&arguments).env("HELM_NAMESPACE", "template")).finish();
        assert_eq!(ours.succeeds().stdout, stack.helm(Helm::V4, &arguments).succeeds().stdout, "{flags}");
    }
}
