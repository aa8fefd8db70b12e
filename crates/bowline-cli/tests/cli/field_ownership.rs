//! Drift and dry runs where it matters who owns a field.

use bowline_kube::Patch;
use serde_json::{Value, json};

use crate::support::definitions::{resource, settings};
use crate::support::documents::WEB;
use crate::support::{Helm, Proxy, TestCluster, TestStack, Verdict};

const POLICY: &str = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: inside},
  spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: 80}]}]}}";
const NODES: [(&str, &str, &str); 3] = [
    ("chart", "chart: ./app", "helm"),
    ("files", "path: app/templates", "bowline"),
    ("graph", "definition: App.yaml", "bowline"),
];

/// Installs one object as the node `app`.
fn install(name: &str, node: &str, object: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.definition("App", "spec: {unused: string}", &[&resource("only", object)]);
    stack.chart("app", &[object]).nodes(&[&format!("name: app, {node}")]).applies("", "app installed 1");
    stack
}

#[derive(Clone, Copy, Debug)]
enum Write {
    Apply,
    Update,
}

fn edit_as(
    stack: &TestStack,
    manager: &str,
    write: Write,
    (kind, name): (&str, &str),
    edit: impl Fn(&mut Value),
) {
    let resource = stack.cluster().resource(kind);
    let mut object = stack.get(kind, name);
    edit(&mut object);
    object["metadata"].as_object_mut().unwrap().retain(|key, _| key != "managedFields");
    let apply = Patch::Apply { object: &object, manager, force: true, dry_run: false };
    let written = stack.cluster().with_client(async |client| match write {
        Write::Apply => client.patch(&resource, Some(&stack.name), name, apply).await,
        Write::Update => client.replace(&resource, &object, manager).await,
    });
    written.unwrap();
}

#[test]
fn a_field_added_inside_an_atomic_list_is_drift() {
    let widen = |policy: &mut Value| policy["spec"]["ingress"][0]["from"][0]["namespaceSelector"] = json!({});
    let drift =
        ["app repair", "!change NetworkPolicy inside", "!spec.ingress[0].from[0].namespaceSelector {} null"];
    for (kind, node, manager) in NODES {
        let stack = install(&format!("atomic-{kind}"), node, POLICY);
        stack.differs_by("", &[]);
        let proxy = Proxy::start(&stack, |_| Verdict::Forward);
        stack.applies("-k proxy.yaml", "app unchanged 1");
        assert!(proxy.seen().iter().all(|request| request.method == "GET" || request.is_for_lock()));

        edit_as(&stack, "kubectl-edit", Write::Update, ("NetworkPolicy", "inside"), widen);
        stack.differs_by("", &drift);
        stack.run("apply").fails_with(&["conflict", ".spec.ingress", "kubectl-edit"]);
        stack.applies("--force-conflicts", "app repaired 1");
        stack.differs_by("", &[]);

        edit_as(&stack, manager, Write::Apply, ("NetworkPolicy", "inside"), widen);
        stack.differs_by("", &drift);
        stack.applies("", "app repaired 1");
        assert!(
            stack.get("NetworkPolicy", "inside")["spec"]["ingress"][0]["from"][0]["namespaceSelector"]
                .is_null()
        );
    }
}

#[test]
fn what_admission_may_have_added_to_the_nodes_own_write_is_no_drift() {
    let stack = TestStack::on(TestCluster::start(), "atomic-admission");
    stack.chart("app", &[POLICY]).app("").applies("", "app installed 1");
    // The webhook is never called. An apply under the node's manager leaves what its change would have left.
    stack.put(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: ports},
          webhooks: [{name: ports.example.test, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {service: {namespace: atomic-admission, name: none}},
            matchConditions: [{name: never, expression: 'false'}],
            rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [networkpolicies]}]}]}",
    );
    let end_at = |port: u16| {
        move |policy: &mut Value| policy["spec"]["ingress"][0]["ports"][0]["endPort"] = port.into()
    };
    edit_as(&stack, "helm", Write::Apply, ("NetworkPolicy", "inside"), end_at(90));
    stack.differs_by("", &[]);
    stack.is_left_alone();
    edit_as(&stack, "kubectl-edit", Write::Update, ("NetworkPolicy", "inside"), end_at(99));
    stack.differs_by(
        "",
        &["app repair", "!change NetworkPolicy inside", "!spec.ingress[0].ports[0].endPort 99 null"],
    );
}

#[test]
fn an_ignore_rule_leaves_an_addition_alone() {
    let stack = install("atomic-ignored", "chart: ./app", POLICY);
    stack.app("diff: {ignore: [{path: spec.ingress}]}");
    edit_as(&stack, "operator", Write::Update, ("NetworkPolicy", "inside"), |policy| {
        policy["spec"]["ingress"][0]["ports"][0]["endPort"] = 90.into();
    });
    stack.differs_by("", &[]);
    stack.is_left_alone();
}

#[test]
fn the_defaults_of_a_custom_resource_and_aggregated_rules_are_no_drift() {
    let stack = TestStack::new("atomic-defaults");
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: routes.atomic.test},
      spec: {group: atomic.test, scope: Namespaced, names: {kind: AtomicRoute, plural: routes},
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {rules:
        {type: array, items: {type: object, properties: {to: {type: string}, weight: {type: integer, default: 1}}}}}}}}]}}";
    let route = "{apiVersion: atomic.test/v1, kind: AtomicRoute, metadata: {name: web}, rules: [{to: web}]}";
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: atomic-defaults},
      aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]},
      rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}";
    stack.chart("app", &[crd, route, role]).app("").applies("", "app installed 1");
    let rules = stack.get("ClusterRole", "system:aggregate-to-view")["rules"].clone();
    edit_as(&stack, "aggregator", Write::Update, ("ClusterRole", "atomic-defaults"), |role| {
        role["rules"] = rules.clone()
    });
    stack.differs_by("", &[]);
    stack.is_left_alone();

    edit_as(&stack, "kubectl-edit", Write::Update, ("AtomicRoute", "web"), |route| {
        route["rules"][0]["weight"] = 0.into()
    });
    stack.run(&format!("diff {}", stack.reader())).prints("rules[0].weight");
    stack.applies("--force-conflicts", "app repaired 1");
    assert_eq!(stack.get("AtomicRoute", "web")["rules"][0]["weight"], 1);
}

#[test]
fn a_reader_sees_an_edit_under_the_nodes_own_manager() {
    let quota = "{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Pod, max: {cpu: 1000m}}]}}";
    for (kind, node, manager) in NODES {
        let stack = install(&format!("own-manager-{kind}"), node, &settings("settings", "colour: red"));
        for write in [Write::Apply, Write::Update] {
            edit_as(&stack, manager, write, ("ConfigMap", "settings"), |it| {
                it["data"]["colour"] = "blue".into()
            });
            stack.differs_by(
                "",
                &["app repair", "!change ConfigMap settings", r#"!data.colour "blue" "red""#],
            );
            stack.applies("", "app repaired 1");
        }
    }
    install("own-manager-spelling", "chart: ./app", quota).differs_by("", &[]);
}

#[test]
fn a_dry_run_is_refused_where_the_move_to_server_side_apply_is() {
    let stack = TestStack::new("same-write");
    let misplaced = WEB.replace("image: web", "image: web, bogus: 1");
    stack
        .chart("app", &[&misplaced])
        .helm(Helm::V4, "install app ./app --create-namespace --server-side=false")
        .succeeds();
    stack.chart("app", &[&misplaced.replace("image: web", "image: newer, unheard: 1")]).app("");
    for command in ["diff --dry-run", "apply --dry-run --force-conflicts", "apply"] {
        stack.run(command).fails_with(&["unheard", "`apply.serverSide: false`"]);
    }
    stack.app("apply: {serverSide: false}").run("diff --dry-run").succeeds();
    stack.run("apply").succeeds();
}

#[test]
fn a_dry_run_finds_the_conflicts_of_an_adoption() {
    let stack = TestStack::new("adoption-conflict");
    stack.put(&settings("settings", "colour: theirs"));
    stack.chart("app", &[&settings("settings", "colour: ours")]).app("apply: {takeOwnership: true}");
    for command in ["diff --dry-run", "apply"] {
        stack.run(command).fails_with(&[".data.colour", "someone-else"]);
    }
    stack.run("apply --dry-run --force-conflicts").succeeds();
    stack.applies("--force-conflicts", "app installed 1");
}

#[test]
fn a_new_field_manager_takes_the_fields_over() {
    let stack = install(
        "new-manager",
        "path: app/templates, fieldManager: first",
        &settings("settings", "a: old, b: x"),
    );
    stack.patch("ConfigMap", "settings", json!({"data": {"theirs": "kept"}}));
    stack.edit("stack.yaml", "first", "second");
    for rights in ["", stack.reader()] {
        let differences = stack.run_json(&format!("diff {rights}")).differences();
        assert!(
            differences[2].ends_with(r#"metadata.managedFields.manager "first" "second""#),
            "{differences:?}"
        );
    }
    stack.applies("", "app repaired 1");
    stack.is_left_alone();

    stack.edit("stack.yaml", "second", "third").chart("app", &[&settings("settings", "a: new")]);
    stack.run("diff --dry-run").succeeds().prints("data.b");
    stack.applies("", "app upgraded 2");
    assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"a": "new", "theirs": "kept"}));
}

#[test]
fn fields_that_were_written_under_another_name_come_with_any_kind_of_node() {
    for (kind, node, manager) in NODES {
        let stack = install(&format!("other-name-{kind}"), node, &settings("settings", "a: old, b: x"));
        let mut entries = stack.get("ConfigMap", "settings")["metadata"]["managedFields"].clone();
        assert_eq!(entries[0]["manager"], manager);
        entries[0]["manager"] = "terraform-provider-helm".into();
        stack.patch("ConfigMap", "settings", json!({"metadata": {"managedFields": entries}}));
        let changed = settings("settings", "a: new");
        stack
            .definition("App", "spec: {unused: string}", &[&resource("only", &changed)])
            .chart("app", &[&changed]);
        stack.applies("", "app upgraded 2");
        assert_eq!(stack.get("ConfigMap", "settings")["data"], json!({"a": "new"}));
    }
}
