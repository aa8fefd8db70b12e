//! A stack's values are never deployed with a reference, a template or an encrypted file left as it is.

use crate::support::{Run, TestStack};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {all: {{ toJson .Values | quote }} }}";
const DEFINITION: &str = "
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: note}
spec:
  schema: {apiVersion: v1alpha1, kind: Note, spec: {text: string}}
  resources:
    - id: note
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: '${schema.spec.text}'}}
";
const REFERENCES: [&str; 3] = ["ref+vault://shop#/key", "user:ref+awsssm://key+", "Bearer secret://ci/TOKEN"];

/// Puts the text into each place that takes values, and calls `check` with where that is.
fn in_each_place(stack: &TestStack, text: &str, check: impl Fn(&str)) {
    stack.chart("app", &[SETTINGS]).file("note.yaml", DEFINITION);
    stack
        .file("values.yaml", format!("a: 1\n---\nb:\n  - c: 2\n    d: '{text}'\n"))
        .app("values: [values.yaml]");
    check("values.yaml:5:5");
    stack.app(&format!("inputs: {{b: [{{d: '{text}'}}]}}"));
    check("stack.yaml:4:");
    stack.app(&format!("set: {{b.d: '{text}'}}"));
    check("stack.yaml:4:");
    stack.stack(&format!(
        "compositions:\n- {{name: note, definition: ./note.yaml, spec: {{text: '{text}'}}}}"
    ));
    check("stack.yaml:4:");
}

#[test]
fn a_reference_that_would_stay_is_an_error_with_its_place() {
    let stack = TestStack::offline("unresolved");
    for text in ["Bearer secret://ci/TOKEN", "Bearer $(secret://ci/TOKEN"] {
        in_each_place(&stack, text, |place| {
            for command in ["validate", "template", "handoff flux --out ../flux"] {
                stack.run(command).fails_with(&[place, "put literal:// in front"]);
            }
        });
    }
}

#[test]
fn a_reference_in_a_secret_among_the_manifests_is_an_error() {
    let stack = TestStack::offline("in-manifests");
    stack.nodes(&["name: all, path: all.yaml"]);
    let object = |kind: &str, key: &str, text: &str| {
        format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: db}}, {key}: {{password: '{text}'}}}}")
    };
    for text in ["secret://ci/TOKEN"].into_iter().chain(REFERENCES) {
        let secret = object("Secret", "stringData", text);
        for document in [format!("{{apiVersion: v1, kind: List, items: [{secret}]}}"), secret] {
            stack
                .file("all.yaml", document)
                .run("validate")
                .fails_with(&["all.yaml:1", "`stringData.password`"]);
        }
        stack.file("all.yaml", object("ConfigMap", "data", text)).run("template").succeeds().prints(text);
    }
}

#[test]
fn escaped_text_arrives_as_it_is_written() {
    let stack = TestStack::offline("escaped");
    for text in [REFERENCES[0], REFERENCES[2], "secret://ci/TOKEN", "$(secret://ci/TOKEN)", "literal://twice"]
    {
        in_each_place(&stack, &format!("literal://{text}"), |_| {
            let run = stack.run("template").succeeds().prints(text);
            assert!(!run.stdout.contains(&format!("literal://{text}")), "{run}");

            std::fs::remove_dir_all(stack.path("../flux")).ok();
            stack.run("handoff flux --out ../flux").succeeds();
            let written = stack.shell(
                "for file in ../flux/*.yaml ../flux/*/*.yaml ../flux/*/*/*.yaml; do cat $file || true; done",
            );
            assert!(
                written.stdout.contains(text) && !written.stdout.contains(&format!("literal://{text}")),
                "{written}"
            );
        });
    }
}

#[test]
fn a_reference_beside_an_expression_is_found_with_no_cluster() {
    let stack = TestStack::offline("beside");
    let with_input = |text: &str| {
        let app = format!("name: app, chart: ./app, inputs: {{url: '{text}'}}");
        stack
            .chart("app", &[])
            .releases(&["name: db, chart: ./app, outputs: {host: db}", &app])
            .run("validate")
    };
    with_input("me:secret://ci/KEY@${outputs.db.host}").fails_with(&["`url` holds `secret://` inside"]);
    with_input(r#"${outputs.db.host == "db" ? "secret://ci/A" : "secret://ci/B"}"#).succeeds();
}

#[test]
fn a_template_of_helmfiles_is_refused_in_a_stack_and_read_as_by_helm_outside() {
    let stack = TestStack::offline("gotmpl");
    stack
        .chart("app", &[SETTINGS])
        .file("note.yaml.gotmpl", DEFINITION)
        .file("settings.yaml.gotmpl", SETTINGS);
    stack.file("values.yaml.gotmpl", "a: '{{ .Values.domain }}'\nb: ref+vault://key\n");
    for nodes in [
        "releases:\n- {name: app, chart: ./app, values: [values.yaml.gotmpl]}",
        "manifests:\n- {name: app, path: ./settings.yaml.gotmpl}",
        "compositions:\n- {name: app, definition: ./note.yaml.gotmpl}",
    ] {
        stack.stack(nodes).run("validate").fails_with(&["stack.yaml:4:", "is a template of Helmfile's"]);
    }
    stack
        .run("template x ./app -f values.yaml.gotmpl")
        .succeeds()
        .prints("{{ .Values.domain }}")
        .prints("ref+vault://key");
}

/// Encrypts the content under the name `written`, and has the release read it under the name `read`.
fn with_sops_file(
    written: &str,
    read: &str,
    content: &str,
) -> Option<(TestStack, impl Fn(&TestStack, &str) -> Run)> {
    let stack = TestStack::offline("sops-stores");
    let key = stack.chart("app", &[SETTINGS]).file(written, content).encrypt(written)?;
    std::fs::rename(stack.path(written), stack.path(read)).unwrap();
    stack.file("plain.yaml", "password: overridden").app(&format!("values: [plain.yaml, {read}]"));
    Some((stack, move |stack: &TestStack, arguments: &str| {
        stack.start(stack.command(arguments).env("SOPS_AGE_KEY", &key)).finish()
    }))
}

#[test]
fn a_sops_file_gives_its_values_whatever_store_and_name_it_has() {
    let password = r#"{\"password\":\"HUSH\"}"#;
    for (written, read, content, expected) in [
        ("a.yaml.enc", "a.yaml.enc", "password: HUSH\n", password),
        ("a.enc", "a.yaml", r#"{"password": "HUSH"}"#, password),
        ("a.yaml", "a.enc", "password: HUSH\n", password),
        ("a.env", "a", "password=HUSH\n", password),
        ("a.ini", "a.ini", "[db]\npassword = HUSH\n", password),
        ("a.json", "a.json", r#"{"data": "a: HUSH"}"#, r#"\"data\":\"a: HUSH\""#),
        ("a.json", "a.enc", r#"{"data": "HUSH"}"#, r#"\"data\":\"HUSH\""#),
    ] {
        let Some((stack, run)) = with_sops_file(written, read, content) else { return };
        run(&stack, "template").succeeds().prints(expected);
    }
}

#[test]
fn the_binary_store_is_withheld_key_by_key_and_never_quoted() {
    let Some((stack, run)) = with_sops_file("a.enc", "a.enc", "password: HUSH\n") else { return };
    run(&stack, "handoff flux --out ../flux").succeeds().prints("`password` (from a SOPS file)");

    for (content, words) in [
        ("key=HUSH\n", "must be a map"),
        ("a: 1\nb: [HUSH\n", "a.enc:"),
        ("a: 1\nb: HUSH secret://b\n", "a.enc:2:1"),
    ] {
        let Some((stack, run)) = with_sops_file("a.enc", "a.enc", content) else { return };
        let run = run(&stack, "validate").fails_with(&[words]);
        assert!(!run.to_string().contains("HUSH"), "{run}");
    }
}

#[test]
fn a_reference_in_a_longer_text_is_resolved_and_withheld_in_each_place() {
    let stack = TestStack::offline("embedded");
    for text in ["db://me:$(secret://PW)@host", "db://me:ref+envsubst://$PW+@host"] {
        in_each_place(&stack, text, |_| {
            stack.run_with_secret("template", "HUSH").succeeds().prints("db://me:HUSH@host");
            stack.run("validate").fails_with(&["cannot resolve", "PW is not set"]);

            std::fs::remove_dir_all(stack.path("../flux")).ok();
            stack.run_with_secret("handoff flux --out ../flux", "HUSH").succeeds().prints("PW)");
            let written = stack.shell(
                "for file in ../flux/*.yaml ../flux/*/*.yaml ../flux/*/*/*.yaml; do cat $file || true; done",
            );
            assert!(!written.stdout.contains("db://me"), "{written}");
        });
    }
}

#[test]
fn a_field_that_follows_from_such_a_reference_is_secret() {
    let stack = TestStack::new("embedded-fields");
    let reversed = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
        url: {{ upper .Values.url | quote }}, pin: {{ upper .Values.db.pin | quote }}, colour: {{ .Values.colour }} }}";
    stack
        .chart("app", &[reversed])
        .file("note.yaml", DEFINITION.replace("spec.text}", "spec.text.upperAscii()}"));
    let run = |arguments: &str, secret: &str, colour: &str| {
        stack.file("store.yaml", format!("db: {{pin: {secret}}}")).nodes(&[
            &format!("name: app, chart: ./app, inputs: {{url: 'a:$(secret://PW)', db: 'ref+file://store.yaml#/db', colour: {colour}}}"),
            "name: note, definition: ./note.yaml, spec: {text: 'a:ref+envsubst://$PW'}",
        ]);
        let run = stack.run_with_secret(arguments, secret).succeeds();
        assert!(!run.to_string().to_lowercase().contains("hush"), "{run}");
        run
    };
    run("apply", "hush1", "red");
    assert_eq!(stack.get("ConfigMap", "app")["data"]["pin"], "HUSH1");
    run("diff", "hush2", "blue")
        .prints("data.url")
        .prints("data.pin")
        .prints("data.text")
        .prints(r#""red" -> "blue""#);
    run("plan --bundle plan.tgz", "hush2", "blue");
    run("apply --from-bundle plan.tgz", "hush3", "blue");
    assert_eq!(stack.get("ConfigMap", "note")["data"]["text"], "A:HUSH3");

    stack.file("app/key.txt", "hush").app("set: {url: 'ref+file://app/key.txt', db.pin: a, colour: red}");
    stack.run("plan --bundle plan.tgz").fails_with(&["the file of a secret provider"]);
}

#[test]
fn outputs_cannot_bring_a_reference_into_a_text() {
    let stack = TestStack::new("computed-references");
    stack.chart("app", &[SETTINGS]).chart("db", &[]).file("key.txt", "HUSH");
    let apply = |first: &str, second: &str, input: &str| {
        let db = format!("name: db, chart: ./db, outputs: {{a: '{first}', b: '{second}'}}");
        stack.releases(&[&db, &format!("name: app, chart: ./app, inputs: {{text: '{input}'}}")]);
        stack.run_with_secret("apply", "HUSH")
    };
    for (first, second, input) in [
        ("ref+file://key.txt", "unused", "${outputs.db.a}"),
        ("x$(secret://PW)", "unused", "a${outputs.db.a}"),
        ("$(secret:", "//PW)", "${outputs.db.a}${outputs.db.b}"),
        ("$(secret://PW)", "unused", r#"${true ? outputs.db.a : "secret://OTHER"}"#),
    ] {
        apply(first, second, input).fails_with(&["outputs put a secret reference into `text`"]);
    }
    apply("key.txt", "unused", "ref+file://${outputs.db.a}").fails_with(&["cannot resolve `ref+file://${"]);
    apply("host", "unused", "me:$(secret://PW)@${outputs.db.a}").succeeds();
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["all"], r#"{"text":"me:HUSH@host"}"#);
}
