//! From text to a tree.

mod embedded;
mod lexer;
mod macros;
mod parser;
mod quoted;
mod tree;

use bowline_core::{Diagnose, ErrorCode, LimitExceeded};
pub use embedded::{find_expressions, parse_embedded};
pub use parser::parse;
pub use tree::{Application, Expr, Form, Item, Kind, Literal, Scoped};

use crate::Located;

type Parse<T> = Result<T, Located<SyntaxError>>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected {expected}, found {found}")]
    Unexpected { expected: String, found: String },
    #[error("`{0}` has no meaning in an expression")]
    Character(char),
    #[error("this string has no closing quote")]
    UnclosedString,
    #[error("this escape sequence is not valid")]
    Escape,
    #[error("this number is too large")]
    Number,
    #[error("`{0}` is a reserved word")]
    Reserved(String),
    #[error("`${{` is inside another expression")]
    Nested,
    #[error("`{name}` {rule}")]
    Macro { name: &'static str, rule: &'static str },
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl Diagnose for SyntaxError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Limit(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidExpression,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Limit(limit) => return limit.hint(),
            Self::Nested => r#"leave out the inner `${` and `}`; for the text `${x}`, write `${"${x}"}`"#,
            Self::Escape => r#"double the backslash, or use a raw string such as r"\d+""#,
            Self::UnclosedString => "inside `${...}`, put text that has a brace in double quotes",
            Self::Character('=') => "to compare, write `==`",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
