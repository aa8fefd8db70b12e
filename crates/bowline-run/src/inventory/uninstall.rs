//! Deleting a node that keeps an inventory. It reads only the cluster, so the node's sources may be gone.

use bowline_core::Diagnostic;
use bowline_core::event::{Outcome, Phase};
use bowline_kube::change::{OnLoss, Owner};
use bowline_kube::json::is_terminating;
use bowline_kube::kinds;
use bowline_kube::object::Live;

use super::model::{Entry, Rank};
use super::store::Held;
use super::{Tracked, fresh};
use crate::session::Standing;

impl Tracked<'_> {
    pub(crate) async fn standing(&self) -> Result<Standing, Diagnostic> {
        let Some(held) = self.read_for_deletion().await? else { return Ok(Standing::default()) };
        let removals = self.ledger(held, OnLoss::Destroy).plan_removal(|_| true).await?;
        let losses = removals
            .iter()
            .flat_map(|changes| changes.losses())
            .map(|(object, loss)| (object.clone(), loss.to_string()));
        let objects = removals.iter().flat_map(|changes| changes.removals()).map(|live| live.state.clone());
        Ok(Standing { objects: objects.collect(), probes: Vec::new(), losses: losses.collect() })
    }

    /// [`Tracked::standing`] has listed the losses beforehand.
    pub(crate) async fn delete(&self, on_loss: OnLoss) -> Result<Outcome, Diagnostic> {
        let Some(held) = self.read_for_deletion().await? else { return Ok(Outcome::Absent) };
        self.remove(held, on_loss).await.map(|()| Outcome::Deleted)
    }

    /// The inventory goes last, and only once it lists nothing: while it stands, `delete` can be run again.
    pub(super) async fn remove(&self, mut held: Held, on_loss: OnLoss) -> Result<(), Diagnostic> {
        let (session, client) = (self.session, self.session.cluster.client());
        session.enter(Phase::Uninstall);
        session.context.check_not_aborted()?;
        if held.inventory.deployed().is_some() {
            held.inventory.retire();
            self.store.save(client, &mut held).await?;
        }
        let ledger = self.ledger(held, on_loss);
        session.context.interruptible(ledger.clear()).await?;
        let mut held = ledger.into_held();
        self.store.delete_payloads(|_| true).await?;
        if held.inventory.objects.is_empty() {
            return Ok(self.store.delete_inventory().await?);
        }
        held.inventory.revisions.clear();
        self.store.save(client, &mut held).await
    }

    /// A `delete` that was broken off may have left the namespace on its way out, with the inventory in it.
    pub(super) async fn read_after_deletion(&self) -> Result<Option<Held>, Diagnostic> {
        let held = self.store.read().await?;
        if held.as_ref().is_none_or(|held| held.inventory.deployed().is_none())
            && let Some(home) = self.own_namespace().await.filter(|home| is_terminating(&home.state))
        {
            self.session.until_gone(vec![home]).await?;
            return self.store.read().await;
        }
        Ok(held)
    }

    /// The node's own Namespace is the one object that a killed run can leave with no inventory to list it.
    async fn read_for_deletion(&self) -> Result<Option<Held>, Diagnostic> {
        if let Some(held) = self.store.read().await? {
            return Ok(Some(held));
        }
        let Some(Live { resource, reference, .. }) = self.own_namespace().await else { return Ok(None) };
        let entry =
            Entry { api_version: resource.api_version, rank: Rank::new(), applied: None, spared: false };
        let mut held = fresh()?;
        held.inventory.objects.insert(reference, entry);
        Ok(Some(held))
    }

    /// The Namespace that the node lives in, if it is one of its objects. Many users may read no Namespace.
    async fn own_namespace(&self) -> Option<Live> {
        let (node, resource) = (self.session.node, kinds::namespaces());
        let state = self.session.cluster.client().get(&resource, None, &node.namespace).await.ok()??;
        let is_own = Owner::inventory(&node.namespace, &node.name).owns(&state);
        is_own.then(|| Live { reference: resource.reference(None, &node.namespace), resource, state })
    }
}
