//! Taking out what must not be written, and saying where it was.

use std::fmt;

use bowline_core::field::FieldPath;
use bowline_kube::json::LAST_APPLIED;
use bowline_kube::object::is_secret;
use bowline_source::{CIPHERTEXT, reference_in};
use serde_json::{Map, Value};

use crate::context::mask::strings_in;
use crate::kinds::chart::inputs::COMPUTED_SECRET;

/// Stands for a value that comes from a secret output, or from one that could not be read.
pub(crate) const FROM_OUTPUTS: &str = "secret://(outputs)";

/// The key that marks an object of which SOPS had encrypted a part.
pub(crate) const WAS_ENCRYPTED: &str = "sops";

/// Where the value of a text comes from, if that is not for writing.
fn origin(text: &str) -> Option<&str> {
    match text {
        FROM_OUTPUTS => Some("another node's outputs"),
        COMPUTED_SECRET => Some("a secret"),
        _ if text.starts_with(CIPHERTEXT) => Some("a SOPS file"),
        _ => reference_in(text),
    }
}

/// One of a release's values that is not written.
pub(super) struct Withheld {
    pub keys: Vec<String>,
    /// With references and ciphertext.
    pub written: Value,
    origin: String,
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.written.is_array() { "the whole list " } else { "" };
        let keys: Vec<String> = self.keys.iter().map(|key| key.replace('.', "\\.")).collect();
        write!(f, "{what}`{}` (from {})", keys.join("."), self.origin)
    }
}

/// Removes each such value. A list goes as a whole, since Flux does not merge lists.
pub(super) fn from_values(values: &mut Map<String, Value>) -> Vec<Withheld> {
    let mut removed = Vec::new();
    values.retain(|key, value| {
        if let Value::Object(inner) = value {
            for mut withheld in from_values(inner) {
                withheld.keys.insert(0, key.clone());
                removed.push(withheld);
            }
            return true;
        }
        let Some(origin) = strings_in(value).find_map(origin) else { return true };
        removed.push(Withheld { keys: vec![key.clone()], written: value.clone(), origin: origin.to_owned() });
        false
    });
    removed
}

/// A variable of Flux's that stands for a part of an instance's spec.
pub(super) struct Variable {
    pub name: String,
    pub path: FieldPath,
    origin: String,
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (from {})", self.name, self.origin)
    }
}

/// Puts a variable in the place of each such value. If there is any, every other `$` is doubled, which is how Flux's
/// substitution leaves one alone.
pub(super) fn from_spec(spec: &mut Value) -> Vec<Variable> {
    let mut variables = Vec::new();
    if strings_in(spec).any(|text| origin(text).is_some()) {
        substitute(spec, FieldPath::default(), &mut variables);
    }
    bowline_source::unescape([spec]);
    variables
}

fn substitute(value: &mut Value, path: FieldPath, variables: &mut Vec<Variable>) {
    match value {
        Value::String(text) => {
            let Some(origin) = origin(text).map(str::to_owned) else {
                return *text = text.replace('$', "$$");
            };
            let name =
                path.steps().iter().fold("spec".to_owned(), |name, step| format!("{name}_{}", step.name()));
            let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            while variables.iter().any(|taken| taken.name == name) {
                name.push('_');
            }
            *text = format!("${{{name}}}");
            variables.push(Variable { name, path, origin });
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                substitute(item, path.index(index), variables);
            }
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                substitute(&mut field, path.key(&key), variables);
                fields.insert(key.replace('$', "$$"), field);
            }
        }
        _ => {}
    }
}

const SECRET_FIELDS: [&str; 2] = ["data", "stringData"];

/// Of a Secret, a definition or a decrypted object among the manifests.
pub(crate) fn holds_secret_values(object: &Value) -> bool {
    if object[WAS_ENCRYPTED] == true {
        return true;
    }
    if object["kind"] == "ResourceGraphDefinition" {
        return !from_definition(&mut object.clone()).is_empty();
    }
    is_secret(object) && SECRET_FIELDS.iter().any(|field| !is_blank(&object[field]))
}

/// A password that YAML took for a number is still a password.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(entries) => entries.values().all(is_blank),
        _ => value.is_null() || value == "",
    }
}

/// Removes what the templates of a definition's Secrets spell out, and names it. Expressions stay.
pub(crate) fn from_definition(definition: &mut Value) -> Vec<String> {
    let mut removed = Vec::new();
    // One that was saved from a cluster has a copy of itself there.
    if let Some(annotations) = definition.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut)
    {
        annotations.remove(LAST_APPLIED);
    }
    let resources = definition.pointer_mut("/spec/resources").and_then(Value::as_array_mut);
    for resource in resources.into_iter().flatten().filter(|resource| is_secret(&resource["template"])) {
        let id = resource["id"].as_str().unwrap_or_default().to_owned();
        for field in SECRET_FIELDS {
            let Some(entries) = resource["template"].get_mut(field).and_then(Value::as_object_mut) else {
                continue;
            };
            entries.retain(|key, value| {
                let is_literal = value.as_str().is_none_or(|text| !text.is_empty() && !text.contains("${"));
                removed.extend(is_literal.then(|| format!("`{id}.{field}.{key}`")));
                !is_literal
            });
        }
    }
    removed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_spec_with_secrets_gets_distinct_variables_and_keeps_its_dollars() {
        let mut spec = json!({"a-b": "secret://x", "a": {"b": FROM_OUTPUTS}, "script": ["${HOME} $$"]});
        assert_eq!(from_spec(&mut spec).len(), 2);
        assert_eq!(spec["script"], json!(["$${HOME} $$$$"]));
        let mut variables = [spec["a-b"].as_str().unwrap(), spec["a"]["b"].as_str().unwrap()];
        variables.sort_unstable();
        assert_eq!(variables, ["${spec_a_b_}", "${spec_a_b}"]);

        let mut plain = json!({"script": "${HOME}"});
        assert_eq!((from_spec(&mut plain).len(), plain), (0, json!({"script": "${HOME}"})));
    }
}
