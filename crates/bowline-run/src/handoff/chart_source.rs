//! The source from which Flux gets a release's chart, with what it needs to connect.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Diagnostic;
use bowline_kube::json::text;
use bowline_source::{Connection, Credentials, Provenance};
use bowline_stack::Node;
use serde_json::{Value, json};

use super::check::release::CheckedRelease;
use super::content::SecretData;
use super::layout::Layout;
use super::transfer::DOCKER_CONFIG;

const SOURCE_API: &str = "source.toolkit.fluxcd.io/v1";
const OCI_REPOSITORY: &str = "OCIRepository";
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
/// The repository's own `.sourceignore` was not looked at, and so must not count.
const IGNORE_NOTHING: &str = "!*\n/.git/\n";

impl Layout<'_> {
    /// The `chart` or `chartRef` of a HelmRelease, for exactly what the stack comes to now.
    pub(super) async fn chart_spec(
        &mut self,
        node: &Node,
        release: &CheckedRelease,
    ) -> Result<Value, Diagnostic> {
        let by_repository = matches!(
            &release.provenance,
            Provenance::Repository { connection, .. } | Provenance::Manifest { connection, .. } if connection.is_verified
        );
        if node.release().and_then(|release| release.chart.verify).unwrap_or(by_repository) {
            let hint = "Flux checks signatures of Cosign and Notation, under `verify` of the chart's `spec`";
            self.gap(node, "its chart's provenance file is no longer checked", hint);
        }
        let (path, source) = match &release.provenance {
            Provenance::Repository { url, chart, version, connection } => {
                let mut spec = json!({"url": url});
                if url.starts_with("oci://") {
                    spec["type"] = "oci".into();
                } else if connection.passes_credentials {
                    spec["passCredentials"] = true.into();
                }
                let source = self.source(node, "HelmRepository", spec, connection);
                return Ok(
                    json!({"chart": {"spec": {"chart": chart, "version": version, "sourceRef": source}}}),
                );
            }
            Provenance::Manifest { url, digest, connection } => {
                let layer = json!({"mediaType": CHART_LAYER, "operation": "copy"});
                let spec = json!({"url": url, "ref": {"digest": digest.to_string()}, "layerSelector": layer});
                return Ok(json!({"chartRef": self.source(node, OCI_REPOSITORY, spec, connection)}));
            }
            Provenance::Git { url, commit, path, needs_login } => {
                let spec = json!({"url": url, "ref": {"commit": commit}, "ignore": IGNORE_NOTHING});
                let login = if *needs_login { Credentials::Withheld } else { Credentials::None };
                (
                    path.clone(),
                    self.source(node, "GitRepository", spec, &Connection { login, ..Connection::default() }),
                )
            }
            Provenance::InPlace(path) => (path.clone(), self.own_source()),
            Provenance::OutOfReach(why) => {
                let copy = self.copy(&release.chart).await?;
                let message = format!("{copy} is a copy of its chart, since {why}");
                self.gap(node, message, "maintain the copy, or publish the chart in a repository");
                (self.destination.in_repository(&copy), self.own_source())
            }
        };
        let mut spec = json!({"chart": format!("./{path}"), "sourceRef": source});
        if release.follows_commits {
            spec["reconcileStrategy"] = "Revision".into();
        } else if !path.ends_with(".tgz") {
            let hint = "raise it with each change; following commits would alter its objects or run its hooks each time";
            self.gap(node, "Flux takes a change to its chart only with a new `version` in Chart.yaml", hint);
        }
        Ok(json!({"chart": {"spec": spec}}))
    }

    /// A reference to the source with this spec, which is added if it is new.
    fn source(&mut self, node: &Node, kind: &str, mut spec: Value, connection: &Connection) -> Value {
        let url = text(&spec["url"]).to_owned();
        if connection.is_plain_http && url.starts_with("oci://") {
            spec["insecure"] = true.into();
        }
        let is_same = |(known, own, _): &&(Value, Connection, Value)| *known == spec && own == connection;
        if let Some((.., reference)) = self.sources.iter().find(is_same) {
            return reference.clone();
        }
        let name = self.source_names.claim(&self.destination.source_name(kind, &spec));
        let reference = json!({"kind": kind, "name": name});
        self.sources.push((spec.clone(), connection.clone(), reference.clone()));
        for (field, suffix, what, credentials) in [
            ("secretRef", "login", "credentials", &connection.login),
            ("certSecretRef", "tls", "certificates", &connection.certificates),
        ] {
            let secret = format!("{name}-{suffix}");
            let place = format!("the Secret {}/{secret}", self.destination.options.namespace);
            let message = format!("the {what} for {url} are not written");
            match credentials {
                Credentials::None => continue,
                Credentials::Withheld => {
                    self.gap(node, message, format!("put them into {place}, as Flux wants for a {kind}"));
                }
                Credentials::Known(entries) => {
                    let entries =
                        entries.iter().map(|(key, value)| ((*key).to_owned(), value.expose().to_owned()));
                    let mut data: SecretData = entries.collect();
                    if kind == OCI_REPOSITORY && field == "secretRef" {
                        data = docker_config(&url, &data);
                    }
                    self.gap(node, message, format!("Flux takes them from {place}"));
                    self.login_secret(node, &secret, data);
                }
            }
            spec[field] = json!({"name": secret});
        }
        let source = self.object(SOURCE_API, kind, &name, spec, &[]);
        self.top.entry("sources.yaml").or_default().push(source);
        reference
    }
}

/// An OCIRepository takes a login in no other form.
fn docker_config(url: &str, login: &SecretData) -> SecretData {
    let host = url.split('/').nth(2).unwrap_or_default();
    let [username, password] = ["username", "password"].map(|key| login.get(key).map_or("", String::as_str));
    let config = json!({"auths": {host: {"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))}}});
    [(DOCKER_CONFIG.to_owned(), config.to_string())].into()
}
