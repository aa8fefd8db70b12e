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
    /// If not, the files count on the folder becoming the root of one.
    #[serde(skip)]
    pub is_in_git_repository: bool,
}

impl Stack {
    /// Writes the selected nodes as Flux's sources, HelmReleases and Kustomizations.
    ///
    /// It reaches a cluster only to read the outputs that a node refers to.
    ///
    /// # Errors
    ///
    /// Writes nothing if a file exists with other content.
    pub async fn handoff_flux(&self, options: Flux) -> Result<Handoff> {
        self.call(Command::Apply, async |call| {
            let (written, way) =
                call.loaded.handoff_flux(options.0, call.access.clone()).await.map_err(Error::of)?;
            Ok(Handoff {
                clusters: written.clusters,
                files: written.files.into_keys().collect(),
                gaps: written.gaps,
                is_in_git_repository: way.is_some(),
            })
        })
        .await
    }
}
