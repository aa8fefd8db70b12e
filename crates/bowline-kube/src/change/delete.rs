//! Deleting objects, each judged as it is at that moment.

use bowline_core::Diagnostic;
use bowline_core::event::ObjectChange;
use futures::future::join_all;
use serde_json::json;

use super::cascade::Cascade;
use super::execute::{Observer, batches};
use super::protect::{Loss, is_kept};
use super::write::MAX_STALE_READS;
use super::{OnLoss, Owner, PlanError, Removal, Spared, Unrestored};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{is_terminating, uid};
use crate::object::Live;

/// What is left after deleting some objects.
#[derive(Default)]
pub struct Removed {
    /// Deleted objects that finalizers still hold.
    pub lingering: Vec<Live>,
    pub spared: Vec<Spared>,
}

/// What becomes of an object's dependents.
#[derive(Clone, Copy)]
pub(super) enum Propagation {
    Background,
    Orphan,
}

/// How the deletion of one object ended.
pub(super) enum Deletion<R> {
    Gone,
    /// Finalizers still hold it.
    Lingering(Box<Live>),
    Declined(R),
}

/// Why an object is not deleted after all.
enum Reason {
    Kept,
    Loses(Loss),
    /// Another node has taken it.
    Taken,
}

/// Deletes the objects in order, a kind at a time, whatever they hold. Gives those that finalizers still hold.
pub async fn remove(
    cluster: &Cluster,
    objects: Vec<Live>,
    observer: Observer<'_>,
) -> Result<Vec<Live>, Diagnostic> {
    let cascade = Cascade::of(cluster, &Vec::from_iter(&objects), &[]).await?;
    let removed =
        delete_all(cluster, objects, &cascade, OnLoss::Destroy, None, observer, |_, _| None).await?;
    Ok(removed.lingering)
}

/// Deletes the objects of hooks. As in Helm, a CRD stays, and a resource policy alone does not keep a hook.
pub async fn remove_hooks(
    cluster: &Cluster,
    objects: Vec<Live>,
    on_loss: OnLoss,
    observer: Observer<'_>,
) -> Result<Removed, Diagnostic> {
    let cascade = Cascade::of(cluster, &Vec::from_iter(&objects), &[]).await?;
    let judge = |_: &Live, now: &Live| match cascade.loss(now)? {
        Loss::CustomResources => Some(Reason::Kept),
        _ if is_kept(&now.state) => Some(Reason::Kept),
        loss => (on_loss != OnLoss::Destroy).then_some(Reason::Loses(loss)),
    };
    delete_all(cluster, objects, &cascade, on_loss, None, observer, judge).await
}

/// Carries out the removals of a change set. Hooks and writes have come since they were planned.
pub(super) async fn remove_planned(
    cluster: &Cluster,
    mut removals: Vec<Removal>,
    staying: &[Live],
    on_loss: OnLoss,
    unrestored: Option<&Unrestored>,
    observer: Observer<'_>,
) -> Result<Removed, Diagnostic> {
    removals.retain(|removal| unrestored.is_none_or(|unrestored| !unrestored.holds_back(&removal.object)));
    if removals.is_empty() {
        return Ok(Removed::default());
    }
    let kept = removals.iter().flat_map(|removal| &removal.kept);
    let staying: Vec<&Live> = staying.iter().chain(kept).collect();
    let objects: Vec<Live> = removals.iter().map(|removal| removal.object.clone()).collect();
    let cascade = Cascade::of(cluster, &Vec::from_iter(&objects), &staying).await?;
    let judge = |planned: &Live, now: &Live| {
        let former: Vec<Owner> = Owner::named_by(&planned.state).collect();
        if Owner::named_by(&now.state).any(|owner| !former.contains(&owner)) {
            return Some(Reason::Taken);
        }
        if is_kept(&now.state) {
            return Some(Reason::Kept);
        }
        if on_loss == OnLoss::Destroy {
            return None;
        }
        cascade.loss(now).map(Reason::Loses)
    };
    delete_all(cluster, objects, &cascade, on_loss, unrestored, observer, judge).await
}

/// `judge` is given each object as it was handed in, and as it is now.
async fn delete_all(
    cluster: &Cluster,
    objects: Vec<Live>,
    cascade: &Cascade,
    on_loss: OnLoss,
    unrestored: Option<&Unrestored>,
    observer: Observer<'_>,
    judge: impl Fn(&Live, &Live) -> Option<Reason> + Sync,
) -> Result<Removed, Diagnostic> {
    let mut removed = Removed::default();
    for batch in batches(objects, |object| &object.reference) {
        let judge = &judge;
        let deletions = batch.iter().map(|object| {
            delete_judged(cluster, object, cascade, Propagation::Background, move |now| judge(object, now))
        });
        let results = join_all(deletions.collect::<Vec<_>>()).await;
        let mut errors: Vec<Diagnostic> = Vec::new();
        for (live, result) in batch.into_iter().zip(results) {
            let object = live.reference.clone();
            match result {
                Ok(Deletion::Gone) => observer(&object, ObjectChange::Deleted),
                Ok(Deletion::Lingering(live)) => {
                    observer(&object, ObjectChange::Deleted);
                    removed.lingering.push(*live);
                }
                Ok(Deletion::Declined(Reason::Taken)) => {}
                Ok(Deletion::Declined(Reason::Kept)) => removed.spared.push(Spared { object, loss: None }),
                Ok(Deletion::Declined(Reason::Loses(loss))) if on_loss == OnLoss::Refuse => {
                    errors.push(PlanError::Loses { verb: "deleting", object: object.into(), loss }.into());
                }
                Ok(Deletion::Declined(Reason::Loses(loss))) => {
                    removed.spared.push(Spared { object, loss: Some(loss) });
                }
                Err(error) => match unrestored {
                    Some(unrestored) => errors.extend(unrestored.add(live, error.into()).err()),
                    None => errors.push(error.into()),
                },
            }
        }
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
    }
    Ok(removed)
}

/// Deletes the object unless `judge` objects. The server takes the request only for the very state that was judged;
/// after any change, the object is read and judged again.
pub(super) async fn delete_judged<R>(
    cluster: &Cluster,
    object: &Live,
    cascade: &Cascade,
    propagation: Propagation,
    judge: impl Fn(&Live) -> Option<R>,
) -> Result<Deletion<R>, ApiError> {
    let client = cluster.client();
    let Live { resource, reference, .. } = object;
    let namespace = reference.namespace.as_deref();
    let policy = match propagation {
        Propagation::Background => "Background",
        Propagation::Orphan => "Orphan",
    };
    let mut now = object.clone();
    let mut stale_reads = 0;
    loop {
        if let Some(reason) = judge(&now) {
            return Ok(Deletion::Declined(reason));
        }
        cascade.orphan_kept(cluster, &now).await?;
        let version = &now.state["metadata"]["resourceVersion"];
        let preconditions = json!({"uid": uid(&now.state), "resourceVersion": version});
        let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
        match client.delete_with(resource, namespace, &reference.name, options).await {
            Ok(None) => return Ok(Deletion::Gone),
            Ok(Some(state)) => return Ok(Deletion::Lingering(Live { state, ..now }.into())),
            Err(error) if error.is_stale() && stale_reads < MAX_STALE_READS => stale_reads += 1,
            Err(error) => return Err(error),
        }
        let state = client.get(resource, namespace, &reference.name).await?;
        let Some(state) = state.filter(|state| uid(state) == uid(&object.state)) else {
            return Ok(Deletion::Gone);
        };
        now.state = state;
        if is_terminating(&now.state) {
            return Ok(Deletion::Lingering(now.into()));
        }
    }
}
