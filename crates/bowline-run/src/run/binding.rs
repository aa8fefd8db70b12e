//! Binding a sealed plan to the clusters and revisions that its diff saw.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_seal::{SeenRevision, Sighting};
use bowline_stack::{Node, Plan, Problems};

use super::prune::Removed;
use super::select::for_each;
use crate::cluster::connect::{Access, Clusters};
use crate::cluster::node_context::NodeContext;
use crate::context::Context;
use crate::context::faults::Faults;
use crate::kinds::revisions_of;

pub type Sightings = BTreeMap<NodeId, Sighting>;

/// Where the selected nodes stand now, and those whose outputs they read.
pub async fn sight(
    context: &Arc<Context>,
    whole: &Plan,
    plan: &Plan,
    access: Access,
) -> Result<Sightings, Problems> {
    let nodes = plan.nodes().iter().chain(whole.producers(plan.nodes()));
    sight_each(context, &Clusters::new(whole, access, context)?, nodes.collect()).await
}

/// Fails with each difference from what was seen.
pub(crate) async fn check(
    context: &Arc<Context>,
    clusters: &Clusters,
    whole: &Plan,
    seen: &Sightings,
) -> Result<(), Problems> {
    let nodes = whole.nodes().iter().filter(|node| seen.contains_key(&node.id));
    compare(seen, sight_each(context, clusters, nodes.collect()).await?)
}

/// The same for the nodes that a run would prune, of which there may be neither more nor fewer.
pub(crate) async fn check_removed(
    context: &Arc<Context>,
    clusters: &Clusters,
    removed: Option<&Removed>,
    seen: &Sightings,
) -> Result<(), Problems> {
    let now = sight_removed(context, clusters, removed).await?;
    let unseen = now.keys().find(|id| !seen.contains_key(id)).map(|id| (id, "would now be pruned too"));
    match unseen
        .or_else(|| Some((seen.keys().find(|id| !now.contains_key(id))?, "is no longer there to prune")))
    {
        Some((id, change)) => Err(stale(id, change).into()),
        None => compare(seen, now),
    }
}

pub(crate) async fn sight_removed(
    context: &Arc<Context>,
    clusters: &Clusters,
    removed: Option<&Removed>,
) -> Result<Sightings, Problems> {
    sight_each(context, clusters, removed.map_or(&[][..], |removed| removed.plan.nodes()).iter().collect())
        .await
}

fn stale(id: &NodeId, change: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::StalePlan, format!("the plan is stale: `{id}` {change}"))
        .with_hint("seal and review the plan again")
}

/// `seen` has each node of `found`.
fn compare(seen: &Sightings, found: Sightings) -> Result<(), Problems> {
    let mut faults = Faults::default();
    for (id, now) in found {
        let then = &seen[&id];
        if now.cluster_uid != then.cluster_uid {
            let error = Diagnostic::coded(
                ErrorCode::WrongCluster,
                format!("the plan was sealed for another cluster than this `{}`", id.cluster()),
            )
            .with_note(format!("it saw the uid {}, and this one has {}", then.cluster_uid, now.cluster_uid));
            faults.add(&id, error.with_hint("check the kubeconfig and context"));
        } else if now.latest != then.latest {
            let error = stale(&id, "has changed since it was sealed")
                .with_note(format!("it was {}", describe(then)))
                .with_note(format!("it is {}", describe(&now)));
            faults.add(&id, error);
        }
    }
    faults.check()
}

fn describe(sighting: &Sighting) -> String {
    sighting.latest.as_ref().map_or(
        "not installed".to_owned(),
        |SeenRevision { revision, status, updated }| {
            format!("at revision {revision}, {status}, of {updated}")
        },
    )
}

async fn sight_each(
    context: &Arc<Context>,
    clusters: &Clusters,
    nodes: Vec<&Node>,
) -> Result<Sightings, Problems> {
    let (mut faults, mut sightings) = (Faults::default(), Sightings::new());
    for (node, sighting) in for_each(nodes, |node| sight_one(context, clusters, node)).await {
        sightings.extend(faults.keep(&node.id, sighting).map(|sighting| (node.id.clone(), sighting)));
    }
    faults.check().map(|()| sightings)
}

async fn sight_one(context: &Arc<Context>, clusters: &Clusters, node: &Node) -> Result<Sighting, Diagnostic> {
    let cx = NodeContext::new(context, node, clusters.of(node).await?, node.apply.timeout);
    let unknown = |error: Diagnostic| {
        error
            .context(format!("cannot tell which cluster `{}` is", node.id.cluster()))
            .with_hint("a bound plan needs the right to get the Namespace kube-system")
    };
    let uid = cx.cluster.uid().await.map_err(|error| unknown(error.into()))?;
    let cluster_uid = uid.ok_or_else(|| {
        unknown(Diagnostic::coded(ErrorCode::ObjectNotFound, "it has no Namespace kube-system"))
    })?;
    let latest = revisions_of(&cx).await?.pop().map(|latest| SeenRevision {
        revision: latest.number,
        status: latest.status.to_string(),
        updated: latest.updated.unwrap_or_default().to_string(),
    });
    Ok(Sighting { cluster_uid: cluster_uid.to_owned(), latest })
}
