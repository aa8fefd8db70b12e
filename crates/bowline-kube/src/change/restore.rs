//! What is special about going back to an earlier revision: some things stay as they are, and a refusal stops nothing.

use std::sync::Mutex;

use bowline_core::sync::locked;
use bowline_core::text::count;
use bowline_core::{Diagnostic, ErrorClass, ErrorCode, ObjectRef};
use serde_json::Value;

use super::blanks::{is_blank, is_controller};
use super::fields::{key_path, owners};
use super::{ChangeSet, Loss, PlanError, Policy, Spared, Step, quantity};
use crate::json::{is_terminating, text};
use crate::object::Live;

const CLAIM_SIZE: [&str; 4] = ["spec", "resources", "requests", "storage"];
/// The server's name for whoever wrote an object before it tracked managers.
const UNKNOWN_MANAGER: &str = "before-first-apply";
/// A pod cannot start without these.
const NEEDED_BY_PODS: [&str; 3] = ["ConfigMap", "Secret", "ServiceAccount"];

impl ChangeSet {
    /// Leaves each claim that has grown at its size, since none can shrink. Gives a warning for each.
    pub fn keep_grown_claims(&mut self) -> Vec<Diagnostic> {
        self.updates_of("PersistentVolumeClaim").filter_map(Step::keep_size).collect()
    }

    /// Leaves each CRD that has gained fields or versions as it is, as the undo that came before did.
    pub fn keep_grown_crds(&mut self) {
        for objection in self.objections.clone() {
            let PlanError::Loses { object, loss: loss @ Loss::Schema(_), .. } = objection else { continue };
            self.objections
                .retain(|it| matches!(it, PlanError::Foreign { .. }) || it.object() != Some(&object));
            self.steps.iter_mut().for_each(|step| step.is_settled |= step.desired.reference == *object);
            self.spared.push(Spared { object: *object, loss: Some(loss) });
        }
    }

    /// Leaves the keys of Secrets that another manager has changed: an old password may no longer work, and the new
    /// one may be nowhere else. Gives a warning for each.
    pub fn keep_changed_secret_keys(&mut self, policy: Policy<'_>) -> Vec<Diagnostic> {
        self.updates_of("Secret").flat_map(|step| step.keep_changed_keys(policy)).collect()
    }

    fn updates_of(&mut self, kind: &'static str) -> impl Iterator<Item = &mut Step> {
        self.steps.iter_mut().filter(move |step| {
            !step.is_settled
                && step.desired.reference.is("", kind)
                && step.live.as_ref().is_some_and(|live| !is_terminating(live))
        })
    }
}

impl Step {
    fn keep_size(&mut self) -> Option<Diagnostic> {
        let path = key_path(&CLAIM_SIZE);
        let size = path.find(self.live.as_ref()?)?.clone();
        if quantity(&size)? <= quantity(path.find(&self.desired.body)?)? {
            return None;
        }
        let message =
            format!("{} stays at {}, since a claim cannot shrink", self.desired.reference, text(&size));
        self.send_back(&CLAIM_SIZE, size);
        Some(Diagnostic::coded(ErrorCode::ObjectKept, message).with_hint("give it that size in the files"))
    }

    fn keep_changed_keys(&mut self, policy: Policy<'_>) -> Vec<Diagnostic> {
        let Some(live) = &self.live else { return Vec::new() };
        let own = self.own_managers(live, policy);
        let mut kept = Vec::new();
        for (key, value) in live["data"].as_object().into_iter().flatten() {
            let wanted = self.desired.body["data"].get(key);
            let was_sent = self.previous.as_ref().is_some_and(|previous| previous["data"].get(key).is_some());
            let mut managers =
                owners(live, &key_path(&["data", key])).into_iter().map(|entry| text(&entry["manager"]));
            if wanted != Some(value)
                && (wanted.is_some() || was_sent)
                && let Some(other) = managers.find(|name| !own.contains(name) && *name != UNKNOWN_MANAGER)
                // A blank that a controller has filled is left to it by every run.
                && !(is_controller(other) && wanted.is_some_and(|wanted| is_blank(wanted, true)))
            {
                let message =
                    format!("{} keeps its key `{key}`, which {other} has changed", self.desired.reference);
                kept.push((key.clone(), value.clone(), message));
            }
        }
        let keep = |(key, value, message): (String, Value, String)| {
            self.send_back(&["data", &key], value);
            Diagnostic::coded(ErrorCode::ObjectKept, message)
                .with_hint("`apply --force-conflicts` sets it to what the files say")
        };
        kept.into_iter().map(keep).collect()
    }

    /// Has the write send the live value of a field, as if it always had.
    fn send_back(&mut self, keys: &[&str], value: Value) {
        for body in self.previous.iter_mut().chain([&mut self.desired.body]) {
            key_path(keys).put(body, Some(value.clone()));
        }
    }
}

/// The objects that a rollback could not put back or delete, each with the reason.
#[derive(Default)]
pub struct Unrestored(Mutex<Vec<(Live, Diagnostic)>>);

impl Unrestored {
    /// Adds an object, as it stays. Gives back an error that is about the cluster or the run, and not about the object.
    pub fn add(&self, object: Live, error: Diagnostic) -> Result<(), Diagnostic> {
        if matches!(error.class, ErrorClass::Interrupted | ErrorClass::HelmBusy)
            || matches!(
                error.code,
                ErrorCode::ClusterUnreachable | ErrorCode::Unauthenticated | ErrorCode::LockLost
            )
        {
            return Err(error);
        }
        locked(&self.0).push((object, error));
        Ok(())
    }

    pub fn contains(&self, object: &ObjectRef) -> bool {
        locked(&self.0).iter().any(|(live, _)| live.reference == *object)
    }

    /// Adds an object that was to be deleted if one that is not restored still names it, and says so.
    pub(super) fn holds_back(&self, object: &Live) -> bool {
        let leaving = &object.reference;
        let mut all = locked(&self.0);
        let is_user = |live: &&Live| {
            live.reference.namespace == leaving.namespace && names(&live.state["spec"], &leaving.name)
        };
        let user = all.iter().map(|(live, _)| live).find(is_user);
        let Some(user) = user.filter(|_| NEEDED_BY_PODS.iter().any(|kind| leaving.is("", kind))) else {
            return false;
        };
        let reason = Diagnostic::coded(
            ErrorCode::ObjectKept,
            format!("{leaving} stays, since {} names it", user.reference),
        );
        all.push((object.clone(), reason));
        true
    }

    /// Rewrites each reason.
    pub fn map_errors(&self, rewrite: impl Fn(Diagnostic) -> Diagnostic) {
        locked(&self.0).iter_mut().for_each(|(_, error)| *error = rewrite(error.clone()));
    }

    /// Empties the list into one error, which has the code of the first. `None` if all was restored.
    pub fn take_error(&self) -> Option<Diagnostic> {
        let all = std::mem::take(&mut *locked(&self.0));
        let (_, first) = all.first()?;
        let reasons: Vec<String> = all.iter().map(|(_, error)| error.gist()).collect();
        let message = format!("the rollback has restored all but {}", count(all.len(), "object"));
        let error = Diagnostic::coded(first.code, message).with_cause(reasons.join("; "));
        let error = all.iter().flat_map(|(_, error)| error.notes.clone()).fold(error, Diagnostic::with_note);
        let mut hints: Vec<&str> = all.iter().filter_map(|(_, error)| error.hint.as_deref()).collect();
        hints.dedup();
        Some(if hints.is_empty() { error } else { error.with_hint(hints.join("; ")) })
    }
}

fn names(value: &Value, name: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| names(field, name)),
        Value::Array(items) => items.iter().any(|item| names(item, name)),
        _ => value == name,
    }
}
