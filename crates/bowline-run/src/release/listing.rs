//! A release's revisions, for people to read.

use bowline_core::Diagnostic;
use bowline_stack::{Node, Plan};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::inputs;
use super::store::Store;
use crate::connect::{Access, Clusters};
use crate::context::Context;
use crate::session::Session;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub revision: u32,
    pub updated: Option<Timestamp>,
    pub status: String,
    pub chart: String,
    pub chart_version: String,
    pub app_version: String,
    pub description: String,
}

/// Oldest first.
pub async fn history(
    context: &Context,
    plan: &Plan,
    node: &Node,
    access: Access,
) -> Result<Vec<Revision>, Diagnostic> {
    let connection = Clusters::new(plan, access, context)?.of(node).await?;
    let session = Session::new(context, node, connection, node.apply.timeout);
    let store = Store::new(&session);
    let revisions = store.read().await?.revisions();
    let found = try_join_all(revisions.into_iter().map(|revision| store.get(revision))).await?;
    // Helm describes a failure in the words of the error, which may quote a value.
    inputs::conceal_secrets(context, node).await;
    let listed = found.into_iter().flatten().map(|stored| {
        let (chart, info) = (stored.record.chart_identity(), stored.record.info);
        Revision {
            revision: stored.record.version,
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
