//! Values files that SOPS has encrypted.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bowline_core::{Diagnostic, Limits, Secret, text};
use bowline_template::yaml::{self, Numbers};
use serde_json::Value as Json;

use super::SecretOptions;
use crate::files::FileError;
use crate::task::{Result, blocking};
use crate::{program, settings};

const TIMEOUT: Duration = Duration::from_secs(120);

/// What starts each encrypted value, the file's checksum included.
pub const CIPHERTEXT: &str = "ENC[AES256_GCM,";

#[derive(Clone, Debug)]
pub struct Decrypted {
    /// The whole file, as valid YAML.
    pub text: Secret,
    /// The texts and numbers that were encrypted.
    pub secrets: Vec<Secret>,
}

/// A quick test that spares nearly every values file a parse.
pub(super) fn may_be_encrypted(bytes: &[u8]) -> bool {
    text::decode(bytes).is_ok_and(|text| text.contains(CIPHERTEXT))
}

pub(super) fn has_metadata(document: &Json) -> bool {
    document["sops"]["mac"].as_str().is_some_and(|mac| mac.starts_with(CIPHERTEXT))
}

pub(super) async fn decrypt(bytes: &[u8], name: &str, options: &SecretOptions) -> Result<Option<Decrypted>> {
    let (source, file, limits) =
        (text::decode(bytes).unwrap_or_default().into_owned(), name.to_owned(), options.limits);
    let format = if source.trim_start().starts_with('{') { "json" } else { "yaml" };
    let prepared = blocking(move || {
        let documents = documents(&source, &limits).map_err(|error| error.in_file(file))?;
        if !documents.iter().any(has_metadata) {
            return Ok(None);
        }
        // A copy, because the bytes may have come from a URL. It is still encrypted.
        let copy = tempfile::NamedTempFile::new()
            .and_then(|mut copy| copy.write_all(source.as_bytes()).map(|()| copy));
        Ok(Some((scalars(&documents), copy.map_err(|error| FileError::Write(std::env::temp_dir(), error))?)))
    });
    let Some((in_clear, copy)) = prepared.await? else { return Ok(None) };

    let mut command = program::command("sops", &options.environment);
    command.args(["--decrypt", "--input-type", format, "--output-type", format]).arg(copy.path());
    let output = program::run(&mut command, b"", TIMEOUT, &limits).await?;
    if !output.status.success() {
        return Err(output.failure(format!("sops failed ({})", output.status)));
    }
    let file = name.to_owned();
    blocking(move || {
        let text =
            String::from_utf8(output.stdout).map_err(|_| Diagnostic::new("sops did not print text"))?;
        let documents =
            documents(&text, &limits).map_err(|error| settings::unquoted(&error, Path::new(&file)))?;
        let secrets = scalars(&documents).difference(&in_clear).map(Secret::new).collect();
        Ok(Some(Decrypted { text: Secret::new(text), secrets }))
    })
    .await
}

fn documents(text: &str, limits: &Limits) -> Result<Vec<Json>, yaml::Error> {
    let documents = yaml::read_all(text.as_bytes(), Numbers::Integers, limits)?;
    Ok(documents.into_iter().map(|document| document.value).collect())
}

/// Every text and number outside the metadata of SOPS.
fn scalars(documents: &[Json]) -> BTreeSet<String> {
    let entries = documents.iter().filter_map(Json::as_object).flatten();
    let mut pending: Vec<&Json> = entries.filter(|(key, _)| *key != "sops").map(|(_, value)| value).collect();
    let mut found = BTreeSet::new();
    while let Some(value) = pending.pop() {
        match value {
            Json::Array(items) => pending.extend(items),
            Json::Object(map) => pending.extend(map.values()),
            Json::String(text) if !text.is_empty() => found.extend([text.clone()]),
            Json::Number(number) => found.extend([number.to_string()]),
            _ => {}
        }
    }
    found
}
