//! The changes to the schema of a kind that kro refuses, since stored instances might no longer fit it.

use std::fmt;

use serde_json::Value as Json;

use crate::{Definition, FieldPath};

const LOWER_BOUNDS: [&str; 3] = ["minimum", "minLength", "minItems"];
const UPPER_BOUNDS: [&str; 3] = ["maximum", "maxLength", "maxItems"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BreakingChange {
    path: FieldPath,
    /// `None` if the field is removed.
    change: Option<String>,
}

impl BreakingChange {
    /// Whether the server would drop a value that someone has given an instance.
    pub fn loses_data(&self) -> bool {
        self.change.is_none() && FieldPath::from_keys(["spec"]).contains(&self.path)
    }
}

impl fmt::Display for BreakingChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.path, self.change.as_deref().unwrap_or("is removed"))
    }
}

/// `stored` is the `openAPIV3Schema` of the CRD that kro made of an earlier version of the definition.
pub fn breaking_changes(stored: &Json, definition: &Definition) -> Vec<BreakingChange> {
    let mut found = Vec::new();
    let (spec, status) = (FieldPath::from_keys(["spec"]), FieldPath::from_keys(["status"]));
    compare(&stored["properties"]["spec"], &definition.spec().to_openapi(), &spec, &mut found);
    // kro infers the types of the status in its own way, so only its fields are compared.
    let declared = &definition.document()["spec"]["schema"]["status"];
    let is_removed =
        |name: &&String| !matches!(name.as_str(), "state" | "conditions") && declared[name].is_null();
    let removed = properties(&stored["properties"]["status"]).map(|(name, _)| name).filter(is_removed);
    found.extend(removed.map(|name| BreakingChange { path: status.key(name), change: None }));
    found
}

fn compare(old: &Json, new: &Json, path: &FieldPath, found: &mut Vec<BreakingChange>) {
    let changed =
        |path: &FieldPath, change: String| BreakingChange { path: path.clone(), change: Some(change) };
    if let (Some(old), Some(new)) = (old["type"].as_str(), new["type"].as_str())
        && old != new
    {
        return found.push(changed(path, format!("changes from {old} to {new}")));
    }
    found.extend(narrowings(old, new).into_iter().map(|change| changed(path, change)));
    let is_required = |parent: &Json, name: &str| items(&parent["required"]).iter().any(|it| it == name);
    for (name, field) in properties(new).filter(|(name, _)| is_required(new, name)) {
        let (earlier, has_default) = (&old["properties"][name], !field["default"].is_null());
        let change = match earlier.is_null() {
            true if !has_default => "is new, and required without a default",
            false if !is_required(old, name) => "becomes required",
            false if !earlier["default"].is_null() && !has_default => "is required, and loses its default",
            _ => continue,
        };
        found.push(changed(&path.key(name), change.to_owned()));
    }
    for (name, field) in properties(old) {
        match &new["properties"][name] {
            Json::Null => found.push(BreakingChange { path: path.key(name), change: None }),
            kept => compare(field, kept, &path.key(name), found),
        }
    }
    if old["items"].is_object() {
        compare(&old["items"], &new["items"], &path.index(0), found);
    }
}

/// The ways in which one field allows fewer values than it did.
fn narrowings(old: &Json, new: &Json) -> Vec<String> {
    let mut changes = Vec::new();
    if new["pattern"].is_string() && new["pattern"] != old["pattern"] {
        changes.push("gets a new `pattern`".to_owned());
    }
    for keyword in LOWER_BOUNDS.into_iter().chain(UPPER_BOUNDS) {
        let Some(bound) = new[keyword].as_f64() else { continue };
        let is_tighter = |was: f64| if LOWER_BOUNDS.contains(&keyword) { bound > was } else { bound < was };
        if old[keyword].as_f64().is_none_or(is_tighter) {
            changes.push(format!("gets the stricter `{keyword}` {bound}"));
        }
    }
    let choices = items(&new["enum"]);
    let dropped =
        items(&old["enum"]).iter().filter(|choice| !choices.is_empty() && !choices.contains(choice));
    changes.extend(dropped.map(|choice| format!("no longer allows {choice}")));
    changes
}

fn properties(schema: &Json) -> impl Iterator<Item = (&String, &Json)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}
