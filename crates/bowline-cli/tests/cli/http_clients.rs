//! Sources, hooks and downloads reach servers with the same trust and the same proxies.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::TestStack;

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
