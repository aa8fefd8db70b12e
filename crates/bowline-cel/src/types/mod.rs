//! Static types, and how they come from schemas.

mod fit;
mod object;
mod schema;
mod unify;

use std::fmt;
use std::sync::{Arc, LazyLock};

pub use fit::Misfit;
pub use object::Object;
pub use schema::Resolver;

pub(crate) const CONDITION_FIELDS: [&str; 4] = ["type", "status", "reason", "message"];

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Known only at evaluation.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
    List(Arc<Type>, ListKind),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    Object(Arc<Object>),
    /// A value with no JSON form: a type, URL, quantity, address, network or version.
    Opaque(&'static str),
    /// What an empty list, map or optional holds. The type of a result has `Dyn` in its place.
    Nothing,
}

/// A schema's `x-kubernetes-list-type`, which decides what `==` and `+` do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ListKind {
    #[default]
    Atomic,
    Set,
    /// With the fields that identify an item.
    Map(Arc<[String]>),
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(item.into(), ListKind::Atomic)
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub(crate) fn optional(inner: Self) -> Self {
        Self::Optional(inner.into())
    }

    /// An object with exactly these fields. Messages call it `name`.
    pub fn object(name: &str, fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Object(Object::closed(name, fields).into())
    }

    /// What `runtime.newCondition` and `runtime.condition` give.
    pub fn condition() -> Self {
        static CONDITION: LazyLock<Type> = LazyLock::new(|| {
            Type::object("kro.run.Condition", CONDITION_FIELDS.map(|field| (field.to_owned(), Type::String)))
        });
        CONDITION.clone()
    }

    /// The type under a key of an object or map, or `None` if a value of this type cannot have that key.
    pub fn field(&self, key: &str) -> Option<Self> {
        match self {
            Self::Object(object) => object.field(key),
            Self::Map(_, value) => Some(Self::clone(value)),
            Self::Dyn | Self::Nothing => Some(Self::Dyn),
            _ => None,
        }
    }

    /// The type of a list's items, or `None` if a value of this type cannot be a list.
    pub fn item(&self) -> Option<Self> {
        match self {
            Self::List(item, _) => Some(Self::clone(item)),
            Self::Dyn | Self::Nothing => Some(Self::Dyn),
            _ => None,
        }
    }

    /// The content of an optional; any other type as it is.
    pub fn required(&self) -> &Self {
        match self {
            Self::Optional(inner) => inner,
            other => other,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dyn | Self::Nothing => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::Opaque(name) => name,
            Self::List(item, _) => return write!(f, "list({item})"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Optional(inner) => return write!(f, "optional({inner})"),
            Self::Object(object) => return write!(f, "object({})", object.name()),
        })
    }
}

/// The names that stand for a type in an expression, as in `type(x) == string`.
pub(crate) fn type_named(name: &str) -> Option<&'static str> {
    const NAMES: [&str; 15] = [
        "bool",
        "bytes",
        "double",
        "google.protobuf.Duration",
        "google.protobuf.Timestamp",
        "int",
        "list",
        "map",
        "net.CIDR",
        "net.IP",
        "null_type",
        "optional_type",
        "string",
        "type",
        "uint",
    ];
    NAMES.into_iter().find(|&known| known == name)
}
