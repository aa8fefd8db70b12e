//! The agent's folder: for each stack a journal, its latest signings, and the records and logs of its requests.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_source::replace_file;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::Result;
use crate::protocol::line;

pub(super) const FORMAT: u32 = 1;
const NAME: &str = "stack.json";

/// Names a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Key {
    pub stack: String,
    pub number: u64,
}

/// What is kept of a request beside its log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub format: u32,
    pub number: u64,
    pub profile: Option<String>,
    pub run_id: String,
    pub nonce: String,
    /// Of the plan, the clusters, the flags and the id that was asked for. It is the same for the same request.
    pub work: Digest,
    pub is_preview: bool,
    pub signed_at: Timestamp,
    pub received_at: Timestamp,
    pub requested_by: String,
    /// `None` while it runs, and if the agent was killed then.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    Interrupted,
    Previewed,
    Refused,
    Lost,
}

impl Record {
    /// Whether it has changed a cluster, or may yet.
    pub fn is_run(&self) -> bool {
        !self.is_preview && !matches!(self.outcome, Some(Outcome::Previewed | Outcome::Refused))
    }
}

#[derive(Serialize, Deserialize)]
struct Named {
    format: u32,
    name: String,
}

pub(super) struct Store {
    root: PathBuf,
    _lock: File,
}

impl Store {
    /// Makes it if need be, and keeps other agents out.
    pub fn open(root: &Path) -> Result<Self> {
        make_folder(&root.join("stacks"))?;
        let path = root.join("agent.lock");
        let lock = File::create(&path).map_err(|error| unwritable(&path, error))?;
        lock.try_lock().map_err(|error| {
            Diagnostic::coded(ErrorCode::AgentFailed, format!("another agent is using {}", root.display()))
                .with_cause(error)
                .with_hint("stop that one, or give this one a `stateDir` of its own")
        })?;
        // Bundles and files of hooks that a killed agent has left.
        fs::remove_dir_all(root.join("scratch")).ok();
        make_folder(&root.join("scratch"))?;
        let store = Self { root: root.to_owned(), _lock: lock };
        store.stacks().map(|_| store)
    }

    pub fn scratch(&self) -> Result<TempDir> {
        let folder = self.root.join("scratch");
        tempfile::tempdir_in(&folder).map_err(|error| unwritable(&folder, error))
    }

    /// It holds the stack's journal. The digest keeps names apart that read alike.
    pub fn folder(&self, stack: &str) -> PathBuf {
        let readable: String =
            stack.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
        self.root.join("stacks").join(format!("{readable}.{}", short_digest(stack)))
    }

    pub fn stacks(&self) -> Result<Vec<String>> {
        let named = entries(&self.root.join("stacks"))?.into_iter().filter(|path| path.is_dir());
        let named: Vec<Option<Named>> =
            named.map(|folder| read(&folder.join(NAME))).collect::<Result<_>>()?;
        Ok(named.into_iter().flatten().map(|named| named.name).collect())
    }

    pub fn latest_signing(&self, stack: &str, profile: Option<&str>) -> PathBuf {
        self.folder(stack).join(format!("latest.{}.json", short_digest(profile.unwrap_or_default())))
    }

    pub fn log(&self, key: &Key) -> PathBuf {
        self.folder(&key.stack).join("requests").join(format!("{}.jsonl", key.number))
    }

    pub fn record(&self, key: &Key) -> Result<Record> {
        read(&self.log(key).with_extension("json"))?.ok_or_else(|| {
            Diagnostic::coded(ErrorCode::RunNotFound, "the agent no longer has the log of that request")
                .with_hint("`bowline runs` and `bowline status` read its journal")
        })
    }

    /// Newest first.
    pub fn records(&self, stack: &str) -> Result<Vec<Record>> {
        let mut records: Vec<Record> = Vec::new();
        for path in entries(&self.folder(stack).join("requests"))? {
            if path.extension().is_some_and(|ending| ending == "json") {
                records.extend(read::<Record>(&path)?);
            }
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.number));
        Ok(records)
    }

    pub fn save(&self, stack: &str, record: &Record) -> Result<()> {
        let folder = self.folder(stack);
        if !folder.join(NAME).exists() {
            make_folder(&folder.join("requests"))?;
            write(&folder.join(NAME), &Named { format: FORMAT, name: stack.to_owned() })?;
        }
        write(
            &self.log(&Key { stack: stack.to_owned(), number: record.number }).with_extension("json"),
            record,
        )
    }

    /// The run stays in the journal.
    pub fn forget(&self, key: &Key) {
        fs::remove_file(self.log(key)).ok();
        fs::remove_file(self.log(key).with_extension("json")).ok();
    }
}

fn short_digest(name: &str) -> String {
    Digest::of(name).hex()[..32].to_owned()
}

fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| unwritable(path, error))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|error| unreadable(folder, error)),
    }
}

/// `None` if there is no such file.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| unreadable(path, error))?,
    };
    let document: Value = serde_json::from_slice(&bytes).map_err(|error| unreadable(path, error))?;
    if let Some(format) = document["format"].as_u64().filter(|&format| format > FORMAT.into()) {
        let message = format!("{} has format {format}, and this version reads {FORMAT}", path.display());
        return Err(Diagnostic::coded(ErrorCode::NewerFormat, message).with_hint("upgrade the agent"));
    }
    serde_json::from_value(document).map_err(|error| unreadable(path, error))
}

pub(super) fn write(path: &Path, document: &impl Serialize) -> Result<()> {
    replace_file(path, line(document).as_bytes())
}

pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::coded(ErrorCode::FileUnreadable, format!("the agent cannot read {}", path.display()))
        .with_cause(cause)
}

pub(super) fn unwritable(path: &Path, cause: io::Error) -> Diagnostic {
    Diagnostic::coded(ErrorCode::FileUnwritable, format!("the agent cannot write {}", path.display()))
        .with_cause(cause)
        .with_hint("its `stateDir` must be a folder that it may write, with room to spare")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_reads_and_no_name_leaves_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path()).unwrap();
        let stored = format!(
            r#"{{"format":1,"number":3,"profile":null,"runId":"r","nonce":"n","work":"{}","isPreview":false,
            "signedAt":"2026-01-01T00:00:00Z","receivedAt":"2026-01-01T00:00:01Z","requestedBy":"ci","outcome":"failed"}}"#,
            Digest::of("work")
        );
        store.save("../a/b", &serde_json::from_str(&stored).unwrap()).unwrap();
        assert_eq!(store.folder("../a/b").parent(), Some(&*root.path().join("stacks")));
        assert_eq!(store.stacks().unwrap(), ["../a/b"]);
        assert_eq!(store.records("../a/b").unwrap()[0].outcome, Some(Outcome::Failed));
        assert!(store.records("ab").unwrap().is_empty());
        assert!(Store::open(root.path()).is_err());
    }
}
