//! The little that the `bowline` command needs beside the public library. It may change in any release.
//!
//! It opens a [`Stack`] with flags and variables, which a program has no use for, renders as `helm template` does,
//! and takes a Helmfile project one batch of state files at a time.

use bowline_chart::{Offline, Rendered};
use bowline_core::event::Command;
pub use bowline_run::GENERATED;
use bowline_run::{Diff, DiffMode};
use bowline_seal::Sealed;
use bowline_stack::Settings;

pub use crate::engine::helmfile;
pub use crate::engine::in_memory::to_yaml;
pub use crate::engine::seal::{is_run_variable, now as signing_time};
pub use crate::engine::{ChartRender, OpenOptions, SetFlags, limits};
#[cfg(feature = "sandbox")]
pub use crate::engine::{DEFAULT_SANDBOX, Sandboxes};
use crate::seal::{Bundle, Seal};
use crate::stack::{Apply, Operation, Plan, Stack};
use crate::{Diagnostic, Error, NodeId, Result, engine};

/// Reads the files for the stack's first call, and gives the settings that say how the command shows it.
pub fn open(options: OpenOptions, operation: &Operation) -> Result<(Stack, Settings)> {
    let loaded = operation.read(&options).map_err(Error::of)?;
    let settings = loaded.settings().clone();
    Ok((Stack::new(options, Some(loaded)), settings))
}

/// The name that the stack's files give it.
pub fn name_of(options: &OpenOptions) -> Result<Option<String>> {
    let loaded = engine::Stack::open(options, Command::Apply).map_err(Error::of)?;
    let stack = loaded.declared().stack();
    Ok(stack.name_is_explicit.then(|| stack.name.clone()))
}

/// How to open a stack that was built in code again, with flags.
pub fn options_of(stack: &Stack) -> OpenOptions {
    stack.options.clone()
}

/// As [`Stack::in_sandbox`], with sandboxes that the caller follows and stops.
#[cfg(feature = "sandbox")]
pub fn in_sandboxes(mut stack: Stack, sandboxes: &Sandboxes) -> Stack {
    stack.sandboxes = Some(sandboxes.clone());
    stack
}

/// As [`Stack::template`], for a cluster as Helm's flags describe it.
pub async fn render(stack: &Stack, cluster: &Offline) -> Result<Vec<(NodeId, Rendered)>> {
    stack.render(cluster).await
}

/// As [`Stack::diff`], without the nodes that have left the stack.
pub async fn diff_of_declared(stack: &Stack, options: Apply) -> Result<Diff> {
    stack.compare(options.0, DiffMode::Changes).await
}

/// What a bundle holds, and its plan if this process has sealed it.
pub fn contents(bundle: &Bundle) -> (&Sealed, Option<&Plan>) {
    (&bundle.sealed, bundle.plan.as_ref())
}

/// As [`Stack::seal`], for a run that selects and prunes as it would from the files.
pub async fn seal_for_agent(stack: &Stack, command: Command, options: Seal) -> Result<bowline_seal::Bundle> {
    stack.seal_for_agent(command, options).await
}

/// Adds the inputs to a plan that was sealed without them, from the stack's files.
pub async fn with_inputs(sealed: Sealed, options: &OpenOptions) -> Result<Sealed> {
    engine::Stack::complete(sealed, options).await.map_err(Error::of)
}

/// Refuses the variable by which torque sets each of these long flags.
pub fn refuse_flag_variables<'f>(flags: impl IntoIterator<Item = &'f str>) -> Result<()> {
    Ok(bowline_run::variables::refuse_flag_variables(flags, &bowline_source::Environment::from_process())?)
}

/// Checks definitions, CRDs and instances, by name and content. Counts the definitions and instances, and warns.
pub fn validate_definitions(files: &[(String, Vec<u8>)]) -> Result<(usize, usize, Vec<Diagnostic>)> {
    bowline_run::validate_definitions(files, &limits()?).map_err(Error::of)
}
