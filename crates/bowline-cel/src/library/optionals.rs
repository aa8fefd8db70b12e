use super::{Table, run};
use crate::budget::Budget;
use crate::value::Value::{Bool, List, Optional};
use crate::value::{self, Fault, Outcome, Value};

pub const TABLE: Table = &[
    (&["optional.none() -> optional(T)"], run!([] => Ok(Optional(None)))),
    (
        &["optional.of(T) -> optional(T)"],
        run!(|budget| [value] => Value::optional(Some(value.clone()), budget)),
    ),
    (
        &["optional.ofNonZeroValue(T) -> optional(T)"],
        run!(|budget| [value] => Value::optional((!is_zero(value)).then(|| value.clone()), budget)),
    ),
    (&["<optional(T)>.hasValue() -> bool"], run!([Optional(content)] => Ok(Bool(content.is_some())))),
    (
        &["<optional(T)>.value() -> T"],
        run!([Optional(content)] => content.as_deref().cloned().ok_or(Fault::Invalid("the optional is empty"))),
    ),
    // The evaluator answers these two itself when the optional has a value.
    (
        &["<optional(T)>.or(optional(T)) -> optional(T)"],
        run!([Optional(None), fallback @ Optional(_)] => Ok(fallback.clone())),
    ),
    (&["<optional(T)>.orValue(T) -> T"], run!([Optional(None), fallback] => Ok(fallback.clone()))),
    (
        &["<list(T)>.first() -> optional(T)"],
        run!(|budget| [List(list)] => Value::optional(list.iter(budget).next().transpose()?, budget)),
    ),
    (
        &["<list(T)>.last() -> optional(T)"],
        run!(|budget| [List(list)] => Value::optional(list.iter(budget).next_back().transpose()?, budget)),
    ),
    (
        &["optional.unwrap(list(optional(T))) -> list(T)", "<list(optional(T))>.unwrapOpt() -> list(T)"],
        run!(|budget| [List(list)] => contents(list, budget)),
    ),
];

fn is_zero(value: &Value<'_>) -> bool {
    match value {
        Value::Null | Bool(false) | Value::Duration(0) => true,
        Value::String(_) | Value::Bytes(_) => value.text_bytes() == 0,
        Value::Timestamp(time) => time.is_zero(),
        List(list) => list.len() == 0,
        Value::Map(map) => map.len() == 0,
        _ => value.as_double() == Some(0.0),
    }
}

fn contents<'a>(list: &value::List<'a>, budget: &Budget) -> Outcome<'a> {
    let mut present = Vec::new();
    for item in list.iter(budget) {
        let Optional(content) = item? else { return Err(Fault::Invalid("every item must be an optional")) };
        present.extend(content.as_deref().cloned());
    }
    Value::list(present, budget)
}
