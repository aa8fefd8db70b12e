//! Versions and version ranges as Helm reads them, which differ from Cargo's in syntax and in meaning.

mod constraint;
mod version;

use bowline_core::{Diagnose, ErrorCode};
pub use constraint::Constraint;
pub use version::Version;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SemverError {
    #[error("invalid semantic version `{0}`")]
    Version(String),
    #[error("invalid version constraint `{0}`")]
    Constraint(String),
}

impl Diagnose for SemverError {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidSource
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Version(_) => "write a version such as `1.2.3` or `1.2.3-rc.1`".to_owned(),
            Self::Constraint(_) => "write a range such as `1.2.3`, `^1.2`, `1.x` or `>=1.2 <2`".to_owned(),
        })
    }
}
