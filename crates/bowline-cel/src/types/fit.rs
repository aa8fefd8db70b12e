//! Whether a result may be put in a field. This goes by structure, unlike the rules inside an expression.

use std::collections::BTreeSet;

use bowline_core::{Diagnose, ErrorCode};

use super::{Object, Type};
use crate::budget::descend;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    #[error("expected {expected}, found {found}")]
    Type { expected: Type, found: Type },
    #[error("`{found}` has the field `{field}`, which `{expected}` lacks")]
    Field { field: String, expected: String, found: String },
    #[error("in the field `{field}`: {cause}")]
    Within { field: String, cause: Box<Misfit> },
}

impl Diagnose for Misfit {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidExpression
    }

    fn hint(&self) -> Option<String> {
        let Self::Type { expected, found } = self else { return None };
        let convertible = matches!(expected, Type::String | Type::Int | Type::Double)
            && matches!(found, Type::String | Type::Int | Type::Uint | Type::Double | Type::Timestamp);
        (convertible || (expected, found) == (&Type::String, &Type::Bool))
            .then(|| format!("convert it with `{expected}(...)`"))
    }
}

impl Type {
    /// Whether a result of this type may be put where `expected` is, by kro's rules.
    pub fn fits(&self, expected: &Self) -> Result<(), Misfit> {
        Fitting::default().types(self, expected)
    }
}

#[derive(Default)]
struct Fitting {
    /// The origins of the objects compared so far, which ends the walk through recursive schemas.
    seen: BTreeSet<(String, String)>,
}

impl Fitting {
    fn types(&mut self, found: &Type, expected: &Type) -> Result<(), Misfit> {
        descend(|| match (found, expected) {
            (Type::Dyn | Type::Nothing | Type::Null, _) | (_, Type::Dyn) => Ok(()),
            (Type::Optional(inner), _) => self.types(inner, expected.required()),
            // In JSON these are text.
            (Type::String, Type::Bytes | Type::Timestamp | Type::Duration) => Ok(()),
            (Type::List(found, _), Type::List(expected, _)) => self.types(found, expected),
            (Type::Map(key, value), Type::Map(expected_key, expected_value)) => {
                self.types(key, expected_key).and_then(|()| self.types(value, expected_value))
            }
            (Type::Map(key, value), Type::Object(object)) => {
                self.types(key, &Type::String)?;
                each_field(object, |_, field| self.types(value, &field))
            }
            (Type::Object(object), Type::Map(key, value)) => {
                self.types(&Type::String, key)?;
                each_field(object, |_, field| self.types(&field, value))
            }
            (Type::Object(found), Type::Object(expected)) => self.objects(found, expected),
            _ if found == expected => Ok(()),
            _ => Err(Misfit::Type { expected: expected.clone(), found: found.clone() }),
        })
    }

    fn objects(&mut self, found: &Object, expected: &Object) -> Result<(), Misfit> {
        if expected.is_open || !self.seen.insert((found.origin.clone(), expected.origin.clone())) {
            return Ok(());
        }
        if let Some(field) = found.field_names().find(|&name| !expected.fields.contains_key(name)) {
            let (expected, found) = (expected.name.clone(), found.name.clone());
            return Err(Misfit::Field { field: field.to_owned(), expected, found });
        }
        each_field(found, |name, field| self.types(&field, &expected.field(name).unwrap_or(Type::Dyn)))
    }
}

fn each_field(object: &Object, mut test: impl FnMut(&str, Type) -> Result<(), Misfit>) -> Result<(), Misfit> {
    object.fields.iter().try_for_each(|(name, field)| {
        test(name, field.resolve())
            .map_err(|cause| Misfit::Within { field: name.clone(), cause: cause.into() })
    })
}
