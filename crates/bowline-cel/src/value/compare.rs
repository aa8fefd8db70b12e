use std::cmp::Ordering;

use super::{Fault, Outcome, Value};
use crate::budget::{Budget, descend};

impl<'a> Value<'a> {
    /// Values of different types are unequal, except numbers.
    pub fn equals(&self, other: &Self, budget: &Budget) -> Result<bool, Fault> {
        budget.spend(1)?;
        budget.spend_bytes(self.text_bytes().min(other.text_bytes()))?;
        Ok(match (self, other) {
            (Self::List(left), Self::List(right)) => descend(|| left.equals(right, budget))?,
            (Self::Map(left), Self::Map(right)) => descend(|| left.equals(right, budget))?,
            (Self::Optional(Some(left)), Self::Optional(Some(right))) => {
                descend(|| left.equals(right, budget))?
            }
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Type(left), Self::Type(right)) => left == right,
            (Self::Ip(left), Self::Ip(right)) => left == right,
            (Self::Cidr(left), Self::Cidr(right)) => left == right,
            (Self::Quantity(left), Self::Quantity(right)) => left.compare(right).is_eq(),
            (Self::Semver(left), Self::Semver(right)) => left == right,
            (Self::Url(left), Self::Url(right)) => left == right,
            (Self::Omit, _) => return Err(Fault::Invalid("`omit()` cannot be compared")),
            _ => self.compare(other) == Ok(Ordering::Equal),
        })
    }

    /// The place of the first of `candidates` that equals this value.
    pub fn position_in(
        &self,
        candidates: impl Iterator<Item = Outcome<'a>>,
        budget: &Budget,
    ) -> Result<Option<usize>, Fault> {
        for (place, candidate) in candidates.enumerate() {
            if candidate?.equals(self, budget)? {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    pub fn compare(&self, other: &Self) -> Result<Ordering, Fault> {
        Ok(match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Int(left), Self::Int(right)) | (Self::Duration(left), Self::Duration(right)) => {
                left.cmp(right)
            }
            (Self::Uint(left), Self::Uint(right)) => left.cmp(right),
            (Self::Int(left), Self::Uint(right)) => i128::from(*left).cmp(&(*right).into()),
            (Self::Uint(left), Self::Int(right)) => i128::from(*left).cmp(&(*right).into()),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            (Self::Timestamp(left), Self::Timestamp(right)) => left.nanos().cmp(&right.nanos()),
            _ => {
                let (left, right) = self.as_double().zip(other.as_double()).ok_or(Fault::Types)?;
                left.partial_cmp(&right).ok_or(Fault::Invalid("NaN has no order"))?
            }
        })
    }

    pub fn as_double(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    /// Sorts items by their keys, which must all have one type. Items with equal keys keep their order.
    pub fn sorted_by_key(mut pairs: Vec<(Self, Self)>, budget: &Budget) -> Outcome<'a> {
        let passes = pairs.len().max(1).ilog2() as usize;
        for (key, _) in &pairs {
            budget.spend(passes)?;
            budget.spend_bytes(key.text_bytes().saturating_mul(passes))?;
            if key.type_name() != pairs[0].0.type_name() || key.compare(key).is_err() {
                return Err(Fault::Invalid("the items must all have one type, and an order"));
            }
        }
        pairs.sort_by(|(left, _), (right, _)| left.compare(right).unwrap_or(Ordering::Equal));
        Self::list(pairs.into_iter().map(|(_, item)| item).collect(), budget)
    }
}
