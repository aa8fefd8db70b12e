//! The nulls in a chart's `values.yaml` that are meant to remove a subchart's default. Helm 3 obeys them all. Helm 4
//! ignores them, unless the user happens to give that subchart a value too.

use std::collections::BTreeSet;

use bowline_core::{Diagnostic, ErrorCode, Location};
use bowline_template::{Map, Value};
use serde_json::Value as Json;

use crate::chart::Chart;
use crate::coalesce::{GLOBAL, NullRules};
use crate::render::coalesced;
use crate::resolve::{Node, resolve};
use crate::values::Values;

type Path<'a> = Vec<&'a str>;

impl Chart {
    /// A warning for each such null whose default stays in force with these values.
    pub fn ignored_nulls(&self, values: &Values) -> Result<Vec<Diagnostic>, Diagnostic> {
        if self.subcharts.is_empty() {
            return Ok(Vec::new());
        }
        let top = resolve(self, values, &mut BTreeSet::new())?;
        let mut suspects = Vec::new();
        collect_suspects(&top, &Path::new(), &[(0, values)], &mut suspects)?;
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let outcome = coalesced(&top, values, NullRules::Helm4, &self.limits, &mut BTreeSet::new())?;
        Ok(suspects.iter().filter(|suspect| suspect.is_ignored(&outcome)).map(Suspect::warning).collect())
    }
}

/// A null that covers a subchart's default, at a key that nothing above it sets.
struct Suspect<'a> {
    chart: &'a Chart,
    /// As that chart writes it.
    key: Path<'a>,
    /// Where the subchart's value is among those of the release.
    target: Path<'a>,
}

impl Suspect<'_> {
    fn is_ignored(&self, outcome: &Map) -> bool {
        let found =
            self.target.iter().try_fold(Value::Map(outcome.clone()), |value, key| value.as_map()?.get(*key));
        found.is_some_and(|value| !value.is_nil())
    }

    fn warning(&self) -> Diagnostic {
        let (key, target) = (self.key.join("."), self.target.join("."));
        Diagnostic::coded(
            ErrorCode::InvalidValues,
            format!("the null at `{key}` does not remove the subchart's default"),
        )
        .with_location(Location::file(self.chart.path_of("values.yaml")))
        .with_cause("Helm 3 obeys it, but Helm 4 and bowline do not")
        .with_hint(format!("to remove the default, set `{target}` to null in the release's own values"))
    }
}

/// `prefix` leads to the node's values. `above` are the values that win over its own, each with the length of its prefix.
fn collect_suspects<'a>(
    node: &'a Node<'a>,
    prefix: &Path<'a>,
    above: &[(usize, &'a Values)],
    found: &mut Vec<Suspect<'a>>,
) -> Result<(), Diagnostic> {
    if node.children.is_empty() {
        return Ok(());
    }
    let own = node.chart.default_values()?;
    let layers = [above, &[(prefix.len(), own)]].concat();
    let is_set = |path: &[&str]| layers.iter().any(|&(depth, values)| sets(values, &path[depth..]));
    let is_inherited = |key: &[&str]| key[0] == GLOBAL && layers.iter().any(|(_, values)| sets(values, key));
    for child in &node.children {
        for section in [child.name, GLOBAL] {
            let mut keys = Vec::new();
            if let Some(Json::Object(values)) = own.get(section) {
                collect_nulls(values, &mut vec![section], &mut keys);
            }
            for key in keys {
                let within = if section == GLOBAL { &key[..] } else { &key[1..] };
                let target = [prefix, &[child.name][..], within].concat();
                if has_default(child, within)? && !is_set(&target) && !is_inherited(within) {
                    found.push(Suspect { chart: node.chart, key, target });
                }
            }
        }
        collect_suspects(child, &[prefix, &[child.name][..]].concat(), &layers, found)?;
    }
    Ok(())
}

fn collect_nulls<'a>(values: &'a Values, path: &mut Path<'a>, found: &mut Vec<Path<'a>>) {
    for (key, value) in values {
        path.push(key);
        match value {
            Json::Null => found.push(path.clone()),
            Json::Object(inner) => collect_nulls(inner, path, found),
            _ => {}
        }
        path.pop();
    }
}

fn sets(values: &Values, path: &[&str]) -> bool {
    let Some((first, rest)) = path.split_first() else { return false };
    values.get(*first).is_some_and(|value| !rest.iter().fold(value, |value, key| &value[key]).is_null())
}

/// Whether the chart, or the subchart of it that the path leads into, has a value there.
fn has_default(node: &Node, path: &[&str]) -> Result<bool, Diagnostic> {
    if sets(node.chart.default_values()?, path) {
        return Ok(true);
    }
    let inner = path
        .split_first()
        .and_then(|(first, rest)| Some((node.children.iter().find(|it| it.name == *first)?, rest)));
    inner.map_or(Ok(false), |(child, rest)| has_default(child, rest))
}
