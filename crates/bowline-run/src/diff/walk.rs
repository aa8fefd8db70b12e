//! Looking at each node after those that go before it, with the kinds, namespaces and outputs that they bring.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId, ObjectRef};
use bowline_kube::change::{Danger, DangerKind, Depth};
use bowline_kube::object::is_crd;
use bowline_kube::{Resource, kinds, kro, served_by};
use bowline_stack::{Composition, Mode, Node, NodeKind, Plan};

use super::model::NodeAction;
use super::{Foresight, Lookout, expected_object, keep_as_warnings};
use crate::context::Context;
use crate::feed::{Feed, strings_in, value_at};
use crate::hooks;
use crate::inventory::{Realised, Tracked};
use crate::outputs::{Outputs, Wiring};
use crate::prepare::Finding;
use crate::release::Release;
use crate::select::for_each;
use crate::session::{Orders, Session};

pub(crate) struct Walk<'a> {
    pub context: &'a Arc<Context>,
    pub wiring: Wiring<'a>,
    pub plan: &'a Plan,
    pub command: Command,
    pub findings: &'a HashMap<NodeId, Finding>,
    pub orders: &'a (dyn Fn(&Node) -> Orders + Sync),
    pub depth: Depth,
}

/// What the nodes looked at so far would leave behind.
#[derive(Default)]
struct Wake {
    clusters: HashMap<String, Brought>,
    changing: HashSet<NodeId>,
    /// `None` where they are known only at apply. A node with no entry is read from its cluster.
    outputs: HashMap<NodeId, Option<Arc<Outputs>>>,
}

#[derive(Default)]
struct Brought {
    /// Those of the CRDs that are written.
    kinds: Vec<Resource>,
    namespaces: HashSet<ObjectRef>,
}

impl<'a> Walk<'a> {
    /// `digest` gets each node's findings, and keeps what it needs of them.
    pub(crate) async fn run<T>(&self, digest: impl Fn(&Node, Foresight) -> T) -> Vec<(&'a Node, T)> {
        let (mut wake, mut results, is_untried) = (Wake::default(), Vec::new(), AtomicBool::new(true));
        let references = self.plan.nodes().iter().flat_map(|node| &node.references);
        let producers: HashSet<&NodeId> = references.map(|reference| &reference.producer).collect();
        for round in self.rounds() {
            for (node, mut seen) in for_each(round, |node| self.look_at(node, &wake, &is_untried)).await {
                wake.take_in(node, &mut seen);
                if producers.contains(&node.id) {
                    wake.outputs.extend(self.outputs_of(node, &seen).map(|known| (node.id.clone(), known)));
                }
                results.push((node, digest(node, seen)));
            }
        }
        results
    }

    /// Each node is in a later round than its needs, and than the earlier waves of its cluster.
    fn rounds(&self) -> Vec<Vec<&'a Node>> {
        let (nodes, order) = (self.plan.nodes(), self.plan.order(self.command));
        if self.command == Command::Delete {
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

    async fn look_at(&self, node: &Node, wake: &Wake, is_untried: &AtomicBool) -> Foresight {
        let prepared = async { Ok((self.wiring.clusters.of(node).await?, self.feed(node, wake).await?)) };
        let (connection, feed) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => return Foresight { error: Some(error), ..Foresight::default() },
        };
        if feed.is_none() && self.depth == Depth::Dangers {
            return Foresight { is_partial: true, ..Foresight::default() };
        }
        let depth = if feed.is_some() { self.depth } else { Depth::Local };
        let look = async |orders: Orders| {
            let mut session = Session::new(self.context, node, connection.clone(), node.apply.timeout);
            session.orders = Orders { foresight: Some(depth), ..orders };
            let brought = wake.clusters.get(node.id.cluster());
            session.cluster = session.cluster.expecting(brought.map_or(&[], |brought| &brought.kinds));
            let lookout = Lookout::new(&session, depth, is_untried);
            let result = self.foresee(&lookout, feed.as_ref()).await;
            (lookout.finish(), result)
        };
        let (mut seen, mut result) = look((self.orders)(node)).await;
        // What kro would delete is in no change set. An error that leave to destroy puts right is such a loss.
        if let (Err(error), NodeKind::Composition(Composition { mode: Mode::Kro, .. })) =
            (&result, &node.kind)
            && let (mut allowed, Ok(())) = look(Orders { allow_destroy: true, ..(self.orders)(node) }).await
        {
            allowed.forecast.dangers.push(Danger::new(DangerKind::DataLoss, None, error.clone()));
            (seen, result) = (allowed, Ok(()));
        }
        if feed.is_none() {
            mark_as_sketch(node, &mut seen);
        } else if node.references.iter().any(|reference| wake.changing.contains(&reference.producer)) {
            seen.notes.push("the outputs that it reads may change when their nodes do".to_owned());
        }
        if let Err(error) = result {
            if seen.action == NodeAction::Unchanged {
                seen.action = NodeAction::Unknown;
            }
            seen.is_partial = true;
            if feed.is_none() || self.may_be_put_right(node, wake) {
                seen.notes.push(format!("its changes are known at apply, since for now: {error}"));
            } else {
                seen.error = Some(error);
            }
        }
        seen
    }

    async fn foresee(&self, lookout: &Lookout<'_>, feed: Option<&Feed>) -> Result<(), Diagnostic> {
        let (session, node) = (lookout.session, lookout.session.node);
        let outline = self.findings.get(&node.id).and_then(|finding| finding.outline.as_ref());
        match (self.command, node.release().is_some()) {
            (Command::Delete, true) => Release::new(session).foresee_removal(lookout).await,
            (Command::Delete, false) => Tracked::new(session).foresee_removal(lookout).await,
            (_, true) => {
                let draft = outline.and_then(|outline| outline.draft.as_deref());
                Release::new(session).foresee(self.context, lookout, draft, feed).await
            }
            (_, false) => Tracked::new(session).foresee(lookout, feed).await,
        }?;
        if self.depth >= Depth::Updates && lookout.seen().action == NodeAction::Install {
            // Whoever may not read namespaces is taken to have theirs.
            let namespaces = kinds::namespaces();
            if let Ok(None) = session.cluster.client().get(&namespaces, None, &node.namespace).await {
                lookout.seen().new_namespace = Some(namespaces.reference(None, &node.namespace));
            }
        }
        Ok(())
    }

    /// Whether the node was in doubt before the run, and something goes before it that may bring what it lacks.
    fn may_be_put_right(&self, node: &Node, wake: &Wake) -> bool {
        let outline = self.findings.get(&node.id).and_then(|finding| finding.outline.as_ref());
        let has_hooks = hooks::precede(self.plan.stack(), node, self.command);
        let gets_kinds =
            wake.clusters.get(node.id.cluster()).is_some_and(|brought| !brought.kinds.is_empty());
        let lacks_something = (gets_kinds && matches!(node.kind, NodeKind::Composition(_)))
            || outline.is_some_and(|outline| outline.doubt.is_some());
        lacks_something && (has_hooks || !wake.changing.is_empty())
    }

    /// `None` if some of it is known only at apply.
    async fn feed(&self, node: &Node, wake: &Wake) -> Result<Option<Feed>, Diagnostic> {
        let mut feed = Feed::new();
        for reference in node.references.iter().filter(|_| self.command == Command::Apply) {
            let outputs = match wake.outputs.get(&reference.producer) {
                Some(Some(outputs)) => outputs.clone(),
                Some(None) => return Ok(None),
                None => self.wiring.require(reference).await?,
            };
            let is_awaited = |name| reference.output.as_ref().is_none_or(|wanted| wanted == name);
            if wake.changing.contains(&reference.producer) && outputs.missing.keys().any(is_awaited) {
                return Ok(None);
            }
            feed.insert(reference.producer.clone(), outputs);
        }
        Ok(Some(feed))
    }

    /// The node's entry in [`Wake::outputs`].
    fn outputs_of(&self, node: &Node, seen: &Foresight) -> Option<Option<Arc<Outputs>>> {
        if seen.is_partial || seen.error.is_some() || seen.action == NodeAction::Install {
            return Some(None);
        }
        if matches!(node.kind, NodeKind::Composition(_)) && seen.status.is_none() {
            return None;
        }
        let objects = seen.forecast.prospects.iter().filter_map(expected_object).collect();
        let realised = Realised { objects, status: seen.status.clone() };
        Some(self.wiring.evaluate(node, &realised).ok().map(Arc::new))
    }
}

impl Wake {
    /// Also settles what depends on the nodes before: a missing namespace, and refusals under an outdated CRD.
    fn take_in(&mut self, node: &Node, seen: &mut Foresight) {
        if seen.action != NodeAction::Unchanged {
            self.changing.insert(node.id.clone());
        }
        let mut redefines = false;
        let brought = self.clusters.entry(node.id.cluster().to_owned()).or_default();
        for prospect in seen.forecast.prospects.iter().filter(|prospect| prospect.is_written) {
            let desired = &prospect.desired;
            let differs = prospect.live.is_none() || !prospect.outlook.changes.is_empty();
            redefines |= differs && kro::is_definition(&desired.reference);
            if differs && is_crd(&desired.body) {
                brought.kinds.extend(served_by(&desired.body));
            } else if desired.reference.is("", "Namespace") {
                brought.namespaces.insert(desired.reference.clone());
            }
        }
        let gets_new_schema = |object: &ObjectRef| {
            (redefines && !kro::is_definition(object))
                || brought.kinds.iter().any(|kind| object.is(kind.group(), &kind.kind))
        };
        let dangers = &mut seen.forecast.dangers;
        dangers.retain(|danger| {
            danger.kind != DangerKind::Refusal || !danger.object.as_ref().is_some_and(gets_new_schema)
        });
        match seen.new_namespace.take().filter(|namespace| !brought.namespaces.contains(namespace)) {
            Some(namespace) if node.apply.create_namespace => {
                brought.namespaces.insert(namespace.clone());
                seen.new_namespace = Some(namespace);
            }
            Some(namespace) => dangers.push(Danger::new(
                DangerKind::Refusal,
                Some(&namespace),
                Session::missing_namespace(node),
            )),
            None => {}
        }
    }
}

/// For a node that was rendered with expressions in place of the outputs that it reads.
fn mark_as_sketch(node: &Node, seen: &mut Foresight) {
    if let Some(sketch) = node.templated().map(|templated| templated.sketch()) {
        let values = sketch.unknown.iter().filter_map(|path| value_at(&sketch.values, path));
        seen.stand_ins.extend(values.flat_map(strings_in).map(str::to_owned));
    }
    seen.is_partial = true;
    seen.notes.push("the outputs that it reads are known at apply, and it is checked then".to_owned());
    let is_unnamed = |name: &str| seen.stand_ins.iter().any(|stand_in| name.contains(stand_in));
    // What looks dropped may only be one of the objects whose names are not known.
    if seen.forecast.prospects.iter().any(|prospect| is_unnamed(&prospect.desired.reference.name)) {
        seen.forecast.removals.clear();
        seen.forecast.dangers.clear();
    }
    keep_as_warnings(&mut seen.forecast);
}
