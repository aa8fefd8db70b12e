//! torque's command lines, with `torque stack` changed to `bowline`.

use bowline_seal::Bundle;
use serde_json::json;

use crate::support::TestStack;
use crate::support::documents::SETTINGS;

#[test]
fn global_flags_go_anywhere_switches_take_a_value_and_its_keys_sign() {
    let stack = TestStack::offline("torque-lines");
    stack.chart("app", &[SETTINGS]).app("");
    assert_eq!(stack.run("--output json plan").succeeds().json(), stack.run("-o json").succeeds().json());
    stack
        .run("-k none --log-level debug plan --no-color=true")
        .succeeds()
        .prints("--kubeconfig changes nothing");
    stack
        .run("--tag web -K prod runs --log-level warning")
        .succeeds()
        .prints("--tag changes nothing")
        .prints("--context changes");
    stack.run("rollback app --remote-agent localhost:1").fails_with(&["only apply, delete"]);
    stack.run("apply --yes=perhaps").fails_with(&["perhaps"]);
    let help = stack.run("apply --help").succeeds().stdout + &stack.run("runs --help").succeeds().stdout;
    assert!(
        ["--helm-logs", "--console-helm", "--capture-tag", "--feature"]
            .iter()
            .all(|flag| !help.contains(flag))
    );

    stack.run("keygen --out key.json").succeeds();
    stack.run("plan --bundle plan.tgz").succeeds();
    stack.edit("key.json", r#""bundle-key/v1""#, r#""torque.dev/bundle-key/v1""#);
    stack.run("--config . sign --bundle plan.tgz --key key.json").succeeds();
    stack.run("verify --bundle plan.tgz --pub key.pub.json").succeeds();
}

#[test]
fn a_run_is_captured_whatever_its_outcome_and_shown_as_the_flags_say() {
    let stack = TestStack::new("torque-capture");
    let capture = |flags: &str| {
        let run = stack.run(&format!("apply --capture=run.tgz --capture-tag team=a=b {flags}"));
        let export = Bundle::read(&stack.path("run.tgz"), &Default::default()).unwrap();
        assert_eq!(export.field("tags"), Some(&json!({"team": "a=b"})));
        (run, export)
    };
    stack.chart("app", &[SETTINGS]).app("");
    let (run, export) = capture("--run-id good --helm-logs --console-noisy-phases");
    run.succeeds().prints("created ConfigMap").prints("writing revision 1").prints("checking");
    assert_eq!(export.field("runId"), Some(&json!("good")));

    let failing = "name: bad, chart: ./none, needs: [app], hooks: {preApply: [{type: script, script: {command: ['false']}}]}";
    stack.releases(&["name: app, chart: ./app", failing]);
    let (run, export) = capture("");
    run.fails_with(&["none"]);
    assert!(export.field("runId").is_none() && export.file("refusal.json").is_some());

    stack.chart("none", &[]).edit("stack.yaml", "releases:", "profiles: {other: {}}\nreleases:");
    let (run, export) = capture("--run-id bad --console-filter=failed");
    assert!(!run.fails_with(&["node-failed"]).stderr.contains("node-succeeded"));
    stack.file("unpacked/state.sqlite", export.file("state.sqlite").unwrap());
    stack
        .start(stack.command("audit").env("BOWLINE_STATE_DIR", "unpacked"))
        .finish()
        .succeeds()
        .prints("run bad: failed");
    stack.run("status --profile other").fails_with(&["no run with the profile `other`"]);

    stack.archive("backup.tgz", &[("data", b"precious")]).run("plan --bundle plan.tgz").succeeds();
    for other in ["unpacked/state.sqlite", "backup.tgz", "plan.tgz"] {
        stack.run(&format!("apply --capture={other}")).fails_with(&["exists, and is no export"]);
    }
    let mut refusing = stack.command("delete --yes=false --delete-confirm-threshold 1");
    stack.start(refusing.env("TORQUE_YES", "1")).finish().fails_with(&["needs confirmation"]);
}
