//! `${...}` inside a string, by kro's rules.

use std::ops::Range;

use bowline_core::Limits;

use super::{Expr, Kind, Literal, Parse, SyntaxError, parse};
use crate::Located;
use crate::budget::Budget;

const OPEN: &str = "${";
const CLOSE: &str = "}";

/// Where the content of each `${...}` lies. A `${` that is never closed is text.
pub fn find_expressions(text: &str, limits: &Limits) -> Parse<Vec<Range<usize>>> {
    let budget = Budget::new(limits);
    let mut found = Vec::new();
    let mut position = 0;
    while let Some(distance) = text[position..].find(OPEN) {
        position += distance + OPEN.len();
        if let Some(end) = closing_brace(text.as_bytes(), position)? {
            found.push(position..end);
            position = end;
        } else {
            // Each such `${` sends the search through all the rest again.
            budget.spend_bytes(text.len() - position).map_err(|limit| Located::new(position, limit))?;
        }
    }
    Ok(found)
}

/// Only double quotes hide a brace: kro's scanner does not know single ones.
fn closing_brace(text: &[u8], start: usize) -> Parse<Option<usize>> {
    let mut open_braces = 1_usize;
    let mut quoted = false;
    let mut position = start;
    while position < text.len() {
        match (quoted, &text[position..]) {
            (true, [b'\\', ..]) => position += 1,
            (_, [b'"', ..]) => quoted = !quoted,
            (false, [b'{', ..]) => open_braces += 1,
            (false, [b'}', ..]) if open_braces == 1 => return Ok(Some(position)),
            (false, [b'}', ..]) => open_braces -= 1,
            (false, [b'$', b'{', ..]) if text[position - 1] != b'"' => {
                return Err(Located::new(position, SyntaxError::Nested));
            }
            _ => {}
        }
        position += 1;
    }
    Ok(None)
}

pub fn parse_embedded(text: &str, expressions: &[Range<usize>], limits: &Limits) -> Parse<Expr> {
    if let [only] = expressions
        && only.len() + OPEN.len() + CLOSE.len() == text.len()
    {
        return parse(text, only.clone(), limits);
    }
    let plain = |span: Range<usize>| {
        let literal = Kind::Literal(Literal::String(text[span.clone()].into()));
        Expr::new(literal, span.clone(), span.start)
    };
    let mut pieces = Vec::new();
    let mut position = 0;
    for expression in expressions {
        pieces.push(plain(position..expression.start - OPEN.len()));
        pieces.push(parse(text, expression.clone(), limits)?);
        position = expression.end + CLOSE.len();
    }
    pieces.push(plain(position..text.len()));
    Ok(Expr::new(Kind::Template(pieces), 0..text.len(), 0))
}
