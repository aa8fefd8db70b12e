//! Positions count characters, not bytes.

use super::{Table, found, position, run, texts};
use crate::budget::Budget;
use crate::value::Value::{Bool, Int, List, String as Text};
use crate::value::{self, Fault, Outcome, Value};

pub const TABLE: Table = &[
    (
        &["<string>.contains(string) -> bool"],
        run!([Text(text), Text(part)] => Ok(Bool(text.contains(&**part)))),
    ),
    (
        &["<string>.startsWith(string) -> bool"],
        run!([Text(text), Text(start)] => Ok(Bool(text.starts_with(&**start)))),
    ),
    (
        &["<string>.endsWith(string) -> bool"],
        run!([Text(text), Text(end)] => Ok(Bool(text.ends_with(&**end)))),
    ),
    (&["<string>.lowerAscii() -> string"], run!([Text(text)] => Ok(Value::text(text.to_ascii_lowercase())))),
    (&["<string>.upperAscii() -> string"], run!([Text(text)] => Ok(Value::text(text.to_ascii_uppercase())))),
    (&["<string>.trim() -> string"], run!([Text(text)] => Ok(Value::text(text.trim())))),
    (
        &["<string>.reverse() -> string"],
        run!([Text(text)] => Ok(Value::text(text.chars().rev().collect::<String>()))),
    ),
    (&["strings.quote(string) -> string"], run!([Text(text)] => Ok(Value::text(quote(text))))),
    (&["<string>.charAt(int) -> string"], run!([Text(text), Int(index)] => char_at(text, *index))),
    (
        &["<string>.substring(int) -> string", "<string>.substring(int, int) -> string"],
        run! {
            [Text(text), Int(start)] => Ok(Value::text(&text[byte_offset(text, *start)?..])),
            [Text(text), Int(start), Int(end)] => substring(text, *start, *end),
        },
    ),
    (
        &["<string>.indexOf(string) -> int", "<string>.indexOf(string, int) -> int"],
        run! {
            [Text(text), Text(part)] => index_of(text, part, 0),
            [Text(text), Text(part), Int(from)] => index_of(text, part, *from),
        },
    ),
    (
        &["<string>.lastIndexOf(string) -> int", "<string>.lastIndexOf(string, int) -> int"],
        run! {
            [Text(text), Text(part)] => Ok(character_index(text, text.rfind(&**part))),
            [Text(text), Text(part), Int(from)] => last_index_of(text, part, *from),
        },
    ),
    (
        &["<string>.replace(string, string) -> string", "<string>.replace(string, string, int) -> string"],
        run! { |budget|
            [Text(text), Text(old), Text(new)] => replace(text, old, new, usize::MAX, budget),
            [Text(text), Text(old), Text(new), Int(most)] => replace(text, old, new, at_most(*most), budget),
        },
    ),
    (
        &["<string>.split(string) -> list(string)", "<string>.split(string, int) -> list(string)"],
        run! { |budget|
            [Text(text), Text(separator)] => split(text, separator, usize::MAX, budget),
            [Text(text), Text(separator), Int(most)] => split(text, separator, at_most(*most), budget),
        },
    ),
    (
        &["<list(string)>.join() -> string", "<list(string)>.join(string) -> string"],
        run! { |budget|
            [List(list)] => join(list, "", budget),
            [List(list), Text(separator)] => join(list, separator, budget),
        },
    ),
];

/// A negative count means all.
pub fn at_most(count: i64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

/// Where a character starts. The end of the text counts as one.
fn byte_offset(text: &str, index: i64) -> Result<usize, Fault> {
    let index = position(index, text.chars().count())?;
    Ok(text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset))
}

/// Where a search starts, which may be past the end.
fn search_offset(text: &str, index: i64) -> Result<usize, Fault> {
    byte_offset(text, index).or_else(|fault| if index < 0 { Err(fault) } else { Ok(text.len()) })
}

fn character_index<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    found(offset.map(|offset| text[..offset].chars().count()))
}

fn char_at<'a>(text: &str, index: i64) -> Outcome<'a> {
    Ok(Value::text(text[byte_offset(text, index)?..].chars().take(1).collect::<String>()))
}

fn substring<'a>(text: &str, start: i64, end: i64) -> Outcome<'a> {
    let part = text.get(byte_offset(text, start)?..byte_offset(text, end)?);
    part.map(Value::text).ok_or(Fault::Invalid("the start is after the end"))
}

fn index_of<'a>(text: &str, part: &str, from: i64) -> Outcome<'a> {
    let start = search_offset(text, from)?;
    Ok(character_index(text, text[start..].find(part).map(|distance| start + distance)))
}

fn last_index_of<'a>(text: &str, part: &str, from: i64) -> Outcome<'a> {
    let start = search_offset(text, from)?;
    let searched = &text[..text.floor_char_boundary(start + part.len())];
    Ok(character_index(text, searched.rfind(part).filter(|_| start < text.len() || part.is_empty())))
}

fn replace<'a>(text: &str, old: &str, new: &str, most: usize, budget: &Budget) -> Outcome<'a> {
    budget.spend_bytes(text.matches(old).take(most).count().saturating_mul(new.len()))?;
    Ok(Value::text(text.replacen(old, new, most)))
}

fn split<'a>(text: &str, separator: &str, most: usize, budget: &Budget) -> Outcome<'a> {
    if !separator.is_empty() {
        return texts(text.splitn(most, separator), budget);
    }
    let characters = text.char_indices().take(most).enumerate().map(|(index, (start, character))| {
        if index + 1 == most { &text[start..] } else { &text[start..start + character.len_utf8()] }
    });
    texts(characters, budget)
}

fn join<'a>(list: &value::List<'a>, separator: &str, budget: &Budget) -> Outcome<'a> {
    let mut parts = Vec::new();
    for item in list.iter(budget) {
        let Text(part) = item? else { return Err(Fault::Invalid("every item must be a string")) };
        budget.spend_bytes(part.len() + separator.len())?;
        parts.push(part);
    }
    Ok(Value::text(parts.join(separator)))
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
            Some(place) => quoted.extend(['\\', br#"abfnrtv\""#[place].into()]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
