//! What `apply` or `delete` would do to one release. It plans as they do, and writes nothing.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_chart::HookEvent;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::change::{Depth, OnLoss};
use bowline_kube::object::Object;
use serde_json::Value;

use super::ChartNode;
use super::apply::operation_of;
use super::hooks::names;
use super::inputs::Inputs;
use super::reconcile::{ReleaseRender, RenderResult, Source};
use super::render::RenderContext;
use crate::context::Context;
use crate::kinds::dry_run::DryRunner;
use crate::kinds::inputs::ResolvedOutputs;
use crate::node::diff::{HookRun, NodeAction};
use crate::store::helm::record::{Record, ReleaseStatus};

impl ChartNode<'_> {
    /// `rendering` is what the checks before the run came to. With no `upstream`, expressions stand in for outputs.
    pub(crate) async fn plan_ahead(
        &self,
        context: &Arc<Context>,
        dry_runner: &DryRunner<'_>,
        rendering: Option<&ReleaseRender>,
        upstream: Option<&ResolvedOutputs>,
    ) -> Result<(), Diagnostic> {
        let (cx, cluster) = (self.cx, &self.cx.cluster);
        let history = match rendering {
            Some(rendering) => rendering.history.clone(),
            None => self.history(false).await?,
        };
        let latest = history.revisions().last().copied();
        let action = if history.needs_install() { NodeAction::Install } else { NodeAction::Upgrade };
        dry_runner.begin(action, latest);

        let rerendered;
        let rendering = match rendering {
            Some(rendering) if self.is_unaffected(context, rendering).await? => rendering,
            _ => {
                let inputs = match rendering {
                    Some(rendering) => rendering.inputs.clone(),
                    None => Inputs::load(context, cx.node, upstream).await?,
                };
                rerendered =
                    ReleaseRender::new(context, inputs, Some(cluster.clone()), history, cx.options.reapply)
                        .await?;
                &rerendered
            }
        };
        let RenderResult { content, revision } = rendering.desired.as_ref().map_err(Clone::clone)?;
        let Some((source, render_context)) = revision else {
            dry_runner.begin(NodeAction::Unchanged, latest);
            for changes in self.plan_repair(&rendering.crds, content).await? {
                dry_runner.examine(changes, self.policy(OnLoss::Spare)).await;
            }
            return Ok(());
        };
        let policy = self.policy(OnLoss::Refuse);
        dry_runner.examine(self.plan_crds(&rendering.crds, false).await?, policy).await;
        let desired = self.resolve_revision(content, &rendering.crds).await?;
        self.describe_revision(context, dry_runner, rendering, (source, *render_context), &desired).await?;
        dry_runner.examine(self.plan_revision(&rendering.history, desired, policy).await?, policy).await;
        Ok(())
    }

    /// Whether the kinds that earlier nodes bring leave the draft as it is.
    async fn is_unaffected(
        &self,
        context: &Arc<Context>,
        rendering: &ReleaseRender,
    ) -> Result<bool, Diagnostic> {
        let cluster = &self.cx.cluster;
        Ok(cluster.expected().is_empty()
            || (rendering.desired.is_ok()
                && (!rendering.answers.concern_apis() || rendering.still_holds(context, cluster).await?)))
    }

    /// All about a new revision but its objects' changes.
    async fn describe_revision(
        &self,
        context: &Arc<Context>,
        dry_runner: &DryRunner<'_>,
        rendering: &ReleaseRender,
        (source, render_context): (&Source, RenderContext),
        desired: &[Object],
    ) -> Result<(), Diagnostic> {
        let record = self.new_record(rendering.inputs.clone(), source.clone()).await?;
        dry_runner.seen().hooks = hook_runs(&record, &operation_of(render_context).hook_events());
        if rendering
            .history
            .latest()
            .is_some_and(|latest| latest.completed_hooks(operation_of(render_context), &record).is_some())
        {
            dry_runner
                .seen()
                .notes
                .push("hooks that a run which was cut short began do not start again".to_owned());
        }
        dry_runner.check_record(context.compute(move || Ok(record.encode()?)).await);
        if dry_runner.depth == Depth::Dangers {
            return Ok(());
        }
        let second_render = if matches!(source, Source::Render(rendered) if rendered.generated) {
            self.second_render(context, rendering, render_context, desired).await?
        } else {
            HashMap::new()
        };
        let mut seen = dry_runner.seen();
        seen.second_render = second_render;
        if let Some(latest) =
            rendering.history.latest().filter(|latest| latest.record.info.status != ReleaseStatus::Deployed)
        {
            seen.notes.push(format!("revision {} is {}", latest.record.version, latest.record.info.status));
        }
        Ok(())
    }

    /// Names may be generated too, so the objects of two renders pair up by position.
    async fn second_render(
        &self,
        context: &Arc<Context>,
        rendering: &ReleaseRender,
        render_context: RenderContext,
        desired: &[Object],
    ) -> Result<HashMap<ObjectRef, Value>, Diagnostic> {
        let again = rendering.render_again(context, &self.cx.cluster, render_context).await?;
        let second_render = self.resolve_revision(&again, &rendering.crds).await?;
        let pair = |(object, mut second): (&Object, Object)| {
            self.owner.stamp(&mut second.body);
            (object.reference.clone(), second.body)
        };
        Ok(desired
            .iter()
            .zip(second_render)
            .filter(|(object, second)| object.resource == second.resource)
            .map(pair)
            .collect())
    }

    pub(crate) async fn dry_run_removal(&self, dry_runner: &DryRunner<'_>) -> Result<(), Diagnostic> {
        let history = self.history(false).await?;
        let latest = history.revisions().last().copied();
        dry_runner.begin(if latest.is_some() { NodeAction::Remove } else { NodeAction::Unchanged }, latest);
        if let Some(record) = history.in_effect().first().map(|stored| &stored.record) {
            let events = match record.info.status {
                ReleaseStatus::Uninstalling => &[HookEvent::PostDelete][..],
                _ => &[HookEvent::PreDelete, HookEvent::PostDelete],
            };
            dry_runner.seen().hooks = hook_runs(record, events);
        }
        dry_runner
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
