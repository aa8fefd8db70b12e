//! Flags of `bowline diff`.

use clap::{Args, ValueEnum};

use super::{ClusterArgs, SealedArgs, SelectArgs, SourceArgs};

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
    /// [default: text]
    #[arg(short, long, value_enum)]
    pub output: Option<DiffFormat>,
    /// As for `apply`
    #[arg(long)]
    pub allow_destroy: bool,
    /// As for `apply`
    #[arg(long)]
    pub force_conflicts: bool,
    /// As for `apply`. Removed nodes are listed without it too
    #[arg(long)]
    pub prune: bool,
    /// As for `apply`
    #[arg(long)]
    pub reapply: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub select: SelectArgs,
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub sealed: SealedArgs,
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
