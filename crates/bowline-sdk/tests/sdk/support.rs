use std::sync::Arc;

use bowline::Composition;
use bowline_compose::{
    BuiltinSchemas, Definition, Evaluation, Graph, Instance, Resolution, Schemas, compile,
};
use bowline_core::Limits;
use serde_json::{Value as Json, json};

pub fn definition<S, T>(composition: &Composition<S, T>) -> Definition {
    let text = composition.to_yaml().unwrap();
    Definition::parse_all("test.yaml", text.as_bytes(), &Limits::default()).unwrap().remove(0)
}

pub fn compiled<S, T>(composition: &Composition<S, T>, schemas: &dyn Schemas) -> Arc<Graph> {
    compile(&definition(composition), &(schemas, BuiltinSchemas)).unwrap().into()
}

/// An entry of `spec.resources`.
pub fn entry<S, T>(composition: &Composition<S, T>, id: &str) -> Json {
    let definition = definition(composition);
    definition.document()["spec"]["resources"][definition.position(id).expect(id)].clone()
}

pub fn ids<S, T>(composition: &Composition<S, T>) -> Vec<String> {
    definition(composition).resources().iter().map(|resource| resource.id().to_owned()).collect()
}

/// The objects and the status of the instance `demo`, on a cluster that stores objects as they are.
pub fn evaluate(graph: &Arc<Graph>, spec: Json) -> (Vec<Json>, Json) {
    let spec = graph.definition().spec().admit(&spec, None, &[]).unwrap();
    let instance = Instance { name: "demo".into(), namespace: "team".into(), spec, ..Instance::default() };
    let (mut evaluation, mut objects) = (Evaluation::new(graph.clone(), &instance), Vec::new());
    for &resource in graph.dag().order() {
        match evaluation.resolve(resource).unwrap() {
            Resolution::Apply(rendered) => {
                let live: Vec<Json> = rendered.into_iter().map(|it| it.object).collect();
                objects.extend(live.clone());
                evaluation.observe(resource, live, true);
            }
            Resolution::Skipped(_) => {}
            other => panic!("{other:?}"),
        }
    }
    let status = evaluation.status(&Json::Null, "2026-01-01T00:00:00Z");
    assert_eq!(status.errors, []);
    let mut status = status.value;
    status.as_object_mut().unwrap().retain(|key, _| key != "state" && key != "conditions");
    (objects, status)
}

pub fn run<S, T>(composition: &Composition<S, T>, spec: Json) -> (Vec<Json>, Json) {
    evaluate(&compiled(composition, &BuiltinSchemas), spec)
}

pub fn objects<S, T>(composition: &Composition<S, T>) -> Vec<Json> {
    run(composition, json!({})).0
}

pub fn refusal<S, T>(composition: Composition<S, T>) -> String {
    composition.to_yaml().unwrap_err().to_string()
}
