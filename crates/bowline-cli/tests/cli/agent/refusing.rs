//! What an agent refuses before any write.

use serde_json::{Value, json};

use crate::support::documents::SETTINGS;
use crate::support::{TestAgent, TestStack, eventually, http};

fn app(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack.chart("app", &[SETTINGS]).app("");
    stack
}

/// Sends a body with none of a client's own checks. Gives the status and the answer.
fn post(agent: &TestAgent, request: Value, body: impl Into<reqwest::blocking::Body>) -> (u16, String) {
    let mut whole = json!({"nonce": "n", "isPreview": false, "order": {"action": "apply"}, "variables": {}});
    whole.as_object_mut().unwrap().extend(request.as_object().unwrap().clone());
    let mut url = reqwest::Url::parse(&format!("{}/v1/requests", agent.url)).unwrap();
    url.query_pairs_mut().append_pair("request", &whole.to_string());
    let response = http().post(url).bearer_auth(TestAgent::TOKEN).body(body).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn assert_refused((status, answer): (u16, String), wanted: u16, text: &str) {
    assert!(status == wanted && answer.contains(text), "{status} {answer}");
}

#[test]
fn only_an_intact_bundle_from_a_key_for_its_stack_and_profile_runs() {
    let stack = app("agent-keys");
    for key in ["stranger", "billing"] {
        stack.run(&format!("keygen --out ../agent/{key}.json")).succeeds();
    }
    let other = "- {keys: [billing.pub.json], stacks: [billing], inCluster: true}";
    let agent = TestAgent::start(&stack, "profiles: ['', staging]", other);

    stack.run("plan --bundle plan.tgz").succeeds();
    agent.run("apply --from-bundle plan.tgz").fails_with(&["the bundle is not signed"]);
    agent.run("apply").fails_with(&["there is no key", "--key"]);
    agent.run("apply --key ../agent/stranger.json").fails_with(&["does not trust the key ed25519:"]);
    agent.run("apply --key ../agent/billing.json").fails_with(&["may not deploy the stack `agent-keys`"]);

    agent.bundle("plan.tgz");
    let mut bundle = bowline_seal::Archive::read(&stack.path("plan.tgz"), &Default::default()).unwrap();
    let plan = String::from_utf8(bundle.remove("plan.json").unwrap()).unwrap();
    bundle.insert("plan.json", plan.replace("apply", "delete")).unwrap();
    assert_refused(post(&agent, json!({}), bundle.pack().unwrap()), 400, "plan.json differs from its digest");
    assert_refused(post(&agent, json!({}), "no archive"), 400, "invalid-bundle");

    let mut ahead = bowline_seal::Bundle::read(&stack.path("plan.tgz"), &Default::default()).unwrap();
    let key = bowline_seal::PrivateKey::read(&stack.path("../agent/key.json")).unwrap();
    ahead.sign(&key, "2999-01-01T00:00:00Z").unwrap();
    assert_refused(post(&agent, json!({}), ahead.pack().unwrap()), 403, "set the clock");

    stack.edit("stack.yaml", "releases:", "profiles: {prod: {}}\nreleases:");
    agent.signed("apply --profile prod").fails_with(&["with the profile `prod`"]);
    stack.edit("stack.yaml", "name: agent-keys\n", "");
    agent.signed("apply").fails_with(&["only stacks that have a name"]);
    assert!(!stack.has("Namespace", "agent-keys"));
}

#[test]
fn an_older_bundle_is_refused_until_it_is_signed_again_even_after_a_restart() {
    let stack = app("agent-replay");
    let agent = TestAgent::start(&stack, "", "");
    agent.bundle("old.tgz");
    agent.run("apply --from-bundle old.tgz").succeeds();
    stack.app("set: {colour: blue}");
    agent.signed("apply").succeeds();
    drop(agent);

    let agent = TestAgent::listen(&stack, "0");
    let before = stack.versions();
    agent
        .run("apply --from-bundle old.tgz")
        .fails_with(&["signed before the stack's latest one", "sign it again"]);
    assert_eq!(stack.versions(), before);
    assert_eq!(agent.run("diff --from-bundle old.tgz --detailed-exitcode").code, Some(2));

    stack.run("sign --bundle old.tgz --key ../agent/key.json").succeeds();
    agent.run("apply --from-bundle old.tgz").succeeds();
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "red");
}

#[test]
fn a_bundle_runs_nothing_unallowed_and_names_nothing_on_the_agent() {
    let stack = app("agent-confined");
    let agent = TestAgent::start(&stack, "env: [PW], context: only, allow: [http-hooks]", "");
    let (mark, token) = (stack.path("ran"), stack.path("../agent/token"));
    let script =
        format!("hooks: {{postApply: [{{name: h, type: script, script: {{command: [touch, {mark:?}]}}}}]}}");
    let kubeconfig = format!("cluster: {{name: c, kubeconfig: {:?}}}", stack.cluster().kubeconfig());
    for (keys, text) in [
        (script.as_str(), "does not allow the script hook `h`"),
        (
            "hooks: {preApply: [{name: k, type: kubectl, kubectl: {args: [version]}}]}",
            "add `kubectl-hooks` to `allow`",
        ),
        ("apply: {postRenderer: {command: [cat]}}", "does not allow the post-renderer"),
        (&kubeconfig, "the `kubeconfig` of the cluster `c`, which is a path on its disk"),
        ("cluster: {name: c, context: other}", "does not allow the context `other`"),
    ] {
        stack.app(keys);
        agent.signed("apply").fails_with(&[text]);
    }
    stack.app("");
    agent.signed("apply --kubeconfig config").fails_with(&["--kubeconfig does not apply"]);
    agent.bundle("plan.tgz");
    let bundle = || std::fs::read(stack.path("plan.tgz")).unwrap();
    assert_refused(
        post(&agent, json!({"variables": {"KUBECONFIG": "config"}}), bundle()),
        403,
        "may not set KUBECONFIG",
    );
    assert_eq!(post(&agent, json!({"order": {"action": "apply", "kubeconfig": "config"}}), bundle()).0, 200);
    let (_, log) = agent.get("/v1/stacks/agent-confined/requests/6/messages?follow=true");
    assert!(log.contains("unknown field `kubeconfig`"), "{log}");
    drop(agent);

    let agent = TestAgent::start(&stack, "env: [PW]", "");
    let file = format!("ref+file://{}", token.display());
    for reference in [&file, "ref+envsubst://$PW", "ref+vault://kv/a?address=http://127.0.0.1:1#/b"] {
        stack.app(&format!("set: {{colour: '{reference}'}}"));
        agent.signed("apply").fails_with(&["the agent refuses a reference to its own files"]);
    }
    stack.file("shared.json", "{}").app("");
    stack.file(
        "app/values.schema.json",
        json!({"$ref": format!("file://{}", stack.path("shared.json").display())}).to_string(),
    );
    agent.signed("apply").fails_with(&["the agent refuses a schema's reference"]);
    assert!(!stack.has("Namespace", "agent-confined") && !mark.exists());
}

#[test]
fn a_helmfile_project_runs_its_hooks_only_where_they_are_allowed() {
    let stack = app("agent-helmfile");
    let mut agent = TestAgent::start(&stack, "", "");
    let hook = "{events: [presync], command: echo, args: [hello], showlogs: true}";
    let release = format!(
        "name: app, namespace: agent-helmfile, chart: ./app, values: [{{colour: green}}], hooks: [{hook}]"
    );
    stack.file("helmfile.yaml", format!("releases: [{{{release}}}]"));
    let request = "apply --config helmfile.yaml --stack-name agent-helmfile";
    agent.signed(request).fails_with(&["does not allow the script hook"]);
    assert!(!stack.has("Namespace", "agent-helmfile"));

    // The configuration is read again while it runs, and a token's file that is removed revokes it.
    std::fs::remove_file(stack.path("../agent/token")).unwrap();
    agent.process.wait_for("config-refused");
    agent.run("runs").fails_with(&["configuration has become wrong"]);
    TestAgent::configure(&stack, "allow: [script-hooks]", "");
    agent.process.wait_for("config-read");
    agent.signed(request).succeeds().prints("hello");
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["colour"], "green");
}

#[test]
fn an_upload_is_refused_beyond_its_limit_whatever_it_claims() {
    let stack = app("agent-large");
    let agent = TestAgent::start(&stack, "", "limits: {uploadBytes: 1000, unpackedBytes: 50000}");
    agent.signed("apply").fails_with(&["the agent's limit is 1000", "limits.uploadBytes"]);
    assert_refused(post(&agent, json!({}), vec![0; 1001]), 413, "limits.uploadBytes");
    let of_unknown_length = reqwest::blocking::Body::new(std::io::Cursor::new(vec![0; 1001]));
    assert_refused(post(&agent, json!({}), of_unknown_length), 413, "limits.uploadBytes");
    let mut dense = bowline_seal::Archive::default();
    dense.insert("zeros", vec![0; 60_000]).unwrap();
    assert_refused(post(&agent, json!({}), dense.pack().unwrap()), 413, "limits.unpackedBytes");
    eventually("the uploads are removed", || {
        stack.path("../agent/state/scratch").read_dir().unwrap().count() == 0
    });
    assert!(!stack.has("Namespace", "agent-large"));
}

#[test]
fn the_same_run_id_for_other_clusters_is_not_taken_for_done() {
    let stack = app("agent-two-grants");
    stack.run("keygen --out ../agent/prod.json").succeeds();
    stack.file("../agent/prod.yaml", std::fs::read(stack.cluster().kubeconfig()).unwrap());
    let agent =
        TestAgent::start(&stack, "", "- {keys: [prod.pub.json], stacks: ['*'], kubeconfig: prod.yaml}");
    agent.signed("apply --run-id seven").succeeds();
    agent.signed("apply --run-id seven").succeeds().prints("already carried out");
    agent.run("apply --run-id seven --key ../agent/prod.json").fails_with(&["already has a run `seven`"]);
}
