//! What was computed from a secret shows in no error, event or reason for an edge.

use crate::support::definitions::resource;
use crate::support::{Run, TestStack};

const SECRET: &str = "Marker-pa55word";
/// Found in the secret, and in what the tests' templates make of it.
const TRACES: [&str; 4] = ["arker", "ARKER", "pa55", "JVQXE23F"];

fn run(stack: &TestStack, arguments: &str, secret: &str) -> Run {
    let run = stack.run_with_secret(arguments, secret);
    assert!(!TRACES.iter().any(|trace| run.to_string().contains(trace)), "{run}");
    run
}

fn failure_of(template: &str) -> Run {
    let stack = TestStack::offline("secret-errors");
    stack.chart("app", &[template]).app("set: {pw: 'secret://PW', tag: v1.2}");
    run(&stack, "validate", SECRET)
}

#[test]
fn a_failed_render_keeps_the_words_that_do_not_follow_the_secret() {
    failure_of(
        r#"{{ fail (printf "bad %s of %d for %s" (b32enc .Values.pw) (len .Values.pw) .Values.tag) }}"#,
    )
    .fails_with(&["bad *** of *** for v1.2", "all.yaml:1"]);
    failure_of(r#"{{ if hasPrefix "Mark" .Values.pw }}{{ fail (cat "no such login as" (upper .Values.pw)) }}{{ end }}"#)
        .fails_with(&["no such login as ***"]);
    failure_of("kind: ConfigMap\nkey: {{ upper .Values.pw }}: x")
        .fails_with(&["is not a valid YAML object", "output line 1: kind: ConfigMap"]);
    failure_of("{{ include (lower .Values.pw) . }}").fails_with(&["there is no template ***"]);
    failure_of(r#"{{ tpl (cat (upper .Values.pw) "{{ nope }}") . }}"#).fails_with(&["nope"]);
}

#[test]
fn an_error_that_has_nothing_to_do_with_the_secret_is_whole() {
    let run = failure_of("{{ .Values.absent.field }}").fails_with(&["`.Values.absent` is not set"]);
    assert!(!run.to_string().contains("***"), "{run}");
}

#[test]
fn a_refusal_by_the_server_quotes_no_secret_however_short_or_transformed() {
    let stack = TestStack::new("secret-refusals");
    stack.app("set: {pw: 'secret://PW'}, apply: {atomic: false}");
    for (secret, expression, value) in [
        (SECRET, r#"{{ upper .Values.pw }}!"#, "PA55"),
        (SECRET, r#"{{ substr 1 3 .Values.pw }}!"#, "ar!"),
        ("q!", "{{ .Values.pw }}", "q!"),
    ] {
        let labels = format!("labels: {{login: '{expression}' }}");
        stack.chart(
            "app",
            &[&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app, {labels} }} }}")],
        );
        let refused = run(&stack, "apply --output json", secret).fails_with(&["Invalid value"]);
        for shown in [refused, stack.run("history app").succeeds()] {
            assert!(!shown.to_string().contains(value), "{shown}");
        }
    }
}

#[test]
fn a_name_that_is_made_from_a_secret_is_in_no_event_and_no_plan() {
    let stack = TestStack::new("secret-names");
    let name = "login-{{ .Values.pw | lower | trunc 6 }}";
    stack.chart("db", &[&format!("apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {name}")]);
    stack.chart(
        "app",
        &[&format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: app}}
spec:\n  serviceAccountName: {name}\n  containers: [{{name: app, image: example.com/app}}]"
        )],
    );
    stack.releases(&[
        "name: db, chart: ./db, set: {pw: 'secret://PW'}",
        "name: app, chart: ./app, set: {pw: 'secret://PW'}",
    ]);
    run(&stack, "plan --output json", SECRET).succeeds().prints("***");
    for arguments in ["graph", "explain app", "apply --output json"] {
        run(&stack, arguments, SECRET).succeeds();
    }
    assert!(stack.has("ServiceAccount", "login-marker"));
}

#[test]
fn kro_mode_refuses_a_secret_in_the_spec_unless_the_node_allows_it() {
    let stack = TestStack::offline("secret-kro");
    let settings =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {pw: '${schema.spec.pw}'}}";
    stack.definition("App", "spec: {pw: string}", &[&resource("main", settings)]);
    let validate = |keys: &str| {
        stack.nodes(&[&format!("name: app, definition: App.yaml, spec: {{pw: 'secret://PW'}}, {keys}")]);
        run(&stack, "validate", SECRET)
    };
    validate("mode: kro").fails_with(&["`spec.pw` is secret", "stack.yaml:", "allowSecretsInSpec: true"]);
    validate("mode: kro, allowSecretsInSpec: true").succeeds();
    validate("mode: direct").succeeds();
}
