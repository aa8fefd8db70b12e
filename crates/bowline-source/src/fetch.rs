//! Getting a remote's content: by its pin from the cache where that is allowed, or else from its server.

use std::sync::Arc;

use bowline_core::{Diagnose, Digest, ErrorCode, Hasher};
use bowline_net::OnceMap;
use bytes::Bytes;

use crate::cache::{Blob, Cache};
use crate::http::{Address, Http};
use crate::lock::{Key, Pin, Pins};
use crate::oci::{self, Registries, Registry};
use crate::remote::{Access, Origin, Remote};
use crate::repository::{self, Index};
use crate::task::Result;
use crate::{Options, git};

/// The cache's record of what each request last resolved to.
const RECORDS: &str = "pins";

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("{key} is not in the cache, and the run is offline")]
    Offline { key: Key, cache: String },
    #[error("{key} no longer has the content that the lockfile pins")]
    Republished { key: Key, locked: Digest, found: Digest },
    #[error("the download of {key} does not match the digest that its source gives")]
    Corrupt { key: Key, announced: Digest, found: Digest },
}

impl Diagnose for FetchError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Offline { .. } => ErrorCode::Offline,
            Self::Republished { .. } | Self::Corrupt { .. } => ErrorCode::DigestMismatch,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Offline { cache, .. } => vec![format!("the cache is {cache}")],
            Self::Republished { locked, found, .. } => {
                vec![format!("locked {locked}"), format!("found  {found}")]
            }
            Self::Corrupt { announced, found, .. } => {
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
            Self::Corrupt { .. } => {
                "the file was damaged or replaced; its publisher must upload or index it again"
            }
        };
        Some(hint.to_owned())
    }
}

#[derive(Clone)]
pub(crate) struct Content {
    /// The version, tag or commit.
    pub resolved: String,
    pub blob: Blob,
    url: Option<String>,
}

impl Content {
    fn pin(&self) -> Pin {
        Pin { resolved: self.resolved.clone(), digest: Some(self.blob.digest()), url: self.url.clone() }
    }
}

/// What a server has for a request, before it is downloaded.
struct Offer {
    resolved: String,
    digest: Option<Digest>,
    url: Option<String>,
    download: Download,
}

enum Download {
    File(Address, Access),
    Layer(oci::Reference, Access, Digest),
    Commit(Address, String),
}

pub(crate) struct Fetcher {
    options: Arc<Options>,
    pins: Pins,
    http: Http,
    cache: Cache,
    registries: Registries,
    indexes: OnceMap<(Address, bool), Arc<Index>>,
    /// By request, and by whether a pin vouches for it.
    contents: OnceMap<(Key, bool), Content>,
    /// By source and resolved version, which several requests may share.
    downloads: OnceMap<Key, Blob>,
}

impl Fetcher {
    pub fn new(options: Arc<Options>, pins: Pins) -> Self {
        Self {
            pins,
            http: Http::new(options.environment.clone(), options.limits, options.retry)
                .with_mask(&options.mask),
            cache: Cache::new(options.environment.cache_dir()),
            options,
            registries: Registries::default(),
            indexes: OnceMap::default(),
            contents: OnceMap::default(),
            downloads: OnceMap::default(),
        }
    }

    pub async fn pinned(&self, remote: &Remote) -> Result<Content> {
        let key = remote.key();
        let content = self.once(remote, self.pins.get(&key).await?).await?;
        let mut pin = content.pin();
        pin.digest = pin.digest.filter(|_| !matches!(remote.origin, Origin::Git(_)));
        self.pins.note(key, pin);
        Ok(content)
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
            && let Some(blob) = self.cached(remote, &resolved, digest).await
        {
            return Ok(Content { resolved, blob, url });
        }
        if self.options.offline {
            let cache =
                self.cache.folder().map_or("not set up".into(), |folder| folder.display().to_string());
            return Err(FetchError::Offline { key, cache }.into());
        }
        let content = match &locked {
            Some(pin) => self.download_pinned(remote, pin).await?,
            None => self.accept(remote, self.offer(remote, &remote.requested).await?).await?,
        };
        self.remember(&key, &content).await?;
        Ok(content)
    }

    async fn download_pinned(&self, remote: &Remote, pin: &Pin) -> Result<Content> {
        let content = match self.download_without_index(remote, pin).await {
            Some(content) => content,
            None => self.accept(remote, self.offer(remote, &pin.resolved).await?).await?,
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

    async fn offer(&self, remote: &Remote, requested: &str) -> Result<Offer> {
        let access = &remote.access;
        match &remote.origin {
            Origin::Repository { address, chart } => {
                let fetch =
                    repository::fetch_index(address, access, &self.http, &self.cache, self.options.limits);
                let index = self.indexes.get((address.clone(), access.login.is_some()), fetch).await?;
                let entry = index.find(&address.to_string(), chart, requested)?;
                self.offer_at(address, access, entry.url(), &entry.version, entry.digest.parse().ok()).await
            }
            Origin::Registry(reference) => {
                self.offer_in_registry(reference.clone(), access.clone(), requested).await
            }
            Origin::Url(address) => {
                let download = Download::File(address.clone(), access.clone());
                Ok(Offer { resolved: String::new(), digest: None, url: None, download })
            }
            Origin::Git(address) => {
                let commit = git::Repository::new(address, &self.options)?.resolve(requested).await?;
                let download = Download::Commit(address.clone(), commit.clone());
                Ok(Offer { resolved: commit, digest: None, url: None, download })
            }
        }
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
        Ok(Offer { resolved, digest, url, download: Download::File(address.require_http()?, access) })
    }

    async fn offer_in_registry(
        &self,
        reference: oci::Reference,
        access: Access,
        requested: &str,
    ) -> Result<Offer> {
        let (resolved, digest) = self.registry(&reference, &access).resolve(requested).await?;
        Ok(Offer {
            resolved,
            digest: Some(digest),
            url: None,
            download: Download::Layer(reference, access, digest),
        })
    }

    async fn accept(&self, remote: &Remote, offer: Offer) -> Result<Content> {
        let key = Key { requested: offer.resolved.clone(), ..remote.key() };
        let obtain = async {
            if let Some(blob) = self.cached(remote, &offer.resolved, offer.digest).await {
                return Ok(blob);
            }
            let blob = Blob::new(self.download(&offer.download).await?).await?;
            if let Some(announced) = offer.digest.filter(|&digest| digest != blob.digest()) {
                return Err(FetchError::Corrupt { key: key.clone(), announced, found: blob.digest() }.into());
            }
            self.cache.keep_blob(&blob).await.map(|()| blob)
        };
        let blob = self.downloads.get(key.clone(), obtain).await?;
        Ok(Content { resolved: offer.resolved, blob, url: offer.url })
    }

    async fn download(&self, download: &Download) -> Result<Bytes> {
        match download {
            Download::File(address, access) => {
                Ok(access.accepted(self.http.send(&access.request(address)).await?)?.body)
            }
            Download::Layer(reference, access, digest) => {
                self.registry(reference, access).blob(*digest).await
            }
            Download::Commit(address, commit) => {
                git::Repository::new(address, &self.options)?.archive(commit).await
            }
        }
    }

    fn registry<'a>(&'a self, reference: &'a oci::Reference, access: &'a Access) -> Registry<'a> {
        Registry { known: &self.registries, http: &self.http, options: &self.options, reference, access }
    }

    /// Only a digest or a commit says for certain what the content is.
    async fn cached(&self, remote: &Remote, resolved: &str, digest: Option<Digest>) -> Option<Blob> {
        let digest = match (digest, &remote.origin) {
            (None, Origin::Git(_)) => self.recall(&remote.key().source, resolved).await?.digest,
            (digest, _) => digest,
        };
        self.cache.blob(digest?).await
    }

    async fn recall(&self, source: &str, requested: &str) -> Option<Pin> {
        self.cache.record(RECORDS, record_name(source, requested)).await
    }

    /// Records the content under the request and under the exact version.
    async fn remember(&self, key: &Key, content: &Content) -> Result<()> {
        for requested in [&key.requested, &content.resolved] {
            if self.recall(&key.source, requested).await != Some(content.pin()) {
                self.cache.keep_record(RECORDS, record_name(&key.source, requested), content.pin()).await?;
            }
        }
        Ok(())
    }
}

fn record_name(source: &str, requested: &str) -> Digest {
    Hasher::default().field(source).field(requested).finish()
}
