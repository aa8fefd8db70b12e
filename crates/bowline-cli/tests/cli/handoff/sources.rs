//! Flux gets the very chart that bowline deploys.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{HTPASSWD, all_text, documents, push, spec_of};
use crate::support::definitions::settings;
use crate::support::documents::{CLAIM, SETTINGS};
use crate::support::{FileServer, Helm, TestStack, find_program};

fn chart_of(stack: &TestStack, release: &str) -> Value {
    spec_of(stack, "out/releases.yaml", release)["chart"]["spec"]["chart"].take()
}

/// Asserts that Helm renders the chart that Flux is given as bowline renders the one in the folder.
#[track_caller]
fn assert_copied_whole(stack: &TestStack, release: &str, copy: &str) {
    assert_eq!(chart_of(stack, release), copy);
    let theirs = stack.helm(Helm::V4, &format!("template {release} {copy}")).succeeds().stdout;
    assert_eq!(theirs, stack.run(&format!("template {release} ./{release}")).succeeds().stdout);
}

#[test]
fn a_chart_is_copied_if_one_of_its_files_would_not_reach_flux() {
    let Some(_) = find_program("git") else { return };
    let stack = TestStack::offline("dropped");
    let names = ["plain", "linked", "pictured", "untracked", "hidden", "edited"];
    for name in names {
        stack.chart(name, &[&settings(name, "logo: '{{ .Files.Get \"logo.png\" }}'")]);
    }
    stack.file("claim.yaml", CLAIM).file("pictured/logo.png", "picture");
    symlink("../../claim.yaml", stack.path("linked/templates/claim.yaml")).unwrap();
    stack.file("untracked/templates/local.yaml", settings("local", "")).file(".gitignore", "local.yaml");
    stack
        .file("hidden/templates/more.yaml", settings("more", ""))
        .file(".sourceignore", "/hidden/templates/more.yaml");
    stack
        .releases(&names.map(|name| format!("name: {name}, chart: ./{name}")).each_ref().map(String::as_str));
    stack.commit_all(".").file("edited/templates/new.yaml", settings("new", ""));

    stack
        .run("handoff flux --out out")
        .succeeds()
        .prints("linked/templates/claim.yaml is behind a symbolic link");
    assert_eq!(chart_of(&stack, "plain"), "./plain");
    for copy in ["linked", "pictured.tgz", "untracked.tgz", "hidden", "edited"] {
        assert_copied_whole(&stack, copy.trim_end_matches(".tgz"), &format!("./out/charts/{copy}"));
    }
}

#[test]
fn a_chart_is_copied_if_flux_would_resolve_other_dependencies() {
    let stack = TestStack::offline("resolved");
    stack.chart("db", &[&settings("db", "version: '{{ .Chart.Version }}'")]).file(".git/HEAD", "");
    let publish = |version: &str| {
        stack.helm(Helm::V4, &format!("package db --version {version} -d ../served")).succeeds();
        stack.helm(Helm::V4, "repo index ../served").succeeds();
    };
    publish("1.0.0");
    let server = FileServer::start(stack.path("../served"));
    let served = format!("name: db, repository: 'http://{}'", server.address);
    for (name, dependency) in [
        ("ranged", format!("{served}, version: ^1")),
        ("exact", format!("{served}, version: 1.0.0")),
        ("middle", "name: db, repository: 'file://../db', version: 1.0.0".to_owned()),
        ("nested", "name: middle, repository: 'file://../middle', version: 1.0.0".to_owned()),
    ] {
        stack.chart(name, &[&settings(name, "")]);
        stack.edit(
            &format!("{name}/Chart.yaml"),
            "version:",
            &format!("dependencies: [{{{dependency}}}]\nversion:"),
        );
    }
    let names = ["ranged", "exact", "middle", "nested"];
    stack.releases(
        &names.map(|it| format!("name: {it}, namespace: {it}, chart: ./{it}")).each_ref().map(String::as_str),
    );
    stack.run("lock").succeeds();
    publish("1.1.0");

    stack.run("handoff flux --out out").succeeds();
    assert_eq!(
        names.map(|name| chart_of(&stack, name)),
        ["./out/charts/ranged", "./exact", "./middle", "./out/charts/nested"]
    );
    assert_copied_whole(&stack, "nested", "./out/charts/nested");
    stack.helm(Helm::V4, "template a out/charts/ranged").succeeds().prints("version: '1.0.0'");
}

#[test]
fn a_registry_is_named_with_its_tag_or_digest_even_behind_an_index() {
    let stack = TestStack::offline("registries");
    let Some((_registry, host)) = stack.registry(None) else { return };
    stack
        .chart("web", &[SETTINGS])
        .chart("labelled", &[&settings("labelled", "version: '{{ .Chart.Version }}'")]);
    let [web, labelled] = ["web", "labelled"].map(|name| push(&stack, name, &host, ""));
    let entry =
        json!({"name": "web", "version": "1.0.0", "urls": [format!("oci://{host}/charts/web:1.0.0")]});
    stack.file("../served/index.yaml", json!({"apiVersion": "v1", "entries": {"web": [entry]}}).to_string());
    let server = FileServer::start(stack.path("../served"));
    stack.stack(&format!(
        "repositories: {{vendor: 'http://{}'}}\nreleases:
  - {{name: indexed, namespace: a, chart: vendor/web}}
  - {{name: pinned, namespace: b, chart: 'oci://{host}/charts/web@{web}'}}
  - {{name: labelled, namespace: c, chart: 'oci://{host}/charts/labelled@{labelled}'}}",
        server.address
    ));
    stack.run("handoff flux --out out").succeeds().prints("Flux would add its digest to the version");

    let [repository, manifest] = &documents(&stack, "out/sources.yaml")[..] else {
        panic!("{}", stack.read("out/sources.yaml"))
    };
    let url = format!("oci://{host}/charts");
    assert_eq!(repository["spec"], json!({"type": "oci", "url": url, "insecure": true, "interval": "10m"}));
    assert_eq!(spec_of(&stack, "out/releases.yaml", "indexed")["chart"]["spec"]["version"], "1.0.0");
    assert_eq!(manifest["spec"]["ref"], json!({"digest": web}));
    assert_eq!(
        spec_of(&stack, "out/releases.yaml", "pinned")["chartRef"]["name"],
        manifest["metadata"]["name"]
    );
    assert_eq!(chart_of(&stack, "labelled"), "./charts/labelled");
}

#[test]
fn the_stacks_login_goes_to_the_cluster_and_a_persons_own_does_not() {
    let stack = TestStack::new("handed-logins");
    let Some((_registry, host)) = stack.registry(Some(HTPASSWD)) else { return };
    stack.chart("web", &[SETTINGS]);
    push(&stack, "web", &host, "--username me --password HUSH");
    let hand_over = |keys: &str| {
        fs::remove_dir_all(stack.path("out")).ok();
        stack.stack(&format!("repositories: {{own: {{url: 'oci://{host}/charts', {keys}}}}}\nreleases: [{{name: web, chart: own/web}}]"));
        let run = stack.run("handoff flux --out out --flux-namespace handed-logins").succeeds();
        assert!(!all_text(&stack.path("out")).contains("HUSH"));
        (
            run,
            documents(&stack, "out/sources.yaml")[0]["spec"]["secretRef"]["name"]
                .as_str()
                .unwrap()
                .to_owned(),
        )
    };
    stack
        .helm(Helm::V4, &format!("registry login {host} --plain-http --username me --password HUSH"))
        .succeeds();
    let (run, secret) = hand_over("");
    run.prints("put them into the Secret");
    assert!(!stack.has("Secret", &secret));

    let (_, secret) = hand_over("username: me, password: HUSH");
    assert_eq!(stack.get("Secret", &secret)["data"], json!({"username": "bWU=", "password": "SFVTSA=="}));
}

#[test]
fn a_chart_that_was_published_again_since_it_was_locked_is_copied() {
    let stack = TestStack::offline("republished");
    let publish = |data: &str| {
        stack.chart("web", &[&settings("web", data)]).helm(Helm::V4, "package web -d ../served").succeeds();
        stack.helm(Helm::V4, "repo index ../served").succeeds();
    };
    publish("a: locked");
    let server = FileServer::start(stack.path("../served"));
    stack.stack(&format!(
        "repositories: {{own: 'http://{}'}}\nreleases: [{{name: web, chart: own/web}}]",
        server.address
    ));
    stack.run("lock").succeeds();
    publish("a: changed");
    stack.run("handoff flux --out out").succeeds().prints("other content for that version");
    assert!(stack.read("out/charts/web/templates/all.yaml").contains("a: locked"));
}
