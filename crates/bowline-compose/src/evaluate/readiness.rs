//! `readyWhen`.

use bowline_cel::Bindings;
use bowline_core::Diagnostic;
use serde_json::Value as Json;

use super::pending::{Awaited, Halt, Pending};
use super::scope::truth;
use crate::definition::MEMBER;
use crate::template::Expression;
use crate::{Graph, Role};

#[derive(Clone, Debug)]
pub enum Readiness {
    Ready,
    Pending(Pending),
}

impl Graph {
    /// What a resource's `readyWhen` says of one live object, or `None` if it has none.
    ///
    /// A collection is ready once each member is. For a [`Role::Selection`], `live` is the list of all that
    /// were selected.
    pub fn ready_when(&self, resource: usize, live: &Json) -> Result<Option<Readiness>, Diagnostic> {
        let conditions = &self.definition().resources()[resource].ready_when;
        match conditions.iter().try_for_each(|condition| self.await_condition(resource, condition, live)) {
            Ok(()) => Ok((!conditions.is_empty()).then_some(Readiness::Ready)),
            Err(Halt::Pending(pending)) => Ok(Some(Readiness::Pending(*pending))),
            Err(failure) => Err(failure.into()),
        }
    }

    fn await_condition(&self, position: usize, condition: &Expression, live: &Json) -> Result<(), Halt> {
        let resource = &self.definition().resources()[position];
        let mut bindings = Bindings::new();
        // As in kro, the object is not read through its schema here.
        bindings.variable(if resource.role() == Role::Collection { MEMBER } else { resource.id() }, live);
        let result = condition.program.evaluate(&bindings);
        let result = result
            .map_err(|failure| Halt::from_failure(resource.id(), condition, failure, vec![position]))?;
        if truth(condition, result)? {
            return Ok(());
        }
        let awaited = Awaited::Condition { expression: condition.text_at(0) };
        Err(Halt::pending(resource.id(), awaited, vec![position], condition.place.clone()))
    }
}
