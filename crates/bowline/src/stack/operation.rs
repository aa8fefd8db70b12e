//! What a run is to do.

use bowline_core::event::Command;
use bowline_run::Options;
use bowline_stack::Problems;

use super::{Apply, Delete, Rollback};
use crate::engine::{self, OpenOptions};
use crate::journal::Resume;
use crate::{Diagnostic, ErrorCode};

/// A run to hand to [`Stack::prepare`](super::Stack::prepare).
///
/// ```
/// use bowline::stack::{Apply, Operation};
///
/// let operation = Operation::apply(Apply::new().prune()).run_id("release-42");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Operation {
    command: Command,
    scope: Scope,
    resume: Option<Resume>,
    pub(super) options: Options,
    /// Whether it may lose data without being [confirmed](super::PreparedRun::confirm).
    pub(super) accepts_losses: bool,
}

/// Which nodes a run is about.
#[derive(Clone, Debug)]
enum Scope {
    Selection,
    /// By its name, `namespace/name` or id.
    Node(String),
    /// Those of the run with this id.
    Run(String),
}

impl Operation {
    /// As [`Stack::apply`](super::Stack::apply).
    pub fn apply(options: Apply) -> Self {
        Self::new(Command::Apply, Scope::Selection, options.0)
    }

    /// As [`Stack::delete`](super::Stack::delete).
    pub fn delete(options: Delete) -> Self {
        let operation = Self::new(Command::Delete, Scope::Selection, options.options);
        Self { accepts_losses: options.allows_destroy, ..operation }
    }

    /// As [`Stack::rollback`](super::Stack::rollback).
    pub fn rollback(node: impl Into<String>, options: Rollback) -> Self {
        Self::new(Command::Rollback, Scope::Node(node.into()), options.0)
    }

    /// As [`Stack::rollback_run`](super::Stack::rollback_run).
    pub fn rollback_run(run_id: impl Into<String>, options: Rollback) -> Self {
        Self::new(Command::Rollback, Scope::Run(run_id.into()), options.0)
    }

    fn new(command: Command, scope: Scope, options: Options) -> Self {
        Self { command, scope, resume: None, accepts_losses: options.allow_destroy, options }
    }

    /// Carries on an earlier apply or delete, without the nodes that it has finished.
    pub fn resume(mut self, resume: Resume) -> Self {
        self.resume = Some(resume);
        self
    }

    /// What events and the journal call the run. By default, the time at which it starts.
    pub fn run_id(mut self, id: impl Into<String>) -> Self {
        self.options.run_id = Some(id.into());
        self
    }

    /// Runs the stack's hooks in a sandbox too, though a script may reach real systems.
    pub fn sandbox_hooks(mut self) -> Self {
        self.options.sandbox_hooks = true;
        self
    }

    /// Takes no lock. The run can then be looked at, and not executed.
    pub fn read_only(mut self) -> Self {
        self.options.is_dry_run = true;
        self
    }

    /// Reads the stack's files, and the journal if the run follows on from another.
    pub(crate) fn read(&self, options: &OpenOptions) -> Result<engine::Stack, Problems> {
        let refuse = |message: &str| Err(Diagnostic::coded(ErrorCode::Usage, message).into());
        match (&self.scope, &self.resume) {
            (Scope::Selection, None) => engine::Stack::open(options, self.command),
            (Scope::Selection, Some(resume)) => engine::Stack::open_to_resume(
                &resume.add_to(options.journalled()?),
                self.command,
                &resume.which,
            ),
            (_, Some(_)) => refuse("a rollback is not resumed: running it again finishes it"),
            (Scope::Node(node), None) => {
                let mut loaded = engine::Stack::open(options, self.command)?;
                let whole = loaded.declared();
                let id = whole.nodes()[whole.find_exactly(node)?].id.clone();
                loaded.select_only(&id);
                Ok(loaded)
            }
            (Scope::Run(_), None) if self.options.revision.is_some() => {
                refuse("a revision is one node's, so a whole run cannot go back to it")
            }
            (Scope::Run(id), None) => engine::Stack::open_to_undo(options.journalled()?, id),
        }
    }
}
