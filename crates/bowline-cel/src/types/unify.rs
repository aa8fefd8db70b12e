//! How types meet inside an expression.

use super::Type;

impl Type {
    /// The type that covers both, or `None` if CEL does not let them stand for each other.
    pub(crate) fn unify(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Nothing, known) | (known, Self::Nothing) => known.clone(),
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::Null, nullable) | (nullable, Self::Null) if nullable.is_nullable() => nullable.clone(),
            (Self::List(left, _), Self::List(right, _)) => Self::list(left.unify(right)?),
            (Self::Optional(left), Self::Optional(right)) => Self::optional(left.unify(right)?),
            (Self::Map(left_key, left), Self::Map(right_key, right)) => {
                Self::map(left_key.unify(right_key)?, left.unify(right)?)
            }
            _ if self == other => self.clone(),
            _ => return None,
        })
    }

    fn is_nullable(&self) -> bool {
        matches!(
            self,
            Self::Object(_) | Self::Optional(_) | Self::Opaque(_) | Self::Timestamp | Self::Duration
        )
    }

    /// With `Dyn` for what stayed unknown.
    pub(crate) fn settled(&self) -> Self {
        match self {
            Self::Nothing => Self::Dyn,
            Self::List(item, kind) => Self::List(item.settled().into(), kind.clone()),
            Self::Map(key, value) => Self::map(key.settled(), value.settled()),
            Self::Optional(inner) => Self::optional(inner.settled()),
            other => other.clone(),
        }
    }

    /// The number of types that this one is written with.
    pub(crate) fn size(&self) -> usize {
        1 + match self {
            Self::List(inner, _) | Self::Optional(inner) => inner.size(),
            Self::Map(key, value) => key.size() + value.size(),
            _ => 0,
        }
    }
}
