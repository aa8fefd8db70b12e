//! Go's view of bytes as characters, and its quoted forms of them.

use std::io::Write;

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
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && *byte != quote && *byte != b'\\';
    let (plain, rest) = text.split_at(text.iter().take_while(|byte| is_plain(byte)).count());
    out.reserve(text.len() + 2);
    out.push(quote);
    out.extend_from_slice(plain);
    for rune in runes(rest) {
        // Writing to a vector cannot fail.
        let _ = match rune {
            Ok(c) if c == char::from(quote) || c == '\\' => write!(out, "\\{c}"),
            Ok(c) if is_print(c) && (c.is_ascii() || !ascii_only) => {
                out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes())
            }
            Ok(c @ '\x07'..='\r') => out.write_all(&[b'\\', b"abtnvfr"[c as usize - 7]]),
            Ok(c @ '\0'..='\x7f') => write!(out, "\\x{:02x}", u32::from(c)),
            Ok(c @ '\0'..='\u{ffff}') => write!(out, "\\u{:04x}", u32::from(c)),
            Ok(c) => write!(out, "\\U{:08x}", u32::from(c)),
            Err(byte) => write!(out, "\\x{byte:02x}"),
        };
    }
    out.push(quote);
}

/// Whether the text can stand unchanged between backquotes on one line.
pub(super) fn fits_backquotes(text: &[u8]) -> bool {
    runes(text)
        .all(|rune| rune.is_ok_and(|c| c == '\t' || !(c.is_ascii_control() || c == '`' || c == '\u{feff}')))
}
