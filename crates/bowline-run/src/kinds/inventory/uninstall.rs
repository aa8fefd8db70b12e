//! Deleting a node that keeps an inventory. It reads only the cluster, so the node's sources may be gone.

use bowline_core::Diagnostic;
use bowline_core::event::{Outcome, Phase};
use bowline_kube::change::{OnLoss, Owner};
use bowline_kube::json::is_terminating;
use bowline_kube::kinds;
use bowline_kube::object::Live;

use super::{InventoryNode, fresh};
use crate::cluster::node_context::DeletionPlan;
use crate::store::inventory::StoredInventory;
use crate::store::inventory::model::{Entry, Rank};

impl InventoryNode<'_> {
    pub(crate) async fn in_effect(&self) -> Result<DeletionPlan, Diagnostic> {
        let Some(stored) = self.read_for_deletion().await? else { return Ok(DeletionPlan::default()) };
        let removals = self.writer(stored, OnLoss::Destroy).plan_removal(|_| true).await?;
        let losses = removals
            .iter()
            .flat_map(|changes| changes.losses())
            .map(|(object, loss)| (object.clone(), loss.to_string()));
        let objects = removals.iter().flat_map(|changes| changes.removals()).map(|live| live.state.clone());
        Ok(DeletionPlan { objects: objects.collect(), probes: Vec::new(), losses: losses.collect() })
    }

    /// [`InventoryNode::in_effect`] has listed the losses beforehand.
    pub(crate) async fn delete(&self, on_loss: OnLoss) -> Result<Outcome, Diagnostic> {
        let Some(stored) = self.read_for_deletion().await? else { return Ok(Outcome::Absent) };
        self.remove(stored, on_loss).await.map(|()| Outcome::Deleted)
    }

    /// The inventory goes last, and only once it lists nothing: while it stands, `delete` can be run again.
    pub(crate) async fn remove(
        &self,
        mut stored: StoredInventory,
        on_loss: OnLoss,
    ) -> Result<(), Diagnostic> {
        let (cx, client) = (self.cx, self.cx.cluster.client());
        cx.enter(Phase::Uninstall);
        cx.context.before_write().await?;
        if stored.inventory.deployed().is_some() {
            stored.inventory.retire();
            self.store.save(client, &mut stored).await?;
        }
        let writer = self.writer(stored, on_loss);
        cx.context.interruptible(writer.clear()).await?;
        let mut stored = writer.into_stored();
        self.store.delete_payloads(|_| true).await?;
        if stored.inventory.objects.is_empty() {
            return Ok(self.store.delete_inventory().await?);
        }
        stored.inventory.revisions.clear();
        self.store.save(client, &mut stored).await
    }

    /// A `delete` that was broken off may have left the namespace on its way out, with the inventory in it.
    pub(crate) async fn read_after_deletion(&self) -> Result<Option<StoredInventory>, Diagnostic> {
        let stored = self.store.read().await?;
        if stored.as_ref().is_none_or(|stored| stored.inventory.deployed().is_none())
            && let Some(home) = self.own_namespace().await.filter(|home| is_terminating(&home.state))
        {
            self.cx.until_gone(vec![home]).await?;
            return self.store.read().await;
        }
        Ok(stored)
    }

    /// The node's own Namespace is the one object that a killed run can leave with no inventory to list it.
    async fn read_for_deletion(&self) -> Result<Option<StoredInventory>, Diagnostic> {
        if let Some(stored) = self.store.read().await? {
            return Ok(Some(stored));
        }
        let Some(Live { resource, reference, .. }) = self.own_namespace().await else { return Ok(None) };
        let entry =
            Entry { api_version: resource.api_version, rank: Rank::new(), applied: None, spared: false };
        let mut stored = fresh()?;
        stored.inventory.objects.insert(reference, entry);
        Ok(Some(stored))
    }

    /// The Namespace that the node lives in, if it is one of its objects. Many users may read no Namespace.
    async fn own_namespace(&self) -> Option<Live> {
        let (node, resource) = (self.cx.node, kinds::namespaces());
        let state = self.cx.cluster.client().get(&resource, None, &node.namespace).await.ok()??;
        let is_own = Owner::inventory(&node.namespace, &node.name).owns(&state);
        is_own.then(|| Live { reference: resource.reference(None, &node.namespace), resource, state })
    }
}
