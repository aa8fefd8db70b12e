//! A sandbox with kro's real CRDs, and its real controller.

use std::process::Stdio;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::daemon::Daemon;
use super::examples::documents;
use super::{TestCluster, corpus, eventually};

const CONTROLLER: &str = "BOWLINE_KRO_CONTROLLER";
/// No ports, and short delays.
const FLAGS: &str = "--metrics-bind-address=0 --health-probe-bind-address=0 --feature-gates=CELOmitFunction=true \
    --rgd-progress-requeue-delay=200ms --instance-requeue-interval=300ms --dynamic-controller-concurrent-reconciles=4 \
    --resource-graph-definition-concurrent-reconciles=4";

/// The controller ends when this is dropped, or with the process.
pub struct Kro {
    pub cluster: Arc<TestCluster>,
    _controller: Daemon,
}

impl Kro {
    /// The cluster that tests share, each with kinds of its own.
    pub fn shared() -> Arc<TestCluster> {
        static SHARED: LazyLock<Kro> = LazyLock::new(Kro::start);
        SHARED.cluster.clone()
    }

    pub fn start() -> Self {
        let (program, cluster) = (bowline_testing::program_in(CONTROLLER), TestCluster::start());
        install_crds(&cluster).expect("kro's CRDs are in the corpus");
        let controller =
            Daemon::start(&program, FLAGS, &[("KUBECONFIG", cluster.kubeconfig())], Stdio::null());
        Self { cluster, _controller: controller }
    }
}

pub fn install_crds(cluster: &TestCluster) -> Option<()> {
    let folder = corpus()?.join("crds/kro");
    for file in ["kro.run_resourcegraphdefinitions.yaml", "internal.kro.run_graphrevisions.yaml"] {
        establish(cluster, &documents(&folder.join(file))[0]);
    }
    Some(())
}

/// Applies a CRD, and returns once discovery lists its kind.
pub fn establish(cluster: &TestCluster, crd: &Value) {
    cluster.apply("", crd);
    eventually("the kind is served", || cluster.serves(crd["spec"]["names"]["kind"].as_str().unwrap()));
}

/// A CRD with one version, whose objects have these fields.
pub fn crd_of(api_version: &str, kind: &str, properties: Value) -> Value {
    let ((group, version), plural) =
        (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]},
    })
}
