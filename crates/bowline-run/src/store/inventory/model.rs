//! What the cluster remembers of a node that is not a Helm release.

use std::collections::BTreeMap;

use bowline_core::{Digest, ObjectRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::store::details::RevisionDetails;
use crate::store::history::{RevisionSummary, Status, restored_revision};

/// Objects of a higher rank are deleted first. A nested composition's ranks extend that of its resource.
pub(crate) type Rank = Vec<usize>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inventory {
    /// With `created`, the identity of a composition's instance. Neither ever changes.
    pub uid: String,
    pub created: Timestamp,
    /// Oldest first.
    pub revisions: Vec<InventoryRevision>,
    /// Every object that the node may have created. One is listed before it is first written.
    #[serde(with = "as_list")]
    pub objects: BTreeMap<ObjectRef, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub api_version: String,
    pub rank: Rank,
    /// Of what was last applied. `None` while a write may be under way, or after one that may have failed.
    pub applied: Option<Digest>,
    /// No revision wants it, and it was left so as not to lose data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spared: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InventoryRevision {
    pub number: u32,
    /// Of its payload's meaning, whatever the comments and file names.
    pub digest: Digest,
    pub status: Status,
    pub updated: Timestamp,
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<RevisionDetails>,
}

impl Entry {
    /// Just enough of the object to find it.
    pub(crate) fn stub(&self, object: &ObjectRef) -> Value {
        json!({"apiVersion": self.api_version, "kind": object.kind, "metadata": {"name": object.name, "namespace": object.namespace}})
    }
}

impl Inventory {
    pub(crate) fn new(seed: &[u8], now: Timestamp) -> Self {
        Self {
            uid: uid_from(seed),
            created: now.round(jiff::Unit::Second).unwrap_or(now),
            revisions: Vec::new(),
            objects: BTreeMap::new(),
        }
    }

    /// The latest revision, if it is deployed. Any other state is work to do.
    pub(crate) fn current(&self) -> Option<&InventoryRevision> {
        self.revisions.last().filter(|latest| latest.status == Status::Deployed)
    }

    pub(crate) fn deployed(&self) -> Option<&InventoryRevision> {
        self.revisions.iter().rfind(|revision| revision.status == Status::Deployed)
    }

    pub(crate) fn next_number(&self) -> u32 {
        self.revisions.last().map_or(1, |latest| latest.number.saturating_add(1))
    }

    /// A revision that is still pending was abandoned, or is overtaken now and will fail at its next write.
    pub(crate) fn begin(&mut self, revision: InventoryRevision) {
        for abandoned in self.revisions.iter_mut().filter(|it| it.status == Status::Pending) {
            abandoned.status = Status::Failed;
            "Abandoned".clone_into(&mut abandoned.description);
        }
        self.revisions.push(revision);
    }

    /// Marks the latest revision as deployed.
    pub(crate) fn succeed(&mut self) {
        for revision in &mut self.revisions {
            revision.status = match revision.status {
                Status::Pending => Status::Deployed,
                Status::Deployed | Status::Uninstalling => Status::Superseded,
                other => other,
            };
        }
    }

    /// Drops and gives the oldest revisions beyond `most`, but never the deployed or the latest one. 0 keeps all.
    pub(crate) fn trim(&mut self, most: usize) -> Vec<u32> {
        let count = if most == 0 { 0 } else { self.revisions.len().saturating_sub(most) };
        let earlier = self.revisions.iter().rev().skip(1).rev();
        let spare = earlier.filter(|revision| revision.status != Status::Deployed);
        let surplus: Vec<u32> = spare.map(|revision| revision.number).take(count).collect();
        self.revisions.retain(|revision| !surplus.contains(&revision.number));
        surplus
    }

    /// From here on no revision is deployed, so a run that follows a broken-off `delete` installs afresh.
    pub(crate) fn retire(&mut self) {
        let deployed = self.revisions.iter_mut().filter(|revision| revision.status == Status::Deployed);
        deployed.for_each(|revision| revision.status = Status::Uninstalling);
    }

    pub(crate) fn fail(&mut self, description: String) {
        if let Some(latest) = self.revisions.last_mut() {
            (latest.status, latest.description) = (Status::Failed, description);
        }
    }
}

/// Text in the form of a UUID that follows from the seed.
pub(crate) fn uid_from(seed: &[u8]) -> String {
    let hex = Digest::of(seed).hex();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}

/// JSON has no keys but text.
mod as_list {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Listed<O, E> {
        #[serde(flatten)]
        object: O,
        #[serde(flatten)]
        entry: E,
    }

    pub fn serialize<S: Serializer>(
        objects: &BTreeMap<ObjectRef, Entry>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(objects.iter().map(|(object, entry)| Listed { object, entry }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<ObjectRef, Entry>, D::Error> {
        Ok(Vec::<Listed<ObjectRef, Entry>>::deserialize(deserializer)?
            .into_iter()
            .map(|listed| (listed.object, listed.entry))
            .collect())
    }
}

impl InventoryRevision {
    pub(crate) fn summary(&self) -> RevisionSummary {
        RevisionSummary {
            number: self.number,
            status: self.status,
            updated: Some(self.updated),
            description: self.description.clone(),
            restores: restored_revision(self.details.as_ref(), &self.description),
            details: self.details.clone(),
            ..RevisionSummary::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"uid":"ba7816bf-8f01-4cfe-8a41-4140de5dae22","created":"2026-01-02T03:04:05Z",
        "revisions":[{"number":4,"digest":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "status":"deployed","updated":"2026-01-02T03:04:06Z","description":"Upgrade"}],
        "objects":[{"group":"apps","kind":"Deployment","namespace":"shop","name":"web","apiVersion":"apps/v1","rank":[1,0],"applied":null}]}"#;

    #[test]
    fn format_1_reads_whole() {
        let inventory: Inventory = serde_json::from_str(FORMAT_1).unwrap();
        assert_eq!(serde_json::to_string(&inventory).unwrap(), FORMAT_1.replace([' ', '\n'], ""));
        assert_eq!(inventory.uid, uid_from(b"abc"));
    }

    #[test]
    fn an_abandoned_revision_fails_and_the_deployed_one_stands_until_the_next_succeeds() {
        let mut inventory: Inventory = serde_json::from_str(FORMAT_1).unwrap();
        for _ in 0..2 {
            let template = inventory.revisions[0].clone();
            inventory.begin(InventoryRevision {
                number: inventory.next_number(),
                status: Status::Pending,
                ..template
            });
        }
        assert_eq!((inventory.current(), inventory.deployed().unwrap().number), (None, 4));
        assert_eq!(inventory.clone().trim(1), [5]);
        inventory.succeed();
        assert_eq!(inventory.trim(2), [4]);
        let states: Vec<_> =
            inventory.revisions.iter().map(|revision| (revision.number, revision.status)).collect();
        assert_eq!(states, [(5, Status::Failed), (6, Status::Deployed)]);
    }
}
