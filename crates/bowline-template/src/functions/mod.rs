//! The functions that templates call. Each family has a module with a table, listed in `FAMILIES`.

mod codecs;
mod context;
mod signature;

use std::collections::HashMap;
use std::sync::LazyLock;

use bowline_core::{Diagnostic, LimitExceeded};

pub use context::{Context, Host, Lookup};
pub use signature::{Args, Function, Param};

use crate::value::Value;

#[rustfmt::skip]
static FAMILIES: &[&[Function]] = &[
    codecs::FUNCTIONS,
];

/// The function that a template knows by this name.
pub fn find(name: &[u8]) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&[u8], &Function>> =
        LazyLock::new(|| all().map(|function| (function.name.as_bytes(), function)).collect());
    BY_NAME.get(name).copied()
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

pub type CallResult<T = Value> = Result<T, CallError>;

/// Why a function gave no result. The evaluator adds the function's name and the place of the call.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Where the Go function returns an error or panics.
    #[error("{0}")]
    Failed(String),
    /// The chart's own message, from `fail` or `required`.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// An error that has a class or a hint of its own, such as the cluster's answer to `lookup`.
    #[error(transparent)]
    Diagnosed(#[from] Diagnostic),
}

impl CallError {
    pub fn new(message: impl ToString) -> Self {
        Self::Failed(message.to_string())
    }
}
