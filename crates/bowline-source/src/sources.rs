//! The charts and files of one run.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_chart::{Chart, Dependency};
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Digest, ErrorCode, Limit, Location};
use bowline_net::OnceMap;
use bowline_template::semver::Version;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tempfile::TempDir;

use crate::confinement::refuse_local;
use crate::dependencies::Provides;
use crate::fetch::{Content, Fetcher};
use crate::folder::Site;
use crate::http::redact;
use crate::locate::{Locator, Place};
use crate::lock::Pins;
use crate::manifests::{self, Files};
use crate::remote::{Origin, Remote};
use crate::sealed::answer;
use crate::signature::{self, Claim};
use crate::task::{Result, blocking};
use crate::{
    ChartRequest, ManifestsRequest, Options, StaleArchives, built, dependencies, files, git, program,
    vendored, version,
};

const DEEPEST_DEPENDENCY: usize = 32;
/// Long enough for a program that is compiled first.
const PRINT_TIMEOUT: Duration = Duration::from_mins(30);

#[derive(Clone, Debug)]
pub struct Loaded {
    /// With its dependencies.
    pub chart: Arc<Chart>,
    pub version: String,
    /// The canonical path of a local folder or archive.
    pub path: Option<PathBuf>,
    /// About archives under a folder's `charts/` that do not fit the chart.
    pub warnings: Vec<Diagnostic>,
}

/// Shared by all nodes of a run. Each index, chart and file is fetched and parsed once.
pub struct Sources {
    pub(crate) options: Arc<Options>,
    pub(crate) locator: Locator,
    pub(crate) fetcher: Fetcher,
    /// Charts on disk as they lie there, and with their dependencies added.
    bare: OnceMap<PathBuf, Arc<Chart>>,
    complete: Mutex<HashMap<PathBuf, Arc<Chart>>>,
    archives: OnceMap<Digest, Arc<Chart>>,
    checkouts: OnceMap<Digest, Arc<TempDir>>,
    files: OnceMap<PathBuf, Bytes>,
    manifests: OnceMap<ManifestsRequest, Files>,
    schemas: Mutex<BTreeMap<String, Bytes>>,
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
            complete: Mutex::default(),
            archives: OnceMap::default(),
            checkouts: OnceMap::default(),
            files: OnceMap::default(),
            manifests: OnceMap::default(),
            schemas: Mutex::default(),
        }
    }

    pub async fn chart(&self, request: &ChartRequest) -> Result<Loaded> {
        if let Some(sealed) = &self.options.sealed {
            let chart = answer(&sealed.charts, request, &request.reference)?;
            return Ok(Loaded {
                version: chart.metadata().version.clone(),
                chart,
                path: None,
                warnings: Vec::new(),
            });
        }
        let limits = &self.options.limits;
        let own =
            if request.is_empty { built::empty(request, limits)? } else { self.named_chart(request).await? };
        let mut added = Vec::new();
        for (dependency, alias) in &request.added {
            added.push((Box::pin(self.named_chart(dependency)).await?.chart, alias.as_deref()));
        }
        if added.is_empty() { Ok(own) } else { built::with_dependencies(own, added, limits) }
    }

    /// Has a chart on disk read anew, after a program that may have changed it.
    pub fn forget(&self, request: &ChartRequest) {
        if let Some(site) = request.local_path().and_then(|path| Site::local(&path).ok()) {
            self.bare.forget(&site.path);
            locked(&self.complete).remove(&site.path);
        }
    }

    async fn named_chart(&self, request: &ChartRequest) -> Result<Loaded> {
        let requested = request.version.as_deref().unwrap_or_default().trim();
        let mut warnings = Vec::new();
        let (chart, path, chosen_by_version) = match self.locator.chart(request, requested).await? {
            Place::Local(path) => {
                let not_found = format!("the chart `{}` was not found", request.reference);
                let site = Site::local(&path).map_err(|error| error.context(not_found))?;
                self.verify_on_disk(&site, request).await?;
                (self.top_chart(&site, &mut warnings).await?, Some(site.path), false)
            }
            Place::Checkout(remote, path) => {
                let site = self.checkout(&remote, &path).await?;
                self.verify_on_disk(&site, request).await?;
                (self.top_chart(&site, &mut warnings).await?, None, false)
            }
            Place::Download(remote) => {
                (self.download(&remote, request).await?, None, !remote.requested.is_empty())
            }
        };
        if !chosen_by_version {
            require_version(&chart, &redact(&request.reference), requested)?;
        }
        Ok(Loaded { version: chart.metadata().version.clone(), chart, path, warnings })
    }

    /// What the chart's repository or registry has beyond the version that the request comes to.
    pub async fn newer(&self, request: &ChartRequest) -> Result<Option<version::Newer>> {
        let requested = request.version.as_deref().unwrap_or_default().trim();
        let Place::Download(remote) = self.locator.chart(request, requested).await? else { return Ok(None) };
        let Some(offered) = self.fetcher.versions(&remote).await? else { return Ok(None) };
        Ok(version::newer(&self.chart(request).await?.version, &remote.requested, &offered))
    }

    /// The bytes of a values file or a definition: a path, an HTTP URL or a git source.
    pub async fn values(&self, reference: &str) -> Result<Bytes> {
        if let Some(sealed) = &self.options.sealed {
            return answer(&sealed.values, &reference.to_owned(), reference);
        }
        match self.locator.file(reference)? {
            Place::Local(path) => self.read(path).await,
            Place::Checkout(remote, path) => {
                let site = self.checkout(&remote, &path).await?;
                let bytes = self.read(site.path.clone()).await?;
                site.check_content("", &bytes)?;
                Ok(bytes)
            }
            Place::Download(remote) => Ok(self.fetcher.pinned(&remote).await?.blob.bytes()),
        }
    }

    /// The folder into which a whole git repository is unpacked. It lasts as long as these sources.
    pub async fn checked_out(&self, repository: &str) -> Result<PathBuf> {
        match self.locator.file(repository)? {
            Place::Checkout(remote, _) => Ok(self.checkout(&remote, "").await?.path),
            _ => Err(Diagnostic::coded(
                ErrorCode::InvalidSource,
                format!("`{}` is no git source", redact(repository)),
            )),
        }
    }

    /// The files of a manifests node in the order of their paths, each under the name that messages give it.
    pub async fn manifests(&self, request: &ManifestsRequest) -> Result<Vec<(String, Bytes)>> {
        if let Some(sealed) = &self.options.sealed {
            return answer(&sealed.manifests, request, &request.reference);
        }
        let load = async {
            let files = self.load_manifests(request).await?;
            for (name, bytes) in &files {
                crate::secrets::refuse_in_manifest(bytes, name, &self.options.limits)?;
            }
            Ok(files)
        };
        self.manifests.get(request.clone(), load).await
    }

    async fn load_manifests(&self, request: &ManifestsRequest) -> Result<Files> {
        let site = match self.locator.file(&request.reference)? {
            Place::Local(path) => {
                let path: PathBuf = request.base.join(path).components().collect();
                if let Some(bytes) = self.options.in_memory.get(&path) {
                    request.refuse_kustomize_args(&request.reference)?;
                    return Ok(vec![(request.reference.clone(), bytes.clone())]);
                }
                Site::local(&path)?
            }
            Place::Checkout(remote, path) => self.checkout(&remote, &path).await?,
            Place::Download(remote) => {
                let shown = redact(&request.reference);
                request.refuse_choice(&shown, "a file")?;
                request.refuse_kustomize_args(&shown)?;
                return Ok(vec![(shown, self.fetcher.pinned(&remote).await?.blob.bytes())]);
            }
        };
        manifests::load(site, request, &self.options).await
    }

    /// The document that a values schema's `$ref` names. It is cached for offline runs, but not pinned.
    ///
    /// A file of this machine is not sealed: a chart could name one of credentials, and have it packed in clear.
    pub async fn schema(&self, url: &str) -> Result<Bytes> {
        let sealed = self.options.sealed.as_ref().map(|sealed| answer(&sealed.schemas, &url.to_owned(), url));
        match (sealed, self.locator.file(url)?) {
            (Some(Ok(bytes)), _) => Ok(bytes),
            (_, Place::Local(path)) => {
                let what = format!("a schema's reference to `{url}`, which is a path on its disk");
                refuse_local(&self.options.environment, &what, "put that schema into the chart")?;
                self.read(path).await
            }
            (Some(Err(not_sealed)), _) => Err(not_sealed),
            // A chart does not get to run a plugin.
            (None, Place::Download(remote)) if matches!(&remote.origin, Origin::Url(it) if it.is_http()) => {
                let bytes = self.fetcher.unpinned(&remote).await?.blob.bytes();
                locked(&self.schemas).insert(url.to_owned(), bytes.clone());
                Ok(bytes)
            }
            (None, Place::Download(_) | Place::Checkout(..)) => Err(Diagnostic::coded(
                ErrorCode::InvalidChart,
                format!("a schema cannot refer to `{}`", redact(url)),
            )),
        }
    }

    /// All that [`Sources::schema`] has downloaded.
    pub fn schemas(&self) -> BTreeMap<String, Bytes> {
        locked(&self.schemas).clone()
    }

    /// What a program prints, when run in `folder`.
    pub async fn printed(&self, words: &[String], folder: &Path) -> Result<Bytes> {
        let Some((name, arguments)) = words.split_first() else { return Ok(Bytes::new()) };
        if let Some(sealed) = &self.options.sealed {
            return answer(&sealed.printed, &(words.to_vec(), folder.to_owned()), name);
        }
        let mut command = program::command(name, &self.options.environment);
        command.args(arguments).current_dir(folder);
        let output = program::run(&mut command, &[], PRINT_TIMEOUT, &self.options.limits).await?;
        if !output.status.success() {
            return Err(output.failure(format!("`{name}` failed ({})", output.status)));
        }
        Ok(output.stdout.into())
    }

    async fn read(&self, path: PathBuf) -> Result<Bytes> {
        if let Some(bytes) = self.options.in_memory.get(&path) {
            return Ok(bytes.clone());
        }
        let limits = self.options.limits;
        self.files
            .get(path.clone(), blocking(move || Ok(files::read(&path, &limits, Limit::YamlBytes)?.into())))
            .await
    }

    /// Of `request`, only what it says about provenance counts.
    async fn download(&self, remote: &Remote, request: &ChartRequest) -> Result<Arc<Chart>> {
        let content = self.fetcher.pinned(remote).await?;
        let origin = match &remote.origin {
            Origin::Repository { chart, .. } => format!("{chart}-{}.tgz", content.resolved),
            Origin::Archive(address) => address.to_string(),
            _ if content.resolved.is_empty() => remote.key().source,
            _ => format!("{}:{}", remote.key().source, content.resolved),
        };
        let verified = Box::pin(self.verify_download(remote, &content, request)).await;
        verified.map_err(|error| error.context(format!("cannot verify {origin}")))?;
        let (archive, limits) = (content.blob.bytes(), self.options.limits);
        let parse = move || Chart::from_archive(&archive, &origin, &limits).map(Arc::new);
        self.archives.get(content.blob.digest(), blocking(parse)).await
    }

    pub(crate) async fn checkout(&self, remote: &Remote, path: &str) -> Result<Site> {
        let Origin::Git(address) = &remote.origin else {
            return Err(Diagnostic::coded(ErrorCode::Internal, "only a git source can be checked out"));
        };
        let tree = Box::pin(self.fetcher.tree(remote, address, path)).await?;
        let archive = tree.blob.bytes();
        let unpack = blocking(move || git::unpack(&archive).map(Arc::new));
        let folder = self.checkouts.get(tree.blob.digest(), unpack).await?;
        Site::checkout(folder.path(), format!("{}/", remote.key().source), tree.unfetched)?.join(path)
    }

    /// The request decides whether the chart must be signed and by whom, and after it the chart's repository.
    async fn verify_download(
        &self,
        remote: &Remote,
        content: &Content,
        request: &ChartRequest,
    ) -> Result<()> {
        let holder = remote.holder.as_deref();
        if !request.verify.unwrap_or(holder.is_some_and(|entry| entry.verifies())) {
            return Ok(());
        }
        let keyring = match (&request.keyring, holder) {
            (None, Some(entry)) => entry.keyring().await?,
            (named, _) => named.clone(),
        };
        let packaged = |name: &str| format!("{name}-{}.tgz", content.resolved);
        let file_name = match &remote.origin {
            Origin::Repository { chart, .. } => Some(packaged(chart)),
            Origin::Registry(reference) if Version::parse_strict(&content.resolved).is_ok() => {
                reference.repository.rsplit('/').next().map(packaged)
            }
            Origin::Archive(address) => Some(address.file_name()),
            _ => None,
        };
        let keyring = keyring.unwrap_or_else(|| signature::default_keyring(&self.options.environment));
        self.fetcher
            .verify(remote, content, Claim { digest: content.blob.digest(), file_name, keyring })
            .await
    }

    async fn verify_on_disk(&self, site: &Site, request: &ChartRequest) -> Result<()> {
        if request.verify != Some(true) {
            return Ok(());
        }
        let keyring = request.keyring.clone();
        let keyring = keyring.unwrap_or_else(|| signature::default_keyring(&self.options.environment));
        let verified = Box::pin(signature::check_file(site.clone(), keyring, self.options.limits)).await;
        verified.map_err(|error| error.context(format!("cannot verify {}", site.shown)))
    }

    /// The chart on disk that a request names. What there is to say about its archives is added to `warnings`.
    async fn top_chart(&self, site: &Site, warnings: &mut Vec<Diagnostic>) -> Result<Arc<Chart>> {
        let bare = self.bare(site).await?;
        if site.path.is_dir() {
            warnings.extend(vendored::warnings(&bare, &site.shown, self.options.stale_archives));
        }
        let explained = |error: Diagnostic| {
            warnings.iter().fold(error, |error, warning| error.with_note(warning.to_string()))
        };
        self.on_disk(site, &[]).await.map_err(explained)
    }

    pub(crate) async fn bare(&self, site: &Site) -> Result<Arc<Chart>> {
        let owned = site.clone();
        let limits = self.options.limits;
        self.bare.get(site.path.clone(), blocking(move || owned.load(&limits).map(Arc::new))).await
    }

    /// Tasks share the result but do not wait for each other: two that entered a cycle would wait for ever.
    pub(crate) fn on_disk<'a>(
        &'a self,
        site: &'a Site,
        parents: &'a [&'a Site],
    ) -> BoxFuture<'a, Result<Arc<Chart>>> {
        async move {
            if let Some(chart) = locked(&self.complete).get(&site.path) {
                return Ok(Arc::clone(chart));
            }
            let chart = self.completed(self.bare(site).await?, site, parents).await?;
            Ok(Arc::clone(locked(&self.complete).entry(site.path.clone()).or_insert(chart)))
        }
        .boxed()
    }

    /// The chart with the dependencies that it lacks, and in a folder, without the archives that do not fit.
    fn completed<'a>(
        &'a self,
        mut chart: Arc<Chart>,
        site: &'a Site,
        parents: &'a [&'a Site],
    ) -> BoxFuture<'a, Result<Arc<Chart>>> {
        async move {
            let chain = [parents, &[site]].concat();
            let mut provides: Provides = dependencies::has_name;
            if site.path.is_dir() && self.options.stale_archives == StaleArchives::Replace {
                provides = vendored::provides;
                if vendored::has_misfit(&chart) {
                    check_chain(&chain)?;
                    chart = Arc::new(self.without_misfits(&chart, site, &chain).await?);
                }
            }
            if dependencies::any_missing(&chart, provides) {
                check_chain(&chain)?;
                self.add_dependencies(Arc::make_mut(&mut chart), site, &chain, provides).await?;
            }
            Ok(chart)
        }
        .boxed()
    }

    async fn without_misfits(&self, chart: &Chart, site: &Site, chain: &[&Site]) -> Result<Chart> {
        let mut kept = Vec::new();
        for subchart in
            chart.subcharts().iter().filter(|subchart| vendored::misfit(chart, subchart).is_none())
        {
            if vendored::is_archive(subchart) || !vendored::has_misfit(subchart) {
                kept.push(Arc::clone(subchart));
            } else {
                let folder = site.join(&format!("charts/{}", subchart.entry().unwrap_or_default()))?;
                kept.push(self.completed(Arc::clone(subchart), &folder, chain).await?);
            }
        }
        Ok(chart.clone().with_subcharts(kept))
    }

    async fn add_dependencies(
        &self,
        chart: &mut Chart,
        site: &Site,
        chain: &[&Site],
        provides: Provides,
    ) -> Result<()> {
        let missing = dependencies::missing(chart, site, &self.locator, provides).await?;
        // Downloads run together. Folders go one by one, so that a chart which many share is visited once.
        let downloads =
            join_all(missing.iter().map(|dependency| self.downloaded_dependency(dependency))).await;
        for (dependency, downloaded) in missing.iter().zip(downloads) {
            let found = match downloaded.transpose() {
                Some(downloaded) => downloaded,
                None => self.dependency_on_disk(dependency, site, chain).await,
            };
            chart.add_dependency(found.and_then(|found| require_name(found, dependency)).map_err(
                |error| {
                    let error = error.context(format!("cannot get the dependency `{}`", dependency.name));
                    error.or_location(&Location::file(site.name_of("Chart.yaml")))
                },
            )?);
        }
        Ok(())
    }

    pub(crate) async fn downloaded_dependency(&self, dependency: &Dependency) -> Result<Option<Arc<Chart>>> {
        let Dependency { name, version, repository, .. } = dependency;
        if repository.is_empty() || repository.starts_with("file://") {
            return Ok(None);
        }
        let remote = self.locator.dependency(repository, name, version).await?;
        self.download(&remote, &ChartRequest::default()).await.map(Some)
    }

    async fn dependency_on_disk(
        &self,
        dependency: &Dependency,
        parent: &Site,
        chain: &[&Site],
    ) -> Result<Arc<Chart>> {
        let path = dependency.repository.strip_prefix("file://");
        let site = parent.join(path.ok_or_else(|| {
            Diagnostic::coded(
                ErrorCode::ChartDependencies,
                "it is not under charts/, and has no `repository`",
            )
        })?)?;
        let chart = self.on_disk(&site, chain).await?;
        require_version(&chart, &site.shown, &dependency.version).map(|()| chart)
    }
}

fn require_name(chart: Arc<Chart>, dependency: &Dependency) -> Result<Arc<Chart>> {
    match &chart.metadata().name {
        found if *found == dependency.name => Ok(chart),
        found => Err(Diagnostic::coded(
            ErrorCode::ChartDependencies,
            format!("the chart at {} is called `{found}`", redact(&dependency.repository)),
        )),
    }
}

fn require_version(chart: &Chart, shown: &str, requested: &str) -> Result<()> {
    let version = &chart.metadata().version;
    if requested.is_empty() || version::admits(requested, version)? {
        return Ok(());
    }
    Err(Diagnostic::coded(
        ErrorCode::SourceNotFound,
        format!("the chart {shown} has version {version}, but `{requested}` is asked for"),
    )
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
    Err(Diagnostic::coded(
        ErrorCode::ChartDependencies,
        format!("the file:// dependencies {problem}: {}", names.join(" -> ")),
    ))
}
