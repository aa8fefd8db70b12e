//! Comparing two sets of objects.

use std::collections::BTreeMap;
use std::fmt;

use bowline_core::ObjectRef;
use bowline_core::field::FieldPath;
use bowline_kube::change::compare;
use bowline_kube::object::{fold_string_data, is_secret};
use serde_json::Value;

use super::identity;

/// Those that helm-controller adds to each object.
const FLUX_LABELS: &str = "helm.toolkit.fluxcd.io/";

/// Objects in the form in which they are compared.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Objects(BTreeMap<ObjectRef, Value>);

/// It holds no value, since any may be secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Difference {
    pub object: ObjectRef,
    /// Empty for the whole object.
    pub path: FieldPath,
    verb: &'static str,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { object: ObjectRef { kind, name, .. }, path, verb } = self;
        if path.steps().is_empty() {
            write!(f, "{verb} {kind} {name}")
        } else {
            write!(f, "{verb} `{path}` of {kind} {name}")
        }
    }
}

impl Objects {
    pub(super) fn new<'b>(bodies: impl IntoIterator<Item = &'b Value>, namespace: &str) -> Self {
        let comparable = |body: &Value| {
            let mut body = body.clone();
            if is_secret(&body) {
                fold_string_data(&mut body);
            }
            if let Some(labels) = body.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
                labels.retain(|name, _| !name.starts_with(FLUX_LABELS));
            }
            (identity(&body, namespace), body)
        };
        Self(bodies.into_iter().map(comparable).collect())
    }

    pub(super) fn text_at(&self, Difference { object, path, .. }: &Difference) -> Option<&str> {
        path.find(self.0.get(object)?)?.as_str()
    }

    /// What it takes to get from these objects to the others.
    pub(super) fn differences(&self, others: &Self) -> Vec<Difference> {
        let whole = |object: &ObjectRef, verb| Difference {
            object: object.clone(),
            path: FieldPath::default(),
            verb,
        };
        let dropped = self.0.keys().filter(|object| !others.0.contains_key(object));
        let mut found: Vec<Difference> = dropped.map(|object| whole(object, "drop")).collect();
        for (object, after) in &others.0 {
            let Some(before) = self.0.get(object) else {
                found.push(whole(object, "add"));
                continue;
            };
            let changes = compare(before, after).into_iter().filter(|it| !is_same(&it.before, &it.after));
            found.extend(changes.map(|it| Difference {
                object: object.clone(),
                path: it.path,
                verb: "change",
            }));
        }
        found
    }
}

/// kustomize drops or adds empty maps as it writes a manifest anew, and spells numbers its own way.
fn is_same(before: &Option<Value>, after: &Option<Value>) -> bool {
    let is_empty = |value: &Option<Value>| match value {
        Some(Value::Object(fields)) => fields.is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        other => other.is_none(),
    };
    match (before, after) {
        (Some(Value::Number(before)), Some(Value::Number(after))) => {
            (before.is_f64() || after.is_f64()) && before.as_f64() == after.as_f64()
        }
        _ => is_empty(before) && is_empty(after),
    }
}
