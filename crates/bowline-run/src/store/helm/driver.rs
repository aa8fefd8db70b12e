//! The Secret or ConfigMap around a record.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnostic, Limits};
use bowline_kube::json::{annotation, text};
use serde_json::{Value, json};

use super::history::StoredRelease;
use super::progress::Progress;
use super::record::Record;
use crate::cluster::ownership::OwnerNames;
use crate::cluster::releases::StorageDriver;
use crate::store::packing::PackError;

/// An annotation, since Helm copies labels to the next revision, where the digests would no longer be true.
const FINGERPRINT: &str = "bowline.dev/fingerprint";
const PROGRESS: &str = "bowline.dev/progress";

pub(crate) fn object_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

pub(crate) fn version_of(object: &Value) -> Option<String> {
    object["metadata"]["resourceVersion"].as_str().map(str::to_owned)
}

pub(crate) fn note_progress(object: &mut Value, stored: &StoredRelease) {
    if let Some(progress) = &stored.progress {
        object["metadata"]["annotations"][PROGRESS] = progress.to_text().into();
    }
}

impl StorageDriver {
    pub(crate) fn pack(self, stored: &StoredRelease) -> Result<Value, PackError> {
        let record = &stored.record;
        let mut labels = stored.labels.clone();
        let own = [
            ("owner", "helm".to_owned()),
            ("name", record.name.clone()),
            ("status", record.info.status.to_string()),
            ("version", record.version.to_string()),
        ];
        labels.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let mut object = json!({
            "apiVersion": "v1",
            "kind": self.resource().kind,
            "metadata": {"name": object_name(&record.name, record.version), "namespace": record.namespace, "labels": labels},
        });
        if let Some(fingerprint) = &stored.fingerprint {
            object["metadata"]["annotations"] = json!({FINGERPRINT: fingerprint});
        }
        OwnerNames::annotate(stored.owner.as_ref(), &mut object);
        note_progress(&mut object, stored);
        object["data"]["release"] = match self {
            Self::ConfigMap => record.encode()?.into(),
            Self::Secret => {
                object["type"] = "helm.sh/release.v1".into();
                BASE64_STANDARD.encode(record.encode()?).into()
            }
        };
        Ok(object)
    }

    pub(crate) fn unpack(self, object: &Value, limits: &Limits) -> Result<StoredRelease, Diagnostic> {
        let (metadata, data) = (&object["metadata"], text(&object["data"]["release"]));
        let record = match self {
            Self::ConfigMap => Record::decode(data.as_bytes(), limits),
            Self::Secret => BASE64_STANDARD
                .decode(data)
                .map_err(|_| PackError::Base64)
                .and_then(|data| Record::decode(&data, limits)),
        };
        let mut record = record.map_err(|error| {
            let holder = self.resource().reference(metadata["namespace"].as_str(), text(&metadata["name"]));
            Diagnostic::from(error).context(format!("cannot read the release record in {holder}"))
        })?;
        // A record that was restored into another namespace is written back where it lies.
        text(&metadata["namespace"]).clone_into(&mut record.namespace);
        if let Some(details) = &record.details {
            details.check_format(record.version)?;
        }
        let labels = serde_json::from_value(metadata["labels"].clone()).unwrap_or_default();
        Ok(StoredRelease {
            record,
            labels,
            owner: OwnerNames::on(object)?,
            fingerprint: annotation(object, FINGERPRINT).map(str::to_owned),
            progress: annotation(object, PROGRESS).map_or(Ok(None), Progress::parse)?,
            version: version_of(object),
        })
    }
}
