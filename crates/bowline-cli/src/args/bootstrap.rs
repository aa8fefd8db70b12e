//! Flags of `bowline bootstrap`.

use std::time::Duration;

use bowline::bootstrap::{Bootstrap, FluxInstallation};
use clap::{Args, ValueEnum};

use super::run::{LockArgs, time};
use super::{ClusterArgs, ConsoleArgs};

#[derive(Args)]
pub struct BootstrapArgs {
    /// Write nothing: have the server check each change, and print the diff
    #[arg(long, alias = "diff")]
    pub dry_run: bool,
    /// Only measure the status; exits with 1 unless it is Ready
    #[arg(long, conflicts_with_all = ["dry_run", "remove", "allow_destroy", "installing", "timeout", "locking"])]
    pub status: bool,
    /// Remove what a bootstrap installed
    #[arg(long, conflicts_with_all = ["allow_destroy", "installing"])]
    pub remove: bool,
    /// Do not ask before removing Flux's CRDs and Namespace; BOWLINE_YES=1 does the same
    #[arg(short, long, requires = "remove", conflicts_with_all = ["status", "allow_destroy", "installing"])]
    pub yes: bool,
    /// Let an upgrade drop a CRD, or one's versions and fields
    #[arg(long)]
    pub allow_destroy: bool,
    /// How long each of Flux and kro may take [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Flux's namespace [default: where it is, or flux-system]
    #[arg(short = 'n', long, visible_alias = "namespace", value_name = "NAME")]
    flux_namespace: Option<String>,
    /// kro's namespace [default: where it is, or kro-system]
    #[arg(long, value_name = "NAME")]
    kro_namespace: Option<String>,
    /// Where Flux comes from [default: as last time, or managed]
    #[arg(long, value_enum, value_name = "HOW")]
    flux_installation: Option<Installation>,
    /// The same as --flux-installation none
    #[arg(long, conflicts_with = "flux_installation")]
    kro_only: bool,
    #[command(flatten)]
    installing: InstallingArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub lock: LockArgs,
    #[command(flatten)]
    pub console: ConsoleArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Installing")]
#[group(id = "installing")]
struct InstallingArgs {
    /// The controllers' rights: cluster-admin, scoped or a ClusterRole's name [default: as last time, or cluster-admin]
    #[arg(long, value_name = "MODE")]
    rbac: Option<String>,
    /// Add to scoped the rights that the stack needs; it takes --config, --profile and --var
    #[arg(long)]
    for_stack: bool,
    /// A release of Flux [default: v2.7.5]
    #[arg(long, value_name = "TAG")]
    flux_version: Option<String>,
    /// A mirror of Flux's releases, with a folder for each tag
    #[arg(long, value_name = "URL")]
    flux_releases: Option<String>,
    /// Flux's install.yaml, in the place of a release
    #[arg(long, value_name = "FILE|URL", conflicts_with_all = ["flux_version", "flux_releases"])]
    flux_manifest: Option<String>,
    /// The digest that Flux's manifest must have [default: the one that the release lists]
    #[arg(long, value_name = "sha256:HEX")]
    flux_digest: Option<String>,
    /// Give a type to the free-form fields of Flux's CRDs
    #[arg(long)]
    repair_crd_schemas: bool,
    /// The version of kro's chart [default: 0.9.3]
    #[arg(long, value_name = "VERSION")]
    kro_version: Option<String>,
    /// kro's chart: a folder, an archive or a URL [default: oci://registry.k8s.io/kro/charts/kro]
    #[arg(long, value_name = "CHART")]
    kro_chart: Option<String>,
    /// A values file for kro's chart
    #[arg(long, value_name = "FILE")]
    kro_values: Vec<String>,
    /// One value of kro's chart
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    kro_set: Vec<(String, String)>,
    /// Take over a Flux or a kro that something else installed
    #[arg(long)]
    take_ownership: bool,
    /// Fetch nothing; use the cache alone
    #[arg(long)]
    offline: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Installation {
    /// Install it
    Managed,
    /// Use the one that is there, which has to be healthy
    External,
    /// Install kro alone
    None,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write a key and a value, as in image.tag=v0.9.3")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl BootstrapArgs {
    pub fn reads_stack(&self) -> bool {
        self.installing.for_stack
    }

    pub fn is_offline(&self) -> bool {
        self.installing.offline
    }

    /// With all but the stack and the way to the cluster.
    pub fn bootstrap(&self) -> Bootstrap {
        type Setter = fn(Bootstrap, String) -> Bootstrap;
        type Switch = fn(Bootstrap) -> Bootstrap;
        let installing = &self.installing;
        let texts: [(&Option<String>, Setter); 9] = [
            (&self.flux_namespace, Bootstrap::flux_namespace),
            (&self.kro_namespace, Bootstrap::kro_namespace),
            (&installing.rbac, |bootstrap, mode| bootstrap.rbac(mode.as_str().into())),
            (&installing.flux_version, Bootstrap::flux_version),
            (&installing.flux_releases, Bootstrap::flux_releases),
            (&installing.flux_manifest, Bootstrap::flux_manifest),
            (&installing.flux_digest, Bootstrap::flux_digest),
            (&installing.kro_version, Bootstrap::kro_version),
            (&installing.kro_chart, Bootstrap::kro_chart),
        ];
        let switches: [(bool, Switch); 3] = [
            (installing.repair_crd_schemas, Bootstrap::repair_crd_schemas),
            (installing.take_ownership, Bootstrap::take_ownership),
            (installing.offline, Bootstrap::offline),
        ];
        let installation = self.flux_installation.or(self.kro_only.then_some(Installation::None));
        let installation = installation.map(|installation| match installation {
            Installation::Managed => FluxInstallation::Managed,
            Installation::External => FluxInstallation::External,
            Installation::None => FluxInstallation::None,
        });
        let mut bootstrap = installation.into_iter().fold(Bootstrap::new(), Bootstrap::flux_installation);
        for (text, set) in texts {
            bootstrap = text.iter().cloned().fold(bootstrap, set);
        }
        for (_, switch) in switches.into_iter().filter(|(is_on, _)| *is_on) {
            bootstrap = switch(bootstrap);
        }
        let bootstrap = installing.kro_values.iter().fold(bootstrap, Bootstrap::kro_values);
        let bootstrap = installing.kro_set.iter().fold(bootstrap, |it, (key, value)| it.kro_set(key, value));
        self.timeout.into_iter().fold(bootstrap, Bootstrap::timeout)
    }
}
