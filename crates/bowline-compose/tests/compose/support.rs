//! Short ways to write a definition, and a stand-in for the driver.

use std::sync::Arc;

use bowline_compose::{
    BuiltinSchemas, Definition, Evaluation, Graph, Instance, Rendered, Resolution, compile,
};
use bowline_core::{Diagnostic, Limits};
use serde_json::{Value, json};

/// A definition of `kind`. The lines of `schema` start on line 8, and follow `kind` at its indentation.
pub fn rgd_of(kind: &str, schema: &str, resources: &str) -> String {
    let indent = |text: &str| -> String {
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let margin = lines.first().map_or(0, |line| line.len() - line.trim_start().len());
        lines.iter().map(|line| format!("    {}\n", &line[margin..])).collect()
    };
    format!(
        "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {{name: app}}\nspec:\n  schema:\n    \
         apiVersion: v1\n    kind: {kind}\n{}  resources:\n{}",
        indent(schema),
        indent(resources),
    )
}

pub fn rgd(schema: &str, resources: &str) -> String {
    rgd_of("App", schema, resources)
}

pub fn parse(text: &str) -> Result<Definition, Vec<Diagnostic>> {
    Definition::parse_all("app.yaml", text.as_bytes(), &Limits::default()).map(|mut all| all.remove(0))
}

pub fn check(text: &str) -> Result<Graph, Vec<Diagnostic>> {
    compile(&parse(text)?, &BuiltinSchemas)
}

pub fn graph(schema: &str, resources: &str) -> Arc<Graph> {
    check(&rgd(schema, resources)).unwrap_or_else(|errors| panic!("{}", listed(&errors))).into()
}

/// One line for each, with its hint in brackets.
pub fn listed(problems: &[Diagnostic]) -> String {
    let line = |problem: &Diagnostic| match &problem.hint {
        Some(hint) => format!("{problem} [{hint}]"),
        None => problem.to_string(),
    };
    problems.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// What a user is told of a definition that is refused.
pub fn refusal(text: &str) -> String {
    check(text).map_or_else(|errors| listed(&errors), |_| "accepted".to_owned())
}

/// Fails with every text that lacks what is expected of it.
#[track_caller]
pub fn assert_all_say<'a>(cases: impl IntoIterator<Item = (String, &'a str)>) {
    let wrong = cases.into_iter().filter(|(said, expected)| !said.contains(expected));
    let wrong: Vec<String> =
        wrong.map(|(said, expected)| format!("expected: {expected}\n    said: {said}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n\n"));
}

/// The instance `shop` in the namespace `prod`, not yet stored.
pub fn instance(graph: &Graph, spec: Value) -> Instance {
    let spec = graph.definition().spec().admit(&spec, None, &[]).unwrap();
    Instance { name: "shop".into(), namespace: "prod".into(), spec, ..Instance::default() }
}

pub struct Run(pub Evaluation);

impl Run {
    pub fn new(graph: &Arc<Graph>, spec: Value) -> Self {
        let mut instance = instance(graph, spec);
        instance.metadata.extend([("uid".to_owned(), json!("u-1")), ("generation".to_owned(), json!(3))]);
        Self(Evaluation::new(Arc::clone(graph), &instance))
    }

    pub fn position(&self, id: &str) -> usize {
        self.0.graph().definition().position(id).unwrap()
    }

    pub fn resolve(&mut self, id: &str) -> Result<Resolution, Diagnostic> {
        self.0.resolve(self.position(id))
    }

    #[track_caller]
    pub fn render(&mut self, id: &str) -> Vec<Rendered> {
        match self.resolve(id) {
            Ok(Resolution::Apply(objects)) => objects,
            other => panic!("`{id}` is not to be applied: {other:?}"),
        }
    }

    /// Renders a resource, and observes its objects as they are, and as ready.
    #[track_caller]
    pub fn apply(&mut self, id: &str) -> Vec<Value> {
        let objects: Vec<Value> = self.render(id).into_iter().map(|rendered| rendered.object).collect();
        self.0.observe(self.position(id), objects.clone(), true);
        objects
    }

    pub fn observe(&mut self, id: &str, object: Value, ready: bool) {
        self.0.observe(self.position(id), vec![object], ready);
    }

    /// Why a resource is not applied.
    pub fn obstacle(&mut self, id: &str) -> String {
        match self.resolve(id) {
            Ok(Resolution::Pending(pending)) => format!("pending: {}", Diagnostic::from(pending)),
            Ok(other) => format!("{other:?}"),
            Err(error) => format!("error: {error}"),
        }
    }
}

pub fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
