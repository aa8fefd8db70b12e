//! `"%s has %d".format([name, count])`

use bowline_template::format::{Notation, format_float};

use super::{Table, run};
use crate::Type;
use crate::budget::{Budget, descend};
use crate::value::{Fault, List, Map, Outcome, Value, seconds_text};

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;
const TOO_FEW: &str = "there are more clauses than arguments";
const WRONG_TYPE: &str = "an argument has the wrong type for its clause";

pub const TABLE: Table = &[(
    &["<string>.format(list(dyn)) -> string"],
    run!(|budget| [Value::String(text), Value::List(arguments)] => format(text, arguments, budget)),
)];

enum Piece<'a> {
    Text(&'a str),
    Clause { verb: char, precision: usize },
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Result<Piece<'_>, &'static str>> {
    std::iter::from_fn(move || {
        let step = match rest.find('%') {
            _ if rest.is_empty() => return None,
            Some(0) => clause(&rest[1..]),
            next => {
                let (text, after) = rest.split_at(next.unwrap_or(rest.len()));
                Ok((Piece::Text(text), after))
            }
        };
        rest = step.as_ref().map_or("", |(_, after)| after);
        Some(step.map(|(piece, _)| piece))
    })
}

/// Reads what follows a percent sign, and gives the rest of the text.
fn clause(text: &str) -> Result<(Piece<'_>, &str), &'static str> {
    if let Some(rest) = text.strip_prefix('%') {
        return Ok((Piece::Text("%"), rest));
    }
    let (precision, rest) = match text.strip_prefix('.') {
        Some(digits) => {
            let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            let precision =
                digits[..digits.len() - rest.len()].parse().ok().filter(|&it| it <= MAX_PRECISION);
            (precision.ok_or("a precision must be a number up to 100")?, rest)
        }
        None => (DEFAULT_PRECISION, text),
    };
    let verb = rest.chars().next().filter(|&verb| "sdfebxXo".contains(verb));
    let verb = verb.ok_or("a clause must be one of %s, %d, %f, %e, %b, %x, %X and %o")?;
    Ok((Piece::Clause { verb, precision }, &rest[1..]))
}

/// Checks a literal format against the types in a literal list.
pub fn check_format(format: &str, arguments: &[Type]) -> Result<(), &'static str> {
    let mut arguments = arguments.iter();
    for piece in pieces(format) {
        let Piece::Clause { verb, .. } = piece? else { continue };
        let verbs = match arguments.next().ok_or(TOO_FEW)? {
            Type::Dyn | Type::Nothing | Type::Int | Type::Uint => "sdfebxXo",
            Type::Double => "sdfe",
            Type::Bool => "sb",
            Type::String | Type::Bytes => "sxX",
            Type::Null | Type::Timestamp | Type::Duration | Type::List(..) | Type::Map(..) => "s",
            Type::Opaque("type") => "s",
            Type::Optional(_) | Type::Object(_) | Type::Opaque(_) => "",
        };
        verbs.find(verb).ok_or(WRONG_TYPE)?;
    }
    arguments.next().map_or(Ok(()), |_| Err("there are more arguments than clauses"))
}

fn format<'a>(format: &str, arguments: &List<'a>, budget: &Budget) -> Outcome<'a> {
    let mut arguments = arguments.iter(budget);
    let mut text = String::new();
    for piece in pieces(format) {
        match piece.map_err(Fault::Invalid)? {
            Piece::Text(plain) => text.push_str(plain),
            Piece::Clause { verb, precision } => {
                let argument = arguments.next().ok_or(Fault::Invalid(TOO_FEW))??;
                let part = formatted(verb, precision, &argument, budget)?;
                budget.spend_bytes(part.len())?;
                text.push_str(&part);
            }
        }
    }
    Ok(Value::text(text))
}

fn formatted(verb: char, precision: usize, value: &Value<'_>, budget: &Budget) -> Result<String, Fault> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(match (verb, value, value.as_double()) {
        ('s', ..) | ('d', _, Some(_)) => display(value, budget)?,
        ('f', _, Some(number)) => double(number, Notation::Fixed, Some(precision)),
        ('e', _, Some(number)) => double(number, Notation::Exponent, Some(precision)),
        ('X', ..) => formatted('x', precision, value, budget)?.to_ascii_uppercase(),
        ('b', Value::Bool(bit), _) => u8::from(*bit).to_string(),
        ('x', Value::String(text), _) => hex(text.as_bytes()),
        ('x', Value::Bytes(bytes), _) => hex(bytes),
        (_, Value::Int(number @ ..0), _) => format!("-{}", digits(verb, number.unsigned_abs())),
        (_, Value::Int(number), _) => digits(verb, number.unsigned_abs()),
        (_, Value::Uint(number), _) => digits(verb, *number),
        _ => return Err(Fault::Invalid(WRONG_TYPE)),
    })
}

fn digits(verb: char, number: u64) -> String {
    match verb {
        'b' => format!("{number:b}"),
        'o' => format!("{number:o}"),
        _ => format!("{number:x}"),
    }
}

fn double(number: f64, notation: Notation, precision: Option<usize>) -> String {
    match number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        _ => format_float(number, notation, precision),
    }
}

/// What `%s` writes.
fn display(value: &Value<'_>, budget: &Budget) -> Result<String, Fault> {
    let text = match value {
        Value::Null => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Double(number) => double(*number, Notation::Fixed, None),
        Value::String(text) => text.to_string(),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Timestamp(time) => time.in_utc().to_string(),
        Value::Duration(nanos) => seconds_text(*nanos),
        Value::Type(name) => (*name).to_owned(),
        Value::List(list) => {
            let items = list.iter(budget).map(|item| descend(|| display(&item?, budget)));
            format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        Value::Map(map) => descend(|| display_map(map, budget))?,
        _ => return Err(Fault::Invalid(WRONG_TYPE)),
    };
    budget.spend_bytes(text.len())?;
    Ok(text)
}

fn display_map(map: &Map<'_>, budget: &Budget) -> Result<String, Fault> {
    let mut entries = Vec::new();
    for (key, value) in map.entries(budget)? {
        entries.push([display(&key, budget)?, display(&value, budget)?]);
    }
    entries.sort();
    Ok(format!("{{{}}}", entries.iter().map(|entry| entry.join(": ")).collect::<Vec<_>>().join(", ")))
}
