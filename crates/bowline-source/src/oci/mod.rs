//! Charts in OCI registries.

mod challenge;
mod credentials;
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
pub(crate) use self::reference::Reference;
use self::reference::{tag_of_version, version_of_tag};
use self::session::Session;
use crate::http::{Address, Http, Response};
use crate::remote::Access;
use crate::task::Result;
use crate::{Options, version};

const MANIFEST_TYPES: &str =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json";
const CHART_LAYER_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MOST_TAG_PAGES: usize = 1000;

/// What a run has learnt about registries.
#[derive(Default)]
pub(crate) struct Registries {
    roots: OnceMap<String, Address>,
    credentials: OnceMap<String, Option<Credential>>,
    /// By reference, and by whether a login was given for it.
    sessions: OnceMap<(Reference, bool), Arc<Session>>,
    versions: OnceMap<Reference, Arc<[String]>>,
    layers: OnceMap<(Reference, String), Digest>,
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
    /// The version that is meant, and the digest of its archive.
    pub async fn resolve(&self, requested: &str) -> Result<(String, Digest)> {
        let (version, name) = match self.reference.digest {
            Some(digest) => (String::new(), digest.to_string()),
            None if version::is_range(requested) => {
                let versions = self.known.versions.get(self.reference.clone(), self.versions()).await?;
                let chosen =
                    version::choose(&self.reference.to_string(), requested, &versions, String::as_str)?;
                (chosen.to_owned(), tag_of_version(chosen)?)
            }
            None => (requested.to_owned(), tag_of_version(requested)?),
        };
        let layer = self.known.layers.get((self.reference.clone(), name.clone()), self.chart_layer(&name));
        Ok((version, layer.await?))
    }

    pub async fn blob(&self, digest: Digest) -> Result<Bytes> {
        Ok(self.get(&format!("blobs/{digest}"), None).await?.ok()?.body)
    }

    async fn chart_layer(&self, name: &str) -> Result<Digest> {
        #[derive(Deserialize)]
        struct Manifest {
            layers: Option<Vec<Layer>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Layer {
            media_type: String,
            digest: Digest,
        }
        let response = self.get(&format!("manifests/{name}"), Some(MANIFEST_TYPES)).await?;
        let response = self.found(response, &format!("has nothing under `{name}`"))?;
        if self.reference.digest.is_some_and(|digest| digest != Digest::of(&response.body)) {
            return Err(Diagnostic::coded(
                ErrorCode::DigestMismatch,
                format!("the registry sent other content for {}", self.reference),
            ));
        }
        let layers = json::<Manifest>(&response)?.layers.unwrap_or_default();
        let chart = layers.iter().find(|layer| CHART_LAYER_TYPES.contains(&layer.media_type.as_str()));
        let not_a_chart = || {
            Diagnostic::coded(
                ErrorCode::InvalidChart,
                format!("`{name}` in {} is not a Helm chart", self.reference),
            )
        };
        chart.map(|layer| layer.digest).ok_or_else(not_a_chart)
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
            return Err(Diagnostic::coded(
                ErrorCode::SourceFailed,
                format!("{} continues its tags on another host, {address}", self.reference),
            ));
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

    async fn open(&self) -> Result<Arc<Session>> {
        let Reference { host, repository, .. } = self.reference;
        let root = self.known.roots.get(host.clone(), self.root()).await?;
        Ok(Arc::new(Session {
            base: root.join(&format!("{repository}/"))?,
            scope: format!("repository:{repository}:pull"),
            tls: self.access.tls.clone(),
            authorization: Default::default(),
        }))
    }

    async fn root(&self) -> Result<Address> {
        let host =
            if self.reference.host == "docker.io" { "registry-1.docker.io" } else { &self.reference.host };
        let secure = Address::parse(&format!("https://{host}/v2/"))?;
        let plain = Address::parse(&format!("http://{host}/v2/"))?;
        let listed = self.options.environment.text("BOWLINE_PLAIN_HTTP_REGISTRIES").unwrap_or_default();
        let is_plain = self.options.flags.plain_http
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
        error.with_hint(format!("log in with `helm registry login {host}` or `docker login {host}`"))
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
