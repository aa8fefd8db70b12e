//! The methods of Helm's `common.Values`, the type of `.Values` and of the root `.`.

use super::Param::{Object, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::encode::EncodeError;
use crate::value::{Map, MapType, Value};
use crate::yaml::{self, Dialect};

pub(crate) static METHODS: &[Function] = &[
    Function::new("AsMap", &[], |_, args| {
        let map = this(args);
        Ok(if map.is_empty() { Map::new() } else { map.with_type(MapType::Any) }.into())
    }),
    Function::new("Table", &[Text], |_, args| Ok(table(this(args), args.str(0))?.into())),
    Function::new("PathValue", &[Text], path_value),
    Function::new("YAML", &[], to_yaml),
    Function::new("Encode", &[Object("io.Writer")], |_, _| Err(CallError::new("a template has no writer"))),
];

fn this(args: Args<'_>) -> Map {
    args.this().as_map().cloned().unwrap_or_default()
}

fn table(root: Map, path: &[u8]) -> CallResult<Map> {
    path.split(|&byte| byte == b'.').try_fold(root, |map, key| match map.get(key) {
        Some(Value::Map(inner)) if inner.go_type().holds_any() => Ok(inner.with_type(MapType::Values)),
        _ => Err(CallError::new(format!("`{}` is not a map", key.escape_ascii()))),
    })
}

fn path_value(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let path = args.str(0);
    let value = match memchr::memrchr(b'.', path) {
        Some(dot) => table(this(args), &path[..dot])?.get(&path[dot + 1..]),
        None => this(args).get(path).filter(|_| !path.is_empty()),
    };
    value
        .filter(|value| value.as_map().is_none_or(|map| map.go_type() != MapType::Any))
        .ok_or_else(|| CallError::new(format!("`{path}` is missing, or is a map")))
}

fn to_yaml(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    match yaml::to_string(args.this(), Dialect::Kubernetes, cx.limits()) {
        Ok(text) => Ok(text.into()),
        Err(EncodeError::Limit(limit)) => Err(limit.into()),
        Err(other) => Err(CallError::new(other)),
    }
}
