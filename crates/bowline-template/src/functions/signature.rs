//! How a function is declared, and how it reads its arguments.

use std::ops::Deref;

use super::{CallResult, Context};
use crate::value::{Map, Object, Str, Value};

/// The Go type of a parameter. A call is checked against these before the function runs.
///
/// As in Go, nothing is converted but a literal: `2.0` passes for an `int`, a `float64` value does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface{}`
    Any,
    Bool,
    Int,
    Int64,
    /// Only a literal can be one. It arrives as a [`Value::Uint64`].
    Uint32,
    Float,
    String,
    /// `map[string]interface{}`, which `common.Values` and a missing value (as a nil map) satisfy too.
    Map,
    /// An [`Object`] with this type name. For a pointer type, a missing value arrives as [`Value::Nil`].
    Object(&'static str),
    /// A named integer type such as `time.Duration`: an [`Object`] of that name, or a literal, which
    /// arrives as a [`Value::Int64`].
    NamedInt(&'static str),
}

impl Param {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Int64 => "int64",
            Self::Uint32 => "uint32",
            Self::Float => "float64",
            Self::String => "string",
            Self::Map => "map[string]interface {}",
            Self::Object(name) | Self::NamedInt(name) => name,
        }
    }
}

type Body = fn(&mut Context<'_>, Args<'_>) -> CallResult;

/// A template function, or a method of an [`Object`].
#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub params: &'static [Param],
    /// The type of any further arguments.
    pub rest: Option<Param>,
    pub body: Body,
}

impl Function {
    pub const fn new(name: &'static str, params: &'static [Param], body: Body) -> Self {
        Self { name, params, rest: None, body }
    }

    pub const fn variadic(name: &'static str, params: &'static [Param], rest: Param, body: Body) -> Self {
        Self { name, params, rest: Some(rest), body }
    }
}

/// The checked arguments of a call, also usable as a slice of values.
///
/// # Panics
///
/// An accessor panics if it disagrees with the function's declaration, which no template can bring about.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    receiver: &'a Value,
    values: &'a [Value],
}

impl<'a> Args<'a> {
    /// The receiver is nil unless a method is called.
    pub fn new(receiver: &'a Value, values: &'a [Value]) -> Self {
        Self { receiver, values }
    }

    /// The value whose method is called.
    pub fn this(self) -> &'a Value {
        self.receiver
    }

    /// The object whose method is called.
    pub fn receiver<T: Object>(self) -> &'a T {
        self.receiver.as_object().expect("a method is listed by its own type")
    }

    pub fn str(self, index: usize) -> &'a Str {
        self.values[index].as_str().expect("declared as a string")
    }

    pub fn map(self, index: usize) -> &'a Map {
        self.values[index].as_map().expect("declared as a map")
    }

    /// An argument of any of the integer parameter types.
    pub fn int(self, index: usize) -> i64 {
        self.values[index].as_integer().expect("declared as an integer") as i64
    }

    pub fn float(self, index: usize) -> f64 {
        let Value::Float(number) = self.values[index] else { unreachable!("declared as a float") };
        number
    }

    pub fn bool(self, index: usize) -> bool {
        self.values[index].is_true()
    }

    /// The variadic strings, which start at `index`.
    pub fn strs(self, index: usize) -> impl Iterator<Item = &'a Str> + Clone {
        self.values[index..].iter().filter_map(Value::as_str)
    }

    /// The variadic maps, which start at `index`.
    pub fn maps(self, index: usize) -> impl Iterator<Item = &'a Map> + Clone {
        self.values[index..].iter().filter_map(Value::as_map)
    }
}

impl Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.values
    }
}
