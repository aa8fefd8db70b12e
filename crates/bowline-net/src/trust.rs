//! Judging a server's certificate as Go does.
//!
//! rustls is stricter in three ways that home-made certificates run into. It refuses one that is itself listed as
//! trusted, one that is marked as an authority, and any of version 1 even if nothing is to be verified.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Limits};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;
use x509_parser::certificate::X509Certificate;
use x509_parser::time::ASN1Time;

use crate::Pem;
use crate::tls::PROVIDER;

/// Go reads these unless `SSL_CERT_DIR` is set, even if `SSL_CERT_FILE` is.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];
/// Go reads the first of these that exists unless `SSL_CERT_FILE` is set, even if `SSL_CERT_DIR` is.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The servers that a client accepts.
#[derive(Debug)]
pub struct Trust {
    scope: Scope,
    listed: Authorities,
    /// Must be in the certificate, in place of the host's name.
    name: Option<ServerName<'static>>,
    /// These two are loaded by the first handshake that needs them.
    platform: OnceLock<Result<Verifier, Error>>,
    system: OnceLock<Authorities>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Listed,
    ListedAndSystem,
    Anyone,
}

impl Trust {
    /// These authorities and no others, as for a cluster whose kubeconfig names one.
    pub fn only(authorities: &Pem, limits: &Limits) -> Result<Self, Diagnostic> {
        Ok(Self::new(Scope::Listed, authorities.certificates(limits)?))
    }

    /// These authorities, and the system's.
    pub fn with_system<'a>(
        authorities: impl IntoIterator<Item = &'a Pem>,
        limits: &Limits,
    ) -> Result<Self, Diagnostic> {
        let lists: Result<Vec<_>, _> = authorities.into_iter().map(|pem| pem.certificates(limits)).collect();
        Ok(Self::new(Scope::ListedAndSystem, lists?.concat()))
    }

    /// Verifies nothing.
    pub fn anyone() -> Self {
        Self::new(Scope::Anyone, Vec::new())
    }

    fn new(scope: Scope, listed: Vec<CertificateDer<'static>>) -> Self {
        let listed = Authorities::new(listed);
        Self { scope, listed, name: None, platform: OnceLock::new(), system: OnceLock::new() }
    }

    pub(crate) fn for_name(self, name: &str) -> Result<Self, Diagnostic> {
        let parsed = ServerName::try_from(name.to_owned()).map_err(|_| {
            Diagnostic::coded(
                ErrorCode::InvalidSetting,
                format!("the TLS server name `{name}` is not a host's name"),
            )
        })?;
        Ok(Self { name: Some(parsed), ..self })
    }

    /// The listed authorities and the system's as one PEM file, for a program that takes a single one.
    pub fn bundle(&self) -> String {
        let all = self.listed.certificates.iter().chain(&self.system().certificates);
        crate::pem::encode(all.map(AsRef::as_ref))
    }

    fn system(&self) -> &Authorities {
        self.system.get_or_init(|| {
            let mut certificates = rustls_native_certs::load_native_certs().certs;
            let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
            if is_set("SSL_CERT_FILE") && !is_set("SSL_CERT_DIR") {
                for folder in SYSTEM_FOLDERS {
                    certificates.extend(
                        rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs,
                    );
                }
            }
            if is_set("SSL_CERT_DIR") && !is_set("SSL_CERT_FILE") {
                let bundle = SYSTEM_BUNDLES.map(Path::new).into_iter().find(|path| path.exists());
                certificates.extend(rustls_native_certs::load_certs_from_paths(bundle, None).certs);
            }
            Authorities::new(certificates)
        })
    }

    fn verify(&self, chain: &Chain<'_>) -> Result<(), Error> {
        if self.scope == Scope::Anyone {
            return Ok(());
        }
        let verdict = self.listed.verify(chain);
        if verdict.is_ok() || self.scope == Scope::Listed {
            return verdict;
        }
        let platform = self.platform.get_or_init(|| Verifier::new(PROVIDER.clone())).as_ref();
        let by_platform = platform.map_err(Clone::clone).and_then(|platform| {
            platform.verify_server_cert(chain.leaf, chain.intermediates, chain.name, chain.ocsp, chain.now)
        });
        match (by_platform, verdict) {
            (Ok(_), _) => Ok(()),
            // macOS may distrust a certificate that it lists, so there its word is the last.
            (Err(refusal), Err(Error::InvalidCertificate(CertificateError::UnknownIssuer))) => {
                if cfg!(target_vendor = "apple") { Err(refusal) } else { self.system().verify(chain) }
            }
            (Err(_), verdict) => verdict,
        }
    }
}

/// What a server has presented, and what it is judged by.
struct Chain<'a> {
    leaf: &'a CertificateDer<'a>,
    intermediates: &'a [CertificateDer<'a>],
    name: &'a ServerName<'a>,
    ocsp: &'a [u8],
    now: UnixTime,
}

#[derive(Debug)]
struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
}

impl Authorities {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, anchors }
    }

    fn verify(&self, chain: &Chain<'_>) -> Result<(), Error> {
        let leaf = parse(chain.leaf)?;
        // Version 1 has no place for a name, and rustls would only call it unsupported.
        if leaf.version().0 < 2 {
            return Err(CertificateError::NotValidForName.into());
        }
        let parsed = ParsedCertificate::try_from(chain.leaf)?;
        let is_pinned = self.certificates.iter().any(|own| own.as_ref() == chain.leaf.as_ref());
        if is_pinned || leaf.is_ca() {
            if !is_pinned && !self.have_signed(&leaf, chain.now) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            check_dates(&leaf, chain.now)?;
            check_purpose(&leaf)?;
        } else {
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.anchors,
                chain.intermediates,
                chain.now,
                algorithms,
            )?;
        }
        verify_server_name(&parsed, chain.name)
    }

    /// Whether one of these has itself signed the certificate. Longer chains, and authorities that are limited to
    /// some names, are left to rustls.
    fn have_signed(&self, leaf: &X509Certificate<'_>, now: UnixTime) -> bool {
        self.certificates.iter().filter_map(|der| parse(der).ok()).any(|issuer| {
            let may_sign = (issuer.is_ca() || issuer.version().0 < 2)
                && issuer
                    .key_usage()
                    .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
                && matches!(issuer.name_constraints(), Ok(None))
                && check_dates(&issuer, now).and(check_purpose(&issuer)).is_ok();
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            may_sign
                && issuer.subject().as_raw() == leaf.issuer().as_raw()
                && has_signed(&issuer, algorithms, leaf.tbs_certificate.as_ref(), &leaf.signature_value.data)
        })
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = x509_parser::parse_x509_certificate(der);
    parsed.map(|(_, certificate)| certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn check_dates(certificate: &X509Certificate<'_>, time: UnixTime) -> Result<(), Error> {
    let unix = |date: ASN1Time| {
        UnixTime::since_unix_epoch(Duration::from_secs(date.timestamp().max(0).unsigned_abs()))
    };
    let not_before = unix(certificate.validity().not_before);
    let not_after = unix(certificate.validity().not_after);
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before }.into())
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after }.into())
    } else {
        Ok(())
    }
}

fn check_purpose(certificate: &X509Certificate<'_>) -> Result<(), Error> {
    match certificate.extended_key_usage() {
        Ok(None) => Ok(()),
        Ok(Some(usage)) if usage.value.server_auth || usage.value.any => Ok(()),
        _ => Err(CertificateError::InvalidPurpose.into()),
    }
}

/// Whether the certificate's key has made the signature, with one of the algorithms.
fn has_signed(
    signer: &X509Certificate<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    webpki::RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

/// The handshake's signature is checked against the bare key, so the certificate's version does not matter.
impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let name = self.name.as_ref().unwrap_or(host);
        self.verify(&Chain { leaf, intermediates, name, ocsp, now }).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let mut schemes = PROVIDER.signature_verification_algorithms.mapping.iter();
        let algorithms =
            schemes.find(|(scheme, _)| *scheme == signed.scheme).map(|(_, algorithms)| *algorithms);
        if has_signed(&parse(certificate)?, algorithms.unwrap_or_default(), message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(certificate)?;
        let key = SubjectPublicKeyInfoDer::from(certificate.public_key().raw);
        verify_tls13_signature_with_raw_key(
            message,
            &key,
            signed,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose,
        GeneralSubtree, IsCa, KeyPair, NameConstraints, date_time_ymd,
    };

    use super::*;

    type Issuer = CertifiedIssuer<'static, KeyPair>;
    type Change = fn(&mut CertificateParams);

    fn mark(params: &mut CertificateParams) {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }

    fn authority(change: Change) -> Issuer {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "authority");
        mark(&mut params);
        change(&mut params);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    fn leaf(issuer: &Issuer, changes: &[Change]) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
        changes.iter().for_each(|change| change(&mut params));
        params.signed_by(&KeyPair::generate().unwrap(), issuer).unwrap().der().clone()
    }

    fn accepts(trusted: &CertificateDer<'static>, leaf: &CertificateDer<'_>, name: &str) -> bool {
        let trust = Trust::new(Scope::Listed, vec![trusted.clone()]);
        trust.verify_server_cert(leaf, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_pinned_or_marked_certificate_still_needs_its_name_dates_and_purpose() {
        let issuer = authority(|_| ());
        let faults: [Change; 3] = [
            |params| params.not_after = date_time_ymd(2001, 1, 1),
            |params| params.not_before = date_time_ymd(3001, 1, 1),
            |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
        ];
        for form in [mark as Change, |_| ()] {
            let good = leaf(&issuer, &[form]);
            assert!(accepts(&good, &good, "a.test") && accepts(issuer.der(), &good, "a.test"));
            assert!(!accepts(&good, &good, "b.test") && !accepts(issuer.der(), &good, "b.test"));
            assert!(!accepts(&good, &leaf(&issuer, &[form]), "a.test"));
            for fault in faults {
                let bad = leaf(&issuer, &[form, fault]);
                assert!(!accepts(&bad, &bad, "a.test") && !accepts(issuer.der(), &bad, "a.test"));
            }
        }
    }

    #[test]
    fn a_marked_certificate_needs_the_signature_of_an_authority_that_may_give_it() {
        let namesake = authority(|_| ());
        assert!(!accepts(authority(|_| ()).der(), &leaf(&namesake, &[mark]), "a.test"));
        let limits: [Change; 3] = [
            |params| params.is_ca = IsCa::ExplicitNoCa,
            |params| params.not_after = date_time_ymd(2001, 1, 1),
            |params| {
                let permitted_subtrees = vec![GeneralSubtree::DnsName("b.test".to_owned())];
                params.name_constraints =
                    Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
            },
        ];
        for issuer in limits.map(authority) {
            assert!(!accepts(issuer.der(), &leaf(&issuer, &[mark]), "a.test"));
        }
    }
}
