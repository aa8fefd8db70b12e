//! TLS settings, and the certificate that a client or a server presents.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use bowline_core::{Diagnostic, ErrorCode, Limits};
use rustls::crypto::CryptoProvider;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{Pem, Trust};

pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// Whom a client trusts, and the certificate that it presents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Trusted besides the system's roots. It may be a folder.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub insecure: bool,
}

impl Tls {
    pub fn or(self, fallback: Self) -> Self {
        Self {
            ca_file: self.ca_file.or(fallback.ca_file),
            cert_file: self.cert_file.or(fallback.cert_file),
            key_file: self.key_file.or(fallback.key_file),
            insecure: self.insecure || fallback.insecure,
        }
    }

    pub fn without_identity(&self) -> Self {
        Self { cert_file: None, key_file: None, ..self.clone() }
    }

    pub(crate) fn identity(&self, limits: &Limits) -> Result<Option<Identity>, Diagnostic> {
        match (self.cert_file.clone(), self.key_file.clone()) {
            (None, None) => Ok(None),
            (Some(certificate), Some(key)) => {
                Identity::read(&Pem::Path(certificate), &Pem::Path(key), limits).map(Some)
            }
            _ => Err(Diagnostic::coded(
                ErrorCode::Tls,
                "a client certificate needs both a certificate file and a key file",
            )),
        }
    }
}

/// A certificate with its key. Two are equal if their certificates are.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    /// Takes a certificate of any version. rustls's own check refuses version 1, which MicroK8s and
    /// `openssl x509 -req` issue.
    pub fn read(certificate: &Pem, key: &Pem, limits: &Limits) -> Result<Self, Diagnostic> {
        let unusable = |message: String| Diagnostic::coded(ErrorCode::Tls, message);
        let chain = certificate.certificates(limits)?;
        let signer = PROVIDER.key_provider.load_private_key(key.key(limits)?).map_err(|error| {
            unusable(format!("the key in {} cannot be used", key.name()))
                .with_cause(error)
                .with_hint("use RSA with 2048 bits or more, ECDSA or Ed25519")
        })?;
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|_| unusable(format!("the certificate in {} is damaged", certificate.name())))?;
        if signer.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err(unusable(format!(
                "the key in {} does not belong to the certificate in {}",
                key.name(),
                certificate.name()
            )));
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, signer))))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

/// The configuration of every TLS connection that bowline makes.
pub fn client_config(trust: &Arc<Trust>, identity: Option<&Identity>) -> Result<ClientConfig, Diagnostic> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(trust.clone());
    Ok(match identity {
        Some(Identity(key)) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key.clone())))
        }
        None => builder.with_no_client_auth(),
    })
}

/// A client may present no certificate, so that a probe gets through. One that it presents must be from `clients`.
pub fn server_config(
    Identity(key): Identity,
    clients: Option<&Pem>,
    limits: &Limits,
) -> Result<ServerConfig, Diagnostic> {
    let builder = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = match clients {
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            for certificate in authorities.certificates(limits)? {
                roots.add(certificate).map_err(unusable)?;
            }
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone());
            builder.with_client_cert_verifier(verifier.allow_unauthenticated().build().map_err(unusable)?)
        }
        None => builder.with_no_client_auth(),
    };
    Ok(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(key))))
}

fn unusable(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Tls, "the TLS settings cannot be used").with_cause(cause)
}
