//! What kustomize reads otherwise than Helm does. helm-controller passes each manifest through it, to add its labels.

use bowline_chart::{Document, split_manifest};
use bowline_core::field::FieldPath;
use bowline_core::{Diagnostic, Limits};
use bowline_kube::change::compare;
use bowline_kube::json::annotation;
use bowline_template::Value as Scalar;
use bowline_template::yaml::marked::{self, Content, Documents, Node, Version};
use bowline_template::yaml::{self, Numbers};
use serde_json::{Map, Value};

use super::values::{has_next_line, visit};
use super::{FluxObject, identity};

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// Each place in the manifest that would change or be refused, in words and without its value.
pub(super) fn misreadings(manifest: &str, limits: &Limits) -> Result<Vec<String>, Diagnostic> {
    let mut found = Vec::new();
    for document in split_manifest(manifest, limits)? {
        let body = document.parse(limits)?;
        let mut problems = Vec::new();
        match marked::read(document.text.as_bytes(), Version::V3, Documents::First, limits, |_, _| ()) {
            Ok(roots) => {
                roots.iter().for_each(|root| inspect(root, &body, FieldPath::default(), &mut problems))
            }
            // Helm has read the same text, and differs only in this.
            Err(_) => problems.push("a repeated key".to_owned()),
        }
        let trimmed = Document { text: document.text.trim_end().to_owned(), ..document };
        let shortened = compare(&body, &trimmed.parse(limits)?).into_iter();
        problems.extend(shortened.map(|it| format!("the blank lines at the end of `{}`", it.path)));
        let object = identity(&body, "");
        found.extend(problems.iter().map(|problem| format!("{problem} in {} {}", object.kind, object.name)));
    }
    Ok(found)
}

/// What kustomize would change, drop or refuse in an object however that is written, in words.
pub(super) fn mishandlings(object: &FluxObject, limits: &Limits) -> Vec<String> {
    let mut problems = Vec::new();
    if annotation(&object.body, LOCAL_CONFIG).is_some_and(|value| value != "false") {
        problems.push(format!("the annotation `{LOCAL_CONFIG}`, which hides it,"));
    }
    // It writes the annotations again, with no quotes around their keys.
    let is_text = |key: &&String| {
        yaml::read::<Value>(key.as_bytes(), Numbers::Floats, limits).is_ok_and(|it| it.is_string())
    };
    let keys = object.body["metadata"]["annotations"].as_object().into_iter().flat_map(Map::keys);
    problems.extend(
        keys.filter(|key| !is_text(key))
            .map(|key| format!("the annotation `{key}`, whose key reads as no text,")),
    );
    visit(&object.body, FieldPath::default(), &mut |path, value| {
        problems.extend(has_next_line(value).then(|| format!("the character U+0085 at `{path}`")));
    });
    problems.iter().map(|problem| format!("{problem} in {} {}", object.id.kind, object.id.name)).collect()
}

/// `helms` is what Helm has made of the same node.
fn inspect(node: &Node<()>, helms: &Value, path: FieldPath, problems: &mut Vec<String>) {
    match &node.content {
        Content::Scalar { text, value: Scalar::Object(_) } if !is_written_back(text) => {
            problems.push(format!("the unquoted date at `{path}`"));
        }
        Content::Scalar { value: Scalar::String(_), .. } if helms.is_boolean() => {
            problems.push(format!("the boolean at `{path}`, which is not spelt true or false,"));
        }
        Content::Scalar { .. } => {}
        Content::List(items) => {
            for (index, item) in items.iter().enumerate() {
                inspect(item, &helms[index], path.index(index), problems);
            }
        }
        Content::Map(entries) => {
            for (key, value) in entries {
                let Content::Scalar { text, value: typed } = &key.content else { continue };
                match helms.get(text).filter(|_| matches!(typed, Scalar::String(_))) {
                    Some(helms) => inspect(value, helms, path.key(text), problems),
                    None => problems.push(format!("an unquoted key under `{path}`")),
                }
            }
        }
    }
}

/// Whether Go prints the time as it is written: in RFC 3339, with no needless zeros.
fn is_written_back(time: &str) -> bool {
    time.as_bytes().get(10) == Some(&b'T') && !time.contains('.') && !time.ends_with("00:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_is_named() {
        let found = |fields: &str| {
            let manifest = format!("---\napiVersion: v1\nkind: Map\nmetadata: {{name: a}}\n{fields}\n");
            misreadings(&manifest, &Limits::default()).unwrap()
        };
        assert_eq!(
            found("data: {a: '2024-01-02', b: 2024-01-02T10:00:00Z, c: 'no', '1': true, d: 0644}"),
            [""; 0]
        );
        assert_eq!(found("data: [{a: 2024-01-02}]"), ["the unquoted date at `data[0].a` in Map a"]);
        for (fields, words) in [
            ("immutable: no", "the boolean at `immutable`"),
            ("data: {9000: a}", "an unquoted key"),
            ("data: {on: a}", "an unquoted key"),
            ("data: {a: b, a: c}", "a repeated key"),
            ("text: |+\n  a\n\n", "the blank lines at the end of `text`"),
        ] {
            assert!(found(fields).concat().contains(words), "{fields}: {:?}", found(fields));
        }
    }
}
