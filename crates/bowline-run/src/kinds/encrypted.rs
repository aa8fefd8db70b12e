//! Which fields of a manifest SOPS had encrypted.

use bowline_core::field::FieldPath;
use bowline_kube::json::text;
use bowline_source::{CIPHERTEXT, DecryptedDocument};
use serde_json::Value;

use crate::context::events::Events;
use crate::context::secrecy::SecretFields;

/// These say which object it is, so they are shown even where SOPS has encrypted a whole document.
const IDENTITY: [&[&str]; 4] =
    [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// Adds the fields that were encrypted to `secret`, and has what they hold masked from here on.
pub(super) fn note_secrets(document: &DecryptedDocument, secret: &mut SecretFields, events: &Events) {
    let mut pending = vec![(&document.clear, &document.written)];
    while let Some((body, written)) = pending.pop() {
        if let Some(items) = body["items"].as_array().filter(|_| text(&body["kind"]).ends_with("List")) {
            pending.extend(paired(items, &written["items"]));
            continue;
        }
        let mut found = Vec::new();
        collect(body, written, FieldPath::default(), &mut found);
        let identity = IDENTITY.map(FieldPath::from_keys);
        found.retain(|(path, _)| !identity.contains(path));
        // A label often repeats the name, which would then be masked in every message.
        let is_shown = |value: &Value| identity.iter().any(|path| path.find(body) == Some(value));
        found.iter().filter(|(_, value)| !is_shown(value)).for_each(|(_, value)| events.conceal_all(value));
        secret.add_paths(body, &Vec::from_iter(found.into_iter().map(|(path, _)| path)));
    }
}

/// Finds the values that are not in clear in the file.
fn collect<'v>(clear: &'v Value, written: &Value, path: FieldPath, found: &mut Vec<(FieldPath, &'v Value)>) {
    match clear {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| collect(field, &written[key], path.key(key), found));
        }
        Value::Array(items) => {
            for (index, (item, written)) in paired(items, written).enumerate() {
                collect(item, written, path.index(index), found);
            }
        }
        _ if clear != written => found.push((path, clear)),
        _ => {}
    }
}

/// Each item with its counterpart in the file, where SOPS has made an item of each comment too.
fn paired<'c, 'w>(items: &'c [Value], written: &'w Value) -> impl Iterator<Item = (&'c Value, &'w Value)> {
    let is_comment =
        |item: &Value| text(item).starts_with(CIPHERTEXT) && text(item).ends_with("type:comment]");
    let counterparts = written.as_array().into_iter().flatten().filter(move |item| !is_comment(item));
    items.iter().zip(counterparts.chain(std::iter::repeat(&Value::Null)))
}
