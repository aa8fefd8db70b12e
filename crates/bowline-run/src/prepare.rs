//! The checks before a run. They read files and clusters, and write nothing.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Footprint, Node, Plan, Problems, Stack};

use crate::connect::Clusters;
use crate::context::Context;
use crate::faults::Faults;
use crate::release::draft::Draft;
use crate::release::inputs::Inputs;
use crate::release::{Orders, Release};
use crate::run::Loss;
use crate::select::{Selection, for_each};
use crate::session::Session;

/// What the checks found out about one node.
pub(crate) enum Finding {
    Apply(Box<Draft>),
    Delete { footprint: Footprint, losses: Vec<Loss> },
}

pub(crate) struct Checks<'a> {
    pub context: &'a Arc<Context>,
    pub clusters: &'a Clusters,
    pub command: Command,
    pub reapply: bool,
}

impl Checks<'_> {
    /// Gives the plan of the selected nodes, and a finding for each.
    pub(crate) async fn run(&self, stack: &Stack) -> Result<(Plan, HashMap<NodeId, Finding>), Problems> {
        let selection = Selection::begin(self.context, stack).await?;
        let mut findings = HashMap::new();
        self.examine(&selection.first, &mut findings).await?;
        let footprint = |finding: &Finding| match finding {
            Finding::Apply(draft) => draft.footprint(),
            Finding::Delete { footprint, .. } => footprint.clone(),
        };
        let plan = selection
            .finish(findings.iter().map(|(id, finding)| (id.clone(), footprint(finding))).collect())
            .await?;
        self.examine(&plan, &mut findings).await?;
        self.judge(&plan, &findings).await?;
        Ok((plan, findings))
    }

    /// Adds a finding for each node that has none.
    async fn examine(&self, plan: &Plan, findings: &mut HashMap<NodeId, Finding>) -> Result<(), Problems> {
        let new = plan.nodes().iter().filter(|node| !findings.contains_key(&node.id));
        let mut faults = Faults::default();
        for (node, finding) in for_each(new, |node| self.examine_node(node)).await {
            findings.extend(faults.keep(&node.id, finding).map(|finding| (node.id.clone(), finding)));
        }
        faults.check()
    }

    async fn examine_node(&self, node: &Node) -> Result<Finding, Diagnostic> {
        let context = self.context;
        // Files first: a missing chart should not wait for a cluster to answer, or a sandbox to start.
        let inputs =
            if self.command == Command::Apply { Some(Inputs::load(context, node).await?) } else { None };
        let connection = self.clusters.of(node).await?;
        let session = Session::new(context, node, connection, node.apply.timeout);
        let release = Release::new(&session, Orders::default());
        if let Some(inputs) = inputs {
            let history = release.history(false).await?;
            let draft =
                Draft::new(context, inputs, Some(session.cluster.clone()), history, self.reapply).await?;
            return Ok(Finding::Apply(Box::new(draft)));
        }
        let inventory = release.inventory().await?;
        let losses =
            inventory.losses.into_iter().map(|(object, what)| Loss { node: node.id.clone(), object, what });
        Ok(Finding::Delete {
            footprint: Footprint::new(&node.namespace, &inventory.objects, [""; 0]),
            losses: losses.collect(),
        })
    }

    /// Only now that the edges are known can it be told whether anything goes before a node.
    async fn judge(&self, plan: &Plan, findings: &HashMap<NodeId, Finding>) -> Result<(), Problems> {
        let first_wave = plan.nodes().iter().map(|node| node.effective_wave).min().unwrap_or_default();
        let mut faults = Faults::default();
        for node in plan.nodes() {
            let Some(Finding::Apply(draft)) = findings.get(&node.id) else { continue };
            let has_hooks =
                [&node.hooks, &plan.stack().hooks].iter().any(|hooks| !hooks.pre_apply.is_empty());
            let may_wait = !node.needs.is_empty() || node.effective_wave > first_wave || has_hooks;
            let catalog = self.clusters.of(node).await?.cluster.catalog();
            if let Some(error) = draft.fault(Some(&catalog), may_wait) {
                faults.add(&node.id, error);
            }
        }
        faults.check()
    }
}
