//! Conversions to numbers. Whatever cannot be converted gives zero.

use std::num::IntErrorKind;

use super::Function;
use super::Param::{Any, String as Text};
use crate::format::{self, parse_finite_float, parse_integer};
use crate::value::Value;

pub static FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |_, args| Ok(Value::Int(to_integer(&args[0])))),
    Function::new("int64", &[Any], |_, args| Ok(Value::Int64(to_integer(&args[0])))),
    Function::new("float64", &[Any], |_, args| Ok(to_float(&args[0]).into())),
    Function::new("atoi", &[Text], |_, args| Ok(Value::Int(saturating_decimal(&args.str(0).to_text())))),
    Function::new("toDecimal", &[Any], |cx, args| {
        let mut octal = Vec::new();
        format::write_value(&mut octal, &args[0], cx.limits())?;
        Ok(Value::Int64(i64::from_str_radix(&String::from_utf8_lossy(&octal), 8).unwrap_or(0)))
    }),
];

/// Reads base ten. A number out of range gives the nearest one in range.
pub fn saturating_decimal(text: &str) -> i64 {
    text.parse::<i64>().unwrap_or_else(|error| match error.kind() {
        IntErrorKind::PosOverflow => i64::MAX,
        IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

pub fn to_integer(value: &Value) -> i64 {
    match value {
        // What x86-64 gives for a float out of range, which Go leaves to the processor.
        Value::Float(number) if number.is_nan() || number.abs() >= i64::MAX as f64 => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::String(text) => {
            let number = parse_integer(without_zero_fraction(&text.to_text()));
            number.and_then(|number| number.try_into().ok()).unwrap_or(0)
        }
        other => whole_number(other) as i64,
    }
}

pub fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::String(text) => read_float(&text.to_text()).unwrap_or(0.0),
        other => whole_number(other) as f64,
    }
}

fn read_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_word = ["inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word))
        || text.eq_ignore_ascii_case("nan");
    if is_word { text.parse().ok() } else { parse_finite_float(text) }
}

fn whole_number(value: &Value) -> i128 {
    match value {
        Value::Bool(value) => (*value).into(),
        // Of the named number types, only these convert; a duration does not.
        Value::Object(object) if !matches!(object.type_name(), "time.Month" | "time.Weekday") => 0,
        other => other.as_integer().unwrap_or(0),
    }
}

/// `3.00` counts as an integer, but `3.` and `3.5` do not.
fn without_zero_fraction(text: &str) -> &str {
    let undotted = text.trim_end_matches('.');
    undotted.trim_end_matches('0').strip_suffix('.').unwrap_or(text)
}
