//! Calls of functions, methods and operators.

use super::{Checker, TypeError, suggest};
use crate::syntax::{Application, Expr, Kind};
use crate::{Type, library};

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, call: &'a Application) -> Result<Type, TypeError> {
        if let Some(name) = self.misspelt_in_namespace(call) {
            return Err(self.unknown_function(&name));
        }
        if let ("format", [format, Expr { kind: Kind::List(items), .. }]) =
            (call.name.as_str(), &call.arguments[..])
            && let Some(format) = format.as_text().filter(|_| call.is_method)
        {
            let found: Vec<_> = items.iter().map(|item| self.item(item)).collect();
            return library::check_format(format, &found).map(|()| Type::String).map_err(TypeError::Format);
        }
        let found: Vec<_> = call.arguments.iter().map(|argument| self.check(argument)).collect();
        match self.declarations.functions.get(&call.name).filter(|_| !call.is_method) {
            Some(signatures) => declared(&call.name, signatures, found),
            None => self.built_in(call, found),
        }
    }

    fn built_in(&self, call: &Application, found: Vec<Type>) -> Result<Type, TypeError> {
        // kro lets numbers of different types be compared, though only inside a macro.
        if let ("<" | "<=" | ">" | ">=", [left, right]) = (call.name.as_str(), found.as_slice())
            && !self.locals.is_empty()
            && [left, right].iter().all(|it| matches!(it, Type::Int | Type::Uint | Type::Double))
        {
            return Ok(Type::Bool);
        }
        let signatures =
            |is_method| library::lookup(&call.name, is_method).iter().flat_map(|it| &it.signatures);
        let (allowed, refused): (Vec<_>, Vec<_>) = signatures(call.is_method)
            .filter_map(|signature| Some((signature, signature.apply(&found)?)))
            .partition(|(signature, _)| self.declarations.allows_extensions || !signature.is_extension);
        let results = allowed.into_iter().map(|(_, result)| result);
        if let Some(result) = results.reduce(|one, other| if one == other { one } else { Type::Dyn }) {
            return Ok(result);
        }
        if let Some((signature, _)) = refused.first() {
            return Err(TypeError::NotInKro { signature: signature.text });
        }
        let mut accepted: Vec<_> =
            signatures(true).chain(signatures(false)).map(|it| it.text.to_owned()).collect();
        accepted.dedup();
        if accepted.is_empty() {
            return Err(self.unknown_function(&call.name));
        }
        accepted.retain(|_| !call.is_operator());
        Err(TypeError::Arguments { name: call.name.clone(), found, accepted })
    }

    /// The parser takes `random.seededStrnig(...)` for a method of a variable `random`.
    fn misspelt_in_namespace(&self, call: &Application) -> Option<String> {
        let receiver = call.arguments.first().filter(|_| call.is_method)?.as_variable()?;
        let is_namespace =
            || library::names().any(|name| name.split_once('.').is_some_and(|it| it.0 == receiver));
        (self.variable(receiver, false).is_err() && is_namespace())
            .then(|| format!("{receiver}.{}", call.name))
    }

    fn unknown_function(&self, name: &str) -> TypeError {
        let declared = self.declarations.functions.keys().map(String::as_str);
        let closest = suggest(name, library::names().chain(declared));
        TypeError::UnknownFunction { name: name.to_owned(), closest }
    }
}

fn declared(name: &str, signatures: &[(Vec<Type>, Type)], found: Vec<Type>) -> Result<Type, TypeError> {
    let mut accepted = Vec::new();
    for (parameters, result) in signatures {
        if parameters.len() == found.len()
            && parameters.iter().zip(&found).all(|(it, found)| it.unify(found).is_some())
        {
            return Ok(result.clone());
        }
        let parameters: Vec<_> = parameters.iter().map(Type::to_string).collect();
        accepted.push(format!("{name}({}) -> {result}", parameters.join(", ")));
    }
    Err(TypeError::Arguments { name: name.to_owned(), found, accepted })
}
