use bowline_core::text::did_you_mean;
use bowline_core::{Diagnose, ErrorCode, LimitExceeded};

use crate::Type;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TypeError {
    #[error("`{name}` is not defined here")]
    UnknownVariable { name: String, closest: Option<String> },
    #[error("there is no function `{name}`")]
    UnknownFunction { name: String, closest: Option<String> },
    #[error("kro does not have `{signature}`")]
    NotInKro { signature: &'static str },
    #[error("`{object}` has no field `{field}`")]
    UnknownField { object: String, field: String, closest: Option<String> },
    #[error("`{name}` is not defined for ({})", listed(found))]
    Arguments { name: String, found: Vec<Type>, accepted: Vec<String> },
    #[error("expected {expected}, found {found}")]
    Mismatch { expected: &'static str, found: Type },
    #[error("only a string can be part of a longer text, and this is {found}")]
    NotText { found: Type },
    #[error("the format does not suit its arguments: {0}")]
    Format(&'static str),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

fn listed(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

impl Diagnose for TypeError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Limit(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidExpression,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Arguments { accepted, .. } => {
                accepted.iter().map(|it| format!("there is `{it}`")).collect()
            }
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        let is_optional = |found: &Type| matches!(found, Type::Optional(_));
        let fallback = "give the optional a fallback with `.orValue(...)`";
        match self {
            Self::UnknownVariable { closest, .. }
            | Self::UnknownFunction { closest, .. }
            | Self::UnknownField { closest, .. } => did_you_mean(closest.as_deref()),
            Self::Arguments { name, found, .. }
                if !name.starts_with("or") && found.iter().any(is_optional) =>
            {
                Some(fallback.into())
            }
            Self::Mismatch { found, .. } | Self::NotText { found } if is_optional(found) => {
                Some(fallback.into())
            }
            Self::NotText { .. } => Some("convert it with `string(...)`".into()),
            Self::Limit(limit) => limit.hint(),
            _ => None,
        }
    }
}
