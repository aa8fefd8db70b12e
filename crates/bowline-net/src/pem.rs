//! Certificates and keys in PEM form, in a file or in a setting.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, Limit, Limits, Secret, text};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Where PEM text is. It is read anew each time that it is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pem {
    /// A file. For certificates, also a folder of files.
    Path(PathBuf),
    /// The text itself, and how errors call the setting that holds it.
    Text { setting: &'static str, text: Secret },
}

impl Pem {
    pub fn text(setting: &'static str, text: impl Into<String>) -> Self {
        Self::Text { setting, text: Secret::new(text) }
    }

    /// Certificates that are in DER form.
    pub fn of_certificates<'a>(
        setting: &'static str,
        certificates: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        Self::text(setting, encode(certificates))
    }

    pub fn read(&self, limits: &Limits) -> Result<Secret, Diagnostic> {
        match self {
            Self::Text { text, .. } => Ok(text.clone()),
            Self::Path(path) => read_path(path, limits).map(Secret::new).map_err(|error| {
                Diagnostic::coded(ErrorCode::FileUnreadable, format!("cannot read {}", path.display()))
                    .with_cause(error)
            }),
        }
    }

    /// At least one. As in Go, a block that is damaged is passed over.
    pub(crate) fn certificates(&self, limits: &Limits) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
        let text = self.read(limits)?;
        let certificates: Vec<_> =
            CertificateDer::pem_slice_iter(text.expose().as_bytes()).flatten().collect();
        if certificates.is_empty() { Err(self.lacks("certificate")) } else { Ok(certificates) }
    }

    pub(crate) fn key(&self, limits: &Limits) -> Result<PrivateKeyDer<'static>, Diagnostic> {
        let text = self.read(limits)?;
        if text.expose().contains("ENCRYPTED PRIVATE KEY") || text.expose().contains("Proc-Type: 4,ENCRYPTED")
        {
            let error =
                Diagnostic::coded(ErrorCode::Tls, format!("the key in {} has a passphrase", self.name()));
            return Err(error.with_hint("`openssl pkey -in KEY -out NEW` writes it without one"));
        }
        PrivateKeyDer::from_pem_slice(text.expose().as_bytes()).map_err(|_| self.lacks("private key"))
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Text { setting, .. } => (*setting).to_owned(),
        }
    }

    fn lacks(&self, what: &str) -> Diagnostic {
        Diagnostic::coded(ErrorCode::Tls, format!("{} holds no {what} in PEM form", self.name()))
    }
}

pub(crate) fn encode<'a>(certificates: impl IntoIterator<Item = &'a [u8]>) -> String {
    let style = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
    certificates
        .into_iter()
        .map(|der| ::pem::encode_config(&::pem::Pem::new("CERTIFICATE", der), style))
        .collect()
}

/// A file, or all those in and below a folder. Links to folders are not followed, so it ends.
fn read_path(path: &Path, limits: &Limits) -> io::Result<String> {
    if !path.is_dir() {
        return read_file(path, limits);
    }
    let mut texts = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() || entry.path().is_file() {
            // Such a folder may hold other files too, such as a key that only its owner may read.
            texts.extend(read_path(&entry.path(), limits).ok());
        }
    }
    Ok(texts.join("\n"))
}

/// Stops at the limit, so a pipe or a device is safe to read.
fn read_file(path: &Path, limits: &Limits) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limits.get(Limit::YamlBytes) as u64).read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes).map_err(io::Error::other)?.into_owned())
}
