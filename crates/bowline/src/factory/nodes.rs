//! The stack that stands for one instance: a node for its graph, and one for each YAML step.

use bowline_core::dns::is_label;
use bowline_core::duration;
use bowline_sdk::without_nulls;
use serde::Serialize;
use serde_json::Value;

use super::Core;
use crate::stack::{Definition, Node, Stack};
use crate::{Diagnostic, ErrorCode, Result};

const SECRET_SCHEME: &str = "secret://";

/// The nodes of an instance's steps, in order, each with its name.
#[derive(Default)]
pub(super) struct Steps {
    pub before: Vec<(String, Node)>,
    pub after: Vec<(String, Node)>,
}

/// The node of a step. An instance's name has no dot, so no other instance's nodes start the same.
pub(super) fn step_name(instance: &str, step: &str) -> String {
    format!("{instance}.{step}")
}

pub(super) fn to_json(spec: &impl Serialize) -> Result<Value> {
    let refuse =
        |cause| Diagnostic::coded(ErrorCode::InvalidSpec, "the spec has no JSON form").with_cause(cause);
    let spec = without_nulls(serde_json::to_value(spec).map_err(refuse)?);
    Ok(if spec.is_null() { serde_json::json!({}) } else { spec })
}

impl Core {
    /// A spec as a stack file would have to write it, so that its text stays text.
    pub(super) fn spec(&self, spec: &impl Serialize) -> Result<Value> {
        self.as_text(to_json(spec)?)
    }

    fn as_text(&self, value: Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) if text.starts_with(SECRET_SCHEME) && !self.resolves_secrets => {
                let message = format!("a value of the spec starts with `{SECRET_SCHEME}`");
                let hint = "use `Factory::resolve_secrets` if it is meant to name a secret";
                return Err(Diagnostic::coded(ErrorCode::InvalidSpec, message).with_hint(hint).into());
            }
            Value::String(text) => {
                // A reference inside a longer text is a mistake only where references are expected.
                let is_meant = self.resolves_secrets && text.contains(SECRET_SCHEME);
                let text = if is_meant { text } else { bowline_source::escape(&text) };
                text.replace("${", r#"${"${"}"#).into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.as_text(item)).collect::<Result<_>>()?,
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, field)| Ok((key, self.as_text(field)?)))
                .collect::<Result<_>>()?,
            other => other,
        })
    }

    /// The graph's node between those of the steps, each needing the one before it.
    pub(super) fn chain(&self, name: &str, spec: Value, steps: Steps) -> Result<Stack> {
        let graph = Node::composition(name, Definition::yaml(&self.definition), spec)
            .key("mode", self.mode)
            .key("allowSecretsInSpec", self.allows_secrets_in_spec);
        let mut previous = None;
        let nodes = steps.before.into_iter().chain([(name.to_owned(), graph)]).chain(steps.after);
        self.stack(name, nodes.map(|(name, node)| previous.replace(name).into_iter().fold(node, Node::needs)))
    }

    /// For the calls that go by the cluster's records, and so need no spec.
    pub(super) fn bare(&self, name: &str) -> Result<Stack> {
        self.chain(name, serde_json::json!({}), Steps::default())
    }

    /// Each instance has a stack name of its own, and with it its own lock.
    pub(super) fn stack(&self, name: &str, nodes: impl IntoIterator<Item = Node>) -> Result<Stack> {
        if !is_label(name) {
            let message = format!("`{}` cannot name an instance", name.escape_debug());
            let hint = "use lower-case letters, digits and `-`, with a letter or digit at each end";
            return Err(Diagnostic::coded(ErrorCode::Usage, message).with_hint(hint).into());
        }
        let (header, timeout) = (&self.header, duration::format(self.timeout));
        let mut builder =
            Stack::builder(format!("{}.{} {}/{name}", header.kind, header.group, self.namespace))
                .namespace(&self.namespace)
                .key("defaults.apply.timeout", &timeout)
                .key("defaults.delete.timeout", &timeout);
        for (key, value) in &self.switches {
            builder = builder.key(&format!("defaults.apply.{key}"), value);
        }
        let mut stack = nodes.into_iter().fold(builder, |builder, node| builder.node(node)).build()?;
        stack.access = self.access.clone();
        stack = self.attempts.into_iter().fold(stack, Stack::attempts);
        let observers = self.observers.clone();
        Ok(stack
            .cancelled_by(&self.cancel)
            .observe(move |event| observers.iter().for_each(|hear| hear(event))))
    }
}
