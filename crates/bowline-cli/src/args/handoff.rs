//! Flags of `bowline handoff`.

use std::path::PathBuf;
use std::time::Duration;

use bowline_core::duration;
use clap::{Args, Subcommand};

use super::{ClusterArgs, PlanArgs};

#[derive(Subcommand)]
pub enum HandoffCommand {
    /// Write the stack as Flux's objects, and ready the cluster for Flux to take it over unchanged
    Flux(FluxArgs),
}

#[derive(Args)]
pub struct FluxArgs {
    /// The folder to write, in the git repository that Flux follows
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// The namespace of Flux's objects
    #[arg(long, value_name = "NAME", default_value = "flux-system")]
    pub flux_namespace: String,
    /// The GitRepository there that serves the folder
    #[arg(long, value_name = "NAME", default_value = "flux-system")]
    pub git_repository: String,
    /// How often Flux reconciles each object
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = interval)]
    pub interval: Duration,
    /// Write only the files, and nothing to a cluster
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub plan: PlanArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let whole_seconds = |length: &Duration| !length.is_zero() && length.subsec_nanos() == 0;
    duration::parse(text).ok().filter(whole_seconds).ok_or("write a duration such as 90s or 10m")
}
