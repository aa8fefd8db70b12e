//! The one apply path. Every kind of node lowers to a [`ChangeSet`].

mod admitted;
mod atomic;
mod blanks;
mod cascade;
mod conflicts;
mod crd_schema;
mod create;
mod danger;
mod delete;
mod dependents;
mod drift;
mod dry_run;
mod execute;
mod explain;
mod extras;
mod fields;
mod hand_edits;
mod handover;
mod immutable;
mod ip_families;
mod managed_fields;
mod normalise;
mod outage;
mod owner;
mod plan;
mod protect;
mod restore;
mod room;
mod rules;
mod scale_down;
mod schema_refusal;
mod server_path;
mod shared;
mod stale;
mod three_way;
mod transfers;
mod trial;
mod write;

use std::collections::HashSet;

use bowline_core::ObjectRef;
use serde_json::Value;

pub use self::cascade::first_loss;
use crate::json::is_terminating;
use crate::object::{Live, Object, is_secret};

pub use self::danger::{Danger, DangerKind};
pub use self::delete::{Removed, remove, remove_hooks};
pub use self::dry_run::{Depth, DryRun, PlannedObject, Prediction};
pub use self::execute::{Executed, Observer};
pub use self::explain::FieldChange;
pub use self::fields::{Difference, compare};
pub use self::handover::{Contested, FieldTransfer, Fields, contested_fields};
pub use self::immutable::Replacement;
pub(crate) use self::normalise::quantity;
pub use self::owner::Owner;
pub use self::plan::PlanError;
pub use self::protect::{Loss, is_kept, loss_on_deletion};
pub use self::restore::Unrestored;
pub use self::room::{Dropped, make_room_for_pods};
pub use self::rules::{Rules, replicas_path, scaled_by};
pub use self::scale_down::loss_on_scale_down;
pub use self::shared::{SHARED, is_shared, share};
pub use self::transfers::Transfers;

/// How objects are written, and what may be taken or destroyed on the way.
#[derive(Clone, Copy, Debug)]
pub struct Policy<'a> {
    pub manager: &'a str,
    /// Server-side apply; otherwise a three-way merge here and an update.
    pub server_side: bool,
    pub force_conflicts: bool,
    pub take_ownership: bool,
    pub on_loss: OnLoss,
    /// The set is only looked at, so a server that cannot be asked is not waited for.
    pub is_dry_run: bool,
}

/// What to do about a change that would lose data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnLoss {
    /// Fail before the first write.
    #[default]
    Refuse,
    /// Leave that object as it is, and carry out the rest.
    Spare,
    Destroy,
}

/// What it takes to get from the objects of an earlier revision to the desired ones.
#[derive(Debug, Default)]
pub struct ChangeSet {
    /// In the order of application.
    steps: Vec<Step>,
    /// In the order of deletion.
    removals: Vec<Removal>,
    spared: Vec<Spared>,
    /// Why the set must not be carried out.
    objections: Vec<PlanError>,
    /// All that the node drops, in this set or in others.
    dropped: Vec<Dropped>,
}

#[derive(Debug)]
struct Step {
    desired: Object,
    /// What the earlier revision sent, if it had the object.
    previous: Option<Value>,
    live: Option<Value>,
    is_adoption: bool,
    /// It comes from another node of the run.
    is_move: bool,
    /// It has gone to another node of the run, and only a revision that is being restored still lists it.
    is_given_up: bool,
    /// Known to need no write.
    is_settled: bool,
    /// Settled without the server, which the credentials may not ask.
    was_merged_locally: bool,
    rules: Rules,
    admission: Admission,
    /// What the files want, if `desired` has taken in what admission made of that.
    unadmitted: Option<Value>,
}

/// Whether admission may be why an object differs from what the node's own manager wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Admission {
    NotAsked,
    MayMutate,
    LeavesAlone,
}

#[derive(Clone, Debug)]
struct Removal {
    object: Live,
    loss: Option<Loss>,
    /// Its dependents that ask to be kept.
    kept: Vec<Live>,
}

/// An object that is left as it is, though the change asked for something else.
#[derive(Clone, Debug)]
pub struct Spared {
    pub object: ObjectRef,
    /// `None` if its `helm.sh/resource-policy` asks for it to be kept.
    pub loss: Option<Loss>,
}

impl ChangeSet {
    pub fn spared(&self) -> &[Spared] {
        &self.spared
    }

    /// The deletions that lose data.
    pub fn losses(&self) -> impl Iterator<Item = (&ObjectRef, &Loss)> {
        self.removals.iter().filter_map(|removal| Some((&removal.object.reference, removal.loss.as_ref()?)))
    }

    pub fn removals(&self) -> impl Iterator<Item = &Live> {
        self.removals.iter().map(|removal| &removal.object)
    }

    /// The objects that would be written.
    pub fn unsettled(&self) -> impl Iterator<Item = &ObjectRef> {
        self.steps.iter().filter(|step| !step.is_settled).map(|step| &step.desired.reference)
    }

    /// The objects that would be created.
    pub fn creations(&self) -> impl Iterator<Item = &ObjectRef> {
        let new = self
            .steps
            .iter()
            .filter(|step| !step.is_settled && step.live.as_ref().is_none_or(is_terminating));
        new.map(|step| &step.desired.reference)
    }

    /// The namespace and name of each Helm release from which an object would be adopted.
    pub fn adopted_releases(&self) -> impl Iterator<Item = (String, String)> {
        let adopted = self.steps.iter().filter(|step| step.is_adoption && !step.is_settled);
        adopted
            .filter_map(|step| step.live.as_ref())
            .flat_map(Owner::named_by)
            .filter_map(Owner::into_release)
    }

    /// Takes the deletions of the chosen objects into a set of their own.
    pub fn split_off(&mut self, is_chosen: impl Fn(&Live) -> bool) -> Self {
        let removals: Vec<Removal> =
            self.removals.extract_if(.., |removal| is_chosen(&removal.object)).collect();
        let taken: HashSet<&ObjectRef> = removals.iter().map(|removal| &removal.object.reference).collect();
        let concerns_one =
            |objection: &mut PlanError| objection.object().is_some_and(|it| taken.contains(it));
        let objections = self.objections.extract_if(.., concerns_one).collect();
        Self { removals, objections, ..Self::default() }
    }

    /// Fails with the first reason, known without the server, why the set must not be carried out.
    pub fn check(&self, policy: Policy<'_>) -> Result<(), PlanError> {
        let scale_downs =
            if policy.on_loss == OnLoss::Destroy { Vec::new() } else { self.scale_downs(policy) };
        self.objections.iter().cloned().chain(scale_downs).next().map_or(Ok(()), Err)
    }

    /// The Secrets that would be written.
    pub fn secrets(&self) -> impl Iterator<Item = &Object> {
        let written = self.steps.iter().filter(|step| !step.is_settled).map(|step| &step.desired);
        written.filter(|object| is_secret(&object.body))
    }

    /// The objects that exist and would be written.
    pub fn updates(&self) -> impl Iterator<Item = &ObjectRef> {
        self.steps
            .iter()
            .filter(|step| !step.is_settled && step.live.is_some())
            .map(|step| &step.desired.reference)
    }

    /// Has a client-side write remove every field that is not desired, whoever set it.
    pub fn replace_whole(&mut self) {
        for step in &mut self.steps {
            step.previous = step.live.as_ref().map(three_way::replaceable);
        }
    }

    /// The objects that exist, and that are refused since they belong to no node.
    pub fn strangers(&self) -> impl Iterator<Item = (&ObjectRef, &Value)> {
        let is_refused = |object: &ObjectRef| {
            self.objections
                .iter()
                .any(|it| matches!(it, PlanError::Foreign { object: own, owner: None } if own == object))
        };
        let adopted =
            self.steps.iter().filter(move |step| step.is_adoption && is_refused(&step.desired.reference));
        adopted.filter_map(|step| Some((&step.desired.reference, step.live.as_ref()?)))
    }

    /// Takes as the node's own the unmarked objects that it has made in another role, such as that of a hook.
    pub fn recognise(&mut self, is_own: impl Fn(&ObjectRef, &Value) -> bool) {
        for step in self.steps.iter_mut().filter(|step| step.is_adoption) {
            let object = &step.desired.reference;
            if step
                .live
                .as_ref()
                .is_some_and(|live| Owner::named_by(live).next().is_none() && is_own(object, live))
            {
                step.is_adoption = false;
                self.objections
                    .retain(|it| !matches!(it, PlanError::Foreign { object: own, .. } if own == object));
            }
        }
    }

    /// Leaves every object that exists as it is.
    pub fn create_only(&mut self) {
        self.steps.iter_mut().for_each(|step| step.is_settled |= step.live.is_some());
    }
}
