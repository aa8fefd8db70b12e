//! The life of a node that keeps an inventory: manifests, or a composition.

pub(crate) mod dry_run;
pub(crate) mod occupants;
pub(crate) mod removal;
pub(crate) mod uninstall;
pub(crate) mod work;
pub(crate) mod writer;

use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{OnLoss, Policy};
use bowline_stack::{NodeKind, Strategy};
use futures::future::try_join_all;
use jiff::Timestamp;

pub(crate) use self::dry_run::InventoryDryRun;
pub(crate) use self::work::Applied;
use self::work::Workload;
use self::writer::InventoryWriter;
use super::composition::revision::load_revision;
use super::inputs::ResolvedOutputs;
use super::manifests;
use crate::cluster::labels::{MANAGER, StackLabels};
use crate::cluster::node_context::{NodeContext, owner_of};
use crate::context::faults::{Errors, merged};
use crate::context::items::{self, Item};
use crate::context::random_bytes;
use crate::inspect::history::{describe_rollback, rollback_target};
use crate::store::inventory::model::{Inventory, InventoryStatus};
pub(crate) use crate::store::inventory::node_of_inventory;
use crate::store::inventory::payload::Payload;
use crate::store::inventory::{InventoryStore, StoredInventory};

pub(crate) struct InventoryNode<'a> {
    pub cx: &'a NodeContext<'a>,
    pub store: InventoryStore<'a>,
}

impl<'a> InventoryNode<'a> {
    pub(crate) fn new(cx: &'a NodeContext<'a>) -> Self {
        Self { cx, store: InventoryStore { cx } }
    }

    pub(crate) async fn inventory(&self) -> Result<Option<Inventory>, Diagnostic> {
        Ok(self.store.read().await?.map(|stored| stored.inventory))
    }

    /// Those of the node's inventory, if it has one.
    pub(crate) async fn stack_labels(&self) -> Result<Option<StackLabels>, Diagnostic> {
        Ok(self.store.read().await?.map(|stored| stored.stack_labels))
    }

    /// What the last revision that succeeded was made from.
    pub(crate) async fn deployed_payload(&self) -> Result<Option<Payload>, Diagnostic> {
        let Some(revision) = self.inventory().await?.and_then(|inventory| Some(inventory.deployed()?.number))
        else {
            return Ok(None);
        };
        self.store.find_payload(revision).await
    }

    /// Reads the node's files. A composition's spec takes its values from `upstream`.
    async fn load(&self, upstream: &ResolvedOutputs) -> Result<Payload, Errors> {
        let (context, node) = (self.cx.context, self.cx.node);
        match &node.kind {
            NodeKind::Manifests(files) => {
                Ok(Payload::Manifests { objects: manifests::load(context, files, &node.namespace).await? })
            }
            NodeKind::Composition(composition) => {
                let deployed = self.deployed_payload().await?;
                Ok(Payload::Composition(
                    load_revision(
                        context,
                        composition,
                        Some(upstream),
                        deployed.as_ref().and_then(Payload::spec),
                    )
                    .await?
                    .0,
                ))
            }
            NodeKind::Release(_) => Err(Diagnostic::new("a release keeps no inventory").into()),
        }
    }

    pub(crate) async fn apply(&self, upstream: &ResolvedOutputs) -> Result<(Outcome, Applied), Diagnostic> {
        self.cx.enter(Phase::Render);
        let payload =
            self.cx.context.interruptible(async { self.load(upstream).await.map_err(merged) }).await?;
        let (cx, digest) = (self.cx, payload.digest(self.cx)?);
        let mut stored =
            cx.context.interruptible(self.read_after_deletion()).await?.map_or_else(fresh, Ok)?;
        if stored.inventory.current().is_some_and(|current| current.digest == digest) && !cx.options.reapply {
            return cx.context.interruptible(self.keep(stored, &payload)).await;
        }
        self.forget_unwritten(&mut stored).await?;
        let (is_first, deployed) = (
            stored.inventory.revisions.is_empty(),
            stored.inventory.deployed().map(|revision| revision.number),
        );
        let number = stored.inventory.next_number();
        let (phase, description) =
            if deployed.is_some() { (Phase::Upgrade, "Upgrade") } else { (Phase::Install, "Install") };
        cx.enter(phase);
        let error = match self.deploy(&mut stored, &payload, description.to_owned(), OnLoss::Refuse).await {
            Ok(applied) if deployed.is_some() => {
                return Ok((Outcome::Upgraded { revision: number }, applied));
            }
            Ok(applied) => return Ok((Outcome::Installed { revision: number }, applied)),
            Err(error) if stored.saved.as_ref().is_none_or(|(saved, _)| saved.next_number() == number) => {
                return Err(error);
            }
            Err(error) => error,
        };
        let left = format!("revision {number} is marked as failed, and its objects are left in place");
        cx.cluster.transfers().retreat(&owner_of(cx.node));
        let undone = match deployed {
            _ if !cx.node.apply.atomic
                || matches!(error.class, ErrorClass::Interrupted | ErrorClass::HelmBusy) =>
            {
                Ok(left)
            }
            Some(target) => self
                .restore(&mut stored, target, OnLoss::Spare)
                .await
                .map(|revision| format!("rolled back to revision {target}, as revision {revision}")),
            None if is_first => self
                .remove(stored, OnLoss::Spare)
                .await
                .map(|()| "the failed install was removed again".to_owned()),
            None => Ok(left),
        };
        Err(error.with_note(undone.unwrap_or_else(|also| format!("undoing it failed too: {also}"))))
    }

    /// A run that was killed before it had stored its revision wrote no object, and left nothing to go back to.
    async fn forget_unwritten(&self, stored: &mut StoredInventory) -> Result<(), Diagnostic> {
        let pending =
            stored.inventory.revisions.last().filter(|latest| latest.status == InventoryStatus::Pending);
        if let Some(pending) = pending
            && self.store.find_payload(pending.number).await?.is_none()
        {
            stored.inventory.revisions.pop();
            self.store.save(self.cx.cluster.client(), stored).await?;
        }
        Ok(())
    }

    /// The current revision stands. Only what has drifted, or follows from live data that has changed, is written.
    async fn keep(
        &self,
        stored: StoredInventory,
        payload: &Payload,
    ) -> Result<(Outcome, Applied), Diagnostic> {
        let (number, since) =
            stored.inventory.current().map(|current| (current.number, current.updated)).unwrap_or_default();
        let workload = Workload::new(self.cx, payload, &stored.inventory, number).await?;
        let writer = self.writer(stored, OnLoss::Refuse);
        let applied =
            workload.apply_objects(self.cx, &writer, since).await.map_err(|error| writer.masked(error))?;
        writer.prune().await?;
        let (revision, objects) = (number, writer.writes());
        self.store.save(self.cx.cluster.client(), &mut writer.into_stored()).await?;
        Ok((
            if objects == 0 {
                Outcome::Unchanged { revision }
            } else {
                Outcome::Repaired { revision, objects }
            },
            applied,
        ))
    }

    /// Writes a new revision. If `stored` shows it as saved afterwards, it is deployed or failed.
    async fn deploy(
        &self,
        stored: &mut StoredInventory,
        payload: &Payload,
        description: String,
        on_loss: OnLoss,
    ) -> Result<Applied, Diagnostic> {
        let (cx, context) = (self.cx, self.cx.context);
        let (number, digest, now) = (stored.inventory.next_number(), payload.digest(cx)?, Timestamp::now());
        let packed = self.store.pack_payload(number, payload)?;
        let writer = self.writer(stored.clone(), on_loss);
        let checks = async {
            let workload = Workload::new(cx, payload, &stored.inventory, number).await?;
            let (known_objects, are_all) = workload.plan_ahead(cx).await?;
            writer.check(known_objects.clone(), are_all).await.map(|()| (workload, known_objects))
        };
        let (workload, known_objects) =
            context.interruptible(checks).await.map_err(|error| writer.masked(error))?;

        cx.announce(number, now, stored.inventory.deployed().map(|revision| revision.number)).await?;
        let is_home = |ranked: &&writer::Ranked| {
            ranked.object.reference.is("", "Namespace") && ranked.object.reference.name == cx.node.namespace
        };
        match known_objects.iter().find(is_home) {
            Some(home) if stored.saved.is_none() => writer.put_unlisted(home).await?,
            _ if stored.saved.is_none() => cx.create_namespace().await?,
            _ => {}
        }
        writer.open(&known_objects, |inventory| inventory.begin(digest, description, now)).await?;
        let rollout = async {
            self.store.write_payload(&packed).await?;
            let applied = workload.apply_objects(cx, &writer, now).await?;
            writer.prune().await.map(|()| applied)
        };
        let result = context.interruptible(rollout).await.map_err(|error| writer.masked(error));
        *stored = writer.into_stored();
        self.close(stored, result).await
    }

    async fn close(
        &self,
        stored: &mut StoredInventory,
        result: Result<Applied, Diagnostic>,
    ) -> Result<Applied, Diagnostic> {
        let cx = self.cx;
        match &result {
            Ok(_) => stored.inventory.succeed(),
            Err(error) => {
                stored.inventory.fail(format!("Failed: {}", cx.context.events.masked(error.clone())))
            }
        }
        let surplus = stored.inventory.trim(cx.node.apply.history_max);
        let cluster = if result.is_ok() { cx.cluster.clone() } else { cx.for_cleanup() };
        if let Err(unsaved) = self.store.save(cluster.client(), stored).await {
            return Err(match result {
                Ok(_) => unsaved,
                Err(error) => {
                    error.with_note(format!("the revision could not be marked as failed: {unsaved}"))
                }
            });
        }
        let inventory = &stored.inventory;
        let is_dropped = |number| {
            number < inventory.next_number() && inventory.revisions.iter().all(|kept| kept.number != number)
        };
        if !surplus.is_empty()
            && let Err(error) = self.store.delete_payloads(is_dropped).await
        {
            cx.warn(Diagnostic::from(error).context("old revisions were not removed"));
        }
        result
    }

    /// With no `target`, goes back to the last revision that was deployed before the latest one.
    pub(crate) async fn rollback(&self, target: Option<u32>) -> Result<Outcome, Diagnostic> {
        let mut stored =
            self.store.read().await?.ok_or_else(|| Diagnostic::new("the node is not installed"))?;
        let revisions = &stored.inventory.revisions;
        let last_success = revisions.iter().rev().skip(1).find(|revision| {
            matches!(revision.status, InventoryStatus::Deployed | InventoryStatus::Superseded)
        });
        let cut_short = revisions.last().filter(|latest| latest.status == InventoryStatus::Pending);
        let target = target
            .or_else(|| rollback_target(&cut_short?.description))
            .or(last_success.map(|revision| revision.number))
            .filter(|&target| revisions.iter().any(|revision| revision.number == target));
        let target = target.ok_or_else(|| {
            Diagnostic::new("there is no such revision to go back to")
                .with_hint("`bowline history` lists the revisions")
        })?;
        let revision = self.restore(&mut stored, target, OnLoss::Refuse).await?;
        Ok(Outcome::RolledBack { revision, to: target })
    }

    /// Gives the number of the new revision.
    async fn restore(
        &self,
        stored: &mut StoredInventory,
        target: u32,
        on_loss: OnLoss,
    ) -> Result<u32, Diagnostic> {
        self.cx.enter(Phase::Rollback);
        let (payload, number) = (self.store.payload(target).await?, stored.inventory.next_number());
        self.deploy(stored, &payload, describe_rollback(target), on_loss).await.map(|_| number)
    }

    /// The node's objects as they are now, with a composition's status. `None` if it was never deployed.
    pub(crate) async fn observe(&self) -> Result<Option<Applied>, Diagnostic> {
        let cx = self.cx;
        let Some(inventory) = self.inventory().await? else { return Ok(None) };
        let Some(revision) = inventory.deployed() else { return Ok(None) };
        if matches!(cx.node.kind, NodeKind::Composition(_)) {
            let payload = self.store.payload(revision.number).await?;
            match Workload::new(cx, &payload, &inventory, revision.number).await? {
                Workload::Composition(direct) => {
                    return direct.apply_objects(cx, None, revision.updated).await.map(Some);
                }
                Workload::Kro(kro_instance) => return kro_instance.observe(cx).await.map(Some),
                Workload::Manifests(_) => {}
            }
        }
        let stubs: Vec<Item> = inventory
            .objects
            .iter()
            .map(|(object, entry)| Item { source: String::new(), body: entry.stub(object) })
            .collect();
        let listed = items::resolve_stored(&cx.cluster.catalog(), &stubs, &cx.node.namespace);
        let objects = try_join_all(listed.iter().map(|object| cx.read(object)).collect::<Vec<_>>()).await?;
        Ok(Some(Applied { objects: objects.into_iter().flatten().collect(), status: None }))
    }

    /// `otherwise` holds unless the user has allowed destruction.
    fn writer(&self, stored: StoredInventory, otherwise: OnLoss) -> InventoryWriter<'a> {
        let (manager, strategy) = match &self.cx.node.kind {
            NodeKind::Manifests(manifests) => (manifests.field_manager.as_str(), manifests.strategy),
            _ => (MANAGER, Strategy::ServerSideApply),
        };
        let policy =
            Policy { server_side: strategy != Strategy::Replace, ..self.cx.policy(manager, otherwise) };
        InventoryWriter::new(self.cx, stored, policy, strategy)
    }
}

pub(crate) fn fresh() -> Result<StoredInventory, Diagnostic> {
    Ok(StoredInventory::unsaved(Inventory::new(&random_bytes::<32>()?, Timestamp::now())))
}
