//! Which quotes a string needs.

use super::Dialect;
use crate::yaml::resolve::{Scalar, is_timestamp};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

impl Style {
    pub fn of(text: &str, dialect: Dialect) -> Self {
        let Traits {
            newline,
            other_break,
            tab,
            unprintable,
            space_then_break,
            break_then_space,
            punctuation,
        } = Traits::of(text);
        if unprintable || space_then_break || (tab && !(newline && dialect == Dialect::Pretty)) {
            Self::Double
        } else if newline {
            if text.ends_with(' ') { Self::Double } else { Self::Literal }
        } else if break_then_space || reads_as_another_type(text, dialect) {
            Self::Double
        } else if other_break || punctuation || has_unsafe_end(text) {
            Self::Single
        } else {
            Self::Plain
        }
    }
}

#[derive(Default)]
struct Traits {
    newline: bool,
    /// U+2028 or U+2029.
    other_break: bool,
    tab: bool,
    unprintable: bool,
    space_then_break: bool,
    break_then_space: bool,
    /// A `: ` or ` #`, which would end a plain scalar.
    punctuation: bool,
}

impl Traits {
    fn of(text: &str) -> Self {
        let mut traits = Self::default();
        let mut previous = 'a';
        for character in text.chars() {
            match character {
                '#' => traits.punctuation |= previous == ' ',
                '!'..='~' => {}
                ' ' => {
                    traits.punctuation |= previous == ':';
                    traits.break_then_space |= is_break(previous);
                }
                '\t' => traits.tab = true,
                '\n' | '\u{2028}' | '\u{2029}' => {
                    traits.newline |= character == '\n';
                    traits.other_break |= character != '\n';
                    traits.space_then_break |= previous == ' ';
                }
                _ => traits.unprintable |= !is_printable(character),
            }
            previous = character;
        }
        traits
    }
}

pub(super) fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// What Helm's writers leave unescaped: nothing beyond U+FFFD, so no emoji.
pub(super) fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}') && character != '\u{feff}'
}

/// Whether the text starts or ends in a way that a plain scalar cannot.
fn has_unsafe_end(text: &str) -> bool {
    match text.as_bytes() {
        [.., b' ' | b':'] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => true,
    }
}

fn reads_as_another_type(text: &str, dialect: Dialect) -> bool {
    let is_signed_octal = || {
        let plain = text.replace('_', "");
        plain.strip_prefix("0o").is_some_and(|signed| i64::from_str_radix(signed, 8).is_ok())
    };
    match Scalar::other_than_text(text) {
        Some(scalar) => scalar != Scalar::Merge,
        None if text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-')) => {
            is_timestamp(text) || is_base_60(text) || (dialect == Dialect::Pretty && is_signed_octal())
        }
        None => false,
    }
}

/// Such as `1:30` and `-190:20:30.15`.
fn is_base_60(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'_'));
    let is_below_60 = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, rest)| {
        first.starts_with(|digit: char| digit.is_ascii_digit())
            && is_digits(first)
            && is_digits(fraction)
            && rest.split(':').all(is_below_60)
    })
}
