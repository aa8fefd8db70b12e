//! The type checker. An expression with an error counts as `Dyn`, so that each fault is reported once.

mod call;
mod error;
mod scoped;

use std::collections::BTreeMap;

use bowline_core::text::closest;
use bowline_core::{Limit, Limits};
pub use error::TypeError;

use crate::budget::descend;
use crate::syntax::{Expr, Item, Kind, Literal};
use crate::types::type_named;
use crate::{Located, Type};

/// The variables and functions that an expression may use, beside kro's libraries.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    variables: BTreeMap<String, Type>,
    functions: BTreeMap<String, Vec<(Vec<Type>, Type)>>,
    allows_extensions: bool,
}

impl Declarations {
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a variable, in place of any earlier one of that name.
    pub fn variable(&mut self, name: &str, declared: Type) -> &mut Self {
        self.variables.insert(name.to_owned(), declared);
        self
    }

    /// Declares a function that the caller will supply, or a further signature of it.
    pub fn function(&mut self, name: &str, parameters: Vec<Type>, result: Type) -> &mut Self {
        self.functions.entry(name.to_owned()).or_default().push((parameters, result));
        self
    }

    /// Also allows what kro refuses: `math.*`, `sets.*`, loose versions, and `object["field"]`.
    pub fn allow_extensions(&mut self) -> &mut Self {
        self.allows_extensions = true;
        self
    }
}

pub fn check(
    root: &Expr,
    declarations: &Declarations,
    limits: &Limits,
) -> Result<Type, Vec<Located<TypeError>>> {
    let mut checker = Checker::new(declarations, limits);
    let result = checker.check(root).settled();
    checker.errors.sort_by_key(|error| error.offset);
    if checker.errors.is_empty() { Ok(result) } else { Err(checker.errors) }
}

/// The type of each call of `sum`, by its offset, as far as errors let it be known.
pub fn sum_types(root: &Expr, declarations: &Declarations, limits: &Limits) -> BTreeMap<usize, Type> {
    let mut checker = Checker::new(declarations, limits);
    checker.check(root);
    checker.sums
}

struct Checker<'a> {
    declarations: &'a Declarations,
    limits: &'a Limits,
    locals: Vec<(&'a str, Type)>,
    errors: Vec<Located<TypeError>>,
    sums: BTreeMap<usize, Type>,
}

impl<'a> Checker<'a> {
    fn new(declarations: &'a Declarations, limits: &'a Limits) -> Self {
        Self { declarations, limits, locals: Vec::new(), errors: Vec::new(), sums: BTreeMap::new() }
    }

    fn check(&mut self, expr: &'a Expr) -> Type {
        // Through variables, a type can double in size at each level of the expression.
        let limits = self.limits;
        let bounded = |found: Type| Ok(limits.check(Limit::ExpressionDepth, found.size()).map(|()| found)?);
        descend(|| self.infer(expr)).and_then(bounded).unwrap_or_else(|error| self.report(expr, error))
    }

    fn report(&mut self, expr: &Expr, error: TypeError) -> Type {
        self.errors.push(Located { offset: expr.offset, error });
        Type::Dyn
    }

    fn infer(&mut self, expr: &'a Expr) -> Result<Type, TypeError> {
        match &expr.kind {
            Kind::Literal(literal) => Ok(literal_type(literal)),
            Kind::Variable { name, global } => self.variable(name, *global),
            Kind::Select { operand, field, optional } => {
                through_optional(&self.check(operand), *optional, |operand| select(operand, field))
            }
            Kind::Has { operand, field } => select(self.check(operand).required(), field).map(|_| Type::Bool),
            Kind::Index { operand, key, optional } => {
                let operand = self.check(operand);
                // To kro, `[?key]` of a `dyn` is `dyn`, whereas `.?field` is an optional.
                through_optional(&operand, *optional && operand != Type::Dyn, |operand| {
                    self.index(operand, key)
                })
            }
            Kind::Call(call) if call.name == "sum" => {
                self.call(call).inspect(|total| _ = self.sums.insert(expr.offset, total.clone()))
            }
            Kind::Call(call) => self.call(call),
            Kind::Logic { operands, .. } => {
                operands.iter().for_each(|operand| self.condition(operand));
                Ok(Type::Bool)
            }
            Kind::Conditional(parts) => {
                self.condition(&parts[0]);
                let found = vec![self.check(&parts[1]), self.check(&parts[2])];
                let common = found[0].unify(&found[1]);
                common.ok_or(TypeError::Arguments { name: "? :".to_owned(), found, accepted: Vec::new() })
            }
            Kind::List(items) => Ok(Type::list(join(items.iter().map(|item| self.item(item))))),
            Kind::Map(entries) => {
                let key = join(entries.iter().map(|(key, _)| self.check(key)));
                Ok(Type::map(key, join(entries.iter().map(|(_, item)| self.item(item)))))
            }
            Kind::Scoped(scoped) => self.scoped(scoped),
            Kind::Template(pieces) => {
                pieces.iter().for_each(|piece| {
                    self.expect(piece, &Type::String, |found| TypeError::NotText { found })
                });
                Ok(Type::String)
            }
        }
    }

    fn variable(&self, name: &str, global: bool) -> Result<Type, TypeError> {
        let local = self.locals.iter().rfind(|(known, _)| !global && *known == name).map(|(_, found)| found);
        let found = local.or(self.declarations.variables.get(name)).cloned();
        found.or(type_named(name).map(|_| Type::Opaque("type"))).ok_or_else(|| {
            let declared = self.declarations.variables.keys().map(String::as_str);
            let closest = suggest(name, declared.chain(self.locals.iter().map(|(known, _)| *known)));
            TypeError::UnknownVariable { name: name.to_owned(), closest }
        })
    }

    fn index(&mut self, operand: &Type, key: &'a Expr) -> Result<Type, TypeError> {
        let key_type = self.check(key);
        let accepts = |expected: &Type| expected.unify(&key_type).is_some();
        match operand {
            Type::Dyn | Type::Nothing => Ok(Type::Dyn),
            Type::List(item, _) if accepts(&Type::Int) => Ok(Type::clone(item)),
            Type::Map(key, value) if accepts(key) => Ok(Type::clone(value)),
            Type::Object(_) if self.declarations.allows_extensions && accepts(&Type::String) => {
                key.as_text().map_or(Ok(Type::Dyn), |field| select(operand, field))
            }
            _ => {
                let found = vec![operand.clone(), key_type];
                Err(TypeError::Arguments { name: "[]".to_owned(), found, accepted: Vec::new() })
            }
        }
    }

    fn item(&mut self, item: &'a Item) -> Type {
        let found = self.check(&item.value);
        if item.optional {
            content(found).unwrap_or_else(|error| self.report(&item.value, error))
        } else {
            found
        }
    }

    fn condition(&mut self, expr: &'a Expr) {
        self.expect(expr, &Type::Bool, |found| TypeError::Mismatch { expected: "bool", found });
    }

    fn expect(&mut self, expr: &'a Expr, expected: &Type, error: fn(Type) -> TypeError) {
        let found = self.check(expr);
        if found.unify(expected).is_none() {
            self.report(expr, error(found));
        }
    }
}

/// Comparing names takes the product of their lengths, and nobody misspells a very long one.
fn suggest<'n>(typed: &str, known: impl Iterator<Item = &'n str>) -> Option<String> {
    const LONGEST: usize = 100;
    (typed.len() <= LONGEST).then(|| closest(typed, known)).flatten().map(str::to_owned)
}

fn literal_type(literal: &Literal) -> Type {
    match literal {
        Literal::Null => Type::Null,
        Literal::Bool(_) => Type::Bool,
        Literal::Int(_) => Type::Int,
        Literal::Uint(_) => Type::Uint,
        Literal::Double(_) => Type::Double,
        Literal::String(_) => Type::String,
        Literal::Bytes(_) => Type::Bytes,
        Literal::Type(_) => Type::Opaque("type"),
    }
}

fn through_optional(
    operand: &Type,
    optional: bool,
    step: impl FnOnce(&Type) -> Result<Type, TypeError>,
) -> Result<Type, TypeError> {
    let found = step(operand.required())?;
    Ok(if optional || matches!(operand, Type::Optional(_)) { Type::optional(found) } else { found })
}

fn select(operand: &Type, field: &str) -> Result<Type, TypeError> {
    match operand {
        Type::Object(object) => {
            object.field(&object.unescape(field)).ok_or_else(|| TypeError::UnknownField {
                object: object.name().to_owned(),
                field: field.to_owned(),
                closest: suggest(field, object.field_names()),
            })
        }
        _ => operand
            .field(field)
            .ok_or(TypeError::Mismatch { expected: "an object or a map", found: operand.clone() }),
    }
}

/// What an optional holds.
fn content(found: Type) -> Result<Type, TypeError> {
    match found {
        Type::Optional(_) | Type::Dyn | Type::Nothing => Ok(found.required().clone()),
        _ => Err(TypeError::Mismatch { expected: "an optional", found }),
    }
}

/// The type of a literal's items, which may be mixed.
fn join(types: impl Iterator<Item = Type>) -> Type {
    types.fold(Type::Nothing, |joined, next| joined.unify(&next).unwrap_or(Type::Dyn))
}
