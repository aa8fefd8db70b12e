//! Which subcharts take part in a release, under what names, and with what defaults.

use std::collections::{BTreeSet, HashSet};

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, LimitExceeded, Location};
use bowline_template::{Map, Value};
use serde_json::{Value as Json, json};

use crate::chart::Chart;
use crate::coalesce::{Coalescer, GLOBAL, Nulls, value_at};
use crate::metadata::{Dependency, Metadata};
use crate::values::Values;

const TAGS: &str = "tags";

#[derive(Debug, thiserror::Error)]
#[error("Chart.yaml declares dependencies that are missing from charts/: {}", names.join(", "))]
struct MissingDependencies {
    file: String,
    names: Vec<String>,
}

impl Diagnose for MissingDependencies {
    fn code(&self) -> ErrorCode {
        ErrorCode::ChartDependencies
    }

    fn location(&self) -> Option<Location> {
        Some(Location::file(&self.file))
    }
}

/// One use of a chart in a release. A chart with two aliases is two nodes.
pub(crate) struct Node<'c> {
    pub chart: &'c Chart,
    pub name: &'c str,
    /// The declarations still in force, as Helm rewrites them and shows them to templates.
    pub dependencies: Vec<Dependency>,
    pub children: Vec<Node<'c>>,
    pub defaults: Defaults,
}

pub(crate) enum Defaults {
    Own,
    /// The chart's own, with those of its subcharts and its imports.
    Folded(Map),
    /// The chart is known to be disabled, so its values need not be parsed.
    Unread,
}

/// The tree of enabled charts for these values. What Helm would warn of is added to `warnings`.
pub(crate) fn resolve<'c>(
    chart: &'c Chart,
    values: &Values,
    warnings: &mut BTreeSet<String>,
) -> Result<Node<'c>, Diagnostic> {
    let names: Vec<String> = chart.missing_dependencies().map(|missing| missing.name.clone()).collect();
    if !names.is_empty() {
        return Err(MissingDependencies { file: chart.path_of("Chart.yaml"), names }.into());
    }
    let mut keys = HashSet::from([GLOBAL, TAGS]);
    deciding_keys(chart, &mut keys);
    let mut resolver =
        Resolver { coalescer: Coalescer::restricted(&chart.limits, &keys), nodes: 0, warnings };
    let mut root = resolver.node(chart, &chart.metadata.name)?;
    let values = resolver.coalescer.convert(values)?;
    resolver.enable(&mut root, &values, "")?;
    // Aliases within aliases multiply a chart's content.
    chart.limits.check(Limit::RenderBytes, root.walk().iter().map(|(_, node)| node.chart.size()).sum())?;
    let mut coalescer = Coalescer::new(&chart.limits);
    root.fold_defaults(&mut coalescer)?;
    warnings.append(&mut coalescer.warnings);
    Ok(root)
}

/// Collects every key that a tag or a condition can read.
fn deciding_keys<'c>(chart: &'c Chart, keys: &mut HashSet<&'c str>) {
    keys.insert(&chart.metadata.name);
    for dependency in &chart.metadata.dependencies {
        keys.insert(dependency.local_name());
        keys.extend(dependency.tags.iter().map(String::as_str));
        keys.extend(conditions(dependency).flat_map(|path| path.split('.')));
    }
    chart.subcharts.iter().for_each(|subchart| deciding_keys(subchart, keys));
}

fn conditions(dependency: &Dependency) -> impl Iterator<Item = &str> {
    dependency.condition.trim().split(',').filter(|path| !path.is_empty())
}

struct Resolver<'a> {
    coalescer: Coalescer<'a>,
    nodes: usize,
    warnings: &'a mut BTreeSet<String>,
}

impl Resolver<'_> {
    /// A chart with all that lies under its `charts/`.
    fn node<'c>(&mut self, chart: &'c Chart, name: &'c str) -> Result<Node<'c>, LimitExceeded> {
        chart.limits.check(Limit::Subcharts, self.nodes)?;
        self.nodes += 1;
        let children = chart.subcharts.iter().map(|subchart| self.node(subchart, &subchart.metadata.name));
        let children = children.collect::<Result<_, _>>()?;
        Ok(Node {
            chart,
            name,
            dependencies: chart.metadata.dependencies.clone(),
            children,
            defaults: Defaults::Own,
        })
    }

    /// Applies aliases, tags and conditions. `values` are the top chart's, and `prefix` leads to this one's.
    fn enable(&mut self, node: &mut Node, values: &Map, prefix: &str) -> Result<(), Diagnostic> {
        if !node.chart.lists_dependencies {
            return Ok(());
        }
        self.apply_aliases(node)?;
        if prefix.is_empty() && !has_global_condition(node.chart) {
            self.skip_plainly_disabled(node, values)?;
        }
        let values = self.coalescer.copy(values)?;
        self.coalescer.coalesce(node, &values, Nulls::Delete)?;
        for dependency in &mut node.dependencies {
            dependency.enabled = self.is_enabled(dependency, &values, prefix);
        }
        let disabled: HashSet<String> =
            node.dependencies.extract_if(.., |dependency| !dependency.enabled).map(|off| off.name).collect();
        node.children.retain(|child| !disabled.contains(child.name));
        node.children
            .iter_mut()
            .try_for_each(|child| self.enable(child, &values, &format!("{prefix}{}.", child.name)))
    }

    fn apply_aliases(&mut self, node: &mut Node) -> Result<(), LimitExceeded> {
        let Chart { metadata, subcharts, .. } = node.chart;
        let is_declared =
            |chart: &Metadata| metadata.dependencies.iter().any(|declared| declared.accepts(chart));
        node.children.retain(|child| !is_declared(&child.chart.metadata));
        for (declared, rewritten) in metadata.dependencies.iter().zip(&mut node.dependencies) {
            if let Some(chart) = subcharts.iter().find(|chart| declared.accepts(&chart.metadata)) {
                node.children.push(self.node(chart, declared.local_name())?);
            }
            declared.local_name().clone_into(&mut rewritten.name);
        }
        Ok(())
    }

    /// Finds the subcharts that the parent or the user turns off, and whose defaults no other condition reads.
    fn skip_plainly_disabled(&mut self, node: &mut Node, values: &Map) -> Result<(), Diagnostic> {
        let values = self.coalescer.copy(values)?;
        self.coalescer.own_defaults(node, &values)?;
        let is_off = |dependency: &&Dependency| {
            let first = conditions(dependency).next();
            matches!(first.and_then(|path| value_at(&values, path)), Some(Value::Bool(false)))
        };
        let (off, undecided): (Vec<_>, Vec<_>) = node.dependencies.iter().partition(is_off);
        let read: HashSet<&str> =
            undecided.into_iter().flat_map(conditions).filter_map(|path| path.split('.').next()).collect();
        for child in &mut node.children {
            if !read.contains(child.name) && off.iter().any(|off| off.name == child.name) {
                child.defaults = Defaults::Unread;
                child.children.clear();
            }
        }
        Ok(())
    }

    fn is_enabled(&mut self, dependency: &Dependency, values: &Map, prefix: &str) -> bool {
        let mut switch = |value: Option<Value>, path: &str| match value? {
            Value::Bool(on) => Some(on),
            Value::Map(_) => None,
            _ => {
                let chart = &dependency.name;
                self.warnings
                    .insert(format!("`{path}` is not true or false, so it does not switch `{chart}`"));
                None
            }
        };
        let tags = values.get(TAGS);
        let tag = |name: &String| switch(tags.as_ref()?.as_map()?.get(name), &format!("{TAGS}.{name}"));
        let by_tags = dependency.tags.iter().filter_map(tag).max();
        let mut paths = conditions(dependency).map(|path| format!("{prefix}{path}"));
        paths.find_map(|path| switch(value_at(values, &path), &path)).or(by_tags).unwrap_or(true)
    }
}

/// Whether any condition reads `global`, into which the defaults of every subchart can spill.
fn has_global_condition(chart: &Chart) -> bool {
    chart.metadata.dependencies.iter().any(|dependency| dependency.condition.contains(GLOBAL))
        || chart.subcharts.iter().any(|subchart| has_global_condition(subchart))
}

impl<'c> Node<'c> {
    /// The metadata as templates and the release record see it.
    pub fn metadata(&self) -> Metadata {
        Metadata {
            name: self.name.into(),
            dependencies: self.dependencies.clone(),
            ..self.chart.metadata.clone()
        }
    }

    /// This node and all below it, parents first, each with its path such as `top/charts/sub`.
    pub fn walk(&self) -> Vec<(String, &Self)> {
        let mut found = Vec::new();
        let mut pending = vec![(self.name.to_owned(), self)];
        while let Some((path, node)) = pending.pop() {
            pending.extend(
                node.children.iter().rev().map(|child| (format!("{path}/charts/{}", child.name), child)),
            );
            found.push((path, node));
        }
        found
    }

    /// Gives each chart that declares dependencies their defaults and what it imports, deepest first.
    fn fold_defaults(&mut self, coalescer: &mut Coalescer) -> Result<(), Diagnostic> {
        self.children.iter_mut().try_for_each(|child| child.fold_defaults(coalescer))?;
        if self.dependencies.is_empty() {
            return Ok(());
        }
        let mut folded = Map::new();
        coalescer.coalesce(self, &folded, Nulls::Keep)?;
        let imported = Map::new();
        for dependency in &mut self.dependencies {
            let imports: Vec<Import> = dependency.import_values.iter().filter_map(Import::read).collect();
            dependency.import_values = imports.iter().map(Import::to_json).collect();
            for import in imports {
                let source = format!("{}.{}", dependency.name, import.child);
                match value_at(&folded, &source) {
                    Some(Value::Map(table)) => coalescer.fill(&imported, &import.place(table))?,
                    _ => drop(
                        coalescer.warnings.insert(format!("`{source}` is not a map, so it is not imported")),
                    ),
                }
            }
        }
        if !imported.is_empty() {
            folded = coalescer.copy(&folded)?;
            coalescer.fill(&folded, &imported)?;
        }
        self.defaults = Defaults::Folded(folded);
        Ok(())
    }
}

/// An entry of `import-values`: two dotted paths, of which the parent's may be `.`.
struct Import {
    child: String,
    parent: String,
}

impl Import {
    fn read(entry: &Json) -> Option<Self> {
        let path = |key| match &entry[key] {
            Json::String(path) => path.clone(),
            Json::Null => "<nil>".to_owned(),
            other => other.to_string(),
        };
        match entry {
            Json::String(export) => Some(Self { child: format!("exports.{export}"), parent: ".".to_owned() }),
            Json::Object(_) => Some(Self { child: path("child"), parent: path("parent") }),
            _ => None,
        }
    }

    fn to_json(&self) -> Json {
        json!({"child": self.child, "parent": self.parent})
    }

    /// The table at its place in the parent's values.
    fn place(&self, table: Map) -> Map {
        // Later imports to the same place write into the subchart's own table, unless that is empty.
        let table = if table.is_empty() { Map::new() } else { table };
        if self.parent == "." {
            return table;
        }
        self.parent.rsplit('.').fold(table, |inner, key| Map::from_iter([(key, inner)]))
    }
}
