//! Folders, archives and their dependencies.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use bowline_core::{Limit, Limits};
use bowline_source::{Loaded, Options, Sources};

use crate::server::Server;
use crate::support::{Home, says, sendable};

pub fn subcharts(loaded: &Loaded) -> Vec<String> {
    let metadata = loaded.chart.subcharts().iter().map(|chart| chart.metadata());
    metadata.map(|metadata| format!("{}-{}", metadata.name, metadata.version)).collect()
}

pub fn depending_on(entries: &[(&str, &str, &str)]) -> String {
    let line = |&(name, version, repository)| {
        format!("- {{name: {name}, version: '{version}', repository: '{repository}'}}\n")
    };
    format!("dependencies:\n{}", entries.iter().map(line).collect::<String>())
}

#[tokio::test]
async fn a_folder_holds_what_helm_packages() {
    let home = Home::new();
    home.chart("web", "web", "1.2.0", "");
    home.chart("web/charts/inner", "inner", "1.0.0", "");
    home.write("web/.helmignore", "*.md\r\nscratch/\r\n");
    for name in
        ["a.md", "scratch/x", "templates/.hidden", "templates/a.yaml", "charts/inner/b.md", "../shared/c.txt"]
    {
        home.write(&format!("web/{name}"), "\u{feff}text");
    }
    symlink("../shared", home.path("web/linked")).unwrap();
    symlink("../shared/c.txt", home.path("web/d.txt")).unwrap();
    home.helm("package web");
    home.write("web/.bowline/state.db", "state");
    home.write("web/bowline.lock", "{}");
    home.write("web/.git/config", "a token");

    let folder = home.load(home.options(), "web", "^1").await.unwrap();
    let archive = home.load(home.options(), "./web-1.2.0.tgz", "").await.unwrap();
    assert_eq!(folder.chart.digest(), archive.chart.digest());
    assert_eq!((folder.version.as_str(), folder.path), ("1.2.0", Some(home.path("web"))));
    says(&home.load(home.options(), "web", "^2").await, "has version 1.2.0, but `^2` is asked for");
}

#[tokio::test]
async fn a_local_chart_is_read_once_and_needs_no_settings() {
    let home = Home::new();
    home.chart("charts/web", "web", "1.0.0", "");
    home.write(".config/helm/repositories.yaml", "[");
    home.write("bowline.lock", "[");
    let sources = Arc::new(Sources::new(home.options()));
    let [first, second] = ["charts/web", "./charts/../charts/web/"].map(|reference| {
        let (sources, request) = (Arc::clone(&sources), home.request(reference, ""));
        tokio::spawn(async move { sendable(sources.chart(&request)).await.unwrap().chart })
    });
    assert!(Arc::ptr_eq(&first.await.unwrap(), &second.await.unwrap()));
    assert!(!home.path(".cache").exists());
    assert_eq!(home.request("charts/web", "").local_path(), Some(home.path("charts/web")));
    assert_eq!(home.request("shop/web", "").local_path(), None);
}

#[tokio::test]
async fn a_missing_chart_says_where_it_was_looked_for() {
    let home = Home::new();
    home.chart("charts/web", "web", "1.0.0", "");
    for (reference, words) in [
        ("charts/wbe", "did you mean `charts/web`?"),
        ("./chart/web", "charts/web?"),
        ("charts", "it has no Chart.yaml"),
        ("shpo/web", "did you mean the repository `shop`?"),
        ("other/web", "repositories.yaml"),
        ("s3://bucket/web.tgz", "no plugin of Helm's serves s3://"),
        ("", "was not found"),
    ] {
        says(&home.load(home.with_shop("http://127.0.0.1:1"), reference, "").await, words);
    }
}

#[tokio::test]
async fn odd_entries_are_refused_unless_ignored() {
    let home = Home::new();
    for (name, target, words) in
        [("looping", "..", "a folder that contains it"), ("dangling", "gone", "leads nowhere")]
    {
        home.chart(&format!("{name}/web"), "web", "1.0.0", "");
        symlink(target, home.path(&format!("{name}/web/link"))).unwrap();
        says(&home.load(home.options(), &format!("{name}/web"), "").await, words);
        home.write(&format!("{name}/web/.helmignore"), "link");
        home.load(home.options(), &format!("{name}/web"), "").await.unwrap();
    }
    home.chart("web", "web", "1.0.0", "");
    home.write("web/large", [0; 200]);
    let limits = Limits::default().with(Limit::ChartFileBytes, 100);
    says(&home.load(Options { limits, ..home.options() }, "web", "").await, "BOWLINE_LIMIT_CHART_FILE_BYTES");
    home.run("mkfifo", &["web/pipe"]);
    says(&home.load(home.options(), "web", "").await, "neither a file nor a folder");
}

#[tokio::test]
async fn dependencies_are_those_that_helm_would_build() {
    let home = Home::new();
    home.publish("db", &["1.0.0", "2.0.0"], "first");
    let server = Server::files(home.path("site"));
    home.helm(&format!("repo add shop {}", server.url));
    home.chart("common", "common", "0.1.0", "");
    let declared = depending_on(&[("common", ">=0.1 <1", "file://../common"), ("db", "^1", "@shop")])
        + &format!(
            "- {{name: db, alias: next, version: 2.x, repository: '{}', tags: [a], condition: b}}",
            server.url
        );
    home.chart("web", "web", "1.0.0", &declared);
    home.helm("dependency update web");
    let built = home.load(home.options(), "web", "").await.unwrap();
    fs::remove_dir_all(home.path("web/charts")).unwrap();
    home.publish("db", &["1.1.0"], "later");

    let locked = home.load(home.options(), "web", "").await.unwrap();
    assert_eq!(locked.chart.digest(), built.chart.digest());
    assert!(!home.path("web/charts").exists());

    fs::remove_file(home.path(".config/helm/repositories.yaml")).unwrap();
    assert_eq!(home.load(home.options(), "web", "").await.unwrap().chart.digest(), built.chart.digest());

    home.chart("web", "web", "1.0.0", &declared.replace("^1", "~1"));
    says(&home.load(home.with_shop(&server.url), "web", "").await, "Chart.lock is out of date");

    fs::remove_file(home.path("web/Chart.lock")).unwrap();
    let free = home.load(home.with_shop(&server.url), "web", "").await.unwrap();
    assert_eq!(subcharts(&free), ["common-0.1.0", "db-1.1.0", "db-2.0.0"]);
}

#[tokio::test]
async fn bad_dependencies_are_explained() {
    let home = Home::new();
    home.chart("other", "other", "1.0.0", &depending_on(&[("web", "*", "file://../web")]));
    home.chart("plain", "plain", "1.0.0", "");
    for (dependency, words) in [
        (("other", "*", "file://../other"), "form a cycle"),
        (("plain", "^2", "file://../plain"), "but `^2` is asked for"),
        (("db", "*", "file://../plain"), "is called `plain`"),
        (("db", "*", ""), "has no `repository`"),
        (("db", "*", "@shop"), "the repository `@shop` is unknown"),
    ] {
        home.chart("web", "web", "1.0.0", &depending_on(&[dependency]));
        says(&home.load(home.options(), "web", "").await, words);
    }
}

/// Each level's two charts depend on both of the next, so there are 2^30 paths from the top.
#[tokio::test]
async fn a_deep_lattice_of_folders_is_walked_once() {
    let home = Home::new();
    for level in 0..40 {
        let [a, b] = ["a", "b"].map(|name| format!("file://../{name}{}", level + 1));
        let next = if level < 39 { depending_on(&[("a", "*", &a), ("b", "*", &b)]) } else { String::new() };
        for name in ["a", "b"] {
            home.chart(&format!("{name}{level}"), name, "1.0.0", &next);
        }
    }
    assert_eq!(subcharts(&home.load(home.options(), "a9", "").await.unwrap()), ["a-1.0.0", "b-1.0.0"]);
    says(&home.load(home.options(), "a0", "").await, "nest more than 32 deep");
}
