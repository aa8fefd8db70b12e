//! Characters as Go's `strings` and `unicode` packages see them.

use memchr::memmem;
use unicode_general_category::{GeneralCategory, get_general_category};

const INVALID: (char, usize) = (char::REPLACEMENT_CHARACTER, 1);

/// The character, with its width, that `window` finds at some width. A stray byte counts as U+FFFD.
fn decode<'a>(window: impl Fn(usize) -> Option<&'a [u8]>) -> Option<(char, usize)> {
    let decode = |width| Some((str::from_utf8(window(width)?).ok()?.chars().next()?, width));
    window(1).map(|_| (1..=4).find_map(decode).unwrap_or(INVALID))
}

fn first(text: &[u8]) -> Option<(char, usize)> {
    decode(|width| text.get(..width))
}

fn last(text: &[u8]) -> Option<(char, usize)> {
    decode(|width| text.get(text.len().checked_sub(width)?..))
}

pub fn trim(mut text: &[u8], is_trimmed: impl Fn(char) -> bool) -> &[u8] {
    while let Some((_, width)) = first(text).filter(|&(c, _)| is_trimmed(c)) {
        text = &text[width..];
    }
    while let Some((_, width)) = last(text).filter(|&(c, _)| is_trimmed(c)) {
        text = &text[..text.len() - width];
    }
    text
}

/// Cuts `text` at each `separator` into at most `most` pieces. An empty separator cuts between characters.
pub fn split<'a>(text: &'a [u8], separator: &[u8], most: usize) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text).filter(|text| !(text.is_empty() && separator.is_empty()));
    (1..=most).map_while(move |number| {
        let text = rest.take()?;
        let cut = match separator {
            _ if number == most => None,
            [] => first(text).map(|(_, width)| width).filter(|&width| width < text.len()),
            [byte] => memchr::memchr(*byte, text),
            _ => memmem::find(text, separator),
        };
        rest = cut.map(|cut| &text[cut + separator.len()..]);
        Some(&text[..cut.unwrap_or(text.len())])
    })
}

/// Go maps one character to one. Where Rust gives several, as for `ß`, the simple mapping applies.
pub fn to_upper(c: char) -> char {
    let moved = |distance| char::from_u32(u32::from(c) + distance).unwrap_or(c);
    let mut upper = c.to_uppercase();
    match c {
        _ if upper.len() == 1 => upper.next().unwrap_or(c),
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => moved(8),
        'ᾳ' | 'ῃ' | 'ῳ' => moved(9),
        _ => c,
    }
}

pub fn to_lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// The form that starts a word, which differs from upper case for digraphs and for Georgian.
pub fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        'ა'..='ჿ' => c,
        _ => to_upper(c),
    }
}

/// The general categories that Sprig tells apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Upper,
    Lower,
    Title,
    Caseless,
    Number,
    Punctuation,
    Other,
}

pub fn category(c: char) -> Category {
    use GeneralCategory::*;
    match get_general_category(c) {
        UppercaseLetter => Category::Upper,
        LowercaseLetter => Category::Lower,
        TitlecaseLetter => Category::Title,
        ModifierLetter | OtherLetter => Category::Caseless,
        DecimalNumber | LetterNumber | OtherNumber => Category::Number,
        ConnectorPunctuation | DashPunctuation | OpenPunctuation | ClosePunctuation | InitialPunctuation
        | FinalPunctuation | OtherPunctuation => Category::Punctuation,
        _ => Category::Other,
    }
}
