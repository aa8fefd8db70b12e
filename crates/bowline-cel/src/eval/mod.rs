//! Evaluation, by walking the tree.

mod access;
mod bindings;
mod error;
mod scoped;

use std::collections::BTreeMap;

pub use bindings::{Bindings, Data};
use bowline_core::Limits;
pub use error::EvalError;
use serde_json::Value as Json;

use crate::budget::{Budget, descend};
use crate::syntax::{Application, Expr, Item, Kind};
use crate::types::type_named;
use crate::value::{Dialect, Fault, Map, Value};
use crate::{Located, Type, check, library};

/// The most characters of an expression that a message quotes.
const QUOTED_CHARACTERS: usize = 200;

pub fn evaluate(
    root: &Expr,
    source: &str,
    bindings: &Bindings<'_>,
    limits: &Limits,
) -> Result<Option<Json>, Located<EvalError>> {
    let budget = Budget::new(limits);
    let mut evaluator = Evaluator { root, bindings, budget: &budget, locals: Vec::new(), sum_types: None };
    let result = evaluator.eval(root).and_then(|value| value.to_json(Dialect::Field, &budget).at(root));
    result.map_err(|failure| failure.describe(source))
}

/// An error that is not yet put into words, since `||`, `&&` and the like often discard it.
#[derive(Clone)]
struct Failure<'t> {
    expr: &'t Expr,
    cause: Cause,
}

#[derive(Clone)]
enum Cause {
    Pending,
    Types(Vec<&'static str>),
    NotText(&'static str),
    Caller(String),
    Fault(Fault),
}

type Eval<'t, T> = Result<T, Failure<'t>>;

impl<'t> Failure<'t> {
    fn pending(expr: &'t Expr) -> Self {
        Self { expr, cause: Cause::Pending }
    }

    fn types<'v, 'd: 'v>(expr: &'t Expr, found: impl IntoIterator<Item = &'v Value<'d>>) -> Self {
        Self { expr, cause: Cause::Types(found.into_iter().map(Value::type_name).collect()) }
    }

    /// No other operand may outweigh this failure.
    fn is_final(&self) -> bool {
        matches!(self.cause, Cause::Fault(Fault::Limit(_)))
    }

    fn describe(self, source: &str) -> Located<EvalError> {
        let mut expression =
            source[self.expr.span.clone()].lines().map(str::trim).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = expression.char_indices().nth(QUOTED_CHARACTERS) {
            expression.replace_range(end.., "...");
        }
        let error = match self.cause {
            Cause::Pending => EvalError::Pending { path: expression },
            Cause::Types(found) => EvalError::Types { expression, found },
            Cause::NotText(found) => EvalError::NotText { expression, found },
            Cause::Caller(reason) => EvalError::Invalid { expression, reason },
            Cause::Fault(Fault::Types) => {
                EvalError::Invalid { expression, reason: "the types do not match".into() }
            }
            Cause::Fault(Fault::Invalid(reason)) => EvalError::Invalid { expression, reason: reason.into() },
            Cause::Fault(Fault::NotJson(found)) => EvalError::NotJson { expression, found },
            Cause::Fault(Fault::Limit(limit)) => limit.into(),
        };
        Located { offset: self.expr.offset, error }
    }
}

trait At<T> {
    fn at(self, expr: &Expr) -> Eval<'_, T>;
}

impl<T, E: Into<Fault>> At<T> for Result<T, E> {
    fn at(self, expr: &Expr) -> Eval<'_, T> {
        self.map_err(|fault| Failure { expr, cause: Cause::Fault(fault.into()) })
    }
}

/// Evaluates a tree that lives for `'t` over data that lives for `'d`.
struct Evaluator<'t, 'd> {
    root: &'t Expr,
    bindings: &'t Bindings<'d>,
    budget: &'t Budget,
    /// The variables of macros, innermost last. One that failed counts only if it is used.
    locals: Vec<(&'t str, Eval<'t, Value<'d>>)>,
    sum_types: Option<BTreeMap<usize, Type>>,
}

impl<'t, 'd> Evaluator<'t, 'd> {
    fn eval(&mut self, expr: &'t Expr) -> Eval<'t, Value<'d>> {
        self.budget.spend(1).and_then(|()| self.budget.spend_bytes(expr.name().len())).at(expr)?;
        descend(|| match &expr.kind {
            Kind::Literal(literal) => Ok(literal.into()),
            Kind::Variable { name, global } => self.variable(expr, name, *global),
            Kind::Select { operand, field, optional } => {
                let operand = self.eval(operand)?;
                self.access(expr, operand, &Value::text(field.as_str()), *optional)
            }
            Kind::Index { operand, key, optional } => match self.eval(operand)? {
                empty @ Value::Optional(None) => Ok(empty),
                operand => self.eval(key).and_then(|key| self.access(expr, operand, &key, *optional)),
            },
            Kind::Has { operand, field } => self.has(expr, operand, field),
            Kind::Call(call) => self.call(expr, call),
            Kind::Logic { decisive, operands } => {
                decide(*decisive, operands.iter().map(|operand| self.condition(operand)))
            }
            Kind::Conditional(parts) => {
                let branch = if self.condition(&parts[0])? { &parts[1] } else { &parts[2] };
                self.eval(branch)
            }
            Kind::List(items) => {
                let items =
                    items.iter().filter_map(|item| self.item(item).transpose()).collect::<Eval<_>>()?;
                Value::list(items, self.budget).at(expr)
            }
            Kind::Map(entries) => self.map(expr, entries),
            Kind::Scoped(scoped) => self.scoped(expr, scoped),
            Kind::Template(pieces) => self.template(pieces),
        })
    }

    fn variable(&self, expr: &'t Expr, name: &str, global: bool) -> Eval<'t, Value<'d>> {
        if !global && let Some((_, value)) = self.locals.iter().rfind(|(known, _)| *known == name) {
            return value.clone();
        }
        match self.bindings.variables.get(name) {
            Some(data) => Value::read(data.json, &data.shape, self.budget).at(expr),
            None => type_named(name).map(Value::Type).ok_or(Failure::pending(expr)),
        }
    }

    fn condition(&mut self, expr: &'t Expr) -> Eval<'t, bool> {
        match self.eval(expr)? {
            Value::Bool(value) => Ok(value),
            _ => Err(Fault::Invalid("a condition must be true or false")).at(expr),
        }
    }

    fn call(&mut self, expr: &'t Expr, call: &'t Application) -> Eval<'t, Value<'d>> {
        let mut arguments = Vec::with_capacity(call.arguments.len());
        for argument in &call.arguments {
            // A fallback is evaluated only when it is needed.
            match (call.name.as_str(), arguments.as_slice()) {
                ("or", [present @ Value::Optional(Some(_))]) => return Ok(present.clone()),
                ("orValue", [Value::Optional(Some(content))]) => return Ok(Value::clone(content)),
                _ => arguments.push(self.eval(argument)?),
            }
        }
        if let ("sum", true, [Value::List(list)]) = (call.name.as_str(), call.is_method, arguments.as_slice())
            && list.len() == 0
        {
            return Ok(self.empty_sum(expr));
        }
        self.budget.spend_bytes(arguments.iter().map(Value::text_bytes).sum()).at(expr)?;
        let functions = library::lookup(&call.name, call.is_method);
        if functions.is_empty() {
            return self.call_caller(expr, call, &arguments);
        }
        let mut outcomes = functions.iter().map(|function| (function.run)(&arguments, self.budget));
        let outcome = outcomes.find(|outcome| !matches!(outcome, Err(Fault::Types)));
        outcome.ok_or_else(|| Failure::types(expr, &arguments))?.at(expr)
    }

    /// No item tells the type of this zero, so the checker has to.
    fn empty_sum(&mut self, expr: &Expr) -> Value<'d> {
        let infer = || check::sum_types(self.root, &self.bindings.declarations(), &self.budget.limits);
        match self.sum_types.get_or_insert_with(infer).get(&expr.offset) {
            Some(Type::Uint) => Value::Uint(0),
            Some(Type::Double) => Value::Double(0.0),
            Some(Type::Duration) => Value::Duration(0),
            _ => Value::Int(0),
        }
    }

    fn call_caller(
        &self,
        expr: &'t Expr,
        call: &Application,
        arguments: &[Value<'d>],
    ) -> Eval<'t, Value<'d>> {
        let function = self.bindings.functions.get(call.name.as_str()).filter(|_| !call.is_method);
        let function = function.ok_or(Fault::Invalid("there is no such function")).at(expr)?;
        let to_json = |value: &Value<'d>| {
            value.to_json(Dialect::Field, self.budget)?.ok_or(Fault::NotJson(value.type_name()))
        };
        match function(&arguments.iter().map(to_json).collect::<Result<Vec<_>, _>>().at(expr)?) {
            Ok(data) => Value::read(data.json, &data.shape, self.budget).at(expr),
            Err(reason) => Err(Failure { expr, cause: Cause::Caller(reason) }),
        }
    }

    fn item(&mut self, item: &'t Item) -> Eval<'t, Option<Value<'d>>> {
        match self.eval(&item.value)? {
            value if !item.optional => Ok(Some(value)),
            Value::Optional(content) => Ok(content.as_deref().cloned()),
            _ => Err(Fault::Invalid("an item marked with `?` must be an optional")).at(&item.value),
        }
    }

    fn map(&mut self, expr: &'t Expr, entries: &'t [(Expr, Item)]) -> Eval<'t, Value<'d>> {
        let mut present = Vec::with_capacity(entries.len());
        for (key, item) in entries {
            let key = self.eval(key)?;
            present.extend(self.item(item)?.map(|value| (key, value)));
        }
        Map::new(present, self.budget).map(Value::Map).at(expr)
    }

    fn template(&mut self, pieces: &'t [Expr]) -> Eval<'t, Value<'d>> {
        let mut text = String::new();
        for piece in pieces {
            match self.eval(piece)? {
                Value::String(part) => {
                    self.budget.spend_bytes(part.len()).map(|()| text.push_str(&part)).at(piece)?
                }
                other => return Err(Failure { expr: piece, cause: Cause::NotText(other.type_name()) }),
            }
        }
        Ok(Value::text(text))
    }
}

/// CEL's logic: one `decisive` operand settles the result, even if others fail.
fn decide<'t, 'd>(decisive: bool, operands: impl Iterator<Item = Eval<'t, bool>>) -> Eval<'t, Value<'d>> {
    let mut first_failure = None;
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Ok(_) => {}
            Err(failure) if failure.is_final() => return Err(failure),
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }
    first_failure.map_or(Ok(Value::Bool(!decisive)), Err)
}
