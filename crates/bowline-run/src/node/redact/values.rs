//! Rewriting one value of a diff: the contents of Secrets, generated lines, and what looks like an old secret.

use std::collections::HashSet;

use bowline_core::secret::MASK;
use bowline_kube::json::LAST_APPLIED;
use bowline_kube::object::is_secret;
use serde_json::Value;

use crate::context::diff::GENERATED;
use crate::context::mask::{is_telling, strings_in};

/// Rewrites each key, string and number. A number stays one unless its text changes.
pub(crate) fn map_text(value: &Value, rewrite: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => rewrite(text).into(),
        Value::Number(number) => match (rewrite(&number.to_string()), number.to_string()) {
            (text, own) if text == own => value.clone(),
            (text, _) => text.into(),
        },
        Value::Array(items) => items.iter().map(|item| map_text(item, rewrite)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (rewrite(key), map_text(field, rewrite))).collect()
        }
        _ => value.clone(),
    }
}

/// Keeps the keys and masks the values.
pub(crate) fn keys_only(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.keys().map(|key| (key.clone(), Value::from(MASK))).collect(),
        _ => MASK.into(),
    }
}

/// Whether the values under that key of `parent` are never shown.
pub(crate) fn is_sealed(parent: &Value, key: &str) -> bool {
    key == LAST_APPLIED || (is_secret(parent) && matches!(key, "data" | "stringData"))
}

/// Masks the contents of every Secret in the value, such as the templates in a definition.
pub(crate) fn without_secrets(value: &Value) -> Value {
    let field = |(key, field): (&String, &Value)| {
        (key.clone(), if is_sealed(value, key) { keys_only(field) } else { without_secrets(field) })
    };
    match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(without_secrets).collect(),
        _ => value.clone(),
    }
}

/// Puts a placeholder for each line or value in which `second`, a second render, differs.
pub(crate) fn without_generated(value: &Value, second: &Value) -> Value {
    match (value, second) {
        _ if value == second => value.clone(),
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().map(|(key, field)| (key.clone(), without_generated(field, &second[key]))).collect()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(index, item)| without_generated(item, &second[index])).collect()
        }
        (Value::String(text), Value::String(second)) => {
            let fixed: HashSet<&str> = second.lines().collect();
            hide_lines(text, GENERATED, |line| !fixed.contains(line)).into()
        }
        _ => GENERATED.into(),
    }
}

/// `before` without what may be an earlier secret. With `is_secret`, `after` hides one, and any line that it lacks may
/// be the one that it replaces. `name` is what the value is called.
pub(crate) fn without_earlier_secrets(
    before: &Value,
    after: Option<&Value>,
    name: &str,
    is_secret: bool,
) -> Value {
    let staying: HashSet<&str> = after.into_iter().flat_map(strings_in).flat_map(str::lines).collect();
    let scrubber = Scrubber { staying, is_secret, is_removed: after.is_none() };
    scrubber.scrub(before, name)
}

struct Scrubber<'a> {
    staying: HashSet<&'a str>,
    is_secret: bool,
    is_removed: bool,
}

impl Scrubber<'_> {
    fn scrub(&self, value: &Value, name: &str) -> Value {
        // A number that changes is a lifetime or a length, such as `tokenTTL`.
        let is_suspect = self.is_secret || ((self.is_removed || value.is_string()) && is_telling(name));
        match value {
            Value::Object(fields) => {
                // An entry of `env` is called by its `name`.
                let called = |key| value["name"].as_str().filter(|_| key == "value").unwrap_or(key);
                fields
                    .iter()
                    .map(|(key, field)| (key.clone(), self.scrub(field, called(key.as_str()))))
                    .collect()
            }
            Value::Array(items) => items.iter().map(|item| self.scrub(item, name)).collect(),
            Value::String(text) => {
                let assigns_one =
                    |line: &str| line.rsplit_once(['=', ':']).is_some_and(|(key, _)| is_telling(key));
                hide_lines(text, MASK, |line| {
                    !self.staying.contains(line) && (is_suspect || assigns_one(line) || has_login(line))
                })
                .into()
            }
            Value::Number(_) if is_suspect => MASK.into(),
            _ => value.clone(),
        }
    }
}

/// Whether the line has an address such as `postgres://user:password@host`.
fn has_login(line: &str) -> bool {
    line.split("://").skip(1).any(|rest| {
        let address = rest.split(char::is_whitespace).next().unwrap_or_default();
        let login = address.split_once('@').and_then(|(login, _)| login.split_once(':'));
        login.is_some_and(|(user, password)| !user.contains('/') && password != MASK)
    })
}

/// One placeholder stands for each run of hidden lines.
fn hide_lines(text: &str, placeholder: &str, is_hidden: impl Fn(&str) -> bool) -> String {
    let mut lines: Vec<&str> = text
        .split('\n')
        .map(
            |line| {
                if !line.is_empty() && is_hidden(line.trim_end_matches('\r')) { placeholder } else { line }
            },
        )
        .collect();
    lines.dedup_by(|a, b| a == b && *a == placeholder);
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_with_a_generated_line_still_shows_the_rest() {
        let [own, second] =
            ["a", "b"].map(|password| json!({"file": format!("host: db\npassword: {password}\n")}));
        assert_eq!(without_generated(&own, &second), json!({"file": "host: db\n(generated)\n"}));
    }

    #[test]
    fn a_secret_inside_another_object_shows_its_keys_only() {
        let inside = |value| json!({"list": [{"apiVersion": "v1", "kind": "Secret", "stringData": {"a": value}}], "data": "x"});
        assert_eq!(without_secrets(&inside("literal")), inside(MASK));
    }

    #[test]
    fn the_value_that_a_secret_replaces_is_hidden_too() {
        let (before, after) = (json!(["serve", "--key=old"]), json!(["serve", "--key=***"]));
        assert_eq!(without_earlier_secrets(&before, Some(&after), "args", true), json!(["serve", "***"]));
        assert_eq!(without_earlier_secrets(&before, Some(&after), "args", false), before);
    }

    #[test]
    fn a_removed_value_is_hidden_if_its_name_tells() {
        let env = |name| without_earlier_secrets(&json!({"name": name, "value": "old"}), None, "env", false);
        assert_eq!(env("DB_PASSWORD"), json!({"name": "DB_PASSWORD", "value": "***"}));
        assert_eq!(env("SECRET_NAME")["value"], "old");
    }

    #[test]
    fn an_earlier_password_is_hidden_when_plain_text_takes_its_place() {
        let shown = |name, old: &str| without_earlier_secrets(&json!(old), Some(&json!("none")), name, false);
        assert_eq!(shown("DB_PASSWORD", "old"), MASK);
        assert_eq!(shown("url", "postgres://shop:o/ld@db:5432/shop"), MASK);
        for plain in ["https://db:5432/shop", "oci://registry/app:1@sha256:0", "ssh://git@host:22"] {
            assert_eq!(shown("url", plain), plain);
        }
        assert_eq!(shown("checksum/secret", "0a"), "0a");
    }
}
