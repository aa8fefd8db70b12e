//! Choosing a part of a plan, and saying why each node is in it.

mod changes;
mod error;
mod recorded;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bowline_core::text::closest;
use bowline_core::{Dag, Diagnostic};

use self::changes::Ownership;
pub use self::changes::{Changes, LocalChart};
use self::error::SelectError;
use crate::files::paths;
use crate::plan::{MAX_CANDIDATES, Names, Waves, spellings};
use crate::{Need, Node, Plan, Problems, Selector};

impl Selector {
    /// Whether the node's cluster takes part.
    pub(crate) fn covers_cluster_of(&self, node: &Node) -> bool {
        self.clusters.is_empty() || self.clusters.contains(&node.cluster.name)
    }
}

impl Plan {
    /// The plan of the selected nodes alone, each with its `selected_by`.
    ///
    /// `changes` counts only where the selector has a git range.
    ///
    /// # Errors
    ///
    /// Fails on an unknown cluster or name, on a need that is left out, and if nothing is selected.
    pub fn select(&self, selector: &Selector, changes: &Changes) -> Result<Self, Problems> {
        let mut selection = Selection {
            plan: self,
            selector,
            reasons: BTreeMap::new(),
            problems: Problems::after(self.warnings.clone()),
        };
        selection.check_clusters();
        selection.choose(changes);
        selection.expand();
        selection.problems = selection.problems.check()?;
        selection.check_complete();
        selection.problems = selection.problems.check()?;
        Self::new(self.stack.clone(), selection.nodes(), Waves::Keep, selection.problems)
    }

    /// The one node with this name, `namespace/name` or id.
    pub fn find(&self, reference: &str) -> Result<usize, Diagnostic> {
        Ok(find(self, 0..self.nodes.len(), reference, "the stack")?)
    }
}

fn find(
    plan: &Plan,
    among: impl Iterator<Item = usize> + Clone,
    reference: &str,
    scope: &'static str,
) -> Result<usize, SelectError> {
    let id = |node: usize| &plan.nodes[node].id;
    let form = reference.matches('/').count().min(2);
    let named = among.clone().filter(|&node| spellings(id(node))[form] == reference);
    match *named.take(MAX_CANDIDATES).collect::<Vec<_>>() {
        [node] => Ok(node),
        [] => {
            let closest = closest(reference, among.map(|node| spellings(id(node))[form])).map(str::to_owned);
            Err(SelectError::UnknownNode { name: reference.to_owned(), scope, closest })
        }
        ref several => {
            let candidates = several.iter().map(|&node| id(node).clone()).collect();
            Err(SelectError::AmbiguousNode { name: reference.to_owned(), candidates })
        }
    }
}

struct Selection<'a> {
    plan: &'a Plan,
    selector: &'a Selector,
    /// The selected nodes.
    reasons: BTreeMap<usize, BTreeSet<String>>,
    problems: Problems,
}

impl<'a> Selection<'a> {
    /// The nodes of the selected clusters.
    fn candidates(&self) -> impl Iterator<Item = (usize, &'a Node)> + Clone + use<'a> {
        let selector = self.selector;
        self.plan.nodes.iter().enumerate().filter(move |(_, node)| selector.covers_cluster_of(node))
    }

    fn add(&mut self, node: usize, reason: String) {
        self.reasons.entry(node).or_default().insert(reason);
    }

    /// Adds the candidates for which there is a reason, and says whether there were any.
    fn add_where(&mut self, reason: impl Fn(&Node) -> Option<String>) -> bool {
        let matches = self.candidates().filter_map(|(index, node)| Some((index, reason(node)?)));
        matches.map(|(node, reason)| self.add(node, reason)).count() > 0
    }

    fn check_clusters(&mut self) {
        let known: BTreeSet<&str> = self.plan.nodes.iter().map(|node| node.cluster.name.as_str()).collect();
        for name in self.selector.clusters.iter().filter(|name| !known.contains(name.as_str())) {
            let closest = closest(name, known.iter().copied()).map(str::to_owned);
            self.problems.error(SelectError::UnknownCluster { name: name.clone(), closest });
        }
    }

    fn choose(&mut self, changes: &Changes) {
        let Selector { tags, from_paths, releases, git_range, .. } = self.selector;
        if tags.is_empty() && from_paths.is_empty() && releases.is_empty() && git_range.is_none() {
            self.add_where(|_| Some("default:all".to_owned()));
        }
        tags.iter().for_each(|tag| self.choose_tag(tag));
        from_paths.iter().for_each(|path| self.choose_path(path));
        releases.iter().for_each(|name| self.choose_release(name));
        if git_range.is_some() {
            self.choose_changed(changes);
        }
    }

    fn choose_tag(&mut self, tag: &String) {
        if !self.add_where(|node| node.tags.contains(tag).then(|| format!("explicit:tag:{tag}"))) {
            let known: BTreeSet<&str> =
                self.candidates().flat_map(|(_, node)| &node.tags).map(String::as_str).collect();
            self.problems.warn(SelectError::UnusedTag {
                tag: tag.clone(),
                closest: closest(tag, known).map(str::to_owned),
            });
        }
    }

    fn choose_path(&mut self, path: &str) {
        let root = &self.plan.stack.root;
        let folder = paths::join(root, path.as_ref());
        let reason = |node: &Node| format!("explicit:path:{}", paths::relative(root, &node.dir).display());
        if !self.add_where(|node| node.dir.starts_with(&folder).then(|| reason(node))) {
            self.problems.warn(SelectError::UnusedPath(path.to_owned()));
        }
    }

    fn choose_release(&mut self, name: &str) {
        let scope = if self.selector.clusters.is_empty() { "the stack" } else { "the selected clusters" };
        match find(self.plan, self.candidates().map(|(index, _)| index), name, scope) {
            Ok(node) => self.add(node, format!("explicit:release:{name}")),
            Err(error) => self.problems.error(error),
        }
    }

    /// Nodes of other clusters own their folders too, or their files would count for an outer owner.
    fn choose_changed(&mut self, changes: &Changes) {
        let plan = self.plan;
        let ownership = Ownership::new(plan, &changes.charts);
        for file in &changes.files {
            let reason = format!("explicit:git:{}", paths::relative(&plan.stack.root, file).display());
            for node in ownership.touched_by(file) {
                if self.selector.covers_cluster_of(&plan.nodes[node]) {
                    self.add(node, reason.clone());
                }
            }
        }
    }

    fn expand(&mut self) {
        let needs = self.selector.include_deps || self.selector.git_include_deps;
        let dependents = self.selector.include_dependents || self.selector.git_include_dependents;
        if needs {
            self.follow(Dag::needs, "dep-of");
        }
        if dependents {
            self.follow(Dag::dependents, "dependent-of");
        }
        if needs && dependents {
            self.follow(Dag::needs, "dep-of");
        }
    }

    /// Adds all that the selected nodes lead to, each on account of the first that does.
    fn follow(&mut self, next: fn(&Dag, usize) -> &[usize], relation: &str) {
        let plan = self.plan;
        let starts: Vec<usize> = self.reasons.keys().copied().collect();
        let mut seen: HashSet<usize> = starts.iter().copied().collect();
        for start in starts {
            let mut pending = vec![start];
            while let Some(node) = pending.pop() {
                for &found in next(plan.dag(), node).iter().filter(|&&found| seen.insert(found)) {
                    pending.push(found);
                    if self.selector.covers_cluster_of(&plan.nodes[found]) {
                        self.add(found, format!("expand:{relation}:{}", plan.nodes[start].id));
                    }
                }
            }
        }
    }

    fn check_complete(&mut self) {
        if self.plan.nodes.is_empty() {
            self.problems.error(SelectError::EmptyStack);
        } else if self.reasons.is_empty() {
            self.problems.error(SelectError::EmptySelection { git_range: self.selector.git_range.clone() });
        }
        if self.selector.allow_missing_deps {
            return;
        }
        for node in self.reasons.keys().map(|&index| &self.plan.nodes[index]) {
            for need in node.needs.iter().filter(|need| !need.only_orders()) {
                if let Some(missing) = self.left_out(need) {
                    let in_selected_cluster = self.selector.covers_cluster_of(&self.plan.nodes[missing]);
                    let (node, need) = (node.id.clone(), Box::new(need.clone()));
                    self.problems.error(SelectError::MissingNeed { node, need, in_selected_cluster });
                }
            }
        }
    }

    fn left_out(&self, need: &Need) -> Option<usize> {
        self.plan.position(&need.id).filter(|node| !self.reasons.contains_key(node))
    }

    /// The selected nodes, where a need that is left out gives way to the selected nodes behind it.
    fn nodes(&self) -> Vec<Node> {
        let names = Names::new(self.plan.nodes.iter().map(|node| &node.id));
        let mut leads_to_selected = vec![false; self.plan.nodes.len()];
        for node in self.plan.dag().all_dependents(self.reasons.keys().copied()) {
            leads_to_selected[node] = true;
        }
        let reduce = |(&index, reasons): (&usize, &BTreeSet<String>)| {
            let mut node = self.plan.nodes[index].clone();
            node.selected_by = reasons.iter().cloned().collect();
            node.needs.retain(|need| self.left_out(need).is_none());
            for (need, gap) in self.behind_gaps(index, &leads_to_selected) {
                let through = Some(self.plan.nodes[gap].id.clone());
                node.needs.push(Need { through, ..names.edge(&node.id, need) });
            }
            node
        };
        self.reasons.iter().map(reduce).collect()
    }

    /// The selected nodes that `node` needs only through unselected ones, each with the first of those.
    fn behind_gaps(&self, node: usize, leads_to_selected: &[bool]) -> Vec<(usize, usize)> {
        let dag = self.plan.dag();
        let mut seen: HashSet<usize> = dag.needs(node).iter().copied().collect();
        let gaps = dag.needs(node).iter().filter(|need| !self.reasons.contains_key(need));
        let mut pending: Vec<(usize, usize)> = gaps.map(|&gap| (gap, gap)).collect();
        let mut found = Vec::new();
        while let Some((next, gap)) = pending.pop() {
            if self.reasons.contains_key(&next) {
                found.push((next, gap));
            } else if leads_to_selected[next] {
                pending.extend(
                    dag.needs(next).iter().filter(|&&need| seen.insert(need)).map(|&need| (need, gap)),
                );
            }
        }
        found
    }
}
