//! The keys that can sign a certificate.

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der, Pkcs8V1Der, PublicKeyX509Der};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair};
use yasna::DERWriter;
use yasna::models::ObjectIdentifier;

use super::{PkiError, from_pem, to_pem};

const SHA256_WITH_RSA: &[u64] = &[1, 2, 840, 113_549, 1, 1, 11];
const ED25519: &[u64] = &[1, 3, 101, 112];

/// Each curve with the hash that Go pairs it with, and the identifier of such a signature.
static CURVES: [(&EcdsaSigningAlgorithm, &[u64]); 3] = [
    (&signature::ECDSA_P256_SHA256_ASN1_SIGNING, &[1, 2, 840, 10_045, 4, 3, 2]),
    (&signature::ECDSA_P384_SHA384_ASN1_SIGNING, &[1, 2, 840, 10_045, 4, 3, 3]),
    (&signature::ECDSA_P521_SHA512_ASN1_SIGNING, &[1, 2, 840, 10_045, 4, 3, 4]),
];

pub enum PrivateKey {
    Rsa(RsaKeyPair),
    Ecdsa { pair: EcdsaKeyPair, signature: &'static [u64] },
    Ed25519(Ed25519KeyPair),
}

impl PrivateKey {
    pub fn generate_rsa(size: KeySize) -> Result<Self, PkiError> {
        Ok(Self::Rsa(RsaKeyPair::generate(size)?))
    }

    pub fn generate_ecdsa() -> Result<Self, PkiError> {
        let (curve, signature) = CURVES[0];
        Ok(Self::Ecdsa { pair: EcdsaKeyPair::generate(curve)?, signature })
    }

    pub fn generate_ed25519() -> Result<Self, PkiError> {
        Ok(Self::Ed25519(Ed25519KeyPair::generate()?))
    }

    pub fn from_pem(text: &[u8]) -> Result<Self, PkiError> {
        let block = from_pem("private key", text)?;
        let der = block.contents();
        let ecdsa = || {
            CURVES.iter().find_map(|&(curve, signature)| {
                Some(Self::Ecdsa { pair: EcdsaKeyPair::from_private_key_der(curve, der).ok()?, signature })
            })
        };
        let ed25519 = || Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok().map(Self::Ed25519);
        let key = match block.tag() {
            "RSA PRIVATE KEY" => RsaKeyPair::from_der(der).ok().map(Self::Rsa),
            "EC PRIVATE KEY" => ecdsa(),
            "PRIVATE KEY" => RsaKeyPair::from_pkcs8(der).ok().map(Self::Rsa).or_else(ecdsa).or_else(ed25519),
            _ => None,
        };
        key.ok_or_else(|| PkiError::Key(block.tag().to_owned()))
    }

    /// PKCS #1 for RSA, SEC 1 for ECDSA and PKCS #8 for Ed25519, whatever form the key was read from.
    pub fn to_pem(&self) -> Result<String, PkiError> {
        Ok(match self {
            Self::Rsa(pair) => {
                to_pem("RSA PRIVATE KEY", &unwrap_pkcs8(AsDer::<Pkcs8V1Der>::as_der(pair)?.as_ref())?)
            }
            Self::Ecdsa { pair, .. } => to_pem(
                "EC PRIVATE KEY",
                AsDer::<EcPrivateKeyRfc5915Der>::as_der(&pair.private_key())?.as_ref(),
            ),
            Self::Ed25519(pair) => to_pem("PRIVATE KEY", pair.to_pkcs8v1()?.as_ref()),
        })
    }

    pub(super) fn public_key(&self) -> &[u8] {
        match self {
            Self::Rsa(pair) => pair.public_key().as_ref(),
            Self::Ecdsa { pair, .. } => pair.public_key().as_ref(),
            Self::Ed25519(pair) => pair.public_key().as_ref(),
        }
    }

    /// The public key together with the name of its algorithm.
    pub(super) fn public_key_info(&self) -> Result<PublicKeyX509Der<'static>, Unspecified> {
        match self {
            Self::Rsa(pair) => pair.public_key().as_der(),
            Self::Ecdsa { pair, .. } => pair.public_key().as_der(),
            Self::Ed25519(pair) => pair.public_key().as_der(),
        }
    }

    pub(super) fn write_signature_algorithm(&self, der: DERWriter<'_>) {
        let identifier = match self {
            Self::Rsa(_) => SHA256_WITH_RSA,
            Self::Ecdsa { signature, .. } => signature,
            Self::Ed25519(_) => ED25519,
        };
        der.write_sequence(|fields| {
            fields.next().write_oid(&ObjectIdentifier::from_slice(identifier));
            if matches!(self, Self::Rsa(_)) {
                fields.next().write_null();
            }
        });
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Unspecified> {
        match self {
            Self::Rsa(pair) => {
                let mut signed = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed)?;
                Ok(signed)
            }
            Self::Ecdsa { pair, .. } => Ok(pair.sign(&SystemRandom::new(), message)?.as_ref().to_vec()),
            Self::Ed25519(pair) => Ok(pair.try_sign(message)?.as_ref().to_vec()),
        }
    }
}

fn unwrap_pkcs8(document: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let key = yasna::parse_der(document, |der| {
        der.read_sequence(|fields| {
            let (_version, _algorithm) = (fields.next().read_u8()?, fields.next().read_der()?);
            fields.next().read_bytes()
        })
    });
    key.map_err(|_| Unspecified)
}
