//! What stands in the way of a change, or makes it one to think twice about.

use bowline_core::{Diagnostic, ErrorCode, ObjectRef};
use serde::{Deserialize, Serialize};

use super::PlanError;
use crate::error::ApiError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Danger {
    pub kind: DangerKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Whether it stops the run before the first write.
    pub blocks: bool,
    /// Its hint is the way forward.
    pub problem: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DangerKind {
    ImmutableField,
    DataLoss,
    StoredVersion,
    /// The object, or the whole node, is someone else's.
    Ownership,
    /// Another field manager has set a field to another value.
    Conflict,
    RecordSize,
    /// The latest revision is unfinished, and its writer may be alive.
    PendingRevision,
    /// The server refuses the write as things stand. An earlier node or a hook may change that.
    Refusal,
}

impl Danger {
    pub fn new(kind: DangerKind, object: Option<&ObjectRef>, problem: Diagnostic) -> Self {
        Self { kind, object: object.cloned(), blocks: kind != DangerKind::Refusal, problem }
    }

    pub(super) fn of_plan(error: PlanError) -> Self {
        let kind = match &error {
            PlanError::Read(_) => DangerKind::Refusal,
            PlanError::Foreign { .. } => DangerKind::Ownership,
            PlanError::Loses { .. } => DangerKind::DataLoss,
            PlanError::StoredVersion { .. } => DangerKind::StoredVersion,
        };
        Self::new(kind, error.object().cloned().as_ref(), error.into())
    }

    /// A loss that the user has agreed to.
    pub(super) fn allowed(error: PlanError) -> Self {
        Self {
            blocks: false,
            problem: Diagnostic::coded(ErrorCode::DataLoss, error.to_string()),
            ..Self::of_plan(error)
        }
    }

    pub(super) fn immutable(object: &ObjectRef, fields: &[String]) -> Self {
        let ObjectRef { kind, name, .. } = object;
        let pods = if object.is("apps", "StatefulSet") {
            ", and `keepPods: true` leaves its pods running"
        } else {
            ""
        };
        let verb = if fields.len() == 1 { "is" } else { "are" };
        let problem = Diagnostic::coded(ErrorCode::ImmutableField, format!("{object} cannot be updated: {} {verb} immutable", fields.join(", ")))
            .with_hint(format!(
                "undo the change, or have it deleted and created again: `apply.replace: [{{kind: {kind}, name: {name}}}]`{pods}"
            ));
        Self::new(DangerKind::ImmutableField, Some(object), problem)
    }

    /// Each of `fields` is a path and who has set it.
    pub(super) fn conflict(object: &ObjectRef, fields: &[(String, String)]) -> Self {
        let problem = Diagnostic::coded(
            ErrorCode::FieldConflict,
            format!("{object} has a conflict with another field manager"),
        )
        .with_hint(
            "take the field back with --force-conflicts or `apply.forceConflicts: true`, or leave it to its \
            manager with a rule under `diff.ignore`",
        );
        let taken: Vec<_> =
            fields.iter().map(|(path, manager)| format!("{path} was set by {manager}")).collect();
        Self::new(DangerKind::Conflict, Some(object), problem.with_cause(taken.join("; ")))
    }

    /// It blocks if the object `is_malformed`, since no earlier step mends that.
    pub(super) fn refusal(object: &ObjectRef, error: ApiError, is_malformed: bool) -> Self {
        let problem = Diagnostic::from(error).context(format!("the server refuses {object} in a dry run"));
        Self { blocks: is_malformed, ..Self::new(DangerKind::Refusal, Some(object), problem) }
    }
}
