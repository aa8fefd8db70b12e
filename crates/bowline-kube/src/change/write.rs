//! Writing one object, server-side or client-side.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::create::{could_be_created_twice, create_once};
use super::extras::Extra;
use super::protect::ADOPTED;
use super::schema_refusal::{drop_null_keys, has_null_key};
use super::stale::may_be_a_clash;
use super::{Owner, Policy, Step, managed_fields};
use crate::client::Notice;
use crate::cluster::Cluster;
use crate::error::{ApiError, Status};
use crate::object::{Object, is_crd};
use crate::verbs::{Effect, Patch};

/// A controller may update an object's status between each read and write.
pub(super) const MAX_STALE_READS: usize = 8;
/// No node's manager, since that one's next apply would drop the mark of adoption.
const ADOPTION_MANAGER: &str = "bowline-adoption";

/// How one object is sent. Most go as they are; dry runs find the way for the others.
pub(super) struct Write<'s> {
    pub body: Cow<'s, Value>,
    pub is_server_side: bool,
    /// The live fields that are to go, though an apply would leave them.
    pub stale: Vec<Extra>,
    /// Whether it takes fields that another manager shares, and has not changed.
    pub takes_shared: bool,
    /// For the user: why it is not sent as it is.
    pub warnings: Vec<String>,
}

impl Step {
    /// Gives the object as the server has it afterwards.
    pub(super) async fn write(&self, cluster: &Cluster, policy: Policy<'_>) -> Result<Value, ApiError> {
        let Object { resource, reference, .. } = &self.desired;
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
                    reread = Some(self.read_again(cluster).await?);
                }
                result => return result,
            }
        }
    }

    pub(super) async fn read_again(&self, cluster: &Cluster) -> Result<Option<Value>, ApiError> {
        let Object { resource, reference, .. } = &self.desired;
        cluster.client().get(resource, reference.namespace.as_deref(), &reference.name).await
    }

    /// The write as far as it can be told without the server.
    pub(super) fn plain_write<'b>(
        &self,
        body: &'b Value,
        live: Option<&Value>,
        policy: Policy<'_>,
    ) -> Write<'b> {
        let mut body = Cow::Borrowed(body);
        if self.desired.resource.is_built_in() && has_null_key(&body) {
            drop_null_keys(body.to_mut());
        }
        Write {
            body,
            is_server_side: policy.server_side,
            stale: live.map(|live| self.stale_fields(live, policy)).unwrap_or_default(),
            takes_shared: false,
            warnings: Vec::new(),
        }
    }

    /// After a refusal, it asks in the dry runs that a diff makes whether another write would do.
    async fn write_over(
        &self,
        cluster: &Cluster,
        live: Option<&Value>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let mut write = self.plain_write(&self.desired.body, live, policy);
        if let Some(live) = live.filter(|_| policy.server_side && self.empties_a_map()) {
            // An update knows no conflicts, so it is sent only once a dry run has found none.
            let reply = self.dry_run_update(cluster, live, policy).await;
            if reply.outcome.is_ok()
                && reply.conflicts.is_some_and(|all| all.is_empty() || policy.force_conflicts)
            {
                return self.send_and_warn(cluster, Some(live), &reply.write, policy).await;
            }
        }
        let error = match self.send(cluster, live, &write, policy).await {
            Err(error) if is_negotiable(&error) => error,
            result => return result,
        };
        let live =
            if self.desired.reference.name.is_empty() { None } else { self.read_again(cluster).await? };
        let outcome = match &live {
            Some(live) => {
                let reply = self.dry_run_update(cluster, live, policy).await;
                let likely = || self.likely_conflicts(live, &self.local_changes(live, policy), policy);
                let conflicts = reply.conflicts.unwrap_or_else(likely);
                if !conflicts.is_empty() && !policy.force_conflicts {
                    return Err(self.conflict_error(&conflicts));
                }
                write = reply.write;
                reply.outcome
            }
            None if may_be_a_clash(&error) => return Err(error),
            None => {
                write.stale.clear();
                self.try_create(cluster, &mut write, policy).await
            }
        };
        match outcome {
            Ok(_) => {}
            Err(refusal) if refusal.code() == Some(422) || is_negotiable(&refusal) => return Err(refusal),
            // Not every user may ask for a dry run, and not every webhook takes one.
            Err(_) if write.warnings.is_empty() && !write.takes_shared => return Err(error),
            Err(_) => {}
        }
        self.send_and_warn(cluster, live.as_ref(), &write, policy).await
    }

    async fn send_and_warn(
        &self,
        cluster: &Cluster,
        live: Option<&Value>,
        write: &Write<'_>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let written = self.send(cluster, live, write, policy).await?;
        for warning in &write.warnings {
            cluster.client().notify(Notice::Adjusted(&format!("{} {warning}", self.desired.reference)));
        }
        Ok(written)
    }

    async fn send(
        &self,
        cluster: &Cluster,
        live: Option<&Value>,
        write: &Write<'_>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let client = cluster.client();
        let Object { resource, reference, .. } = &self.desired;
        let (namespace, name) = (reference.namespace.as_deref(), reference.name.as_str());
        let apply = async |object: &Value, force| {
            let apply = Patch::Apply { object, manager: policy.manager, force, dry_run: false };
            client.patch(resource, namespace, name, apply).await
        };
        let Some(live) = live else {
            if could_be_created_twice(&self.desired) {
                let object = Object { body: write.body.clone().into_owned(), ..self.desired.clone() };
                return create_once(client, &object, Policy { server_side: write.is_server_side, ..policy })
                    .await;
            }
            if write.is_server_side {
                return apply(&write.body, policy.force_conflicts).await;
            }
            return client.create(resource, &write.body, policy.manager).await;
        };
        if !write.is_server_side {
            let merged = self.merged_without(live, &write.stale, policy);
            return client.update(resource, &merged, policy.manager, Effect::Real).await;
        }
        let former = self.former_managers(live, policy);
        let mut version = live["metadata"]["resourceVersion"].clone();
        if let Some(migration) = managed_fields::migration(live, policy.manager, &former, &write.stale) {
            let migrated = client.patch(resource, namespace, name, Patch::Json(&migration)).await?;
            version = migrated["metadata"]["resourceVersion"].clone();
        }
        if !write.takes_shared {
            return apply(&write.body, policy.force_conflicts).await;
        }
        // The force must not reach an edit that is made in the meantime.
        let mut guarded = write.body.clone().into_owned();
        guarded["metadata"]["resourceVersion"] = version;
        apply(&guarded, true).await
    }
}

/// Whether another way of sending the same object may succeed.
fn is_negotiable(error: &ApiError) -> bool {
    may_be_a_clash(error)
        || error.status().is_some_and(|it: &Status| it.is_schema_refusal() || it.is_field_conflict())
}

impl Step {
    /// The other managers whose fields the write takes over: those of the node that the object comes from, those
    /// that this node used before, or the one that installed a CRD which belongs to no node.
    pub(super) fn former_managers<'v>(&'v self, live: &'v Value, policy: Policy<'_>) -> Vec<&'v str> {
        if self.changes_hands() {
            // As it was planned, since adoption begins by erasing the marks.
            return managed_fields::markers(self.live.as_ref().unwrap_or(live));
        }
        let owners: Vec<Owner> = Owner::named_by(&self.desired.body).collect();
        if owners.is_empty() && is_crd(&self.desired.body) {
            return managed_fields::installers(live, policy.manager);
        }
        owners.iter().flat_map(|owner| managed_fields::predecessors(live, owner, policy.manager)).collect()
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
