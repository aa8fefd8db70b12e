//! Rendering the nodes of a stack, before anything is written.

use std::sync::Arc;

use bowline_compose::SchemaSet;
use bowline_stack::Node;

use crate::cluster::connect::Clusters;
use crate::context::Context;
use crate::context::faults::Errors;
use crate::kinds;
use crate::kinds::render::{NodeRender, RenderSetting};
use crate::run::select::for_each;

pub(crate) struct NodeRenderer<'a> {
    pub context: &'a Arc<Context>,
    /// `None` to work offline.
    pub clusters: Option<&'a Clusters>,
    pub reapply: bool,
    /// Whether the names of the objects may be printed, so that it matters which of them depend on a secret.
    pub shows_names: bool,
}

impl NodeRenderer<'_> {
    /// Those that are checked against the CRDs of the others come last.
    pub(crate) async fn render<'n>(
        &self,
        nodes: impl IntoIterator<Item = &'n Node>,
    ) -> Vec<(&'n Node, Result<NodeRender, Errors>)> {
        let (later, first): (Vec<&Node>, Vec<&Node>) =
            nodes.into_iter().partition(|node| kinds::of(node).needs_stack_crds());
        let mut setting = RenderSetting {
            context: self.context,
            clusters: self.clusters,
            reapply: self.reapply,
            shows_names: self.shows_names,
            stack_crds: SchemaSet::new(),
            collects_crds: !later.is_empty(),
        };
        let mut renders = for_each(first, |node| render_one(&setting, node)).await;
        for render in renders.iter_mut().filter_map(|(_, render)| render.as_mut().ok()) {
            render.crds.drain(..).for_each(|crd| setting.stack_crds.add_crd(&crd));
        }
        renders.extend(for_each(later, |node| render_one(&setting, node)).await);
        renders
    }
}

async fn render_one(setting: &RenderSetting<'_>, node: &Node) -> Result<NodeRender, Errors> {
    setting.context.library.check_references(setting.context, node).await?;
    kinds::of(node).render(setting).await
}
