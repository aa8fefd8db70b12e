//! Connections to clusters, the lock, and what a node may ask of a cluster.

pub(crate) mod access;
pub(crate) mod admitted;
pub(crate) mod connect;
pub(crate) mod hook_pods;
pub(crate) mod labels;
pub(crate) mod lock;
pub(crate) mod node_context;
pub(crate) mod ownership;
pub(crate) mod releases;
pub(crate) mod rollout;
pub(crate) mod rules;
