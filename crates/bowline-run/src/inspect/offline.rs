//! What can be worked out with no cluster: the plan, the manifests, and whether the files are sound.

use std::sync::Arc;

use bowline_chart::{Document, Offline, Rendered};
use bowline_compose::SchemaSet;
use bowline_core::event::Command;
use bowline_core::{Diagnostic, Limits, NodeId};
use bowline_kube::json::text;
use bowline_stack::{Mode, Node, NodeKind, Plan, Problems, Stack};
use bowline_template::yaml::{self, Dialect};

use crate::context::Context;
use crate::context::faults::{Errors, Faults};
use crate::kinds::chart::inputs::Inputs;
use crate::kinds::chart::render::{RenderContext, render};
use crate::kinds::{composition, manifests};
use crate::node::render::NodeRenderer;
use crate::run::select::{Footprints, Selection, for_each, not_inferred};

/// Starts each comment that names a value which `template` cannot know.
const KNOWN_AT_APPLY: &str = "# Known only at apply: ";

/// The selected nodes, with inferred edges unless the settings turn that off.
pub async fn plan(context: &Arc<Context>, stack: &Stack) -> Result<Plan, Problems> {
    let selection = Selection::begin(context, stack).await?;
    let nodes = selection.first.nodes().iter().filter(|_| stack.settings.infer_deps);
    let footprints = check(context, nodes, |doubt, _| doubt.map(not_inferred).into_iter().collect()).await?;
    let plan = selection.finish(footprints, Command::Apply).await?;
    Ok(plan.map_evidence(|evidence| context.events.mask(evidence)))
}

/// Checks all that can be checked of the selected nodes, and lists every error.
pub async fn validate(context: &Arc<Context>, stack: &Stack) -> Result<Plan, Problems> {
    context.secrets.check().await?;
    let selection = Selection::begin(context, stack).await?;
    let warnings = |doubt: Option<Diagnostic>, warnings: Vec<Diagnostic>| {
        let doubt = doubt.map(|doubt| {
            doubt.context("it does not render offline, but may once a cluster and its inputs are there")
        });
        doubt.into_iter().chain(warnings).collect()
    };
    let footprints = check(context, selection.first.nodes(), warnings).await?;
    selection.finish(footprints, Command::Apply).await
}

/// `warnings` chooses what is said of a node's doubt and of its own warnings.
async fn check<'n>(
    context: &Arc<Context>,
    nodes: impl IntoIterator<Item = &'n Node>,
    warnings: impl Fn(Option<Diagnostic>, Vec<Diagnostic>) -> Vec<Diagnostic>,
) -> Result<Footprints, Problems> {
    let (mut faults, mut footprints) = (Faults::default(), Footprints::new());
    for (node, render) in
        (NodeRenderer { context, clusters: None, reapply: false, shows_names: true }).render(nodes).await
    {
        let Some(render) = faults.keep(&node.id, render) else { continue };
        warnings(render.doubt, render.warnings)
            .into_iter()
            .for_each(|warning| context.events.warn(Some(&node.id), warning));
        footprints.insert(node.id.clone(), render.footprint);
    }
    faults.check().map(|()| footprints)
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
    stack.settings.infer_deps &= selector.expands();
    let plan = plan(context, &stack).await?;

    let nodes = plan.order(Command::Apply).into_iter().map(|node| &plan.nodes()[node]);
    let (mut faults, mut manifests) = (Faults::default(), Vec::new());
    for (node, rendered) in for_each(nodes, |node| render_node(context, node, cluster)).await {
        let Some(rendered) = faults.keep(&node.id, rendered) else { continue };
        rendered
            .warnings
            .iter()
            .for_each(|warning| context.events.warn(Some(&node.id), Diagnostic::new(warning)));
        manifests.push((node.id.clone(), rendered));
    }
    faults.check().map(|()| manifests)
}

async fn render_node(context: &Arc<Context>, node: &Node, cluster: &Offline) -> Result<Rendered, Errors> {
    let mut known_at_apply = Vec::new();
    let documents: Result<Vec<Document>, Diagnostic> = match &node.kind {
        NodeKind::Release(_) => {
            let (inputs, shared, cluster) =
                (Inputs::load(context, node, None).await?, context.clone(), cluster.clone());
            let mut rendered = context
                .compute(move || render(&shared, &inputs, RenderContext::FIRST_INSTALL, Arc::new(cluster)))
                .await?;
            let unknown = node.templated().flat_map(|values| values.partial().unknown);
            let unknown = unknown.filter(|_| !node.references.is_empty());
            rendered.warnings.extend(unknown.map(|path| {
                format!(
                    "the input `{}` is known only at apply; its expression stands in for it",
                    path.join(".")
                )
            }));
            return Ok(rendered);
        }
        NodeKind::Manifests(manifests) => {
            let items = manifests::load(context, manifests, &node.namespace).await?;
            let file_of =
                |source: &str| source.rsplit_once(':').map_or(source, |(file, _line)| file).to_owned();
            items
                .iter()
                .map(|item| document(file_of(&item.source), &item.body, &[], &context.limits))
                .collect()
        }
        NodeKind::Composition(composition) if composition.mode == Mode::Kro => {
            let items = composition::static_render(context, node, &SchemaSet::new(), None).await?.for_kro;
            items.into_iter().map(|item| document(item.source, &item.body, &[], &context.limits)).collect()
        }
        NodeKind::Composition(_) => {
            let objects =
                composition::static_render(context, node, &SchemaSet::new(), None).await?.objects.into_iter();
            objects
                .map(|planned| {
                    known_at_apply.extend(planned.deferred.iter().cloned());
                    document(
                        planned.source + ".yaml",
                        &planned.rendered.object,
                        &planned.deferred,
                        &context.limits,
                    )
                })
                .collect()
        }
    };
    Ok(Rendered { documents: documents?, known_at_apply, ..Rendered::default() })
}

fn document(
    source: String,
    object: &serde_json::Value,
    deferred: &[String],
    limits: &Limits,
) -> Result<Document, Diagnostic> {
    let one_line =
        |text: &str| text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
    let stack_labels: String =
        deferred.iter().map(|what| format!("{KNOWN_AT_APPLY}{}\n", one_line(what))).collect();
    let yaml = yaml::to_string(&object.into(), Dialect::Kubernetes, limits)?;
    Ok(Document {
        source: one_line(&source),
        text: stack_labels + yaml.strip_suffix('\n').unwrap_or(&yaml),
        kind: text(&object["kind"]).to_owned(),
    })
}
