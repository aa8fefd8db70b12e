//! Whether an output reads a secret field.

use bowline_core::ObjectRef;
use bowline_kube::object::Live;
use bowline_stack::DeclaredOutput;
use serde_json::Value;

use crate::context::mask::{Masker, strings_in};
use crate::context::secrecy::{Masks, SecretFields, Variation};

/// A node's live objects several times over, with something else in their secret fields each time.
pub(crate) struct Substituted<'a>(Vec<Vec<(&'a ObjectRef, Value)>>);

impl<'a> Substituted<'a> {
    pub(crate) fn new(objects: &[&'a Live], fields: &SecretFields) -> Self {
        if objects.iter().all(|live| fields.of(&live.reference).is_empty()) {
            return Self(Vec::new());
        }
        // With null, whatever computes with a secret fails, even a test that each substitute passes.
        let variations = Variation::ALL.map(Some).into_iter().chain([None]);
        let version = |variation: Option<Variation>| {
            let substitute =
                |live: &'a Live| (&live.reference, substitute(live, &fields.of(&live.reference), variation));
            objects.iter().copied().map(substitute).collect()
        };
        Self(variations.map(version).collect())
    }

    /// Whether the output comes to anything but `value`, which the real objects gave.
    pub(crate) fn changes(&self, output: &DeclaredOutput, value: &Value) -> bool {
        self.0.iter().any(|objects| {
            let objects: Vec<_> = objects.iter().map(|(object, state)| (*object, state)).collect();
            output.evaluate(&objects).as_ref() != Ok(value)
        })
    }
}

fn substitute(live: &Live, masks: &Masks<'_>, variation: Option<Variation>) -> Value {
    let other = |secret: &Value| variation.map_or(Value::Null, |variation| variation.of(secret, ""));
    let mut state = masks.replace(&live.state, &other);
    // A controller often repeats in the status what it was given.
    let mut parts = Masker::default();
    masks.secret_parts(&live.state).iter().for_each(|part| parts.add(part));
    let mut pending = Vec::from_iter(state.get_mut("status"));
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => pending.extend(fields.values_mut()),
            Value::Array(items) => pending.extend(items),
            _ if strings_in(value).any(|text| parts.mask(text) != text) => *value = other(value),
            _ => {}
        }
    }
    state
}
