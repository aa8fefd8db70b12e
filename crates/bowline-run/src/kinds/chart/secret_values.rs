//! Where a release's values hold secrets, as the layers are merged.

use std::collections::{BTreeSet, HashSet};

use bowline_chart::Values;
use bowline_core::Secret;
use bowline_source::reference_in;
use serde_json::Value;

use crate::kinds::inputs::value_at;

/// The secrets that the layers have set so far, each with its path. A later layer may replace one.
#[derive(Default)]
pub(super) struct SecretValues(Vec<(Vec<String>, Value)>);

impl SecretValues {
    /// Notes the texts and numbers of a SOPS file that were encrypted.
    pub(super) fn add_decrypted(&mut self, layer: &Values, secrets: &[Secret]) {
        let texts: HashSet<&str> = secrets.iter().map(Secret::expose).collect();
        // In values, every number is a float.
        let numbers: HashSet<u64> =
            texts.iter().filter_map(|text| text.parse().ok()).map(f64::to_bits).collect();
        self.add_leaves(layer, |leaf| match leaf {
            Value::String(text) => texts.contains(text.as_str()),
            _ => leaf.as_f64().is_some_and(|number| numbers.contains(&number.to_bits())),
        });
    }

    /// Notes the inputs that were computed from secret outputs.
    pub(super) fn add_paths(&mut self, layer: &Values, paths: &[Vec<String>]) {
        for path in paths {
            let Some(value) = value_at(layer, path) else { continue };
            self.0.push((path.clone(), value.clone()));
            // A map may yet be merged with others.
            if let Value::Object(fields) = value {
                let below: Vec<_> =
                    fields.keys().map(|key| [path, std::slice::from_ref(key)].concat()).collect();
                self.add_paths(layer, &below);
            }
        }
    }

    /// A JSON pointer to each secret of the merged values, whose references are still to be resolved.
    pub(super) fn pointers_in(mut self, merged: &Values) -> Vec<String> {
        self.add_leaves(merged, |leaf| leaf.as_str().and_then(reference_in).is_some());
        let standing = self.0.iter().filter(|(path, value)| value_at(merged, path) == Some(value));
        let paths: BTreeSet<&[String]> = standing.map(|(path, _)| path.as_slice()).collect();
        let is_outermost = |path: &&&[String]| (1..path.len()).all(|end| !paths.contains(&path[..end]));
        paths.iter().filter(is_outermost).map(|path| crate::kinds::inputs::pointer(path)).collect()
    }

    fn add_leaves(&mut self, values: &Values, is_secret: impl Fn(&Value) -> bool) {
        let mut path = Vec::new();
        for (key, value) in values {
            self.visit(&mut path, key.clone(), value, &is_secret);
        }
    }

    fn visit(
        &mut self,
        path: &mut Vec<String>,
        step: String,
        value: &Value,
        is_secret: &dyn Fn(&Value) -> bool,
    ) {
        path.push(step);
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| self.visit(path, key.clone(), field, is_secret));
            }
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.visit(path, index.to_string(), item, is_secret));
            }
            leaf if is_secret(leaf) => self.0.push((path.clone(), leaf.clone())),
            _ => {}
        }
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_counts_until_a_later_layer_replaces_it() {
        let values = |value: Value| value.as_object().unwrap().clone();
        let mut secrets = SecretValues::default();
        let decrypted = ["a", "b", "1234567"].map(Secret::new);
        secrets.add_decrypted(
            &values(json!({"kept": "a", "replaced": "b", "pin": 1234567.0, "clear": "c"})),
            &decrypted,
        );
        secrets.add_paths(&values(json!({"map": {"k": 1}})), &[vec!["map".to_owned()]]);
        let merged = json!({"kept": "a", "replaced": "x", "pin": 1234567.0, "clear": "c", "map": {"k": 1, "more": 2},
            "a/b": ["secret://x"]});
        assert_eq!(secrets.pointers_in(&values(merged)), ["/a~1b/0", "/kept", "/map/k", "/pin"]);
    }
}
