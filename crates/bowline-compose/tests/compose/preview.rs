//! Rendering without a cluster.

use bowline_compose::{Deferral, Deferred, FieldPath, Instance, render_partial};
use serde_json::json;

use crate::support::{graph, instance, listed, texts};

fn describe(deferred: &Deferred) -> String {
    match &deferred.what {
        Deferral::Value(path) => format!("{} {path}", deferred.resource),
        other => format!("{} {other:?}", deferred.resource),
    }
}

#[test]
fn only_what_the_server_will_keep_is_rendered() {
    let graph = graph(
        "spec: {host: string, tier: string | default=web}",
        r#"
        - id: config
          template:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: '${service.metadata.name}-config'}
            data:
              tier: ${service.spec.selector.tier}
              keys: ${service.spec.selector.map(key, key).join(",")}
              address: http://${service.spec.clusterIP}
              fallback: ${service.spec.?type.orValue("none")}
              passedOn: ${service.spec.externalName}
              salt: ${schema.metadata.uid}
        - id: service
          template:
            apiVersion: v1
            kind: Service
            metadata: {name: '${schema.metadata.name}'}
            spec: {selector: {tier: '${schema.spec.tier}'}, externalName: '${schema.spec.host}'}
        "#,
    );
    let unknown = vec![FieldPath::from_keys(["host"])];
    let preview = render_partial(
        &graph,
        &Instance { unknown, ..instance(&graph, json!({"host": "${outputs.db.host}"})) },
    )
    .unwrap();
    assert_eq!(
        texts(preview.objects.iter().map(|it| &it.reference)),
        ["Service prod/shop", "ConfigMap prod/shop-config"]
    );
    assert_eq!(
        preview.objects[1].object["data"],
        json!({
            "tier": "web",
            "keys": "tier",
            "address": "http://${service.spec.clusterIP}",
            "fallback": r#"${service.spec.?type.orValue("none")}"#,
            "passedOn": "${service.spec.externalName}",
            "salt": "${schema.metadata.uid}",
        })
    );
    assert_eq!(
        preview.deferred.iter().map(describe).collect::<Vec<_>>(),
        ["1 spec.externalName", "0 data.address", "0 data.fallback", "0 data.passedOn", "0 data.salt"],
    );
    assert_eq!(preview.deferred[1].location().to_string(), "app.yaml:18:20");
}

#[test]
fn inclusion_and_members_may_be_known_only_at_apply() {
    let graph = graph(
        "",
        r#"
        - {id: nodes, externalRef: {apiVersion: v1, kind: Node, metadata: {selector: {}}}}
        - id: perNode
          includeWhen: ['${size(nodes) > 1}']
          forEach: [{node: '${nodes}'}]
          template: {apiVersion: v1, kind: Secret, metadata: {name: '${node.metadata.name}'}}
        - {id: never, includeWhen: ['${size(nodes) > 1}', '${false}'], template: {apiVersion: v1, kind: Secret, metadata: {name: a}}}
        - {id: follower, template: {apiVersion: v1, kind: Secret, metadata: {name: '${never.kind}'}}}
        - {id: fixed, forEach: [{x: '${["a", "b"]}'}], template: {apiVersion: v1, kind: Secret, metadata: {name: '${x}'}}}
        "#,
    );
    let preview = render_partial(&graph, &instance(&graph, json!({}))).unwrap();
    assert_eq!(
        texts(preview.objects.iter().map(|it| &it.reference.name)),
        ["${node.metadata.name}", "a", "b"]
    );
    assert_eq!(
        preview.deferred.iter().map(describe).collect::<Vec<_>>(),
        ["1 Inclusion", "1 Members", "1 metadata.name"]
    );
    assert_eq!(preview.skipped.iter().map(|(resource, _)| *resource).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn what_would_fail_at_apply_fails_here_too() {
    let secret = |id, name| {
        format!("- {{id: {id}, template: {{apiVersion: v1, kind: Secret, metadata: {{name: '{name}'}}}}}}\n")
    };
    let resources = [secret("a", "${schema.spec.name}"), secret("b", "same"), secret("c", "same")].concat();
    let graph = graph("spec: {name: string}", &resources);
    let said = listed(&render_partial(&graph, &instance(&graph, json!({}))).unwrap_err());
    assert!(said.contains("the instance does not set") && said.contains("`b` and `c` both render"), "{said}");
}

#[test]
fn a_resource_that_may_be_skipped_is_not_blamed() {
    let graph = graph(
        "spec: {kind: string}",
        r#"
        - {id: flags, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: flags}}}
        - id: one
          includeWhen: ['${has(flags.data.one)}']
          template: {apiVersion: v1, kind: Secret, metadata: {name: same}, type: '${schema.spec.kind}'}
        - id: other
          includeWhen: ['${!has(flags.data.one)}']
          template: {apiVersion: v1, kind: Secret, metadata: {name: same}}
        "#,
    );
    let preview = render_partial(&graph, &instance(&graph, json!({}))).unwrap();
    assert_eq!(
        preview.deferred.iter().map(describe).collect::<Vec<_>>(),
        ["1 Inclusion", "1 type", "2 Inclusion"]
    );
}
