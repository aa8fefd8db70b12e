//! What can be wrong with a SimpleSchema.

use bowline_core::{Diagnose, ErrorCode, LimitExceeded};
use bowline_template::regexp::PatternError;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("a field must be a type or a map of fields, but `{name}` is {found}")]
    NotAField { name: String, found: &'static str },
    #[error("the type is missing")]
    NoType,
    #[error("the keys of a map must be strings")]
    MapKey,
    #[error("`[]` and `map` nest more than {0} deep")]
    TooDeep(usize),
    #[error("unknown type `{name}`")]
    UnknownType { name: String, hint: Option<String> },
    #[error("named types use each other in a cycle: {0}")]
    Cycle(String),
    #[error("with its named types written out, the schema is too large: {0}")]
    TooLarge(LimitExceeded),
    #[error("no marker follows `|`")]
    NoMarkers,
    #[error("`{0}` is not a marker of the form `key=value`")]
    BareWord(String),
    #[error("this marker has an unmatched {0}")]
    Unbalanced(&'static str),
    #[error("unknown marker `{key}`")]
    UnknownMarker { key: String, hint: Option<String> },
    #[error("`{key}` must be {expected}")]
    Value { key: String, expected: &'static str },
    #[error("`{key}` applies only to {types}")]
    Misplaced { key: String, types: &'static str },
    #[error("the pattern is not a valid regular expression")]
    Pattern(#[source] PatternError),
    #[error("the list type is already `{0}`")]
    ListTypeConflict(&'static str),
    #[error("{0}")]
    List(&'static str),
    #[error("the list key `{key}` {fault}")]
    ListKey { key: String, fault: &'static str },
    #[error("the items of this list cannot be immutable or use `oldSelf`, since nothing identifies them")]
    Uncorrelated,
    #[error("a validation rule must give a bool, but this one gives {0}")]
    RuleType(String),
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Cycle(..) => ErrorCode::DependencyCycle,
            Self::TooDeep(..) | Self::TooLarge(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidDefinition,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::UnknownType { hint, .. } | Self::UnknownMarker { hint, .. } => return hint.clone(),
            Self::TooLarge(limit) => return limit.hint(),
            Self::NotAField { found: "a list", .. } => r#"write a list type in quotes, such as "[]string""#,
            Self::NotAField { .. } | Self::NoType => {
                "write a type and markers, such as `integer | default=1`"
            }
            Self::MapKey => "write `map[string]T`",
            Self::BareWord(word) if word == "|" => "write `|` once, and separate the markers with spaces",
            Self::BareWord(_) | Self::Unbalanced("bracket") => {
                r#"put a value that has spaces or brackets in double quotes, such as default="two words""#
            }
            Self::Uncorrelated => "add `listType=map` and `listMapKey`, or make the whole list immutable",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
