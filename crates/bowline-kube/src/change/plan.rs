//! Working out a change set. Reads the cluster, and writes nothing.

use std::collections::{HashMap, HashSet};

use bowline_core::{Diagnose, ErrorClass, ErrorCode, ObjectRef};
use futures::future::try_join_all;
use serde_json::Value;

use super::atomic::additions;
use super::cascade::Cascade;
use super::protect::{Loss, RESOURCE_POLICY, dropped_stored_versions, is_kept, loss_on_update};
use super::rules::scaled_workloads;
use super::transfers::Passage;
use super::{
    Admission, ChangeSet, OnLoss, Owner, Policy, Removal, Rules, Spared, Step, managed_fields, three_way,
};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::object::{Live, Object, is_hook};

#[derive(Clone, Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Read(#[from] ApiError),
    #[error("{object} exists and belongs to {}", .owner.as_deref().unwrap_or("no node"))]
    Foreign { object: ObjectRef, owner: Option<String> },
    #[error("{verb} {object} would lose {loss}")]
    Loses { verb: &'static str, object: Box<ObjectRef>, loss: Loss },
    #[error("{object} cannot drop a version while objects may be stored as {}", .versions.join(" or "))]
    StoredVersion { object: ObjectRef, versions: Vec<String> },
}

impl PlanError {
    pub(super) fn object(&self) -> Option<&ObjectRef> {
        match self {
            Self::Read(_) => None,
            Self::Foreign { object, .. } | Self::StoredVersion { object, .. } => Some(object),
            Self::Loses { object, .. } => Some(object),
        }
    }
}

impl Diagnose for PlanError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Read(error) => Diagnose::code(error),
            Self::Foreign { .. } => ErrorCode::NotOwned,
            Self::Loses { .. } | Self::StoredVersion { .. } => ErrorCode::DataLoss,
        }
    }

    fn class(&self) -> ErrorClass {
        match self {
            Self::Read(error) => error.class(),
            _ => ErrorClass::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Read(error) => error.hint(),
            Self::Foreign { owner: None, .. } => {
                Some("give it another name, or set `apply.takeOwnership: true` to adopt it".to_owned())
            }
            Self::Foreign { .. } => Some(
                "to move it, apply both nodes in one run, with --prune if its owner has left the stack; \
                 or give it another name, or set `apply.takeOwnership: true` to adopt it"
                    .to_owned(),
            ),
            Self::StoredVersion { .. } => Some(
                "keep the version, or store each object anew in another and then take it out of the CRD's \
                `status.storedVersions`"
                    .to_owned(),
            ),
            Self::Loses { loss: Loss::Replicas(_), .. } => Some(
                "pass --allow-destroy if that is intended, or set `whenScaled: Retain` to keep the claims"
                    .to_owned(),
            ),
            Self::Loses { loss: Loss::Schema(_), .. } | Self::Loses { verb: "replacing", .. } => {
                Some("pass --allow-destroy if that is intended".to_owned())
            }
            Self::Loses { .. } => Some(format!(
                "pass --allow-destroy if that is intended, or annotate it `{RESOURCE_POLICY}: keep` to leave it be"
            )),
        }
    }
}

impl ChangeSet {
    /// `desired` is in the order of application, and `previous`, what earlier revisions may have put in the
    /// cluster, in that of deletion. Objects with no `owner` are shared: they get no marks and need none.
    pub async fn plan(
        cluster: &Cluster,
        desired: Vec<Object>,
        previous: Vec<Object>,
        owner: Option<&Owner>,
        policy: Policy<'_>,
    ) -> Result<Self, PlanError> {
        let desired = without_repeats(desired.into_iter().rev()).into_iter().rev().collect::<Vec<_>>();
        let wanted: HashSet<&ObjectRef> = desired.iter().map(|object| &object.reference).collect();
        let (staying, dropped): (Vec<_>, Vec<_>) =
            previous.into_iter().partition(|object| wanted.contains(&object.reference));
        let dropped = without_repeats(dropped);
        let mut kept: HashMap<ObjectRef, Value> = HashMap::new();
        for Object { reference, body, .. } in staying {
            three_way::widen(kept.entry(reference).or_default(), body);
        }

        let reads = desired.iter().chain(&dropped).map(|object| read(cluster, object, owner));
        let mut states = try_join_all(reads.collect::<Vec<_>>()).await?.into_iter();

        let scaled = scaled_workloads(&desired);
        let mut set = Self::default();
        for (desired, live) in desired.into_iter().zip(&mut states) {
            let previous = kept.remove(&desired.reference);
            let mut step = Step {
                desired,
                previous,
                live,
                is_adoption: false,
                is_move: false,
                is_given_up: false,
                is_settled: false,
                was_merged_locally: false,
                rules: Rules::default(),
                admission: Admission::NotAsked,
                unadmitted: None,
            };
            let passage = owner.map_or(Passage::None, |owner| {
                cluster.transfers().want(owner, &step.desired.reference, step.live.as_ref())
            });
            match passage {
                Passage::None => {}
                Passage::Take => step.take_over(),
                Passage::Leave => {
                    set.steps.push(Step { is_given_up: true, is_settled: true, ..step });
                    continue;
                }
            }
            step.claim(owner, policy).or_else(|error| {
                set.objections.push(error);
                step.claim(owner, Policy { take_ownership: true, ..policy })
            })?;
            if scaled.contains(&step.desired.reference) {
                step.keep_live_replicas();
            }
            set.add_step(step, policy);
        }
        let mut leaving = Vec::new();
        let mut kept_objects = Vec::new();
        for (stored, live) in dropped.into_iter().zip(states) {
            // An object that another node has taken, or is about to, is no longer this one's to delete.
            let is_own = |owner: &Owner, live: &Value| {
                owner.retains(live) && !cluster.transfers().outlives(owner, &stored.reference)
            };
            if let Some(live) = live.filter(|live| owner.is_none_or(|owner| is_own(owner, live))) {
                if is_kept(&live) || is_kept(&stored.body) {
                    set.spared.push(Spared { object: stored.reference.clone(), loss: None });
                    kept_objects.push(stored.live(live));
                } else {
                    leaving.push(stored.live(live));
                }
            }
        }
        set.add_removals(cluster, leaving, kept_objects, owner, policy).await?;
        Ok(set)
    }

    /// Reads the desired objects again, after hooks that may have changed them.
    pub async fn refresh(&mut self, cluster: &Cluster, owner: Option<&Owner>) -> Result<(), ApiError> {
        let reads: Vec<_> = self.steps.iter().map(|step| read(cluster, &step.desired, owner)).collect();
        let states = try_join_all(reads).await?;
        for (step, live) in self.steps.iter_mut().zip(states) {
            // A StatefulSet that keeps its replicas is still written.
            let is_spared = self.spared.iter().any(|spared| {
                spared.object == step.desired.reference && !matches!(spared.loss, Some(Loss::Replicas(_)))
            });
            step.is_settled &= step.is_given_up
                || live.as_ref().is_some_and(|live| is_spared || step.is_unaffected_by(live));
            step.is_adoption &= live.is_some();
            step.live = live;
        }
        self.objections.retain(|objection| !matches!(objection, PlanError::StoredVersion { .. }));
        let written = self.steps.iter().filter(|step| !step.is_settled);
        self.objections.extend(written.filter_map(Step::dropped_stored_versions));
        Ok(())
    }

    fn add_step(&mut self, mut step: Step, policy: Policy<'_>) {
        let object = &step.desired.reference;
        if let Some(live) = &step.live {
            match (loss_on_update(object, live, &step.desired.body), policy.on_loss) {
                (Some(loss), OnLoss::Spare) => {
                    self.spared.push(Spared { object: object.clone(), loss: Some(loss) });
                    step.is_settled = true;
                }
                (Some(loss), OnLoss::Refuse) => {
                    self.objections.extend(step.dropped_stored_versions());
                    self.objections.push(PlanError::Loses {
                        verb: "updating",
                        object: object.clone().into(),
                        loss,
                    });
                }
                _ => {
                    self.objections.extend(step.dropped_stored_versions());
                    step.is_settled = step.plainly_holds(policy);
                }
            }
        }
        self.steps.push(step);
    }

    /// `staying` are the dropped objects that are left in place.
    async fn add_removals(
        &mut self,
        cluster: &Cluster,
        leaving: Vec<Live>,
        mut staying: Vec<Live>,
        owner: Option<&Owner>,
        policy: Policy<'_>,
    ) -> Result<(), PlanError> {
        if leaving.is_empty() {
            return Ok(());
        }
        staying.extend(self.steps.iter().filter_map(|step| Some(step.desired.live(step.live.clone()?))));
        let cascade = Cascade::of(cluster, &Vec::from_iter(&leaving), &Vec::from_iter(&staying)).await?;
        for live in leaving {
            // A revision that failed early lists objects which it never wrote, and which may be anyone's.
            let is_unmarked = owner.is_some_and(|owner| !owner.is_named_by(&live.state));
            let loss = cascade.counted_loss(cluster, &live).await.or(is_unmarked.then_some(Loss::Adopted));
            let object = live.reference.clone();
            let kept = cascade.kept(&live).to_vec();
            match (loss, policy.on_loss) {
                (Some(loss), OnLoss::Refuse) => {
                    self.objections.push(PlanError::Loses { verb: "deleting", object: object.into(), loss });
                    self.removals.push(Removal { object: live, loss: None, kept });
                }
                (Some(loss), OnLoss::Spare) => self.spared.push(Spared { object, loss: Some(loss) }),
                (loss, _) => self.removals.push(Removal { object: live, loss, kept }),
            }
        }
        Ok(())
    }

    /// The writes that would cost a StatefulSet claims. They are known only once the set follows the autoscalers.
    pub(super) fn scale_downs(&self, policy: Policy<'_>) -> Vec<PlanError> {
        let loses = |step: &Step| {
            let loss = step.scale_down_loss(policy)?;
            Some(PlanError::Loses {
                verb: "scaling down",
                object: step.desired.reference.clone().into(),
                loss,
            })
        };
        self.steps.iter().filter_map(loses).collect()
    }
}

impl Step {
    fn dropped_stored_versions(&self) -> Option<PlanError> {
        let object = &self.desired.reference;
        let versions = dropped_stored_versions(object, self.live.as_ref()?, &self.desired.body);
        (!versions.is_empty()).then(|| PlanError::StoredVersion { object: object.clone(), versions })
    }

    /// Marks the object as the owner's, unless it is someone else's.
    fn claim(&mut self, owner: Option<&Owner>, policy: Policy<'_>) -> Result<(), PlanError> {
        let Some(owner) = owner else { return Ok(()) };
        if super::is_shared(&self.desired.body) {
            return self.join(owner, policy);
        }
        if let Some(live) = self.live.as_ref().filter(|live| !owner.owns(live) && !self.is_move) {
            let other_owner = owner.other_owner(live);
            let is_foreign = self.previous.is_none() || !owner.retains(live);
            // The revision that lists an unmarked object may have failed before it adopted it.
            self.is_adoption = is_foreign || !owner.is_named_by(live);
            if is_foreign && !policy.take_ownership {
                return Err(PlanError::Foreign {
                    object: self.desired.reference.clone(),
                    owner: other_owner,
                });
            }
        }
        // A hook was written without marks.
        let marked = self.previous.iter_mut().filter(|body| !is_hook(body) || **body == self.desired.body);
        marked.for_each(|body| owner.stamp(body));
        owner.stamp(&mut self.desired.body);
        Ok(())
    }

    pub(super) fn changes_hands(&self) -> bool {
        self.is_adoption || self.is_move
    }

    /// A client-side write drops what only `previous` has, so that becomes what the former owner set.
    fn take_over(&mut self) {
        let Some(live) = &self.live else { return };
        let mut former = managed_fields::set_by(live, &managed_fields::markers(live));
        Owner::named_by(live).for_each(|owner| owner.stamp(&mut former));
        (self.is_move, self.previous) = (true, Some(former));
    }

    /// Whether the object, settled before a hook ran, plainly still is.
    fn is_unaffected_by(&self, fresh: &Value) -> bool {
        let added = |live| additions(&self.desired.body, live, &[]);
        self.desired.is_held_by(fresh) && self.live.as_ref().is_some_and(|live| added(live) == added(fresh))
    }

    /// Whether it is as it was sent before, and as the cluster has it.
    pub(super) fn plainly_holds(&self, policy: Policy<'_>) -> bool {
        self.live.as_ref().is_some_and(|live| {
            self.previous.as_ref() == Some(&self.desired.body)
                && !(policy.server_side && self.moves_fields(live, policy))
                && self.desired.is_held_by(live)
                && self.suspect_additions(live, policy).is_empty()
        })
    }
}

async fn read(cluster: &Cluster, object: &Object, owner: Option<&Owner>) -> Result<Option<Value>, ApiError> {
    let resource = &object.resource;
    // A kind whose CRD is still to come has no objects, and no watch on it could start.
    if object.reference.name.is_empty()
        || cluster.catalog().find(&resource.api_version, &resource.kind).is_none()
    {
        return Ok(None);
    }
    cluster.live(resource, &object.reference, owner.map(Owner::selector)).await
}

/// Keeps the first of each object.
fn without_repeats(objects: impl IntoIterator<Item = Object>) -> Vec<Object> {
    let mut seen = HashSet::new();
    objects
        .into_iter()
        .filter(|object| object.reference.name.is_empty() || seen.insert(object.reference.clone()))
        .collect()
}
