//! A real Vault over TLS with its own authority.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bowline_source::{SecretOptions, Secrets};
use serde_json::{Value as Json, json};

use crate::secrets::{configured, resolve};
use crate::server::{Reply, Server};
use crate::support::{Daemon, Home, installed, keeps_quiet, says};

struct Vault {
    daemon: Daemon,
    client: reqwest::Client,
    home: Home,
}

impl Vault {
    async fn start() -> Self {
        let home = Home::new();
        let daemon = Daemon::start(&home.path("vault.log"), |host| {
            let mut command = home.command("vault");
            command.args(["server", "-dev-tls", "-dev-no-store-token", "-dev-root-token-id=HUSH"]);
            command.arg("-dev-tls-cert-dir").arg(&home.root).args(["-dev-listen-address", host]);
            command
        });
        let authority = reqwest::Certificate::from_pem(home.read("vault-ca.pem").as_bytes()).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        Self { daemon, client, home }
    }

    /// Tries for a while, since a new server or engine takes a moment to accept writes.
    async fn put(&self, path: &str, body: Json) {
        let mut complaint = String::new();
        for _ in 0..600 {
            let request = self.client.post(format!("https://{}/v1/{path}", self.daemon.host));
            let response =
                request.header("x-vault-token", "HUSH").body(body.to_string()).send().await.unwrap();
            if response.status().is_success() {
                return;
            }
            complaint = response.text().await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("{path}: {complaint}");
    }

    fn provider(&self, settings: &str) -> Secrets {
        let address = &self.daemon.host;
        configured(
            &self.home,
            &format!("type: vault, address: 'https://{address}', caFile: vault-ca.pem, {settings}"),
        )
    }
}

#[tokio::test]
async fn reads_both_engines_with_each_login() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::start().await;
    vault.put("secret/data/app/db", json!({"data": {"user": "me", "password": "HUSH", "port": 5432}})).await;
    vault.put("secret/data/a%20b", json!({"data": {"value": "spaced", "other": "x"}})).await;
    vault.put("sys/mounts/old/kv", json!({"type": "kv"})).await;
    vault.put("old/kv/one", json!({"only": "single"})).await;
    vault
        .put("sys/policies/acl/read", json!({"policy": r#"path "secret/*" { capabilities = ["read"] }"#}))
        .await;

    keys_are_chosen(&vault).await;
    an_app_role_logs_in(&vault).await;
    a_service_account_logs_in(&vault).await;
}

async fn keys_are_chosen(vault: &Vault) {
    for (settings, reference, value) in [
        ("", "app/db#password", "HUSH"),
        ("", "app/db#port", "5432"),
        ("", "a b", "spaced"),
        ("key: user", "app/db", "me"),
        ("mount: old/kv, kvVersion: 1", "one", "single"),
    ] {
        let secrets = vault.provider(&format!("token: HUSH, {settings}"));
        assert_eq!(resolve(&secrets, &format!("secret://p/{reference}")).await.unwrap(), value);
    }
    for (settings, reference, words) in [
        ("token: HUSH", "a b#missing", "has no key `missing`"),
        ("token: HUSH, key: missing", "a b", "has no key `missing`"),
        ("token: HUSH", "app/db", "end the reference with #KEY"),
        ("token: HUSH", "gone", "404"),
        ("token: HUSH", "../x", "cannot hold"),
        ("token: HUSH2", "a b", "permission denied"),
        ("", "a b", "there is no Vault token"),
    ] {
        let result = resolve(&vault.provider(settings), &format!("secret://p/{reference}")).await;
        says(&result, words);
        keeps_quiet(&result);
    }
    let home = &vault.home;
    says(&resolve(&configured(home, "type: vault"), "secret://p/a b").await, "VAULT_ADDR");
    let environment = home.environment().with("VAULT_ADDR", format!("https://{}", vault.daemon.host));
    let environment = environment.with("VAULT_TOKEN", "HUSH").with("VAULT_CACERT", home.path("vault-ca.pem"));
    let options = SecretOptions { environment, ..home.secret_options() };
    assert_eq!(resolve(&Secrets::new(options.clone()), "secret://p/a b").await.unwrap(), "spaced");
    says(
        &resolve(&Secrets::new(SecretOptions { offline: true, ..options }), "secret://p/a b").await,
        "offline",
    );
}

async fn an_app_role_logs_in(vault: &Vault) {
    vault.put("sys/auth/robots", json!({"type": "approle"})).await;
    vault.put("auth/robots/role/ci", json!({"role_id": "ci", "token_policies": ["read"]})).await;
    vault.put("auth/robots/role/ci/custom-secret-id", json!({"secret_id": "HUSH", "num_uses": 1})).await;
    let settings = "authMount: robots, roleId: ci, secretId: HUSH";
    let secrets = vault.provider(settings);
    let both = tokio::join!(resolve(&secrets, "secret://p/a b"), resolve(&secrets, "secret://p/app/db#user"));
    assert_eq!(both, (Ok("spaced".into()), Ok("me".into())));
    let used_up = resolve(&vault.provider(settings), "secret://p/a b").await;
    says(&used_up, "cannot log in to Vault");
    keeps_quiet(&used_up);
}

/// Vault asks a cluster to review the token; a script answers for the cluster.
async fn a_service_account_logs_in(vault: &Vault) {
    let name = "system:serviceaccount:ci:runner";
    let review = json!({"status": {"authenticated": true, "user": {"username": name, "uid": "1"}}});
    let cluster = Server::new(move |_| Reply::ok(review.to_string()));
    let account = json!({"namespace": "ci", "serviceaccount": {"name": "runner", "uid": "1"}});
    let parts = [json!({"alg": "RS256"}), json!({"sub": name, "kubernetes.io": account}), json!("signature")];
    vault
        .home
        .write("pod-token", parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".") + "\n");

    vault.put("sys/auth/kubernetes", json!({"type": "kubernetes"})).await;
    let authority = vault.home.read("vault-ca.pem");
    let config = json!({"kubernetes_host": cluster.url, "kubernetes_ca_cert": authority, "disable_local_ca_jwt": true});
    vault.put("auth/kubernetes/config", config).await;
    let role = json!({
        "bound_service_account_names": "runner", "bound_service_account_namespaces": "ci", "token_policies": "read",
    });
    vault.put("auth/kubernetes/role/ci", role).await;
    let secrets = vault.provider("kubernetesRole: ci, kubernetesTokenPath: pod-token");
    assert_eq!(resolve(&secrets, "secret://p/a b").await.unwrap(), "spaced");
}

#[tokio::test]
async fn a_token_near_its_end_is_replaced() {
    let server = Server::new(|request| match request.path() {
        "/v1/auth/approle/login" => Reply::ok(r#"{"auth": {"client_token": "t", "lease_duration": 1}}"#),
        _ => Reply::ok(r#"{"data": {"data": {"value": "v"}}}"#),
    });
    let home = Home::new();
    let secrets =
        configured(&home, &format!("type: vault, address: '{}', roleId: r, namespace: team", server.url));
    resolve(&secrets, "secret://p/a").await.unwrap();
    server.requests();
    tokio::time::sleep(Duration::from_millis(800)).await;
    resolve(&secrets, "secret://p/a#value").await.unwrap();
    resolve(&secrets, "secret://p/b").await.unwrap();
    let requests = server.requests();
    assert_eq!(
        requests.iter().map(|request| request.path()).collect::<Vec<_>>(),
        ["/v1/auth/approle/login", "/v1/secret/data/b"]
    );
    assert!(requests.iter().all(|request| request.header("x-vault-namespace") == Some("team")));
}

#[tokio::test]
async fn neither_token_nor_login_follows_a_redirect() {
    let (home, other) = (Home::new(), Server::new(|_| Reply::status(403)));
    let target = other.url.clone();
    let first = Server::new(move |_| Reply::redirect(&target));
    for (login, words) in [("token: HUSH", "credentials never follow"), ("roleId: HUSH", "redirects a login")]
    {
        let secrets = configured(&home, &format!("type: vault, address: '{}', {login}", first.url));
        says(&resolve(&secrets, "secret://p/a").await, words);
    }
    assert!(!format!("{:?}", other.requests()).contains("HUSH"));
}
