//! The commonly used fields of Flux's kinds. Each means what Flux's API reference says.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use serde_json::Value as Json;

use crate::schema;

/// The fields before the `;` are required, and those after it are `Option`s.
macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($required:ident: $kind:ty),*; $($optional:ident: $content:ty),* })*) => {$(
        $(#[$doc])*
        #[schema]
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $(pub $required: $kind,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $optional: Option<$content>,)*
        }
    )*};
}

macro_rules! kinds {
    ($($name:ident($spec:ty, $status:ty) = $group:literal / $version:literal, $kind:literal, $plural:literal;)*) => {$(
        records! {
            #[doc = concat!("A `", $kind, "` of `", $group, "/", $version, "`.")]
            $name { metadata: ObjectMeta, spec: $spec; status: $status }
        }

        impl k8s_openapi::Resource for $name {
            const API_VERSION: &str = concat!($group, "/", $version);
            const GROUP: &str = $group;
            const KIND: &str = $kind;
            const VERSION: &str = $version;
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $name {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}

kinds! {
    HelmRepository(HelmRepositorySpec, SourceStatus) =
        "source.toolkit.fluxcd.io" / "v1", "HelmRepository", "helmrepositories";
    GitRepository(GitRepositorySpec, SourceStatus) =
        "source.toolkit.fluxcd.io" / "v1", "GitRepository", "gitrepositories";
    OciRepository(OciRepositorySpec, SourceStatus) =
        "source.toolkit.fluxcd.io" / "v1", "OCIRepository", "ocirepositories";
    HelmRelease(HelmReleaseSpec, HelmReleaseStatus) = "helm.toolkit.fluxcd.io" / "v2", "HelmRelease", "helmreleases";
    Kustomization(KustomizationSpec, KustomizationStatus) =
        "kustomize.toolkit.fluxcd.io" / "v1", "Kustomization", "kustomizations";
}

records! {
    /// Where a Helm repository is, and how to reach it.
    HelmRepositorySpec {
        url: String;
        r#type: String, interval: String, timeout: String, provider: String, secret_ref: LocalReference,
        cert_secret_ref: LocalReference, pass_credentials: bool, insecure: bool, suspend: bool
    }

    /// Where a git repository is, and what to check out.
    GitRepositorySpec {
        url: String, interval: String;
        r#ref: GitReference, timeout: String, provider: String, secret_ref: LocalReference, ignore: String,
        recurse_submodules: bool, suspend: bool
    }

    /// A place in a git repository's history.
    GitReference { ; branch: String, tag: String, semver: String, name: String, commit: String }

    /// Where an OCI artifact is, and which version to pull.
    OciRepositorySpec {
        url: String, interval: String;
        r#ref: OciReference, timeout: String, provider: String, secret_ref: LocalReference,
        cert_secret_ref: LocalReference, service_account_name: String, layer_selector: LayerSelector,
        insecure: bool, suspend: bool
    }

    /// A version of an OCI artifact.
    OciReference { ; tag: String, semver: String, digest: String }

    /// The layer of an OCI artifact to use.
    LayerSelector { ; media_type: String, operation: String }

    /// What Flux reports of any source.
    SourceStatus { ; observed_generation: i64, conditions: Vec<Condition>, artifact: Artifact }

    /// What Flux last fetched from a source.
    Artifact { revision: String, digest: String, url: String; }

    /// An object in the same namespace.
    LocalReference { name: String; }

    /// A source, in any namespace.
    SourceReference { kind: String, name: String; namespace: String }

    /// Another object of the same kind, in any namespace.
    DependencyReference { name: String; namespace: String }

    /// A chart, its values, and how to install it.
    HelmReleaseSpec {
        interval: String;
        chart: ChartTemplate, chart_ref: SourceReference, release_name: String, target_namespace: String,
        storage_namespace: String, service_account_name: String, timeout: String, max_history: i32,
        depends_on: Vec<DependencyReference>, install: Install, upgrade: Upgrade, drift_detection: DriftDetection,
        values: Json, values_from: Vec<ValuesReference>, post_renderers: Vec<PostRenderer>, suspend: bool
    }

    /// The HelmChart that Flux makes for a release.
    ChartTemplate { spec: ChartSpec; }

    /// A chart in a source.
    ChartSpec {
        chart: String, source_ref: SourceReference;
        version: String, interval: String, reconcile_strategy: String, values_files: Vec<String>
    }

    /// The options of a release's first install.
    Install {
        ; timeout: String, remediation: Remediation, crds: String, create_namespace: bool, disable_wait: bool,
        disable_hooks: bool
    }

    /// The options of a release's upgrades.
    Upgrade {
        ; timeout: String, remediation: Remediation, crds: String, cleanup_on_fail: bool, force: bool,
        disable_wait: bool, disable_hooks: bool
    }

    /// What follows a failed install or upgrade.
    Remediation { ; retries: i32, remediate_last_failure: bool }

    /// Whether Flux undoes changes to a release's objects.
    DriftDetection { ; mode: String }

    /// Values in a ConfigMap or Secret.
    ValuesReference { kind: String, name: String; values_key: String, target_path: String, optional: bool }

    /// Changes to what a chart renders.
    PostRenderer { ; kustomize: Kustomize }

    /// Patches and changes of image.
    Kustomize { ; patches: Vec<Patch>, images: Vec<Image> }

    /// What Flux reports of a release.
    HelmReleaseStatus {
        ; observed_generation: i64, conditions: Vec<Condition>, last_attempted_revision: String,
        history: Vec<Snapshot>, failures: i64
    }

    /// One revision of a release.
    Snapshot { name: String, version: i32, status: String, chart_name: String, chart_version: String; app_version: String }

    /// A folder of a source, and how to apply it.
    KustomizationSpec {
        source_ref: SourceReference, interval: String, prune: bool;
        path: String, target_namespace: String, service_account_name: String, timeout: String,
        retry_interval: String, depends_on: Vec<DependencyReference>, patches: Vec<Patch>, images: Vec<Image>,
        components: Vec<String>, post_build: PostBuild, wait: bool, force: bool, suspend: bool
    }

    /// Variables to fill in once kustomize has run.
    PostBuild { ; substitute: BTreeMap<String, String> }

    /// A strategic merge patch or a JSON patch, as text.
    Patch { patch: String; target: PatchTarget }

    /// The objects that a patch is for.
    PatchTarget {
        ; group: String, version: String, kind: String, name: String, namespace: String, label_selector: String,
        annotation_selector: String
    }

    /// Another name, tag or digest for an image.
    Image { name: String; new_name: String, new_tag: String, digest: String }

    /// What Flux reports of a Kustomization.
    KustomizationStatus {
        ; observed_generation: i64, conditions: Vec<Condition>, last_applied_revision: String,
        last_attempted_revision: String
    }
}
