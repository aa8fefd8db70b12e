//! An archive with a manifest that holds the digest of every file, and perhaps a signature of that manifest.

use std::collections::BTreeMap;
use std::path::Path;

use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode, Limits};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::key::{self, ALGORITHM};
use crate::{Archive, PrivateKey, PublicKey, document};

const MANIFEST: &str = "manifest.json";
const MANIFEST_VERSION: &str = "stack-bundle/v1";
const SIGNATURE: &str = "signature.json";
const SIGNATURE_VERSION: &str = "bundle-signature/v1";

#[derive(Debug, thiserror::Error)]
enum BundleError {
    #[error("{0} differs from its digest in the manifest")]
    Changed(String),
    #[error("{} is in the manifest, but not in the bundle", .0.escape_debug())]
    Removed(String),
    #[error("{0} is in the bundle, but not in its manifest")]
    Added(String),
    #[error("the bundle is not signed")]
    Unsigned,
    #[error("the bundle is signed with the key {found}, but the trusted key is {trusted}")]
    OtherKey { found: PublicKey, trusted: PublicKey },
    #[error("the signature is that of another manifest")]
    OtherManifest,
    #[error("the signature is not valid")]
    Forged,
}

impl Diagnose for BundleError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Changed(..) | Self::Removed(..) | Self::Added(..) => ErrorCode::BundleAltered,
            Self::Unsigned | Self::OtherKey { .. } | Self::OtherManifest | Self::Forged => {
                ErrorCode::BadSignature
            }
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Unsigned | Self::OtherKey { .. } => {
                "have the holder of the trusted key review it and run `bowline sign`"
            }
            _ => "it has changed since it was made; do not use it, and get the original",
        };
        Some(hint.to_owned())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    kind: String,
    files: BTreeMap<String, Digest>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Signature {
    created_at: String,
    algorithm: String,
    public_key: String,
    manifest_sha256: String,
    signature: String,
}

impl Signature {
    /// What is signed: all the other fields.
    fn message(&self) -> Digest {
        document::digest_without(&document::versioned(self, SIGNATURE_VERSION), "signature")
    }

    fn bytes(&self) -> Vec<u8> {
        document::pretty(&document::versioned(self, SIGNATURE_VERSION))
    }
}

/// It is all in memory, so what is used is what was checked.
#[derive(Clone, Debug)]
pub struct Bundle {
    archive: Archive,
    manifest: Manifest,
}

impl Bundle {
    /// `fields` go into the manifest.
    pub fn new(kind: &str, fields: Map<String, Value>, mut archive: Archive) -> Result<Self, Diagnostic> {
        let files = contents(&archive).map(|(name, bytes)| (name.to_owned(), Digest::of(bytes))).collect();
        let manifest = Manifest { kind: kind.to_owned(), files, fields };
        archive.insert(MANIFEST, document::versioned(&manifest, MANIFEST_VERSION).to_string())?;
        Ok(Self { archive, manifest })
    }

    /// Checks every file against the manifest. Who made it is for [`Bundle::verify`] to say.
    pub fn read(path: &Path, limits: &Limits) -> Result<Self, Diagnostic> {
        let bundle = Self::read_unchecked(path, limits)?;
        bundle.check_files().map_err(|error| unusable(path, error))?;
        Ok(bundle)
    }

    pub fn read_unchecked(path: &Path, limits: &Limits) -> Result<Self, Diagnostic> {
        let archive = Archive::read(path, limits).map_err(|error| unusable(path, error))?;
        Self::from_archive(archive).map_err(|error| unusable(path, error))
    }

    pub fn from_archive(archive: Archive) -> Result<Self, Diagnostic> {
        Ok(Self { manifest: document::read(MANIFEST, archive.get(MANIFEST), MANIFEST_VERSION)?, archive })
    }

    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        Ok(self.archive.write(path)?)
    }

    /// What [`Bundle::write`] writes.
    pub fn pack(&self) -> Result<Vec<u8>, Diagnostic> {
        let failed =
            |error| Diagnostic::coded(ErrorCode::Internal, "cannot pack the bundle").with_cause(error);
        self.archive.pack().map_err(failed)
    }

    pub fn kind(&self) -> &str {
        &self.manifest.kind
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        self.manifest.fields.get(name)
    }

    pub fn file(&self, name: &str) -> Option<&[u8]> {
        self.archive.get(name)
    }

    /// Replaces any earlier signature. `time` is in RFC 3339 form.
    pub fn sign(&mut self, key: &PrivateKey, time: &str) -> Result<(), Diagnostic> {
        self.check_files()?;
        let mut signature = Signature {
            created_at: time.to_owned(),
            algorithm: ALGORITHM.to_owned(),
            public_key: key.public().base64(),
            manifest_sha256: self.manifest_digest().hex(),
            signature: String::new(),
        };
        signature.signature = key.sign(signature.message());
        Ok(self.archive.insert(SIGNATURE, signature.bytes())?)
    }

    /// Checks that `trusted` has signed every byte of every file, and gives the time of the signature.
    pub fn verify(&self, trusted: &PublicKey) -> Result<String, Diagnostic> {
        let (signature, found) = self.signature()?;
        if found != *trusted {
            return Err(BundleError::OtherKey { found, trusted: *trusted }.into());
        }
        let is_valid = key::decode(&signature.signature)
            .is_some_and(|raw| trusted.has_signed(signature.message(), &raw));
        // The file has one spelling, so that nothing unsigned can be added to it.
        if !is_valid
            || signature.algorithm != ALGORITHM
            || self.file(SIGNATURE) != Some(&signature.bytes()[..])
        {
            return Err(BundleError::Forged.into());
        }
        if signature.manifest_sha256 != self.manifest_digest().hex() {
            return Err(BundleError::OtherManifest.into());
        }
        self.check_files()?;
        Ok(signature.created_at)
    }

    /// The key that the signature names. That proves nothing until [`Bundle::verify`] has passed with it.
    pub fn signer(&self) -> Result<PublicKey, Diagnostic> {
        Ok(self.signature()?.1)
    }

    fn signature(&self) -> Result<(Signature, PublicKey), Diagnostic> {
        let bytes = self.file(SIGNATURE).ok_or(BundleError::Unsigned)?;
        let signature: Signature = document::read(SIGNATURE, Some(bytes), SIGNATURE_VERSION)?;
        let key = PublicKey::from_base64(&signature.public_key).ok_or(BundleError::Forged)?;
        Ok((signature, key))
    }

    fn manifest_digest(&self) -> Digest {
        Digest::of(self.file(MANIFEST).unwrap_or_default())
    }

    fn check_files(&self) -> Result<(), BundleError> {
        for (name, bytes) in contents(&self.archive) {
            match self.manifest.files.get(name) {
                None => return Err(BundleError::Added(name.to_owned())),
                Some(digest) if *digest != Digest::of(bytes) => {
                    return Err(BundleError::Changed(name.to_owned()));
                }
                Some(_) => {}
            }
        }
        let removed = self.manifest.files.keys().find(|name| self.file(name).is_none());
        removed.map_or(Ok(()), |name| Err(BundleError::Removed(name.clone())))
    }
}

fn contents(archive: &Archive) -> impl Iterator<Item = (&str, &[u8])> {
    let files = archive.files().filter(|(name, _)| ![MANIFEST, SIGNATURE].contains(name));
    files.map(|(name, file)| (name, file.bytes.as_slice()))
}

/// Says which bundle is at fault.
pub fn unusable(path: &Path, error: impl Into<Diagnostic>) -> Diagnostic {
    error.into().context(format!("cannot use the bundle {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signed(key: &PrivateKey) -> Archive {
        let mut archive = Archive::default();
        archive.insert("plan.json", "{}").unwrap();
        archive.insert("data", "some bytes").unwrap();
        let mut bundle = Bundle::new("Test", Map::from_iter([("a".into(), 1.into())]), archive).unwrap();
        bundle.sign(key, "2026-01-02T03:04:05Z").unwrap();
        bundle.archive
    }

    fn verify(archive: Archive, key: &PrivateKey) -> Result<String, String> {
        let verified = Bundle::from_archive(archive).and_then(|bundle| bundle.verify(&key.public()));
        verified.map_err(|error| error.to_string())
    }

    #[test]
    fn no_byte_of_any_file_can_be_changed_added_or_removed() {
        let key = PrivateKey::generate().unwrap();
        let archive = signed(&key);
        assert_eq!(verify(archive.clone(), &key).unwrap(), "2026-01-02T03:04:05Z");
        for (name, file) in archive.files() {
            for at in 0..file.bytes.len() {
                let (before, byte, after) = (&file.bytes[..at], file.bytes[at], &file.bytes[at + 1..]);
                for middle in [&[byte ^ 1][..], &[byte ^ 0x20], &[byte, b' '], &[]] {
                    let mut changed = archive.clone();
                    changed.insert(name, [before, middle, after].concat()).unwrap();
                    assert!(verify(changed, &key).is_err(), "{name}, byte {at}");
                }
            }
        }
    }

    #[test]
    fn no_file_can_be_added_or_removed_and_no_other_key_will_do() {
        let key = PrivateKey::generate().unwrap();
        let error = |change: &dyn Fn(&mut Archive)| {
            let mut archive = signed(&key);
            change(&mut archive);
            verify(archive, &key).unwrap_err()
        };
        assert_eq!(error(&|archive| drop(archive.remove(SIGNATURE))), "the bundle is not signed");
        assert!(error(&|archive| drop(archive.remove("data"))).starts_with("data is in the manifest, but"));
        assert!(error(&|archive| archive.insert("x", "").unwrap()).starts_with("x is in the bundle, but"));
        let other = PrivateKey::generate().unwrap();
        assert!(error(&|archive| *archive = signed(&other)).contains("but the trusted key is"));
    }
}
