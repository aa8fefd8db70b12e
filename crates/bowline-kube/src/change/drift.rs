//! Whether live objects still hold what was applied.

use futures::future::try_join_all;
use serde_json::Value;

use super::atomic::{Addition, additions, knows_defaults_of};
use super::dry_run::with_few_retries;
use super::fields::is_selector;
use super::schema_refusal::has_null_key;
use super::{Admission, ChangeSet, Policy, Step};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::is_terminating;
use crate::object::{Object, expires};

impl ChangeSet {
    /// Settles each object that a write would not change, so that only real differences remain.
    ///
    /// Only the server knows how it defaults and normalises, so it is asked, in a dry run, about each object
    /// that does not plainly match.
    pub async fn settle(&mut self, cluster: &Cluster, policy: Policy<'_>) -> Result<(), ApiError> {
        let unsettled = self.steps.iter_mut().filter(|step| !step.is_settled);
        try_join_all(unsettled.map(|step| step.settle(cluster, policy)).collect::<Vec<_>>()).await.map(drop)
    }
}

impl Step {
    async fn settle(&mut self, cluster: &Cluster, policy: Policy<'_>) -> Result<(), ApiError> {
        let (reference, desired) = (&self.desired.reference, &self.desired.body);
        let has_expired =
            self.previous.as_ref() == Some(desired) && reference.is("batch", "Job") && expires(desired);
        self.is_settled = match &self.live {
            _ if reference.name.is_empty() => true,
            None => has_expired,
            Some(live) if is_terminating(live) => has_expired,
            Some(live) if self.previous.as_ref() == Some(desired) && satisfies(live, desired) => {
                !self.has_gained_fields(cluster, live, policy).await
            }
            Some(live) if self.previous.as_ref() == Some(desired) && self.misleads_dry_runs() => {
                self.local_changes(live, policy).is_empty()
            }
            Some(live) => match self.patient_outcome(cluster, live, policy).await {
                // A webhook may add something else each time.
                Ok(outcome) => {
                    content(&outcome) == content(live) || self.changes(live, &outcome, policy).is_empty()
                }
                // The server would refuse the write, so it would change something; the real one says what.
                Err(error) if matches!(error.code(), Some(404 | 409 | 422)) => false,
                // Not every user may ask for a dry run, and not every webhook takes one or is up.
                Err(error)
                    if matches!(error.code(), Some(400 | 403))
                        || policy.is_dry_run
                        || error.is_webhook_failure() =>
                {
                    self.was_merged_locally = error.is_denied();
                    self.local_changes(live, policy).is_empty()
                }
                Err(error) => return Err(error),
            },
        };
        Ok(())
    }

    /// Whether a write would change the object though nobody else has: Helm may have let an item with a null key
    /// multiply, and only admission knows what it did at a creation that no record tells of.
    fn misleads_dry_runs(&self) -> bool {
        (self.admission == Admission::MayMutate && self.rules.admitted.is_none())
            || has_null_key(&self.desired.body)
    }

    /// A run waits out a fault of the server, but not that of a webhook, which it may be about to repair.
    async fn patient_outcome(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        match self.dry_run_outcome(&with_few_retries(cluster), live, policy).await {
            Err(error)
                if error.fault().is_transient() && !error.is_webhook_failure() && !policy.is_dry_run =>
            {
                self.dry_run_outcome(cluster, live, policy).await
            }
            outcome => outcome,
        }
    }

    /// Whether the server would store nothing for the write, not even other owners of its fields. That happens where
    /// it is not known what was sent last, as after a failure.
    pub(super) async fn is_no_op(&self, cluster: &Cluster, policy: Policy<'_>) -> bool {
        let Some(live) = self.live.as_ref().filter(|live| self.desired.is_held_by(live)) else {
            return false;
        };
        let moves_fields = self.changes_hands() || (policy.server_side && self.moves_fields(live, policy));
        if moves_fields || !self.local_changes(live, policy).is_empty() {
            return false;
        }
        let outcome = self.dry_run_outcome(&with_few_retries(cluster), live, policy).await;
        outcome.is_ok_and(|outcome| {
            outcome["metadata"] == live["metadata"] && content(&outcome) == content(live)
        })
    }

    /// Whether a write would take away a field that has been added inside an atomic value. A default would come back.
    async fn has_gained_fields(&self, cluster: &Cluster, live: &Value, policy: Policy<'_>) -> bool {
        let suspects = self.suspect_additions(live, policy);
        if suspects.is_empty() {
            return false;
        }
        match self.dry_run_outcome(&with_few_retries(cluster), live, policy).await {
            Ok(outcome) => suspects.iter().any(|added| added.path.find(&outcome) != added.path.find(live)),
            Err(_) => suspects.iter().any(|added| self.is_surely_an_edit(added)),
        }
    }

    /// The fields added inside atomic values, apart from those that admission may have added to the node's own write.
    pub(super) fn suspect_additions(&self, live: &Value, policy: Policy<'_>) -> Vec<Addition> {
        let mut added = additions(&self.desired.body, live, &self.own_managers(live, policy));
        added.retain(|added| !(added.is_held && self.admission == Admission::MayMutate));
        added
    }

    /// Whether it can be told without the server that the field is no default.
    pub(super) fn is_surely_an_edit(&self, added: &Addition) -> bool {
        !added.is_held
            || (self.admission == Admission::LeavesAlone && knows_defaults_of(&self.desired.reference.group))
    }

    /// Finds out about admission, if the object differs in a field that only the node's own manager has written.
    pub(super) async fn ask_about_admission(&mut self, cluster: &Cluster, policy: Policy<'_>) {
        let Some(live) = self.live.as_ref().filter(|_| self.admission == Admission::NotAsked) else { return };
        if self.suspect_additions(live, policy).iter().any(|added| added.is_held)
            || self.has_unexplained_drift(live, policy)
        {
            let may_mutate = cluster.may_mutate(&self.desired.resource).await;
            self.admission = if may_mutate { Admission::MayMutate } else { Admission::LeavesAlone };
        }
    }
}

impl Object {
    /// Whether `live` plainly holds all that this object sets. `false` means only that it may not.
    pub fn is_held_by(&self, live: &Value) -> bool {
        !is_terminating(live) && satisfies(live, &self.body)
    }
}

/// The parts of an object that its author sets.
fn content(object: &Value) -> Vec<(&str, &Value)> {
    let fields = object.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
    let metadata = ["labels", "annotations"].map(|name| (name, &object["metadata"][name]));
    fields.filter(|(name, _)| !matches!(*name, "metadata" | "status")).chain(metadata).collect()
}

pub(super) fn satisfies(live: &Value, desired: &Value) -> bool {
    content(desired).into_iter().all(|(name, wanted)| match name {
        "labels" | "annotations" if live.get(name).is_none() => holds(&live["metadata"][name], wanted),
        _ => holds(&live[name], wanted),
    })
}

pub(super) fn holds(live: &Value, wanted: &Value) -> bool {
    match (wanted, live) {
        (Value::Null, _) => true,
        // An empty bundle is a place for a controller to fill.
        (Value::Object(fields), _) => fields.iter().all(|(name, wanted)| match name.as_str() {
            "caBundle" if wanted == "" => true,
            _ if is_selector(name, wanted) => live[name] == *wanted,
            _ => holds(&live[name], wanted),
        }),
        (Value::Array(wanted), Value::Array(live)) => {
            wanted.len() == live.len() && wanted.iter().zip(live).all(|(wanted, live)| holds(live, wanted))
        }
        (Value::Array(wanted), _) => wanted.is_empty(),
        // Quantities come back as text.
        (Value::Number(wanted), Value::String(live)) => wanted.to_string() == *live,
        _ => wanted == live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_the_fields_of_others_are_not_drift() {
        let desired = json!({"metadata": {"labels": {"a": "b"}, "creationTimestamp": "x"}, "status": {"x": 1},
            "spec": {"ports": [{"port": 80}], "cpu": 1, "none": null, "empty": [], "nothing": {}}});
        let live = json!({"metadata": {"labels": {"a": "b", "c": "d"}}, "spec": {"ports": [{"port": 80, "protocol": "TCP"}], "cpu": "1", "more": 1}});
        assert!(satisfies(&live, &desired));
        for (pointer, value) in [
            ("/metadata/labels/a", json!("z")),
            ("/spec/ports/0/port", json!(81)),
            ("/spec/ports", json!([])),
            ("/spec", json!(null)),
        ] {
            let mut drifted = live.clone();
            *drifted.pointer_mut(pointer).unwrap() = value;
            assert!(!satisfies(&drifted, &desired), "{pointer}");
        }
    }
}
