//! The API server, given the same schemas and specs, must decide as bowline does.

use std::thread;
use std::time::{Duration, Instant};

use bowline_compose::{BuiltinSchemas, SchemaSet, compile};
use serde_json::{Value, json};

use super::SERVER;
use crate::corpus::{accepted, corpus};
use crate::specs::{SCHEMA, changed_specs, deployed, new_specs, refused_by_the_server};
use crate::support::{check, listed, parse, rgd};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const APPS: &str = "/apis/kro.run/v1/namespaces/default/apps";
const STRICT_DRY_RUN: &str = "?dryRun=All&fieldValidation=Strict";

fn crd(kind: &str, schema: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.kro.run")},
        "spec": {
            "group": "kro.run",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn try_schema(schema: &Value) -> Result<Value, String> {
    SERVER.send("POST", &format!("{CRDS}{STRICT_DRY_RUN}"), &crd("Trial", schema))
}

#[test]
fn specs_are_defaulted_and_refused_as_by_the_server() {
    let graph = check(&rgd(SCHEMA, "")).unwrap();
    SERVER.send("POST", CRDS, &crd("App", &graph.to_openapi())).unwrap();
    let app = |metadata: &Value, spec: &Value| json!({"apiVersion": "kro.run/v1", "kind": "App", "metadata": metadata, "spec": spec});
    let deadline = Instant::now() + Duration::from_secs(60);
    let stored = loop {
        match SERVER.send("POST", APPS, &app(&json!({"name": "old"}), &deployed())) {
            Ok(stored) => break stored,
            Err(error) => assert!(Instant::now() < deadline, "{error}"),
        }
        thread::sleep(Duration::from_millis(50));
    };
    let compare = |spec: &Value, previous, reply: Result<Value, String>| {
        let ours = graph.definition().spec().admit(spec, previous, &[]);
        assert_eq!(
            ours.as_ref().ok(),
            reply.as_ref().ok().map(|it| &it["spec"]),
            "{spec}: {ours:?}, {reply:?}"
        );
    };
    for (spec, _) in new_specs() {
        let reply =
            SERVER.send("POST", &format!("{APPS}{STRICT_DRY_RUN}"), &app(&json!({"name": "new"}), &spec));
        compare(&spec, None, reply);
    }
    for (spec, _) in changed_specs() {
        let reply =
            SERVER.send("PUT", &format!("{APPS}/old{STRICT_DRY_RUN}"), &app(&stored["metadata"], &spec));
        compare(&spec, Some(&stored["spec"]), reply);
    }
}

#[test]
fn the_server_refuses_the_fields_that_are_refused_for_its_sake() {
    let around = |field| json!({"type": "object", "properties": {"a": field}});
    assert!(try_schema(&around(json!({"type": "string"}))).is_ok());
    for (text, field, _) in refused_by_the_server() {
        assert!(try_schema(&around(field)).is_err(), "{text}");
    }
}

#[test]
fn the_server_accepts_the_schema_of_every_definition_in_the_corpus() {
    let Some(corpus) = corpus() else { return };
    for (folder, definition) in accepted(&corpus) {
        let schema = compile(&definition, &BuiltinSchemas).unwrap().to_openapi();
        try_schema(&schema).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    }
}

#[test]
fn templates_are_checked_against_the_servers_documents() {
    let mut schemas = SchemaSet::new();
    schemas.add_openapi(SERVER.get(&SchemaSet::openapi_path("apps/v1")));
    let resources = "
- id: web
  template:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: a}
    spec: {template: {spec: {containers: [{imag: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]}}}";
    let errors = compile(&parse(&rgd("", resources)).unwrap(), &schemas).unwrap_err();
    let expected =
        "app.yaml:14:48: `web.spec.template.spec.containers[]` has no field `imag` [did you mean `image`?]";
    assert_eq!(listed(&errors), expected);
}
