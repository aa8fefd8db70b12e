//! The flags of `apply`, `delete` and `diff` that hold wherever the run is made. None names a file or a cluster,
//! so they are also what a client sends to an agent.

use bowline::Error;
use bowline::diff::Diff;
use bowline::event::Command;
use bowline::stack::{Apply, Delete, Operation, Stack};
use bowline_stack::Flags;
use serde::{Deserialize, Serialize};

use super::prepared::Conduct;
use crate::args::{Format, LockArgs, RunnerArgs};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Apply,
    Delete,
    #[default]
    Diff,
    /// `diff --dry-run`.
    CheckedDiff,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub action: Action,
    pub allow_destroy: bool,
    pub prune: bool,
    pub reapply: bool,
    pub force_conflicts: bool,
    pub adopt: bool,
    pub no_hooks: bool,
    pub conduct: Conduct,
    pub dry_run: Option<bool>,
    pub diff: Option<bool>,
    pub confirm_threshold: Option<usize>,
    pub output: Option<Format>,
    pub secret_provider: Option<String>,
    pub runner: RunnerArgs,
    pub lock: LockArgs,
}

impl Order {
    pub fn command(&self) -> Command {
        if self.action == Action::Delete { Command::Delete } else { Command::Apply }
    }

    pub fn is_diff(&self) -> bool {
        matches!(self.action, Action::Diff | Action::CheckedDiff)
    }

    pub fn operation(&self) -> Operation {
        let operation = match self.action {
            Action::Delete => Operation::delete(self.delete()),
            _ => Operation::apply(self.apply()),
        };
        if self.conduct.plan_only { operation.read_only() } else { operation }
    }

    pub fn add_to(&self, flags: Flags) -> Flags {
        let flags = Flags {
            output: self.output.map(Into::into),
            dry_run: self.dry_run,
            diff: self.diff,
            confirm_threshold: self.confirm_threshold,
            ..flags
        };
        self.lock.clone().add_to(self.runner.clone().add_to(flags))
    }

    /// What `bowline diff` prints.
    pub async fn compare(&self, stack: &Stack) -> Result<Diff, Error> {
        let options = self.apply().list_removed();
        if self.action == Action::CheckedDiff {
            stack.dry_run(options).await
        } else {
            stack.diff(options).await
        }
    }

    fn apply(&self) -> Apply {
        let mut options = Apply::new();
        if self.allow_destroy {
            options = options.allow_destroy();
        }
        if self.reapply {
            options = options.reapply();
        }
        if self.force_conflicts {
            options = options.force_conflicts();
        }
        if self.prune {
            options = options.prune();
        }
        if self.adopt {
            options = options.adopt();
        }
        options
    }

    fn delete(&self) -> Delete {
        let mut options = Delete::new();
        if self.allow_destroy {
            options = options.remove_retained();
        }
        if self.prune {
            options = options.prune();
        }
        if self.no_hooks {
            options = options.no_hooks();
        }
        if self.adopt {
            options = options.adopt();
        }
        options
    }
}
