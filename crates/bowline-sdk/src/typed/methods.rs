//! The methods that `cel!` knows, each with the meaning that it has in Rust. Its documentation lists them.

#![allow(clippy::wrong_self_convention, reason = "the names are those of Rust's own methods")]

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Serialize;

use super::operand::{Number, Ordered, Printable, Unset};
use super::operators::display;
use super::{Expr, Fits};
use crate::tree::Node;

#[doc(hidden)]
impl<T> Expr<T> {
    pub fn is_some(self) -> Expr<bool> {
        Expr::new(self.node.is_there())
    }

    pub fn is_none(self) -> Expr<bool> {
        Expr::new(self.node.is_there().negated())
    }

    pub fn is_some_and(self, test: impl FnOnce(Self) -> Expr<bool>) -> Expr<bool> {
        Expr::new(self.node.is_there().and(test(self).node))
    }

    pub fn map_or<U>(self, fallback: impl Fits<U>, convert: impl FnOnce(Self) -> Expr<U>) -> Expr<U> {
        Expr::new(Node::choose(self.node.is_there(), convert(self).node, fallback.fit().node))
    }

    pub fn unwrap_or(self, fallback: impl Fits<T>) -> Self {
        Self::new(self.node.or_else(fallback.fit().node))
    }

    pub fn and_then<U>(self, convert: impl FnOnce(Self) -> Expr<U>) -> Expr<U> {
        self.map_or(Unset, convert)
    }

    pub fn unwrap_or_else<V: Fits<T>>(self, fallback: impl FnOnce() -> V) -> Self {
        self.unwrap_or(fallback())
    }

    pub fn unwrap_or_default(self) -> Self
    where
        T: Default + Serialize,
    {
        Self::new(self.node.or_else(Self::constant(&T::default()).node))
    }

    pub fn or(self, other: impl Fits<T>) -> Self {
        self.unwrap_or(other)
    }

    pub fn min(self, other: impl Fits<T>) -> Self
    where
        T: Ordered,
    {
        self.unless("<=", other.fit().node)
    }

    pub fn max(self, other: impl Fits<T>) -> Self
    where
        T: Ordered,
    {
        self.unless(">=", other.fit().node)
    }

    pub fn abs(self) -> Self
    where
        T: Number,
    {
        let opposite = self.clone().__negate().node;
        self.unless(">=", opposite)
    }

    pub fn to_string(self) -> Expr<String>
    where
        T: Printable,
    {
        display(self)
    }

    /// Itself if it compares so with the other, and else the other.
    fn unless(self, operator: &'static str, other: Node) -> Self {
        Self::new(Node::choose(self.node.clone().binary(operator, other.clone()), self.node, other))
    }

    fn call<U>(self, name: &'static str, arguments: impl Into<Vec<Node>>) -> Expr<U> {
        Expr::new(self.node.method(name, arguments))
    }
}

/// Text, a list or a map.
pub trait Measured: Sized {
    fn size(value: Expr<Self>) -> Expr<usize> {
        value.call("size", [])
    }
}

impl Measured for String {
    /// CEL counts characters, and Rust bytes.
    fn size(text: Expr<Self>) -> Expr<usize> {
        Expr::new(text.node.through("bytes").method("size", []))
    }
}

impl<T> Measured for Vec<T> {}
impl<T> Measured for BTreeMap<String, T> {}

#[doc(hidden)]
impl<T: Measured> Expr<T> {
    pub fn len(self) -> Expr<usize> {
        T::size(self)
    }

    pub fn is_empty(self) -> Expr<bool> {
        Expr::new(self.node.method("size", []).binary("==", 0.into()))
    }
}

/// Text or a list.
pub trait Searched: Sized {
    type Part;

    fn contains(whole: Expr<Self>, part: Expr<Self::Part>) -> Expr<bool>;
}

impl Searched for String {
    type Part = Self;

    fn contains(text: Expr<Self>, part: Expr<Self>) -> Expr<bool> {
        text.call("contains", [part.node])
    }
}

impl<T> Searched for Vec<T> {
    type Part = T;

    fn contains(list: Expr<Self>, item: Expr<T>) -> Expr<bool> {
        Expr::new(item.node.binary("in", list.node))
    }
}

#[doc(hidden)]
impl<T: Searched> Expr<T> {
    pub fn contains(self, part: impl Fits<T::Part>) -> Expr<bool> {
        T::contains(self, part.fit())
    }
}

/// `Option::map`, for all but lists, whose own `map` comes first.
pub trait OptionMap<T> {
    fn map<U>(self, convert: impl FnOnce(Expr<T>) -> Expr<U>) -> Expr<U>;
}

impl<T> OptionMap<T> for Expr<T> {
    fn map<U>(self, convert: impl FnOnce(Self) -> Expr<U>) -> Expr<U> {
        self.and_then(convert)
    }
}

#[doc(hidden)]
impl Expr<String> {
    pub fn starts_with(self, start: impl Fits<String>) -> Expr<bool> {
        self.call("startsWith", [start.fit().node])
    }

    pub fn ends_with(self, end: impl Fits<String>) -> Expr<bool> {
        self.call("endsWith", [end.fit().node])
    }

    pub fn trim(self) -> Self {
        self.call("trim", [])
    }

    pub fn replace(self, from: impl Fits<String>, to: impl Fits<String>) -> Self {
        self.call("replace", [from.fit().node, to.fit().node])
    }

    pub fn split(self, separator: impl Fits<String>) -> Expr<Vec<String>> {
        self.call("split", [separator.fit().node])
    }

    pub fn to_ascii_lowercase(self) -> Self {
        self.call("lowerAscii", [])
    }

    pub fn to_ascii_uppercase(self) -> Self {
        self.call("upperAscii", [])
    }
}

#[doc(hidden)]
impl Expr<ByteString> {
    pub fn text(self) -> Expr<String> {
        Expr::new(self.node.through("string"))
    }
}

#[doc(hidden)]
impl<T> Expr<Vec<T>> {
    pub fn count(self) -> Expr<usize> {
        self.len()
    }

    pub fn first(self) -> Expr<T> {
        Expr::new(self.node.index(0.into(), false, true))
    }

    pub fn last(self) -> Expr<T> {
        let position = self.clone().len().node.binary("-", 1.into());
        Expr::new(self.node.index(position, false, true))
    }

    pub fn any(self, test: impl FnOnce(Expr<T>) -> Expr<bool>) -> Expr<bool> {
        self.each("exists", test)
    }

    pub fn all(self, test: impl FnOnce(Expr<T>) -> Expr<bool>) -> Expr<bool> {
        self.each("all", test)
    }

    pub fn filter(self, test: impl FnOnce(Expr<T>) -> Expr<bool>) -> Self {
        self.each("filter", test)
    }

    pub fn find(self, test: impl FnOnce(Expr<T>) -> Expr<bool>) -> Expr<T> {
        self.filter(test).first()
    }

    pub fn map<U>(self, convert: impl FnOnce(Expr<T>) -> Expr<U>) -> Expr<Vec<U>> {
        self.each("map", convert)
    }

    pub fn chain(self, more: impl Fits<Vec<T>>) -> Self {
        Self::new(self.node.binary("+", more.fit().node))
    }

    pub fn join(self, separator: impl Fits<String>) -> Expr<String>
    where
        Expr<T>: Fits<String>,
    {
        self.call("join", [separator.fit().node])
    }

    pub fn sum(self) -> Expr<T>
    where
        T: Number,
    {
        self.call("sum", [])
    }

    fn each<U, R>(self, name: &'static str, body: impl FnOnce(Expr<T>) -> Expr<U>) -> Expr<R> {
        Expr::new(self.node.each(name, |item| body(Expr::new(item)).node))
    }
}

#[doc(hidden)]
impl<T> Expr<BTreeMap<String, T>> {
    pub fn contains_key(self, key: impl Fits<String>) -> Expr<bool> {
        Expr::new(key.fit().node.binary("in", self.node))
    }

    /// Sorted, since kro visits them in random order.
    pub fn keys(self) -> Expr<Vec<String>> {
        Expr::new(self.node.each("map", |key| key).method("sort", []))
    }

    pub fn values(self) -> Expr<Vec<T>> {
        self.clone().keys().map(|key| self.__index(key))
    }
}
