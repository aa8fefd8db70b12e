//! Moving a manager's fields from its client-side entry to its server-side one.
//!
//! The server takes `helm`/`Update` and `helm`/`Apply` for two managers. Without the move, an apply would
//! conflict with Helm 3's fields, and a field dropped from the chart would stay.

use serde_json::{Map, Value, json};

use super::Owner;
use super::extras::Extra;
use super::fields::keyed_items;
use crate::json::items;
use crate::object::is_secret;

const STRING_DATA: &str = "f:stringData";

pub(super) fn is_entry(entry: &Value, manager: &str, operation: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == operation && entry["subresource"].is_null()
}

/// Whether the entry records the regular writes of one of `managers`. Beside an apply, an update under the same name
/// is someone's edit.
pub(super) fn is_main_entry(live: &Value, entry: &Value, managers: &[&str]) -> bool {
    let has_applied =
        |manager| items(&live["metadata"]["managedFields"]).iter().any(|it| is_entry(it, manager, "Apply"));
    managers
        .iter()
        .any(|&manager| is_entry(entry, manager, if has_applied(manager) { "Apply" } else { "Update" }))
}

/// The managers under which the owner wrote the object before it came to use `manager`: those that set all its marks.
pub(super) fn predecessors<'v>(live: &'v Value, owner: &Owner, manager: &str) -> Vec<&'v str> {
    let markers = markers(live);
    if markers.contains(&manager) || !owner.is_named_by(live) {
        return Vec::new();
    }
    let label = format!("f:{}", owner.label().0);
    let entries = items(&live["metadata"]["managedFields"]).iter();
    let labellers = entries.filter(|entry| entry["fieldsV1"]["f:metadata"]["f:labels"][&label].is_object());
    labellers.filter_map(|entry| entry["manager"].as_str()).filter(|name| markers.contains(name)).collect()
}

/// The one manager whose apply stands for all that [`migration`] would bring together, if there is one.
pub(super) fn sole_applier<'v>(live: &'v Value, managers: &[&str]) -> Option<&'v str> {
    let entries =
        items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
    let theirs: Vec<&Value> =
        entries.filter(|entry| managers.iter().any(|&it| entry["manager"] == it)).collect();
    let [entry] = theirs[..] else { return None };
    entry["manager"].as_str().filter(|manager| !is_outdated(live, entry, manager))
}

pub(super) fn needs_migration(live: &Value, manager: &str) -> bool {
    items(&live["metadata"]["managedFields"]).iter().any(|entry| is_outdated(live, entry, manager))
}

/// Helm 4 applies a Secret's `stringData` as it is, and so does not own the `data` that the server makes of it.
fn is_outdated(live: &Value, entry: &Value, manager: &str) -> bool {
    let owns_text = is_secret(live) && entry["fieldsV1"].get(STRING_DATA).is_some();
    is_entry(entry, manager, "Update") || (owns_text && is_entry(entry, manager, "Apply"))
}

/// The managers that set any of the annotations which name an owner.
pub(super) fn markers(live: &Value) -> Vec<&str> {
    let sets_one = |entry: &&Value| {
        let annotations = entry["fieldsV1"]["f:metadata"]["f:annotations"].as_object().into_iter().flatten();
        annotations.filter_map(|(name, _)| name.strip_prefix("f:")).any(Owner::is_named_in)
    };
    items(&live["metadata"]["managedFields"])
        .iter()
        .filter(sets_one)
        .filter_map(|entry| entry["manager"].as_str())
        .collect()
}

/// The managers that have put a CRD in place by hand or as a part of a chart, apart from `manager`. A controller that
/// keeps applying it is none of them.
pub(super) fn installers<'v>(crd: &'v Value, manager: &str) -> Vec<&'v str> {
    let has_installed = |entry: &&Value| {
        entry["fieldsV1"]["f:spec"]["f:group"].is_object()
            && (entry["operation"] == "Update" || entry["manager"] == "kubectl" || entry["manager"] == "helm")
    };
    let entries = items(&crd["metadata"]["managedFields"]).iter().filter(has_installed);
    entries.filter_map(|entry| entry["manager"].as_str()).filter(|&name| name != manager).collect()
}

/// The part of the object that these managers own.
pub(super) fn set_by(live: &Value, managers: &[&str]) -> Value {
    fn within(value: &Value, fields: &Value) -> Value {
        match value {
            Value::Object(children) => {
                let owned = |(name, child): (&String, &Value)| {
                    Some((name.clone(), within(child, fields.get(["f:", name].concat())?)))
                };
                Value::Object(children.iter().filter_map(owned).collect())
            }
            Value::Array(all) if fields.as_object().is_some_and(|members| !members.is_empty()) => {
                let keyed: Vec<_> = keyed_items(fields).collect();
                let owned = |item: &Value| {
                    let (key, inner) =
                        keyed.iter().find(|(key, _)| key.iter().all(|(k, v)| item[k] == *v))?;
                    // Items whose keys repeat are owned whole.
                    let mut part = if inner.as_object().is_some_and(Map::is_empty) {
                        item.clone()
                    } else {
                        within(item, inner)
                    };
                    part.as_object_mut()?.extend(key.clone());
                    Some(part)
                };
                all.iter().filter_map(owned).collect()
            }
            _ => value.clone(),
        }
    }
    let mut fields = json!({});
    let entries =
        items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
    let theirs = entries.filter(|entry| managers.iter().any(|&manager| entry["manager"] == manager));
    theirs.for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
    within(live, &fields)
}

/// The JSON patch that makes the move, and hands over the fields of the `former` managers and the `stale` ones too.
/// It fails with a conflict if the object has changed since `live`.
pub(super) fn migration(live: &Value, manager: &str, former: &[&str], stale: &[Extra]) -> Option<Value> {
    let is_former = |entry: &Value| {
        entry["subresource"].is_null()
            && former.iter().any(|&name| name != manager && entry["manager"] == name)
    };
    let (outdated, mut entries): (Vec<Value>, Vec<Value>) = items(&live["metadata"]["managedFields"])
        .iter()
        .cloned()
        .partition(|entry| is_outdated(live, entry, manager) || is_former(entry));
    let mut applied = match entries.iter().position(|entry| is_entry(entry, manager, "Apply")) {
        _ if outdated.is_empty() && stale.is_empty() => return None,
        Some(index) => entries.remove(index),
        None => outdated.last().cloned().unwrap_or_else(
            || json!({"apiVersion": live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": {}}),
        ),
    };
    (applied["manager"], applied["operation"]) = (manager.into(), "Apply".into());
    outdated.iter().for_each(|entry| unite(&mut applied["fieldsV1"], &entry["fieldsV1"]));
    let fields = &mut applied["fieldsV1"];
    if is_secret(live)
        && let Some(keys) = fields.as_object_mut().and_then(|fields| fields.remove(STRING_DATA))
    {
        unite(fields, &json!({"f:data": keys}));
    }
    for Extra { member, .. } in stale {
        entries.iter_mut().for_each(|entry| disown(&mut entry["fieldsV1"], member));
        unite(fields, &member.iter().rfold(json!({}), |inner, name| json!({name: inner})));
    }
    entries.push(applied);
    Some(json!([
        {"op": "replace", "path": "/metadata/managedFields", "value": entries},
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
    ]))
}

/// Takes a member out of a field set, and with it each parent that had no other: an empty one would own it all.
pub(super) fn disown(fields: &mut Value, member: &[String]) {
    let (Some(set), Some((name, below))) = (fields.as_object_mut(), member.split_first()) else { return };
    let Some(inner) = set.get_mut(name) else { return };
    let is_leaf = |set: &Value| set.as_object().is_some_and(Map::is_empty);
    let was_leaf = is_leaf(inner);
    disown(inner, below);
    if below.is_empty() || (is_leaf(inner) && !was_leaf) {
        set.remove(name);
    }
}

pub(super) fn unite(fields: &mut Value, more: &Value) {
    let (Some(own), Some(more)) = (fields.as_object_mut(), more.as_object()) else { return };
    for (name, children) in more {
        let Some(known) = own.get_mut(name) else {
            own.insert(name.clone(), children.clone());
            continue;
        };
        // An empty set owns the field itself; beside children, that is spelt `.`.
        let is_leaf = |set: &Value| set.as_object().is_some_and(|set| set.is_empty());
        let owns_itself = is_leaf(known) != is_leaf(children);
        unite(known, children);
        if let Some(known) = known.as_object_mut().filter(|_| owns_itself) {
            known.insert(".".to_owned(), json!({}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_side_entry_is_folded_into_the_applied_one() {
        let entry = |manager, operation, fields| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let other = entry("kubectl", "Update", json!({"f:x": {}}));
        let live = json!({"metadata": {"resourceVersion": "7", "managedFields": [
            entry("helm", "Apply", json!({"f:data": {}})), other, entry("helm", "Update", json!({"f:data": {"f:a": {}}}))]}});
        let patch = migration(&live, "helm", &[], &[]).unwrap();
        assert_eq!(
            patch[0]["value"],
            json!([other, entry("helm", "Apply", json!({"f:data": {".": {}, "f:a": {}}}))])
        );
        assert_eq!(
            migration(&json!({"metadata": {"managedFields": patch[0]["value"]}}), "helm", &[], &[]),
            None
        );
    }
}
