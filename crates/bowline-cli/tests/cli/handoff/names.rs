//! The names of Flux's objects, which all stacks of a cluster share one namespace for.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::{documents, kubectl, object_of, with_flux_crds};
use crate::support::TestStack;
use crate::support::definitions::settings;
use crate::support::documents::SETTINGS;

#[test]
fn no_two_stacks_profiles_or_namespaces_share_a_name() {
    let stack = TestStack::offline("names");
    stack.chart("db", &[SETTINGS]).file("base.yaml", settings("base", ""));
    let mut names = BTreeSet::new();
    for (name, profile) in [("shop", "staging"), ("shop", "prod"), ("bank", "prod")] {
        stack.file(
            "stack.yaml",
            format!(
                "name: {name}\nprofiles: {{staging: {{}}, prod: {{}}}}\nmanifests: [{{name: base, path: base.yaml}}]
releases: [{{name: c, namespace: a-b, chart: ./db}}, {{name: b-c, namespace: a, chart: ./db}}]"
            ),
        );
        let out = format!("../{name}-{profile}");
        stack.run(&format!("handoff flux --profile {profile} --out {out} --infer-deps=false")).succeeds();
        assert!(stack.path(&format!("{out}/nodes/base/objects.yaml")).exists());
        for file in ["releases.yaml", "kustomizations.yaml"] {
            let objects = documents(&stack, &format!("{out}/{file}"));
            names.extend(objects.iter().map(|object| object["metadata"]["name"].to_string()));
        }
    }
    assert_eq!(names.len(), 9, "{names:?}");
}

#[test]
fn a_helm_release_in_the_folder_or_the_cluster_keeps_its_name() {
    let Some(stack) = with_flux_crds("kept") else { return };
    stack
        .chart("db", &[SETTINGS])
        .releases(&["name: db, chart: ./db"])
        .run("handoff flux --out out")
        .succeeds();
    let name =
        |folder: &str| object_of(&stack, &format!("{folder}/releases.yaml"), "db")["metadata"]["name"].take();
    let first = name("out");
    stack.edit("out/releases.yaml", first.as_str().unwrap(), "db").run("handoff flux --out out").succeeds();
    assert_eq!(name("out"), "db");

    kubectl(&stack, "apply --server-side -f out/releases.yaml");
    stack.run("handoff flux --out moved").succeeds();
    assert_eq!(name("moved"), "db");
    stack.run("handoff flux --out other --flux-namespace gitops").fails_with(&["HelmRelease flux-system/db"]);

    // With an edge to manifests it needs a Kustomization of its own, and the one that has it now would prune it.
    let spec = json!({"interval": "1m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "a"}});
    let api = "kustomize.toolkit.fluxcd.io";
    let parent = json!({"apiVersion": format!("{api}/v1"), "kind": "Kustomization", "metadata": {"name": "all"}, "spec": spec});
    stack.cluster().apply("flux-system", &parent);
    kubectl(&stack, &format!("label helmrelease -n flux-system db {api}/name=all"));
    stack
        .file("own.yaml", settings("own", ""))
        .nodes(&["name: db, chart: ./db", "name: own, path: own.yaml, needs: [db]"]);
    stack.run("handoff flux --out wrapped").fails_with(&["would uninstall it on the way"]);
    kubectl(&stack, &format!("annotate helmrelease -n flux-system db {api}/prune=disabled"));
    stack.run("handoff flux --out wrapped").succeeds();
    stack.releases(&["name: db, chart: ./db"]);

    // The name is now another release's, so the folder's file would uninstall that.
    let elsewhere = json!({"spec": {"targetNamespace": "staging", "storageNamespace": "staging"}});
    stack.cluster().patch("HelmRelease", "flux-system", "db", &elsewhere);
    stack.run("handoff flux --out out").fails_with(&["exists with other content"]);
    fs::remove_dir_all(stack.path("out")).unwrap();
    stack.run("handoff flux --out out").succeeds();
    assert_eq!(name("out"), first);
}
