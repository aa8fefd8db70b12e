//! Charts in OCI registries.

mod challenge;
mod credentials;
mod manifest;
mod reference;
mod session;

use std::sync::Arc;

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_net::OnceMap;
use bowline_template::semver::Version;
use bytes::Bytes;
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::credentials::Credential;
pub(crate) use self::manifest::Layers;
use self::manifest::Manifest;
pub(crate) use self::reference::Reference;
use self::reference::{tag_of_version, version_of_tag};
use self::session::Session;
use crate::http::{Address, Http, Response};
use crate::remote::Access;
use crate::task::Result;
use crate::{Options, version};

const MOST_MANIFESTS: usize = 32;
const MOST_TAG_PAGES: usize = 1000;

/// What a run has learnt about registries.
#[derive(Default)]
pub(crate) struct Registries {
    /// By host, and by whether plain HTTP was asked for.
    roots: OnceMap<(String, bool), Address>,
    credentials: OnceMap<String, Option<Credential>>,
    /// By reference, and by whether a login was given for it.
    sessions: OnceMap<(Reference, bool), Arc<Session>>,
    /// With the hosts that registries send their clients on to.
    anonymous: OnceMap<Address, Arc<Session>>,
    versions: OnceMap<Reference, Arc<[String]>>,
    layers: OnceMap<(Reference, String), Layers>,
}

/// One chart's repository in a registry.
pub(crate) struct Registry<'a> {
    pub known: &'a Registries,
    pub http: &'a Http,
    pub options: &'a Options,
    pub reference: &'a Reference,
    pub access: &'a Access,
}

impl Registry<'_> {
    /// The version that is meant, and the digests of its files.
    pub async fn resolve(&self, requested: &str) -> Result<(String, Layers)> {
        let (version, name) = match self.reference.digest {
            Some(digest) => (String::new(), digest.to_string()),
            None if version::is_range(requested) => {
                let versions = self.known_versions().await?;
                let chosen =
                    version::choose(&self.reference.to_string(), requested, &versions, String::as_str)?;
                (chosen.to_owned(), tag_of_version(chosen)?)
            }
            None => (requested.to_owned(), tag_of_version(requested)?),
        };
        let layers = self.known.layers.get((self.reference.clone(), name.clone()), self.chart_layers(&name));
        Ok((version, layers.await?))
    }

    pub async fn known_versions(&self) -> Result<Arc<[String]>> {
        self.known.versions.get(self.reference.clone(), self.versions()).await
    }

    pub async fn blob(&self, digest: Digest) -> Result<Bytes> {
        Ok(self.get(&format!("blobs/{digest}"), None).await?.ok()?.body)
    }

    /// Whether it is reached without TLS.
    pub async fn is_plain(&self) -> Result<bool> {
        Ok(!self.open().await?.base.is_https())
    }

    /// Whether it gives a manifest to a client that has no credentials.
    pub async fn is_public(&self, manifest: Digest) -> Result<bool> {
        let session = self.open().await?;
        let address = session.base.join(&format!("manifests/{manifest}"))?;
        Ok(!session.get(self.http, &address, Some(manifest::TYPES), async { None }).await?.is_refusal())
    }

    /// Looks through an image index for the manifest of a chart, among images and attestations.
    async fn chart_layers(&self, name: &str) -> Result<Layers> {
        let mut pending = vec![(name.to_owned(), self.reference.digest)];
        let mut absent = None;
        for _ in 0..MOST_MANIFESTS {
            let Some((next, digest)) = pending.pop() else { break };
            let response = self.get(&format!("manifests/{next}"), Some(manifest::TYPES)).await?;
            // A mirror may have copied only a part of an index.
            let is_absent = response.status == StatusCode::NOT_FOUND;
            let response = match self.found(response, &format!("has nothing under `{next}`")) {
                Err(error) if is_absent => {
                    absent = Some(error);
                    continue;
                }
                response => response?,
            };
            if digest.is_some_and(|digest| digest != Digest::of(&response.body)) {
                return Err(Diagnostic::coded(
                    ErrorCode::DigestMismatch,
                    format!("the registry sent other content for {}", self.reference),
                ));
            }
            let manifest: Manifest = json(&response)?;
            if let Some(layers) = manifest.layers(Digest::of(&response.body)) {
                return Ok(layers);
            }
            pending.extend(
                manifest.children().into_iter().rev().map(|digest| (digest.to_string(), Some(digest))),
            );
        }
        let mut error = Diagnostic::coded(
            ErrorCode::InvalidChart,
            format!("`{name}` in {} is not a Helm chart", self.reference),
        );
        if !pending.is_empty() {
            error = error.with_note(format!("only {MOST_MANIFESTS} manifests of its index were read"));
        }
        Err(absent.unwrap_or(error))
    }

    async fn versions(&self) -> Result<Arc<[String]>> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let mut versions = Vec::new();
        let mut path = "tags/list".to_owned();
        for _ in 0..MOST_TAG_PAGES {
            let response = self.found(self.get(&path, None).await?, "does not exist")?;
            let tags = json::<Page>(&response)?.tags.unwrap_or_default();
            versions.extend(
                tags.iter().map(|tag| version_of_tag(tag)).filter(|tag| Version::parse_strict(tag).is_ok()),
            );
            match response.headers("link").find_map(next_link) {
                Some(next) => path = response.address.join(next)?.url().to_string(),
                None => return Ok(versions.into()),
            }
        }
        Err(Diagnostic::coded(
            ErrorCode::LimitExceeded,
            format!("{} lists more than {MOST_TAG_PAGES} pages of tags", self.reference),
        )
        .with_hint("ask for an exact version"))
    }

    fn found(&self, response: Response, complaint: &str) -> Result<Response> {
        match response.status {
            StatusCode::NOT_FOUND => Err(response
                .failure()
                .context(format!("{} {complaint}", self.reference))
                .with_hint("check the chart's name and version")),
            _ => response.ok(),
        }
    }

    async fn get(&self, path: &str, accept: Option<&str>) -> Result<Response> {
        let key = (self.reference.clone(), self.access.login.is_some());
        let session = self.known.sessions.get(key, self.open()).await?;
        let address = session.base.join(path)?;
        if !session.base.shares_credentials_with(&address) {
            return Box::pin(self.get_elsewhere(&session, &address)).await;
        }
        // A broken credential program must not stand in the way of a public chart.
        let response =
            session.get(self.http, &address, accept, async { self.credential().await.ok()? }).await?;
        if response.is_refusal() && !response.left_origin {
            Err(self.refusal(&response).await)
        } else {
            Ok(response)
        }
    }

    /// A further page of tags, from the host that the registry has sent its clients on to. It gets no credentials.
    async fn get_elsewhere(&self, own: &Session, address: &Address) -> Result<Response> {
        let address = address.without_login().require_http()?;
        if own.base.is_https() && !address.is_https() {
            let message =
                format!("{} continues its tags at {address}, which does not use TLS", self.reference);
            return Err(Diagnostic::coded(ErrorCode::Tls, message));
        }
        let base = address.join("/")?;
        let open = async {
            Ok(Arc::new(Session::new(
                base.clone(),
                &self.reference.repository,
                self.access.tls.without_identity(),
            )))
        };
        let session = self.known.anonymous.get(base.clone(), open).await?;
        let mut response = session.get(self.http, &address, None, async { None }).await?;
        response.left_origin = true;
        Ok(response)
    }

    async fn open(&self) -> Result<Arc<Session>> {
        let Reference { host, repository, .. } = self.reference;
        let root = self.known.roots.get((host.clone(), self.access.plain_http), self.root()).await?;
        Ok(Arc::new(Session::new(root.join(&format!("{repository}/"))?, repository, self.access.tls.clone())))
    }

    async fn root(&self) -> Result<Address> {
        let host =
            if self.reference.host == "docker.io" { "registry-1.docker.io" } else { &self.reference.host };
        let secure = Address::parse(&format!("https://{host}/v2/"))?;
        let plain = Address::parse(&format!("http://{host}/v2/"))?;
        let listed = self.options.environment.text("BOWLINE_PLAIN_HTTP_REGISTRIES").unwrap_or_default();
        let is_plain = self.access.plain_http
            || listed.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(host))
            || (secure.is_loopback() && self.http.is_plain(&secure, &plain, &self.access.tls).await?);
        Ok(if is_plain { plain } else { secure })
    }

    async fn credential(&self) -> Result<Option<Credential>> {
        let host = &self.reference.host;
        match &self.access.login {
            Some(login) => Ok(Some(Credential::Login(login.clone()))),
            None => self.known.credentials.get(host.clone(), credentials::find(host, self.options)).await,
        }
    }

    async fn refusal(&self, response: &Response) -> Diagnostic {
        let host = &self.reference.host;
        let error = match self.credential().await {
            Err(error) => return error.context(format!("{} needs a login", self.reference)),
            Ok(Some(_)) => response
                .failure()
                .context(format!("the credentials for {host} give no access to {}", self.reference)),
            Ok(None) => credentials::config_files(&self.options.environment).iter().fold(
                response.failure().context(format!("{} needs a login, or does not exist", self.reference)),
                |error, file| error.with_note(format!("no credentials for {host} in {}", file.display())),
            ),
        };
        error.with_hint(format!("{}; or run `docker login {host}`", self.access.advice()))
    }
}

fn json<T: DeserializeOwned>(response: &Response) -> Result<T> {
    serde_json::from_slice(&response.body).map_err(|error| {
        Diagnostic::coded(
            ErrorCode::SourceFailed,
            format!("{} did not answer as an OCI registry does", response.address),
        )
        .with_cause(error)
    })
}

fn next_link(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(target, _)| target)
}
