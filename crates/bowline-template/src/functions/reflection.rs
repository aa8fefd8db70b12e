//! The types of values, and copies of them.

use super::Param::{Any, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::memory::Charge;
use crate::value::{List, Map, Value, descend};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("typeOf", &[Any], |_, args| Ok(args[0].type_name().into())),
    Function::new("typeIs", &[Text, Any], |_, args| Ok((args.str(0) == args[1].type_name()).into())),
    Function::new("typeIsLike", &[Text, Any], |_, args| {
        let name = args[1].type_name();
        Ok((args.str(0) == name || args.str(0) == name.trim_start_matches('*')).into())
    }),
    Function::new("kindOf", &[Any], |_, args| Ok(args[0].kind_name().into())),
    Function::new("kindIs", &[Text, Any], |_, args| Ok((args.str(0) == args[1].kind_name()).into())),
    Function::new("deepCopy", &[Any], deep_copy),
    Function::new("mustDeepCopy", &[Any], deep_copy),
];

fn deep_copy(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    if args[0].is_nil() {
        return Err(CallError::expected("a value", &args[0]));
    }
    copy(cx, &args[0], 1)
}

/// Lists and maps are copied; all else is immutable, and so is shared.
fn copy(cx: &Context<'_>, value: &Value, depth: usize) -> CallResult {
    match value {
        Value::Map(map) if !map.is_nil() => descend(cx.limits(), depth, || {
            let _pending = reserve(cx, 2 * map.len())?;
            let entries = map.entries();
            let copies = entries.iter().map(|(key, inner)| Ok((key, copy(cx, inner, depth + 1)?)));
            Ok(copies.collect::<CallResult<Map>>()?.with_type(map.go_type()).into())
        }),
        Value::List(list) if !list.is_empty() => descend(cx.limits(), depth, || {
            let _pending = reserve(cx, list.len())?;
            let copies = list.iter().map(|inner| copy(cx, inner, depth + 1));
            Ok(List::new(list.go_type(), copies.collect::<CallResult<_>>()?).into())
        }),
        _ => Ok(value.clone()),
    }
}

/// Counts the memory of a copy while it is still being made.
fn reserve(cx: &Context<'_>, values: usize) -> CallResult<Charge> {
    let charge = Charge::new(values * size_of::<Value>());
    cx.check_memory(0)?;
    Ok(charge)
}
