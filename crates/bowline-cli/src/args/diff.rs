//! Flags of `bowline diff`.

use clap::{Args, ValueEnum};

use super::{ClusterArgs, OverrideArgs, SealedArgs, SelectArgs, SendArgs, SourceArgs};

#[derive(Args)]
pub struct DiffArgs {
    /// Exit with 2 if `apply` would write anything, and with 0 if not
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Have the server check new objects too, and fail if `apply` would be refused
    #[arg(long)]
    pub dry_run: bool,
    /// Show every new object whole
    #[arg(long)]
    pub full: bool,
    /// How to print it [default: text, or json if the stack's cli.output says so]
    #[arg(short, long, value_enum)]
    pub output: Option<DiffFormat>,
    /// Compare as for `apply --allow-destroy`, which may delete claims, CRDs, Namespaces and adopted objects
    #[arg(long)]
    pub allow_destroy: bool,
    /// Compare as for `apply --adopt`, which takes over the nodes of other stacks and profiles
    #[arg(long)]
    pub adopt: bool,
    /// Compare as for `apply --force-conflicts`, which takes back the fields of other managers
    #[arg(long)]
    pub force_conflicts: bool,
    /// Compare as for `apply --prune`; removed nodes are listed without it too
    #[arg(long)]
    pub prune: bool,
    /// Compare as for `apply --reapply`, which writes a new revision of each node
    #[arg(long)]
    pub reapply: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub select: SelectArgs,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub sealed: SealedArgs,
    #[command(flatten)]
    pub send: SendArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DiffFormat {
    #[value(alias = "table")]
    Text,
    Json,
    /// Fits a pull-request comment
    #[value(alias = "md")]
    Markdown,
}
