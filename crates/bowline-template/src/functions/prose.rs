//! Shortening and wrapping running text. Like Sprig, these count and cut bytes, not characters.

use super::Param::{Int, String as Text};
use super::{CallResult, Context, Function};
use crate::value::{Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("abbrev", &[Int, Text], |_, args| Ok(abbreviate(args.str(1), 0, args.int(0)).into())),
    Function::new("abbrevboth", &[Int, Int, Text], |_, args| {
        Ok(abbreviate(args.str(2), args.int(0), args.int(1)).into())
    }),
    Function::new("initials", &[Text], |_, args| Ok(initials(args.str(0)).into())),
    Function::new("nospace", &[Text], |_, args| Ok(without_spaces(args.str(0)))),
    Function::new("wrap", &[Int, Text], |cx, args| {
        wrap(cx, args.str(1), args.int(0), b"\n", LongWords::Keep)
    }),
    Function::new("wrapWith", &[Int, Text, Text], |cx, args| {
        let newline = if args.str(1).is_empty() { b"\n" } else { args.str(1).as_bytes() };
        wrap(cx, args.str(2), args.int(0), newline, LongWords::Break)
    }),
];

const ELLIPSIS: &[u8] = b"...";

/// At most `width` bytes that show the text at `offset`, with an ellipsis for each end that is cut off.
fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    let [offset, width] = [offset, width].map(|number| usize::try_from(number).unwrap_or(0));
    let ellipses = if offset > 0 { 2 } else { 1 };
    if text.len() <= width || width <= ellipses * ELLIPSIS.len() {
        return text.to_vec();
    }
    let room = width - ELLIPSIS.len();
    let last_start = text.len() - room;
    match offset.min(last_start) {
        ..=4 => [&text[..room], ELLIPSIS].concat(),
        start if start == last_start => [ELLIPSIS, &text[start..]].concat(),
        start => [ELLIPSIS, &text[start..][..room - ELLIPSIS.len()], ELLIPSIS].concat(),
    }
}

/// Sprig takes each byte for a Latin-1 character here and in `nospace`, and so garbles other text.
fn is_space(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn initials(text: &[u8]) -> String {
    text.split(is_space).filter_map(|word| word.first().copied()).map(char::from).collect()
}

fn without_spaces(text: &Str) -> Value {
    if !text.iter().any(is_space) {
        return text.into();
    }
    text.iter().filter(|byte| !is_space(byte)).map(|&byte| char::from(byte)).collect::<String>().into()
}

#[derive(PartialEq)]
enum LongWords {
    Keep,
    Break,
}

fn wrap(cx: &Context<'_>, mut text: &[u8], width: i64, newline: &[u8], long_words: LongWords) -> CallResult {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let mut wrapped = Vec::new();
    while text.len() > width {
        if let [b' ', rest @ ..] = text {
            text = rest;
            continue;
        }
        let (end, next) = match memchr::memrchr(b' ', &text[..=width]) {
            Some(space) => (space, space + 1),
            None if long_words == LongWords::Break => (width, width),
            None => match memchr::memchr(b' ', text) {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        cx.check_bytes(wrapped.len() + end + newline.len())?;
        wrapped.extend_from_slice(&text[..end]);
        wrapped.extend_from_slice(newline);
        text = &text[next..];
    }
    wrapped.extend_from_slice(text);
    Ok(wrapped.into())
}
