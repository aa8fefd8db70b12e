//! Macros that bind variables.

use super::{Checker, TypeError, content};
use crate::Type;
use crate::syntax::{Form, Scoped};

impl<'a> Checker<'a> {
    pub(super) fn scoped(&mut self, scoped: &'a Scoped) -> Result<Type, TypeError> {
        let (first, second) = variables(scoped, self.check(&scoped.subject))
            .unwrap_or_else(|error| (self.report(&scoped.subject, error), Type::Dyn));
        let outer = self.locals.len();
        self.locals.extend(scoped.variables.iter().map(String::as_str).zip([first.clone(), second]));
        scoped.filter.iter().for_each(|filter| self.condition(filter));
        let body = self.check(&scoped.body);
        self.locals.truncate(outer);
        Ok(result(scoped.form, first, body).unwrap_or_else(|error| self.report(&scoped.body, error)))
    }
}

fn variables(scoped: &Scoped, subject: Type) -> Result<(Type, Type), TypeError> {
    Ok(match (scoped.form, subject) {
        (Form::Bind, value) => (value, Type::Dyn),
        (Form::OptMap | Form::OptFlatMap, optional) => (content(optional)?, Type::Dyn),
        (_, Type::List(item, _)) if scoped.variables.len() == 1 => (Type::clone(&item), Type::Dyn),
        (_, Type::List(item, _)) => (Type::Int, Type::clone(&item)),
        (form, Type::Map(key, value)) if form != Form::SortBy => (Type::clone(&key), Type::clone(&value)),
        (_, Type::Dyn | Type::Nothing) => (Type::Dyn, Type::Dyn),
        (Form::SortBy, found) => return Err(TypeError::Mismatch { expected: "a list", found }),
        (_, found) => return Err(TypeError::Mismatch { expected: "a list or a map", found }),
    })
}

fn result(form: Form, first: Type, body: Type) -> Result<Type, TypeError> {
    let mismatch = |expected| TypeError::Mismatch { expected, found: body.clone() };
    let is_bool = body.unify(&Type::Bool).is_some();
    match form {
        Form::Bind => Ok(body),
        Form::OptMap => Ok(Type::optional(body)),
        Form::OptFlatMap => content(body).map(Type::optional),
        Form::All | Form::Exists | Form::ExistsOne if is_bool => Ok(Type::Bool),
        Form::Filter if is_bool => Ok(Type::list(first)),
        Form::All | Form::Exists | Form::ExistsOne | Form::Filter => Err(mismatch("bool")),
        Form::SortBy => match body {
            Type::Null
            | Type::List(..)
            | Type::Map(..)
            | Type::Optional(_)
            | Type::Object(_)
            | Type::Opaque(_) => Err(mismatch("a key that has an order")),
            _ => Ok(Type::list(first)),
        },
        Form::ToList => Ok(Type::list(body)),
        Form::ToMap => Ok(Type::map(first, body)),
        Form::ToEntries => match body {
            Type::Map(..) => Ok(body),
            Type::Dyn | Type::Nothing => Ok(Type::map(Type::Dyn, Type::Dyn)),
            _ => Err(mismatch("a map")),
        },
    }
}
