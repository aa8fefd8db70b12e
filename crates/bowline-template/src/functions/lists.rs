//! Sprig's list functions. Each `must` form differs from the plain one only in how Go reports its error.

use foldhash::HashSet;

use super::Param::{Any, Int, String as Text};
use super::cast::to_integer;
use super::comparison::deep_equal;
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::{List, ListType, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, |_, args| Ok(args.to_vec().into())),
    Function::variadic("tuple", &[], Any, |_, args| Ok(args.to_vec().into())),
    Function::new("append", &[Any, Any], append),
    Function::new("mustAppend", &[Any, Any], append),
    Function::new("push", &[Any, Any], append),
    Function::new("mustPush", &[Any, Any], append),
    Function::new("prepend", &[Any, Any], prepend),
    Function::new("mustPrepend", &[Any, Any], prepend),
    Function::variadic("concat", &[], Any, concat),
    Function::new("first", &[Any], first),
    Function::new("mustFirst", &[Any], first),
    Function::new("last", &[Any], last),
    Function::new("mustLast", &[Any], last),
    Function::new("rest", &[Any], rest),
    Function::new("mustRest", &[Any], rest),
    Function::new("initial", &[Any], initial),
    Function::new("mustInitial", &[Any], initial),
    Function::new("reverse", &[Any], reverse),
    Function::new("mustReverse", &[Any], reverse),
    Function::new("compact", &[Any], compact),
    Function::new("mustCompact", &[Any], compact),
    Function::new("uniq", &[Any], unique),
    Function::new("mustUniq", &[Any], unique),
    Function::variadic("without", &[Any], Any, without),
    Function::variadic("mustWithout", &[Any], Any, without),
    Function::new("has", &[Any, Any], has),
    Function::new("mustHas", &[Any, Any], has),
    Function::variadic("slice", &[Any], Any, slice),
    Function::variadic("mustSlice", &[Any], Any, slice),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("mustChunk", &[Int, Any], chunk),
    Function::new("sortAlpha", &[Any], sort_alpha),
    Function::new("join", &[Text, Any], join),
];

fn list(cx: &mut Context<'_>, value: &Value) -> CallResult<List> {
    if let Value::Bytes(bytes) = value {
        cx.check_items(bytes.len())?;
        cx.spend_on_items(bytes.len())?;
    }
    value.to_list().ok_or_else(|| CallError::expected("a list", value))
}

fn joined(cx: &Context<'_>, parts: &[&[Value]]) -> CallResult {
    cx.check_items(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat().into())
}

fn append(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = list(cx, &args[0])?;
    joined(cx, &[&items, &args[1..]])
}

fn prepend(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = list(cx, &args[0])?;
    joined(cx, &[&args[1..], &items])
}

fn concat(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let mut items = Vec::new();
    for value in args.iter() {
        let more = list(cx, value)?;
        cx.check_items(items.len() + more.len())?;
        items.extend_from_slice(&more);
    }
    Ok(if items.is_empty() { List::nil(ListType::Any).into() } else { items.into() })
}

fn first(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Ok(list(cx, &args[0])?.first().cloned().unwrap_or_default())
}

fn last(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Ok(list(cx, &args[0])?.last().cloned().unwrap_or_default())
}

fn rest(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Ok(remainder(list(cx, &args[0])?.split_first()))
}

fn initial(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Ok(remainder(list(cx, &args[0])?.split_last()))
}

fn remainder(split: Option<(&Value, &[Value])>) -> Value {
    split.map_or_else(|| List::nil(ListType::Any).into(), |(_, others)| others.to_vec().into())
}

fn reverse(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Ok(list(cx, &args[0])?.iter().rev().cloned().collect::<List>().into())
}

fn compact(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = list(cx, &args[0])?;
    cx.spend_on_items(items.len())?;
    Ok(items.iter().filter(|item| item.is_true()).cloned().collect::<List>().into())
}

fn contains<'a>(
    cx: &mut Context<'_>,
    items: impl IntoIterator<Item = &'a Value>,
    wanted: &Value,
) -> CallResult<bool> {
    for item in items {
        if deep_equal(cx, item, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = list(cx, &args[0])?;
    // Strings, the usual items, are hashed; any other is compared with each of the others that were kept.
    let (mut strings, mut others, mut kept) = (HashSet::default(), Vec::new(), Vec::new());
    for item in items.iter() {
        if let Value::String(text) = item {
            cx.spend_on_bytes(text.len() + size_of::<Value>())?;
            kept.extend(strings.insert(text).then(|| item.clone()));
        } else if !contains(cx, others.iter().copied(), item)? {
            others.push(item);
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn without(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let mut kept = Vec::new();
    for item in list(cx, &args[0])?.iter() {
        if !contains(cx, &args[1..], item)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn has(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    if args[1].is_nil() {
        return Ok(false.into());
    }
    let items = list(cx, &args[1])?;
    Ok(contains(cx, items.iter(), &args[0])?.into())
}

fn slice(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let items = list(cx, &args[0])?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let (start, end) =
        (args.get(1).map_or(0, to_integer), args.get(2).map_or(items.len() as i64, to_integer));
    let range = usize::try_from(start).ok().zip(usize::try_from(end).ok()).map(|(start, end)| start..end);
    let part = range.and_then(|range| match &args[0] {
        Value::Bytes(bytes) => Some(Value::Bytes(bytes.get(range)?.into())),
        _ => Some(List::new(items.go_type(), items.get(range)?.to_vec()).into()),
    });
    part.ok_or_else(|| {
        CallError::new(format!("{start} to {end} is out of range for a length of {}", items.len()))
    })
}

fn chunk(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (size, items) = (args.int(0), list(cx, &args[1])?);
    let chunks = match usize::try_from(size) {
        Ok(size @ 1..) => {
            cx.check_memory(items.len().div_ceil(size) * 4 * size_of::<Value>())?;
            items.chunks(size).map(|chunk| chunk.to_vec().into()).collect()
        }
        // In these two cases Sprig's arithmetic happens not to trip over a negative size.
        Err(_) if items.len() == 1 && size < -1 => vec![items.to_vec().into()],
        Err(_) if (2..=size.unsigned_abs() + 1).contains(&(items.len() as u64)) => Vec::new(),
        _ => return Err(CallError::new("the size of a chunk must be at least 1")),
    };
    Ok(List::new(ListType::Other("[][]interface {}"), chunks).into())
}

/// The items that are not nil, as strings. What is not a list counts as a list of one.
fn strings(cx: &mut Context<'_>, value: &Value) -> CallResult<Vec<Str>> {
    let items = if value.kind_name() == "slice" { list(cx, value)? } else { vec![value.clone()].into() };
    let convert = |item| {
        let text = cx.to_string(item)?;
        cx.spend_on_bytes(text.len() / 4 + 2 * size_of::<Value>())?;
        cx.check_memory(0)?;
        Ok(text)
    };
    items.iter().filter(|item| !item.is_nil()).map(convert).collect()
}

fn sort_alpha(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let mut sorted = if args[0].is_nil() { vec![cx.to_string(&args[0])?] } else { strings(cx, &args[0])? };
    cx.spend_on_items(sorted.len() * (sorted.len() + 1).ilog2() as usize)?;
    sorted.sort_unstable();
    Ok(List::strings(sorted).into())
}

fn join(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (separator, parts) = (args.str(0), strings(cx, &args[1])?);
    cx.check_bytes(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator.as_bytes()).into())
}
