//! Downloads kept on disk under their digests, and small records about them.
//!
//! Files appear by rename and are checked on every read, so runs share the cache without locks and a
//! damaged file is only a miss. The format's version is in the folder's name, so versions never meet.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::{self, Keeping};
use crate::task::{Result, blocking};

/// Bytes together with their true digest.
#[derive(Clone)]
pub(crate) struct Blob {
    bytes: Bytes,
    digest: Digest,
}

impl Blob {
    pub async fn new(bytes: Bytes) -> Result<Self> {
        blocking(|| Ok(Self { digest: Digest::of(&bytes), bytes })).await
    }

    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// With no folder, as for a user without a home, it keeps nothing.
pub(crate) struct Cache(Option<PathBuf>);

impl Cache {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self(root.map(|root| root.join("sources/v1")))
    }

    pub fn folder(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub async fn blob(&self, digest: Digest) -> Option<Blob> {
        let blob = Blob::new(self.read("blobs", digest).await?).await.ok()?;
        (blob.digest == digest).then_some(blob)
    }

    pub async fn keep_blob(&self, blob: &Blob) -> Result<()> {
        self.write("blobs", blob.digest, blob.bytes()).await
    }

    /// A record is the digest of its JSON on one line, then the JSON.
    pub async fn record<T: DeserializeOwned + Send + 'static>(&self, kind: &str, name: Digest) -> Option<T> {
        let bytes = self.read(kind, name).await?;
        let parse = move || {
            let (digest, json) = std::str::from_utf8(&bytes).ok()?.split_once('\n')?;
            (digest == Digest::of(json).to_string()).then(|| serde_json::from_str(json).ok())?
        };
        blocking(move || Ok(parse())).await.ok()?
    }

    pub async fn keep_record(
        &self,
        kind: &str,
        name: Digest,
        record: impl Serialize + Send + 'static,
    ) -> Result<()> {
        let text = blocking(move || {
            let json = serde_json::to_string(&record)
                .map_err(|error| Diagnostic::coded(ErrorCode::Internal, error.to_string()))?;
            Ok(format!("{}\n{json}", Digest::of(&json)))
        });
        self.write(kind, name, text.await?.into()).await
    }

    fn path(&self, kind: &str, name: Digest) -> Option<PathBuf> {
        Some(self.folder()?.join(kind).join(name.hex()))
    }

    async fn read(&self, kind: &str, name: Digest) -> Option<Bytes> {
        tokio::fs::read(self.path(kind, name)?).await.ok().map(Bytes::from)
    }

    async fn write(&self, kind: &str, name: Digest, content: Bytes) -> Result<()> {
        let Some(path) = self.path(kind, name) else { return Ok(()) };
        let written = blocking(move || Ok(files::replace(&path, &content, Keeping::Cached)?)).await;
        written.map_err(|error| error.with_hint("set BOWLINE_CACHE_DIR to a folder that can be written"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn version_1_of_the_folder_is_read() {
        let root = tempfile::tempdir().unwrap();
        let record = "sha256:4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945\n[]";
        for (kind, content) in [("blobs", "abc"), ("tags", record)] {
            let folder = root.path().join("sources/v1").join(kind);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(Digest::of("abc").hex()), content).unwrap();
        }
        let cache = Cache::new(Some(root.path().to_owned()));
        assert_eq!(cache.blob(Digest::of("abc")).await.unwrap().bytes(), "abc");
        assert_eq!(cache.record::<Vec<String>>("tags", Digest::of("abc")).await, Some(Vec::new()));
    }
}
