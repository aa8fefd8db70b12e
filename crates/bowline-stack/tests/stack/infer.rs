use bowline_core::event::Command;
use bowline_stack::{Changes, Footprint, Plan, Problems, Role, Selector};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{describe, edges, names, node, releases};

/// A node's name, its objects and the APIs that it tests for.
type Render<'a> = (&'a str, Vec<Value>, &'a [&'a str]);

fn infer_with(entries: &[&str], renders: &[Render<'_>], config_refs: bool) -> Result<Plan, Problems> {
    let plan = releases(entries).plan();
    let footprint = |(name, objects, probes): &Render<'_>| {
        let node = node(&plan, name);
        (node.id.clone(), Footprint::new(&node.namespace, objects, *probes))
    };
    plan.infer(&renders.iter().map(footprint).collect(), config_refs)
}

fn outcome(entries: &[&str], renders: &[Render<'_>]) -> String {
    let inferred = infer_with(entries, renders, true);
    inferred.as_ref().map(edges).unwrap_or_default() + &describe(inferred)
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

fn with(mut object: Value, path: &[&str], value: Value) -> Value {
    *path.iter().fold(&mut object, |object, &key| &mut object[key]) = value;
    object
}

fn annotated(object: Value, annotations: Value) -> Value {
    with(object, &["metadata", "annotations"], annotations)
}

fn deployment(pod: Value) -> Value {
    with(object("apps/v1", "Deployment", "app"), &["spec", "template", "spec"], pod)
}

fn crd(kind: &str) -> Value {
    let versions = json!([{"name": "v1", "served": true}, {"name": "v0", "served": false}]);
    let spec = json!({"group": "example.com", "names": {"kind": kind}, "versions": versions});
    with(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", kind), &["spec"], spec)
}

fn custom(kind: &str) -> Value {
    object("example.com/v1", kind, "one")
}

fn binding(account: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": account}]);
    with(object("rbac.authorization.k8s.io/v1", "RoleBinding", "b"), &["subjects"], subjects)
}

#[test]
fn each_rule_gives_an_edge_with_its_evidence() {
    let pod = json!({
        "serviceAccountName": "runner",
        "volumes": [
            {"persistentVolumeClaim": {"claimName": "data"}},
            {"projected": {"sources": [{"configMap": {"name": "ca"}}]}},
        ],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "env"}}]}],
        "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "token"}}}]}],
        "imagePullSecrets": [{"name": "pull"}],
    });
    let app = annotated(deployment(pod), json!({"torque.io/depends-on": "app, named,"}));
    let config = [("ConfigMap", "ca"), ("ConfigMap", "env"), ("Secret", "token"), ("Secret", "pull")];
    let entries = ["account", "app, needs: [crds]", "binding", "config", "crds", "disk", "named"];
    let renders: [Render<'_>; 6] = [
        ("app", vec![app, custom("widget")], &[]),
        ("account", vec![object("v1", "ServiceAccount", "runner")], &[]),
        ("binding", vec![binding("runner")], &[]),
        ("config", config.map(|(kind, name)| object("v1", kind, name)).into(), &[]),
        ("crds", vec![crd("Widget")], &[]),
        (
            "disk",
            vec![json!({"kind": "List", "items": [object("v1", "PersistentVolumeClaim", "data")]})],
            &[],
        ),
    ];
    assert_snapshot!(outcome(&entries, &renders), @r"
    app needs account: inferred (serviceAccount: sa/runner in ns/default)
    app needs binding: inferred (rbac: sa/runner in ns/default)
    app needs config: inferred (configMap: cm/ca in ns/default), inferred (configMap: cm/env in ns/default), inferred (secret: secret/pull in ns/default), inferred (secret: secret/token in ns/default)
    app needs crds: declared at stack.yaml:3:35, inferred (crd: widget.example.com)
    app needs disk: inferred (pvc: pvc/data in ns/default)
    app needs named: inferred (annotation:depends-on: Deployment default/app)
    ");

    let plan = infer_with(&entries, &renders, false).unwrap();
    let app = json!(node(&plan, "app"));
    assert_eq!(app["needs"], json!(["account", "binding", "crds", "disk", "named"]));
    assert_eq!(
        app["inferredNeeds"][3],
        json!({"name": "disk", "reasons": [{"type": "pvc", "evidence": "pvc/data in ns/default"}]})
    );
    assert_eq!(names(&plan, plan.order(Command::Apply)), "crds account binding disk config named app");
}

#[test]
fn a_node_waits_for_the_namespaces_of_its_objects_and_of_its_record() {
    let elsewhere = |object| with(object, &["metadata", "namespace"], json!("team"));
    let cluster_role = || object("rbac.authorization.k8s.io/v1", "ClusterRole", "r");
    let renders: [Render<'_>; 4] = [
        ("spaces", vec![object("v1", "Namespace", "team")], &[]),
        ("guest", vec![elsewhere(object("v1", "Service", "s"))], &[]),
        ("global", vec![elsewhere(cluster_role())], &[]),
        ("resident", vec![cluster_role()], &[]),
    ];
    assert_snapshot!(outcome(&["spaces", "guest", "global", "resident, namespace: team"], &renders), @r"
    guest needs spaces: inferred (namespace: ns/team)
    resident needs spaces: inferred (namespace: ns/team)
    ");
}

#[test]
fn what_is_shared_foreign_or_a_hook_makes_no_edge() {
    let hook = |object| annotated(object, json!({"helm.sh/hook": "pre-install"}));
    let renders: [Render<'_>; 5] = [
        ("a", vec![crd("Widget"), custom("Widget")], &["example.com/v1"]),
        ("b", vec![crd("Widget"), custom("Widget"), custom("Gadget")], &["example.com/v1/Widget"]),
        ("far", vec![custom("Widget")], &[]),
        ("hooks", vec![hook(custom("Widget")), hook(crd("Gadget"))], &["example.com/v0"]),
        ("odd", vec![object("other.io/v1", "Namespace", "default"), json!(null), json!({"kind": 1})], &[]),
    ];
    assert_eq!(outcome(&["a", "b", "far, cluster: {name: x}", "hooks", "odd", "unrendered"], &renders), "");
}

#[test]
fn a_kind_that_a_chart_tests_for_stays_a_soft_need_once_it_is_rendered() {
    let renders: [Render<'_>; 2] = [
        ("monitoring", vec![crd("Monitor"), crd("Rule")], &[]),
        ("certs", vec![custom("Monitor"), custom("Rule")], &["example.com/v1/Monitor"]),
    ];
    assert_snapshot!(outcome(&["certs", "monitoring"], &renders), @"certs needs monitoring: inferred (capability: example.com/v1/Monitor), inferred (capability: example.com/v1/Rule)");
    let alone = Selector { releases: vec!["certs".into()], ..Selector::default() };
    let plan = infer_with(&["certs", "monitoring"], &renders, false).unwrap();
    assert_eq!(plan.select(&alone, &Changes::default()).unwrap().nodes().len(), 1);

    let plan = infer_with(&["certs", "monitoring, needs: [certs]"], &renders, false).unwrap();
    assert_eq!(names(&plan, plan.order(Command::Apply)), "certs monitoring");
}

#[test]
fn no_inferred_cycle_keeps_a_stack_from_being_deleted() {
    let plan = releases(&["a, needs: [b]", "b", "c"]).plan();
    let named = annotated(custom("Widget"), json!({"torque.io/depends-on": "a"}));
    let footprints = [("a", crd("Widget")), ("b", named), ("c", custom("Widget"))]
        .map(|(name, object)| (node(&plan, name).id.clone(), Footprint::new("default", [&object], [""; 0])));
    let plan = plan.infer_for_delete(&footprints.into(), false);
    assert_eq!((names(&plan, plan.order(Command::Delete)).as_str(), plan.warnings().len()), ("c a b", 1));
}

#[test]
fn a_cycle_of_required_edges_names_their_rules() {
    let renders: [Render<'_>; 2] = [("a", vec![crd("Widget")], &[]), ("b", vec![custom("Widget")], &[])];
    assert_snapshot!(outcome(&["a, needs: [b]", "b"], &renders), @r"
    error: stack.yaml:2:33: the needs form a cycle: default/default/a -> default/default/b -> default/default/a
      note: `default/default/a` needs `default/default/b`: declared at stack.yaml:2:33
      note: `default/default/b` needs `default/default/a`: inferred (crd: Widget.example.com)
      hint: remove one of these needs, move the shared object to a node of its own, or declare the order yourself and pass --infer-deps=false
    ");
}

#[test]
fn an_edge_that_may_give_way_does_so_in_the_order_of_ids() {
    let renders: [Render<'_>; 2] =
        [("a", vec![crd("A")], &["example.com/v1/B"]), ("b", vec![crd("B")], &["example.com/v1/A"])];
    assert_snapshot!(outcome(&["b", "a"], &renders), @r"
    a needs b: inferred (capability: example.com/v1/B)
    warning: stack.yaml:2:22: `default/default/b` uses example.com/v1/A from `default/default/a`, but does not wait for it, since that would close a cycle
      note: its chart tests for that API, so it may render differently on the next run
    ");
}

#[test]
fn a_test_for_an_api_gives_way_to_references_and_to_waves() {
    let pull = deployment(json!({"imagePullSecrets": [{"name": "pull"}]}));
    let renders: [Render<'_>; 3] = [
        ("a", vec![object("v1", "Secret", "pull")], &["example.com/v1"]),
        ("b", vec![crd("B"), pull], &[]),
        ("late", vec![crd("C")], &[]),
    ];
    let plan = infer_with(&["a", "b", "late, wave: 1"], &renders, true).unwrap();
    assert_eq!(edges(&plan), "b needs a: inferred (secret: secret/pull in ns/default)\n");
    assert_eq!((node(&plan, "late").effective_wave, plan.warnings().len()), (1, 2));
}

#[test]
fn a_node_may_bind_the_account_of_a_node_that_it_needs() {
    let app = vec![object("v1", "ServiceAccount", "app"), deployment(json!({"serviceAccountName": "app"}))];
    let renders: [Render<'_>; 2] = [("app", app, &[]), ("grants", vec![binding("app")], &[])];
    assert_snapshot!(outcome(&["app", "grants, needs: [app]"], &renders), @r"
    grants needs app: declared at stack.yaml:3:38
    warning: stack.yaml:2:22: `default/default/app` uses sa/app in ns/default from `default/default/grants`, but does not wait for it, since that would close a cycle
    ");
}

#[test]
fn a_node_that_only_tests_for_an_api_can_be_selected_alone() {
    let renders: [Render<'_>; 3] = [
        ("crds", vec![crd("Widget")], &[]),
        ("tests", Vec::new(), &["example.com/v1"]),
        ("uses", vec![custom("Widget")], &[]),
    ];
    let plan = infer_with(&["crds", "tests", "uses"], &renders, false).unwrap();
    let alone = |name: &str| {
        let selector = Selector { releases: vec![name.to_owned()], ..Selector::default() };
        describe(plan.select(&selector, &Changes::default()))
    };
    assert_eq!(alone("tests"), "");
    assert_snapshot!(alone("uses"), @r"
    error: `default/default/uses` needs `default/default/crds`, which is not selected
      note: the need is inferred (crd: Widget.example.com)
      hint: pass --include-deps to select it too, or pass --allow-missing-deps to go on without it
    ");
}

#[test]
fn roles_and_primary_kinds() {
    let webhook = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "w");
    let core = |kind| object("v1", kind, "x");
    for (objects, role, primary_kind) in [
        (vec![], Role::Workload, None),
        (vec![core("Secret"), core("Service"), custom("Widget")], Role::Workload, Some("Service")),
        (
            vec![core("Pod"), object("apps/v1", "StatefulSet", "x"), deployment(json!({}))],
            Role::Workload,
            Some("StatefulSet"),
        ),
        (vec![webhook.clone(), core("ConfigMap")], Role::Webhook, None),
        (vec![webhook, core("ServiceAccount")], Role::Rbac, None),
        (vec![binding("x"), crd("Widget")], Role::Crd, None),
        (vec![crd("Widget"), core("Namespace")], Role::Namespace, None),
    ] {
        let plan = infer_with(&["a"], &[("a", objects, &[])], false).unwrap();
        assert_eq!(
            (plan.nodes()[0].role, plan.nodes()[0].primary_kind.as_deref()),
            (Some(role), primary_kind)
        );
    }
}

#[test]
fn annotations_fill_what_the_files_leave_open() {
    let settings = |wave: &str, group: &str| {
        let annotations = json!({"torque.io/wave": wave, "torque.io/critical": "True", "torque.io/parallelismGroup": group});
        annotated(object("v1", "Service", "s"), annotations)
    };
    let typo = annotated(object("v1", "Service", "s"), json!({"torque.io/depends-on": "opne"}));
    let renders: [Render<'_>; 2] = [
        ("open", vec![settings("soon", ""), settings("2", "first"), settings("3", "second")], &[]),
        ("set", vec![settings("2", "first"), typo], &[]),
    ];
    let plan = infer_with(&["open", "set, wave: 9, parallelismGroup: file"], &renders, false).unwrap();
    let fields: Vec<_> = plan
        .nodes()
        .iter()
        .map(|node| (node.effective_wave, node.critical, node.parallelism_group.as_deref()))
        .collect();
    assert_eq!(fields, [(2, true, Some("first")), (9, true, Some("file"))]);
    assert_snapshot!(describe(Ok(plan)), @r"
    warning: stack.yaml:2:22: the annotation `torque.io/wave` on Service default/s is `soon`, which is not a whole number
    warning: stack.yaml:3:22: `set` needs `opne`, which is not in the stack
      note: the annotation `torque.io/depends-on` on Service default/s says so
      hint: did you mean `open`?
    ");
}
