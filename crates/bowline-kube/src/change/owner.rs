//! The marks by which an object is known to belong to a node.

use serde_json::Value;

use crate::json::{annotation, label, map_at};

#[derive(Clone, Debug)]
pub struct Owner {
    /// The label that all nodes of this kind put on their objects. Shared watches select by it.
    label: (&'static str, &'static str),
    /// The annotations that tell one such node from another.
    annotations: Vec<(&'static str, String)>,
    selector: String,
}

impl Owner {
    pub fn new(label: (&'static str, &'static str), annotations: Vec<(&'static str, String)>) -> Self {
        Self { label, annotations, selector: format!("{}={}", label.0, label.1) }
    }

    pub fn selector(&self) -> &str {
        &self.selector
    }

    pub(super) fn stamp(&self, object: &mut Value) {
        let metadata = map_at(object, "metadata");
        map_at(metadata, "labels")[self.label.0] = self.label.1.into();
        for (name, value) in &self.annotations {
            map_at(metadata, "annotations")[name] = value.as_str().into();
        }
    }

    pub(super) fn owns(&self, live: &Value) -> bool {
        label(live, self.label.0) == Some(self.label.1)
            && self.annotations.iter().all(|(name, value)| annotation(live, name) == Some(value))
    }

    /// The other node that the object's marks name, as the values of its annotations.
    pub(super) fn rival(&self, live: &Value) -> Option<String> {
        let marks = self.annotations.iter().filter_map(|(name, own)| Some((annotation(live, name)?, own)));
        let marks: Vec<(&str, &String)> = marks.collect();
        let names: Vec<&str> = marks.iter().map(|(mark, _)| *mark).collect();
        marks.iter().any(|(mark, own)| mark != own).then(|| names.join("/"))
    }
}
