//! Values that flow from node to node.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::definitions::{resource, settings};
use crate::support::{Run, TestCluster, TestStack, at_rest, checkout, eventually};

fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

#[track_caller]
fn assert_hides(run: &Run, secret: &str) {
    let printed = run.to_string();
    assert!(!printed.contains(secret) && !printed.contains(&BASE64_STANDARD.encode(secret)), "{printed}");
}

#[test]
fn the_shop_passes_its_password_on_unseen_and_is_deleted_from_a_fresh_copy() {
    let cluster = TestCluster::start();
    let copy = || {
        let stack = TestStack::on(cluster.clone(), "shop");
        stack.copy(&checkout("examples/shop"), ".");
        stack
    };
    let objects = || cluster.versions(None).into_keys().collect::<Vec<_>>();
    let (stack, empty) = (copy(), at_rest(objects));

    let first = stack.run("apply --log-level debug").succeeds().prints("storefront.readyReplicas = 2");
    let address = |service| stack.get("Service", service)["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let password = decoded(&stack.get("Secret", "db")["data"]["password"]);
    assert_hides(&first.prints(&format!("storefront.url = http://{}", address("storefront"))), &password);
    for consumer in ["api", "storefront"] {
        let data = stack.get("Secret", consumer)["data"].clone();
        assert_eq!(
            [decoded(&data["PGHOST"]), decoded(&data["PGPASSWORD"])],
            [address("db"), password.clone()]
        );
    }
    stack.is_left_alone();
    let consumers = "apply --release api,storefront --allow-missing-deps --reapply";
    for command in [consumers, "outputs", "plan", "explain api", "explain storefront", "history storefront"] {
        assert_hides(&stack.run_json(command).succeeds(), &password);
    }
    for command in ["outputs", "template", &format!("{consumers} --log-level debug")] {
        assert_hides(&stack.run(command).succeeds(), &password);
    }
    stack.run("outputs db --reveal").succeeds().prints(&password);

    stack.edit(
        "charts/api/templates/api.yaml",
        "{{ .Values.image | quote }}",
        "{{ fail .Values.database.password }}",
    );
    stack.edit("webapp.rgd.yaml", "- port: 80", "- {port: 80, name: '_${schema.spec.database.password}'}");
    assert_hides(
        &stack.run_json(&format!("{consumers} --continue-on-error")).fails_with(&["_***"]),
        &password,
    );
    assert_hides(&stack.run("history storefront").prints("_***"), &password);

    stack.put(&settings("not-from-bowline", ""));
    copy().run("delete --yes").fails_with(&["Namespace shop is kept"]);
    assert_eq!(
        ["ConfigMap", "Service", "Deployment", "NetworkPolicy"].map(|kind| stack.names(kind)),
        ["not-from-bowline", "", "", ""]
    );
    stack.delete("ConfigMap", "not-from-bowline");
    copy().run("delete --yes").succeeds();
    eventually("the cluster is as it was", || objects().iter().all(|object| empty.contains(object)));
}

#[test]
fn outputs_flow_between_all_kinds_of_node_and_across_clusters() {
    let (stack, far) = (TestStack::new("flow").with_workloads(), TestCluster::start());
    stack.definition(
        "Relay",
        "spec: {value: string}, status: {value: '${own.data.value}', rare: '${own.data.rare}'}",
        &[&resource("own", &settings("${schema.metadata.name}", "value: '${schema.spec.value}'"))],
    );
    let output =
        |name: &str| format!(r#"outputs: {{value: '${{object("ConfigMap", "{name}").data.value}}'}}"#);
    let relay = |name: &str, from: &str| {
        format!("name: {name}, definition: Relay.yaml, spec: {{value: '${{outputs.{from}.value}}-{name}'}}")
    };
    let release = |name: &str, from: &str| {
        format!(
            "name: {name}, chart: ./settings, inputs: {{value: '${{outputs.{from}.value}}-{name}'}}, {}",
            output(name)
        )
    };
    stack.file("a.yaml", settings("a", "value: red, other: one")).nodes(&[
        &format!("name: a, path: a.yaml, {}", output("a")),
        &release("b", "a"),
        &format!("{}, cluster: {}", relay("c", "b"), json!({"name": "far", "kubeconfig": far.kubeconfig()})),
        &relay("d", "c"),
        &release("e", "d"),
        &relay("f", "a").replace("outputs.a.value", "has(outputs.d.rare) ? outputs.d.rare : outputs.a.value"),
    ]);
    let end = || stack.get("ConfigMap", "e")["data"]["value"].clone();
    stack.run("apply --release d").fails_with(&[
        "cannot read the outputs of `far/flow/c`",
        "it is not deployed",
        "--include-deps",
    ]);
    stack.run("apply").succeeds();
    assert_eq!(end(), "red-b-c-d-e");
    assert!(far.get("ConfigMap", "flow", "c").is_some() && !stack.has("ConfigMap", "c"));

    stack.edit("a.yaml", "one", "two");
    stack.applies(
        "",
        "a upgraded 2, b unchanged 1, c unchanged 1, d unchanged 1, e unchanged 1, f unchanged 1",
    );
    stack
        .edit("a.yaml", "red", "blue")
        .applies("--release a,b,c", "a upgraded 3, b upgraded 2, c upgraded 2");
    stack.applies("--release d,e,f", "d upgraded 2, e upgraded 2, f upgraded 2");
    assert_eq!(end(), "blue-b-c-d-e");
    assert_eq!(
        stack.run_json("outputs e").json(),
        json!({"default/flow/e": {"value": {"value": end(), "secret": false}}})
    );

    stack.edit("stack.yaml", r#""a").data.value}'}"#, r#""a").data.valeu}'}, apply: {timeout: 2s}"#);
    stack.run("apply").fails_with(&["the output `value` has no value after 2s", "valeu", "stack.yaml:"]);
    stack
        .edit("stack.yaml", "outputs.c.value", "outputs.c.valeu")
        .run("validate")
        .fails_with(&["`valeu`", "did you mean `value`"]);
}
