//! Which nodes a set of changed files touches.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bowline_core::NodeId;

use crate::files::STACK_FILE;
use crate::{Composition, Manifests, NodeKind, Plan, ValuesSource};

/// What the selector's git range comes to. Paths are absolute, and spelt as the stack's root is.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// With both sides of each rename.
    pub files: Vec<PathBuf>,
    /// For the nodes whose chart is on disk.
    pub charts: HashMap<NodeId, LocalChart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LocalChart {
    Folder(PathBuf),
    Archive(PathBuf),
}

type NodesByFolder<'a> = HashMap<&'a Path, BTreeSet<usize>>;

/// The folders that each node has a stake in.
#[derive(Default)]
pub(super) struct Ownership<'a> {
    /// A node's own folder, its source, and the folders of its values files.
    owners: NodesByFolder<'a>,
    /// By the folder of a chart, the path of manifests, or the file of a definition.
    source_users: NodesByFolder<'a>,
    /// The nodes declared in or below each folder of the stack.
    declared_below: NodesByFolder<'a>,
}

impl<'a> Ownership<'a> {
    pub fn new(plan: &'a Plan, charts: &'a HashMap<NodeId, LocalChart>) -> Self {
        let mut ownership = Self::default();
        for (index, node) in plan.nodes().iter().enumerate() {
            let enter = |map: &mut NodesByFolder<'a>, folder: &'a Path| {
                map.entry(folder).or_default().insert(index);
            };
            let mut owned = vec![node.dir.as_path()];
            let sources = match &node.kind {
                NodeKind::Manifests(Manifests { path, .. }) => vec![path],
                NodeKind::Composition(Composition { definition, uses, .. }) => {
                    [definition].into_iter().chain(uses).collect()
                }
                NodeKind::Release(_) => Vec::new(),
            };
            for path in sources.into_iter().filter_map(|source| source.local.as_deref()) {
                owned.push(path);
                enter(&mut ownership.source_users, path);
            }
            let values = node.release().into_iter().flat_map(|release| &release.values);
            owned.extend(values.filter_map(|values| match &values.source {
                ValuesSource::Path(file) => file.parent(),
                ValuesSource::Url(_) => None,
            }));
            match charts.get(&node.id) {
                Some(LocalChart::Folder(folder)) => {
                    owned.push(folder);
                    enter(&mut ownership.source_users, folder);
                }
                Some(LocalChart::Archive(file)) => owned.extend(file.parent()),
                None => {}
            }
            owned.into_iter().for_each(|folder| enter(&mut ownership.owners, folder));
            let above = node.dir.ancestors().take_while(|folder| folder.starts_with(&plan.stack().root));
            above.for_each(|folder| enter(&mut ownership.declared_below, folder));
        }
        ownership
    }

    pub fn touched_by(&self, file: &Path) -> BTreeSet<usize> {
        let folders = || file.ancestors();
        let nearest = match file.ends_with(STACK_FILE) {
            true => file.parent().and_then(|folder| self.declared_below.get(folder)),
            false => folders().find_map(|folder| self.owners.get(folder)),
        };
        // A source changes with any file in it, even where a folder nearer to the file has other owners.
        let through_sources = folders().filter_map(|folder| self.source_users.get(folder));
        nearest.into_iter().chain(through_sources).flatten().copied().collect()
    }
}
