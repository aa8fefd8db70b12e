//! A chart's own hooks.

use bowline_chart::{Hook, HookEvent};
use bowline_core::event::EventKind;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{ChangeSet, Loss, OnLoss, loss_on_deletion, remove};
use bowline_kube::object::{Live, Object};
use bowline_kube::wait::pod_logs;
use bowline_kube::{Goal, Readiness, readiness};
use jiff::Timestamp;

use super::Release;
use super::record::LastRun;
use super::store::Stored;
use crate::items;

const BEFORE_CREATION: &str = "before-hook-creation";
const SUCCEEDED: &str = "hook-succeeded";
const FAILED: &str = "hook-failed";
const MAX_LOG_LINES: usize = 200;

fn is_deleted_at(hook: &Hook, moment: &str) -> bool {
    hook.delete_policies.iter().any(|policy| policy == moment)
        || (hook.delete_policies.is_empty() && moment == BEFORE_CREATION)
}

impl Release<'_> {
    /// Runs the hooks of one event, one at a time. Says whether there were any.
    pub(super) async fn run_hooks(&self, stored: &mut Stored, event: HookEvent) -> Result<bool, Diagnostic> {
        let hooks = &stored.record.hooks;
        let mut due: Vec<usize> =
            (0..hooks.len()).filter(|&index| hooks[index].hook.events.contains(&event)).collect();
        due.sort_by_key(|&index| (hooks[index].hook.weight, &hooks[index].hook.name));

        let mut result = Ok(!due.is_empty());
        let mut spent = Vec::new();
        for index in due {
            let mut created = Vec::new();
            let outcome = self.run_hook(stored, index, event, &mut created).await;
            if is_deleted_at(
                &stored.record.hooks[index].hook,
                if outcome.is_ok() { SUCCEEDED } else { FAILED },
            ) {
                spent.append(&mut created);
            }
            if let Err(error) = outcome {
                result = Err(error);
                break;
            }
        }
        spent.reverse();
        let cleanup = self.delete_hook_objects(spent).await;
        result.and_then(|any| cleanup.map(|()| any))
    }

    async fn run_hook(
        &self,
        stored: &mut Stored,
        index: usize,
        event: HookEvent,
        created: &mut Vec<Live>,
    ) -> Result<(), Diagnostic> {
        let (events, node) = (&self.session.context.events, Some(self.session.node.id.clone()));
        let hook = stored.record.hooks[index].hook.clone();
        let name = format!("{}/{}", hook.kind, hook.name);
        let stage = serde_json::to_value(event)
            .ok()
            .and_then(|stage| stage.as_str().map(str::to_owned))
            .unwrap_or_default();

        stored.record.hooks[index].last_run = LastRun {
            started_at: Timestamp::now().to_string(),
            completed_at: String::new(),
            phase: "Running".to_owned(),
        };
        // Only these take time and have effects of their own, so only they are worth a write of the record.
        if matches!(hook.kind.as_str(), "Job" | "Pod") {
            self.store.update(stored, stored.record.info.status, None).await?;
        }
        events.emit(EventKind::HookStarted { node: node.clone(), hook: name.clone(), stage: stage.clone() });
        let result = self.create_and_await(&hook, stored.record.is_server_side(), created).await;

        let (phase, log_policy) = if result.is_ok() { ("Succeeded", SUCCEEDED) } else { ("Failed", FAILED) };
        let last_run = &mut stored.record.hooks[index].last_run;
        (last_run.completed_at, last_run.phase) = (Timestamp::now().to_string(), phase.to_owned());
        if hook.output_log_policies.iter().any(|policy| policy == log_policy) {
            for object in created.iter() {
                for line in pod_logs(&self.session.cluster, object, MAX_LOG_LINES).await {
                    events.emit(EventKind::HookOutput { node: node.clone(), hook: name.clone(), line });
                }
            }
        }
        events.emit(EventKind::HookFinished {
            node,
            hook: name.clone(),
            stage: stage.clone(),
            error: result.clone().err(),
        });
        result.map_err(|error| error.context(format!("the {stage} hook {name} failed")))
    }

    async fn create_and_await(
        &self,
        hook: &Hook,
        server_side: bool,
        created: &mut Vec<Live>,
    ) -> Result<(), Diagnostic> {
        let session = self.session;
        let items = items::parse_all(&hook.path, hook.manifest.as_bytes(), &session.context.limits)?;
        let objects = self.session.resolve(&items, &[]).await?;
        self.clear_the_way(hook, &objects).await?;
        let policy = bowline_kube::change::Policy { server_side, ..self.policy(OnLoss::Refuse) };
        let changes = ChangeSet::plan(&session.cluster, objects, Vec::new(), None, policy).await?;
        *created = session.execute(changes, policy, None).await?.objects;
        session.wait(Goal::Finished, None).until_ready(&session.cluster, created.clone()).await
    }

    /// Deletes what an earlier run left, if the policy says so. A failed Job would fail every later run too,
    /// so that goes whatever the policy.
    async fn clear_the_way(&self, hook: &Hook, objects: &[Object]) -> Result<(), Diagnostic> {
        let mut leftovers = Vec::new();
        for object in objects.iter().filter(|object| !object.reference.name.is_empty()) {
            let reference = &object.reference;
            let state = self
                .session
                .cluster
                .client()
                .get(&object.resource, reference.namespace.as_deref(), &reference.name)
                .await?;
            let has_failed =
                |state: &_| matches!(readiness(reference, state, Goal::Finished), Readiness::Failed(_));
            leftovers.extend(
                state
                    .filter(|state| is_deleted_at(hook, BEFORE_CREATION) || has_failed(state))
                    .map(|state| object.live(state)),
            );
        }
        self.delete_hook_objects(leftovers).await
    }

    async fn delete_hook_objects(&self, mut objects: Vec<Live>) -> Result<(), Diagnostic> {
        let session = self.session;
        objects.retain(|object| match loss_on_deletion(&object.reference, &object.state) {
            // Helm never deletes these either.
            Some(Loss::CustomResources) => false,
            Some(loss) if !self.session.orders.allow_destroy => {
                session.warn(
                    Diagnostic::new(format!(
                        "the hook {} was not deleted, so as not to lose {loss}",
                        object.reference
                    ))
                    .with_hint("--allow-destroy lets its delete policy apply"),
                );
                false
            }
            _ => true,
        });
        let observer = |object: &ObjectRef, change| session.changed(object, change);
        session.until_gone(remove(&session.cluster, objects, &observer).await?).await
    }
}
