//! A command through an agent prints and ends as it does without one.

use crate::support::documents::{SETTINGS, config_map};
use crate::support::{TestAgent, TestStack};

#[test]
fn previews_questions_pruning_and_deletion_are_as_they_are_locally() {
    let stack = TestStack::new("agent-same");
    let (app, old) = ("name: app, chart: ./app", "name: old, chart: ./old");
    stack.chart("app", &[SETTINGS]).chart("old", &[&config_map("old", "")]).releases(&[app, old]);
    let agent = TestAgent::start(&stack, "", "");
    assert_eq!(
        agent.signed("apply -o json --run-id first").succeeds().outcomes(),
        "app installed 1, old installed 1"
    );

    stack.releases(&[&format!("{app}, set: {{colour: blue}}")]);
    agent.signed("apply --run-id first").fails_with(&["already has a run `first`"]);
    for command in [
        "diff --detailed-exitcode",
        "diff --prune --output markdown --set app:extra=1",
        "diff --dry-run --output json",
        "apply --dry-run --prune",
        "diff --from-path ../stack",
        "apply --plan-only",
        "apply --interactive",
        "apply --prune --delete-confirm-threshold 1",
        "apply --prune --delete-confirm-threshold 1 --output json",
        "delete --delete-confirm-threshold 1",
        "apply --release nothing --output json",
    ] {
        assert_eq!(agent.signed(command).to_string(), stack.run(command).to_string(), "{command}");
    }
    let mut command = agent.command("apply --key ../agent/key.json");
    stack
        .start(command.env("BOWLINE_STACK_APPLY_DRY_RUN", "true"))
        .finish()
        .succeeds()
        .prints("This was a dry run");
    assert_eq!(agent.statuses(), ["succeeded"]);

    let interactive = format!(
        "echo yes | bowline apply -i --key ../agent/key.json --remote-agent {} --remote-token-file ../agent/token",
        agent.url
    );
    stack.shell(&interactive).succeeds().prints("Type `yes`");
    assert_eq!(stack.revisions("app"), "1 superseded, 2 deployed");
    assert_eq!(agent.signed("apply --prune -o json").succeeds().outcomes(), "app unchanged 2, old deleted");
    assert_eq!(agent.signed("delete -o json --capture=run.tgz").succeeds().outcomes(), "app deleted");
    assert!(!stack.has("ConfigMap", "settings"));

    agent.run("export --out again.tgz").succeeds();
    assert_eq!(
        std::fs::read(stack.path("run.tgz")).unwrap(),
        std::fs::read(stack.path("again.tgz")).unwrap()
    );
    agent.run("status --run-id first").succeeds().prints("2 succeeded");
    agent.run("audit --run-id none").fails_with(&["the agent has no run `none` of the stack `agent-same`"]);
}

#[test]
fn secrets_that_only_the_agent_can_read_are_deployed_and_never_reach_the_client() {
    let stack = TestStack::new("agent-secrets");
    stack.chart("app", &[SETTINGS]).file("secret.yaml", "extra: from-the-sops-file\n");
    let Some(key) = stack.encrypt("secret.yaml") else { return };
    stack.app("values: [secret.yaml], set: {colour: 'secret://own/PW'}");
    stack.file("../agent/providers.yaml", "providers: {own: {type: env}}");
    stack.file("../agent/home/.config/sops/age/keys.txt", key);
    let agent = TestAgent::start(&stack, "env: [PW], secretConfig: providers.yaml", "");
    agent.signed("apply").fails_with(&["does not allow SOPS files"]);
    drop(agent);

    TestAgent::configure(
        &stack,
        "env: [PW, SOPS_AGE_KEY_FILE], secretConfig: providers.yaml, allow: [sops]",
        "",
    );
    let mut command = TestAgent::starter(&stack, "0");
    command.env("SOPS_AGE_KEY_FILE", stack.path("../agent/home/.config/sops/age/keys.txt"));
    let agent = TestAgent::of(&stack, command);
    let shown = [agent.signed("diff --full"), agent.signed("apply -o json"), agent.run("audit -o json")];
    let data = stack.get("ConfigMap", "settings")["data"].clone();
    assert_eq!(data, serde_json::json!({"colour": "only-the-agent-knows", "extra": "from-the-sops-file"}));
    for text in shown.map(|run| run.succeeds().to_string()) {
        assert!(!text.contains("only-the-agent-knows") && !text.contains("from-the-sops-file"), "{text}");
    }
}

#[test]
fn a_selection_spares_what_the_other_nodes_declare_and_need() {
    let stack = TestStack::new("agent-part");
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}";
    let user = "{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {serviceAccountName: runner, containers: [{name: c, image: i}]}}";
    stack.chart("account", &[account]).chart("user", &[user]).chart("data", &[&config_map("data", "")]);
    let kept = ["name: account, chart: ./account, tags: [web]", "name: user, chart: ./user"];
    let gone = ["name: old, chart: ./data, tags: [web]", "name: spare, chart: ./spare"];
    stack.chart("spare", &[]).releases(&[kept, gone].concat());
    let agent = TestAgent::start(&stack, "", "");
    agent.signed("apply").succeeds();

    // `heir` now declares the object of `old`, and is not selected.
    stack.releases(&[&kept[..], &["name: heir, chart: ./data"]].concat());
    for command in [
        "diff --tag web --prune",
        "delete --release account --yes",
        "apply --release user --include-deps --plan-only",
    ] {
        assert_eq!(agent.signed(command).to_string(), stack.run(command).to_string(), "{command}");
    }
    agent.signed("apply --tag web --prune").succeeds().prints("is not pruned, since");
    assert!(stack.has("ConfigMap", "data") && stack.has("ServiceAccount", "runner"));
    assert_eq!(agent.signed("delete --release spare -o json").succeeds().outcomes(), "spare deleted");

    // A node that cannot be read stands in the way only of the runs that it concerns.
    stack.releases(&[&kept[..], &["name: broken, chart: ./missing"]].concat());
    assert_eq!(agent.signed("apply --tag web -o json").succeeds().outcomes(), "account unchanged 1");
    agent.signed("apply --tag web --prune").fails_with(&["cannot tell which objects"]);
    agent.signed("apply").fails_with(&["missing"]);

    stack
        .releases(&kept)
        .shell("git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a")
        .succeeds();
    assert_eq!(agent.signed("apply --git-range HEAD -o json").succeeds().outcomes(), "");
    stack.file("user/values.yaml", "a: 1").shell("git add .").succeeds();
    assert!(agent.signed("apply --git-range HEAD -o json").succeeds().outcomes().starts_with("user "));
    assert_eq!(
        agent.signed("delete --prune --yes -o json").succeeds().outcomes(),
        "account deleted, old deleted, user deleted"
    );
}
