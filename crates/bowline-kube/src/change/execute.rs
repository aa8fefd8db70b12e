//! Carrying out a change set.

use bowline_core::event::ObjectChange;
use bowline_core::{Diagnostic, Digest, ObjectRef};
use futures::future::join_all;

use super::delete::{Removed, remove_planned};
use super::immutable::refused_fields;
use super::room::Room;
use super::{ChangeSet, Policy, Spared, Step};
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
    pub async fn execute(
        mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        wait: Wait<'_>,
        observer: Observer<'_>,
    ) -> Result<Executed, Diagnostic> {
        self.check(policy)?;
        self.put_held_up_last(cluster, policy).await;
        let room = Room::of(&mut self, wait.timeout, observer);
        let mut objects = Vec::with_capacity(self.steps.len());
        let mut admitted = Vec::new();
        for mut batch in batches(self.steps, |step| &step.desired.reference) {
            let leaving = batch.iter_mut().filter(|step| !step.is_settled).filter_map(|step| {
                let live = step.live.take_if(|live| is_terminating(live))?;
                (step.is_adoption, step.is_move) = (false, false);
                Some(step.desired.live(live))
            });
            until_gone(cluster, leaving.collect(), wait.timeout, wait.on_wait).await?;

            let writes: Vec<_> =
                batch.iter_mut().map(|step| step.execute(cluster, policy, wait, &room, observer)).collect();
            let results = join_all(writes).await;
            for (step, result) in batch.iter().zip(&results) {
                admitted.extend(result.iter().flatten().flat_map(|live| step.admitted(&live.state, policy)));
            }
            let written: Vec<Live> = all_or_first_error(results)?;
            if written.first().is_some_and(|object| object.reference.is(CRD_GROUP, CRD_KIND)) {
                wait.until_ready(cluster, written.clone()).await?;
                written.iter().for_each(|crd| cluster.learn_crd(&crd.state));
            }
            objects.extend(written);
        }
        let Removed { lingering, spared } =
            remove_planned(cluster, room.remaining(self.removals), &objects, policy.on_loss, observer)
                .await?;
        Ok(Executed { objects, lingering, spared, admitted })
    }
}

impl Step {
    async fn execute(
        &mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        wait: Wait<'_>,
        room: &Room<'_>,
        observer: Observer<'_>,
    ) -> Result<Option<Live>, Diagnostic> {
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
