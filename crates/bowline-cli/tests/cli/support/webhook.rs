//! An admission webhook on loopback, for a stack on [`super::TestCluster::with_webhooks`].

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_kube::Patch;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{TestStack, eventually};

/// The name of the ConfigMap whose dry run shows that the API server has taken up the configuration.
const PROBE: &str = "webhook-probe";

/// What a webhook says to a request.
pub enum Admission {
    Allow,
    /// A JSON patch of the object.
    Mutate(Value),
    Deny(&'static str),
    /// It answers with 503, as one does that is still starting.
    Away,
}

/// Serves until the process ends.
pub struct Webhook {
    seen: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    /// Registers a mutating webhook for the stack's namespace, and returns once the API server calls it. It fails
    /// closed. `judge` is given the `request` of each AdmissionReview.
    ///
    /// `resource` is such as `apps/deployments` or `/pods`, and `operations` such as `["CREATE"]`.
    pub fn start(
        stack: &TestStack,
        resource: &str,
        operations: &[&str],
        judge: impl Fn(&Value) -> Admission + Send + Sync + 'static,
    ) -> Self {
        let (tls, authority) = tls();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let seen: Arc<Mutex<Vec<Value>>> = Arc::default();
        let record = seen.clone();
        let judge = Arc::new(move |request: &Value| {
            if request["name"] == PROBE {
                return Admission::Deny(PROBE);
            }
            record.lock().unwrap().push(request.clone());
            judge(request)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, judge) = (tls.clone(), judge.clone());
                thread::spawn(move || {
                    serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &*judge)
                });
            }
        });

        let webhook = |name: &str, resource: &str, operations: &[&str], labels: Value| {
            let (group, resource) = resource.split_once('/').unwrap();
            json!({
                "name": format!("{name}.example.com"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{address}/"), "caBundle": authority},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stack.name}},
                "objectSelector": {"matchLabels": labels},
                "rules": [{"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": operations}],
            })
        };
        let labels = json!({PROBE: address.port().to_string()});
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": format!("{}-{}", stack.name, address.port())},
            "webhooks": [
                webhook("hook", resource, operations, json!({})),
                webhook("probe", "/configmaps", &["CREATE"], labels.clone()),
            ],
        });
        stack.put(&configuration.to_string());
        eventually("the webhook is called", || is_probe_denied(stack, &labels));
        Self { seen }
    }

    /// The `request` of each AdmissionReview so far.
    pub fn seen(&self) -> Vec<Value> {
        self.seen.lock().unwrap().clone()
    }
}

fn is_probe_denied(stack: &TestStack, labels: &Value) -> bool {
    let object =
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PROBE, "labels": labels}});
    let apply = Patch::Apply { object, manager: PROBE, force: true, dry_run: true };
    let config_maps = stack.cluster().resource("ConfigMap");
    let reply = stack
        .cluster()
        .with_client(async |client| client.patch(&config_maps, Some(&stack.name), PROBE, apply).await);
    reply.is_err_and(|error| {
        error.status().is_some_and(|status| status.message.contains("denied the request"))
    })
}

/// The server's settings, and its certificate as a `caBundle`.
fn tls() -> (Arc<ServerConfig>, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config =
        builder.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    (Arc::new(config), BASE64_STANDARD.encode(identity.cert.pem()))
}

/// One request for each connection.
fn serve(
    mut stream: StreamOwned<ServerConnection, TcpStream>,
    judge: &impl Fn(&Value) -> Admission,
) -> io::Result<()> {
    let mut reader = BufReader::new(&mut stream);
    let head: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let review: Value = serde_json::from_reader(reader.take(length.unwrap_or(0)))?;

    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    let mut status = "200 OK";
    match judge(&review["request"]) {
        Admission::Allow => {}
        Admission::Mutate(patch) => {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        }
        Admission::Deny(message) => {
            response["allowed"] = false.into();
            response["status"] = json!({"code": 403, "message": message});
        }
        Admission::Away => status = "503 Service Unavailable",
    }
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string();
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )?;
    stream.flush()
}
