//! References, conditions, collections, ids and nesting.

use std::collections::BTreeMap;

use bowline::k8s_openapi::api::core::v1::{ConfigMap, Container, Namespace, Pod, ResourceRequirements};
use bowline::prelude::*;
use bowline_compose::{BuiltinSchemas, Readiness};
use serde_json::{Value as Json, json};

use crate::support::{compiled, entry, ids, objects, run};

#[schema]
struct Spec {
    host: Option<String>,
    #[schema(default)]
    debug: bool,
    #[schema(default)]
    zones: Vec<String>,
    labels: Option<BTreeMap<String, String>>,
}

#[test]
fn what_the_spec_leaves_unset_is_left_out() {
    let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
        graph.add(resource!(Pod {
            metadata: { name: "pod", labels: { "own": "label", ..spec.labels } },
            spec: {
                hostname: spec.host,
                containers: [{
                    name: "main",
                    args: ["run", if spec.debug { "--debug" }],
                    env: spec.zones.iter().map(|zone| bowline::k8s_openapi::api::core::v1::EnvVar { name: zone, value: spec.host }),
                }],
            },
        }));
    });
    let bare = &run(&composition, json!({"zones": ["a"]})).0[0];
    assert_eq!(bare["metadata"]["labels"], json!({"own": "label"}));
    assert_eq!(
        bare["spec"],
        json!({"containers": [{"name": "main", "args": ["run"], "env": [{"name": "a"}]}]})
    );
    let spec = json!({"host": "h", "debug": true, "zones": ["a"], "labels": {"own": "no", "b": "c"}});
    let full = &run(&composition, spec).0[0];
    assert_eq!(full["metadata"]["labels"], json!({"own": "label", "b": "c"}));
    let container = json!({"name": "main", "args": ["run", "--debug"], "env": [{"name": "a", "value": "h"}]});
    assert_eq!(full["spec"], json!({"hostname": "h", "containers": [container]}));
}

#[test]
fn a_value_that_is_sure_to_be_set_needs_no_omit() {
    let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
        graph.add(
            simple::config_map("a").data("host", cel!(spec.host)).include_when(cel!(spec.host.is_some())),
        );
        graph.add(
            simple::config_map("b")
                .data("host", cel!(if let Some(host) = spec.host { host } else { "none" })),
        );
    });
    assert!(!composition.to_yaml().unwrap().contains("omit"));
    assert_eq!(objects(&composition).len(), 1);
}

#[test]
fn ordinary_values_mix_with_references() {
    struct Options {
        prefix: &'static str,
        limits: Option<ResourceRequirements>,
        name: Expr<String>,
    }
    let composition = Composition::new("Sample", |graph: &mut Graph, _: Expr<()>| {
        let (options, grace) = (Options { prefix: "Ab", limits: None, name: graph.name() }, 30);
        let sidecar = Container { name: "sidecar".into(), ..Container::default() };
        graph.add(resource!(Pod {
            metadata: { name: format!("{}-{}", options.prefix.to_lowercase(), options.name) },
            spec: {
                containers: [{ name: "main", resources: options.limits }, sidecar],
                termination_grace_period_seconds: grace * 2,
            },
        }));
    });
    let template = &entry(&composition, "podAb")["template"];
    assert_eq!(template["metadata"]["name"], "ab-${schema.metadata.name}");
    let containers = json!([{"name": "main"}, {"name": "sidecar"}]);
    assert_eq!(template["spec"], json!({"containers": containers, "terminationGracePeriodSeconds": 60}));
}

#[test]
fn ids_come_from_kinds_and_names_and_are_always_valid() {
    let composition = Composition::new("Sample", |graph: &mut Graph, _: Expr<()>| {
        graph.add(simple::deployment("web-app", "web"));
        graph.add(simple::service("db-service"));
        graph.add(simple::config_map("app.v1"));
        graph.add(simple::service("1-service"));
        graph.add(simple::secret(cel!(format!("{}-tls", graph.name()))));
        graph.add(resource!(Namespace { metadata: { name: graph.name() } }));
    });
    let expected = [
        "deploymentWebApp",
        "dbService",
        "configmapAppV1",
        "service1Service",
        "secretTls",
        "namespaceResource",
    ];
    assert_eq!(ids(&composition), expected);
}

#[test]
fn edges_without_a_reference_become_references() {
    let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
        let zones = graph.for_each(cel!(spec.zones), |zone| simple::config_map(zone).id("zones"));
        let first = graph.add(simple::secret("first").namespace("own").id("first"));
        graph.add(simple::secret("last").depends_on(&zones).depends_on(&first));
        graph.add(Resource::<ConfigMap>::external("made").depends_on(&first));
        graph.add(resource!(Namespace { metadata: { name: "own" } }));
    });
    let graph = compiled(&composition, &BuiltinSchemas);
    let needs: Vec<_> = (0..5).map(|resource| graph.dag().needs(resource).to_vec()).collect();
    assert_eq!(needs, [vec![], vec![4], vec![0, 1], vec![1], vec![]]);
}

#[test]
fn a_collection_has_an_object_for_each_combination() {
    #[schema]
    struct Status {
        names: Vec<String>,
        flavour: String,
    }
    let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
        let maps = graph.for_each((cel!(spec.zones), [1, 2]), |(zone, number)| {
            simple::config_map(cel!(format!("{zone}-{number}")))
                .ready_when(|map| cel!(map.metadata.uid.is_some()))
        });
        cel!(Status { names: maps.iter().map(|map| map.metadata.name), flavour: "constant" })
    });
    let status = run(&composition, json!({"zones": ["a", "b"]})).1;
    assert_eq!(status, json!({"names": ["a-1", "a-2", "b-1", "b-2"], "flavour": "constant"}));
    assert_eq!(entry(&composition, "configmap")["readyWhen"], json!(["${has(each.metadata.uid)}"]));
}

#[schema]
struct CacheSpec {
    #[schema(default = "small")]
    size: String,
    #[schema(default = 1, maximum = 5)]
    copies: i32,
    alias: Option<String>,
}

#[schema]
struct CacheStatus {
    summary: String,
}

fn cache(graph: &mut Graph, spec: Expr<CacheSpec>) -> Expr<CacheStatus> {
    let settings = graph.add(simple::config_map(graph.name()).data("size", cel!(spec.size)));
    graph.when(cel!(spec.alias.is_some()), |graph| graph.add(simple::secret(cel!(spec.alias))));
    cel!(CacheStatus {
        summary: format!("{} {} x{}", settings.metadata.name, settings.data["size"], spec.copies)
    })
}

fn tier(graph: &mut Graph, spec: Expr<Spec>) -> Expr<CacheStatus> {
    graph.call("hot", cache, cel!(CacheSpec { size: spec.host, copies: 3 })).status
}

#[test]
fn nested_calls_are_flattened_with_their_defaults_and_status() {
    let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
        let front = graph.call("front-end", tier, &spec);
        let back = graph.call("back", cache, cel!(CacheSpec { alias: "other" }));
        graph.add(simple::secret("after").depends_on(&front));
        cel!(CacheStatus { summary: format!("{}, {}", front.status.summary, back.status.summary) })
    });
    let expected = ["frontEndHotConfigmap", "backConfigmap", "backSecretOther", "secretAfter"];
    assert_eq!(ids(&composition), expected);
    let (objects, status) = run(&composition, json!({}));
    let names: Vec<&Json> = objects.iter().map(|object| &object["metadata"]["name"]).collect();
    assert_eq!(names, ["demo-front-end-hot", "demo-back", "other", "after"]);
    assert_eq!(status["summary"], "demo-front-end-hot small x3, demo-back small x1");
    assert_eq!(run(&composition, json!({"host": "big"})).0[0]["data"]["size"], "big");
}

#[test]
fn the_same_code_gives_the_same_text() {
    let build = || {
        let composition = Composition::new("Sample", |graph: &mut Graph, spec: Expr<Spec>| {
            let labels: std::collections::HashMap<_, _> = (0..20).map(|it| (format!("k{it}"), "v")).collect();
            let zones = cel!(spec.zones.iter().filter(|a| spec.zones.iter().all(|b| a <= b)));
            graph.for_each(zones, |zone| simple::config_map(zone).entries(&labels));
        });
        composition.to_yaml().unwrap()
    };
    assert_eq!(build(), std::thread::spawn(build).join().unwrap());
}

#[test]
fn built_in_readiness_is_written_out() {
    let composition = Composition::new("Sample", |graph: &mut Graph, _: Expr<()>| {
        graph.add(simple::deployment("a", "a"));
        let needed = graph.add(simple::job("needed", "a"));
        graph.add(simple::job("last", "a").depends_on(&needed));
        graph.add(flux::git_repository("a", "https://example.com/a.git"));
        graph.add(flux::helm_repository("a", "oci://example.com/a"));
        graph.add(simple::config_map("a"));
    });
    let graph = compiled(&composition, &BuiltinSchemas);
    let is_ready = |resource, spec: Json, status: Json| {
        let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        graph.ready_when(resource, &live).unwrap().map(|verdict| matches!(verdict, Readiness::Ready))
    };
    let pods = |seen: i32, all: i32, updated: i32| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": 2});
    let condition = |name: &str, status: &str| json!({"startTime": "t", "conditions": [{"type": name, "status": status}]});
    let cases = [
        (0, json!({"replicas": 2}), pods(2, 2, 2), true),
        (0, json!({"replicas": 2}), pods(1, 2, 2), false),
        (0, json!({"replicas": 2}), pods(2, 3, 2), false),
        (0, json!({"replicas": 2}), pods(2, 2, 0), false),
        (0, json!({"replicas": 0}), json!({"observedGeneration": 2}), true),
        (1, json!({}), json!({"startTime": "t"}), false),
        (1, json!({}), condition("Complete", "True"), true),
        (2, json!({}), json!({"startTime": "t"}), true),
        (2, json!({}), condition("Failed", "True"), false),
        (3, json!({}), json!({"observedGeneration": -1}), false),
        (3, json!({}), condition("Ready", "False"), false),
        (3, json!({}), condition("Reconciling", "True"), false),
        (3, json!({}), condition("Ready", "True"), true),
        (4, json!({"type": "oci"}), json!({"observedGeneration": -1}), true),
    ];
    for (resource, spec, status, expected) in cases {
        assert_eq!(is_ready(resource, spec, status.clone()), Some(expected), "{resource}: {status}");
    }
    assert_eq!(is_ready(5, json!({}), json!({})), None);
}
