//! Looking at each node after those that go before it, with the kinds, namespaces and outputs that they bring.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId, ObjectRef};
use bowline_kube::change::{Danger, DangerKind, Depth};
use bowline_kube::object::is_crd;
use bowline_kube::{Resource, kro, served_by};
use bowline_stack::{Node, Plan};

use super::hooks;
use super::preflight::Finding;
use super::select::for_each;
use crate::cluster::node_context::{NodeContext, NodeOptions};
use crate::context::Context;
use crate::context::diff::NodeAction;
use crate::context::mask::strings_in;
use crate::kinds::dry_run::{DryRunner, NodeReport, expected_object, keep_as_warnings};
use crate::kinds::inputs::{ResolvedOutputs, value_at};
use crate::kinds::outputs::{Applied, Outputs};
use crate::kinds::{self, ReadRecords};
use crate::node::dry_run::dry_run;
use crate::node::outputs::OutputResolver;
use crate::node::plan::Intent;

pub(crate) struct Walk<'a> {
    pub context: &'a Arc<Context>,
    pub resolver: OutputResolver<'a>,
    pub plan: &'a Plan,
    pub command: Command,
    pub findings: &'a HashMap<NodeId, Finding>,
    /// What is wanted of each node, and with which options.
    pub intents: &'a (dyn Fn(&Node) -> (Intent, NodeOptions) + Sync),
    pub depth: Depth,
}

/// What the nodes looked at so far would leave behind.
#[derive(Default)]
struct PredictedState {
    clusters: HashMap<String, PredictedCluster>,
    changing: HashSet<NodeId>,
    /// `None` where they are known only at apply. A node with no entry is read from its cluster.
    outputs: HashMap<NodeId, Option<Arc<Outputs>>>,
}

#[derive(Default)]
struct PredictedCluster {
    /// Those of the CRDs that are written.
    kinds: Vec<Resource>,
    namespaces: HashSet<ObjectRef>,
}

impl<'a> Walk<'a> {
    /// `digest` gets each node's findings, and keeps what it needs of them.
    pub(crate) async fn run<T>(&self, digest: impl Fn(&Node, NodeReport) -> T) -> Vec<(&'a Node, T)> {
        let (mut state, mut results, is_untried) =
            (PredictedState::default(), Vec::new(), AtomicBool::new(true));
        let references = self.plan.nodes().iter().flat_map(|node| &node.references);
        let producers: HashSet<&NodeId> = references.map(|reference| &reference.producer).collect();
        for round in self.rounds() {
            for (node, mut seen) in for_each(round, |node| self.look_at(node, &state, &is_untried)).await {
                state.take_in(node, &mut seen);
                if producers.contains(&node.id) {
                    state.outputs.extend(self.outputs_of(node, &seen).map(|known| (node.id.clone(), known)));
                }
                results.push((node, digest(node, seen)));
            }
        }
        results
    }

    /// Each node is in a later round than its needs, and than the earlier waves of its cluster.
    fn rounds(&self) -> Vec<Vec<&'a Node>> {
        let (nodes, order) = (self.plan.nodes(), self.plan.order(self.command));
        if self.command != Command::Apply {
            return vec![order.into_iter().map(|index| &nodes[index]).collect()];
        }
        let (mut rounds, mut round_of) = (Vec::<Vec<&Node>>::new(), vec![0; nodes.len()]);
        let mut waves: HashMap<&str, BTreeMap<u32, usize>> = HashMap::new();
        for index in order {
            let (node, needs) = (&nodes[index], self.plan.dag().needs(index));
            let ends = waves.entry(node.id.cluster()).or_default();
            let earlier_wave = ends.range(..node.effective_wave).next_back().map(|(_, &end)| end);
            let round =
                needs.iter().map(|&need| round_of[need]).chain(earlier_wave).max().map_or(0, |r| r + 1);
            let end = ends.entry(node.effective_wave).or_default();
            (round_of[index], *end) = (round, round.max(*end));
            rounds.resize_with(rounds.len().max(round + 1), Vec::new);
            rounds[round].push(node);
        }
        rounds
    }

    async fn look_at(&self, node: &Node, state: &PredictedState, is_untried: &AtomicBool) -> NodeReport {
        let prepared =
            async { Ok((self.resolver.clusters.of(node).await?, self.upstream(node, state).await?)) };
        let (connection, upstream) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => return NodeReport { error: Some(error), ..NodeReport::default() },
        };
        if upstream.is_none() && self.depth == Depth::Dangers {
            return NodeReport { is_partial: true, ..NodeReport::default() };
        }
        let depth = if upstream.is_some() { self.depth } else { Depth::Local };
        let (intent, options) = (self.intents)(node);
        let mut cx = NodeContext::new(self.context, node, connection, node.apply.timeout);
        cx.options = NodeOptions { dry_run: Some(depth), ..options };
        let predicted = state.clusters.get(node.id.cluster());
        cx.cluster = cx.cluster.expecting(predicted.map_or(&[], |predicted| &predicted.kinds));
        let dry_runner = DryRunner::new(&cx, depth, is_untried);
        let result = self.dry_run(&dry_runner, intent, upstream.as_ref()).await;
        let mut seen = dry_runner.finish();

        if upstream.is_none() {
            mark_as_partial(node, &mut seen);
        } else if node.references.iter().any(|reference| state.changing.contains(&reference.producer)) {
            seen.notes.push("the outputs that it reads may change when their nodes do".to_owned());
        }
        if let Err(error) = result {
            if seen.action == NodeAction::Unchanged {
                seen.action = NodeAction::Unknown;
            }
            seen.is_partial = true;
            if upstream.is_none() || self.may_be_put_right(node, state) {
                seen.notes.push(format!("its changes are known at apply, since for now: {error}"));
            } else {
                seen.error = Some(error);
            }
        }
        seen
    }

    async fn dry_run(
        &self,
        dry_runner: &DryRunner<'_>,
        intent: Intent,
        upstream: Option<&ResolvedOutputs>,
    ) -> Result<(), Diagnostic> {
        let cx = dry_runner.cx;
        let node = cx.node;
        let rendering =
            self.findings.get(&node.id).and_then(|finding| finding.render.as_ref()?.rendering.clone());
        dry_run(dry_runner, intent, rendering.map_or(ReadRecords::Listed, ReadRecords::Of), upstream).await?;
        if self.depth >= Depth::Updates && dry_runner.seen().action == NodeAction::Install {
            // Whoever may not read namespaces is taken to have theirs.
            let namespaces = bowline_kube::kinds::namespaces();
            if let Ok(None) = cx.cluster.client().get(&namespaces, None, &node.namespace).await {
                dry_runner.seen().new_namespace = Some(namespaces.reference(None, &node.namespace));
            }
        }
        Ok(())
    }

    /// Whether the node was in doubt before the run, and something goes before it that may bring what it lacks.
    fn may_be_put_right(&self, node: &Node, state: &PredictedState) -> bool {
        let render = self.findings.get(&node.id).and_then(|finding| finding.render.as_ref());
        let has_hooks = hooks::precede(self.plan.stack(), node, self.command);
        let gets_kinds =
            state.clusters.get(node.id.cluster()).is_some_and(|predicted| !predicted.kinds.is_empty());
        let lacks_something = (gets_kinds && kinds::of(node).needs_stack_crds())
            || render.is_some_and(|render| render.doubt.is_some());
        lacks_something && (has_hooks || !state.changing.is_empty())
    }

    /// `None` if some of it is known only at apply.
    async fn upstream(
        &self,
        node: &Node,
        state: &PredictedState,
    ) -> Result<Option<ResolvedOutputs>, Diagnostic> {
        let mut upstream = ResolvedOutputs::new();
        for reference in node.references.iter().filter(|_| self.command == Command::Apply) {
            let outputs = match state.outputs.get(&reference.producer) {
                Some(Some(outputs)) => outputs.clone(),
                Some(None) => return Ok(None),
                None => self.resolver.require(reference).await?,
            };
            let is_awaited = |name| reference.output.as_ref().is_none_or(|wanted| wanted == name);
            if state.changing.contains(&reference.producer) && outputs.missing.keys().any(is_awaited) {
                return Ok(None);
            }
            upstream.insert(reference.producer.clone(), outputs);
        }
        Ok(Some(upstream))
    }

    /// The node's entry in [`PredictedState::outputs`].
    fn outputs_of(&self, node: &Node, seen: &NodeReport) -> Option<Option<Arc<Outputs>>> {
        if seen.is_partial || seen.error.is_some() || seen.action == NodeAction::Install {
            return Some(None);
        }
        if kinds::of(node).has_status() && seen.status.is_none() {
            return None;
        }
        let objects = seen.dry_run.objects.iter().filter_map(expected_object).collect();
        let applied = Applied { secrecy: seen.wanted.clone(), ..Applied::new(objects, seen.status.clone()) };
        Some(self.resolver.evaluate(node, &applied).ok().map(Arc::new))
    }
}

impl PredictedState {
    /// Also settles what depends on the nodes before: a missing namespace, and refusals under an outdated CRD.
    fn take_in(&mut self, node: &Node, seen: &mut NodeReport) {
        if seen.action != NodeAction::Unchanged {
            self.changing.insert(node.id.clone());
        }
        let mut redefines = false;
        let predicted = self.clusters.entry(node.id.cluster().to_owned()).or_default();
        for planned in seen.dry_run.objects.iter().filter(|planned| planned.is_written) {
            let desired = &planned.desired;
            let differs = planned.live.is_none() || !planned.prediction.changes.is_empty();
            redefines |= differs && kro::is_definition(&desired.reference);
            if differs && is_crd(&desired.body) {
                predicted.kinds.extend(served_by(&desired.body));
            } else if desired.reference.is("", "Namespace") {
                predicted.namespaces.insert(desired.reference.clone());
            }
        }
        let gets_new_schema = |object: &ObjectRef| {
            (redefines && !kro::is_definition(object))
                || predicted.kinds.iter().any(|kind| object.is(kind.group(), &kind.kind))
        };
        let dangers = &mut seen.dry_run.dangers;
        dangers.retain(|danger| {
            danger.kind != DangerKind::Refusal || !danger.object.as_ref().is_some_and(gets_new_schema)
        });
        match seen.new_namespace.take().filter(|namespace| !predicted.namespaces.contains(namespace)) {
            Some(namespace) if node.apply.create_namespace => {
                predicted.namespaces.insert(namespace.clone());
                seen.new_namespace = Some(namespace);
            }
            Some(namespace) => dangers.push(Danger::new(
                DangerKind::Refusal,
                Some(&namespace),
                NodeContext::missing_namespace(node),
            )),
            None => {}
        }
    }
}

/// For a node that was rendered with expressions in place of the outputs that it reads.
fn mark_as_partial(node: &Node, seen: &mut NodeReport) {
    for static_render in node.templated().map(|templated| templated.partial()) {
        let values = static_render.unknown.iter().filter_map(|path| value_at(&static_render.values, path));
        seen.stand_ins.extend(values.flat_map(strings_in).map(str::to_owned));
    }
    seen.is_partial = true;
    seen.notes.push("the outputs that it reads are known at apply, and it is checked then".to_owned());
    let is_unnamed = |name: &str| seen.stand_ins.iter().any(|stand_in| name.contains(stand_in));
    // What looks dropped may only be one of the objects whose names are not known.
    if seen.dry_run.objects.iter().any(|planned| is_unnamed(&planned.desired.reference.name)) {
        seen.dry_run.removals.clear();
        seen.dry_run.dangers.clear();
    }
    keep_as_warnings(&mut seen.dry_run);
}
