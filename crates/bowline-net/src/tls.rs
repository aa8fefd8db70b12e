//! TLS settings: private authorities, client certificates, and the system's roots.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bowline_core::{Diagnose, ErrorCode, Limit, Limits, text};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("{} holds no {} in PEM form", .0.display(), .1)]
    NotPem(PathBuf, &'static str),
    #[error("a client certificate needs both a certificate file and a key file")]
    HalfIdentity,
    #[error("the TLS settings cannot be used")]
    Rejected(#[source] rustls::Error),
}

impl Diagnose for TlsError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Read(..) => ErrorCode::FileUnreadable,
            _ => ErrorCode::Tls,
        }
    }
}

/// Whom a client trusts, and the certificate that it presents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Trusted besides the system's roots.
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

    pub(crate) fn client_config(&self, limits: &Limits) -> Result<ClientConfig, TlsError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let trust = Trust {
            provider: Arc::clone(&provider),
            authorities: self.ca_file.as_ref().map_or(Ok(Vec::new()), |path| certificates(path, limits))?,
            insecure: self.insecure,
            platform: OnceLock::new(),
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(TlsError::Rejected)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust));
        match (&self.cert_file, &self.key_file) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert_file), Some(key_file)) => {
                let key = PrivateKeyDer::from_pem_slice(read_pem(key_file, limits)?.as_bytes())
                    .map_err(|_| TlsError::NotPem(key_file.clone(), "private key"))?;
                let config = builder.with_client_auth_cert(certificates(cert_file, limits)?, key);
                config.map_err(TlsError::Rejected)
            }
            _ => Err(TlsError::HalfIdentity),
        }
    }
}

/// Stops at the limit, so a pipe or a device is safe to read.
fn read_pem(path: &Path, limits: &Limits) -> Result<String, TlsError> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(limits.get(Limit::YamlBytes) as u64).read_to_end(&mut bytes)?;
        Ok(text::decode(&bytes).map_err(io::Error::other)?.into_owned())
    };
    read().map_err(|error| TlsError::Read(path.to_owned(), error))
}

fn certificates(path: &Path, limits: &Limits) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let text = read_pem(path, limits)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(TlsError::NotPem(path.to_owned(), "certificate")),
    }
}

#[derive(Debug)]
struct Trust {
    provider: Arc<CryptoProvider>,
    authorities: Vec<CertificateDer<'static>>,
    insecure: bool,
    /// Made at the first handshake, so plain HTTP works on a system without roots.
    platform: OnceLock<Result<Verifier, rustls::Error>>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let load = || Verifier::new_with_extra_roots(self.authorities.clone(), Arc::clone(&self.provider));
        let platform = self.platform.get_or_init(load).as_ref().map_err(Clone::clone)?;
        match platform.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks its certificates as authorities. Helm lets a server present such a one
            // if the CA file lists it; rustls refuses, after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.authorities.contains(presented) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
