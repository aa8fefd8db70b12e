//! What the git ranges of a selector come to: the files that changed, and the files that each node reads.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, NodeId};
use bowline_source::{
    Follower, LOCKFILE, changed_files, files_named_in, may_hold_reference, repository_root,
};
use bowline_stack::{Call, Changes, Mention, Node, Plan, Source, Stack};

use crate::context::Context;
use crate::context::mask::strings_in;
use crate::kinds::chart::inputs::chart_request;

pub(crate) async fn changes(context: &Context, stack: &Stack) -> Result<Changes, Diagnostic> {
    let plan = &stack.plan;
    let root = &plan.stack().root;
    let mut changes = Changes::default();
    for range in stack.settings.selector.git_ranges() {
        changes.files.insert(range.to_owned(), changed_files(root, range, &context.environment).await?);
    }
    if changes.files.values().all(Vec::is_empty) {
        return Ok(changes);
    }
    let lockfile = root.join(LOCKFILE);
    let mut follower = Follower::new(repository_root(root, &context.environment).await?, context.limits);
    let pins = follower.follow(vec![lockfile.clone()]).paths;
    let of_run_hooks = plan.stack().calls().iter().flat_map(|call| paths_of(call, root)).collect();
    let of_run_hooks = follower.follow(of_run_hooks).paths;
    for node in plan.nodes() {
        let mut named = Named::by(node, root);
        named.paths.extend(files_of_references(context, node).await.iter().map(|file| root.join(file)));
        let mut reach = follower.follow(named.paths);
        if named.is_remote || reach.is_pinned {
            reach.paths.extend(pins.iter().cloned());
        }
        reach.paths.extend(of_run_hooks.iter().cloned());
        changes.reads.insert(node.id.clone(), reach.paths.into_iter().collect());
        changes.chart_folders.extend(chart_folder(node).map(|folder| (node.id.clone(), folder)));
    }
    changes.lockfile = Some(lockfile);
    add_nested_definitions(context, plan, &mut follower, &mut changes).await;
    add_secret_files(context, plan, &mut follower, &mut changes).await;
    Ok(changes)
}

/// What the stack files themselves name for one node.
#[derive(Default)]
struct Named {
    paths: Vec<PathBuf>,
    /// Whether it has a source that the lockfile pins.
    is_remote: bool,
}

impl Named {
    fn by(node: &Node, root: &Path) -> Self {
        // These may be links.
        let folders = node.dir.ancestors().take_while(|folder| folder.starts_with(root));
        let stack_files =
            folders.map(|folder| folder.join("stack.yaml")).chain([node.dir.join("release.yaml")]);
        let mut named = Self {
            paths: stack_files.chain(node.parameters.files.iter().cloned()).collect(),
            is_remote: false,
        };
        for source in node.sources() {
            match source {
                Source::Chart(release) => {
                    let local = chart_request(release).local_path();
                    named.is_remote |= local.is_none();
                    // A folder that has been deleted reads like `repository/name`.
                    named
                        .paths
                        .push(local.unwrap_or_else(|| release.chart.base.join(&release.chart.reference)));
                }
                Source::Values(values) => named.add(values.source.local()),
                Source::Manifests(manifests) => named.add(manifests.path.file()),
                Source::Definitions(composition) => {
                    for definition in composition.files() {
                        match definition.call() {
                            Some(call) => named.paths.extend(paths_of(&call, root)),
                            None => named.add(definition.file()),
                        }
                    }
                }
                Source::Program(call) => named.paths.extend(paths_of(&call, root)),
                Source::Inline(_) | Source::Set(_) | Source::Computed(_) => {}
            }
        }
        named
    }

    fn add(&mut self, local: Option<&Path>) {
        match local {
            Some(path) => self.paths.push(path.to_owned()),
            None => self.is_remote = true,
        }
    }
}

/// The paths that a program is given. As in a sealed plan, the whole stack counts only under `files`.
pub(crate) fn paths_of(call: &Call<'_>, root: &Path) -> Vec<PathBuf> {
    let is_read = |(path, mention): &(PathBuf, Mention)| match mention {
        Mention::Listed => true,
        Mention::Certain | Mention::Likely => !root.starts_with(path),
        Mention::Possible => !path.is_dir(),
    };
    call.paths(|_| false).into_iter().filter(is_read).map(|(path, _)| path).collect()
}

fn chart_folder(node: &Node) -> Option<PathBuf> {
    let path = chart_request(node.release()?).local_path()?.canonicalize().ok()?;
    if path.is_dir() { Some(path) } else { path.parent().map(Path::to_owned) }
}

/// A composition also reads the definitions of other nodes whose kinds it uses.
///
/// Only loading shows which those are, so that is done only once a definition has changed. One that does not
/// load is passed over: its own node is selected, and reports it.
async fn add_nested_definitions(
    context: &Context,
    plan: &Plan,
    follower: &mut Follower,
    changes: &mut Changes,
) {
    let root = &plan.stack().root;
    let compositions: Vec<(&NodeId, _)> =
        plan.nodes().iter().filter_map(|node| Some((&node.id, node.composition()?))).collect();
    let mut changed_by_text = HashMap::new();
    for definition in compositions.iter().flat_map(|(_, composition)| composition.files()) {
        let named = match definition.call() {
            Some(call) => paths_of(&call, root),
            None => vec![definition.file().map_or_else(|| root.join(LOCKFILE), Path::to_owned)],
        };
        let paths = follower.follow(named).paths;
        if changes.touch(&paths)
            && let Ok(text) = context.library.text_of(context, definition).await
        {
            changed_by_text.insert(text, paths);
        }
    }
    if changed_by_text.is_empty() {
        return;
    }
    for (id, composition) in compositions {
        let used = context.library.definitions_for(context, composition).await.unwrap_or_default();
        let paths = used.iter().filter_map(|(file, _)| changed_by_text.get(&file.text)).flatten();
        changes.reads.entry(id.clone()).or_default().extend(paths.cloned());
    }
}

/// A node that refers to a secret reads the providers' configuration and files.
async fn add_secret_files(context: &Context, plan: &Plan, follower: &mut Follower, changes: &mut Changes) {
    // A configuration that cannot be read fails each node that needs it, once that node is selected.
    let files = context.secrets.files().await.unwrap_or_default();
    let configuration = context.secrets.config_files();
    let named = files.into_iter().chain(configuration).filter_map(|path| std::path::absolute(path).ok());
    let paths = follower.follow(named.collect()).paths;
    if !changes.touch(&paths) {
        return;
    }
    for node in plan.nodes() {
        if may_refer_to_secrets(context, node).await {
            changes.reads.entry(node.id.clone()).or_default().extend(paths.iter().cloned());
        }
    }
}

/// The files that the node's `ref+file://` and `ref+sops://` references read. A file that was fetched has none.
pub(crate) async fn files_of_references(context: &Context, node: &Node) -> Vec<String> {
    let mut files = Vec::new();
    for source in node.sources() {
        let values = match source {
            Source::Inline(values) => values.partial().values.into(),
            Source::Set(pair) => pair.value.as_str().into(),
            Source::Values(file) if file.source.local().is_some() => {
                let bytes = context.sources.values(&file.source.to_string()).await.unwrap_or_default();
                if !may_hold_reference(&String::from_utf8_lossy(&bytes)) {
                    continue;
                }
                bowline_chart::values::read(&bytes, "", &context.limits).unwrap_or_default().into()
            }
            Source::Values(_)
            | Source::Computed(_)
            | Source::Chart(_)
            | Source::Manifests(_)
            | Source::Definitions(_)
            | Source::Program(_) => continue,
        };
        files.extend(strings_in(&values).flat_map(files_named_in).map(str::to_owned));
    }
    files
}

async fn may_refer_to_secrets(context: &Context, node: &Node) -> bool {
    for source in node.sources() {
        let written = match source {
            Source::Inline(values) => serde_json::Value::from(values.partial().values).to_string(),
            Source::Set(pair) => pair.value.clone(),
            Source::Values(file) => {
                let Ok(bytes) = context.sources.values(&file.source.to_string()).await else { return true };
                let Ok(text) = bowline_core::text::decode(&bytes) else { return true };
                text.into_owned()
            }
            Source::Chart(_)
            | Source::Computed(_)
            | Source::Manifests(_)
            | Source::Definitions(_)
            | Source::Program(_) => continue,
        };
        if may_hold_reference(&written) {
            return true;
        }
    }
    false
}
