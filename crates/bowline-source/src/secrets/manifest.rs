//! Manifests that SOPS has encrypted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnostic, ErrorCode, Location, text};
use bowline_template::yaml::{self, Document, Numbers};
use serde_json::Value as Json;

use super::sops::{self, CIPHERTEXT, Checksum, is_ciphertext};
use super::{Secrets, refuse_in_manifest};
use crate::manifests::is_built;
use crate::settings;
use crate::task::Result;

/// One document of a file in which some are encrypted.
pub struct DecryptedDocument {
    /// Where it starts in the file.
    pub line: usize,
    pub clear: Json,
    /// As it is in the file, or null if the file was encrypted whole. A value is secret unless it is in clear here too.
    pub written: Json,
}

impl Secrets {
    /// The documents of a manifest, if SOPS has encrypted any. A file that does not parse is left for its reader.
    pub async fn decrypt_manifest(&self, bytes: &[u8], name: &str) -> Result<Option<Vec<DecryptedDocument>>> {
        let limits = &self.0.options.limits;
        let Ok(source) = text::decode(bytes) else { return Ok(None) };
        // In the base64 that a `secretGenerator` makes, ciphertext may start anywhere.
        let may_be_encoded =
            source.contains("RU5DW0FFUzI1Nl9HQ00s") || is_built(name) && source.contains("Secret");
        if !source.contains(CIPHERTEXT) && !may_be_encoded {
            return Ok(None);
        }
        let Ok(documents) = yaml::read_all::<Json>(bytes, Numbers::Integers, limits) else { return Ok(None) };
        for document in documents.iter().filter(|document| !sops::has_metadata(&document.value)) {
            refuse_ciphertext(document, name)?;
        }
        if !documents.iter().any(|document| sops::has_metadata(&document.value)) {
            return Ok(None);
        }
        // kustomize sorts documents and keys, and adds its own. Each value still proves itself as it is decrypted.
        let checksum = if is_built(name) { Checksum::Ignore } else { Checksum::Check };
        // SOPS gives the documents that it encrypts together one checksum. Files may have been joined since.
        let together = |a: &Document<Json>, b: &Document<Json>| {
            checksum == Checksum::Check && a.value["sops"]["mac"] == b.value["sops"]["mac"]
        };
        let groups: Vec<_> = documents.chunk_by(together).collect();
        let lines: Vec<&str> = source.split_inclusive('\n').collect();
        let mut starts: Vec<usize> = groups.iter().map(|group| start_of(&group[0], &lines)).collect();
        starts.push(lines.len());

        let mut all = Vec::new();
        for (group, bounds) in groups.iter().zip(starts.windows(2)) {
            let part = lines.get(bounds[0]..bounds[1]).unwrap_or_default().concat();
            let mut clear: Vec<Json> = group.iter().map(|document| document.value.clone()).collect();
            if sops::has_metadata(&group[0].value) {
                let place = Location::at(name, group[0].line, 1);
                clear = self
                    .decrypt_part(&part, name, checksum)
                    .await
                    .map_err(|error| error.with_location(place))?;
            }
            let is_paired = clear.len() == group.len();
            for (index, clear) in clear.into_iter().enumerate() {
                all.push(match group.get(index).filter(|_| is_paired) {
                    Some(Document { line, value }) => {
                        DecryptedDocument { line: *line, clear, written: value.clone() }
                    }
                    None => DecryptedDocument { line: group[0].line, clear, written: Json::Null },
                });
            }
        }
        Ok(Some(all))
    }

    async fn decrypt_part(&self, part: &str, name: &str, checksum: Checksum) -> Result<Vec<Json>> {
        let limits = &self.0.options.limits;
        let decrypted = self.decrypt_with(part.as_bytes(), name, checksum).await?.ok_or_else(|| {
            Diagnostic::coded(
                ErrorCode::InvalidManifest,
                "the documents that SOPS encrypted cannot be told apart",
            )
            .with_hint("keep them in files of their own")
        })?;
        let text = decrypted.text.expose().as_bytes();
        refuse_in_manifest(text, name, limits)?;
        let documents = yaml::read_all::<Json>(text, Numbers::Integers, limits);
        let documents = documents.map_err(|error| settings::unquoted(&error, name.as_ref()))?;
        Ok(documents.into_iter().map(|document| document.value).collect())
    }
}

/// The index of the `---` before the document, or of the file's first line.
fn start_of(document: &Document<Json>, lines: &[&str]) -> usize {
    lines[..document.line.min(lines.len())].iter().rposition(|line| line.starts_with("---")).unwrap_or(0)
}

/// Refuses an object that would be deployed with ciphertext, since what says how to decrypt it is gone.
///
/// A whole encrypted file may be meant for the workload, unless kustomize has put it into a Secret.
fn refuse_ciphertext(document: &Document<Json>, file: &str) -> Result<()> {
    let is_built = is_built(file);
    let holds_ciphertext = |text: &str| is_ciphertext(text) || is_built && text.contains(CIPHERTEXT);
    let listed = document.value["items"].as_array().into_iter().flatten();
    for object in listed.chain([&document.value]) {
        let kind = object["kind"].as_str().unwrap_or("object");
        let is_encrypted = |section: &str, text: &str| match (kind, section) {
            ("Secret", "data") => {
                // Kubernetes skips the line breaks that kustomize puts into a long value.
                let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).unwrap_or_default();
                is_ciphertext(text) || holds_ciphertext(&String::from_utf8_lossy(&decoded))
            }
            ("Secret", "stringData") | ("ConfigMap", "data") => is_ciphertext(text),
            _ => is_built && is_ciphertext(text),
        };
        let mut fields = sops::fields(object).into_iter();
        let found =
            fields.find(|(path, value)| value.as_str().is_some_and(|text| is_encrypted(path[0], text)));
        if let Some(key) = found.as_ref().and_then(|(path, _)| path.last()) {
            let message =
                format!("`{key}` of this {kind} is encrypted with SOPS, but the document has no `sops` key");
            return Err(Diagnostic::coded(ErrorCode::InvalidManifest, message)
                .with_location(Location::at(file, document.line, 1))
                .with_hint(format!(
                    "encrypt the manifest of the {kind} itself, and not a file that it is made from"
                )));
        }
    }
    Ok(())
}
