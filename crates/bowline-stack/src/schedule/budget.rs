//! Caps on how many nodes of one sort run at once.

use std::fmt;

use crate::{Node, RunnerLimits};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Budget {
    pub scope: BudgetScope,
    pub limit: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BudgetScope {
    Group(String),
    Namespace { cluster: String, namespace: String },
    Kind(String),
}

impl Budget {
    /// The budgets that a node takes a share of while it runs.
    pub(super) fn all_of(node: &Node, limits: &RunnerLimits) -> Vec<Self> {
        let group = node
            .parallelism_group
            .clone()
            .map(|group| Self { scope: BudgetScope::Group(group), limit: limits.parallelism_group_limit });
        let namespace = (limits.max_parallel_per_namespace > 0).then(|| Self {
            scope: BudgetScope::Namespace {
                cluster: node.cluster.name.clone(),
                namespace: node.namespace.clone(),
            },
            limit: limits.max_parallel_per_namespace,
        });
        let kind = node.primary_kind.as_ref().and_then(|kind| {
            let (name, &limit) =
                limits.max_parallel_kind.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind))?;
            Some(Self { scope: BudgetScope::Kind(name.clone()), limit })
        });
        [group, namespace, kind].into_iter().flatten().collect()
    }
}

impl fmt::Display for BudgetScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(group) => write!(f, "group {group}"),
            Self::Namespace { cluster, namespace } => write!(f, "namespace {cluster}/{namespace}"),
            Self::Kind(kind) => write!(f, "kind {kind}"),
        }
    }
}
