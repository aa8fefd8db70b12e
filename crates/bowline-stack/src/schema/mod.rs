//! The JSON Schema of stack files, for editors. A test holds its keys and choices to those of the reader.

mod nodes;
mod settings;
mod shapes;

use serde_json::{Value, json};

use self::shapes::{Key, block, choice, defined, list, map, text};

/// One schema for `stack.yaml` and `release.yaml`, told apart by `chart` or `kind`.
pub fn json_schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "bowline stack file",
        "description": "A stack.yaml or a release.yaml",
        "if": {
            "type": "object",
            "anyOf": [{"required": ["chart"]}, {"required": ["kind"], "properties": {"kind": {"const": "Release"}}}],
        },
        "then": file("Release", &["name", "chart"], nodes::release()),
        "else": file("Stack", &[], stack()),
        "definitions": {
            "defaults": block(&[], nodes::defaults()),
            "cluster": nodes::cluster(),
            "apply": block(&[], nodes::apply()),
            "releaseApply": block(&[], [nodes::apply(), nodes::chart_apply()].concat()),
            "verify": nodes::verify(),
            "diff": nodes::diff(),
            "hooks": nodes::hooks(),
            "hook": nodes::hook(),
            "runner": settings::runner(),
            "cli": settings::cli(),
        },
    })
}

fn file(kind: &str, required: &[&str], keys: Vec<Key>) -> Value {
    let header = [
        ("apiVersion", choice(&["bowline/v1", "torque.dev/v1"]), "The format. Optional"),
        ("kind", choice(&[kind]), "What the file holds. Optional"),
    ];
    let mut file = block(required, header.into_iter().chain(keys));
    file["patternProperties"] = json!({"^x-": {"description": "A place to define YAML anchors"}});
    file
}

#[rustfmt::skip]
fn stack() -> Vec<Key> {
    let own = vec![
        ("name", text(), "The stack's name, which marks what it owns. Root file only. Default: the folder's"),
        ("defaultProfile", text(), "The profile to use when none is asked for. Root file only"),
        ("repositories", map(text()), "Names for chart repositories, each with its URL. Root file only"),
        ("profiles", map(block(&[], scope())), "Named variants of the stack, chosen with --profile"),
        ("releases", list(block(&["name", "chart"], nodes::release())), "Helm releases"),
        ("manifests", list(block(&["name", "path"], nodes::manifests())), "Sets of plain Kubernetes objects"),
        ("compositions", list(block(&["name", "definition"], nodes::composition())),
            "Instances of kro ResourceGraphDefinitions"),
    ];
    [own, scope()].concat()
}

/// What a stack file and a profile have in common.
fn scope() -> Vec<Key> {
    vec![
        ("defaults", defined("defaults"), "What every node in and below this folder inherits"),
        ("hooks", defined("hooks"), "Hooks for each node in and below this folder, or for the whole run"),
        ("runner", defined("runner"), "How much runs at once. Root file only"),
        ("cli", defined("cli"), "Defaults for flags. Root file only"),
    ]
}
