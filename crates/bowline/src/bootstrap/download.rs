//! Getting Flux's manifest, and checking that it is the one that was meant.

use std::path::Path;

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_source::{Environment, Options, Sources, redact};
use bowline_template::semver::Version;

use super::flux::Manifest;
use super::{Bootstrap, FLUX_VERSION};

const RELEASES: &str = "https://github.com/fluxcd/flux2/releases/download";
const FILE: &str = "install.yaml";

pub(super) enum Fault {
    /// The server is out of reach, which says nothing against what was asked for.
    Unreachable(Diagnostic),
    Wrong(Diagnostic),
}

impl<E: Into<Diagnostic>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Wrong(error.into())
    }
}

impl Bootstrap {
    /// The release that was asked for by name.
    pub(super) fn flux_tag(&self) -> Result<Option<String>, Diagnostic> {
        let Some(asked) = &self.flux_version else { return Ok(None) };
        let number = asked.trim_start_matches('v');
        Version::parse_strict(number).map(|_| Some(format!("v{number}"))).map_err(|_| {
            Diagnostic::coded(ErrorCode::InvalidSource, format!("`{asked}` is not a release of Flux"))
                .with_hint(format!("name one, such as {FLUX_VERSION}, so that each run installs the same"))
        })
    }

    pub(super) async fn fetch_flux(&self) -> Result<Manifest, Fault> {
        let (tag, environment) = (self.flux_tag()?, Environment::from_process());
        let pinned: Option<Digest> = self.flux_digest.as_deref().map(parse_digest).transpose()?;
        let limits = crate::engine::limits()?;
        let sources =
            Sources::new(Options { environment, offline: self.is_offline, limits, ..Options::default() });
        let get = async |reference: &str| {
            sources.values(reference).await.map_err(|error| {
                let is_out_of_reach =
                    error.class.is_retryable() || (self.is_offline && reference.contains("://"));
                let error = error.context("cannot get Flux's manifest");
                if is_out_of_reach { Fault::Unreachable(error) } else { Fault::Wrong(error) }
            })
        };
        let read = |reference: &str, bytes: &[u8], expected: Option<Digest>| {
            let (name, found) = (redact(reference), Digest::of(bytes));
            match expected.filter(|&expected| expected != found) {
                Some(expected) => Err(Diagnostic::coded(
                    ErrorCode::DigestMismatch,
                    format!("{name} has the digest {found}, and not {expected}"),
                )
                .with_hint("nothing was installed; check where the file comes from")),
                None => Manifest::parse(&name, bytes, &limits),
            }
        };
        if let Some(reference) = &self.flux_manifest {
            if tag.is_some() || self.flux_releases.is_some() {
                return Err(Diagnostic::coded(
                    ErrorCode::Usage,
                    "both a release and a manifest of Flux are given",
                )
                .into());
            }
            return Ok(read(reference, &get(reference).await?, pinned)?);
        }
        let tag = tag.unwrap_or_else(|| FLUX_VERSION.to_owned());
        let folder =
            format!("{}/{tag}", self.flux_releases.as_deref().unwrap_or(RELEASES).trim_end_matches('/'));
        let (file, checksums) =
            (format!("{folder}/{FILE}"), format!("{folder}/flux_{}_checksums.txt", &tag[1..]));
        let bytes = get(&file).await?;
        let expected = match pinned {
            Some(digest) => digest,
            None => listed_digest(&get(&checksums).await?).ok_or_else(|| {
                Diagnostic::coded(
                    ErrorCode::SourceFailed,
                    format!("{} has no checksum of {FILE}", redact(&checksums)),
                )
                .with_hint("give the digest yourself, with --flux-digest")
            })?,
        };
        let mut manifest = read(&file, &bytes, Some(expected))?;
        manifest.label_with(&tag);
        Ok(manifest)
    }
}

fn parse_digest(text: &str) -> Result<Digest, Diagnostic> {
    text.parse().map_err(|cause| {
        Diagnostic::coded(ErrorCode::Usage, "the digest of Flux's manifest is not valid").with_cause(cause)
    })
}

/// The list is in the form that `sha256sum` prints.
fn listed_digest(checksums: &[u8]) -> Option<Digest> {
    let list = String::from_utf8_lossy(checksums);
    let mut entries = list.lines().filter_map(|line| line.split_once(' '));
    format!("sha256:{}", entries.find(|(_, name)| name.trim() == FILE)?.0).parse().ok()
}

/// A bootstrap's stack has no folder of its own, so a path is made absolute. `None` for an address.
pub(super) fn local_path(reference: &str) -> Option<String> {
    let is_remote = reference.contains("://") || reference.starts_with("git:");
    std::path::absolute(Path::new(reference))
        .ok()
        .filter(|_| !is_remote)
        .map(|path| path.display().to_string())
}
