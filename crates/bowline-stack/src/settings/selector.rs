//! Which nodes to run. The files, the variables and the flags each narrow what those before them select.

use std::iter;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Flags;
use super::{Given, Layer, Origin, SettingError, value};
use crate::files::paths;
use crate::problems::quoted_list;
use crate::{Filters, Node, Problems};

/// Which nodes to run: those that match any tag, path, name or range, in its clusters. The default selects all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    pub clusters: Vec<String>,
    pub tags: Vec<String>,
    /// Relative to the stack's root.
    pub from_paths: Vec<String>,
    pub releases: Vec<String>,
    /// Never starts with `-`, so git cannot take it for an option.
    pub git_range: Option<String>,
    /// They narrow what the rest of this selector matches.
    #[serde(skip_serializing_if = "Filters::is_empty")]
    pub filters: Filters,
    pub include_deps: bool,
    pub include_dependents: bool,
    pub git_include_deps: bool,
    pub git_include_dependents: bool,
    pub allow_missing_deps: bool,
    /// The selector that this one narrows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Self>>,
    /// Where each of its lists and its range was given, as notes for an error.
    #[serde(skip)]
    pub origins: Vec<String>,
    /// Whether it is for a command that may destroy something, so that no hint suggests another node.
    #[serde(skip)]
    pub is_destructive: bool,
}

impl Selector {
    /// This selector, and then those that it narrows.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |selector| selector.within.as_deref())
    }

    pub fn git_ranges(&self) -> impl Iterator<Item = &str> {
        self.chain().filter_map(|selector| selector.git_range.as_deref())
    }

    /// The same selection for a copy of the stack in another folder.
    pub fn relative_to(self, root: &Path) -> Self {
        let relative =
            |path: &String| paths::relative(root, &paths::join(root, path.as_ref())).display().to_string();
        Self {
            from_paths: self.from_paths.iter().map(relative).collect(),
            within: self.within.map(|within| Box::new(within.relative_to(root))),
            ..self
        }
    }

    /// Whether it has a tag, a path, a name or a range of its own.
    pub(crate) fn has_criteria(&self) -> bool {
        let Self { tags, from_paths, releases, git_range, .. } = self;
        !(tags.is_empty() && from_paths.is_empty() && releases.is_empty() && git_range.is_none())
    }

    /// Whether it selects every node of the clusters that take part.
    pub fn is_of_whole_clusters(&self) -> bool {
        self.chain().all(|it| !it.has_criteria() && it.filters.is_empty())
    }

    pub(crate) fn adds_needs(&self) -> bool {
        self.include_deps || self.git_include_deps
    }

    pub(crate) fn adds_dependents(&self) -> bool {
        self.include_dependents || self.git_include_dependents
    }

    /// Whether edges have a say in what is selected.
    pub fn expands(&self) -> bool {
        self.adds_needs() || self.adds_dependents()
    }

    pub(crate) fn covers_cluster(&self, name: &str) -> bool {
        self.chain().all(|it| it.clusters.is_empty() || it.clusters.iter().any(|cluster| cluster == name))
    }

    /// Whether the node's cluster takes part.
    pub fn covers_cluster_of(&self, node: &Node) -> bool {
        self.covers_cluster(&node.cluster.name)
    }

    /// Whether it selects a node that has left the files, in a cluster that takes part.
    ///
    /// Such a node has no folder and no file that could have changed, so only its tags and filters can match.
    pub fn covers_removed(&self, node: &Node, has_tag: impl Fn(&str) -> bool) -> bool {
        self.chain().all(|it| {
            (!it.has_criteria() || it.tags.iter().any(|tag| has_tag(tag)))
                && it.filters.let_removed_pass(node, &has_tag)
        })
    }
}

/// What one of the files, the variables and the flags says about the selection.
pub(super) struct Choice {
    clusters: Option<Given<Vec<String>>>,
    tags: Option<Given<Vec<String>>>,
    from_paths: Option<Given<Vec<String>>>,
    releases: Option<Given<Vec<String>>>,
    git_range: Option<Given<String>>,
    filters: Option<Given<Filters>>,
    adds_needs: bool,
    adds_dependents: bool,
}

impl Choice {
    /// Drops each variable whose own flag is given, as with any other setting.
    fn yield_to(&mut self, flags: &Self) {
        self.clusters.take_if(|_| flags.clusters.is_some());
        self.tags.take_if(|_| flags.tags.is_some());
        self.from_paths.take_if(|_| flags.from_paths.is_some());
        self.releases.take_if(|_| flags.releases.is_some());
        self.git_range.take_if(|_| flags.git_range.is_some());
        self.filters.take_if(|_| flags.filters.is_some());
    }

    /// One for each list or range that is given.
    fn origins(&self) -> Vec<String> {
        let describe = |origin: &Origin, values: &[String]| match origin {
            Origin::File { place, .. } => format!("{origin} is {} at {place}", quoted_list(values)),
            _ => format!("{origin} is {}", quoted_list(values)),
        };
        let lists = [&self.clusters, &self.tags, &self.from_paths, &self.releases].into_iter().flatten();
        let range = self.git_range.iter().map(|it| describe(&it.origin, std::slice::from_ref(&it.value)));
        let filters = self
            .filters
            .iter()
            .map(|it| describe(&it.origin, &Vec::from_iter(it.value.0.iter().map(ToString::to_string))));
        lists.map(|list| describe(&list.origin, &list.value)).chain(range).chain(filters).collect()
    }
}

impl Layer {
    /// Takes out the lists and the range that have been read, so that the next source does not replace them.
    pub(super) fn take_choice(&mut self) -> Choice {
        Choice {
            clusters: self.clusters.take(),
            tags: self.tags.take(),
            from_paths: self.from_paths.take(),
            releases: self.releases.take(),
            git_range: self.git_range.take(),
            filters: self.filters.take(),
            adds_needs: is_on(&self.include_deps) || is_on(&self.git_include_deps),
            adds_dependents: is_on(&self.include_dependents) || is_on(&self.git_include_dependents),
        }
    }

    pub(super) fn selector(
        &self,
        files: Choice,
        mut variables: Choice,
        flags: Choice,
        problems: &mut Problems,
    ) -> Selector {
        variables.yield_to(&flags);
        let mut narrowest = None;
        for choice in [&files, &variables, &flags] {
            let origins = choice.origins();
            if origins.is_empty() {
                continue;
            }
            narrowest = Some(Box::new(Selector {
                clusters: value(&choice.clusters).unwrap_or_default(),
                tags: value(&choice.tags).unwrap_or_default(),
                from_paths: value(&choice.from_paths).unwrap_or_default(),
                releases: value(&choice.releases).unwrap_or_default(),
                git_range: value(&choice.git_range),
                filters: value(&choice.filters).unwrap_or_default(),
                // A later source may have switched an expansion off.
                include_deps: choice.adds_needs && flags.adds_needs,
                include_dependents: choice.adds_dependents && flags.adds_dependents,
                within: narrowest,
                origins,
                ..Selector::default()
            }));
        }
        let selector = Selector {
            include_deps: is_on(&self.include_deps),
            include_dependents: is_on(&self.include_dependents),
            git_include_deps: is_on(&self.git_include_deps),
            git_include_dependents: is_on(&self.git_include_dependents),
            allow_missing_deps: is_on(&self.allow_missing_deps),
            ..*narrowest.unwrap_or_default()
        };
        for given in [&self.git_include_deps, &self.git_include_dependents].into_iter().flatten() {
            if given.value && selector.git_ranges().next().is_none() {
                problems.error(SettingError::NoGitRange(given.origin.clone()));
            }
        }
        selector
    }
}

/// An unset shell variable gives a flag an empty value, which must not come to mean every node.
pub(super) fn refuse_empty_flags(flags: &Flags, problems: &mut Problems) {
    let is_blank = |text: &String| text.split(',').all(|entry| entry.trim().is_empty());
    let are_blank = |list: &Option<Vec<String>>| {
        list.as_ref().is_some_and(|it| !it.is_empty() && it.iter().all(is_blank))
    };
    for (flag, is_empty) in [
        ("--cluster", are_blank(&flags.clusters)),
        ("--tag", are_blank(&flags.tags)),
        ("--from-path", are_blank(&flags.from_paths)),
        ("--release", are_blank(&flags.releases)),
        ("--git-range", flags.git_range.as_ref().is_some_and(is_blank)),
    ] {
        if is_empty {
            problems.error(SettingError::SelectsAll(flag));
        }
    }
}

fn is_on(switch: &Option<Given<bool>>) -> bool {
    value(switch).unwrap_or(false)
}
