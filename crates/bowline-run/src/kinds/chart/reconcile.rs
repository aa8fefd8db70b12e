//! Deciding, without writing, whether a release needs a new revision, and rendering it if so.

use std::sync::Arc;

use bowline_chart::{Entropy, Offline, OnFailure, Rendered, Values};
use bowline_core::Diagnostic;
use bowline_kube::object::is_crd;
use bowline_kube::{Cluster, Resource, served_by};
use bowline_stack::Footprint;
use jiff::SignedDuration;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::answers::{AnswerRecorder, Answers, LiveCluster, LookupOverlay};
use super::apply::operation_of;
use super::compare::is_same;
use super::fingerprint::Fingerprint;
use super::inputs::Inputs;
use super::probe::Prober;
use super::render::{RenderContext, fresh_entropy, render_shifted, render_with};
use crate::context::Context;
use crate::context::items::{self, Item};
use crate::context::secrecy::SecretFields;
use crate::inspect::history::rollback_target;
use crate::store::helm::content::{self, ReleaseContent};
use crate::store::helm::{ReleaseHistory, StoredRelease};

/// Moves every field of a date, so that whatever a chart takes from the clock shows as generated.
const CLOCK_SHIFT: SignedDuration = SignedDuration::from_secs(((400 * 24 + 13) * 60 + 31) * 60 + 37);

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
    pub content: ReleaseContent,
    /// `None` if the current revision stands.
    pub(crate) revision: Option<(Source, RenderContext)>,
}

/// Where a new revision comes from.
#[derive(Clone)]
pub(crate) enum Source {
    Render(Box<Rendered>),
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
            let crds = content::parse_crds(&inputs.chart.crds(&inputs.values)?, &shared.limits)?;
            let entropy = fresh_entropy(SignedDuration::ZERO)?;
            let renderer = ReleaseRenderer { context: &shared, inputs: &inputs, entropy: &entropy };
            let live = cluster.as_ref().map(|cluster| live_cluster(&shared, cluster, &crds));
            let (answers, desired) = match live.as_ref().zip(cluster.as_ref()) {
                Some((live, cluster)) => renderer.decide(live, cluster, &history, reapply)?,
                None => renderer.render_anew(Offline::default(), RenderContext::FIRST_INSTALL),
            };
            let prober = Prober {
                context: shared,
                inputs: inputs.clone(),
                render_context: RenderContext {
                    revision: history.next_revision(),
                    is_install: history.needs_install(),
                },
                live,
                entropy,
                deployed: Arc::default(),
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
            Some((Source::Render(rendered), _)) => Some(rendered),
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
                let content = if is_fresh { content } else { prober.original().unwrap_or(content) };
                Ok(prober.examine(&content))
            };
            fields = context.compute(examine).await?;
        }
        fields.generated = self.fresh().is_none_or(|rendered| rendered.generated);
        Ok(fields)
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

    /// With other random values, and at another time.
    pub(crate) async fn render_again(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
        render_context: RenderContext,
    ) -> Result<ReleaseContent, Diagnostic> {
        let (shared, inputs, live) =
            (context.clone(), self.inputs.clone(), live_cluster(context, cluster, &self.crds));
        let render = move || {
            ReleaseContent::of_render(
                &render_shifted(&shared, &inputs, render_context, Arc::new(live), CLOCK_SHIFT)?,
                &shared.limits,
            )
        };
        context.compute(render).await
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

fn live_cluster(context: &Context, cluster: &Cluster, crds: &[Item]) -> LiveCluster {
    let own = items::bodies(crds).filter(|body| is_crd(body)).flat_map(served_by);
    let coming: Vec<Resource> = own.chain(cluster.expected().iter().cloned()).collect();
    LiveCluster::new(cluster.clone(), coming, context.events.clone(), Handle::current())
}

struct ReleaseRenderer<'a> {
    context: &'a Arc<Context>,
    inputs: &'a Inputs,
    /// For a new revision.
    entropy: &'a Entropy,
}

impl ReleaseRenderer<'_> {
    fn decide(
        &self,
        live: &LiveCluster,
        cluster: &Cluster,
        history: &ReleaseHistory,
        reapply: bool,
    ) -> Result<(Answers, Result<RenderResult, Diagnostic>), Diagnostic> {
        if let Some(current) = history.current().filter(|_| !reapply)
            && let Some((answers, content)) = self.if_up_to_date(current, live, cluster)?
        {
            return Ok((answers, Ok(RenderResult { content, revision: None })));
        }
        let render_context =
            RenderContext { revision: history.next_revision(), is_install: history.needs_install() };
        if let Some(open) =
            history.latest().filter(|latest| !reapply && latest.is_unfinished(operation_of(render_context)))
            && let Some((answers, content)) = self.if_up_to_date(open, live, cluster)?
        {
            let revision = Some((Source::Unfinished(open.clone().into()), render_context));
            return Ok((answers, Ok(RenderResult { content, revision })));
        }
        Ok(self.render_anew(live.clone(), render_context))
    }

    /// If the stored revision is still what the files give: the answers that this rests on, and its content.
    fn if_up_to_date(
        &self,
        stored: &StoredRelease,
        live: &LiveCluster,
        cluster: &Cluster,
    ) -> Result<Option<(Answers, ReleaseContent)>, Diagnostic> {
        let fingerprint = Fingerprint::of(stored)?;
        if !self.has_same_files(stored, fingerprint.as_ref()) {
            return Ok(None);
        }
        let content = ReleaseContent::of_record(&stored.record, &self.context.limits)?;
        let own = items::resolve_stored(
            &cluster.catalog(),
            content.objects.iter().chain(&content.hooks),
            &self.inputs.namespace,
        );
        let overlay = LookupOverlay {
            own: own.into(),
            original: fingerprint.as_ref().map(|known| Arc::new(known.answers.clone())),
            was_upgrade: !likely_render_context(stored).is_install,
        };
        Ok(self.confirm(stored, fingerprint.as_ref(), live, overlay).map(|answers| (answers, content)))
    }

    /// Without a fingerprint, the record can only show that the files are not the same.
    fn has_same_files(&self, current: &StoredRelease, fingerprint: Option<&Fingerprint>) -> bool {
        if let Some(fingerprint) = fingerprint {
            return fingerprint.inputs == self.inputs.digest();
        }
        let (stored, metadata) = (current.record.chart_identity(), self.inputs.chart.metadata());
        (&stored.name, &stored.version) == (&metadata.name, &metadata.version)
            && same_values(&current.record.config, &self.inputs.values)
            && self.has_same_crds(current)
    }

    /// They are in no manifest, so no comparison of renders shows a change. A record has only the top chart's.
    fn has_same_crds(&self, current: &StoredRelease) -> bool {
        let stored = current.record.crd_files();
        let stored: Vec<_> = stored.iter().filter_map(|file| bowline_core::text::decode(file).ok()).collect();
        self.inputs.chart.crds(&self.inputs.values).is_ok_and(|files| {
            let mut own = files.iter().filter(|file| file.source.split('/').nth(1) == Some("crds"));
            own.all(|file| stored.iter().any(|text| *text == file.text))
        })
    }

    /// If the stored revision is still what the files give, the cluster's answers that this rests on.
    fn confirm(
        &self,
        current: &StoredRelease,
        fingerprint: Option<&Fingerprint>,
        live: &LiveCluster,
        overlay: LookupOverlay,
    ) -> Option<Answers> {
        let as_then = live.with_overlay(overlay);
        let Some(fingerprint) = fingerprint else {
            let render_context = likely_render_context(current);
            // The likelier view first, since a mismatch costs several renders.
            let candidates = if render_context.is_install { [&as_then, live] } else { [live, &as_then] };
            return candidates
                .into_iter()
                .find_map(|candidate| self.reproduce(current, candidate, render_context));
        };
        // A post-renderer reads files of its own, which no digest covers.
        if self.inputs.post_renderer.is_none() && fingerprint.answers.hold_in(&as_then) {
            return Some(fingerprint.answers.clone());
        }
        self.reproduce(current, &as_then, fingerprint.rendered_as)
    }

    fn reproduce(
        &self,
        current: &StoredRelease,
        live: &LiveCluster,
        render_context: RenderContext,
    ) -> Option<Answers> {
        let (record, limits) = (&current.record, &self.context.limits);
        let hooks = record.hooks.iter().map(|recorded| &recorded.hook);
        let stored = &ReleaseContent::trimmed(&record.manifest, hooks, limits).ok()?;
        let recorder = AnswerRecorder::new(live.clone());
        let attempt = |shift| {
            let rendered =
                render_shifted(self.context, self.inputs, render_context, recorder.clone(), shift).ok()?;
            let content =
                ReleaseContent::trimmed(&rendered.manifest(), rendered.hooks.iter(), limits).ok()?;
            Some((content, rendered.generated))
        };
        let (fresh, generated) = attempt(SignedDuration::ZERO)?;
        // Two renders can agree by chance in part of a generated value, so a mismatch gets a few more.
        let masked = || {
            (1..=3).any(|round| {
                attempt(CLOCK_SHIFT * round).is_some_and(|(other, _)| is_same(stored, &fresh, &other))
            })
        };
        (is_same(stored, &fresh, &fresh) || (generated && masked())).then(|| recorder.answers())
    }

    fn render_anew(
        &self,
        cluster: impl bowline_chart::Cluster + 'static,
        render_context: RenderContext,
    ) -> (Answers, Result<RenderResult, Diagnostic>) {
        let recorder = AnswerRecorder::new(cluster);
        let entropy = self.entropy.clone();
        let desired = render_with(
            self.context,
            self.inputs,
            render_context,
            recorder.clone(),
            entropy,
            OnFailure::Stop,
        )
        .and_then(|rendered| {
            Ok(RenderResult {
                content: ReleaseContent::of_render(&rendered, &self.context.limits)?,
                revision: Some((Source::Render(rendered.into()), render_context)),
            })
        });
        (recorder.answers(), desired)
    }
}

/// What Helm rendered a revision as. A rollback renders nothing, and copies an earlier one.
fn likely_render_context(stored: &StoredRelease) -> RenderContext {
    let record = &stored.record;
    let revision = rollback_target(&record.info.description).unwrap_or(record.version);
    RenderContext { revision, is_install: revision == 1 || record.info.description == "Install complete" }
}

/// A record does not keep integers and floats apart.
fn same_values(stored: &Values, given: &Values) -> bool {
    fn same(stored: &Value, given: &Value) -> bool {
        match (stored, given) {
            (Value::Object(stored), Value::Object(given)) => same_values(stored, given),
            (Value::Array(stored), Value::Array(given)) => {
                stored.len() == given.len() && stored.iter().zip(given).all(|(a, b)| same(a, b))
            }
            (Value::Number(stored), Value::Number(given)) => stored.as_f64() == given.as_f64(),
            _ => stored == given,
        }
    }
    stored.len() == given.len()
        && stored.iter().zip(given).all(|((a, stored), (b, given))| a == b && same(stored, given))
}
