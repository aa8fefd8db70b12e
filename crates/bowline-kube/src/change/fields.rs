//! Comparing two states of an object field by field, and finding who set a field.
//!
//! It needs no schema: `managedFields` tell which lists have keys, and what they are.

use std::collections::{BTreeSet, HashSet};

use bowline_core::field::{FieldPath, Step};
use serde_json::{Map, Value};

use crate::json::items;

/// The parts of `metadata` that an author sets.
const AUTHORED: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];
pub(super) const SELECTORS: [&str; 3] = ["selector", "nodeSelector", "matchLabels"];

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The values are the keys of a list's items, whose order changes.
    pub is_order: bool,
}

/// Status, and the metadata that the server keeps, are left out.
pub fn compare(before: &Value, after: &Value) -> Vec<Difference> {
    let sets: Vec<&Value> = [before, after].into_iter().flat_map(entries).map(|e| &e["fieldsV1"]).collect();
    let (mut found, root) = (Vec::new(), FieldPath::default());
    for key in keys_of(before, after) {
        let (path, sets) = (root.then(Step::Key(key.to_owned())), below(&sets, key));
        match key {
            "apiVersion" | "kind" | "status" => {}
            "metadata" => AUTHORED.into_iter().for_each(|part| {
                let path = path.then(Step::Key(part.to_owned()));
                compare_values(path, &before[key][part], &after[key][part], &below(&sets, part), &mut found)
            }),
            _ => compare_values(path, &before[key], &after[key], &sets, &mut found),
        }
    }
    found
}

fn compare_values(
    path: FieldPath,
    before: &Value,
    after: &Value,
    sets: &[&Value],
    found: &mut Vec<Difference>,
) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let is_list = |value: &Value| value.is_array() || value.is_null();
    if before == after {
        return;
    }
    let keys = if is_map(before) && is_map(after) { keys_of(before, after) } else { BTreeSet::new() };
    for &key in &keys {
        let path = path.then(Step::Key(key.to_owned()));
        compare_values(path, &before[key], &after[key], &below(sets, key), found);
    }
    let is_split = !keys.is_empty()
        || (is_list(before)
            && is_list(after)
            && compare_lists(&path, items(before), items(after), sets, found));
    if !is_split {
        found.push(whole(path, before, after));
    }
}

/// Says whether the items could be paired. If not, the list differs as a whole.
fn compare_lists(
    path: &FieldPath,
    before: &[Value],
    after: &[Value],
    sets: &[&Value],
    found: &mut Vec<Difference>,
) -> bool {
    if before.len() + after.len() == 0 || !before.iter().chain(after).all(Value::is_object) {
        return false;
    }
    let keyed: Vec<_> = sets.iter().flat_map(|set| keyed_items(set)).collect();
    let keys: Vec<String> = match keyed.first() {
        Some((key, _)) => key.keys().cloned().collect(),
        None if has_unique_names(before) && has_unique_names(after) => vec!["name".to_owned()],
        None if before.len() == after.len() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                compare_values(path.then(Step::Index(index)), before, after, &[], found);
            }
            return true;
        }
        None => return false,
    };
    let inner: Vec<&Value> = keyed.iter().map(|(_, inner)| *inner).collect();
    let [old_keys, new_keys] =
        [before, after].map(|list| Vec::from_iter(list.iter().map(|item| Step::to_item(item, &keys))));
    // A key that repeats names no one item.
    if [&old_keys, &new_keys].iter().any(|all| HashSet::<&Step>::from_iter(all.iter()).len() < all.len()) {
        if old_keys == new_keys {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                compare_values(path.then(Step::Index(index)), before, after, &inner, found);
            }
        }
        return old_keys == new_keys;
    }
    let (mut unpaired, mut paired) = (before.to_vec(), Vec::new());
    for item in after {
        let Some(index) = Step::to_item(item, &keys).position_in(&unpaired) else {
            found.push(whole(path.then(Step::to_item(item, &keys)), &Value::Null, item));
            continue;
        };
        let old = std::mem::take(&mut unpaired[index]);
        compare_values(path.then(Step::to_item(&old, &keys)), &old, item, &inner, found);
        paired.push(index);
    }
    for item in unpaired.iter().filter(|item| !item.is_null()) {
        found.push(whole(path.then(Step::to_item(item, &keys)), item, &Value::Null));
    }
    if !paired.is_sorted() {
        let labels = |order: &[usize]| {
            let label = |&index: &usize| Step::to_item(&before[index], &keys).to_string();
            Some(order.iter().map(label).map(|label| label.trim_matches(['[', ']']).to_owned()).collect())
        };
        let after = labels(&paired);
        paired.sort_unstable();
        found.push(Difference { path: path.clone(), before: labels(&paired), after, is_order: true });
    }
    true
}

fn whole(path: FieldPath, before: &Value, after: &Value) -> Difference {
    let [before, after] = [before, after].map(|value| Some(value).filter(|value| !value.is_null()).cloned());
    Difference { path, before, after, is_order: false }
}

fn keys_of<'v>(before: &'v Value, after: &'v Value) -> BTreeSet<&'v str> {
    [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
}

fn has_unique_names(list: &[Value]) -> bool {
    let mut seen = HashSet::new();
    list.iter().all(|item| item["name"].as_str().is_some_and(|name| seen.insert(name)))
}

fn entries(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

/// The path through these keys of maps.
pub(super) fn key_path(keys: &[&str]) -> FieldPath {
    keys.iter().fold(FieldPath::default(), |path, &key| path.then(Step::Key(key.to_owned())))
}

/// What each of the field sets has for one key of a map.
pub(super) fn below<'v>(sets: &[&'v Value], key: &str) -> Vec<&'v Value> {
    let key = ["f:", key].concat();
    sets.iter().filter_map(|set| set.get(&key)).collect()
}

/// The key and the field set of each item that the field set of a list has.
pub(super) fn keyed_items(set: &Value) -> impl Iterator<Item = (Map<String, Value>, &Value)> {
    let members = set.as_object().into_iter().flatten();
    members.filter_map(|(name, inner)| Some((serde_json::from_str(name.strip_prefix("k:")?).ok()?, inner)))
}

/// The entries of `managedFields` that have the field, a part of it, or an atomic value that holds it.
pub(super) fn owners<'v>(live: &'v Value, path: &FieldPath) -> Vec<&'v Value> {
    let mut holders: Vec<(&Value, &Value)> = entries(live).iter().map(|e| (e, &e["fieldsV1"])).collect();
    let mut value = live;
    for step in path.steps() {
        let is_leaf = |set: &Value| set.as_object().is_some_and(Map::is_empty);
        if !is_empty(value) && holders.iter().all(|(_, set)| is_leaf(set)) {
            break;
        }
        value = step.find(value).unwrap_or(&Value::Null);
        let inner = |set: &'v Value| match step {
            Step::Key(key) => set.get(format!("f:{key}")),
            _ => keyed_items(set).find(|(key, _)| key.iter().all(|(k, v)| value[k] == *v)).map(|item| item.1),
        };
        holders = holders.into_iter().filter_map(|(entry, set)| Some((entry, inner(set)?))).collect();
    }
    holders.into_iter().map(|(entry, _)| entry).collect()
}

/// Whether the field is a part of a value that has one owner as a whole.
pub(super) fn is_inside_atomic(live: &Value, path: &FieldPath) -> bool {
    let mut sets: Vec<&Value> = entries(live).iter().map(|entry| &entry["fieldsV1"]).collect();
    for step in path.steps() {
        if !sets.is_empty() && sets.iter().all(|set| set.as_object().is_some_and(Map::is_empty)) {
            return true;
        }
        sets = match step {
            Step::Key(key) => below(&sets, key),
            _ => sets.iter().flat_map(|set| keyed_items(set)).map(|(_, inner)| inner).collect(),
        };
    }
    false
}

/// A selector is one value, so a key that someone adds to it is no field of theirs but a change to ours.
pub(super) fn is_selector(key: &str, wanted: &Value) -> bool {
    SELECTORS.contains(&key)
        && wanted
            .as_object()
            .is_some_and(|labels| !labels.is_empty() && labels.values().all(Value::is_string))
}

/// Null, or a map or list with nothing but such values in it.
pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(before: &Value, after: &Value) -> Vec<String> {
        compare(before, after).iter().map(|difference| difference.path.to_string()).collect()
    }

    fn service(ports: Value) -> Value {
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let entry = |manager, spec| json!({"manager": manager, "fieldsV1": {"f:spec": spec}});
        let entries = [
            entry("helm", json!({"f:ports": {port: {"f:port": {}}}})),
            entry("kubectl", json!({"f:ports": {port: {"f:targetPort": {}}}, "f:selector": {}})),
        ];
        json!({"metadata": {"managedFields": entries}, "spec": {"ports": ports, "selector": {"a": "b"}}})
    }

    #[test]
    fn items_pair_by_their_keys_wherever_they_stand() {
        let [http, https] = [80, 443].map(|port| json!({"port": port, "protocol": "TCP", "targetPort": 1}));
        let moved = json!({"port": 80, "protocol": "TCP", "targetPort": 2});
        assert_eq!(
            paths(&service(json!([http])), &service(json!([https, moved]))),
            ["spec.ports[port=443,protocol=TCP]", "spec.ports[port=80,protocol=TCP].targetPort"]
        );
        let swapped = compare(&service(json!([http, https])), &service(json!([https, http])));
        assert!(matches!(swapped[..], [Difference { is_order: true, .. }]), "{swapped:?}");
    }

    #[test]
    fn only_what_an_author_sets_is_compared() {
        let before = json!({"metadata": {"resourceVersion": "1"}, "status": {"a": 1}, "args": ["x"]});
        let after = json!({"metadata": {"labels": {"a/b": "c"}}, "args": ["x", "y"], "emptyDir": {}});
        assert_eq!(paths(&before, &after), ["args", "emptyDir", r#"metadata.labels["a/b"]"#]);
    }

    #[test]
    fn a_field_belongs_to_whoever_has_it_or_the_atomic_value_around_it() {
        let live = service(json!([{"port": 80, "protocol": "TCP", "targetPort": 1}]));
        let managers = |path: &str| {
            Value::from_iter(owners(&live, &path.parse().unwrap()).iter().map(|e| e["manager"].clone()))
        };
        assert_eq!(managers("spec.ports[0].targetPort"), json!(["kubectl"]));
        assert_eq!(managers("spec.selector.a"), json!(["kubectl"]));
        assert_eq!(managers("spec.ports[port=80]"), json!(["helm", "kubectl"]));
        assert_eq!(managers("spec.type"), json!([]));
    }
}
