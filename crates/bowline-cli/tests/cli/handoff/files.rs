//! What the files hold, checked by a real API server that has Flux's CRDs.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::{all_text, documents, kubectl, spec_of, stem, with_flux_crds};
use crate::support::definitions::{namespace, resource, settings};
use crate::support::documents::{CLAIM, SETTINGS};
use crate::support::{FileServer, Helm, TestStack, corpus, find_program};

const SECRET: &str = "never-handed-over";

/// The last word of the name of each object that it waits for.
fn after(spec: &Value) -> String {
    let needs = spec["dependsOn"].as_array().into_iter().flatten();
    needs.filter_map(|need| stem(&need["name"]).rsplit('-').next()).collect::<Vec<_>>().join(" ")
}

/// Gives the number of objects that the server took.
#[track_caller]
fn validate(stack: &TestStack, folder: &str) -> usize {
    kubectl(stack, &format!("apply --server-side --validate=strict --dry-run=server -k {folder}"))
        .lines()
        .count()
}

#[test]
fn the_platform_passes_strict_validation() {
    let Some((stack, corpus)) = with_flux_crds("platform").zip(corpus()) else { return };
    stack.copy(&corpus.join("platform"), ".");
    let written = stack.read("stack.yaml");
    for file in written.lines().filter_map(|line| line.trim().strip_prefix("chart: ../charts/")) {
        stack.copy(&corpus.join("charts").join(file), &format!("../served/{file}"));
        let metadata = stack.helm(Helm::V4, &format!("show chart ../served/{file}")).succeeds().stdout;
        let name = metadata.lines().find_map(|line| line.strip_prefix("name: ")).unwrap();
        stack.edit("stack.yaml", &format!("../charts/{file}"), &format!("served/{name}"));
    }
    stack.helm(Helm::V4, "repo index ../served").succeeds();
    let server = FileServer::start(stack.path("../served"));
    stack.edit(
        "stack.yaml",
        "releases:",
        &format!("repositories: {{served: 'http://{}'}}\nreleases:", server.address),
    );

    stack.run("handoff flux --out flux").succeeds();
    assert_eq!(validate(&stack, "flux"), 13);
    for node in stack.run_json("plan").succeeds().json()["nodes"].as_array().unwrap() {
        let spec = spec_of(&stack, "flux/releases.yaml", node["name"].as_str().unwrap());
        let identity = ["releaseName", "targetNamespace", "storageNamespace"].map(|key| &spec[key]);
        assert_eq!(identity, [&node["name"], &node["namespace"], &node["namespace"]]);
        assert_eq!(after(&spec).split_whitespace().count(), node["needs"].as_array().unwrap().len());
    }
    let podinfo = spec_of(&stack, "flux/releases.yaml", "podinfo");
    assert_eq!(podinfo["values"], json!({"serviceMonitor": {"enabled": true}}));
    assert_eq!(after(&podinfo), "redis monitoring");
}

#[test]
fn every_kind_keeps_its_order_and_no_secret_is_written() {
    let Some(stack) = with_flux_crds("mixed") else { return };
    let secret =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: plain}}, stringData: {{a: {SECRET}}}}}");
    stack.chart("app", &[SETTINGS]).chart("bare", &[&settings("{{ .Release.Name }}", "")]);
    stack.file(".git/HEAD", "").file(".bowline.yaml", "secrets: {providers: {ci: {type: env}}}");
    stack.file("base.yaml", [&namespace("mixed"), CLAIM, &secret].join("\n---\n"));
    stack.file("values.yaml", format!("db: {{password: {SECRET}, user_unencrypted: shop}}"));
    let Some(key) = stack.encrypt("values.yaml") else { return };
    let page = resource("page", &settings("page", "a: '${schema.spec.a}', b: '${schema.spec.b}'"));
    stack.definition("Site", "spec: {a: string, b: string}", &[&page]);
    let data = "object(\"ConfigMap\", \"settings\").data";
    stack.nodes(&[
        "name: base, path: base.yaml",
        &format!(
            "name: db, chart: ./app, values: [values.yaml], set: {{colour: blue, extra: 'secret://ci/TOKEN'}},
             outputs: {{colour: '${{{data}.colour}}', token: '${{{data}.extra}}'}}"
        ),
        "name: api, chart: ./bare, inputs: {open: '${outputs.db.colour}', env: [a, '${outputs.db.token}']}",
        "name: site, definition: Site.yaml, spec: {a: '${outputs.db.colour}', b: '${outputs.db.token}'}",
        "name: late, chart: ./bare, wave: 1, verify: {enabled: true}, apply: {postRenderer: {command: [cat]}},
         hooks: {postApply: [{name: notify, type: script, script: {command: ['true']}}]}",
    ]);
    let run = |arguments: &str| {
        let mut command = stack.command(arguments);
        stack.start(command.env("TOKEN", SECRET).env("SOPS_AGE_KEY", &key)).finish()
    };
    run("handoff flux --out early").succeeds().prints("the outputs that it reads are left out");
    run("apply").succeeds();
    let printed = run("handoff flux --out deploy/flux").succeeds().to_string();
    let written = all_text(&stack.path("deploy"));
    assert!(
        ![&written, &printed].iter().any(|text| text.contains(SECRET) || text.contains("ENC[")),
        "{written}"
    );

    let kustomization = |name| spec_of(&stack, "deploy/flux/kustomizations.yaml", name);
    assert_eq!(
        ["base", "db", "api", "rgd-site", "site", "late"].map(|name| after(&kustomization(name))),
        ["", "base", "base", "base db", "base db site", "base site"]
    );
    assert_eq!(kustomization("db")["path"], "./deploy/flux/nodes/db");
    let node = |name| spec_of(&stack, &format!("deploy/flux/nodes/{name}/objects.yaml"), name);
    assert_eq!([after(&node("api")), after(&node("late"))], ["db", "api db"]);
    assert_eq!(node("db")["chart"]["spec"]["chart"], "./app");
    assert_eq!(node("db")["values"], json!({"colour": "blue", "db": {"user_unencrypted": "shop"}}));
    assert_eq!(node("api")["values"], json!({"open": "blue"}));
    assert!(node("api")["valuesFrom"][0]["name"].as_str().unwrap().ends_with("-values"));
    assert_eq!(node("site"), json!({"a": "blue", "b": "${spec_b}"}));
    assert_eq!(node("late")["suspend"], true);
    let base = documents(&stack, "deploy/flux/nodes/base/objects.yaml");
    assert_eq!(
        base.iter().map(|it| it["metadata"]["namespace"].as_str()).collect::<Vec<_>>(),
        [None, Some("mixed")]
    );
    assert!(
        base.iter()
            .all(|it| it["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled")
    );

    let listed = stack.read("deploy/flux/NOT-HANDED-OVER.txt");
    for gap in [
        "`db.password` (from a SOPS file), `extra` (from secret://ci/TOKEN)",
        "the whole list `env`",
        "`spec_b`",
        "the Secret `plain` is not written",
        "none of its hooks: `notify`",
        "`verify`",
        "post-renderer",
        "needs kro",
    ] {
        assert!(listed.contains(gap) && printed.contains(gap), "{gap}:\n{listed}");
    }
    let folders = ["", "/nodes/base", "/nodes/db", "/nodes/api", "/nodes/late"];
    assert_eq!(folders.map(|folder| validate(&stack, &format!("deploy/flux{folder}"))), [6, 2, 1, 1, 1]);

    run("handoff flux --out deploy/flux").succeeds();
    stack.edit("deploy/flux/nodes/db/objects.yaml", "blue", "edited");
    run("handoff flux --out deploy/flux").fails_with(&["exists with other content"]);
}

#[test]
fn clusters_get_a_folder_each_and_charts_out_of_reach_are_copied() {
    let stack = TestStack::offline("copies");
    stack.chart("app", &[SETTINGS]).chart("part", &[&settings("part", "")]);
    stack.edit(
        "app/Chart.yaml",
        "version:",
        "dependencies: [{name: part, repository: 'file://../part'}]\nversion:",
    );
    stack.helm(Helm::V4, "package part -d served").succeeds();
    stack.helm(Helm::V4, "repo index served").succeeds();
    symlink(stack.path("served"), stack.path("../link")).unwrap();
    let server = FileServer::start(stack.path("served"));
    stack.stack(&format!(
        "repositories: {{private: 'http://user:{SECRET}@{}'}}
releases:
  - {{name: app, chart: ./app, cluster: {{name: east}}, namespace: a}}
  - {{name: app, chart: ./app, cluster: {{name: east}}, namespace: b}}
  - {{name: part, chart: private/part, chartVersion: ^1, cluster: {{name: eks/west}}, needs: [east/a/app]}}",
        server.address
    ));
    let report = stack.run_json("handoff flux --out ../link/out").succeeds().json();
    assert_eq!(report["clusters"], json!({"east": "east/", "eks/west": "eks-west/"}));
    assert!(report["gaps"].to_string().contains("cannot wait for `east/a/app`"), "{report}");
    assert!(!all_text(&stack.path("served/out")).contains(SECRET));

    let release = spec_of(&stack, "served/out/east/releases.yaml", "b-app");
    assert_eq!(release["chart"]["spec"]["chart"], "./east/charts/app");
    let copied = stack.helm(Helm::V4, "template app served/out/east/charts/app").succeeds().stdout;
    assert_eq!(copied, stack.run("template app ./app").succeeds().stdout);
    assert_eq!(
        spec_of(&stack, "served/out/eks-west/releases.yaml", "part")["chart"]["spec"]["version"],
        "1.0.0"
    );
    assert!(
        documents(&stack, "served/out/eks-west/sources.yaml")[0]["spec"]["secretRef"]["name"].is_string()
    );
}

#[test]
fn no_secret_comes_along_in_a_chart_a_number_or_a_definition() {
    let stack = TestStack::offline("strays");
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pin"}, "stringData": {"a": value}});
    let mut definition = json!({
        "apiVersion": "kro.run/v1alpha1",
        "kind": "ResourceGraphDefinition",
        "metadata": {"name": "vault"},
        "spec": {
            "schema": {"apiVersion": "v1alpha1", "kind": "Vault", "spec": {"a": "string"}},
            "resources": [{"id": "pin", "template": secret(SECRET)}],
        },
    });
    let copy = definition.to_string();
    definition["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": copy});
    stack.file("saved.yaml", definition.to_string());
    stack.file(
        "plain.yaml",
        format!("{copy}\n---\n{}", secret("PIN").to_string().replace("\"PIN\"", "918273")),
    );
    stack.chart("app", &[&settings("app", "")]).file("app/secrets.yaml", format!("token: {SECRET}"));
    stack.file(".bowline.yaml", "secrets: {providers: {local: {type: file, path: app/secrets.yaml}}}");
    stack.nodes(&[
        "name: app, chart: ./app",
        "name: plain, path: plain.yaml, namespace: other",
        "name: saved, definition: saved.yaml",
    ]);
    stack
        .run("handoff flux --out out")
        .fails_with(&["the file of a secret provider", "charts/app/secrets.yaml"]);
    assert!(!stack.path("out").exists());

    stack.file("app/.helmignore", "secrets.yaml");
    stack
        .run("handoff flux --out out")
        .succeeds()
        .prints("the Secret `pin` is not written")
        .prints("the ResourceGraphDefinition `vault` is not written");
    let written = all_text(&stack.path("out"));
    assert!(!written.contains(SECRET) && !written.contains("918273"), "{written}");
}

#[test]
fn what_flux_would_do_otherwise_is_listed() {
    let stack = TestStack::offline("otherwise");
    stack.chart("app", &[SETTINGS]);
    stack.file(
        "job.yaml",
        "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0}}",
    );
    stack.nodes(&[
        "name: app, chart: ./app, apply: {serverSide: false, replace: [{kind: Job, name: once}]}",
        "name: job, path: job.yaml, delete: {timeout: 1h}, diff: {ignore: [{kind: Job, path: spec.parallelism}]}",
    ]);
    stack
        .run("handoff flux --out it's;out")
        .succeeds()
        .prints("`apply.replace`, `apply.serverSide`")
        .prints("`diff.ignore`, `delete.timeout`")
        .prints("Flux runs the Job `once` again")
        .prints(r"-k 'it'\''s;out/'");
}

#[test]
fn flux_may_not_prune_a_stateful_set_that_takes_its_claims_along() {
    let stack = TestStack::offline("retention");
    let set = |name: &str, policy: &str| {
        let spec = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec})
    };
    stack.file("all.yaml", format!("{}\n---\n{}", set("a", "Delete"), set("b", "Retain")));
    stack.nodes(&["name: all, path: all.yaml"]).run("handoff flux --out out").succeeds();
    let mark = |set: &Value| set["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"].clone();
    let marks: Value = documents(&stack, "out/nodes/all/objects.yaml").iter().map(mark).collect();
    assert_eq!(marks, json!(["disabled", null]));
}

#[test]
fn a_release_whose_password_an_upgrade_would_change_is_suspended() {
    let stack = TestStack::offline("regenerated");
    let secret = |entries: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\n{entries}");
    let looked_up = r#"{{ lookup "v1" "Secret" .Release.Namespace "db" | dig "data" "password" (randAlpha 9 | b64enc) }}"#;
    stack
        .chart(
            "fresh",
            &[&secret(
                "stringData: {user: admin, password: {{ .Values.password | default (randAlpha 9) }} }",
            )],
        )
        .chart("kept", &[&secret(&format!("data: {{password: {looked_up} }}"))])
        .chart(
            "signed",
            &[&secret(
                r#"{{ $ca := genCA "a" 1 }}data: {crt: {{ b64enc $ca.Cert }}, key: {{ b64enc $ca.Key }} }"#,
            )],
        )
        .releases(&[
            "name: fresh, namespace: a, chart: ./fresh",
            "name: given, namespace: b, chart: ./fresh, set: {password: given}",
            "name: kept, namespace: c, chart: ./kept",
            "name: signed, namespace: d, chart: ./signed",
        ]);
    stack
        .run("handoff flux --out out")
        .succeeds()
        .prints("would generate these anew: Secret db, key password\n");
    let is_suspended = |name| spec_of(&stack, "out/releases.yaml", name)["suspend"] == true;
    assert_eq!(["fresh", "given", "kept", "signed"].map(is_suspended), [true, false, false, false]);
}

#[test]
fn variables_patches_and_the_labels_of_namespaces_are_handed_over() {
    let stack = TestStack::offline("handed");
    stack.chart("app", &[&settings("a", "v: one")]).file(".git/HEAD", "").stack(
        "vars: {tag: old}\nreleases:\n- {name: 'app-${each}', forEach: [a, b], enabled: '${each == \"a\"}', chart: ./app, shared: true,\n  \
        setString: {tag: '${vars.tag}'}, apply: {createNamespace: {labels: {team: red}}},\n  \
        patches: [{target: {kind: ConfigMap, name: 'a*'}, patch: {data: {v: two}}}]}",
    );
    stack.run("handoff flux --out flux --var tag=2").succeeds().prints("it is shared");
    let (spec, written) = (spec_of(&stack, "flux/releases.yaml", "app-a"), all_text(&stack.path("flux")));
    assert_eq!(spec["values"], json!({"tag": "2"}));
    assert!(written.contains("team: red") && !written.contains("app-b"), "{written}");

    let Some(kubectl) = find_program("kubectl") else { return };
    let patches = &spec["postRenderers"][0]["kustomize"]["patches"];
    stack.file("../k/kustomization.yaml", json!({"resources": ["a.yaml"], "patches": patches}).to_string());
    stack.file("../k/a.yaml", settings("a", "v: one"));
    stack
        .start(Command::new(kubectl).arg("kustomize").arg(stack.path("../k")))
        .finish()
        .succeeds()
        .prints("v: two");
}

#[test]
fn a_patched_composition_is_handed_over_suspended() {
    let stack = TestStack::offline("handed-graph");
    let node = stack.source("graph", "site", &[&settings("a", "v: one")]);
    stack.nodes(&[&format!("{node}, patches: [{{target: {{name: a}}, patch: {{data: {{v: two}}}}}}]")]);
    stack.run("handoff flux --out flux").succeeds().prints("kro would undo its patches");
    assert_eq!(spec_of(&stack, "flux/kustomizations.yaml", "site")["suspend"], true);
}
