//! Fields that are left to others: those that the stack ignores, and replica counts under an autoscaler.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use bowline_core::field::FieldPath;
use bowline_core::{Digest, ObjectRef};
use serde_json::Value;

use super::fields::{Difference, key_path, owners};
use super::{ChangeSet, OnLoss, Policy, Replacement, Spared, Step};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::text;
use crate::object::{Live, Object};
use crate::resource::Collection;

const HPA: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");

/// What the stack says about one object.
#[derive(Debug, Default)]
pub struct Rules {
    pub ignored: Vec<FieldPath>,
    pub replacement: Option<Replacement>,
    /// The changes that admission has made to the revisions in effect. `None` if their records do not say.
    pub admitted: Option<Arc<BTreeSet<Digest>>>,
    /// It comes from a stored revision, which nobody can correct.
    pub is_restored: bool,
}

impl ChangeSet {
    /// Takes in the stack's rules and the cluster's autoscalers. Asks nothing while every object is as wanted.
    pub async fn follow(
        &mut self,
        cluster: &Cluster,
        policy: Policy<'_>,
        rules_for: impl Fn(&ObjectRef) -> Rules,
    ) -> Result<(), ApiError> {
        let scaled = self.scaled_from_outside(cluster).await?;
        for step in &mut self.steps {
            step.rules = rules_for(&step.desired.reference);
            if step.is_settled {
                continue;
            }
            if scaled.contains(&step.desired.reference) {
                step.keep_live_replicas();
            }
            step.spell_out_family_policy();
            step.keep_admitted(policy);
            step.leave_blanks(policy);
            step.keep_ignored_fields(policy);
            if policy.on_loss == OnLoss::Spare
                && let Some(loss) = step.scale_down_loss(policy)
            {
                step.keep_live_ordinals();
                self.spared.push(Spared { object: step.desired.reference.clone(), loss: Some(loss) });
            }
            step.ask_about_admission(cluster, policy).await;
            step.is_settled = step.plainly_holds(policy);
        }
        Ok(())
    }

    /// For workloads that are applied apart from their autoscalers, which are among `peers`.
    pub fn leave_replicas_to(&mut self, peers: &[Object]) {
        let scaled = scaled_workloads(peers);
        let steps = self.steps.iter_mut().filter(|step| scaled.contains(&step.desired.reference));
        steps.for_each(Step::keep_live_replicas);
    }

    /// The targets of the live autoscalers, in each namespace where a replica count would change.
    async fn scaled_from_outside(&self, cluster: &Cluster) -> Result<HashSet<ObjectRef>, ApiError> {
        let rescaled = self.steps.iter().filter(|step| !step.is_settled && step.would_rescale());
        let namespaces: BTreeSet<&str> =
            rescaled.filter_map(|step| step.desired.reference.namespace.as_deref()).collect();
        let (catalog, mut scaled) = (cluster.catalog(), HashSet::new());
        let Some(resource) = catalog.find_successor("autoscaling/v2", HPA.1) else { return Ok(scaled) };
        for namespace in namespaces {
            let listing = match cluster.client().list(&Collection::new(resource, Some(namespace))).await {
                Err(error) if error.is_forbidden() => continue,
                listing => listing?,
            };
            let staying = listing.items.iter().map(|item| Live::listed(resource, item));
            let staying = staying.filter(|live| self.removals().all(|gone| gone.reference != live.reference));
            scaled.extend(staying.map(|live| target_of(&live.reference, &live.state)));
        }
        Ok(scaled)
    }
}

impl Step {
    /// Also where the object no longer has a count: dropping the field would reset it to one.
    pub(super) fn keep_live_replicas(&mut self) {
        let Some(replicas) = self.live_replicas().filter(|_| self.would_rescale()).cloned() else { return };
        self.put(&replicas_path(), Some(&replicas));
    }

    fn would_rescale(&self) -> bool {
        let (Some(live), Some(replicas)) = (&self.live, self.live_replicas()) else { return false };
        let is_from_manifest = |entry: &&Value| entry["subresource"].is_null();
        match replicas_path().find(&self.desired.body) {
            Some(wanted) => wanted != replicas,
            None => *replicas != 1 && owners(live, &replicas_path()).iter().any(is_from_manifest),
        }
    }

    fn live_replicas(&self) -> Option<&Value> {
        replicas_path().find(self.live.as_ref()?)
    }

    /// What someone else has made of an ignored field is sent back as it is, so that it neither changes nor conflicts.
    fn keep_ignored_fields(&mut self, policy: Policy<'_>) {
        let Some(live) = self.live.as_ref().filter(|_| !self.rules.ignored.is_empty()) else { return };
        let mut changes = self.changes(live, &self.merged(live, policy), policy);
        changes.retain(|change| {
            (change.is_drift || !change.managers.is_empty()) && self.ignores(&change.difference)
        });
        let as_it_is = |Difference { path, before, is_order, .. }| {
            let kept = if is_order { path.find(live).cloned() } else { before };
            (path, kept)
        };
        let fields: Vec<_> = changes.into_iter().map(|change| as_it_is(change.difference)).collect();
        fields.iter().for_each(|(path, kept)| self.put(path, kept.as_ref()));
    }

    pub(super) fn ignores(&self, difference: &Difference) -> bool {
        let states = || self.live.iter().chain([&self.desired.body]);
        self.rules.ignored.iter().any(|pattern| states().any(|state| pattern.covers(&difference.path, state)))
    }
}

pub fn replicas_path() -> FieldPath {
    key_path(&["spec", "replicas"])
}

/// The workloads whose replica count an autoscaler among `objects` decides.
pub(super) fn scaled_workloads(objects: &[Object]) -> HashSet<ObjectRef> {
    objects.iter().filter_map(|object| scaled_by(&object.reference, &object.body)).collect()
}

/// The workload that the object scales, if it is an autoscaler.
pub fn scaled_by(object: &ObjectRef, body: &Value) -> Option<ObjectRef> {
    let is_autoscaler = object.is(HPA.0, HPA.1) || object.is("keda.sh", "ScaledObject");
    is_autoscaler.then(|| target_of(object, body))
}

fn target_of(autoscaler: &ObjectRef, body: &Value) -> ObjectRef {
    let target = &body["spec"]["scaleTargetRef"];
    let group = bowline_core::object::group_of(target["apiVersion"].as_str().unwrap_or("apps/v1"));
    let kind = target["kind"].as_str().unwrap_or("Deployment");
    ObjectRef::new(group, kind, autoscaler.namespace.as_deref(), text(&target["name"]))
}
