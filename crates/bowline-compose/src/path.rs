//! Paths to values inside JSON.

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(Arc<str>),
    Index(usize),
}

/// Prints as `spec.ports[0].labels["example.com/tier"]`. The default is the empty path, to the whole value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub fn from_keys<S: AsRef<str>>(keys: impl IntoIterator<Item = S>) -> Self {
        keys.into_iter().map(|key| Step::Key(key.as_ref().into())).collect()
    }

    pub fn key(&self, key: &str) -> Self {
        self.0.iter().cloned().chain([Step::Key(key.into())]).collect()
    }

    pub fn index(&self, index: usize) -> Self {
        self.0.iter().cloned().chain([Step::Index(index)]).collect()
    }

    pub fn join(&self, below: &Self) -> Self {
        self.0.iter().chain(&below.0).cloned().collect()
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn find<'a>(&self, root: &'a Json) -> Option<&'a Json> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(&**key),
            Step::Index(index) => value.get(index),
        })
    }

    pub(crate) fn find_mut<'a>(&self, root: &'a mut Json) -> Option<&'a mut Json> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get_mut(&**key),
            Step::Index(index) => value.get_mut(index),
        })
    }

    /// Whether the value at this path is the one at `other`, or holds it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// The part of the value at `base` that this path covers, if any.
    pub fn within(&self, base: &Self) -> Option<Self> {
        self.overlaps(base).then(|| self.0.iter().skip(base.0.len()).cloned().collect())
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |key: &str| {
            !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
        };
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if !is_bare(key) => write!(f, "[{key:?}]"),
            Step::Key(key) if position == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
        })
    }
}

/// What a value is, in the words of messages.
pub(crate) fn describe(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(number) if number.is_f64() => "a float",
        Json::Number(_) => "an integer",
        Json::String(_) => "a string",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}

/// Roughly the bytes of memory that a value takes.
pub(crate) fn weight(value: &Json) -> usize {
    size_of::<Json>()
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(weight).sum(),
            Json::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
            _ => 0,
        }
}
