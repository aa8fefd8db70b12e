//! The text of one field: `TYPE | key=value key=value`.

use super::error::Error;

const MAX_WRAPPERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wrapper {
    List,
    Map,
}

/// `[]map[string]Port` is `Port` in two wrappers, outermost first.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct TypeName<'a> {
    pub wrappers: Vec<Wrapper>,
    pub base: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Marker<'a> {
    pub key: &'a str,
    pub value: String,
    /// Where it starts in the field's text.
    pub offset: usize,
}

pub(super) fn parse_type(field: &str) -> Result<TypeName<'_>, Error> {
    let mut base = field.split_once('|').map_or(field, |(name, _)| name).trim();
    let mut wrappers = Vec::new();
    while let Some((wrapper, rest)) = unwrap(base) {
        if wrappers.len() == MAX_WRAPPERS {
            return Err(Error::TooDeep(MAX_WRAPPERS));
        }
        wrappers.push(wrapper);
        base = rest.trim_start();
    }
    match base {
        "" => Err(Error::NoType),
        _ if base.starts_with("map[") => Err(Error::MapKey),
        _ => Ok(TypeName { wrappers, base }),
    }
}

fn unwrap(name: &str) -> Option<(Wrapper, &str)> {
    let list = name.strip_prefix("[]").map(|rest| (Wrapper::List, rest));
    list.or_else(|| Some((Wrapper::Map, name.strip_prefix("map[string]")?)))
}

/// An error comes with its offset in the field's text.
pub(super) fn parse_markers(field: &str) -> Result<Vec<Marker<'_>>, (usize, Error)> {
    let Some((_, mut rest)) = field.split_once('|') else { return Ok(Vec::new()) };
    if rest.trim().is_empty() {
        return Err((field.len() - rest.len() - 1, Error::NoMarkers));
    }
    let mut markers = Vec::new();
    loop {
        rest = rest.trim_start();
        let offset = field.len() - rest.len();
        if rest.is_empty() {
            return Ok(markers);
        }
        let (key, after_key) =
            rest.split_at(rest.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(rest.len()));
        let Some(after_sign) = after_key.trim_start().strip_prefix('=') else {
            return Err((offset, Error::BareWord(key.to_owned())));
        };
        let (value, after_value) =
            after_sign.split_at(value_length(after_sign).map_err(|error| (offset, error))?);
        markers.push(Marker { key, value: unquote(value), offset });
        rest = after_value;
    }
}

/// A value ends at white space that is outside quotes and brackets.
fn value_length(text: &str) -> Result<usize, Error> {
    let (mut quoted, mut open) = (false, 0_usize);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '"' => quoted = !quoted,
            '\\' if quoted => drop(letters.next()),
            _ if quoted => {}
            '[' | '{' => open += 1,
            ']' | '}' => open = open.checked_sub(1).ok_or(Error::Unbalanced("bracket"))?,
            _ if open == 0 && letter.is_whitespace() => return Ok(at),
            _ => {}
        }
    }
    match (quoted, open) {
        (true, _) => Err(Error::Unbalanced("quote")),
        (_, 1..) => Err(Error::Unbalanced("bracket")),
        _ => Ok(text.len()),
    }
}

fn unquote(value: &str) -> String {
    let Some(inner) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return value.to_owned();
    };
    let mut text = String::with_capacity(inner.len());
    let mut letters = inner.chars().peekable();
    while let Some(letter) = letters.next() {
        text.push(letters.next_if(|next| letter == '\\' && matches!(next, '"' | '\\')).unwrap_or(letter));
    }
    text
}
