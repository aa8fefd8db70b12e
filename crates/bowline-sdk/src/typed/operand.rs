//! Which Rust values can stand in an expression, and which types fit which fields.

use std::collections::{BTreeMap, HashMap};

use bowline_core::{Diagnostic, ErrorCode};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value as Json;

use super::Expr;
use crate::tree::Node;

/// An [`Expr`], or an ordinary value that can take the place of one: a number, text, a `#[schema]` type, or an
/// `Option`, list or map of those. For any other value that serde can write, there is [`Expr::constant`], with which
/// you may also implement this.
///
/// ```
/// # use bowline::prelude::*;
/// use bowline::Operand;
///
/// let names: Expr<Vec<String>> = ["a", "b"].to_expr();
/// assert_eq!(names.to_cel(), r#"["a", "b"]"#);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a composition as it is",
    note = "mark its type `#[schema]`, or wrap it in `cel!(...)`"
)]
pub trait Operand {
    /// Its type in expressions.
    type Type;

    /// The value as an expression.
    fn to_expr(&self) -> Expr<Self::Type>;
}

/// An [`Operand`] that can go where a `T` is wanted.
///
/// Beside `T` itself: any integer fits any integer type, text and integers fit `IntOrString` and `Quantity`, and
/// scalars fit untyped data and the reverse. It follows from [`Operand`], which is the one to implement.
///
/// ```
/// # use bowline::prelude::*;
/// fn doubled(count: impl Fits<i32>) -> Expr<i32> {
///     let count = count.fit();
///     cel!(count * 2)
/// }
/// assert_eq!(doubled(doubled(3_u8)).to_cel(), "3 * 2 * 2");
/// ```
#[diagnostic::on_unimplemented(message = "expected `{T}`, found `{Self}`", label = "expected `{T}`")]
pub trait Fits<T> {
    /// The value as an expression of the wanted type.
    fn fit(&self) -> Expr<T>;
}

#[diagnostic::do_not_recommend]
impl<T, V: Operand + ?Sized> Fits<T> for V
where
    V::Type: Assign<T>,
{
    fn fit(&self) -> Expr<T> {
        Expr::new(self.to_expr().node)
    }
}

/// `None`, where its type is not known.
pub struct Unset;

#[diagnostic::do_not_recommend]
impl<T> Fits<T> for Unset {
    fn fit(&self) -> Expr<T> {
        Expr::new(Node::Absent)
    }
}

/// `[]`, where its type is not known.
pub struct EmptyList;

#[diagnostic::do_not_recommend]
impl<T> Fits<Vec<T>> for EmptyList {
    fn fit(&self) -> Expr<Vec<T>> {
        Expr::new(Node::List(Vec::new()))
    }
}

pub trait Assign<T> {}

impl<T> Assign<T> for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no form as text",
    label = "not a string, number or bool"
)]
pub trait Printable {
    /// Whether it is a string in CEL already.
    const IS_TEXT: bool = false;
}

#[diagnostic::on_unimplemented(message = "expected a number, found `{Self}`")]
pub trait Number {
    const IS_INTEGER: bool;
}

#[diagnostic::on_unimplemented(message = "expected an integer, found `{Self}`")]
pub trait Integer {}

#[diagnostic::on_unimplemented(message = "values of `{Self}` have no order")]
pub trait Ordered {}

#[diagnostic::on_unimplemented(message = "values of `{Self}` cannot be added")]
pub trait Addable: Printable {}

macro_rules! assign {
    ($from:ty => $($to:ty),*) => { $(impl Assign<$to> for $from {})* };
}

/// Each type fits each other, alone and in a list.
macro_rules! interchange {
    () => {};
    ($first:ty $(, $other:ty)*) => {
        $(
            assign!($first => $other);
            assign!($other => $first);
            assign!(Vec<$first> => Vec<$other>);
            assign!(Vec<$other> => Vec<$first>);
        )*
        interchange!($($other),*);
    };
}

macro_rules! numbers {
    ($is_integer:literal: $($number:ty),*) => {
        interchange!($($number),*);
        $(
            assign!($number => Quantity, Json);
            assign!(Json => $number);
            impl Number for $number { const IS_INTEGER: bool = $is_integer; }
            impl Ordered for $number {}
            impl Printable for $number {}
            impl Addable for $number {}
        )*
    };
}

macro_rules! integers {
    ($($integer:ty),*) => {
        numbers!(true: $($integer),*);
        $(
            assign!($integer => IntOrString);
            impl Integer for $integer {}

            impl Operand for $integer {
                type Type = Self;

                fn to_expr(&self) -> Expr<Self> {
                    let too_large = |_| Node::Invalid(Diagnostic::coded(ErrorCode::InvalidDefinition, format!("{self} is too large for CEL")));
                    Expr::new(i64::try_from(*self).map_or_else(too_large, Node::from))
                }
            }
        )*
    };
}

macro_rules! constants {
    ($($plain:ty),*) => {$(
        impl Operand for $plain {
            type Type = Self;

            fn to_expr(&self) -> Expr<Self> {
                Expr::constant(self)
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
numbers!(false: f32, f64);
constants!((), bool, String, IntOrString, Quantity);
assign!(String => IntOrString, Quantity, Json);
assign!(bool => Json);
assign!(Json => String, bool);

impl Printable for String {
    const IS_TEXT: bool = true;
}
impl Printable for bool {}
impl Printable for IntOrString {}
impl Printable for Quantity {}
impl Printable for Time {}
impl Printable for Json {}
impl Addable for String {}
impl Ordered for String {}
impl Ordered for Time {}
impl Ordered for Json {}

impl Operand for f64 {
    type Type = Self;

    fn to_expr(&self) -> Expr<Self> {
        let refuse = || {
            Node::Invalid(Diagnostic::coded(ErrorCode::InvalidDefinition, format!("{self} has no JSON form")))
        };
        Expr::new(serde_json::Number::from_f64(*self).map_or_else(refuse, |it| Node::Scalar(it.into())))
    }
}

impl Operand for f32 {
    type Type = Self;

    fn to_expr(&self) -> Expr<Self> {
        // By way of its digits, so that 0.1 stays 0.1.
        self.to_string().parse().unwrap_or(f64::NAN).to_expr().cast()
    }
}

impl Operand for str {
    type Type = String;

    fn to_expr(&self) -> Expr<String> {
        Expr::new(self)
    }
}

impl Operand for char {
    type Type = String;

    fn to_expr(&self) -> Expr<String> {
        self.to_string().to_expr()
    }
}

impl Operand for Json {
    type Type = Self;

    fn to_expr(&self) -> Expr<Self> {
        Expr::new(self.clone())
    }
}

impl<T> Operand for Expr<T> {
    type Type = T;

    fn to_expr(&self) -> Self {
        self.clone()
    }
}

impl<V: Operand + ?Sized> Operand for &V {
    type Type = V::Type;

    fn to_expr(&self) -> Expr<V::Type> {
        V::to_expr(self)
    }
}

impl<V: Operand> Operand for Option<V> {
    type Type = V::Type;

    fn to_expr(&self) -> Expr<V::Type> {
        self.as_ref().map_or_else(|| Expr::new(Node::Absent), V::to_expr)
    }
}

impl<V: Operand> Operand for [V] {
    type Type = Vec<V::Type>;

    fn to_expr(&self) -> Expr<Self::Type> {
        Expr::new(Node::List(self.iter().map(|item| item.to_expr().node).collect()))
    }
}

impl<V: Operand, const N: usize> Operand for [V; N] {
    type Type = Vec<V::Type>;

    fn to_expr(&self) -> Expr<Self::Type> {
        self[..].to_expr()
    }
}

impl<V: Operand> Operand for Vec<V> {
    type Type = Vec<V::Type>;

    fn to_expr(&self) -> Expr<Self::Type> {
        self[..].to_expr()
    }
}

impl<K: AsRef<str>, V: Operand> Operand for BTreeMap<K, V> {
    type Type = BTreeMap<String, V::Type>;

    fn to_expr(&self) -> Expr<Self::Type> {
        Expr::new(Node::object(self.iter().map(|(key, value)| (key.as_ref(), value.to_expr().node))))
    }
}

impl<K: AsRef<str>, V: Operand, S> Operand for HashMap<K, V, S> {
    type Type = BTreeMap<String, V::Type>;

    fn to_expr(&self) -> Expr<Self::Type> {
        self.iter().map(|(key, value)| (key.as_ref(), value)).collect::<BTreeMap<_, _>>().to_expr()
    }
}
