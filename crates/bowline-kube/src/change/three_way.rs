//! The client-side merge of what was sent last time, what is wanted now, and what is live.
//!
//! It needs no schema: the live object's `managedFields` tell which lists have keys, and what they are.

use serde_json::{Map, Value};

use super::fields::{below, is_selector, keyed_items};
use crate::json::items;

/// `live` with what `desired` sets, and without what only `previous` set.
pub(super) fn merge(previous: &Value, desired: &Value, live: &Value) -> Value {
    let field_sets: Vec<&Value> =
        items(&live["metadata"]["managedFields"]).iter().map(|entry| &entry["fieldsV1"]).collect();
    merge_value(previous, desired, live, &field_sets)
}

/// Adds to `sent` what only `older` has. After a failed revision, either may be what the cluster holds.
pub(super) fn widen(sent: &mut Value, older: Value) {
    match (sent, older) {
        (Value::Object(sent), Value::Object(older)) => {
            older.into_iter().for_each(|(name, value)| widen(sent.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(sent), Value::Array(mut older)) => {
            older.retain(|item| !sent.contains(item));
            sent.append(&mut older);
        }
        (sent @ Value::Null, older) => *sent = older,
        _ => {}
    }
}

/// All of a live object that a replacement may drop.
pub(super) fn replaceable(live: &Value) -> Value {
    let mut fields = live.as_object().cloned().unwrap_or_default();
    let mut annotations = live["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.remove(super::protect::ADOPTED);
    fields.remove("status");
    fields.insert(
        "metadata".to_owned(),
        serde_json::json!({"labels": live["metadata"]["labels"], "annotations": annotations}),
    );
    fields.into()
}

fn merge_value(previous: &Value, desired: &Value, live: &Value, field_sets: &[&Value]) -> Value {
    match (desired, live) {
        (Value::Object(desired), Value::Object(live)) => {
            merge_map(previous, desired, live, field_sets).into()
        }
        (Value::Array(desired), Value::Array(live)) => {
            merge_list(items(previous), desired, live, field_sets).into()
        }
        _ => desired.clone(),
    }
}

fn merge_map(
    previous: &Value,
    desired: &Map<String, Value>,
    live: &Map<String, Value>,
    field_sets: &[&Value],
) -> Map<String, Value> {
    let mut merged = live.clone();
    merged.retain(|name, _| desired.contains_key(name) || previous[name].is_null());
    for (name, wanted) in desired {
        let is_unset = |value: &Value| value.is_null() || value == "";
        // Left unset both times, as `clusterIP: ""` is, so the live value is the server's.
        if is_unset(wanted)
            && previous.get(name).is_none_or(is_unset)
            && matches!(
                name.as_str(),
                "clusterIP" | "volumeName" | "caBundle" | "nodePort" | "creationTimestamp"
            )
        {
            continue;
        }
        if is_selector(name, wanted) {
            merged.insert(name.clone(), wanted.clone());
            continue;
        }
        let inner = below(field_sets, name);
        match merge_value(&previous[name], wanted, live.get(name).unwrap_or(&Value::Null), &inner) {
            Value::Null if previous[name].is_null() => None,
            Value::Null => merged.remove(name),
            value => merged.insert(name.clone(), value),
        };
    }
    merged
}

fn merge_list(previous: &[Value], desired: &[Value], live: &[Value], field_sets: &[&Value]) -> Vec<Value> {
    let keyed: Vec<_> = field_sets.iter().flat_map(|set| keyed_items(set)).collect();
    let Some((key_fields, _)) = keyed.first() else { return desired.to_vec() };
    let inner: Vec<&Value> = keyed.iter().map(|(_, inner)| *inner).collect();

    // A key field that an item leaves out, such as a port's protocol, has a default. Each match is used once,
    // so items with the same key pair up in order.
    let take = |pool: &mut Vec<&Value>, item: &Value| -> Option<Value> {
        let agrees = |other: &Value| {
            key_fields
                .keys()
                .all(|field| item[field].is_null() || other[field].is_null() || item[field] == other[field])
        };
        pool.iter().position(|other| agrees(other)).map(|index| pool.remove(index).clone())
    };
    let (mut previous, mut live): (Vec<&Value>, Vec<&Value>) =
        (previous.iter().collect(), live.iter().collect());
    let mut merged = Vec::new();
    for item in desired {
        let (old, current) =
            (take(&mut previous, item).unwrap_or_default(), take(&mut live, item).unwrap_or_default());
        merged.push(merge_value(&old, item, &current, &inner));
    }
    for dropped in previous {
        take(&mut live, dropped);
    }
    merged.extend(live.into_iter().cloned());
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keyed_lists_keep_the_items_of_others_and_duplicates_of_ours() {
        let env = |entries: &[(&str, &str)]| {
            Value::from_iter(entries.iter().map(|(name, value)| json!({"name": name, "value": value})))
        };
        let metadata = json!({"managedFields": [{"fieldsV1": {"f:env": {r#"k:{"name":"A"}"#: {}}}}]});
        let previous = json!({"env": env(&[("A", "1"), ("A", "2"), ("B", "1")]), "args": ["x"], "old": 1});
        let desired = json!({"env": env(&[("A", "1"), ("A", "3")]), "args": ["y"]});
        let live = json!({"metadata": metadata, "env": env(&[("A", "1"), ("A", "2"), ("B", "1"), ("C", "theirs")]), "args": ["x", "z"], "old": 1, "default": 1});
        assert_eq!(
            merge(&previous, &desired, &live),
            json!({"metadata": metadata, "env": env(&[("A", "1"), ("A", "3"), ("C", "theirs")]), "args": ["y"], "default": 1})
        );
    }

    #[test]
    fn what_the_server_filled_in_stays() {
        let live = json!({"clusterIP": "10.0.0.1"});
        assert_eq!(merge(&json!({}), &json!({"clusterIP": ""}), &live), live);
    }
}
