//! What bowline keeps with a revision of any kind of node, beside its objects.

use std::collections::BTreeSet;

use bowline_core::{Diagnostic, Digest, ErrorCode, ObjectRef};
use bowline_kube::change::ChangeSet;
use serde::{Deserialize, Serialize};

use crate::context::secrecy::SecretFields;

const FORMAT: u32 = 1;

/// The details of one revision. One that Helm or the first bowline wrote has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RevisionDetails {
    format: u32,
    /// The earlier revision that a rollback has copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restores: Option<u32>,
    /// The objects that did not exist when it came to write them. Undoing it removes no others.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub created: BTreeSet<ObjectRef>,
    /// Objects that are the node's, though the revision does not have them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub leftovers: BTreeSet<ObjectRef>,
    /// The namespace and name of each Helm release from which it adopts objects.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub adopts_from: BTreeSet<(String, String)>,
    /// Whether it was an install that has been undone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// The Secrets that hold values which a chart has generated. `None` if that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated_secrets: Option<BTreeSet<ObjectRef>>,
    /// Of the files in the `crds/` of a chart and its subcharts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crds: Option<Digest>,
    /// The names of the CRDs in those files.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub crd_names: BTreeSet<String>,
    /// A digest of each change that admission has made to a field of its objects. `None` until it is deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admitted: Option<BTreeSet<Digest>>,
    /// What depends on a secret in its objects and hooks. `None` in the copy of a revision that has no details.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_fields: Option<SecretFields>,
}

impl Default for RevisionDetails {
    fn default() -> Self {
        Self {
            format: FORMAT,
            restores: None,
            created: BTreeSet::new(),
            leftovers: BTreeSet::new(),
            adopts_from: BTreeSet::new(),
            withdrawn: false,
            generated_secrets: None,
            crds: None,
            crd_names: BTreeSet::new(),
            admitted: None,
            secret_fields: None,
        }
    }
}

impl RevisionDetails {
    /// The details of a copy of this revision: what holds for its content, and nothing of how it came in.
    pub(crate) fn of_copy(&self) -> Self {
        Self {
            restores: None,
            created: BTreeSet::new(),
            leftovers: BTreeSet::new(),
            adopts_from: BTreeSet::new(),
            withdrawn: false,
            admitted: None,
            ..self.clone()
        }
    }

    /// Takes in what the changes create and adopt. It must be stored before they are carried out.
    pub(crate) fn note(&mut self, changes: &ChangeSet) {
        self.created.extend(changes.creations().cloned());
        self.adopts_from.extend(changes.adopted_releases());
    }

    /// Takes in the changes that admission has made. Says whether any is new.
    pub(crate) fn note_admitted(&mut self, found: BTreeSet<Digest>) -> bool {
        let known = self.admitted.get_or_insert_default();
        let is_new = !found.is_subset(known);
        if is_new {
            *known = found;
        }
        is_new
    }

    pub(crate) fn check_format(&self, revision: u32) -> Result<(), Diagnostic> {
        if self.format <= FORMAT {
            return Ok(());
        }
        Err(Diagnostic::coded(ErrorCode::NewerFormat, format!(
            "a newer bowline wrote revision {revision}: its details have format {}, and this version reads {FORMAT}",
            self.format
        ))
        .with_hint("upgrade bowline"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"format":1,"restores":2,
        "created":[{"group":"apps","kind":"Deployment","namespace":"shop","name":"web"}],
        "leftovers":[{"group":"","kind":"ConfigMap","namespace":"shop","name":"old"}],
        "adoptsFrom":[["shop","legacy"]],"withdrawn":true,"generatedSecrets":[],
        "crds":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "crdNames":["widgets.example.com"],
        "admitted":["sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"],
        "secretFields":{"objects":[{"kind":"Pod","name":"web","namespace":"shop","mask":{"fields":{
            "a":"value","b":"key","c":{"text":"pw=***"},
            "d":{"items":{"length":2,"items":[{"index":1,"name":"PW","mask":"value"}]}}}}}],
            "generated":true,"readsCluster":true,"values":["/db/password"]}}"#;

    #[test]
    fn format_1_reads_whole_and_a_newer_one_is_refused() {
        let details: RevisionDetails = serde_json::from_str(FORMAT_1).unwrap();
        assert_eq!(serde_json::to_string(&details).unwrap(), FORMAT_1.replace([' ', '\n'], ""));
        assert!(details.check_format(3).is_ok());
        let newer: RevisionDetails = serde_json::from_str(r#"{"format":2}"#).unwrap();
        assert!(newer.check_format(3).unwrap_err().message.contains("a newer bowline"));
    }
}
