//! Objects that server-side apply refuses, and that Helm 3 and `kubectl` would write.

use bowline_core::field::FieldPath;
use serde_json::Value;

use super::server_path;
use crate::error::{ApiError, Cause};

/// Keys of lists in built-in kinds that a template may leave empty.
const OPTIONAL_KEYS: [&str; 3] = ["name", "protocol", "ip"];

/// What it takes to get past one of the server's complaints.
#[derive(Debug, PartialEq)]
pub(super) enum Remedy {
    /// An unknown field, which the server would not store anyway.
    LeaveOut(FieldPath),
    /// A list whose keys repeat or are missing.
    ClientSide,
}

/// A remedy for each complaint about `body`. `None` if one has none, as an unknown field that is not in `previous`.
pub(super) fn remedies(error: &ApiError, body: &Value, previous: Option<&Value>) -> Option<Vec<Remedy>> {
    let status = error.status().filter(|status| status.is_schema_refusal())?;
    // The server gives no causes, only one line of its message for each.
    let (_, complaints) = status.message.split_once("): ")?;
    let remedy = |complaint: &str| {
        let Some(field) = complaint.strip_suffix(": field not declared in schema") else {
            let signs = [": duplicate entries for key", "has an element that omits "];
            return signs.iter().any(|sign| complaint.contains(sign)).then_some(Remedy::ClientSide);
        };
        let path = server_path::resolve(field, body)?;
        path.get(previous?).map(|_| Remedy::LeaveOut(path.clone()))
    };
    let lines = complaints.lines().map(str::trim).filter(|line| *line != "errors:");
    lines.map(remedy).collect::<Option<Vec<_>>>().filter(|remedies| !remedies.is_empty())
}

/// Whether the server has refused a null of its own making: an apply that empties a map of a custom resource leaves one.
pub(super) fn is_emptied_map(error: &ApiError) -> bool {
    let is_null = |cause: &Cause| {
        cause.reason == "FieldValueTypeInvalid" && cause.message.starts_with(r#"Invalid value: "null""#)
    };
    error.status().is_some_and(|status| status.causes().iter().any(is_null))
}

/// Whether an item of some list has a null for its key.
pub(super) fn has_null_key(value: &Value) -> bool {
    let is_keyless =
        |item: &Value| OPTIONAL_KEYS.iter().any(|&key| item.get(key).is_some_and(Value::is_null));
    match value {
        Value::Object(fields) => fields.values().any(has_null_key),
        Value::Array(items) => items.iter().any(|item| is_keyless(item) || has_null_key(item)),
        _ => false,
    }
}

/// A null key matches no stored item, so each apply would add one more. A key that is absent gets its default.
pub(super) fn drop_null_keys(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_null_keys),
        Value::Array(items) => {
            for item in items {
                if let Value::Object(fields) = item {
                    fields.retain(|key, value| !(value.is_null() && OPTIONAL_KEYS.contains(&key.as_str())));
                }
                drop_null_keys(item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::{Fault, Status};

    #[test]
    fn only_repeated_keys_and_unknown_fields_of_old_have_a_remedy() {
        let (body, previous) = (json!({"old": 1, "new": 1}), json!({"old": 2}));
        let remedies_for = |complaints: &str| {
            let message = format!("failed to create typed patch object (a/b; /v1, Kind=Pod): {complaints}");
            let reply = json!({"message": message}).to_string();
            let status = Status::from_reply(http::StatusCode::INTERNAL_SERVER_ERROR, reply.as_bytes());
            remedies(&ApiError::new("apply", Fault::Refused(status)), &body, Some(&previous))
        };
        let repeated = r#".env: duplicate entries for key [name="A"]"#;
        assert_eq!(
            remedies_for(&format!("errors:\n  {repeated}\n  .old: field not declared in schema")),
            Some(vec![Remedy::ClientSide, Remedy::LeaveOut(FieldPath::from_keys(["old"]))])
        );
        assert_eq!(
            remedies_for(&format!("errors:\n  {repeated}\n  .new: field not declared in schema")),
            None
        );
        assert_eq!(remedies_for(".old: expected string, got 1"), None);
    }
}
