//! StatefulSets that delete the claims of the replicas that they drop.

use std::ops::Range;

use bowline_core::field::FieldPath;
use serde_json::{Value, json};

use super::fields::{key_path, owners};
use super::protect::Loss;
use super::{Policy, Step};
use crate::json::{items, map_at, number};

const REPLICAS: [&str; 2] = ["spec", "replicas"];
const FIRST_ORDINAL: [&str; 3] = ["spec", "ordinals", "start"];
const WHEN_SCALED: [&str; 3] = ["spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"];

impl Step {
    /// What `whenScaled: Delete` would take after the write.
    pub(super) fn scale_down_loss(&self, policy: Policy<'_>) -> Option<Loss> {
        let live = self.live.as_ref()?;
        if self.is_settled
            || !self.desired.reference.is("apps", "StatefulSet")
            || items(&live["spec"]["volumeClaimTemplates"]).is_empty()
        {
            return None;
        }
        let written = |keys: &[&str]| self.after_write(live, &key_path(keys), policy);
        let before = ordinals(key_path(&FIRST_ORDINAL).find(live), key_path(&REPLICAS).find(live));
        let after = ordinals(written(&FIRST_ORDINAL), written(&REPLICAS));
        let staying = (before.end.min(after.end) - before.start.max(after.start)).max(0);
        let dropped = usize::try_from(before.end - before.start - staying).ok()?;
        (dropped > 0 && *written(&WHEN_SCALED)? == "Delete").then_some(Loss::Replicas(dropped))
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
