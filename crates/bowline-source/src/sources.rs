//! The charts and files of one run.

use std::path::PathBuf;
use std::sync::Arc;

use bowline_chart::{Chart, Dependency};
use bowline_core::{Diagnostic, Digest, Limit, Location};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tempfile::TempDir;

use crate::fetch::Fetcher;
use crate::folder::Site;
use crate::http::redact;
use crate::locate::{Locator, Place};
use crate::lock::Pins;
use crate::remote::{Origin, Remote};
use crate::task::{OnceMap, Result, blocking};
use crate::{ChartRequest, Options, dependencies, files, git, version};

const DEEPEST_DEPENDENCY: usize = 32;

#[derive(Clone, Debug)]
pub struct Loaded {
    /// With its dependencies.
    pub chart: Arc<Chart>,
    pub version: String,
    /// The canonical path of a local folder or archive.
    pub path: Option<PathBuf>,
}

/// Shared by all nodes of a run. Each index, chart and file is fetched and parsed once.
pub struct Sources {
    options: Arc<Options>,
    locator: Locator,
    fetcher: Fetcher,
    /// Charts on disk as they lie there, and with their dependencies added.
    bare: OnceMap<PathBuf, Arc<Chart>>,
    complete: OnceMap<PathBuf, Arc<Chart>>,
    archives: OnceMap<Digest, Arc<Chart>>,
    checkouts: OnceMap<Digest, Arc<TempDir>>,
    files: OnceMap<PathBuf, Bytes>,
}

impl Sources {
    /// Reads nothing yet.
    pub fn new(options: Options) -> Self {
        let pins = Pins::obeying(&options);
        Self::with_pins(options, pins)
    }

    pub(crate) fn with_pins(options: Options, pins: Pins) -> Self {
        let options = Arc::new(options);
        Self {
            locator: Locator::new(Arc::clone(&options)),
            fetcher: Fetcher::new(Arc::clone(&options), pins),
            options,
            bare: OnceMap::default(),
            complete: OnceMap::default(),
            archives: OnceMap::default(),
            checkouts: OnceMap::default(),
            files: OnceMap::default(),
        }
    }

    pub async fn chart(&self, request: &ChartRequest) -> Result<Loaded> {
        let requested = request.version.as_deref().unwrap_or_default().trim();
        let (chart, path, chosen_by_version) = match self.locator.chart(request, requested).await? {
            Place::Local(path) => {
                let not_found = format!("the chart `{}` was not found", request.reference);
                let site = Site::local(&path).map_err(|error| error.context(not_found))?;
                (self.on_disk(&site).await?, Some(site.path), false)
            }
            Place::Checkout(remote, path) => {
                (self.on_disk(&self.checkout(&remote, &path).await?).await?, None, false)
            }
            Place::Download(remote) => (self.download(&remote).await?, None, !remote.requested.is_empty()),
        };
        if !chosen_by_version {
            require_version(&chart, &redact(&request.reference), requested)?;
        }
        Ok(Loaded { version: chart.metadata().version.clone(), chart, path })
    }

    /// The bytes of a values file: a path, an HTTP URL or a git source.
    pub async fn values(&self, reference: &str) -> Result<Bytes> {
        match self.locator.file(reference)? {
            Place::Local(path) => self.read(path).await,
            Place::Checkout(remote, path) => self.read(self.checkout(&remote, &path).await?.path).await,
            Place::Download(remote) => Ok(self.fetcher.pinned(&remote).await?.blob.bytes()),
        }
    }

    /// The document that a values schema's `$ref` names. It is cached for offline runs, but not pinned.
    pub async fn schema(&self, url: &str) -> Result<Bytes> {
        match self.locator.file(url)? {
            Place::Local(path) => self.read(path).await,
            Place::Download(remote) => Ok(self.fetcher.unpinned(&remote).await?.blob.bytes()),
            Place::Checkout(..) => {
                Err(Diagnostic::new(format!("a schema cannot refer to `{}`", redact(url))))
            }
        }
    }

    async fn read(&self, path: PathBuf) -> Result<Bytes> {
        let limits = self.options.limits;
        self.files
            .get(path.clone(), blocking(move || Ok(files::read(&path, &limits, Limit::YamlBytes)?.into())))
            .await
    }

    async fn download(&self, remote: &Remote) -> Result<Arc<Chart>> {
        let content = self.fetcher.pinned(remote).await?;
        let origin = match &remote.origin {
            Origin::Repository { chart, .. } => format!("{chart}-{}.tgz", content.resolved),
            Origin::Url(address) => address.to_string(),
            _ if content.resolved.is_empty() => remote.key().source,
            _ => format!("{}:{}", remote.key().source, content.resolved),
        };
        let (archive, limits) = (content.blob.bytes(), self.options.limits);
        let parse = move || Chart::from_archive(&archive, &origin, &limits).map(Arc::new);
        self.archives.get(content.blob.digest(), blocking(parse)).await
    }

    async fn checkout(&self, remote: &Remote, path: &str) -> Result<Site> {
        let blob = self.fetcher.pinned(remote).await?.blob;
        let archive = blob.bytes();
        let folder =
            self.checkouts.get(blob.digest(), blocking(move || git::unpack(&archive).map(Arc::new))).await?;
        Site::checkout(folder.path(), format!("{}/", remote.key().source))?.join(path)
    }

    async fn on_disk(&self, site: &Site) -> Result<Arc<Chart>> {
        self.complete.get(site.path.clone(), self.with_dependencies(site, &[])).await
    }

    /// Not shared between tasks, since two that entered a cycle at different charts would wait for each other.
    fn with_dependencies<'a>(
        &'a self,
        site: &'a Site,
        parents: &'a [&'a Site],
    ) -> BoxFuture<'a, Result<Arc<Chart>>> {
        async move {
            let (owned, limits) = (site.clone(), self.options.limits);
            let bare =
                self.bare.get(site.path.clone(), blocking(move || owned.load(&limits).map(Arc::new))).await?;
            if bare.missing_dependencies().next().is_none() {
                return Ok(bare);
            }
            let chain = [parents, &[site]].concat();
            check_chain(&chain)?;
            let missing = dependencies::missing(&bare, site, &self.locator).await?;
            let found =
                join_all(missing.iter().map(|dependency| self.dependency(dependency, site, &chain))).await;
            let mut chart = Chart::clone(&bare);
            for (dependency, subchart) in missing.iter().zip(found) {
                chart.add_dependency(subchart.map_err(|error| {
                    let error = error.context(format!("cannot get the dependency `{}`", dependency.name));
                    error.or_location(&Location::file(site.name_of("Chart.yaml")))
                })?);
            }
            Ok(Arc::new(chart))
        }
        .boxed()
    }

    async fn dependency(
        &self,
        dependency: &Dependency,
        parent: &Site,
        chain: &[&Site],
    ) -> Result<Arc<Chart>> {
        let Dependency { name, version, repository, .. } = dependency;
        let chart = if let Some(path) = repository.strip_prefix("file://") {
            let site = parent.join(path)?;
            let chart = self.with_dependencies(&site, chain).await?;
            require_version(&chart, &site.shown, version)?;
            chart
        } else if repository.is_empty() {
            return Err(Diagnostic::new("it is not under charts/, and has no `repository`"));
        } else {
            self.download(&self.locator.dependency(repository, name, version).await?).await?
        };
        match &chart.metadata().name {
            found if found == name => Ok(chart),
            found => Err(Diagnostic::new(format!("the chart at {} is called `{found}`", redact(repository)))),
        }
    }
}

fn require_version(chart: &Chart, shown: &str, requested: &str) -> Result<()> {
    let version = &chart.metadata().version;
    if requested.is_empty() || version::admits(requested, version)? {
        return Ok(());
    }
    Err(Diagnostic::new(format!("the chart {shown} has version {version}, but `{requested}` is asked for"))
        .with_hint("change the version that is asked for, or leave it out"))
}

fn check_chain(chain: &[&Site]) -> Result<()> {
    let problem = match chain.split_last() {
        Some((last, parents)) if parents.iter().any(|parent| parent.path == last.path) => {
            "form a cycle".to_owned()
        }
        _ if chain.len() > DEEPEST_DEPENDENCY => format!("nest more than {DEEPEST_DEPENDENCY} deep"),
        _ => return Ok(()),
    };
    let names: Vec<&str> = chain.iter().map(|site| site.shown.as_str()).collect();
    Err(Diagnostic::new(format!("the file:// dependencies {problem}: {}", names.join(" -> "))))
}
