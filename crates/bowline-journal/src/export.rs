//! One run as a bundle, to keep or to sign.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, Digest, Limits};
use bowline_seal::{Archive, Bundle};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::error::Doing;
use crate::{DATABASE, Journal, RawRun};

const KIND: &str = "StackRunBundle";
const REFUSAL: &str = "refusal.json";

/// The user's own, for the manifest of an export.
pub type Tags = BTreeMap<String, String>;

impl Journal {
    /// Exports the run, or else the latest. Gives the path: `out`, or else [`RawRun::export_path`].
    pub fn export(&self, run_id: Option<&str>, out: Option<PathBuf>) -> Result<PathBuf, Diagnostic> {
        let run = self.raw(run_id)?;
        let out = out.unwrap_or_else(|| run.export_path());
        run.export(&out, &Tags::new()).map(|()| out)
    }
}

impl RawRun {
    /// A file in `exports/`, beside the journal.
    pub fn export_path(&self) -> PathBuf {
        let name = self.row.id.replace(|c: char| !(c.is_alphanumeric() || "-_.".contains(c)), "_");
        self.path.with_file_name("exports").join(format!("{name}.tgz"))
    }

    /// Packs it as a journal of its own. Refuses one that does not verify.
    pub fn export(&self, out: &Path, tags: &Tags) -> Result<(), Diagnostic> {
        let run = self.read()?;
        run.verify()?;
        let scratch = Doing::Write.on(&std::env::temp_dir(), || Ok(tempfile::tempdir()?))?;
        let copy = Journal::create(scratch.path())?;
        copy.add_copy(self)?;
        let state = Doing::Write.on(&copy.path.clone(), || {
            // Without its log, the file can be read in a folder that cannot be written.
            copy.connection.execute_batch("PRAGMA journal_mode = DELETE")?;
            copy.connection.close().map_err(|(_, error)| error)?;
            Ok(std::fs::read(&copy.path)?)
        })?;
        let fields = [
            ("createdAt", json!(run.summary.entry.updated_at)),
            ("runId", json!(run.id())),
            ("runDigest", json!(run.integrity.run_digest_stored)),
            ("stateSha256", json!(Digest::of(&state).hex())),
        ];
        write(out, &fields, tags, (DATABASE, state))
    }
}

/// Whether the file is one that an export has written.
pub fn is_export(path: &Path, limits: &Limits) -> bool {
    Bundle::read(path, limits).is_ok_and(|bundle| bundle.kind() == KIND)
}

/// For a run that never started, and so is in no journal.
pub fn export_refusal(errors: &[Diagnostic], out: &Path, tags: &Tags) -> Result<(), Diagnostic> {
    let refusal = format!("{:#}\n", json!({"errors": errors}));
    write(out, &[("createdAt", json!(Timestamp::now()))], tags, (REFUSAL, refusal.into_bytes()))
}

fn write(
    out: &Path,
    fields: &[(&str, Value)],
    tags: &Tags,
    (name, content): (&str, Vec<u8>),
) -> Result<(), Diagnostic> {
    let mut fields: Map<_, _> =
        fields.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
    if !tags.is_empty() {
        fields.insert("tags".to_owned(), json!(tags));
    }
    let mut files = Archive::default();
    files.insert(name, content)?;
    Bundle::new(KIND, fields, files)?.write(out)
}
