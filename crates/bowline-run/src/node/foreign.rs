//! The secret fields of live objects that the node's own revisions did not write.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::ObjectRef;
use bowline_kube::change::{Owner, PlannedObject};

use crate::cluster::node_context::NodeContext;
use crate::context::secrecy::Secrecy;
use crate::kinds::dry_run::DryRunner;
use crate::kinds::{self, ReadRecords};
use crate::store::history::History;

/// Fills in [`NodeReport::foreign`](crate::kinds::dry_run::NodeReport::foreign). `history` is the node's own.
pub(crate) async fn look_up(dry_runner: &DryRunner<'_>, history: &History) {
    let cx = dry_runner.cx;
    let own = kinds::of(cx.node).owner();
    let mut foreign = HashMap::new();
    let mut by_owner: HashMap<Owner, Vec<ObjectRef>> = HashMap::new();
    for PlannedObject { desired, live, is_known, prediction, .. } in &dry_runner.seen().dry_run.objects {
        let Some(live) = live.as_ref().filter(|_| !prediction.changes.is_empty()) else { continue };
        let object = desired.reference.clone();
        let owners: Vec<Owner> = Owner::named_by(live).collect();
        if let Some(other) = owners.iter().find(|owner| **owner != own) {
            by_owner.entry(other.clone()).or_default().push(object);
        } else if !is_known || is_leftover(history, &object) {
            // No node has written an object without marks, so there is no record of it to be missed.
            foreign.insert(object, owners.is_empty().then(Arc::default));
        }
    }
    for (owner, objects) in by_owner {
        let (secrecy, recorded) = of_owner(cx, &owner, &objects).await.unwrap_or_default();
        for object in objects {
            let found = recorded.contains(&object).then(|| secrecy.clone());
            foreign.insert(object, found);
        }
    }
    dry_runner.seen().foreign = foreign;
}

/// What another node's records tell, and for which of its objects. `None` if they are gone or cannot be read.
async fn of_owner(
    cx: &NodeContext<'_>,
    owner: &Owner,
    objects: &[ObjectRef],
) -> Option<(Arc<Secrecy>, Vec<ObjectRef>)> {
    let [namespace, name] = owner.identity();
    let node = cx.node.removed_neighbour(namespace, name, owner.is_release());
    let theirs = NodeContext::new(cx.context, &node, cx.connection.clone(), cx.timeout);
    let open = kinds::of(&node).open(&theirs, ReadRecords::Fresh).await.ok()?;
    let history = open.store().history().await;
    let deployed = open.observe(&|kind| objects.iter().any(|object| object.kind == kind)).await.ok()??;
    let recorded = deployed.objects.into_iter().map(|live| live.reference);
    Some((history.secrecy().into(), recorded.filter(|object| !is_leftover(&history, object)).collect()))
}

/// Whether the object is left from a revision that is no longer in effect.
fn is_leftover(history: &History, object: &ObjectRef) -> bool {
    history.in_effect().iter().flat_map(|it| &it.details).any(|details| details.leftovers.contains(object))
}
