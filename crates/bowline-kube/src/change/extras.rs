//! The fields of a live object that the desired one does not have, and that an apply would leave where they are.

use bowline_core::field::{FieldPath, Step as PathStep};
use serde_json::{Map, Value};

use super::fields::{below, keyed_items, owners};
use crate::json::{items, text};

/// A field, or an item of a list with keys, that only the live object has.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Extra {
    pub path: FieldPath,
    /// The same path as `managedFields` spell it.
    pub member: Vec<String>,
    /// Those that have set it, apart from the node's own. None for a default.
    pub managers: Vec<String>,
    /// Whether a write would add or change something in the same map or list.
    pub is_beside_change: bool,
}

/// `own` are the node's managers.
pub(super) fn extras(desired: &Value, live: &Value, own: &[&str]) -> Vec<Extra> {
    find(desired, live, own, false)
}

/// The same with labels and annotations, and with each entry of a list or a map of texts by itself, since several
/// managers may have filled one.
pub(super) fn extra_entries(desired: &Value, live: &Value, own: &[&str]) -> Vec<Extra> {
    find(desired, live, own, true)
}

fn find(desired: &Value, live: &Value, own: &[&str], by_entry: bool) -> Vec<Extra> {
    let entries = items(&live["metadata"]["managedFields"]);
    let sets: Vec<&Value> = entries.iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut search = Search { path: Vec::new(), member: Vec::new(), found: Vec::new(), by_entry };
    search.visit(desired, live, &sets);
    for extra in &mut search.found {
        let names = owners(live, &extra.path).into_iter().map(|entry| text(&entry["manager"]));
        extra.managers = names.filter(|name| !own.contains(name)).map(str::to_owned).collect();
    }
    search.found
}

struct Search {
    path: Vec<PathStep>,
    member: Vec<String>,
    found: Vec<Extra>,
    by_entry: bool,
}

impl Search {
    fn visit(&mut self, desired: &Value, live: &Value, sets: &[&Value]) {
        match (desired, live) {
            _ if desired == live => {}
            (Value::Object(wanted), Value::Object(fields)) => {
                let is_changed = wanted.iter().any(|(key, wanted)| differs_in_itself(wanted, &live[key]));
                for (key, value) in fields {
                    if self.passes_over(key) {
                        continue;
                    }
                    let wanted = Some(&desired[key]).filter(|wanted| !wanted.is_null());
                    let place = (PathStep::Key(key.clone()), ["f:", key].concat());
                    self.enter(place, wanted, value, &below(sets, key), is_changed);
                }
            }
            (Value::Array(wanted), Value::Array(live)) => self.visit_list(wanted, live, sets),
            _ => {}
        }
    }

    fn passes_over(&self, key: &str) -> bool {
        match &self.member[..] {
            [] => matches!(key, "apiVersion" | "kind" | "status") || (key == "metadata" && !self.by_entry),
            [top] if top == "f:metadata" => !matches!(key, "labels" | "annotations"),
            _ => false,
        }
    }

    /// A list without keys is written whole, so nothing stays in it.
    fn visit_list(&mut self, wanted: &[Value], live: &[Value], sets: &[&Value]) {
        let keyed: Vec<_> = sets.iter().flat_map(|set| keyed_items(set)).collect();
        let Some((first, _)) = keyed.first() else { return };
        let keys: Vec<String> = first.keys().cloned().collect();
        let is_changed = wanted.iter().any(|item| PathStep::to_item(item, &keys).position_in(live).is_none());
        for item in live.iter().filter(|item| keys.iter().all(|key| !item[key].is_null())) {
            let key: Map<String, Value> = keys.iter().map(|key| (key.clone(), item[key].clone())).collect();
            let inner: Vec<&Value> = keyed.iter().filter(|(own, _)| *own == key).map(|it| it.1).collect();
            let step = PathStep::to_item(item, &keys);
            let wanted = step.position_in(wanted).map(|index| &wanted[index]);
            self.enter((step, format!("k:{}", Value::Object(key))), wanted, item, &inner, is_changed);
        }
    }

    fn enter(
        &mut self,
        (step, member): (PathStep, String),
        wanted: Option<&Value>,
        live: &Value,
        sets: &[&Value],
        is_beside_change: bool,
    ) {
        self.path.push(step);
        self.member.push(member);
        let empty = self.empty_collection(live, sets);
        match wanted.or(empty.as_ref()) {
            Some(wanted) => self.visit(wanted, live, sets),
            None => self.found.push(Extra {
                path: self.path.iter().cloned().collect(),
                member: self.member.clone(),
                managers: Vec::new(),
                is_beside_change,
            }),
        }
        self.path.pop();
        self.member.pop();
    }

    /// What stands for the current field where it is not wanted, if its entries are to be found one by one.
    fn empty_collection(&self, live: &Value, sets: &[&Value]) -> Option<Value> {
        if !self.by_entry || !matches!(self.path.last(), Some(PathStep::Key(_))) {
            return None;
        }
        let has_members = sets.iter().any(|set| set.as_object().is_some_and(|members| !members.is_empty()));
        match live {
            Value::Array(_) if has_members => Some(Value::Array(Vec::new())),
            Value::Object(fields) if has_members && fields.values().all(Value::is_string) => {
                Some(Map::new().into())
            }
            _ => None,
        }
    }
}

/// Whether it is missing or has another value, leaving aside what is inside a map or a list.
fn differs_in_itself(wanted: &Value, live: &Value) -> bool {
    match wanted {
        Value::Null => false,
        Value::Object(_) | Value::Array(_) => live.is_null(),
        _ => wanted != live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_extra_has_its_managers_and_knows_whether_a_neighbour_changes() {
        let port = |number: u32| format!(r#"k:{{"port":{number},"protocol":"TCP"}}"#);
        let entries = json!([
            {"manager": "helm", "fieldsV1": {"f:spec": {"f:args": {}}}},
            {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:ports": {port(81): {"f:port": {}}}}}},
        ]);
        let live = json!({"metadata": {"managedFields": entries}, "status": {"a": 1},
            "spec": {"type": "ClusterIP", "args": [{"a": 1, "b": 2}], "ports": [{"port": 81, "protocol": "TCP"}]}});
        let desired = json!({"spec": {"args": [{"a": 1}], "ports": [{"port": 80}]}});
        let describe =
            |it: Extra| format!("{} {:?} {}", it.member.join("/"), it.managers, it.is_beside_change);
        assert_eq!(
            Vec::from_iter(extras(&desired, &live, &["helm"]).into_iter().map(describe)),
            [format!(r#"f:spec/f:ports/{} ["kubectl"] true"#, port(81)), "f:spec/f:type [] false".to_owned()]
        );
    }
}
