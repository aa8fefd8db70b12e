//! The names of Flux's objects, and of the folders.
//!
//! All of a cluster's objects share one namespace, whichever stack they come from. Renaming a HelmRelease uninstalls
//! its release, and renaming a Kustomization prunes its objects, so one that exists keeps its name.

use std::collections::{BTreeSet, HashMap};

use bowline_core::{Diagnostic, Digest, ErrorCode, Hasher, NodeId};
use bowline_kube::json::{annotation, items, label, text};
use bowline_stack::Node;
use serde_json::Value;

use super::check::identity;
use super::destination::Destination;
use super::layout::PRUNE;
use crate::kinds::flux::{KUSTOMIZATION_LABEL, ReleaseTarget};

/// Flux puts names into label values, and some get a suffix here.
const LONGEST_NAME: usize = 56;
const DIGEST_LENGTH: usize = 6;

#[derive(Default)]
pub(super) struct Names(BTreeSet<String>);

impl Names {
    /// A DNS label that is like `wish`, and unlike every earlier one.
    pub(super) fn claim(&mut self, wish: &str) -> String {
        let mut name = plain(wish).trim_matches('-').to_owned();
        let mut digest = Digest::of(wish);
        while name.is_empty() || name.len() > LONGEST_NAME || !self.0.insert(name.clone()) {
            name = with_digest(wish, digest);
            digest = Digest::of(digest.as_bytes());
        }
        name
    }
}

fn plain(wish: &str) -> String {
    wish.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn with_digest(wish: &str, digest: Digest) -> String {
    let mut start = plain(wish);
    start.truncate(LONGEST_NAME - DIGEST_LENGTH - 1);
    format!("{start}-{}", &digest.hex()[..DIGEST_LENGTH]).trim_start_matches('-').to_owned()
}

impl Destination<'_> {
    /// The folder under `nodes/` of each of the cluster's nodes, selected or not, so that it does not depend on the
    /// selection.
    pub(super) fn node_folders(&self, names: &mut Names) -> HashMap<NodeId, String> {
        let nodes = || self.whole.nodes().iter().filter(|node| node.id.cluster() == self.name);
        let mut counts = HashMap::<&str, usize>::new();
        nodes().for_each(|node| *counts.entry(&node.name).or_default() += 1);
        let folder = |node: &Node| match counts[node.name.as_str()] {
            1 => (node.id.clone(), names.claim(&node.name)),
            _ => (node.id.clone(), names.claim(&format!("{}-{}", node.namespace, node.name))),
        };
        nodes().map(folder).collect()
    }

    /// A name like `wish` that no other stack or profile comes to, nor this one for another `key`.
    pub(super) fn unique_name(&self, wish: &str, key: &str) -> String {
        let mut hasher = Hasher::default();
        hasher.field(self.owner.stack.as_deref().unwrap_or_default());
        hasher.field(self.owner.profile.as_deref().unwrap_or_default());
        with_digest(wish, hasher.field(wish).field(key).finish())
    }

    /// For a node's objects that do not exist yet. Each stack that shares a node comes to the same.
    pub(super) fn new_name(&self, node: &Node) -> String {
        let (wish, key) = (format!("{}-{}", node.namespace, node.name), &node.namespace);
        if node.shared {
            return with_digest(&wish, Hasher::default().field(&wish).field(key).finish());
        }
        self.unique_name(&wish, key)
    }

    /// The name of a release's HelmRelease.
    ///
    /// # Errors
    ///
    /// If it has one that the hand-off could only stand beside, or could replace only by uninstalling.
    pub(super) fn release_name(&self, node: &Node) -> Result<String, Diagnostic> {
        let namespace = &self.options.namespace;
        let is_its = |release: &&Value| ReleaseTarget::of(release).deploys(node);
        let in_folder = self.earlier.iter().filter(|object| object["kind"] == "HelmRelease");
        // The cluster's HelmRelease of that name may be another release's, which would be uninstalled.
        let is_free = |written: &&Value| {
            self.releases.iter().all(|live| identity(live, namespace) != identity(written, namespace))
        };
        let Some(found) = self.releases.iter().find(is_its).or(in_folder.filter(is_its).find(is_free)) else {
            return Ok(self.new_name(node));
        };
        let existing = identity(found, namespace);
        let refusal = |problem: &str| {
            let message = format!("`{}` already has the {existing}, {problem}", node.id);
            Diagnostic::coded(ErrorCode::HandoffGap, message).with_location(node.place.location())
        };
        if existing.namespace.as_ref() != Some(namespace) {
            return Err(refusal(&format!("which is not in `{namespace}`")).with_hint(
                "name its namespace with --flux-namespace, or leave the node out of the selection",
            ));
        }
        if ReleaseTarget::of(found).storage_namespace != node.namespace {
            return Err(refusal("which keeps its records in another namespace")
                .with_hint("Flux would uninstall it to move them, so leave the node out of the selection"));
        }
        Ok(existing.name)
    }

    /// Whether a release's HelmRelease goes into `folder`, to be applied by a Kustomization of its own.
    ///
    /// # Errors
    ///
    /// If it has to, and the Kustomization that applies it now would prune it first.
    pub(super) fn is_wrapped(&self, node: &Node, folder: &str, has_to_be: bool) -> Result<bool, Diagnostic> {
        let live = self.releases.iter().find(|release| ReleaseTarget::of(release).deploys(node));
        let applier = live.and_then(|live| label(live, KUSTOMIZATION_LABEL));
        let applier = self.kustomizations.iter().find(|it| Some(name_of(it)) == applier);
        let Some((live, applier)) = live.zip(applier) else { return Ok(has_to_be) };
        if text(&applier["spec"]["path"]).ends_with(&format!("/{folder}")) {
            return Ok(true);
        }
        if !has_to_be || applier["spec"]["prune"] != true || annotation(live, PRUNE) == Some("disabled") {
            return Ok(has_to_be);
        }
        let message = format!(
            "the HelmRelease of `{}` has to move to {folder}, and the Kustomization {} would uninstall it on the way",
            node.id,
            name_of(applier)
        );
        let (namespace, name) = (&self.options.namespace, name_of(live));
        Err(Diagnostic::coded(ErrorCode::HandoffGap, message).with_location(node.place.location()).with_hint(
            format!("first run: kubectl annotate helmrelease -n {namespace} {name} {PRUNE}=disabled"),
        ))
    }

    /// The name of a Kustomization that applies `folder` already, in the cluster or in the files.
    pub(super) fn kustomization_name(&self, folder: &str, objects: &[Value]) -> Option<String> {
        let path = format!("./{}", self.in_repository(folder));
        let entry = |object: &Value| {
            let (id, namespace) = (identity(object, ""), text(&object["metadata"]["namespace"]));
            format!("{namespace}_{}_{}_{}", id.name.replace(':', "__"), id.group, id.kind)
        };
        let entries: BTreeSet<String> = objects.iter().map(entry).collect();
        let has_them = |live: &&Value| {
            items(&live["status"]["inventory"]["entries"]).iter().any(|it| entries.contains(text(&it["id"])))
        };
        // Several stacks may each apply one definition, and the files of a node may have moved.
        let is_shared = objects.iter().any(|object| object["kind"] == "ResourceGraphDefinition");
        let is_for_folder = |live: &&Value| {
            let own = text(&live["spec"]["path"]);
            own == path || (!is_shared && own.ends_with(&format!("/{folder}")))
        };
        let is_free = |written: &&Value| {
            let namesake = self.kustomizations.iter().find(|it| name_of(it) == name_of(written));
            namesake.is_none_or(|live| live["spec"]["path"] == path)
        };
        let written =
            self.earlier.iter().filter(|it| it["kind"] == "Kustomization" && it["spec"]["path"] == path);
        let live = self.kustomizations.iter().filter(is_for_folder).find(has_them);
        live.or(written.into_iter().find(is_free)).map(|found| name_of(found).to_owned())
    }

    /// The name of a source. One in the files keeps its own, by which its Secrets go.
    pub(super) fn source_name(&self, kind: &str, spec: &Value) -> String {
        let is_same = |object: &&Value| {
            object["kind"] == kind
                && name_of(object) != self.options.source
                && ["url", "ref"].iter().all(|key| object["spec"][key] == spec[key])
        };
        let url = text(&spec["url"]);
        let new =
            || self.unique_name(url.split_once("://").map_or(url, |it| it.1), &format!("{kind} {spec}"));
        self.earlier.iter().find(is_same).map_or_else(new, |found| name_of(found).to_owned())
    }
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

#[cfg(test)]
mod tests {
    use bowline_core::dns::is_label;

    use super::*;

    #[test]
    fn names_are_short_distinct_labels() {
        let long = "x".repeat(80);
        let wishes = ["a.b", "a-b", "a-b", "A/B", "", "é", "arn:aws:eks/prod", &long, &long];
        let mut names = Names::default();
        let claimed = wishes.map(|wish| names.claim(wish));
        assert_eq!(claimed[0], "a-b");
        assert_eq!(BTreeSet::from_iter(&claimed).len(), wishes.len());
        assert!(claimed.iter().all(|name| is_label(name) && name.len() <= LONGEST_NAME), "{claimed:?}");
    }
}
