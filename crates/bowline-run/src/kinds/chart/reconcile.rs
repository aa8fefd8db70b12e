//! Deciding, without writing, whether a release needs a new revision, and rendering it if so.

use std::collections::BTreeSet;
use std::sync::Arc;

use bowline_chart::{Entropy, OnFailure, Rendered, Values};
use bowline_core::{Diagnostic, Digest, Hasher, ObjectRef};
use bowline_kube::Cluster;
use bowline_kube::json::text;
use jiff::SignedDuration;
use serde_json::Value;

use super::answers::{AnswerRecorder, Answers, LiveCluster, LookupOverlay};
use super::compare::is_same;
use super::fingerprint::Fingerprint;
use super::frozen::drop_blanks;
use super::generated::GeneratedValues;
use super::inputs::Inputs;
use super::release_render::{RenderResult, Source};
use super::render::{RenderContext, render_shifted, render_with};
use crate::context::Context;
use crate::context::items::{self, Item};
use crate::store::details::RevisionDetails;
use crate::store::helm::content::ReleaseContent;
use crate::store::helm::history::{ReleaseHistory, StoredRelease};
use crate::store::history::Operation;

/// Moves every field of a date, so that whatever a chart takes from the clock shows as generated.
pub(crate) const CLOCK_SHIFT: SignedDuration =
    SignedDuration::from_secs(((400 * 24 + 13) * 60 + 31) * 60 + 37);

/// Compares what the files give with the latest revision. Its methods block.
pub(super) struct ReleaseRenderer<'a> {
    pub context: &'a Arc<Context>,
    pub inputs: &'a Inputs,
    /// For a new revision.
    pub entropy: &'a Entropy,
    /// The chart's `crds/`.
    pub crds: &'a [Item],
}

impl ReleaseRenderer<'_> {
    pub(super) fn decide(
        &self,
        live: &LiveCluster,
        cluster: &Cluster,
        history: &ReleaseHistory,
        reapply: bool,
    ) -> Result<(Answers, Result<RenderResult, Diagnostic>), Diagnostic> {
        let summary = history.summary();
        let operation = summary.next_operation();
        let render_context =
            RenderContext { revision: summary.next_number(), is_install: operation == Operation::Install };
        let unfinished = history.latest().filter(|latest| latest.is_unfinished(operation));
        if !reapply
            && let Some(stored) = history.current().or(unfinished)
            && let Some((answers, content)) = self.if_up_to_date(stored, live, cluster)?
        {
            let is_current = summary.current().is_some();
            let revision = (!is_current).then(|| (Source::Unfinished(stored.clone().into()), render_context));
            return Ok((answers, Ok(RenderResult { content: content.into(), revision })));
        }
        let settle = |rendered: &mut Rendered, content: &mut ReleaseContent, answers: &Answers| {
            let again = || second_render(self.context, self.inputs, render_context, live.clone());
            let generated =
                GeneratedValues { inputs: self.inputs, history, live, limits: &self.context.limits };
            generated.settle(rendered, content, answers, again)
        };
        Ok(self.render_anew(live.clone(), render_context, settle))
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

    /// Whether the files may still give the stored revision. Another chart digest alone does not rule that out:
    /// the edit may have been to a comment.
    fn has_same_files(&self, current: &StoredRelease, fingerprint: Option<&Fingerprint>) -> bool {
        if fingerprint.is_some_and(|fingerprint| fingerprint.inputs == self.inputs.digest()) {
            return true;
        }
        let stored = current.record.chart_identity();
        let metadata = self.inputs.chart.metadata();
        (&stored.name, &stored.version) == (&metadata.name, &metadata.version)
            && same_values(&current.record.config, &self.inputs.values)
            && self.has_same_crds(current)
    }

    /// They are in no manifest, so no comparison of renders shows a change. Helm's record has only the top chart's.
    fn has_same_crds(&self, current: &StoredRelease) -> bool {
        if let Some(digest) = current.record.details.as_ref().and_then(|details| details.crds) {
            return digest == crds_digest(self.crds);
        }
        // kustomize has written them anew, and they are only ever created.
        if self.inputs.is_kustomized() {
            return true;
        }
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
        if self.inputs.post_renderer.is_none()
            && fingerprint.inputs == self.inputs.digest()
            && fingerprint.answers.hold_in(&as_then)
        {
            self.context.matched_patches.note(&self.inputs.patches);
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
        let comparable = |mut content: ReleaseContent| {
            if self.inputs.freezing().is_some() {
                drop_blanks(&mut content);
            }
            content
        };
        let stored = &comparable(ReleaseContent::trimmed(&record.manifest, hooks, limits).ok()?);
        let recorder = AnswerRecorder::new(live.clone());
        let attempt = |shift| {
            let rendered =
                render_shifted(self.context, self.inputs, render_context, recorder.clone(), shift).ok()?;
            let content =
                ReleaseContent::trimmed(&rendered.manifest(), rendered.hooks.iter(), limits).ok()?;
            Some((comparable(content), rendered.generated))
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

    /// `settle` may rewrite the render, and gives the Secrets that hold generated values.
    pub(super) fn render_anew(
        &self,
        cluster: impl bowline_chart::Cluster + 'static,
        render_context: RenderContext,
        settle: impl FnOnce(
            &mut Rendered,
            &mut ReleaseContent,
            &Answers,
        ) -> Result<Option<BTreeSet<ObjectRef>>, Diagnostic>,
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
        .and_then(|mut rendered| {
            let mut content = ReleaseContent::of_render(&rendered, &self.context.limits)?;
            let mut details = RevisionDetails::default();
            details.generated_secrets = settle(&mut rendered, &mut content, &recorder.answers())?;
            details.crds = Some(crds_digest(self.crds));
            details.crd_names =
                items::bodies(self.crds).map(|crd| text(&crd["metadata"]["name"]).to_owned()).collect();
            let source = Source::Render(rendered.into(), details.into());
            Ok(RenderResult { content: content.into(), revision: Some((source, render_context)) })
        });
        (recorder.answers(), desired)
    }
}

/// What Helm rendered a revision as. A rollback renders nothing, and copies an earlier one.
pub(super) fn likely_render_context(stored: &StoredRelease) -> RenderContext {
    let record = &stored.record;
    let revision = stored.summary().restores.unwrap_or(record.version);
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

pub(super) fn second_render(
    context: &Arc<Context>,
    inputs: &Inputs,
    render_context: RenderContext,
    live: LiveCluster,
) -> Result<ReleaseContent, Diagnostic> {
    let rendered = render_shifted(context, inputs, render_context, Arc::new(live), CLOCK_SHIFT)?;
    ReleaseContent::of_render(&rendered, &context.limits)
}

pub(crate) fn crds_digest(crds: &[Item]) -> Digest {
    items::bodies(crds).fold(&mut Hasher::default(), |hasher, crd| hasher.field(crd.to_string())).finish()
}
