//! `bowline bootstrap`, from Flux's real manifest and kro's real chart. No test leaves this machine.

use std::collections::BTreeMap;

use bowline_core::Digest;
use bowline_kube::Resource;
use serde_json::json;

use crate::support::{FileServer, Run, TestCluster, TestStack, at_rest, corpus, eventually};

const KRO: &str = "--kro-chart kro.tgz --kro-set image.tag=v0.9.3";
const READY: &str = "phase: Ready\nfluxSystem: true\nkroSystem: true";

fn with_files(name: &str) -> Option<TestStack> {
    let folder = corpus()?.join("crds");
    let stack = TestStack::on(TestCluster::start(), name);
    stack.copy(&folder.join("flux-install/install.yaml"), "release/install.yaml");
    stack.copy(&folder.join("kro/kro-0.0.0-dev.tgz"), "kro.tgz");
    Some(stack)
}

fn bootstrap(stack: &TestStack, flags: &str) -> Run {
    stack.run(&format!("bootstrap --flux-manifest release/install.yaml {KRO} {flags}"))
}

/// What the API server says of `namespace:account` and a request such as `create apps deployments`.
fn may(stack: &TestStack, account: &str, request: &str) -> bool {
    let [verb, group, resource] = request.split(' ').collect::<Vec<_>>()[..] else { panic!("{request}") };
    let review = json!({"metadata": {}, "spec": {
        "user": format!("system:serviceaccount:{account}"),
        "resourceAttributes": {"verb": verb, "group": group, "resource": resource},
    }});
    let reviews =
        Resource::cluster_scoped("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
    let answer = stack.cluster().with_client(async |client| client.create(&reviews, &review, "test").await);
    answer.unwrap()["status"]["allowed"] == true
}

fn assert_no_admin(stack: &TestStack, accounts: &[&str]) {
    let requests = [
        "* * *",
        "escalate rbac.authorization.k8s.io clusterroles",
        "bind rbac.authorization.k8s.io clusterroles",
        "impersonate  users",
        "delete  nodes",
        "create admissionregistration.k8s.io mutatingwebhookconfigurations",
    ];
    for (account, request) in accounts.iter().flat_map(|account| requests.map(|request| (account, request))) {
        eventually(&format!("{account} may not {request}"), || !may(stack, account, request));
    }
}

/// Without what the control plane and the stand-in node write on their own.
fn versions(stack: &TestStack) -> BTreeMap<String, String> {
    at_rest(|| {
        let mut versions = stack.cluster().versions(None);
        versions.retain(|object, _| !object.starts_with("Node "));
        versions
    })
}

#[test]
fn each_mode_follows_the_other_and_a_second_run_writes_nothing() {
    let Some(stack) = with_files("flux-system") else { return };
    let (helm, source, kro) =
        ("flux-system:helm-controller", "flux-system:source-controller", "kro-system:kro");
    stack.run("bootstrap --status").fails_with(&["phase: Pending", "fluxSystem: false"]);
    let empty = versions(&stack);
    bootstrap(&stack, "--dry-run").succeeds().prints("source-controller").prints("resourcegraphdefinitions");
    bootstrap(&stack, "--rbac scopd").fails_with(&["no ClusterRole `scopd`"]);
    assert_eq!(versions(&stack), empty);

    bootstrap(&stack, "").succeeds().prints(READY);
    assert!(may(&stack, helm, "* * *") && may(&stack, kro, "* * *"));
    assert_no_admin(&stack, &[source]);
    assert!(
        stack
            .cluster()
            .get("Deployment", "kro-system", "kro")
            .unwrap()
            .to_string()
            .contains("CELOmitFunction=true")
    );

    bootstrap(&stack, "--rbac scoped").succeeds().prints(READY);
    assert_no_admin(&stack, &[helm, "flux-system:kustomize-controller", source, kro]);
    for account in [helm, kro] {
        eventually("it has the scoped rights", || may(&stack, account, "create apps deployments"));
    }
    assert!(!may(&stack, source, "create apps deployments"));

    let before = versions(&stack);
    let again = bootstrap(&stack, "--output json").succeeds();
    assert_eq!(again.outcomes(), "flux unchanged 2, kro unchanged 2, kro-rbac unchanged 2");
    let status =
        json!({"phase": "Ready", "components": {"fluxSystem": true, "kroSystem": true}, "problems": []});
    assert_eq!(again.events_of("bootstrap-status")[0]["status"], status);
    assert_eq!(versions(&stack), before);

    bootstrap(&stack, "--rbac view").succeeds().prints(READY);
    for account in [helm, kro] {
        eventually("it may only look", || !may(&stack, account, "create apps deployments"));
        assert!(may(&stack, account, "list apps deployments"));
    }
    bootstrap(&stack, "--rbac cluster-admin").succeeds().prints(READY);
    assert!(may(&stack, helm, "* * *"));
    assert!(!stack.has("ClusterRoleBinding", "cluster-reconciler:view"));

    stack.patch("Deployment", "helm-controller", json!({"spec": {"replicas": 0}}));
    eventually("the status tells", || stack.run("bootstrap --status").stdout.contains("phase: Failed"));
    stack.run("bootstrap --status").fails_with(&["helm-controller", "fluxSystem: false", "kroSystem: true"]);

    stack.definition("App", "", &[]).put(&stack.read("App.yaml"));
    stack.run("bootstrap --remove --yes").fails_with(&["kro still runs the definitions app"]);
    stack.delete("ResourceGraphDefinition", "app");
    stack.run("bootstrap --remove").fails_with(&["needs confirmation"]);
    for (flag, refusal) in [
        ("--kro-only", "would be removed along with kro"),
        ("--flux-installation external", "would be removed along with kro"),
        ("--namespace other", "Flux runs in `flux-system`"),
        ("--kro-namespace other", "kro runs in `kro-system`"),
    ] {
        stack.run(&format!("bootstrap --remove --yes {flag}")).fails_with(&[refusal]);
    }
    stack.run("bootstrap --remove --yes").succeeds().prints("3 deleted");
    assert_eq!(stack.cluster().list("Deployment", None).len(), 0);
    assert!(!may(&stack, helm, "* * *") && !stack.has("Namespace", "flux-system"));
}

#[test]
fn a_release_is_checked_moved_and_upgraded_and_a_failed_download_needs_a_healthy_flux() {
    let Some(stack) = with_files("gitops") else { return };
    let publish = |version: &str| {
        let digest = Digest::of(stack.read("release/install.yaml")).hex();
        stack.file(
            &format!("release/flux_{version}_checksums.txt"),
            format!("00  other.tgz\n{digest}  install.yaml\n"),
        );
    };
    let server = FileServer::start(stack.path("release"));
    let releases = format!("--flux-releases http://{}", server.address);
    let download = |flags: &str| stack.run(&format!("bootstrap {releases} {KRO} {flags}"));
    download("--offline").fails_with(&["cannot get Flux's manifest", "no healthy Flux"]);
    download("--flux-version latest").fails_with(&["not a release of Flux"]);
    publish("2.7.5");
    stack.file("release/install.yaml", stack.read("release/install.yaml") + "# changed\n");
    download("").fails_with(&["has the digest"]);

    publish("2.7.5");
    download("--namespace gitops --kro-namespace gitops --rbac scoped --repair-crd-schemas")
        .succeeds()
        .prints(READY)
        .prints("the schema of helmreleases.helm.toolkit.fluxcd.io is repaired");
    for kind in ["Namespace", "Deployment", "ClusterRoleBinding"] {
        assert!(!json!(stack.cluster().list(kind, None)).to_string().contains("flux-system"), "{kind}");
    }
    assert!(
        stack.get("Deployment", "helm-controller").to_string().contains("notification-controller.gitops.svc")
    );
    assert!(may(&stack, "gitops:source-controller", "list source.toolkit.fluxcd.io buckets"));
    assert_no_admin(&stack, &["gitops:helm-controller", "gitops:kro"]);
    download("--namespace elsewhere").fails_with(&["Flux runs in `gitops`"]);

    stack.edit("release/install.yaml", "source-controller:v1.7.4", "source-controller:v1.8.0");
    publish("2.8.0");
    download("--flux-version v2.8.0 --repair-crd-schemas").succeeds().prints(READY);
    assert!(stack.get("Deployment", "source-controller").to_string().contains("source-controller:v1.8.0"));
    stack.edit("release/install.yaml", "source-controller:v1.8.0", "source-controller:v1.7.4");
    download("").fails_with(&["newer than the default"]);
    download("--flux-version v9.9.9").fails_with(&["404"]);

    drop(server);
    download("").succeeds().prints("is healthy, and is left as it is").prints(READY);
    download("--flux-version v2.9.0").fails_with(&["not known to be v2.9.0"]);
    stack.put(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: stray},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin},
          subjects: [{kind: ServiceAccount, name: helm-controller, namespace: gitops}]}",
    );
    download("").fails_with(&["stray would leave Flux its admin rights"]);
}

#[test]
fn what_something_else_installed_is_used_but_never_taken_or_removed_unasked() {
    let Some(stack) = with_files("flux-system") else { return };
    stack.run(&format!("bootstrap --flux-installation external {KRO}")).fails_with(&["no healthy Flux"]);
    let unpullable =
        format!("bootstrap --kro-only {KRO} --kro-set image.repository=kro.invalid/kro --timeout 3s");
    stack.run(&unpullable).fails_with(&["phase: Failed", "revision 1 of kro is failed", "kroSystem: false"]);
    stack
        .run(&format!("bootstrap --kro-only {KRO}"))
        .succeeds()
        .prints("Ready\nfluxSystem: false\nkroSystem: true");

    stack.nodes(&["name: other, path: release/install.yaml"]).run("apply").succeeds();
    let before = at_rest(|| stack.versions());
    bootstrap(&stack, "--flux-installation managed").fails_with(&["by something else", "--take-ownership"]);
    bootstrap(&stack, "--flux-installation managed --take-ownership --rbac scoped")
        .fails_with(&["cluster-reconciler would leave Flux its admin rights"]);
    stack
        .run(&format!("bootstrap --flux-installation external --rbac cluster-admin {KRO}"))
        .succeeds()
        .prints(READY)
        .prints("Flux keeps the rights that it has");
    stack.run("bootstrap --remove --yes").succeeds();
    assert_eq!((stack.versions(), stack.cluster().get("Deployment", "kro-system", "kro")), (before, None));

    bootstrap(&stack, "--take-ownership").succeeds().prints(READY);
    assert_eq!(
        stack.get("Deployment", "helm-controller")["metadata"]["annotations"]["bowline.dev/node-name"],
        "flux"
    );
}
