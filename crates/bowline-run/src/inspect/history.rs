//! A node's revisions, for people to read.

use std::sync::Arc;

use bowline_core::Diagnostic;
use bowline_stack::{Node, Plan};
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::connect::{Access, Clusters};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::kinds::{self, ReadRecords};

/// One revision of a node, as its cluster keeps it.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Revision {
    pub revision: u32,
    pub updated: Option<Timestamp>,
    pub status: String,
    /// These three are empty for a node that is not a release.
    pub chart: String,
    pub chart_version: String,
    pub app_version: String,
    pub description: String,
}

/// Oldest first.
pub async fn history(
    context: &Arc<Context>,
    plan: &Plan,
    node: &Node,
    access: Access,
) -> Result<Vec<Revision>, Diagnostic> {
    let connection = Clusters::new(plan, access, context)?.of(node).await?;
    let cx = NodeContext::new(context, node, connection, node.apply.timeout);
    let open = kinds::of(node).open(&cx, ReadRecords::Fresh).await?;
    // Helm describes a failure in the words of the error, which may quote a value.
    open.conceal_secrets(None).await;
    let listed = open.store().revisions().await?.into_iter().map(|revision| {
        let chart = revision.chart.unwrap_or_default();
        Revision {
            revision: revision.number,
            updated: revision.updated,
            status: revision.status.to_string(),
            chart: chart.name,
            chart_version: chart.version,
            app_version: chart.app_version,
            description: context.events.mask(&revision.description),
        }
    });
    Ok(listed.collect())
}
