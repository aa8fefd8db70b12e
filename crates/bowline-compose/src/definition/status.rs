//! `spec.schema.status`: fields made of expressions, and custom conditions.

use std::collections::{BTreeMap, BTreeSet};

use bowline_cel::Argument;

use super::INSTANCE;
use super::error::Error;
use super::reader::Reader;
use crate::place::{Entry, Place};
use crate::problems::suggest;
use crate::template::{Expression, Template};

pub(crate) const BUILT_IN_CONDITIONS: [&str; 4] =
    ["InstanceManaged", "GraphResolved", "ResourcesReady", "Ready"];
const CONDITION_STATUSES: [&str; 3] = ["True", "False", "Unknown"];

#[derive(Debug)]
pub(crate) struct StatusTemplate {
    /// Without `conditions` and `state`.
    pub fields: BTreeMap<String, Template>,
    pub conditions: Vec<Expression>,
    /// The author's `state`, which is checked like any field but never used.
    pub state: Option<Template>,
}

impl StatusTemplate {
    pub(super) fn read(status: &Entry<'_>, reader: &mut Reader) -> Self {
        reader.expect(status, "a map");
        let mut fields = BTreeMap::new();
        for (key, entry) in status.fields().filter(|&(key, _)| key != "conditions") {
            let field = Template::parse(&entry, &mut reader.problems);
            check_leaves(&field, &entry.place, reader);
            fields.insert(key.to_owned(), field);
        }
        let state = fields.remove("state");
        if state.is_some() {
            reader.problems.warn(&status.place.field("state").key(), Error::OwnState);
        }
        let conditions = reader.standalones(&status.field("conditions"));
        let mut declared = BTreeSet::new();
        for condition in &conditions {
            reader.refuse_omit(condition, "in the status");
            for name in check_condition(condition, reader) {
                if let Some(name) = declared.replace(name) {
                    reader.problems.error(&condition.place, Error::DuplicateCondition(name));
                }
            }
        }
        Self { fields, conditions, state }
    }
}

fn check_leaves(field: &Template, place: &Place, reader: &mut Reader) {
    match field {
        Template::Map(fields) => {
            fields.iter().for_each(|(key, it)| check_leaves(it, &place.field(key), reader))
        }
        Template::List(items) => {
            (0..).zip(items).for_each(|(at, it)| check_leaves(it, &place.item(at), reader))
        }
        Template::Expression(expression) if !expression.references.is_empty() => {
            reader.refuse_omit(expression, "in the status");
            reader.refuse_runtime(expression);
        }
        Template::Faulty => {}
        _ => reader.problems.error(place, Error::ConstantStatus(place.name())),
    }
}

/// Gives the condition types that the expression spells out.
fn check_condition(condition: &Expression, reader: &mut Reader) -> BTreeSet<String> {
    let mut types = BTreeSet::new();
    for call in condition.program.calls() {
        let mut refuse = |error| reader.problems.error(&condition.place.byte(call.offset), error);
        match (call.function.as_str(), &call.arguments[..]) {
            ("runtime.newCondition", [Argument::Map(fields)]) => {
                if let Some(text) =
                    fields.get("status").filter(|it| !CONDITION_STATUSES.contains(&it.as_str()))
                {
                    let hint = suggest(text, CONDITION_STATUSES);
                    refuse(Error::Choice { name: "status".to_owned(), text: text.clone(), hint });
                }
                match fields.get("type") {
                    Some(name) if name.is_empty() => refuse(Error::EmptyConditionType),
                    name => types.extend(name.cloned()),
                }
            }
            ("runtime.condition", [Argument::Variable(object), Argument::Text(name)])
                if object == INSTANCE && !BUILT_IN_CONDITIONS.contains(&name.as_str()) =>
            {
                refuse(Error::NotBuiltIn(name.clone()));
            }
            _ => {}
        }
    }
    types
}
