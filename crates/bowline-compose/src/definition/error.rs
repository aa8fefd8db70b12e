//! What can be wrong with the form of a definition.

use bowline_core::{Diagnose, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the file holds no ResourceGraphDefinition")]
    NoDefinition,

    #[error("this document is not a ResourceGraphDefinition, and is not used")]
    OtherDocument,
    #[error("unknown key `{key}`")]
    UnknownKey { key: String, hint: Option<String> },
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("`{name}` must be {expected}, but is {found}")]
    Shape { name: String, expected: &'static str, found: &'static str },
    #[error("`{text}` is not a valid {noun}")]
    Invalid { text: String, noun: &'static str, rule: &'static str },
    #[error("`{name}` cannot be `{text}`")]
    Choice { name: String, text: String, hint: Option<String> },
    #[error("`{name}` has more than {max} entries")]
    TooMany { name: String, max: usize },
    #[error("`{0}` is a reserved word, and cannot name a resource or an iterator")]
    Reserved(String),
    #[error("the name `{0}` is used twice")]
    Duplicate(String),
    #[error("exactly one of `{0}` and `{1}` must be set")]
    ExactlyOne(&'static str, &'static str),
    #[error("`forEach` cannot be used with `externalRef`")]
    ForEachOnExternal,
    #[error("an entry of `forEach` must have exactly one key")]
    Dimension,
    #[error("the iterator `{0}` is not used in `metadata.name` or `metadata.namespace`")]
    IteratorNotInIdentity(String),
    #[error("`{0}` must be one `${{...}}` expression, with no text around it")]
    NotStandalone(String),
    #[error("`{0}` cannot hold an expression")]
    NotLiteral(String),
    #[error("a key cannot hold an expression, so `{0}` is taken as it is written")]
    ExpressionInKey(String),
    #[error("the key `{key}` starts with `{prefix}`, which kro reserves")]
    ReservedPrefix { key: String, prefix: &'static str },
    #[error("in a CustomResourceDefinition, only `metadata` can hold expressions")]
    ExpressionInCrd,
    #[error("`omit()` cannot be used {0}")]
    Omit(&'static str),
    #[error("`{function}` can be used only in `status.conditions`")]
    Runtime { function: String },
    #[error("the status field `{0}` refers neither to a resource nor to `schema`")]
    ConstantStatus(String),
    #[error("`status.state` is always the state of the instance, so this value is not used")]
    OwnState,
    #[error("the condition type `{0}` is declared by more than one entry")]
    DuplicateCondition(String),
    #[error("the type of a condition cannot be empty")]
    EmptyConditionType,
    #[error("`schema` has only the built-in conditions, and `{0}` is not one")]
    NotBuiltIn(String),
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownKey { .. } => ErrorCode::UnknownKey,
            _ => ErrorCode::InvalidDefinition,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::UnknownKey { hint, .. } | Self::Choice { hint, .. } => return hint.clone(),
            Self::Invalid { rule, .. } => rule,
            Self::NoDefinition => {
                "one has `apiVersion: kro.run/v1alpha1` and `kind: ResourceGraphDefinition`"
            }

            Self::Shape { expected: "a string", found: "a boolean" | "an integer" | "a float", .. } => {
                "put it in quotes"
            }
            Self::Reserved(_) | Self::Duplicate(_) => "choose another name",
            Self::ForEachOnExternal => "to read several objects, use `metadata.selector`",
            Self::Dimension => "write each iterator as its own entry: `- name: ${list}`",
            Self::IteratorNotInIdentity(_) => "each object needs a name of its own; put the iterator in it",
            Self::NotStandalone(_) => "in a block, use `|-` or `>-`, which add no line break at the end",
            Self::ExpressionInKey(_) => "build the whole map in one expression, such as `${{name: value}}`",
            Self::ConstantStatus(_) => "take it from a resource or from `schema.spec`, or remove it",
            Self::NotBuiltIn(_) => "use `Ready`, `InstanceManaged`, `GraphResolved` or `ResourcesReady`",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
