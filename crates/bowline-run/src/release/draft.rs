//! Deciding, without writing, whether a release needs a new revision, and rendering it if so.

use std::sync::Arc;

use bowline_chart::{Offline, Rendered, Values};
use bowline_core::Diagnostic;
use bowline_kube::object::is_crd;
use bowline_kube::{Cluster, Resource, served_by};
use bowline_stack::Footprint;
use jiff::SignedDuration;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::answers::{Answers, Blindfold, LiveCluster, Recorder};
use super::apply::operation_of;
use super::compare::is_same;
use super::content::{self, Content};
use super::fingerprint::Fingerprint;
use super::inputs::Inputs;
use super::render::{Occasion, render, render_shifted};
use super::store::{History, Stored};
use crate::context::Context;
use crate::history::rollback_target;
use crate::items::{self, Item};

/// Moves every field of a date, so that whatever a chart takes from the clock shows as generated.
const CLOCK_SHIFT: SignedDuration = SignedDuration::from_secs(((400 * 24 + 13) * 60 + 31) * 60 + 37);

pub(crate) struct Draft {
    pub inputs: Arc<Inputs>,
    pub history: History,
    pub(crate) crds: Vec<Item>,
    /// What the cluster was asked, even by a render that failed.
    pub(crate) answers: Answers,
    pub(crate) desired: Result<Desired, Diagnostic>,
    pub(super) made_at: Instant,
}

pub(crate) struct Desired {
    pub content: Content,
    /// `None` if the current revision stands.
    pub(super) revision: Option<(Source, Occasion)>,
}

/// Where a new revision comes from.
#[derive(Clone)]
pub(super) enum Source {
    Render(Box<Rendered>),
    /// One that was cut short. Its hooks may have put what it generated to use, so it is not rendered twice.
    Unfinished(Box<Stored>),
}

impl Draft {
    /// With no cluster, the release is rendered as `helm template` would.
    pub(crate) async fn new(
        context: &Arc<Context>,
        inputs: Arc<Inputs>,
        cluster: Option<Cluster>,
        history: History,
        reapply: bool,
    ) -> Result<Self, Diagnostic> {
        let (shared, made_at) = (context.clone(), Instant::now());
        let draft = move || {
            let crds = content::parse_crds(&inputs.chart.crds(&inputs.values)?, &shared.limits)?;
            let drafter = Drafter { context: &shared, inputs: &inputs };
            let (answers, desired) = match cluster {
                Some(cluster) => {
                    drafter.decide(&live_view(&shared, &cluster, &crds), &cluster, &history, reapply)?
                }
                None => drafter.render_anew(Offline::default(), Occasion::FIRST_INSTALL),
            };
            Ok(Self { inputs, history, crds, answers, desired, made_at })
        };
        context.compute(draft).await
    }

    /// Whether the render would get the same answers now.
    pub(super) async fn still_holds(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
    ) -> Result<bool, Diagnostic> {
        let (answers, live) = (self.answers.clone(), live_view(context, cluster, &self.crds));
        context.compute(move || Ok(answers.hold_in(&live))).await
    }

    /// With other random values, and at another time.
    pub(super) async fn render_again(
        &self,
        context: &Arc<Context>,
        cluster: &Cluster,
        occasion: Occasion,
    ) -> Result<Content, Diagnostic> {
        let (shared, inputs, live) =
            (context.clone(), self.inputs.clone(), live_view(context, cluster, &self.crds));
        let render = move || {
            Content::of_render(
                &render_shifted(&shared, &inputs, occasion, Arc::new(live), CLOCK_SHIFT)?,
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

fn live_view(context: &Context, cluster: &Cluster, crds: &[Item]) -> LiveCluster {
    let own = items::bodies(crds).filter(|body| is_crd(body)).flat_map(served_by);
    let coming: Vec<Resource> = own.chain(cluster.expected().iter().cloned()).collect();
    LiveCluster::new(cluster.clone(), coming, context.events.clone(), Handle::current())
}

struct Drafter<'a> {
    context: &'a Arc<Context>,
    inputs: &'a Inputs,
}

impl Drafter<'_> {
    fn decide(
        &self,
        live: &LiveCluster,
        cluster: &Cluster,
        history: &History,
        reapply: bool,
    ) -> Result<(Answers, Result<Desired, Diagnostic>), Diagnostic> {
        if let Some(current) = history.current().filter(|_| !reapply)
            && let Some((answers, content)) = self.uphold(current, live, cluster)?
        {
            return Ok((answers, Ok(Desired { content, revision: None })));
        }
        let occasion = Occasion { revision: history.next_revision(), is_install: history.needs_install() };
        if let Some(open) =
            history.latest().filter(|latest| !reapply && latest.is_unfinished(operation_of(occasion)))
            && let Some((answers, content)) = self.uphold(open, live, cluster)?
        {
            let revision = Some((Source::Unfinished(open.clone().into()), occasion));
            return Ok((answers, Ok(Desired { content, revision })));
        }
        Ok(self.render_anew(live.clone(), occasion))
    }

    /// If the stored revision is still what the files give: the answers that this rests on, and its content.
    fn uphold(
        &self,
        stored: &Stored,
        live: &LiveCluster,
        cluster: &Cluster,
    ) -> Result<Option<(Answers, Content)>, Diagnostic> {
        let fingerprint = Fingerprint::of(stored)?;
        if !self.has_same_files(stored, fingerprint.as_ref()) {
            return Ok(None);
        }
        let content = Content::of_record(&stored.record, &self.context.limits)?;
        let own = items::resolve_stored(
            &cluster.catalog(),
            content.objects.iter().chain(&content.hooks),
            &self.inputs.namespace,
        );
        let blindfold = Blindfold {
            own: own.into(),
            original: fingerprint.as_ref().map(|known| Arc::new(known.answers.clone())),
            was_upgrade: !likely_occasion(stored).is_install,
        };
        Ok(self.confirm(stored, fingerprint.as_ref(), live, blindfold).map(|answers| (answers, content)))
    }

    /// Without a fingerprint, the record can only show that the files are not the same.
    fn has_same_files(&self, current: &Stored, fingerprint: Option<&Fingerprint>) -> bool {
        if let Some(fingerprint) = fingerprint {
            return fingerprint.inputs == self.inputs.digest();
        }
        let (stored, metadata) = (current.record.chart_identity(), self.inputs.chart.metadata());
        (&stored.name, &stored.version) == (&metadata.name, &metadata.version)
            && same_values(&current.record.config, &self.inputs.values)
            && self.has_same_crds(current)
    }

    /// They are in no manifest, so no comparison of renders shows a change. A record has only the top chart's.
    fn has_same_crds(&self, current: &Stored) -> bool {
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
        current: &Stored,
        fingerprint: Option<&Fingerprint>,
        live: &LiveCluster,
        blindfold: Blindfold,
    ) -> Option<Answers> {
        let as_then = live.wearing(blindfold);
        let Some(fingerprint) = fingerprint else {
            let occasion = likely_occasion(current);
            // The likelier view first, since a mismatch costs several renders.
            let views = if occasion.is_install { [&as_then, live] } else { [live, &as_then] };
            return views.into_iter().find_map(|view| self.reproduce(current, view, occasion));
        };
        // A post-renderer reads files of its own, which no digest covers.
        if self.inputs.post_renderer.is_none() && fingerprint.answers.hold_in(&as_then) {
            return Some(fingerprint.answers.clone());
        }
        self.reproduce(current, &as_then, fingerprint.rendered_as)
    }

    fn reproduce(&self, current: &Stored, live: &LiveCluster, occasion: Occasion) -> Option<Answers> {
        let (record, limits) = (&current.record, &self.context.limits);
        let hooks = record.hooks.iter().map(|recorded| &recorded.hook);
        let stored = &Content::trimmed(&record.manifest, hooks, limits).ok()?;
        let recorder = Recorder::new(live.clone());
        let attempt = |shift| {
            let rendered =
                render_shifted(self.context, self.inputs, occasion, recorder.clone(), shift).ok()?;
            let content = Content::trimmed(&rendered.manifest(), rendered.hooks.iter(), limits).ok()?;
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
        occasion: Occasion,
    ) -> (Answers, Result<Desired, Diagnostic>) {
        let recorder = Recorder::new(cluster);
        let desired = render(self.context, self.inputs, occasion, recorder.clone()).and_then(|rendered| {
            Ok(Desired {
                content: Content::of_render(&rendered, &self.context.limits)?,
                revision: Some((Source::Render(rendered.into()), occasion)),
            })
        });
        (recorder.answers(), desired)
    }
}

/// What Helm rendered a revision as. A rollback renders nothing, and copies an earlier one.
fn likely_occasion(stored: &Stored) -> Occasion {
    let record = &stored.record;
    let revision = rollback_target(&record.info.description).unwrap_or(record.version);
    Occasion { revision, is_install: revision == 1 || record.info.description == "Install complete" }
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
