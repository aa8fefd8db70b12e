//! Nulls that server-side apply refuses.
//!
//! A template that leaves a key empty gives null. The server drops such a field from a custom resource that is
//! created or updated, but refuses it in an apply. Null can also be meant, so only the refused ones are removed.

use serde_json::Value;

/// The object without the nulls at `fields`, which are paths as the server spells them. `None` if it has none there.
pub(crate) fn without_nulls_at(object: &Value, fields: &[&str]) -> Option<Value> {
    let mut pruned = object.clone();
    prune(&mut pruned, "", fields);
    (pruned != *object).then_some(pruned)
}

fn prune(value: &mut Value, path: &str, fields: &[&str]) {
    match value {
        Value::Object(entries) => entries.retain(|key, entry| {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            prune(entry, &path, fields);
            !(entry.is_null() && fields.contains(&path.as_str()))
        }),
        Value::Array(items) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| prune(item, &format!("{path}[{index}]"), fields));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_named_nulls_go() {
        let object = json!({"spec": {"a": null, "meant": null, "size": "x", "list": [{"b.c": null}]}});
        let pruned = without_nulls_at(&object, &["spec.a", "spec.size", "spec.list[0].b.c"]);
        assert_eq!(pruned, Some(json!({"spec": {"meant": null, "size": "x", "list": [{}]}})));
        assert_eq!(without_nulls_at(&object, &["spec.size"]), None);
    }
}
