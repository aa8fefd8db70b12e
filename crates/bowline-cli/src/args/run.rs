//! Flags of the commands that reach clusters.

use std::path::PathBuf;
use std::time::Duration;

use bowline_core::duration;
use bowline_stack::Flags;
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::stack::Switch;
use super::{ConsoleArgs, OverrideArgs, ResumeArgs, SealedArgs, SelectArgs, SendArgs, SourceArgs, WatchArgs};

#[derive(Args)]
pub struct ApplyArgs {
    /// Let the run delete claims, CRDs, Namespaces and adopted objects, and drop a CRD's versions and fields
    #[arg(long)]
    pub allow_destroy: bool,
    /// Afterwards, uninstall the nodes that the stack once had and its files no longer do
    #[arg(long)]
    pub prune: bool,
    /// Write a new revision even where nothing has changed
    #[arg(long)]
    pub reapply: bool,
    /// Take back the fields that another manager, such as `kubectl edit`, has set
    #[arg(long)]
    pub force_conflicts: bool,
    /// Changes nothing: an unchanged node is always left alone
    #[arg(long, hide = true)]
    cache_apply: bool,
    /// Take over the nodes that another stack or profile has applied
    #[arg(long)]
    pub adopt: bool,
    /// Show the diff first, and go on only if the answer is `yes`
    #[arg(short, long, conflicts_with_all = ["yes", "plan_only", "dry_run", "diff"])]
    pub interactive: bool,
    /// Do not ask before pruning many nodes; BOWLINE_YES=1 does the same
    #[arg(short, long)]
    pub yes: bool,
    /// Ask before pruning this many nodes or more; 0 never asks [default: 20]
    #[arg(long, value_name = "N")]
    pub delete_confirm_threshold: Option<usize>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    #[command(flatten)]
    pub resume: ResumeArgs,
    #[command(flatten)]
    pub sealed: SealedArgs,
    #[command(flatten)]
    pub send: SendArgs,
}

#[derive(Args)]
pub struct DeleteArgs {
    /// Do not ask, even before deleting claims, CRDs or Namespaces; BOWLINE_YES=1 does the same
    #[arg(short, long)]
    pub yes: bool,
    /// Also remove the claims of StatefulSets, the Secrets kept with them, and the namespaces that the stack created
    #[arg(long)]
    pub allow_destroy: bool,
    /// Also delete the nodes that the stack once had and its files no longer do
    #[arg(long)]
    pub prune: bool,
    /// Run none of the charts' hooks; the stack's own still run
    #[arg(long)]
    pub no_hooks: bool,
    /// Delete the nodes even if another stack or profile has applied them
    #[arg(long)]
    pub adopt: bool,
    /// Ask before deleting this many nodes or more; 0 never asks [default: 20]
    #[arg(long, value_name = "N")]
    pub delete_confirm_threshold: Option<usize>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub resume: ResumeArgs,
    #[command(flatten)]
    pub sealed: SealedArgs,
    #[command(flatten)]
    pub send: SendArgs,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// A name, namespace/name or id
    #[arg(required_unless_present = "run_id")]
    pub node: Option<String>,
    /// The revision to go back to [default: the one that was deployed before the latest]
    pub revision: Option<u32>,
    /// Undo this run, dependents first: what it upgraded goes back, and what it installed is removed
    #[arg(long, value_name = "ID", conflicts_with = "node")]
    pub run_id: Option<String>,
    /// With --run-id, also take back nodes that have changed since that run, or may have replaced one that it pruned
    #[arg(long, conflicts_with = "node")]
    pub allow_drift: bool,
    /// Let the rollback delete claims, CRDs, Namespaces and adopted objects
    #[arg(long)]
    pub allow_destroy: bool,
    /// Take back the fields that another manager, such as `kubectl edit`, has set
    #[arg(long)]
    pub force_conflicts: bool,
    /// Take over the nodes that another stack or profile has applied
    #[arg(long)]
    pub adopt: bool,
    /// Write nothing: have the server check each change, and print the diff
    #[arg(long, switch = ())]
    pub dry_run: Option<bool>,
    /// Write nothing: print the diff
    #[arg(long, switch = ())]
    pub diff: Option<bool>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub lock: LockArgs,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub console: ConsoleArgs,
    #[command(flatten)]
    pub watch: WatchArgs,
}

#[derive(Args)]
pub struct RunArgs {
    /// Make every check and print the plan, but write nothing
    #[arg(long)]
    pub plan_only: bool,
    /// Write nothing: have the server check each change, and print the diff
    #[arg(long, switch = ())]
    pub dry_run: Option<bool>,
    /// Write nothing: print the diff
    #[arg(long, switch = ())]
    pub diff: Option<bool>,
    /// The run's id [default: the time]; when resuming, that of the earlier run [default: the latest]
    #[arg(long, value_name = "ID", value_parser = run_id)]
    pub run_id: Option<String>,
    /// Run the stack's hooks in the sandbox too, though a script may reach real systems
    #[arg(long, requires = "sandbox", conflicts_with_all = ["kubeconfig", "context"])]
    pub sandbox_hooks: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub select: SelectArgs,
    #[command(flatten)]
    pub runner: RunnerArgs,
    #[command(flatten)]
    pub lock: LockArgs,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub console: ConsoleArgs,
    #[command(flatten)]
    pub watch: WatchArgs,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// For nodes that name no kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(short = 'k', long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// For nodes that name no context [default: the current one]
    #[arg(short = 'K', long, value_name = "NAME")]
    pub context: Option<String>,
    /// Use a local control plane in place of each cluster; no kubeconfig is read
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    pub sandbox: bool,
}

impl ClusterArgs {
    pub fn at(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig: Some(kubeconfig), context: None, sandbox: false }
    }

    /// Those of the command that was given, if it has them.
    pub fn among(given: &clap::ArgMatches) -> Self {
        if let Some((_, given)) = given.subcommand() {
            return Self::among(given);
        }
        Self {
            kubeconfig: given.try_get_one("kubeconfig").ok().flatten().cloned(),
            context: given.try_get_one("context").ok().flatten().cloned(),
            sandbox: given.try_get_one("sandbox").ok().flatten() == Some(&true),
        }
    }
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[command(next_help_heading = "Locking")]
#[group(id = "locking")]
pub struct LockArgs {
    /// Keep other runs of the stack out, with a Lease in each cluster [default: true]
    #[arg(long, switch = ())]
    lock: Option<bool>,
    /// Wait this long for a live holder to finish; a dead one is always waited out [default: 0s]
    #[arg(long, value_name = "TIME", value_parser = time)]
    lock_wait: Option<Duration>,
    /// How long the lock outlasts this run, if it is killed [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = time)]
    lock_ttl: Option<Duration>,
    /// What other runs are told holds the lock [default: user@host:pid]
    #[arg(long, value_name = "NAME")]
    lock_owner: Option<String>,
    /// Take the lock even from a live holder, and close a pending revision even if its writer may be alive
    #[arg(long, switch = ())]
    takeover: Option<bool>,
}

/// An id is shown in tables, names an export, and has to be typed again.
fn run_id(text: &str) -> Result<String, &'static str> {
    let is_fit = (1..=200).contains(&text.len()) && !text.contains(char::is_control);
    is_fit.then(|| text.to_owned()).ok_or("an id is one line of 1 to 200 bytes")
}

pub(super) fn time(text: &str) -> Result<Duration, &'static str> {
    duration::parse(text).map_err(|_| "write a number with a unit, such as 90s, 5m or 1h30m")
}

impl LockArgs {
    pub fn add_to(self, flags: Flags) -> Flags {
        let Self { lock, lock_wait, lock_ttl, lock_owner, takeover } = self;
        Flags { lock, lock_wait, lock_ttl, lock_owner, takeover, ..flags }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[command(next_help_heading = "Scheduling")]
pub struct RunnerArgs {
    /// How many nodes run at once [default: 32]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// After a failure, go on with the nodes that do not need the failed one
    #[arg(long, switch = (), conflicts_with = "fail_fast")]
    continue_on_error: Option<bool>,
    /// After a failure, start nothing new [default: true]
    #[arg(long, switch = ())]
    fail_fast: Option<bool>,
    /// Attempts per node, in all [default: 1]
    #[arg(long, value_name = "N")]
    retry: Option<u32>,
    /// Requests per second to each cluster [default: no limit]
    #[arg(long, value_name = "N")]
    kube_qps: Option<f64>,
    /// Requests that may go at once under --kube-qps
    #[arg(long, value_name = "N")]
    kube_burst: Option<u32>,
    /// Nodes at once in one namespace [default: no limit]
    #[arg(long, value_name = "N")]
    max_parallel_per_namespace: Option<usize>,
    /// Nodes at once whose main workload is of that kind
    #[arg(long, value_name = "KIND=N", value_delimiter = ',', value_parser = kind_limit)]
    max_parallel_kind: Option<Vec<(String, usize)>>,
    /// Nodes at once in one parallelismGroup [default: 1]
    #[arg(long, value_name = "N")]
    parallelism_group_limit: Option<usize>,
    /// Start with few nodes at once, add more after successes, and back off under load
    #[arg(long, switch = ())]
    progressive_concurrency: Option<bool>,
    /// The lowest progressive concurrency
    #[arg(long, value_name = "N", hide_short_help = true)]
    adaptive_min: Option<usize>,
    /// How many outcomes progressive concurrency remembers
    #[arg(long, value_name = "N", hide_short_help = true)]
    adaptive_window: Option<usize>,
    /// Successes in a row that add one to it
    #[arg(long, value_name = "N", hide_short_help = true)]
    adaptive_ramp_successes: Option<usize>,
    /// The failure rate, from 0 to 1, above which it does not grow
    #[arg(long, value_name = "RATE", hide_short_help = true)]
    adaptive_ramp_max_failure_rate: Option<f64>,
    /// Successes that it waits for after an overload
    #[arg(long, value_name = "N", hide_short_help = true)]
    adaptive_cooldown_severe: Option<usize>,
}

fn kind_limit(text: &str) -> Result<(String, usize), &'static str> {
    let limit = text
        .split_once('=')
        .and_then(|(kind, limit)| Some((kind.trim().to_owned(), limit.trim().parse().ok()?)));
    limit.filter(|(kind, _)| !kind.is_empty()).ok_or("write a kind and a number, as in StatefulSet=1")
}

impl RunnerArgs {
    pub fn add_to(self, flags: Flags) -> Flags {
        Flags {
            concurrency: self.concurrency,
            fail_fast: self.fail_fast.or(self.continue_on_error.map(|go_on| !go_on)),
            retry: self.retry,
            kube_qps: self.kube_qps,
            kube_burst: self.kube_burst,
            max_parallel_per_namespace: self.max_parallel_per_namespace,
            max_parallel_kind: self.max_parallel_kind.map(FromIterator::from_iter),
            parallelism_group_limit: self.parallelism_group_limit,
            progressive_concurrency: self.progressive_concurrency,
            adaptive_min: self.adaptive_min,
            adaptive_window: self.adaptive_window,
            adaptive_ramp_successes: self.adaptive_ramp_successes,
            adaptive_ramp_max_failure_rate: self.adaptive_ramp_max_failure_rate,
            adaptive_cooldown_severe: self.adaptive_cooldown_severe,
            ..flags
        }
    }
}
