//! Checksums in pod templates that differ although nothing has changed.
//!
//! A chart restarts its pods by hashing a Secret's template. At install that draws a password of its own, which is
//! thrown away, so the first upgrade has another checksum and would restart the pods.

use bowline_chart::{Values, values};
use bowline_core::ObjectRef;
use bowline_core::field::FieldPath;
use serde_json::Value;

use super::differences::{Difference, Objects};
use super::render::{Outcome, Renderer};
use super::values::{FluxValues, into_values, visit};

const SHORTEST_CHECKSUM: usize = 32;
/// Enough to notice a change, and too little to find the passwords behind it.
const DIGITS_COMPARED: usize = 6;

/// A checksum that keeps its deployed value for as long as the chart renders the one that it does now.
pub(in crate::handoff) struct HeldChecksum {
    pub object: ObjectRef,
    pub path: FieldPath,
    pub rendered_start: String,
    pub deployed: String,
}

/// Takes those that can be held out of the `differences`. `secrets` are the values that the user has given in secret.
pub(super) fn hold(
    renderer: &Renderer,
    deployed: &Objects,
    outcome: &Outcome,
    values: &FluxValues,
    secrets: &Values,
    differences: &mut Vec<Difference>,
) -> Vec<HeldChecksum> {
    let is_checksum =
        |text: &&str| text.len() >= SHORTEST_CHECKSUM && text.bytes().all(|it| it.is_ascii_hexdigit());
    let is_of_pods =
        |it: &Difference| matches!(it.path.keys()[..], [.., "template", "metadata", "annotations", _]);
    if !differences.iter().any(is_of_pods) {
        return Vec::new();
    }
    // One that changes with each render cannot be recognised, and one of a person's password must not be written.
    let mut other = values.clone();
    values::merge(&mut other.private, with_other_texts(secrets));
    let Ok(other) = renderer.later().and_then(|later| later.render(other.merged())) else {
        return Vec::new();
    };
    let mut held = Vec::new();
    differences.retain(|at| {
        let [before, after, again] =
            [deployed, &outcome.lasting, &other.lasting].map(|it| it.text_at(at).filter(is_checksum));
        let (Some(before), Some(after)) = (before, after) else { return true };
        if !is_of_pods(at) || again != Some(after) {
            return true;
        }
        held.push(HeldChecksum {
            object: at.object.clone(),
            path: at.path.clone(),
            rendered_start: after[..DIGITS_COMPARED].to_owned(),
            deployed: before.to_owned(),
        });
        false
    });
    held
}

fn with_other_texts(secrets: &Values) -> Values {
    let original = Value::Object(secrets.clone());
    let mut changed = original.clone();
    visit(&original, FieldPath::default(), &mut |path, value| {
        let other = match value {
            Value::String(text) => Value::from(format!("AAAA{text}")),
            Value::Number(number) => number.as_f64().map(|number| number + 1.0).into(),
            other => other.clone(),
        };
        path.put(&mut changed, Some(other));
    });
    into_values(changed)
}
