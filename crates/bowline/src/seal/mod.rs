//! Sealed plans: a stack's plan with all that it reads, as one file that can be signed and applied elsewhere.
//!
//! ```
//! use bowline::seal::PrivateKey;
//! use bowline::stack::{Node, Stack};
//! use serde_json::json;
//!
//! # #[tokio::main]
//! # async fn main() -> bowline::Result<()> {
//! let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
//! let stack = Stack::builder("shop").node(Node::objects("settings", [settings])).build()?;
//!
//! let (key, mut bundle) = (PrivateKey::generate()?, stack.seal().await?);
//! bundle.sign(&key)?;
//!
//! let approved = Stack::from_signed_bundle(&bundle, &key.public())?;
//! assert_eq!(approved.plan().await?.steps().len(), 1);
//! assert!(Stack::from_signed_bundle(&bundle, &PrivateKey::generate()?.public()).is_err());
//! # Ok(())
//! # }
//! ```

mod keys;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bowline_core::event::Command;
use bowline_seal::Sealed;

pub use self::keys::{PrivateKey, PublicKey};
use crate::diff::Diff;
use crate::engine::seal::{now, unusable};
use crate::engine::{self, OpenOptions, limits};
use crate::stack::{Plan, Stack};
use crate::{Error, Result};

/// A sealed plan, as `bowline plan --bundle` writes it. Equal inputs give equal bytes; secrets stay references.
pub struct Bundle {
    file: bowline_seal::Bundle,
    pub(crate) sealed: Arc<Sealed>,
    /// If this process has sealed it.
    pub(crate) plan: Option<Plan>,
}

impl Bundle {
    fn new(sealed: Sealed, loaded: &engine::Stack) -> Result<Self> {
        let placements = sealed.plan().nodes.iter().map(|node| &node.placement);
        let plan = Plan::new(loaded.declared().placed(placements).map_err(Error::of)?);
        Ok(Self { file: sealed.to_bundle()?, sealed: Arc::new(sealed), plan: Some(plan) })
    }

    /// Fails if the file is damaged. Only [`Bundle::verify`] finds one that is forged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, limits) = (path.as_ref(), limits()?);
        let file = bowline_seal::Bundle::read(path, &limits)?;
        let sealed = Sealed::from_bundle(&file, &limits).map_err(|error| unusable(path, error))?;
        Ok(Self { file, sealed: Arc::new(sealed), plan: None })
    }

    /// Replaces any file at the path, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.file.write(path.as_ref())?)
    }

    /// Replaces any earlier signature.
    pub fn sign(&mut self, key: &PrivateKey) -> Result<()> {
        Ok(self.file.sign(&key.0, &now())?)
    }

    /// Fails unless this key signed exactly these contents.
    pub fn verify(&self, trusted: &PublicKey) -> Result<()> {
        Ok(self.file.verify(&trusted.0).map(drop)?)
    }

    /// `sha256:` and the digest of the plan, which covers its inputs.
    pub fn plan_hash(&self) -> String {
        self.sealed.hash().to_string()
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle").field("plan_hash", &self.plan_hash()).finish_non_exhaustive()
    }
}

/// The choices of [`Stack::seal_with_diff`].
///
/// ```
/// let options = bowline::seal::Seal::new().prune();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Seal {
    prunes: bool,
}

impl Seal {
    /// A bundle that applies the selected nodes, and deletes no node.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the bundle also delete the nodes that its diff shows to have left the stack, and no others.
    pub fn prune(mut self) -> Self {
        self.prunes = true;
        self
    }
}

impl Stack {
    /// Seals a plan to apply the selected nodes. It needs no cluster.
    pub async fn seal(&self) -> Result<Bundle> {
        self.seal_for(Command::Apply).await
    }

    /// As [`Stack::seal`], for a plan to delete them.
    pub async fn seal_deletion(&self) -> Result<Bundle> {
        self.seal_for(Command::Delete).await
    }

    pub(crate) async fn seal_for_agent(
        &self,
        command: Command,
        options: Seal,
    ) -> Result<bowline_seal::Bundle> {
        self.call(command, async |call| {
            Ok(call.loaded.seal_for_agent(options.prunes).await.map_err(Error::of)?.to_bundle()?)
        })
        .await
    }

    async fn seal_for(&self, command: Command) -> Result<Bundle> {
        self.call(command, async |call| {
            Bundle::new(call.loaded.seal().await.map_err(Error::of)?, &call.loaded)
        })
        .await
    }

    /// As [`Stack::seal`], with the diff in the bundle. It then applies only to these clusters, and only while
    /// no node has a revision that the diff did not see.
    pub async fn seal_with_diff(&self, options: Seal) -> Result<(Bundle, Diff)> {
        self.call(Command::Apply, async |call| {
            let (sealed, diff) =
                call.loaded.seal_bound(&call.access, options.prunes).await.map_err(Error::of)?;
            Ok((Bundle::new(sealed, &call.loaded)?, diff))
        })
        .await
    }

    /// The stack that a bundle holds, whoever made it. It needs neither the files nor a chart source.
    pub fn from_bundle(bundle: &Bundle) -> Result<Self> {
        Self::checked(OpenOptions { sealed: Some(bundle.sealed.clone()), ..OpenOptions::default() })
    }

    /// As [`Stack::from_bundle`], provided that the trusted key signed it.
    pub fn from_signed_bundle(bundle: &Bundle, trusted: &PublicKey) -> Result<Self> {
        bundle.verify(trusted).and_then(|()| Self::from_bundle(bundle))
    }
}
