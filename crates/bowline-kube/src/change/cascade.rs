//! What deleting a group of objects loses besides the objects themselves.

use std::collections::HashMap;

use futures::future::try_join_all;

use super::dependents::{Dependent, orphan, protected_dependents};
use super::protect::{Loss, counted_instances, is_kept, loss_on_deletion};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::uid;
use crate::kro;
use crate::object::Live;

/// What kro and the garbage collector would delete after some objects.
#[derive(Default)]
pub(super) struct Cascade {
    /// By the uid of the object whose deletion brings it about.
    losses: HashMap<String, Loss>,
    /// The dependents that ask to be kept, by the same.
    kept: HashMap<String, Vec<Live>>,
}

/// The first of the objects whose deletion by a controller would lose something. Nobody cuts kept dependents loose
/// then, so they count too.
pub async fn first_loss<'a>(
    cluster: &Cluster,
    deleted: &[&'a Live],
) -> Result<Option<(&'a Live, Loss)>, ApiError> {
    let cascade = Cascade::of(cluster, deleted, &[]).await?;
    let kept = |object| Some(Loss::Dependent(cascade.kept(object).first()?.reference.clone().into()));
    Ok(deleted.iter().find_map(|&object| Some((object, cascade.loss(object).or_else(|| kept(object))?))))
}

impl Cascade {
    /// Asks the cluster. `staying` are objects of any kind that may depend on the `deleted` ones.
    pub(super) async fn of(
        cluster: &Cluster,
        deleted: &[&Live],
        staying: &[&Live],
    ) -> Result<Self, ApiError> {
        let mut cascade = Self::default();
        if deleted.is_empty() {
            return Ok(cascade);
        }
        let members = deleted.iter().map(|object| kro::members(cluster, &object.state));
        let members = try_join_all(members.collect::<Vec<_>>()).await?;
        let mut all = deleted.to_vec();
        let mut instance_of = HashMap::new();
        for (instance, members) in deleted.iter().zip(&members) {
            for member in members {
                if loss_on_deletion(&member.reference, &member.state).is_some() {
                    cascade.add_loss(uid(&instance.state), Loss::Member(member.reference.clone().into()));
                }
                instance_of.insert(uid(&member.state), uid(&instance.state));
                all.push(member);
            }
        }
        let dependents = protected_dependents(cluster, &all, staying).await?;
        for root in &dependents.unseen {
            cascade.add_loss(instance_of.get(root.as_str()).copied().unwrap_or(root), Loss::UnseenClaims);
        }
        for Dependent { object, roots } in dependents.found {
            for root in &roots {
                let root = instance_of.get(root.as_str()).copied().unwrap_or(root);
                if is_kept(&object.state) {
                    cascade.kept.entry(root.to_owned()).or_default().push(object.clone());
                } else {
                    cascade.add_loss(root, Loss::Dependent(object.reference.clone().into()));
                }
            }
        }
        Ok(cascade)
    }

    /// All that is lost with one of the deleted objects, its own data included.
    pub(super) fn loss(&self, object: &Live) -> Option<Loss> {
        let indirect = self.losses.get(uid(&object.state)).cloned();
        match (loss_on_deletion(&object.reference, &object.state), indirect) {
            (None | Some(Loss::Adopted), Some(indirect)) => Some(indirect),
            (own, _) => own,
        }
    }

    /// As [`Cascade::loss`], with the instances of a CRD counted.
    pub(super) async fn counted_loss(&self, cluster: &Cluster, object: &Live) -> Option<Loss> {
        counted_instances(cluster, &object.state).await.or_else(|| self.loss(object))
    }

    /// The dependents of one of the deleted objects that ask to be kept.
    pub(super) fn kept(&self, object: &Live) -> &[Live] {
        self.kept.get(uid(&object.state)).map_or(&[], Vec::as_slice)
    }

    /// Cuts loose the dependents of `object` that ask to be kept. It comes just before the deletion.
    pub(super) async fn orphan_kept(&self, cluster: &Cluster, object: &Live) -> Result<(), ApiError> {
        let kept = self.kept(object).iter();
        try_join_all(kept.map(|kept| orphan(cluster, kept)).collect::<Vec<_>>()).await.map(drop)
    }

    fn add_loss(&mut self, root: &str, loss: Loss) {
        self.losses.entry(root.to_owned()).or_insert(loss);
    }
}
