//! Sprig's functions on maps. Where Go's order is random, keys come in byte order.

use super::Param::{self, Any, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::{List, Map, MapType, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, dict),
    Function::new("get", &[Param::Map, Text], |_, args| {
        Ok(args.map(0).get(args.str(1)).unwrap_or(Value::String(Str::EMPTY)))
    }),
    Function::new("set", &[Param::Map, Text, Any], set),
    Function::new("unset", &[Param::Map, Text], |_, args| {
        args.map(0).remove(args.str(1));
        Ok(args[0].clone())
    }),
    Function::new("hasKey", &[Param::Map, Text], |_, args| Ok(args.map(0).contains_key(args.str(1)).into())),
    Function::variadic("pluck", &[Text], Param::Map, |_, args| {
        Ok(args.maps(1).filter_map(|map| map.get(args.str(0))).collect::<List>().into())
    }),
    Function::variadic("keys", &[], Param::Map, keys),
    Function::new("values", &[Param::Map], |_, args| {
        Ok(args.map(0).entries().values().cloned().collect::<List>().into())
    }),
    Function::variadic("pick", &[Param::Map], Text, |_, args| {
        Ok(args.strs(1).filter_map(|key| Some((key, args.map(0).get(key)?))).collect::<Map>().into())
    }),
    Function::variadic("omit", &[Param::Map], Text, omit),
    Function::variadic("dig", &[Any; 3], Any, dig),
];

fn dict(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let map = Map::new();
    for pair in args.chunks(2) {
        map.insert(cx.to_string(&pair[0])?, pair.get(1).cloned().unwrap_or(Value::String(Str::EMPTY)));
        cx.check_memory(0)?;
    }
    Ok(map.into())
}

fn set(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    if args.map(0).is_nil() {
        return Err(CallError::new("the map is not set"));
    }
    args.map(0).insert(args.str(1), args[2].clone());
    Ok(args[0].clone())
}

fn keys(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    cx.check_items(args.maps(0).map(Map::len).sum())?;
    let mut keys = Vec::new();
    for map in args.maps(0) {
        keys.extend(map.entries().keys().cloned());
    }
    Ok(List::strings(keys).into())
}

fn omit(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let mut kept = args.map(0).entries().clone();
    for key in args.strs(1) {
        kept.remove(key);
    }
    Ok(Map::from(kept).into())
}

/// `dig KEY… DEFAULT MAP`
fn dig(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (keys, ends) = args.split_at(args.len() - 2);
    let keys =
        keys.iter().map(|key| key.as_str().ok_or_else(|| CallError::expected("a string as a key", key)));
    let mut value = ends[1].clone();
    for key in keys.collect::<CallResult<Vec<_>>>()? {
        let map = value.as_map().filter(|map| map.go_type() == MapType::Any);
        match map
            .ok_or_else(|| CallError::expected(&format!("a plain map to look for `{key}` in"), &value))?
            .get(key)
        {
            Some(inner) => value = inner,
            None => return Ok(ends[0].clone()),
        }
    }
    Ok(value)
}
