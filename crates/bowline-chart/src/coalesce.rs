//! Laying a user's values over the defaults of a chart and its subcharts.
//!
//! This works on the template engine's maps, which are shared by reference. Helm's are too, and charts
//! see it: a map nested in `global` is one map for a parent and all its subcharts.

use std::collections::{BTreeSet, HashSet};

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, LimitExceeded, Limits};
use bowline_template::value::descend;
use bowline_template::{Map, Str, Value};
use serde_json::Value as Json;

use crate::resolve::{Defaults, Node};
use crate::values::Values;

pub(crate) const GLOBAL: &str = "global";

#[derive(Debug, thiserror::Error)]
#[error("the values under `{0}` go to the subchart of that name, so they must be a map")]
struct SubchartNotMap(String);

impl Diagnose for SubchartNotMap {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidValues
    }

    fn hint(&self) -> Option<String> {
        Some("remove the key; a subchart is turned off through its `condition` in Chart.yaml".to_owned())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// A null removes the default that it covers, and nulls among the defaults are dropped.
    Delete,
    /// As in Helm 3: a null removes the default that it covers, and nulls among the defaults stay.
    DeleteCovered,
    /// Nulls stay, to take effect in a later pass.
    Keep,
}

/// Whose treatment of the nulls among a chart's defaults a render follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NullRules {
    /// Templates see them.
    Helm3,
    /// They are dropped.
    #[default]
    Helm4,
}

/// The keys that lead to a value, for messages.
type Path = Vec<Str>;

fn dotted(path: &Path) -> String {
    path.iter().map(Str::to_text).collect::<Vec<_>>().join(".")
}

pub(crate) struct Coalescer<'a> {
    limits: &'a Limits,
    /// If given, all other keys are left out at every level.
    only: Option<&'a HashSet<&'a str>>,
    /// Aliases and imports can multiply values without nesting them deeply, so the entries are counted.
    visited: usize,
    pub warnings: BTreeSet<String>,
}

impl<'a> Coalescer<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, only: None, visited: 0, warnings: BTreeSet::new() }
    }

    /// One that is cheap because it sees these keys alone. No key affects another, so they come out the same.
    pub fn restricted(limits: &'a Limits, keys: &'a HashSet<&'a str>) -> Self {
        Self { only: Some(keys), ..Self::new(limits) }
    }

    /// Fills `values` with the defaults of the chart and of its subcharts.
    pub fn coalesce(&mut self, node: &Node, values: &Map, nulls: Nulls) -> Result<(), Diagnostic> {
        self.chart_and_subcharts(node, values, nulls, &mut Path::new())
    }

    /// Fills `values` with the chart's own defaults.
    pub fn own_defaults(&mut self, node: &Node, values: &Map) -> Result<(), Diagnostic> {
        self.chart(node, values, Nulls::Delete, &mut Path::new())
    }

    /// Adds to `values` what only `fallback` has, at any depth.
    pub fn fill(&mut self, values: &Map, fallback: &Map) -> Result<(), LimitExceeded> {
        self.tables(values, fallback, Nulls::Keep, &mut Path::new())
    }

    pub fn convert(&mut self, values: &Values) -> Result<Map, LimitExceeded> {
        self.visit(values.len())?;
        let only = self.only;
        let kept = values.iter().filter(|(key, _)| only.is_none_or(|keys| keys.contains(key.as_str())));
        kept.map(|(key, value)| Ok((key.as_str(), self.convert_value(value)?))).collect()
    }

    fn convert_value(&mut self, value: &Json) -> Result<Value, LimitExceeded> {
        match value {
            Json::Object(map) => self.convert(map).map(Value::Map),
            Json::Array(items) => {
                self.visit(items.len())?;
                items.iter().map(|item| self.convert_value(item)).collect::<Result<_, _>>().map(Value::List)
            }
            scalar => Ok(scalar.into()),
        }
    }

    /// A copy that shares no map with the original, nor one of its maps between two places.
    pub fn copy(&mut self, map: &Map) -> Result<Map, LimitExceeded> {
        self.copy_map(map, 0)
    }

    fn copy_map(&mut self, map: &Map, depth: usize) -> Result<Map, LimitExceeded> {
        self.visit(map.len())?;
        map.entries().iter().map(|(key, value)| Ok((key, self.copy_value(value, depth + 1)?))).collect()
    }

    fn copy_value(&mut self, value: &Value, depth: usize) -> Result<Value, LimitExceeded> {
        match value {
            Value::Map(map) => descend(self.limits, depth, || self.copy_map(map, depth).map(Value::Map)),
            Value::List(list) => descend(self.limits, depth, || {
                self.visit(list.len())?;
                list.iter()
                    .map(|item| self.copy_value(item, depth + 1))
                    .collect::<Result<_, _>>()
                    .map(Value::List)
            }),
            scalar => Ok(scalar.clone()),
        }
    }

    fn visit(&mut self, entries: usize) -> Result<(), LimitExceeded> {
        self.visited += entries;
        self.limits.check(Limit::RenderItems, self.visited)
    }

    fn chart_and_subcharts(
        &mut self,
        node: &Node,
        values: &Map,
        nulls: Nulls,
        path: &mut Path,
    ) -> Result<(), Diagnostic> {
        self.chart(node, values, nulls, path)?;
        for child in &node.children {
            path.push(child.name.into());
            let Value::Map(section) = values.get(child.name).unwrap_or_else(|| Map::new().into()) else {
                return Err(SubchartNotMap(dotted(path)).into());
            };
            values.insert(child.name, section.clone());
            self.pass_globals(values, &section, path)?;
            self.chart_and_subcharts(child, &section, nulls, path)?;
            path.pop();
        }
        Ok(())
    }

    fn chart(&mut self, node: &Node, values: &Map, nulls: Nulls, path: &mut Path) -> Result<(), Diagnostic> {
        let defaults = match &node.defaults {
            Defaults::Own => self.convert(node.chart.default_values()?)?,
            Defaults::Folded(folded) => self.copy(folded)?,
            Defaults::Unread => return Ok(()),
        };
        for (key, default) in defaults.entries().iter() {
            path.push(key.clone());
            match (values.get(key), default) {
                (None, Value::Nil) if nulls == Nulls::Delete => {}
                (None, _) => {
                    default.as_map().inspect(|map| drop_nulls(map, nulls));
                    values.insert(key, default.clone());
                }
                (Some(Value::Nil), _) if nulls != Nulls::Keep => drop(values.remove(key)),
                (Some(Value::Map(given)), Value::Map(default)) => {
                    // A null meant for a subchart has to survive until that chart's defaults are in.
                    let for_subchart = node.children.iter().any(|child| key == child.name);
                    let nulls = if for_subchart { Nulls::Keep } else { nulls };
                    drop_nulls(default, nulls);
                    self.tables(&given, default, nulls, path)?;
                }
                (Some(given), _) if given.as_map().is_some() => self.warn_of_shapes(&given, default, path),
                (Some(_), _) => {}
            }
            path.pop();
        }
        Ok(())
    }

    fn tables(
        &mut self,
        values: &Map,
        defaults: &Map,
        nulls: Nulls,
        path: &mut Path,
    ) -> Result<(), LimitExceeded> {
        self.visit(defaults.len())?;
        for (key, default) in defaults.snapshot() {
            path.push(key.clone());
            match (values.get(&key), &default) {
                (None, _) => drop(values.insert(key, default)),
                (Some(Value::Nil), _) if nulls == Nulls::DeleteCovered => drop(values.remove(key)),
                (Some(Value::Nil), _) if nulls == Nulls::Delete && !default.is_nil() => {
                    drop(values.remove(key))
                }
                (Some(Value::Map(given)), Value::Map(default)) => {
                    descend(self.limits, path.len(), || self.tables(&given, default, nulls, path))?;
                }
                (Some(given), _) => self.warn_of_shapes(&given, &default, path),
            }
            path.pop();
        }
        // Helm writes the nulls into the source as well, which shows where that is a subchart's own table.
        if nulls == Nulls::Keep {
            for (key, _) in values.snapshot().into_iter().filter(|(_, value)| value.is_nil()) {
                defaults.insert(key, Value::Nil);
            }
        }
        Ok(())
    }

    fn pass_globals(&mut self, parent: &Map, child: &Map, path: &mut Path) -> Result<(), LimitExceeded> {
        let globals_of = |values: &Map| values.get(GLOBAL).unwrap_or_else(|| Map::new().into());
        let (Value::Map(from), Value::Map(to)) = (globals_of(parent), globals_of(child)) else {
            self.warnings.insert(format!("`{}` gets no globals, as `global` is not a map", dotted(path)));
            return Ok(());
        };
        path.push(GLOBAL.into());
        for (key, value) in from.snapshot() {
            path.push(key.clone());
            match (&value, to.get(&key)) {
                (Value::Map(inherited), own @ (None | Some(Value::Map(_)))) => {
                    let merged: Map = inherited.snapshot().into_iter().collect();
                    if let Some(Value::Map(own)) = own {
                        self.tables(&merged, &own, Nulls::Keep, path)?;
                    }
                    to.insert(key, merged);
                }
                (Value::Map(_), Some(_)) | (_, Some(Value::Map(_))) => {
                    let path = dotted(path);
                    self.warnings.insert(format!("`{path}` is not inherited: only one of the two is a map"));
                }
                _ => drop(to.insert(key, value)),
            }
            path.pop();
        }
        path.pop();
        child.insert(GLOBAL, to);
        Ok(())
    }

    fn warn_of_shapes(&mut self, given: &Value, default: &Value, path: &Path) {
        let difference = match (given, default) {
            (Value::Nil, _) | (_, Value::Nil) => return,
            (Value::Map(_), _) => "is a map, but the chart's default is not",
            (_, Value::Map(_)) => "is not a map, but the chart's default is",
            _ => return,
        };
        self.warnings.insert(format!("the value `{}` {difference}", dotted(path)));
    }
}

fn drop_nulls(map: &Map, nulls: Nulls) {
    let mut pending = Vec::from_iter((nulls == Nulls::Delete).then(|| map.clone()));
    while let Some(map) = pending.pop() {
        pending.extend(map.entries().values().filter_map(Value::as_map).cloned());
        let doomed: Vec<Str> =
            map.entries().iter().filter(|(_, value)| value.is_nil()).map(|(key, _)| key.clone()).collect();
        doomed.iter().for_each(|key| drop(map.remove(key)));
    }
}

/// The value at a dotted path.
pub(crate) fn value_at(values: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::Map(values.clone()), |value, key| value.as_map()?.get(key))
}
