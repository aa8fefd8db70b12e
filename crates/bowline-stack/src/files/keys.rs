//! The keys of a stack that is built in code, as the document that the reader of stack files takes.

use std::sync::Arc;

use bowline_core::{Diagnostic, Limit, Limits};
use serde_json::Value as Json;

use super::yaml::{Content, Document, Item, ItemId};
use crate::Place;

/// Gives the document, and the place of each of its items. `file` is what messages call the whole.
pub(super) fn document(
    file: &str,
    keys: &Json,
    limits: &Limits,
) -> Result<(Document, Vec<Place>), Diagnostic> {
    let mut builder =
        Builder { file: file.into(), limits, document: Document::default(), places: Vec::new() };
    builder.document.root = Some(builder.value(keys, "", 1)?);
    Ok((builder.document, builder.places))
}

struct Builder<'a> {
    file: Arc<str>,
    limits: &'a Limits,
    document: Document,
    places: Vec<Place>,
}

impl Builder<'_> {
    fn value(&mut self, value: &Json, path: &str, depth: usize) -> Result<ItemId, Diagnostic> {
        let place = Place::among_keys(self.file.clone(), path.into());
        if value.is_array() || value.is_object() {
            self.limits.check(Limit::YamlDepth, depth).map_err(|limit| place.blame(limit))?;
        }
        let content = match value {
            Json::String(text) => Content::Scalar { text: text.clone(), plain: false },
            // As in the YAML of a sealed plan, any other number is a float, and a whole one has no `.0`.
            Json::Number(number) if !number.is_i64() => {
                Content::Scalar { text: number.as_f64().unwrap_or_default().to_string(), plain: true }
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => {
                Content::Scalar { text: value.to_string(), plain: true }
            }
            Json::Array(items) => {
                let mut children = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    // Of a node, the name says more than the position.
                    let name = item["name"].as_str().filter(|_| !path.contains(['[', '.']));
                    let step = name.map_or_else(|| index.to_string(), |name| name.escape_debug().to_string());
                    children.push(self.value(item, &format!("{path}[{step}]"), depth + 1)?);
                }
                Content::List(children)
            }
            Json::Object(fields) => {
                let mut pairs = Vec::new();
                for (key, field) in fields {
                    let dot = if path.is_empty() { "" } else { "." };
                    let path = format!("{path}{dot}{}", key.escape_debug());
                    let key = self.value(&key.as_str().into(), &path, depth + 1)?;
                    pairs.push((key, self.value(field, &path, depth + 1)?));
                }
                Content::Mapping(pairs)
            }
        };
        self.document.items.push(Item::unwritten(content));
        self.places.push(place);
        Ok(self.places.len() - 1)
    }
}
