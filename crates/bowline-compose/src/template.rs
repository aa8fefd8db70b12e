//! JSON whose strings may hold `${...}` expressions.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_cel::{Program, Reference};
use serde_json::Value as Json;

use crate::FieldPath;
use crate::place::{Entry, Place};
use crate::problems::Problems;

/// One string of a definition that has expressions in it.
#[derive(Clone, Debug)]
pub(crate) struct Expression {
    pub program: Program,
    pub references: Arc<[Reference]>,
    pub place: Place,
}

impl Expression {
    /// Gives `None` after reporting a syntax error, and `Some(None)` for plain text.
    pub fn try_parse(text: &str, place: &Place, problems: &mut Problems) -> Option<Option<Self>> {
        let parsed = Program::embedded(text, place.limits());
        let program = parsed.map_err(|error| problems.error(&place.byte(error.offset), error)).ok()?;
        Some(program.map(|program| Self {
            references: program.references().into(),
            program,
            place: place.clone(),
        }))
    }

    /// The `${...}` around a byte of the string, on one line.
    pub fn text_at(&self, offset: usize) -> String {
        let ranges = self.program.expressions();
        let range = ranges.iter().find(|range| offset <= range.end).or(ranges.last());
        let inner = range.and_then(|range| self.program.source().get(range.clone())).unwrap_or_default();
        format!("${{{}}}", inner.lines().map(str::trim).collect::<Vec<_>>().join(" "))
    }

    /// Where each call of a function stands.
    pub fn calls_of(&self, function: &str) -> impl Iterator<Item = Place> {
        let calls = self.program.calls().into_iter().filter(move |call| call.function == function);
        calls.map(|call| self.place.byte(call.offset))
    }
}

#[derive(Debug)]
pub(crate) enum Template {
    Scalar(Json),
    Expression(Expression),
    List(Vec<Template>),
    Map(BTreeMap<String, Template>),
    /// Stands for a string whose error has been reported, so that no further rule complains of it.
    Faulty,
}

impl Template {
    pub fn parse(entry: &Entry<'_>, problems: &mut Problems) -> Self {
        match entry.value {
            Json::Array(_) => Self::List(entry.items().map(|item| Self::parse(&item, problems)).collect()),
            Json::Object(_) => Self::Map(
                entry.fields().map(|(key, field)| (key.to_owned(), Self::parse(&field, problems))).collect(),
            ),
            Json::String(text) => match Expression::try_parse(text, &entry.place, problems) {
                Some(Some(expression)) => Self::Expression(expression),
                Some(None) => Self::Scalar(entry.value.clone()),
                None => Self::Faulty,
            },
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        if let Self::Map(fields) = self { fields.get(key) } else { None }
    }

    /// A field of `metadata`, unless it is absent or null.
    pub fn metadata(&self, key: &str) -> Option<&Self> {
        self.field("metadata")?.field(key).filter(|field| !matches!(field, Self::Scalar(Json::Null)))
    }

    pub fn as_expression(&self) -> Option<&Expression> {
        if let Self::Expression(expression) = self { Some(expression) } else { None }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Self::Scalar(_) | Self::Faulty => {}
                    Self::Expression(expression) => return Some(expression),
                    Self::List(items) => pending.extend(items.iter().rev()),
                    Self::Map(fields) => pending.extend(fields.values().rev()),
                }
            }
        })
    }

    /// Replaces each expression by what `fill` gives for it, or leaves it out where that is `None`.
    /// `fill` is told the path at which its value will stand.
    pub fn fill<E>(
        &self,
        path: &FieldPath,
        fill: &mut impl FnMut(&Expression, &FieldPath) -> Result<Option<Json>, E>,
    ) -> Result<Option<Json>, E> {
        Ok(Some(match self {
            Self::Scalar(value) => value.clone(),
            Self::Faulty => Json::Null,
            Self::Expression(expression) => return fill(expression, path),
            Self::List(items) => {
                let mut filled = Vec::with_capacity(items.len());
                for item in items {
                    filled.extend(item.fill(&path.index(filled.len()), fill)?);
                }
                filled.into()
            }
            Self::Map(fields) => {
                let mut filled = serde_json::Map::new();
                for (key, field) in fields {
                    filled.extend(field.fill(&path.key(key), fill)?.map(|value| (key.clone(), value)));
                }
                filled.into()
            }
        }))
    }
}
