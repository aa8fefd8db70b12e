//! Finding the hooks that an earlier run created.

use bowline_chart::{Hook, HookEvent};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::json::{text, uid};
use bowline_kube::object::{Live, Object, expires, is_hook};
use bowline_kube::{ApiError, Collection, Goal, Readiness, kinds, readiness};

use super::hooks::{FAILED, HookRunner, RUNNING, SUCCEEDED, is_deleted_at, runs_pods};
use crate::context::items;
use crate::store::helm::record::Record;

impl HookRunner<'_> {
    /// The live objects that the hook created, in any revision.
    pub(crate) async fn instances(&self, objects: &[Object]) -> Result<Vec<Live>, ApiError> {
        let mut found = Vec::new();
        for object in objects {
            let Some(prefix) = generated_prefix(object) else {
                found.extend(self.cx.read(object).await?);
                continue;
            };
            let all = Collection::new(&object.resource, object.reference.namespace.as_deref());
            let listing = self.cx.cluster.client().list(&all).await?;
            let listed = listing.items.iter().map(|item| Live::listed(&object.resource, item));
            found.extend(listed.filter(|live| live.state["metadata"]["generateName"] == prefix));
        }
        // A chart may use one name for a hook and for an object that stays.
        found.retain(|live| is_hook(&live.state));
        Ok(found)
    }

    /// Before a Job is created: the uids of earlier ones, where its name alone will not tell it from them.
    pub(crate) async fn lookalikes(&self, objects: &[Object]) -> Result<Vec<String>, ApiError> {
        let mut uids = self.completions(objects).await?;
        if objects.iter().any(|object| generated_prefix(object).is_some()) {
            uids.extend(self.instances(objects).await?.iter().map(|live| uid(&live.state).to_owned()));
        }
        uids.sort();
        uids.dedup();
        Ok(uids)
    }

    /// What an earlier run created for the hook: nothing if that has completed and expired, and `None` if there
    /// is no sign that it was ever created.
    pub(crate) async fn find_started(
        &self,
        objects: &[Object],
        lookalikes: &[String],
    ) -> Result<Option<Vec<Live>>, ApiError> {
        let is_new = |id: &str| !lookalikes.iter().any(|earlier| earlier == id);
        let mut live = self.instances(objects).await?;
        live.retain(|live| is_new(uid(&live.state)));
        let was_created = !live.is_empty() || self.completions(objects).await?.iter().any(|id| is_new(id));
        Ok(was_created.then_some(live))
    }

    /// The uids of the completed Jobs of the hook, if they expire. Their events outlast them by about an hour.
    async fn completions(&self, objects: &[Object]) -> Result<Vec<String>, ApiError> {
        let mut uids = Vec::new();
        for job in objects.iter().filter(|job| expires(&job.body)) {
            let events = Collection::new(&kinds::events(), job.reference.namespace.as_deref());
            let listing = match self.cx.cluster.client().list(&events.with_field("reason", "Completed")).await
            {
                Err(error) if error.is_forbidden() => continue,
                listing => listing?,
            };
            for event in listing.items.iter().map(bowline_kube::Snapshot::json) {
                let [kind, name, id] = ["kind", "name", "uid"].map(|key| text(&event["involvedObject"][key]));
                let is_named =
                    generated_prefix(job).map_or(name == job.reference.name, |own| name.starts_with(own));
                uids.extend((kind == "Job" && is_named).then(|| id.to_owned()));
            }
        }
        Ok(uids)
    }

    /// For hooks that no revision carries on with. A Job that still runs may be a migration, so it gets to finish.
    /// Then the delete policies apply, as they would have in the run that died.
    pub(crate) async fn wind_up_hooks(
        &self,
        record: &Record,
        continued: Option<HookEvent>,
    ) -> Result<(), Diagnostic> {
        let is_left = |hook: &Hook| {
            hook.events != [HookEvent::Test] && continued.is_none_or(|event| !hook.events.contains(&event))
        };
        let mut spent = Vec::new();
        for recorded in record.hooks.iter().filter(|recorded| is_left(&recorded.hook)) {
            let (hook, cx) = (&recorded.hook, self.cx);
            let was_running = runs_pods(hook) && recorded.last_run.phase == RUNNING;
            if !(was_running || is_deleted_at(hook, SUCCEEDED)) {
                continue;
            }
            let items = items::parse_all(&hook.path, hook.manifest.as_bytes(), &cx.context.limits)?;
            let objects = items::resolve_stored(&cx.cluster.catalog(), &items, &cx.node.namespace);
            for live in self.instances(&objects).await? {
                let has_succeeded = match readiness(&live.reference, &live.state, Goal::Finished) {
                    Readiness::Waiting(_) if was_running && !cx.options.skips_hooks => {
                        self.let_finish(&live).await?
                    }
                    Readiness::Waiting(_) if runs_pods(hook) => continue,
                    state => !matches!(state, Readiness::Failed(_)),
                };
                if is_deleted_at(hook, if has_succeeded { SUCCEEDED } else { FAILED }) {
                    spent.push(live);
                }
            }
        }
        self.delete_hook_objects(spent).await
    }

    /// Says whether it succeeded. Its failure is that of a revision which is being replaced anyway.
    async fn let_finish(&self, hook: &Live) -> Result<bool, Diagnostic> {
        let cx = self.cx;
        match cx.wait(Goal::Finished, None).until_ready(&cx.cluster, vec![hook.clone()]).await {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.class, ErrorClass::Other | ErrorClass::Timeout) => {
                cx.warn(error.context("a hook that an earlier run left behind did not succeed"));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

fn generated_prefix(object: &Object) -> Option<&str> {
    object.body["metadata"]["generateName"].as_str().filter(|_| object.reference.name.is_empty())
}
