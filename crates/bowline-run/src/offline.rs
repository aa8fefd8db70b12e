//! What can be worked out with no cluster: the plan and the manifests.

use std::sync::Arc;

use bowline_chart::{Offline, Rendered};
use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Plan, Problems, Stack};

use crate::context::Context;
use crate::faults::Faults;
use crate::release::inputs::Inputs;
use crate::release::render::{Occasion, render};
use crate::select::{Footprints, Selection, for_each, not_inferred, offline_draft};

/// The selected nodes, with inferred edges unless the settings turn that off.
pub async fn plan(context: &Arc<Context>, stack: &Stack) -> Result<Plan, Problems> {
    let selection = Selection::begin(context, stack).await?;
    let outline = |node| async move {
        let draft = offline_draft(context, node).await?;
        match (draft.fault(None, true), &draft.desired) {
            (Some(error), _) => return Err(error),
            // It asked for something that only a cluster can have.
            (None, Err(error)) => context.events.warn(Some(&node.id), not_inferred(error.clone())),
            (None, Ok(_)) => {}
        }
        Ok(draft.footprint())
    };
    let (mut faults, mut footprints) = (Faults::default(), Footprints::new());
    for (node, footprint) in
        for_each(selection.first.nodes().iter().filter(|_| stack.settings.infer_deps), outline).await
    {
        footprints.extend(faults.keep(&node.id, footprint).map(|footprint| (node.id.clone(), footprint)));
    }
    faults.check()?;
    selection.finish(footprints).await
}

/// The selected nodes as a first install on `cluster` would render them, needs first.
pub async fn template(
    context: &Arc<Context>,
    stack: &Stack,
    cluster: &Offline,
) -> Result<Vec<(NodeId, Rendered)>, Problems> {
    let mut stack = stack.clone();
    let selector = &mut stack.settings.selector;
    selector.allow_missing_deps = true;
    // Inference renders everything once more, which is only worth it where it decides what is selected.
    stack.settings.infer_deps &= selector.include_deps
        || selector.include_dependents
        || selector.git_include_deps
        || selector.git_include_dependents;
    let plan = plan(context, &stack).await?;

    let render_node = |node| async move {
        let (inputs, shared, cluster) =
            (Inputs::load(context, node).await?, context.clone(), cluster.clone());
        context.compute(move || render(&shared, &inputs, Occasion::FIRST_INSTALL, Arc::new(cluster))).await
    };
    let (mut faults, mut manifests) = (Faults::default(), Vec::new());
    for (node, rendered) in
        for_each(plan.order(Command::Apply).into_iter().map(|node| &plan.nodes()[node]), render_node).await
    {
        let Some(rendered) = faults.keep(&node.id, rendered) else { continue };
        rendered
            .warnings
            .iter()
            .for_each(|warning| context.events.warn(Some(&node.id), Diagnostic::new(warning)));
        manifests.push((node.id.clone(), rendered));
    }
    faults.check().map(|()| manifests)
}
