//! What can go wrong with the journal's file.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnose, Diagnostic, ErrorCode};

use crate::store::FORMAT;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Not a source, since that would only say the same again.
    #[error("{0}")]
    Database(rusqlite::Error),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("an entry is damaged: {0}")]
    Entry(#[from] serde_json::Error),
    #[error("a newer bowline wrote it: it has format {0}, and this version reads {FORMAT}")]
    Newer(i64),
    #[error("it already has a run `{0}`")]
    TakenId(String),
    #[error("it has no run `{0}`")]
    UnknownRun(String),
    #[error("it has no run yet")]
    Empty,
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl Fault {
    pub(crate) fn code(&self) -> Option<rusqlite::ErrorCode> {
        match self {
            Self::Database(error) => error.sqlite_error_code(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Doing {
    Read,
    Write,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {} the journal {}", match doing { Doing::Read => "read", Doing::Write => "write" }, path.display())]
struct JournalError {
    doing: Doing,
    path: PathBuf,
    #[source]
    fault: Fault,
}

impl Diagnose for JournalError {
    fn code(&self) -> ErrorCode {
        match self.fault {
            Fault::Database(_) | Fault::File(_) | Fault::Entry(_) => ErrorCode::JournalFailed,
            Fault::Newer(_) => ErrorCode::NewerFormat,
            Fault::TakenId(_) => ErrorCode::Usage,
            Fault::UnknownRun(_) | Fault::Empty => ErrorCode::RunNotFound,
        }
    }

    fn hint(&self) -> Option<String> {
        let is_damaged = matches!(
            self.fault.code(),
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase)
        );
        let hint = match (&self.fault, self.doing) {
            (Fault::Newer(_), _) => "upgrade bowline",
            (Fault::TakenId(_), _) => "choose another --run-id, or add --resume to carry that run on",
            (Fault::UnknownRun(_), _) => "`bowline runs` lists the runs",
            (Fault::Empty, _) => "a run is recorded in the checkout that made it, or under BOWLINE_STATE_DIR",
            _ if is_damaged => "move the file away; it holds history, and nothing that an apply needs",
            (_, Doing::Write) => {
                "free some space, or set BOWLINE_STATE_DIR to a folder that can be written, and run again"
            }
            (_, Doing::Read) => return None,
        };
        Some(hint.to_owned())
    }
}

impl Doing {
    /// Does `work`, and says of any fault which journal it is about.
    pub(crate) fn on<T>(self, path: &Path, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Diagnostic> {
        work().map_err(|fault| JournalError { doing: self, path: path.to_owned(), fault }.into())
    }
}
