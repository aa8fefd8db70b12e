//! Values during evaluation. Lists and maps from JSON are borrowed, and read only where they are used.

mod compare;
mod json;
mod list;
mod map;
mod network;
mod quantity;
mod time;
mod url;

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use bowline_core::{Limit, LimitExceeded};
use bowline_template::semver::Version;
pub use json::{Dialect, decode_base64};
pub use list::List;
pub use map::{Key, Map};
pub use network::{Cidr, parse_ip};
pub use quantity::Quantity;
pub use time::{NANOS_PER_SECOND, Timestamp, parse_duration, seconds_text};
pub use url::Url;

use crate::budget::Budget;
use crate::syntax::Literal;

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Arc<str>),
    Bytes(Arc<[u8]>),
    Timestamp(Timestamp),
    /// In nanoseconds.
    Duration(i64),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Value<'a>>>),
    Type(&'static str),
    Ip(IpAddr),
    Cidr(Cidr),
    Quantity(Rc<Quantity>),
    Semver(Rc<Version>),
    Url(Rc<Url>),
    Omit,
}

/// Why an operation failed. Its texts are static, so that no value can get into a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The operation is not defined for these types.
    Types,
    Invalid(&'static str),
    /// The value, of the named type, has no JSON form.
    NotJson(&'static str),
    Limit(LimitExceeded),
}

impl From<LimitExceeded> for Fault {
    fn from(limit: LimitExceeded) -> Self {
        Self::Limit(limit)
    }
}

pub type Outcome<'a> = Result<Value<'a>, Fault>;

pub const OVERFLOW: Fault = Fault::Invalid("the result is out of range");

/// A list or map takes the memory of several items even when it is empty.
const CONTAINER_STEPS: usize = 4;

impl<'a> Value<'a> {
    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::String(text.into())
    }

    pub fn count(number: usize) -> Self {
        Self::Int(number.try_into().unwrap_or(i64::MAX))
    }

    pub fn list(items: Vec<Self>, budget: &Budget) -> Outcome<'a> {
        List::new(items, crate::ListKind::Atomic, budget).map(Self::List)
    }

    pub fn optional(content: Option<Self>, budget: &Budget) -> Outcome<'a> {
        depth_above(&content, budget)?;
        Ok(Self::Optional(content.map(Rc::new)))
    }

    /// What `type()` gives.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Url(_) => "kubernetes.URL",
            Self::Omit => "kro.omit",
        }
    }

    /// The bytes of text that an operation on this value may have to read.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Semver(version) => version.original().len(),
            Self::Url(url) => url.text_bytes(),
            _ => 0,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth(),
            Self::Map(map) => map.depth(),
            Self::Optional(Some(content)) => 1 + content.depth(),
            _ => 0,
        }
    }
}

/// The depth of a container of these values. Variables let a shallow expression build a deep value,
/// which could not be dropped without overflowing the stack.
fn depth_above<'v, 'a: 'v>(
    content: impl IntoIterator<Item = &'v Value<'a>>,
    budget: &Budget,
) -> Result<usize, LimitExceeded> {
    let depth = 1 + content.into_iter().map(Value::depth).max().unwrap_or(0);
    budget.limits.check(Limit::ExpressionDepth, depth).map(|()| depth)
}

impl From<&Literal> for Value<'_> {
    fn from(literal: &Literal) -> Self {
        match literal {
            Literal::Null => Self::Null,
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Int(value) => Self::Int(*value),
            Literal::Uint(value) => Self::Uint(*value),
            Literal::Double(value) => Self::Double(*value),
            Literal::String(text) => Self::String(text.clone()),
            Literal::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Literal::Type(name) => Self::Type(name),
        }
    }
}
