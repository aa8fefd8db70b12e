//! The life of a node that keeps an inventory: manifests, or a composition.

mod foresee;
pub(crate) mod ledger;
pub(crate) mod model;
mod occupants;
pub(crate) mod payload;
mod records;
pub(crate) mod removal;
mod store;
mod uninstall;
mod work;

use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{OnLoss, Policy};
use bowline_stack::{NodeKind, Strategy};
use futures::future::try_join_all;
use jiff::Timestamp;

pub(crate) use self::foresee::Rehearsal;
use self::ledger::Ledger;
use self::model::{Inventory, Status};
use self::payload::Payload;
pub use self::records::{Condition, Records, StoredInstance};
pub(crate) use self::store::node_of_inventory;
use self::store::{Held, Store};
pub(crate) use self::work::Realised;
use self::work::Work;
use crate::composition::recipe;
use crate::context::random_bytes;
use crate::faults::{Errors, merged};
use crate::feed::Feed;
use crate::history::{describe_rollback, rollback_target};
use crate::items::{self, Item};
use crate::manifests;
use crate::marks::{MANAGER, Marks};
use crate::session::{Session, owner_of};

pub(crate) struct Tracked<'a> {
    session: &'a Session<'a>,
    store: Store<'a>,
}

impl<'a> Tracked<'a> {
    pub(crate) fn new(session: &'a Session<'a>) -> Self {
        Self { session, store: Store { session } }
    }

    pub(crate) async fn inventory(&self) -> Result<Option<Inventory>, Diagnostic> {
        Ok(self.store.read().await?.map(|held| held.inventory))
    }

    /// Those of the node's inventory, if it has one.
    pub(crate) async fn marks(&self) -> Result<Option<Marks>, Diagnostic> {
        Ok(self.store.read().await?.map(|held| held.marks))
    }

    /// What the last revision that succeeded was made from.
    pub(crate) async fn deployed_payload(&self) -> Result<Option<Payload>, Diagnostic> {
        let Some(revision) = self.inventory().await?.and_then(|inventory| Some(inventory.deployed()?.number))
        else {
            return Ok(None);
        };
        self.store.find_payload(revision).await
    }

    /// Reads the node's files. A composition's spec takes its values from `feed`.
    async fn load(&self, feed: &Feed) -> Result<Payload, Errors> {
        let (context, node) = (self.session.context, self.session.node);
        match &node.kind {
            NodeKind::Manifests(files) => {
                Ok(Payload::Manifests { objects: manifests::load(context, files, &node.namespace).await? })
            }
            NodeKind::Composition(composition) => {
                let deployed = self.deployed_payload().await?;
                Ok(Payload::Composition(
                    recipe(context, composition, Some(feed), deployed.as_ref().and_then(Payload::spec))
                        .await?
                        .0,
                ))
            }
            NodeKind::Release(_) => Err(Diagnostic::new("a release keeps no inventory").into()),
        }
    }

    pub(crate) async fn apply(&self, feed: &Feed) -> Result<(Outcome, Realised), Diagnostic> {
        self.session.enter(Phase::Render);
        let payload =
            self.session.context.interruptible(async { self.load(feed).await.map_err(merged) }).await?;
        let (session, digest) = (self.session, payload.digest(self.session)?);
        let mut held =
            session.context.interruptible(self.read_after_deletion()).await?.map_or_else(fresh, Ok)?;
        if held.inventory.current().is_some_and(|current| current.digest == digest) && !session.orders.reapply
        {
            return session.context.interruptible(self.keep(held, &payload)).await;
        }
        self.forget_unwritten(&mut held).await?;
        let (is_first, deployed) =
            (held.inventory.revisions.is_empty(), held.inventory.deployed().map(|revision| revision.number));
        let number = held.inventory.next_number();
        let (phase, description) =
            if deployed.is_some() { (Phase::Upgrade, "Upgrade") } else { (Phase::Install, "Install") };
        session.enter(phase);
        let error = match self.deploy(&mut held, &payload, description.to_owned(), OnLoss::Refuse).await {
            Ok(realised) if deployed.is_some() => {
                return Ok((Outcome::Upgraded { revision: number }, realised));
            }
            Ok(realised) => return Ok((Outcome::Installed { revision: number }, realised)),
            Err(error) if held.saved.as_ref().is_none_or(|(saved, _)| saved.next_number() == number) => {
                return Err(error);
            }
            Err(error) => error,
        };
        let left = format!("revision {number} is marked as failed, and its objects are left in place");
        session.cluster.transfers().retreat(&owner_of(session.node));
        let undone = match deployed {
            _ if !session.node.apply.atomic
                || matches!(error.class, ErrorClass::Interrupted | ErrorClass::HelmBusy) =>
            {
                Ok(left)
            }
            Some(target) => self
                .restore(&mut held, target, OnLoss::Spare)
                .await
                .map(|revision| format!("rolled back to revision {target}, as revision {revision}")),
            None if is_first => self
                .remove(held, OnLoss::Spare)
                .await
                .map(|()| "the failed install was removed again".to_owned()),
            None => Ok(left),
        };
        Err(error.with_note(undone.unwrap_or_else(|also| format!("undoing it failed too: {also}"))))
    }

    /// A run that was killed before it had stored its revision wrote no object, and left nothing to go back to.
    async fn forget_unwritten(&self, held: &mut Held) -> Result<(), Diagnostic> {
        let pending = held.inventory.revisions.last().filter(|latest| latest.status == Status::Pending);
        if let Some(pending) = pending
            && self.store.find_payload(pending.number).await?.is_none()
        {
            held.inventory.revisions.pop();
            self.store.save(self.session.cluster.client(), held).await?;
        }
        Ok(())
    }

    /// The current revision stands. Only what has drifted, or follows from live data that has changed, is written.
    async fn keep(&self, held: Held, payload: &Payload) -> Result<(Outcome, Realised), Diagnostic> {
        let (number, since) =
            held.inventory.current().map(|current| (current.number, current.updated)).unwrap_or_default();
        let work = Work::new(self.session, payload, &held.inventory, number).await?;
        let ledger = self.ledger(held, OnLoss::Refuse);
        let realised =
            work.realise(self.session, &ledger, since).await.map_err(|error| ledger.masked(error))?;
        ledger.prune().await?;
        let (revision, objects) = (number, ledger.writes());
        self.store.save(self.session.cluster.client(), &mut ledger.into_held()).await?;
        Ok((
            if objects == 0 {
                Outcome::Unchanged { revision }
            } else {
                Outcome::Repaired { revision, objects }
            },
            realised,
        ))
    }

    /// Writes a new revision. If `held` shows it as saved afterwards, it is deployed or failed.
    async fn deploy(
        &self,
        held: &mut Held,
        payload: &Payload,
        description: String,
        on_loss: OnLoss,
    ) -> Result<Realised, Diagnostic> {
        let (session, context) = (self.session, self.session.context);
        let (number, digest, now) =
            (held.inventory.next_number(), payload.digest(session)?, Timestamp::now());
        let packed = self.store.pack_payload(number, payload)?;
        let ledger = self.ledger(held.clone(), on_loss);
        let checks = async {
            let work = Work::new(session, payload, &held.inventory, number).await?;
            let (foreseen, are_all) = work.foresee(session).await?;
            ledger.check(foreseen.clone(), are_all).await.map(|()| (work, foreseen))
        };
        let (work, foreseen) = context.interruptible(checks).await.map_err(|error| ledger.masked(error))?;

        session.announce(number, now, held.inventory.deployed().map(|revision| revision.number))?;
        let is_home = |ranked: &&ledger::Ranked| {
            ranked.object.reference.is("", "Namespace")
                && ranked.object.reference.name == session.node.namespace
        };
        match foreseen.iter().find(is_home) {
            Some(home) if held.saved.is_none() => ledger.put_unlisted(home).await?,
            _ if held.saved.is_none() => session.create_namespace().await?,
            _ => {}
        }
        ledger.open(&foreseen, |inventory| inventory.begin(digest, description, now)).await?;
        let rollout = async {
            self.store.write_payload(&packed).await?;
            let realised = work.realise(session, &ledger, now).await?;
            ledger.prune().await.map(|()| realised)
        };
        let result = context.interruptible(rollout).await.map_err(|error| ledger.masked(error));
        *held = ledger.into_held();
        self.close(held, result).await
    }

    async fn close(
        &self,
        held: &mut Held,
        result: Result<Realised, Diagnostic>,
    ) -> Result<Realised, Diagnostic> {
        let session = self.session;
        match &result {
            Ok(_) => held.inventory.succeed(),
            Err(error) => {
                held.inventory.fail(format!("Failed: {}", session.context.events.masked(error.clone())))
            }
        }
        let surplus = held.inventory.trim(session.node.apply.history_max);
        let cluster = if result.is_ok() { session.cluster.clone() } else { session.for_cleanup() };
        if let Err(unsaved) = self.store.save(cluster.client(), held).await {
            return Err(match result {
                Ok(_) => unsaved,
                Err(error) => {
                    error.with_note(format!("the revision could not be marked as failed: {unsaved}"))
                }
            });
        }
        let inventory = &held.inventory;
        let is_dropped = |number| {
            number < inventory.next_number() && inventory.revisions.iter().all(|kept| kept.number != number)
        };
        if !surplus.is_empty()
            && let Err(error) = self.store.delete_payloads(is_dropped).await
        {
            session.warn(Diagnostic::from(error).context("old revisions were not removed"));
        }
        result
    }

    /// With no `target`, goes back to the last revision that was deployed before the latest one.
    pub(crate) async fn rollback(&self, target: Option<u32>) -> Result<Outcome, Diagnostic> {
        let mut held =
            self.store.read().await?.ok_or_else(|| Diagnostic::new("the node is not installed"))?;
        let revisions = &held.inventory.revisions;
        let last_success = revisions
            .iter()
            .rev()
            .skip(1)
            .find(|revision| matches!(revision.status, Status::Deployed | Status::Superseded));
        let cut_short = revisions.last().filter(|latest| latest.status == Status::Pending);
        let target = target
            .or_else(|| rollback_target(&cut_short?.description))
            .or(last_success.map(|revision| revision.number))
            .filter(|&target| revisions.iter().any(|revision| revision.number == target));
        let target = target.ok_or_else(|| {
            Diagnostic::new("there is no such revision to go back to")
                .with_hint("`bowline history` lists the revisions")
        })?;
        let revision = self.restore(&mut held, target, OnLoss::Refuse).await?;
        Ok(Outcome::RolledBack { revision, to: target })
    }

    /// Gives the number of the new revision.
    async fn restore(&self, held: &mut Held, target: u32, on_loss: OnLoss) -> Result<u32, Diagnostic> {
        self.session.enter(Phase::Rollback);
        let (payload, number) = (self.store.payload(target).await?, held.inventory.next_number());
        self.deploy(held, &payload, describe_rollback(target), on_loss).await.map(|_| number)
    }

    /// The node's objects as they are now, with a composition's status. `None` if it was never deployed.
    pub(crate) async fn observe(&self) -> Result<Option<Realised>, Diagnostic> {
        let session = self.session;
        let Some(inventory) = self.inventory().await? else { return Ok(None) };
        let Some(revision) = inventory.deployed() else { return Ok(None) };
        if matches!(session.node.kind, NodeKind::Composition(_)) {
            let payload = self.store.payload(revision.number).await?;
            match Work::new(session, &payload, &inventory, revision.number).await? {
                Work::Composition(direct) => {
                    return direct.realise(session, None, revision.updated).await.map(Some);
                }
                Work::Kro(delegation) => return delegation.observe(session).await.map(Some),
                Work::Manifests(_) => {}
            }
        }
        let stubs: Vec<Item> = inventory
            .objects
            .iter()
            .map(|(object, entry)| Item { source: String::new(), body: entry.stub(object) })
            .collect();
        let listed = items::resolve_stored(&session.cluster.catalog(), &stubs, &session.node.namespace);
        let objects =
            try_join_all(listed.iter().map(|object| session.read(object)).collect::<Vec<_>>()).await?;
        Ok(Some(Realised { objects: objects.into_iter().flatten().collect(), status: None }))
    }

    /// `otherwise` holds unless the user has allowed destruction.
    fn ledger(&self, held: Held, otherwise: OnLoss) -> Ledger<'a> {
        let (manager, strategy) = match &self.session.node.kind {
            NodeKind::Manifests(manifests) => (manifests.field_manager.as_str(), manifests.strategy),
            _ => (MANAGER, Strategy::ServerSideApply),
        };
        let policy =
            Policy { server_side: strategy != Strategy::Replace, ..self.session.policy(manager, otherwise) };
        Ledger::new(self.session, held, policy, strategy)
    }
}

fn fresh() -> Result<Held, Diagnostic> {
    Ok(Held::unsaved(Inventory::new(&random_bytes::<32>()?, Timestamp::now())))
}
