//! kro mode with kro's real CRDs and no controller: what bowline sends, and what it refuses to.

use bowline_kube::{Patch, kro};
use serde_json::{Value, json};

use crate::support::definitions::{crd, deployment, namespace, resource, settings};
use crate::support::examples::{documents, index};
use crate::support::kro::{crd_of, establish, install_crds};
use crate::support::{TestCluster, TestStack, corpus};

const NODE: &str = "name: app, definition: App.yaml, mode: kro, apply: {timeout: 1s, atomic: false}";
const DEFINITION: &str = "ResourceGraphDefinition";

#[test]
fn what_is_sent_fits_kros_crds_and_what_kro_would_refuse_is_not_sent() {
    let Some(folder) = corpus().map(|corpus| corpus.join("rgds")) else { return };
    let stack = TestStack::on(TestCluster::start(), "kro-checks");
    let with = |schema: &str, data: &str| {
        stack
            .definition("App", schema, &[&resource("main", &settings("main", data))])
            .nodes(&[NODE])
            .run("apply")
    };
    with("", "").fails_with(&["needs kro, which is not installed", "bowline bootstrap", "stack.yaml:"]);
    install_crds(stack.cluster());

    let controller = deployment("kro", "kro:v0.9.0", "0s").replacen(
        "{name: kro}",
        "{name: kro, labels: {app.kubernetes.io/part-of: kro, app.kubernetes.io/component: controller}}",
        1,
    );
    stack.put(&controller);
    with("", "a: '${omit()}', b: '${base64.encode(hash.md5(\"\"))}'").fails_with(&[
        "feature gate CELOmitFunction",
        "`hash.md5()` needs kro 0.9.1, and the cluster runs 0.9.0",
        "App.yaml:",
    ]);
    stack.patch("Deployment", "kro", json!({"spec": {"replicas": 0}}));
    with("", "").fails_with(&["kro is not running"]);
    stack.delete("Deployment", "kro");

    let own_crd = resource("gadgets", &crd("kro-checks", "Gadget", &[]));
    let gadget = resource("gadget", "{apiVersion: kro-checks.test/v1, kind: Gadget, metadata: {name: a}}");
    stack.definition("App", "", &[&own_crd, &gadget]).run("apply").fails_with(&["does not serve Gadget"]);
    stack.definition("App", "", &[&resource("home", &namespace("kro-checks"))]);
    stack.run("validate").fails_with(&["kro could never delete it"]);

    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let mut generated = crd_of("kro.run/v1alpha1", "App", json!({"spec": spec}));
    generated["metadata"]["labels"] = json!({"kro.run/resource-graph-definition-name": "app"});
    establish(stack.cluster(), &generated);
    with("spec: {size: string}", "")
        .fails_with(&["breaking change", "`spec.size` changes from integer to string"]);
    stack.definition("App", "", &[&resource("main", &settings("main", ""))]);
    stack.edit(
        "App.yaml",
        "{name: app}",
        "{name: app, annotations: {kro.run/allow-breaking-changes: 'true'}}",
    );
    stack.run("apply").fails_with(&["would lose fields of every App", "--allow-destroy"]);
    assert_eq!((stack.list(DEFINITION).len(), stack.list("Secret").len()), (0, 0));

    with("spec: {size: integer}", "").fails_with(&["ResourceGraphDefinition", "is its controller running?"]);
    assert_eq!((stack.list(DEFINITION).len(), stack.list("App").len()), (1, 0));
    stack.run("delete --yes").succeeds();
    assert_eq!(stack.list(DEFINITION).len(), 0);

    stack.copy(&folder, "rgds");
    let examples = index(&folder).into_iter().filter(|example| example.is_built_in);
    let node = |example: &str| {
        let instance = documents(&folder.join(example).join("instance.yaml")).into_iter().next()?;
        let definition = format!("rgds/{example}/rgd.yaml");
        Some(json!({"name": example, "definition": definition, "mode": "kro", "spec": instance["spec"]}))
    };
    stack.stack(&format!("compositions: {}", examples.filter_map(|it| node(&it.name)).collect::<Value>()));
    let sent = documents(&stack.file("sent", stack.run("template").succeeds().stdout).path("sent"));
    let definitions: Vec<&Value> = sent.iter().filter(|object| object["kind"] == DEFINITION).collect();
    assert_eq!(definitions.len(), 24);
    for object in definitions {
        let apply = Patch::Apply { object, manager: "bowline", force: false, dry_run: true };
        let name = object["metadata"]["name"].as_str().unwrap();
        stack
            .cluster()
            .with_client(async |client| client.patch(&kro::definitions(), None, name, apply).await)
            .unwrap();
    }
    stack.run("apply").fails_with(&["have different versions of ResourceGraphDefinition"]);
}
