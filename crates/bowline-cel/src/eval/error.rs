use bowline_core::{Diagnose, ErrorCode, LimitExceeded};

/// Expressions are quoted from the source, never values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// A variable, key or index is missing, or a field of null is asked for. The path ends with the first
    /// missing step, and is spelt as in the expression.
    #[error("`{path}` is not set")]
    Pending { path: String },
    #[error("cannot evaluate `{expression}`: it is not defined for ({})", found.join(", "))]
    Types { expression: String, found: Vec<&'static str> },
    #[error("cannot evaluate `{expression}`: {reason}")]
    Invalid { expression: String, reason: String },
    #[error("`{expression}` gives {found}, but only a string can be part of a longer text")]
    NotText { expression: String, found: &'static str },
    #[error("`{expression}` gives a value of type {found} that has no JSON form")]
    NotJson { expression: String, found: &'static str },
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl EvalError {
    /// Whether the same expression may succeed once there is more data.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending { .. })
    }
}

impl Diagnose for EvalError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Pending { .. } => ErrorCode::ValueUnavailable,
            Self::Limit(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::EvaluationFailed,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Limit(limit) => return limit.hint(),
            Self::Pending { .. } => {
                "if it may be absent, use `.?` with `.orValue(...)`, or test it with `has(...)`"
            }
            Self::NotText { found: "optional_type", .. } => "give it a fallback with `.orValue(...)`",
            Self::NotText { .. } => "convert it with `string(...)`",
            Self::NotJson { found: "bytes", .. } => "convert it with `string(...)` or `base64.encode(...)`",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
