//! Edges, roles and settings that follow from what the nodes render.

mod footprint;
mod key;
mod pod;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bowline_core::{Dag, Diagnose, Diagnostic, ErrorCode, NodeId, ObjectRef};

use self::footprint::Annotation;
pub use self::footprint::Footprint;
use self::key::{DependencyKey, Strength};
use crate::plan::{Names, Waves};
use crate::{InferredReason, Need, Node, Plan, Problems, ReasonKind};

/// The reasons for each edge, by the node that needs and then by the node that is needed.
type Edges = BTreeMap<usize, BTreeMap<usize, BTreeSet<InferredReason>>>;

/// What becomes of a required edge that closes a cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnCycle {
    Fail,
    LeaveOut,
}

#[derive(Debug, thiserror::Error)]
enum InferWarning {
    #[error(
        "`{node}` uses {evidence} from `{provider}`, but does not wait for it, since that would close a cycle"
    )]
    EdgeLeftOut { node: NodeId, provider: NodeId, evidence: String, probed: bool },
    #[error("the annotation `torque.io/wave` on {object} is `{value}`, which is not a whole number")]
    BadWave { object: ObjectRef, value: String },
}

impl Diagnose for InferWarning {
    fn code(&self) -> ErrorCode {
        match self {
            Self::EdgeLeftOut { .. } => ErrorCode::DependencyCycle,
            Self::BadWave { .. } => ErrorCode::InvalidManifest,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::EdgeLeftOut { probed: true, .. } => {
                vec!["its chart tests for that API, so it may render differently on the next run".to_owned()]
            }
            _ => Vec::new(),
        }
    }
}

impl Plan {
    /// The plan with the edges, roles and annotations that the footprints show. Call it before selecting.
    ///
    /// A node with no footprint keeps its declared edges, and provides nothing. `config_refs` also follows
    /// references to ConfigMaps and Secrets.
    ///
    /// # Errors
    ///
    /// Fails if edges that cannot be left out close a cycle, or make the waves deadlock.
    pub fn infer(
        &self,
        footprints: &HashMap<NodeId, Footprint>,
        config_refs: bool,
    ) -> Result<Self, Problems> {
        self.infer_with(footprints, config_refs, OnCycle::Fail)
    }

    /// As [`Plan::infer`], but any inferred edge gives way, since what is installed must always be removable.
    pub fn infer_for_delete(&self, footprints: &HashMap<NodeId, Footprint>, config_refs: bool) -> Self {
        self.infer_with(footprints, config_refs, OnCycle::LeaveOut).unwrap_or_else(|problems| {
            let mut plan = self.clone();
            let unordered = |error: Diagnostic| error.context("only the declared edges order this run");
            plan.warnings.extend(problems.errors.into_iter().map(unordered));
            plan
        })
    }

    fn infer_with(
        &self,
        footprints: &HashMap<NodeId, Footprint>,
        config_refs: bool,
        on_cycle: OnCycle,
    ) -> Result<Self, Problems> {
        let rendered = self.nodes.iter().enumerate();
        let rendered: Vec<_> =
            rendered.filter_map(|(index, node)| Some((index, footprints.get(&node.id)?))).collect();
        let names = Names::new(self.nodes.iter().map(|node| &node.id));
        let mut problems = Problems::after(self.warnings.clone());
        let [mut required, preferred, probed] = self.candidate_edges(&rendered, config_refs);

        let mut nodes = self.nodes.clone();
        for &(index, footprint) in &rendered {
            let node = &mut nodes[index];
            (node.role, node.primary_kind) = (Some(footprint.role), footprint.primary_kind.clone());
            for annotation in &footprint.annotations {
                fill_from(annotation, node, &mut problems);
                for need in named_needs(annotation, node, &names, &mut problems) {
                    let reason = InferredReason {
                        kind: ReasonKind::DependsOn,
                        evidence: annotation.object.to_string(),
                    };
                    add_edge(&mut required, index, need, reason);
                }
            }
        }
        if on_cycle == OnCycle::LeaveOut {
            required = self.without_cycles(required, Strength::Required, &mut problems);
        }
        merge(required, &mut nodes, &names);
        let mut plan = Self::new(self.stack.clone(), nodes, Waves::Recompute, problems)?;

        for (candidates, strength) in [(preferred, Strength::Preferred), (probed, Strength::Probed)] {
            let mut problems = Problems::after(std::mem::take(&mut plan.warnings));
            let edges = plan.without_cycles(candidates, strength, &mut problems);
            merge(edges, &mut plan.nodes, &names);
            plan = Self::new(plan.stack, plan.nodes, Waves::Recompute, problems)?;
        }
        Ok(plan)
    }

    /// The required, the preferred and the probed edges, from each user of a key to all its providers.
    fn candidate_edges(&self, rendered: &[(usize, &Footprint)], config_refs: bool) -> [Edges; 3] {
        let cluster = |node: usize| self.nodes[node].cluster.name.as_str();
        let mut providers: BTreeMap<(&str, &DependencyKey), Vec<usize>> = BTreeMap::new();
        for &(node, footprint) in rendered {
            footprint
                .provides
                .iter()
                .for_each(|key| providers.entry((cluster(node), key)).or_default().push(node));
        }
        let [mut required, mut preferred, mut probed] = [const { Edges::new() }; 3];
        for &(node, footprint) in rendered {
            for (key, &strength) in &footprint.uses {
                let is_config = matches!(key.kind(), ReasonKind::ConfigMap | ReasonKind::Secret);
                if footprint.provides.contains(key) || (is_config && !config_refs) {
                    continue;
                }
                // An account and its binding are often in nodes that need each other the other way round.
                let gives_way = match key.kind() {
                    ReasonKind::ServiceAccount => {
                        providers.contains_key(&(cluster(node), &key.as_kind(ReasonKind::Rbac)))
                    }
                    ReasonKind::Rbac => footprint.provides.contains(&key.as_kind(ReasonKind::ServiceAccount)),
                    _ => false,
                };
                let edges = match strength {
                    Strength::Required if !gives_way => &mut required,
                    Strength::Required | Strength::Preferred => &mut preferred,
                    Strength::Probed => &mut probed,
                };
                for &provider in providers.get(&(cluster(node), key)).into_iter().flatten() {
                    add_edge(edges, node, provider, key.reason.clone());
                }
            }
        }
        [required, preferred, probed]
    }

    /// Keeps each edge that closes no cycle, taking the nodes in the order of their ids.
    fn without_cycles(&self, mut edges: Edges, strength: Strength, problems: &mut Problems) -> Edges {
        let probed = strength == Strength::Probed;
        let graph = if probed { &self.with_barriers } else { self.dag() };
        if stays_acyclic(graph, &edges) {
            return edges;
        }
        let mut dependents: Vec<Vec<usize>> =
            (0..graph.len()).map(|node| graph.dependents(node).to_vec()).collect();
        for (&node, needs) in &mut edges {
            let downstream = reachable(&dependents, node);
            for (need, reasons) in needs.extract_if(.., |need, _| downstream.contains(need)) {
                let evidence =
                    reasons.into_iter().map(|reason| reason.evidence).collect::<Vec<_>>().join(", ");
                let (node, provider) = (&self.nodes[node], self.nodes[need].id.clone());
                warn(
                    problems,
                    node,
                    InferWarning::EdgeLeftOut { node: node.id.clone(), provider, evidence, probed },
                );
            }
            needs.keys().for_each(|&need| dependents[need].push(node));
        }
        edges
    }
}

fn add_edge(edges: &mut Edges, node: usize, need: usize, reason: InferredReason) {
    edges.entry(node).or_default().entry(need).or_default().insert(reason);
}

fn warn(problems: &mut Problems, node: &Node, warning: impl Into<Diagnostic>) {
    problems.warn(warning.into().with_location(node.place.location()));
}

fn stays_acyclic(graph: &Dag, edges: &Edges) -> bool {
    let added = |node| edges.get(&node).into_iter().flat_map(BTreeMap::keys);
    let needs = (0..graph.len()).map(|node| graph.needs(node).iter().chain(added(node)).copied().collect());
    Dag::new(needs.collect()).is_ok()
}

fn reachable(edges: &[Vec<usize>], from: usize) -> HashSet<usize> {
    let (mut seen, mut pending) = (HashSet::new(), vec![from]);
    while let Some(node) = pending.pop() {
        pending.extend(edges[node].iter().filter(|&&next| seen.insert(next)));
    }
    seen
}

/// Adds the edges to the nodes' needs, or their reasons to the needs that are there.
fn merge(edges: Edges, nodes: &mut [Node], names: &Names<'_>) {
    for (index, needs) in edges {
        let node = &mut nodes[index];
        let mut merged: BTreeMap<NodeId, Need> =
            node.needs.drain(..).map(|need| (need.id.clone(), need)).collect();
        for (need, reasons) in needs {
            let edge = names.edge(&node.id, need);
            let inferred = &mut merged.entry(edge.id.clone()).or_insert(edge).inferred;
            inferred.extend(reasons);
            inferred.sort();
            inferred.dedup();
        }
        node.needs = merged.into_values().collect();
    }
}

/// Sets the field that an annotation stands for, unless the files or an earlier object did.
fn fill_from(Annotation { object, key, value }: &Annotation, node: &mut Node, problems: &mut Problems) {
    match key.as_str() {
        _ if value.is_empty() => {}
        "wave" if node.wave == 0 => match value.parse::<i32>() {
            Ok(wave) => node.wave = wave.try_into().unwrap_or(0),
            Err(_) => {
                warn(problems, node, InferWarning::BadWave { object: object.clone(), value: value.clone() })
            }
        },
        "critical" => node.critical |= value == "1" || value.eq_ignore_ascii_case("true"),
        "parallelismGroup" if node.parallelism_group.is_none() => {
            node.parallelism_group = Some(value.clone())
        }
        _ => {}
    }
}

/// The nodes that a `depends-on` annotation names.
fn named_needs(
    annotation: &Annotation,
    node: &Node,
    names: &Names<'_>,
    problems: &mut Problems,
) -> Vec<usize> {
    if annotation.key != "depends-on" {
        return Vec::new();
    }
    let own_names = crate::plan::spellings(&node.id);
    let references = annotation.value.split(',').map(str::trim);
    let mut needs = Vec::new();
    for reference in references.filter(|reference| !reference.is_empty() && !own_names.contains(reference)) {
        match names.need(&node.id, reference) {
            Ok(need) => needs.push(need),
            Err(miss) if problems.has_room_for_warnings() => {
                let note = format!("the annotation `torque.io/depends-on` on {} says so", annotation.object);
                warn(
                    problems,
                    node,
                    Diagnostic::from(names.explain(&node.id, reference, miss)).with_note(note),
                );
            }
            Err(_) => {}
        }
    }
    needs
}
