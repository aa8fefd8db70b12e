//! The finished pods of a chart's hooks. They outlive their release, and a claim cannot go while any pod names it.

use std::collections::BTreeSet;

use bowline_core::event::ObjectChange;
use bowline_kube::change::is_kept;
use bowline_kube::json::{is_terminating, items, text, uid};
use bowline_kube::object::{Live, is_hook, mounts};
use bowline_kube::{ApiError, Collection, has_ended, kinds};

use super::node_context::NodeContext;

impl NodeContext<'_> {
    /// Deletes the finished hook pods that hold any of the claims among the deleted objects.
    pub(crate) async fn release_claims(&self, deleted: &[Live]) -> Result<(), ApiError> {
        match self.delete_holders(deleted).await {
            // The wait for the claim then names its finalizer.
            Err(error) if error.is_forbidden() => Ok(()),
            result => result,
        }
    }

    async fn delete_holders(&self, deleted: &[Live]) -> Result<(), ApiError> {
        let claims = || deleted.iter().filter(|live| live.reference.is("", "PersistentVolumeClaim"));
        let (client, pods) = (self.cluster.client(), kinds::pods());
        for namespace in claims().map(|claim| claim.reference.namespace.as_deref()).collect::<BTreeSet<_>>() {
            for item in client.list(&Collection::new(&pods, namespace)).await?.items {
                let pod = Live::listed(&pods, &item);
                if claims().any(|claim| mounts(&pod, claim)) && self.is_spent_hook(&pod).await? {
                    match client.delete(&pods, namespace, &pod.reference.name, Some(uid(&pod.state))).await {
                        Err(error) if error.is_stale() => {}
                        result => result.map(|_| self.changed(&pod.reference, ObjectChange::Deleted))?,
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the pod has ended, and is a hook or the pod of one.
    pub(crate) async fn is_spent_hook(&self, pod: &Live) -> Result<bool, ApiError> {
        if !has_ended(&pod.state) || is_terminating(&pod.state) || is_kept(&pod.state) {
            return Ok(false);
        }
        let owners = items(&pod.state["metadata"]["ownerReferences"]);
        let Some(owner) = owners.iter().find(|owner| owner["kind"] == "Job") else {
            return Ok(is_hook(&pod.state));
        };
        let namespace = pod.reference.namespace.as_deref();
        match self.cluster.client().get(&kinds::jobs(), namespace, text(&owner["name"])).await {
            Err(error) if error.is_forbidden() => Ok(false),
            job => Ok(job?.is_some_and(|job| is_hook(&job))),
        }
    }
}
