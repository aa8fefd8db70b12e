use std::path::{Path, PathBuf};

use bowline_core::event::Command;
use bowline_stack::{Changes, LocalChart, Plan, Selector};
use insta::assert_snapshot;

use crate::support::{describe, edges, groups, names, node, releases, stack};

fn list(entries: &[&str]) -> Vec<String> {
    entries.iter().copied().map(str::to_owned).collect()
}

fn selector(set: impl FnOnce(&mut Selector)) -> Selector {
    let mut selector = Selector::default();
    set(&mut selector);
    selector
}

fn reasons(plan: &Plan) -> String {
    plan.nodes().iter().map(|node| format!("{}: {}\n", node.name, node.selected_by.join(" "))).collect()
}

fn select(plan: &Plan, set: impl FnOnce(&mut Selector)) -> String {
    match plan.select(&selector(set), &Changes::default()) {
        Ok(selected) => reasons(&selected) + &describe(Ok(selected)),
        failed => describe(failed),
    }
}

fn shop() -> Plan {
    stack("releases: [{name: db, chart: c, tags: [data]}, {name: cache, chart: c, tags: [data]}]")
        .file("apps/api/release.yaml", "{name: api, chart: c, needs: [db], values: [../../env/api.yaml]}")
        .file("apps/api-v2/release.yaml", "{name: api-v2, chart: c}")
        .file("apps/web/release.yaml", "{name: web, chart: c, needs: [api, cache]}")
        .file(
            "edge/release.yaml",
            "{name: dns, chart: c, cluster: {name: edge}, tags: [data], needs: [default/default/web]}",
        )
        .plan()
}

#[test]
fn selectors_are_united_within_the_clusters() {
    assert_snapshot!(select(&shop(), |selector| {
        selector.clusters = list(&["default"]);
        selector.tags = list(&["data"]);
        selector.from_paths = list(&["./apps/api/"]);
        selector.releases = list(&["db"]);
    }), @r"
    api: explicit:path:apps/api
    cache: explicit:tag:data
    db: explicit:release:db explicit:tag:data
    ");
    assert_eq!(select(&releases(&["a"]).plan(), |_| {}), "a: default:all\n");
}

#[test]
fn the_needs_of_dependents_are_added_last() {
    assert_snapshot!(select(&shop(), |selector| {
        selector.releases = list(&["api"]);
        (selector.include_deps, selector.include_dependents) = (true, true);
    }), @r"
    api: explicit:release:api
    cache: expand:dep-of:default/default/web
    db: expand:dep-of:default/default/api
    web: expand:dependent-of:default/default/api
    dns: expand:dependent-of:default/default/api
    ");
}

#[test]
fn order_survives_the_nodes_that_are_left_out() {
    let plan =
        releases(&["a, needs: [m]", "m, needs: [n]", "n, needs: [z]", "z, wave: 7", "b, wave: 1"]).plan();
    let selector = selector(|selector| {
        selector.releases = list(&["a", "b", "z"]);
        selector.allow_missing_deps = true;
    });
    let selected = plan.select(&selector, &Changes::default()).unwrap();
    assert_eq!(edges(&selected), "a needs z: through `default/default/m`, which is not selected\n");
    assert_eq!(groups(&selected), "b z; a");
    assert_eq!(names(&selected, selected.order(Command::Apply)), "z a b");
}

#[test]
fn a_selection_that_cannot_run_says_why() {
    let twins = releases(&["db, namespace: a", "db, namespace: b"]).plan();
    let messages = [
        select(&shop(), |selector| selector.releases = list(&["api"])),
        select(&shop(), |selector| (selector.clusters, selector.include_deps) = (list(&["edge"]), true)),
        select(&shop(), |selector| {
            (selector.clusters, selector.releases) = (list(&["egde"]), list(&["wbe"]))
        }),
        select(&shop(), |selector| (selector.tags, selector.from_paths) = (list(&["date"]), list(&["api"]))),
        select(&shop(), |selector| selector.git_range = Some("main...HEAD".to_owned())),
        select(&twins, |selector| selector.releases = list(&["db"])),
        select(&stack("").plan(), |_| {}),
    ];
    assert_snapshot!(messages.concat(), @r"
    error: apps/api/release.yaml:1:31: `default/default/api` needs `default/default/db`, which is not selected
      hint: pass --include-deps to select it too, or pass --allow-missing-deps to go on without it
    error: edge/release.yaml:1:68: `edge/default/dns` needs `default/default/web`, which is not selected
      hint: add the cluster `default` to --cluster, or pass --allow-missing-deps to go on without it
    error: the stack has no cluster `egde`
      hint: did you mean `edge`?
    error: there is no node `wbe` in the selected clusters
    error: the selection is empty
    warning: no node has the tag `date`
      hint: did you mean `data`?
    warning: no node is declared in or below `api`
      hint: the path is relative to the stack's root
    error: the selection is empty
      note: no file that changed in `main...HEAD` belongs to a node
      hint: there is nothing to do for this range; without --git-range every node is checked, and only those that differ are written
    error: `db` names several nodes
      hint: write one of `default/a/db`, `default/b/db`
    error: the stack has no nodes
      hint: list them under `releases`, `manifests` or `compositions`
    ");
    assert_eq!(select(&twins, |selector| selector.releases = list(&["b/db"])), "db: explicit:release:b/db\n");
}

#[test]
fn a_changed_file_selects_the_owners_of_the_nearest_folder() {
    let plan = shop();
    let charts = [
        ("web", LocalChart::Folder("/repo/charts/web".into())),
        ("api-v2", LocalChart::Folder("/repo/charts/web/charts/api".into())),
        ("cache", LocalChart::Archive("/repo/vendor/cache.tgz".into())),
    ];
    let touched = |file: &str, clusters: &[&str]| {
        let changes = Changes {
            files: vec![Path::new("/repo").join(file)],
            charts: charts
                .iter()
                .map(|(name, chart)| (node(&plan, name).id.clone(), chart.clone()))
                .collect(),
        };
        let selector = selector(|selector| {
            selector.git_range = Some("HEAD~1".to_owned());
            (selector.clusters, selector.allow_missing_deps) = (list(clusters), true);
        });
        plan.select(&selector, &changes).map(|plan| names(&plan, 0..plan.nodes().len())).unwrap_or_default()
    };
    for (file, expected) in [
        ("shop/stack.yaml", "api api-v2 cache db web dns"),
        ("shop/apps/stack.yaml", "api api-v2 web"),
        ("shop/apps/api/notes/todo.txt", "api"),
        ("shop/env/api.yaml", "api"),
        ("shop/README.md", "cache db"),
        ("charts/web/templates/stack.yaml", "web"),
        ("charts/web/charts/api/values.yaml", "api-v2 web"),
        ("vendor/cache.tgz", "cache"),
        ("stack.yaml", ""),
        ("README.md", ""),
    ] {
        assert_eq!(touched(file, &[]), expected, "{file}");
    }
    assert_eq!(touched("shop/edge/release.yaml", &["default"]), "");
}

#[test]
fn a_changed_file_is_named_from_the_root() {
    let plan = releases(&["a, values: [../env/a.yaml]"]).plan();
    let files = ["/repo/env/a.yaml", "/repo/shop/stack.yaml"].map(PathBuf::from).into();
    let selector = selector(|selector| selector.git_range = Some("HEAD~1".to_owned()));
    let selected = plan.select(&selector, &Changes { files, ..Changes::default() }).unwrap();
    assert_eq!(reasons(&selected), "a: explicit:git:../env/a.yaml explicit:git:stack.yaml\n");
}
