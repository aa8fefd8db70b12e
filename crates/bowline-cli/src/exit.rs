//! How a command ends.

use std::process::ExitCode;

use bowline::unstable::{Diagnostic, ErrorClass, Problems};

use crate::output;
use crate::report::{self, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// Any failure, wrong usage included.
    Failed = 1,
    /// Only for `diff --detailed-exitcode`.
    Changes = 2,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// What stopped a command, not yet shown to the user.
pub struct Failure(Problems);

impl<P: Into<Problems>> From<P> for Failure {
    fn from(problems: P) -> Self {
        Self(problems.into())
    }
}

impl Failure {
    pub fn of(error: bowline::Error) -> Self {
        Self(Problems { errors: error.problems().to_vec(), warnings: error.warnings().to_vec() })
    }

    pub fn errors(&self) -> &[Diagnostic] {
        &self.0.errors
    }

    pub fn report(self) -> Exit {
        let warnings = self.0.warnings.iter().map(|warning| report::render(Severity::Warning, warning));
        let errors = self.0.errors.iter().map(|error| report::render(Severity::Error, error));
        output::note(&warnings.chain(errors).collect::<Vec<_>>().join("\n\n"));
        if self.0.errors.iter().any(|error| error.class == ErrorClass::Interrupted) {
            Exit::Interrupted
        } else {
            Exit::Failed
        }
    }
}
