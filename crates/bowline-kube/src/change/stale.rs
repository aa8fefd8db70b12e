//! What the server would keep against the files' wishes: defaults that no longer fit, and entries that clash.
//!
//! A write first makes such a field the node's own, so that the apply which follows drops it.

use bowline_core::field::{FieldPath, Step as PathStep};
use serde_json::{Map, Value, json};

use super::blanks::is_controller;
use super::extras::{Extra, extra_entries, extras};
use super::fields::{Difference, compare, key_path, owners};
use super::immutable::refused_fields;
use super::{Policy, Step};
use crate::cluster::Cluster;
use crate::error::ApiError;
use crate::json::{items, text};

impl Step {
    /// What an install of the new files would not have, and an apply would leave. The server accepts most.
    pub(super) fn stale_fields(&self, live: &Value, policy: Policy<'_>) -> Vec<Extra> {
        if self.previous.as_ref() == Some(&self.desired.body) {
            return Vec::new();
        }
        [self.stale_defaults(live, policy), self.shared_with_kubectl(live, policy)].concat()
    }

    /// The fields that the files drop, and that someone has also set by hand, as with a hot fix that they took over.
    fn shared_with_kubectl(&self, live: &Value, policy: Policy<'_>) -> Vec<Extra> {
        let entries = items(&live["metadata"]["managedFields"]);
        if self.previous.is_none() || entries.iter().all(|entry| is_controller(text(&entry["manager"]))) {
            return Vec::new();
        }
        let own = self.own_managers(live, policy);
        let is_dropped = |path: &FieldPath| {
            owners(live, path).iter().any(|entry| own.contains(&text(&entry["manager"])))
                || self.is_as_sent(path, live, policy)
                || (policy.force_conflicts && self.sent_before(path).is_some())
        };
        let mut all = extra_entries(&self.desired.body, live, &own);
        all.retain(|Extra { path, managers, .. }| {
            !managers.is_empty() && !managers.iter().any(|name| is_controller(name)) && is_dropped(path)
        });
        all
    }

    fn stale_defaults(&self, live: &Value, policy: Policy<'_>) -> Vec<Extra> {
        let desired = &self.desired.body;
        if !self.desired.resource.is_built_in() {
            return Vec::new();
        }
        let mut all = extras(desired, live, &self.own_managers(live, policy));
        let theirs: Vec<FieldPath> =
            all.extract_if(.., |extra| !extra.managers.is_empty()).map(|extra| extra.path).collect();
        all.retain(|extra| {
            is_stale(&extra.path, desired, live, &theirs) || self.hides_default_partition(&extra.path)
        });
        all
    }

    /// A StatefulSet that drops its `rollingUpdate` gets the default one only along with that of its `type`.
    fn hides_default_partition(&self, path: &FieldPath) -> bool {
        let rolling = key_path(&["spec", "updateStrategy", "rollingUpdate"]);
        self.desired.reference.is("apps", "StatefulSet")
            && matches!(path.keys()[..], ["spec", "updateStrategy"] | ["spec", "updateStrategy", "type"])
            && self.sent_before(&rolling).is_some()
            && rolling.find(&self.desired.body).is_none()
    }

    /// Whether the files have emptied a map. An apply would remove it, and an empty one may mean something.
    pub(super) fn empties_a_map(&self) -> bool {
        let desired = &self.desired.body;
        let is_in_empty_map = |Difference { path, .. }: &Difference| {
            let mut nearest = desired;
            for step in path.steps() {
                let Some(inner) = step.find(nearest) else { break };
                nearest = inner;
            }
            path.keys().first() != Some(&"metadata") && nearest.as_object().is_some_and(Map::is_empty)
        };
        let differences = self.previous.iter().flat_map(|previous| compare(previous, desired));
        differences.filter(|it| it.after.is_none()).any(|it| is_in_empty_map(&it))
    }

    /// If the server refused the write for what else the live object has: the fewest fields that have to go, beside
    /// those that are `stale`, and the object without them.
    pub(super) async fn clashes(
        &self,
        cluster: &Cluster,
        live: &Value,
        stale: &[Extra],
        policy: Policy<'_>,
    ) -> Option<(Vec<Extra>, Value)> {
        let mut all = extras(&self.desired.body, live, &self.own_managers(live, policy));
        all.retain(|extra| !stale.contains(extra));
        let without = async |dropped: &[Extra]| {
            self.dry_run_merge(cluster, live, &[stale, dropped].concat(), policy).await.ok()
        };
        let neighbours: Vec<Extra> = all.iter().filter(|extra| extra.is_beside_change).cloned().collect();
        all.retain(|extra| extra.is_beside_change || !extra.managers.is_empty());
        let mut rounds = vec![neighbours, all];
        rounds.dedup();
        for mut dropped in rounds.into_iter().filter(|suspects| !suspects.is_empty()) {
            let Some(mut outcome) = without(&dropped).await else { continue };
            for index in (0..dropped.len()).rev() {
                let extra = dropped.remove(index);
                match without(&dropped).await {
                    Some(with_it) => outcome = with_it,
                    None => dropped.insert(index, extra),
                }
            }
            return Some((dropped, outcome));
        }
        None
    }

    /// The fields that the files no longer set, and that the server would put back without a word.
    pub(super) fn silently_immutable(&self, live: &Value, policy: Policy<'_>) -> Vec<String> {
        let (address, spec) = (key_path(&["spec", "clusterIP"]), &self.desired.body["spec"]);
        let own = self.own_managers(live, policy);
        let was_ours = || {
            self.previous.as_ref().is_some_and(|previous| previous["spec"]["clusterIP"] == "None")
                || owners(live, &address).iter().any(|entry| own.contains(&text(&entry["manager"])))
        };
        let stays_headless = self.desired.reference.is("", "Service")
            && live["spec"]["clusterIP"] == "None"
            && text(&spec["clusterIP"]).is_empty()
            && items(&spec["clusterIPs"]).is_empty()
            && spec["type"] != "ExternalName"
            && self.previous.as_ref() != Some(&self.desired.body)
            && was_ours();
        let families = self.reorders_families().then(|| "spec.ipFamilies".to_owned());
        stays_headless.then(|| address.to_string()).into_iter().chain(families).collect()
    }
}

/// Whether the server found the object invalid, for another reason than a field that cannot change.
pub(super) fn may_be_a_clash(error: &ApiError) -> bool {
    error.code() == Some(422) && refused_fields(error).is_empty()
}

/// `theirs` are the fields that only other managers set.
fn is_stale(path: &FieldPath, desired: &Value, live: &Value, theirs: &[FieldPath]) -> bool {
    let Some((PathStep::Key(key), way)) = path.steps().split_last() else { return false };
    let parent: FieldPath = way.iter().cloned().collect();
    let [wanted, stored] = [desired, live].map(|object| parent.find(object).unwrap_or(&Value::Null));
    match path.keys()[..] {
        [.., "strategy" | "updateStrategy", "rollingUpdate"] => {
            // A StatefulSet gets this default only along with that of its `type`.
            wanted["type"]
                .as_str()
                .is_some_and(|it| it != "RollingUpdate" || desired["kind"] == "StatefulSet")
        }
        // Each is filled in from the other.
        [.., "template", "spec", "serviceAccount" | "serviceAccountName"] => {
            let alias = if key == "serviceAccount" { "serviceAccountName" } else { "serviceAccount" };
            let is_overwritten = key == "serviceAccount" && !text(&wanted[alias]).is_empty();
            !is_overwritten && wanted[alias] != stored[key] && !theirs.contains(&parent.key(alias))
        }
        [.., "containers" | "initContainers", "", "imagePullPolicy"] if desired["kind"] != "Pod" => {
            let [new, old] = [wanted, stored].map(|container| default_pull_policy(text(&container["image"])));
            stored[key] == old && old != new
        }
        ["spec", "policyTypes"] => {
            let has_egress = !items(&wanted["egress"]).is_empty();
            stored[key] != if has_egress { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) }
        }
        _ => false,
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let name = image.split('@').next().unwrap_or_default();
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let is_latest = tag.map_or(name == image, |tag| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_image_that_may_be_the_latest_is_always_pulled() {
        let always = ["app", "app:latest", "host:5000/app", "app:latest@sha256:0"];
        assert_eq!(always.map(default_pull_policy), ["Always"; 4]);
        assert_eq!(
            ["app:1", "host:5000/app:1", "app@sha256:0"].map(default_pull_policy),
            ["IfNotPresent"; 3]
        );
    }
}
