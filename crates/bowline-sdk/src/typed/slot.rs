//! Building a struct, map or list while the compiler follows along in the real type.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use bowline_core::{Diagnostic, ErrorCode};
use schemars::JsonSchema;
use serde_json::Value as Json;

use super::{Expr, Fits};
use crate::schema::Fields;
use crate::tree::{Demand, Node, caller};

/// A place that wants a `T`.
pub struct Slot<T>(PhantomData<fn() -> T>);

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

impl<T> Slot<T> {
    #[expect(clippy::new_without_default, reason = "only the macros make one")]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub fn of(_witness: impl FnOnce() -> Expr<T>) -> Self {
        Self::new()
    }

    pub fn list_of(_witness: impl FnOnce() -> Expr<T>) -> Slot<Vec<T>> {
        Slot::new()
    }

    pub fn map_of(_witness: impl FnOnce() -> Expr<T>) -> Slot<BTreeMap<String, T>> {
        Slot::new()
    }

    pub fn absent(self) -> Expr<T> {
        Expr::new(Node::Absent)
    }

    pub fn record(self) -> Record<T> {
        Record { fields: BTreeMap::new(), demand: None, rest: Node::Absent, of: PhantomData }
    }

    pub fn list(self) -> List<T>
    where
        T: Listed,
    {
        List(Vec::new(), PhantomData)
    }
}

pub trait Put<T> {
    fn __put(self, value: impl Fits<T>) -> Expr<T>;
}

impl<T> Put<T> for Slot<T> {
    fn __put(self, value: impl Fits<T>) -> Expr<T> {
        value.fit()
    }
}

impl Slot<Json> {
    pub fn __put<T>(self, value: Expr<T>) -> Expr<Json> {
        Expr::new(value.node)
    }
}

#[diagnostic::on_unimplemented(message = "expected `{Self}`, found a list")]
pub trait Listed {
    type Item;
}

impl<T> Listed for Vec<T> {
    type Item = T;
}

impl Listed for Json {
    type Item = Self;
}

pub struct List<T>(Vec<Node>, PhantomData<fn() -> T>);

impl<T: Listed> List<T> {
    pub fn item<V>(mut self, fill: impl FnOnce(Slot<T::Item>) -> Expr<V>) -> Self {
        self.0.push(fill(Slot::new()).node);
        self
    }

    pub fn finish(self) -> Expr<T> {
        Expr::new(Node::List(self.0))
    }
}

#[diagnostic::on_unimplemented(
    message = "expected `{Self}`, found a map",
    note = "the fields of a struct are written without quotes"
)]
pub trait Keyed {
    type Value;
}

impl<T> Keyed for BTreeMap<String, T> {
    type Value = T;
}

impl Keyed for Json {
    type Value = Self;
}

pub struct Record<T> {
    fields: BTreeMap<String, Node>,
    demand: Option<Demand>,
    rest: Node,
    of: PhantomData<fn() -> T>,
}

impl<T> Record<T> {
    /// The witness is never called: it is there for the compiler to check.
    #[track_caller]
    pub fn field<U, V>(
        mut self,
        name: &str,
        _witness: fn(&T) -> &U,
        fill: impl FnOnce(Slot<U>) -> Expr<V>,
    ) -> Self
    where
        T: JsonSchema + 'static,
    {
        let (known, location) = (Fields::of::<T>(), caller());
        self.demand.get_or_insert_with(|| known.demand(location));
        match known.find(name) {
            Ok(field) => self.insert(&field.key, fill(Slot::new()).node),
            Err(problem) => self.insert(name, Expr::<()>::invalid(problem).node),
        }
    }

    #[track_caller]
    pub fn entry<V>(self, key: &str, fill: impl FnOnce(Slot<T::Value>) -> Expr<V>) -> Self
    where
        T: Keyed,
    {
        self.insert(key, fill(Slot::new()).node)
    }

    pub fn rest(mut self, rest: impl Fits<T>) -> Self {
        self.rest = self.rest.merged(rest.fit().node, false);
        self
    }

    pub fn finish(self) -> Expr<T> {
        // What a computed rest will bring is not known.
        let demand = self.demand.filter(|_| matches!(self.rest, Node::Absent | Node::Object(..)));
        Expr::new(self.rest.merged(Node::Object(self.fields, demand), false))
    }

    #[track_caller]
    fn insert(mut self, key: &str, value: Node) -> Self {
        if self.fields.insert(key.to_owned(), value).is_some() {
            let twice = Diagnostic::coded(ErrorCode::InvalidDefinition, format!("`{key}` is given twice"));
            self.fields.insert(key.to_owned(), Expr::<()>::invalid(twice).node);
        }
        self
    }
}
