//! `plan.json`: which nodes run, in what order, and from which inputs.

use std::collections::BTreeMap;

use bowline_core::event::Command;
use bowline_core::{Digest, NodeId};
use bowline_stack::{Override, Placement, Runner, Selector};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SealedPlan {
    pub command: Command,
    /// None where the stack is only called after its folder.
    pub stack_name: Option<String>,
    pub profile: Option<String>,
    pub runner: Runner,
    pub fail_fast: bool,
    pub retry: u32,
    /// `secret` or `configmap`, as in `HELM_DRIVER`.
    pub helm_driver: String,
    /// `--secret-provider`, if it was given.
    pub secret_provider: Option<String>,
    /// `--var`, `--set` and their like. The files that they name are among the inputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// Whether the needs that it leaves out must be deployed when it runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checks_needs: bool,
    pub nodes: Vec<SealedNode>,
    /// Of all the inputs, those of no node included.
    pub inputs_hash: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    /// In a plan for an agent. `nodes` are then all whose inputs it has, and the run chooses among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
}

/// How a run is to choose its nodes, as it would from the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub selector: Selector,
    pub infer_deps: bool,
    pub infer_config_refs: bool,
    /// Whether it also deletes the nodes that have left the files.
    pub prune: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SealedNode {
    #[serde(flatten)]
    pub placement: Placement,
    pub kind: String,
    /// For people: the chart, path or definition as written, and the version that a chart came to.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
    pub input_hash: Digest,
}

/// What the clusters were like when the diff was taken. The plan holds only while they still are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    pub nodes: BTreeMap<NodeId, Sighting>,
    pub diff_summary_hash: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prune: Option<Pruning>,
}

/// The nodes that have left the files, and that the plan deletes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    /// What they were found by.
    pub selector: Selector,
    pub nodes: BTreeMap<NodeId, Sighting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    /// That of the Namespace `kube-system`.
    pub cluster_uid: String,
    /// None if the node was not installed.
    pub latest: Option<SeenRevision>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenRevision {
    pub revision: u32,
    pub status: String,
    /// Tells a revision from one of the same number after a reinstall.
    pub updated: String,
}
