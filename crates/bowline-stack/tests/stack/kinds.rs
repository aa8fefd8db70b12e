//! Manifests and compositions as nodes.

use std::path::Path;

use bowline_stack::{ApplyOptions, Changes, NodeKind, Selector, Strategy};
use insta::assert_snapshot;

use crate::support::{ROOT, names, node, stack};

const FLUX: &str = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n---\nkind: Secret\n";

#[test]
fn other_kinds_inherit_all_but_what_is_for_charts() {
    let root = "\
defaults:
  namespace: shop
  values: [common.yaml]
  apply: {crds: skip, serverSide: false, skipSchemaValidation: true, postRenderer: {command: [p]}, wait: no}
manifests: [{name: m, path: ./m, needs: [c]}]
compositions: [{name: c, definition: https://example.com/c.yaml, mode: direct}]
";
    let plan = stack(root).plan();
    for name in ["m", "c"] {
        assert_eq!(node(&plan, name).namespace, "shop");
        assert_eq!(node(&plan, name).apply, ApplyOptions { wait: false, ..ApplyOptions::default() });
    }
    let NodeKind::Manifests(manifests) = &node(&plan, "m").kind else { panic!("not manifests") };
    assert_eq!(manifests.path.local, Some(Path::new(ROOT).join("m")));
    assert_eq!((manifests.strategy, &*manifests.field_manager), (Strategy::ServerSideApply, "bowline"));
    let composition = node(&plan, "c");
    assert_eq!(
        (composition.kind_name(), composition.source()),
        ("composition", "https://example.com/c.yaml")
    );
}

#[test]
fn keys_that_mean_nothing_for_a_kind_are_errors() {
    let root = "\
defaults: {inputs: {a: 1}}
manifests:
  - {name: m, path: m, set: {a: b}, apply: {crds: skip}, strategy: replce}
  - {name: M}
compositions:
  - {name: c, definition: d, mode: kro, outputs: {a: b}}
";
    assert_snapshot!(stack(root).messages(), @r"
    error: stack.yaml:1:12: `inputs` cannot be inherited
      hint: write it on each node; a YAML anchor saves repeating it
    error: stack.yaml:3:24: `set` has no meaning for a manifests node
      hint: only releases have it; remove it
    error: stack.yaml:3:45: `crds` has no meaning for a manifests node
      hint: only releases have it; remove it
    error: stack.yaml:3:68: `strategy` cannot be `replce`
      hint: did you mean `replace`?
    error: stack.yaml:4:5: an entry of `manifests` has no `path`
    error: stack.yaml:4:12: `M` is not a valid node name
      hint: use at most 53 lower-case letters, digits, `-` and `.`, with a letter or digit at each end
    error: stack.yaml:6:41: `outputs` has no meaning for a composition
      hint: its outputs are the `status` fields of its definition
    ");
}

#[test]
fn manifests_may_have_the_names_of_stack_files() {
    let tree = stack("")
        .file("z/stack.yaml", "manifests: [{name: m, path: ../flux}]")
        .file("flux/release.yaml", FLUX)
        .file("flux/stack.yaml", "---\n# First\n---\nkind: Secret")
        .file("flux/web/release.yml", FLUX)
        .file("other/release.yaml", "{apiVersion: example.com/v1, kind: Release, metadata: {name: a}}")
        .file("base/release.yaml", FLUX);
    assert_eq!(tree.messages(), "");
}

#[test]
fn a_broken_stack_file_never_passes_for_a_manifest() {
    for broken in
        ["name: [", "", "apiVersion: bowline/v2\nkind: Release", "apiVersion: v1\nkind: Release\nname: api"]
    {
        let tree = stack("manifests: [{name: m, path: .}]").file("api/release.yaml", broken);
        assert!(tree.messages().starts_with("error: api/release.yaml"), "{broken}");
    }
}

#[test]
fn a_change_selects_the_node_whose_source_it_is() {
    let root = "\
releases: [{name: r, chart: c}]
manifests: [{name: m, path: policies}]
compositions: [{name: c, definition: ../shared/web.yaml}]
";
    let plan = stack(root).plan();
    let reads = [(node(&plan, "m").id.clone(), vec!["/repo/shop/policies".into()])];
    let selector = Selector { git_range: Some("a..b".to_owned()), ..Selector::default() };
    for (file, expected) in
        [("shop/policies/a/b.yaml", "m"), ("shop/policies/stack.yaml", "m"), ("shared/web.yaml", "c")]
    {
        let files = [("a..b".to_owned(), vec![Path::new("/repo").join(file)])].into();
        let changes = Changes { files, reads: reads.clone().into(), ..Changes::default() };
        let selected = plan.select(&selector, &changes).unwrap();
        assert_eq!(names(&selected, 0..selected.nodes().len()), expected);
    }
}
