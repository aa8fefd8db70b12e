//! Deleting the objects that an inventory lists.

use std::collections::{BTreeMap, HashSet};

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{ChangeSet, OnLoss};
use bowline_kube::kinds::crds;
use bowline_kube::object::Live;
use futures::future::try_join_all;

use super::occupants::first_occupant;
use super::writer::InventoryWriter;
use crate::context::items::{self, Item};
use crate::kinds::composition::retire;
use crate::store::inventory::model::Rank;

/// A Namespace or a CRD: other objects need it first, and are lost with it.
pub(crate) fn is_container(object: &ObjectRef) -> bool {
    object.is("", "Namespace") || *object == crds().reference(None, &object.name)
}

/// The last is deleted first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// The Namespace that holds the inventory.
    Home,
    Container,
    Ranked(Rank),
}

impl InventoryWriter<'_> {
    /// Deletes what this pass did not want, and leaves the inventory with the rest, unsaved.
    pub(crate) async fn prune(&self) -> Result<(), Diagnostic> {
        let wanted = locked(&self.wanted).clone();
        self.remove(|object| !wanted.contains_key(object)).await?;
        self.stored.lock().await.inventory.objects.extend(wanted);
        Ok(())
    }

    /// Deletes everything, except a Namespace or a CRD that would take someone else's objects along.
    pub(crate) async fn clear(&self) -> Result<(), Diagnostic> {
        self.remove(|object| !is_container(object)).await?;
        let mut occupied: HashSet<ObjectRef> = HashSet::new();
        for container in self.plan_removal(is_container).await?.iter().flat_map(ChangeSet::removals) {
            let object = &container.reference;
            let reason = match (first_occupant(self.cx, container).await?, occupied.iter().min()) {
                (Some(occupant), _) => format!("so as not to lose {occupant}, which is not this node's"),
                // It comes last. Without the inventory in it, no later `delete` would know of the others.
                (None, Some(other)) if self.is_home(object) => {
                    format!("since it holds the record of {other}")
                }
                (None, _) => continue,
            };
            self.cx.warn(
                Diagnostic::new(format!("{object} was kept, {reason}")).with_hint(
                    "if nothing else needs it, remove what it holds and run `bowline delete` again",
                ),
            );
            occupied.insert(object.clone());
        }
        self.spare(occupied.iter()).await;
        self.remove(|object| is_container(object) && !occupied.contains(object)).await
    }

    /// Gives up those of the objects that are the node's, so that pruning leaves them to their new owner.
    pub(crate) async fn hand_over(&self, objects: &[Live]) -> Result<(), Diagnostic> {
        let own = objects.iter().filter(|object| self.owner.owns(&object.state));
        let writes = own.map(|object| self.owner.let_go(&self.cx.cluster, object, self.policy.manager));
        try_join_all(writes.collect::<Vec<_>>()).await?;
        let listed = &mut self.stored.lock().await.inventory.objects;
        listed.retain(|listed, _| objects.iter().all(|object| object.reference != *listed));
        Ok(())
    }

    /// One change set for each turn, in the order of deletion.
    pub(crate) async fn plan_removal(
        &self,
        is_dropped: impl Fn(&ObjectRef) -> bool,
    ) -> Result<Vec<ChangeSet>, Diagnostic> {
        let namespace = &self.cx.node.namespace;
        let mut turns: BTreeMap<Turn, Vec<Item>> = BTreeMap::new();
        for (object, entry) in &self.stored.lock().await.inventory.objects {
            if !is_dropped(object) || (entry.spared && self.policy.on_loss != OnLoss::Destroy) {
                continue;
            }
            let turn = match is_container(object) {
                true if self.is_home(object) => Turn::Home,
                true => Turn::Container,
                false => Turn::Ranked(entry.rank.clone()),
            };
            turns.entry(turn).or_default().push(Item { source: String::new(), body: entry.stub(object) });
        }
        let (cluster, catalog) = (&self.cx.cluster, self.cx.cluster.catalog());
        let plan = |stubs: &Vec<Item>| {
            let listed = items::resolve_stored(&catalog, stubs, namespace);
            ChangeSet::plan(cluster, Vec::new(), listed, Some(&self.owner), self.policy)
        };
        Ok(try_join_all(turns.values().rev().map(plan).collect::<Vec<_>>()).await?)
    }

    /// An object that is left so as not to lose data stays listed, so that `delete` still finds it.
    async fn remove(&self, is_dropped: impl Fn(&ObjectRef) -> bool) -> Result<(), Diagnostic> {
        let mut spared = HashSet::new();
        for changes in self.plan_removal(&is_dropped).await? {
            self.count_writes(changes.removals().count());
            self.cx.report_spared(&changes);
            let protected = changes.spared().iter().filter(|spared| spared.loss.is_some());
            spared.extend(protected.map(|spared| spared.object.clone()));
            let applied = self.cx.execute(changes, self.policy, None).await?;
            let protected = applied.spared.into_iter().filter(|spared| spared.loss.is_some());
            spared.extend(protected.map(|spared| spared.object));
            self.cx.until_gone(applied.lingering).await?;
        }
        self.spare(spared.iter()).await;
        let dropped: Vec<ObjectRef> = self
            .stored
            .lock()
            .await
            .inventory
            .objects
            .keys()
            .filter(|object| is_dropped(object))
            .cloned()
            .collect();
        retire(self.cx, &dropped).await?;
        let destroys = self.policy.on_loss == OnLoss::Destroy;
        let listed = &mut self.stored.lock().await.inventory.objects;
        listed.retain(|object, entry| !is_dropped(object) || (entry.spared && !destroys));
        Ok(())
    }

    fn is_home(&self, object: &ObjectRef) -> bool {
        object.is("", "Namespace") && object.name == self.cx.node.namespace
    }

    async fn spare(&self, objects: impl Iterator<Item = &ObjectRef>) {
        let listed = &mut self.stored.lock().await.inventory.objects;
        for object in objects {
            listed.entry(object.clone()).and_modify(|entry| entry.spared = true);
        }
    }
}
