//! The identity of a node in a stack.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// `<cluster>/<namespace>/<name>`. Cheap to clone, and ordered by the bytes of that text.
///
/// A cluster name may hold slashes, as cloud providers' names do; the other parts may not.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeId(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a node id of the form cluster/namespace/name")]
pub struct InvalidNodeId(String);

impl NodeId {
    pub fn new(cluster: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{cluster}/{namespace}/{name}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn cluster(&self) -> &str {
        self.part_from_end(2)
    }

    pub fn namespace(&self) -> &str {
        self.part_from_end(1)
    }

    pub fn name(&self) -> &str {
        self.part_from_end(0)
    }

    fn part_from_end(&self, index: usize) -> &str {
        self.0.rsplitn(3, '/').nth(index).unwrap_or_default()
    }
}

impl FromStr for NodeId {
    type Err = InvalidNodeId;

    fn from_str(text: &str) -> Result<Self, InvalidNodeId> {
        let id = Self(text.into());
        if (0..3).any(|index| id.part_from_end(index).is_empty()) {
            return Err(InvalidNodeId(text.to_owned()));
        }
        Ok(id)
    }
}

impl TryFrom<String> for NodeId {
    type Error = InvalidNodeId;

    fn try_from(text: String) -> Result<Self, InvalidNodeId> {
        text.parse()
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// For each id, the shortest of its name, `namespace/name` and itself that no other has.
pub fn short_labels(ids: &[&NodeId]) -> Vec<String> {
    let forms: [fn(&NodeId) -> String; 2] =
        [|id| id.name().to_owned(), |id| format!("{}/{}", id.namespace(), id.name())];
    let shared = forms.map(|form| {
        let mut seen = HashSet::new();
        ids.iter().map(|id| form(id)).filter(|label| !seen.insert(label.clone())).collect::<HashSet<_>>()
    });
    let shortest = |id: &NodeId| {
        forms
            .iter()
            .zip(&shared)
            .find_map(|(form, shared)| Some(form(id)).filter(|label| !shared.contains(label)))
    };
    ids.iter().map(|id| shortest(id).unwrap_or_else(|| id.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_name_may_hold_slashes() {
        let id: NodeId = "arn:aws:eks:cluster/prod/data/db".parse().unwrap();
        assert_eq!((id.cluster(), id.namespace(), id.name()), ("arn:aws:eks:cluster/prod", "data", "db"));
        assert!("data/db".parse::<NodeId>().is_err());
        assert!("a//c".parse::<NodeId>().is_err());
    }
}
