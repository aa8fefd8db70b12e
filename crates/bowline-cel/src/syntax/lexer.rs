use std::ops::Range;

use super::{Literal, Parse, SyntaxError, quoted};
use crate::Located;

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",", "(", ")",
    "[", "]", "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    /// The name of a field in backticks.
    Quoted(&'a str),
    Symbol(&'static str),
    /// Without a sign, which decides whether it is in range.
    Integer(u64),
    Literal(Literal),
    End,
}

pub struct Lexer<'a> {
    /// The source up to the end of the expression.
    text: &'a str,
    position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, span: Range<usize>) -> Self {
        Self { text: &source[..span.end], position: span.start }
    }

    pub fn next(&mut self) -> Parse<(Token<'a>, Range<usize>)> {
        self.skip_blanks();
        let start = self.position;
        let (token, length) = token(&self.text[start..])
            .map_err(|Located { offset, error }| Located { offset: start + offset, error })?;
        self.position += length;
        Ok((token, start..self.position))
    }

    fn skip_blanks(&mut self) {
        let mut rest = self.text[self.position..].trim_ascii_start();
        while rest.starts_with("//") {
            rest = rest.trim_start_matches(|c| c != '\n').trim_ascii_start();
        }
        self.position = self.text.len() - rest.len();
    }
}

/// The token at the start of `text`, and its length.
fn token(text: &str) -> Parse<(Token<'_>, usize)> {
    let Some(first) = text.chars().next() else { return Ok((Token::End, 0)) };
    if let Some(literal) = quoted::read(text) {
        return literal.map(|(literal, length)| (Token::Literal(literal), length));
    }
    if matches!(text.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
        return number(text).ok_or(Located::new(0, SyntaxError::Number));
    }
    if first.is_ascii_alphabetic() || first == '_' {
        let word = leading(text, |c| c.is_ascii_alphanumeric() || c == '_');
        let token = match word {
            "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
            "null" => Token::Literal(Literal::Null),
            "in" => Token::Symbol("in"),
            _ => Token::Name(word),
        };
        return Ok((token, word.len()));
    }
    if let Some(rest) = text.strip_prefix('`') {
        let name = leading(rest, |c| c.is_ascii_alphanumeric() || "_.-/ ".contains(c));
        if !name.is_empty() && rest[name.len()..].starts_with('`') {
            return Ok((Token::Quoted(name), name.len() + 2));
        }
    }
    let symbol = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol));
    symbol.map(|it| (Token::Symbol(it), it.len())).ok_or(Located::new(0, SyntaxError::Character(first)))
}

fn leading(text: &str, accept: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !accept(c)).unwrap_or(text.len())]
}

fn number(text: &str) -> Option<(Token<'_>, usize)> {
    let hex = text.strip_prefix("0x").map_or("", |rest| leading(rest, |c| c.is_ascii_hexdigit()));
    let (value, length) = if hex.is_empty() {
        let digits = leading(text, |c| c.is_ascii_digit());
        let length = double_length(text, digits.len());
        if length > digits.len() {
            let value = text[..length].parse().ok().filter(|value: &f64| value.is_finite())?;
            return Some((Token::Literal(Literal::Double(value)), length));
        }
        (digits.parse().ok()?, length)
    } else {
        (u64::from_str_radix(hex, 16).ok()?, "0x".len() + hex.len())
    };
    Some(if text[length..].starts_with(['u', 'U']) {
        (Token::Literal(Literal::Uint(value)), length + 1)
    } else {
        (Token::Integer(value), length)
    })
}

/// Extends the whole part of a number by a fraction and an exponent, where they have digits.
fn double_length(text: &str, whole: usize) -> usize {
    let extend = |length: usize, markers: &[&str]| {
        let after = |marker: &&str| {
            let digits = leading(text[length..].strip_prefix(marker)?, |c| c.is_ascii_digit());
            (!digits.is_empty()).then_some(length + marker.len() + digits.len())
        };
        markers.iter().find_map(after).unwrap_or(length)
    };
    extend(extend(whole, &["."]), &["e", "E", "e+", "E+", "e-", "E-"])
}
