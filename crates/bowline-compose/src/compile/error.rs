//! What can be wrong with a definition whose form is right.

use bowline_cel::{Misfit, Type};
use bowline_core::{Diagnose, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("no schema is known for {kind} in {api_version}, so its fields are not checked")]
    UnknownKind { api_version: String, kind: String },
    #[error("resources refer to each other in a cycle: {0}")]
    Cycle(String),
    #[error("definitions use each other's kinds in a cycle: {0}")]
    Recursion(String),
    #[error("{kind} in {api_version} is already defined by a different definition, at {first}")]
    Redefined { api_version: String, kind: String, first: String },
    #[error("{0} is cluster-scoped, so it cannot have `metadata.namespace`")]
    NamespaceOnClusterKind(String),
    #[error("{0} needs `metadata.namespace`, since an instance with `scope: Cluster` has none to give")]
    NamespaceNeeded(String),
    #[error("`omit()` cannot be used in a `metadata.namespace` that is needed")]
    NamespaceOmitted,
    #[error("`{object}` has no field `{field}`")]
    UnknownField { object: String, field: String, hint: Option<String>, origin: Option<&'static str> },
    #[error("`{name}` must be {expected}, but is {found}")]
    Literal { name: String, expected: &'static str, found: &'static str },
    #[error("the expression does not fit `{name}`: {misfit}")]
    Misfit { name: String, misfit: Misfit },
    #[error("`{name}` must give {expected}, but gives {found}")]
    Result { name: String, expected: &'static str, found: Type },
    #[error("`readyWhen` sees only `{own}`, so it cannot use `{other}`")]
    ReadyWhenScope { own: String, other: String },
    #[error("the iterator `{0}` can be used only in the template")]
    IteratorScope(String),
    #[error("kro cannot evaluate `readyWhen` on an `externalRef` with a selector; only direct mode can")]
    ReadyWhenOnSelection,
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownKind { .. } => ErrorCode::KindNotServed,
            Self::Cycle(..) | Self::Recursion(..) => ErrorCode::DependencyCycle,
            Self::Misfit { .. }
            | Self::Result { .. }
            | Self::ReadyWhenScope { .. }
            | Self::IteratorScope(..) => ErrorCode::InvalidExpression,
            Self::ReadyWhenOnSelection => ErrorCode::KroIncompatible,
            _ => ErrorCode::InvalidDefinition,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::UnknownField { origin: Some(origin), .. } => vec![(*origin).to_owned()],
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::UnknownField { hint, .. } => return hint.clone(),
            Self::Misfit { misfit, .. } => return misfit.hint(),
            Self::Cycle(_) => "take one of these values from `schema` instead",
            Self::Literal { expected: "a string", found: "a boolean" | "an integer" | "a float", .. } => {
                "put it in quotes"
            }
            Self::Literal { found: "a string with expressions in it", .. } => {
                "an expression keeps its type only if no space or line break is around its `${...}`"
            }
            Self::Redefined { .. } => "give one of them another `kind` or `group`",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
