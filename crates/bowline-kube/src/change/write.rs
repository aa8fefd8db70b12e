//! Writing one object, server-side or client-side.

use serde_json::{Value, json};

use super::protect::ADOPTED;
use super::{Owner, Policy, Step, managed_fields, three_way};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::object::Object;
use crate::verbs::{Effect, Patch};

/// A controller may update an object's status between each read and write.
const MAX_STALE_READS: usize = 8;
/// No node's manager, since that one's next apply would drop the mark of adoption.
const ADOPTION_MANAGER: &str = "bowline-adoption";

impl Step {
    /// Gives the object as the server has it afterwards.
    pub(super) async fn write(&self, cluster: &Cluster, policy: Policy<'_>) -> Result<Value, ApiError> {
        let Object { resource, reference, .. } = &self.desired;
        let (namespace, name) = (reference.namespace.as_deref(), reference.name.as_str());
        if self.is_adoption {
            // Before the write, so that the object is never the node's without being protected.
            let mut mark = json!({"metadata": {"annotations": Owner::erasure()}});
            mark["metadata"]["annotations"][ADOPTED] = "true".into();
            cluster.client().merge_as(ADOPTION_MANAGER, resource, reference, &mark).await?;
        }
        let mut reread = None;
        let mut stale_reads = 0;
        loop {
            match self.write_over(cluster, reread.as_ref().unwrap_or(&self.live).as_ref(), policy).await {
                Err(error)
                    if (error.is_stale() || error.is_already_exists()) && stale_reads < MAX_STALE_READS =>
                {
                    stale_reads += 1;
                    reread = Some(cluster.client().get(resource, namespace, name).await?);
                }
                result => return result,
            }
        }
    }

    async fn write_over(
        &self,
        cluster: &Cluster,
        live: Option<&Value>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let client = cluster.client();
        let Object { resource, reference, body } = &self.desired;
        let (namespace, name) = (reference.namespace.as_deref(), reference.name.as_str());
        if policy.server_side && !name.is_empty() {
            // An object that is taken from another node comes with that node's fields.
            let adopted = self.live.as_ref().filter(|_| self.is_adoption);
            let former =
                adopted.map_or_else(Vec::new, |live| managed_fields::annotators(live, &Owner::erasure()));
            if let Some(migration) =
                live.and_then(|live| managed_fields::migration(live, policy.manager, &former))
            {
                client.patch(resource, namespace, name, Patch::Json(&migration)).await?;
            }
            let apply = Patch::Apply {
                object: body,
                manager: policy.manager,
                force: policy.force_conflicts,
                dry_run: false,
            };
            return client.patch(resource, namespace, name, apply).await;
        }
        let Some(live) = live else { return client.create(resource, body, policy.manager).await };
        let merged = three_way::merge(self.previous.as_ref().unwrap_or(&Value::Null), body, live);
        client.update(resource, &merged, policy.manager, Effect::Real).await
    }
}

/// What the object would be after a forced write. Changes nothing.
pub(super) async fn rehearse(
    cluster: &Cluster,
    desired: &Object,
    live: &Value,
    policy: Policy<'_>,
) -> Result<Value, ApiError> {
    let Object { resource, reference, body } = desired;
    if policy.server_side {
        let apply = Patch::Apply { object: body, manager: policy.manager, force: true, dry_run: true };
        match cluster.client().patch(resource, reference.namespace.as_deref(), &reference.name, apply).await {
            // Helm 3 may have installed what server-side apply refuses.
            Err(error) if error.status().is_some_and(|status| status.is_schema_refusal()) => {}
            result => return result,
        }
    }
    let merged = three_way::merge(body, body, live);
    cluster.client().update(resource, &merged, policy.manager, Effect::DryRun).await
}
