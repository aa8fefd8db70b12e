use super::{Table, run};
use crate::budget::Budget;
use crate::value::Value::{Bool, Bytes, Double, Duration, Int, List, Map, String, Timestamp, Uint};
use crate::value::{Fault, OVERFLOW, Outcome, Value};

const BY_ZERO: Fault = Fault::Invalid("division by zero");

pub const TABLE: Table = &[
    (&["!(bool) -> bool"], run!([Bool(value)] => Ok(Bool(!value)))),
    (&["==(T, T) -> bool"], run!(|budget| [left, right] => left.equals(right, budget).map(Bool))),
    (&["!=(T, T) -> bool"], run!(|budget| [left, right] => Ok(Bool(!left.equals(right, budget)?)))),
    (&["<(ordered, ordered) -> bool"], run!([left, right] => Ok(Bool(left.compare(right)?.is_lt())))),
    (&["<=(ordered, ordered) -> bool"], run!([left, right] => Ok(Bool(left.compare(right)?.is_le())))),
    (&[">(ordered, ordered) -> bool"], run!([left, right] => Ok(Bool(left.compare(right)?.is_gt())))),
    (&[">=(ordered, ordered) -> bool"], run!([left, right] => Ok(Bool(left.compare(right)?.is_ge())))),
    (&["in(T, list(T)) -> bool", "in(K, map(K, V)) -> bool"], is_in),
    (
        &[
            "+(number, number) -> number",
            "+(string, string) -> string",
            "+(bytes, bytes) -> bytes",
            "+(list(T), list(T)) -> list(T)",
            "+(duration, duration) -> duration",
            "+(timestamp, duration) -> timestamp",
            "+(duration, timestamp) -> timestamp",
        ],
        add,
    ),
    (
        &[
            "-(int) -> int",
            "-(double) -> double",
            "-(number, number) -> number",
            "-(duration, duration) -> duration",
            "-(timestamp, duration) -> timestamp",
            "-(timestamp, timestamp) -> duration",
        ],
        subtract,
    ),
    (&["*(number, number) -> number"], multiply),
    (&["/(number, number) -> number"], divide),
    (&["%(integer, integer) -> integer"], remainder),
    (
        &[
            "size(string) -> int",
            "size(bytes) -> int",
            "size(list(T)) -> int",
            "size(map(K, V)) -> int",
            "<string>.size() -> int",
            "<bytes>.size() -> int",
            "<list(T)>.size() -> int",
            "<map(K, V)>.size() -> int",
        ],
        size,
    ),
];

fn is_in<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    match arguments {
        [item, List(list)] => list.contains(item, budget).map(Bool),
        [key, Map(map)] => Ok(Bool(map.find(key, budget)?.is_some())),
        _ => Err(Fault::Types),
    }
}

pub fn add<'a>(arguments: &[Value<'a>], budget: &Budget) -> Outcome<'a> {
    let sum = match arguments {
        [Int(left), Int(right)] => left.checked_add(*right).map(Int),
        [Uint(left), Uint(right)] => left.checked_add(*right).map(Uint),
        [Double(left), Double(right)] => Some(Double(left + right)),
        [String(left), String(right)] => Some(Value::text([&**left, right].concat())),
        [Bytes(left), Bytes(right)] => Some(Bytes([&**left, right].concat().into())),
        [List(left), List(right)] => Some(List(left.concat(right, budget)?)),
        [Duration(left), Duration(right)] => left.checked_add(*right).map(Duration),
        [Timestamp(time), Duration(nanos)] | [Duration(nanos), Timestamp(time)] => {
            time.shifted((*nanos).into()).map(Timestamp)
        }
        _ => return Err(Fault::Types),
    };
    sum.ok_or(OVERFLOW)
}

fn subtract<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    let difference = match arguments {
        [Int(number)] => number.checked_neg().map(Int),
        [Double(number)] => Some(Double(-number)),
        [Int(left), Int(right)] => left.checked_sub(*right).map(Int),
        [Uint(left), Uint(right)] => left.checked_sub(*right).map(Uint),
        [Double(left), Double(right)] => Some(Double(left - right)),
        [Duration(left), Duration(right)] => left.checked_sub(*right).map(Duration),
        [Timestamp(time), Duration(nanos)] => time.shifted(-i128::from(*nanos)).map(Timestamp),
        [Timestamp(left), Timestamp(right)] => (left.nanos() - right.nanos()).try_into().ok().map(Duration),
        _ => return Err(Fault::Types),
    };
    difference.ok_or(OVERFLOW)
}

fn multiply<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    match arguments {
        [Int(left), Int(right)] => left.checked_mul(*right).map(Int).ok_or(OVERFLOW),
        [Uint(left), Uint(right)] => left.checked_mul(*right).map(Uint).ok_or(OVERFLOW),
        [Double(left), Double(right)] => Ok(Double(left * right)),
        _ => Err(Fault::Types),
    }
}

fn divide<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    match arguments {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => Err(BY_ZERO),
        [Int(left), Int(right)] => left.checked_div(*right).map(Int).ok_or(OVERFLOW),
        [Uint(left), Uint(right)] => Ok(Uint(left / right)),
        [Double(left), Double(right)] => Ok(Double(left / right)),
        _ => Err(Fault::Types),
    }
}

fn remainder<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    match arguments {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => Err(BY_ZERO),
        [Int(left), Int(right)] => left.checked_rem(*right).map(Int).ok_or(OVERFLOW),
        [Uint(left), Uint(right)] => Ok(Uint(left % right)),
        _ => Err(Fault::Types),
    }
}

fn size<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    Ok(Value::count(match arguments {
        [String(text)] => text.chars().count(),
        [Bytes(bytes)] => bytes.len(),
        [List(list)] => list.len(),
        [Map(map)] => map.len(),
        _ => return Err(Fault::Types),
    }))
}
