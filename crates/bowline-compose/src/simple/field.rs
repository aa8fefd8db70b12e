//! A field of a spec, and its OpenAPI form.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_cel::{Program, Type};
use serde_json::{Value as Json, json};

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    String,
    Integer,
    Float,
    Boolean,
    /// The type `object`: a map with any content.
    #[default]
    Free,
    List(Arc<Field>),
    Map(Arc<Field>),
    Record(Arc<BTreeMap<String, Field>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ListType {
    Atomic,
    Set,
    Map,
}

impl ListType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Atomic => "atomic",
            Self::Set => "set",
            Self::Map => "map",
        }
    }
}

/// Inclusive.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds<T> {
    pub min: Option<T>,
    pub max: Option<T>,
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub program: Program,
    /// The type of `self`.
    pub subject: Type,
    /// Whether it comes from `immutable`.
    pub is_immutability: bool,
}

impl Rule {
    /// Whether it compares with the previous value, and so applies only where there is one.
    pub fn is_transition(&self) -> bool {
        self.program.references().iter().any(|reference| reference.variable == "oldSelf")
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Field {
    pub shape: Shape,
    pub required: bool,
    pub default: Option<Json>,
    pub description: Option<String>,
    pub choices: Vec<Json>,
    pub pattern: Option<String>,
    pub range: Bounds<f64>,
    /// The characters of a string or the items of a list.
    pub length: Bounds<usize>,
    pub list_type: Option<ListType>,
    pub list_keys: Vec<String>,
    pub rules: Vec<Rule>,
}

impl Field {
    pub fn new(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    /// A record defaults to `{}` where that is valid and lets its own defaults take effect.
    pub fn record(fields: BTreeMap<String, Self>) -> Self {
        let is_defaulted = fields.values().any(|field| field.default.is_some())
            && !fields.values().any(|field| field.required);
        Self { default: is_defaulted.then(|| json!({})), ..Self::new(Shape::Record(fields.into())) }
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::String | Shape::Integer | Shape::Float | Shape::Boolean)
    }

    /// The field that describes the value under a key.
    pub fn child(&self, key: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Map(value) => Some(value),
            Shape::Record(fields) => fields.get(key),
            _ => None,
        }
    }

    pub fn has_transition_rule(&self) -> bool {
        self.rules.iter().any(Rule::is_transition)
            || match &self.shape {
                Shape::List(inner) | Shape::Map(inner) => inner.has_transition_rule(),
                Shape::Record(fields) => fields.values().any(Self::has_transition_rule),
                _ => false,
            }
    }

    pub fn to_openapi(&self) -> Json {
        let (min_length, max_length) = if let Shape::List(_) = self.shape {
            ("minItems", "maxItems")
        } else {
            ("minLength", "maxLength")
        };
        let rules = self.rules.iter().map(|rule| {
            let message = if rule.is_immutability { "field is immutable" } else { "validation failed" };
            json!({"rule": rule.program.source(), "message": message})
        });
        let keywords = [
            ("default", self.default.clone()),
            ("description", self.description.clone().map(Json::from)),
            ("enum", unless_empty(self.choices.iter().cloned())),
            ("pattern", self.pattern.clone().map(Json::from)),
            ("minimum", self.range.min.map(number)),
            ("maximum", self.range.max.map(number)),
            (min_length, self.length.min.map(Json::from)),
            (max_length, self.length.max.map(Json::from)),
            ("x-kubernetes-list-type", self.list_type.map(|list_type| list_type.name().into())),
            ("x-kubernetes-list-map-keys", unless_empty(self.list_keys.iter().cloned())),
            ("x-kubernetes-validations", unless_empty(rules)),
        ];
        let mut schema = self.shape.to_openapi();
        for (keyword, value) in keywords.into_iter().filter_map(|(keyword, value)| Some((keyword, value?))) {
            schema[keyword] = value;
        }
        schema
    }
}

impl Shape {
    fn to_openapi(&self) -> Json {
        let (mut schema, below) = (json!({}), |field: &Field| field.to_openapi());
        schema["type"] = Json::from(match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Float => "number",
            Self::Boolean => "boolean",
            Self::List(_) => "array",
            Self::Free | Self::Map(_) | Self::Record(_) => "object",
        });
        match self {
            Self::Free => schema["x-kubernetes-preserve-unknown-fields"] = true.into(),
            Self::List(item) => schema["items"] = below(item),
            Self::Map(value) => schema["additionalProperties"] = below(value),
            Self::Record(fields) if !fields.is_empty() => {
                schema["properties"] = fields.iter().map(|(name, field)| (name, below(field))).collect();
                let required =
                    fields.iter().filter(|(_, field)| field.required).map(|(name, _)| name.as_str());
                if let Some(required) = unless_empty(required) {
                    schema["required"] = required;
                }
            }
            _ => {}
        }
        schema
    }
}

fn unless_empty<T: Into<Json>>(items: impl Iterator<Item = T>) -> Option<Json> {
    let items: Vec<Json> = items.map(Into::into).collect();
    (!items.is_empty()).then_some(Json::Array(items))
}

/// A whole number as an integer, which is how Kubernetes writes and reads it.
pub(super) fn number(value: f64) -> Json {
    value.to_string().parse::<i64>().map_or_else(|_| value.into(), Json::from)
}
