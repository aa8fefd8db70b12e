//! The commands that need no cluster.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::documents::SETTINGS;
use crate::support::{Helm, TestStack};

#[test]
fn plan_graph_and_template_show_the_stack() {
    let stack = TestStack::offline("shop");
    stack.chart("app", &[SETTINGS]).chart("empty", &[]);
    stack
        .releases(&["name: api, chart: ./app, needs: [db], set: {colour: blue}", "name: db, chart: ./empty"]);
    insta::assert_snapshot!(stack.run("plan"), @r#"
    exit: 0
    --- stdout
    Stack shop: 2 nodes, up to 32 at once

    GROUP  ID                SOURCE   NEEDS
    0      default/shop/db   ./empty  -
    1      default/shop/api  ./app    db
    "#);
    insta::assert_snapshot!(stack.run("graph --format mermaid"), @r#"
    exit: 0
    --- stdout
    graph LR
      subgraph c0["default"]
        n0["shop/api"]
        n1["shop/db"]
      end
      n1 --> n0
    "#);
    insta::assert_snapshot!(stack.run("template"), @r#"
    exit: 0
    --- stdout
    ---
    # Node: default/shop/db

    ---
    # Node: default/shop/api
    ---
    # Source: app/templates/all.yaml
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings}
    data:
      colour: blue
    "#);
}

/// Serves a folder on loopback until the process ends, and gives its URL.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = std::fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn a_locked_version_holds_until_it_is_updated() {
    let stack = TestStack::offline("lock");
    let publish = |version: &str| {
        stack.chart("app", &["kind: Version\nis: v{{ .Chart.Version }}"]).edit(
            "app/Chart.yaml",
            "1.0.0",
            version,
        );
        stack.helm(Helm::V4, "package app -d ../repository").succeeds();
        stack.helm(Helm::V4, "repo index ../repository").succeeds();
    };
    let url = serve(stack.path("../repository"));
    stack.stack(&format!(
        "repositories: {{local: '{url}'}}\nreleases: [{{name: app, chart: local/app, chartVersion: ^1}}]"
    ));
    publish("1.0.0");
    stack.run("lock").succeeds().prints("1.0.0");
    publish("1.1.0");
    stack.run("lock").succeeds().prints("up to date");
    stack.run("template").succeeds().prints("is: v1.0.0");
    stack.run("lock --update").succeeds().prints("1.1.0");
    stack.run("template --offline").succeeds().prints("is: v1.1.0");
}

#[test]
fn a_pasted_no_break_space_or_fence_is_named_in_values_and_manifests() {
    let stack = TestStack::offline("shop");
    stack.chart("app", &[SETTINGS]).file("values.yaml", "image:\n\u{a0}\u{a0}tag: two\n");
    stack.file("own.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: own}\ndata:\n  a:\u{a0}b\n");
    stack.file("helmfile.yaml", "releases: [{name: app, chart: ./app, values: [values.yaml]}]");
    stack.stack("releases: [{name: app, chart: ./app, values: [values.yaml]}]\nmanifests: [{name: own, path: own.yaml}]");
    for command in ["validate", "template", "template app ./app -f values.yaml", "helmfile template"] {
        stack.run(command).succeeds().prints("U+00A0").prints("values.yaml:2:1");
    }
    stack.run("validate").succeeds().prints("own.yaml:5:5");
    for file in ["own.yaml", "values.yaml"] {
        stack.file(file, "```yaml\na: b\n```\n").run("validate").fails_with(&[file, "code fence"]);
    }
}
