use bowline_template::format::{Notation, format_float};

use super::{Table, run};
use crate::budget::Budget;
use crate::value::Value::{Bool, Bytes, Cidr, Double, Duration, Int, Ip, String, Timestamp, Uint};
use crate::value::{Fault, OVERFLOW, Outcome, Value, seconds_text};

const NOT_AN_INTEGER: Fault = Fault::Invalid("the text is not a whole number in range");

pub const TABLE: Table = &[
    (&["dyn(T) -> dyn"], run!([value] => Ok(value.clone()))),
    (&["type(T) -> type"], run!([value] => Ok(Value::Type(value.type_name())))),
    (&["bool(bool) -> bool", "bool(string) -> bool"], to_bool),
    (&["bytes(bytes) -> bytes"], run!([bytes @ Bytes(_)] => Ok(bytes.clone()))),
    (&["bytes(string) -> bytes"], run!([String(text)] => Ok(Bytes(text.clone().into())))),
    (&["int(number) -> int", "int(string) -> int", "int(timestamp) -> int", "int(duration) -> int"], to_int),
    (&["uint(number) -> uint", "uint(string) -> uint"], to_uint),
    (&["double(number) -> double", "double(string) -> double"], to_double),
    (&["string(ordered) -> string", "string(ip) -> string", "string(cidr) -> string"], to_string),
];

fn to_bool<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    match arguments {
        [Bool(value)] => Ok(Bool(*value)),
        [String(text)] => match &**text {
            "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(Bool(true)),
            "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(Bool(false)),
            _ => Err(Fault::Invalid("the text is neither true nor false")),
        },
        _ => Err(Fault::Types),
    }
}

fn to_int<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    Ok(Int(match arguments {
        [Int(number) | Duration(number)] => *number,
        [Uint(number)] => i64::try_from(*number).or(Err(OVERFLOW))?,
        [Double(number)] if number.abs() < i64::MAX as f64 => *number as i64,
        [Double(_)] => return Err(OVERFLOW),
        [String(text)] => text.parse().or(Err(NOT_AN_INTEGER))?,
        [Timestamp(time)] => time.seconds(),
        _ => return Err(Fault::Types),
    }))
}

fn to_uint<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    Ok(Uint(match arguments {
        [Uint(number)] => *number,
        [Int(number)] => u64::try_from(*number).or(Err(OVERFLOW))?,
        [Double(number)] if (0.0..u64::MAX as f64).contains(number) => *number as u64,
        [Double(_)] => return Err(OVERFLOW),
        [String(text)] => text.parse().ok().filter(|_| !text.starts_with('+')).ok_or(NOT_AN_INTEGER)?,
        _ => return Err(Fault::Types),
    }))
}

fn to_double<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    match arguments {
        [String(text)] => match text.parse::<f64>() {
            Ok(number) if number.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
                Err(OVERFLOW)
            }
            Ok(number) => Ok(Double(number)),
            Err(_) => Err(Fault::Invalid("the text is not a number")),
        },
        [number] => number.as_double().map(Double).ok_or(Fault::Types),
        _ => Err(Fault::Types),
    }
}

fn to_string<'a>(arguments: &[Value<'a>], _: &Budget) -> Outcome<'a> {
    Ok(Value::text(match arguments {
        [text @ String(_)] => return Ok(text.clone()),
        [Bytes(bytes)] => {
            str::from_utf8(bytes).or(Err(Fault::Invalid("the bytes are not UTF-8")))?.to_owned()
        }
        [Bool(value)] => value.to_string(),
        [Int(number)] => number.to_string(),
        [Uint(number)] => number.to_string(),
        [Double(number)] => format_float(*number, Notation::General, None),
        [Timestamp(time)] => time.to_string(),
        [Duration(nanos)] => seconds_text(*nanos),
        [Ip(address)] => address.to_string(),
        [Cidr(network)] => network.to_string(),
        _ => return Err(Fault::Types),
    }))
}
