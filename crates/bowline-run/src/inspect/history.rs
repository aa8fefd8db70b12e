//! A node's revisions, for people to read.

use bowline_core::Diagnostic;
use bowline_stack::{Node, NodeKind, Plan};
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::connect::{Access, Clusters};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::kinds::chart::{ChartNode, inputs};
use crate::kinds::inventory::InventoryNode;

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

/// Helm's words, which are the only record of which revision a rollback has copied.
const ROLLBACK_TO: &str = "Rollback to ";

pub(crate) fn describe_rollback(to: u32) -> String {
    format!("{ROLLBACK_TO}{to}")
}

pub(crate) fn rollback_target(description: &str) -> Option<u32> {
    description.strip_prefix(ROLLBACK_TO)?.parse().ok()
}

/// Oldest first.
pub async fn history(
    context: &Context,
    plan: &Plan,
    node: &Node,
    access: Access,
) -> Result<Vec<Revision>, Diagnostic> {
    let connection = Clusters::new(plan, access, context)?.of(node).await?;
    revisions(&NodeContext::new(context, node, connection, node.apply.timeout)).await
}

pub(crate) async fn revisions(cx: &NodeContext<'_>) -> Result<Vec<Revision>, Diagnostic> {
    let (context, node) = (cx.context, cx.node);
    if !matches!(node.kind, NodeKind::Release(_)) {
        let revisions =
            InventoryNode::new(cx).inventory().await?.into_iter().flat_map(|inventory| inventory.revisions);
        let listed = revisions.map(|revision| Revision {
            revision: revision.number,
            updated: Some(revision.updated),
            status: revision.status.to_string(),
            description: revision.description,
            ..Revision::default()
        });
        return Ok(listed.collect());
    }
    // Helm describes a failure in the words of the error, which may quote a value.
    inputs::conceal_secrets(context, node, None).await;
    let listed = ChartNode::new(cx).records().await?.into_iter().map(|record| {
        let (chart, info) = (record.chart_identity(), record.info);
        Revision {
            revision: record.version,
            updated: info.last_deployed.parse().ok(),
            status: info.status.to_string(),
            chart: chart.name,
            chart_version: chart.version,
            app_version: chart.app_version,
            description: context.events.mask(&info.description),
        }
    });
    Ok(listed.collect())
}
