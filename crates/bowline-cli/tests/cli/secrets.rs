//! Secret values reach the cluster, and nothing else.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::TestStack;

const MARKER: &str = "m4rker-Of/the+secret";

const TEMPLATES: [&str; 3] = [
    "{apiVersion: v1, kind: Secret, metadata: {name: app}, data: {token: {{ b64enc .Values.token }} }}",
    "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: a, image: example.com/a,
      env: [{name: TOKEN, value: {{ quote .Values.token }} }]}]}}",
    r#"{{- $token := .Values.token }}{{ $mode := .Values.mode | default "" }}
{{- if eq $mode "fail" }}{{ fail (printf "bad token %s or %s" $token (b64enc $token)) }}{{ end }}
{{- if eq $mode "yaml" }}
token: {{ $token }}: [{{ b64enc $token }}
{{- else if eq $mode "refused" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app, labels: {token: {{ quote $token }} }}}
{{- end }}"#,
];

fn assert_clean(place: &str, text: &str) {
    assert!(!text.contains(MARKER) && !text.contains(&BASE64_STANDARD.encode(MARKER)), "{place}:\n{text}");
}

fn assert_files_clean(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            assert_files_clean(&path);
        } else if kind.is_file() {
            assert_clean(&path.display().to_string(), &String::from_utf8_lossy(&fs::read(&path).unwrap()));
        }
    }
}

#[test]
fn a_marker_secret_shows_in_no_output_and_no_file() {
    let stack = TestStack::new("marker");
    stack.chart("app", &TEMPLATES).file("app/templates/NOTES.txt", "Log in with {{ .Values.token }}");
    stack.file(".bowline.yaml", "secrets: {providers: {ci: {type: env}}}");
    let run = |arguments: &str| {
        let run = stack.start(stack.command(arguments).env("TOKEN", MARKER)).finish();
        assert_clean(arguments, &(run.stdout.clone() + &run.stderr));
        run
    };
    // Without a hook to hold back, an invalid object is tried, and its refusal is recorded.
    let stages = [("good", "pre"), ("fail", "pre"), ("yaml", "pre"), ("refused", "pre"), ("refused", "post")];
    for (mode, stage) in stages {
        stack.releases(&[&format!(
            "name: app, chart: ./app, set: {{token: 'secret://ci/TOKEN', mode: {mode}}},
             hooks: {{{stage}Apply: [{{type: script, script: {{command: [sh, -c, 'echo $TOKEN']}}}}]}}"
        )]);
        for arguments in ["apply --log-level debug", "apply --reapply --output json"] {
            let run = run(arguments).prints("***");
            assert_eq!(run.code, Some(i32::from(mode != "good")), "{run}");
        }
        for arguments in
            ["plan", "plan -o json", "graph", "explain app", "explain app -o json", "history app"]
        {
            run(arguments);
        }
    }
    run("history app -o json").succeeds().prints("***");
    assert_eq!(stack.get("Secret", "app")["data"]["token"], BASE64_STANDARD.encode(MARKER));
    assert_files_clean(&stack.path(".."));
}

#[test]
fn the_file_and_command_providers_fill_in_values() {
    let stack = TestStack::new("providers").with_workloads();
    stack.file("local.yaml", "db: {password: from-a-file}").file(
        ".bowline.yaml",
        "secrets: {defaultProvider: run, providers: {local: {type: file, path: local.yaml}, run: {type: command, command: [echo]}}}",
    );
    stack.releases(&[
        "name: a, chart: ./settings, set: {value: 'secret://local/db/password'}",
        "name: b, chart: ./settings, set: {value: 'secret://from-a-command'}",
    ]);
    stack.run("apply").succeeds();
    let values = ["a", "b"].map(|name| stack.get("ConfigMap", name)["data"]["value"].clone());
    assert_eq!(values, ["from-a-file", "from-a-command"]);
    stack.edit("stack.yaml", "db/password", "db/absent").run("apply").fails_with(&["db/absent"]);
}

#[test]
fn a_sops_file_is_decrypted_and_masked() {
    let stack = TestStack::new("sops");
    stack.chart("app", &TEMPLATES).file("values.yaml", format!("token: {MARKER}\n"));
    let Some(key) = stack.encrypt("values.yaml") else { return };
    let apply = |mode: &str| {
        stack.releases(&[&format!("name: app, chart: ./app, values: [values.yaml], set: {{mode: {mode}}}")]);
        stack.start(stack.command("apply").env("SOPS_AGE_KEY", &key)).finish()
    };
    apply("good").succeeds();
    assert_eq!(stack.get("Secret", "app")["data"]["token"], BASE64_STANDARD.encode(MARKER));
    apply("fail").fails_with(&["bad token *** or ***"]);
    assert_files_clean(&stack.path(".."));
}

#[test]
fn the_value_of_a_charts_secret_is_not_quoted_when_the_server_refuses_it() {
    const VALUE: &str = "90817263544536";
    let stack = TestStack::new("refused-secret");
    let secret =
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: app}}\nstringData: {{pin: {VALUE}}}");
    stack.chart("app", &[&secret]).app("apply: {atomic: false}");
    for run in
        [stack.run_json("apply").fails_with(&["stringData.pin"]), stack.run_json("history app").succeeds()]
    {
        assert!(!run.to_string().contains(VALUE), "{run}");
    }
}
