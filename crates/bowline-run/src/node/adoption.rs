//! Retiring a Helm release whose objects a node has adopted, so that `helm uninstall` cannot delete them.

use bowline_core::{Diagnostic, ErrorCode};
use futures::future::try_join_all;

use crate::cluster::node_context::NodeContext;
use crate::kinds;
use crate::store::RevisionStore;
use crate::store::helm::HelmStore;
use crate::store::helm::records::HelmRecords;

/// Marks the release as uninstalled if it has no object left, and warns otherwise. The node is deployed either way.
pub(crate) async fn retire_release(cx: &NodeContext<'_>, namespace: &str, name: &str) {
    let release = cx.node.removed_neighbour(namespace, name, true);
    let theirs = NodeContext::new(cx.context, &release, cx.connection.clone(), cx.timeout);
    if let Err(error) = retire(cx, &theirs).await {
        let warning = error
            .context(format!("the Helm release `{namespace}/{name}` still lists objects that this node has adopted"))
            .with_hint("`helm uninstall` would delete them: adopt the rest, or take them out of that release's chart");
        cx.warn(warning);
    }
}

async fn retire(cx: &NodeContext<'_>, theirs: &NodeContext<'_>) -> Result<(), Diagnostic> {
    let mut store = HelmStore::new(theirs, HelmRecords::new(theirs).read().await?);
    let Some(labels) = store.history().await.labels else { return Ok(()) };
    if let Some(owner) = labels.other_owner(&cx.options.stack_labels) {
        return Err(Diagnostic::coded(ErrorCode::NotOwned, format!("it belongs to {owner}")));
    }
    let owner = kinds::of(theirs.node).owner();
    let objects = store.objects_in_effect()?;
    let live = try_join_all(objects.iter().map(|object| theirs.read(object)).collect::<Vec<_>>()).await?;
    if let Some(own) = live.iter().flatten().find(|live| owner.retains(&live.state)) {
        return Err(Diagnostic::coded(ErrorCode::NotOwned, format!("{} is still its own", own.reference)));
    }
    store.retire(&format!("Its objects were adopted by {}", cx.node.id)).await?;
    let node = theirs.node;
    cx.warn(Diagnostic::coded(
        ErrorCode::NotOwned,
        format!(
            "the Helm release `{}/{}` is marked as uninstalled, since all of its objects have been adopted",
            node.namespace, node.name
        ),
    ));
    Ok(())
}
