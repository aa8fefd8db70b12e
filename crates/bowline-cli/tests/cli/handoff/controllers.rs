//! The hand-off under Flux's and kro's real controllers.

#![expect(clippy::print_stdout, reason = "the manual quotes the counts")]

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use bowline_kube::change::compare;
use bowline_kube::json::{condition, text};
use serde_json::{Value, json};

use super::{AUTOSCALER, COUNTS, GENERATED, HTPASSWD, kubectl, push};
use crate::support::definitions::{deployment, resource, settings};
use crate::support::documents::CLAIM;
use crate::support::flux::Flux;
use crate::support::kro::Kro;
use crate::support::{FileServer, Helm, TestCluster, TestStack, at_rest, corpus, eventually};

/// A dozen large charts are upgraded one after another.
const PATIENCE: Duration = Duration::from_mins(15);
const KINDS: &str = "Pod Deployment StatefulSet DaemonSet ReplicaSet Service ConfigMap Secret PersistentVolumeClaim \
    ServiceAccount Role RoleBinding ClusterRole ClusterRoleBinding NetworkPolicy PodDisruptionBudget Namespace \
    HorizontalPodAutoscaler ValidatingWebhookConfiguration MutatingWebhookConfiguration CustomResourceDefinition";

type Objects = BTreeMap<String, Value>;

/// The objects of the usual kinds and of the `further` ones, without Flux's own and those of charts' hooks, which
/// each upgrade makes anew.
fn snapshot(stack: &TestStack, further: &str) -> Objects {
    let mut objects = Objects::new();
    for kind in KINDS.split_whitespace().chain(further.split_whitespace()) {
        for object in stack.cluster().list(kind, None) {
            let metadata = &object["metadata"];
            let is_passing = bowline_kube::object::is_hook(&object)
                || object["type"] == "helm.sh/release.v1"
                || metadata["ownerReferences"][0]["kind"] == "Job";
            if !is_passing && !["flux-system", "kube-system"].contains(&text(&metadata["namespace"])) {
                objects.insert(
                    format!("{kind} {}/{}", text(&metadata["namespace"]), text(&metadata["name"])),
                    object,
                );
            }
        }
    }
    objects
}

/// Asserts that each object is the same one, with the same content apart from Flux's marks, and that none was added.
#[track_caller]
fn assert_unchanged(before: &Objects, after: &Objects) {
    let mut changes = Vec::from_iter(
        after.keys().filter(|name| !before.contains_key(*name)).map(|name| format!("new {name}")),
    );
    for (name, old) in before {
        let Some(new) = after.get(name).filter(|new| new["metadata"]["uid"] == old["metadata"]["uid"]) else {
            changes.push(format!("lost {name}"));
            continue;
        };
        let paths = compare(old, new).into_iter().map(|difference| difference.path.to_string());
        changes.extend(
            paths.filter(|path| !path.contains(".toolkit.fluxcd.io/")).map(|path| format!("{name} {path}")),
        );
    }
    assert!(changes.is_empty(), "{changes:#?}");
    let count = |kind: &str| before.keys().filter(|name| name.starts_with(kind)).count();
    println!(
        "{} objects are unchanged, {} Secrets and {} pods among them",
        before.len(),
        count("Secret "),
        count("Pod ")
    );
}

/// Has a Kustomization apply the folder, as in a repository that `flux bootstrap` has set up.
fn follow(stack: &TestStack, folder: &str) {
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    stack.cluster().apply("flux-system", &json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": folder.replace('/', "-")},
        "spec": {"path": folder, "prune": true, "interval": "10m", "retryInterval": "2s", "sourceRef": source},
    }));
}

/// Returns once Flux has that many HelmReleases, and they and all Kustomizations are ready.
#[track_caller]
fn until_ready(stack: &TestStack, releases: usize) {
    let started = Instant::now();
    loop {
        let [helm, kustomize] = ["HelmRelease", "Kustomization"].map(|kind| stack.cluster().list(kind, None));
        let unready = |object: &Value| {
            let ready = condition(object, "Ready").cloned().unwrap_or_default();
            let is_ready = ready["status"] == "True"
                && object["status"]["observedGeneration"] == object["metadata"]["generation"];
            (!is_ready).then(|| format!("{}: {}", object["metadata"]["name"], ready["message"]))
        };
        let waiting: Vec<String> = helm.iter().chain(&kustomize).filter_map(unready).collect();
        if helm.len() == releases && waiting.is_empty() {
            return;
        }
        let has_failed = helm.iter().any(|release| condition(release, "Stalled").is_some());
        assert!(!has_failed && started.elapsed() < PATIENCE, "{} HelmReleases: {waiting:#?}", helm.len());
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[test]
#[ignore = "needs Flux's controllers, in BOWLINE_SOURCE_CONTROLLER, BOWLINE_HELM_CONTROLLER and BOWLINE_KUSTOMIZE_CONTROLLER"]
fn flux_takes_the_platform_over_unchanged() {
    let (stack, corpus) =
        (TestStack::on(TestCluster::start(), "data"), corpus().expect("the corpus is needed"));
    stack.copy(&corpus.join("platform"), "platform");
    for chart in
        stack.read("platform/stack.yaml").lines().filter_map(|line| line.trim().strip_prefix("chart: ../"))
    {
        stack.copy(&corpus.join(chart), chart);
    }
    stack.file(".gitignore", ".bowline").commit_all(".");
    let _flux = Flux::start(&stack, &stack.git_server());
    stack.run("apply --config platform").succeeds();
    let custom = "ServiceMonitor PrometheusRule Prometheus Alertmanager";
    let before = at_rest(|| snapshot(&stack, custom));

    let report = stack.run_json("handoff flux --config platform --out deploy").succeeds().json();
    assert_eq!(report["suspended"], json!([]), "{report:#}");
    follow(stack.commit_all("."), "deploy");
    until_ready(&stack, 12);
    assert_eq!(stack.revisions("redis"), "1 superseded, 2 deployed");
    assert_unchanged(&before, &at_rest(|| snapshot(&stack, custom)));

    stack
        .edit("deploy/releases.yaml", "    serviceMonitor:\n      enabled: true\n", "    logLevel: null\n")
        .commit_all(".");
    eventually("the object and the field are gone", || {
        let podinfo = stack.cluster().get("Deployment", "apps", "podinfo").unwrap();
        stack.cluster().get("ServiceMonitor", "apps", "podinfo").is_none()
            && !podinfo["spec"].to_string().contains("--level=info")
    });
}

#[test]
#[ignore = "needs Flux's controllers as above, and kro's in BOWLINE_KRO_CONTROLLER"]
fn flux_takes_two_profiles_of_every_kind_of_node_over_unchanged() {
    let kro = Kro::start();
    let stack = TestStack::on(kro.cluster.clone(), "prod");
    let git = stack.git_server();
    let (_registry, host) = stack.registry(Some(HTPASSWD)).expect("docker-registry is needed");
    // Each has a ConfigMap of its name, whose entry `extra` is removed at the end.
    let own =
        settings("{{ .Release.Name }}", "kept: 'yes', {{ with .Values.extra }} extra: {{ . }} {{ end }}");
    let pods = deployment("{{ .Release.Name }}", "app:{{ .Values.tag }}", "0s");
    for name in ["oci", "linked", "ranged"] {
        stack.chart(name, &[&own, &pods]).file(&format!("{name}/values.yaml"), "tag: one");
    }
    let digest = push(&stack, "oci", &host, "--username me --password HUSH");
    let entry =
        json!({"name": "oci", "version": "1.0.0", "urls": [format!("oci://{host}/charts/oci:1.0.0")]});
    stack.file("../index/index.yaml", json!({"apiVersion": "v1", "entries": {"oci": [entry]}}).to_string());
    let index = FileServer::start(stack.path("../index"));
    stack
        .copy(&stack.path("oci"), "../ops/charts/app")
        .file("../ops/.sourceignore", "templates/")
        .commit_all("../ops");

    stack.file("claim.yaml", CLAIM).file("linked/logo.png", "picture");
    stack.file("linked/templates/logo.yaml", settings("logo", "logo: '{{ .Files.Get \"logo.png\" }}'"));
    symlink("../../claim.yaml", stack.path("linked/templates/claim.yaml")).unwrap();
    stack.chart("part", &[&settings("part", "version: '{{ .Chart.Version }}'")]);
    let publish = |version: &str| {
        stack.helm(Helm::V4, &format!("package part --version {version} -d ../served")).succeeds();
        stack.helm(Helm::V4, "repo index ../served").succeeds();
    };
    publish("1.0.0");
    let served = FileServer::start(stack.path("../served"));
    let dependency = format!(
        "dependencies: [{{name: part, version: ^1, repository: 'http://{}'}}]\nversion:",
        served.address
    );
    stack.edit("ranged/Chart.yaml", "version:", &dependency);
    let scaled =
        |name: &str| [deployment(name, "app:1", "0s"), AUTOSCALER.replace("web", name)].join("\n---\n");
    let nulls = settings("nulls", "all: '{{ toJson .Values.config }}'");
    stack.chart("db", &[&own, GENERATED, COUNTS, &nulls, &scaled("web")]);
    stack.file("db/values.yaml", "auth: {password: ''}\nconfig: {a: 1, b: null, c: 2}");
    stack.file(
        "base.yaml",
        [settings("base", "kept: 'yes', extra: removable"), scaled("front")].join("\n---\n"),
    );
    let page = settings("site", "kept: '${schema.spec.token}', extra: '${schema.spec.extra}'");
    stack.definition(
        "Site",
        "spec: {token: string, extra: 'string | default=\"none\"'}",
        &[&resource("page", &page)],
    );
    let login = "username: me, password: HUSH";
    let apply = "apply: {createNamespace: {labels: {extra: removable}}, timeout: 2m}";
    stack.file("stack.yaml", format!(
        "name: shop
profiles: {{staging: {{defaults: {{namespace: staging}}}}, prod: {{defaults: {{namespace: prod}}}}}}
defaults: {{{apply}, set: {{extra: removable}}}}
repositories:
  own: {{url: 'oci://{host}/charts', {login}}}
  vendor: {{url: 'http://{}', passCredentials: true, {login}}}
manifests: [{{name: base, path: base.yaml}}]
compositions:
  - {{name: site, definition: Site.yaml, mode: kro, allowSecretsInSpec: true, spec: {{token: 'secret://PW', extra: removable}}}}
releases:
  - {{name: oci, chart: own/oci, set: {{tag: '20240103'}}, needs: [base]}}
  - {{name: pinned, chart: 'oci://{host}/charts/oci@{digest}'}}
  - {{name: indexed, chart: vendor/oci}}
  - {{name: git, chart: 'git+{git}/ops//charts/app?ref=main', patches: [{{target: {{kind: ConfigMap}}, patch: {{data: {{patched: 'yes'}}}}}}]}}
  - {{name: linked, chart: ./linked}}
  - {{name: ranged, chart: ./ranged}}
  - {{name: db, chart: ./db, set: {{size: '5', 'ports[0].number': '80', config.c: 'null', token: 'secret://PW'}}}}",
        index.address
    ));
    let run = |arguments: &str| stack.run_with_secret(arguments, "from-provider").succeeds();
    run("lock --profile prod");
    publish("1.1.0");
    stack.file(".gitignore", ".bowline").commit_all(".");
    let _flux = Flux::start(&stack, &git);
    let profiles = ["staging", "prod"];
    for profile in profiles {
        run(&format!("apply --profile {profile}"));
    }
    for name in ["web", "front"] {
        stack.edit_as("scaler", "Deployment", name, |it| it["spec"]["replicas"] = 3.into());
        eventually("it is scaled", || stack.get("Deployment", name)["status"]["readyReplicas"] == 3);
    }
    for edit in
        ["rollout restart deployment front", "label configmap base by=hand", "label namespace prod by=hand"]
    {
        kubectl(&stack, &format!("{edit} -n prod"));
    }
    eventually("it has restarted", || {
        let status = stack.get("Deployment", "front")["status"].take();
        status["observedGeneration"] == 3 && status["updatedReplicas"] == 3 && status["replicas"] == 3
    });
    let custom = "Site ResourceGraphDefinition";
    let before = at_rest(|| snapshot(&stack, custom));

    let hand_over = |profile: &str| {
        let report =
            run(&format!("handoff flux --profile {profile} --out deploy/{profile} --output json")).json();
        assert_eq!(report["suspended"], json!([]), "{report:#}");
    };
    profiles.into_iter().for_each(hand_over);
    stack.commit_all(".");
    profiles.iter().for_each(|profile| follow(&stack, &format!("deploy/{profile}")));
    until_ready(&stack, 14);
    assert_eq!(stack.revisions("db"), "1 superseded, 2 deployed");
    assert_unchanged(&before, &at_rest(|| snapshot(&stack, custom)));
    profiles.into_iter().for_each(hand_over);

    let files = "deploy/prod/*.yaml deploy/prod/nodes/*/objects.yaml";
    stack
        .shell(&format!(
            "for file in {files}; do sed '/extra: removable/d' $file >../edited; cat ../edited >$file; done"
        ))
        .succeeds();
    stack.edit("db/templates/all.yaml", "kept: 'yes'", "kept: 'edited'").commit_all(".");
    for name in ["base", "site", "oci", "pinned", "indexed", "git", "linked", "ranged", "db"] {
        eventually(&format!("the field of {name} is gone"), || {
            stack.get("ConfigMap", name)["data"]["extra"] != "removable"
        });
        assert_eq!(stack.cluster().get("ConfigMap", "staging", name).unwrap()["data"]["extra"], "removable");
    }
    eventually("the label is gone", || {
        stack.get("Namespace", "prod")["metadata"]["labels"]["extra"].is_null()
    });
    eventually("the chart's change is in", || stack.get("ConfigMap", "db")["data"]["kept"] == "edited");
    assert_eq!(stack.get("Secret", "db")["data"], before["Secret prod/db"]["data"]);
    assert_eq!(["web", "front"].map(|name| stack.get("Deployment", name)["spec"]["replicas"].take()), [3, 3]);
}
