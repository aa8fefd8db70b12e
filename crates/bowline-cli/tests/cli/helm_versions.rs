//! Where the versions of Helm differ among themselves.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use crate::support::{Helm, TestStack};

/// Rewrites the manifest in the first record of `app`.
fn edit_manifest(stack: &TestStack, edit: impl Fn(&str) -> String) {
    const RECORD: &str = "sh.helm.release.v1.app.v1";
    let stored =
        BASE64_STANDARD.decode(stack.get("Secret", RECORD)["data"]["release"].as_str().unwrap()).unwrap();
    let mut release: Value =
        serde_json::from_reader(GzDecoder::new(&BASE64_STANDARD.decode(stored).unwrap()[..])).unwrap();
    release["manifest"] = edit(release["manifest"].as_str().unwrap()).into();
    let mut packed = Vec::new();
    GzEncoder::new(release.to_string().as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
    stack.patch(
        "Secret",
        RECORD,
        json!({"data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed))}}),
    );
}

#[test]
fn a_record_that_keeps_the_blank_lines_after_a_document_is_taken_over() {
    let stack = TestStack::new("blank-lines");
    let map = |name: &str, value: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  text: {value}\n\n")
    };
    stack.chart(
        "app",
        &[&map("plain", "a"), &map("clipped", "|\n    b"), &map("kept", "|+\n    c"), &map("last", "d")],
    );
    stack.helm(Helm::V4, "install app ./app --create-namespace").succeeds();
    // The record and the object as Helm 4.2.4 writes them.
    edit_manifest(&stack, |manifest| manifest.replace("\n---", "\n\n\n---"));
    let config_maps = stack.cluster().resource("ConfigMap");
    let kept = config_maps.reference(Some(&stack.name), "kept");
    let text = json!({"data": {"text": "c\n\n\n"}});
    stack
        .cluster()
        .with_client(async |client| client.merge_as("helm", &config_maps, &kept, &text).await)
        .unwrap();

    stack.app("").run("diff --detailed-exitcode").succeeds();
    stack.applies("", "app unchanged 1");
    stack.is_left_alone();
    assert_eq!(stack.get("ConfigMap", "kept")["data"], text["data"]);
}

#[test]
fn validate_and_diff_name_each_null_that_only_helm_3_obeys() {
    let stack = TestStack::new("parent-null");
    let shown = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shown}\ndata: {values: {{ toJson .Values | quote }} }";
    stack.chart("app", &[]).file(
        "app/values.yaml",
        "sub: {port: null, probe: {path: null}, unknown: null}\nglobal: {zone: null}\nown: null",
    );
    stack
        .file("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}")
        .file("app/charts/sub/templates/a.yaml", shown);
    stack.file("app/charts/sub/values.yaml", "{port: 80, probe: {path: /, period: 5}, global: {zone: a}}");
    let named = |command: &str| {
        let run = stack.run(command).succeeds().to_string();
        let keys = run.split("the null at `").skip(1).map(|rest| rest.split('`').next().unwrap().to_owned());
        keys.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
    };
    let keeps_port = |helm| stack.helm(helm, "template app ./app").succeeds().stdout.contains("port");
    assert_eq!([Helm::V3, Helm::V4].map(keeps_port), [false, true]);

    stack.app("");
    assert_eq!(["validate", "diff"].map(named), ["global.zone sub.port sub.probe.path"; 2]);
    stack.applies("", "app installed 1");
    assert_eq!(named("diff"), "global.zone sub.port sub.probe.path");

    // As the hints say, or with a value of the user's own.
    stack
        .file("own.yaml", "{sub: {port: null, probe: {path: /ok}, global: {zone: null}}}")
        .app("values: [own.yaml]");
    assert_eq!(named("validate"), "");
    assert!(!stack.run("template").succeeds().stdout.contains("zone"));
}
