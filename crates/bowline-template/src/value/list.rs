use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use super::memory::Charge;
use super::{Str, Value, dismantle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListType {
    /// `[]interface{}`
    Any,
    /// `[]string`
    Strings,
    /// `[]int`
    Ints,
    /// Any other slice type, by its Go name.
    Other(&'static str),
}

impl ListType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "[]interface {}",
            Self::Strings => "[]string",
            Self::Ints => "[]int",
            Self::Other(name) => name,
        }
    }
}

/// An immutable Go slice.
#[derive(Clone)]
pub struct List(Rc<Items>);

struct Items {
    go_type: ListType,
    is_nil: bool,
    values: Vec<Value>,
    _charge: Charge,
}

impl List {
    pub fn new(go_type: ListType, values: Vec<Value>) -> Self {
        Self::build(go_type, false, values)
    }

    /// A nil slice, which is empty but encodes as `null`.
    pub fn nil(go_type: ListType) -> Self {
        Self::build(go_type, true, Vec::new())
    }

    /// A `[]string`.
    pub fn strings<S: Into<Str>>(items: impl IntoIterator<Item = S>) -> Self {
        Self::new(ListType::Strings, items.into_iter().map(|item| Value::String(item.into())).collect())
    }

    fn build(go_type: ListType, is_nil: bool, values: Vec<Value>) -> Self {
        let charge = Charge::new(size_of::<Items>() + 16 + size_of_val(values.as_slice()));
        Self(Rc::new(Items { go_type, is_nil, values, _charge: charge }))
    }

    pub fn go_type(&self) -> ListType {
        self.0.go_type
    }

    pub fn is_nil(&self) -> bool {
        self.0.is_nil
    }

    /// Whether both are one list, and not merely equal.
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn give_up_items(mut self, pending: &mut Vec<Value>) {
        if let Some(items) = Rc::get_mut(&mut self.0) {
            pending.extend(items.values.drain(..).filter(Value::is_container));
        }
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        dismantle(std::mem::take(&mut self.values));
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}

impl From<Vec<Value>> for List {
    fn from(values: Vec<Value>) -> Self {
        Self::new(ListType::Any, values)
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

/// Shallow, since a list may nest without bound.
impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.go_type().name(), self.len())
    }
}
