//! One run as a bundle, to keep or to sign.

use std::path::PathBuf;

use bowline_core::{Diagnostic, Digest};
use bowline_seal::{Archive, Bundle};
use serde_json::{Map, json};

use crate::error::Doing;
use crate::{DATABASE, Journal};

const KIND: &str = "StackRunBundle";

impl Journal {
    /// Packs the run, or else the latest, as a journal of its own. Refuses one that does not verify.
    ///
    /// Gives the path that was written: `out`, or else a file in `exports/` beside the journal.
    pub fn export(&self, run_id: Option<&str>, out: Option<PathBuf>) -> Result<PathBuf, Diagnostic> {
        let id = self.load(run_id)?.record.run_id;
        let scratch = Doing::Write.on(&std::env::temp_dir(), || Ok(tempfile::tempdir()?))?;
        let copy = Self::create(scratch.path())?;
        self.copy_run(&id, &copy)?;
        let run = copy.load(Some(&id))?;
        run.verify()?;
        let state = Doing::Write.on(&copy.path.clone(), || {
            // Without its log, the file can be read in a folder that cannot be written.
            copy.connection.execute_batch("PRAGMA journal_mode = DELETE")?;
            copy.connection.close().map_err(|(_, error)| error)?;
            Ok(std::fs::read(&copy.path)?)
        })?;

        let fields = [
            ("createdAt", json!(run.summary.entry.updated_at)),
            ("runId", json!(id)),
            ("runDigest", json!(run.integrity.run_digest_stored)),
            ("stateSha256", json!(Digest::of(&state).hex())),
        ];
        let mut files = Archive::default();
        files.insert(DATABASE, state)?;
        let name = id.replace(|c: char| !(c.is_alphanumeric() || "-_.".contains(c)), "_");
        let out = out.unwrap_or_else(|| self.path.with_file_name("exports").join(format!("{name}.tgz")));
        let fields = Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value)));
        Bundle::new(KIND, fields, files)?.write(&out).map(|()| out)
    }
}
