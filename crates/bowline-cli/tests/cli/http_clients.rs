//! Sources, hooks and downloads reach servers with the same trust and the same proxies.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Helm, TestStack, Witness, find_program};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

/// Starts an HTTPS server that answers `/settings.yaml` and nothing else. Writes its certificate to `../ca.pem`.
fn serve(stack: &TestStack) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    stack.file("../ca.pem", issued.cert.pem());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    let config = Arc::new(
        builder.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key).unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            let head: Vec<_> = BufReader::new(&mut stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let status =
                if head.first().is_some_and(|line| line.contains("/settings.yaml")) { 200 } else { 404 };
            let length = SETTINGS.len();
            write!(
                stream,
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{SETTINGS}"
            )
            .ok();
            stream.flush().ok();
        }
    });
    url
}

#[test]
fn a_hook_trusts_what_a_source_trusts_and_uses_no_proxy_on_loopback() {
    let stack = TestStack::new("hook-trust");
    let url = format!("{}/settings.yaml", serve(&stack));
    let with_path = |path: &str| {
        stack.stack(&format!("manifests:\n- {{name: app, path: '{path}', hooks: {{preApply: [{{type: http, http: {{url: '{url}'}}}}]}}}}"))
    };
    with_path("./settings.yaml").file("settings.yaml", SETTINGS);
    let refused = stack.run_json("apply").fails_with(&["BOWLINE_CA_FILE"]);
    assert_eq!(refused.events_of("node-failed")[0]["error"]["class"], "OTHER");

    let mut command = with_path(&url).command("apply");
    command.env("BOWLINE_CA_FILE", stack.path("../ca.pem")).env("HTTPS_PROXY", &url);
    stack.start(&mut command).finish().succeeds();
    assert!(stack.has("ConfigMap", "settings"));
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_download_of_the_sandbox_trusts_it_too() {
    let stack = TestStack::offline("download-trust");
    let mut command = stack.chart("app", &[SETTINGS]).app("").command("apply --sandbox");
    command.env_remove("BOWLINE_PROGRAMS_DIR").env("BOWLINE_PROGRAMS_MIRROR", serve(&stack));
    stack.start(&mut command).finish().fails_with(&["BOWLINE_CA_FILE"]);
    command.env("BOWLINE_CA_FILE", stack.path("../ca.pem"));
    stack.start(&mut command).finish().fails_with(&["the server answered 404"]);
}

#[test]
fn home_made_certificates_are_judged_as_helm_does() {
    let stack = TestStack::offline("home-made");
    let witness = Witness::start(&stack);
    for (port, flags, roots, expected) in [
        ("$SELF", "", "self.pem", Some("/a.tgz")),
        ("$SELF", "", "ca.pem", None),
        (
            "$PORT",
            "--ca-file ca.pem --cert-file old.pem --key-file old.key",
            "",
            Some("old certificate, /a.tgz"),
        ),
        ("$PORT", "--ca-file server.pem", "", Some("/a.tgz")),
        ("$MARKED", "", "ca.pem", Some("/a.tgz")),
        ("$EXPIRED", "--ca-file expired.pem", "", None),
        ("$MISNAMED", "--ca-file misnamed.pem", "", None),
        ("$OLD", "--insecure-skip-tls-verify", "", Some("/a.tgz")),
    ] {
        let arguments = witness.expand(&format!("template x https://127.0.0.1:{port}/a.tgz {flags}"));
        for mut command in [stack.helm_command(Helm::V4, &arguments), stack.command(&arguments)] {
            let run = stack.start(command.env("SSL_CERT_FILE", roots)).finish();
            assert_eq!(witness.take().as_deref(), expected, "{command:?}: {run}");
        }
    }
}

#[test]
fn every_kind_of_request_takes_the_same_proxy_and_authority_and_says_so() {
    let stack = TestStack::new("one-network");
    let witness = Witness::start(&stack);
    stack
        .chart("app", &[SETTINGS])
        .file(".bowline.yaml", "secrets: {providers: {v: {type: vault, kvVersion: 1}}}");
    stack.file("far.yaml", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://server.invalid'}}]}");
    let hook = "hooks: {preApply: [{type: http, http: {url: 'https://server.invalid/hook'}}]}";
    let mut kinds = vec![
        ("diff -k far.yaml", "", ""),
        ("template x https://server.invalid/a.tgz", "", ", /a.tgz"),
        ("template x oci://server.invalid/a --version 1.0.0", "", ", /v2/"),
        ("template", "inputs: {a: 'secret://v/a'}", ", /v1/secret/a"),
        ("apply", hook, ", /hook"),
    ];
    if find_program("git").is_some() {
        kinds.push(("template x git+https://server.invalid/a.git", "", ", /a.git/info/refs"));
    }
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        kinds.push(("apply --sandbox", "", ", /mirror/"));
    }
    for (arguments, keys, path) in kinds {
        for (proxy, passage) in [("127.0.0.1:$PROXY", "connect"), ("socks5://127.0.0.1:$SOCKS", "socks")] {
            let mut command = stack.app(keys).command(arguments);
            command
                .env("HTTPS_PROXY", witness.expand(proxy))
                .env("NO_PROXY", ",.server.invalid,<local>,server.invalid:80");
            command.env("VAULT_ADDR", "https://server.invalid").env("BOWLINE_CA_FILE", "ca.pem");
            command
                .env_remove("BOWLINE_PROGRAMS_DIR")
                .env("BOWLINE_PROGRAMS_MIRROR", "https://server.invalid/mirror");
            let run = stack.start(&mut command).finish().fails_with(&["418", "which HTTPS_PROXY names"]);
            let seen = witness.take().unwrap_or_default();
            assert!(
                seen.starts_with(&format!("{passage} server.invalid{path}")),
                "{arguments}: {seen}\n{run}"
            );
        }
    }
}

#[test]
fn git_keeps_its_own_authorities_and_uses_no_proxy_on_loopback() {
    let Some(_) = find_program("git") else { return };
    let stack = TestStack::offline("git-trust");
    let witness = Witness::start(&stack);
    stack.file("../home/.gitconfig", format!("[http]\nsslCAInfo = {}\n", stack.path("ca.pem").display()));
    let mut command = stack.command(&witness.expand("template x git+https://127.0.0.1:$PORT/a.git"));
    command.env("https_proxy", witness.expand("127.0.0.1:$PROXY")).env("BOWLINE_CA_FILE", "other-ca.pem");
    assert!(!stack.start(&mut command).finish().fails_with(&["418"]).stderr.contains("proxy"));
    assert_eq!(witness.take().unwrap(), "/a.git/info/refs");
}
