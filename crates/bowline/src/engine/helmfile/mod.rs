//! Helmfile projects as stacks: the reader's host, and its releases as nodes.

mod address;
mod batch;
mod changed;
mod chart;
mod content;
mod evaluator;
mod helm_args;
mod hooks;
mod lock;
mod machine;
mod node;
mod open;
mod patches;
mod repositories;
mod secrecy;
mod transcript;
mod twin;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use bowline_chart::Entropy;
use bowline_core::{Diagnostic, ErrorCode, NodeId, Secret};
use bowline_helmfile::{Options, Project, Reader};
pub use bowline_kube::Target;
use serde_json::Value as Json;

pub use self::batch::{Batch, Purpose, ReleaseInfo};
use self::evaluator::Evaluator;
pub use self::open::HelmfileOptions;
pub(super) use self::open::{entry_at, open_batch, open_files, open_sealed};
pub(super) use self::transcript::Transcript;

type Result<T> = std::result::Result<T, Diagnostic>;
type Job = Box<dyn FnOnce(&mut Evaluator) + Send>;

/// Templates and values are walked recursively, up to the limit on nesting.
const STACK_BYTES: usize = 16 << 20;

/// The keys of a stack that hints name, and what a project has for them.
pub(super) const KEYS_IN_HINTS: [(&str, &str); 9] = [
    ("`apply.takeOwnership: true`", "`takeOwnership: true`"),
    ("`apply.forceConflicts: true`", "`forceConflicts: true`"),
    (
        "leave it to its manager with a rule under `diff.ignore`",
        "put its live value into the release's values",
    ),
    ("`apply.serverSide: false`", "`serverSide: \"false\"`"),
    ("`apply.createNamespace: true`", "`createNamespace: true`"),
    ("`apply.historyMax`", "`historyMax`"),
    ("`apply.crashLoopGrace`", "`timeout`"),
    (
        "have it deleted and created again: `apply.replace: ",
        "delete the object first, by hand or in a `presync` hook: `",
    ),
    ("let the old one go first with `apply.replace: ", "first delete `"),
];

/// Takes each line, masked, that a hook with `showlogs` prints outside a run.
#[derive(Clone)]
pub struct HookLog(pub fn(&str));

impl Default for HookLog {
    fn default() -> Self {
        Self(|_| {})
    }
}

impl fmt::Debug for HookLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HookLog")
    }
}

/// How a project is read, and for what.
pub struct Reading {
    pub options: Options,
    /// The folder of the stack that it becomes.
    pub root: PathBuf,
    pub target: Target,
    pub offline: bool,
    /// What hooks see as `.HelmfileCommand`.
    pub command: &'static str,
    pub purpose: Purpose,
    /// Flags of Helm's for every release. They beat its keys.
    pub helm_args: Vec<String>,
    pub log: HookLog,
    /// Whether an error may quote what was computed from a secret.
    pub reveals: bool,
}

/// The reader's options for a folder, with fresh randomness and the limits that the environment sets.
pub fn reader_options(folder: PathBuf) -> Result<Options> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|_| Diagnostic::coded(ErrorCode::System, "the system gives no random numbers"))?;
    let entropy = Entropy { seed, now: jiff::Timestamp::now(), time_zone: jiff::tz::TimeZone::system };
    Ok(Options { limits: super::limits()?, ..Options::new(folder, entropy) })
}

/// A project whose state files have been read. Its methods block, and their errors are masked.
///
/// A template's values cannot move between threads, so all its work is done on one of its own.
#[derive(Clone)]
pub struct Helmfile(Arc<Worker>);

struct Worker {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

/// Waits for the `cleanup` hooks that are still due.
impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take().filter(|it| it.thread().id() != thread::current().id()) {
            thread.join().ok();
        }
    }
}

impl Helmfile {
    pub fn read(reading: Reading) -> Result<Self> {
        Self::start(reading, None)
    }

    fn start(reading: Reading, sealed: Option<transcript::Replayed>) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (report, outcome) = mpsc::channel();
        let serve = move || match Evaluator::new(reading, sealed) {
            Ok(mut evaluator) => {
                report.send(Ok(())).ok();
                queue.into_iter().for_each(|job| job(&mut evaluator));
                evaluator.abandon();
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
        let thread = thread.map_err(|error| {
            Diagnostic::coded(ErrorCode::System, "cannot start a thread").with_cause(error)
        })?;
        outcome.recv().map_err(ended)??;
        Ok(Self(Arc::new(Worker { jobs: Some(jobs), thread: Some(thread) })))
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Evaluator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (report, outcome) = mpsc::channel();
        let job = move |evaluator: &mut Evaluator| {
            let result = work(evaluator);
            report.send(result.map_err(|error| evaluator.masked(error))).ok();
        };
        self.0.jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
        outcome.recv().map_err(ended)?
    }

    /// What `work` gives may hold secrets.
    pub fn inspect<T: Send + 'static>(
        &self,
        work: impl Fn(&Reader, &Project) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call(|evaluator| evaluator.evaluate(work))
    }

    /// The reader's warnings since the last call.
    pub fn take_warnings(&self) -> Result<Vec<Diagnostic>> {
        self.call(|it| Ok(it.reader.take_warnings().into_iter().map(|warning| it.masked(warning)).collect()))
    }

    /// The rows of `list`, with `***` for all that depends on a secret.
    pub fn masked_list(&self) -> Result<Vec<bowline_helmfile::output::Row>> {
        self.call(|evaluator| Ok(evaluator.masked_list()))
    }

    /// The selected releases with their values, and `***` for each that depends on a secret.
    pub fn masked_values(&self) -> Result<Json> {
        self.call(|evaluator| evaluator.masked_values())
    }

    /// The output of `build`, with `***` for all that depends on a secret.
    pub fn masked_build(&self, embed: bowline_helmfile::output::Embed) -> Result<String> {
        self.call(move |evaluator| evaluator.masked_build(embed))
    }

    /// Runs the `prepare` hooks of the next state files, and makes nodes of their releases. `None` after the last.
    pub fn next_batch(&self) -> Result<Option<Batch>> {
        let project = self.clone();
        self.call(move |evaluator| evaluator.next_batch(&project))
    }

    /// Runs the hooks that these releases of the batch have for an event, in the order given.
    pub fn fire<'i>(
        &self,
        event: &'static str,
        batch: &Batch,
        releases: impl IntoIterator<Item = &'i NodeId>,
    ) -> Result<()> {
        let info = |id: &NodeId| batch.releases.iter().find(|info| info.id == *id);
        let releases: Vec<_> = releases.into_iter().filter_map(info).map(|info| info.position).collect();
        self.call(move |evaluator| {
            releases
                .into_iter()
                .try_for_each(|(state, release)| evaluator.fire(state, Some(release), event, None))
        })
    }

    /// Runs the `cleanup` hooks of the state files whose `prepare` hooks have run.
    pub fn clean_up(&self, failure: Option<Diagnostic>) -> Result<()> {
        self.call(move |evaluator| evaluator.clean_up(failure.as_ref()))
    }

    /// Writes the lock file of each state file that takes charts from its repositories. Gives those that changed.
    pub fn write_locks(&self) -> Result<Vec<PathBuf>> {
        self.call(|evaluator| evaluator.write_locks())
    }

    /// All that has to be masked so far.
    pub(super) fn secrets(&self) -> Result<Vec<Secret>> {
        self.call(|evaluator| Ok(evaluator.secrets()))
    }

    /// All that was asked of this machine, for a sealed plan to hold.
    pub(super) fn transcript(&self) -> Result<Transcript> {
        self.call(|evaluator| evaluator.transcript())
    }
}

impl fmt::Debug for Helmfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Helmfile").finish_non_exhaustive()
    }
}

fn ended(_: mpsc::RecvError) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Internal, "the reader of the project ended unexpectedly")
        .with_hint("this is a bug in bowline; please report it")
}

fn place(place: &bowline_helmfile::Place) -> bowline_stack::Place {
    place.location().into()
}

fn unsupported(what: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Unsupported, format!("bowline cannot honour {what}"))
}

/// Whether `--config`, or else the working directory, names a Helmfile project.
pub fn is_project(config: Option<&std::path::Path>) -> bool {
    entry_at(config.unwrap_or(".".as_ref())).is_some()
}
