//! Places in a definition's file. Their lines and columns are found only when a message needs them.

use std::fmt;
use std::sync::Arc;

use bowline_core::{Limits, Location};
pub(crate) use bowline_template::yaml::Part;
use bowline_template::yaml::locate;
use serde_json::Value as Json;

use crate::{FieldPath, Step};

pub(crate) struct File {
    pub name: String,
    pub bytes: Vec<u8>,
    pub limits: Limits,
    /// The templates of Secrets, each with the line of its document. Their lines are never quoted.
    pub secrets: Vec<(usize, FieldPath)>,
}

#[derive(Clone)]
pub(crate) struct Place {
    file: Arc<File>,
    /// The line on which the document starts.
    document: usize,
    path: FieldPath,
    part: Part,
}

impl Place {
    pub fn document(file: &Arc<File>, line: usize) -> Self {
        Self { file: Arc::clone(file), document: line, path: FieldPath::default(), part: Part::Value }
    }

    fn with(&self, path: FieldPath, part: Part) -> Self {
        Self { file: Arc::clone(&self.file), document: self.document, path, part }
    }

    /// The value under a key. If there is none, its location is that of the nearest key above.
    pub fn field(&self, key: &str) -> Self {
        self.with(self.path.key(key), Part::Value)
    }

    pub fn item(&self, index: usize) -> Self {
        self.with(self.path.index(index), Part::Value)
    }

    /// The key under which this value stands.
    pub fn key(&self) -> Self {
        self.with(self.path.clone(), Part::Key)
    }

    /// A byte of this string.
    pub fn byte(&self, offset: usize) -> Self {
        self.with(self.path.clone(), Part::Byte(offset))
    }

    /// The key that this value stands under, or its key and index in a list.
    pub fn name(&self) -> String {
        let steps = self.path.steps();
        let last_key = steps.iter().rposition(|step| matches!(step, Step::Key(_))).unwrap_or_default();
        steps[last_key..].iter().cloned().collect::<FieldPath>().to_string()
    }

    pub fn limits(&self) -> &Limits {
        &self.file.limits
    }

    pub fn location(&self) -> Location {
        let steps = self.path.steps().iter().map(Step::name);
        let File { name, bytes, limits, secrets } = &*self.file;
        let mut location = locate(name, bytes, self.document, &steps.collect::<Vec<_>>(), self.part, limits)
            .unwrap_or_else(|| Location::at(name, self.document, 1));
        let is_in_secret =
            secrets.iter().any(|(line, path)| *line == self.document && path.contains(&self.path));
        // In flow style, a line can hold a Secret beside the value that is at fault.
        let may_hold_one = |line: &str| {
            !secrets.is_empty() && line.contains("Secret") && line.to_lowercase().contains("data")
        };
        location.excerpt.take_if(|line| is_in_secret || may_hold_one(line));
        location
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.path, self.file.name)
    }
}

/// A value of a document with its place. An absent value is null.
#[derive(Clone)]
pub(crate) struct Entry<'a> {
    pub value: &'a Json,
    pub place: Place,
}

impl<'a> Entry<'a> {
    pub fn field(&self, key: &str) -> Self {
        Self { value: &self.value[key], place: self.place.field(key) }
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Nothing unless this is a map.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.value.as_object().into_iter().flatten();
        fields.map(|(key, value)| (key.as_str(), Self { value, place: self.place.field(key) }))
    }

    /// Nothing unless this is a list.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten();
        items.enumerate().map(|(index, value)| Self { value, place: self.place.item(index) })
    }
}
