use std::path::PathBuf;
use std::sync::Arc;

use bowline_cel::{Program, Type};
use bowline_core::Limits;
use serde_json::json;

pub fn corpus(name: &str) -> Option<PathBuf> {
    Some(bowline_testing::corpus()?.join(name))
}

#[track_caller]
pub fn program(source: &str) -> Program {
    Program::parse(source, &Limits::default()).unwrap()
}

#[track_caller]
pub fn embedded(text: &str) -> Program {
    Program::embedded(text, &Limits::default()).unwrap().unwrap()
}

/// The type of a made-up kind that uses every feature of a schema.
pub fn widget(name: &str) -> Type {
    let text = json!({"type": "string"});
    let formatted = |format: &str| json!({"type": "string", "format": format});
    let definitions = json!({
        "Meta": {"type": "object", "properties": {
            "name": text, "namespace": text, "labels": {"type": "object", "additionalProperties": text},
        }},
        "Tree": {"type": "object", "properties": {
            "value": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "Tree"}},
        }},
        "Circle": {"type": "array", "items": {"$ref": "Circle"}},
        "Quantity": {"oneOf": [text, {"type": "number"}]},
    });
    let schema = json!({"type": "object", "properties": {
        "metadata": {"allOf": [{"$ref": "Meta"}], "default": {}},
        "data": {"type": "object", "additionalProperties": formatted("byte")},
        "spec": {"type": "object", "properties": {
            "replicas": {"type": "integer"},
            "ratio": {"type": "number"},
            "prices": {"type": "array", "items": {"type": "number"}},
            "port": {"x-kubernetes-int-or-string": true},
            "memory": {"$ref": "Quantity"},
            "since": formatted("date-time"),
            "day": formatted("date"),
            "every": formatted("duration"),
            "max-age": {"type": "integer"},
            "extra": {
                "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"id": text},
            },
            "inner": {"type": "object", "x-kubernetes-embedded-resource": true, "properties": {"note": text}},
            "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
            "env": {
                "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
                "items": {"type": "object", "properties": {"name": text, "value": text}},
            },
            "tree": {"$ref": "Tree"},
            "circle": {"$ref": "Circle"},
            "lost": {"$ref": "Nowhere"},
        }},
        "status": {"type": "object", "properties": {"ready": {"type": "boolean"}}},
    }});
    Type::from_schema_with(name, &schema, Arc::new(move |name| definitions.get(name).cloned()))
}
