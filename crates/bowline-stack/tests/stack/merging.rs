//! Discovery, inheritance and the YAML rules.

use std::path::Path;
use std::time::Duration;

use bowline_stack::{CrdPolicy, HookAction, Node, Plan, When};
use serde_json::json;

use crate::support::{groups, node, pairs_by_key, release, stack};

fn set_pairs(node: &Node) -> Vec<String> {
    pairs_by_key(node).iter().map(|(key, pair)| format!("{key}={}", pair.value)).collect()
}

fn layered() -> Plan {
    let root = "
defaults:
  cluster: {name: prod, context: outer, kubeconfig: ~/kube/config}
  namespace: root
  values: [base.yaml, 'https://example.com/v.yaml']
  set: {a: root, b: root, c: root}
  tags: [all]
  apply: {atomic: no, timeout: 1m, crds: Skip, postRenderer: {command: [./fix.sh, ./arg]}}
  verify: {enabled: true, timeout: 10s, denyReasons: [Failed], allowReasons: [BackOff]}
profiles:
  dev:
    defaults: {namespace: profile, set: {b: profile}, tags: [dev]}
  other:
    defaults: {tags: [other]}
";
    let release = "
name: api
chart: ../../charts/api
cluster: {context: inner, name: ''}
values: [../shared.yaml]
set: {c: release}
tags: [all]
apply: {wait: false}
verify: {timeout: -1s, denyReasons: [], allowReasons: [Killing]}
";
    stack(root)
        .file("apps/stack.yaml", "defaults: {namespace: nested}")
        .file("apps/api/release.yaml", release)
        .file("db/release.yaml", "{name: db, chart: ., apply: {postRenderer: {command: []}}}")
        .variable("HOME", "/home/user")
        .profile("dev")
        .plan()
}

#[test]
fn inner_files_win_and_lists_grow() {
    let plan = layered();
    let api = node(&plan, "api");
    assert_eq!(api.id.as_str(), "prod/nested/api");
    assert_eq!(node(&plan, "db").id.as_str(), "prod/profile/db");
    assert_eq!(api.cluster.context.as_deref(), Some("inner"));
    assert_eq!(api.tags, ["all", "dev", "all"]);
    assert_eq!(set_pairs(api), ["a=root", "b=profile", "c=release"]);
    assert_eq!(pairs_by_key(api)["b"].place.to_string(), "stack.yaml:12:42");
    assert_eq!((api.apply.atomic, api.apply.wait, api.apply.crds), (false, false, CrdPolicy::Skip));
    assert_eq!((api.apply.timeout, api.verify.timeout), (Duration::from_mins(1), Duration::from_mins(2)));
    assert_eq!(
        (&api.verify.deny_reasons[..], &api.verify.allow_reasons[..]),
        (&["Failed".to_owned()][..], &["Killing".to_owned()][..])
    );
    assert_eq!(node(&plan, "db").apply.post_renderer, None);
}

#[test]
fn paths_start_from_the_file_that_wrote_them() {
    let plan = layered();
    let api = node(&plan, "api");
    let values: Vec<_> = release(api).layers.iter().filter_map(file_of).collect();
    assert_eq!(values, ["/repo/shop/base.yaml", "https://example.com/v.yaml", "/repo/shop/apps/shared.yaml"]);
    let chart = &release(api).chart;
    assert_eq!((&*chart.reference, &*chart.base), ("../../charts/api", Path::new("/repo/shop/apps/api")));
    assert_eq!(chart.place.location().excerpt.as_deref(), Some("chart: ../../charts/api"));
    let post_renderer = api.apply.post_renderer.as_ref().unwrap();
    assert_eq!(post_renderer.command, ["/repo/shop/fix.sh", "./arg"]);
    assert_eq!(post_renderer.work_dir, Path::new("/repo/shop"));
    assert_eq!(api.cluster.kubeconfig.as_deref(), Some(Path::new("/home/user/kube/config")));
}

#[test]
fn scalars_stay_as_written() {
    let plan = stack(
        "
releases:
  - name: 123
    chart: c
    chartVersion: 1.10
    set:
      a: 0755
      b: yes
      c:
      d: ~
      e: '~'
      f: 1e3
      g: ''
",
    )
    .plan();
    let node = node(&plan, "123");
    assert_eq!(release(node).version.as_deref(), Some("1.10"));
    assert_eq!(set_pairs(node), ["a=0755", "b=yes", "c=", "d=null", "e=~", "f=1e3", "g="]);
}

#[test]
fn own_keys_beat_merged_ones_and_the_first_merge_wins() {
    let plan = stack(
        "
x-web: &web {chart: web, namespace: web, wave: 1}
x-late: &late {wave: 2, critical: true}
releases:
  - {namespace: own, <<: [*web, *late], name: a}
",
    )
    .plan();
    let a = node(&plan, "a");
    assert_eq!((&*a.namespace, a.wave, a.critical), ("own", 1, true));
}

#[test]
fn discovery_passes_over_charts_state_and_build_output() {
    let foreign = "{{ not: [a release";
    let mut tree = stack("releases: [{name: root, chart: .}]").file("Chart.yaml", "");
    for folder in
        ["templates", "charts/sub", "web/crds", "web/files", ".bowline", ".github/workflows", "a/dist"]
    {
        tree = tree.file(format!("{folder}/release.yaml"), foreign);
    }
    let plan = tree
        .file("web/Chart.yaml", "")
        .file("web/release.yaml", "{name: web, chart: .}")
        .file("web/envs/canary/release.yaml", "{name: canary, chart: ../..}")
        .file("a/templates/release.yaml", "{name: not-in-a-chart, chart: c}")
        .plan();
    assert_eq!(groups(&plan), "canary not-in-a-chart root web");
}

#[test]
fn an_unnamed_stack_takes_the_name_of_its_folder() {
    for (file, name, explicit) in
        [("", "shop", false), ("# nothing\n---\n", "shop", false), ("name: x", "x", true)]
    {
        let plan = stack(file).plan();
        assert_eq!((&*plan.stack().name, plan.stack().name_is_explicit), (name, explicit));
        assert_eq!(plan.warnings(), []);
    }
}

#[test]
fn the_profile_comes_from_the_flag_then_the_variable_then_the_file() {
    let tree = stack("defaultProfile: a\nprofiles: {a: , b: }").file("x/stack.yaml", "profiles: {c: {}}");
    let active = |tree: &crate::support::TestStack| tree.plan().stack().profile.clone().unwrap();
    assert_eq!(active(&tree), "a");
    let tree = tree.variable("TORQUE_STACK_PROFILE", "b");
    assert_eq!(active(&tree), "b");
    assert_eq!(active(&tree.profile("c")), "c");
}

#[test]
fn hooks_are_inherited_unless_they_run_once() {
    let root = "
hooks:
  preApply:
    - {type: Kubectl, kubectl: {args: [apply, -f, crds, --filename, '-', -f, 'https://example.com/x']}}
    - {type: http, runOnce: true, http: {url: 'https://example.com', body: hi, headers: {Token: abc}}}
";
    let api = "
name: api
chart: c
hooks:
  preApply: [{name: check, type: script, retry: 2, script: {command: [bin/check, a/b], workDir: ..}}]
  postApply: [{type: script, script: {command: [sh]}}]
";
    let plan = stack(root).file("api/release.yaml", api).plan();
    let hooks = &node(&plan, "api").hooks;
    let summary: Vec<_> = hooks.iter().map(|hook| (&*hook.name, hook.when, hook.attempts)).collect();
    assert_eq!(
        summary,
        [("kubectl", When::Always, 1), ("check", When::Always, 2), ("script", When::Success, 1)]
    );
    let HookAction::Kubectl { args } = &hooks.pre_apply[0].action else { panic!() };
    assert_eq!(args.join(" "), "apply -f /repo/shop/crds --filename - -f https://example.com/x");
    assert_eq!(
        json!(hooks.pre_apply[1].action),
        json!({"command": ["/repo/shop/api/bin/check", "a/b"], "env": {}, "workDir": "/repo/shop"})
    );
    assert_eq!(
        json!(plan.stack().hooks),
        json!({"preApply": [{
            "name": "http", "type": "http", "runOnce": true, "when": "always",
            "timeout": 300_000_000_000u64, "retry": 1,
            "http": {"url": "https://example.com", "method": "POST", "body": "hi", "headers": {"Token": "***"}},
        }]})
    );
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let text = "releases:\n  - name: a\n    chart: c\n    set:\n      motd: |\n        grüß\n        dich\n";
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = text.replace('\n', "\r\n");
    let variants: [Vec<u8>; 4] = [
        format!("\u{feff}{text}").into(),
        windows.clone().into(),
        text.replace('\n', "\r").into(),
        utf16(&windows),
    ];
    for bytes in variants {
        let plan = stack(bytes).plan();
        let motd = pairs_by_key(node(&plan, "a"))["motd"];
        assert_eq!(motd.value, "grüß\ndich\n");
        assert_eq!(motd.place.location().excerpt.as_deref(), Some("      motd: |"));
    }
}

fn file_of(layer: &bowline_stack::ValuesLayer) -> Option<String> {
    if let bowline_stack::ValuesLayer::File(file) = layer { Some(file.source.to_string()) } else { None }
}
