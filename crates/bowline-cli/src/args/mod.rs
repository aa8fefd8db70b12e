//! The command line.

mod bootstrap;
mod console;
mod diff;
pub mod examples;
mod handoff;
mod helmfile;
mod journal;
mod overrides;
#[cfg(test)]
mod reference;
mod remote;
mod run;
mod seal;
mod short_help;
mod stack;
mod survey;
pub mod synonyms;
mod template;
pub mod torque;
mod types;
pub mod words;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

pub use self::bootstrap::BootstrapArgs;
pub use self::console::{ConsoleArgs, HelmLogs, ListenArgs, NodeFilter, View, WatchArgs};
pub use self::diff::{DiffArgs, DiffFormat};
pub use self::handoff::{FluxArgs, HandoffCommand};
pub use self::helmfile::HelmfileArgs;
pub use self::journal::{
    AuditArgs, AuditFormat, ExportArgs, RerunArgs, ResumeArgs, RunsArgs, RunsCommand, StatusArgs,
    StatusFormat,
};
pub use self::overrides::OverrideArgs;
pub use self::remote::{AgentArgs, RemoteArgs, SendArgs};
pub use self::run::{
    ApplyArgs, ClusterArgs, DeleteArgs, LockArgs, LogLevel, RollbackArgs, RunArgs, RunnerArgs,
};
pub use self::seal::{FailMode, PlanCommandArgs, SealArgs, SealedArgs, SealedCommand};
pub use self::stack::{Format, SelectArgs, SourceArgs};
pub use self::survey::{OutdatedArgs, SurveyArgs, ValuesArgs, ValuesFormat};
pub use self::template::TemplateArgs;
pub use self::types::TypesArgs;

/// Deploys Helm releases, manifests and compositions to Kubernetes as one dependency graph.
#[derive(Parser)]
#[command(name = "bowline", version, max_term_width = 110)]
pub struct Cli {
    #[command(flatten)]
    pub global: GlobalArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

/// The definitions, with their examples.
pub fn definition() -> clap::Command {
    short_help::shorten(examples::add(torque::add_unused(Cli::command()), &[]))
}

/// The long flags of the command that was given, without the global ones but `--log-level`. `--version` is left out too, since
/// pipelines use `TORQUE_VERSION` to pin the program.
pub fn own_flags<'c>(command: &'c clap::Command, given: &clap::ArgMatches) -> Vec<&'c str> {
    if let Some((name, given)) = given.subcommand()
        && let Some(command) = command.find_subcommand(name)
    {
        return own_flags(command, given);
    }
    let own = command.get_arguments().filter(|arg| !arg.is_global_set() || arg.get_id() == "log_level");
    own.filter(|arg| !torque::is_unused(arg))
        .filter_map(clap::Arg::get_long)
        .filter(|flag| !["help", "version"].contains(flag))
        .collect()
}

/// The same as a reader sees them: each command has its full name and the global options.
pub fn built_definition() -> clap::Command {
    let mut root = definition().disable_help_subcommand(true);
    root.build();
    root
}

/// The program and each command that is not hidden, with the names that lead to it.
pub fn documented(root: &clap::Command) -> Vec<(Vec<&str>, &clap::Command)> {
    let mut found = vec![(Vec::new(), root)];
    for child in root.get_subcommands().filter(|child| !child.is_hide_set()) {
        let below = documented(child).into_iter();
        found.extend(below.map(|(path, command)| ([vec![child.get_name()], path].concat(), command)));
    }
    found
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// The stack's folder, its stack.yaml, or a Helmfile project [default: .]
    #[arg(long, alias = "root", global = true, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// The profile to use [default: the stack's defaultProfile]
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// Set a variable of the stack
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub var: Vec<String>,
    /// Read variables from a YAML file
    #[arg(long, global = true, value_name = "FILE")]
    pub var_file: Vec<String>,
    /// The name of a Helmfile project, which --prune and an agent need; for a journal, the stack that is meant
    #[arg(long, global = true, value_name = "NAME")]
    pub stack_name: Option<String>,
    /// Print no colours; NO_COLOR does the same
    #[arg(long, global = true)]
    pub no_color: bool,
    /// How much to say; `debug` adds each phase and object, and `trace` each request [default: info]
    #[arg(long, global = true, value_enum, value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// Above 0, as --log-level trace
    #[arg(long, global = true, value_name = "N", hide = true)]
    kube_log_level: Option<u8>,
    /// Changes nothing: there are no experimental features
    #[arg(long, global = true, value_name = "NAME", hide = true)]
    pub feature: Vec<String>,
    /// The switches that were given as `--name=false`.
    #[arg(skip)]
    pub switched_off: Vec<String>,
    /// The command's own, which a Helmfile project needs as it is read.
    #[arg(skip)]
    pub cluster: ClusterArgs,
}

impl GlobalArgs {
    pub fn log_level(&self) -> LogLevel {
        if self.kube_log_level.is_some_and(|level| level > 0) {
            return LogLevel::Trace;
        }
        self.log_level.unwrap_or(LogLevel::Info)
    }

    /// Each flag that says how the stack's files are read, and whether it is given.
    pub fn reading_flags(&self) -> [(&'static str, bool); 4] {
        [
            ("--stack-name", self.stack_name.is_some()),
            ("--profile", self.profile.is_some()),
            ("--var", !self.var.is_empty()),
            ("--var-file", !self.var_file.is_empty()),
        ]
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working stack
    Init {
        /// Where to write it
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// List the selected nodes and their order; the default command
    Plan(PlanCommandArgs),
    /// Print the graph, with arrows from each node to those that need it
    Graph {
        /// The language to print it in
        #[arg(short, long, visible_alias = "format", value_enum, default_value = "dot")]
        output: GraphFormat,
        #[command(flatten)]
        select: SelectArgs,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Say why a node is selected, why each edge exists, and where each value and variable comes from
    Explain {
        /// A name, namespace/name or id
        node: String,
        /// Only say why it is selected
        #[arg(long)]
        why: bool,
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Print manifests, unmasked and with no cluster: the stack's, or one chart's as `helm template` does
    Template(Box<TemplateArgs>),
    /// Check files, charts, values schemas and compositions with no cluster, and list every error
    Validate {
        /// Check these files instead of a stack: ResourceGraphDefinitions, with any CRDs and instances
        #[arg(value_name = "FILE", conflicts_with_all = ["selection", "offline", "secret_config", "secret_provider"])]
        files: Vec<PathBuf>,
        #[command(flatten)]
        select: SelectArgs,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Show what `apply` would change in the live objects, and what stands in its way
    Diff(DiffArgs),
    /// Install or upgrade each node as soon as its needs are ready
    Apply(ApplyArgs),
    /// Uninstall each node, dependents first
    Delete(DeleteArgs),
    /// Run a Helmfile project with Helmfile's command line; `bowline helmfile --help` has it
    #[command(disable_help_flag = true)]
    Helmfile {
        /// A command of Helmfile's, with its flags
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Show each node's chart, revision, health and drift; exit with 2 unless all is well
    List(SurveyArgs),
    /// Print the merged values of a node, with secrets masked
    Values(ValuesArgs),
    /// List the charts that have newer versions, in and beyond their ranges
    Outdated(OutdatedArgs),
    /// Run the test hooks of the deployed charts, and print their logs
    Test(SurveyArgs),
    /// Print the live outputs of nodes, and the status of compositions
    Outputs(OutputsArgs),
    /// List a node's revisions
    History {
        /// A name, namespace/name or id
        node: String,
        /// How to print it [default: the stack's cli.output, or table]
        #[arg(short, long, value_enum)]
        output: Option<Format>,
        #[command(flatten)]
        cluster: ClusterArgs,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Take a node back to an earlier revision, or undo a whole run
    Rollback(RollbackArgs),
    /// Run again the nodes that failed in the latest run, or in that of --run-id
    RerunFailed(RerunArgs),
    /// List the recorded runs, newest first
    Runs(RunsArgs),
    /// Show where a run stands, follow it, or replay it
    Status(StatusArgs),
    /// Verify the record of a run, and report who ran it, what it did and why it failed
    Audit(AuditArgs),
    /// Pack the record of a run into one file, and print its path
    Export(ExportArgs),
    /// Write the plan and all that it reads to a folder, for `apply --sealed-dir`
    Seal(SealArgs),
    /// Make a key for signing bundles, and a file of its public part beside it
    Keygen {
        /// The file of the private key [default: .bowline/stack/keys/ed25519.json]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Sign a bundle in place
    Sign {
        /// The file that `plan --bundle` or `export` wrote
        #[arg(long, value_name = "FILE")]
        bundle: PathBuf,
        /// The private key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Check that a bundle is intact, and that a key you trust has signed it
    Verify {
        /// The file that `plan --bundle` or `export` wrote
        #[arg(long, value_name = "FILE")]
        bundle: PathBuf,
        /// The trusted public key
        #[arg(long = "pub", value_name = "FILE")]
        key: PathBuf,
        /// How to print it
        #[arg(short, long, value_enum, default_value = "table")]
        output: Format,
    },
    /// Run signed bundles for clients that cannot reach the clusters; --config names its configuration
    Agent(AgentArgs),
    /// The process that an agent starts for each request
    #[command(hide = true)]
    AgentWorker,
    /// Pin the versions and digests of remote charts and values in bowline.lock
    Lock {
        /// Resolve everything afresh, rather than keep the pins that still fit
        #[arg(long)]
        update: bool,
        /// Resolve from the cache alone
        #[arg(long)]
        offline: bool,
    },
    /// Hand the stack over to a controller in the cluster
    #[command(subcommand)]
    Handoff(HandoffCommand),
    /// Install Flux and kro, and report their status
    Bootstrap(Box<BootstrapArgs>),
    /// Run a local control plane, in which no container runs
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Write Rust types for compositions, from CRDs or from the schema of a chart's values
    Types(Box<TypesArgs>),
    /// Print the JSON Schema of stack.yaml and release.yaml, for editors
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write them to
        dir: PathBuf,
    },
}

#[derive(Args, Default)]
pub struct PlanArgs {
    /// How to print it [default: the stack's cli.output, or table]
    #[arg(short, long, value_enum)]
    pub output: Option<Format>,
    #[command(flatten)]
    pub select: SelectArgs,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Args)]
pub struct OutputsArgs {
    /// A name, namespace/name or id [default: every node that has outputs]
    pub node: Option<String>,
    /// Print secret values too
    #[arg(long)]
    pub reveal: bool,
    /// How to print it [default: the stack's cli.output, or table]
    #[arg(short, long, value_enum)]
    pub output: Option<Format>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Dot,
    Mermaid,
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Start a sandbox that lasts, and print the path of its kubeconfig
    Up {
        /// The stack's name for the cluster that it stands in for; `default` fits any stack with only one
        #[arg(default_value = bowline::unstable::DEFAULT_SANDBOX)]
        name: String,
        /// Turn admission webhooks on. Only those with a loopback `url` can be reached
        #[arg(long)]
        webhooks: bool,
    },
    /// Stop a sandbox and remove its state
    Down {
        /// The name that `up` was given
        #[arg(default_value = bowline::unstable::DEFAULT_SANDBOX)]
        name: String,
        /// Stop every sandbox
        #[arg(long, conflicts_with = "name")]
        all: bool,
    },
    /// List the sandboxes
    Status {
        /// How to print it
        #[arg(short, long, value_enum, default_value = "table")]
        output: Format,
    },
    /// The process that `up` leaves running
    #[command(hide = true)]
    Serve,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definitions_are_consistent() {
        definition().debug_assert();
    }

    #[test]
    fn every_argument_has_help_beyond_its_default() {
        for (path, command) in documented(&built_definition()) {
            for arg in command.get_arguments() {
                let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
                assert!(!help.is_empty() && !help.starts_with('['), "`{} {arg}` has none", path.join(" "));
            }
        }
    }

    /// clap waives a `requires` whose target conflicts with another flag that is given.
    #[test]
    fn a_flag_that_would_do_nothing_is_a_usage_error() {
        let parses =
            |line: &str| definition().try_get_matches_from(format!("bowline {line}").split(' ')).is_ok();
        for (line, idle) in [
            ("template --tag web", "--set-json a=1"),
            ("template --secret-provider ci", "--version 1.0.0"),
            ("apply --interactive", "--yes"),
            ("template ./chart --show-only a.yaml", "--release-name"),
            ("apply --context prod", "--sandbox-hooks"),
            ("rerun-failed", "--rerun-failed=false"),
            ("rerun-failed", "--from-bundle plan.tgz"),
            ("bootstrap", "--yes"),
            ("bootstrap --rbac scoped", "--yes"),
            ("bootstrap --status", "--yes"),
            ("bootstrap --status", "--timeout 1m"),
            ("bootstrap --status", "--lock-wait 1m"),
        ] {
            assert!(parses(line) && !parses(&format!("{line} {idle}")), "{line} {idle}");
        }
    }
}
