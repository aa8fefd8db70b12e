//! The passwords that a chart would generate anew in an upgrade, for a release that is not known to be deployed.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_chart::{Chart, Cluster, Document, Entropy, KubeVersion, Offline, Options, Release, Values};
use bowline_core::{Diagnostic, Limits};
use bowline_kube::json::{decoded, text};
use bowline_kube::object::is_secret;
use bowline_stack::Node;
use jiff::Timestamp;
use serde_json::Value;

use crate::context::{Context, random_bytes};

/// Each as `Secret NAME, key KEY`. It needs no cluster: two upgrades of one install are rendered and compared.
///
/// A chart that does not render offline with these values gives none.
pub(super) async fn regenerated(
    context: &Context,
    node: &Node,
    chart: &Arc<Chart>,
    values: &Values,
) -> Vec<String> {
    let probe = Probe {
        name: node.name.clone(),
        namespace: node.namespace.clone(),
        chart: chart.clone(),
        values: values.clone(),
        limits: context.limits,
        now: Timestamp::now(),
    };
    context.compute(move || probe.regenerated()).await.unwrap_or_default()
}

struct Probe {
    name: String,
    namespace: String,
    chart: Arc<Chart>,
    values: Values,
    limits: Limits,
    now: Timestamp,
}

/// Secrets by name, with all their entries under `data`.
type Secrets = BTreeMap<String, Value>;

impl Probe {
    fn regenerated(&self) -> Result<Vec<String>, Diagnostic> {
        let install = self.render(1, Secrets::new())?;
        if !install.generated {
            return Ok(Vec::new());
        }
        let mut documents = install.documents;
        for hook in install.hooks {
            documents.push(Document { source: hook.path, text: hook.manifest, kind: hook.kind });
        }
        let installed = self.secrets(&documents)?;
        let first = self.secrets(&self.render(2, installed.clone())?.documents)?;
        let second = self.secrets(&self.render(2, installed)?.documents)?;

        let mut found = Vec::new();
        for (name, secret) in &first {
            let Some(data) = secret["data"].as_object() else { continue };
            let clear = |value: &Value| decoded(text(value)).unwrap_or_default();
            let has_certificate = data.values().any(|value| clear(value).contains("-----BEGIN CERTIFICATE"));
            for (key, value) in data {
                // Nothing is lost with a certificate that is issued again, or with a new salt.
                let is_renewable =
                    (has_certificate && clear(value).contains("-----BEGIN")) || clear(value).contains("$2a$");
                if !is_renewable && second.get(name).is_none_or(|other| other["data"][key] != *value) {
                    found.push(format!("Secret {name}, key {key}"));
                }
            }
        }
        Ok(found)
    }

    fn render(&self, revision: u32, secrets: Secrets) -> Result<bowline_chart::Rendered, Diagnostic> {
        let release =
            Release { name: &self.name, namespace: &self.namespace, revision, is_install: revision == 1 };
        let entropy = Entropy::new(random_bytes()?, self.now);
        let options = Options { limits: self.limits, skip_schema_validation: true, ..Options::new(entropy) };
        let cluster = Arc::new(Installed { offline: Offline::default(), secrets });
        bowline_chart::render(&self.chart, &self.values, &release, cluster, &options)
    }

    fn secrets(&self, documents: &[Document]) -> Result<Secrets, Diagnostic> {
        let mut secrets = Secrets::new();
        for document in documents.iter().filter(|document| document.kind == "Secret") {
            let mut secret = document.parse(&self.limits)?;
            if !is_secret(&secret) {
                continue;
            }
            let mut data = secret["data"].as_object().cloned().unwrap_or_default();
            for (key, value) in secret["stringData"].as_object().into_iter().flatten() {
                data.insert(key.clone(), BASE64_STANDARD.encode(text(value)).into());
            }
            secret["data"] = data.into();
            secrets.insert(text(&secret["metadata"]["name"]).to_owned(), secret);
        }
        Ok(secrets)
    }
}

/// A cluster that holds nothing but a release's Secrets.
struct Installed {
    offline: Offline,
    secrets: Secrets,
}

impl Cluster for Installed {
    fn kube_version(&self) -> KubeVersion {
        self.offline.kube_version()
    }

    fn has_api(&self, api: &str) -> bool {
        self.offline.has_api(api)
    }

    fn api_versions(&self) -> Vec<String> {
        self.offline.api_versions()
    }

    fn lookup(&self, _: &str, kind: &str, _: &str, name: &str) -> Result<Option<Value>, Diagnostic> {
        Ok(if kind == "Secret" { self.secrets.get(name).cloned() } else { None })
    }
}
