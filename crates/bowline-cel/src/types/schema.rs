//! Types from OpenAPI and CRD schemas.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value as Json;

use super::{ListKind, Object, Type};
use crate::budget::descend;

/// Gives the schema that a `$ref` names, such as `#/components/schemas/io.k8s.api.core.v1.PodSpec`.
pub type Resolver = Arc<dyn Fn(&str) -> Option<Json> + Send + Sync>;

/// A chain of more references than this with no object in it is taken for a circle.
const MAX_HOPS: usize = 16;

impl Type {
    /// The type of values that follow a schema without references. Messages call it `name`.
    pub fn from_schema(name: &str, schema: &Json) -> Self {
        Self::from_schema_with(name, schema, Arc::new(|_| None))
    }

    /// Like [`Type::from_schema`], following each `$ref` when a field that needs it is first used.
    /// A reference that `resolver` does not know is `Dyn`.
    pub fn from_schema_with(name: &str, schema: &Json, resolver: Resolver) -> Self {
        Place { name: name.to_owned(), origin: name.to_owned(), resolver }.shape(schema).resolve(0)
    }
}

pub(super) struct Field {
    shape: Shape,
    resolved: OnceLock<Type>,
}

impl Field {
    fn new(shape: Shape) -> Self {
        Self { shape, resolved: OnceLock::new() }
    }

    pub fn known(known: Type) -> Self {
        Self::new(Shape::Known(known))
    }

    pub fn resolve(&self) -> Type {
        self.resolved.get_or_init(|| self.shape.resolve(0)).clone()
    }
}

/// A type that may still have a reference in it.
enum Shape {
    Known(Type),
    List(Box<Shape>, ListKind),
    Map(Box<Shape>),
    /// The place's origin is the reference.
    Reference(Place),
}

impl Shape {
    fn resolve(&self, hops: usize) -> Type {
        descend(|| match self {
            Self::Known(known) => known.clone(),
            Self::List(item, kind) => Type::List(item.resolve(hops).into(), kind.clone()),
            Self::Map(value) => Type::map(Type::String, value.resolve(hops)),
            Self::Reference(place) => (place.resolver)(&place.origin)
                .filter(|_| hops < MAX_HOPS)
                .map_or(Type::Dyn, |schema| place.shape(&schema).resolve(hops + 1)),
        })
    }
}

#[derive(Clone)]
struct Place {
    name: String,
    origin: String,
    resolver: Resolver,
}

impl Place {
    fn below(&self, step: &str, schema: &Json) -> Shape {
        let (name, origin) = (format!("{}{step}", self.name), format!("{}{step}", self.origin));
        descend(|| Self { name, origin, resolver: self.resolver.clone() }.shape(schema))
    }

    fn shape(&self, schema: &Json) -> Shape {
        // OpenAPI wraps a reference in `allOf` to give it a description or a default.
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            return Shape::Reference(Self { origin: reference.to_owned(), ..self.clone() });
        }
        let values = &schema["additionalProperties"];
        Shape::Known(match (schema["type"].as_str(), schema["format"].as_str()) {
            _ if schema["x-kubernetes-int-or-string"] == true => Type::Dyn,
            (Some("array"), _) => {
                return Shape::List(self.below("[]", &schema["items"]).into(), list_kind(schema));
            }
            (Some("object"), _) if values.is_object() => return Shape::Map(self.below("[]", values).into()),
            (Some("object"), _) => self.object(schema),
            (Some("boolean"), _) => Type::Bool,
            (Some("integer"), _) => Type::Int,
            (Some("number"), _) => Type::Double,
            (Some("string"), Some("byte")) => Type::Bytes,
            (Some("string"), Some("date" | "date-time")) => Type::Timestamp,
            (Some("string"), Some("duration")) => Type::Duration,
            (Some("string"), format) if format != Some("int-or-string") => Type::String,
            _ => Type::Dyn,
        })
    }

    fn object(&self, schema: &Json) -> Type {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut fields: BTreeMap<_, _> = properties
            .map(|(key, schema)| (key.clone(), Field::new(self.below(&format!(".{key}"), schema))))
            .collect();
        let is_open = fields.is_empty()
            || schema["x-kubernetes-preserve-unknown-fields"] == true
            || schema["additionalProperties"] == true;
        if schema["x-kubernetes-embedded-resource"] == true {
            for (key, implied) in
                [("apiVersion", Type::String), ("kind", Type::String), ("metadata", Type::Dyn)]
            {
                fields.entry(key.to_owned()).or_insert_with(|| Field::known(implied));
            }
        }
        Type::Object(Object { name: self.name.clone(), origin: self.origin.clone(), fields, is_open }.into())
    }
}

fn list_kind(schema: &Json) -> ListKind {
    match (schema["x-kubernetes-list-type"].as_str(), schema["x-kubernetes-list-map-keys"].as_array()) {
        (Some("set"), _) => ListKind::Set,
        (Some("map"), Some(keys)) => {
            ListKind::Map(keys.iter().filter_map(Json::as_str).map(str::to_owned).collect())
        }
        _ => ListKind::Atomic,
    }
}
