//! Go's view of bytes as characters, and its quoted forms of them.

use unicode_general_category::{GeneralCategory as Category, get_general_category};

/// The characters of a Go string. A byte that is not part of valid UTF-8 comes as an error.
pub fn runes(text: &[u8]) -> impl Iterator<Item = Result<char, u8>> {
    text.utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err)))
}

/// `unicode.IsPrint`: a letter, mark, number, punctuation, symbol or the ASCII space.
pub fn is_print(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    !matches!(
        get_general_category(character),
        Category::Control
            | Category::Format
            | Category::PrivateUse
            | Category::Unassigned
            | Category::SpaceSeparator
            | Category::LineSeparator
            | Category::ParagraphSeparator
    )
}

/// Appends the text as `%q` prints it.
pub fn write_quoted(out: &mut Vec<u8>, text: &[u8]) {
    write_between(out, text, b'"', false);
}

pub(super) fn write_between(out: &mut Vec<u8>, text: &[u8], quote: u8, ascii_only: bool) {
    out.reserve(text.len() + 2);
    out.push(quote);
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            match (character, character as u8) {
                (' '..='~', byte) if byte == quote || byte == b'\\' => out.extend_from_slice(&[b'\\', byte]),
                (' '..='~', byte) => out.push(byte),
                ('\x07'..='\r', byte) => out.extend_from_slice(&[b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
                ('\0'..='\x7f', byte) => write_escape(out, b'x', &[byte]),
                _ if !ascii_only && is_print(character) => {
                    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                ('\0'..='\u{ffff}', _) => write_escape(out, b'u', &(character as u16).to_be_bytes()),
                _ => write_escape(out, b'U', &u32::from(character).to_be_bytes()),
            }
        }
        chunk.invalid().iter().for_each(|&byte| write_escape(out, b'x', &[byte]));
    }
    out.push(quote);
}

fn write_escape(out: &mut Vec<u8>, letter: u8, code: &[u8]) {
    out.extend_from_slice(&[b'\\', letter]);
    code.iter().for_each(|&byte| out.extend_from_slice(&hex_digits(byte)));
}

pub(super) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

/// Whether the text can stand unchanged between backquotes on one line.
pub(super) fn fits_backquotes(text: &[u8]) -> bool {
    runes(text)
        .all(|rune| rune.is_ok_and(|c| c == '\t' || !(c.is_ascii_control() || c == '`' || c == '\u{feff}')))
}
