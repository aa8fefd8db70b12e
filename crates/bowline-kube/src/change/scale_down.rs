//! StatefulSets that delete the claims of the replicas that they drop.

use std::ops::Range;

use bowline_core::ObjectRef;
use bowline_core::field::FieldPath;
use serde_json::{Value, json};

use super::fields::{key_path, owners};
use super::protect::Loss;
use super::{Policy, Step};
use crate::json::{items, map_at, number};
use crate::object::Live;

const REPLICAS: [&str; 2] = ["spec", "replicas"];
const FIRST_ORDINAL: [&str; 3] = ["spec", "ordinals", "start"];
const WHEN_SCALED: [&str; 3] = ["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"];

/// What `whenScaled: Delete` would take once the live object is as `desired`. A field that is not known yet, or that
/// `desired` leaves out, counts as unchanged.
pub fn loss_on_scale_down(live: &Live, desired: &Value) -> Option<Loss> {
    loss_after(&live.reference, &live.state, |path| {
        let is_known = |value: &&Value| value.is_number() || *value == "Delete" || *value == "Retain";
        path.find(desired).filter(is_known).or(path.find(&live.state))
    })
}

/// `written` gives a field as it is after the write.
fn loss_after<'v>(
    object: &ObjectRef,
    live: &Value,
    written: impl Fn(&FieldPath) -> Option<&'v Value>,
) -> Option<Loss> {
    if !object.is("apps", "StatefulSet") || items(&live["spec"]["volumeClaimTemplates"]).is_empty() {
        return None;
    }
    let first = key_path(&FIRST_ORDINAL);
    let replicas = key_path(&REPLICAS);
    let before = ordinals(first.find(live), replicas.find(live));
    let after = ordinals(written(&first), written(&replicas));
    let staying = (before.end.min(after.end) - before.start.max(after.start)).max(0);
    let dropped = usize::try_from(before.end - before.start - staying).ok()?;
    (dropped > 0 && *written(&key_path(&WHEN_SCALED))? == "Delete").then_some(Loss::Replicas(dropped))
}

impl Step {
    /// What `whenScaled: Delete` would take after the write.
    pub(super) fn scale_down_loss(&self, policy: Policy<'_>) -> Option<Loss> {
        if self.is_settled {
            return None;
        }
        let live = self.live.as_ref()?;
        loss_after(&self.desired.reference, live, |path| self.after_write(live, path, policy))
    }

    /// Has the write leave the StatefulSet with the replicas that it has.
    pub(super) fn keep_live_ordinals(&mut self) {
        let Some(live) = &self.live else { return };
        for body in self.previous.iter_mut().chain([&mut self.desired.body]) {
            let spec = map_at(body, "spec");
            spec["replicas"] = live["spec"]["replicas"].clone();
            if !(spec["ordinals"].is_null() && live["spec"]["ordinals"].is_null()) {
                spec["ordinals"] = json!({"start": number(&live["spec"]["ordinals"]["start"])});
            }
        }
    }

    /// A field that the files do not set stays as it is, unless it was the node's alone.
    fn after_write<'v>(&'v self, live: &'v Value, path: &FieldPath, policy: Policy<'_>) -> Option<&'v Value> {
        if let Some(wanted) = path.find(&self.desired.body) {
            return Some(wanted);
        }
        let is_dropped = if policy.server_side {
            let own = self.own_managers(live, policy);
            let holders = owners(live, path);
            let is_own = |entry: &&Value| {
                entry["subresource"].is_null() && own.iter().any(|name| entry["manager"] == *name)
            };
            !holders.is_empty() && holders.iter().all(is_own)
        } else {
            self.previous.as_ref().is_some_and(|previous| path.find(previous).is_some())
        };
        if is_dropped { None } else { path.find(live) }
    }
}

fn ordinals(first: Option<&Value>, replicas: Option<&Value>) -> Range<i64> {
    let bounded = |value: &Value| number(value).clamp(0, i32::MAX.into());
    let first = first.map_or(0, bounded);
    first..first + replicas.map_or(1, bounded)
}
