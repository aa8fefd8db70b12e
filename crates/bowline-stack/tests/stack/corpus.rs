//! Stacks that others wrote, read from `shared/corpus` beside the checkout.

use std::fs;
use std::path::Path;

use bowline_stack::{Changes, Selector, When};

use bowline_testing::corpus;

use crate::support::{TestStack, groups, node, pairs_by_key};

fn read(root: &Path) -> TestStack {
    let (mut stack, mut pending) = (TestStack::empty(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            stack = stack.file(path.strip_prefix(root).unwrap(), fs::read(&path).unwrap());
        }
    }
    stack
}

#[test]
fn every_stack_gives_its_groups_with_no_warning() {
    let Some(corpus) = corpus() else { return };
    for (folder, expected) in [
        ("stacks/basic-chain", "e2e01-base; e2e01-dependent"),
        ("stacks/fanout", "e2e02-base; e2e02-a e2e02-b e2e02-c"),
        ("stacks/inline-releases", "e2e05-a; e2e05-b"),
        ("stacks/release-files-mix", "e2e06-base e2e06-inline; e2e06-app"),
        ("stacks/inheritance-overlays", "e2e07-a; e2e07-b"),
        ("stacks/tags-selection", "e2e08-a e2e08-b"),
        ("stacks/smoke-basic", "cm-base; cm-dependent"),
        ("stacks/mega", "api-c2 config-c2 rbac-c2 storage-c2 api config crds frontend rbac storage worker"),
        ("stacks/deploy-not-ready", "verify01-deploy"),
        ("stacks/hooks", "torque-stack-hooks-e2e"),
        ("stacks/secret-refs", "app"),
        (
            "platform",
            "cert-manager kafka nats postgresql redis external-secrets monitoring; \
             podinfo ingress; keycloak wordpress argo-cd",
        ),
    ] {
        let plan = read(&corpus.join(folder)).plan();
        assert_eq!(groups(&plan), expected, "{folder}");
        assert_eq!(plan.warnings(), [], "{folder}");
    }
}

#[test]
fn the_stacks_show_what_they_were_written_to_show() {
    let Some(corpus) = corpus() else { return };
    let stack = |name: &str| read(&corpus.join("stacks").join(name));

    let overlays = stack("inheritance-overlays");
    assert_eq!(node(&overlays.plan(), "e2e07-b").tags, ["root", "apps", "override"]);
    assert_eq!(node(&overlays.profile("dev").plan(), "e2e07-b").tags, ["root", "dev", "apps", "override"]);

    let selector = Selector { tags: vec!["team-a".to_owned()], ..Selector::default() };
    let selected = stack("tags-selection").plan().select(&selector, &Changes::default()).unwrap();
    assert_eq!(groups(&selected), "e2e08-a");

    let cycle = &stack("cycle-detect").load().unwrap_err().errors[0];
    assert!(cycle.message.contains("e2ex1-a") && cycle.message.contains("e2ex1-b"), "{cycle}");

    let mega = stack("mega").load().unwrap();
    assert!(mega.settings.infer_config_refs);
    assert_eq!(pairs_by_key(node(&mega.plan, "frontend"))["dependsOn"].value, r"api\,worker");

    let not_ready = stack("deploy-not-ready").plan();
    let deployment = &not_ready.nodes()[0];
    assert!(deployment.verify.enabled && !deployment.apply.wait && !deployment.apply.atomic);

    let hooks = stack("hooks").plan();
    let when: Vec<When> = hooks.stack().hooks.iter().map(|hook| hook.when).collect();
    assert_eq!(when, [When::Always, When::Success, When::Failure, When::Always, When::Always]);
    assert_eq!(hooks.nodes()[0].hooks.iter().count(), 0);
}
