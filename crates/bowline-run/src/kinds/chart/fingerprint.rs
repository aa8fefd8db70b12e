//! What a revision was rendered from. While it holds, the stored manifest is the desired one.

use bowline_core::{Diagnostic, Digest, ErrorCode};
use serde::{Deserialize, Serialize};

use super::answers::Answers;
use super::render::RenderContext;
use crate::store::helm::history::StoredRelease;

const FORMAT: u32 = 1;
/// All of an object's annotations share 256 KiB.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fingerprint {
    format: u32,
    pub inputs: Digest,
    /// Binds the rest to one manifest, whatever copies it elsewhere.
    manifest: Digest,
    pub rendered_as: RenderContext,
    pub answers: Answers,
}

impl Fingerprint {
    pub(crate) fn new(inputs: Digest, manifest: &str, rendered_as: RenderContext, answers: Answers) -> Self {
        Self { format: FORMAT, inputs, manifest: Digest::of(manifest), rendered_as, answers }
    }

    /// `None` if it is too long to store. The release is then rendered and compared in each run.
    pub(crate) fn to_text(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|text| text.len() <= MAX_BYTES)
    }

    /// `None` for a revision that Helm wrote, or whose fingerprint is damaged or is that of another manifest.
    pub(crate) fn of(stored: &StoredRelease) -> Result<Option<Self>, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(text) = &stored.fingerprint else { return Ok(None) };
        match serde_json::from_str(text) {
            Ok(Versioned { format }) if format > FORMAT => Err(Diagnostic::coded(ErrorCode::NewerFormat, format!(
                "a newer bowline wrote revision {}: its fingerprint has format {format}, and this version reads {FORMAT}",
                stored.record.version
            ))
            .with_hint("upgrade bowline")),
            _ => Ok(serde_json::from_str::<Self>(text).ok().filter(|own| own.manifest == Digest::of(&*stored.record.manifest))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"format":1,
        "inputs":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "manifest":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "renderedAs":{"revision":1,"isInstall":true},
        "answers":{"kubeVersion":"v1.34.3","apis":{"apps/v1":true},"lookups":[[["v1","Secret","ns","db"],null]]}}"#;

    fn read(fingerprint: &str, manifest: &str) -> Result<Option<Fingerprint>, Diagnostic> {
        let record = serde_json::from_str(&format!(
            r#"{{"name":"a","version":1,"info":{{}},"manifest":"{manifest}"}}"#
        ))
        .unwrap();
        Fingerprint::of(&StoredRelease {
            fingerprint: Some(fingerprint.to_owned()),
            ..StoredRelease::new(record)
        })
    }

    #[test]
    fn format_1_reads_whole_and_only_for_its_own_manifest() {
        let text = read(FORMAT_1, "abc").unwrap().unwrap().to_text().unwrap();
        assert_eq!(text, FORMAT_1.replace([' ', '\n'], ""));
        assert_eq!(read(FORMAT_1, "other").unwrap(), None);
    }

    #[test]
    fn a_newer_format_is_refused_and_a_damaged_one_is_ignored() {
        assert!(read(r#"{"format":2}"#, "abc").unwrap_err().message.contains("a newer bowline"));
        assert_eq!(read("{", "abc").unwrap(), None);
    }
}
