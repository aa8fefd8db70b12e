//! The certificates and keys of one sandbox, and its kubeconfig.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::json;

use crate::Error;
use crate::folder::{Folder, KUBECONFIG};

pub const AUTHORITY: &str = "ca.crt";
pub const SERVER_CERTIFICATE: &str = "server.crt";
pub const SERVER_KEY: &str = "server.key";
pub const TOKEN_KEY: &str = "tokens.key";
pub const TOKEN_PUBLIC_KEY: &str = "tokens.pub";

const NAME: &str = "bowline-sandbox";

/// The authority's key is not kept, so no further certificate can ever be issued.
pub fn write(folder: &Folder, server: &str) -> Result<(), Error> {
    let authority = CertifiedIssuer::self_signed(authority_params(), KeyPair::generate()?)?;
    let issue = |params: CertificateParams| -> Result<_, Error> {
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &authority)?.pem(), key.serialize_pem()))
    };
    let (server_certificate, server_key) = issue(server_params()?)?;
    let (admin_certificate, admin_key) = issue(admin_params())?;
    let token_key = KeyPair::generate()?;
    folder.write(AUTHORITY, authority.pem())?;
    folder.write(SERVER_CERTIFICATE, server_certificate)?;
    folder.write(SERVER_KEY, server_key)?;
    folder.write(TOKEN_KEY, token_key.serialize_pem())?;
    folder.write(TOKEN_PUBLIC_KEY, token_key.public_key_pem())?;
    folder.write(KUBECONFIG, kubeconfig(server, &authority.pem(), &admin_certificate, &admin_key))
}

fn params_for(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn authority_params() -> CertificateParams {
    let mut params = params_for(NAME);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn leaf_params(common_name: &str, purpose: ExtendedKeyUsagePurpose) -> CertificateParams {
    let mut params = params_for(common_name);
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    params
}

fn server_params() -> Result<CertificateParams, Error> {
    let mut params = leaf_params("kube-apiserver", ExtendedKeyUsagePurpose::ServerAuth);
    params.subject_alt_names =
        CertificateParams::new(["127.0.0.1", "localhost"].map(String::from))?.subject_alt_names;
    Ok(params)
}

fn admin_params() -> CertificateParams {
    let mut params = leaf_params("sandbox-admin", ExtendedKeyUsagePurpose::ClientAuth);
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    params
}

fn kubeconfig(server: &str, authority: &str, certificate: &str, key: &str) -> String {
    let data = |pem| BASE64_STANDARD.encode(pem);
    let cluster = json!({"server": server, "certificate-authority-data": data(authority)});
    let user = json!({"client-certificate-data": data(certificate), "client-key-data": data(key)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": user}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "current-context": NAME,
    });
    format!("{config:#}\n")
}
