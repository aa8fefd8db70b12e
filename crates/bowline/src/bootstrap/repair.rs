//! The repair of CRD schemas that leave the type of a free-form field open.

use bowline_kube::json::text;
use bowline_kube::object::is_crd;
use serde_json::Value;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const FREE_FORM: [&str; 3] = ["values", "valuesFrom", "postRenderers"];

/// Has each field named `values`, `valuesFrom` or `postRenderers` keep unknown fields, and gives the type `object` to
/// each such field that has no type. Returns the fields that it changed; an object that is no CRD has none.
///
/// Flux's own CRDs do not need it, and a field that took any JSON takes only objects afterwards.
///
/// ```
/// let schema = serde_json::json!({"properties": {"values": {}}});
/// let mut crd = serde_json::json!({
///     "apiVersion": "apiextensions.k8s.io/v1",
///     "kind": "CustomResourceDefinition",
///     "spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]},
/// });
/// assert_eq!(bowline::bootstrap::repair_crd_schema(&mut crd), ["v1.values"]);
/// assert!(bowline::bootstrap::repair_crd_schema(&mut crd).is_empty());
/// ```
pub fn repair_crd_schema(object: &mut Value) -> Vec<String> {
    let (mut changed, is_crd) = (Vec::new(), is_crd(object));
    let versions = object.pointer_mut("/spec/versions").and_then(Value::as_array_mut).filter(|_| is_crd);
    for version in versions.into_iter().flatten() {
        let name = text(&version["name"]).to_owned();
        if let Some(schema) = version.pointer_mut("/schema/openAPIV3Schema") {
            repair(schema, false, &name, &mut changed);
        }
    }
    changed
}

fn repair(schema: &mut Value, is_free_form: bool, path: &str, changed: &mut Vec<String>) {
    let Value::Object(keywords) = schema else { return };
    let keeps_unknown = keywords.get(KEEPS_UNKNOWN).is_some_and(|keeps| keeps == true);
    if (is_free_form && !keeps_unknown) || (keeps_unknown && !keywords.contains_key("type")) {
        keywords.insert(KEEPS_UNKNOWN.to_owned(), true.into());
        keywords.entry("type").or_insert("object".into());
        changed.push(path.to_owned());
    }
    for (name, field) in keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        repair(field, FREE_FORM.contains(&name.as_str()), &format!("{path}.{name}"), changed);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = keywords.get_mut(keyword) {
            repair(inner, false, &format!("{path}{step}"), changed);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_stay_lists_and_alternatives_are_left_alone() {
        let open = json!({KEEPS_UNKNOWN: true});
        let mut schema = json!({"anyOf": [open], "properties": {
            "valuesFrom": {"type": "array", "items": open},
            "labels": {"additionalProperties": open},
            "flags": {"additionalProperties": true},
        }});
        let mut changed = Vec::new();
        repair(&mut schema, false, "v1", &mut changed);
        changed.sort();
        assert_eq!(changed, ["v1.labels.*", "v1.valuesFrom", "v1.valuesFrom[]"]);
        let typed = json!({KEEPS_UNKNOWN: true, "type": "object"});
        assert_eq!(
            schema["properties"]["valuesFrom"],
            json!({"type": "array", KEEPS_UNKNOWN: true, "items": typed})
        );
        assert_eq!(schema["anyOf"][0], open);
    }
}
