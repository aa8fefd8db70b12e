//! The values of Go's number, character and string literals. Each function gives `None` for a bad one.

use super::tree::Number;
use crate::format::{parse_finite_float, parse_integer};
use crate::value::Str;

pub fn number(text: &[u8]) -> Option<Number> {
    let text = str::from_utf8(text).ok()?;
    if let Some(parts) = text.strip_suffix('i') {
        let is_float = |text| parse_finite_float(text).is_some();
        let splits = |(at, _)| is_float(&parts[..at]) && is_float(&parts[at..]);
        return (is_float(parts) || parts.match_indices(['+', '-']).take(3).any(splits))
            .then_some(Number::Complex);
    }
    let Some(integer) = parse_integer(text) else {
        return parse_finite_float(text)
            .filter(|_| text.contains(['.', 'e', 'E', 'p', 'P']))
            .map(Number::Float);
    };
    let is_signed = text.starts_with(['+', '-']);
    match i64::try_from(integer) {
        // Go mistakes the digit in `-0x1e` for an exponent.
        Ok(integer) if is_signed && text.contains(['e', 'E']) => Some(Number::Float(integer as f64)),
        Ok(integer) => Some(Number::Int(integer)),
        Err(_) => u64::try_from(integer).ok().filter(|_| !is_signed).map(Number::Huge),
    }
}

/// `quoted` includes its quotes.
pub fn character(quoted: &[u8]) -> Option<Number> {
    let inner = Str::from(quoted.get(1..quoted.len() - 1)?);
    let inner = inner.to_text();
    let mut rest = inner.chars();
    let code = match unit(&mut rest, '\'')? {
        Unit::Byte(byte) => u32::from(byte),
        Unit::Character(character) => u32::from(character),
    };
    rest.next().is_none().then_some(Number::Int(code.into()))
}

/// `quoted` includes its double quotes or backquotes.
pub fn string(quoted: &[u8]) -> Option<Str> {
    let inner = quoted.get(1..quoted.len() - 1)?;
    if quoted.starts_with(b"`") {
        return Some(inner.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>().into());
    }
    let inner = Str::from(inner);
    if inner.iter().all(|&byte| byte.is_ascii() && byte != b'\\') {
        return Some(inner);
    }
    let inner = inner.to_text();
    let (mut rest, mut bytes) = (inner.chars(), Vec::with_capacity(inner.len()));
    while !rest.as_str().is_empty() {
        match unit(&mut rest, '"')? {
            Unit::Byte(byte) => bytes.push(byte),
            Unit::Character(character) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Some(bytes.into())
}

enum Unit {
    Byte(u8),
    Character(char),
}

/// Takes one character or escape sequence.
fn unit(rest: &mut std::str::Chars<'_>, quote: char) -> Option<Unit> {
    let first = rest.next()?;
    if first != '\\' {
        return Some(Unit::Character(first));
    }
    let escape = rest.next()?;
    let mut digits = |start: u32, count: usize, radix: u32| {
        (0..count).try_fold(start, |value, _| Some(value * radix + rest.next()?.to_digit(radix)?))
    };
    Some(match escape {
        'x' => Unit::Byte(digits(0, 2, 16)?.try_into().ok()?),
        '0'..='7' => Unit::Byte(digits(escape.to_digit(8)?, 2, 8)?.try_into().ok()?),
        'u' => Unit::Character(char::from_u32(digits(0, 4, 16)?)?),
        'U' => Unit::Character(char::from_u32(digits(0, 8, 16)?)?),
        _ if escape == quote || escape == '\\' => Unit::Character(escape),
        _ => Unit::Byte(7 + "abtnvfr".find(escape)? as u8),
    })
}
