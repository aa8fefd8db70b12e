//! A release's patches as the post-renderer of a HelmRelease.

use bowline_core::field::{FieldPath, Step, matches_pattern};
use bowline_stack::{DeclaredPatch, Node, Patch, PatchTarget};
use serde_json::{Map, Value, json};

use super::check::FluxObject;
use super::check::checksums::HeldChecksum;
use crate::context::mask::strings_in;

/// Whether the patch may hold a secret, which the files must not show.
pub(super) fn is_secret(node: &Node, DeclaredPatch { patch, .. }: &DeclaredPatch) -> bool {
    let build = node.release().and_then(|release| release.build.as_deref());
    writes_secret(patch)
        || build.is_some_and(|it| strings_in(&patch.patch).any(|text| it.secrets.contains(text)))
}

/// The entry of `kustomize.patches` that keeps the fields which are left to others from Flux, if the object has any.
pub(super) fn dropping_fields(object: &FluxObject) -> Option<Value> {
    let fields = object.fields_to_drop(&object.body);
    let pointers = fields.iter().filter_map(|path| pointer_in(&object.body, path));
    // Removing alone would fail once the chart no longer sets the field.
    let dropping = |path: String| {
        [json!({"op": "add", "path": path, "value": 0}), json!({"op": "remove", "path": path})]
    };
    let operations: Vec<Value> = pointers.flat_map(dropping).collect();
    let target = PatchTarget { group: Some(object.id.group.clone()), ..target_of(object) };
    (!operations.is_empty()).then(|| for_kustomize(&Patch { target, patch: operations.into() }))
}

/// The entries of `kustomize.patches` that hold a checksum.
///
/// A patch has no condition but its target, so the checksum stands in the place of the API version while a target
/// tests it. Were it left there, Helm would refuse the whole manifest.
pub(super) fn holding(checksum: &HeldChecksum, objects: &[FluxObject]) -> Vec<Value> {
    let Some(object) = objects.iter().find(|object| object.id == checksum.object) else { return Vec::new() };
    let path = pointer_in(&object.body, &checksum.path);
    let if_unchanged =
        PatchTarget { version: Some(format!("{}*", checksum.rendered_start)), ..target_of(object) };
    let steps = [
        (target_of(object), json!({"op": "copy", "from": path, "path": "/apiVersion"})),
        (if_unchanged, json!({"op": "replace", "path": path, "value": checksum.deployed})),
        (
            target_of(object),
            json!({"op": "replace", "path": "/apiVersion", "value": object.body["apiVersion"]}),
        ),
    ];
    steps.map(|(target, operation)| for_kustomize(&Patch { target, patch: json!([operation]) })).into()
}

fn target_of(object: &FluxObject) -> PatchTarget {
    PatchTarget {
        kind: Some(object.id.kind.clone()),
        name: Some(object.id.name.clone()),
        namespace: object.body["metadata"]["namespace"]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(str::to_owned),
        ..PatchTarget::default()
    }
}

fn pointer_in(mut value: &Value, path: &FieldPath) -> Option<String> {
    let mut keys = Vec::new();
    for step in path.steps() {
        keys.push(match step {
            Step::Key(key) => key.clone(),
            _ => step.position_in(value.as_array()?)?.to_string(),
        });
        value = step.find(value)?;
    }
    Some(crate::kinds::inputs::pointer(&keys))
}

/// Whether the patch may write what a Secret holds.
fn writes_secret(Patch { target, patch }: &Patch) -> bool {
    let is_content = |key: &str| matches!(key, "data" | "stringData");
    let writes_content = match patch {
        Value::Array(operations) => operations.iter().any(|operation| {
            operation.get("value").is_some()
                && operation["path"].as_str().and_then(|path| path.split('/').nth(1)).is_none_or(is_content)
        }),
        _ => patch.as_object().into_iter().flatten().any(|(key, _)| is_content(key)),
    };
    writes_content && target.kind.as_ref().is_none_or(|kind| matches_pattern(kind, "Secret"))
}

/// An entry of `kustomize.patches`.
pub(super) fn for_kustomize(Patch { target, patch }: &Patch) -> Value {
    let mut patch = patch.clone();
    // kustomize wants an object, and takes the target's identity in place of this one.
    if patch.is_object() && (patch["metadata"].is_object() || patch["metadata"].is_null()) {
        for (key, stand_in) in [("apiVersion", "v1"), ("kind", "Target")] {
            patch[key] = patch[key].as_str().unwrap_or(stand_in).into();
        }
        patch["metadata"]["name"] = "target".into();
    }
    json!({"target": selector(target), "patch": format!("{patch:#}")})
}

fn selector(
    PatchTarget { group, kind, name, labels, version, namespace }: &PatchTarget,
) -> Map<String, Value> {
    let mut selector = Map::new();
    for (key, pattern) in
        [("group", group), ("kind", kind), ("name", name), ("version", version), ("namespace", namespace)]
    {
        selector.extend(pattern.as_deref().map(|pattern| (key.to_owned(), as_regex(pattern).into())));
    }
    let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    selector.extend((!labels.is_empty()).then(|| ("labelSelector".to_owned(), labels.join(",").into())));
    // An empty selector is none, and the patch would then be for the object that it names.
    if selector.is_empty() {
        selector.insert("name".to_owned(), ".*".into());
    }
    selector
}

/// kustomize anchors it, and takes an empty one to match anything.
fn as_regex(pattern: &str) -> String {
    let quoted = pattern.chars().map(|c| match c {
        '*' => ".*".to_owned(),
        _ if c.is_ascii_punctuation() && c != '-' => format!("\\{c}"),
        _ => c.to_string(),
    });
    if pattern.is_empty() { "^$".to_owned() } else { quoted.collect() }
}
