//! From a reference as it is written to the place that it means.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::{Diagnostic, ErrorCode, text};
use bowline_net::OnceMap;

use crate::http::{Address, redact};
use crate::remote::{Access, Origin, Remote};
use crate::repository::HelmRepositories;
use crate::task::{Result, blocking};
use crate::{Options, files, git, oci};

/// A chart as a stack file or the command line names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChartRequest {
    /// A path, `alias/name`, or a URL: `oci://`, `https://` or `git+…://`.
    pub reference: String,
    /// What a relative path starts from.
    pub base: PathBuf,
    /// A version or a range.
    pub version: Option<String>,
}

impl ChartRequest {
    /// The folder or archive, if the reference is a path: one that exists, or that starts with `.` or `/`.
    pub fn local_path(&self) -> Option<PathBuf> {
        let written = local_file(self.reference.trim()).filter(|path| !path.as_os_str().is_empty())?;
        let path: PathBuf = self.base.join(written).components().collect();
        (self.reference.trim().starts_with(['.', '/']) || self.reference.contains("://") || path.exists())
            .then_some(path)
    }
}

/// The path, if a values reference is one rather than a remote URL.
pub(crate) fn local_file(reference: &str) -> Option<&Path> {
    match reference.split_once("://") {
        None if reference.starts_with(git::SHORT_PREFIX) => None,
        None => Some(Path::new(reference)),
        Some(("file", path)) => Some(Path::new(path)),
        Some(_) => None,
    }
}

pub(crate) enum Place {
    Local(PathBuf),
    /// The download is the chart or file itself.
    Download(Box<Remote>),
    /// A path in a git repository.
    Checkout(Box<Remote>, String),
}

pub(crate) struct Locator {
    options: Arc<Options>,
    helm: OnceMap<(), Arc<HelmRepositories>>,
}

impl Locator {
    pub fn new(options: Arc<Options>) -> Self {
        Self { options, helm: OnceMap::default() }
    }

    pub async fn chart(&self, request: &ChartRequest, version: &str) -> Result<Place> {
        let (reference, flags) = (request.reference.trim(), &self.options.flags);
        let version = if version.is_empty() && flags.devel { ">0.0.0-0" } else { version };
        let access = Access::from_flags(flags);
        if let Some(repository) = &flags.repo {
            return self.in_repository(repository, reference, version, access).await.map(download);
        }
        if let Some(path) = request.local_path() {
            return Ok(Place::Local(path));
        }
        if reference.starts_with("oci://") {
            let has_tag = reference.rsplit('/').next().is_some_and(|name| name.contains(':'));
            let version =
                if has_tag { request.version.as_deref().unwrap_or_default().trim() } else { version };
            return in_registry(reference, version, access).map(download);
        }
        if reference.contains("://") {
            let mut place = url(reference, access)?;
            if let Place::Download(remote) = &mut place
                && let Origin::Url(address) = &remote.origin
            {
                remote.access = self.with_helm_settings(address, remote.access.clone()).await?;
            }
            return Ok(place);
        }
        if let Some((alias, name)) = reference.split_once('/')
            && let Some((repository, stored)) = self.alias(alias).await?
        {
            return self.in_repository(&repository, name, version, access.or(stored)).await.map(download);
        }
        Err(self.missing_chart(reference, &request.base).await?)
    }

    pub fn file(&self, reference: &str) -> Result<Place> {
        match local_file(reference) {
            Some(path) => Ok(Place::Local(path.to_owned())),
            None => url(reference, self.anonymous()),
        }
    }

    /// `repository` is an HTTP or OCI URL.
    pub async fn dependency(&self, repository: &str, name: &str, version: &str) -> Result<Remote> {
        self.in_repository(repository, name, version, self.anonymous()).await
    }

    pub async fn url_of(&self, alias: &str) -> Result<String> {
        if let Some((url, _)) = self.alias(alias).await? {
            return Ok(url);
        }
        Err(self
            .unknown_alias(
                Diagnostic::coded(ErrorCode::InvalidSource, format!("the repository `@{alias}` is unknown")),
                alias,
            )
            .await?)
    }

    fn anonymous(&self) -> Access {
        Access::from_flags(&self.options.flags).without_login()
    }

    async fn in_repository(
        &self,
        repository: &str,
        chart: &str,
        version: &str,
        access: Access,
    ) -> Result<Remote> {
        if repository.starts_with("oci://") {
            return in_registry(&format!("{}/{chart}", repository.trim_end_matches('/')), version, access);
        }
        let address = http_address(repository.trim_end_matches('/'))?;
        let access = self.with_helm_settings(&address, access.or_login_of(&address)).await?;
        let origin = Origin::Repository { address, chart: chart.to_owned() };
        Ok(Remote { origin, requested: version.to_owned(), access })
    }

    async fn with_helm_settings(&self, address: &Address, access: Access) -> Result<Access> {
        Ok(access.or(self.helm().await?.holding(address).map(|stored| stored.access()).unwrap_or_default()))
    }

    async fn alias(&self, alias: &str) -> Result<Option<(String, Access)>> {
        if let Some(url) = self.options.repositories.get(alias) {
            return Ok(Some((url.clone(), Access::default())));
        }
        let helm = self.helm().await?;
        Ok(helm
            .all()
            .iter()
            .find(|stored| stored.name == alias)
            .map(|stored| (stored.url.clone(), stored.access())))
    }

    async fn helm(&self) -> Result<Arc<HelmRepositories>> {
        let options = Arc::clone(&self.options);
        let load = move || HelmRepositories::load(&options.environment, &options.limits).map(Arc::new);
        self.helm.get((), blocking(load)).await
    }

    async fn missing_chart(&self, reference: &str, base: &Path) -> Result<Diagnostic> {
        let path = base.join(reference);
        let error =
            Diagnostic::coded(ErrorCode::SourceNotFound, format!("the chart `{reference}` was not found"))
                .with_note(format!("{} does not exist", path.display()));
        let error = match reference.split_once('/') {
            Some((alias, _)) => self.unknown_alias(error, alias).await?,
            None => {
                error.with_hint("write a path, REPOSITORY/NAME, or an oci://, https:// or git+https:// URL")
            }
        };
        Ok(match files::similar_path(&path) {
            Some(similar) => error.with_hint(format!(
                "did you mean `{}`?",
                similar.strip_prefix(base).unwrap_or(&similar).display()
            )),
            None => error,
        })
    }

    async fn unknown_alias(&self, error: Diagnostic, alias: &str) -> Result<Diagnostic> {
        let helm = self.helm().await?;
        let file = HelmRepositories::file(&self.options.environment);
        let file = file.map(|file| format!(" or in {}", file.display())).unwrap_or_default();
        let known = self.options.repositories.keys().chain(helm.all().iter().map(|stored| &stored.name));
        Ok(error.with_note(format!("no repository `{alias}` is in the stack's `repositories`{file}")).with_hint(
            match text::closest(alias, known.map(String::as_str)) {
                Some(similar) => format!("did you mean the repository `{similar}`?"),
                None => format!("add `{alias}: URL` under `repositories` in stack.yaml, or run `helm repo add {alias} URL`"),
            },
        ))
    }
}

fn download(remote: Remote) -> Place {
    Place::Download(Box::new(remote))
}

fn in_registry(reference: &str, version: &str, access: Access) -> Result<Remote> {
    let (reference, version) = oci::Reference::parse(reference, version)?;
    let requested = if reference.digest.is_some() { String::new() } else { version };
    Ok(Remote { origin: Origin::Registry(reference), requested, access })
}

fn url(reference: &str, access: Access) -> Result<Place> {
    if reference.starts_with(git::PREFIX) || reference.starts_with(git::SHORT_PREFIX) {
        let git::Reference { repository, path, revision } = git::Reference::parse(reference)?;
        let remote = Remote { origin: Origin::Git(repository), requested: revision, access };
        return Ok(Place::Checkout(Box::new(remote), path));
    }
    let address = http_address(reference)?;
    let access = access.or_login_of(&address);
    Ok(download(Remote { origin: Origin::Url(address), requested: String::new(), access }))
}

fn http_address(text: &str) -> Result<Address> {
    Address::parse(text)?.require_http().map_err(|_| {
        Diagnostic::coded(ErrorCode::InvalidSource, format!("bowline cannot fetch `{}`", redact(text)))
            .with_hint(
                "use https://, oci:// for a chart, or git+https://; Helm's downloader plugins are not run",
            )
    })
}
