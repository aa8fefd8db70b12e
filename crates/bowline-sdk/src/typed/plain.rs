//! Ordinary values inside the macros, and the steps through `Option` and `Box`.
//!
//! The macros cannot see types, so they write the same calls for every value. An inherent method answers where
//! there is one, and a method of these traits everywhere else.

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

/// The steps where there is nothing to step through. With one name for both, every typo would get a second error.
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

macro_rules! step {
    ($name:ident: <$($parameter:ident),*> $from:ty => $to:ty) => {
        #[doc(hidden)]
        impl<$($parameter),*> Expr<$from> {
            pub fn $name(self) -> Expr<$to> {
                Expr::new(self.node)
            }
        }

        impl<$($parameter),*> Slot<$from> {
            pub fn $name(self) -> Slot<$to> {
                Slot::new()
            }
        }
    };
}

step!(__unopt: <T> Option<T> => T);
step!(__plain: <T> Box<T> => T);
step!(__plain: <T> BTreeSet<T> => Vec<T>);
step!(__plain: <T, S> HashSet<T, S> => Vec<T>);
step!(__plain: <T, S> HashMap<String, T, S> => BTreeMap<String, T>);
step!(__plain: <> JSON => Json);
step!(__plain: <> RawExtension => Json);
