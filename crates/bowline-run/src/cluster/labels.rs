//! The labels by which a node's record says whose it is, and where it stood in its stack.
//!
//! Together the records are the stack's inventory: nothing else has to be kept true, and a killed run cannot
//! leave a node unlisted. They are labels, so that they outlive a `helm upgrade` and can be listed alone.

use std::collections::BTreeMap;

use bowline_core::{Digest, Hasher, NodeId};
use bowline_stack::{Node, StackInfo};
use serde_json::{Value, json};

/// The field manager of bowline's own records and, unless a node names another, of what is not a release's.
pub(crate) const MANAGER: &str = "bowline";
pub(crate) const FORMAT_LABEL: &str = "bowline.dev/format";
/// The stack, profile and cluster that a record belongs to.
pub(crate) const STACK_LABEL: &str = "bowline.dev/stack";
const WAVE_LABEL: &str = "bowline.dev/wave";
/// Each is followed by a digest, since ids and tags may hold what a label's name may not.
const NEEDS_PREFIX: &str = "needs.bowline.dev/";
const TAGS_PREFIX: &str = "tags.bowline.dev/";

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StackLabels(Labels);

impl StackLabels {
    /// Empty if the stack has no name. `node` has its declared edges, which no selection changes.
    pub(crate) fn of(stack: &StackInfo, node: &Node) -> Self {
        let Some(mark) = stack_digest(stack, &node.cluster.name) else { return Self::default() };
        let wave =
            (node.effective_wave > 0).then(|| (WAVE_LABEL.to_owned(), node.effective_wave.to_string()));
        let needs = node.needs.iter().map(|need| name_for(NEEDS_PREFIX, need.id.as_str()));
        let tags = node.tags.iter().map(|tag| name_for(TAGS_PREFIX, tag));
        let present = needs.chain(tags).map(|name| (name, "true".to_owned()));
        Self(present.chain(wave).chain([(STACK_LABEL.to_owned(), mark)]).collect())
    }

    pub(crate) fn among(labels: &Labels) -> Self {
        Self(labels.clone().into_iter().filter(|(name, _)| is_stack_label(name)).collect())
    }

    pub(crate) fn on(record: &Value) -> Self {
        Self::among(&serde_json::from_value(record["metadata"]["labels"].clone()).unwrap_or_default())
    }

    pub(crate) fn stack(&self) -> Option<&str> {
        self.0.get(STACK_LABEL).map(String::as_str)
    }

    pub(crate) fn wave(&self) -> u32 {
        self.0.get(WAVE_LABEL).and_then(|wave| wave.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.0.contains_key(&name_for(TAGS_PREFIX, tag))
    }

    pub(crate) fn needs(&self, node: &NodeId) -> bool {
        self.0.contains_key(&name_for(NEEDS_PREFIX, node.as_str()))
    }

    /// Puts these marks in the place of any that the labels hold.
    pub(crate) fn replace_in(&self, labels: &mut Labels) {
        labels.retain(|name, _| !is_stack_label(name));
        labels.extend(self.0.clone());
    }

    /// The merge patch that turns a record with the `former` marks into one with these.
    pub(crate) fn patch_over(&self, former: &Self) -> Value {
        let dropped = former.0.keys().map(|name| (name, None));
        let labels: BTreeMap<_, _> =
            dropped.chain(self.0.iter().map(|(name, value)| (name, Some(value)))).collect();
        json!({"metadata": {"labels": labels}})
    }
}

/// `None` if the stack has no name.
pub(crate) fn stack_digest(stack: &StackInfo, cluster: &str) -> Option<String> {
    let mut hasher = Hasher::default();
    hasher.field(&stack.name).field(stack.profile.as_deref().unwrap_or_default()).field(cluster);
    stack.name_is_explicit.then(|| hasher.finish().hex()[..40].to_owned())
}

fn is_stack_label(label: &str) -> bool {
    [STACK_LABEL, WAVE_LABEL].contains(&label)
        || label.starts_with(NEEDS_PREFIX)
        || label.starts_with(TAGS_PREFIX)
}

fn name_for(prefix: &str, text: &str) -> String {
    format!("{prefix}{}", &Digest::of(text).hex()[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_reads_whole() {
        let stack_labels = StackLabels::on(&json!({"metadata": {"labels": {
            "owner": "helm",
            "bowline.dev/stack": "0123",
            "bowline.dev/wave": "2",
            "tags.bowline.dev/ba7816bf8f01cfea": "true",
            "needs.bowline.dev/dc8a8c36a5fd4823": "true",
        }}}));
        assert_eq!((stack_labels.stack(), stack_labels.wave(), stack_labels.0.len()), (Some("0123"), 2, 4));
        assert!(stack_labels.has_tag("abc") && !stack_labels.has_tag("ab"));
        assert!(
            stack_labels.needs(&NodeId::new("prod", "shop", "db"))
                && !stack_labels.needs(&NodeId::new("prod", "shop", "api"))
        );
    }
}
