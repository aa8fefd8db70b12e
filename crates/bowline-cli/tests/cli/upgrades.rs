//! An upgrade ends where an install would, and takes what Helm takes.

use serde_json::{Value, json};

use crate::support::documents::{config_map, crd};
use crate::support::kinds::for_each_kind;
use crate::support::objects::{deployment, service};
use crate::support::{Helm, TestStack};

#[test]
fn what_the_server_filled_in_goes_when_it_no_longer_fits() {
    let policy = |rules: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: web}}, spec: {{{rules}}}}}"
        )
    };
    let database = |spec: &str| deployment(spec, "", "").replace("Deployment", "StatefulSet");
    for_each_kind("stale", |stack, kind| {
        let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}";
        let web = deployment("", "serviceAccountName: runner,", "").replace("app:1", "app");
        stack
            .only(kind, "app", &[account, &web, &database(""), &policy("podSelector: {}")])
            .applies("", "app installed 1");
        let after = [
            deployment("strategy: {type: Recreate},", "", ""),
            database("updateStrategy: {type: OnDelete},"),
            policy("podSelector: {}, egress: [{}]"),
        ];
        stack.only(kind, "app", &after.each_ref().map(String::as_str));
        stack.run("diff --dry-run").succeeds().prints("serviceAccountName");
        stack.applies("", "app upgraded 2");
        let pod = stack.pod_spec();
        assert_eq!([&pod["serviceAccountName"], &pod["serviceAccount"]], [&Value::Null; 2]);
        assert_eq!(pod["containers"][0]["imagePullPolicy"], "IfNotPresent");
        assert_eq!(stack.get("Deployment", "web")["spec"]["strategy"], json!({"type": "Recreate"}));
        assert_eq!(stack.get("StatefulSet", "web")["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
        assert_eq!(stack.get("NetworkPolicy", "web")["spec"]["policyTypes"], json!(["Ingress", "Egress"]));
        stack.differs_by("", &[]);
        stack.run("rollback app").succeeds();
        assert_eq!(stack.pod_spec()["serviceAccountName"], "runner");
    });
}

#[test]
fn a_service_that_stops_being_headless_has_to_be_replaced() {
    for_each_kind("headless", |stack, kind| {
        stack
            .only(kind, "app", &[&service("web", "clusterIP: None, ports: [{port: 80}]")])
            .applies("", "app installed 1");
        let node = stack.source(kind, "app", &[&service("web", "ports: [{port: 80}]")]);
        stack.nodes(&[&node]).run("apply").fails_with(&["spec.clusterIP is immutable", "apply.replace"]);
        stack
            .nodes(&[&format!("{node}, apply: {{replace: [{{kind: Service, name: web}}]}}")])
            .applies("", "app upgraded 2");
        assert_ne!(stack.get("Service", "web")["spec"]["clusterIP"], "None");
        stack.differs_by("", &[]);
    });
}

#[test]
fn a_repeated_key_is_written_client_side_and_its_change_is_no_drift() {
    for_each_kind("repeated", |stack, kind| {
        let web = |last: &str, more: &str| {
            deployment(
                "",
                "",
                &format!("{more} env: [{{name: MODE, value: a}}, {{name: MODE, value: {last}}}],"),
            )
        };
        stack.only(kind, "app", &[&web("b", "workingDir: /a,")]).run("diff --dry-run").succeeds();
        stack.applies("", "app installed 1").prints("written client-side");
        stack.is_left_alone();
        stack.only(kind, "app", &[&web("c", "")]);
        let diff = stack.run("diff").succeeds().prints("env[1].value");
        assert!(!diff.stdout.contains("drift"), "{diff}");
        stack.applies("", "app upgraded 2");
        let container = &stack.pod_spec()["containers"][0];
        assert_eq!([&container["env"][1]["value"], &container["workingDir"]], [&json!("c"), &Value::Null]);

        stack.only(kind, "app", &[&web("c", "bogus: 1,")]).run("apply").fails_with(&["bogus"]);
        stack
            .only(kind, "app", &[&deployment("", "", "env: [{name: MODE, value: d}],")])
            .run("apply")
            .succeeds();
        assert_eq!(stack.pod_spec()["containers"][0]["env"], json!([{"name": "MODE", "value": "d"}]));
    });
}

#[test]
fn an_unknown_field_that_was_deployed_is_left_out_with_a_warning() {
    let stack = TestStack::new("unknown-of-old");
    let web = deployment("", "extra: 1,", "bogus: 1, wrong: 2,");
    let hook = config_map("hook", "helm.sh/hook: pre-upgrade") + "\nbogus: 1";
    stack.chart("app", &[&web, &hook]).helm(Helm::V3, "install app ./app --create-namespace").succeeds();
    stack.chart("app", &[&web.replace("app:1", "app:2"), &hook]).app("").run("diff --dry-run").succeeds();
    stack.applies("", "app upgraded 2").prints("unknown field spec.template.spec.containers[name=app].wrong");
    assert_eq!(stack.pod_spec()["containers"][0]["image"], "app:2");
    stack.is_left_alone();

    stack.chart("app", &[&deployment("", "", "")]).applies("", "app upgraded 3");
    stack.run("rollback app").succeeds();
    assert_eq!(stack.pod_spec()["containers"][0]["image"], "app:2");
}

#[test]
fn an_item_with_a_null_key_does_not_multiply() {
    for_each_kind("null-key", |stack, kind| {
        let web = deployment("", "imagePullSecrets: [{name: null}],", "resources: {limits: {cpu: 0.5}},");
        stack.only(kind, "app", &[&web]).applies("", "app installed 1");
        stack.only(kind, "app", &[&web.replace("app:1", "app:2")]).applies("", "app upgraded 2");
        stack.is_left_alone();
        assert_eq!(stack.pod_spec()["imagePullSecrets"], json!([{}]));
    });
}

#[test]
fn what_the_server_put_into_an_exported_object_is_not_sent_back() {
    let stack = TestStack::new("exported");
    let list = "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}, {metadata: {name: b, \
        uid: 11111111-2222-3333-4444-555555555555, resourceVersion: '123', managedFields: [{manager: x}]}}]}";
    stack.only("files", "files", &[list]).applies("", "files installed 1");
    assert_eq!(stack.names("ConfigMap"), "a b");
    stack.is_left_alone();

    let kept = r#"{{- with lookup "v1" "Secret" .Release.Namespace "kept" }}
{{ toYaml . }}
{{- else }}
{apiVersion: v1, kind: Secret, metadata: {name: kept}, data: {word: {{ randAlphaNum 12 | b64enc }} } }
{{- end }}"#;
    stack.chart("app", &[kept]).app("set: {v: 1}").applies("", "app installed 1");
    let word = stack.get("Secret", "kept")["data"].take();
    stack.app("set: {v: 2}").applies("", "app upgraded 2");
    assert_eq!(stack.get("Secret", "kept")["data"], word);
    stack.is_left_alone();
}

#[test]
fn a_hook_or_a_crd_of_the_release_may_become_an_ordinary_object() {
    let stack = TestStack::new("promoted");
    let definition = crd("promoted", &["v1"], &[]);
    let hooks = [
        config_map("always", "helm.sh/hook: 'pre-install,pre-upgrade'"),
        config_map("once", "helm.sh/hook: pre-install"),
    ];
    stack
        .chart("app", &[&hooks[0], &hooks[1]])
        .file("app/crds/w.yaml", &definition)
        .app("")
        .applies("", "app installed 1");
    stack.chart("app", &[&hooks[0]]).applies("", "app upgraded 2");
    std::fs::remove_file(stack.path("app/crds/w.yaml")).unwrap();
    stack.put(&config_map("theirs", "helm.sh/hook: pre-install"));
    stack.chart("app", &[&config_map("theirs", "")]).run("apply").fails_with(&["belongs to no node"]);

    stack.chart("app", &[&config_map("always", ""), &config_map("once", ""), &definition]);
    let diff = stack.run("diff").succeeds();
    assert!(!diff.stdout.contains("outside the stack"), "{diff}");
    stack.applies("", "app upgraded 3");
    for name in ["always", "once"] {
        let annotations = stack.get("ConfigMap", name)["metadata"]["annotations"].take();
        assert_eq!(
            annotations,
            json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "promoted"})
        );
    }
    stack.is_left_alone();

    stack.run("rollback app 2 --allow-destroy").succeeds().prints("it is in the chart's crds/");
    assert!(stack.has("CustomResourceDefinition", "widgets.promoted.test"));
}

#[test]
fn a_dropped_service_gives_up_its_port_where_it_may_be_replaced() {
    for_each_kind("port", |stack, kind| {
        let spec = format!(
            "type: NodePort, ports: [{{port: 80, nodePort: {}}}]",
            30_000 + u32::from(kind.as_bytes()[0] - b'a')
        );
        stack.only(kind, "app", &[&service("old", &spec)]).applies("", "app installed 1");
        let node = stack.source(kind, "app", &[&service("new", &spec)]);
        stack.nodes(&[&node]).run("apply").fails_with(&["needs the port", "{kind: Service, name: old}"]);
        stack.nodes(&[&format!("{node}, apply: {{replace: [{{kind: Service, name: old}}]}}")]);
        stack.run("apply --dry-run").succeeds();
        assert_eq!(
            stack.applies("", "app upgraded 2").changes(),
            ["deleted Service old", "created Service new"]
        );
        stack.is_left_alone();
        stack.run("rollback app --dry-run").succeeds();
        stack.run("rollback app").succeeds();
        assert_eq!(stack.names("Service"), "old");
    });
}

#[test]
fn a_dropped_object_gives_up_its_quota_where_it_may_be_replaced() {
    let stack = TestStack::new("quota-first");
    stack.chart("app", &[&service("old", "ports: [{port: 80}]")]).app("").applies("", "app installed 1");
    stack.put("{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {services: 1}}}");
    crate::support::eventually("the quota is counted", || {
        stack.get("ResourceQuota", "few")["status"]["used"]["services"] == "1"
    });
    stack.chart("app", &[&service("new", "ports: [{port: 80}]")]);
    stack.run("apply").fails_with(&["needs the quota", "{kind: Service, name: old}"]);
    stack.app("apply: {replace: [{kind: Service, name: old}]}").run("apply --dry-run").succeeds();
    stack.run("apply").succeeds();
    assert_eq!(stack.names("Service"), "new");
    stack.run("rollback app").succeeds();
    assert_eq!(stack.names("Service"), "old");
}

#[test]
fn a_crd_that_kubectl_applied_is_upgraded() {
    let stack = TestStack::new("crd-by-hand");
    let object = &serde_json::from_str(&crd("by-hand", &["v1"], &["a"])).unwrap();
    let apply = bowline_kube::Patch::Apply { object, manager: "kubectl", force: false, dry_run: false };
    let resource = stack.cluster().resource("CustomResourceDefinition");
    stack
        .cluster()
        .with_client(async |client| client.patch(&resource, None, "widgets.by-hand.test", apply).await)
        .unwrap();
    stack
        .chart("app", &[&config_map("a", "")])
        .file("app/crds/w.yaml", crd("by-hand", &["v1"], &["a"]))
        .app("");
    assert_eq!(stack.applies("", "app installed 1").changes().last().unwrap(), "created ConfigMap a");
    stack.file("app/crds/w.yaml", crd("by-hand", &["v1"], &["a", "b"])).applies("", "app upgraded 2");
    let definition = stack.get("CustomResourceDefinition", "widgets.by-hand.test");
    assert!(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["b"].is_object());
}

#[test]
fn an_unchanged_crd_needs_no_rights() {
    let stack = TestStack::new("crd-rights");
    stack.chart("app", &[&config_map("a", "")]).file("app/crds/w.yaml", crd("rights", &["v1"], &["a"]));
    stack.app("set: {v: 1}").applies("", "app installed 1");
    stack.put(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ci}, \
        subjects: [{kind: User, name: crd-rights}], roleRef: {kind: ClusterRole, name: cluster-admin}}",
    );
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = "crd-rights".into();
    stack.file("ci.yaml", config.to_string()).app("set: {v: 2}").applies("-k ci.yaml", "app upgraded 2");

    stack.file("app/crds/w.yaml", crd("rights", &["v1"], &["a", "b"]));
    stack.run("apply -k ci.yaml").fails_with(&["`apply.crds: create`"]);
    stack.app("set: {v: 3}, apply: {crds: create}").applies("-k ci.yaml", "app upgraded 3");
}

#[test]
fn a_workload_that_was_exported_leaves_the_count_of_rollouts_to_its_controller() {
    let stack = TestStack::new("exported-count");
    let web = deployment("", "", "").replacen(
        "name: web",
        "name: web, annotations: {deployment.kubernetes.io/revision: '1'}",
        1,
    );
    stack.only("files", "app", &[&web]).applies("", "app installed 1");
    stack.only("files", "app", &[&web.replace("app:1", "app:2")]).applies("", "app upgraded 2");
    stack.is_left_alone();
}

#[test]
fn a_map_of_a_custom_resource_may_be_emptied() {
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let mut definition: Value = serde_json::from_str(&crd("emptied", &["v1"], &[])).unwrap();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": {"type": "object", "properties": {"limits": texts}}});
    let owner = TestStack::new("emptied-crd");
    owner.only("files", "crd", &[&definition.to_string()]).applies("", "crd installed 1");
    for_each_kind("emptied", |stack, kind| {
        let full = json!({"limits": {"cpu": "1"}});
        let write = |spec: &Value| {
            let widget = json!({"apiVersion": "emptied.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec});
            stack.only(kind, "app", &[&format!("{widget:#}")])
        };
        let resource = stack.cluster().resource_in("emptied.test/v1", "Widget").unwrap();
        let live = || {
            let read = stack
                .cluster()
                .with_client(async |client| client.get(&resource, Some(&stack.name), "w").await);
            read.unwrap().unwrap()["spec"].take()
        };
        for emptied in [json!({"limits": {}}), json!({})] {
            write(&full).run("apply").succeeds();
            write(&emptied).run("apply --dry-run").succeeds();
            stack.run("apply").succeeds();
            assert_eq!(live(), emptied);
            stack.is_left_alone();
        }
        write(&full).run("apply").succeeds();
        stack.run("rollback app").succeeds();
        assert_eq!(live(), json!({}));
    });
}

#[test]
fn a_hot_fix_that_the_files_took_over_goes_when_they_drop_it() {
    for_each_kind("taken-over", |stack, kind| {
        let [debug, other] = ["DEBUG", "OTHER"].map(|name| json!({"name": name, "value": "x"}));
        let plain = deployment("", "", "");
        stack.only(kind, "app", &[&plain]).applies("", "app installed 1");
        stack.edit_as("kubectl-edit", "Deployment", "web", |web| {
            web["metadata"]["labels"]["tier"] = "a".into();
            web["spec"]["template"]["spec"]["containers"][0]["env"] = json!([debug, other]);
            web["spec"]["template"]["spec"]["containers"][0]["workingDir"] = "/a".into();
        });
        stack.edit_as("operator", "Deployment", "web", |web| web["spec"]["minReadySeconds"] = 1.into());
        let caught_up =
            deployment("minReadySeconds: 1,", "", "workingDir: /a, env: [{name: DEBUG, value: x}],")
                .replacen("name: web", "name: web, labels: {tier: a}", 1);
        stack.only(kind, "app", &[&caught_up]).applies("", "app upgraded 2");

        stack.only(kind, "app", &[&plain]).run("diff").succeeds().prints("DEBUG");
        stack.applies("", "app upgraded 3");
        let (web, container) = (stack.get("Deployment", "web"), stack.pod_spec()["containers"][0].take());
        assert_eq!([&web["metadata"]["labels"]["tier"], &container["workingDir"]], [&Value::Null; 2]);
        assert_eq!((&container["env"], &web["spec"]["minReadySeconds"]), (&json!([other]), &json!(1)));
        stack.is_left_alone();
    });
}

#[test]
fn a_setting_that_is_dropped_gives_way_to_the_default_of_an_install() {
    let database = |spec: &str| deployment(spec, "", "").replace("Deployment", "StatefulSet");
    let sleeping =
        |fields: &str| deployment("", "", &format!("lifecycle: {{preStop: {{sleep: {{{fields}}} }} }},"));
    for_each_kind("defaults", |stack, kind| {
        let before = [
            service("dual", "ipFamilyPolicy: PreferDualStack, ports: [{port: 80}]"),
            service("headless", "clusterIP: None"),
            database("updateStrategy: {rollingUpdate: {partition: 2}},"),
            sleeping("seconds: 1"),
        ];
        let after = [
            service("dual", "ports: [{port: 80}]"),
            service("headless", "clusterIP: None, selector: {app: web}"),
            database(""),
            sleeping(""),
        ];
        for objects in [before, after] {
            stack.only(kind, "app", &objects.each_ref().map(String::as_str)).run("apply").succeeds();
        }
        for name in ["dual", "headless"] {
            assert_eq!(stack.get("Service", name)["spec"]["ipFamilyPolicy"], "SingleStack");
        }
        assert_eq!(
            stack.get("StatefulSet", "web")["spec"]["updateStrategy"]["rollingUpdate"]["partition"],
            0
        );
        assert_eq!(stack.pod_spec()["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"], 0);
        stack.is_left_alone();
    });
}
