//! Sending one object as a dry run, and finding the kind of write that the server takes.

use serde_json::Value;

use super::conflicts::Conflict;
use super::extras::Extra;
use super::schema_refusal::{Remedy, is_emptied_map, remedies};
use super::stale::may_be_a_clash;
use super::write::{MAX_STALE_READS, Write};
use super::{Policy, Step, managed_fields};
use crate::cluster::Cluster;
use crate::error::{ApiError, Status};
use crate::object::Object;
use crate::verbs::{Effect, Patch};

/// The server's answers to a write that it does not store.
pub(super) struct DryRunReply<'s> {
    /// The write that the answers are about.
    pub write: Write<'s>,
    /// The object after a forced write.
    pub outcome: Result<Value, ApiError>,
    /// Each field that an unforced write would take, and from whom. `None` if the server could not tell.
    pub conflicts: Option<Vec<Conflict>>,
}

impl Step {
    /// Sends the update as a dry run, by the same kind of write as [`Step::write`].
    pub(super) async fn dry_run_update(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> DryRunReply<'_> {
        let write = self.plain_write(&self.desired.body, Some(live), policy);
        let mut reply = if policy.server_side {
            self.dry_run_apply(cluster, live, write, policy).await
        } else {
            let outcome = self.dry_run_merge(cluster, live, &write.stale, policy).await;
            DryRunReply { write, outcome, conflicts: None }
        };
        if reply.outcome.as_ref().is_err_and(may_be_a_clash)
            && let Some((clashes, outcome)) = self.clashes(cluster, live, &reply.write.stale, policy).await
        {
            let theirs = clashes.iter().filter(|clash| policy.server_side && !clash.managers.is_empty());
            let theirs = theirs.map(|clash| (format!(".{}", clash.path), clash.managers.join(", ")));
            let likely = || self.likely_conflicts(live, &self.local_changes(live, policy), policy);
            reply.conflicts.get_or_insert_with(likely).extend(theirs);
            reply.write.stale.extend(clashes);
            reply.outcome = Ok(outcome);
        }
        reply
    }

    async fn dry_run_apply<'s>(
        &self,
        cluster: &Cluster,
        live: &Value,
        mut write: Write<'s>,
        policy: Policy<'_>,
    ) -> DryRunReply<'s> {
        let applier = self.dry_run_manager(live, policy);
        let as_applier = Policy { manager: applier.unwrap_or(policy.manager), ..policy };
        let mut outcome = self.try_with_remedies(cluster, &mut write, as_applier).await;
        // The server looks for conflicts before it validates.
        let has_none = outcome.as_ref().map_or_else(|error| error.code() == Some(422), |_| true);
        let mut conflicts = has_none.then(Vec::new);
        if let Some(status) =
            outcome.as_ref().err().and_then(ApiError::status).filter(|it| it.is_field_conflict())
        {
            conflicts = Some(self.real_conflicts(status, live, policy));
            write.takes_shared = true;
            let forced = Policy { force_conflicts: true, ..as_applier };
            outcome = self.try_with_remedies(cluster, &mut write, forced).await;
        }
        // Without the move of fields, the apply keeps some that the real one drops. So it settles only whether the
        // object can be applied at all, and a merge here stands in for the rest.
        let is_refused_outright = outcome.as_ref().is_err_and(|error| {
            error.is_denied()
                || error.code() == Some(400)
                || error.status().is_some_and(Status::is_schema_refusal)
        });
        if !is_refused_outright && self.empties_a_map() {
            write.is_server_side = false;
        }
        let is_inexact = applier.is_none() || !write.stale.is_empty();
        if !write.is_server_side || (is_inexact && !is_refused_outright) {
            match self.dry_run_merge(cluster, live, &write.stale, policy).await {
                Err(error) if error.is_denied() && write.is_server_side => {}
                merged => outcome = merged,
            }
        }
        DryRunReply { write, outcome, conflicts }
    }

    /// Tries the apply, and changes `write` for each refusal that has a remedy. One that it makes client-side has
    /// not been tried.
    async fn try_with_remedies(
        &self,
        cluster: &Cluster,
        write: &mut Write<'_>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        loop {
            let error = match self.try_apply(cluster, &write.body, policy, policy.force_conflicts).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            if is_emptied_map(&error) {
                write.is_server_side = false;
                return Err(error);
            }
            let deployed =
                if self.rules.is_restored { Some(&self.desired.body) } else { self.previous.as_ref() };
            let Some(remedies) = remedies(&error, &write.body, deployed) else {
                return Err(error);
            };
            // The server names one unknown field of a map at a time, so those go first.
            if remedies.iter().all(|remedy| *remedy == Remedy::ClientSide) {
                write.is_server_side = false;
                write.warnings.push(
                    "has a list whose keys repeat or are missing, so it was written client-side".to_owned(),
                );
                return Err(error);
            }
            for remedy in remedies {
                if let Remedy::LeaveOut(path) = remedy {
                    path.put(write.body.to_mut(), None);
                    write.warnings.push(format!("has the unknown field {path}, which was left out"));
                }
            }
        }
    }

    /// The object after a forced write, to tell whether it needs one. It takes fewer requests than
    /// [`Step::dry_run_update`], and has an answer for whatever Helm 3 installed.
    pub(super) async fn dry_run_outcome(
        &self,
        cluster: &Cluster,
        live: &Value,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let Write { body, stale, .. } = self.plain_write(&self.desired.body, Some(live), policy);
        if policy.server_side
            && stale.is_empty()
            && let Some(manager) = self.dry_run_manager(live, policy)
        {
            match self.try_apply(cluster, &body, Policy { manager, ..policy }, true).await {
                Err(error)
                    if error.status().is_some_and(Status::is_schema_refusal) || is_emptied_map(&error) => {}
                result => return result,
            }
        }
        self.dry_run_merge(cluster, live, &stale, policy).await
    }

    pub(super) async fn dry_run_merge(
        &self,
        cluster: &Cluster,
        live: &Value,
        stale: &[Extra],
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        let mut merged = self.merged_without(live, stale, policy);
        let mut stale_reads = 0;
        loop {
            match cluster
                .client()
                .update(&self.desired.resource, &merged, policy.manager, Effect::DryRun)
                .await
            {
                Err(error) if error.is_stale() && stale_reads < MAX_STALE_READS => {
                    stale_reads += 1;
                    merged =
                        self.merged_without(&self.read_again(cluster).await?.ok_or(error)?, stale, policy);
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
        self.try_create(cluster, &mut self.plain_write(body, None, policy), policy).await
    }

    pub(super) async fn try_create(
        &self,
        cluster: &Cluster,
        write: &mut Write<'_>,
        policy: Policy<'_>,
    ) -> Result<Value, ApiError> {
        if write.is_server_side && !self.desired.reference.name.is_empty() {
            let outcome =
                self.try_with_remedies(cluster, write, Policy { force_conflicts: true, ..policy }).await;
            if write.is_server_side {
                return outcome;
            }
        }
        cluster.client().insert(&self.desired.resource, &write.body, policy.manager, Effect::DryRun).await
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
