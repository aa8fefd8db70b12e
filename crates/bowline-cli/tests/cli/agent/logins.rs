//! Tokens, certificates, and the configurations with which an agent does not start.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::documents::SETTINGS;
use crate::support::{TestAgent, TestStack, http};

/// Writes `../agent/AUTHORITY.crt`, and a certificate and a key for each name.
fn issue(stack: &TestStack, authority: &str, names: &[&str]) {
    let named = |name: &str| {
        let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let mut root = named(authority);
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    stack.file(&format!("../agent/{authority}.crt"), root.pem());
    for name in names {
        let key = KeyPair::generate().unwrap();
        stack.file(
            &format!("../agent/{authority}-{name}.crt"),
            named(name).signed_by(&key, &root).unwrap().pem(),
        );
        stack.file(&format!("../agent/{authority}-{name}.key"), key.serialize_pem());
    }
}

#[test]
fn a_client_needs_its_token_or_its_certificate_and_sees_only_its_stacks() {
    let stack = TestStack::new("agent-logins");
    stack.chart("app", &[SETTINGS]).app("");
    issue(&stack, "ca", &["server", "ops", "billing", "nobody"]);
    issue(&stack, "rogue", &["ops"]);
    TestAgent::configure(
        &stack,
        "",
        "tls: {certFile: ca-server.crt, keyFile: ca-server.key, clientCaFile: ca.crt}",
    );
    let clients =
        "clients: [{name: ops, commonName: ops}, {name: billing, commonName: billing, stacks: [billing]}, ";
    stack.edit("../agent/agent.yaml", "clients: [", clients);
    let mut agent = TestAgent::listen(&stack, "0");
    let without_token = |arguments: &str| {
        let mut command = agent.command(&format!("{arguments} --remote-tls-ca ../agent/ca.crt"));
        stack.start(command.env_remove("BOWLINE_REMOTE_TOKEN")).finish()
    };
    let login = |name: &str| {
        format!("--remote-tls-client-cert ../agent/{name}.crt --remote-tls-client-key ../agent/{name}.key")
    };
    let apply = "apply --key ../agent/key.json";

    agent.run(apply).fails_with(&["cannot reach the agent", "--remote-tls-ca"]);
    for command in [apply, "runs", "status", "audit"] {
        without_token(command).fails_with(&["needs a token or a client certificate"]);
    }
    without_token(&format!("{apply} --remote-token a-token-that-is-wrong")).fails_with(&["knows no client"]);
    without_token(&format!("{apply} {}", login("ca-nobody"))).fails_with(&["knows no client"]);
    without_token(&format!("{apply} {}", login("rogue-ops"))).fails_with(&["cannot reach the agent"]);
    without_token(&format!("{apply} {}", login("ca-billing")))
        .fails_with(&["does not let the client `billing`"]);
    assert!(!stack.has("Namespace", "agent-logins"));

    without_token(&format!("{apply} {}", login("ca-ops"))).succeeds();
    without_token("audit --remote-token-file ../agent/token").succeeds().prints("ops at 127.0.0.1");
    without_token(&format!("audit {}", login("ca-billing")))
        .fails_with(&["does not let the client `billing`"]);
    std::fs::remove_file(stack.path("stack.yaml")).unwrap();
    without_token(&format!("runs {}", login("ca-billing"))).succeeds().prints("No run is recorded");
    without_token(&format!("runs {}", login("ca-ops"))).succeeds().prints("agent-logins");
    without_token(&format!("runs --stack-name hidden {}", login("ca-billing"))).fails_with(&["does not let"]);
    agent.process.wait_for("invalid peer certificate");
    agent.process.wait_for("the stack `hidden`");
}

#[test]
fn an_agent_does_not_start_open_to_a_network_or_with_a_mistake_and_takes_nothing_from_a_web_page() {
    let stack = TestStack::offline("agent-config");
    stack.run("keygen --out ../agent/key.json").succeeds();
    issue(&stack, "ca", &["server"]);
    stack.file("../agent/token", TestAgent::TOKEN).file("../agent/short", "hunter2");
    let base = "stateDir: state\ngrants: [{keys: [key.pub.json], stacks: [a], inCluster: true}]\n";
    // An address for documentation, which no machine has.
    for (rest, text) in [
        ("listen: 192.0.2.1:7443\nclients: [{name: ci, tokenFile: token}]", "without `tls`"),
        (
            "listen: 192.0.2.1:7443\ntls: {certFile: ca-server.crt, keyFile: ca-server.key}",
            "without `clients`",
        ),
        ("clients: [{name: ci, tokenFile: short}]", "16 or more characters"),
        ("clients: [{name: ci}]", "no way to log in"),
        ("clients: [{name: ci, commonName: ci}]", "tls.clientCaFile"),
        ("clients: [{name: a, tokenFile: token}, {name: b, tokenFile: token}]", "cannot be told apart"),
        ("clients:\n- name: ci\n  token: hunter2", "agent.yaml:"),
        ("limits: {runs: 0}", "agent.yaml:3"),
        ("---\nlimits: {}", "second document"),
    ] {
        let run = stack
            .file("../agent/agent.yaml", format!("{base}{rest}"))
            .run("agent --config ../agent/agent.yaml");
        assert!(!run.fails_with(&[text]).stderr.contains("hunter2"));
    }

    stack.file("../agent/agent.yaml", base.replace("key.pub.json", "key.json"));
    stack.run("agent --config ../agent/agent.yaml").fails_with(&["holds a private key"]);

    let agent = TestAgent::listen(stack.file("../agent/agent.yaml", base), "0");
    stack.run("agent --config ../agent/agent.yaml --listen 0").fails_with(&["another agent is using"]);
    let status = |name, value| {
        http().get(format!("{}/v1/runs", agent.url)).header(name, value).send().unwrap().status()
    };
    assert_eq!(status("accept", "*/*"), 200);
    assert_eq!(status("origin", "https://example.com"), 401);
    assert_eq!(status("host", "example.com"), 401);
}
