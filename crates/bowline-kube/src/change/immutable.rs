//! Fields that cannot change, and replacing the objects that have them.

use bowline_core::{Diagnostic, ErrorCode, ObjectRef};
use serde_json::Value;

use super::cascade::Cascade;
use super::delete::{Deletion, Propagation, delete_judged};
use super::explain::FieldChange;
use super::protect::{Loss, RESOURCE_POLICY, is_kept};
use super::room::{PORT_REFUSAL, QUOTA_REFUSAL};
use super::{Danger, DangerKind, OnLoss, PlanError, Policy, Step};
use crate::cluster::Cluster;
use crate::error::{ApiError, Cause};
use crate::json::is_terminating;
use crate::kinds::{CRD_GROUP, CRD_KIND};
use crate::object::{Live, mounts};
use crate::verbs::Effect;
use crate::wait::{Wait, until_gone};
use crate::{Collection, has_ended, kinds};

/// The server has no reason code for immutability, so the wording of each cause is the only sign. An
/// `Invalid value` quotes the value first, and so only its end counts.
const INVALID_ENDINGS: [&str; 5] = [
    "immutable",
    "may not change once set",
    "cannot change roleRef",
    "cannot be changed",
    "cannot be updated",
];
const FORBIDDEN_PHRASES: [&str; 5] =
    ["immutable", "updates to ", "may not change", "may not be changed", "can not be less than"];
const MUTABLE_IN_STATEFUL_SET: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

/// How an object makes way for its successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    Whole,
    /// The new StatefulSet takes over the pods of the old one.
    KeepingPods,
}

/// The fields that a refusal names as immutable. None for any other refusal, however invalid the object.
pub(super) fn refused_fields(error: &ApiError) -> Vec<String> {
    let is_immutable = |Cause { reason, message, .. }: &&Cause| match reason.as_str() {
        "FieldValueInvalid" => INVALID_ENDINGS.iter().any(|end| message.trim_end_matches('.').ends_with(end)),
        "FieldValueForbidden" => FORBIDDEN_PHRASES.iter().any(|phrase| message.contains(phrase)),
        _ => false,
    };
    let causes = error.status().filter(|status| status.code == 422).into_iter().flat_map(|s| s.causes());
    causes.filter(is_immutable).map(|cause| cause.field.clone()).collect()
}

/// The changed fields that are known to be immutable in a built-in kind.
pub(super) fn known_fields(object: &ObjectRef, live: &Value, changes: &[FieldChange]) -> Vec<String> {
    let is_immutable = |change: &&FieldChange| {
        let difference = &change.difference;
        let is_altered = difference.before.is_some() && difference.after.is_some();
        match (object.group.as_str(), object.kind.as_str(), &difference.path.keys()[..]) {
            (_, _, ["metadata", ..]) => false,
            ("apps", "StatefulSet", ["spec", field, ..]) => !MUTABLE_IN_STATEFUL_SET.contains(field),
            ("apps", _, ["spec", "selector", ..]) => true,
            ("batch", "Job", ["spec", "selector" | "template" | "completionMode", ..]) => true,
            ("", "Service", ["spec", "clusterIP"]) => is_altered,
            ("", "PersistentVolumeClaim", ["spec", "resources", "requests", ..]) => false,
            ("", "PersistentVolumeClaim", ["spec", field, ..]) => {
                is_altered && *field != "volumeAttributesClassName"
            }
            ("", "Secret", ["type"]) => is_altered,
            ("", "Secret" | "ConfigMap", _) => live["immutable"] == true,
            ("rbac.authorization.k8s.io", _, ["roleRef", ..]) => true,
            ("storage.k8s.io", "StorageClass", [field, ..]) => {
                matches!(*field, "provisioner" | "parameters" | "reclaimPolicy" | "volumeBindingMode")
            }
            ("scheduling.k8s.io", "PriorityClass", ["value" | "preemptionPolicy"]) => true,
            ("networking.k8s.io", "IngressClass", ["spec", "controller"]) => true,
            (CRD_GROUP, CRD_KIND, ["spec", "scope"] | ["spec", "names", "kind"]) => true,
            _ => false,
        }
    };
    changes.iter().filter(is_immutable).map(|change| change.difference.path.to_string()).collect()
}

impl Step {
    /// What there is to say about replacing the object because of `fields`. With no `cluster`, the server is not
    /// asked whether it would take the new one, or what depends on the old one.
    pub(super) async fn replacement_danger(
        &self,
        cluster: Option<&Cluster>,
        live: &Value,
        fields: &[String],
        policy: Policy<'_>,
    ) -> Option<Danger> {
        let live = self.desired.live(live.clone());
        match self.check_replacement(cluster, &live, fields, policy).await {
            Ok(cascade) => self.deletion_danger(&live, &cascade, policy),
            Err(danger) => Some(*danger),
        }
    }

    /// Fails if no successor can take the object's place. Gives what would go with the object.
    async fn check_replacement(
        &self,
        cluster: Option<&Cluster>,
        live: &Live,
        fields: &[String],
        policy: Policy<'_>,
    ) -> Result<Cascade, Box<Danger>> {
        let object = &self.desired.reference;
        let body = &self.desired.body;
        let Some(replacement) = self.rules.replacement else {
            return Err(Danger::immutable(object, fields).into());
        };
        let obstacle = |problem| Err(Danger::new(DangerKind::ImmutableField, Some(object), problem).into());
        let keeps_pods = replacement == Replacement::KeepingPods;
        let mut selector = body["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let labels = &live.state["spec"]["template"]["metadata"]["labels"];
        if keeps_pods && selector.any(|(name, value)| labels[name] != *value) {
            return obstacle(
                Diagnostic::coded(
                    ErrorCode::ImmutableField,
                    format!("{object} cannot keep its pods, which its new selector does not match"),
                )
                .with_hint("remove `keepPods`, or add the new labels to the pod template in an earlier run"),
            );
        }
        if let Some(cluster) = cluster
            && let Err(error) =
                cluster.client().insert(&self.desired.resource, body, policy.manager, Effect::DryRun).await
            && is_invalid_in_itself(&error)
        {
            let message = format!("{object} cannot be replaced, since the server refuses the new one");
            return obstacle(Diagnostic::from(error).context(message).with_hint("correct the object"));
        }
        if let Some(cluster) = cluster
            && let Some(pod) = user_of_claim(cluster, live).await
        {
            let message = format!("{object} cannot be replaced while the pod {pod} uses it");
            return obstacle(
                Diagnostic::coded(ErrorCode::ImmutableField, message)
                    .with_hint("undo the change, or stop its pods in an earlier run"),
            );
        }
        match cluster {
            Some(cluster) if !keeps_pods => {
                Cascade::of(cluster, &[live], &[]).await.or_else(|error| obstacle(error.into()))
            }
            _ => Ok(Cascade::default()),
        }
    }

    /// What speaks against deleting the object in this state.
    fn deletion_danger(&self, live: &Live, cascade: &Cascade, policy: Policy<'_>) -> Option<Danger> {
        let object = &self.desired.reference;
        if is_kept(&live.state) {
            let problem = Diagnostic::coded(
                ErrorCode::ImmutableField,
                format!("{object} cannot be replaced, since it asks to be kept"),
            )
            .with_hint(format!("undo the change, or remove its `{RESOURCE_POLICY}` in an earlier run"));
            return Some(Danger::new(DangerKind::ImmutableField, Some(object), problem));
        }
        let keeps_pods = self.rules.replacement == Some(Replacement::KeepingPods);
        let loss = cascade.loss(live).filter(|loss| !(keeps_pods && *loss == Loss::Volume));
        let loss = loss.or(self.is_adoption.then_some(Loss::Adopted))?;
        let error = PlanError::Loses { verb: "replacing", object: object.clone().into(), loss };
        Some(match policy.on_loss {
            OnLoss::Destroy => Danger::allowed(error),
            _ => Danger::of_plan(error),
        })
    }

    /// Deletes the object, if its rules allow that and its successor is valid, and waits until it is gone.
    pub(super) async fn make_way(
        &self,
        cluster: &Cluster,
        live: &Value,
        fields: &[String],
        policy: Policy<'_>,
        wait: Wait<'_>,
    ) -> Result<(), Diagnostic> {
        let live = self.desired.live(live.clone());
        let cascade =
            self.check_replacement(Some(cluster), &live, fields, policy).await.map_err(|it| it.problem)?;
        let propagation = match self.rules.replacement {
            Some(Replacement::KeepingPods) => Propagation::Orphan,
            _ => Propagation::Background,
        };
        let judge = |now: &Live| self.deletion_danger(now, &cascade, policy).filter(|danger| danger.blocks);
        match delete_judged(cluster, &live, &cascade, propagation, judge).await? {
            Deletion::Gone => Ok(()),
            Deletion::Lingering(old) => until_gone(cluster, vec![*old], wait.timeout, wait.on_wait).await,
            Deletion::Declined(danger) => Err(danger.problem),
        }
    }
}

/// A claim that is deleted stays, doomed, for as long as a pod runs with it. `None` too if pods cannot be listed.
async fn user_of_claim(cluster: &Cluster, claim: &Live) -> Option<String> {
    if !claim.reference.is("", "PersistentVolumeClaim") {
        return None;
    }
    let resource = kinds::pods();
    let listing = cluster
        .client()
        .list(&Collection::new(&resource, claim.reference.namespace.as_deref()))
        .await
        .ok()?;
    let mut pods = listing.items.iter().map(|item| Live::listed(&resource, item));
    let user =
        pods.find(|pod| mounts(pod, claim) && !has_ended(&pod.state) && !is_terminating(&pod.state))?;
    Some(user.reference.name)
}

/// The name, addresses, ports and quota of the old object are free once it has gone.
fn is_invalid_in_itself(error: &ApiError) -> bool {
    error.status().is_none_or(|status| {
        !error.is_already_exists()
            && ![PORT_REFUSAL, QUOTA_REFUSAL].iter().any(|taken| status.message.contains(taken))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::{Fault, Status};

    #[test]
    fn an_invalid_object_is_not_taken_for_an_immutable_one() {
        let fields = |reason: &str, message: &str| {
            let cause = json!({"reason": reason, "message": message, "field": "spec.x"});
            let body = json!({"reason": "Invalid", "message": "m", "details": {"causes": [cause]}});
            let status =
                Status::from_reply(http::StatusCode::UNPROCESSABLE_ENTITY, body.to_string().as_bytes());
            refused_fields(&ApiError::new("apply", Fault::Refused(status)))
        };
        assert_eq!(fields("FieldValueInvalid", r#"Invalid value: "a": field is immutable"#), ["spec.x"]);
        assert_eq!(
            fields("FieldValueForbidden", "Forbidden: updates to parameters are forbidden."),
            ["spec.x"]
        );
        assert!(
            fields("FieldValueInvalid", r#"Invalid value: "field is immutable": must be a number"#)
                .is_empty()
        );
        assert_eq!(
            fields("FieldValueForbidden", "Forbidden: field can not be less than previous value"),
            ["spec.x"]
        );
        assert!(
            fields("FieldValueForbidden", "Forbidden: may not specify more than 1 volume type").is_empty()
        );
        assert!(fields("FieldValueRequired", "Required value").is_empty());
    }
}
