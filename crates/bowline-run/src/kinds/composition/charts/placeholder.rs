//! The ConfigMap that a composition has in the place of an object of Flux's.
//!
//! It is listed, moved, pruned and undone as any object is. A release is installed after its placeholder is written,
//! and uninstalled before that is deleted.

use bowline_compose::{FieldPath, Rendered};
use bowline_core::ObjectRef;
use bowline_kube::json::{label, text};
use bowline_kube::object::Live;
use serde_json::{Value, json};

use super::RELEASE;
use crate::kinds::flux::ReleaseTarget;

const LABEL: &str = "bowline.dev/placeholder-for";
const RELEASE_PREFIX: &str = "bowline.helmrelease.";

/// A release's has its name and lies beside its records, so that no release can have two, or two owners.
pub(in crate::kinds::composition) fn of(written: &Rendered) -> Rendered {
    let is_release = written.reference.kind == RELEASE;
    let mut reference = of_source(&written.reference);
    if is_release {
        let (namespace, name) = release_named_by(written);
        (reference.namespace, reference.name) =
            (Some(namespace.to_owned()), format!("{RELEASE_PREFIX}{name}"));
    }
    let mut object = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": reference.name, "namespace": reference.namespace, "labels": {LABEL: written.reference.kind}},
    });
    let mut unknown = Vec::new();
    if !is_release {
        let spec = &written.object["spec"];
        object["data"] = json!({"spec": json!({"url": spec["url"], "ref": spec["ref"]}).to_string()});
        unknown.extend((!written.unknown.is_empty()).then(|| FieldPath::from_keys(["data", "spec"])));
    }
    let is_open =
        |key: &&str| text(&object["metadata"][key]).contains("${") || !written.object["spec"].is_object();
    unknown.extend(
        ["name", "namespace"].into_iter().filter(is_open).map(|key| FieldPath::from_keys(["metadata", key])),
    );
    Rendered { resource: written.resource, reference, object, secret: Vec::new(), unknown }
}

pub(super) fn of_source(source: &ObjectRef) -> ObjectRef {
    let name = format!("bowline.{}.{}", source.kind.to_lowercase(), source.name);
    ObjectRef::new("", "ConfigMap", source.namespace.as_deref(), &name)
}

pub(super) fn spec_in(placeholder: &Value) -> Value {
    serde_json::from_str(text(&placeholder["data"]["spec"])).unwrap_or_default()
}

/// The namespace and the name, which is the one that Flux gives it.
pub(super) fn release_named_by(written: &Rendered) -> (&str, String) {
    let own = &written.reference;
    let target =
        ReleaseTarget::new(own.namespace.as_deref().unwrap_or_default(), &own.name, &written.object["spec"]);
    (target.namespace, target.name)
}

/// The namespace and name of the release for which the object stands, if it does.
pub(crate) fn release_behind(object: &Live) -> Option<(&str, &str)> {
    release_named_after(&object.reference).filter(|_| label(&object.state, LABEL) == Some(RELEASE))
}

/// The same, as far as its name tells.
pub(crate) fn release_named_after(object: &ObjectRef) -> Option<(&str, &str)> {
    let name = object.name.strip_prefix(RELEASE_PREFIX).filter(|_| object.is("", "ConfigMap"))?;
    Some((object.namespace.as_deref()?, name))
}
