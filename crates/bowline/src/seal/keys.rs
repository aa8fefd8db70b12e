//! The keys that sign bundles.

use std::fmt;
use std::path::Path;

use crate::Result;

/// An Ed25519 key for [`Bundle::sign`](super::Bundle::sign). `Debug` shows only its public part.
pub struct PrivateKey(pub(super) bowline_seal::PrivateKey);

/// A key for [`Bundle::verify`](super::Bundle::verify). It prints as its fingerprint.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(pub(super) bowline_seal::PublicKey);

impl PrivateKey {
    /// A new one, from the system's random numbers.
    pub fn generate() -> Result<Self> {
        Ok(Self(bowline_seal::PrivateKey::generate()?))
    }

    /// Reads the private file of `bowline keygen`, or one with a seed or a private key in base64.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(bowline_seal::PrivateKey::read(path.as_ref())?))
    }

    /// As [`PrivateKey::read`], from the file's content.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Ok(Self(bowline_seal::PrivateKey::parse(bytes.as_ref())?))
    }

    /// Writes a file that only its owner may read. Fails if it exists.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.0.write(path.as_ref())?)
    }

    /// The key that verifies its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public())
    }
}

impl PublicKey {
    /// Reads either file of `bowline keygen`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(bowline_seal::PublicKey::read(path.as_ref())?))
    }

    /// As [`PublicKey::read`], from the file's content.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Ok(Self(bowline_seal::PublicKey::parse(bytes.as_ref())?))
    }

    /// Fails if the file exists.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.0.write(path.as_ref())?)
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.public())
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({self})")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
