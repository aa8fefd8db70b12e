//! Where Helm's validator reads a schema differently from ours.

use std::sync::{Arc, Mutex};

use bowline_core::sync::locked;
use bowline_template::regexp::{Pattern, Subject};
use jsonschema::{Draft, Keyword, ValidationError};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value as Json};

use super::budget::{Budget, Contents};

/// What `pattern` is renamed to, so that it is not checked as a JavaScript pattern.
pub(super) const GO_PATTERN: &str = "x-go-pattern";

/// What Helm tolerates in a reference, as in `#/definitions/Map<string, []int>`.
const NOT_IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b']')
    .add(b'{')
    .add(b'}')
    .add(b'|')
    .add(b'^');

/// Removes `$schema` and gives the draft that it names, in any of the spellings that Helm accepts.
pub(super) fn take_draft(schema: &mut Json) -> Draft {
    let url = schema.as_object_mut().and_then(|schema| schema.remove("$schema"));
    let url = url.as_ref().and_then(Json::as_str).unwrap_or_default();
    let drafts = [
        ("draft-04", Draft::Draft4),
        ("draft-06", Draft::Draft6),
        ("draft-07", Draft::Draft7),
        ("2019-09", Draft::Draft201909),
    ];
    drafts.into_iter().find(|(name, _)| url.contains(name)).map_or(Draft::Draft202012, |(_, draft)| draft)
}

/// Rewrites a schema so that it means to our validator what it means to Helm's, and says what is in it.
pub(super) fn adapt(schema: &mut Json) -> Contents {
    let mut contents = Contents::default();
    let mut pending = vec![(schema, true)];
    while let Some((schema, is_top)) = pending.pop() {
        let keywords = match schema {
            Json::Object(keywords) => keywords,
            Json::Array(schemas) => {
                pending.extend(schemas.iter_mut().map(|schema| (schema, false)));
                continue;
            }
            _ => continue,
        };
        adapt_keywords(keywords, is_top);
        contents.subschemas += 1;
        if let Some(Json::Object(schemas)) = keywords.get("patternProperties") {
            contents.key_patterns.extend(schemas.keys().cloned());
        }
        if let Some(Json::String(name)) = keywords.get("$dynamicAnchor") {
            contents.dynamic_anchors.push(name.clone());
        }
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("const" | "enum" | "default" | "examples", _) => {}
                ("properties" | "patternProperties" | "definitions" | "$defs", Json::Object(named)) => {
                    pending.extend(named.values_mut().map(|schema| (schema, false)));
                }
                (_, value) => pending.push((value, false)),
            }
        }
    }
    contents
}

fn adapt_keywords(keywords: &mut Map<String, Json>, is_top: bool) {
    let is_resource = is_top || keywords.contains_key("$id");
    *keywords = Map::from_iter(std::mem::take(keywords).into_iter().filter_map(|(keyword, value)| {
        match (keyword.as_str(), value) {
            ("contentEncoding" | "contentMediaType", Json::String(_)) => None,
            ("$schema", Json::String(_)) if !is_resource => None,
            ("$ref" | "$id", Json::String(url)) => {
                Some((keyword, utf8_percent_encode(&url, NOT_IN_URL).to_string().into()))
            }
            ("pattern", pattern @ Json::String(_)) => Some((GO_PATTERN.to_owned(), pattern)),
            ("patternProperties", Json::Object(schemas)) => Some((
                keyword,
                schemas.into_iter().map(|(key, schema)| (escape_dashes(key), schema)).collect(),
            )),
            (_, value) => Some((keyword, value)),
        }
    }));
}

/// Go reads the `-` of `[\w-.]` as itself, and JavaScript as a broken range.
fn escape_dashes(pattern: String) -> String {
    [r"\w", r"\d", r"\s"]
        .iter()
        .fold(pattern, |pattern, class| pattern.replace(&format!("{class}-"), &format!(r"{class}\x2d")))
}

/// The `pattern` keyword, in Go's syntax as in Helm rather than in JavaScript's.
pub(super) struct GoPattern {
    source: String,
    pattern: Arc<Pattern>,
}

impl GoPattern {
    pub fn compile(
        source: &Json,
        budget: &Mutex<Budget>,
    ) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'static>> {
        let source = source.as_str().unwrap_or_default().to_owned();
        let mut budget = locked(budget);
        let pattern = budget.pattern(&source).map_err(|error| ValidationError::schema(error.to_string()))?;
        budget.check().map_err(|limit| ValidationError::schema(limit.to_string()))?;
        Ok(Box::new(Self { source, pattern }))
    }
}

impl<'i> Keyword<'i> for GoPattern {
    fn validate(&self, instance: &'i Json) -> Result<(), ValidationError<'i>> {
        let mismatch = || ValidationError::custom(format!("the string does not match `{}`", self.source));
        self.is_valid(instance).then_some(()).ok_or_else(mismatch)
    }

    fn is_valid(&self, instance: &'i Json) -> bool {
        instance.as_str().is_none_or(|text| self.pattern.is_match(&Subject::new(text.as_bytes())))
    }
}
