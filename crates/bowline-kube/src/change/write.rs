//! Writing one object, server-side or client-side.

use serde_json::{Value, json};

use super::create::{could_be_created_twice, create_once};
use super::protect::ADOPTED;
use super::{Owner, Policy, Step, managed_fields};
use crate::cluster::Cluster;
use crate::error::{ApiError, Cause, Status};
use crate::object::Object;
use crate::verbs::{Effect, Patch};

/// A controller may update an object's status between each read and write.
pub(super) const MAX_STALE_READS: usize = 8;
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
            let former = live.map_or_else(Vec::new, |live| self.former_managers(live, policy));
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

impl Step {
    /// The other managers whose fields the write takes over: those of the node that the object comes from, or those
    /// that this node used before.
    pub(super) fn former_managers<'v>(&'v self, live: &'v Value, policy: Policy<'_>) -> Vec<&'v str> {
        if self.changes_hands() {
            // As it was planned, since adoption begins by erasing the marks.
            return managed_fields::markers(self.live.as_ref().unwrap_or(live));
        }
        let owners = Owner::named_by(&self.desired.body);
        owners.flat_map(|owner| managed_fields::predecessors(live, &owner, policy.manager)).collect()
    }

    /// The managers whose fields are the node's once it has written.
    pub(super) fn own_managers<'v>(&'v self, live: &'v Value, policy: Policy<'v>) -> Vec<&'v str> {
        let mut managers = self.former_managers(live, policy);
        managers.push(policy.manager);
        managers
    }

    /// Whether a server-side write first has to move fields to the node's manager.
    pub(super) fn moves_fields(&self, live: &Value, policy: Policy<'_>) -> bool {
        managed_fields::needs_migration(live, policy.manager)
            || self.former_managers(live, policy).iter().any(|&former| former != policy.manager)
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
    /// Sends the update as a dry run, by the same kind of write as [`Step::write`].
    pub(super) async fn dry_run_update(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> DryRunReply {
        if !policy.server_side {
            return DryRunReply { outcome: self.dry_run_merge(cluster, live, policy).await, conflicts: None };
        }
        let applier = self.dry_run_manager(live, policy);
        let as_applier = Policy { manager: applier.unwrap_or(policy.manager), ..policy };
        let body = &self.desired.body;
        let mut outcome = self.try_apply(cluster, body, as_applier, policy.force_conflicts).await;
        let mut conflicts = outcome.is_ok().then(Vec::new);
        if let Some(status) =
            outcome.as_ref().err().and_then(ApiError::status).filter(|it| it.is_field_conflict())
        {
            conflicts = Some(conflicts_with_others(status, &self.own_managers(live, policy)));
            outcome = self.try_apply(cluster, body, as_applier, true).await;
        }
        // Without the move of fields, the apply keeps some that the real one drops. So it settles only whether the
        // object can be applied at all, and a merge here stands in for the rest.
        let is_refused_outright = outcome.as_ref().is_err_and(|error| {
            error.is_denied()
                || error.code() == Some(400)
                || error.status().is_some_and(Status::is_schema_refusal)
        });
        if applier.is_none() && !is_refused_outright {
            match self.dry_run_merge(cluster, live, policy).await {
                Err(error) if error.is_denied() => {}
                merged => outcome = merged,
            }
        }
        DryRunReply { outcome, conflicts }
    }

    /// The object after a forced write, to tell whether it needs one. Unlike [`Step::dry_run_update`] it has an answer
    /// for what Helm 3 installed and server-side apply refuses.
    pub(super) async fn dry_run_outcome(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        if policy.server_side
            && let Some(manager) = self.dry_run_manager(live, policy)
        {
            match self.try_apply(cluster, &self.desired.body, Policy { manager, ..policy }, true).await {
                Err(error) if error.status().is_some_and(Status::is_schema_refusal) => {}
                result => return result,
            }
        }
        self.dry_run_merge(cluster, live, policy).await
    }

    async fn dry_run_merge(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let client = cluster.client();
        let mut merged = self.merged(live);
        let mut stale_reads = 0;
        loop {
            let Object { resource, reference, .. } = &self.desired;
            match client.update(resource, &merged, policy.manager, Effect::DryRun).await {
                Err(error) if error.is_stale() && stale_reads < MAX_STALE_READS => {
                    stale_reads += 1;
                    let fresh = client.get(resource, reference.namespace.as_deref(), &reference.name).await?;
                    merged = self.merged(&fresh.ok_or(error)?);
                }
                result => return result,
            }
        }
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

    /// The manager under which a dry run comes to the same as the write, which may first move fields between managers.
    fn dry_run_manager<'v>(&'v self, live: &'v Value, policy: Policy<'v>) -> Option<&'v str> {
        if !self.moves_fields(live, policy) {
            return Some(policy.manager);
        }
        managed_fields::sole_applier(live, &self.own_managers(live, policy))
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

/// Each field of a conflict and its manager, apart from those that would first move to the node's manager.
fn conflicts_with_others(status: &Status, own: &[&str]) -> Vec<(String, String)> {
    let conflict = |Cause { field, message, .. }: &Cause| {
        let manager = message.split('"').nth(1).unwrap_or(message);
        let moves = own.contains(&manager) && !message.contains("with subresource");
        (!moves).then(|| (field.clone(), manager.to_owned()))
    };
    status.causes().iter().filter_map(conflict).collect()
}
