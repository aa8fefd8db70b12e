//! Flux's manifest, and what is changed in it.

use bowline_core::{Diagnostic, ErrorCode, Limits};
use bowline_kube::json::text;
use bowline_kube::object::{flatten, is_crd};
use bowline_template::yaml::{self, Numbers};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Those that a hand-off needs. The first is in every installation.
pub(super) const CONTROLLERS: [&str; 3] = ["source-controller", "kustomize-controller", "helm-controller"];
pub(super) const VERSION_LABEL: &str = "app.kubernetes.io/version";
/// The keys under which Flux's objects have the name of its namespace.
const NAMESPACE_KEYS: [&str; 3] = ["namespace", "app.kubernetes.io/instance", "kubernetes.io/metadata.name"];

/// Where Flux comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FluxInstallation {
    /// The bootstrap installs it.
    #[default]
    Managed,
    /// Something else has installed it. It has to be healthy, and is never written to.
    External,
    /// kro is installed alone.
    None,
}

pub(super) struct Manifest {
    pub objects: Vec<Value>,
}

impl Manifest {
    pub fn parse(name: &str, bytes: &[u8], limits: &Limits) -> Result<Self, Diagnostic> {
        let documents = yaml::read_all::<Value>(bytes, Numbers::Integers, limits)
            .map_err(|error| error.in_file(name).discreet_about(bytes))?;
        let objects = documents.into_iter().flat_map(|document| flatten(document.value)).collect();
        let manifest = Self { objects };
        if manifest.source_controller().is_none() {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidManifest,
                format!("{name} is not Flux's manifest: it has no {}", CONTROLLERS[0]),
            )
            .with_hint("use a release's install.yaml, or the output of `flux install --export`"));
        }
        Ok(manifest)
    }

    pub fn source_controller(&self) -> Option<&Value> {
        self.objects.iter().find(|it| it["kind"] == "Deployment" && it["metadata"]["name"] == CONTROLLERS[0])
    }

    /// A release's manifest does not say which release it is.
    pub fn label_with(&mut self, version: &str) {
        let deployments = self.objects.iter_mut().filter(|object| object["kind"] == "Deployment");
        for labels in deployments.filter_map(|it| it.pointer_mut("/metadata/labels")?.as_object_mut()) {
            labels.insert(VERSION_LABEL.to_owned(), version.into());
        }
    }

    /// Moves the Namespace, the objects in it, the subjects of bindings and the addresses of Services.
    pub fn move_to(&mut self, namespace: &str) {
        let from = self.source_controller().map_or("", |it| text(&it["metadata"]["namespace"])).to_owned();
        for object in &mut self.objects {
            if is_namespace(object, &from) {
                object["metadata"]["name"] = namespace.into();
            }
            // In a CRD's schema such words are documentation.
            let part = if is_crd(object) { object.get_mut("metadata") } else { Some(object) };
            part.into_iter().for_each(|part| rename(part, &from, namespace));
        }
    }
}

pub(super) fn is_namespace(object: &Value, name: &str) -> bool {
    object["kind"] == "Namespace" && object["metadata"]["name"] == name
}

fn rename(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) => *text = text.replace(&format!(".{from}.svc"), &format!(".{to}.svc")),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, from, to)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| match field {
            Value::String(name) if name == from && NAMESPACE_KEYS.contains(&key.as_str()) => {
                to.clone_into(name)
            }
            other => rename(other, from, to),
        }),
        _ => {}
    }
}
