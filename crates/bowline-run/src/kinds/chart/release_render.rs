//! One render of a release against its cluster and records, kept from the checks before a run until the node starts.

use std::sync::Arc;

use bowline_chart::{Offline, Rendered};
use bowline_core::Diagnostic;
use bowline_kube::object::is_crd;
use bowline_kube::{Cluster, Resource, served_by};
use bowline_stack::Footprint;
use jiff::SignedDuration;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::answers::{Answers, LiveCluster};
use super::fingerprint::Fingerprint;
use super::inputs::Inputs;
use super::probe::Prober;
use super::reconcile::{ReleaseRenderer, likely_render_context, second_render};
use super::render::{RenderContext, fresh_entropy, render};
use crate::context::Context;
use crate::context::items::{self, Item};
use crate::context::secrecy::SecretFields;
use crate::store::details::RevisionDetails;
use crate::store::helm::content::{self, ReleaseContent};
use crate::store::helm::history::{ReleaseHistory, StoredRelease};
use crate::store::helm::record::{Info, Record};
use crate::store::history::Operation;

pub(crate) struct ReleaseRender {
    pub inputs: Arc<Inputs>,
    pub history: ReleaseHistory,
    pub(crate) crds: Vec<Item>,
    /// What the cluster was asked, even by a render that failed.
    pub(crate) answers: Answers,
    pub(crate) desired: Result<RenderResult, Diagnostic>,
    pub(crate) made_at: Instant,
    /// `None` if the render had no secret.
    prober: Option<Prober>,
    secret_fields: OnceCell<SecretFields>,
}

pub(crate) struct RenderResult {
    pub content: Arc<ReleaseContent>,
    /// `None` if the current revision stands.
    pub(crate) revision: Option<(Source, RenderContext)>,
}

/// Where a new revision comes from.
#[derive(Clone)]
pub(crate) enum Source {
    Render(Box<Rendered>, Box<RevisionDetails>),
    /// One that was cut short. Its hooks may have put what it generated to use, so it is not rendered twice.
    Unfinished(Box<StoredRelease>),
}

impl ReleaseRender {
    /// With no cluster, the release is rendered as `helm template` would.
    pub(crate) async fn new(
        context: &Arc<Context>,
        inputs: Arc<Inputs>,
        cluster: Option<Cluster>,
        history: ReleaseHistory,
        reapply: bool,
    ) -> Result<Self, Diagnostic> {
        let (shared, made_at) = (context.clone(), Instant::now());
        let rendering = move || {
            let crds = crds_of(&shared, &inputs, cluster.as_ref())?;
            let entropy = fresh_entropy(SignedDuration::ZERO)?;
            let renderer =
                ReleaseRenderer { context: &shared, inputs: &inputs, entropy: &entropy, crds: &crds };
            let live = cluster.as_ref().map(|cluster| live_cluster(&shared, cluster, &crds));
            let (answers, desired) = match live.as_ref().zip(cluster.as_ref()) {
                Some((live, cluster)) => renderer.decide(live, cluster, &history, reapply)?,
                None => {
                    renderer.render_anew(Offline::default(), RenderContext::FIRST_INSTALL, |_, _, _| Ok(None))
                }
            };
            let summary = history.summary();
            let prober = Prober {
                context: shared,
                inputs: inputs.clone(),
                render_context: RenderContext {
                    revision: summary.next_number(),
                    is_install: summary.next_operation() == Operation::Install,
                },
                live,
                entropy,
                deployed: summary.secrecy().fields.into(),
            };
            let prober = prober.has_secrets(&answers).then_some(prober);
            let desired = match &prober {
                Some(prober) => desired.map_err(|error| prober.masked_error(error)),
                None => desired,
            };
            Ok(Self {
                inputs,
                history,
                crds,
                answers,
                desired,
                made_at,
                prober,
                secret_fields: OnceCell::new(),
            })
        };
        context.compute(rendering).await
    }

    /// What the files gave, if they were rendered for a new revision.
    pub(crate) fn fresh(&self) -> Option<&Rendered> {
        match &self.desired.as_ref().ok()?.revision {
            Some((Source::Render(rendered, _), _)) => Some(rendered),
            _ => None,
        }
    }

    /// The fields of the desired objects that depend on a secret, whose values are masked in events from here on.
    /// For a release that has secrets, finding them takes several renders.
    pub(crate) async fn secret_fields(&self) -> Result<&SecretFields, Diagnostic> {
        self.secret_fields.get_or_try_init(|| self.find_secret_fields()).await
    }

    async fn find_secret_fields(&self) -> Result<SecretFields, Diagnostic> {
        let mut fields = SecretFields::default();
        if let (Some(prober), Ok(desired)) = (self.prober.clone(), &self.desired) {
            let context = prober.context.clone();
            let content = desired.content.clone();
            let is_fresh = self.fresh().is_some();
            let examine = move || {
                // A stored revision was rendered with other generated values.
                let content = if is_fresh { content } else { prober.original().map_or(content, Arc::new) };
                Ok(prober.examine(&content))
            };
            fields = context.compute(examine).await?;
        }
        fields.generated = self.fresh().is_none_or(|rendered| rendered.generated);
        fields.reads_cluster = self.answers.found_any_but_secrets();
        fields.values = self.inputs.secret.iter().cloned().collect();
        Ok(fields)
    }

    /// Its notes, without what depends on a secret and what its Secrets hold. Charts like to print passwords there.
    pub(crate) async fn masked_notes(&self, context: &Context, notes: String) -> Option<String> {
        let (prober, content) = (self.prober.clone(), self.desired.as_ref().ok()?.content.clone());
        let mask = move || {
            let notes = prober.map_or_else(|| notes.clone(), |prober| prober.masked_notes(&notes));
            Ok(content.secret_masker().mask(&notes))
        };
        context.compute(mask).await.ok()
    }

    /// Whether the render would get the same answers now.
    pub(crate) async fn still_holds(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
    ) -> Result<bool, Diagnostic> {
        let (answers, live) = (self.answers.clone(), live_cluster(context, cluster, &self.crds));
        context.compute(move || Ok(answers.hold_in(&live))).await
    }

    /// The new revision with other random values, and at another time. `None` if it has none of either.
    pub(crate) async fn render_again(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
    ) -> Result<Option<ReleaseContent>, Diagnostic> {
        let render_context = match self.revision() {
            Some((Source::Render(rendered, _), render_context)) if rendered.generated => *render_context,
            _ => return Ok(None),
        };
        let shared = context.clone();
        let inputs = self.inputs.clone();
        let live = live_cluster(context, cluster, &self.crds);
        context.compute(move || second_render(&shared, &inputs, render_context, live)).await.map(Some)
    }

    /// What the files would give as the next revision. `None` unless the current one was rendered as an install.
    pub(crate) async fn render_as_upgrade(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
    ) -> Option<ReleaseContent> {
        let current = self.history.current()?;
        let fingerprint = Fingerprint::of(current).ok()?;
        if !fingerprint.map_or_else(|| likely_render_context(current), |own| own.rendered_as).is_install {
            return None;
        }
        let render_context = RenderContext { revision: current.record.version + 1, is_install: false };
        let (shared, inputs) = (context.clone(), self.inputs.clone());
        let live = live_cluster(context, cluster, &self.crds);
        context.compute(move || second_render(&shared, &inputs, render_context, live)).await.ok()
    }

    fn revision(&self) -> Option<&(Source, RenderContext)> {
        self.desired.as_ref().ok()?.revision.as_ref()
    }

    pub(crate) fn warnings(&self) -> &[String] {
        match self.revision() {
            Some((Source::Render(rendered, _), _)) => &rendered.warnings,
            _ => &[],
        }
    }

    /// The chart's nulls that Helm 3 would obey. Whatever is wrong with the chart, the render has said.
    pub(crate) fn ignored_nulls(&self) -> Vec<Diagnostic> {
        self.inputs.chart.ignored_nulls(&self.inputs.values).unwrap_or_default()
    }

    /// The record of the new revision, with no number or status yet. `None` if the current revision stands.
    pub(crate) async fn new_record(
        self: Arc<Self>,
        context: &Context,
    ) -> Result<Option<StoredRelease>, Diagnostic> {
        if self.revision().is_none() {
            return Ok(None);
        }
        context.compute(move || self.revision().map(|revision| self.build_record(revision)).transpose()).await
    }

    fn build_record(
        &self,
        (source, render_context): &(Source, RenderContext),
    ) -> Result<StoredRelease, Diagnostic> {
        let inputs = &self.inputs;
        let (record, rendered_as) = match source {
            Source::Unfinished(stored) => (
                stored.record.clone(),
                Fingerprint::of(stored)?.map_or(*render_context, |own| own.rendered_as),
            ),
            Source::Render(rendered, details) => {
                let chart = serde_json::value::to_raw_value(&inputs.chart.record(&inputs.values)?);
                let record = Record {
                    name: inputs.name.clone(),
                    namespace: inputs.namespace.clone(),
                    version: 0,
                    chart: chart.ok().map(Arc::from),
                    config: inputs.values.clone(),
                    manifest: rendered.manifest().into(),
                    info: Info { notes: rendered.notes.clone(), ..Info::default() },
                    hooks: rendered.hooks.iter().cloned().map(Into::into).collect(),
                    apply_method: String::new(),
                    details: Some(RevisionDetails::clone(details)),
                };
                (record, *render_context)
            }
        };
        let fingerprint =
            Fingerprint::new(inputs.digest(), &record.manifest, rendered_as, self.answers.clone());
        Ok(StoredRelease { fingerprint: fingerprint.to_text(), ..StoredRelease::new(record) })
    }

    pub(crate) fn footprint(&self) -> Footprint {
        Footprint::new(&self.inputs.namespace, self.objects(), self.answers.apis.keys())
    }

    /// All that the release would put in the cluster for good.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Value> {
        let manifest = self.desired.as_ref().map_or(&[][..], |desired| &desired.content.objects);
        items::bodies(&self.crds).chain(items::bodies(manifest))
    }
}

/// The CRDs that are in no manifest. Only a render tells those of a chart that Helmfile patches.
fn crds_of(
    context: &Arc<Context>,
    inputs: &Inputs,
    cluster: Option<&Cluster>,
) -> Result<Vec<Item>, Diagnostic> {
    let own = content::parse_crds(&inputs.chart.crds(&inputs.values)?, &context.limits)?;
    if !inputs.is_kustomized() {
        return Ok(own);
    }
    let cluster: Arc<dyn bowline_chart::Cluster> = match cluster {
        Some(cluster) => Arc::new(live_cluster(context, cluster, &own)),
        None => Arc::new(Offline::default()),
    };
    // The render that follows reports a failure.
    render(context, inputs, RenderContext::FIRST_INSTALL, cluster)
        .map_or(Ok(own), |rendered| content::parse_crds(&rendered.crds, &context.limits))
}

pub(crate) fn live_cluster(context: &Context, cluster: &Cluster, crds: &[Item]) -> LiveCluster {
    let own = items::bodies(crds).filter(|body| is_crd(body)).flat_map(served_by);
    let coming: Vec<Resource> = own.chain(cluster.expected().iter().cloned()).collect();
    LiveCluster::new(cluster.clone(), coming, context.events.clone(), Handle::current())
}
