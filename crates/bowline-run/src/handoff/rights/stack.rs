//! The rights that Flux and kro need for a stack, whether or not it is deployed.

use std::sync::Arc;

use bowline_compose::SchemaSet;
use bowline_core::Diagnostic;
use bowline_kube::Cluster;
use bowline_kube::object::is_crd;
use bowline_stack::{CrdPolicy, Node, NodeKind, Problems, Stack};
use serde_json::Value;

use super::{Plurals, Rights};
use crate::context::Context;
use crate::context::faults::{Errors, Faults};
use crate::context::items::{self, Item};
use crate::handoff::content::for_kro;
use crate::inspect::offline::selected;
use crate::kinds::chart::answers::{AnswerRecorder, Answers};
use crate::kinds::chart::inputs::Inputs;
use crate::kinds::chart::release_render::live_cluster;
use crate::kinds::chart::render::{RenderContext, render};
use crate::kinds::manifests;
use crate::run::select::for_each;
use crate::store::helm::content::{ReleaseContent, parse_crds};

/// What one node would apply, and what its chart would ask.
#[derive(Default)]
struct Usage {
    items: Vec<Item>,
    answers: Answers,
}

/// The charts are rendered against `cluster`, which is only read.
pub async fn rights_of(context: &Arc<Context>, stack: &Stack, cluster: &Cluster) -> Result<Rights, Problems> {
    let plan = selected(context, stack).await?;
    let nodes = plan.nodes().iter().filter(|node| !node.apply.uninstalls);
    let first = for_each(nodes, |node| usage(context, node, cluster, &[])).await;
    let all = first.iter().flat_map(|(_, usage)| usage.iter().flat_map(|usage| &usage.items));
    let crds: Vec<Item> = all.filter(|item| is_crd(&item.body)).cloned().collect();
    let plurals = Plurals::new(Some(cluster.catalog()), &Vec::from_iter(items::bodies(&crds)));

    let (mut rights, mut faults) = (Rights::default(), Faults::default());
    for (node, mut found) in first {
        // A chart may render more once the CRDs of other nodes are served.
        if !crds.is_empty() && !found.as_ref().is_ok_and(|usage| !usage.answers.concern_apis()) {
            found = usage(context, node, cluster, &crds).await;
        }
        let Some(Usage { items, answers }) = faults.keep(&node.id, found) else { continue };
        let objects: Vec<Value> = items.into_iter().map(|item| item.body).collect();
        rights.add(&Vec::from_iter(&objects), &answers, &plurals);
        if node.composition().is_some() {
            rights.add_definitions(&objects, &plurals);
        }
    }
    faults.check().map(|()| rights)
}

/// `crds` are those that the stack's other nodes bring.
async fn usage(
    context: &Arc<Context>,
    node: &Node,
    cluster: &Cluster,
    crds: &[Item],
) -> Result<Usage, Errors> {
    let items = match &node.kind {
        NodeKind::Release(_) => return Ok(of_release(context, node, cluster, crds).await?),
        NodeKind::Manifests(source) => manifests::load(context, node, source).await?.0,
        NodeKind::Composition(written) => {
            let mut schemas = SchemaSet::new();
            items::bodies(crds).for_each(|crd| schemas.add_crd(crd));
            for_kro(context, node, written, &schemas).await?
        }
    };
    Ok(Usage { items, ..Usage::default() })
}

async fn of_release(
    context: &Arc<Context>,
    node: &Node,
    cluster: &Cluster,
    crds: &[Item],
) -> Result<Usage, Diagnostic> {
    let inputs = Inputs::load(context, node, None).await?;
    let own = parse_crds(&inputs.chart.crds(&inputs.values)?, &context.limits)?;
    let live = live_cluster(context, cluster, &[&own[..], crds].concat());
    let mut items = if node.apply.crds == CrdPolicy::Skip { Vec::new() } else { own };
    let shared = context.clone();
    let work = move || {
        let recorder = AnswerRecorder::new(live);
        let install = render(&shared, &inputs, RenderContext::FIRST_INSTALL, recorder.clone())?;
        // Without what its install makes, a chart may refuse to render an upgrade.
        let upgrade =
            render(&shared, &inputs, RenderContext { revision: 2, is_install: false }, recorder.clone());
        for rendered in [install].into_iter().chain(upgrade.ok()) {
            let content = ReleaseContent::of_render(&rendered, &shared.limits)?;
            items.extend(content.objects.into_iter().chain(content.hooks));
        }
        Ok(Usage { items, answers: recorder.answers() })
    };
    context.compute(work).await
}
