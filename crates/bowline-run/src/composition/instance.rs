//! One pass over an instance: each resource starts as soon as its references are ready.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use bowline_compose::{Awaited, Evaluation, FieldPath, Graph, Instance, Pending, Resolution, Status, Step};
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorClass, ObjectRef, duration};
use bowline_kube::Readiness;
use bowline_kube::object::{Live, Object};
use futures::future::{BoxFuture, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::rehearse::Trial;
use super::resource::Observed;
use super::{Graphs, ranks_within};
use crate::faults::merged;
use crate::inventory::ledger::Ledger;
use crate::inventory::model::Rank;
use crate::outputs::Outputs;
use crate::session::{Session, next_look};

pub(super) struct Pass<'a> {
    pub session: &'a Session<'a>,
    pub graphs: &'a Graphs,
    /// `None` to read what is there, and neither write nor wait.
    pub ledger: Option<&'a Ledger<'a>>,
    /// With no `ledger`, to take the objects as they would be once written.
    pub trial: Option<&'a Trial<'a>>,
    /// The objects that were known before any was applied.
    pub foreseen: &'a [Object],
    /// When conditions are said to have last changed. It is the revision's time, so that a status is stable.
    pub since: String,
}

pub(super) struct Finished {
    pub status: Status,
    /// The fields of the status that wait for a value, rather than for a resource that is skipped.
    awaited: Vec<(FieldPath, Pending)>,
    pub objects: Vec<Live>,
    pub verdicts: Vec<(ObjectRef, Readiness)>,
}

enum Progress {
    /// With what it was last found to wait for.
    NotStarted(Option<Pending>),
    Running,
    Skipped,
    Done(Observed),
}

type Running<'a> = FuturesUnordered<BoxFuture<'a, (usize, Result<Observed, Diagnostic>)>>;

struct State<'a> {
    graph: &'a Arc<Graph>,
    instance: &'a Instance,
    ranks: &'a [Rank],
    evaluation: Evaluation,
    progress: Vec<Progress>,
    running: Running<'a>,
    /// Apart from `running`, since reading a resource again is no progress.
    rereading: Running<'a>,
}

impl Pass<'_> {
    pub(super) fn run<'p>(
        &'p self,
        graph: &'p Arc<Graph>,
        instance: Instance,
        rank: Rank,
    ) -> BoxFuture<'p, Result<Finished, Diagnostic>> {
        async move {
            let ranks = ranks_within(graph, &rank);
            let mut state = State {
                graph,
                instance: &instance,
                ranks: &ranks,
                evaluation: Evaluation::new(graph.clone(), &instance),
                progress: ranks.iter().map(|_| Progress::NotStarted(None)).collect(),
                running: Running::new(),
                rereading: Running::new(),
            };
            let Err(error) = self.advance(&mut state).await else {
                return self.finish(state);
            };
            if let Some(ledger) = self.ledger {
                let others = async { while state.running.next().await.is_some() {} };
                select(pin!(ledger.halt()), pin!(others.then(|()| pending::<()>()))).await;
            }
            Err(error)
        }
        .boxed()
    }

    /// Returns once no resource is running, and none can start.
    async fn advance<'p>(&'p self, state: &mut State<'p>) -> Result<(), Diagnostic> {
        let State { graph, instance, .. } = *state;
        let within = |resource: usize, error: Diagnostic| {
            let (definition, name) = (graph.definition(), &instance.name);
            let resource = &definition.resources()[resource];
            error.with_note(format!("in the resource `{}` of {} `{name}`", resource.id(), definition.kind()))
        };
        let mut last_progress = Instant::now();
        loop {
            self.start_what_can(state)?;
            let lacks_value = self.ledger.is_some()
                && state.rereading.is_empty()
                && state.awaiting_values().next().is_some();
            tokio::select! {
                Some((resource, observed)) = state.running.next() => {
                    state.record(resource, observed.map_err(|error| within(resource, error))?);
                    last_progress = Instant::now();
                }
                Some((resource, observed)) = state.rereading.next() => state.record(resource, observed?),
                () = sleep_until(next_look(last_progress)), if lacks_value => self.look_again(state, last_progress)?,
                else => return Ok(()),
            }
        }
    }

    fn start_what_can<'p>(&'p self, state: &mut State<'p>) -> Result<(), Diagnostic> {
        let State { graph, instance, ranks, .. } = *state;
        for &resource in graph.dag().order() {
            if !matches!(state.progress[resource], Progress::NotStarted(_)) {
                continue;
            }
            let work = match state.evaluation.resolve(resource)? {
                Resolution::Apply(objects) => {
                    self.apply(graph, resource, objects, instance, &ranks[resource]).boxed()
                }
                Resolution::Read(external) => self.read(graph, resource, external).boxed(),
                Resolution::Skipped(_) => {
                    state.progress[resource] = Progress::Skipped;
                    continue;
                }
                Resolution::Pending(pending) => {
                    state.progress[resource] = Progress::NotStarted(Some(pending));
                    continue;
                }
            };
            state.progress[resource] = Progress::Running;
            state.running.push(work.map(move |observed| (resource, observed)).boxed());
        }
        Ok(())
    }

    /// A ready object can still lack a value that is wanted of it, such as a load balancer's address.
    fn look_again<'p>(&'p self, state: &mut State<'p>, last_progress: Instant) -> Result<(), Diagnostic> {
        let awaiting: Vec<Pending> = state.awaiting_values().cloned().collect();
        let Some(first) = awaiting.first() else { return Ok(()) };
        if state.running.is_empty() && last_progress.elapsed() >= self.session.timeout {
            let waited = duration::format(self.session.timeout);
            return Err(Diagnostic::from(first.clone())
                .context(format!("still waiting after {waited}"))
                .with_class(ErrorClass::Timeout));
        }
        let mut reason = Some(first.to_string());
        for resource in
            awaiting.iter().flat_map(|pending| pending.resources.iter().copied()).collect::<BTreeSet<_>>()
        {
            let Progress::Done(observed) = &state.progress[resource] else { continue };
            if let Some(object) = observed.live.first()
                && let Some(reason) = reason.take_if(|_| first.resources.contains(&resource))
            {
                self.session.hold(&object.reference, reason, awaiting.len() - 1);
            }
            let observed = observed.clone();
            state.rereading.push(async move { (resource, self.reread(&observed).await) }.boxed());
        }
        Ok(())
    }

    fn finish(&self, mut state: State<'_>) -> Result<Finished, Diagnostic> {
        let (mut objects, mut verdicts) = (Vec::new(), Vec::new());
        for (resource, progress) in state.progress.iter_mut().enumerate() {
            if let (Progress::NotStarted(_), Some(trial)) = (&progress, self.trial) {
                locked(&trial.unreached).push((state.ranks[resource].clone(), resource));
            }
            if let Progress::Done(observed) = progress {
                state.evaluation.observe(resource, observed.values.clone(), observed.is_ready);
                objects.extend(observed.live.iter().filter(|_| observed.is_own).cloned());
                verdicts.append(&mut observed.verdicts);
            }
        }
        let mut status = state.evaluation.status(&Value::Null, &self.since);
        status
            .secret
            .iter()
            .filter_map(|path| path.find(&status.value))
            .for_each(|value| self.session.context.events.conceal_all(value));
        if !status.errors.is_empty() {
            return Err(merged(std::mem::take(&mut status.errors)));
        }
        let may_come = |(_, pending): &&(FieldPath, Pending)| {
            !pending.resources.iter().any(|&resource| matches!(state.progress[resource], Progress::Skipped))
        };
        let awaited = status.missing.iter().filter(may_come).cloned().collect();
        Ok(Finished { status, awaited, objects, verdicts })
    }
}

impl State<'_> {
    /// Whatever exists counts as ready here: a pass that writes has waited for it, and one that reads wants the
    /// outputs all the same.
    fn record(&mut self, resource: usize, observed: Observed) {
        self.evaluation.mark_secret(resource, observed.secret.iter().cloned());
        self.evaluation.observe(resource, observed.values.clone(), true);
        self.progress[resource] = Progress::Done(observed);
    }

    fn awaiting_values(&self) -> impl Iterator<Item = &Pending> {
        self.progress.iter().filter_map(|progress| match progress {
            Progress::NotStarted(Some(pending)) if !matches!(pending.awaited, Awaited::Resource { .. }) => {
                Some(pending)
            }
            _ => None,
        })
    }
}

impl Finished {
    pub(super) fn outputs(&self) -> Outputs {
        let field = |path: &FieldPath| match path.steps().first() {
            Some(Step::Key(key)) => Some(key.to_string()),
            _ => None,
        };
        let missing: BTreeMap<String, Diagnostic> = self
            .awaited
            .iter()
            .filter_map(|(path, pending)| Some((field(path)?, pending.clone().into())))
            .collect();
        Outputs {
            values: self.status.value.as_object().cloned().unwrap_or_default(),
            secret: self.status.secret.iter().filter_map(field).collect(),
            missing,
        }
    }
}
