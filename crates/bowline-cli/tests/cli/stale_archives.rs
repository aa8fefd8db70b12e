//! Archives under a chart folder's `charts/` that `Chart.yaml` or `Chart.lock` has moved on from.

use std::fs;

use crate::support::{Helm, TestStack};

const VERSION: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Chart.Name }}-{{ .Chart.Version }}'}}";

fn describe(stack: &TestStack, folder: &str, name: &str, version: &str, dependencies: &str) {
    let text = format!("apiVersion: v2\nname: {name}\nversion: {version}\ndependencies: [{dependencies}]\n");
    stack.file(&format!("{folder}/Chart.yaml"), text).file(&format!("{folder}/templates/all.yaml"), VERSION);
}

fn on(stack: &TestStack, name: &str, range: &str) -> String {
    format!("{{name: {name}, version: '{range}', repository: 'file://{}'}}", stack.path(name).display())
}

/// Builds the dependencies of the chart in `folder` with db 1.0.0, and then takes in an upgrade to db 1.1.0.
fn upgraded_elsewhere(folder: &str, range: &str) -> TestStack {
    let stack = TestStack::offline("stale");
    describe(&stack, "db", "db", "1.0.0", "");
    describe(&stack, folder, "web", "1.0.0", &on(&stack, "db", "^1"));
    stack.helm(Helm::V4, &format!("dependency update {folder}")).succeeds();
    let charts = stack.path(&format!("{folder}/charts"));
    fs::rename(&charts, stack.path("old")).unwrap();
    describe(&stack, "db", "db", "1.1.0", "");
    describe(&stack, folder, "web", "1.0.0", &on(&stack, "db", range));
    stack.helm(Helm::V4, &format!("dependency update {folder}")).succeeds();
    fs::remove_dir_all(&charts).unwrap();
    fs::rename(stack.path("old"), charts).unwrap();
    stack.app("");
    stack
}

#[track_caller]
fn assert_renders(stack: &TestStack, present: &str, absent: &str) {
    let run = stack.run("template").succeeds();
    assert!(run.stdout.contains(present) && !run.stdout.contains(absent), "{run}");
}

#[test]
fn a_stack_takes_the_version_that_is_asked_for_and_one_chart_renders_as_with_helm() {
    for (range, reason) in [("1.1.0", "Chart.yaml asks for db 1.1.0"), ("^1", "Chart.lock asks for db 1.1.0")]
    {
        let stack = upgraded_elsewhere("app", range);
        assert_renders(&stack, "db-1.1.0", "db-1.0.0");
        stack.run("validate").succeeds().prints("app/charts/db-1.0.0.tgz").prints(reason);

        let alone = stack.run("template x ./app").succeeds().prints(reason);
        assert_eq!(alone.stdout, stack.helm(Helm::V4, "template x ./app").succeeds().stdout);
    }
}

#[test]
fn a_folder_under_charts_is_held_to_its_own_files() {
    let stack = upgraded_elsewhere("app/charts/web", "1.1.0");
    describe(&stack, "app", "app", "1.0.0", "");
    assert_renders(&stack, "db-1.1.0", "db-1.0.0");
}

#[test]
fn a_packaged_chart_is_used_as_it_is() {
    let stack = upgraded_elsewhere("app", "^1");
    stack.helm(Helm::V4, "package app").succeeds();
    stack.releases(&["name: app, chart: ./web-1.0.0.tgz"]);
    assert_renders(&stack, "db-1.0.0", "db-1.1.0");
    assert_eq!(stack.run("template x ./web-1.0.0.tgz").succeeds().stderr, "");
}

#[test]
fn an_unlisted_archive_is_stale_only_where_helm_manages_the_folder() {
    let stack = upgraded_elsewhere("app", "^1");
    describe(&stack, "app", "web", "1.0.0", "");
    assert_renders(&stack, "web-1.0.0", "db-1");
    fs::remove_file(stack.path("app/Chart.lock")).unwrap();
    assert_renders(&stack, "db-1.0.0", "db-1.1.0");
}

#[test]
fn an_archive_that_cannot_be_replaced_is_named_in_the_error() {
    let stack = upgraded_elsewhere("app", "^1");
    fs::remove_file(stack.path("app/Chart.lock")).unwrap();
    describe(&stack, "app", "web", "1.0.0", "{name: db, version: ^2}");
    stack.run("template").fails_with(&["cannot get the dependency `db`", "Chart.yaml asks for db ^2"]);
}
