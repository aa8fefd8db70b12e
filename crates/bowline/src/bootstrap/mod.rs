//! Installing Flux and kro, as `bowline bootstrap` does.
//!
//! ```no_run
//! use bowline::bootstrap::{Bootstrap, Phase, Rbac};
//! use bowline::stack::Apply;
//!
//! # async fn install() -> bowline::Result<()> {
//! let bootstrap = Bootstrap::new().rbac(Rbac::Scoped);
//! bootstrap.runtime().await?.stack()?.apply(Apply::new()).await?;
//! assert_eq!(bootstrap.status().await?.phase, Phase::Ready);
//! # Ok(())
//! # }
//! ```

mod checks;
mod download;
mod flux;
mod nodes;
mod rbac;
mod repair;
mod stack_rights;
mod status;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use bowline_kube::Target;

pub use self::flux::FluxInstallation;
pub use self::nodes::Runtime;
pub use self::rbac::Rbac;
pub use self::repair::repair_crd_schema;
pub use self::status::{Components, Phase, Status};
use crate::stack::Stack;

/// The release of Flux that is installed by default.
pub const FLUX_VERSION: &str = "v2.7.5";
/// The version of kro's chart that is installed by default.
pub const KRO_VERSION: &str = "0.9.3";

/// What to install, and where. The namespaces, [`Rbac`] and [`FluxInstallation`] default to those of the last
/// bootstrap of the cluster, so that leaving one out never moves a controller or widens its rights.
#[derive(Clone, Default)]
#[must_use]
pub struct Bootstrap {
    target: Target,
    flux_namespace: Option<String>,
    flux_installation: Option<FluxInstallation>,
    flux_version: Option<String>,
    flux_releases: Option<String>,
    flux_manifest: Option<String>,
    flux_digest: Option<String>,
    repairs_crd_schemas: bool,
    kro_namespace: Option<String>,
    kro_version: Option<String>,
    kro_chart: Option<String>,
    kro_values: Vec<String>,
    kro_settings: Vec<(String, String)>,
    rbac: Option<Rbac>,
    stacks: Vec<Stack>,
    takes_ownership: bool,
    timeout: Option<Duration>,
    is_offline: bool,
}

impl Bootstrap {
    /// Flux in `flux-system` and kro in `kro-system`, both with the rights of `cluster-admin`.
    pub fn new() -> Self {
        Self::default()
    }

    /// By default `KUBECONFIG`, `~/.kube/config` or the pod's account.
    pub fn kubeconfig(mut self, path: impl Into<PathBuf>) -> Self {
        self.target.kubeconfig = Some(path.into());
        self
    }

    /// By default the kubeconfig's current one.
    pub fn context(mut self, name: impl Into<String>) -> Self {
        self.target.context = Some(name.into());
        self
    }

    /// Flux's namespace.
    pub fn flux_namespace(self, namespace: impl Into<String>) -> Self {
        Self { flux_namespace: Some(namespace.into()), ..self }
    }

    /// Whether to install Flux, use the one that is there, or do without.
    pub fn flux_installation(self, installation: FluxInstallation) -> Self {
        Self { flux_installation: Some(installation), ..self }
    }

    /// The tag of a release, such as `v2.7.5`. Its manifest is checked against the release's checksums.
    pub fn flux_version(self, tag: impl Into<String>) -> Self {
        Self { flux_version: Some(tag.into()), ..self }
    }

    /// A mirror of Flux's releases: the URL under which each tag is a folder.
    pub fn flux_releases(self, url: impl Into<String>) -> Self {
        Self { flux_releases: Some(url.into()), ..self }
    }

    /// Flux's `install.yaml` as a file or a URL, in the place of a release.
    pub fn flux_manifest(self, reference: impl Into<String>) -> Self {
        Self { flux_manifest: Some(reference.into()), ..self }
    }

    /// The digest that Flux's manifest must have, as `sha256:` and 64 digits.
    pub fn flux_digest(self, digest: impl Into<String>) -> Self {
        Self { flux_digest: Some(digest.into()), ..self }
    }

    /// Passes Flux's CRDs through [`repair_crd_schema`].
    pub fn repair_crd_schemas(self) -> Self {
        Self { repairs_crd_schemas: true, ..self }
    }

    /// kro's namespace.
    pub fn kro_namespace(self, namespace: impl Into<String>) -> Self {
        Self { kro_namespace: Some(namespace.into()), ..self }
    }

    /// The version of kro's chart.
    pub fn kro_version(self, version: impl Into<String>) -> Self {
        Self { kro_version: Some(version.into()), ..self }
    }

    /// kro's chart as a folder, an archive or a URL.
    pub fn kro_chart(self, reference: impl Into<String>) -> Self {
        Self { kro_chart: Some(reference.into()), ..self }
    }

    /// Adds a values file or URL for kro's chart.
    pub fn kro_values(mut self, reference: impl Into<String>) -> Self {
        self.kro_values.push(reference.into());
        self
    }

    /// One value of kro's chart, as Helm's `--set key=value`.
    pub fn kro_set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.kro_settings.push((key.into(), value.into()));
        self
    }

    /// What the controllers may do.
    pub fn rbac(self, rbac: Rbac) -> Self {
        Self { rbac: Some(rbac), ..self }
    }

    /// Adds to [`Rbac::Scoped`] the rights that it takes to apply this stack. Later bootstraps keep them.
    pub fn for_stack(mut self, stack: Stack) -> Self {
        self.stacks.push(stack);
        self
    }

    /// Takes over a Flux or a kro that something else installed.
    pub fn take_ownership(self) -> Self {
        Self { takes_ownership: true, ..self }
    }

    /// How long each of the two may take to become ready.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Takes downloads from the cache alone.
    pub fn offline(self) -> Self {
        Self { is_offline: true, ..self }
    }
}

/// Without the chart's values and the addresses, which may hold secrets.
impl std::fmt::Debug for Bootstrap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bootstrap").field("rbac", &self.rbac).finish_non_exhaustive()
    }
}
