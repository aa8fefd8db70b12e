//! Calls that are syntax: they bind variables or take their arguments unevaluated.

use std::collections::BTreeSet;

use super::{Application, Expr, Form, Item, Kind, Literal, Parse, Scoped, SyntaxError};
use crate::types::CONDITION_FIELDS;
use crate::{Located, library};

/// A name, a form, the number of variables, and whether a filter may come before the body.
const SCOPED: [(&str, Form, usize, bool); 15] = [
    ("all", Form::All, 1, false),
    ("all", Form::All, 2, false),
    ("exists", Form::Exists, 1, false),
    ("exists", Form::Exists, 2, false),
    ("exists_one", Form::ExistsOne, 1, false),
    ("exists_one", Form::ExistsOne, 2, false),
    ("existsOne", Form::ExistsOne, 2, false),
    ("filter", Form::Filter, 1, false),
    ("map", Form::ToList, 1, true),
    ("sortBy", Form::SortBy, 1, false),
    ("transformList", Form::ToList, 2, true),
    ("transformMap", Form::ToMap, 2, true),
    ("transformMapEntry", Form::ToEntries, 2, true),
    ("optMap", Form::OptMap, 1, false),
    ("optFlatMap", Form::OptFlatMap, 1, false),
];

const NEW_CONDITION: &str = "runtime.newCondition";

pub fn function(name: &str, mut arguments: Vec<Expr>) -> Parse<Kind> {
    if let Some(argument) = pop_only(&mut arguments, name == "has") {
        return match argument.kind {
            Kind::Select { operand, field, optional: false } => Ok(Kind::Has { operand, field }),
            _ => Err(broken(argument.offset, "has", "takes a field, as in `has(a.b)`")),
        };
    }
    if let Some(argument) = pop_only(&mut arguments, name == NEW_CONDITION) {
        arguments.push(condition_fields(argument)?);
    }
    // These take one list, or its items as separate arguments.
    if matches!(name, "math.least" | "math.greatest") && arguments.len() > 1 {
        let span = arguments[0].span.start..arguments[arguments.len() - 1].span.end;
        let items = arguments.into_iter().map(|value| Item { value, optional: false }).collect();
        arguments = vec![Expr::new(Kind::List(items), span.clone(), span.start)];
    }
    Ok(Kind::Call(Application { name: name.to_owned(), is_method: false, arguments }))
}

fn pop_only(arguments: &mut Vec<Expr>, wanted: bool) -> Option<Expr> {
    if wanted && arguments.len() == 1 { arguments.pop() } else { None }
}

pub fn method(receiver: Expr, name: &str, mut arguments: Vec<Expr>) -> Parse<Kind> {
    if let Some(qualified) = receiver.as_variable().map(|namespace| format!("{namespace}.{name}")) {
        if qualified == "cel.bind" && arguments.len() == 3 {
            let value = arguments.remove(1);
            return scoped("cel.bind", Form::Bind, value, 1, arguments);
        }
        if !library::lookup(&qualified, false).is_empty() {
            return function(&qualified, arguments);
        }
    }
    let count = arguments.len();
    let fitting = SCOPED.into_iter().find(|&(known, _, variables, may_filter)| {
        known == name && (count == variables + 1 || (may_filter && count == variables + 2))
    });
    if let Some((name, form, variables, _)) = fitting {
        return scoped(name, form, receiver, variables, arguments);
    }
    if let Some((name, ..)) = SCOPED.into_iter().find(|&(known, ..)| known == name) {
        return Err(broken(receiver.span.end, name, "takes the names of its variables, then an expression"));
    }
    arguments.insert(0, receiver);
    Ok(Kind::Call(Application { name: name.to_owned(), is_method: true, arguments }))
}

fn scoped(name: &'static str, form: Form, subject: Expr, count: usize, arguments: Vec<Expr>) -> Parse<Kind> {
    let mut arguments = arguments.into_iter();
    let mut variables = Vec::new();
    for argument in arguments.by_ref().take(count) {
        match argument.kind {
            Kind::Variable { name, global: false } if !variables.contains(&name) => variables.push(name),
            _ => return Err(broken(argument.offset, name, "needs the name of a new variable here")),
        }
    }
    let body = arguments.next_back().ok_or_else(|| broken(subject.offset, name, "needs an expression"))?;
    Ok(Kind::Scoped(Box::new(Scoped { name, form, subject, variables, filter: arguments.next(), body })))
}

/// Turns the bare keys of a condition into strings.
fn condition_fields(mut argument: Expr) -> Parse<Expr> {
    let Kind::Map(entries) = &mut argument.kind else {
        return Err(broken(argument.offset, NEW_CONDITION, "takes a map literal"));
    };
    let mut seen = BTreeSet::new();
    for (key, _) in entries {
        let known = CONDITION_FIELDS.into_iter().find(|&field| key.as_variable() == Some(field));
        let rule = "takes the keys type, status, reason and message, each once and without quotes";
        let field =
            known.filter(|&field| seen.insert(field)).ok_or(broken(key.offset, NEW_CONDITION, rule))?;
        key.kind = Kind::Literal(Literal::String(field.into()));
    }
    if seen.contains("type") && seen.contains("status") {
        Ok(argument)
    } else {
        Err(broken(argument.offset, NEW_CONDITION, "needs a type and a status"))
    }
}

fn broken(offset: usize, name: &'static str, rule: &'static str) -> Located<SyntaxError> {
    Located::new(offset, SyntaxError::Macro { name, rule })
}
