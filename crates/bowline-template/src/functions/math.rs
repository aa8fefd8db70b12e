//! Arithmetic and sequences of numbers. Integers wrap around, as Go's do.

use std::io::Write;

use super::Param::{Any, Float, Int};
use super::cast::{to_float, to_integer};
use super::decimal::Decimal;
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::{List, ListType, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("add", &[], Any, |_, args| Ok(integers(args, i64::wrapping_add))),
    Function::new("add1", &[Any], |_, args| Ok(Value::Int64(to_integer(&args[0]).wrapping_add(1)))),
    Function::new("sub", &[Any, Any], |_, args| Ok(integers(args, i64::wrapping_sub))),
    Function::variadic("mul", &[Any], Any, |_, args| Ok(integers(args, i64::wrapping_mul))),
    Function::new("div", &[Any, Any], |_, args| divide(args, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |_, args| divide(args, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |_, args| Ok(integers(args, i64::max))),
    Function::variadic("biggest", &[Any], Any, |_, args| Ok(integers(args, i64::max))),
    Function::variadic("min", &[Any], Any, |_, args| Ok(integers(args, i64::min))),
    Function::variadic("addf", &[], Any, |cx, args| decimals(cx, &Value::Int(0), &args, Decimal::add)),
    Function::new("add1f", &[Any], |cx, args| decimals(cx, &Value::Int(1), &args, Decimal::add)),
    Function::variadic("subf", &[Any], Any, |cx, args| decimals(cx, &args[0], &args[1..], Decimal::subtract)),
    Function::variadic("mulf", &[Any], Any, |cx, args| decimals(cx, &args[0], &args[1..], Decimal::multiply)),
    Function::variadic("divf", &[Any], Any, |cx, args| decimals(cx, &args[0], &args[1..], Decimal::divide)),
    Function::variadic("maxf", &[Any], Any, |_, args| Ok(greatest(args.iter().map(to_float)).into())),
    Function::variadic("minf", &[Any], Any, |_, args| {
        Ok((-greatest(args.iter().map(|it| -to_float(it)))).into())
    }),
    Function::new("floor", &[Any], |_, args| Ok(to_float(&args[0]).floor().into())),
    Function::new("ceil", &[Any], |_, args| Ok(to_float(&args[0]).ceil().into())),
    Function::variadic("round", &[Any, Int], Float, round),
    Function::new("until", &[Int], |cx, args| number_list(cx, 0, args.int(0), args.int(0).signum())),
    Function::new("untilStep", &[Int, Int, Int], |cx, args| {
        number_list(cx, args.int(0), args.int(1), args.int(2))
    }),
    Function::variadic("seq", &[], Int, sequence),
];

fn integers(args: Args<'_>, combine: fn(i64, i64) -> i64) -> Value {
    Value::Int64(args.iter().map(to_integer).reduce(combine).unwrap_or(0))
}

fn divide(args: Args<'_>, combine: fn(i64, i64) -> i64) -> CallResult {
    if to_integer(&args[1]) == 0 {
        Err(CallError::new("integer divide by zero"))
    } else {
        Ok(integers(args, combine))
    }
}

fn decimals(
    cx: &mut Context<'_>,
    first: &Value,
    rest: &[Value],
    combine: fn(Decimal, Decimal) -> Option<Decimal>,
) -> CallResult {
    let exact = |value| {
        Decimal::new(to_float(value)).ok_or_else(|| CallError::new("an operand is not a finite number"))
    };
    let mut result = exact(first)?;
    for operand in rest {
        result = combine(result, exact(operand)?).ok_or_else(|| CallError::new("decimal division by 0"))?;
        cx.spend(usize::try_from(result.length()).unwrap_or(usize::MAX))?;
    }
    Ok(result.to_float().into())
}

/// As Go's `math.Max` has it: infinity beats NaN, which beats the rest, and 0 beats -0.
fn greatest(numbers: impl Iterator<Item = f64>) -> f64 {
    let rank = |number: &f64| (*number == f64::INFINITY, number.is_nan());
    numbers.max_by(|a, b| rank(a).cmp(&rank(b)).then(a.total_cmp(b))).unwrap_or(f64::NAN)
}

/// Rounds up from a fraction of one half, or of the third argument. Negative numbers always round down.
fn round(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let threshold = args.get(2).map_or(0.5, to_float);
    let scale = 10f64.powi(args.int(1).clamp(-999, 999) as i32);
    let scaled = to_float(&args[0]) * scale;
    Ok((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale).into())
}

/// From `start` up to but without `stop`; nothing if `step` does not lead there.
fn steps(
    cx: &Context<'_>,
    start: i64,
    stop: i64,
    step: i64,
) -> CallResult<impl Iterator<Item = i64> + use<>> {
    let leads_there = step != 0 && stop.cmp(&start) == step.cmp(&0);
    let count = if leads_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    cx.check_items(count)?;
    Ok((0..count).map(move |index| start.wrapping_add(step.wrapping_mul(index as i64))))
}

fn number_list(cx: &Context<'_>, start: i64, stop: i64, step: i64) -> CallResult {
    Ok(List::new(ListType::Ints, steps(cx, start, stop, step)?.map(Value::Int).collect()).into())
}

/// Like the shell's `seq`: `LAST`, `FIRST LAST` or `FIRST STEP LAST`, with spaces between the numbers.
fn sequence(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (first, step, last) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let mut text = Vec::new();
    for number in steps(cx, first, last.wrapping_add(direction), step.unwrap_or(direction))? {
        write!(text, "{number} ").map_err(CallError::new)?;
    }
    text.pop();
    Ok(text.into())
}
