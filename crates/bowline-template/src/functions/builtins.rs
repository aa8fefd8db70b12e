//! Go's functions for indexing, printing and escaping.

use std::io::Write;

use super::Param::{Any, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::format::{is_print, runes, sprintf, write_value};
use crate::value::Value;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("len", &[Any], length),
    Function::variadic("index", &[Any], Any, index),
    Function::variadic("call", &[Any], Any, |_, args| Err(CallError::expected("a function", &args[0]))),
    Function::variadic("print", &[], Any, |cx, args| Ok(print(cx, &args, false)?.into())),
    Function::variadic("println", &[], Any, |cx, args| {
        Ok([&print(cx, &args, true)?[..], b"\n"].concat().into())
    }),
    Function::variadic("printf", &[Text], Any, |cx, args| {
        Ok(sprintf(args.str(0), &args[1..], cx.limits())?.into())
    }),
    Function::variadic("html", &[], Any, |cx, args| escape(cx, args, html)),
    Function::variadic("js", &[], Any, |cx, args| escape(cx, args, javascript)),
    Function::variadic("urlquery", &[], Any, |cx, args| escape(cx, args, url_query)),
];

fn length(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let length = match &*args[0].underlying() {
        Value::String(text) | Value::Bytes(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        _ => return Err(CallError::expected("a string, list or map", &args[0])),
    };
    Ok(Value::Int(length as i64))
}

fn index(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    if args[0].is_nil() {
        return Err(CallError::expected("a string, list or map", &args[0]));
    }
    args[1..].iter().try_fold(args[0].clone(), |container, key| match &*container.underlying() {
        Value::Map(map) => {
            let key = key.as_str().ok_or_else(|| CallError::expected("a string as the key", key))?;
            Ok(map.get(key).unwrap_or_else(|| map.go_type().zero()))
        }
        Value::List(list) => item(list, key).cloned(),
        Value::String(text) | Value::Bytes(text) => item(text, key).copied().map(Value::Uint8),
        _ => Err(CallError::expected("a string, list or map", &container)),
    })
}

fn item<'a, T>(items: &'a [T], index: &Value) -> CallResult<&'a T> {
    let index = index.as_integer().ok_or_else(|| CallError::expected("an integer as the index", index))?;
    let item = usize::try_from(index).ok().and_then(|index| items.get(index));
    item.ok_or_else(|| {
        CallError::new(format!("index {index} is out of range for a length of {}", items.len()))
    })
}

/// `print` puts a space only between two operands of which neither is a string.
fn print(cx: &Context<'_>, operands: &[Value], always_spaced: bool) -> CallResult<Vec<u8>> {
    let is_string = |operand: &Value| operand.as_str().is_some();
    let mut text = Vec::new();
    for (index, operand) in operands.iter().enumerate() {
        if index > 0 && (always_spaced || !(is_string(operand) || is_string(&operands[index - 1]))) {
            text.push(b' ');
        }
        write_value(&mut text, operand, cx.limits())?;
        cx.check_bytes(text.len())?;
    }
    Ok(text)
}

type Escaper = fn(&mut Vec<u8>, Result<char, u8>) -> std::io::Result<()>;

fn escape(cx: &mut Context<'_>, args: Args<'_>, write: Escaper) -> CallResult {
    let shown = |operand: &Value| if operand.is_nil() { "<no value>".into() } else { operand.clone() };
    let text = print(cx, &args.iter().map(shown).collect::<Vec<_>>(), false)?;
    let mut escaped = Vec::with_capacity(text.len());
    for rune in runes(&text) {
        write(&mut escaped, rune).map_err(CallError::new)?;
        cx.check_bytes(escaped.len())?;
    }
    Ok(escaped.into())
}

fn verbatim(out: &mut Vec<u8>, rune: Result<char, u8>) -> std::io::Result<()> {
    match rune {
        Ok(character) => out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
        Err(byte) => out.write_all(&[byte]),
    }
}

fn html(out: &mut Vec<u8>, rune: Result<char, u8>) -> std::io::Result<()> {
    match rune {
        Ok('"') => out.write_all(b"&#34;"),
        Ok('\'') => out.write_all(b"&#39;"),
        Ok('&') => out.write_all(b"&amp;"),
        Ok('<') => out.write_all(b"&lt;"),
        Ok('>') => out.write_all(b"&gt;"),
        Ok('\0') => verbatim(out, Ok(char::REPLACEMENT_CHARACTER)),
        _ => verbatim(out, rune),
    }
}

fn javascript(out: &mut Vec<u8>, rune: Result<char, u8>) -> std::io::Result<()> {
    match rune {
        Ok(c @ ('\\' | '\'' | '"')) => write!(out, "\\{c}"),
        Ok(c) if "<>&=".contains(c) || !(is_print(c) || c == '\x7f') => {
            write!(out, "\\u{:04X}", u32::from(c))
        }
        _ => verbatim(out, rune),
    }
}

fn url_query(out: &mut Vec<u8>, rune: Result<char, u8>) -> std::io::Result<()> {
    match rune {
        Ok(' ') => out.write_all(b"+"),
        Ok(c) if c.is_ascii_alphanumeric() || "-_.~".contains(c) => verbatim(out, rune),
        Ok(c) => c.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| write!(out, "%{byte:02X}")),
        Err(byte) => write!(out, "%{byte:02X}"),
    }
}
