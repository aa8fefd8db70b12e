use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use super::Type;
use super::schema::Field;

/// A type with named fields. Two objects are the same type if they have the same name.
pub struct Object {
    /// The path by which it was reached, such as `deployment.spec`.
    pub(super) name: String,
    /// Its place in the schema. A recursive schema has endless names, but few origins.
    pub(super) origin: String,
    pub(super) fields: BTreeMap<String, Field>,
    pub(super) is_open: bool,
}

impl Object {
    pub(super) fn closed(name: &str, fields: impl IntoIterator<Item = (String, Type)>) -> Self {
        let fields = fields.into_iter().map(|(name, known)| (name, Field::known(known))).collect();
        Self { name: name.to_owned(), origin: name.to_owned(), fields, is_open: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it keeps fields that the schema does not list.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// The fields that the schema lists, sorted.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    pub fn field(&self, key: &str) -> Option<Type> {
        self.fields.get(key).map(Field::resolve).or(self.is_open.then_some(Type::Dyn))
    }

    pub(crate) fn lists_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// The key that a name in an expression stands for: Kubernetes spells `a-b` as `a__dash__b`, and
    /// `namespace` also as `__namespace__`.
    pub(crate) fn unescape<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if !name.contains("__") || self.fields.contains_key(name) {
            return name.into();
        }
        let spelled = [("__dash__", "-"), ("__dot__", "."), ("__slash__", "/"), ("__underscores__", "__")]
            .into_iter()
            .fold(name.to_owned(), |name, (escape, text)| name.replace(escape, text));
        let keyword = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")).map(Cow::Borrowed);
        let mut candidates = [spelled.into()].into_iter().chain(keyword);
        candidates.find(|key: &Cow<'_, str>| self.fields.contains_key(&**key)).unwrap_or(name.into())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
