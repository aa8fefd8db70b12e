//! What `apply` or `delete` would do to a node that keeps an inventory. It plans as they do, and writes nothing.

use std::collections::{HashMap, HashSet};

use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Depth, OnLoss};
use bowline_kube::object::{Live, Object};
use jiff::Timestamp;

use super::ledger::{Ledger, Ranked};
use super::store::Held;
use super::work::Work;
use super::{Tracked, fresh};
use crate::composition;
use crate::diff::model::NodeAction;
use crate::diff::{Lookout, expected_object, keep_as_warnings};
use crate::faults::merged;
use crate::feed::Feed;

/// Takes the place of a [`Ledger`] that writes.
pub(crate) struct Rehearsal<'a> {
    ledger: &'a Ledger<'a>,
    pub lookout: &'a Lookout<'a>,
}

impl Rehearsal<'_> {
    /// Gives the objects as they would be afterwards. `peers` are the node's objects that other calls take.
    pub(crate) async fn put(&self, objects: Vec<Ranked>, peers: &[Object]) -> Result<Vec<Live>, Diagnostic> {
        let changes = self.ledger.plan_put(objects, peers).await?;
        let forecast = self.lookout.forecast(changes, self.ledger.policy).await;
        let expected = forecast.prospects.iter().filter_map(expected_object).collect();
        self.lookout.add(forecast);
        Ok(expected)
    }

    /// For objects with expressions in place of some values, of which the server could make no sense.
    pub(crate) async fn put_sketched(&self, objects: Vec<Ranked>) -> Result<(), Diagnostic> {
        let (cluster, policy) = (&self.lookout.session.cluster, self.ledger.policy);
        let mut forecast =
            self.ledger.plan_put(objects, &[]).await?.forecast(cluster, policy, Depth::Local).await;
        keep_as_warnings(&mut forecast);
        self.lookout.add(forecast);
        self.lookout.seen().is_partial = true;
        Ok(())
    }

    /// Says whether there can be no objects but those that it came to.
    async fn run(&self, work: &Work, since: Timestamp) -> Result<bool, Diagnostic> {
        if let Work::Composition(composition) = work {
            return composition.rehearse(self, since).await;
        }
        let (objects, are_all) = work.foresee(self.lookout.session).await?;
        self.put(objects, &[]).await.map(|_| are_all)
    }
}

impl Tracked<'_> {
    /// With no `feed`, expressions stand in for outputs.
    pub(crate) async fn foresee(&self, lookout: &Lookout<'_>, feed: Option<&Feed>) -> Result<(), Diagnostic> {
        let session = self.session;
        let held = self.store.read().await?.map_or_else(fresh, Ok)?;
        let inventory = &held.inventory;
        let latest = inventory.revisions.last().map(|latest| latest.number);
        lookout.begin(
            if inventory.deployed().is_some() { NodeAction::Upgrade } else { NodeAction::Install },
            latest,
        );
        let mut ledger = self.ledger(held.clone(), OnLoss::Refuse);

        let are_all = if let Some(feed) = feed {
            let payload = self.load(feed).await.map_err(merged)?;
            let digest = payload.digest(session)?;
            let (number, since) = match inventory
                .current()
                .filter(|current| current.digest == digest && !session.orders.reapply)
            {
                Some(current) => {
                    lookout.begin(NodeAction::Unchanged, latest);
                    (current.number, current.updated)
                }
                None => {
                    lookout.check_record(self.store.pack_payload(inventory.next_number(), &payload));
                    ledger.recall(self.deployed_objects(&held, lookout).await.unwrap_or_default());
                    (inventory.next_number(), Timestamp::now())
                }
            };
            let work = Work::new(session, &payload, inventory, number).await?;
            Rehearsal { ledger: &ledger, lookout }
                .run(&work, since)
                .await
                .map_err(|error| ledger.masked(error))?
        } else {
            ledger.recall(self.deployed_objects(&held, lookout).await.unwrap_or_default());
            composition::rehearse_unfed(&Rehearsal { ledger: &ledger, lookout }).await?
        };
        if are_all {
            let wanted: HashSet<ObjectRef> = ledger.rehearsed().keys().cloned().collect();
            for changes in ledger.plan_removal(|object| !wanted.contains(object)).await? {
                lookout.examine(changes, ledger.policy).await;
            }
        }
        Ok(())
    }

    /// What the deployed revision comes to, for telling a change in the files from drift.
    async fn deployed_objects(
        &self,
        held: &Held,
        lookout: &Lookout<'_>,
    ) -> Option<HashMap<ObjectRef, Object>> {
        let revision = held.inventory.deployed()?;
        let payload = self.store.find_payload(revision.number).await.ok()??;
        // That revision may have objects which the node is about to give to another.
        let session = self.session.in_retrospect();
        let work = Work::new(&session, &payload, &held.inventory, revision.number).await.ok()?;
        let ledger = Tracked::new(&session).ledger(held.clone(), OnLoss::Refuse);
        Rehearsal { ledger: &ledger, lookout: &lookout.aside() }.run(&work, revision.updated).await.ok()?;
        let objects = std::mem::take(&mut *ledger.rehearsed());
        Some(objects)
    }

    pub(crate) async fn foresee_removal(&self, lookout: &Lookout<'_>) -> Result<(), Diagnostic> {
        let Some(held) = self.store.read().await? else {
            lookout.begin(NodeAction::Unchanged, None);
            return Ok(());
        };
        lookout.begin(NodeAction::Remove, held.inventory.revisions.last().map(|latest| latest.number));
        let ledger = self.ledger(held, OnLoss::Destroy);
        for changes in ledger.plan_removal(|_| true).await? {
            lookout.examine(changes, ledger.policy).await;
        }
        Ok(())
    }
}
