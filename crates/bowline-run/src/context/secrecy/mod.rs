//! Which fields of a revision's objects depend on a secret.
//!
//! Templates transform secrets, so no search for a secret's text finds them all. A chart is rendered again with
//! [substitutes](Variation) in their place, and whatever [differs](SecretFields::by_comparison) is secret. A
//! composition's expressions say themselves what they read.

mod compare;
mod field_mask;
mod lines;
mod substitute;

use std::collections::HashSet;

use bowline_core::ObjectRef;
use bowline_kube::json::{decoded, text};
use bowline_kube::object::is_secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::field_mask::{FieldMask, Masks, texts_in};
pub(crate) use self::substitute::Variation;
use super::events::Events;

/// The secret fields of one revision. It is stored with the revision, so that an old value stays masked after the
/// files stop naming its secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SecretFields {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    objects: Vec<ObjectMask>,
    /// Whether the chart also drew on randomness, for passwords of its own that no mask covers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct ObjectMask {
    kind: String,
    /// `None` if the object does not give one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// `None` for every object of the kind, where the name is known only at apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    mask: FieldMask,
}

impl ObjectMask {
    fn new(body: &Value, mut mask: FieldMask) -> Self {
        if is_secret(body) {
            mask.fold_string_data();
        }
        let metadata = &body["metadata"];
        Self {
            kind: text(&body["kind"]).to_owned(),
            namespace: metadata["namespace"].as_str().filter(|it| !it.is_empty()).map(str::to_owned),
            name: Some(text(&metadata["name"]).to_owned()),
            mask,
        }
    }

    fn is_for(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        self.kind == kind
            && self.name.as_deref().is_none_or(|own| own == name)
            && self.namespace.as_deref().zip(namespace).is_none_or(|(own, given)| own == given)
    }
}

impl SecretFields {
    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn has_kind(&self, kind: &str) -> bool {
        self.objects.iter().any(|object| object.kind == kind)
    }

    /// Adds the mask of the object that `body` is.
    pub(crate) fn add(&mut self, body: &Value, mask: FieldMask) {
        self.objects.push(ObjectMask::new(body, mask));
    }

    /// Adds a mask for all objects of the kind of `body`, whose name is not known yet.
    pub(crate) fn add_for_kind(&mut self, body: &Value, mask: FieldMask) {
        self.objects.push(ObjectMask { namespace: None, name: None, ..ObjectMask::new(body, mask) });
    }

    pub(crate) fn of(&self, object: &ObjectRef) -> Masks<'_> {
        self.matching(&object.kind, object.namespace.as_deref(), &object.name)
    }

    fn matching(&self, kind: &str, namespace: Option<&str>, name: &str) -> Masks<'_> {
        self.objects
            .iter()
            .filter(|object| object.is_for(kind, namespace, name))
            .map(|object| &object.mask)
            .collect()
    }

    /// Has the secret names of objects masked in every event and error.
    pub(crate) fn conceal_names(&self, events: &Events) {
        for object in &self.objects {
            let metadata = Masks::from_iter([&object.mask]).field("metadata");
            for (key, value) in [("name", &object.name), ("namespace", &object.namespace)] {
                if let Some(value) = value.as_deref().filter(|_| !metadata.field(key).is_empty()) {
                    events.conceal_name(value);
                }
            }
        }
    }

    /// Has what these objects of the revision hold in secret fields masked in every event and error, since the API
    /// server quotes what it refuses.
    pub(crate) fn conceal<'v>(&self, events: &Events, bodies: impl IntoIterator<Item = &'v Value>) {
        if self.is_empty() {
            return;
        }
        self.conceal_names(events);
        let mut secret = Vec::new();
        let mut public = HashSet::new();
        for body in bodies {
            let metadata = &body["metadata"];
            let masks =
                self.matching(text(&body["kind"]), metadata["namespace"].as_str(), text(&metadata["name"]));
            let parts = masks.secret_parts(body);
            if is_secret(body) {
                secret.extend(parts.iter().filter_map(|part| decoded(part)));
            } else {
                public.extend(texts_in(&masks.hide(body)));
            }
            secret.extend(parts);
        }
        // An expression that stands in for its value gives nothing away.
        let is_secret =
            |part: &&String| !public.contains(*part) && !(part.starts_with("${") && part.ends_with('}'));
        secret.iter().filter(is_secret).for_each(|part| events.conceal_derived(part));
    }
}
