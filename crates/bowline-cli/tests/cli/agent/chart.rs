//! The chart of the agent.

use crate::support::{Helm, TestAgent, TestStack, checkout};

#[test]
fn the_chart_installs_and_the_agent_takes_the_configuration_that_it_writes() {
    let stack = TestStack::new("agent-chart");
    stack.copy(&checkout("charts/bowline-agent"), "chart").run("keygen --out key.json").succeeds();
    stack.helm(Helm::V4, "template agent ./chart").fails_with(&["image.repository"]);
    stack.file(
        "values.yaml",
        "image: {repository: example.com/bowline}\ntls: {secretName: tls}\n\
         clients: [{name: ci, token: {secretName: tokens, key: ci}, stacks: [shop]}]\n\
         grants: [{keys: [ci], stacks: [shop], inCluster: true}]\nrbac: {clusterRole: edit}\nlimits: {uploadBytes: 9000000}\n",
    );
    stack.helm(Helm::V4, "lint --strict ./chart -f values.yaml --set-file keys.ci=key.pub.json").succeeds();
    stack
        .helm(Helm::V4, "template ./chart -f values.yaml --set-file keys.ci=key.json")
        .fails_with(&["private key"]);
    stack.releases(&["name: agent, chart: ./chart, values: [values.yaml], setFile: {keys.ci: key.pub.json}, apply: {wait: false, atomic: false}"]);
    stack.run("apply").succeeds();
    assert!(stack.has("StatefulSet", "agent") && stack.has("Service", "agent"));

    // What the pod would find in its volumes.
    let root = stack.path("../agent").display().to_string();
    for (name, text) in stack.get("ConfigMap", "agent")["data"].as_object().unwrap() {
        let text = text.as_str().unwrap().replace("/etc/bowline", &root).replace("/var/lib/bowline", &root);
        stack.file(&format!("../agent/config/{name}"), text);
    }
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    stack
        .file("../agent/tls/tls.crt", identity.cert.pem())
        .file("../agent/tls/tls.key", identity.signing_key.serialize_pem());
    stack.file("../agent/tokens/ci", TestAgent::TOKEN);
    let agent = TestAgent::of(&stack, stack.command("agent --config ../agent/config/agent.yaml --listen 0"));
    agent.run("runs --stack-name shop --remote-tls-ca ../agent/tls/tls.crt").succeeds().prints("No run");
}
