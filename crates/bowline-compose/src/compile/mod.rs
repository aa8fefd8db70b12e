//! From a definition and the schemas of its kinds to a graph.

mod chain;
mod check;
mod error;
mod scope;
mod status;

use bowline_cel::Type;
use bowline_core::{Cycle, Dag, Diagnostic};
use serde_json::{Value as Json, json};

pub use self::chain::compile_all;
use self::check::Checker;
use self::error::Error;
use crate::definition::INSTANCE;
use crate::problems::{Problems, cycle_path};
use crate::schemas::metadata_type;
use crate::template::Expression;
use crate::{Definition, FieldPath, KindSchema, Resource, SchemaSet, Schemas};

/// A definition that is checked and ordered. A resource is its index in [`Definition::resources`].
#[derive(Debug)]
pub struct Graph {
    definition: Definition,
    dag: Dag,
    pub(crate) nodes: Vec<Node>,
    pub(crate) instance_type: Type,
    status_schema: Json,
    warnings: Vec<Diagnostic>,
}

/// What the schemas add to a resource.
#[derive(Debug)]
pub(crate) struct Node {
    /// The type of one of its objects.
    pub object: Type,
    /// The type of its id in expressions.
    pub variable: Type,
    pub iterators: Vec<Type>,
    pub namespaced: Option<bool>,
    origin: Option<&'static str>,
}

impl Graph {
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Which resources refer to which, and their order.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    /// Whether a resource's kind has namespaces. `None` if its schema was not found.
    pub fn is_namespaced(&self, resource: usize) -> Option<bool> {
        self.nodes[resource].namespaced
    }

    /// Those of the definition too.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The schema of an instance, as in a CRD.
    pub fn to_openapi(&self) -> Json {
        let mut schema = json!({
            "type": "object",
            "properties": {
                "apiVersion": {"type": "string"},
                "kind": {"type": "string"},
                "metadata": {"type": "object"},
            },
        });
        schema["properties"]["spec"] = self.definition.spec().to_openapi();
        schema["properties"]["status"] = self.status_schema.clone();
        schema
    }
}

/// Checks templates and expressions against the schemas, and orders the resources.
///
/// A kind with no known schema gives a warning. CRDs among the definition's own resources count as known.
pub fn compile(definition: &Definition, schemas: &dyn Schemas) -> Result<Graph, Vec<Diagnostic>> {
    let mut problems = Problems::default();
    let schemas = (own_crds(definition), schemas);
    let mut nodes: Vec<Node> =
        definition.resources().iter().map(|it| node(it, &schemas, &mut problems)).collect();
    let dag = order(definition, &mut problems);
    let instance_type = instance_type(definition);
    let mut checker = Checker::new(definition, &instance_type, &nodes, &mut problems);
    for (resource, node) in definition.resources().iter().zip(&mut nodes) {
        scope::check(definition, resource, node, checker.problems);
        node.iterators = checker.resource(resource, node);
    }
    let status_schema = status::check(definition, &mut checker);
    let warnings = [definition.warnings(), &problems.finish()?].concat();
    Ok(Graph { definition: definition.clone(), dag, nodes, instance_type, status_schema, warnings })
}

fn own_crds(definition: &Definition) -> SchemaSet {
    let mut crds = SchemaSet::new();
    let resources = FieldPath::from_keys(["spec", "resources"]);
    for (position, _) in definition.resources().iter().enumerate().filter(|(_, resource)| resource.is_crd()) {
        if let Some(crd) = resources.index(position).key("template").find(definition.document()) {
            crds.add_crd(crd);
        }
    }
    crds
}

fn node(resource: &Resource, schemas: &dyn Schemas, problems: &mut Problems) -> Node {
    let schema = schemas.find(resource.api_version(), resource.kind());
    if schema.is_none() {
        let (api_version, kind) = (resource.api_version().to_owned(), resource.kind().to_owned());
        problems.warn(&resource.body_place.field("kind"), Error::UnknownKind { api_version, kind });
    }
    let (namespaced, origin) =
        (schema.as_ref().map(KindSchema::is_namespaced), schema.as_ref().and_then(KindSchema::origin));
    let object = schema.unwrap_or_else(KindSchema::open).to_type(resource.id());
    let variable = if resource.role().is_list() { Type::list(object.clone()) } else { object.clone() };
    Node { object, variable, iterators: Vec::new(), namespaced, origin }
}

/// The resources that an expression refers to.
pub(crate) fn referred<'a>(
    definition: &'a Definition,
    expression: &'a Expression,
) -> impl Iterator<Item = usize> {
    expression.references.iter().filter_map(|reference| definition.position(&reference.variable))
}

fn order(definition: &Definition, problems: &mut Problems) -> Dag {
    let resources = definition.resources();
    let needs = |resource: &Resource| resource.inputs().flat_map(|it| referred(definition, it)).collect();
    Dag::new(resources.iter().map(needs).collect()).unwrap_or_else(|Cycle(cycle)| {
        let (first, next) = (&resources[cycle[0]], resources[cycle[1 % cycle.len()]].id());
        let reference = first.inputs().find_map(|expression| {
            let reference = expression.references.iter().find(|reference| reference.variable == next)?;
            Some(expression.place.byte(reference.offset))
        });
        let path = cycle_path(cycle.iter().map(|&position| resources[position].id()));
        problems.error(reference.as_ref().unwrap_or(&first.place), Error::Cycle(path));
        Dag::default()
    })
}

fn instance_type(definition: &Definition) -> Type {
    let fields = [
        ("apiVersion", Type::String),
        ("kind", Type::String),
        ("metadata", metadata_type("schema.metadata", definition.is_namespaced())),
        ("spec", definition.spec().to_type("schema.spec")),
    ];
    Type::object(INSTANCE, fields.map(|(name, field)| (name.to_owned(), field)))
}
