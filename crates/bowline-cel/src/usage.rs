//! What an expression uses, read from its syntax: branches that are never taken count too.

use std::collections::BTreeMap;

use crate::budget::descend;
use crate::syntax::{Expr, Kind};
use crate::types::type_named;

/// A use of a variable, such as `outputs["cert-manager"].host`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub variable: String,
    /// The fields and literal string keys that follow, up to the first step of another sort.
    pub path: Vec<String>,
    /// How many steps of `path` come before the first that allows for absence, by `?` or `has`.
    pub required: usize,
    pub offset: usize,
}

/// A call of a function or macro, such as `omit`, `random.seededInt`, `split` or `cel.bind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub function: String,
    /// A method's receiver comes first. Empty for a macro.
    pub arguments: Vec<Argument>,
    /// How many a macro binds.
    pub variables: usize,
    pub offset: usize,
}

/// What is known of an argument without evaluating it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    Text(String),
    /// A bare name.
    Variable(String),
    /// A map literal, with those of its entries whose key and value are string literals.
    Map(BTreeMap<String, String>),
    Other,
}

pub(crate) fn references(root: &Expr) -> Vec<Reference> {
    let mut found = Vec::new();
    collect_references(root, &mut Vec::new(), &mut found);
    found
}

fn collect_references<'a>(expr: &'a Expr, bound: &mut Vec<&'a str>, found: &mut Vec<Reference>) {
    let (mut path, mut required) = (Vec::new(), 0);
    let mut base = expr;
    while let Some((operand, step, is_optional)) = static_step(base) {
        path.push(step.to_owned());
        required = if is_optional { 0 } else { required + 1 };
        base = operand;
    }
    if let Kind::Variable { name, global } = &base.kind
        && (*global || !bound.contains(&name.as_str()))
        && type_named(name).is_none()
    {
        path.reverse();
        found.push(Reference { variable: name.clone(), path, required, offset: base.offset });
    }
    base.for_each_child(|child, names| {
        bound.extend(names.iter().map(String::as_str));
        descend(|| collect_references(child, bound, found));
        bound.truncate(bound.len() - names.len());
    });
}

fn static_step(expr: &Expr) -> Option<(&Expr, &str, bool)> {
    match &expr.kind {
        Kind::Select { operand, field, optional } => Some((operand, field, *optional)),
        Kind::Has { operand, field } => Some((operand, field, true)),
        Kind::Index { operand, key, optional } => Some((operand, key.as_text()?, *optional)),
        _ => None,
    }
}

pub(crate) fn calls(root: &Expr) -> Vec<Call> {
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(expr) = pending.pop() {
        let (function, arguments) = match &expr.kind {
            Kind::Call(call) if !call.is_operator() => {
                (Some(call.name.as_str()), call.arguments.iter().map(describe).collect())
            }
            Kind::Scoped(scoped) => (Some(scoped.name), Vec::new()),
            Kind::Has { .. } => (Some("has"), Vec::new()),
            _ => (None, Vec::new()),
        };
        let variables = if let Kind::Scoped(scoped) = &expr.kind { scoped.variables.len() } else { 0 };
        found.extend(function.map(|name| Call {
            function: name.to_owned(),
            arguments,
            variables,
            offset: expr.offset,
        }));
        expr.for_each_child(|child, _| pending.push(child));
    }
    found.sort_by_key(|call| call.offset);
    found
}

fn describe(argument: &Expr) -> Argument {
    match &argument.kind {
        Kind::Variable { name, .. } => Argument::Variable(name.clone()),
        Kind::Map(entries) => Argument::Map(
            entries
                .iter()
                .filter_map(|(key, item)| Some((key.as_text()?.to_owned(), item.value.as_text()?.to_owned())))
                .collect(),
        ),
        _ => argument.as_text().map_or(Argument::Other, |text| Argument::Text(text.to_owned())),
    }
}
