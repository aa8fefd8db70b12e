use std::fmt;

use bowline_core::{Diagnose, ErrorCode};

/// An error with the byte offset at which it arose. The caller knows the file and adds the location.
#[derive(Clone, Debug, PartialEq)]
pub struct Located<E> {
    pub offset: usize,
    pub error: E,
}

impl<E> Located<E> {
    pub(crate) fn new(offset: usize, error: impl Into<E>) -> Self {
        Self { offset, error: error.into() }
    }
}

impl<E: fmt::Display> fmt::Display for Located<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<E: std::error::Error> std::error::Error for Located<E> {}

impl<E: Diagnose> Diagnose for Located<E> {
    fn code(&self) -> ErrorCode {
        self.error.code()
    }

    fn notes(&self) -> Vec<String> {
        self.error.notes()
    }

    fn hint(&self) -> Option<String> {
        self.error.hint()
    }
}
