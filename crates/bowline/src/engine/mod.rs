//! What the public types are built on: a stack whose files have been read, and its ways into `bowline-run`.

mod chart;
pub mod diff;
mod disk;
mod handoff;
pub(crate) mod in_memory;
mod runs;
#[cfg(feature = "sandbox")]
mod sandboxes;
pub mod seal;
mod stack;

pub use bowline_chart::{KubeVersion, Offline, Output as TemplateOutput, Rendered};
pub use bowline_core::id::short_labels;
pub use bowline_core::{Diagnostic, ErrorClass, Location, NodeId, Secret, duration, event, text};
pub use bowline_journal as journal;
pub use bowline_kube::Target;
pub use bowline_run::{
    Access, Context, Loss, Observer, Options as RunOptions, Outputs, Revision, Run, has_outputs,
    validate_definitions,
};
#[cfg(feature = "sandbox")]
pub use bowline_sandbox as sandbox;
pub use bowline_source::{Flags as SourceFlags, redact};
pub use bowline_stack::{Flags, Node, NodeKind, Output, Plan, PostRenderer, Problems, Settings, json_schema};

pub use self::chart::{ChartRender, SetFlags};
pub use self::handoff::FluxTarget;
pub use self::in_memory::InMemory;
#[cfg(feature = "sandbox")]
pub use self::sandboxes::{DEFAULT_SANDBOX, Sandboxes};
pub use self::stack::{OpenOptions, ResumeOptions, Stack};

/// The limits on input that the environment sets.
pub fn limits() -> Result<bowline_core::Limits, Diagnostic> {
    bowline_core::Limits::from_variables(|name| std::env::var(name).ok())
}

/// How to open a stack that was built in code.
pub fn options_of(stack: &crate::stack::Stack) -> OpenOptions {
    stack.options.clone()
}

/// Refuses the variable by which torque sets each of these long flags.
pub fn refuse_flag_variables<'f>(flags: impl IntoIterator<Item = &'f str>) -> Result<(), Diagnostic> {
    bowline_run::variables::refuse_flag_variables(flags, &bowline_source::Environment::from_process())
}
