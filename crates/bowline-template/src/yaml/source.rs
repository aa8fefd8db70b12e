//! From bytes to the text that the parser reads: decoded, checked, and with one-byte line breaks.

use std::borrow::Cow;
use std::ops::Range;

use bowline_core::{Limit, Limits, text};

use super::error::{Error, Fault, Problem};

/// YAML 1.1 breaks lines at U+2028 and U+2029 too, but keeps them in scalars. They are replaced by
/// control bytes that no accepted text holds, so that every break is one byte long.
const LINE_SEPARATOR: u8 = 1;
const PARAGRAPH_SEPARATOR: u8 = 2;

#[inline(always)]
pub(super) const fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | LINE_SEPARATOR | PARAGRAPH_SEPARATOR)
}

pub(super) fn find_break(bytes: &[u8]) -> Option<usize> {
    memchr::memchr3(b'\n', LINE_SEPARATOR, PARAGRAPH_SEPARATOR, bytes)
}

/// The line breaks in a run of white space, as a scalar holds them.
pub(super) fn breaks(white_space: &str) -> impl Iterator<Item = char> {
    white_space.bytes().filter_map(|byte| match byte {
        b'\n' => Some('\n'),
        LINE_SEPARATOR => Some('\u{2028}'),
        PARAGRAPH_SEPARATOR => Some('\u{2029}'),
        _ => None,
    })
}

/// Whether a YAML text may hold the character unescaped.
pub(super) fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

pub(super) fn prepare<'a>(bytes: &'a [u8], limits: &Limits) -> Result<Cow<'a, str>, Error> {
    limits.check(Limit::YamlBytes, bytes.len()).map_err(|limit| Error::on_line(Problem::Limit(limit), 1))?;
    let text = text::decode(bytes).map_err(|error| Error::on_line(Problem::Encoding, error.line))?;
    if is_ordinary(&text) { Ok(text) } else { normalise(&text).map(Cow::Owned) }
}

/// Whether the text needs no change. Blocks of plain ASCII are passed over without branching.
fn is_ordinary(text: &str) -> bool {
    const BLOCK: usize = 64;
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
    let is_special = |c: char| matches!(c, '\r' | '\u{85}' | '\u{2028}' | '\u{2029}') || !is_allowed(c);
    text.as_bytes().chunks(BLOCK).enumerate().all(|(index, block)| {
        let whole_characters =
            || &text[text.floor_char_boundary(index * BLOCK)..text.ceil_char_boundary((index + 1) * BLOCK)];
        block.iter().fold(true, |all, &byte| all & is_plain(byte)) || !whole_characters().contains(is_special)
    })
}

fn normalise(text: &str) -> Result<String, Error> {
    let mut normal = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        normal.push(match character {
            '\r' if characters.as_str().starts_with('\n') => continue,
            '\r' | '\u{85}' => '\n',
            '\u{2028}' => char::from(LINE_SEPARATOR),
            '\u{2029}' => char::from(PARAGRAPH_SEPARATOR),
            _ if is_allowed(character) => character,
            _ => return Err(Problem::ControlCharacter.at(normal.len()).locate(&normal)),
        });
    }
    Ok(normal)
}

/// Cuts a file at its `---` lines before any parsing, as Helm and kubectl do.
pub(super) fn split(text: &str) -> Result<Vec<Range<usize>>, Fault> {
    let later = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|newline| newline + 1);
    let mut parts = Vec::new();
    let mut start = 0;
    for marker in text.starts_with("---").then_some(0).into_iter().chain(later) {
        let rest = text[marker + 3..].split_inclusive('\n').next().unwrap_or_default();
        if rest.trim_start().starts_with(|first| first != '#') {
            return Err(Problem::Separator.at(marker));
        }
        parts.push(start..marker);
        start = marker + 3 + rest.len();
    }
    parts.push(start..text.len());
    parts.retain(|part| !part.is_empty());
    Ok(parts)
}
