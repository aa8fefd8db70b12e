//! Where Flux could get the very chart that a request comes to. No address here holds a credential.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bowline_chart::{Chart, Dependency};
use bowline_core::{Digest, ErrorCode, Secret};
use bowline_template::semver::Version;

use crate::artifact::{fetched_by_flux, missing_from_artifact};
use crate::fetch::Content;
use crate::folder::Site;
use crate::http::{Address, Tls};
use crate::locate::Place;
use crate::remote::{Access, Origin, Remote};
use crate::task::{Result, blocking};
use crate::{ChartRequest, Sources, files, git, oci};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// An index, or a folder of a registry if `url` starts with `oci://`. There, `version` is the tag.
    Repository {
        url: String,
        chart: String,
        version: String,
        connection: Connection,
    },
    /// A manifest in a registry that no version names.
    Manifest {
        url: String,
        digest: Digest,
        connection: Connection,
    },
    Git {
        url: String,
        commit: String,
        path: String,
        needs_login: bool,
    },
    /// Its path in the checkout.
    InPlace(String),
    /// Why there is no such place.
    OutOfReach(String),
}

/// What it takes to fetch from a repository or a registry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Connection {
    /// As `username` and `password`.
    pub login: Credentials,
    /// As `ca.crt`, `tls.crt` and `tls.key`.
    pub certificates: Credentials,
    pub passes_credentials: bool,
    pub is_plain_http: bool,
    /// Whether bowline checks the provenance files of its charts.
    pub is_verified: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    #[default]
    None,
    Known(BTreeMap<&'static str, Secret>),
    /// They are not in the stack's `repositories`, and so may be a person's own.
    Withheld,
}

fn out_of_reach(why: impl Into<String>) -> Provenance {
    Provenance::OutOfReach(why.into())
}

impl Sources {
    /// `checkout` is the root of the git repository that Flux follows.
    pub async fn provenance(&self, request: &ChartRequest, checkout: Option<&Path>) -> Result<Provenance> {
        if request.is_empty || !request.added.is_empty() {
            return Ok(out_of_reach("it is put together from several parts"));
        }
        match self.locator.chart(request, request.version.as_deref().unwrap_or_default().trim()).await? {
            Place::Download(remote) => self.of_download(&remote).await,
            Place::Checkout(remote, path) => self.of_git(&remote, &path).await,
            Place::Local(path) => {
                let site = Site::local(&path)?;
                let Some((root, inside)) = checkout.and_then(|root| Some((root, site.path_from(root)?)))
                else {
                    return Ok(out_of_reach("it is not in the git repository"));
                };
                let obstacle = self.obstacle(&site, &Repository::Local(root)).await?;
                Ok(obstacle.map_or(Provenance::InPlace(inside), Provenance::OutOfReach))
            }
        }
    }

    async fn of_download(&self, remote: &Remote) -> Result<Provenance> {
        let content = self.fetcher.pinned(remote).await?;
        let remote = remote.with_login().await?;
        let found = match &remote.origin {
            Origin::Repository { address, chart } => self.of_index(&remote, address, chart, &content).await,
            Origin::Registry(reference) => {
                self.of_registry(&remote, reference, &remote.access, &content.resolved, &content).await
            }
            _ => Ok(out_of_reach("it is an archive at a URL")),
        };
        match found {
            Err(error) if error.code == ErrorCode::SourceNotFound => {
                Ok(out_of_reach("its server no longer has it"))
            }
            found => found,
        }
    }

    async fn of_index(
        &self,
        remote: &Remote,
        address: &Address,
        chart: &str,
        content: &Content,
    ) -> Result<Provenance> {
        let archive = content.url.as_deref().unwrap_or_default();
        if archive.starts_with("oci://") {
            let (reference, tag) = oci::Reference::parse(archive, "")?;
            let access = remote.access.passed_on(address, &address.below(archive)?);
            let tag = if tag.is_empty() { &content.resolved } else { &tag };
            return self.of_registry(remote, &reference, &access, tag, content).await;
        }
        if !address.is_http() || !address.below(archive)?.is_http() {
            return Ok(out_of_reach("it takes a plugin of Helm's"));
        }
        if address.url().query().is_some() {
            return Ok(out_of_reach("the address of its repository has a query"));
        }
        if remote.access.tls.insecure && address.is_https() {
            return Ok(out_of_reach(UNVERIFIED));
        }
        let indexed = self.fetcher.indexed_digest(remote, &content.resolved).await?;
        if indexed.is_some_and(|digest| digest != content.blob.digest()) {
            return Ok(out_of_reach(REPUBLISHED));
        }
        Ok(Provenance::Repository {
            url: address.to_string(),
            chart: chart.to_owned(),
            version: content.resolved.clone(),
            connection: self.connection(remote, &remote.access)?,
        })
    }

    async fn of_registry(
        &self,
        remote: &Remote,
        reference: &oci::Reference,
        access: &Access,
        tag: &str,
        content: &Content,
    ) -> Result<Provenance> {
        let mut connection = self.connection(remote, access)?;
        let mut digest = reference.digest;
        let is_named_by_version =
            digest.is_none() && Version::parse_strict(tag.strip_prefix('v').unwrap_or(tag)).is_ok();
        if !self.options.offline {
            let registry = self.fetcher.registry(reference, access);
            let (_, layers) = registry.resolve(tag).await?;
            if layers.chart != content.blob.digest() {
                return Ok(out_of_reach(REPUBLISHED));
            }
            digest = Some(layers.manifest);
            connection.is_plain_http = registry.is_plain().await?;
            if connection.login == Credentials::None && !registry.is_public(layers.manifest).await? {
                connection.login = Credentials::Withheld;
            }
        }
        if access.tls.insecure && !connection.is_plain_http {
            return Ok(out_of_reach(UNVERIFIED));
        }
        let url = format!("oci://{}/{}", reference.host, reference.repository);
        Ok(match (url.rsplit_once('/'), digest) {
            (Some((url, chart)), _) if is_named_by_version => Provenance::Repository {
                url: url.to_owned(),
                chart: chart.to_owned(),
                version: tag.to_owned(),
                connection,
            },
            (_, Some(digest)) => Provenance::Manifest { url, digest, connection },
            (_, None) => out_of_reach("its tag is no version, and the run is offline"),
        })
    }

    fn connection(&self, remote: &Remote, access: &Access) -> Result<Connection> {
        let entry = remote.access.entry.as_ref();
        let login = match &access.login {
            None => Credentials::None,
            Some(login) if entry.is_some_and(|entry| entry.has_login()) => Credentials::Known(
                [("username", Secret::new(&login.username)), ("password", login.password.clone())].into(),
            ),
            Some(_) => Credentials::Withheld,
        };
        let has_foreign_key = access.tls.key_file.is_some() && !entry.is_some_and(|it| it.has_client_key());
        Ok(Connection {
            login,
            certificates: if has_foreign_key {
                Credentials::Withheld
            } else {
                self.certificates(&access.tls)?
            },
            passes_credentials: access.pass_credentials,
            is_plain_http: access.plain_http,
            is_verified: remote.holder.as_ref().is_some_and(|entry| entry.verifies()),
        })
    }

    fn certificates(&self, tls: &Tls) -> Result<Credentials> {
        let mut entries = BTreeMap::new();
        for (key, path) in [("ca.crt", &tls.ca_file), ("tls.crt", &tls.cert_file), ("tls.key", &tls.key_file)]
        {
            match path {
                Some(path) if path.is_dir() => return Ok(Credentials::Withheld),
                Some(path) => {
                    drop(entries.insert(key, Secret::new(files::read_text(path, &self.options.limits)?)))
                }
                None => {}
            }
        }
        Ok(if entries.is_empty() { Credentials::None } else { Credentials::Known(entries) })
    }

    async fn of_git(&self, remote: &Remote, path: &str) -> Result<Provenance> {
        let Origin::Git(address) = &remote.origin else { return Ok(out_of_reach("it is no git source")) };
        let is_ssh = address.url().scheme() == "ssh";
        if !is_ssh && !address.is_http() {
            return Ok(out_of_reach("Flux reaches git only over HTTP and SSH"));
        }
        if self.options.offline {
            return Ok(out_of_reach("the run is offline, so its repository may have submodules"));
        }
        let (site, commit) =
            (self.checkout(remote, path).await?, self.fetcher.commit(remote, address).await?);
        let root = site.checkout_root().unwrap_or(&site.path);
        let submodules = self.fetcher.submodules(address, &commit).await?;
        if let Some(why) = self.obstacle(&site, &Repository::Fetched { root, submodules }).await? {
            return Ok(Provenance::OutOfReach(why));
        }
        let mut url = address.without_login().url().clone();
        url.set_query(None);
        if is_ssh {
            // There the user is part of the address. Setting it fails only where there is no host.
            url.set_username(address.url().username()).ok();
        }
        let path = site.path_from(root).unwrap_or_default();
        Ok(Provenance::Git {
            url: url.into(),
            commit,
            path,
            needs_login: is_ssh || address.login().is_some(),
        })
    }

    /// Why Flux would make another chart of the folder or archive.
    async fn obstacle(&self, site: &Site, repository: &Repository<'_>) -> Result<Option<String>> {
        if let Some(why) = self.missing_file(site, repository).await? {
            return Ok(Some(why));
        }
        if !site.path.is_dir() {
            return Ok(None);
        }
        let bare = self.bare(site).await?;
        let mut theirs = Chart::clone(&bare);
        for dependency in fetched_by_flux(&bare) {
            let Dependency { name, version, repository: address, .. } = dependency;
            let is_local = address.starts_with("file://");
            let other = || Ok(Some(format!("Flux may resolve its dependency `{name}` otherwise")));
            if !dependency.alias.is_empty() || version.is_empty() {
                return other();
            }
            if is_local {
                let Ok(folder) = site.join(address.trim_start_matches("file://")) else { return other() };
                if let Some(why) = self.missing_file(&folder, repository).await? {
                    return Ok(Some(format!("in its dependency `{name}`, {why}")));
                }
                theirs.add_dependency(self.bare(&folder).await?);
            } else if self.is_public_version(dependency).await {
                theirs.add_dependency(self.downloaded_dependency(dependency).await?.unwrap_or(bare.clone()));
            } else {
                return other();
            }
        }
        let is_same = theirs.digest() == self.on_disk(site, &[]).await?.digest();
        Ok((!is_same).then(|| "Flux would resolve its dependencies otherwise".to_owned()))
    }

    /// Whether anyone gets the same chart for the dependency, from its address alone.
    async fn is_public_version(&self, Dependency { name, version, repository, .. }: &Dependency) -> bool {
        if Version::parse_strict(version).is_err() || repository.contains('@') || !repository.contains("://")
        {
            return false;
        }
        let Ok(remote) = self.locator.dependency(repository, name, version).await else { return false };
        let Ok(Provenance::Repository { url, connection, .. }) = self.of_download(&remote).await else {
            return false;
        };
        url.trim_end_matches('/') == repository.trim_end_matches('/') && connection == Connection::default()
    }

    /// The first of the chart's files that Flux would not get, with the reason.
    async fn missing_file(&self, site: &Site, repository: &Repository<'_>) -> Result<Option<String>> {
        let (Repository::Local(root) | Repository::Fetched { root, .. }) = repository;
        let Some(folder) = site.path_from(root) else {
            return Ok(Some("it is not in the git repository".to_owned()));
        };
        let (listed, limits) = (site.clone(), self.options.limits);
        let files = blocking(move || listed.files(&limits)).await?;
        let shown = |file: &Path| file.strip_prefix(root).unwrap_or(file).to_string_lossy().into_owned();
        if let Some(link) = files.iter().find(|file| file.canonicalize().is_ok_and(|real| real != **file)) {
            return Ok(Some(format!("{} is behind a symbolic link", shown(link))));
        }
        let paths: Vec<String> = files.iter().map(|file| shown(file)).collect();
        let environment = &self.options.environment;
        let local_root = match repository {
            Repository::Local(root) if git::has_uncommitted_changes(root, &folder, environment).await => {
                return Ok(Some("it has changes that are not committed".to_owned()));
            }
            Repository::Local(root) => Some(*root),
            Repository::Fetched { submodules, .. } => {
                let is_inside = |path: &&String| submodules.iter().any(|it| Path::new(path).starts_with(it));
                if let Some(path) = paths.iter().find(is_inside) {
                    return Ok(Some(format!("{path} is in a submodule")));
                }
                None
            }
        };
        let missing = missing_from_artifact(local_root, &paths, environment).await;
        // The copy brings these into git, so the user has to hear of them.
        let mut named: Vec<String> =
            missing.iter().take(MOST_NAMED).map(|(path, why)| format!("{path} {why}")).collect();
        named
            .extend((missing.len() > MOST_NAMED).then(|| format!("and {} more", missing.len() - MOST_NAMED)));
        Ok((!named.is_empty()).then(|| named.join("; ")))
    }
}

const MOST_NAMED: usize = 20;
const REPUBLISHED: &str = "its server has other content for that version than the lockfile pins";
const UNVERIFIED: &str = "Flux has nothing like `insecureSkipTlsVerify`";

/// The git repository in which a chart lies.
enum Repository<'a> {
    Local(&'a Path),
    /// Only a part of it is under `root`.
    Fetched {
        root: &'a Path,
        submodules: Vec<PathBuf>,
    },
}
