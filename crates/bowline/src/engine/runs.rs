//! Where the runs of a stack are recorded.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode};
use bowline_journal::{DEFAULT_FOLDER, Journal};
use bowline_source::Environment;

use super::OpenOptions;

impl OpenOptions {
    /// The stack's journal. Reading it needs neither a cluster nor valid stack files.
    pub fn journal(&self) -> Result<Journal, Diagnostic> {
        Journal::open(&self.find_state_dir()?)
    }

    /// Fails for a stack that keeps no journal.
    pub(crate) fn journalled(&self) -> Result<&Self, Diagnostic> {
        if self.in_memory.is_some() && self.state_dir.is_none() {
            let error =
                Diagnostic::coded(ErrorCode::Usage, "this stack was built in code, and keeps no journal");
            return Err(error.with_hint("give it a folder for one with `Stack::journal`"));
        }
        Ok(self)
    }

    /// The folder of the journal, and of what bowline writes beside it. It may not exist yet.
    pub fn find_state_dir(&self) -> Result<PathBuf, Diagnostic> {
        let environment = Environment::from_process();
        Ok(self.state_dir_under(&self.find_root(&environment)?.1, &environment))
    }

    pub(super) fn state_dir_under(&self, root: &Path, environment: &Environment) -> PathBuf {
        let moved = || environment.text("BOWLINE_STATE_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        self.state_dir.clone().or_else(moved).unwrap_or_else(|| root.join(DEFAULT_FOLDER))
    }
}
