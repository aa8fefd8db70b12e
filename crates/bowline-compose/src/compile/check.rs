//! Type-checking of expressions, and of templates against their kinds.

use bowline_cel::{Declarations, Type};
use serde_json::Value as Json;

use super::Node;
use super::error::Error;
use crate::definition::{INSTANCE, MEMBER};
use crate::json::describe;
use crate::place::Place;
use crate::problems::{Problems, suggest};
use crate::template::{Expression, Template};
use crate::{Definition, Resource, Role};

pub(super) struct Checker<'a> {
    /// The instance and every resource.
    globals: Vec<(&'a str, Type)>,
    definition: &'a Definition,
    /// Those of the resource that is being checked.
    iterators: Vec<(&'a str, Type)>,
    pub problems: &'a mut Problems,
}

impl<'a> Checker<'a> {
    pub fn new(
        definition: &'a Definition,
        instance: &Type,
        nodes: &[Node],
        problems: &'a mut Problems,
    ) -> Self {
        let ids = definition.resources().iter().map(Resource::id);
        let globals =
            ids.zip(nodes.iter().map(|node| node.variable.clone())).chain([(INSTANCE, instance.clone())]);
        Self { globals: globals.collect(), definition, iterators: Vec::new(), problems }
    }

    /// Gives the types of the resource's iterators.
    pub fn resource(&mut self, resource: &'a Resource, node: &Node) -> Vec<Type> {
        for condition in &resource.include_when {
            let found = self.outside_template(resource, condition);
            self.expect_bool(condition, found);
        }
        self.ready_when(resource, node);
        self.iterators =
            resource.for_each.iter().map(|(name, list)| (name.as_str(), self.item(resource, list))).collect();
        let expected = if resource.role().is_external() { reference_type() } else { node.object.clone() };
        self.template(&resource.body, &expected, &resource.body_place, node.origin);
        self.iterators.drain(..).map(|(_, item)| item).collect()
    }

    /// The type of the result. It is `Dyn` after an error, which then causes no other.
    pub fn expression(&mut self, expression: &Expression) -> Type {
        let declarations = self.declarations(expression);
        self.check(expression, &declarations)
    }

    /// Declares only the variables that are used, unless a suggestion has to be found among them all.
    fn declarations(&self, expression: &Expression) -> Declarations {
        let global = |name: &str| {
            if name == INSTANCE {
                self.globals.last()
            } else {
                self.globals.get(self.definition.position(name)?)
            }
        };
        let find =
            |name: &str| self.iterators.iter().find(|(known, _)| *known == name).or_else(|| global(name));
        let used: Option<Vec<_>> = expression.references.iter().map(|it| find(&it.variable)).collect();
        let mut declarations = Declarations::new();
        for (name, declared) in used.unwrap_or_else(|| self.globals.iter().chain(&self.iterators).collect()) {
            declarations.variable(name, declared.clone());
        }
        declarations
    }

    fn check(&mut self, expression: &Expression, declarations: &Declarations) -> Type {
        expression.program.check(declarations).unwrap_or_else(|errors| {
            errors
                .into_iter()
                .for_each(|error| self.problems.error(&expression.place.byte(error.offset), error));
            Type::Dyn
        })
    }

    fn outside_template(&mut self, resource: &Resource, expression: &Expression) -> Type {
        let is_iterator = |variable: &str| resource.for_each.iter().any(|(name, _)| name == variable);
        let Some(reference) = expression.references.iter().find(|it| is_iterator(&it.variable)) else {
            return self.expression(expression);
        };
        self.problems.error(
            &expression.place.byte(reference.offset),
            Error::IteratorScope(reference.variable.clone()),
        );
        Type::Dyn
    }

    fn item(&mut self, resource: &Resource, list: &Expression) -> Type {
        let found = self.outside_template(resource, list);
        found.item().unwrap_or_else(|| {
            self.wrong_result(list, "a list", found);
            Type::Dyn
        })
    }

    fn ready_when(&mut self, resource: &Resource, node: &Node) {
        let (own, declared) = match resource.role() {
            Role::Collection => (MEMBER, &node.object),
            _ => (resource.id(), &node.variable),
        };
        let mut declarations = Declarations::new();
        declarations.variable(own, declared.clone());
        for condition in &resource.ready_when {
            if resource.role() == Role::Selection {
                self.problems.warn(&condition.place, Error::ReadyWhenOnSelection);
            }
            if let Some(other) = condition.references.iter().find(|reference| reference.variable != own) {
                let error = Error::ReadyWhenScope { own: own.to_owned(), other: other.variable.clone() };
                self.problems.error(&condition.place.byte(other.offset), error);
            } else {
                let found = self.check(condition, &declarations);
                self.expect_bool(condition, found);
            }
        }
    }

    fn expect_bool(&mut self, condition: &Expression, found: Type) {
        if !matches!(found.required(), Type::Bool | Type::Dyn) {
            self.wrong_result(condition, "a bool", found);
        }
    }

    pub fn wrong_result(&mut self, expression: &Expression, expected: &'static str, found: Type) {
        self.problems
            .error(&expression.place, Error::Result { name: expression.place.name(), expected, found });
    }

    fn template(
        &mut self,
        template: &Template,
        expected: &Type,
        place: &Place,
        origin: Option<&'static str>,
    ) {
        let found = match (template, expected) {
            _ if self.problems.is_full() => return,
            (Template::Expression(expression), _) if expression.program.is_standalone() => {
                let fit = self.expression(expression).fits(expected);
                self.problems.take(place, fit.map_err(|misfit| Error::Misfit { name: place.name(), misfit }));
                return;
            }
            (Template::Expression(expression), _) => {
                self.expression(expression);
                (!accepts(expected, &Json::from(""))).then_some("a string with expressions in it")
            }
            (Template::Scalar(value), _) => (!accepts(expected, value)).then(|| describe(value)),
            (Template::Faulty, _) => None,
            (Template::List(items), _) => {
                let item = expected.item();
                for (index, template) in items.iter().enumerate() {
                    self.template(template, item.as_ref().unwrap_or(&Type::Dyn), &place.item(index), origin);
                }
                item.is_none().then_some("a list")
            }
            (Template::Map(fields), _) => {
                for (key, template) in fields {
                    let place = place.field(key);
                    let field = self.field(expected, key, &place, origin);
                    self.template(template, &field, &place, origin);
                }
                (!matches!(expected, Type::Object(_) | Type::Map(..) | Type::Dyn)).then_some("a map")
            }
        };
        if let Some(found) = found {
            self.problems
                .error(place, Error::Literal { name: place.name(), expected: in_words(expected), found });
        }
    }

    fn field(&mut self, parent: &Type, key: &str, place: &Place, origin: Option<&'static str>) -> Type {
        let field = parent.field(key);
        if let (None, Type::Object(object)) = (&field, parent) {
            let hint = suggest(key, object.field_names());
            let error =
                Error::UnknownField { object: object.name().to_owned(), field: key.to_owned(), hint, origin };
            self.problems.error(&place.key(), error);
        }
        field.unwrap_or(Type::Dyn)
    }
}

/// What an `externalRef` looks like, as far as its expressions go.
fn reference_type() -> Type {
    let object = |name, fields: &[(&str, Type)]| {
        Type::object(name, fields.iter().map(|(key, field)| ((*key).to_owned(), field.clone())))
    };
    let text = Type::String;
    let term = object(
        "term",
        &[("key", text.clone()), ("operator", text.clone()), ("values", Type::list(text.clone()))],
    );
    let labels = Type::map(text.clone(), text.clone());
    let selector = object("selector", &[("matchLabels", labels), ("matchExpressions", Type::list(term))]);
    let metadata =
        object("metadata", &[("name", text.clone()), ("namespace", text.clone()), ("selector", selector)]);
    object("externalRef", &[("apiVersion", text.clone()), ("kind", text), ("metadata", metadata)])
}

fn accepts(expected: &Type, scalar: &Json) -> bool {
    match (expected, scalar) {
        (Type::Dyn, _) | (_, Json::Null) | (Type::Bool, Json::Bool(_)) | (Type::Double, Json::Number(_)) => {
            true
        }
        (Type::Int, Json::Number(number)) => !number.is_f64(),
        (Type::String | Type::Bytes | Type::Timestamp | Type::Duration, Json::String(_)) => true,
        _ => false,
    }
}

fn in_words(expected: &Type) -> &'static str {
    match expected {
        Type::Bool => "a boolean",
        Type::Int => "an integer",
        Type::Double => "a number",
        Type::List(..) => "a list",
        Type::Map(..) | Type::Object(_) => "a map",
        _ => "a string",
    }
}
