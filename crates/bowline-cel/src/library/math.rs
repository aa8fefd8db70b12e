//! CEL's `math` extension.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor};

use super::lists::extreme;
use super::{Table, run};
use crate::budget::Budget;
use crate::value::Value::{Bool, Double, Int, List, Uint};
use crate::value::{Fault, OVERFLOW, Outcome, Value};

pub const TABLE: Table = &[
    (
        &["math.least(number) -> number", "math.least(list(number)) -> number"],
        run!(|budget| [numbers] => pick(numbers, Ordering::Less, budget)),
    ),
    (
        &["math.greatest(number) -> number", "math.greatest(list(number)) -> number"],
        run!(|budget| [numbers] => pick(numbers, Ordering::Greater, budget)),
    ),
    (&["math.ceil(double) -> double"], run!([Double(number)] => Ok(Double(number.ceil())))),
    (&["math.floor(double) -> double"], run!([Double(number)] => Ok(Double(number.floor())))),
    (&["math.round(double) -> double"], run!([Double(number)] => Ok(Double(number.round())))),
    (&["math.trunc(double) -> double"], run!([Double(number)] => Ok(Double(number.trunc())))),
    (&["math.isInf(double) -> bool"], run!([Double(number)] => Ok(Bool(number.is_infinite())))),
    (&["math.isNaN(double) -> bool"], run!([Double(number)] => Ok(Bool(number.is_nan())))),
    (&["math.isFinite(double) -> bool"], run!([Double(number)] => Ok(Bool(number.is_finite())))),
    (
        &["math.sqrt(number) -> double"],
        run!([number] => Ok(Double(number.as_double().ok_or(Fault::Types)?.sqrt()))),
    ),
    (
        &["math.abs(number) -> number"],
        run! {
            [Int(number)] => number.checked_abs().map(Int).ok_or(OVERFLOW),
            [Uint(number)] => Ok(Uint(*number)),
            [Double(number)] => Ok(Double(number.abs())),
        },
    ),
    (
        &["math.sign(number) -> number"],
        run! {
            [Int(number)] => Ok(Int(number.signum())),
            [Uint(number)] => Ok(Uint(1.min(*number))),
            [Double(number)] => Ok(Double(if *number == 0.0 { 0.0 } else { number.signum() })),
        },
    ),
    (&["math.bitAnd(integer, integer) -> integer"], |arguments, _| bitwise(arguments, u64::bitand)),
    (&["math.bitOr(integer, integer) -> integer"], |arguments, _| bitwise(arguments, u64::bitor)),
    (&["math.bitXor(integer, integer) -> integer"], |arguments, _| bitwise(arguments, u64::bitxor)),
    (&["math.bitNot(integer) -> integer"], run!([number] => with_bits(number, |bits| !bits))),
    (&["math.bitShiftLeft(integer, int) -> integer"], |arguments, _| shift(arguments, u64::unbounded_shl)),
    (&["math.bitShiftRight(integer, int) -> integer"], |arguments, _| shift(arguments, u64::unbounded_shr)),
];

fn pick<'a>(numbers: &Value<'a>, direction: Ordering, budget: &Budget) -> Outcome<'a> {
    let picked = if let List(list) = numbers { extreme(list, direction, budget)? } else { numbers.clone() };
    picked.as_double().and(Some(picked)).ok_or(Fault::Types)
}

fn with_bits<'a>(number: &Value<'a>, change: impl FnOnce(u64) -> u64) -> Outcome<'a> {
    match number {
        Int(number) => Ok(Int(change(number.cast_unsigned()).cast_signed())),
        Uint(number) => Ok(Uint(change(*number))),
        _ => Err(Fault::Types),
    }
}

fn bitwise<'a>(arguments: &[Value<'a>], combine: fn(u64, u64) -> u64) -> Outcome<'a> {
    match arguments {
        [left @ Int(_), Int(right)] => with_bits(left, |bits| combine(bits, right.cast_unsigned())),
        [left @ Uint(_), Uint(right)] => with_bits(left, |bits| combine(bits, *right)),
        _ => Err(Fault::Types),
    }
}

fn shift<'a>(arguments: &[Value<'a>], shifted: fn(u64, u32) -> u64) -> Outcome<'a> {
    match arguments {
        [_, Int(..0)] => Err(Fault::Invalid("the shift must not be negative")),
        [number, Int(places)] => {
            with_bits(number, |bits| shifted(bits, (*places).try_into().unwrap_or(u32::MAX)))
        }
        _ => Err(Fault::Types),
    }
}
