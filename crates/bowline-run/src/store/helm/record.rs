//! Helm's release record, and its encoding.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_chart::{Hook, Values};
use bowline_core::Limits;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::context::diff::ChartVersion;
use crate::context::secrecy::SecretFields;
use crate::store::details::RevisionDetails;
use crate::store::history::Status;
use crate::store::packing::{self, PackError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub version: u32,
    pub info: Info,
    /// Megabytes that are only ever copied, so they stay text.
    pub chart: Option<Arc<RawValue>>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Values::is_empty")]
    pub config: Values,
    #[serde(default)]
    pub manifest: Arc<str>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<RecordedHook>,
    /// `ssa` or `csa`. Helm 3 writes none, and applies client-side.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub apply_method: String,
    /// Helm drops them when it rewrites the record.
    #[serde(default, rename = "bowline", skip_serializing_if = "Option::is_none")]
    pub details: Option<RevisionDetails>,
}

/// Times are RFC 3339 text, or empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Info {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub first_deployed: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_deployed: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub deleted: String,
    pub description: String,
    pub status: Status,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RecordedHook {
    #[serde(flatten)]
    pub hook: Hook,
    #[serde(default)]
    pub last_run: LastRun,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LastRun {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub started_at: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub completed_at: String,
    pub phase: String,
}

impl From<Hook> for RecordedHook {
    fn from(hook: Hook) -> Self {
        Self { hook, last_run: LastRun::default() }
    }
}

/// The parts of a record's chart that say which chart it is.
fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Record {
    pub(crate) fn secret_fields(&self) -> Option<&SecretFields> {
        self.details.as_ref()?.secret_fields.as_ref()
    }

    pub(crate) fn decode(encoded: &[u8], limits: &Limits) -> Result<Self, PackError> {
        packing::unpack_base64(encoded, limits)
    }

    /// Helm stores base64, so only three quarters of the room are left.
    pub(crate) fn encode(&self) -> Result<String, PackError> {
        Ok(BASE64_STANDARD.encode(packing::pack(self, packing::MAX_STORED_BYTES / 4 * 3)?))
    }

    pub(crate) fn is_server_side(&self) -> bool {
        self.apply_method == "ssa"
    }

    pub(crate) fn chart_identity(&self) -> ChartVersion {
        #[derive(Deserialize)]
        struct Chart {
            metadata: ChartVersion,
        }
        self.chart_part::<Chart>().map(|chart| chart.metadata).unwrap_or_default()
    }

    /// The content of the files in the top chart's `crds/`. Helm stores no subchart.
    pub(crate) fn crd_files(&self) -> Vec<Vec<u8>> {
        #[derive(Deserialize)]
        struct Chart {
            files: Vec<File>,
        }
        #[derive(Deserialize)]
        struct File {
            name: String,
            data: Option<String>,
        }
        let files = self.chart_part::<Chart>().into_iter().flat_map(|chart| chart.files);
        files
            .filter(|file| file.name.starts_with("crds/"))
            .filter_map(|file| BASE64_STANDARD.decode(file.data?).ok())
            .collect()
    }

    fn chart_part<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.chart.as_ref()?.get()).ok()
    }
}

#[cfg(test)]
mod tests {
    use bowline_core::Limit;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FROM_HELM_3: &str = r#"{"name":"a","version":2,"info":{"deleted":"","status":"pending-upgrade"},"config":null,
        "chart":{"metadata":{"name":"c","version":"1.0.0"},"unknown":[1]},"manifest":"m",
        "hooks":[{"name":"h","events":["pre-install"],"weight":-1,"last_run":{"started_at":"","phase":""}}]}"#;

    #[test]
    fn a_record_reads_with_or_without_gzip_and_keeps_its_chart_whole() {
        let plain =
            Record::decode(BASE64_STANDARD.encode(FROM_HELM_3).as_bytes(), &Limits::default()).unwrap();
        let record = Record::decode(plain.encode().unwrap().as_bytes(), &Limits::default()).unwrap();
        assert_eq!(record.info.status.to_string(), "pending-upgrade");
        assert_eq!((record.hooks[0].hook.weight, record.is_server_side()), (-1, false));
        assert_eq!(record.chart_identity().version, "1.0.0");
        assert!(record.chart.unwrap().get().contains(r#""unknown":[1]"#));
    }

    #[test]
    fn a_record_that_unpacks_past_the_limit_is_refused() {
        let record =
            Record::decode(BASE64_STANDARD.encode(FROM_HELM_3).as_bytes(), &Limits::default()).unwrap();
        let result = Record::decode(
            record.encode().unwrap().as_bytes(),
            &Limits::default().with(Limit::RenderBytes, 50),
        );
        assert!(matches!(result, Err(PackError::Limit(_))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_manifest_reads_back_and_no_cut_record_does(manifest in ".*", cut in 1usize..40) {
            let mut record = Record::decode(BASE64_STANDARD.encode(FROM_HELM_3).as_bytes(), &Limits::default()).unwrap();
            record.manifest = manifest.as_str().into();
            let encoded = record.encode().unwrap();
            prop_assert_eq!(&*Record::decode(encoded.as_bytes(), &Limits::default()).unwrap().manifest, manifest);
            prop_assert!(Record::decode(&encoded.as_bytes()[..encoded.len() - 4 * cut], &Limits::default()).is_err());
        }
    }
}
