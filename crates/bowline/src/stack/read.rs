//! The calls that write nothing.

use std::fmt;
use std::sync::Arc;

use bowline_chart::{Offline, Output, Rendered};
use bowline_core::event::Command;
use bowline_core::{Diagnostic, NodeId};
pub use bowline_run::Revision;
use bowline_run::{Diff, DiffMode, Options};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Apply, Plan, Stack};
use crate::{Error, Result};

impl Stack {
    /// The selected nodes and their order. It needs no cluster.
    pub async fn plan(&self) -> Result<Plan> {
        self.call(Command::Apply, async |_, stack| stack.plan().await.map(Plan::new).map_err(Error::of)).await
    }

    /// Checks files, charts, values schemas and compositions with no cluster, and lists every error.
    pub async fn validate(&self) -> Result<()> {
        self.call(Command::Apply, async |_, stack| stack.validate().await.map(drop).map_err(Error::of)).await
    }

    /// Each selected node's objects as YAML, as a first install would have them. Secrets are not masked.
    pub async fn template(&self) -> Result<Vec<(NodeId, String)>> {
        self.render().await?.into_iter().map(|(id, rendered)| Ok((id, as_yaml(&rendered)?))).collect()
    }

    pub(crate) async fn render(&self) -> Result<Vec<(NodeId, Rendered)>> {
        self.call(Command::Apply, async |_, stack| {
            stack.template(&Offline::default()).await.map_err(Error::of)
        })
        .await
    }

    /// What [`Stack::apply`] would change in the live objects, and the nodes that have left the stack.
    ///
    /// It takes no lock and writes nothing. What would stop the run is among the diff's dangers, and is no error.
    pub async fn diff(&self, options: Apply) -> Result<Diff> {
        self.compare(Options { lists_removed: true, ..options.0 }, DiffMode::Changes).await
    }

    /// As [`Stack::diff`], but the server also checks each new object, and removed nodes count only with `prune`.
    pub async fn dry_run(&self, options: Apply) -> Result<Diff> {
        self.compare(options.0, DiffMode::DryRun).await
    }

    async fn compare(&self, options: Options, mode: DiffMode) -> Result<Diff> {
        self.call(Command::Apply, async move |this, stack| {
            let options = Options { is_dry_run: true, lists_dangers: true, ..options };
            let run = stack.prepare(this.access(), options).await.map_err(Error::of)?;
            Ok(run.diff(mode).await.map_err(|error| stack.context().events.masked(error))?)
        })
        .await
    }

    /// The live outputs of a node, named by its name, `namespace/name` or id. `None` if it is not deployed.
    pub async fn outputs(&self, node: &str) -> Result<Option<Outputs>> {
        let node = node.to_owned();
        self.call(Command::Apply, async move |this, stack| {
            let mut read = stack.outputs(&[stack.node(&node)?], this.access()).await.map_err(Error::of)?;
            Ok(read.pop().flatten().map(Outputs))
        })
        .await
    }

    /// The revisions of a node that its cluster keeps, oldest first.
    pub async fn history(&self, node: &str) -> Result<Vec<Revision>> {
        let node = node.to_owned();
        self.call(Command::Apply, async move |this, stack| {
            stack.history(stack.node(&node)?, this.access()).await.map_err(Error::of)
        })
        .await
    }
}

/// The `outputs` of a node, or the status of a composition. Only `Debug` masks those that are secret.
#[derive(Clone)]
pub struct Outputs(Arc<bowline_run::Outputs>);

impl Outputs {
    pub(crate) fn new(outputs: bowline_run::Outputs) -> Self {
        Self(outputs.into())
    }

    /// Whether any that has no value may yet get one.
    pub(crate) fn awaits_values(&self) -> bool {
        !self.0.missing.is_empty()
    }

    /// All that have a value.
    pub fn values(&self) -> &Map<String, Value> {
        &self.0.values
    }

    /// Whether the output holds a value from a Secret or a secret provider.
    pub fn is_secret(&self, name: &str) -> bool {
        self.0.secret.contains(name)
    }

    /// Reads them into a type that has a field for each.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self.values()).map_err(|cause| {
            let error = Diagnostic::new(format!("the outputs do not fit `{}`", std::any::type_name::<T>()));
            // The cause may quote a value.
            let error = if self.0.secret.is_empty() { error.with_cause(cause) } else { error };
            let missing =
                self.0.missing.iter().map(|(name, why)| format!("`{name}` has no value yet: {why}"));
            missing.fold(error, Diagnostic::with_note).into()
        })
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.masked()).finish()
    }
}

/// A node's objects as `template` prints them, CRDs included.
pub(crate) fn as_yaml(rendered: &Rendered) -> Result<String> {
    let form = Output { include_crds: true, ..Output::default() };
    Ok(rendered.template_output(&form).map_err(Diagnostic::from)?)
}
