//! Filling a node's `inputs` or `spec` with the outputs of other nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_source::{LITERAL, Unsupported, may_hold_reference, reference_in, unwritten_reference};
use bowline_stack::{Reference, Templated};
use serde_json::{Map, Value};

use super::outputs::Outputs;
use crate::context::Context;
use crate::context::mask::strings_in;

const SECRET_SCHEME: &str = "secret://";

/// The outputs of each node that one node refers to.
pub(crate) type ResolvedOutputs = BTreeMap<NodeId, Arc<Outputs>>;

/// Paths have one step for each key, and a number for each position in a list.
#[derive(Default)]
pub(crate) struct Filled {
    pub values: Map<String, Value>,
    /// With no feed, the strings that still hold their expressions.
    pub unknown: Vec<Vec<String>>,
    /// What was computed from a secret output. It is masked from here on.
    pub secret: Vec<Vec<String>>,
}

pub(crate) fn fill(
    context: &Context,
    templated: &Templated,
    upstream: Option<&ResolvedOutputs>,
) -> Result<Filled, Diagnostic> {
    let references = templated.references();
    let none = ResolvedOutputs::new();
    let Some(upstream) = upstream.or(references.is_empty().then_some(&none)) else {
        let partial = templated.partial();
        // An expression may choose between references, which shows only once it has a value.
        let is_expression = |path: &[String]| {
            let text = value_at(&partial.values, path).and_then(Value::as_str).unwrap_or_default();
            text.starts_with("${")
                && text.ends_with('}')
                && partial.unknown.iter().any(|unknown| unknown == path)
        };
        refuse_unsupported(
            templated,
            Unsupported::all_in(&partial.values).into_iter().filter(|it| !is_expression(&it.path)),
        )?;
        return Ok(Filled { values: partial.values, unknown: partial.unknown, secret: Vec::new() });
    };
    for reference in &references {
        // Whoever can write to an object must not thereby choose which secret is fetched.
        let is_used = |prefix: &&str| {
            read_by(reference, upstream)
                .any(|(_, value)| strings_in(value).any(|text| text.starts_with(prefix)))
        };
        if let Some(prefix) = [SECRET_SCHEME, LITERAL].into_iter().find(is_used) {
            let message = format!(
                "an output of `{}` starts with {prefix}, which only the stack's own files may",
                reference.producer
            );
            return Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, message)
                .with_location(reference.place.location()));
        }
    }
    let values = templated
        .evaluate(&upstream.iter().map(|(id, outputs)| (id.clone(), outputs.values.clone())).collect())
        .map_err(|error| {
            let missing = references.iter().filter_map(|reference| {
                upstream.get(&reference.producer)?.missing.get(reference.output.as_ref()?)
            });
            missing.fold(error, |error, why| error.with_note(why.to_string()))
        })?;
    let is_secret = |reference: &Reference| {
        read_by(reference, upstream).any(|(name, _)| upstream[&reference.producer].secret.contains(name))
    };
    let secret = templated.paths_reading(&values, is_secret);
    secret
        .iter()
        .filter_map(|path| value_at(&values, path))
        .for_each(|value| context.events.conceal_all(value));
    refuse_computed_references(templated, &values, upstream)?;
    refuse_unsupported(templated, Unsupported::all_in(&values))?;
    Ok(Filled { values, unknown: Vec::new(), secret })
}

/// Refuses a reference that outputs have brought into a longer text, whole or in pieces.
fn refuse_computed_references(
    templated: &Templated,
    values: &Map<String, Value>,
    upstream: &ResolvedOutputs,
) -> Result<(), Diagnostic> {
    if upstream.is_empty() {
        return Ok(());
    }
    let written = templated.partial().values;
    let has_reference = |reference: &Reference| {
        read_by(reference, upstream).any(|(_, value)| strings_in(value).any(may_hold_reference))
    };
    let suspect = templated.paths_reading(values, has_reference);
    for path in templated.paths_reading(values, |_| true) {
        let expression =
            Vec::from_iter(value_at(&written, &path).into_iter().flat_map(strings_in)).join("\n");
        let is_foreign = |text: &str| {
            unwritten_reference(text, &expression).is_some()
                || (reference_in(text).is_some() && suspect.contains(&path))
        };
        if value_at(values, &path).is_some_and(|value| strings_in(value).any(is_foreign)) {
            let message = format!(
                "outputs put a secret reference into `{}`, which only the stack's own files may",
                path.join(".")
            );
            return Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, message)
                .with_location(templated.place_of(&path).location())
                .with_hint(format!("if this very text is meant, put {LITERAL} in front of the value")));
        }
    }
    Ok(())
}

fn refuse_unsupported(
    templated: &Templated,
    found: impl IntoIterator<Item = Unsupported>,
) -> Result<(), Diagnostic> {
    let Some(reference) = found.into_iter().next() else { return Ok(()) };
    let location = templated.place_of(&reference.path).location();
    Err(Diagnostic::from(reference).with_location(location))
}

fn read_by<'f>(
    reference: &'f Reference,
    upstream: &'f ResolvedOutputs,
) -> impl Iterator<Item = (&'f String, &'f Value)> {
    let all = upstream.get(&reference.producer).into_iter().flat_map(|outputs| &outputs.values);
    all.filter(|(name, _)| reference.output.as_ref().is_none_or(|wanted| wanted == *name))
}

pub(crate) fn value_at<'v>(values: &'v Map<String, Value>, path: &[String]) -> Option<&'v Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(values.get(first)?, |value, step| {
        value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?))
    })
}

/// The path as a JSON pointer.
pub(crate) fn pointer(path: &[String]) -> String {
    path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}
