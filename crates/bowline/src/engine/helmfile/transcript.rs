//! All that the reading of a project has asked of its machine, so that a sealed plan can read it again elsewhere.
//!
//! Files are kept as they were, encrypted ones too. A variable may be a secret, so only a slow digest of it is kept.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_source::Environment;
use serde::{Deserialize, Serialize};

use super::Result;

const FOLDER: &str = ".helmfile";
const INDEX: &str = "transcript.json";
const FORMAT: u64 = 1;

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Paths start at the stack's root.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transcript {
    format: u64,
    /// The state file or folder, unless it is the default.
    pub(super) entry: Option<String>,
    /// `None` where there is nothing.
    pub(super) is_folder: BTreeMap<String, Option<bool>>,
    pub(super) folders: BTreeMap<String, Vec<String>>,
    /// Their values, and once it is packed their digests.
    pub(super) variables: BTreeMap<String, Option<String>>,
    /// The default one of each context.
    pub(super) namespaces: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) files: Files,
}

impl Transcript {
    pub(super) fn add_file(&mut self, name: &str, bytes: Vec<u8>) {
        self.files.insert(kept_as(name), bytes);
    }

    /// As the stack files of a sealed plan.
    pub fn pack(mut self) -> Result<Files> {
        self.format = FORMAT;
        // A name that nothing has gone on to ask about, such as that of an earlier bundle, had no say.
        let listed: BTreeSet<String> = self.folders.keys().cloned().collect();
        for (folder, names) in &mut self.folders {
            names.retain(|name| {
                let way = if folder == "." { name.clone() } else { format!("{folder}/{name}") };
                self.is_folder.contains_key(&way)
                    || listed.contains(&way)
                    || self.files.contains_key(&kept_as(&way))
            });
        }
        let salt = self.salt();
        for (name, value) in &mut self.variables {
            *value = value.as_deref().map(|value| slow_digest(salt, name, value)).transpose()?;
        }
        let index = serde_json::to_vec_pretty(&self).map_err(internal)?;
        self.files.insert(Path::new(FOLDER).join(INDEX), index);
        Ok(self.files)
    }

    /// `None` for the files of an ordinary stack.
    pub fn unpack(files: &Files) -> Result<Option<Self>> {
        let Some(index) = files.get(&Path::new(FOLDER).join(INDEX)) else { return Ok(None) };
        let damaged = |error| {
            Diagnostic::coded(ErrorCode::InvalidBundle, format!("cannot read {INDEX}")).with_cause(error)
        };
        let index: serde_json::Value = serde_json::from_slice(index).map_err(damaged)?;
        if let Some(format) = index["format"].as_u64().filter(|&format| format > FORMAT) {
            let message = format!("{INDEX} has format {format}, and this version reads {FORMAT}");
            return Err(Diagnostic::coded(ErrorCode::NewerFormat, message).with_hint("upgrade bowline"));
        }
        Ok(Some(Self { files: files.clone(), ..serde_json::from_value(index).map_err(damaged)? }))
    }

    /// The paths that it knows of.
    pub fn ways(&self) -> impl Iterator<Item = &str> {
        self.is_folder.keys().map(String::as_str)
    }

    /// Fails unless each variable is what it was when the plan was sealed.
    pub(super) fn check_variables(&self, environment: &Environment) -> Result<()> {
        let salt = self.salt();
        for (name, sealed) in &self.variables {
            let value = environment
                .raw(name)
                .map(|value| slow_digest(salt, name, &value.to_string_lossy()))
                .transpose()?;
            let how = match (&value, sealed) {
                _ if value == *sealed => continue,
                (None, _) => "is not set here, and was",
                (_, None) => "is set here, and was not",
                _ => "is not what it was",
            };
            return Err(Diagnostic::coded(
                ErrorCode::StalePlan,
                format!("the variable {name} {how} when the plan was sealed"),
            )
            .with_hint(
                "the project reads it, and a plan holds no variable's value, so give both jobs the same",
            ));
        }
        Ok(())
    }

    /// The same for the same project, so that sealing twice gives the same bytes.
    fn salt(&self) -> Digest {
        Digest::of(serde_json::json!([self.is_folder, self.folders]).to_string())
    }
}

/// A transcript in the place of the machine.
pub(super) struct Replayed {
    pub transcript: Transcript,
    /// Where the secret files are.
    pub real_root: PathBuf,
    /// The first path that was asked about and is not in it.
    missed: RefCell<Option<String>>,
}

impl Replayed {
    pub fn new(transcript: Transcript, real_root: PathBuf) -> Self {
        Self { transcript, real_root, missed: RefCell::default() }
    }

    pub fn file(&self, name: &str) -> Result<Vec<u8>> {
        self.transcript.files.get(&kept_as(name)).cloned().ok_or_else(|| not_sealed(name))
    }

    pub fn names_in(&self, way: &str) -> Result<Vec<String>> {
        self.transcript.folders.get(way).cloned().ok_or_else(|| not_sealed(way))
    }

    pub fn is_folder(&self, way: &str) -> Option<bool> {
        let known = self.transcript.is_folder.get(way);
        if known.is_none() {
            self.missed.borrow_mut().get_or_insert_with(|| way.to_owned());
        }
        *known?
    }

    pub fn has_variable(&self, name: &str) -> bool {
        let is_known = self.transcript.variables.contains_key(name);
        if !is_known {
            self.missed.borrow_mut().get_or_insert_with(|| format!("${name}"));
        }
        is_known
    }

    /// Fails if the project may have taken a file for missing that was only not sealed.
    pub fn check(&self) -> Result<()> {
        self.missed.borrow().as_deref().map_or(Ok(()), |way| Err(not_sealed(way)))
    }
}

/// A file may lie outside the root.
fn kept_as(name: &str) -> PathBuf {
    Path::new(FOLDER).join(Digest::of(name).hex())
}

fn not_sealed(way: &str) -> Diagnostic {
    Diagnostic::coded(
        ErrorCode::NotSealed,
        format!("`{}` cannot be read from a sealed plan", way.trim_start_matches("../")),
    )
    .with_hint("name it by a relative path that does not go through the name of the project's own folder")
}

fn slow_digest(salt: Digest, name: &str, value: &str) -> Result<String> {
    let mut key = [0; 32];
    let cost = scrypt::Params::new(14, 8, 1).map_err(internal)?;
    scrypt::scrypt(value.as_bytes(), format!("{salt}{name}").as_bytes(), &cost, &mut key)
        .map_err(internal)?;
    Ok(Digest::of(key).hex())
}

fn internal(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Internal, "cannot seal the project").with_cause(cause)
}
