//! The check of a release: helm-controller adopts it by an upgrade, which has to change nothing.

use std::sync::Arc;

use bowline_chart::{Chart, NullRules, Offline, Values, values};
use bowline_core::field::FieldPath;
use bowline_core::{Diagnostic, Limits};
use bowline_kube::change::Owner;
use bowline_kube::json::text;
use bowline_source::Provenance;
use bowline_stack::{CrdPolicy, Release};
use bowline_template::yaml::{self, Dialect};
use jiff::SignedDuration;
use serde_json::Value;

use super::checksums::{self, HeldChecksum};
use super::differences::{Difference, Objects};
use super::kustomize::misreadings;
use super::regenerated::regenerated;
use super::render::{Outcome, Renderer};
use super::values::{FluxValues, nested};
use super::{Findings, listed, passwords, read};
use crate::cluster::labels::HELM_MANAGER;
use crate::cluster::releases::StorageDriver;
use crate::context::items;
use crate::handoff::content::Loading;
use crate::handoff::destination::HELM_CONTROLLER;
use crate::handoff::withheld::{self, Withheld};
use crate::handoff::{Gap, patches};
use crate::kinds::chart::inputs::Inputs;
use crate::kinds::chart::reconcile::crds_digest;
use crate::kinds::chart::release_render::live_cluster;
use crate::kinds::chart::render::{RenderContext, fresh_entropy};
use crate::store::helm::content::parse_crds;
use crate::store::helm::history::{ReleaseHistory, StoredRelease};
use crate::store::helm::records::HelmRecords;

/// The key of the Secret from which Flux takes the private values.
pub(in crate::handoff) const VALUES_KEY: &str = "values.yaml";

pub(in crate::handoff) struct CheckedRelease {
    pub chart: Arc<Chart>,
    pub provenance: Provenance,
    pub values: FluxValues,
    /// Each of the private values, in words.
    pub unwritten: Vec<String>,
    /// Whether Flux may upgrade it at each commit, since that changes nothing and runs nothing.
    pub follows_commits: bool,
    pub checksums: Vec<HeldChecksum>,
    pub deployed: Option<StoredRelease>,
}

/// What the renders of a release have shown.
struct Verdict {
    values: FluxValues,
    /// The paths of the generated values that are now given.
    kept: Vec<String>,
    outcome: Result<Outcome, Diagnostic>,
    differences: Vec<Difference>,
    misread: Vec<String>,
    checksums: Vec<HeldChecksum>,
    ignores_version: bool,
    follows_commits: bool,
}

impl Loading<'_> {
    /// `original` is the chart that bowline renders, and `chart` the one that Flux gets.
    pub(in crate::handoff) async fn check_release(
        &self,
        release: &Release,
        original: Arc<Chart>,
        chart: Arc<Chart>,
        mut provenance: Provenance,
        mut public: Values,
    ) -> Result<(CheckedRelease, Findings), Diagnostic> {
        let (context, node) = (self.context, self.node);
        let managers = [HELM_MANAGER, HELM_CONTROLLER].map(str::to_owned).into();
        let mut findings = Findings { managers, ..Findings::default() };
        let history = match &self.cx {
            Some(cx) => HelmRecords::new(cx).listed().await?,
            None => ReleaseHistory::default(),
        };
        let deployed = history.deployed();
        self.check_settings(release, &history, &mut findings);

        let withheld = withheld::from_values(&mut public);
        bowline_source::unescape(public.values_mut());
        let private = self.private_values(&withheld, deployed, &mut findings);
        let values = FluxValues { private, public, ..FluxValues::default() };
        let crds = parse_crds(&chart.crds(&values.merged())?, &context.limits)?;
        let recorded_crds = deployed.and_then(|stored| stored.record.details.as_ref()?.crds);
        if release.build.is_none() && recorded_crds.is_some_and(|digest| digest != crds_digest(&crds)) {
            findings.object(
                node,
                "its chart has other `crds/` than were deployed",
                "apply, and hand over again",
            );
        }
        let cluster = self.cx.as_ref().map(|cx| &cx.cluster).filter(|_| deployed.is_some());
        let renderer = Renderer {
            context: context.clone(),
            inputs: self.inputs(chart.clone(), deployed.is_none() && !withheld.is_empty()),
            live: cluster.map(|cluster| live_cluster(context, cluster, &crds)),
            offline: release.capabilities.over(&Offline::default()),
            render_context: match deployed {
                Some(_) => RenderContext { revision: history.summary().next_number(), is_install: false },
                None => RenderContext::FIRST_INSTALL,
            },
            entropy: fresh_entropy(SignedDuration::ZERO)?,
        };
        let baseline = match deployed {
            Some(StoredRelease { record, .. }) => {
                let hooks = record.hooks.iter().map(|recorded| &recorded.hook);
                Baseline::Deployed(
                    Outcome::parse(&record.manifest, hooks, &record.namespace, &context.limits)?.lasting,
                )
            }
            None => Baseline::Own(
                Inputs { chart: original, build: release.build.clone(), ..renderer.inputs.clone() }.into(),
            ),
        };
        let rules = if self.destination.helm.has_helm_4 { NullRules::Helm4 } else { NullRules::Helm3 };
        let verdict = context.compute(move || judge(&renderer, rules, &baseline, values)).await?;
        let Verdict {
            values,
            kept,
            outcome,
            differences,
            misread,
            checksums,
            ignores_version,
            follows_commits,
        } = verdict;

        (findings.differences, findings.misread) = (differences, misread);
        let unfit = values.unfit();
        if !unfit.is_empty() {
            let hint = "give such an integer as text, with `setString`, or do without that character; apply, and hand over again";
            findings.object(node, format!("Flux cannot take the value {}", listed(unfit)), hint);
        }
        match outcome {
            Ok(outcome) => {
                self.check_hooks(&outcome, &mut findings);
                let crds = items::bodies(&crds).filter(|_| node.apply.crds != CrdPolicy::Skip);
                let all: Vec<&Value> = outcome.objects.iter().chain(&outcome.hooks).chain(crds).collect();
                findings.rights[0].add(&all, &outcome.answers, &self.destination.plurals(&all));
                findings.objects =
                    read(self.cx.as_ref().filter(|_| deployed.is_some()), node, outcome.objects).await?;
                let owner = Owner::release(&node.namespace, &node.name);
                findings.object_to_foreign(node, |live| owner.retains(&live.state));
            }
            Err(error) => self.explain_failure(&error, deployed, &values, &mut findings),
        }
        if deployed.is_none() {
            let regenerated = regenerated(context, node, &chart, &values.merged()).await;
            if !regenerated.is_empty() {
                let reason =
                    format!("each upgrade by Flux would generate these anew: {}", listed(regenerated));
                findings.object(
                    node,
                    reason,
                    "give the chart fixed values, or deploy it and hand over with its cluster in reach",
                );
            }
        } else if !values.private.is_empty() {
            findings.secret =
                Some([(VALUES_KEY.to_owned(), as_yaml(&values.private, &context.limits)?)].into());
        }
        if matches!(provenance, Provenance::Manifest { .. }) && !ignores_version {
            provenance = Provenance::OutOfReach(
                "Flux would add its digest to the version, which the chart prints".into(),
            );
        }
        let mut unwritten: Vec<String> = withheld.iter().map(Withheld::to_string).collect();
        unwritten.extend(kept.iter().map(|path| format!("`{path}` (as the chart has generated it)")));
        let deployed = deployed.cloned();
        Ok((
            CheckedRelease { chart, provenance, values, unwritten, follows_commits, checksums, deployed },
            findings,
        ))
    }

    /// Without the values. With `has_stand_ins`, some of those are not the real ones.
    fn inputs(&self, chart: Arc<Chart>, has_stand_ins: bool) -> Inputs {
        let node = self.node;
        Inputs {
            name: node.name.clone(),
            namespace: node.namespace.clone(),
            chart,
            values: Values::new(),
            secret: Vec::new(),
            is_partial: has_stand_ins,
            skip_schema_validation: node.apply.skip_schema_validation || has_stand_ins,
            post_renderer: None,
            patches: node.patches.clone(),
            build: None,
            null_rules: NullRules::Helm4,
            helm_version: None,
        }
    }

    /// As they are deployed, so that no provider is asked. Otherwise their references stand in for them.
    fn private_values(
        &self,
        withheld: &[Withheld],
        deployed: Option<&StoredRelease>,
        findings: &mut Findings,
    ) -> Values {
        let config = deployed.map(|stored| Value::Object(stored.record.config.clone()));
        let mut private = Values::new();
        for Withheld { keys, written, .. } in withheld {
            let path = FieldPath::from_keys(keys);
            let found = config.as_ref().and_then(|config| path.get(config));
            match found {
                Some(secret) if !written.is_array() => self.context.events.conceal_all(secret),
                None if config.is_some() => {
                    let reason = format!("the deployed revision has no value `{path}`");
                    findings.object(self.node, reason, "apply, and hand over again");
                }
                _ => {}
            }
            values::merge(&mut private, nested(keys, found.unwrap_or(written).clone()));
        }
        private
    }

    /// What stands in the way whatever the chart renders.
    fn check_settings(&self, release: &Release, history: &ReleaseHistory, findings: &mut Findings) {
        let node = self.node;
        if let Some(patch) = node.patches.iter().find(|patch| patches::is_secret(node, patch)) {
            let reason = format!("the patch at {} may hold or write a secret, and is left out", patch.place);
            findings.object(
                node,
                reason,
                "give the chart those values, or the patch a `kind`, and hand over again",
            );
        }
        let as_patches = "write those changes as `patches`, apply, and hand over again";
        let build = release.build.as_deref().filter(|build| build.manifests.is_none());
        if build.is_some_and(|build| build.namespace.is_some() || !build.transformers.is_empty()) {
            findings.object(node, "Flux does not get its `transformers` or `forceNamespace`", as_patches);
        }
        if node.apply.post_renderer.is_some() {
            findings.object(node, "Flux cannot run its post-renderer", as_patches);
        }
        if !history.in_effect().is_empty() && history.current().is_none() {
            findings.object(
                node,
                "its latest revision is not deployed",
                "apply or roll back, and hand over again",
            );
        }
        let driver = self.cx.as_ref().map(|cx| cx.connection.releases.driver());
        if history.latest().is_some() && driver == Some(StorageDriver::ConfigMap) {
            let hint = "Flux reads only Secrets, and would install it anew; remove `suspend` if that will do";
            findings.object(node, "its records are ConfigMaps", hint);
        }
    }

    fn check_hooks(&self, outcome: &Outcome, findings: &mut Findings) {
        let node = self.node;
        let named = |hook: &Value| format!("{} {}", text(&hook["kind"]), text(&hook["metadata"]["name"]));
        let is_patched = |hook: &&Value| node.patches.iter().any(|it| it.patch.target.matches(hook));
        let patched: Vec<String> = outcome.upgrade_hooks().filter(is_patched).map(named).collect();
        if !patched.is_empty() && !self.destination.helm.patches_hooks {
            let reason = format!("this Flux would run hooks without their patches: {}", listed(patched));
            findings.object(
                node,
                reason,
                "give the chart those values, or upgrade Flux, and hand over again",
            );
        }
        // Their names may be generated, and would differ from one hand-off to the next.
        if outcome.upgrade_hooks().next().is_some() {
            let message = "Flux adopts it by an upgrade, which runs the chart's upgrade hooks";
            let hint = "if they must not run, set `upgrade.disableHooks` until Flux has adopted it";
            findings.remarks.push(Gap::new(Some(node), message, hint));
        }
    }

    fn explain_failure(
        &self,
        error: &Diagnostic,
        deployed: Option<&StoredRelease>,
        values: &FluxValues,
        findings: &mut Findings,
    ) {
        // A template can quote a secret in any form.
        let cause = if values.private.is_empty() { format!(": {}", error.gist()) } else { String::new() };
        if deployed.is_some() {
            let hint =
                "`bowline diff --reapply` renders it as an upgrade too; mend that, and hand over again";
            findings.object(self.node, format!("Flux's upgrade would not render{cause}"), hint);
        } else {
            let message = format!("it is not checked, since it does not render without its cluster{cause}");
            findings.remarks.push(Gap::passing(Some(self.node), message, "deploy it, and hand over again"));
        }
    }
}

/// What Flux's render has to come to.
enum Baseline {
    Deployed(Objects),
    /// bowline's own render of these.
    Own(Box<Inputs>),
}

/// `exact` renders as bowline does, and Flux with `rules`. It blocks.
fn judge(
    exact: &Renderer,
    rules: NullRules,
    baseline: &Baseline,
    values: FluxValues,
) -> Result<Verdict, Diagnostic> {
    let typed = values.as_typed();
    let wanted = exact.reference(typed.clone());
    let flux = exact.as_flux(rules);
    let mut values = values.with_fitting_integers(exact, wanted.as_ref().ok());
    if let (Ok(wanted), NullRules::Helm3) = (&wanted, rules) {
        values = values.with_fitting_nulls(&flux, wanted);
    }
    if let Baseline::Deployed(deployed) = baseline {
        values = values.with_fitting_secrets(|values| {
            flux.render(values.merged()).map_or(usize::MAX, |it| deployed.differences(&it.lasting).len())
        });
    }
    let (mut kept, mut differences, mut checksums) = (Vec::new(), Vec::new(), Vec::new());
    let mut misread = Vec::new();
    let mut outcome = flux.render(values.merged());
    let (mut ignores_version, mut follows_commits) = (false, false);
    if let Ok(outcome) = &mut outcome {
        match baseline {
            Baseline::Deployed(deployed) => {
                let secrets = values.private.clone();
                kept = passwords::keep(&flux, deployed, &mut values, outcome);
                differences = deployed.differences(&outcome.lasting);
                checksums = checksums::hold(&flux, deployed, outcome, &values, &secrets, &mut differences);
            }
            Baseline::Own(inputs) => {
                let own = Renderer { inputs: Inputs::clone(inputs), ..exact.clone() };
                let own = if inputs.build.is_some() { own.reference(typed) } else { wanted };
                differences = own.map(|own| own.differences(outcome, &inputs.namespace)).unwrap_or_default();
            }
        }
        let unpatched =
            (!flux.inputs.patches.is_empty()).then(|| flux.without_patches().render(values.merged()));
        misread =
            misreadings(&unpatched.transpose()?.as_ref().unwrap_or(outcome).manifest, &flux.context.limits)?;
        let tracked = flux.with_tracked_version();
        ignores_version = tracked.gives(values.merged(), outcome);
        follows_commits = ignores_version
            && outcome.upgrade_hooks().next().is_none()
            && tracked.later()?.gives(values.merged(), outcome);
    }
    Ok(Verdict { values, kept, outcome, differences, misread, checksums, ignores_version, follows_commits })
}

fn as_yaml(values: &Values, limits: &Limits) -> Result<String, Diagnostic> {
    Ok(yaml::to_string(&(&Value::Object(values.clone())).into(), Dialect::Kubernetes, limits)?)
}
