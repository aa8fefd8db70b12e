//! The rights that `bootstrap --for-stack` derives, and those that the hand-off misses.

use serde_json::Value;

use crate::support::definitions::crd;
use crate::support::{Helm, TestCluster, TestStack, corpus, eventually};

const RBAC: &str = "apiVersion: rbac.authorization.k8s.io/v1";

#[test]
fn scoped_gains_what_a_stack_needs_and_keeps_it() {
    let Some(corpus) = corpus() else { return };
    let stack = TestStack::on(TestCluster::start(), "operator");
    stack.copy(&corpus.join("crds/flux-install/install.yaml"), "../install.yaml");
    stack.copy(&corpus.join("crds/kro/kro-0.0.0-dev.tgz"), "../kro.tgz");
    let binding = |role: &str| {
        format!(
            "{{{RBAC}, kind: ClusterRoleBinding, metadata: {{name: 'own-{role}'}}, roleRef: {{kind: ClusterRole, name: '{role}'}}}}"
        )
    };
    let rules = "[{apiGroups: [''], resources: [nodes/proxy], verbs: [get]}, {nonResourceURLs: [/metrics], verbs: [get]}]";
    stack.chart(
        "app",
        &[
            "{{ $_ := lookup \"storage.k8s.io/v1\" \"StorageClass\" \"\" \"\" }}",
            &format!("{{{RBAC}, kind: ClusterRole, metadata: {{name: reader}}, rules: {rules}}}"),
            &binding("reader"),
            &binding("system:auth-delegator"),
            "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1}",
            "{apiVersion: rights.test/v1, kind: Gadget, metadata: {name: one}}",
        ],
    );
    stack.file("app/crds/gadget.yaml", crd("rights", "Gadget", &[])).app("");
    let bootstrap = |flags: &str| {
        stack.run(&format!("bootstrap --flux-manifest ../install.yaml --kro-chart ../kro.tgz --kro-set image.tag=v0.9.3 {flags}"))
    };
    let missing = || {
        let gaps = stack.run_json("handoff flux --out ../out").succeeds().json()["gaps"].take();
        let messages = gaps.as_array().unwrap().iter().filter_map(|gap| gap["message"].as_str());
        messages.filter(|message| message.contains("rights")).collect::<String>()
    };
    bootstrap("--for-stack").fails_with(&["pass --rbac scoped"]);
    bootstrap("--rbac scoped").succeeds();
    let named = missing();
    for right in [
        "helm-controller lacks",
        "get nodes/proxy",
        "get /metrics",
        "priorityclasses",
        "widgets.rights.test",
        "list storageclasses",
        "bind clusterroles",
    ] {
        assert!(named.contains(right), "{right}: {named}");
    }
    assert!(!named.contains("clusterrolebindings"), "{named}");

    bootstrap("--for-stack").succeeds();
    bootstrap("").succeeds();
    eventually("no right is missing", || missing().is_empty());
    let as_flux = "--kube-as-user system:serviceaccount:flux-system:helm-controller";
    stack.helm(Helm::V3, &format!("install app ./app --create-namespace {as_flux}")).succeeds();
    stack.helm(Helm::V3, &format!("uninstall app {as_flux}")).succeeds();

    bootstrap("--rbac cluster-admin").succeeds();
    let is_derived = |role: &Value| role["metadata"]["name"].as_str().unwrap().starts_with("bowline-stack-");
    assert!(!stack.list("ClusterRole").iter().any(is_derived));
}
