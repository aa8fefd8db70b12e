//! Go's comparison functions, and `reflect.DeepEqual`.

use std::cmp::Ordering;
use std::rc::Rc;

use bowline_core::{Diagnostic, ErrorCode};

use super::Param::Any;
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::{Object, Value, descend};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("eq", &[Any, Any], Any, equals_any),
    Function::new("ne", &[Any, Any], |cx, args| Ok((!equal(cx, &args[0], &args[1])?).into())),
    Function::new("lt", &[Any, Any], |_, args| Ok(order(args)?.is_some_and(Ordering::is_lt).into())),
    Function::new("le", &[Any, Any], |_, args| Ok(order(args)?.is_some_and(Ordering::is_le).into())),
    // Go defines these two as the negations of the two above, so they hold for NaN.
    Function::new("gt", &[Any, Any], |_, args| Ok(order(args)?.is_none_or(Ordering::is_gt).into())),
    Function::new("ge", &[Any, Any], |_, args| Ok(order(args)?.is_none_or(Ordering::is_ge).into())),
    Function::new("deepEqual", &[Any, Any], |cx, args| Ok(deep_equal(cx, &args[0], &args[1])?.into())),
];

fn equals_any(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    for other in &args[1..] {
        if equal(cx, &args[0], other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equal(cx: &mut Context<'_>, left: &Value, right: &Value) -> CallResult<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        other => other.is_nil(),
    };
    match (&*left.underlying(), &*right.underlying()) {
        (Value::String(left), Value::String(right)) => Ok(left == right),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        (a, b) if a.as_integer().is_some() && b.as_integer().is_some() => {
            Ok(a.as_integer() == b.as_integer())
        }
        (a, b) if a.kind_name() != b.kind_name() => Err(incomparable(left, right)),
        (a, b) if is_nil(a) || is_nil(b) => Ok(is_nil(a) && is_nil(b)),
        (Value::Object(a), Value::Object(b)) if a.is_pointer() => Ok(Rc::ptr_eq(a, b)),
        (Value::Object(_), _) => deep_equal(cx, left, right),
        _ => Err(CallError::new(format!("a {} cannot be compared; use `deepEqual`", right.type_name()))),
    }
}

fn order(args: Args<'_>) -> CallResult<Option<Ordering>> {
    match (&args[0], &args[1]) {
        (Value::String(left), Value::String(right)) => Ok(Some(left.cmp(right))),
        (Value::Float(left), Value::Float(right)) => Ok(left.partial_cmp(right)),
        (left, right) => match (left.as_integer(), right.as_integer()) {
            (Some(left), Some(right)) => Ok(Some(left.cmp(&right))),
            _ => Err(incomparable(left, right)),
        },
    }
}

fn incomparable(left: &Value, right: &Value) -> CallError {
    let message = format!("cannot compare {} with {}", left.type_name(), right.type_name());
    let mixes = |a: &Value, b: &Value| matches!(a, Value::Float(_)) && b.as_integer().is_some();
    if mixes(left, right) || mixes(right, left) {
        let hint = "a number from a values file is a float64; convert it with `int`";
        return Diagnostic::coded(ErrorCode::RenderFailed, message).with_hint(hint).into();
    }
    CallError::new(message)
}

/// Equal in type and in content, all the way down.
pub(super) fn deep_equal(cx: &mut Context<'_>, left: &Value, right: &Value) -> CallResult<bool> {
    equal_at(cx, left, right, 0)
}

fn equal_at(cx: &mut Context<'_>, left: &Value, right: &Value, depth: usize) -> CallResult<bool> {
    cx.spend_on_items(1)?;
    Ok(match (left, right) {
        (Value::Nil, Value::Nil) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Int(a), Value::Int(b)) | (Value::Int64(a), Value::Int64(b)) => a == b,
        (Value::Uint8(a), Value::Uint8(b)) => a == b,
        (Value::Uint64(a), Value::Uint64(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::String(a), Value::String(b)) | (Value::Bytes(a), Value::Bytes(b)) => {
            cx.spend_on_bytes(a.len().min(b.len()) / 4)?;
            a == b
        }
        (Value::List(a), Value::List(b)) => {
            (a.go_type(), a.is_nil(), a.len()) == (b.go_type(), b.is_nil(), b.len())
                && (a.is(b) || all_equal(cx, a.iter().zip(b.iter()), depth)?)
        }
        (Value::Map(a), Value::Map(b))
            if (a.go_type(), a.is_nil(), a.len()) == (b.go_type(), b.is_nil(), b.len()) =>
        {
            let (left, right) = (a.entries(), b.entries());
            cx.spend_on_items(4 * left.len())?;
            a.is(b)
                || (left.keys().eq(right.keys()) && all_equal(cx, left.values().zip(right.values()), depth)?)
        }
        (Value::Object(a), Value::Object(b)) if a.type_name() == b.type_name() => {
            Rc::ptr_eq(a, b) || all_equal(cx, content(&**a).iter().zip(&content(&**b)), depth)?
        }
        _ => false,
    })
}

fn all_equal<'a>(
    cx: &mut Context<'_>,
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    depth: usize,
) -> CallResult<bool> {
    let limits = *cx.limits();
    descend(&limits, depth + 1, || {
        for (left, right) in pairs {
            if !equal_at(cx, left, right, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// All that an object shows of itself.
fn content(object: &dyn Object) -> Vec<Value> {
    let fields = object.fields().into_iter().map(|(_, value)| value);
    fields.chain(object.underlying()).chain(object.string().map(Value::String)).collect()
}
