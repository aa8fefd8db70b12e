//! What is known of a run before its first event: its plan, its clusters, and who started it.

use std::collections::BTreeMap;
use std::fmt;

use bowline_core::event::{Command, Outcome};
use bowline_core::{Digest, NodeId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::EffectiveInput;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub run_id: String,
    pub created_at: Timestamp,
    pub command: Command,
    pub stack_name: String,
    pub profile: Option<String>,
    /// The run that this one carries on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<String>,
    /// The run that this one rolls back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// The hash of the sealed plan that it ran from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_plan: Option<Digest>,
    /// The flags for selection and scheduling, which a resumed run takes over.
    pub flags: Map<String, Value>,
    /// Each use of `--var`, `--set` and their like, as `flag`, `node` and `argument`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Value>,
    /// Whether a value among those is masked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_masked_overrides: bool,
    /// Those that its nodes read, each as `NAME=VALUE`, and masked likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// By the stack's name for each.
    pub clusters: BTreeMap<String, ClusterIdentity>,
    /// Of what belongs to no node: the `runOnce` hooks.
    pub input: EffectiveInput,
    /// With those that a rerun of the failed nodes leaves out.
    pub nodes: Vec<RecordedNode>,
    pub provenance: Provenance,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedNode {
    pub id: NodeId,
    pub kind: String,
    /// The chart, path or definition, without credentials.
    pub source: String,
    /// Declared and inferred.
    pub needs: Vec<NodeId>,
    pub wave: u32,
    pub input_hash: Digest,
    pub input: EffectiveInput,
    /// How far the runs that this one carries on had got.
    #[serde(default, skip_serializing_if = "Progress::is_none")]
    pub earlier: Progress,
}

/// How far a node has got, over a run and all that it carries on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub attempts: u32,
    pub outcome: Option<Outcome>,
    /// Its last attempt failed, or was cut short.
    pub has_failed: bool,
    /// The revision that it wrote, if that attempt got as far as verifying it.
    pub applied: Option<u32>,
}

impl Progress {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterIdentity {
    /// Of the `kube-system` Namespace, if the credentials may read it.
    pub uid: Option<String>,
    pub server: String,
    pub sandbox: bool,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

impl ClusterIdentity {
    /// An address can come to mean another cluster, so it counts only if the earlier run could not read the uid.
    pub fn is_same_as(&self, earlier: &Self) -> bool {
        match &earlier.uid {
            Some(uid) => self.uid.as_ref() == Some(uid),
            None => (&self.server, self.sandbox) == (&earlier.server, earlier.sandbox),
        }
    }
}

impl fmt::Display for ClusterIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.sandbox { "a sandbox" } else { "the cluster" };
        write!(f, "{what} at {}, uid {}", self.server, self.uid.as_deref().unwrap_or("unreadable"))
    }
}

/// Recorded, and part of no input hash.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub created_by: String,
    pub host: String,
    pub pid: u32,
    pub ci_run_url: Option<String>,
    pub git_commit: Option<String>,
    pub git_dirty: Option<bool>,
    pub git_author: Option<String>,
    pub bowline_version: String,
    /// For a run on an agent: the client, its address, and the key that signed the bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_uid_decides_where_the_earlier_run_knew_it() {
        let at = |server: &str, uid: Option<&str>| ClusterIdentity {
            uid: uid.map(str::to_owned),
            server: server.to_owned(),
            sandbox: false,
            kubeconfig: None,
            context: None,
        };
        assert!(at("b", Some("1")).is_same_as(&at("a", Some("1"))));
        assert!(!at("a", Some("2")).is_same_as(&at("a", Some("1"))));
        assert!(!at("a", None).is_same_as(&at("a", Some("1"))));
        assert!(at("a", Some("1")).is_same_as(&at("a", None)));
        assert!(!at("b", None).is_same_as(&at("a", None)));
    }
}
