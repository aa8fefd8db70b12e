//! The built-in operators and functions. Each module has a table of signatures with their implementation.

mod conversions;
mod encoding;
mod format;
mod kro;
mod kubernetes;
mod lists;
mod math;
mod network;
mod operators;
mod optionals;
mod patterns;
mod signature;
mod strings;
mod time;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use format::check_format;
use signature::Signature;

use crate::budget::Budget;
use crate::value::{Fault, Outcome, Value};

/// Gives [`Fault::Types`] for arguments that none of its signatures takes.
type Run = for<'a> fn(&[Value<'a>], &Budget) -> Outcome<'a>;

/// Signatures, in the notation of [`Signature`], and what they do.
type Table = &'static [(&'static [&'static str], Run)];

const IN_KRO: [Table; 12] = [
    operators::TABLE,
    conversions::TABLE,
    strings::TABLE,
    format::TABLE,
    patterns::TABLE,
    lists::TABLE,
    optionals::TABLE,
    time::TABLE,
    encoding::TABLE,
    network::TABLE,
    kubernetes::TABLE,
    kro::TABLE,
];

const EXTENSIONS: [Table; 3] = [math::TABLE, lists::SETS, kubernetes::LOOSE_VERSIONS];

pub struct Function {
    pub signatures: Vec<Signature>,
    pub run: Run,
}

/// By name: the functions, then the methods.
static REGISTRY: LazyLock<HashMap<&str, [Vec<Function>; 2]>> = LazyLock::new(|| {
    let mut registry: HashMap<_, [Vec<Function>; 2]> = HashMap::new();
    for (tables, is_extension) in [(&IN_KRO[..], false), (&EXTENSIONS[..], true)] {
        for &(texts, run) in tables.iter().copied().flatten() {
            let signatures: Vec<_> =
                texts.iter().flat_map(|text| Signature::parse(text, is_extension)).collect();
            for same in signatures.chunk_by(|a, b| (a.name, a.is_method) == (b.name, b.is_method)) {
                let functions =
                    &mut registry.entry(same[0].name).or_default()[usize::from(same[0].is_method)];
                functions.push(Function { signatures: same.to_vec(), run });
            }
        }
    }
    registry
});

pub fn lookup(name: &str, is_method: bool) -> &'static [Function] {
    REGISTRY.get(name).map_or(&[], |functions| &functions[usize::from(is_method)])
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    REGISTRY.keys().copied().filter(|name| name.starts_with(char::is_alphabetic))
}

/// Makes a [`Run`] from the arms of a match on the arguments.
macro_rules! run {
    ($([$($argument:pat),*] $(if $guard:expr)? => $outcome:expr),+ $(,)?) => {
        run!(|_budget| $([$($argument),*] $(if $guard)? => $outcome),+)
    };
    (|$budget:ident| $([$($argument:pat),*] $(if $guard:expr)? => $outcome:expr),+ $(,)?) => {
        |arguments, $budget| match arguments {
            $([$($argument),*] $(if $guard)? => $outcome,)+
            _ => Err($crate::value::Fault::Types),
        }
    };
}
use run;

/// A position from 0 up to and including `last`.
fn position(index: i64, last: usize) -> Result<usize, Fault> {
    usize::try_from(index)
        .ok()
        .filter(|&index| index <= last)
        .ok_or(Fault::Invalid("the index is out of range"))
}

/// A place as `indexOf` gives it.
fn found<'a>(place: Option<usize>) -> Value<'a> {
    place.map_or(Value::Int(-1), Value::count)
}

/// A list of new strings, each paid for before it is made.
fn texts<'a, 't>(parts: impl Iterator<Item = &'t str>, budget: &Budget) -> Outcome<'a> {
    let items = parts.map(|part| budget.spend(2).map(|()| Value::text(part)));
    Value::list(items.collect::<Result<_, _>>()?, budget)
}
