//! Handing a stack over to Flux, as files for the git repository that it follows.
//!
//! ```no_run
//! use bowline::handoff::Flux;
//! use bowline::stack::Stack;
//!
//! # async fn hand_over() -> bowline::Result<()> {
//! let handoff = Stack::open("deploy")?.handoff_flux(Flux::new("clusters/shop")).await?;
//! for gap in &handoff.gaps {
//!     println!("not handed over: {}", gap.message);
//! }
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bowline_core::NodeId;
use bowline_core::event::Command;
pub use bowline_run::Gap;
use serde::Serialize;

use crate::engine::FluxTarget;
use crate::stack::Stack;
use crate::{Error, Result};

/// The choices of [`Stack::handoff_flux`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Flux(FluxTarget);

impl Flux {
    /// Writes to this folder, for the GitRepository `flux-system/flux-system`, to be reconciled every ten minutes.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(FluxTarget {
            out: folder.into(),
            namespace: "flux-system".to_owned(),
            source: "flux-system".to_owned(),
            interval: Duration::from_mins(10),
            is_dry_run: false,
        })
    }

    /// The namespace of Flux's objects.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// The GitRepository in that namespace that serves the folder.
    pub fn git_repository(mut self, name: impl Into<String>) -> Self {
        self.0.source = name.into();
        self
    }

    /// How often Flux reconciles each object.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.0.interval = interval;
        self
    }

    /// Writes the files, and nothing to a cluster.
    pub fn dry_run(mut self) -> Self {
        self.0.is_dry_run = true;
        self
    }
}

/// What was written. It serialises as `bowline handoff flux --output json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Handoff {
    /// For each cluster, the folder of its `kustomization.yaml`: empty, or ending in `/`.
    pub clusters: BTreeMap<String, String>,
    /// Their paths from the folder.
    pub files: Vec<String>,
    /// What Flux cannot express.
    pub gaps: Vec<Gap>,
    /// The nodes that Flux could not take over unchanged. Each has a gap that says why.
    pub suspended: Vec<NodeId>,
    /// How many objects had their fields moved to Flux's managers.
    pub transferred: usize,
    /// If not, the files count on the folder becoming the root of one.
    #[serde(skip)]
    pub is_in_git_repository: bool,
}

impl Stack {
    /// Writes the selected nodes as Flux's sources, HelmReleases and Kustomizations.
    ///
    /// Each node is first compared with what is deployed, and is suspended if Flux would change it. After the files,
    /// it makes the Secrets that they name and moves the objects' fields to Flux's managers.
    ///
    /// # Errors
    ///
    /// Writes nothing if a file exists with other content, or if a node is another stack's. After a failure in a
    /// cluster, the same call finishes the work.
    pub async fn handoff_flux(&self, options: Flux) -> Result<Handoff> {
        self.call(Command::Apply, async |call| {
            let (written, way) =
                call.loaded.handoff_flux(options.0, call.access.clone()).await.map_err(Error::of)?;
            Ok(Handoff {
                clusters: written.clusters,
                files: written.files.into_keys().collect(),
                gaps: written.gaps,
                suspended: written.suspended,
                transferred: written.transferred,
                is_in_git_repository: way.is_some(),
            })
        })
        .await
    }
}
