//! Edges, waves, order, and the forms in which a plan is written.

use bowline_core::event::Command;
use insta::assert_snapshot;

use crate::support::{edges, groups, names, node, releases, stack};

#[test]
fn a_need_is_a_name_a_qualified_name_or_an_id() {
    let plan = releases(&[
        "db, namespace: a",
        "db, namespace: b, needs: [db]",
        "dns, cluster: {name: 'arn:cluster/edge'}",
        "near, namespace: a, needs: [db, a/db]",
        "far, namespace: c, needs: [b/db, near, 'arn:cluster/edge/default/dns']",
    ])
    .plan();
    assert_snapshot!(edges(&plan), @r"
    near needs db: declared at stack.yaml:5:50
    db needs db: declared at stack.yaml:3:48
    far needs arn:cluster/edge/default/dns: declared at stack.yaml:6:61
    far needs b/db: declared at stack.yaml:6:49
    far needs near: declared at stack.yaml:6:55
    ");
}

#[test]
fn a_need_is_moved_to_the_wave_of_its_dependent() {
    let plan = releases(&[
        "app, wave: 1, needs: [db]",
        "db, wave: 5, needs: [disk]",
        "disk, wave: 9",
        "late, wave: 2",
        "z",
    ])
    .plan();
    assert_eq!(["app", "db", "disk", "late"].map(|name| node(&plan, name).effective_wave), [1, 1, 1, 2]);
    assert_eq!(names(&plan, plan.order(Command::Apply)), "z disk db app late");
    assert_eq!(names(&plan, plan.order(Command::Delete)), "late app db disk z");
    assert_eq!(groups(&plan), "disk late z; db; app");
}

#[test]
fn only_a_dependent_in_the_same_cluster_moves_a_wave() {
    let plan = releases(&[
        "app, needs: [hub/default/bridge]",
        "base, wave: 3",
        "bridge, cluster: {name: hub}, wave: 2, needs: [default/default/base]",
        "first, cluster: {name: hub}",
    ])
    .plan();
    assert_eq!(["base", "bridge"].map(|name| node(&plan, name).effective_wave), [0, 2]);
}

#[test]
fn the_longest_chain_goes_first_among_equals() {
    let plan = releases(&["a", "x", "y, needs: [x]", "z, needs: [y]"]).plan();
    assert_eq!(names(&plan, plan.order(Command::Apply)), "x y a z");
    assert_eq!(names(&plan, plan.order(Command::Delete)), "z y a x");
}

#[test]
fn a_long_chain_and_a_long_cycle_do_not_recurse() {
    let chain = |first: &str| {
        let rest = (1..10_000).map(|number| format!("r{number}, needs: [r{}]", number - 1));
        releases(&[first.to_owned()].into_iter().chain(rest).collect::<Vec<_>>())
    };
    assert_eq!(chain("r0").plan().execution_groups().len(), 10_000);
    let cycle = &chain("r0, needs: [r9999]").load().unwrap_err().errors[0];
    assert_eq!((cycle.notes.len(), &*cycle.notes[15]), (31, "(9970 more)"));
}

#[test]
fn drawings_keep_names_as_text() {
    let plan =
        releases(&[r#"end, cluster: {name: 'a"]; <b>\'}"#, r#"web, needs: ['a"]; <b>\/default/end']"#])
            .plan();
    assert_snapshot!(plan.to_dot(), @r#"
    digraph "shop" {
      rankdir=LR;
      node [shape=box];
      subgraph cluster_0 {
        label="a\"]; <b>\\";
        "a\"]; <b>\\/default/end" [label="default/end"];
      }
      subgraph cluster_1 {
        label="default";
        "default/default/web" [label="default/web"];
      }
      "a\"]; <b>\\/default/end" -> "default/default/web";
    }
    "#);
    assert_snapshot!(plan.to_mermaid(), @r#"
    graph LR
      subgraph c0["a#34;#93;#59; #60;b#62;#92;"]
        n0["default/end"]
      end
      subgraph c1["default"]
        n1["default/web"]
      end
      n0 --> n1
    "#);
}

#[test]
fn the_json_form() {
    let root = "name: shop\nreleases: [{name: a, chart: ./a, chartVersion: ^1, values: [v.yaml], set: {password: x}}]";
    assert_snapshot!(serde_json::to_string_pretty(&stack(root).plan()).unwrap(), @r#"
    {
      "stackRoot": "/repo/shop",
      "stackName": "shop",
      "profile": null,
      "runner": {
        "concurrency": 32,
        "progressiveConcurrency": false,
        "kubeQPS": 0.0,
        "kubeBurst": 0,
        "limits": {
          "maxParallelPerNamespace": 0,
          "maxParallelKind": {},
          "parallelismGroupLimit": 1
        },
        "adaptive": {
          "mode": "balanced",
          "min": 1,
          "window": 20,
          "rampAfterSuccesses": 2,
          "rampMaxFailureRate": 0.3,
          "cooldownSevere": 4
        }
      },
      "hooks": {},
      "nodes": [
        {
          "id": "default/default/a",
          "name": "a",
          "namespace": "default",
          "cluster": {
            "name": "default"
          },
          "dir": "/repo/shop",
          "kind": "release",
          "chart": "./a",
          "chartVersion": "^1",
          "values": [
            "/repo/shop/v.yaml"
          ],
          "set": {
            "password": "***"
          },
          "tags": [],
          "wave": 0,
          "effectiveWave": 0,
          "critical": false,
          "needs": [],
          "inferredNeeds": [],
          "apply": {
            "atomic": true,
            "wait": true,
            "timeout": 300000000000,
            "createNamespace": false,
            "crds": "upgrade",
            "serverSide": true,
            "forceConflicts": false,
            "takeOwnership": false,
            "historyMax": 10,
            "skipSchemaValidation": false,
            "failureGrace": 20000000000,
            "crashLoopGrace": 180000000000
          },
          "delete": {
            "timeout": 300000000000
          },
          "verify": {
            "enabled": false,
            "failOnWarnings": true,
            "warnOnly": false,
            "eventsWindow": 900000000000,
            "timeout": 120000000000,
            "denyReasons": [],
            "allowReasons": [],
            "requireConditions": []
          },
          "hooks": {},
          "selectedBy": [],
          "executionGroup": 0
        }
      ],
      "order": [
        "default/default/a"
      ]
    }
    "#);
}

#[test]
fn the_json_form_has_no_credentials_of_a_url() {
    let root = "\
repositories: {private: 'https://me:HUSH@a.example/charts'}
hooks: {preApply: [{type: http, runOnce: true, http: {url: 'https://a.example/run?token=HUSH'}}]}
releases:
  - name: a
    chart: git+https://HUSH@a.example/r.git//web?ref=v1
    values: ['https://a.example/v.yaml?token=HUSH']
    hooks: {postDelete: [{type: http, http: {url: 'https://me:HUSH@a.example/node'}}]}
manifests: [{name: m, path: 'https://me:HUSH@a.example/m.yaml'}]
compositions: [{name: c, definition: 'https://me:HUSH@a.example/c', uses: ['https://a.example/u?HUSH']}]
";
    let shown = serde_json::to_string(&stack(root).plan()).unwrap();
    assert!(!shown.contains("HUSH"), "{shown}");
    assert!(shown.contains(r#""chart":"git+https://a.example/r.git//web?ref=v1""#), "{shown}");
}
