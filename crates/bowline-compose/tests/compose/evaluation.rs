//! What an evaluation tells its driver to do.

use std::sync::Arc;

use bowline_compose::{Evaluation, External, FieldPath, Instance, Lookup, Readiness, Resolution};
use serde_json::{Value, json};

use crate::support::{Run, assert_all_say, graph, instance, texts};

const WEB: &str = "
- id: service
  readyWhen: ['${service.spec.clusterIP != \"\"}']
  template: {apiVersion: v1, kind: Service, metadata: {name: '${schema.metadata.name}'}}
- id: config
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: config}
    data:
      url: http://${service.spec.clusterIP}/${service.metadata.labels.path}
";

#[test]
fn a_resource_waits_for_readiness_and_then_for_data() {
    let mut run = Run::new(&graph("", WEB), json!({}));
    assert_eq!(run.obstacle("config"), "pending: app.yaml:18:16: `config` waits for `service` to be ready");
    let service = &run.render("service")[0];
    assert_eq!(service.reference.to_string(), "Service prod/shop");
    assert_eq!(service.object["metadata"], json!({"name": "shop", "namespace": "prod"}));

    let mut live = json!({"metadata": {"labels": {}}, "spec": {"clusterIP": "10.0.0.1"}});
    run.observe("service", live.clone(), false);
    assert!(run.obstacle("config").ends_with("to be ready"));
    run.observe("service", live.clone(), true);
    assert_eq!(
        run.obstacle("config"),
        "pending: app.yaml:18:75: `config` waits for `service.metadata.labels.path` to be set, in `${service.metadata.labels.path}`",
    );
    assert!(matches!(run.resolve("config"), Ok(Resolution::Pending(pending)) if pending.resources == [0]));
    live["metadata"]["labels"]["path"] = json!("${not.scanned}");
    run.observe("service", live, true);
    assert_eq!(run.apply("config")[0]["data"]["url"], "http://10.0.0.1/${not.scanned}");
}

#[test]
fn ready_when_names_what_it_waits_for() {
    let graph = graph("", WEB);
    let verdict = |resource, live: Value| match graph.ready_when(resource, &live).unwrap() {
        Some(Readiness::Pending(pending)) => pending.to_string(),
        other => format!("{other:?}"),
    };
    assert_all_say([
        (verdict(0, json!({"spec": {}})), "`service` waits for `service.spec.clusterIP` to be set"),
        (
            verdict(0, json!({"spec": {"clusterIP": ""}})),
            r#"waits for `${service.spec.clusterIP != ""}` to be true"#,
        ),
        (verdict(0, json!({"spec": {"clusterIP": "None"}})), "Some(Ready)"),
        (verdict(1, json!({})), "None"),
    ]);
}

#[test]
fn a_value_that_the_spec_lacks_is_an_error_at_once() {
    let resources =
        "- {id: a, template: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.spec.name}'}}}";
    let graph = graph("spec: {name: string}", resources);
    let obstacle = |spec| Run::new(&graph, spec).obstacle("a");
    assert_all_say([
        (
            obstacle(json!({})),
            "error: app.yaml:10:88: `a` needs `schema.spec.name`, which the instance does not set",
        ),
        (obstacle(json!({"name": ""})), "`metadata.name` of `a` is empty"),
        (obstacle(json!({"name": "../b"})), "`metadata.name` of `a` has characters that it may not have"),
    ]);
}

#[test]
fn skipping_passes_to_every_dependent() {
    let graph = graph(
        "spec: {enabled: boolean}",
        r#"
        - id: a
          includeWhen: ['${schema.spec.?enabled}']
          template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {next: "no"}}
        - id: b
          template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${a.?data.name.orValue("b")}'}}
        - id: c
          template: {apiVersion: v1, kind: Secret, metadata: {name: '${true ? "c" : b.kind}'}}
        - id: d
          includeWhen: ['${a.data.next == "yes"}']
          template: {apiVersion: v1, kind: ConfigMap, metadata: {name: d}}
        "#,
    );
    let mut off = Run::new(&graph, json!({}));
    assert_eq!(
        ["a", "b", "c", "d"].map(|id| off.obstacle(id)),
        [
            r#"Skipped(Excluded { expression: "${schema.spec.?enabled}" })"#,
            r#"Skipped(Needs { id: "a" })"#,
            r#"Skipped(Needs { id: "b" })"#,
            r#"Skipped(Needs { id: "a" })"#,
        ]
    );
    let mut on = Run::new(&graph, json!({"enabled": true}));
    assert!(on.obstacle("d").ends_with("waits for `a` to be ready"));
    on.apply("a");
    assert!(on.obstacle("d").starts_with("Skipped(Excluded"));
    on.observe("a", json!({"data": {"next": "yes"}}), true);
    assert_eq!(on.apply("d").len(), 1);
}

const GRID: &str = r#"
- id: cells
  forEach: [{zone: '${schema.spec.zones}'}, {size: '${lists.range(schema.spec.sizes)}'}]
  readyWhen: ['${each.data.ready == "yes"}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${zone}-${string(size)}'}}
- id: index
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: '${schema.spec.index}'}
    data: {all: '${cells.map(cell, cell.metadata.name).join(",")}'}
"#;

#[test]
fn for_each_expands_to_a_product() {
    let graph = graph("spec: {zones: '[]string', sizes: integer, index: string | default=index}", GRID);
    let mut run = Run::new(&graph, json!({"zones": ["b", "a"], "sizes": 2}));
    assert_eq!(run.apply("cells").len(), 4);
    assert_eq!(run.apply("index")[0]["data"]["all"], "b-0,b-1,a-0,a-1");
    assert_eq!(run.apply("cells").len(), 4, "a resource does not collide with itself");
    assert!(matches!(graph.ready_when(0, &json!({"data": {"ready": "yes"}})), Ok(Some(Readiness::Ready))));

    let mut empty = Run::new(&graph, json!({"zones": []}));
    assert!(empty.apply("cells").is_empty());
    assert_eq!(empty.apply("index")[0]["data"]["all"], "");

    let mut colliding = Run::new(&graph, json!({"zones": ["a"], "sizes": 1, "index": "a-0"}));
    colliding.apply("cells");
    let obstacle = |spec| Run::new(&graph, spec).obstacle("cells");
    assert_eq!(Run::new(&graph, json!({"zones": ["a", "b"], "sizes": 500})).render("cells").len(), 1000);
    assert_all_say([
        (colliding.obstacle("index"), "`cells` and `index` both render ConfigMap prod/a-0"),
        (
            obstacle(json!({"zones": ["a", "a"], "sizes": 1})),
            "`cells` renders ConfigMap prod/a-0 more than once",
        ),
        (obstacle(json!({"zones": ["a", "b"], "sizes": 501})), "the limit of 1000 objects from one forEach"),
    ]);
}

#[test]
fn omit_removes_its_entry_and_an_empty_optional_is_null() {
    let graph = graph(
        "spec: {extra: string}",
        r#"
        - id: pod
          template:
            apiVersion: v1
            kind: Pod
            metadata: {name: a, namespace: '${schema.spec.?extra.orValue(omit())}'}
            spec:
              hostname: '${has(schema.spec.extra) ? schema.spec.extra : omit()}'
              subdomain: ${schema.spec.?extra}
              containers:
                - args: [first, '${has(schema.spec.extra) ? schema.spec.extra : omit()}', '${schema.metadata.uid}']
        "#,
    );
    let pod = |spec| Run::new(&graph, spec).apply("pod").remove(0);
    let (without, with) = (pod(json!({})), pod(json!({"extra": "x"})));
    assert_eq!(without["spec"], json!({"subdomain": null, "containers": [{"args": ["first", "u-1"]}]}));
    assert_eq!(
        with["spec"],
        json!({"hostname": "x", "subdomain": "x", "containers": [{"args": ["first", "x", "u-1"]}]})
    );
    assert_eq!([&without["metadata"]["namespace"], &with["metadata"]["namespace"]], ["prod", "x"]);
}

#[test]
fn external_references_become_lookups() {
    let graph = graph(
        "spec: {app: string}",
        r#"
        - {id: named, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.spec.app}'}}}
        - {id: node, externalRef: {apiVersion: v1, kind: Node, metadata: {name: one}}}
        - id: pods
          externalRef:
            apiVersion: v1
            kind: Pod
            metadata:
              selector:
                matchLabels: {example.com/app: '${schema.spec.app}'}
                matchExpressions:
                  - {key: tier, operator: NotIn, values: [a, '${schema.spec.app}']}
                  - {key: old, operator: DoesNotExist}
        - {id: count, template: {apiVersion: v1, kind: Secret, metadata: {name: 'n${string(size(pods))}'}}}
        "#,
    );
    let mut run = Run::new(&graph, json!({"app": "web"}));
    let mut lookup = |id| match run.resolve(id) {
        Ok(Resolution::Read(External { namespace, lookup, .. })) => (namespace, lookup),
        other => panic!("{other:?}"),
    };
    assert_eq!(lookup("named"), (Some("prod".into()), Lookup::Name("web".into())));
    assert_eq!(lookup("node"), (None, Lookup::Name("one".into())));
    assert_eq!(
        lookup("pods"),
        (None, Lookup::Selector("example.com/app=web,tier notin (a,web),!old".into()))
    );
    run.0.observe(2, Vec::new(), true);
    assert_eq!(run.apply("count")[0]["metadata"]["name"], "n0");
    let widened = Run::new(&graph, json!({"app": "web,x!=y"})).obstacle("pods");
    assert!(
        widened.contains("the selector of `pods` is not valid") && !widened.contains("x!=y"),
        "{widened}"
    );
}

#[test]
fn a_cluster_scoped_instance_gives_no_namespace() {
    let graph = graph(
        "scope: Cluster\nspec: {target: string}",
        "- {id: space, template: {apiVersion: v1, kind: Namespace, metadata: {name: '${schema.metadata.name}'}}}
- {id: inside, template: {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: '${schema.spec.target}'}}}",
    );
    let mut run = Run::new(&graph, json!({"target": "shop"}));
    assert_eq!(run.apply("space")[0]["metadata"], json!({"name": "shop"}));
    assert_eq!(run.render("inside")[0].reference.to_string(), "Secret shop/a");
    assert!(
        Run::new(&graph, json!({"target": ""}))
            .obstacle("inside")
            .ends_with("`metadata.namespace` of `inside` is empty")
    );
}

#[test]
fn secrecy_follows_a_value_through_other_resources() {
    let graph = graph(
        "
        spec: {token: string, user: string}
        status:
          copied: ${copy.data.password}
          plain: ${copy.data.name}
          nested: ${child.status.key}
        ",
        r#"
        - {id: credentials, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: db}}}
        - id: copy
          template:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: copy}
            data:
              password: ${string(credentials.data.password)}
              name: ${credentials.metadata.name}
              token: Bearer ${schema.spec.token}
              user: ${schema.spec.user}
        - {id: child, template: {apiVersion: a.io/v1, kind: A, metadata: {name: c}}}
        - id: many
          forEach: [{key: '${[copy.data.token]}'}]
          template: {apiVersion: a.io/v1, kind: A, metadata: {name: '${key.substring(7)}'}, spec: {list: ['${omit()}', '${key}']}}
        "#,
    );
    let secret = vec![FieldPath::from_keys(["token"])];
    let instance = Instance { secret, ..instance(&graph, json!({"token": "t", "user": "u"})) };
    let mut run = Run(Evaluation::new(Arc::clone(&graph), &instance));
    run.observe(
        "credentials",
        json!({"metadata": {"name": "db"}, "data": {"password": "aHVudGVyMg=="}}),
        true,
    );
    assert_eq!(texts(&run.render("copy")[0].secret), ["data.password", "data.token"]);
    assert_eq!(run.apply("copy")[0]["data"]["password"], "hunter2");
    let member = run.render("many").remove(0);
    assert_eq!(texts(&member.secret), ["metadata.name", "spec.list[0]"]);
    assert_eq!(texts(Instance::nested(&member).secret), ["list[0]"]);
    run.observe("child", json!({"status": {"key": "k"}}), true);
    assert_eq!(texts(run.0.status(&Value::Null, "").secret), ["copied"]);
    run.0.mark_secret(run.position("child"), [FieldPath::from_keys(["status", "key"])]);
    assert_eq!(texts(run.0.status(&Value::Null, "").secret), ["copied", "nested"]);
}
