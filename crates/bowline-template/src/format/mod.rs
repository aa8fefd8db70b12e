//! Go's `fmt` and `strconv`, as far as templates reach them.

mod float;
mod parse;
mod printer;
mod printf;
mod quote;
mod scalar;

use bowline_core::{LimitExceeded, Limits};

pub use float::{Notation, format_float};
pub use parse::{parse_finite_float, parse_integer};
pub use printf::sprintf;
pub use quote::{is_print, runes, write_quoted};

use crate::value::Value;
use printer::Printer;
use scalar::Spec;

/// Appends the value as `%v` prints it.
#[inline]
pub fn write_value(out: &mut Vec<u8>, value: &Value, limits: &Limits) -> Result<(), LimitExceeded> {
    if let Value::String(text) = value {
        out.extend_from_slice(text);
        return Ok(());
    }
    Printer::new(out, Spec::PLAIN, limits).operand(value)
}
