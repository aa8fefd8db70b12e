//! Defaults, conditions, and the functions by which a chart refuses to render.

use super::Param::{Any, Bool, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::Value;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("not", &[Any], |_, args| Ok((!args[0].is_true()).into())),
    Function::new("empty", &[Any], |_, args| Ok((!args[0].is_true()).into())),
    Function::variadic("default", &[Any], Any, |_, args| {
        Ok(args.get(1).filter(|given| given.is_true()).unwrap_or(&args[0]).clone())
    }),
    Function::variadic("coalesce", &[], Any, |_, args| {
        Ok(args.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    Function::variadic("all", &[], Any, |_, args| Ok(args.iter().all(Value::is_true).into())),
    Function::variadic("any", &[], Any, |_, args| Ok(args.iter().any(Value::is_true).into())),
    Function::new("ternary", &[Any, Any, Bool], |_, args| Ok(args[usize::from(!args.bool(2))].clone())),
    Function::new("required", &[Text, Any], required),
    Function::new("fail", &[Text], |_, args| Err(refusal(args))),
];

fn required(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    match &args[1] {
        Value::Nil => Err(refusal(args)),
        Value::String(text) if text.is_empty() => Err(refusal(args)),
        value => Ok(value.clone()),
    }
}

fn refusal(args: Args<'_>) -> CallError {
    let message = args.str(0).to_text();
    let message = message.trim();
    CallError::Refused(if message.is_empty() { "the chart refuses to render" } else { message }.to_owned())
}
