//! Flags of the commands that read the journal, and of those that carry on a run.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bowline_remote::listen_address;
use bowline_stack::Flags;
use clap::{Args, Subcommand, ValueEnum};

use super::run::time;
use super::stack::Switch;
use super::{Format, ListenArgs, RemoteArgs, RunArgs, View};

#[derive(Args, Default)]
#[command(next_help_heading = "Resuming")]
pub struct ResumeArgs {
    /// Carry on the latest run, or the one of --run-id, and leave alone the nodes that succeeded in it
    #[arg(long)]
    pub resume: bool,
    /// As --resume, but take in what has changed in the files: new nodes run, and so do changed ones
    #[arg(long)]
    pub replan: bool,
    /// Resume even though the files have changed
    #[arg(long, switch = ())]
    pub allow_drift: Option<bool>,
    /// Resume only the nodes that failed
    #[arg(long, switch = ())]
    pub rerun_failed: Option<bool>,
}

impl ResumeArgs {
    pub fn add_to(&self, flags: Flags) -> Flags {
        Flags { allow_drift: self.allow_drift, rerun_failed: self.rerun_failed, ..flags }
    }

    pub fn is_resuming(&self) -> bool {
        self.resume || self.replan || self.rerun_failed == Some(true)
    }
}

#[derive(Args)]
pub struct RerunArgs {
    /// For a `delete`: do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// As for the command of the earlier run, `apply` or `delete`
    #[arg(long)]
    pub allow_destroy: bool,
    /// Go on even though the files have changed
    #[arg(long, switch = ())]
    pub allow_drift: Option<bool>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub overrides: super::OverrideArgs,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct RunsArgs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,
    /// How to print it [default: the stack's cli.output, or table]
    #[arg(short, long, value_enum)]
    pub output: Option<Format>,
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(subcommand)]
    pub command: Option<RunsCommand>,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// Remove old runs from the journal
    Trim {
        /// Keep this many of the latest
        #[arg(long, value_name = "N", required_unless_present = "older_than")]
        keep: Option<usize>,
        /// Remove only runs that ended longer ago than this, such as 720h
        #[arg(long, value_name = "TIME", value_parser = time)]
        older_than: Option<Duration>,
    },
}

#[derive(Args)]
pub struct StatusArgs {
    /// The run [default: the latest]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// How to print it [default: table, or tty with --follow]
    #[arg(short, long, visible_alias = "format", value_enum)]
    pub output: Option<StatusFormat>,
    /// How many of the latest events `raw` starts with [default: 50]
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Go on until the run ends
    #[arg(short, long)]
    pub follow: bool,
    /// Serve its audit page, kept current, and its events, until Ctrl-C [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = listen_address, num_args = 0..=1, default_missing_value = "0")]
    pub serve: Option<SocketAddr>,
    #[command(flatten)]
    pub view: View,
    #[command(flatten)]
    pub listen: ListenArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StatusFormat {
    /// A line for each node
    Table,
    /// The same, with each node's steps
    Json,
    /// The totals and then the events, as lines of JSON
    Raw,
    /// As the run itself showed it
    Tty,
}

#[derive(Args)]
pub struct AuditArgs {
    /// The run [default: the latest]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// How to print it; `html` is one page that needs no other file
    #[arg(short, long, value_enum)]
    pub output: Option<AuditFormat>,
    /// Check the digests, and exit with 1 if the record was altered [default: true]
    #[arg(long, switch = ())]
    pub verify: Option<bool>,
    /// Include the plan and its input hashes, in JSON and HTML [default: true]
    #[arg(long, switch = ())]
    pub include_plan: Option<bool>,
    /// Include events, in JSON and HTML [default: true]
    #[arg(long, switch = ())]
    pub include_events: Option<bool>,
    /// How many events to include, from the first; -1 for all [default: 1000]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    pub events: Option<i64>,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum AuditFormat {
    Table,
    Json,
    Html,
}

#[derive(Args)]
pub struct ExportArgs {
    /// The run [default: the latest]
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    /// The file to write [default: exports/ID.tgz, beside the journal]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub remote: RemoteArgs,
}
