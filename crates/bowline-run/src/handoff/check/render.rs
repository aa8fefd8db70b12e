//! Rendering a release as helm-controller would.

use std::collections::BTreeSet;
use std::sync::Arc;

use bowline_chart::{Entropy, Hook, HookEvent, NullRules, Offline, OnFailure, Values};
use bowline_core::{Diagnostic, Limits};
use bowline_kube::json::{annotation, text};
use serde_json::Value;

use super::differences::{Difference, Objects};
use crate::context::{Context, items};
use crate::kinds::chart::answers::{AnswerRecorder, Answers, LiveCluster};
use crate::kinds::chart::inputs::Inputs;
use crate::kinds::chart::reconcile::CLOCK_SHIFT;
use crate::kinds::chart::render::{RenderContext, fresh_entropy, render_with};
use crate::store::helm::content::ReleaseContent;

/// Flux adds twelve digits of a commit or a digest to a chart's version.
const VERSION_SUFFIX: &str = "+0123456789ab";

/// Its renders have the same generated values, apart from keys and certificates, and so can be compared. They block.
#[derive(Clone)]
pub(super) struct Renderer {
    pub context: Arc<Context>,
    /// All but the values count.
    pub inputs: Inputs,
    /// `None` for a release that is not deployed.
    pub live: Option<LiveCluster>,
    pub offline: Offline,
    pub render_context: RenderContext,
    pub entropy: Entropy,
}

/// A revision, rendered or stored.
#[derive(Default)]
pub(super) struct Outcome {
    pub manifest: String,
    pub objects: Vec<Value>,
    /// Without the tests.
    pub hooks: Vec<Value>,
    /// The objects, and the Secrets and ConfigMaps that an upgrade's hooks leave behind.
    pub lasting: Objects,
    pub answers: Answers,
    is_generated: bool,
    /// The fields that no two renders have alike, once [`Renderer::reference`] has looked.
    unstable: BTreeSet<Difference>,
}

impl Outcome {
    pub(super) fn parse<'h>(
        manifest: &str,
        hooks: impl Iterator<Item = &'h Hook>,
        namespace: &str,
        limits: &Limits,
    ) -> Result<Self, Diagnostic> {
        let hooks = hooks.filter(|hook| hook.events.iter().any(|&event| event != HookEvent::Test));
        let content = ReleaseContent::trimmed(manifest, hooks, limits)?;
        let [objects, hooks] =
            [content.objects, content.hooks].map(|it| items::bodies(&it).cloned().collect());
        let mut outcome = Self { manifest: manifest.to_owned(), objects, hooks, ..Self::default() };
        let stays = |hook: &&Value| {
            let policy = annotation(hook, "helm.sh/hook-delete-policy").unwrap_or_default();
            matches!(text(&hook["kind"]), "Secret" | "ConfigMap") && !policy.contains("hook-succeeded")
        };
        outcome.lasting =
            Objects::new(outcome.objects.iter().chain(outcome.upgrade_hooks().filter(stays)), namespace);
        Ok(outcome)
    }

    pub(super) fn upgrade_hooks(&self) -> impl Iterator<Item = &Value> {
        let events = |hook| annotation(hook, "helm.sh/hook").unwrap_or_default().to_lowercase();
        self.hooks.iter().filter(move |hook| events(hook).contains("-upgrade"))
    }

    /// Where the other's objects and hooks are not these.
    pub(super) fn differences(&self, other: &Self, namespace: &str) -> Vec<Difference> {
        let [own, others] =
            [self, other].map(|it| Objects::new(it.objects.iter().chain(&it.hooks), namespace));
        let mut found = own.differences(&others);
        found.retain(|difference| !self.unstable.contains(difference));
        found
    }
}

impl Renderer {
    pub(super) fn render(&self, values: Values) -> Result<Outcome, Diagnostic> {
        match &self.live {
            Some(live) => self.render_in(live.clone(), values),
            None => self.render_in(self.offline.clone(), values),
        }
    }

    fn render_in(
        &self,
        cluster: impl bowline_chart::Cluster + 'static,
        values: Values,
    ) -> Result<Outcome, Diagnostic> {
        let (inputs, recorder) = (Inputs { values, ..self.inputs.clone() }, AnswerRecorder::new(cluster));
        let (context, entropy) = (&self.context, self.entropy.clone());
        let rendered =
            render_with(context, &inputs, self.render_context, recorder.clone(), entropy, OnFailure::Stop)?;
        let outcome =
            Outcome::parse(&rendered.manifest(), rendered.hooks.iter(), &inputs.namespace, &context.limits)?;
        Ok(Outcome { answers: recorder.answers(), is_generated: rendered.generated, ..outcome })
    }

    /// A render to compare others with.
    pub(super) fn reference(&self, values: Values) -> Result<Outcome, Diagnostic> {
        let mut outcome = self.render(values.clone())?;
        if outcome.is_generated {
            outcome.unstable =
                outcome.differences(&self.render(values)?, &self.inputs.namespace).into_iter().collect();
        }
        Ok(outcome)
    }

    pub(super) fn gives(&self, values: Values, wanted: &Outcome) -> bool {
        self.render(values)
            .is_ok_and(|outcome| wanted.differences(&outcome, &self.inputs.namespace).is_empty())
    }

    /// Built into Flux, Helm gives a version of two parts.
    pub(super) fn as_flux(&self, null_rules: NullRules) -> Self {
        let helm_version = Some(if null_rules == NullRules::Helm3 { "v3.19" } else { "v4.2" });
        Self { inputs: Inputs { null_rules, helm_version, ..self.inputs.clone() }, ..self.clone() }
    }

    /// For the text that Flux gets from the templates, before it patches that.
    pub(super) fn without_patches(&self) -> Self {
        Self { inputs: Inputs { patches: Vec::new(), ..self.inputs.clone() }, ..self.clone() }
    }

    /// For the upgrade after this one: with other random values, at another time.
    pub(super) fn later(&self) -> Result<Self, Diagnostic> {
        let render_context =
            RenderContext { revision: self.render_context.revision + 1, ..self.render_context };
        Ok(Self { entropy: fresh_entropy(CLOCK_SHIFT)?, render_context, ..self.clone() })
    }

    /// With the version that Flux gives a chart whose source it tracks.
    pub(super) fn with_tracked_version(&self) -> Self {
        let chart = bowline_chart::Chart::clone(&self.inputs.chart);
        let version =
            format!("{}{VERSION_SUFFIX}", chart.metadata().version.split('+').next().unwrap_or_default());
        Self {
            inputs: Inputs { chart: chart.with_version(version).into(), ..self.inputs.clone() },
            ..self.clone()
        }
    }
}
