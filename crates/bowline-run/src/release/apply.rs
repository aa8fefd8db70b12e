//! `apply` for one release: install, upgrade, or leave alone.

use std::sync::Arc;

use bowline_core::event::{Outcome, Phase};
use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::change::{ChangeSet, OnLoss, Policy};
use bowline_kube::json::text;
use bowline_kube::object::{Live, Object};
use bowline_kube::served_by;
use bowline_stack::CrdPolicy;

use super::Release;
use super::content::Content;
use super::draft::{Desired, Draft, Source};
use super::fingerprint::Fingerprint;
use super::inputs::Inputs;
use super::record::{Info, Record, Status};
use super::render::Occasion;
use super::revision::Operation;
use super::store::History;
use crate::context::Context;
use crate::feed::Feed;
use crate::items::{self, Item};

pub(super) fn operation_of(occasion: Occasion) -> Operation {
    if occasion.is_install { Operation::Install } else { Operation::Upgrade }
}

impl Release<'_> {
    /// `draft` is what the checks before the run came to, if this is the first attempt. Gives the live objects.
    pub(crate) async fn apply(
        &self,
        context: &Arc<Context>,
        draft: Option<Draft>,
        feed: &Feed,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        self.session.enter(Phase::Render);
        let Draft { inputs, mut history, crds, answers, desired, .. } =
            context.interruptible(self.up_to_date(context, draft, feed)).await?;
        let Desired { content, revision } = desired?;
        let Some((source, occasion)) = revision else {
            self.tidy(&mut history).await?;
            return context.interruptible(self.keep(&history, &crds, &content)).await;
        };
        let rendered_as = match &source {
            Source::Render(rendered) => {
                rendered.warnings.iter().for_each(|warning| self.session.warn(Diagnostic::new(warning)));
                occasion
            }
            Source::Unfinished(stored) => Fingerprint::of(stored)?.map_or(occasion, |own| own.rendered_as),
        };
        let inputs_digest = inputs.digest();
        let record = self.new_record(inputs, source).await?;
        let fingerprint = Fingerprint::new(inputs_digest, &record.manifest, rendered_as, answers).to_text();
        self.write(history, &crds, &content, (record, fingerprint), occasion).await
    }

    /// Earlier nodes may have brought what the chart asked for, so its questions are put again.
    async fn up_to_date(
        &self,
        context: &Arc<Context>,
        draft: Option<Draft>,
        feed: &Feed,
    ) -> Result<Draft, Diagnostic> {
        let (session, cluster) = (self.session, &self.session.cluster);
        let last_change = session.connection.last_change();
        if let Some(changed_at) = last_change.filter(|_| {
            draft.as_ref().is_none_or(|draft| draft.answers.concern_apis() || draft.desired.is_err())
        }) {
            cluster.catalog_since(changed_at).await?;
        }
        let (inputs, history) = match draft {
            Some(draft) if last_change.is_none_or(|changed_at| changed_at < draft.made_at) => {
                return Ok(draft);
            }
            Some(draft) if draft.desired.is_ok() && draft.still_holds(context, cluster).await? => {
                return Ok(draft);
            }
            Some(draft) => (draft.inputs, draft.history),
            None => (Inputs::load(context, session.node, Some(feed)).await?, self.history(true).await?),
        };
        Draft::new(context, inputs, Some(cluster.clone()), history, self.session.orders.reapply).await
    }

    /// The current revision stands. Only objects that no longer match it are written.
    pub(super) async fn keep(
        &self,
        history: &History,
        crds: &[Item],
        content: &Content,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        let (session, policy) = (self.session, self.policy(OnLoss::Spare));
        let revision = history.next_revision() - 1;
        let [crds, changes] = self.plan_repair(crds, content).await?;
        let drifted = changes.unsettled().count() + crds.unsettled().count();
        if drifted > 0 {
            self.check_still_current(revision).await?;
            session.enter(Phase::Repair);
            session.execute(crds, policy, None).await?;
        }
        let objects = session.execute(changes, policy, Some(self.selector())).await?.objects;
        self.session.await_ready(&objects, self.selector()).await?;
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
    pub(super) async fn plan_repair(
        &self,
        crds: &[Item],
        content: &Content,
    ) -> Result<[ChangeSet; 2], Diagnostic> {
        let (session, policy) = (self.session, self.policy(OnLoss::Spare));
        let catalog = session.cluster.catalog();
        let is_missing = |crd: &&Item| {
            served_by(&crd.body).iter().any(|kind| catalog.find(&kind.api_version, &kind.kind).is_none())
        };
        let missing_crds: Vec<Item> = crds.iter().filter(is_missing).cloned().collect();
        let crds = self.plan_crds(&missing_crds, true).await?;

        let desired = session.resolve(&content.objects, &missing_crds).await?;
        let mut changes =
            ChangeSet::plan(&session.cluster, desired.clone(), desired, Some(&self.owner), policy).await?;
        session.follow_rules(&mut changes, policy).await?;
        session.settle(&mut changes, policy).await?;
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
        mut history: History,
        crds: &[Item],
        content: &Content,
        record: (Record, Option<String>),
        occasion: Occasion,
    ) -> Result<(Outcome, Vec<Live>), Diagnostic> {
        let (session, policy) = (self.session, self.policy(OnLoss::Refuse));
        let operation = operation_of(occasion);
        let is_first = history.standing().is_empty();
        self.close_unfinished(&mut history, operation, &record.0).await?;

        let up_to_record = async {
            let desired = self.resolve_revision(content, crds).await?;
            let revision = self.prepare(&history, operation, record, desired, policy).await?;
            self.apply_crds(crds).await.map(|()| revision)
        };
        let revision = session.context.interruptible(up_to_record).await?;

        let number = occasion.revision;
        match self.deploy(&mut history, revision).await {
            Ok(objects) if occasion.is_install => Ok((Outcome::Installed { revision: number }, objects)),
            Ok(objects) => Ok((Outcome::Upgraded { revision: number }, objects)),
            Err(error) => Err(self.undo(&mut history, occasion, is_first, error).await),
        }
    }

    pub(super) async fn resolve_revision(
        &self,
        content: &Content,
        crds: &[Item],
    ) -> Result<Vec<Object>, Diagnostic> {
        self.session.resolve(&content.objects, if self.skips_crds() { &[] } else { crds }).await
    }

    pub(super) async fn new_record(&self, inputs: Arc<Inputs>, source: Source) -> Result<Record, Diagnostic> {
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
        self.session.context.compute(build).await
    }

    fn skips_crds(&self) -> bool {
        self.session.node.apply.crds == CrdPolicy::Skip
    }

    /// Two charts may carry different versions of one CRD. Taking turns lets each see what the other wrote, so
    /// that the older cannot drop fields unnoticed.
    async fn apply_crds(&self, crds: &[Item]) -> Result<(), Diagnostic> {
        let session = self.session;
        let names = items::bodies(crds).map(|crd| text(&crd["metadata"]["name"])).collect();
        let _turn = session.connection.take_turn(names).await;
        let changes = self.plan_crds(crds, false).await?;
        if changes.unsettled().next().is_some() {
            session.enter(Phase::Crds);
        }
        session.execute(changes, self.policy(OnLoss::Refuse), None).await.map(drop)
    }

    /// The files of `crds/` belong to no release: several may share one, and none deletes it.
    pub(super) async fn plan_crds(&self, crds: &[Item], create_only: bool) -> Result<ChangeSet, Diagnostic> {
        let create_only = create_only || self.session.node.apply.crds == CrdPolicy::Create;
        let desired = self.session.resolve(if self.skips_crds() { &[] } else { crds }, &[]).await?;
        let policy = if create_only {
            Policy { on_loss: OnLoss::Spare, ..self.policy(OnLoss::Spare) }
        } else {
            self.policy(OnLoss::Refuse)
        };
        let planned = ChangeSet::plan(&self.session.cluster, desired, Vec::new(), None, policy).await;
        let mut changes = planned.map_err(|error| {
            Diagnostic::from(error)
                .with_note("it is in the chart's crds/; `apply.crds: create` leaves those that exist alone")
        })?;
        if create_only {
            changes.create_only();
        }
        self.session.follow_rules(&mut changes, policy).await?;
        Ok(changes)
    }

    /// Under `atomic`, takes back a revision that failed. Adds to the error what became of the release.
    async fn undo(
        &self,
        history: &mut History,
        occasion: Occasion,
        is_first: bool,
        error: Diagnostic,
    ) -> Diagnostic {
        let was_written =
            history.find(occasion.revision).is_some_and(|stored| stored.record.info.status == Status::Failed);
        if !was_written {
            return error;
        }
        let left =
            format!("revision {} is marked as failed, and its objects are left in place", occasion.revision);
        if !self.session.node.apply.atomic || error.class == ErrorClass::Interrupted {
            return error.with_note(left);
        }
        self.session.cluster.transfers().retreat(&self.owner);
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
