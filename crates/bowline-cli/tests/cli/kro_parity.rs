//! The same definitions in direct mode and under kro's real controller.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use crate::sdk_examples::example;
use crate::support::examples::{documents, index};
use crate::support::kro::{Kro, crd_of, establish};
use crate::support::{TestStack, at_rest, corpus, eventually};

const BOOKKEEPING: [&str; 5] = [
    "bowline.dev/",
    "kro.run/",
    "internal.kro.run/",
    "applyset.kubernetes.io/",
    "app.kubernetes.io/managed-by",
];
/// What the server draws afresh for each object.
const DRAWN: [(&str, &str); 5] = [
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID"),
    (r"\b127(\.\d+){3}\b", "ADDRESS"),
    (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME"),
    (r#""nodePort":\d+"#, r#""nodePort":0"#),
    (r#"ReplicaSet \\"[^"]*""#, "ReplicaSet"),
];

/// Applies the node in each mode in turn, and asserts that the objects and the status are the same.
fn assert_same_in_both_modes(stack: &TestStack, node: &Value, files: &[String]) {
    let definitions: Vec<Value> = files.iter().flat_map(|file| documents(&stack.path(file))).collect();
    let resources = definitions.iter().flat_map(|it| it["spec"]["resources"].as_array()).flatten();
    let is_nested = |kind: &&str| definitions.iter().any(|it| it["spec"]["schema"]["kind"] == *kind);
    let kinds: BTreeSet<&str> =
        resources.filter_map(|it| it["template"]["kind"].as_str()).filter(|kind| !is_nested(kind)).collect();
    let [direct, kro] =
        [("direct", "bowline.dev/managed"), ("kro", "kro.run/node-id")].map(|(mode, label)| {
            let objects = || {
                let all = kinds
                    .iter()
                    .flat_map(|&kind| stack.cluster().list(kind, None).into_iter().map(move |it| (kind, it)));
                all.filter(|(_, object)| object["metadata"]["labels"][label].is_string()).collect::<Vec<_>>()
            };
            let mut node = node.clone();
            (node["mode"], node["definition"], node["uses"]) =
                (mode.into(), json!(files[0]), json!(files[1..]));
            stack.stack(&format!("compositions: [{node}]")).run("apply").succeeds();
            let result = at_rest(|| {
                let outputs = stack.run_json("outputs --reveal").succeeds().json();
                let named = objects().into_iter().map(|(kind, object)| {
                    (
                        format!("{kind} {} {}", object["metadata"]["namespace"], object["metadata"]["name"]),
                        content(object),
                    )
                });
                json!({"objects": named.collect::<BTreeMap<_, _>>(), "status": status(outputs)})
            });
            stack.run("delete --yes").succeeds();
            eventually("the objects are gone", || objects().is_empty());
            let undrawn = |text: String, (pattern, mark): &(&str, &str)| {
                Regex::new(pattern).unwrap().replace_all(&text, *mark).into_owned()
            };
            DRAWN.iter().fold(result.to_string(), undrawn)
        });
    assert_eq!(direct, kro, "{}", files[0]);
    // kro keeps a CRD, and the next definition of the same kind would be a breaking change.
    let made = stack.cluster().list("CustomResourceDefinition", None).into_iter();
    for crd in made.filter(|crd| crd["metadata"]["labels"]["kro.run/owned"] == "true") {
        stack.delete("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap());
    }
}

fn content(mut object: Value) -> Value {
    let metadata = object["metadata"].take();
    for key in ["labels", "annotations"] {
        let entries = metadata[key].as_object().cloned().unwrap_or_default().into_iter();
        object[key] =
            entries.filter(|(name, _)| !BOOKKEEPING.iter().any(|it| name.starts_with(it))).collect();
    }
    object["status"].take();
    object
}

/// Each mode words the messages of the built-in conditions in its own way, and orders them.
fn status(outputs: Value) -> Value {
    let fields = outputs.as_object().unwrap().values().next().unwrap().as_object().unwrap();
    let mut status: Value = fields.iter().map(|(name, output)| (name, output["value"].clone())).collect();
    let is_built_in =
        |name: &str| ["InstanceManaged", "GraphResolved", "ResourcesReady", "Ready"].contains(&name);
    let by_type = status["conditions"].as_array().unwrap().iter().cloned().map(|mut condition| {
        let name = condition["type"].as_str().unwrap().to_owned();
        condition.as_object_mut().unwrap().retain(|key, _| key != "message" || !is_built_in(&name));
        (name, condition)
    });
    status["conditions"] = by_type.collect();
    status
}

fn stack_on(kro: &Kro, folder: &Path) -> TestStack {
    let stack = TestStack::on(kro.cluster.clone(), "parity");
    stack.copy(folder, ".");
    stack
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn the_corpus_gives_the_same_objects_and_status() {
    let (kro, folder) = (Kro::start(), corpus().unwrap().join("rgds"));
    let stack = stack_on(&kro, &folder);
    kro.cluster.apply("default", &documents(&folder.join("external-ref-optional/prerequisites.yaml"))[0]);
    establish(&kro.cluster, &documents(&folder.join("unknown-fields/prerequisites.yaml"))[0]);
    let mut compared = 0;
    for example in index(&folder) {
        if !example.is_built_in && !["tenant", "unknown-fields"].contains(&&*example.name) {
            continue;
        }
        let files: Vec<String> =
            [&example.name].into_iter().chain(&example.uses).map(|it| format!("{it}/rgd.yaml")).collect();
        // An instance's uid is another in each mode, and so is all that is seeded with it.
        stack.file(&files[0], stack.read(&files[0]).replace("schema.metadata.uid", "schema.metadata.name"));
        let mut instances = documents(&folder.join(&example.name).join("instance.yaml"));
        if instances.is_empty() {
            instances.push(json!({"metadata": {"name": "app"}, "spec": own_spec(&example.name)}));
        }
        for instance in instances {
            let name = &instance["metadata"]["name"];
            let node = json!({"name": name, "namespace": "default", "spec": instance["spec"]});
            assert_same_in_both_modes(&stack, &node, &files);
        }
        compared += 1;
    }
    assert_eq!(compared, 33);
}

/// For the examples that come without an instance.
fn own_spec(example: &str) -> Value {
    match example {
        "lattice-webapp" => json!({"name": "app"}),
        "tenant-application" => json!({"tenantId": "kube-public"}),
        "tenant-environment" => json!({"tenantId": "tenant"}),
        _ => json!({}),
    }
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn the_features_that_the_corpus_lacks_give_the_same_objects_and_status() {
    let kro = Kro::start();
    let stack = stack_on(&kro, &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/definitions"));
    for name in ["one", "two"] {
        stack.put(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: {{tier: db}}}}, stringData: {{key: {name}}}}}"));
    }
    for (file, spec) in [
        ("collections.yaml", json!({"zones": ["a", "b"]})),
        ("collections.yaml", json!({"zones": [], "note": "hi"})),
        ("functions.yaml", json!({})),
    ] {
        assert_same_in_both_modes(&stack, &json!({"name": "app", "spec": spec}), &[file.to_owned()]);
    }
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn the_examples_of_the_sdk_give_the_same_objects_and_status() {
    let kro = Kro::start();
    let stack = TestStack::on(kro.cluster.clone(), "parity");
    // This also installs the example's CRD. Its own instance would count among the objects.
    let Some(_) = example(&stack, "custom_resource", &["--deploy"]) else { return };
    kro.cluster.delete("Backup", "volumes", "uploads");
    kro.cluster.delete("PersistentVolumeClaim", "volumes", "uploads");
    let cases = [
        ("webapp", json!({"image": "web:1", "dbPassword": "a password"})),
        ("webapp", json!({"image": "web:1", "dbPassword": "a password", "host": "shop.test", "replicas": 1})),
        ("nesting", json!({"regions": ["north", "south"]})),
        ("custom_resource", json!({"importance": "critical"})),
        ("custom_resource", json!({"importance": "scratch"})),
    ];
    for (name, spec) in cases {
        let file = format!("{name}.yaml");
        stack.file(&file, example(&stack, name, &[]).unwrap().stdout);
        assert_same_in_both_modes(&stack, &json!({"name": "app", "spec": spec}), &[file]);
    }
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn kro_refuses_the_examples_that_do_not_fit_the_definitions_they_use() {
    let (kro, folder) = (Kro::start(), corpus().unwrap().join("rgds"));
    let verdict = |example: &str| {
        let definition = kro.cluster.apply("", &documents(&folder.join(example).join("rgd.yaml"))[0]);
        let name = definition["metadata"]["name"].as_str().unwrap();
        kro.cluster.get("ResourceGraphDefinition", "", name).unwrap()["status"].to_string()
    };
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    for (api_version, kind) in [
        ("acm.services.k8s.aws/v1alpha1", "Certificate"),
        ("route53.services.k8s.aws/v1alpha1", "RecordSet"),
        ("application-networking.k8s.aws/v1alpha1", "TargetGroupPolicy"),
        ("gateway.networking.k8s.io/v1beta1", "HTTPRoute"),
    ] {
        establish(&kro.cluster, &crd_of(api_version, kind, json!({"spec": anything, "status": anything})));
    }
    for used in ["aws-ingress-triangle", "lattice", "lattice-webapp"] {
        eventually(&format!("kro accepts {used}"), || verdict(used).contains("\"Active\""));
    }
    for (example, reason) in
        [("aws-service-ingress", "no matching overload"), ("lattice-webservice", "gatewayClassName")]
    {
        eventually("kro has the kinds, and refuses the definition", || verdict(example).contains(reason));
    }
}
