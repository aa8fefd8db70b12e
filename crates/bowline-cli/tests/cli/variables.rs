//! The variables of Helm and torque that choose a cluster or set a flag are obeyed or refused.

use std::fs;

use crate::support::{Run, TestStack};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

fn run_with(stack: &TestStack, name: &str, value: &str, arguments: &str) -> Run {
    stack.start(stack.command(arguments).env(name, value)).finish()
}

/// Writes a kubeconfig whose current context leads nowhere, and whose context `chosen` leads to the test cluster.
fn write_kubeconfig(stack: &TestStack) {
    let text = fs::read(stack.cluster().kubeconfig()).unwrap();
    let mut config: serde_json::Value =
        bowline_template::yaml::deserialize(&text, &Default::default()).unwrap();
    config["contexts"][0]["name"] = "chosen".into();
    config["current-context"] = "gone".into();
    stack.file("../kubeconfig", config.to_string());
}

#[test]
fn helms_context_is_used_where_no_flag_or_file_names_one() {
    let stack = TestStack::new("helm-context");
    write_kubeconfig(&stack);
    let hook = "hooks: {postApply: [{type: script, script: {command: [sh, -c, 'echo in $KUBE_CONTEXT']}}]}";
    stack.chart("app", &[SETTINGS]).app(hook);
    let run = |context, arguments: &str| {
        run_with(&stack, "HELM_KUBECONTEXT", context, &format!("{arguments} --kubeconfig ../kubeconfig"))
    };

    run("chosen", "apply").succeeds().prints("in chosen");
    assert!(stack.has("ConfigMap", "settings"));
    for arguments in ["apply", "diff", "delete", "history app", "rollback app", "bootstrap --status"] {
        run("other", arguments).fails_with(&["no context named `other`"]);
    }
    run("other", "diff --context chosen").succeeds();
    stack.app("cluster: {context: chosen}");
    run("other", "diff").succeeds();
}

#[test]
fn helms_other_cluster_variables_are_refused_without_their_values() {
    let stack = TestStack::new("helm-variables");
    stack.chart("app", &[SETTINGS]).app("");
    for suffix in
        ["APISERVER", "ASGROUPS", "ASUSER", "CAFILE", "INSECURE_SKIP_TLS_VERIFY", "TLS_SERVER_NAME", "TOKEN"]
    {
        let name = format!("HELM_KUBE{suffix}");
        for arguments in ["apply", "diff", "delete", "bootstrap --status"] {
            let run = run_with(&stack, &name, "HUSH", arguments).fails_with(&[&name, "in the kubeconfig"]);
            assert!(!run.to_string().contains("HUSH"), "{run}");
        }
    }
    assert!(!stack.has("ConfigMap", "settings"));

    run_with(&stack, "HELM_KUBETOKEN", "HUSH", "template").succeeds();
    run_with(&stack, "HELM_KUBETOKEN", "", "diff").succeeds();
    run_with(&stack, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "false", "diff").succeeds();
}

#[test]
fn torques_variables_for_flags_are_refused() {
    let stack = TestStack::offline("torque-variables");
    stack.chart("app", &[SETTINGS]).app("");
    for (name, arguments) in [
        ("TORQUE_DRY_RUN", "apply"),
        ("TORQUE_CONTEXT", "delete"),
        ("TORQUE_PROFILE", "plan"),
        ("TORQUE_REMOTE_AGENT", "apply"),
        ("TORQUE_PRUNE", "diff"),
        ("TORQUE_RUN_ID", "status"),
        ("TORQUE_NAMESPACE", "template x ./app"),
        ("TORQUE_KEEP", "runs trim --keep 1"),
    ] {
        run_with(&stack, name, "1", arguments).fails_with(&[&format!("{name} is set")]);
    }
    for (name, arguments) in [
        ("TORQUE_VERSION", "template x ./app"),
        ("TORQUE_RELEASE_NAME", "template"),
        ("TORQUE_HOME", "plan"),
        ("TORQUE_PROFILE", "completions bash"),
    ] {
        run_with(&stack, name, "1", arguments).succeeds();
    }
}
