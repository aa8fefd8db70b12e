//! Documents that Helm runs at some point of a release's life rather than keeps.

use bowline_template::yaml::Head;
use serde::{Deserialize, Serialize};

pub(super) const HOOK_ANNOTATION: &str = "helm.sh/hook";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    #[serde(alias = "test-success")]
    Test,
}

impl HookEvent {
    pub const ALL: [Self; 9] = [
        Self::PreInstall,
        Self::PostInstall,
        Self::PreUpgrade,
        Self::PostUpgrade,
        Self::PreRollback,
        Self::PostRollback,
        Self::PreDelete,
        Self::PostDelete,
        Self::Test,
    ];
}

/// A hook, with the field names of the release record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    /// The template that it came from, such as `top/templates/job.yaml`.
    pub path: String,
    pub manifest: String,
    pub events: Vec<HookEvent>,
    pub weight: i64,
    /// In lower case, and unchecked as in Helm. None stands for `before-hook-creation`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<String>,
}

impl Hook {
    /// Gives the first event that is unknown, for which Helm drops the whole document.
    pub(super) fn new(path: &str, manifest: &str, head: &Head) -> Result<Self, String> {
        let annotations = &head.metadata.annotations;
        let list = |key: &str| -> Vec<String> {
            let items = annotations.get(key).into_iter().flat_map(|text| text.split(','));
            items.map(|item| item.trim().to_lowercase()).collect()
        };
        let event = |name: String| serde_json::from_value(name.as_str().into()).map_err(|_| name);
        Ok(Self {
            name: head.metadata.name.clone(),
            kind: head.kind.clone(),
            path: path.to_owned(),
            manifest: manifest.to_owned(),
            events: list(HOOK_ANNOTATION).into_iter().map(event).collect::<Result<_, _>>()?,
            weight: annotations.get("helm.sh/hook-weight").and_then(|text| text.parse().ok()).unwrap_or(0),
            delete_policies: list("helm.sh/hook-delete-policy"),
            output_log_policies: list("helm.sh/hook-output-log-policy"),
        })
    }
}
