//! Telling the conflicts in which another manager disagrees from those in which it only shares a field.

use bowline_core::field::FieldPath;
use serde_json::{Value, json};

use super::atomic::additions;
use super::drift::holds;
use super::explain::FieldChange;
use super::normalise::may_be_stored_as;
use super::{Policy, Step, server_path};
use crate::error::{ApiError, Cause, Fault, Status};

/// A field as the server spells it, and who has set it.
pub(super) type Conflict = (String, String);

impl Step {
    /// Those of the server's conflicts that count. The fields of the node's former managers are its own.
    pub(super) fn real_conflicts(&self, status: &Status, live: &Value, policy: Policy<'_>) -> Vec<Conflict> {
        let own = self.own_managers(live, policy);
        let conflict = |Cause { field, message, .. }: &Cause| {
            let manager = message.split('"').nth(1).unwrap_or(message);
            let moves = own.contains(&manager) && !message.contains("with subresource");
            let is_as_sent =
                || server_path::resolve(field, live).is_some_and(|path| self.is_as_sent(&path, live, policy));
            (!moves && !is_as_sent()).then(|| (field.clone(), manager.to_owned()))
        };
        status.causes().iter().filter_map(conflict).collect()
    }

    /// The conflicts as far as they can be told without the server.
    pub(super) fn likely_conflicts(
        &self,
        live: &Value,
        changes: &[FieldChange],
        policy: Policy<'_>,
    ) -> Vec<Conflict> {
        let added = self.suspect_additions(live, policy);
        let taken = changes.iter().filter(|FieldChange { difference, managers, .. }| {
            // To drop a field is no conflict, unless that changes the atomic value around it.
            let is_set =
                difference.after.is_some() || added.iter().any(|it| it.path.covers(&difference.path, live));
            policy.server_side
                && !managers.is_empty()
                && !difference.is_order
                && is_set
                && !self.is_as_sent(&difference.path, live, policy)
        });
        taken.map(|change| (format!(".{}", change.difference.path), change.managers.join(", "))).collect()
    }

    /// Whether the live field has just the value that the earlier revision gave it.
    pub(super) fn is_as_sent(&self, path: &FieldPath, live: &Value, policy: Policy<'_>) -> bool {
        let Some(previous) = &self.previous else { return false };
        let (Some(sent), Some(stored)) = (path.find(previous), path.find(live)) else { return false };
        if !(sent.is_object() || sent.is_array()) {
            return sent == stored || (sent != "" && may_be_stored_as(&path.keys(), sent, stored));
        }
        let added = additions(previous, live, &self.own_managers(live, policy));
        holds(stored, sent) && !added.iter().any(|added| path.overlaps(&added.path))
    }

    /// The refusal that an apply would get if the server counted these conflicts, and no others.
    pub(super) fn conflict_error(&self, conflicts: &[Conflict]) -> ApiError {
        let described =
            conflicts.iter().map(|(field, manager)| format!("conflict with {manager:?}: {field}"));
        let reply = json!({
            "reason": "Conflict",
            "message": Vec::from_iter(described).join("; "),
            "details": {"causes": [{"reason": "FieldManagerConflict"}]},
        });
        let status = Status::from_reply(http::StatusCode::CONFLICT, reply.to_string().as_bytes());
        ApiError::new(format!("apply {}", self.desired.reference), Fault::Refused(status))
    }
}
