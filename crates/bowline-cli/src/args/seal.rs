//! Flags for sealing plans, signing bundles and running either.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::stack::Switch;
use super::{ClusterArgs, PlanArgs};

#[derive(Args, Default)]
pub struct PlanCommandArgs {
    /// Also pack the plan and all that it reads into this file, for `apply --from-bundle`
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    /// Pack the diff too, and have the bundle refused on another cluster or once a node has a new revision
    #[arg(long, requires = "bundle")]
    pub bundle_diff_summary: bool,
    /// Have the bundle also delete the nodes that its diff shows to have left the files
    #[arg(long, requires = "bundle_diff_summary")]
    pub prune: bool,
    #[command(flatten)]
    pub plan: PlanArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args)]
pub struct SealArgs {
    /// The folder to write [default: .bowline/stack/sealed/HASH]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The only command that may run the plan
    #[arg(long, value_enum, default_value = "apply")]
    pub command: SealedCommand,
    /// How many nodes run at once [default: as the stack says]
    #[arg(long, value_name = "N")]
    pub concurrency: Option<usize>,
    /// What the run does after a failure [default: as the stack says]
    #[arg(long, value_enum, value_name = "MODE")]
    pub fail_mode: Option<FailMode>,
    /// Pack the inputs; without them the plan needs the stack's files, unchanged [default: true]
    #[arg(long, switch = ())]
    pub bundle: Option<bool>,
    /// The plan's name in the folder [default: plan.json]
    #[arg(long, value_name = "NAME")]
    pub plan_file: Option<String>,
    /// The name of the inputs in the folder [default: inputs.tar.gz]
    #[arg(long, value_name = "NAME")]
    pub bundle_file: Option<String>,
    /// The attestation's name in the folder [default: attestation.json]
    #[arg(long, value_name = "NAME")]
    pub attestation_file: Option<String>,
    #[command(flatten)]
    pub plan: PlanArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SealedCommand {
    Apply,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FailMode {
    FailFast,
    Continue,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Sealed plans")]
pub struct SealedArgs {
    /// Run the plan in this bundle; no stack file or chart source is read
    #[arg(long, value_name = "FILE")]
    pub from_bundle: Option<PathBuf>,
    /// Run the plan that `seal` wrote to this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["from_bundle", "require_signed", "bundle_pub", "verify_bundle"])]
    pub sealed_dir: Option<PathBuf>,
    /// Refuse the bundle unless the key of --bundle-pub has signed it
    #[arg(long, switch = (), requires = "from_bundle")]
    pub require_signed: Option<bool>,
    /// The trusted public key; it implies --require-signed
    #[arg(long, value_name = "FILE", requires = "from_bundle")]
    pub bundle_pub: Option<PathBuf>,
    /// Check each file against the bundle's manifest [default: true]
    #[arg(long, switch = (), requires = "from_bundle")]
    pub verify_bundle: Option<bool>,
}
