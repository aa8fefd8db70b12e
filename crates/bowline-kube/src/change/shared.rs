//! Objects that several nodes apply, and objects that a node gives up.

use bowline_core::Digest;
use serde_json::{Value, json};

use super::{Owner, PlanError, Policy, Step};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{annotation, items, map_at};
use crate::object::Live;
use crate::verbs::Patch;

/// Holds a digest of the object, so that a node notices even a version that only adds to its own.
pub const SHARED: &str = "bowline.dev/shared";

/// Marks an object to name no owner. Every node that has it may write it, and no change set of theirs deletes it.
pub fn share(object: &mut Value) {
    let digest = Digest::of(object.to_string()).to_string();
    map_at(map_at(object, "metadata"), "annotations")[SHARED] = digest.into();
}

pub fn is_shared(object: &Value) -> bool {
    annotation(object, SHARED).is_some()
}

impl Step {
    /// Someone else's object is used as it is, if it is as desired.
    pub(super) fn join(&mut self, owner: &Owner, policy: Policy<'_>) -> Result<(), PlanError> {
        let foreign = self.live.as_ref().filter(|live| !is_shared(live));
        let Some(live) = foreign.filter(|_| !policy.take_ownership) else {
            self.is_adoption = foreign.is_some();
            let bodies = self.previous.iter_mut().chain([&mut self.desired.body]);
            bodies.for_each(|body| owner.put_label(body));
            return Ok(());
        };
        if let Some(annotations) = self.desired.body["metadata"]["annotations"].as_object_mut() {
            annotations.remove(SHARED);
        }
        if !self.desired.is_held_by(live) {
            return Err(PlanError::Foreign {
                object: self.desired.reference.clone(),
                owner: owner.other_owner(live),
            });
        }
        self.previous = Some(self.desired.body.clone());
        Ok(())
    }
}

impl Owner {
    /// Takes the owner's marks and its manager's hold on fields off an object, and leaves the fields as they are.
    pub async fn let_go(&self, cluster: &Cluster, object: &Live, manager: &str) -> Result<(), ApiError> {
        let Live { resource, reference, state } = object;
        let others = items(&state["metadata"]["managedFields"]).iter().filter(|it| it["manager"] != manager);
        let patch = json!({"metadata": {
            "labels": {self.label().0: null},
            "annotations": Self::erasure(),
            "managedFields": others.collect::<Vec<_>>(),
        }});
        let (namespace, name) = (reference.namespace.as_deref(), &reference.name);
        cluster.client().patch(resource, namespace, name, Patch::Merge(&patch)).await.map(drop)
    }
}
