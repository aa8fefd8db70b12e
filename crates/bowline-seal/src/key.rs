//! Ed25519 keys, and the files that hold them.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode};
use serde_json::{Value, json};

use crate::archive::{ArchiveError, staged};
use crate::document::{self, DocumentError};

const VERSION: &str = "bundle-key/v1";
/// Its files have the same fields.
const TORQUE_VERSION: &str = "torque.dev/bundle-key/v1";
pub(crate) const ALGORITHM: &str = "ed25519";
const MAX_FILE_BYTES: u64 = 64 << 10;

/// No variant quotes the file.
#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("it is neither a key file of bowline nor a private key in base64")]
    Unknown,
    #[error("its `type` is not {ALGORITHM}")]
    Algorithm,
    #[error("its `{0}` is not {1} bytes in base64")]
    Field(&'static str, usize),
    #[error("its public and private parts do not belong together")]
    Mismatch,
    #[error("it holds only a public key")]
    NotPrivate,
    #[error("{} exists, and a key is never overwritten", .0.display())]
    Exists(PathBuf),
}

impl Diagnose for KeyError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Exists(..) => ErrorCode::FileExists,
            _ => ErrorCode::InvalidKey,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NotPrivate => "signing takes the private file that `bowline keygen` wrote",
            Self::Exists(_) => "name another file, or remove this one if nothing trusts it any more",
            _ => "`bowline keygen` makes a key",
        };
        Some(hint.to_owned())
    }
}

/// It prints as its fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; 32]);

pub struct PrivateKey {
    seed: [u8; 32],
    pair: Ed25519KeyPair,
    public: PublicKey,
}

impl PublicKey {
    /// Takes the file of a private key too.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        read_with(path, Self::parse)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Diagnostic> {
        parse(bytes).map(|(public, _)| public)
    }

    /// Fails if the file exists.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        write_new(path, &self.document())
    }

    pub(crate) fn from_base64(text: &str) -> Option<Self> {
        decode(text).map(Self)
    }

    pub(crate) fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.0)
    }

    pub(crate) fn has_signed(&self, message: Digest, signature: &[u8; 64]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message.as_bytes(), signature).is_ok()
    }

    fn document(&self) -> Value {
        json!({"apiVersion": VERSION, "type": ALGORITHM, "publicKey": self.base64()})
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}:{}", &Digest::of(self.0).hex()[..32])
    }
}

impl PrivateKey {
    pub fn generate() -> Result<Self, Diagnostic> {
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed)
            .map_err(|_| Diagnostic::coded(ErrorCode::System, "the system gives no random numbers"))?;
        Ok(Self::from_seed(seed)?)
    }

    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        read_with(path, Self::parse)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Diagnostic> {
        Ok(parse(bytes)?.1.ok_or(KeyError::NotPrivate)?)
    }

    /// Only its owner may read the file. Fails if it exists.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        let mut document = self.public.document();
        document["privateKey"] = BASE64_STANDARD.encode([self.seed, self.public.0].concat()).into();
        write_new(path, &document)
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }

    pub(crate) fn sign(&self, message: Digest) -> String {
        BASE64_STANDARD.encode(self.pair.sign(message.as_bytes()))
    }

    fn from_seed(seed: [u8; 32]) -> Result<Self, KeyError> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|_| KeyError::Unknown)?;
        let public = PublicKey(pair.public_key().as_ref().try_into().map_err(|_| KeyError::Unknown)?);
        Ok(Self { seed, pair, public })
    }

    /// The seed, and then the public key.
    fn from_pair(bytes: [u8; 64]) -> Result<Self, KeyError> {
        let key = Self::from_seed(std::array::from_fn(|index| bytes[index]))?;
        if bytes.ends_with(&key.public.0) { Ok(key) } else { Err(KeyError::Mismatch) }
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.public)
    }
}

pub(crate) fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok()
}

fn parse(bytes: &[u8]) -> Result<(PublicKey, Option<PrivateKey>), Diagnostic> {
    let text = bowline_core::text::decode(bytes).map_err(|_| KeyError::Unknown)?;
    // `base64` wraps its lines.
    let bare: String = text.split_whitespace().collect();
    let bare = decode(&bare).map(PrivateKey::from_pair).or_else(|| decode(&bare).map(PrivateKey::from_seed));
    if let Some(key) = bare.transpose()? {
        return Ok((key.public, Some(key)));
    }
    let read = |version| document::read("it", Some(text.as_bytes()), version);
    match read(TORQUE_VERSION).or_else(|_| read(VERSION)) {
        Ok(document) => Ok(from_document(&document)?),
        Err(error @ DocumentError::Version { .. }) => Err(error.into()),
        Err(_) => Err(KeyError::Unknown.into()),
    }
}

fn from_document(document: &Value) -> Result<(PublicKey, Option<PrivateKey>), KeyError> {
    fn field<const N: usize>(document: &Value, name: &'static str) -> Result<Option<[u8; N]>, KeyError> {
        let value = document.get(name).filter(|value| *value != "");
        value.map(|value| value.as_str().and_then(decode).ok_or(KeyError::Field(name, N))).transpose()
    }
    if document["type"] != ALGORITHM {
        return Err(KeyError::Algorithm);
    }
    let public = PublicKey(field(document, "publicKey")?.ok_or(KeyError::Field("publicKey", 32))?);
    let private = match field(document, "privateKey")? {
        Some(pair) => Some(PrivateKey::from_pair(pair)?),
        None => field(document, "seed")?.map(PrivateKey::from_seed).transpose()?,
    };
    match private {
        Some(private) if private.public != public => Err(KeyError::Mismatch),
        private => Ok((public, private)),
    }
}

fn read_with<K>(path: &Path, parse: fn(&[u8]) -> Result<K, Diagnostic>) -> Result<K, Diagnostic> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    read.map_err(|error| ArchiveError::Read(path.to_owned(), error))?;
    parse(&bytes).map_err(|error| error.context(format!("cannot use the key {}", path.display())))
}

fn write_new(path: &Path, document: &Value) -> Result<(), Diagnostic> {
    let file = staged(path, &document::pretty(document));
    match file.and_then(|file| Ok(file.persist_noclobber(path)?)) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
            Err(KeyError::Exists(path.to_owned()).into())
        }
        Err(error) => Err(ArchiveError::Write(path.to_owned(), error).into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_private_form_gives_the_same_key() {
        let key = PrivateKey::from_seed([7; 32]).unwrap();
        let (seed, public) = (BASE64_STANDARD.encode(key.seed), key.public.base64());
        let pair = BASE64_STANDARD.encode([key.seed, key.public.0].concat());
        let file = |rest: &str| {
            format!(r#"{{"apiVersion": "{VERSION}", "type": "ed25519", "publicKey": "{public}"{rest}}}"#)
        };
        for text in [
            format!("{seed}\n"),
            format!("{}\n{}\n", &pair[..76], &pair[76..]),
            file(&format!(r#", "seed": "{seed}""#)),
            file(&format!(r#", "privateKey": "{pair}""#)),
        ] {
            assert_eq!(PrivateKey::parse(text.as_bytes()).unwrap().public, key.public, "{text}");
        }
        let error = |text: String| PrivateKey::parse(text.as_bytes()).unwrap_err().to_string();
        assert_eq!(PublicKey::parse(file("").as_bytes()).unwrap(), key.public);
        assert_eq!(error(file("")), "it holds only a public key");
        assert!(error(file(&format!(r#", "seed": "{public}""#))).contains("do not belong together"));
        assert!(error(file("").replace("/v1", "/v2")).contains("has the format bundle-key/v2"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_file_is_refused_unquoted_or_gives_the_same_key(at: prop::sample::Index, byte: u8) {
            let key = PrivateKey::from_seed([7; 32]).unwrap();
            let (mut document, seed) = (key.public.document(), BASE64_STANDARD.encode(key.seed));
            document["seed"] = seed.clone().into();
            let mut bytes = document::pretty(&document);
            *at.get_mut(&mut bytes) = byte;
            match PrivateKey::parse(&bytes) {
                Ok(read) => prop_assert_eq!(read.public, key.public),
                Err(error) => prop_assert!(!error.to_string().contains(&seed[..8])),
            }
        }
    }
}
