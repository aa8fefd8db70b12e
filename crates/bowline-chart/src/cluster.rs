//! What a render may ask of a cluster, and the answers when there is none.

use std::str::FromStr;

use bowline_core::{Diagnose, Diagnostic, ErrorCode};
use serde::{Deserialize, Serialize};

/// The cluster as templates see it. Each method is called only when a chart needs its answer.
pub trait Cluster {
    fn kube_version(&self) -> KubeVersion;

    /// Whether a group version (`apps/v1`) or a kind in one (`apps/v1/Deployment`) is served.
    fn has_api(&self, api: &str) -> bool;

    /// All that [`has_api`](Self::has_api) accepts.
    fn api_versions(&self) -> Vec<String>;

    /// The object, or for an empty name the list object. `None` if there is no such object or kind.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<serde_json::Value>, Diagnostic>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KubeVersion {
    pub(crate) version: String,
    /// Without any suffix. Helm has this only for a version that it parsed itself.
    pub(crate) normalized: String,
    pub(crate) major: String,
    pub(crate) minor: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a Kubernetes version")]
pub struct InvalidKubeVersion(String);

impl Diagnose for InvalidKubeVersion {
    fn code(&self) -> ErrorCode {
        ErrorCode::Usage
    }

    fn hint(&self) -> Option<String> {
        Some("write it like 1.34 or v1.34.3".to_owned())
    }
}

impl KubeVersion {
    /// From the three fields of a server's `/version`.
    pub fn of_server(git_version: &str, major: &str, minor: &str) -> Self {
        Self {
            version: git_version.into(),
            normalized: String::new(),
            major: major.into(),
            minor: minor.into(),
        }
    }

    /// The text that a chart's `kubeVersion` range must admit.
    pub fn as_str(&self) -> &str {
        if self.normalized.is_empty() { &self.version } else { &self.normalized }
    }
}

/// Reads the value of `--kube-version`: at least two numbers, then any suffix.
impl FromStr for KubeVersion {
    type Err = InvalidKubeVersion;

    fn from_str(text: &str) -> Result<Self, InvalidKubeVersion> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let digits = bare.split(|character: char| !character.is_ascii_digit() && character != '.').next();
        let parts = digits.unwrap_or_default().split('.').take_while(|part| !part.is_empty());
        let numbers: Option<Vec<String>> =
            parts.map(|part| Some(part.parse::<u64>().ok()?.to_string())).collect();
        match numbers.as_deref() {
            Some(numbers @ [major, minor, ..]) if bare.starts_with(major.as_str()) => Ok(Self {
                version: format!("v{bare}"),
                normalized: format!("v{}", numbers.join(".")),
                major: major.clone(),
                minor: minor.clone(),
            }),
            _ => Err(InvalidKubeVersion(text.to_owned())),
        }
    }
}

/// The cluster that `helm template` imagines.
#[derive(Clone, Debug)]
pub struct Offline {
    pub kube_version: KubeVersion,
    /// Offered besides the built-in group versions.
    pub extra_apis: Vec<String>,
}

impl Default for Offline {
    fn default() -> Self {
        let version = KubeVersion::of_server("v1.36.0", "1", "36");
        Self {
            kube_version: KubeVersion { normalized: version.version.clone(), ..version },
            extra_apis: Vec::new(),
        }
    }
}

impl Offline {
    fn apis(&self) -> impl Iterator<Item = &str> {
        BUILT_IN_APIS.split_ascii_whitespace().chain(self.extra_apis.iter().map(String::as_str))
    }
}

impl Cluster for Offline {
    fn kube_version(&self) -> KubeVersion {
        self.kube_version.clone()
    }

    fn has_api(&self, api: &str) -> bool {
        self.apis().any(|offered| offered == api)
    }

    fn api_versions(&self) -> Vec<String> {
        self.apis().map(str::to_owned).collect()
    }

    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<serde_json::Value>, Diagnostic> {
        Ok(None)
    }
}

/// In the order in which Helm 4.2.0 lists them.
const BUILT_IN_APIS: &str = "
    v1 admissionregistration.k8s.io/v1 admissionregistration.k8s.io/v1alpha1
    admissionregistration.k8s.io/v1beta1 internal.apiserver.k8s.io/v1alpha1 apps/v1 apps/v1beta1
    apps/v1beta2 authentication.k8s.io/v1 authentication.k8s.io/v1alpha1 authentication.k8s.io/v1beta1
    authorization.k8s.io/v1 authorization.k8s.io/v1beta1 autoscaling/v1 autoscaling/v2 batch/v1
    batch/v1beta1 certificates.k8s.io/v1 certificates.k8s.io/v1beta1 certificates.k8s.io/v1alpha1
    coordination.k8s.io/v1alpha2 coordination.k8s.io/v1beta1 coordination.k8s.io/v1 discovery.k8s.io/v1
    discovery.k8s.io/v1beta1 events.k8s.io/v1 events.k8s.io/v1beta1 extensions/v1beta1
    flowcontrol.apiserver.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1beta1
    flowcontrol.apiserver.k8s.io/v1beta2 flowcontrol.apiserver.k8s.io/v1beta3 networking.k8s.io/v1
    networking.k8s.io/v1beta1 node.k8s.io/v1 node.k8s.io/v1alpha1 node.k8s.io/v1beta1 policy/v1
    policy/v1beta1 rbac.authorization.k8s.io/v1 rbac.authorization.k8s.io/v1beta1
    rbac.authorization.k8s.io/v1alpha1 resource.k8s.io/v1 resource.k8s.io/v1beta2 resource.k8s.io/v1beta1
    resource.k8s.io/v1alpha3 scheduling.k8s.io/v1alpha2 scheduling.k8s.io/v1beta1 scheduling.k8s.io/v1
    storage.k8s.io/v1beta1 storage.k8s.io/v1 storage.k8s.io/v1alpha1 storagemigration.k8s.io/v1beta1
    apiextensions.k8s.io/v1beta1 apiextensions.k8s.io/v1
";

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_version_needs_two_numbers() {
        assert_eq!("1.30".parse::<KubeVersion>().unwrap().as_str(), "v1.30");
        assert!(["1", "", "one.two", "01.2", "1..2"].iter().all(|text| text.parse::<KubeVersion>().is_err()));
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn a_suffix_is_kept_but_not_compared(minor: u8, patch: u8, suffix in "([-+].{0,8})?") {
            let version: KubeVersion = format!("1.{minor}.{patch}{suffix}").parse().unwrap();
            prop_assert_eq!(version.as_str(), format!("v1.{minor}.{patch}"));
            prop_assert_eq!(version.version, format!("v1.{minor}.{patch}{suffix}"));
        }
    }
}
