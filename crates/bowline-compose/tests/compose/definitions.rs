//! What is refused in a definition, and how it is put.

use bowline_compose::{Definition, Graph};
use bowline_core::Limits;

use crate::support::{assert_all_say, check, graph, listed, parse, refusal, rgd};

const SPEC: &str = "spec: {name: string, count: integer, names: '[]string'}";

/// A ConfigMap `a`, with further keys of the resource and of its template.
fn config_map(resource: &str, template: &str) -> String {
    let template = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, {template}}}");
    refusal(&rgd(SPEC, &format!("- {{id: a, template: {template}, {resource}}}")))
}

fn resource(text: &str) -> String {
    refusal(&rgd(SPEC, &format!("- {text}")))
}

fn template(text: &str) -> String {
    resource(&format!("{{id: a, template: {text}}}"))
}

fn status(text: &str) -> String {
    let service = "- {id: web, template: {apiVersion: v1, kind: Service, metadata: {name: a}}}";
    refusal(&rgd(&format!("{SPEC}\nstatus: {text}"), service))
}

#[test]
fn every_error_is_listed_at_its_place_in_the_order_of_the_file() {
    let text = rgd(
        "spec: {replicas: integer}",
        r#"
        - id: web
          template:
            apiVersion: apps/v1
            kind: Deployment
            metadata:
              name: "a \"${schema.spec.nme}\""
              annotations:
                script: |
                  echo $HOME
                  echo ${schema.spec.replicas}
            spec:
              replcas: 1
              paused: "no"
        "#,
    );
    let expected = "\
app.yaml:15:36: `schema.spec` has no field `nme`
app.yaml:19:34: only a string can be part of a longer text, and this is int [convert it with `string(...)`]
app.yaml:21:11: `web.spec` has no field `replcas` [did you mean `replicas`?]
app.yaml:22:19: `paused` must be a boolean, but is a string";
    assert_eq!(refusal(&text), expected);
    let windows: Vec<u8> =
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let definition = Definition::parse_all("app.yaml", &windows, &Limits::default()).unwrap().remove(0);
    let errors = bowline_compose::compile(&definition, &bowline_compose::BuiltinSchemas).unwrap_err();
    assert_eq!(listed(&errors), expected);
    assert_eq!(errors[2].location.as_ref().unwrap().excerpt.as_deref(), Some("          replcas: 1"));
}

#[test]
fn a_file_may_hold_other_documents() {
    let instance = "apiVersion: kro.run/v1\nkind: App\n---\n";
    let graph = check(&format!("{instance}{}", rgd("", ""))).unwrap();
    let warning = "app.yaml:1:1: this document is not a ResourceGraphDefinition, and is not used";
    assert_eq!(listed(graph.warnings()), warning);
    let two = format!("{0}---\n{0}", rgd("", ""));
    assert_eq!(Definition::parse_all("app.yaml", two.as_bytes(), &Limits::default()).unwrap().len(), 2);
    assert_all_say([
        (refusal(&format!("{instance}{}", rgd("scop: Cluster", ""))), "app.yaml:11:5: unknown key `scop`"),
        (refusal(instance), "app.yaml: the file holds no ResourceGraphDefinition"),
        (refusal("a: ["), "app.yaml:"),
    ]);
}

#[test]
fn the_header_follows_kros_rules() {
    let changed = |from, to| refusal(&rgd("", "").replace(from, to));
    let with = |schema| refusal(&rgd(schema, ""));
    assert_all_say([
        (changed("kro.run/v1alpha1", "kro.run/v1"), "`apiVersion` cannot be `kro.run/v1`"),
        (changed("{name: app}", "{}"), "3:1: `name` is missing"),
        (changed("apiVersion: v1", "apiVersion: a.io/v1"), "the group goes in `group`"),
        (changed("kind: App", "kind: app"), "7:11: `app` is not a valid kind"),
        (changed("resources:", "resource:"), "unknown key `resource` [did you mean `resources`?]"),
        (changed("resources:", "resources: {}"), "`resources` must be a list, but is a map"),
        (with("group: apps"), "`apps` is not a valid API group"),
        (with("scope: cluster"), "[did you mean `Cluster`?]"),
        (with("shortNames: [a, a]"), "the name `a` is used twice"),
        (with("categories: [1a]"), "`1a` is not a valid short name or category"),
        (with("metadata: {labels: {a: 1}}"), "must be a string, but is an integer [put it in quotes]"),
        (with("additionalPrinterColumns: [{name: a, type: string}]"), "`jsonPath` is missing"),
    ]);
}

#[test]
fn resources_follow_kros_rules() {
    let external = |metadata| {
        resource(&format!("{{id: a, externalRef: {{apiVersion: v1, kind: Secret, metadata: {metadata}}}}}"))
    };
    let eleven: Vec<String> = (0..11).map(|it| format!("{{i{it}: '${{[1]}}'}}")).collect();
    assert_all_say([
        (resource("{id: my-app}"), "`my-app` is not a valid id"),
        (resource("{id: spec}"), "`spec` is a reserved word"),
        (resource("{id: a}\n- {id: a}"), "11:12: the name `a` is used twice"),
        (resource("{id: a}"), "exactly one of `template` and `externalRef`"),
        (
            template("{apiVersion: v1, kind: '${schema.kind}', metadata: {name: a}}"),
            "`kind` cannot hold an expression",
        ),
        (template("{apiVersion: v1, kind: Secret}"), "`metadata` is missing"),
        (
            template("{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {kro.run/a: b}}}"),
            "kro reserves",
        ),
        (
            template("{apiVersion: v1, kind: Secret, metadata: {name: '${omit()}'}}"),
            "used in `metadata.name`",
        ),
        (
            template("{apiVersion: v1, kind: Namespace, metadata: {name: a, namespace: b}}"),
            "is cluster-scoped",
        ),
        (
            template("{apiVersion: a.io/v1, kind: A, metadata: {name: a, lables: {}}}"),
            "did you mean `labels`?",
        ),
        (
            template(
                "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: '${schema.kind}'}}",
            ),
            "only `metadata` can hold expressions",
        ),
        (external("{}"), "exactly one of `name` and `selector`"),
        (external("{name: '${schema.spec.count}'}"), "expected string, found int"),
        (external("{selector: {matchExpressions: [{key: a, operator: in}]}}"), "did you mean `In`?"),
        (
            resource(
                "{id: a, forEach: [{x: '${[1]}'}], externalRef: {apiVersion: v1, kind: Secret, metadata: {name: a}}}",
            ),
            "`forEach` cannot be used with `externalRef`",
        ),
        (config_map("readywhen: []", ""), "did you mean `readyWhen`?"),
        (config_map("readyWhen: ['${true} ']", ""), "`readyWhen[0]` must be one `${...}` expression"),
        (config_map("readyWhen: ['${true}${true}']", ""), "must be one `${...}` expression"),
        (
            config_map("readyWhen: ['${schema.spec.count > 0}']", ""),
            "sees only `a`, so it cannot use `schema`",
        ),
        (config_map("includeWhen: ['${schema.spec.name}']", ""), "must give a bool, but gives string"),
        (config_map("includeWhen: ['${omit()}']", ""), "`omit()` cannot be used outside a `template`"),
        (config_map("forEach: [{x: '${[1]}', z: '${[1]}'}]", ""), "exactly one key"),
        (config_map("forEach: [{a: '${[1]}'}]", ""), "the name `a` is used twice"),
        (config_map("forEach: [{x: '${[1]}'}]", ""), "the iterator `x` is not used in `metadata.name`"),
        (config_map(&format!("forEach: [{}]", eleven.join(", ")), ""), "more than 10 entries"),
        (config_map("", "data: {a: 1}"), "`a` must be a string, but is an integer [put it in quotes]"),
        (config_map("", "data: [a]"), "`data` must be a map, but is a list"),
        (config_map("", "immutable: '${true} '"), "no space or line break"),
        (config_map("", "data: {a: '${schema.spec.count}'}"), "[convert it with `string(...)`]"),
        (config_map("", "data: {a: '${shema.kind}'}"), "did you mean `schema`?"),
        (config_map("", "data: {a: '${schema.status.a}'}"), "`schema` has no field `status`"),
        (config_map("", "data: {a: '${1 +}'}"), "expected"),
        (config_map("", "data: {a: '${a.kind}'}"), "in a cycle: a -> a"),
        (
            config_map("", r#"data: {a: '${runtime.condition(schema, "Ready").status}'}"#),
            "only in `status.conditions`",
        ),
    ]);
}

#[test]
fn iterators_are_typed_and_seen_only_by_the_template() {
    let collection = |keys| {
        resource(&format!(
            "{{id: a, {keys}, template: {{apiVersion: v1, kind: Secret, metadata: {{name: '${{x + z}}'}}}}}}"
        ))
    };
    let lists = "forEach: [{x: '${schema.spec.names}'}, {z: '${schema.spec.names}'}]";
    assert_all_say([
        (collection(lists.to_owned()), "accepted"),
        (collection("forEach: [{x: '${[1]}'}, {z: '${[2]}'}]".into()), "expected string, found int"),
        (
            collection("forEach: [{x: '${schema.kind}'}, {z: '${[]}'}]".into()),
            "must give a list, but gives string",
        ),
        (collection("forEach: [{x: '${[]}'}, {z: '${[x]}'}]".into()), "`x` can be used only in the template"),
        (collection(format!("{lists}, readyWhen: ['${{a.size() > 0}}']")), "sees only `each`"),
        (collection(format!("{lists}, readyWhen: ['${{each.imutable}}']")), "did you mean `immutable`?"),
    ]);
}

#[test]
fn a_cluster_scoped_instance_lends_no_namespace() {
    let cluster = |body: &str, metadata: &str| {
        let resources =
            format!("- {{id: a, {body}: {{apiVersion: v1, kind: Secret, metadata: {metadata}}}}}");
        refusal(&rgd("scope: Cluster", &resources))
    };
    assert_all_say([
        (cluster("template", "{name: a}"), "Secret needs `metadata.namespace`"),
        (cluster("externalRef", "{name: a, namespace: ''}"), "Secret needs `metadata.namespace`"),
        (cluster("template", "{name: a, namespace: '${omit()}'}"), "`omit()` cannot be used"),
        (
            cluster("template", "{name: a, namespace: '${schema.metadata.namespace}'}"),
            "has no field `namespace`",
        ),
        (cluster("externalRef", "{selector: {}}"), "accepted"),
    ]);
}

#[test]
fn the_status_follows_kros_rules() {
    let condition = |fields: &str| format!("\"${{runtime.newCondition({{{fields}}})}}\"");
    let conditions = |entries: &[String]| status(&format!("{{conditions: [{}]}}", entries.join(", ")));
    let up = condition("type: 'Up', status: 'True'");
    assert_all_say([
        (status("{a: {b: text}}"), "the status field `b` refers neither to a resource nor to `schema`"),
        (status("{a: ['${1}']}"), "`a[0]` refers neither"),
        (status("{a: '${web.spec.clusterIp}'}"), "did you mean `clusterIP`?"),
        (status("{a: '${has(web.spec) ? web.kind : omit()}'}"), "`omit()` cannot be used in the status"),
        (conditions(&["'${web.kind}'".into()]), "must give `runtime.newCondition(...)`"),
        (conditions(&[condition("type: 'Up', status: 'true'")]), "did you mean `True`?"),
        (conditions(&[condition("type: '', status: 'True'")]), "cannot be empty"),
        (
            conditions(&[condition("type: 'A', status: runtime.condition(schema, 'Up').status")]),
            "`Up` is not one",
        ),
        (conditions(&[up.clone(), up.clone()]), "`Up` is declared by more than one entry"),
        (conditions(&[up]), "accepted"),
    ]);
}

#[test]
fn references_alone_give_the_order() {
    let resources = |last: &str| {
        let map = |id, value: &str| {
            format!(
                "- {{id: {id}, template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: \"{value}\"}}}}}}\n"
            )
        };
        map("a", "${true ? 'a' : b.kind}")
            + &map("b", "${c.kind}")
            + &map("d", "${['a'].map(c, c)[0]}")
            + &map("c", last)
    };
    assert_eq!(graph("", &resources("${'a.kind'}")).dag().order(), [2, 3, 1, 0]);
    assert_all_say([(
        refusal(&rgd("", &resources("${a.kind}"))),
        "9:92: resources refer to each other in a cycle: a -> b -> c -> a",
    )]);
}

#[test]
fn what_has_no_effect_gives_a_warning() {
    let graph = graph(
        "spec: {a: string | minimum=1}\nstatus: {state: '${schema.spec.a}'}",
        "- {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {'${k}': v}}}
- {id: b, readyWhen: ['${size(b) > 0}'], externalRef: {apiVersion: v1, kind: Pod, metadata: {selector: {}}}}",
    );
    let expected =
        ["has no effect here", "`status.state` is always", "a key cannot hold", "only direct mode can"];
    assert_all_say(expected.map(|expected| (listed(graph.warnings()), expected)));
}

#[test]
fn the_list_of_errors_is_bounded() {
    let fields: String = (0..500).map(|number| format!("f{number}: strng, ")).collect();
    assert_eq!(parse(&rgd(&format!("spec: {{{fields}}}"), "")).unwrap_err().len(), 101);
}

#[test]
fn a_graph_can_be_shared_between_threads() {
    let graph = graph("", "");
    let kind = std::thread::spawn(move || Graph::definition(&graph).kind().to_owned());
    assert_eq!(kind.join().unwrap(), "App");
}
