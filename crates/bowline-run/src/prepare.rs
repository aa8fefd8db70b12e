//! The checks before a run. They read files and clusters, and write nothing.

use std::collections::HashMap;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Footprint, Node, NodeKind, Plan, Problems, Stack};

use crate::claims::Claims;
use crate::faults::Faults;
use crate::inventory::Tracked;
use crate::outline::{Outline, Outliner};
use crate::outputs::Wiring;
use crate::release::Release;
use crate::run::Loss;
use crate::select::{Selection, for_each};
use crate::session::Session;

/// What the checks found out about one node.
pub(crate) struct Finding {
    footprint: Footprint,
    /// For `apply`.
    pub outline: Option<Outline>,
    /// What deleting it would destroy.
    pub losses: Vec<Loss>,
}

pub(crate) struct Checks<'a> {
    pub outliner: Outliner<'a>,
    pub wiring: Wiring<'a>,
    pub command: Command,
}

impl Checks<'_> {
    /// Gives the plan of the selected nodes, and a finding for each.
    pub(crate) async fn run(&self, stack: &Stack) -> Result<(Plan, HashMap<NodeId, Finding>), Problems> {
        let selection = Selection::begin(self.outliner.context, stack).await?;
        let mut findings = HashMap::new();
        self.wiring.clusters.aim_at(&selection.first);
        self.examine(&selection.first, &mut findings).await?;
        let footprints =
            findings.iter().map(|(id, finding)| (id.clone(), finding.footprint.clone())).collect();
        let plan = selection.finish(footprints, self.command).await?;
        self.wiring.clusters.aim_at(&plan);
        self.examine(&plan, &mut findings).await?;
        if self.command == Command::Apply {
            self.judge(&plan, &findings).await?;
        }
        Ok((plan, findings))
    }

    /// Adds a finding for each node that has none.
    async fn examine(&self, plan: &Plan, findings: &mut HashMap<NodeId, Finding>) -> Result<(), Problems> {
        let new: Vec<&Node> = plan.nodes().iter().filter(|node| !findings.contains_key(&node.id)).collect();
        let mut faults = Faults::default();
        if self.command == Command::Apply {
            for (node, outline) in self.outliner.outline(new).await {
                let Some(outline) = faults.keep(&node.id, outline) else { continue };
                let finding = Finding {
                    footprint: outline.footprint.clone(),
                    outline: Some(outline),
                    losses: Vec::new(),
                };
                findings.insert(node.id.clone(), finding);
            }
        } else {
            for (node, finding) in for_each(new, |node| self.examine_standing(node)).await {
                findings.extend(faults.keep(&node.id, finding).map(|finding| (node.id.clone(), finding)));
            }
        }
        faults.check()
    }

    async fn examine_standing(&self, node: &Node) -> Result<Finding, Diagnostic> {
        let session = Session::new(
            self.wiring.context,
            node,
            self.wiring.clusters.of(node).await?,
            node.delete.timeout,
        );
        let standing = match node.kind {
            NodeKind::Release(_) => Release::new(&session).standing().await?,
            _ => Tracked::new(&session).standing().await?,
        };
        let losses =
            standing.losses.into_iter().map(|(object, what)| Loss { node: node.id.clone(), object, what });
        let footprint = Footprint::new(&node.namespace, &standing.objects, &standing.probes);
        Ok(Finding { footprint, outline: None, losses: losses.collect() })
    }

    /// Only now that the edges are known can it be told whether anything goes before a node.
    async fn judge(&self, plan: &Plan, findings: &HashMap<NodeId, Finding>) -> Result<(), Problems> {
        let first_wave = plan.nodes().iter().map(|node| node.effective_wave).min().unwrap_or_default();
        let (mut faults, mut claims) = (Faults::default(), Claims::default());
        for node in plan.nodes() {
            let has_hooks =
                [&node.hooks, &plan.stack().hooks].iter().any(|hooks| !hooks.pre_apply.is_empty());
            let may_wait = !node.needs.is_empty()
                || !node.references.is_empty()
                || node.effective_wave > first_wave
                || has_hooks;
            let Some(outline) = findings.get(&node.id).and_then(|finding| finding.outline.as_ref()) else {
                continue;
            };
            if let Some(doubt) = outline.doubt.clone().filter(|_| !may_wait) {
                faults.add(&node.id, doubt);
            }
            faults.keep(&node.id, claims.share(node, &outline.shared));
            if !(may_wait && outline.is_tentative) {
                faults.keep(&node.id, claims.add(node, &outline.claims));
            }
            for reference in
                node.references.iter().filter(|reference| plan.position(&reference.producer).is_none())
            {
                faults.keep(&node.id, self.wiring.require(reference).await);
            }
        }
        faults.check()
    }
}
