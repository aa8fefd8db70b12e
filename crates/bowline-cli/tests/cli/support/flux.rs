//! Flux's real CRDs and controllers, on a sandbox.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::json;

use super::daemon::{Daemon, free_address};
use super::examples::documents;
use super::kro::establish;
use super::{TestCluster, TestStack, corpus};

/// A folder of the CRDs that belong to the controllers, if those are not Flux 2.7's.
const CRDS: &str = "BOWLINE_FLUX_CRDS";
/// No ports, and short delays.
const FLAGS: &str = "--metrics-addr=0 --health-addr=0 --requeue-dependency=1s --concurrent=4";

/// The controllers end when this is dropped.
pub struct Flux {
    _controllers: [Daemon; 3],
}

impl Flux {
    /// The GitRepository `flux-system` follows the stack's own folder at `git_server`. The logs lie beside it.
    pub fn start(stack: &TestStack, git_server: &str) -> Self {
        let cluster = stack.cluster();
        let crds = std::env::var_os(CRDS).map(PathBuf::from).or_else(|| Some(corpus()?.join("crds/flux")));
        install_crds(cluster, crds.expect("Flux's CRDs are needed"));
        let address = free_address();
        // source-controller takes no path with `..` in it.
        let artifacts = stack.path("").with_file_name("artifacts");
        fs::create_dir(&artifacts).unwrap();
        let storage = format!(
            "--storage-path={} --storage-addr={address} --storage-adv-addr={address}",
            artifacts.display()
        );
        let start = |(name, flags): (&str, &str)| {
            let program = bowline_testing::program_in(&format!("BOWLINE_{}_CONTROLLER", name.to_uppercase()));
            let log = File::create(stack.path(&format!("../{name}.log"))).unwrap();
            let variables = [("KUBECONFIG", cluster.kubeconfig()), ("HOME", &stack.path("../home"))];
            Daemon::start(&program, &format!("{FLAGS} {flags}"), &variables, log.into())
        };
        let controllers = [("source", storage.as_str()), ("helm", ""), ("kustomize", "")].map(start);
        let spec = json!({"url": format!("{git_server}/stack"), "ref": {"branch": "main"}, "interval": "3s"});
        let api = "source.toolkit.fluxcd.io/v1";
        let source = json!({"apiVersion": api, "kind": "GitRepository", "metadata": {"name": "flux-system"}, "spec": spec});
        cluster.apply("flux-system", &source);
        Self { _controllers: controllers }
    }
}

/// With Flux's namespace.
pub fn install_crds(cluster: &TestCluster, folder: PathBuf) {
    for file in fs::read_dir(folder).unwrap() {
        documents(&file.unwrap().path()).iter().for_each(|crd| establish(cluster, crd));
    }
    cluster.apply("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "flux-system"}}));
}
