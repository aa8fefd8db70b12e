//! What `apply` or `delete` would do to one release. It plans as they do, and writes nothing.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_chart::HookEvent;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Depth, OnLoss};
use bowline_kube::object::Object;
use serde_json::Value;

use super::Release;
use super::apply::operation_of;
use super::draft::{Desired, Draft, Source};
use super::hooks::names;
use super::inputs::Inputs;
use super::record::{Record, Status};
use super::render::Occasion;
use crate::context::Context;
use crate::diff::Lookout;
use crate::diff::model::{HookRun, NodeAction};
use crate::feed::Feed;

impl Release<'_> {
    /// `draft` is what the checks before the run came to. With no `feed`, expressions stand in for outputs.
    pub(crate) async fn foresee(
        &self,
        context: &Arc<Context>,
        lookout: &Lookout<'_>,
        draft: Option<&Draft>,
        feed: Option<&Feed>,
    ) -> Result<(), Diagnostic> {
        let (session, cluster) = (self.session, &self.session.cluster);
        let history = match draft {
            Some(draft) => draft.history.clone(),
            None => self.history(false).await?,
        };
        let latest = history.revisions().last().copied();
        let action = if history.needs_install() { NodeAction::Install } else { NodeAction::Upgrade };
        lookout.begin(action, latest);

        let redrafted;
        let draft = match draft {
            Some(draft) if self.is_unaffected(context, draft).await? => draft,
            _ => {
                let inputs = match draft {
                    Some(draft) => draft.inputs.clone(),
                    None => Inputs::load(context, session.node, feed).await?,
                };
                redrafted =
                    Draft::new(context, inputs, Some(cluster.clone()), history, session.orders.reapply)
                        .await?;
                &redrafted
            }
        };
        let Desired { content, revision } = draft.desired.as_ref().map_err(Clone::clone)?;
        let Some((source, occasion)) = revision else {
            lookout.begin(NodeAction::Unchanged, latest);
            for changes in self.plan_repair(&draft.crds, content).await? {
                lookout.examine(changes, self.policy(OnLoss::Spare)).await;
            }
            return Ok(());
        };
        let policy = self.policy(OnLoss::Refuse);
        lookout.examine(self.plan_crds(&draft.crds, false).await?, policy).await;
        let desired = self.resolve_revision(content, &draft.crds).await?;
        self.describe_revision(context, lookout, draft, (source, *occasion), &desired).await?;
        lookout.examine(self.plan_revision(&draft.history, desired, policy).await?, policy).await;
        Ok(())
    }

    /// Whether the kinds that earlier nodes bring leave the draft as it is.
    async fn is_unaffected(&self, context: &Arc<Context>, draft: &Draft) -> Result<bool, Diagnostic> {
        let cluster = &self.session.cluster;
        Ok(cluster.expected().is_empty()
            || (draft.desired.is_ok()
                && (!draft.answers.concern_apis() || draft.still_holds(context, cluster).await?)))
    }

    /// All about a new revision but its objects' changes.
    async fn describe_revision(
        &self,
        context: &Arc<Context>,
        lookout: &Lookout<'_>,
        draft: &Draft,
        (source, occasion): (&Source, Occasion),
        desired: &[Object],
    ) -> Result<(), Diagnostic> {
        let record = self.new_record(draft.inputs.clone(), source.clone()).await?;
        lookout.seen().hooks = hook_runs(&record, &operation_of(occasion).hook_events());
        if draft
            .history
            .latest()
            .is_some_and(|latest| latest.bequest(operation_of(occasion), &record).is_some())
        {
            lookout
                .seen()
                .notes
                .push("hooks that a run which was cut short began do not start again".to_owned());
        }
        lookout.check_record(context.compute(move || Ok(record.encode()?)).await);
        if lookout.depth == Depth::Dangers {
            return Ok(());
        }
        let twins = if matches!(source, Source::Render(rendered) if rendered.generated) {
            self.twins(context, draft, occasion, desired).await?
        } else {
            HashMap::new()
        };
        let mut seen = lookout.seen();
        seen.twins = twins;
        if let Some(latest) =
            draft.history.latest().filter(|latest| latest.record.info.status != Status::Deployed)
        {
            seen.notes.push(format!("revision {} is {}", latest.record.version, latest.record.info.status));
        }
        Ok(())
    }

    /// Names may be generated too, so the objects of two renders pair up by position.
    async fn twins(
        &self,
        context: &Arc<Context>,
        draft: &Draft,
        occasion: Occasion,
        desired: &[Object],
    ) -> Result<HashMap<ObjectRef, Value>, Diagnostic> {
        let again = draft.render_again(context, &self.session.cluster, occasion).await?;
        let twins = self.resolve_revision(&again, &draft.crds).await?;
        let pair = |(object, mut twin): (&Object, Object)| {
            self.owner.stamp(&mut twin.body);
            (object.reference.clone(), twin.body)
        };
        Ok(desired
            .iter()
            .zip(twins)
            .filter(|(object, twin)| object.resource == twin.resource)
            .map(pair)
            .collect())
    }

    pub(crate) async fn foresee_removal(&self, lookout: &Lookout<'_>) -> Result<(), Diagnostic> {
        let history = self.history(false).await?;
        let latest = history.revisions().last().copied();
        lookout.begin(if latest.is_some() { NodeAction::Remove } else { NodeAction::Unchanged }, latest);
        if let Some(record) = history.standing().first().map(|stored| &stored.record) {
            let events = match record.info.status {
                Status::Uninstalling => &[HookEvent::PostDelete][..],
                _ => &[HookEvent::PreDelete, HookEvent::PostDelete],
            };
            lookout.seen().hooks = hook_runs(record, events);
        }
        lookout
            .examine(self.plan_removal(&history, OnLoss::Destroy).await?, self.policy(OnLoss::Destroy))
            .await;
        Ok(())
    }
}

fn hook_runs(record: &Record, events: &[HookEvent]) -> Vec<HookRun> {
    let of_event = |&event: &HookEvent| {
        record.hooks_of(event).into_iter().map(move |hook| HookRun {
            stage: names(hook, event).1,
            name: hook.name.clone(),
            kind: Some(hook.kind.clone()),
        })
    };
    events.iter().flat_map(of_event).collect()
}
