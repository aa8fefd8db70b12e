//! What `apply` or `delete` would do to a node that keeps an inventory. It plans as they do, and writes nothing.

use std::collections::{HashMap, HashSet};

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Depth, OnLoss};
use bowline_kube::object::{Live, Object};
use jiff::Timestamp;

use super::work::Workload;
use super::writer::{InventoryWriter, Ranked};
use super::{InventoryNode, fresh};
use crate::context::faults::merged;
use crate::kinds::composition;
use crate::kinds::dry_run::{DryRunner, expected_object, keep_as_warnings};
use crate::kinds::inputs::ResolvedOutputs;
use crate::node::diff::NodeAction;
use crate::store::inventory::StoredInventory;

/// Takes the place of a [`InventoryWriter`] that writes.
pub(crate) struct InventoryDryRun<'a> {
    writer: &'a InventoryWriter<'a>,
    pub dry_runner: &'a DryRunner<'a>,
}

impl InventoryDryRun<'_> {
    /// Gives the objects as they would be afterwards. `peers` are the node's objects that other calls take.
    pub(crate) async fn put(&self, objects: Vec<Ranked>, peers: &[Object]) -> Result<Vec<Live>, Diagnostic> {
        let changes = self.writer.plan_put(objects, peers).await?;
        let dry_run = self.dry_runner.dry_run(changes, self.writer.policy).await;
        let expected = dry_run.objects.iter().filter_map(expected_object).collect();
        self.dry_runner.add(dry_run);
        Ok(expected)
    }

    /// For objects with expressions in place of some values, of which the server could make no sense.
    pub(crate) async fn put_partial(&self, objects: Vec<Ranked>) -> Result<(), Diagnostic> {
        let (cluster, policy) = (&self.dry_runner.cx.cluster, self.writer.policy);
        let mut dry_run =
            self.writer.plan_put(objects, &[]).await?.dry_run(cluster, policy, Depth::Local).await;
        keep_as_warnings(&mut dry_run);
        self.dry_runner.add(dry_run);
        self.dry_runner.seen().is_partial = true;
        Ok(())
    }

    /// Says whether there can be no objects but those that it came to.
    async fn run(&self, workload: &Workload, since: Timestamp) -> Result<bool, Diagnostic> {
        if let Workload::Composition(composition) = workload {
            return composition.dry_run(self, since).await;
        }
        let (objects, are_all) = workload.plan_ahead(self.dry_runner.cx).await?;
        self.put(objects, &[]).await.map(|_| are_all)
    }
}

impl InventoryNode<'_> {
    /// With no `upstream`, expressions stand in for outputs.
    pub(crate) async fn plan_ahead(
        &self,
        dry_runner: &DryRunner<'_>,
        upstream: Option<&ResolvedOutputs>,
    ) -> Result<(), Diagnostic> {
        let cx = self.cx;
        let stored = self.store.read().await?.map_or_else(fresh, Ok)?;
        let inventory = &stored.inventory;
        let latest = inventory.revisions.last().map(|latest| latest.number);
        dry_runner.begin(
            if inventory.deployed().is_some() { NodeAction::Upgrade } else { NodeAction::Install },
            latest,
        );
        let mut writer = self.writer(stored.clone(), OnLoss::Refuse);

        let are_all = if let Some(upstream) = upstream {
            let payload = self.load(upstream).await.map_err(merged)?;
            let digest = payload.digest(cx)?;
            let (number, since) =
                match inventory.current().filter(|current| current.digest == digest && !cx.options.reapply) {
                    Some(current) => {
                        dry_runner.begin(NodeAction::Unchanged, latest);
                        (current.number, current.updated)
                    }
                    None => {
                        dry_runner.check_record(self.store.pack_payload(inventory.next_number(), &payload));
                        writer.recall(self.deployed_objects(&stored, dry_runner).await.unwrap_or_default());
                        (inventory.next_number(), Timestamp::now())
                    }
                };
            let workload = Workload::new(cx, &payload, inventory, number).await?;
            InventoryDryRun { writer: &writer, dry_runner }
                .run(&workload, since)
                .await
                .map_err(|error| writer.masked(error))?
        } else {
            writer.recall(self.deployed_objects(&stored, dry_runner).await.unwrap_or_default());
            composition::dry_run_unresolved(&InventoryDryRun { writer: &writer, dry_runner }).await?
        };
        if are_all {
            let wanted: HashSet<ObjectRef> = writer.planned().keys().cloned().collect();
            for changes in writer.plan_removal(|object| !wanted.contains(object)).await? {
                dry_runner.examine(changes, writer.policy).await;
            }
        }
        Ok(())
    }

    /// What the deployed revision comes to, for telling a change in the files from drift.
    async fn deployed_objects(
        &self,
        stored: &StoredInventory,
        dry_runner: &DryRunner<'_>,
    ) -> Option<HashMap<ObjectRef, Object>> {
        let revision = stored.inventory.deployed()?;
        let payload = self.store.find_payload(revision.number).await.ok()??;
        // That revision may have objects which the node is about to give to another.
        let cx = self.cx.in_retrospect();
        let workload = Workload::new(&cx, &payload, &stored.inventory, revision.number).await.ok()?;
        let writer = InventoryNode::new(&cx).writer(stored.clone(), OnLoss::Refuse);
        InventoryDryRun { writer: &writer, dry_runner: &dry_runner.aside() }
            .run(&workload, revision.updated)
            .await
            .ok()?;
        let objects = std::mem::take(&mut *writer.planned());
        Some(objects)
    }

    pub(crate) async fn dry_run_removal(&self, dry_runner: &DryRunner<'_>) -> Result<(), Diagnostic> {
        let Some(stored) = self.store.read().await? else {
            dry_runner.begin(NodeAction::Unchanged, None);
            return Ok(());
        };
        dry_runner.begin(NodeAction::Remove, stored.inventory.revisions.last().map(|latest| latest.number));
        let writer = self.writer(stored, OnLoss::Destroy);
        for changes in writer.plan_removal(|_| true).await? {
            dry_runner.examine(changes, writer.policy).await;
        }
        Ok(())
    }
}
