//! Getting a remote's content: by its pin from the cache where that is allowed, or else from its server.

use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode, Hasher};
use bowline_net::OnceMap;
use bytes::Bytes;

use crate::cache::{Blob, Cache};
use crate::http::{Address, Http};
use crate::lock::{Key, Pin, Pins};
use crate::oci::{self, Registries, Registry};
use crate::plugin::Plugins;
use crate::remote::{Access, Origin, Remote};
use crate::repository::{self, Index};
use crate::signature::{self, Claim};
use crate::task::Result;
use crate::{Options, git};

/// The cache's record of what each request last resolved to.
const RECORDS: &str = "pins";
/// Its record of the archive that holds each path of a commit.
const TREES: &str = "trees";
/// Its record of each archive's provenance file.
const SIGNATURES: &str = "signatures";
/// What Helm asks for. A server that negotiates, as GitHub's does for release assets, would otherwise send JSON.
const ARCHIVE_TYPES: &str = "application/gzip,application/octet-stream";

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("{key} is not in the cache, and the run is offline")]
    Offline { key: Key, cache: String },
    #[error("{key} no longer has the content that the lockfile pins")]
    Republished { key: Key, locked: Digest, found: Digest },
    #[error("the download of {key} does not match the digest that its source gives")]
    Corrupt { key: Key, announced: Digest, found: Digest },
    #[error("the download of {key} does not match the digest in its repository's index")]
    StaleIndex { key: Key, announced: Digest, found: Digest },
    #[error("it has no provenance file")]
    Unsigned,
}

impl Diagnose for FetchError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Offline { .. } => ErrorCode::Offline,
            Self::Republished { .. } | Self::Corrupt { .. } | Self::StaleIndex { .. } => {
                ErrorCode::DigestMismatch
            }
            Self::Unsigned => ErrorCode::BadSignature,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Offline { cache, .. } => vec![format!("the cache is {cache}")],
            Self::Republished { locked, found, .. } => {
                vec![format!("locked {locked}"), format!("found  {found}")]
            }
            Self::Unsigned => Vec::new(),
            Self::Corrupt { announced, found, .. } | Self::StaleIndex { announced, found, .. } => {
                vec![format!("expected {announced}"), format!("found    {found}")]
            }
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Offline { .. } => "run `bowline lock` once with the network to fill the cache",
            Self::Republished { .. } => {
                "find out why it changed; `bowline lock --update` accepts the new content"
            }
            Self::Corrupt { .. } => "the file was damaged or replaced; its publisher must upload it again",
            Self::StaleIndex { .. } => {
                "it was packaged again after it was indexed, or damaged; if you trust it, `bowline lock` pins it for \
                 a stack, and outside one you can name the URL of its .tgz"
            }
            Self::Unsigned => "its publisher must sign it; or do not ask to verify it",
        };
        Some(hint.to_owned())
    }
}

#[derive(Clone)]
pub(crate) struct Content {
    /// The version, tag or commit.
    pub resolved: String,
    pub blob: Blob,
    /// Where an index has led to, unless that holds a credential.
    pub url: Option<String>,
}

impl Content {
    fn pin(&self) -> Pin {
        Pin { resolved: self.resolved.clone(), digest: Some(self.blob.digest()), url: self.url.clone() }
    }
}

/// A path of a commit with what that refers to, as a tar archive.
#[derive(Clone)]
pub(crate) struct Tree {
    pub blob: Blob,
    pub unfetched: git::Unfetched,
}

/// What a server has for a request, before it is downloaded.
struct Offer {
    resolved: String,
    digest: Option<Digest>,
    url: Option<String>,
    download: Download,
}

enum Download {
    /// With the types that are asked for.
    File(Address, Access, Option<&'static str>),
    Layer(oci::Reference, Access, oci::Layers),
}

pub(crate) struct Fetcher {
    options: Arc<Options>,
    pins: Pins,
    http: Http,
    cache: Cache,
    registries: Registries,
    plugins: Plugins,
    commits: git::Commits,
    indexes: OnceMap<(Address, bool), Arc<Index>>,
    /// By request, and by whether a pin vouches for it.
    contents: OnceMap<(Key, bool), Content>,
    /// By source and resolved version, which several requests may share.
    downloads: OnceMap<Key, Blob>,
    /// The commit of each git ref.
    refs: OnceMap<Key, String>,
    /// By source, commit and path.
    trees: OnceMap<Digest, Tree>,
    verified: OnceMap<Claim, ()>,
}

impl Fetcher {
    pub fn new(options: Arc<Options>, pins: Pins) -> Self {
        Self {
            pins,
            http: Http::new(options.environment.clone(), options.limits, options.retry)
                .with_mask(&options.mask),
            cache: Cache::new(options.environment.cache_dir()),
            plugins: Plugins::new(Arc::clone(&options)),
            commits: git::Commits::new(Arc::clone(&options)),
            options,
            registries: Registries::default(),
            indexes: OnceMap::default(),
            contents: OnceMap::default(),
            downloads: OnceMap::default(),
            refs: OnceMap::default(),
            trees: OnceMap::default(),
            verified: OnceMap::default(),
        }
    }

    pub async fn pinned(&self, remote: &Remote) -> Result<Content> {
        let key = remote.key();
        let content = self.once(remote, self.pins.get(&key).await?).await?;
        self.pins.note(key, content.pin());
        Ok(content)
    }

    /// The commit that a git source is pinned to, or else that its ref names.
    pub async fn commit(&self, remote: &Remote, address: &Address) -> Result<String> {
        let key = remote.key();
        let commit = match self.pins.get(&key).await? {
            Some(pin) => pin.resolved,
            None if git::is_commit(&key.requested) => key.requested.to_lowercase(),
            None if self.options.offline => {
                self.recall(&key.source, &key.requested).await.ok_or_else(|| self.not_cached(&key))?.resolved
            }
            None => {
                let resolve =
                    async { git::Repository::new(address, &self.options)?.resolve(&key.requested).await };
                self.refs.get(key.clone(), resolve).await?
            }
        };
        let pin = Pin { resolved: commit.clone(), digest: None, url: None };
        if !git::is_commit(&key.requested) && !self.options.offline {
            self.remember(&key.source, &key.requested, &pin).await?;
        }
        self.pins.note(key, pin);
        Ok(commit)
    }

    pub async fn tree(&self, remote: &Remote, address: &Address, path: &str) -> Result<Tree> {
        let (key, commit) = (remote.key(), self.commit(remote, address).await?);
        let name = Hasher::default().field(&key.source).field(&commit).field(path).finish();
        let obtain = async {
            let mut known: Option<(Digest, git::Unfetched)> = self.cache.record(TREES, name).await;
            if self.options.offline && known.is_none() {
                // A cache may hold the archive of the whole commit.
                let whole = self.recall(&key.source, &commit).await.and_then(|pin| pin.digest);
                known = whole.map(|digest| (digest, git::Unfetched::new()));
            }
            // A submodule that was out of reach is tried again.
            if let Some((digest, unfetched)) = known
                && (unfetched.is_empty() || self.options.offline)
                && let Some(blob) = self.cache.blob(digest).await
            {
                return Ok(Tree { blob, unfetched });
            }
            if self.options.offline {
                return Err(self.not_cached(&key).with_note(format!("the path in it is `{path}`")));
            }
            let (archive, unfetched) = self.commits.archive(address, &commit, path).await?;
            let blob = Blob::new(archive.into()).await?;
            self.cache.keep_blob(&blob).await?;
            self.cache.keep_record(TREES, name, (blob.digest(), unfetched.clone())).await?;
            Ok(Tree { blob, unfetched })
        };
        self.trees.get(name, obtain).await
    }

    /// Checks a download against its provenance file, which is cached once it has passed.
    pub async fn verify(&self, remote: &Remote, content: &Content, claim: Claim) -> Result<()> {
        let check = async {
            if let Some(text) = self.cache.record::<String>(SIGNATURES, claim.digest).await {
                // The publisher may have signed it again since, with a key that has replaced the old.
                let verdict = claim.check(text.into(), self.options.limits).await;
                if verdict.is_ok() || self.options.offline {
                    return verdict;
                }
            }
            if self.options.offline {
                return Err(self
                    .not_cached(&remote.key())
                    .with_note("it is its provenance file that is missing"));
            }
            let offer = self.offer(&remote.with_login().await?, &content.resolved).await?;
            let provenance = self.provenance_file(&offer.download).await?;
            claim.check(provenance.clone(), self.options.limits).await?;
            self.cache
                .keep_record(SIGNATURES, claim.digest, String::from_utf8_lossy(&provenance).into_owned())
                .await
        };
        self.verified.get(claim.clone(), check).await
    }

    async fn provenance_file(&self, download: &Download) -> Result<Bytes> {
        match download {
            Download::File(address, access, accept) => {
                let file = self.file(&address.with_suffix(signature::EXTENSION), access, *accept).await;
                file.map_err(|error| match error.code {
                    ErrorCode::SourceNotFound => {
                        Diagnostic::from(FetchError::Unsigned).with_cause(&error.message)
                    }
                    _ => error.context("cannot get its provenance file"),
                })
            }
            Download::Layer(reference, access, layers) => {
                self.registry(reference, access).blob(layers.provenance.ok_or(FetchError::Unsigned)?).await
            }
        }
    }

    fn not_cached(&self, key: &Key) -> Diagnostic {
        let cache = self.cache.folder().map_or("not set up".into(), |folder| folder.display().to_string());
        FetchError::Offline { key: key.clone(), cache }.into()
    }

    /// For what the lockfile does not cover.
    pub async fn unpinned(&self, remote: &Remote) -> Result<Content> {
        self.once(remote, None).await
    }

    async fn once(&self, remote: &Remote, locked: Option<Pin>) -> Result<Content> {
        self.contents.get((remote.key(), locked.is_some()), self.obtain(remote, locked)).await
    }

    async fn obtain(&self, remote: &Remote, locked: Option<Pin>) -> Result<Content> {
        let key = remote.key();
        let known = match &locked {
            None if self.options.offline => self.recall(&key.source, &key.requested).await,
            locked => locked.clone(),
        };
        if let Some(Pin { resolved, digest, url }) = known
            && let Some(blob) = self.cached(digest).await
        {
            return Ok(Content { resolved, blob, url });
        }
        if self.options.offline {
            return Err(self.not_cached(&key));
        }
        let remote = &remote.with_login().await?;
        let content = match &locked {
            Some(pin) => self.download_pinned(remote, pin).await?,
            None => self.accept(remote, self.offer(remote, &remote.requested).await?).await?,
        };
        for requested in [&key.requested, &content.resolved] {
            self.remember(&key.source, requested, &content.pin()).await?;
        }
        Ok(content)
    }

    async fn download_pinned(&self, remote: &Remote, pin: &Pin) -> Result<Content> {
        let content = match self.download_without_index(remote, pin).await {
            Some(content) => content,
            None => {
                let mut offer = self.offer(remote, &pin.resolved).await?;
                // The pin outranks an index, which may be stale.
                if matches!(offer.download, Download::File(..)) && offer.digest != pin.digest {
                    offer.digest = None;
                }
                self.accept(remote, offer).await?
            }
        };
        match (pin.digest, content.blob.digest()) {
            (Some(locked), found) if locked != found => {
                Err(FetchError::Republished { key: remote.key(), locked, found }.into())
            }
            _ => Ok(content),
        }
    }

    /// Any failure is left for the way through the index to mend or to report.
    async fn download_without_index(&self, remote: &Remote, pin: &Pin) -> Option<Content> {
        let Origin::Repository { address, .. } = &remote.origin else { return None };
        let offer =
            self.offer_at(address, &remote.access, pin.url.as_deref()?, &pin.resolved, None).await.ok()?;
        let blob = Blob::new(self.download(&offer.download).await.ok()?).await.ok()?;
        (Some(blob.digest()) == pin.digest && self.cache.keep_blob(&blob).await.is_ok()).then_some(Content {
            resolved: offer.resolved,
            blob,
            url: offer.url,
        })
    }

    /// All that a repository or a registry has of a chart. `None` for any other source.
    pub async fn versions(&self, remote: &Remote) -> Result<Option<Vec<String>>> {
        let Remote { origin, access, .. } = &remote.with_login().await?;
        match origin {
            Origin::Repository { address, chart } => {
                let index = self
                    .indexes
                    .get((address.clone(), access.login.is_some()), self.index(address, access))
                    .await?;
                Ok(Some(index.versions(chart)))
            }
            Origin::Registry(reference) => {
                Ok(Some(self.registry(reference, access).known_versions().await?.to_vec()))
            }
            Origin::Archive(_) | Origin::Url(_) | Origin::Git(_) => Ok(None),
        }
    }

    /// The digest that a repository's index gives for a version now, if it gives one and may be asked.
    pub async fn indexed_digest(&self, remote: &Remote, version: &str) -> Result<Option<Digest>> {
        if self.options.offline { Ok(None) } else { Ok(self.offer(remote, version).await?.digest) }
    }

    pub async fn submodules(&self, address: &Address, commit: &str) -> Result<Vec<PathBuf>> {
        self.commits.submodules(address, commit).await
    }

    async fn offer(&self, remote: &Remote, requested: &str) -> Result<Offer> {
        let access = &remote.access;
        match &remote.origin {
            Origin::Repository { address, chart } => {
                let key = (address.clone(), access.login.is_some());
                let index = self.indexes.get(key, self.index(address, access)).await?;
                let entry = index.find(&address.to_string(), chart, requested)?;
                self.offer_at(address, access, entry.url(), &entry.version, entry.digest.parse().ok()).await
            }
            Origin::Registry(reference) => {
                self.offer_in_registry(reference.clone(), access.clone(), requested).await
            }
            Origin::Archive(address) | Origin::Url(address) => {
                let accept = matches!(remote.origin, Origin::Archive(_)).then_some(ARCHIVE_TYPES);
                let download = Download::File(address.clone(), access.clone(), accept);
                Ok(Offer { resolved: String::new(), digest: None, url: None, download })
            }
            Origin::Git(address) => Err(Diagnostic::coded(
                ErrorCode::Internal,
                format!("{address} is a git repository, and no file"),
            )),
        }
    }

    async fn index(&self, repository: &Address, access: &Access) -> Result<Arc<Index>> {
        let limits = self.options.limits;
        if repository.is_http() {
            return repository::fetch_index(repository, access, &self.http, &self.cache, limits).await;
        }
        let body = self.plugins.get(&repository.below(repository::INDEX)?, access).await?;
        repository::parse_index(repository, body, limits).await
    }

    /// A chart at a URL that a repository's index gave, which may lead into a registry.
    async fn offer_at(
        &self,
        repository: &Address,
        access: &Access,
        url: &str,
        version: &str,
        digest: Option<Digest>,
    ) -> Result<Offer> {
        let resolved = version.to_owned();
        let address = repository.below(url)?;
        let access = access.passed_on(repository, &address);
        if url.starts_with("oci://") {
            let (reference, tag) = oci::Reference::parse(url, "")?;
            let offer = self
                .offer_in_registry(reference, access, if tag.is_empty() { version } else { &tag })
                .await?;
            return Ok(Offer { resolved, url: Some(url.to_owned()), ..offer });
        }
        let url = address.public_text();
        Ok(Offer { resolved, digest, url, download: Download::File(address, access, Some(ARCHIVE_TYPES)) })
    }

    async fn offer_in_registry(
        &self,
        reference: oci::Reference,
        access: Access,
        requested: &str,
    ) -> Result<Offer> {
        let (resolved, layers) = self.registry(&reference, &access).resolve(requested).await?;
        Ok(Offer {
            resolved,
            digest: Some(layers.chart),
            url: None,
            download: Download::Layer(reference, access, layers),
        })
    }

    async fn accept(&self, remote: &Remote, offer: Offer) -> Result<Content> {
        let key = Key { requested: offer.resolved.clone(), ..remote.key() };
        let is_indexed = matches!(offer.download, Download::File(..));
        // A pin must be of what the server sends, and a stale index would name an older archive in the cache.
        let is_for_pin = is_indexed && self.pins.is_collecting();
        let obtain = async {
            if !is_for_pin && let Some(blob) = self.cached(offer.digest).await {
                return Ok(blob);
            }
            let blob = Blob::new(self.download(&offer.download).await?).await?;
            if let Some(announced) = offer.digest.filter(|&digest| digest != blob.digest()) {
                let (key, found) = (key.clone(), blob.digest());
                if !is_indexed {
                    return Err(FetchError::Corrupt { key, announced, found }.into());
                }
                let stale = Diagnostic::from(FetchError::StaleIndex { key, announced, found });
                if !is_for_pin {
                    return Err(stale);
                }
                self.pins.warn(
                    stale.with_hint("the download is what is pinned; commit that only if you trust it"),
                );
            }
            self.cache.keep_blob(&blob).await.map(|()| blob)
        };
        let blob = self.downloads.get(key.clone(), obtain).await?;
        Ok(Content { resolved: offer.resolved, blob, url: offer.url })
    }

    async fn download(&self, download: &Download) -> Result<Bytes> {
        match download {
            Download::File(address, access, accept) => self.file(address, access, *accept).await,
            Download::Layer(reference, access, layers) => {
                self.registry(reference, access).blob(layers.chart).await
            }
        }
    }

    async fn file(&self, address: &Address, access: &Access, accept: Option<&str>) -> Result<Bytes> {
        if !address.is_http() {
            return self.plugins.get(address, access).await;
        }
        Ok(access.accepted(self.http.send(&access.request(address).header("accept", accept)).await?)?.body)
    }

    pub fn registry<'a>(&'a self, reference: &'a oci::Reference, access: &'a Access) -> Registry<'a> {
        Registry { known: &self.registries, http: &self.http, options: &self.options, reference, access }
    }

    async fn cached(&self, digest: Option<Digest>) -> Option<Blob> {
        self.cache.blob(digest?).await
    }

    async fn recall(&self, source: &str, requested: &str) -> Option<Pin> {
        self.cache.record(RECORDS, record_name(source, requested)).await
    }

    /// Records what a request has resolved to, for offline runs.
    async fn remember(&self, source: &str, requested: &str, pin: &Pin) -> Result<()> {
        if self.recall(source, requested).await.as_ref() == Some(pin) {
            return Ok(());
        }
        self.cache.keep_record(RECORDS, record_name(source, requested), pin.clone()).await
    }
}

fn record_name(source: &str, requested: &str) -> Digest {
    Hasher::default().field(source).field(requested).finish()
}
