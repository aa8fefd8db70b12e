//! What decides a node's outcome, as digests.

use std::collections::BTreeMap;

use bowline_core::{Digest, Hasher};
use serde::{Deserialize, Serialize};

/// A digest for each part of a node's input, such as its chart or one values file. It holds no content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EffectiveInput(BTreeMap<String, Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Part {
    digest: Digest,
    /// A version or a path, for people. It is not hashed, so that a moved checkout is the same input.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    label: String,
}

impl EffectiveInput {
    pub fn add(&mut self, name: impl Into<String>, label: impl Into<String>, digest: Digest) {
        self.0.insert(name.into(), Part { digest, label: label.into() });
    }

    pub fn hash(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (name, part) in &self.0 {
            hasher.field(name).field(part.digest.as_bytes());
        }
        hasher.finish()
    }

    /// A phrase for each part that differs. Empty exactly if the hashes are equal.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let named = |name: &str, part: &Part| match part.label.as_str() {
            "" => name.to_owned(),
            label => format!("{name} ({label})"),
        };
        let present = self.0.iter().filter_map(|(name, now)| match earlier.0.get(name) {
            None => Some(format!("{} was added", named(name, now))),
            Some(then) if then.digest == now.digest => None,
            Some(then) if then.label == now.label => Some(format!("{} changed", named(name, now))),
            Some(then) => Some(format!("{name} changed from {} to {}", then.label, now.label)),
        });
        let gone = earlier.0.iter().filter(|(name, _)| !self.0.contains_key(*name));
        present.chain(gone.map(|(name, then)| format!("{} was removed", named(name, then)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(parts: &[[&str; 3]]) -> EffectiveInput {
        let mut input = EffectiveInput::default();
        parts.iter().for_each(|[name, label, content]| input.add(*name, *label, Digest::of(content)));
        input
    }

    #[test]
    fn each_difference_is_named() {
        let then = input(&[["chart", "a 1.0", "x"], ["values file 1", "v.yaml", "x"], ["`set`", "", "x"]]);
        let now = input(&[["chart", "a 1.1", "y"], ["values file 1", "v.yaml", "y"], ["`hooks`", "", "x"]]);
        assert_eq!(
            now.changes_since(&then),
            [
                "`hooks` was added",
                "chart changed from a 1.0 to a 1.1",
                "values file 1 (v.yaml) changed",
                "`set` was removed"
            ]
        );
        assert_ne!(now.hash(), then.hash());
    }

    #[test]
    fn a_renamed_file_is_the_same_input() {
        let [then, now] = ["a.yaml", "b.yaml"].map(|label| input(&[["values file 1", label, "x"]]));
        assert_eq!((now.hash(), now.changes_since(&then)), (then.hash(), vec![]));
    }
}
