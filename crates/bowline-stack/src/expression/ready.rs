//! `apply.readyWhen`: a stack's own rules for when objects of a kind are ready.

use bowline_cel::{Bindings, Type};
use bowline_core::ObjectRef;
use serde::Serialize;
use serde_json::Value as Json;

use super::{Expression, Scalar, declarations, live_data};
use crate::files::{Block, Field, FileError};

const SELF: &str = "self";

/// The rules of one node, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct ReadyRules(pub(crate) Vec<ReadyRule>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct ReadyRule {
    /// None for any group, and empty for the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    kind: String,
    expression: Expression,
}

/// What the rules make of one object. A reason quotes the expression, and never a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ready,
    Waiting(String),
    Failed(String),
}

impl ReadyRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each rule's expression, as it is written.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|rule| rule.expression.program.source())
    }

    /// The verdict of the first rule for the object's kind that does not hold. None if the kind has no rule.
    pub fn judge(&self, object: &ObjectRef, live: &Json) -> Option<Verdict> {
        let mut rules = self.0.iter().filter(|rule| rule.covers(object)).peekable();
        rules.peek()?;
        let mut bindings = Bindings::new();
        bindings.variable(SELF, live_data(object, live));
        let objection = rules.map(|rule| rule.judge(&bindings)).find(|verdict| *verdict != Verdict::Ready);
        Some(objection.unwrap_or(Verdict::Ready))
    }
}

impl ReadyRule {
    pub fn read(block: &mut Block<'_>) -> Option<Self> {
        let group = block.get("group");
        let kind = block.required("kind").and_then(Field::word);
        let expression = block.required("expression").and_then(read_condition);
        Some(Self { group, kind: kind?.to_owned(), expression: expression? })
    }

    fn covers(&self, object: &ObjectRef) -> bool {
        self.kind == object.kind && self.group.as_ref().is_none_or(|group| *group == object.group)
    }

    fn judge(&self, bindings: &Bindings<'_>) -> Verdict {
        let Expression { program, place, .. } = &self.expression;
        let source = program.source();
        match self.expression.evaluate(bindings) {
            Ok(Some(Json::Bool(true))) => Verdict::Ready,
            Ok(Some(Json::Bool(false))) => Verdict::Waiting(format!("`{source}` is false")),
            Err(error) if error.error.is_pending() => Verdict::Waiting(format!("{error} in `{source}`")),
            Ok(_) => Verdict::Failed(format!("`{source}` at {place} gives neither true nor false")),
            Err(error) => Verdict::Failed(format!("`{source}` at {place} fails: {error}")),
        }
    }
}

fn read_condition(field: Field<'_>) -> Option<Expression> {
    let mut declarations = declarations();
    declarations.variable(SELF, Type::Dyn);
    match Scalar::read(field, &declarations)? {
        Scalar::Computed(expression) if expression.program.is_standalone() => match &expression.result {
            Type::Bool | Type::Dyn => Some(expression),
            other => {
                field.error(FileError::NotBoolean(other.to_string()));
                None
            }
        },
        _ => field
            .reject("one `${...}` and nothing else", Some("write it as `${self.status.phase == \"Ready\"}`")),
    }
}
