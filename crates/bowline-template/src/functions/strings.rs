//! Cutting, joining and quoting strings. Positions and lengths count bytes.

use bowline_core::LimitExceeded;
use memchr::memmem;

use super::Param::{Any, Int, String as Text};
use super::{Args, CallError, CallResult, Context, Function, runes};
use crate::format;
use crate::value::{List, Map, MapType, Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    Function::new("toString", &[Any], |cx, args| Ok(cx.to_string(&args[0])?.into())),
    Function::new("toStrings", &[Any], to_strings),
    Function::new("contains", &[Text, Text], |_, args| {
        Ok(memmem::find(args.str(1), args.str(0)).is_some().into())
    }),
    Function::new("hasPrefix", &[Text, Text], |_, args| Ok(args.str(1).starts_with(args.str(0)).into())),
    Function::new("hasSuffix", &[Text, Text], |_, args| Ok(args.str(1).ends_with(args.str(0)).into())),
    Function::new("trim", &[Text], |_, args| {
        Ok(cut(args.str(0), |text| Some(runes::trim(text, char::is_whitespace))))
    }),
    Function::new("trimAll", &[Text, Text], trim_all),
    Function::new("trimall", &[Text, Text], trim_all),
    Function::new("trimPrefix", &[Text, Text], |_, args| {
        Ok(cut(args.str(1), |text| text.strip_prefix(&**args.str(0))))
    }),
    Function::new("trimSuffix", &[Text, Text], |_, args| {
        Ok(cut(args.str(1), |text| text.strip_suffix(&**args.str(0))))
    }),
    Function::new("trunc", &[Int, Text], truncate),
    Function::new("substr", &[Int, Int, Text], substring),
    Function::new("repeat", &[Int, Text], repeat),
    Function::new("replace", &[Text, Text, Text], replace),
    Function::new("indent", &[Int, Text], |cx, args| indent(cx, b"", args)),
    Function::new("nindent", &[Int, Text], |cx, args| indent(cx, b"\n", args)),
    Function::variadic("quote", &[], Any, quote),
    Function::variadic("squote", &[], Any, |cx, args| print_each(cx, b"'", args)),
    Function::variadic("cat", &[], Any, |cx, args| print_each(cx, b"", args)),
    Function::new("plural", &[Text, Text, Int], |_, args| Ok(args[usize::from(args.int(2) != 1)].clone())),
    Function::new("splitList", &[Text, Text], |cx, args| {
        string_list(cx, runes::split(args.str(1), args.str(0), usize::MAX))
    }),
    Function::new("split", &[Text, Text], |cx, args| split_to_map(cx, args.str(1), args.str(0), usize::MAX)),
    Function::new("splitn", &[Text, Int, Text], |cx, args| {
        split_to_map(cx, args.str(2), args.str(0), at_most(args.int(1)))
    }),
];

/// Go's convention for a greatest number of results: a negative one means all.
pub fn at_most(count: i64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

/// A `[]string`, refused as soon as it grows too long.
pub fn string_list<'a>(cx: &Context<'_>, pieces: impl Iterator<Item = &'a [u8]>) -> CallResult {
    let counted = pieces.enumerate().map(|(index, piece)| cx.check_items(index + 1).map(|()| piece));
    Ok(List::strings(counted.collect::<Result<Vec<_>, _>>()?).into())
}

/// The part of `text` that `select` picks. The string is shared, not copied, if that is all of it or `None`.
fn cut<'a>(text: &'a Str, select: impl FnOnce(&'a [u8]) -> Option<&'a [u8]>) -> Value {
    select(text).filter(|part| part.len() < text.len()).map_or_else(|| text.into(), Value::from)
}

fn to_strings(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = args[0].to_list().unwrap_or_else(|| args.to_vec().into());
    let strings = items.iter().filter(|item| !item.is_nil()).map(|item| {
        cx.check_memory(0)?;
        cx.to_string(item)
    });
    Ok(List::strings(strings.collect::<Result<Vec<_>, _>>()?).into())
}

fn trim_all(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let unwanted = args.str(0).to_text();
    Ok(cut(args.str(1), |text| Some(runes::trim(text, |c| unwanted.contains(c)))))
}

fn truncate(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let length = usize::try_from(args.int(0).unsigned_abs()).unwrap_or(usize::MAX);
    Ok(cut(args.str(1), |text| {
        if args.int(0) < 0 { text.get(text.len().saturating_sub(length)..) } else { text.get(..length) }
    }))
}

fn substring(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (start, end, text) = (args.int(0), args.int(1), args.str(2));
    // An end that is out of range stands for the length, but only after a start that is not negative.
    let part = match usize::try_from(start) {
        Ok(start) => text.get(start..at_most(end).min(text.len())),
        Err(_) => text.get(..at_most(end)),
    };
    let length = text.len();
    part.map(Value::from).ok_or_else(|| {
        CallError::new(format!("slice bounds out of range [{start}:{end}] with length {length}"))
    })
}

fn repeat_count(count: i64) -> CallResult<usize> {
    usize::try_from(count).map_err(|_| CallError::new(format!("negative repeat count {count}")))
}

fn repeat(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (count, text) = (repeat_count(args.int(0))?, args.str(1));
    cx.check_memory(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count).into())
}

fn replace(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (old, new, text) = (args.str(0), args.str(1), args.str(2));
    // The empty string is also found before the first character and after the last.
    let edge = || old.is_empty().then_some(&b""[..]).into_iter();
    let pieces = || edge().chain(runes::split(text, old, usize::MAX)).chain(edge());
    let found = pieces().count() - 1;
    if found == 0 {
        return Ok(text.into());
    }
    let length = found.saturating_mul(new.len()).saturating_add(text.len() - found * old.len());
    cx.check_memory(length)?;
    let mut result = Vec::with_capacity(length);
    for (index, piece) in pieces().enumerate() {
        if index > 0 {
            result.extend_from_slice(new);
        }
        result.extend_from_slice(piece);
    }
    Ok(result.into())
}

fn indent(cx: &Context<'_>, lead: &[u8], args: Args<'_>) -> CallResult {
    let (width, text) = (repeat_count(args.int(0))?, args.str(1));
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = lines.saturating_mul(width).saturating_add(lead.len() + text.len());
    cx.check_memory(length)?;
    let mut result = Vec::with_capacity(length);
    result.extend_from_slice(lead);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
        result.resize(result.len() + width, b' ');
        result.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(result.into())
}

/// Writes the arguments that are not nil, with a space between them.
fn spaced(
    cx: &Context<'_>,
    args: Args<'_>,
    write: impl Fn(&mut Vec<u8>, &Value) -> Result<(), LimitExceeded>,
) -> CallResult {
    let mut result = Vec::new();
    for (index, value) in args.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            result.push(b' ');
        }
        write(&mut result, value)?;
        cx.check_bytes(result.len())?;
    }
    Ok(result.into())
}

fn quote(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    spaced(cx, args, |out, value| {
        let text = cx.to_string(value)?;
        let longest_escape = |byte: &u8| if matches!(byte, b' '..=b'~') { 1 } else { r"\xff".len() };
        cx.check_bytes(text.iter().map(longest_escape).sum())?;
        format::write_quoted(out, &text);
        Ok(())
    })
}

fn print_each(cx: &Context<'_>, mark: &[u8], args: Args<'_>) -> CallResult {
    spaced(cx, args, |out, value| {
        out.extend_from_slice(mark);
        format::write_value(out, value, cx.limits())?;
        out.extend_from_slice(mark);
        Ok(())
    })
}

/// The pieces under the keys `_0`, `_1` and so on.
fn split_to_map(cx: &Context<'_>, text: &[u8], separator: &[u8], most: usize) -> CallResult {
    cx.check_items(runes::split(text, separator, most).count())?;
    let entries =
        runes::split(text, separator, most).enumerate().map(|(index, piece)| (format!("_{index}"), piece));
    Ok(entries.collect::<Map>().with_type(MapType::Strings).into())
}
