//! How each program is configured. Paths are relative to the state folder, where the programs run.

use serde_json::{Value, json};

use super::credentials::{AUTHORITY, SERVER_CERTIFICATE, SERVER_KEY, TOKEN_KEY, TOKEN_PUBLIC_KEY};
use super::relay;
use crate::Webhooks;
use crate::folder::KUBECONFIG;

pub const EGRESS_FILE: &str = "egress.json";

/// etcd opens no port: only the owner of the state folder can reach these sockets. It insists on a port
/// number, which becomes part of the file name.
pub const ETCD_SOCKET: &str = "etcd.sock:0";
const ETCD_PEER_SOCKET: &str = "etcd-peer.sock:0";

/// Left out are those that need real nodes, volumes, pod addresses or metrics.
const CONTROLLERS: [&str; 21] = [
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
    "validatingadmissionpolicy-status-controller",
];

pub fn etcd() -> Vec<String> {
    flags([
        ("data-dir", "etcd-data"),
        ("listen-client-urls", &format!("unix://{ETCD_SOCKET}")),
        ("advertise-client-urls", &format!("unix://{ETCD_SOCKET}")),
        ("listen-peer-urls", &format!("unix://{ETCD_PEER_SOCKET}")),
        ("initial-advertise-peer-urls", &format!("unix://{ETCD_PEER_SOCKET}")),
        ("initial-cluster", &format!("default=unix://{ETCD_PEER_SOCKET}")),
        ("enable-grpc-gateway", "false"),
        ("unsafe-no-fsync", "true"),
        // The only member must still wait out an election before it serves.
        ("heartbeat-interval", "20"),
        ("election-timeout", "100"),
        // Each entry since the last snapshot stays in memory.
        ("snapshot-count", "10000"),
        ("logger", "zap"),
        ("log-level", "warn"),
    ])
}

pub fn api_server(port: u16, webhooks: Webhooks) -> Vec<String> {
    let disabled_plugins = match webhooks {
        Webhooks::Skipped => "MutatingAdmissionWebhook,ValidatingAdmissionWebhook,TaintNodesByCondition",
        Webhooks::Loopback => "TaintNodesByCondition",
    };
    flags([
        ("etcd-servers", &format!("unix://{ETCD_SOCKET}")),
        ("bind-address", "127.0.0.1"),
        ("advertise-address", "127.0.0.1"),
        ("secure-port", &port.to_string()),
        // Lets it listen on the port while the reservation is still held.
        ("permit-port-sharing", "true"),
        ("tls-cert-file", SERVER_CERTIFICATE),
        ("tls-private-key-file", SERVER_KEY),
        ("client-ca-file", AUTHORITY),
        ("anonymous-auth", "false"),
        ("authorization-mode", "RBAC"),
        ("service-account-issuer", "https://kubernetes.default.svc"),
        ("service-account-key-file", TOKEN_PUBLIC_KEY),
        ("service-account-signing-key-file", TOKEN_KEY),
        ("service-cluster-ip-range", "127.96.0.0/16"),
        ("endpoint-reconciler-type", "none"),
        ("egress-selector-config-file", EGRESS_FILE),
        ("allow-privileged", "true"),
        ("disable-admission-plugins", disabled_plugins),
        ("enable-priority-and-fairness", "false"),
        // Both need progress notifications, which this etcd lacks.
        ("feature-gates", "WatchList=false,SizeBasedListCostEstimate=false"),
    ])
}

pub fn controller_manager() -> Vec<String> {
    flags([
        ("kubeconfig", KUBECONFIG),
        ("secure-port", "0"),
        ("leader-elect", "false"),
        ("controllers", &CONTROLLERS.join(",")),
        ("root-ca-file", AUTHORITY),
        ("service-account-private-key-file", TOKEN_KEY),
        ("kube-api-qps", "2000"),
        ("kube-api-burst", "4000"),
        ("feature-gates", "WatchListClient=false"),
    ])
}

/// Routes whatever the API server would dial, such as a conversion webhook or an APIService, to a socket
/// that does not exist. So no object in the sandbox can make it reach another server.
///
/// A Service is dialled as `cluster` and a webhook's `url` as `controlplane`, so only the latter can go to the relay.
pub fn egress(webhooks: Webhooks) -> Value {
    const NOWHERE: &str = "sandbox-has-no-network";
    let through = |socket| json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
    let for_urls = if webhooks == Webhooks::Loopback { relay::SOCKET } else { NOWHERE };
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [
            {"name": "cluster", "connection": through(NOWHERE)},
            {"name": "controlplane", "connection": through(for_urls)},
        ],
    })
}

fn flags<const N: usize>(pairs: [(&str, &str); N]) -> Vec<String> {
    pairs.iter().map(|(name, value)| format!("--{name}={value}")).collect()
}
