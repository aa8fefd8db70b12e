//! From JSON Schema to SimpleSchema.

use std::collections::BTreeMap;

use bowline_core::{Diagnostic, ErrorCode};
use serde_json::{Map, Value as Json};

use super::{Model, Resolved, default_of};

const QUANTITY: &str = "#/$defs/io.k8s.apimachinery.pkg.api.resource.Quantity";
const BOUNDS: [&str; 7] =
    ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"];

/// The `spec` and `types` of a definition.
#[derive(Clone, Debug, Default)]
pub(crate) struct SimpleSchema {
    pub spec: Map<String, Json>,
    pub types: Map<String, Json>,
}

impl Model {
    pub fn to_simple(&self) -> Result<SimpleSchema, Vec<Diagnostic>> {
        let root = self.root();
        if !matches!(type_of(&root), Some("object" | "null"))
            || root.keywords["additionalProperties"].is_object()
        {
            let problem =
                Diagnostic::coded(ErrorCode::InvalidDefinition, "a spec must be a struct with named fields");
            return Err(vec![problem.with_hint("for a composition without a spec, take `Expr<()>`")]);
        }
        let mut converter = Converter {
            model: self,
            types: Map::new(),
            named: BTreeMap::new(),
            open: vec!["#".to_owned()],
            problems: Vec::new(),
        };
        let spec = converter.record(&root, "spec");
        let Converter { types, problems, .. } = converter;
        if problems.is_empty() { Ok(SimpleSchema { spec, types }) } else { Err(problems) }
    }
}

struct Converter<'a> {
    model: &'a Model,
    types: Map<String, Json>,
    /// The names in `types`, by their `$ref`.
    named: BTreeMap<String, String>,
    /// The references that are being written.
    open: Vec<String>,
    problems: Vec<Diagnostic>,
}

impl Converter<'_> {
    fn record(&mut self, record: &Resolved, path: &str) -> Map<String, Json> {
        if record.keywords.get("oneOf").or(record.keywords.get("anyOf")).is_some() {
            self.refuse(path, "flattens an enum", "give each variant an `Option` field");
        }
        let field = |(key, property): (&String, &Json)| {
            let (resolved, path) = (self.model.resolve(property), format!("{path}.{key}"));
            let name = self.type_name(&resolved, &path);
            let mut markers = Vec::from_iter(record.requires(key).then(|| "required=true".to_owned()));
            markers.extend(default_of(property).map(|default| default_marker(&default)));
            markers.extend(self.rules(&resolved, &path));
            markers
                .extend(resolved.keywords["description"].as_str().map(|it| text_marker("description", it)));
            (key.clone(), with_markers(name, &markers).into())
        };
        record.properties().map(field).collect()
    }

    fn type_name(&mut self, schema: &Resolved, path: &str) -> String {
        if let Some(reference) = &schema.reference {
            if self.open.contains(reference) {
                return self.refuse(
                    path,
                    "contains itself",
                    "use `serde_json::Value` for the part that recurs",
                );
            }
            self.open.push(reference.clone());
        }
        let keywords = &schema.keywords;
        let name = match type_of(schema) {
            _ if schema.reference.as_deref() == Some(QUANTITY) => "string".to_owned(),
            _ if keywords["x-kubernetes-int-or-string"] == true => {
                self.refuse(path, "is an integer or a string", "use one of the two")
            }
            Some(scalar @ ("string" | "integer" | "boolean")) => scalar.to_owned(),
            Some("number") => "float".to_owned(),
            Some("array") if keywords.get("prefixItems").is_none() => {
                format!("[]{}", self.item(&keywords["items"], path))
            }
            Some("object") if schema.properties().next().is_some() => self.named_record(schema, path),
            Some("object") if keywords["additionalProperties"].is_object() => {
                format!("map[string]{}", self.item(&keywords["additionalProperties"], path))
            }
            Some("object") => "object".to_owned(),
            None if choices(keywords).is_some() => "string".to_owned(),
            None if keywords.get("oneOf").or(keywords.get("anyOf")).is_none() => "object".to_owned(),
            _ => self.refuse(path, "is a tuple, or an enum with data", "use a struct"),
        };
        if schema.reference.is_some() {
            self.open.pop();
        }
        name
    }

    /// A struct is a named type, since only the use of a name can be required or have a default.
    fn named_record(&mut self, record: &Resolved, path: &str) -> String {
        if let Some(name) = record.reference.as_ref().and_then(|it| self.named.get(it)) {
            return name.clone();
        }
        let fields = self.record(record, path);
        let name = self.define(record.reference.as_deref().unwrap_or(path), fields.into());
        self.named.extend(record.reference.clone().map(|reference| (reference, name.clone())));
        name
    }

    /// An item with rules needs a named type to carry them.
    fn item(&mut self, schema: &Json, path: &str) -> String {
        let resolved = self.model.resolve(schema);
        let (name, rules) = (self.type_name(&resolved, path), self.rules(&resolved, path));
        if rules.is_empty() {
            return name;
        }
        let after = resolved.reference.unwrap_or_else(|| format!("{path}Item"));
        self.define(&after, with_markers(name, &rules).into())
    }

    fn define(&mut self, after: &str, definition: Json) -> String {
        let last = after.rsplit(['.', '/']).next().unwrap_or_default();
        let stem = crate::graph::capitalised(&last.replace(|it: char| !it.is_ascii_alphanumeric(), ""));
        let mut name = stem.clone();
        for number in 2.. {
            if *self.types.entry(&name).or_insert_with(|| definition.clone()) == definition {
                break;
            }
            name = format!("{stem}{number}");
        }
        name
    }

    fn rules(&mut self, schema: &Resolved, path: &str) -> Vec<String> {
        let keywords = &schema.keywords;
        let bound = |key: &str| keywords.get(key).filter(|it| **it != false).map(|it| format!("{key}={it}"));
        let mut markers: Vec<String> = BOUNDS.into_iter().filter_map(bound).collect();
        if ["exclusiveMinimum", "exclusiveMaximum", "multipleOf", "not"]
            .iter()
            .any(|it| keywords.get(it).is_some())
        {
            self.refuse(path, "has a rule that no marker can express", "write it as a `validation` in CEL");
        }
        markers.extend(keywords["pattern"].as_str().map(|pattern| text_marker("pattern", pattern)));
        if let Some(choices) = choices(keywords) {
            if choices.iter().any(|it| it.is_empty() || it.contains(',') || it.trim() != it) {
                self.refuse(path, "has a choice that is empty, or has a comma or outer spaces", "rename it");
            }
            markers.push(text_marker("enum", &choices.join(",")));
        }
        let validations = keywords["x-kubernetes-validations"].as_array().into_iter().flatten();
        let (immutable, rules): (Vec<&str>, Vec<&str>) =
            validations.filter_map(|it| it["rule"].as_str()).partition(|&rule| rule == "self == oldSelf");
        markers.extend(immutable.first().map(|_| "immutable=true".to_owned()));
        // kro keeps only one such marker.
        match rules[..] {
            [] => {}
            [rule] => markers.push(text_marker("validation", rule)),
            _ => markers.push(text_marker("validation", &format!("({})", rules.join(") && (")))),
        }
        markers
    }

    /// Gives a type to go on with.
    fn refuse(&mut self, path: &str, fault: &str, hint: &str) -> String {
        let message = format!("`{path}` {fault}, which the schema of a composition cannot say");
        self.problems.push(Diagnostic::coded(ErrorCode::InvalidDefinition, message).with_hint(hint));
        "object".to_owned()
    }
}

fn type_of(schema: &Resolved) -> Option<&str> {
    match &schema.keywords["type"] {
        Json::Array(types) => types.iter().filter_map(Json::as_str).find(|&name| name != "null"),
        name => name.as_str(),
    }
}

/// The values of an enum without data. Those with a doc comment are alternatives of their own.
fn choices(keywords: &Json) -> Option<Vec<String>> {
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if let Some(values) = keywords["enum"].as_array() {
        return Some(values.iter().filter(|value| !value.is_null()).map(text).collect());
    }
    if let Some(only) = keywords.get("const") {
        return Some(vec![text(only)]);
    }
    let alternatives = keywords["oneOf"].as_array()?.iter().map(choices);
    Some(alternatives.collect::<Option<Vec<_>>>()?.concat())
}

fn with_markers(type_name: String, markers: &[String]) -> String {
    if markers.is_empty() { type_name } else { format!("{type_name} | {}", markers.join(" ")) }
}

fn text_marker(key: &str, text: &str) -> String {
    format!("{key}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn default_marker(default: &Json) -> String {
    let json = default.to_string();
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        // It is read as the content of a JSON string.
        Some(content) => text_marker("default", content),
        // kro takes the backslash off a quote wherever it is, which would end a string inside the JSON.
        None if json.contains('\\') => text_marker("default", &json),
        None => format!("default={json}"),
    }
}
