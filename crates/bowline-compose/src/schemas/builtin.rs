//! The kinds that Kubernetes itself serves, for checking without a cluster.
//!
//! `builtin.txt` has the names and types of their fields. The test `builtin_table` derives it from the
//! sandbox's API server. Its first line names the release, and every other is `NAME<tab>CONTENT`:
//!
//! - a kind: `apps/v1 Deployment`, then `Namespaced` or `Cluster`, and its type's name;
//! - a type: `apps.v1.Deployment`, then one type, or `field:type` for each field.
//!
//! A type is a name, an OpenAPI type with any `/format`, `any`, `{}T` for a map, or a list: `[]T`, `[*]T` for
//! a set, `[key,key]T` for one with map keys.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use bowline_cel::{Resolver, Type};
use serde_json::{Value as Json, json};

use super::{KindSchema, Schemas};

const TABLE: &str = include_str!("builtin.txt");
const METADATA: &str = "meta.v1.ObjectMeta";

static ROWS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| TABLE.lines().filter_map(|line| line.split_once('\t')).collect());

static ORIGIN: LazyLock<String> = LazyLock::new(|| {
    format!("this was checked against the built-in schemas of {}", TABLE.lines().next().unwrap_or_default())
});

/// The built-in kinds of the sandbox's Kubernetes release.
#[derive(Clone, Copy, Debug)]
pub struct BuiltinSchemas;

impl Schemas for BuiltinSchemas {
    fn find(&self, api_version: &str, kind: &str) -> Option<KindSchema> {
        let (scope, name) = ROWS.get(format!("{api_version} {kind}").as_str())?.split_once(' ')?;
        let (schema, namespaced) = (decode(name).into(), scope == "Namespaced");
        Some(KindSchema { schema, resolver: resolver(), namespaced, origin: Some(&ORIGIN) })
    }
}

pub(super) fn resolver() -> Resolver {
    Arc::new(|name| {
        let content = ROWS.get(name)?;
        let fields = content.split(' ').filter_map(|field| field.split_once(':'));
        let properties: Json = fields.map(|(name, code)| (name, decode(code))).collect();
        Some(if content.contains(':') {
            json!({"type": "object", "properties": properties})
        } else {
            decode(content)
        })
    })
}

pub(super) fn metadata_reference() -> Json {
    decode(METADATA)
}

pub(crate) fn metadata_fields() -> Vec<&'static str> {
    let fields = ROWS.get(METADATA).into_iter().flat_map(|content| content.split(' '));
    fields.filter_map(|field| Some(field.split_once(':')?.0)).collect()
}

/// The type of an instance's `metadata`. Messages call it `name`.
pub(crate) fn metadata_type(name: &str, namespaced: bool) -> Type {
    let whole = Type::from_schema_with(name, &metadata_reference(), resolver());
    let fields = metadata_fields().into_iter().filter(|&field| namespaced || field != "namespace");
    Type::object(name, fields.filter_map(|field| Some((field.to_owned(), whole.field(field)?))))
}

fn decode(code: &str) -> Json {
    if let Some(value) = code.strip_prefix("{}") {
        return json!({"type": "object", "additionalProperties": decode(value)});
    }
    if let Some((keys, item)) = code.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let list_type = match keys {
            "" => "atomic",
            "*" => "set",
            _ => "map",
        };
        return json!({
            "type": "array",
            "items": decode(item),
            "x-kubernetes-list-type": list_type,
            "x-kubernetes-list-map-keys": keys.split(',').collect::<Vec<_>>(),
        });
    }
    match code.split_once('/') {
        Some((name, format)) => json!({"type": name, "format": format}),
        None if code == "any" => json!({}),
        None if code.contains('.') => json!({"$ref": code}),
        None => json!({"type": code}),
    }
}
