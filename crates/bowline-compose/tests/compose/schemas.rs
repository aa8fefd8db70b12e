//! Schemas from CRDs and from other definitions.

use std::sync::Arc;

use bowline_compose::{BuiltinSchemas, Evaluation, Graph, Instance, compile_all};
use serde_json::{Value, json};

use crate::support::{Run, assert_all_say, graph, listed, parse, refusal, rgd, rgd_of};

fn database() -> String {
    rgd_of(
        "Database",
        "spec: {size: integer | default=1}\nstatus: {host: '${service.spec.clusterIP}', size: '${schema.spec.size}'}",
        "- {id: service, template: {apiVersion: v1, kind: Service, metadata: {name: '${schema.metadata.name}'}}}",
    )
}

fn user(kind: &str, spec: &str, status: &str) -> String {
    let resources = format!(
        "- {{id: db, template: {{apiVersion: kro.run/v1, kind: {kind}, metadata: {{name: db}}, spec: {spec}}}}}"
    );
    rgd(&format!("status: {status}"), &resources)
}

fn together(texts: &[String]) -> Result<Vec<Arc<Graph>>, String> {
    let definitions: Vec<_> = texts.iter().map(|text| parse(text).unwrap()).collect();
    compile_all(&definitions, &BuiltinSchemas).map_err(|errors| listed(&errors))
}

#[test]
fn a_definition_is_checked_against_the_kinds_of_others() {
    let said = |spec, status| together(&[user("Database", spec, status), database()]).unwrap_err();
    let rival = database().replace("default=1", "default=2");
    assert_all_say([
        (said("{sise: 1}", "{}"), "did you mean `size`?"),
        (said("{}", "{a: '${db.status.hots}'}"), "did you mean `host`?"),
        (said("{}", "{a: 'n${db.status.size}'}"), "and this is int"),
        (together(&[user("App", "{}", "{}")]).unwrap_err(), "in a cycle: App -> App"),
        (
            together(&[user("Database", "{}", "{}"), database(), rival.clone()]).unwrap_err(),
            "is already defined",
        ),
    ]);
    let graphs = together(&[database(), rival, database()]).unwrap();
    assert!(Arc::ptr_eq(&graphs[0], &graphs[2]) && !Arc::ptr_eq(&graphs[0], &graphs[1]));
    let reads_its_own_kind =
        "- {id: peer, externalRef: {apiVersion: kro.run/v1, kind: App, metadata: {name: a}}}";
    assert!(together(&[rgd("", reads_its_own_kind)]).is_ok());
}

#[test]
fn a_nested_instance_hands_its_status_to_its_parent() {
    let graphs = together(&[
        user("Database", "{}", "{url: '${db.status.host}:${string(db.status.size)}'}"),
        database(),
    ])
    .unwrap();
    assert!(graphs[0].warnings().is_empty());
    let mut parent = Run::new(&graphs[0], json!({}));
    let mut rendered = parent.render("db").remove(0);
    let mut nested = Instance::nested(&rendered);
    nested.spec = graphs[1].definition().spec().admit(&nested.spec, None, &[]).unwrap();
    let mut child = Run(Evaluation::new(Arc::clone(&graphs[1]), &nested));
    assert_eq!(child.render("service")[0].reference.to_string(), "Service prod/db");
    child.observe("service", json!({"spec": {"clusterIP": "10.0.0.1"}}), true);
    rendered.object["status"] = child.0.status(&Value::Null, "").value;
    parent.observe("db", rendered.object, true);
    assert_eq!(parent.0.status(&Value::Null, "").value["url"], "10.0.0.1:1");
}

#[test]
fn a_definition_may_install_a_crd_and_use_it() {
    let resources = "
- id: crd
  template:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Cluster
      names: {kind: Widget, plural: widgets}
      versions:
        - {name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
- {id: widget, template: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, size: 1}}";
    assert_eq!(graph("", resources).is_namespaced(1), Some(false));
    assert_all_say([(
        refusal(&rgd("", &resources.replace("size: 1", "size: big"))),
        "`size` must be an integer",
    )]);
}

#[test]
fn the_status_of_a_recursive_type_is_cut_off() {
    let resources = "- {id: crd, externalRef: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}}";
    let schema = graph("status: {whole: '${crd.spec}'}", resources).to_openapi();
    assert_eq!(
        schema["properties"]["status"]["properties"]["whole"]["properties"]["group"],
        json!({"type": "string"})
    );
}
