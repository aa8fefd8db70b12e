//! Why evaluation of a resource cannot go on yet, or at all.

use std::fmt;

use bowline_cel::{EvalError, Located};
use bowline_core::{Diagnose, Diagnostic, ErrorCode, Location, ObjectRef};

use crate::place::Place;
use crate::template::Expression;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A resource that is not ready.
    Resource { id: String },
    /// A value that a live object lacks. `path` is spelt as in the expression.
    Value { expression: String, path: String },
    /// A `readyWhen` that is false.
    Condition { expression: String },
}

/// What something waits for. It converts into the error for a wait that has lasted too long.
#[derive(Clone, Debug)]
pub struct Pending {
    /// The id of the resource that waits, or `status`.
    pub waiter: String,
    pub awaited: Awaited,
    /// The resources whose next observation can end the wait.
    pub resources: Vec<usize>,
    pub(super) place: Place,
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` waits for ", self.waiter)?;
        match &self.awaited {
            Awaited::Resource { id } => write!(f, "`{id}` to be ready"),
            Awaited::Value { expression, path } => write!(f, "`{path}` to be set, in `{expression}`"),
            Awaited::Condition { expression } => write!(f, "`{expression}` to be true"),
        }
    }
}

impl std::error::Error for Pending {}

impl Diagnose for Pending {
    fn code(&self) -> ErrorCode {
        ErrorCode::ValueUnavailable
    }

    fn location(&self) -> Option<Location> {
        Some(self.place.location())
    }

    fn hint(&self) -> Option<String> {
        matches!(self.awaited, Awaited::Value { .. })
            .then(|| "check its spelling; if it may be absent, use `.?` with `.orValue(...)`".to_owned())
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("`{waiter}` needs `{path}`, which the instance does not set, in `{expression}`")]
    Unset { waiter: String, path: String, expression: String },
    #[error("`{expression}` must give {expected}, but gives {found}")]
    Result { expression: String, expected: &'static str, found: &'static str },
    #[error("`metadata.{key}` of `{id}` {fault}")]
    Identity { id: String, key: &'static str, fault: &'static str },
    #[error("`{id}` renders {object} more than once")]
    Repeated { id: String, object: ObjectRef },
    #[error("`{first}` and `{second}` both render {object}")]
    Claimed { first: String, second: String, object: ObjectRef },
    #[error("the selector of `{id}` is not valid: {fault}")]
    Selector { id: String, fault: &'static str },
    #[error("more than one condition has the same type")]
    DuplicateCondition,
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Repeated { .. } | Self::Claimed { .. } => ErrorCode::DuplicateObject,
            _ => ErrorCode::EvaluationFailed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Unset { .. } => {
                "set it in the spec, give the field a default, or use `.?` with `.orValue(...)`"
            }
            Self::Repeated { .. } => "check the `forEach` list for repeated items",
            Self::Claimed { .. } => "give one of them another name",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

pub(super) enum Halt {
    Pending(Box<Pending>),
    /// The instance lacks a value. The status leaves such a field out; anywhere else it is an error.
    Unset(Box<(Error, Place)>),
    Failed(Diagnostic),
}

impl Halt {
    pub fn failed(place: &Place, error: impl Into<Diagnostic>) -> Self {
        Self::Failed(error.into().with_location(place.location()))
    }

    pub fn pending(waiter: &str, awaited: Awaited, resources: Vec<usize>, place: Place) -> Self {
        Self::Pending(Box::new(Pending { waiter: waiter.to_owned(), awaited, resources, place }))
    }

    /// `resources` are those that the expression reads. Without any, what is missing will never come.
    pub fn from_failure(
        waiter: &str,
        expression: &Expression,
        failure: Located<EvalError>,
        resources: Vec<usize>,
    ) -> Self {
        let (place, text) = (expression.place.byte(failure.offset), expression.text_at(failure.offset));
        match failure.error {
            EvalError::Pending { path } if resources.is_empty() => Self::Unset(Box::new((
                Error::Unset { waiter: waiter.to_owned(), path, expression: text },
                place,
            ))),
            EvalError::Pending { path } => {
                Self::pending(waiter, Awaited::Value { expression: text, path }, resources, place)
            }
            error => Self::failed(&place, error),
        }
    }

    pub fn wrong_result(expression: &Expression, expected: &'static str, found: &'static str) -> Self {
        Self::failed(&expression.place, Error::Result { expression: expression.text_at(0), expected, found })
    }
}

impl From<Halt> for Diagnostic {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Pending(pending) => (*pending).into(),
            Halt::Unset(unset) => Self::from(unset.0).with_location(unset.1.location()),
            Halt::Failed(error) => error,
        }
    }
}
