//! Fields that have been added inside an atomic value, such as the `ingress` list of a NetworkPolicy.
//!
//! Elsewhere a field that the files do not set is someone else's. An atomic value has one owner as a whole, so there
//! it is a change to the node's own field.

use bowline_core::field::{FieldPath, Step as PathStep};
use serde_json::Value;

use super::fields::{below, keyed_items};
use super::managed_fields::is_main_entry;
use crate::json::items;

/// A field that the live object has inside an atomic value, and the desired one does not.
#[derive(Debug, PartialEq)]
pub(super) struct Addition {
    pub path: FieldPath,
    /// Whether the node's last write still holds the value. If so, the field came with a write of its manager's.
    pub is_held: bool,
}

/// The additions, apart from the known defaults. `managers` are the node's own.
pub(super) fn additions(desired: &Value, live: &Value, managers: &[&str]) -> Vec<Addition> {
    let entries = items(&live["metadata"]["managedFields"]).iter();
    let (own, others): (Vec<_>, Vec<_>) = entries.partition(|entry| is_main_entry(live, entry, managers));
    let [own, others] = [own, others].map(|entries| entries.iter().map(|entry| &entry["fieldsV1"]).collect());
    let sets = FieldSets { own, others };
    let mut found = Vec::new();
    for (key, wanted) in desired.as_object().into_iter().flatten() {
        let is_aggregated = key == "rules" && desired["aggregationRule"].is_object();
        if !(is_aggregated || matches!(key.as_str(), "metadata" | "status")) && has_more(wanted, &live[key]) {
            let path = FieldPath::default().then(PathStep::Key(key.clone()));
            search(&path, wanted, &live[key], &sets.below(key), &mut found);
        }
    }
    found
}

/// What the entries of `managedFields` have at one place in the object.
struct FieldSets<'v> {
    own: Vec<&'v Value>,
    others: Vec<&'v Value>,
}

impl<'v> FieldSets<'v> {
    fn below(&self, key: &str) -> Self {
        Self { own: below(&self.own, key), others: below(&self.others, key) }
    }

    fn of_item(&self, item: &Value) -> Self {
        let pick = |sets: &[&'v Value]| {
            let keyed = sets.iter().flat_map(|set| keyed_items(set));
            keyed
                .filter(|(key, _)| key.iter().all(|(name, value)| item[name] == *value))
                .map(|it| it.1)
                .collect()
        };
        Self { own: pick(&self.own), others: pick(&self.others) }
    }

    fn all(&self) -> impl Iterator<Item = &'v Value> {
        self.own.iter().chain(&self.others).copied()
    }
}

/// Whether `live` may have a field that `wanted` lacks. It is quick to tell, and spares most of the search.
fn has_more(wanted: &Value, live: &Value) -> bool {
    (wanted.is_object() || wanted.is_array()) && wanted != live
}

fn search(path: &FieldPath, wanted: &Value, live: &Value, sets: &FieldSets<'_>, found: &mut Vec<Addition>) {
    if sets.all().next().is_none() {
        return;
    }
    let is_whole = sets.all().all(|set| set.as_object().is_some_and(|children| children.is_empty()));
    let is_held = !sets.own.is_empty();
    // A map that the node applied empty and the server filled looks just like an atomic one.
    if is_whole && (live.is_array() || !is_held) {
        return extra_fields(path, wanted, live, &mut |path| found.push(Addition { path, is_held }));
    }
    match (wanted, live) {
        (Value::Object(fields), _) => {
            for (key, wanted) in fields.iter().filter(|(key, wanted)| has_more(wanted, &live[key])) {
                search(&path.then(PathStep::Key(key.clone())), wanted, &live[key], &sets.below(key), found);
            }
        }
        (Value::Array(wanted), Value::Array(live)) => {
            let Some((key, _)) = sets.all().flat_map(keyed_items).next() else { return };
            let keys: Vec<String> = key.keys().cloned().collect();
            for item in wanted {
                let Some(index) = PathStep::to_item(item, &keys).position_in(live) else { continue };
                let live = &live[index];
                if has_more(item, live) {
                    search(
                        &path.then(PathStep::to_item(live, &keys)),
                        item,
                        live,
                        &sets.of_item(live),
                        found,
                    );
                }
            }
        }
        _ => {}
    }
}

fn extra_fields(path: &FieldPath, wanted: &Value, live: &Value, report: &mut dyn FnMut(FieldPath)) {
    match (wanted, live) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let inner = path.then(PathStep::Key(key.clone()));
                if !wanted[key].is_null() {
                    extra_fields(&inner, &wanted[key], value, report);
                } else if !is_default(&inner.keys(), value) {
                    report(inner);
                }
            }
        }
        (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => {
            for (index, (wanted, live)) in wanted.iter().zip(live).enumerate() {
                extra_fields(&path.then(PathStep::Index(index)), wanted, live, report);
            }
        }
        _ => {}
    }
}

/// Whether the server or a controller fills the field in so. It covers the atomic values of the groups that
/// [`knows_defaults_of`] names, and the commonest of others.
fn is_default(keys: &[&str], value: &Value) -> bool {
    let is_blank = value.as_object().is_some_and(|fields| fields.values().all(Value::is_null));
    match keys {
        [.., "protocol"] => value == "TCP",
        [.., "rules", "", "scope"] => value == "*",
        [.., "subjects", "", "apiGroup"] | [.., "roleRef", "apiGroup"] => {
            value == "rbac.authorization.k8s.io"
        }
        [.., "fieldRef", "apiVersion"] => value == "v1",
        [.., "resourceFieldRef", "divisor"] => value == "0",
        [.., "serviceAccountToken", "expirationSeconds"] => value == 3600,
        [.., "volumeClaimTemplates", "", "apiVersion" | "kind" | "status"] => true,
        [.., "volumeClaimTemplates", "", "spec", "volumeMode"] => value == "Filesystem",
        [.., "volumeClaimTemplates", "", "metadata"] => is_blank,
        [.., "onPodConditions", "", "status"] => value == "True",
        [.., "fileKeyRef", "optional"] => value == false,
        [.., "caBundle"] | [.., "claimRef", _] => true,
        _ => false,
    }
}

/// Whether every default inside an atomic value of this API group is known here.
pub(super) fn knows_defaults_of(group: &str) -> bool {
    matches!(group, "" | "apps" | "batch" | "policy" | "networking.k8s.io" | "rbac.authorization.k8s.io")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(desired: Value, live: Value, entries: &[(&str, &str, Value)]) -> Vec<String> {
        let entries = entries.iter().map(|(manager, operation, spec)| {
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
        });
        let live = json!({"metadata": {"managedFields": Vec::from_iter(entries)}, "spec": live});
        let describe = |it: Addition| format!("{}{}", it.path, if it.is_held { " held" } else { "" });
        additions(&json!({"spec": desired}), &live, &["helm"]).into_iter().map(describe).collect()
    }

    #[test]
    fn a_field_inside_an_atomic_list_is_an_addition_unless_it_is_a_default() {
        let desired = || json!({"ingress": [{"ports": [{"port": 80}]}]});
        let live = |protocol| json!({"ingress": [{"ports": [{"port": 80, "protocol": protocol}]}]});
        let list = || json!({"f:ingress": {}});
        let path = "spec.ingress[0].ports[0].protocol";
        assert!(found(desired(), live("TCP"), &[("kubectl", "Update", list())]).is_empty());
        assert_eq!(found(desired(), live("UDP"), &[("kubectl", "Update", list())]), [path]);
        assert_eq!(found(desired(), live("UDP"), &[("helm", "Apply", list())]), [format!("{path} held")]);
        let by_hand = [("helm", "Apply", json!({})), ("helm", "Update", list())];
        assert_eq!(found(desired(), live("UDP"), &by_hand), [path]);
    }

    #[test]
    fn a_field_in_a_keyed_list_or_a_plain_map_is_not() {
        let item = r#"k:{"name":"a"}"#;
        let entries = [
            ("helm", "Apply", json!({"f:env": {item: {"f:name": {}}}, "f:strategy": {}})),
            ("kubectl", "Update", json!({"f:env": {item: {"f:value": {}}}})),
        ];
        let desired = json!({"env": [{"name": "a"}], "strategy": {}});
        let live = json!({"env": [{"name": "a", "value": "b"}], "strategy": {"type": "RollingUpdate"}});
        assert!(found(desired, live, &entries).is_empty());
    }

    #[test]
    fn an_atomic_map_counts_once_someone_else_has_it() {
        let live = json!({"podSelector": {"matchLabels": {"a": "b"}}});
        let entries = [("kubectl", "Update", json!({"f:podSelector": {}}))];
        assert_eq!(found(json!({"podSelector": {}}), live, &entries), ["spec.podSelector.matchLabels"]);
    }
}
