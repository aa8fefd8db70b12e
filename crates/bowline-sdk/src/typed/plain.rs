//! Ordinary values inside the macros, and the steps through `Option` and `Box`.
//!
//! The macros cannot see types, so they write the same calls for every value. An inherent method answers where
//! there is one, and a method of these traits everywhere else. No two inherent methods of `Expr` or `Slot` share a
//! name: after a misspelt field the type is unknown, and the compiler would add an error about the choice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Deref;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSON;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::Serialize;
use serde_json::Value as Json;

use super::slot::Slot;
use super::{Expr, Operand};
use crate::tree::Node;

/// A borrow of an ordinary value.
pub struct Plain<'a, T: ?Sized>(&'a T);

pub trait Ordinary {
    fn __root(&self) -> Plain<'_, Self> {
        Plain(self)
    }
}

impl<T: ?Sized> Ordinary for T {}

impl<'a, T: ?Sized> Plain<'a, T> {
    pub fn __field<U: ?Sized>(self, _name: &str, read: fn(&T) -> &U) -> Plain<'a, U> {
        Plain(read(self.0))
    }
}

impl<T: ?Sized> Deref for Plain<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T: Operand + ?Sized> Plain<'_, T> {
    pub fn __lift(self) -> Expr<T::Type> {
        self.0.to_expr()
    }
}

pub trait SerializedOption<T> {
    fn __lift(self) -> Expr<T>
    where
        T: Serialize;
}

impl<T> SerializedOption<T> for Plain<'_, Option<T>> {
    fn __lift(self) -> Expr<T>
    where
        T: Serialize,
    {
        self.0.as_ref().map_or_else(|| Expr::new(Node::Absent), Expr::constant)
    }
}

/// It takes `&self`, and so comes after the others.
pub trait Serialized<T> {
    fn __lift(&self) -> Expr<T>
    where
        T: Serialize;
}

impl<T> Serialized<T> for Plain<'_, T> {
    fn __lift(&self) -> Expr<T>
    where
        T: Serialize,
    {
        Expr::constant(self.0)
    }
}

/// The steps where there is nothing to step through.
pub trait Settled: Sized {
    fn __unopt(self) -> Self {
        self
    }

    fn __plain(self) -> Self {
        self
    }
}

impl<T> Settled for Expr<T> {}
impl<T> Settled for Slot<T> {}
impl<T: ?Sized> Settled for Plain<'_, T> {}

impl<T> Plain<'_, Expr<T>> {
    pub fn __unopt(self) -> Expr<T> {
        self.0.clone()
    }
}

#[doc(hidden)]
impl<T> Expr<Option<T>> {
    pub fn __unopt(self) -> Expr<T> {
        Expr::new(self.node)
    }
}

impl<T> Slot<Option<T>> {
    pub fn __unopt(self) -> Slot<T> {
        Slot::new()
    }
}

/// A type that has the same JSON as a plainer one.
pub trait Disguised {
    type Plain;
}

#[doc(hidden)]
impl<T: Disguised> Expr<T> {
    pub fn __plain(self) -> Expr<T::Plain> {
        Expr::new(self.node)
    }
}

impl<T: Disguised> Slot<T> {
    pub fn __plain(self) -> Slot<T::Plain> {
        Slot::new()
    }
}

macro_rules! disguised {
    ($(<$($parameter:ident),*> $from:ty => $to:ty;)*) => {$(
        impl<$($parameter),*> Disguised for $from {
            type Plain = $to;
        }
    )*};
}

disguised! {
    <T> Box<T> => T;
    <T> BTreeSet<T> => Vec<T>;
    <T, S> HashSet<T, S> => Vec<T>;
    <T, S> HashMap<String, T, S> => BTreeMap<String, T>;
    <> JSON => Json;
    <> RawExtension => Json;
}
