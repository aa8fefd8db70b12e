//! The record of a stack's runs: listing them, auditing one, carrying one on, and taking one back.
//!
//! ```no_run
//! use bowline::journal::Resume;
//! use bowline::stack::{Apply, Stack};
//!
//! # async fn recover() -> bowline::Result<()> {
//! let stack = Stack::open("deploy")?;
//! if let Some(latest) = stack.runs()?.first() {
//!     let audit = stack.audit(&latest.id)?;
//!     audit.verify()?;
//!     println!("{:?}", audit.report().nodes());
//!     stack.resume(Resume::run(&latest.id), Apply::new()).await?;
//! }
//! # Ok(())
//! # }
//! ```

use std::path::PathBuf;

use bowline_core::NodeId;
use bowline_core::event::{Command, Event, RunStatus};
use bowline_journal::{AuditOptions, DATABASE, RunEntry, Status, StoredRun};
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::Result;
use crate::engine::{OpenOptions, ResumeOptions};
use crate::stack::{Apply, Operation, Report, Rollback, Stack};

/// One run in the journal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// As in [`Report::run_id`].
    pub id: String,
    /// What it set out to do.
    pub command: Command,
    /// How far it came.
    pub state: RunState,
    /// When it began.
    pub started_at: Timestamp,
    /// The time of its latest event.
    pub updated_at: Timestamp,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunState {
    /// Its process is at work.
    Running,
    /// Its process is gone, and its end was never recorded.
    Abandoned,
    /// Its end is on record.
    Ended(RunStatus),
}

impl Run {
    fn new(entry: &RunEntry) -> Self {
        let state = match entry.status {
            Status::Running => RunState::Running,
            Status::Abandoned => RunState::Abandoned,
            Status::Succeeded => RunState::Ended(RunStatus::Succeeded),
            Status::Failed => RunState::Ended(RunStatus::Failed),
            Status::Interrupted => RunState::Ended(RunStatus::Interrupted),
        };
        let RunEntry { command, started_at, updated_at, .. } = *entry;
        Self { id: entry.run_id.clone(), command, state, started_at, updated_at }
    }
}

/// All that the journal holds of one run. It serialises as `bowline audit --output json`.
#[derive(Clone, Debug)]
pub struct Audit {
    run: StoredRun,
    journal: PathBuf,
}

impl Audit {
    /// Fails if the run's plan or events were edited, dropped or reordered. Nothing else here checks that.
    pub fn verify(&self) -> Result<()> {
        Ok(self.run.verify()?)
    }

    /// The run as [`Stack::runs`] lists it.
    pub fn run(&self) -> Run {
        Run::new(&self.run.summary.entry)
    }

    /// As the run's observers heard them.
    pub fn events(&self) -> &[Event] {
        &self.run.events
    }

    /// What became of each node.
    pub fn report(&self) -> Report {
        let mut report = Report::default();
        self.events().iter().for_each(|event| report.hear(&event.kind));
        report
    }

    /// The chain of nodes that decided when the run ended, first to last.
    pub fn critical_path(&self) -> Vec<&NodeId> {
        self.run.summary.critical_path()
    }

    /// One page with the graph, a timeline and the failures. It loads nothing and runs no script.
    pub fn to_html(&self) -> String {
        self.whole().to_html()
    }

    fn whole(&self) -> bowline_journal::Audit<'_> {
        bowline_journal::Audit::new(&self.run, &self.journal, AuditOptions::default())
    }
}

impl Serialize for Audit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.whole().serialize(serializer)
    }
}

/// Which run [`Stack::resume`] carries on, and how. It is refused if the inputs of a node have changed since.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Resume {
    pub(crate) which: ResumeOptions,
    allows_drift: bool,
    is_for_failures: bool,
}

impl Resume {
    /// The latest run.
    pub fn latest() -> Self {
        Self::default()
    }

    /// The run with this id.
    pub fn run(id: impl Into<String>) -> Self {
        Self { which: ResumeOptions { run_id: Some(id.into()), replan: false }, ..Self::default() }
    }

    /// Plans anew from the files as they are now, as `--replan` does.
    pub fn replan(mut self) -> Self {
        self.which.replan = true;
        self
    }

    /// Goes on although inputs have changed.
    pub fn allow_drift(mut self) -> Self {
        self.allows_drift = true;
        self
    }

    /// Runs only the nodes that failed, as `bowline rerun-failed` does.
    pub fn only_failed(mut self) -> Self {
        self.is_for_failures = true;
        self
    }

    pub(crate) fn add_to(&self, options: &OpenOptions) -> OpenOptions {
        let mut options = options.clone();
        if self.allows_drift {
            options.flags.allow_drift = Some(true);
        }
        if self.is_for_failures {
            options.flags.rerun_failed = Some(true);
        }
        options
    }
}

impl Stack {
    /// Keeps the journal in this folder. A stack that was built in code keeps none otherwise; that of a stack
    /// on disk is under `.bowline` by default.
    pub fn journal(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.state_dir = Some(folder.into());
        self
    }

    /// Newest first, and empty before the first run. It reads the journal, and blocks meanwhile.
    pub fn runs(&self) -> Result<Vec<Run>> {
        if !self.options.journalled()?.find_state_dir()?.join(DATABASE).exists() {
            return Ok(Vec::new());
        }
        Ok(self.options.journal()?.runs(usize::MAX)?.iter().map(Run::new).collect())
    }

    /// Reads one run, even one that has been tampered with.
    pub fn audit(&self, run_id: &str) -> Result<Audit> {
        let journal = self.options.journalled()?.journal()?;
        Ok(Audit { run: journal.load(Some(run_id))?, journal: journal.path().to_owned() })
    }

    /// Carries on an `apply`, without the nodes that it has finished.
    pub async fn resume(&self, resume: Resume, options: Apply) -> Result<Report> {
        self.run(Operation::apply(options).resume(resume)).await
    }

    /// Takes back all that a run changed, dependents first.
    pub async fn rollback_run(&self, run_id: &str, options: Rollback) -> Result<Report> {
        self.run(Operation::rollback_run(run_id, options)).await
    }
}
