//! Checking a chart's archive against its provenance file, which `helm package --sign` writes.

mod armor;
mod keyring;
mod packet;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode, Limit, Limits};
use bowline_template::yaml;
use bytes::Bytes;
use serde::Deserialize;

use self::armor::Cleartext;
use self::keyring::Keyring;
use crate::folder::Site;
use crate::task::{Result, blocking};
use crate::{Environment, files};

/// What the name of a provenance file adds to that of its archive.
pub(crate) const EXTENSION: &str = ".prov";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum SignatureError {
    #[error("its provenance file is not a signed OpenPGP message")]
    Malformed,
    #[error("its provenance file is signed with {0}, which bowline cannot check")]
    Unsupported(&'static str),
    #[error("it is signed by the key {0}, which is not in the keyring")]
    UnknownKey(String),
    #[error("it is signed by the key {0}, which {1}")]
    UnusableKey(String, &'static str),
    #[error("the signature of its provenance file has expired")]
    Expired,
    #[error("its provenance file has been changed since it was signed")]
    Altered,
    #[error("its provenance file is for {listed}, and not for {wanted}")]
    OtherFile { listed: String, wanted: String },
    #[error("it is not the archive that was signed")]
    OtherContent { signed: String, found: Digest },
}

impl Diagnose for SignatureError {
    fn code(&self) -> ErrorCode {
        ErrorCode::BadSignature
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::OtherContent { signed, found } => {
                vec![format!("signed {signed}"), format!("found  {found}")]
            }
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::UnknownKey(_) => "if that is its publisher's key, add it to the keyring",
            Self::UnusableKey(..) => {
                "get the publisher's present key, or a chart that another key has signed"
            }
            Self::Unsupported(_) => "have it signed with an RSA, ECDSA or Ed25519 key and SHA-2",
            _ => "do not deploy it before its publisher has explained or signed it again",
        };
        Some(hint.to_owned())
    }
}

/// An archive, and the keys of which one must have signed it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub digest: Digest,
    /// The name that it was signed under, which keeps one signed chart from standing in for another. `None` where
    /// the request names no version.
    pub file_name: Option<String>,
    pub keyring: PathBuf,
}

/// The keyring that Helm uses when it is given none.
pub(crate) fn default_keyring(environment: &Environment) -> PathBuf {
    let home = environment.path("GNUPGHOME").or_else(|| environment.in_home(".gnupg"));
    home.unwrap_or_default().join("pubring.gpg")
}

/// Checks an archive on disk against the provenance file beside it.
pub(crate) async fn check_file(archive: Site, keyring: PathBuf, limits: Limits) -> Result<()> {
    let read = move || {
        let unsigned = |why: &str| Diagnostic::coded(ErrorCode::BadSignature, why);
        if archive.path.is_dir() {
            return Err(unsigned("it is a folder, and only a packaged chart can be signed")
                .with_hint("name its .tgz, or do not ask to verify it"));
        }
        let mut beside = archive.path.clone().into_os_string();
        beside.push(EXTENSION);
        if !Path::new(&beside).is_file() {
            return Err(unsigned("it has no provenance file")
                .with_hint(format!("put it at {}{EXTENSION}, or do not ask to verify it", archive.shown)));
        }
        let digest = Digest::of(files::read(&archive.path, &limits, Limit::ChartBytes)?);
        let file_name = archive.path.file_name().map(|name| name.to_string_lossy().into_owned());
        Ok((Claim { digest, file_name, keyring }, files::read(beside.as_ref(), &limits, Limit::YamlBytes)?))
    };
    let (claim, provenance) = blocking(read).await?;
    claim.check(provenance.into(), limits).await
}

impl Claim {
    pub async fn check(&self, provenance: Bytes, limits: Limits) -> Result<()> {
        let claim = self.clone();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        blocking(move || {
            let keyring = read_keyring(&claim.keyring, &limits)?;
            claim.check_with(&keyring, &provenance, now, &limits).map_err(|error| {
                Diagnostic::from(error).with_note(format!("the keyring is {}", claim.keyring.display()))
            })
        })
        .await
    }

    fn check_with(
        &self,
        keyring: &Keyring,
        provenance: &[u8],
        now: u64,
        limits: &Limits,
    ) -> Result<(), SignatureError> {
        #[derive(Deserialize)]
        struct Sums {
            files: BTreeMap<String, String>,
        }
        let message = str::from_utf8(provenance).ok().and_then(Cleartext::parse);
        let message = message.ok_or(SignatureError::Malformed)?;
        keyring.verify(message.lines.join("\r\n").as_bytes(), &message.signature, now)?;

        // The chart's metadata comes first, as a document of its own.
        let sums = message.lines.rsplit(|line| *line == "...").next().unwrap_or_default().join("\n");
        let Sums { files } =
            yaml::deserialize(sums.as_bytes(), limits).map_err(|_| SignatureError::Malformed)?;
        let signed = match &self.file_name {
            Some(wanted) => files.get(wanted).ok_or_else(|| SignatureError::OtherFile {
                listed: Vec::from_iter(files.keys().cloned()).join(", "),
                wanted: wanted.clone(),
            })?,
            None => files.values().next().ok_or(SignatureError::Malformed)?,
        };
        if signed.parse().ok() != Some(self.digest) {
            return Err(SignatureError::OtherContent { signed: signed.clone(), found: self.digest });
        }
        Ok(())
    }
}

fn read_keyring(path: &Path, limits: &Limits) -> Result<Keyring> {
    let hint = "write the publisher's key into it with `gpg --export KEY`, or name another keyring";
    let bytes = files::read(path, limits, Limit::DownloadBytes);
    let bytes = bytes.map_err(|error| error.context("cannot read the keyring").with_hint(hint))?;
    Keyring::parse(&bytes).ok_or_else(|| {
        Diagnostic::coded(
            ErrorCode::InvalidSetting,
            format!("{} is not a keyring of OpenPGP keys", path.display()),
        )
        .with_hint(hint)
    })
}
