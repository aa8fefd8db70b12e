//! Failures grouped by what caused them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use bowline_core::event::EventKind;
use bowline_core::{Diagnostic, Digest, ErrorClass, Hasher, NodeId};
use serde::Serialize;

use crate::StoredRun;

const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureCluster {
    pub error_class: ErrorClass,
    pub error_digest: Digest,
    /// The first of the errors.
    pub error: Diagnostic,
    /// Failed attempts, those that were retried included.
    pub failed_events: usize,
    pub affected_nodes: usize,
    pub example_node_ids: Vec<NodeId>,
    #[serde(skip)]
    pub(crate) nodes: BTreeSet<NodeId>,
}

/// The widest first. Being interrupted is no cause.
pub(crate) fn clusters(run: &StoredRun) -> Vec<FailureCluster> {
    let names = run.summary.nodes.keys().flat_map(|id| [id.name(), id.namespace()]).collect();
    let mut clusters = BTreeMap::new();
    for event in &run.events {
        let EventKind::NodeFailed { node, error, .. } = &event.kind else { continue };
        if error.class == ErrorClass::Interrupted {
            continue;
        }
        let mut hasher = Hasher::default();
        let digest = hasher.field(error.class.to_string()).field(cause(&error.gist(), &names)).finish();
        let cluster = clusters.entry(digest).or_insert_with(|| FailureCluster {
            error_class: error.class,
            error_digest: digest,
            error: error.clone(),
            failed_events: 0,
            affected_nodes: 0,
            example_node_ids: Vec::new(),
            nodes: BTreeSet::new(),
        });
        cluster.failed_events += 1;
        cluster.nodes.insert(node.clone());
    }
    let mut clusters: Vec<FailureCluster> = clusters.into_values().collect();
    for cluster in &mut clusters {
        cluster.affected_nodes = cluster.nodes.len();
        cluster.example_node_ids = cluster.nodes.iter().take(EXAMPLES).cloned().collect();
    }
    clusters.sort_by_key(|cluster| Reverse((cluster.affected_nodes, cluster.failed_events)));
    clusters
}

/// The message without the words that differ from node to node: names, times, addresses and ids.
///
/// Plain numbers stay, since they are status and exit codes. `names` are those of all nodes, so that a word which
/// happens to be one node's name is dropped from every message alike.
fn cause(message: &str, names: &HashSet<&str>) -> String {
    let is_named_after_node = |part: &str| {
        let prefixes = part.match_indices('-').map(|(end, _)| &part[..end]);
        prefixes.chain([part]).any(|prefix| names.contains(prefix))
    };
    let varies = |word: &str| {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        (word.contains(|c: char| c.is_ascii_digit()) && !word.chars().all(|c| c.is_ascii_digit()))
            || word.split(|c: char| !(c.is_alphanumeric() || c == '-')).any(is_named_after_node)
    };
    message.split_whitespace().map(|word| if varies(word) { "*" } else { word }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_times_are_no_part_of_a_cause_but_codes_are() {
        let of = |message| cause(message, &HashSet::from(["api", "web-shop", "prod"]));
        assert_eq!(
            of("Deployment prod/api is not ready after 1m30s: pod api-fdcbb-xkqzw: ImagePullBackOff"),
            of("Deployment prod/web-shop is not ready after 5m: pod web-shop-0: ImagePullBackOff"),
        );
        assert_ne!(of("the hook exited with status 1"), of("the hook exited with status 2"));
        assert_ne!(of("pod api-0: ImagePullBackOff"), of("pod api-0: CrashLoopBackOff"));
    }
}
