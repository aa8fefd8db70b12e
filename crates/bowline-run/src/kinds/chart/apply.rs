//! `apply` for one release: install, upgrade, or leave alone.

use std::sync::Arc;

use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{ChangeSet, OnLoss, Policy};
use bowline_kube::json::text;
use bowline_kube::object::{Live, Object};
use bowline_kube::served_by;
use bowline_stack::CrdPolicy;

use super::ChartNode;
use super::fingerprint::Fingerprint;
use super::inputs::Inputs;
use super::reconcile::{ReleaseRender, RenderResult, Source};
use super::render::RenderContext;
use super::revision::Operation;
use crate::context::Context;
use crate::context::items::{self, Item};
use crate::kinds::inputs::ResolvedOutputs;
use crate::store::helm::ReleaseHistory;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::record::{Info, Record, ReleaseStatus};

pub(crate) fn operation_of(render_context: RenderContext) -> Operation {
    if render_context.is_install { Operation::Install } else { Operation::Upgrade }
}

impl ChartNode<'_> {
    /// `rendering` is what the checks before the run came to, if this is the first attempt. Gives the live objects.
    pub(crate) async fn apply(
        &self,
        context: &Arc<Context>,
        rendering: Option<ReleaseRender>,
        upstream: &ResolvedOutputs,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        self.cx.enter(Phase::Render);
        let ReleaseRender { inputs, mut history, crds, answers, desired, .. } =
            context.interruptible(self.up_to_date(context, rendering, upstream)).await?;
        let RenderResult { content, revision } = desired?;
        let Some((source, render_context)) = revision else {
            self.tidy(&mut history).await?;
            return context.interruptible(self.keep(&history, &crds, &content)).await;
        };
        let rendered_as = match &source {
            Source::Render(rendered) => {
                rendered.warnings.iter().for_each(|warning| self.cx.warn(Diagnostic::new(warning)));
                render_context
            }
            Source::Unfinished(stored) => {
                Fingerprint::of(stored)?.map_or(render_context, |own| own.rendered_as)
            }
        };
        let inputs_digest = inputs.digest();
        let record = self.new_record(inputs, source).await?;
        let fingerprint = Fingerprint::new(inputs_digest, &record.manifest, rendered_as, answers).to_text();
        self.write(history, &crds, &content, (record, fingerprint), render_context).await
    }

    /// Earlier nodes may have brought what the chart asked for, so its questions are put again.
    async fn up_to_date(
        &self,
        context: &Arc<Context>,
        rendering: Option<ReleaseRender>,
        upstream: &ResolvedOutputs,
    ) -> Result<ReleaseRender, Diagnostic> {
        let (cx, cluster) = (self.cx, &self.cx.cluster);
        let last_change = cx.connection.last_change();
        if let Some(changed_at) = last_change.filter(|_| {
            rendering
                .as_ref()
                .is_none_or(|rendering| rendering.answers.concern_apis() || rendering.desired.is_err())
        }) {
            cluster.catalog_since(changed_at).await?;
        }
        let (inputs, history) = match rendering {
            Some(rendering) if last_change.is_none_or(|changed_at| changed_at < rendering.made_at) => {
                return Ok(rendering);
            }
            Some(rendering)
                if rendering.desired.is_ok() && rendering.still_holds(context, cluster).await? =>
            {
                return Ok(rendering);
            }
            Some(rendering) => (rendering.inputs, rendering.history),
            None => (Inputs::load(context, cx.node, Some(upstream)).await?, self.history(true).await?),
        };
        ReleaseRender::new(context, inputs, Some(cluster.clone()), history, self.cx.options.reapply).await
    }

    /// The current revision stands. Only objects that no longer match it are written.
    pub(crate) async fn keep(
        &self,
        history: &ReleaseHistory,
        crds: &[Item],
        content: &ReleaseContent,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        let (cx, policy) = (self.cx, self.policy(OnLoss::Spare));
        let revision = history.next_revision() - 1;
        let [crds, changes] = self.plan_repair(crds, content).await?;
        let drifted = changes.unsettled().count() + crds.unsettled().count();
        if drifted > 0 {
            self.check_still_current(revision).await?;
            cx.enter(Phase::Repair);
            cx.execute(crds, policy, None).await?;
        }
        let objects = cx.execute(changes, policy, Some(self.selector())).await?.objects;
        self.cx.await_ready(&objects, self.selector()).await?;
        if let Some(current) = history.current() {
            self.store.relabel(current).await;
        }
        Ok((
            if drifted == 0 {
                Outcome::Unchanged { revision }
            } else {
                Outcome::Repaired { revision, objects: drifted }
            },
            objects,
        ))
    }

    /// The changes to the CRDs that have gone, and to the objects that no longer match.
    pub(crate) async fn plan_repair(
        &self,
        crds: &[Item],
        content: &ReleaseContent,
    ) -> Result<[ChangeSet; 2], Diagnostic> {
        let (cx, policy) = (self.cx, self.policy(OnLoss::Spare));
        let catalog = cx.cluster.catalog();
        let is_missing = |crd: &&Item| {
            served_by(&crd.body).iter().any(|kind| catalog.find(&kind.api_version, &kind.kind).is_none())
        };
        let missing_crds: Vec<Item> = crds.iter().filter(is_missing).cloned().collect();
        let crds = self.plan_crds(&missing_crds, true).await?;

        let desired = cx.resolve(&content.objects, &missing_crds).await?;
        let mut changes =
            ChangeSet::plan(&cx.cluster, desired.clone(), desired, Some(&self.owner), policy).await?;
        cx.follow_rules(&mut changes, policy).await?;
        cx.settle(&mut changes, policy).await?;
        Ok([crds, changes])
    }

    /// What looks like drift may be someone's upgrade, made after this run read the records.
    async fn check_still_current(&self, revision: u32) -> Result<(), Diagnostic> {
        if self.history(true).await?.current().is_some_and(|current| current.record.version == revision) {
            return Ok(());
        }
        Err(Diagnostic::new("someone else has changed the release since this run began")
            .with_class(ErrorClass::HelmBusy)
            .with_hint("run again once the other operation has finished"))
    }

    async fn write(
        &self,
        mut history: ReleaseHistory,
        crds: &[Item],
        content: &ReleaseContent,
        record: (Record, Option<String>),
        render_context: RenderContext,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        let (cx, policy) = (self.cx, self.policy(OnLoss::Refuse));
        let operation = operation_of(render_context);
        let is_first = history.in_effect().is_empty();
        self.close_unfinished(&mut history, operation, &record.0).await?;

        let up_to_record = async {
            let desired = self.resolve_revision(content, crds).await?;
            let revision = self.prepare(&history, operation, record, desired, policy).await?;
            self.apply_crds(crds).await.map(|()| revision)
        };
        let revision = cx.context.interruptible(up_to_record).await?;

        let number = render_context.revision;
        match self.deploy(&mut history, revision).await {
            Ok(objects) if render_context.is_install => {
                Ok((Outcome::Installed { revision: number }, objects))
            }
            Ok(objects) => Ok((Outcome::Upgraded { revision: number }, objects)),
            Err(error) => Err(self.undo(&mut history, render_context, is_first, error).await),
        }
    }

    pub(crate) async fn resolve_revision(
        &self,
        content: &ReleaseContent,
        crds: &[Item],
    ) -> Result<Vec<Object>, Diagnostic> {
        self.cx.resolve(&content.objects, if self.skips_crds() { &[] } else { crds }).await
    }

    pub(crate) async fn new_record(&self, inputs: Arc<Inputs>, source: Source) -> Result<Record, Diagnostic> {
        let rendered = match source {
            Source::Render(rendered) => *rendered,
            Source::Unfinished(stored) => return Ok(stored.record),
        };
        let build = move || {
            let chart =
                serde_json::value::to_raw_value(&inputs.chart.record(&inputs.values)?).ok().map(Arc::from);
            Ok(Record {
                name: inputs.name.clone(),
                namespace: inputs.namespace.clone(),
                version: 0,
                chart,
                config: inputs.values.clone(),
                manifest: rendered.manifest().into(),
                info: Info { notes: rendered.notes, ..Info::default() },
                hooks: rendered.hooks.into_iter().map(Into::into).collect(),
                apply_method: String::new(),
            })
        };
        self.cx.context.compute(build).await
    }

    fn skips_crds(&self) -> bool {
        self.cx.node.apply.crds == CrdPolicy::Skip
    }

    /// Two charts may carry different versions of one CRD. Taking turns lets each see what the other wrote, so
    /// that the older cannot drop fields unnoticed.
    async fn apply_crds(&self, crds: &[Item]) -> Result<(), Diagnostic> {
        let cx = self.cx;
        let names = items::bodies(crds).map(|crd| text(&crd["metadata"]["name"])).collect();
        let _turn = cx.connection.take_turn(names).await;
        let changes = self.plan_crds(crds, false).await?;
        if changes.unsettled().next().is_some() {
            cx.enter(Phase::Crds);
        }
        cx.execute(changes, self.policy(OnLoss::Refuse), None).await.map(drop)
    }

    /// The files of `crds/` belong to no release: several may share one, and none deletes it.
    pub(crate) async fn plan_crds(&self, crds: &[Item], create_only: bool) -> Result<ChangeSet, Diagnostic> {
        let create_only = create_only || self.cx.node.apply.crds == CrdPolicy::Create;
        let desired = self.cx.resolve(if self.skips_crds() { &[] } else { crds }, &[]).await?;
        let policy = if create_only {
            Policy { on_loss: OnLoss::Spare, ..self.policy(OnLoss::Spare) }
        } else {
            self.policy(OnLoss::Refuse)
        };
        let planned = ChangeSet::plan(&self.cx.cluster, desired, Vec::new(), None, policy).await;
        let mut changes = planned.map_err(|error| {
            Diagnostic::from(error)
                .with_note("it is in the chart's crds/; `apply.crds: create` leaves those that exist alone")
        })?;
        if create_only {
            changes.create_only();
        }
        self.cx.follow_rules(&mut changes, policy).await?;
        Ok(changes)
    }

    /// Under `atomic`, takes back a revision that failed. Adds to the error what became of the release.
    async fn undo(
        &self,
        history: &mut ReleaseHistory,
        render_context: RenderContext,
        is_first: bool,
        error: Diagnostic,
    ) -> Diagnostic {
        let was_written = history
            .find(render_context.revision)
            .is_some_and(|stored| stored.record.info.status == ReleaseStatus::Failed);
        if !was_written {
            return error;
        }
        let left = format!(
            "revision {} is marked as failed, and its objects are left in place",
            render_context.revision
        );
        if !self.cx.node.apply.atomic || error.class == ErrorClass::Interrupted {
            return error.with_note(left);
        }
        self.cx.cluster.transfers().retreat(&self.owner);
        let undone = match history.successes().last() {
            Some(&target) => self
                .restore(history, target, OnLoss::Spare)
                .await
                .map(|revision| format!("rolled back to revision {target}, as revision {revision}")),
            None if is_first => self
                .remove(history, OnLoss::Spare)
                .await
                .map(|()| "the failed install was removed again".to_owned()),
            // What an earlier attempt left may be in use, and there is nothing to go back to.
            None => Ok(left),
        };
        error.with_note(undone.unwrap_or_else(|also| format!("undoing it failed too: {also}")))
    }
}
