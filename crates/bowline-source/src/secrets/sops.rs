//! Files that SOPS has encrypted.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Limits, Secret, text};
use bowline_template::yaml::{self, Numbers};
use serde_json::Value as Json;

use super::SecretOptions;
use crate::confinement::{Capability, require};
use crate::files::FileError;
use crate::task::{Result, blocking};
use crate::{program, settings};

const TIMEOUT: Duration = Duration::from_secs(120);

/// What starts each encrypted value, the file's checksum included.
pub const CIPHERTEXT: &str = "ENC[AES256_GCM,";
const NOT_CIPHERTEXT: &str = "does not match sops' data format";

#[derive(Clone, Debug)]
pub struct Decrypted {
    /// The whole file, as valid YAML.
    pub text: Secret,
    /// The texts and numbers that were encrypted.
    pub secrets: Vec<Secret>,
}

/// Whether SOPS is to check that no value of the file has been added, removed or moved.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Checksum {
    Check,
    Ignore,
}

/// A quick test that spares nearly every values file a parse.
pub(super) fn may_be_encrypted(bytes: &[u8]) -> bool {
    text::decode(bytes).is_ok_and(|text| text.contains(CIPHERTEXT))
}

pub(super) fn has_metadata(document: &Json) -> bool {
    is_metadata(&document["sops"])
}

/// Whether this is what SOPS keeps under the key `sops`.
pub(super) fn is_metadata(value: &Json) -> bool {
    value["mac"].as_str().is_some_and(|mac| mac.starts_with(CIPHERTEXT))
}

/// The form in which SOPS wrote a file. It chose that by a name which the file may no longer have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Store {
    Yaml,
    Json,
    /// JSON with the whole file under `data`, which SOPS writes for any extension that it does not know.
    Binary,
    Dotenv,
    Ini,
}

impl Store {
    fn of(text: &str, name: &str) -> Self {
        let has_entry = |key: &str| {
            let mut entries = text.lines().filter_map(|line| line.split_once('='));
            entries
                .any(|(found, value)| found.trim_end() == key && value.trim_start().starts_with(CIPHERTEXT))
        };
        if text.trim_start().starts_with('{') {
            let document: Json = serde_json::from_str(text).unwrap_or_default();
            let is_only_data =
                document["data"].is_string() && document.as_object().is_some_and(|map| map.len() == 2);
            if is_only_data && !super::has_extension(name, "json") { Self::Binary } else { Self::Json }
        } else if has_entry("sops_mac") {
            Self::Dotenv
        } else if has_entry("mac") && text.lines().any(|line| line.trim_end() == "[sops]") {
            Self::Ini
        } else {
            Self::Yaml
        }
    }

    /// The `--input-type` and `--output-type` that give YAML, of which JSON is a part.
    fn formats(self) -> [&'static str; 2] {
        match self {
            Self::Yaml => ["yaml", "yaml"],
            Self::Json | Self::Binary => ["json", "json"],
            Self::Dotenv => ["dotenv", "json"],
            Self::Ini => ["ini", "json"],
        }
    }
}

/// Whether the file is encrypted, and cannot be read as YAML that has the keys of its values.
pub(super) fn hides_keys(bytes: &[u8], name: &str) -> bool {
    let is_opaque = |text: &str| matches!(Store::of(text, name), Store::Binary | Store::Dotenv | Store::Ini);
    may_be_encrypted(bytes) && text::decode(bytes).is_ok_and(|text| is_opaque(&text))
}

/// Puts [`CIPHERTEXT`] in the place of every value below a map.
pub(super) fn conceal(value: &mut Json) {
    match value {
        Json::Object(map) => map.values_mut().for_each(conceal),
        Json::Array(items) => items.iter_mut().for_each(conceal),
        Json::Null => {}
        _ => *value = CIPHERTEXT.into(),
    }
}

/// The file with a value of the same type in the place of each that is encrypted. `None` if it hides its keys.
pub(super) fn stand_in(bytes: &[u8], name: &str, limits: &Limits) -> Option<Decrypted> {
    if hides_keys(bytes, name) {
        return None;
    }
    let mut texts = Vec::new();
    for mut document in documents(&text::decode(bytes).ok()?, limits).ok()? {
        document.as_object_mut()?.remove("sops");
        for leaf in super::leaves_in([&mut document]) {
            let Some(ciphertext) = leaf.as_str().filter(|text| is_ciphertext(text)) else { continue };
            *leaf = match ciphertext.rsplit_once("type:").map(|(_, kind)| kind) {
                Some("int]" | "float]") => 1.into(),
                Some("bool]") => true.into(),
                _ => super::STAND_IN.into(),
            };
        }
        texts.push(document.to_string());
    }
    Some(Decrypted { text: Secret::new(texts.join("\n---\n")), secrets: Vec::new() })
}

pub(super) async fn decrypt(
    bytes: &[u8],
    name: &str,
    checksum: Checksum,
    options: &SecretOptions,
) -> Result<Option<Decrypted>> {
    let source = text::decode(bytes).unwrap_or_default().into_owned();
    let file = name.to_owned();
    let limits = options.limits;
    let prepared = blocking(move || {
        let store = Store::of(&source, &file);
        let mut in_clear = BTreeSet::new();
        if !matches!(store, Store::Dotenv | Store::Ini) {
            let documents = documents(&source, &limits).map_err(|error| error.in_file(file))?;
            if !documents.iter().any(has_metadata) {
                return Ok(None);
            }
            in_clear = scalars(&documents);
        }
        // A copy, because the bytes may have come from a URL. It is still encrypted.
        let copy = tempfile::NamedTempFile::new()
            .and_then(|mut copy| copy.write_all(source.as_bytes()).map(|()| copy));
        Ok(Some((store, in_clear, copy.map_err(|error| FileError::Write(std::env::temp_dir(), error))?)))
    });
    let Some((store, in_clear, copy)) = prepared.await? else { return Ok(None) };

    require(&options.environment, Capability::Sops, "SOPS files")?;
    let [input, output] = store.formats();
    let mut command = program::command("sops", &options.environment);
    command.args(["--decrypt", "--input-type", input, "--output-type", output]);
    command.args((checksum == Checksum::Ignore).then_some("--ignore-mac")).arg(copy.path());
    let output = program::run(&mut command, b"", TIMEOUT, &limits).await?;
    if !output.status.success() {
        let failure = || output.failure(format!("sops failed ({})", output.status));
        return Err(value_in_clear(&output.stderr, bytes, checksum, &limits).unwrap_or_else(failure));
    }
    let file = name.to_owned();
    blocking(move || {
        let mut text = String::from_utf8(output.stdout)
            .map_err(|_| Diagnostic::coded(ErrorCode::ProgramFailed, "sops did not print text"))?;
        if store == Store::Binary {
            text = whole_file(&text, &limits).unwrap_or(text);
        }
        let documents =
            documents(&text, &limits).map_err(|error| settings::unquoted(&error, Path::new(&file)))?;
        let secrets = scalars(&documents).difference(&in_clear).map(Secret::new).collect();
        Ok(Some(Decrypted { text: Secret::new(text), secrets }))
    })
    .await
}

/// The error for a value that SOPS expected to be encrypted. Its own quotes the value and not the key, or is a panic.
fn value_in_clear(complaints: &str, bytes: &[u8], checksum: Checksum, limits: &Limits) -> Option<Diagnostic> {
    let is_text = complaints.contains(NOT_CIPHERTEXT);
    if !is_text && !complaints.contains(", not string") && !complaints.contains("encrypted value as string") {
        return None;
    }
    let source = text::decode(bytes).unwrap_or_default();
    let is_quoted = |text: &str| complaints.contains(&format!("Input string {text} {NOT_CIPHERTEXT}"));
    let in_document = |document: &Json| {
        let fields = fields(document);
        let is_encrypted = |section: &str| {
            fields.iter().any(|(path, value)| path[0] == section && value.as_str().is_some_and(is_ciphertext))
        };
        let suspects = fields.iter().filter(|(_, value)| value.as_str().map_or(!is_text, is_quoted));
        // A name or a label may have the same value.
        let key = suspects.min_by_key(|(path, _)| !is_encrypted(path[0]))?.0.join(".");
        Some(match (document["kind"].as_str(), document["metadata"]["name"].as_str()) {
            (Some(kind), Some(name)) if !is_ciphertext(kind) && !is_ciphertext(name) => {
                format!("`{key}` of the {kind} `{name}`")
            }
            _ => format!("`{key}`"),
        })
    };
    let in_lines = || {
        let mut entries = source.lines().filter_map(|line| line.split_once('='));
        entries.find(|(_, value)| is_quoted(value.trim())).map(|(key, _)| format!("`{}`", key.trim()))
    };
    let subject =
        documents(&source, limits).unwrap_or_default().iter().find_map(in_document).or_else(in_lines);
    let message =
        format!("{} is in clear, where SOPS expects ciphertext", subject.as_deref().unwrap_or("a value"));
    Some(Diagnostic::coded(ErrorCode::ProgramFailed, message).with_hint(match checksum {
        Checksum::Check => "remove it, and add it with `sops edit`",
        Checksum::Ignore => {
            "a kustomization cannot add to what is encrypted: add it with `sops edit`, or put it in another object"
        }
    }))
}

pub(super) fn is_ciphertext(text: &str) -> bool {
    text.starts_with(CIPHERTEXT)
}

/// Every text, number and boolean outside the metadata of SOPS, with the keys that lead to it.
pub(super) fn fields(document: &Json) -> Vec<(Vec<&str>, &Json)> {
    let entries = document.as_object().into_iter().flatten().filter(|(key, _)| *key != "sops");
    let mut pending: Vec<_> = entries.map(|(key, value)| (vec![key.as_str()], value)).collect();
    let mut found = Vec::new();
    while let Some((path, value)) = pending.pop() {
        match value {
            Json::Array(items) => pending.extend(items.iter().map(|item| (path.clone(), item))),
            Json::Object(map) => {
                pending.extend(map.iter().map(|(key, value)| ([&path[..], &[key.as_str()]].concat(), value)));
            }
            Json::Null => {}
            _ => found.push((path, value)),
        }
    }
    found.reverse();
    found
}

/// The file that the binary store holds. `None` where `data` is one line and no map, and so is a value of that name.
fn whole_file(decrypted: &str, limits: &Limits) -> Option<String> {
    let document: Json = serde_json::from_str(decrypted).ok()?;
    let data = document["data"].as_str()?;
    let is_map = || documents(data, limits).is_ok_and(|documents| documents.iter().all(Json::is_object));
    (data.contains('\n') || is_map()).then(|| data.to_owned())
}

fn documents(text: &str, limits: &Limits) -> Result<Vec<Json>, yaml::Error> {
    let documents = yaml::read_all(text.as_bytes(), Numbers::Integers, limits)?;
    Ok(documents.into_iter().map(|document| document.value).collect())
}

/// Every text and number outside the metadata of SOPS.
fn scalars(documents: &[Json]) -> BTreeSet<String> {
    let text = |(_, value): (_, &Json)| match value {
        Json::String(text) if !text.is_empty() => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    };
    documents.iter().flat_map(fields).filter_map(text).collect()
}
