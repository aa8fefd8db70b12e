//! Carrying out a change set.

use bowline_core::event::ObjectChange;
use bowline_core::{Diagnostic, Digest, ObjectRef};
use futures::future::join_all;

use super::crd_schema::until_served;
use super::delete::{Removed, remove_planned};
use super::immutable::refused_fields;
use super::room::Room;
use super::{ChangeSet, Policy, Spared, Step, Unrestored};
use crate::cluster::Cluster;
use crate::json::is_terminating;
use crate::kinds::{CRD_GROUP, CRD_KIND};
use crate::object::Live;
use crate::wait::{Wait, until_gone};

pub type Observer<'a> = &'a (dyn Fn(&ObjectRef, ObjectChange) + Sync);

pub struct Executed {
    /// The desired objects, as the server has them.
    pub objects: Vec<Live>,
    /// Deleted objects that finalizers still hold.
    pub lingering: Vec<Live>,
    /// Objects that were to be deleted, and had come to be kept or to hold data by then.
    pub spared: Vec<Spared>,
    /// A digest of each change that admission has made to the objects.
    pub admitted: Vec<Digest>,
}

impl ChangeSet {
    /// Writes one kind after another, the objects of a kind together, and then deletes.
    ///
    /// `wait` is for what cannot be left until later: new CRDs, and objects that are still being deleted.
    /// With `unrestored`, an object that the server refuses is added to that, and the rest goes on.
    pub async fn execute(
        mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        wait: Wait<'_>,
        unrestored: Option<&Unrestored>,
        observer: Observer<'_>,
    ) -> Result<Executed, Diagnostic> {
        self.check(policy)?;
        self.put_held_up_last(cluster, policy).await;
        let room = Room::of(&mut self, wait.timeout, observer);
        let mut objects = Vec::with_capacity(self.steps.len());
        let mut admitted = Vec::new();
        for mut batch in batches(self.steps, |step| &step.desired.reference) {
            let is_changed_crd =
                |step: &&Step| !step.is_settled && step.desired.reference.is(CRD_GROUP, CRD_KIND);
            let old_crds: Vec<Live> = batch
                .iter()
                .filter(is_changed_crd)
                .filter_map(|step| Some(step.desired.live(step.live.clone()?)))
                .collect();

            let writes: Vec<_> = batch
                .iter_mut()
                .map(|step| step.attempt(cluster, policy, wait, &room, unrestored, observer))
                .collect();
            let results = join_all(writes).await;
            for (step, result) in batch.iter().zip(&results) {
                if unrestored.is_none_or(|unrestored| !unrestored.contains(&step.desired.reference)) {
                    let written = result.iter().flatten();
                    admitted.extend(written.flat_map(|live| step.admitted(&live.state, policy)));
                }
            }
            let written: Vec<Live> = all_or_first_error(results)?;
            if written.first().is_some_and(|object| object.reference.is(CRD_GROUP, CRD_KIND)) {
                let mut crds = written.clone();
                crds.retain(|crd| unrestored.is_none_or(|unrestored| !unrestored.contains(&crd.reference)));
                wait.until_ready(cluster, crds.clone()).await?;
                until_served(cluster, &old_crds, &crds, wait).await;
                crds.iter().for_each(|crd| cluster.learn_crd(&crd.state));
            }
            objects.extend(written);
        }
        let Removed { lingering, spared } = remove_planned(
            cluster,
            room.remaining(self.removals),
            &objects,
            policy.on_loss,
            unrestored,
            observer,
        )
        .await?;
        Ok(Executed { objects, lingering, spared, admitted })
    }
}

impl Step {
    /// Of an object that is refused, gives what there is, or else what was wanted, for others to refer to.
    async fn attempt(
        &mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        wait: Wait<'_>,
        room: &Room<'_>,
        unrestored: Option<&Unrestored>,
        observer: Observer<'_>,
    ) -> Result<Option<Live>, Diagnostic> {
        let Some(unrestored) = unrestored else {
            return self.execute(cluster, policy, wait, room, observer).await;
        };
        let staying = self.desired.live(self.live.as_ref().unwrap_or(&self.desired.body).clone());
        match self.execute(cluster, policy, wait, room, observer).await {
            Err(error) => unrestored.add(staying.clone(), error).map(|()| Some(staying)),
            written => written,
        }
    }

    async fn execute(
        &mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        wait: Wait<'_>,
        room: &Room<'_>,
        observer: Observer<'_>,
    ) -> Result<Option<Live>, Diagnostic> {
        if let Some(leaving) = self.live.take_if(|live| !self.is_settled && is_terminating(live)) {
            (self.is_adoption, self.is_move) = (false, false);
            until_gone(cluster, vec![self.desired.live(leaving)], wait.timeout, wait.on_wait).await?;
        }
        if self.is_settled || self.is_no_op(cluster, policy).await {
            return Ok(self.live.take().map(|live| self.desired.live(live)));
        }
        let mut immutable =
            self.live.as_ref().map(|live| self.silently_immutable(live, policy)).unwrap_or_default();
        let mut result = None;
        if immutable.is_empty() {
            let update = room.write(self, cluster, policy).await?;
            immutable = update.as_ref().err().map(refused_fields).unwrap_or_default();
            result = Some(update);
        }
        if let Some(live) = self.live.take_if(|_| !immutable.is_empty()) {
            self.make_way(cluster, &live, &immutable, policy, wait).await?;
            observer(&self.desired.reference, ObjectChange::Deleted);
            (self.is_adoption, self.is_move, result) = (false, false, None);
        }
        let written = self.desired.live(match result {
            Some(result) => result?,
            None => room.write(self, cluster, policy).await??,
        });
        let version = |state: &serde_json::Value| state["metadata"]["resourceVersion"].clone();
        match &self.live {
            None => observer(&written.reference, ObjectChange::Created),
            Some(_) if self.is_move => observer(&written.reference, ObjectChange::Moved),
            Some(_) if self.is_adoption => observer(&written.reference, ObjectChange::Adopted),
            Some(live) if version(live) != version(&written.state) => {
                observer(&written.reference, ObjectChange::Updated)
            }
            Some(_) => {}
        }
        Ok(Some(written))
    }
}

/// A batch always runs to its end, so that no write is in flight when a rollback begins.
fn all_or_first_error<E>(results: Vec<Result<Option<Live>, E>>) -> Result<Vec<Live>, E> {
    results.into_iter().filter_map(Result::transpose).collect()
}

/// Runs of items of one kind.
pub(super) fn batches<T>(items: Vec<T>, reference: impl Fn(&T) -> &ObjectRef) -> Vec<Vec<T>> {
    let mut batches: Vec<Vec<T>> = Vec::new();
    for item in items {
        let object = reference(&item);
        match batches.last_mut() {
            Some(batch)
                if batch.iter().take(1).all(|first| reference(first).is(&object.group, &object.kind)) =>
            {
                batch.push(item)
            }
            _ => batches.push(vec![item]),
        }
    }
    batches
}
