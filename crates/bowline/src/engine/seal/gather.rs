//! Collecting all that a plan reads, under names that do not depend on where the stack lies.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_chart::Chart;
use bowline_core::{Diagnostic, ErrorCode, NodeId};
use bowline_run::{chart_request, manifests_request};
use bowline_seal::{ChartFiles, Inputs, Purpose};
use bowline_source::{redact, without_dependency_logins};
use bowline_stack::{Flags, Node, Plan, Problems, Request, Source, paths};
use futures::future::try_join_all;

use super::{Snapshot, credentials, hook_files};
use crate::engine::Stack;
use crate::engine::helmfile::Transcript;
use crate::engine::stack::Declared;

/// A stack root that does not exist on disk. Read from there, a path that was written as relative lies under
/// [`VIRTUAL_PREFIX`] and one that was written as absolute does not, and no folder of this machine gets into a name.
pub(super) struct VirtualRoot(PathBuf);

const VIRTUAL_PREFIX: &str = "/(sealed)";

impl VirtualRoot {
    fn new() -> Self {
        Self(Path::new(VIRTUAL_PREFIX).join("(above)/".repeat(64)).components().collect())
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// The way from the root, unless the path was written as absolute.
    pub(super) fn way_to(&self, path: &Path) -> Option<String> {
        path.starts_with(VIRTUAL_PREFIX).then(|| paths::relative(&self.0, path).display().to_string())
    }

    fn name_of(&self, reference: &str) -> String {
        self.way_to(reference.as_ref()).unwrap_or_else(|| redact(reference))
    }
}

/// Also gives the version of each release's chart.
pub(super) async fn inputs(
    stack: &Stack,
    plan: &Plan,
) -> Result<(Inputs, HashMap<NodeId, String>), Problems> {
    let (context, virtual_root) = (stack.context(), VirtualRoot::new());
    let snapshot = credentials::remove(&Snapshot::of(stack)?, stack.declared(), &context.limits);
    let info = plan.stack();
    let Declared { files, snapshot, .. } = snapshot.load(
        (info.name_is_explicit.then_some(&info.name), info.profile.as_deref()),
        &stack.options,
        &Request {
            root: virtual_root.path(),
            shown_root: Path::new(""),
            command: stack.command,
            flags: &Flags { overrides: plan.stack().overrides.clone(), ..Flags::default() },
            variables: &|_| None,
            limits: context.limits,
        },
    )?;
    let portable = files.plan;
    let mut gathering = Gathering { stack, virtual_root: &virtual_root, inputs: Inputs::default() };
    if let Some(transcript) = Transcript::unpack(&snapshot.0)? {
        transcript.ways().for_each(|way| gathering.inputs.reach(way));
    }
    for (path, bytes) in snapshot.0 {
        gathering.inputs.add_stack_file(&path.to_string_lossy(), bytes)?;
    }
    let versions = gathering.charts(plan).await?;
    let producers =
        BTreeSet::from_iter(stack.declared().producers(plan.nodes()).into_iter().map(|node| &node.id));
    for (node, portable_node) in stack.declared().nodes().iter().zip(portable.nodes()) {
        if plan.position(&node.id).is_some() {
            let named = |error: Diagnostic| error.context(format!("cannot seal `{}`", node.id));
            gathering
                .files(node, portable_node)
                .await
                .map_err(|error| named(error).or_location(&node.place.location()))?;
        } else if producers.contains(&node.id) && node.release().is_some() || node.composition().is_some() {
            // A run looks at these to mask their secrets and to find definitions, and can do without.
            gathering.files(node, portable_node).await.ok();
        }
    }
    let mut inputs = gathering.inputs;
    for (url, bytes) in context.sources.schemas() {
        inputs.add_schema(&url, &bytes)?;
    }
    let selected = portable.nodes().iter().filter(|node| plan.position(&node.id).is_some());
    hook_files::gather(stack, &virtual_root, portable.stack(), selected, &mut inputs)?;
    // Providers that cannot be read have given no secret, and the job that applies may have others.
    credentials::refuse_stray(&inputs, &context.secrets.files().await.unwrap_or_default())?;
    Ok((inputs, versions))
}

/// Whether the node's chart and files can be had.
pub(super) async fn is_readable(stack: &Stack, node: &Node) -> bool {
    let mut trial = Gathering { stack, virtual_root: &VirtualRoot::new(), inputs: Inputs::default() };
    let has_chart = match node.release() {
        Some(release) => stack.context().sources.chart(&chart_request(release)).await.is_ok(),
        None => true,
    };
    has_chart && trial.files(node, node).await.is_ok()
}

struct Gathering<'a> {
    stack: &'a Stack,
    virtual_root: &'a VirtualRoot,
    inputs: Inputs,
}

impl Gathering<'_> {
    async fn charts(&mut self, plan: &Plan) -> Result<HashMap<NodeId, String>, Diagnostic> {
        let sources = &self.stack.context().sources;
        let releases = plan.nodes().iter().filter_map(|node| Some((&node.id, node.release()?)));
        let loads: Vec<_> = releases
            .map(|(id, release)| async move {
                let loaded = sources.chart(&chart_request(release)).await;
                loaded
                    .map(|loaded| (id, loaded))
                    .map_err(|error| error.or_location(&release.chart.place.location()))
            })
            .collect();
        let (mut users, mut versions) = (HashMap::<_, (Arc<Chart>, Vec<&NodeId>)>::new(), HashMap::new());
        for (id, loaded) in try_join_all(loads).await? {
            versions.insert(id.clone(), loaded.version);
            users.entry(Arc::as_ptr(&loaded.chart).addr()).or_insert((loaded.chart, Vec::new())).1.push(id);
        }
        for (chart, nodes) in users.values() {
            self.inputs.add_chart(nodes, &chart.metadata().name, &CleanChart::of(chart).files())?;
        }
        Ok(versions)
    }

    /// Adds all of the node's files, or none. `portable` is the same node as read from the virtual root.
    async fn files(&mut self, node: &Node, portable: &Node) -> Result<(), Diagnostic> {
        let context = self.stack.context();
        let mut files = Vec::new();
        for pair in node.sources().into_iter().zip(portable.sources()) {
            match pair {
                // Nodes share these, so they are gathered for all at once.
                (Source::Chart(_) | Source::Program(_), _) => {}
                // These are in the stack files.
                (Source::Inline(_) | Source::Set(_) | Source::Computed(_), _) => {}
                (Source::Values(values), Source::Values(portable)) => {
                    let bytes = context.sources.values(&values.source.to_string()).await?;
                    let name = self.virtual_root.name_of(&portable.source.to_string());
                    files.push((Purpose::Values, name, bytes));
                }
                (Source::Definitions(composition), _) if composition.runs_charts => {
                    let message = "a sealed plan cannot hold the charts of a node with `runCharts`";
                    let error = Diagnostic::coded(ErrorCode::NotSealed, message);
                    return Err(error.with_hint("make each a release of the stack, or leave them to Flux"));
                }
                (Source::Definitions(composition), Source::Definitions(portable)) => {
                    for (source, portable) in composition.files().zip(portable.files()) {
                        let name = portable.local.as_ref().and_then(|path| self.virtual_root.way_to(path));
                        let name = name.unwrap_or_else(|| redact(&portable.reference));
                        let text = context.library.text_of(context, source).await?;
                        files.push((Purpose::Definitions, name, text.into()));
                    }
                }
                (Source::Manifests(manifests), _) => {
                    let request = manifests_request(manifests);
                    let shown = request.shown_path();
                    for (mut name, bytes) in context.sources.manifests(&request).await? {
                        if let Some(shown) = &shown {
                            name = request.reference.clone() + name.strip_prefix(shown).unwrap_or_default();
                        }
                        files.push((Purpose::Manifests, name, bytes));
                    }
                }
                (Source::Values(_) | Source::Definitions(_), _) => {
                    return Err(Diagnostic::coded(
                        ErrorCode::NotSealed,
                        "its sources changed when the stack files were read again",
                    ));
                }
            }
        }
        for (purpose, name, bytes) in files {
            self.inputs.reach(&name);
            self.inputs.add(&node.id, purpose, &name, &bytes)?;
        }
        Ok(())
    }
}

/// The files of a chart, without the logins of its dependencies.
struct CleanChart<'a> {
    files: Vec<(&'a str, Cow<'a, [u8]>)>,
    subcharts: Vec<Self>,
}

impl<'a> CleanChart<'a> {
    fn of(chart: &'a Chart) -> Self {
        let clean =
            |name, bytes| without_dependency_logins(name, bytes).map_or(Cow::Borrowed(bytes), Cow::Owned);
        Self {
            files: chart.own_files().map(|(name, bytes)| (name, clean(name, bytes))).collect(),
            subcharts: chart.subcharts().iter().map(|subchart| Self::of(subchart)).collect(),
        }
    }

    fn files(&self) -> ChartFiles<'_> {
        ChartFiles {
            files: self.files.iter().map(|(name, bytes)| (*name, &**bytes)).collect(),
            subcharts: self.subcharts.iter().map(Self::files).collect(),
        }
    }
}
