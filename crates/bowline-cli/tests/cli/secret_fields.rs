//! The fields that depend on a secret are kept with each revision, and masked in diffs and outputs.

use serde_json::json;

use crate::support::definitions::{crd, resource, settings};
use crate::support::kro::install_crds;
use crate::support::{Helm, Run, TestCluster, TestStack};

const SECRET: &str = "Marker-live-pa55";
/// The ConfigMap `app` has a transformed secret under a name that tells nothing, and a tag.
const APP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app},
    data: {dsn: 'x-{{ upper .Values.pw }}', tag: '{{ .Values.tag }}'}}";
const OUTPUTS: &str = r#"outputs: {dsn: '${object("ConfigMap", "app").data.dsn}', tag: '${object("ConfigMap", "app").data.tag}'}"#;

/// With an empty `secret`, the provider fails.
#[track_caller]
fn run(stack: &TestStack, arguments: &str, secret: &str) -> Run {
    let run = stack.run_with_secret(arguments, secret);
    assert!(!run.to_string().to_lowercase().contains("marker"), "{run}");
    run
}

/// The release `app` of [`APP`], installed with [`SECRET`].
fn installed(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.chart("app", &[APP]).app(&format!("set: {{pw: 'secret://PW', tag: v1}}, {OUTPUTS}"));
    run(&stack, "apply", SECRET).succeeds();
    stack
}

/// The lines of the diff that are about a ConfigMap's data.
#[track_caller]
fn data_changes(stack: &TestStack, flags: &str, secret: &str) -> Vec<String> {
    run(stack, &format!("diff --full --output markdown {flags}"), secret).succeeds();
    let mut lines = run(stack, &format!("diff --output json {flags}"), secret).succeeds().differences();
    lines.retain(|line| line.trim_start_matches('!').starts_with("data"));
    lines
}

#[test]
fn a_secret_is_masked_however_a_template_encodes_it() {
    let stack = TestStack::new("secret-encoded");
    let data = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  file: |
    {{- dict "toYaml" .Values.pw | toYaml | nindent 4 }}
  fromJson: {{ (fromJson .Values.pw).pw | quote }}
  trimBase64: {{ .Values.pw | trim | b64enc }}
  jsonBase64: {{ dict "a" .Values.pw | toJson | b64enc }}
  nestedJson: {{ dict "a" (dict "b" .Values.pw | toJson) | toJson | quote }}
  percent20: {{ .Values.pw | urlquery | replace "+" "%20" | quote }}
  html: {{ .Values.pw | html | quote }}
  tag: v1"#;
    stack.chart("app", &[data]).app("set: {pw: 'secret://PW'}");
    let secret = format!("{{\"pw\": \"MARKER a&b{}\"}}\n", " marker".repeat(20));
    let shown = run(&stack, "diff --full", &secret).succeeds().prints("tag: v1").to_string();
    assert!(!["TUFSS0VS", "1BUktFU", "NQVJLRV"].iter().any(|base64| shown.contains(base64)), "{shown}");
}

#[test]
fn the_old_value_stays_masked_after_the_files_stop_naming_the_secret() {
    let stack = installed("secret-removed");
    stack.app("set: {pw: none, tag: v2}");
    assert_eq!(
        data_changes(&stack, "", ""),
        [r#"data.dsn "x-***" "x-NONE" secret"#, r#"data.tag "v1" "v2""#]
    );

    stack.run("apply").succeeds();
    run(&stack, "rollback app --dry-run", "")
        .succeeds()
        .prints(r#"-> "x-***" (secret)"#)
        .prints(r#""v2" -> "v1""#);
    run(&stack, "rollback app", "").succeeds();
    assert_eq!(data_changes(&stack, "", "")[0], r#"data.dsn "x-***" "x-NONE" secret"#);
}

#[test]
fn a_field_that_depends_on_no_secret_is_readable_whatever_its_name_or_text() {
    let stack = TestStack::new("secret-readable");
    let data = "pw: '{{ .Values.pw }}', tokenUrl: '{{ .Values.tag }}', image: 'postgres:{{ .Values.tag }}'";
    stack.chart("app", &[&settings("app", data)]).app("set: {pw: 'secret://PW', tag: '16'}");
    stack.run_with_secret("apply", "postgres").succeeds();
    stack.app("set: {pw: 'secret://PW', tag: '17'}");
    assert_eq!(
        data_changes(&stack, "", "17"),
        [
            r#"data.image "postgres:16" "postgres:17""#,
            r#"data.pw "***" "***" secret"#,
            r#"data.tokenUrl "16" "17""#
        ]
    );
}

#[test]
fn outputs_need_no_provider_to_tell_which_are_secret() {
    let stack = installed("secret-outputs");
    let outputs = run(&stack, "outputs --output json", "").succeeds().json();
    let expected = json!({"dsn": {"secret": true, "value": "***"}, "tag": {"secret": false, "value": "v1"}});
    assert_eq!(outputs["default/secret-outputs/app"], expected);
    stack.run("outputs --reveal").succeeds().prints("x-MARKER-LIVE-PA55");
}

#[test]
fn with_helms_revision_and_no_provider_every_output_is_masked() {
    let stack = TestStack::new("secret-helms");
    stack.chart("app", &[APP]).app(&format!("set: {{pw: 'secret://PW', tag: v1}}, {OUTPUTS}"));
    stack
        .helm(Helm::V4, &format!("install app ./app --create-namespace --set pw={SECRET},tag=v1"))
        .succeeds();
    let outputs = run(&stack, "outputs --output json", "").succeeds().json();
    assert_eq!(outputs["default/secret-helms/app"]["tag"]["secret"], true);

    // The revision stands, and the files tell what the repair would write.
    stack.patch("ConfigMap", "app", json!({"data": {"dsn": null}}));
    assert_eq!(data_changes(&stack, "", SECRET), [r#"!data.dsn null "x-***" secret"#]);
}

#[test]
fn a_value_that_becomes_a_secret_is_recorded_without_a_new_revision() {
    let stack = TestStack::new("secret-later");
    stack.chart("app", &[APP]).app(&format!("set: {{pw: {SECRET}, tag: v1}}")).run("apply").succeeds();
    stack.app("set: {pw: 'secret://PW', tag: v1}");
    assert_eq!(run(&stack, "apply --output json", SECRET).succeeds().outcomes(), "app unchanged 1");
    stack.app("set: {pw: none, tag: v1}");
    assert_eq!(data_changes(&stack, "", ""), [r#"data.dsn "x-***" "x-NONE" secret"#]);
}

#[test]
fn drift_and_conflicts_show_no_secret() {
    let stack = TestStack::new("secret-drift");
    let keyed = settings("keyed", "'{{ lower .Values.pw | trunc 6 }}': x");
    stack.chart("app", &[APP, &keyed]).app("set: {pw: 'secret://PW', tag: v1}");
    run(&stack, "apply", SECRET).succeeds();
    stack.put(&settings("app", "dsn: x-marker-by-hand, tag: v0"));
    stack.put(&settings("keyed", "marker: other"));
    assert_eq!(
        data_changes(&stack, "", SECRET),
        [r#"!data.dsn "x-***" "x-***" secret"#, r#"!data.tag "v0" "v1""#, r#"!data.*** "***" "***" secret"#]
    );
    stack.delete("ConfigMap", "app");
    run(&stack, "apply", SECRET).fails_with(&["conflict", ".data.***"]);
}

#[test]
fn an_object_that_passes_to_another_node_keeps_its_masks() {
    let stack = installed("secret-moved");
    stack.file("plain.yaml", settings("app", "dsn: none, tag: v2"));
    stack.nodes(&["name: plain, path: plain.yaml, apply: {takeOwnership: true}"]);
    let expected = [r#"data.dsn "x-***" "none" secret"#, r#"data.tag "v1" "v2""#];
    assert_eq!(data_changes(&stack, "--prune", ""), expected);
}

#[test]
fn a_secret_field_that_the_new_owner_does_not_set_is_not_shown_later() {
    let stack = installed("secret-adopted");
    stack.file("plain.yaml", settings("app", "tag: v2"));
    stack.nodes(&["name: plain, path: plain.yaml, apply: {takeOwnership: true}"]);
    run(&stack, "apply", "").succeeds();
    for data in ["tag: v3", "tag: v3, dsn: none"] {
        stack.file("plain.yaml", settings("app", data));
        assert!(
            data_changes(&stack, "", "").last().is_some_and(|line| line.contains(&data[data.len() - 2..]))
        );
        run(&stack, "apply --force-conflicts", "").succeeds();
    }
}

#[test]
fn an_object_that_has_outlived_its_record_shows_no_old_value() {
    let stack = TestStack::new("secret-kept");
    let kept = APP.replace("name: app", "name: app, annotations: {helm.sh/resource-policy: keep}");
    stack.chart("app", &[&kept]).app("set: {pw: 'secret://PW', tag: v1}");
    run(&stack, "apply", SECRET).succeeds();
    run(&stack, "delete --yes", SECRET).succeeds();
    stack.app("set: {pw: none, tag: v1}");
    assert_eq!(data_changes(&stack, "", ""), [r#"data.dsn "***" "x-NONE" secret"#]);
}

#[test]
fn a_failed_revision_keeps_its_masks_too() {
    let stack = TestStack::new("secret-failed");
    let refused = "{{ if .Values.fails }}{apiVersion: v1, kind: Service, metadata: {name: late,
        annotations: {helm.sh/hook: post-upgrade}}}{{ end }}";
    stack.chart("app", &[APP, refused]).app("set: {pw: none, tag: v1}").run("apply").succeeds();
    stack.app("set: {pw: 'secret://PW', tag: v1, fails: true}, apply: {atomic: false}");
    run(&stack, "apply", SECRET).fails_with(&["marked as failed"]);
    stack.app("set: {pw: none, tag: v1}");
    assert_eq!(data_changes(&stack, "", ""), [r#"data.dsn "x-***" "x-NONE" secret"#]);
}

#[test]
fn a_number_from_a_sops_file_is_masked_with_what_is_computed_from_it() {
    let stack = TestStack::new("secret-number");
    let data = "pin: '{{ .Values.pin }}', next: '{{ add1 .Values.pin }}', tag: v7";
    stack.chart("app", &[&settings("app", data)]).file("pin.yaml", "pin: 7").app("values: [pin.yaml]");
    let Some(key) = stack.encrypt("pin.yaml") else { return };
    let diff = stack.start(stack.command("diff --output json").env("SOPS_AGE_KEY", key)).finish().succeeds();
    let objects = diff.json()["nodes"][0]["objects"].take();
    let body = objects.as_array().unwrap().iter().find(|it| it["object"]["kind"] == "ConfigMap").unwrap();
    assert_eq!(body["body"]["data"], json!({"pin": "***", "next": "***", "tag": "v7"}));
}

#[test]
fn a_composition_keeps_the_masks_of_what_follows_a_nested_status() {
    let stack = TestStack::new("secret-nested");
    let inner = settings("inner", "dsn: '${schema.spec.pw.upperAscii()}'");
    stack.definition(
        "Inner",
        "spec: {pw: string}, status: {dsn: '${main.data.dsn}'}",
        &[&resource("main", &inner)],
    );
    let nested =
        "{apiVersion: kro.run/v1alpha1, kind: Inner, metadata: {name: it}, spec: {pw: '${schema.spec.pw}'}}";
    let outer = settings("outer", "dsn: '${db.status.dsn.substring(0, 6)}', tag: '${schema.spec.tag}'");
    stack.definition(
        "Outer",
        "spec: {pw: string, tag: string}",
        &[&resource("db", nested), &resource("main", &outer)],
    );
    let node = |spec: &str| {
        stack.nodes(&[&format!("name: app, definition: Outer.yaml, uses: [Inner.yaml], spec: {{{spec}}}")]);
    };
    node("pw: 'secret://PW', tag: v1");
    run(&stack, "diff --full", SECRET).succeeds().prints("tag: v1");
    run(&stack, "apply", SECRET).succeeds();

    node("pw: nothing, tag: v2");
    let expected =
        [r#"data.dsn "***" "NOTHING" secret"#, r#"data.dsn "***" "NOTHIN" secret"#, r#"data.tag "v1" "v2""#];
    assert_eq!(data_changes(&stack, "", ""), expected);
    stack.run("apply").succeeds();
    run(&stack, "rollback app --dry-run", "").succeeds().prints("v1");
    run(&stack, "rollback app", "").succeeds();
    assert_eq!(data_changes(&stack, "", ""), expected);
}

#[test]
fn what_a_chart_computes_from_a_secret_that_it_looks_up_stays_masked() {
    let stack = TestStack::new("secret-looked-up");
    stack.put("{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {it: marker}}");
    let read = r#"dsn: '{{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.it | b64dec | upper }}'"#;
    stack.chart("app", &[&settings("app", read)]).app("");
    run(&stack, "diff --full", "").succeeds();
    run(&stack, "apply", "").succeeds();
    stack.chart("app", &[&settings("app", "dsn: none")]);
    assert_eq!(data_changes(&stack, "", ""), [r#"data.dsn "***" "none" secret"#]);
}

#[test]
fn kros_instance_is_shown_without_a_secret_that_it_is_allowed() {
    let stack = TestStack::on(TestCluster::start(), "secret-instance");
    let Some(()) = install_crds(stack.cluster()) else { return };
    let main = settings("main", "pw: '${schema.spec.pw}'");
    stack.definition("App", "spec: {pw: string, tag: string}", &[&resource("main", &main)]);
    stack.nodes(&["name: app, definition: App.yaml, mode: kro, allowSecretsInSpec: true, spec: {pw: 'secret://PW', tag: k9}"]);
    let objects = run(&stack, "diff --output json", "k9").succeeds().json()["nodes"][0]["objects"].take();
    let instance = objects.as_array().unwrap().iter().find(|it| it["object"]["kind"] == "App").unwrap();
    assert_eq!(instance["body"]["spec"], json!({"pw": "***", "tag": "k9"}));
}

#[test]
fn a_new_order_of_a_list_shows_no_secret_name() {
    let stack = TestStack::new("secret-order");
    let service = |ports: [&str; 2]| {
        let ports = ports.join(", ");
        stack.chart(
            "app",
            &[&format!(
                "{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{ports: [{ports}]}}}}"
            )],
        );
    };
    let ports = ["{name: open, port: 80}", "{name: hidden, port: {{ add1 .Values.pw }} }"];
    service(ports);
    stack.app("set: {pw: 'secret://PW'}").run_with_secret("apply", "4710").succeeds();
    service([ports[1], ports[0]]);
    assert_eq!(
        run(&stack, "diff --output json", "4710").differences()[2..],
        [r#"spec.ports ["port=80,protocol=TCP","***"] ["***","port=80,protocol=TCP"] order"#]
    );
}

#[test]
fn an_output_is_secret_if_a_status_repeats_a_secret_field() {
    let stack = TestStack::new("secret-status");
    let object = "{apiVersion: secret-status.test/v1, kind: Echo, metadata: {name: it}, spec: '{{ upper .Values.pw }}'}";
    stack
        .chart("app", &[object])
        .file("app/crds/echo.yaml", crd("secret-status", "Echo", &["spec", "status"]));
    run(stack.app("set: {pw: 'secret://PW'}"), "apply", "marker").succeeds();
    stack.app(r#"outputs: {it: '${object("Echo", "it").status}'}"#);
    for (status, is_secret) in [("logged in as MARKER", true), ("logged out", false)] {
        stack.patch("Echo", "it", json!({"status": status}));
        let outputs = run(&stack, "outputs --output json", "").succeeds().json();
        assert_eq!(outputs["default/secret-status/app"]["it"]["secret"], is_secret);
    }
}

#[test]
fn only_a_new_revision_that_has_secrets_is_rendered_again() {
    let stack = TestStack::new("secret-renders");
    stack.chart("app", &[APP]).script("count", "echo >>renders; cat");
    let renders = |pw: &str| {
        stack
            .file("renders", "")
            .app(&format!("set: {{pw: '{pw}', tag: v1}}, apply: {{postRenderer: {{command: [./count]}}}}"));
        run(&stack, "apply", SECRET).succeeds();
        stack.read("renders").len()
    };
    // A post-renderer runs once even for a release that stands.
    assert_eq!(["none", "none", "secret://PW", "secret://PW"].map(renders), [1, 1, 5, 1]);
}
