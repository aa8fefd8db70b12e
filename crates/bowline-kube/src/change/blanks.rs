//! Fields that the files leave for a controller: blanks to fill, and values that are set only at install.

use bowline_core::ObjectRef;
use bowline_core::field::FieldPath;
use serde_json::Value;

use super::explain::FieldChange;
use super::fields::{Difference, compare, is_empty, is_inside_atomic, key_path, owners};
use super::{ChangeSet, Policy, Step};
use crate::json::{decoded, text};
use crate::object::Object;

impl ChangeSet {
    /// Whether a controller has changed a field that the files set.
    pub fn is_contested(&self, policy: Policy<'_>) -> bool {
        self.steps.iter().any(|step| !step.contested(policy).is_empty())
    }

    /// Leaves to their controllers the fields that an upgrade to `upgraded` would not send, or would send as they are.
    pub fn leave_install_only(&mut self, upgraded: &[Object], policy: Policy<'_>) {
        for step in &mut self.steps {
            let later = upgraded.iter().find(|object| object.reference == step.desired.reference);
            for Difference { path, before, .. } in step.contested(policy) {
                if later.and_then(|later| path.find(&later.body)).is_none_or(|it| Some(it) == before.as_ref())
                {
                    step.leave(&path);
                    step.is_settled = step.plainly_holds(policy);
                }
            }
        }
    }
}

impl Step {
    /// Sent again, a blank would conflict with what a controller has filled in, or wipe it out.
    pub(super) fn leave_blanks(&mut self, policy: Policy<'_>) {
        let (object, body) = (&self.desired.reference, &self.desired.body);
        let Some(live) = &self.live else { return };
        let own = self.own_managers(live, policy);
        let is_filled_blank = |Difference { path, before, .. }: &Difference| {
            let is_bundle = path.keys().last() == Some(&"caBundle");
            let managers = || owners(live, path).into_iter().map(|entry| text(&entry["manager"]));
            before.as_ref().is_some_and(|filled| !is_blank_field(object, path, filled))
                && path.get(body).is_some_and(|wanted| is_blank_field(object, path, wanted))
                && (managers().any(|name| !own.contains(&name) && is_controller(name))
                    || (is_bundle && object.group.ends_with(".k8s.io") && !self.has_set(path)))
        };
        let mut blanks: Vec<FieldPath> =
            compare(live, body).into_iter().filter(is_filled_blank).map(|it| it.path).collect();
        // The controller writes over whatever rules an aggregated ClusterRole is given.
        if body["aggregationRule"].is_object() && live["aggregationRule"].is_object() {
            blanks.push(key_path(&["rules"]));
        }
        blanks.iter().for_each(|blank| self.leave(blank));
    }

    /// Whether the live bundle is the one that the earlier revision sent.
    fn has_set(&self, path: &FieldPath) -> bool {
        let [sent, stored] = [&self.previous, &self.live].map(|it| it.as_ref().and_then(|it| path.find(it)));
        sent == stored
    }

    /// The drift that controllers have caused.
    fn contested(&self, policy: Policy<'_>) -> Vec<Difference> {
        let Some(live) = self.live.as_ref().filter(|_| !self.is_settled) else { return Vec::new() };
        let is_contested = |change: &FieldChange| {
            change.is_drift
                && !change.difference.is_order
                && change.difference.after.is_some()
                && change.managers.iter().any(|it| is_controller(it))
        };
        self.local_changes(live, policy).into_iter().filter(is_contested).map(|it| it.difference).collect()
    }

    /// Stops sending the field. Inside a value that is written whole, it is sent as it is.
    fn leave(&mut self, path: &FieldPath) {
        let inside_atomic = self.live.as_ref().filter(|live| is_inside_atomic(live, path));
        let kept = inside_atomic.and_then(|live| path.find(live)).cloned();
        self.put(path, kept.as_ref());
    }
}

/// What a person does with `kubectl` is an edit, whatever the field was.
pub(super) fn is_controller(manager: &str) -> bool {
    !manager.starts_with("kubectl")
}

/// As [`is_blank`], knowing which of an object's fields hold base64.
pub(super) fn is_blank_field(object: &ObjectRef, path: &FieldPath, value: &Value) -> bool {
    let is_encoded = match path.keys()[..] {
        [.., "caBundle"] | ["binaryData", ..] => true,
        ["data", ..] => object.kind == "Secret",
        _ => false,
    };
    is_blank(value, is_encoded)
}

pub(super) fn is_blank(value: &Value, is_encoded: bool) -> bool {
    match value.as_str() {
        Some(text) if is_encoded => decoded(text.trim()).is_some_and(|text| text.trim().is_empty()),
        Some(text) => text.trim().is_empty(),
        None => is_empty(value),
    }
}
