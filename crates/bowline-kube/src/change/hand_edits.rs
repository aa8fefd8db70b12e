//! The fields that someone has added with kubectl. kustomize-controller takes kubectl's fields for its own, and so
//! removes each that the files lack, unless another manager has it too.

use serde_json::{Map, Value, json};

use super::managed_fields::{disown, is_entry, unite};
use crate::json::{LAST_APPLIED, annotation, items, text};

/// Its name must not start as those of [`TAKEN_OVER`] do.
const KEEPER: &str = "set-by-hand";
/// kustomize-controller goes by the start of a manager's name.
const TAKEN_OVER: [&str; 2] = ["kubectl", "before-first-apply"];

/// Gives [`KEEPER`] a share in each such field that none of the `own` managers has. Says whether there was a new one.
pub(super) fn keep(live: &Value, own: &[&str], entries: &mut Vec<Value>) -> bool {
    let (mut held, mut edits) = (json!({}), Vec::new());
    for entry in entries.iter().filter(|entry| entry["subresource"].is_null()) {
        let manager = text(&entry["manager"]);
        if manager == KEEPER || own.contains(&manager) {
            unite(&mut held, &entry["fieldsV1"]);
        } else if TAKEN_OVER.iter().any(|start| manager.starts_with(start)) {
            edits.push(entry);
        }
    }
    let mut added = json!({});
    edits.iter().for_each(|entry| unite(&mut added, &without(&meant(live, entry), &held)));
    let Some(mut new) = edits.first().filter(|_| added != json!({})).map(|&entry| entry.clone()) else {
        return false;
    };
    match entries.iter_mut().find(|entry| is_entry(entry, KEEPER, "Update")) {
        Some(keeper) => unite(&mut keeper["fieldsV1"], &added),
        None => {
            (new["manager"], new["operation"], new["fieldsV1"]) = (KEEPER.into(), "Update".into(), added);
            entries.push(new);
        }
    }
    true
}

/// A client-side apply also owns the defaults that the server gave it. Its annotation tells what it sent.
fn meant(live: &Value, entry: &Value) -> Value {
    let sent = annotation(live, LAST_APPLIED).and_then(|sent| serde_json::from_str(sent).ok());
    let mut fields = match sent.filter(|_| entry["manager"] == "kubectl-client-side-apply") {
        Some(sent) => within(&entry["fieldsV1"], &sent),
        None => entry["fieldsV1"].clone(),
    };
    disown(&mut fields, &["f:metadata".to_owned(), "f:annotations".to_owned(), format!("f:{LAST_APPLIED}")]);
    fields
}

/// The members of a field set that the value has.
fn within(set: &Value, value: &Value) -> Value {
    let found = |(name, inner): (&String, &Value)| {
        let part = match name.split_once(':') {
            Some(("f", key)) => value.get(key)?,
            Some(("k", key)) => {
                let key: Map<String, Value> = serde_json::from_str(key).ok()?;
                // A part of the key may be a default, as a port's protocol is.
                items(value)
                    .iter()
                    .find(|item| key.iter().all(|(k, v)| item.get(k).is_none_or(|own| own == v)))?
            }
            _ => value,
        };
        let kept = within(inner, part);
        (kept != json!({}) || kept == *inner).then(|| (name.clone(), kept))
    };
    Value::Object(set.as_object().into_iter().flatten().filter_map(found).collect())
}

/// The members of a field set that the other lacks.
fn without(set: &Value, other: &Value) -> Value {
    let rest = |(name, inner): (&String, &Value)| match other.get(name) {
        _ if name == "." => None,
        None => Some((name.clone(), inner.clone())),
        Some(shared) => Some((name.clone(), without(inner, shared))).filter(|(_, rest)| *rest != json!({})),
    };
    Value::Object(set.as_object().into_iter().flatten().filter_map(rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_kubectl_has_added_on_purpose_is_kept_and_only_once() {
        let entry =
            |manager, spec| json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec}});
        let sent = json!({"spec": {"both": 1, "ports": [{"port": 80}]}}).to_string();
        let live = json!({"metadata": {"annotations": {LAST_APPLIED: sent}}});
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let applied = json!({".": {}, "f:both": {}, "f:default": {}, "f:ports": {port: {"f:port": {}, "f:protocol": {}}}});
        let mut entries = vec![
            entry("bowline", json!({"f:both": {}})),
            entry("kubectl-client-side-apply", applied),
            entry("kubectl-rollout", json!({"f:restarted": {}})),
            entry("operator", json!({"f:its": {}})),
        ];
        assert!(keep(&live, &["bowline"], &mut entries));
        assert_eq!(entries[4], entry(KEEPER, json!({"f:ports": {port: {"f:port": {}}}, "f:restarted": {}})));
        assert!(!keep(&live, &["bowline"], &mut entries));
    }
}
