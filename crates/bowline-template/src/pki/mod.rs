//! Private keys and X.509 certificates in the forms that Sprig writes.

mod certificate;
mod dsa;
mod key;

use aws_lc_rs::error::Unspecified;
pub use certificate::{Issuer, Profile};
pub use dsa::dsa_key_pem;
pub use key::PrivateKey;
use pem::{EncodeConfig, LineEnding, Pem};

#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("the {0} is not in PEM form")]
    NotPem(&'static str),
    #[error(
        "the PEM block `{0}` holds no private key that can be used: RSA of 2048 to 8192 bits, ECDSA or Ed25519"
    )]
    Key(String),
    #[error("the certificate is malformed")]
    Certificate,
    #[error("the authority's key does not match its certificate")]
    KeyMismatch,
    #[error("the DNS name `{0}` is not ASCII")]
    DnsName(String),
    #[error("the cryptographic library refused the operation")]
    Library(#[from] Unspecified),
}

fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

/// The first block of `text`, which holds a `what`.
fn from_pem(what: &'static str, text: &[u8]) -> Result<Pem, PkiError> {
    pem::parse(text).map_err(|_| PkiError::NotPem(what))
}

/// Checks that `text` has the form of a private key, which need not be one that [`PrivateKey`] can sign with.
pub fn check_key_pem(text: &[u8]) -> Result<(), PkiError> {
    let block = from_pem("private key", text)?;
    let is_key =
        matches!(block.tag(), "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" | "DSA PRIVATE KEY");
    // Each of these is a sequence that starts with a version.
    let version = yasna::parse_der(block.contents(), |der| {
        der.read_sequence(|fields| {
            let version = fields.next().read_u8()?;
            while fields.read_optional(|field| field.read_der())?.is_some() {}
            Ok(version)
        })
    });
    if is_key && version.is_ok() { Ok(()) } else { Err(PkiError::Key(block.tag().to_owned())) }
}
