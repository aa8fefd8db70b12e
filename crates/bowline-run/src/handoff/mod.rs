//! Handing a stack to Flux, so that its controllers take over what bowline has deployed and change none of it.
//!
//! Each node is loaded and checked against its cluster. One for which that cannot hold is suspended. Then the files
//! are written, and last the cluster is readied for the nodes that are not suspended.

mod chart_copy;
mod chart_source;
mod check;
mod content;
mod destination;
mod folder_chart;
mod gaps;
mod layout;
mod names;
mod order;
mod patches;
mod release;
mod rights;
mod transfer;
mod withheld;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::{Diagnostic, NodeId};
use bowline_stack::{Node, Plan, Problems, Stack};

use self::content::Content;
use self::destination::Destination;
pub use self::gaps::Gap;
use self::layout::Layout;
use self::names::Names;
pub use self::rights::{Rights, rights_of};
use crate::cluster::connect::{Access, Clusters};
use crate::context::Context;
use crate::context::faults::Faults;
use crate::node::outputs::{OutputCache, OutputResolver};
use crate::run::changes::files_of_references;
use crate::run::select::{Selected, for_each};

#[derive(Clone, Debug)]
pub struct FluxOptions {
    /// Where all of Flux's objects go.
    pub namespace: String,
    /// The GitRepository there that serves the repository in which the files will lie.
    pub source: String,
    pub interval: Duration,
    /// The folder of the files, which may hold an earlier hand-off.
    pub out: PathBuf,
    /// That repository's checkout, with links resolved. Charts inside it are used where they are.
    pub checkout: Option<PathBuf>,
    /// The way from the repository's root to the files; empty if they are at its root.
    pub folder: String,
    /// Whether the clusters are only read.
    pub is_dry_run: bool,
}

impl FluxOptions {
    /// The path of one of the files from the repository's root.
    fn in_repository(&self, file: &str) -> String {
        if self.folder.is_empty() { file.to_owned() } else { format!("{}/{file}", self.folder) }
    }
}

#[derive(Debug, Default)]
pub struct Handoff {
    /// By their paths from the folder.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The files inside those that are archives of charts.
    pub packed: BTreeMap<String, Vec<u8>>,
    /// The files that the stack's references read, of which no copy may be among these.
    pub referenced: BTreeSet<PathBuf>,
    /// For each cluster, the folder of its `kustomization.yaml`: empty, or ending in `/`.
    pub clusters: BTreeMap<String, String>,
    pub gaps: Vec<Gap>,
    pub suspended: Vec<NodeId>,
    /// The objects whose fields have moved to Flux's managers.
    pub transferred: usize,
}

/// No cluster is written to unless `write_files` succeeds.
pub async fn handoff_flux(
    context: &Arc<Context>,
    stack: &Stack,
    access: Access,
    options: &FluxOptions,
    write_files: impl FnOnce(&Handoff) -> Result<(), Diagnostic>,
) -> Result<Handoff, Problems> {
    let Selected { plan, outside, .. } = crate::inspect::offline::select(context, stack).await?;
    // Flux could not wait for a node that it is not given, deployed or not.
    if !outside.is_empty() {
        return Err(Problems {
            errors: outside.into_iter().map(|(_, error)| error).collect(),
            warnings: Vec::new(),
        });
    }
    let (clusters, known) = (Clusters::new(&stack.plan, access, context)?, OutputCache::default());
    let resolver = OutputResolver { context, clusters: &clusters, whole: &stack.plan, known: &known };
    let mut handoff = Handoff { gaps: gaps::of_stack(&plan), ..Handoff::default() };
    for node in stack.plan.nodes() {
        let files = files_of_references(context, node).await;
        handoff.referenced.extend(files.iter().map(|file| stack.plan.stack().root.join(file)));
    }
    let mut transfers = Vec::new();
    for (cluster, folder) in folders(&stack.plan) {
        let in_order = plan.order(bowline_core::event::Command::Apply).into_iter();
        let nodes = in_order.map(|node| &plan.nodes()[node]).filter(|node| node.id.cluster() == cluster);
        let nodes: Vec<&Node> = nodes.filter(|node| !node.apply.uninstalls).collect();
        let Some(first) = nodes.first() else { continue };
        let destination = Destination::survey(&resolver, options, first, folder.clone()).await?;
        let mut nodes = load(&resolver, &destination, nodes).await?;
        check::together(context, &destination, &mut nodes).await?;
        let preparations = Layout::new(context, &destination, &mut handoff).write(&nodes).await?;
        handoff.gaps.extend(destination.unchecked.clone());
        handoff.gaps.extend(rights::missing(&destination, &nodes).await);
        handoff.clusters.insert(cluster.to_owned(), folder);
        let transfer = transfer::Transfer { destination, nodes, preparations };
        transfer.refuse_stale_values(&context.limits).await?;
        transfers.push(transfer);
    }
    gaps::conclude(context, options, &mut handoff).await;
    write_files(&handoff)?;
    for transfer in transfers {
        transfer.carry_out(context, &mut handoff).await?;
    }
    Ok(handoff)
}

/// The folder of each cluster. Whatever is selected, a cluster's files go to the same place.
fn folders(whole: &Plan) -> Vec<(&str, String)> {
    let all: BTreeSet<&str> = whole.nodes().iter().map(|node| node.id.cluster()).collect();
    let mut names = Names::default();
    let mut folder_of = |cluster| if all.len() == 1 { String::new() } else { names.claim(cluster) + "/" };
    all.iter().map(|&cluster| (cluster, folder_of(cluster))).collect()
}

async fn load<'n>(
    resolver: &OutputResolver<'_>,
    destination: &Destination<'_>,
    nodes: Vec<&'n Node>,
) -> Result<Vec<(&'n Node, Content)>, Problems> {
    let (mut faults, mut loaded) = (Faults::default(), Vec::new());
    for (node, content) in for_each(nodes, |node| Content::load(resolver, destination, node)).await {
        loaded.extend(faults.keep(&node.id, content).map(|content| (node, content)));
    }
    faults.check().map(|()| loaded)
}
