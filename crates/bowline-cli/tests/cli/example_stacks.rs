//! The corpus's stacks, unedited, with the results that its SOURCES.md gives.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{TestStack, corpus};

/// A copy, with the namespaces that it expects and the kubeconfig where it looks for one.
fn copy_of(corpus: &Path, name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack
        .copy(&corpus.join("stacks").join(name), ".")
        .copy(stack.cluster().kubeconfig(), "../home/.kube/config");
    for namespace in ["torque-stack-e2e", "torque-stack-smoke", "torque-stack-verify-e2e", "torque-test"] {
        stack
            .cluster()
            .apply("", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    }
    stack
}

fn nodes(stack: &TestStack, flags: &str) -> Vec<Value> {
    stack.run_json(&format!("plan {flags}")).succeeds().json()["nodes"].as_array().unwrap().clone()
}

#[test]
fn each_sound_stack_has_its_groups_and_is_applied_and_deleted() {
    let Some(corpus) = corpus() else { return };
    let groups: [(&str, &[usize]); 8] = [
        ("basic-chain", &[1, 1]),
        ("fanout", &[1, 3]),
        ("inline-releases", &[1, 1]),
        ("release-files-mix", &[2, 1]),
        ("inheritance-overlays", &[]),
        ("tags-selection", &[]),
        ("smoke-basic", &[1, 1]),
        ("mega", &[7, 2, 1, 1]),
    ];
    for (name, sizes) in groups {
        let stack = copy_of(&corpus, name);
        let nodes = nodes(&stack, "");
        for (group, &size) in sizes.iter().enumerate() {
            assert_eq!(nodes.iter().filter(|node| node["executionGroup"] == group).count(), size, "{name}");
        }
        let run = stack.run_json("apply --concurrency 3").succeeds();
        assert_eq!(run.outcomes().matches("installed 1").count(), nodes.len(), "{run}");
        if name == "fanout" {
            let seq = |kind: &str, index: usize| run.events_of(kind)[index]["seq"].as_u64();
            assert!(seq("node-started", 3) < seq("node-succeeded", 1), "the dependents do not overlap");
        }
        stack.run("delete --yes").succeeds().prints(&format!(": {} deleted", nodes.len()));
    }
}

#[test]
fn tags_cycles_hooks_and_secret_references_come_out_as_described() {
    let Some(corpus) = corpus() else { return };
    let overlays = copy_of(&corpus, "inheritance-overlays");
    assert_eq!(nodes(&overlays, "")[1]["tags"], json!(["root", "apps", "override"]));
    assert_eq!(nodes(&overlays, "--profile dev")[1]["tags"], json!(["root", "dev", "apps", "override"]));
    assert_eq!(nodes(&copy_of(&corpus, "tags-selection"), "--tag team-a").len(), 1);
    copy_of(&corpus, "cycle-detect").run("plan").fails_with(&["the needs form a cycle", "-a -> ", "-b -> "]);

    let run = copy_of(&corpus, "hooks").run_json("apply").succeeds();
    assert_eq!(run.events_of("hook-output").len(), 2);
    assert_eq!(run.events_of("hook-skipped")[0]["hook"], "stack-post-apply-failure");

    let stack = copy_of(&corpus, "secret-refs");
    stack.file(".torque.yaml", "secrets: {providers: {local: {type: file, path: local.yaml}}}");
    stack.file("local.yaml", "stack: {dev: the-token}").run("apply").succeeds();
    stack.run("template").succeeds().prints("secret://vault/stack/api#key");
}

#[test]
fn verify_catches_the_deployment_that_is_never_ready() {
    let Some(corpus) = corpus() else { return };
    let stack = copy_of(&corpus, "deploy-not-ready");
    let run = stack.run_json("apply").fails_with(&["verify failed"]);
    assert_eq!(run.events_of("node-failed")[0]["error"]["class"], "TIMEOUT");
    stack.run("history verify01-deploy").succeeds().prints("deployed");
}
