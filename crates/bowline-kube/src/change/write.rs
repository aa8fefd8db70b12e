//! Writing one object, server-side or client-side.

use serde_json::{Value, json};

use super::create::{could_be_created_twice, create_once};
use super::protect::ADOPTED;
use super::{Owner, Policy, Step, managed_fields};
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
        if live.is_none() && could_be_created_twice(&self.desired) {
            return create_once(client, &self.desired, policy).await;
        }
        if policy.server_side {
            // An object that is taken from another node comes with that node's fields.
            let adopted = self.live.as_ref().filter(|_| self.changes_hands());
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
        client.update(resource, &self.merged(live), policy.manager, Effect::Real).await
    }
}

/// The server's answers to a write that it does not store.
pub(super) struct DryRunReply {
    /// The object after a forced write.
    pub outcome: Result<Value, ApiError>,
    /// Each field that an unforced write would take, and from whom. `None` if the server could not tell.
    pub conflicts: Option<Vec<(String, String)>>,
}

impl Step {
    pub(super) async fn dry_run_update(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> DryRunReply {
        let mut conflicts = None;
        if self.applies_at_once(live, policy) && !policy.force_conflicts {
            let outcome = self.try_apply(cluster, &self.desired.body, policy, false).await;
            match outcome.as_ref().err().and_then(ApiError::status) {
                Some(status) if status.is_field_conflict() => {
                    let manager = |message: &str| message.split('"').nth(1).unwrap_or(message).to_owned();
                    let causes = status.causes().iter();
                    conflicts =
                        Some(causes.map(|cause| (cause.field.clone(), manager(&cause.message))).collect());
                }
                _ => return DryRunReply { conflicts: outcome.is_ok().then(Vec::new), outcome },
            }
        }
        DryRunReply { outcome: self.dry_run_forced(cluster, live, policy).await, conflicts }
    }

    pub(super) async fn dry_run_forced(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        if self.applies_at_once(live, policy) {
            match self.try_apply(cluster, &self.desired.body, policy, true).await {
                // Helm 3 may have installed what server-side apply refuses.
                Err(error) if error.status().is_some_and(|status| status.is_schema_refusal()) => {}
                result => return result,
            }
        }
        cluster
            .client()
            .update(&self.desired.resource, &self.merged(live), policy.manager, Effect::DryRun)
            .await
    }

    pub(super) async fn dry_run_create(
        &self,
        cluster: &Cluster,
        body: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        if policy.server_side && !self.desired.reference.name.is_empty() {
            return self.try_apply(cluster, body, policy, true).await;
        }
        cluster.client().insert(&self.desired.resource, body, policy.manager, Effect::DryRun).await
    }

    /// A dry run cannot first move fields between managers, so a merge here stands in for a write that does.
    fn applies_at_once(&self, live: &Value, policy: Policy<'_>) -> bool {
        policy.server_side && !self.changes_hands() && !managed_fields::needs_migration(live, policy.manager)
    }

    async fn try_apply(
        &self,
        cluster: &Cluster,
        body: &Value,
        policy: Policy<'_>,
        force: bool,
    ) -> Result<Value, ApiError> {
        let Object { resource, reference, .. } = &self.desired;
        let apply = Patch::Apply { object: body, manager: policy.manager, force, dry_run: true };
        cluster.client().patch(resource, body["metadata"]["namespace"].as_str(), &reference.name, apply).await
    }
}
