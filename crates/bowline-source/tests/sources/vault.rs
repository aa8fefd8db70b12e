//! A real Vault over TLS with its own authority.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bowline_core::Diagnostic;
use bowline_source::{Environment, SecretOptions, Secrets};
use serde_json::{Value as Json, json};

use crate::secrets::{configured, resolve};
use crate::server::{Reply, Server};
use crate::support::{Daemon, Home, installed, keeps_quiet, says};

pub struct Vault {
    daemon: Daemon,
    client: reqwest::Client,
    pub home: Home,
}

impl Vault {
    async fn start() -> Self {
        let home = Home::new();
        let daemon = Daemon::start(&home.path("vault.log"), |host| {
            let mut command = home.command("vault");
            command.args(["server", "-dev-tls", "-dev-no-store-token", "-dev-root-token-id=HUSH"]);
            command.arg("-dev-tls-cert-dir").arg(&home.root).args(["-dev-listen-address", host]);
            command.env("AWS_EC2_METADATA_DISABLED", "true");
            command
        });
        let authority = reqwest::Certificate::from_pem(home.read("vault-ca.pem").as_bytes()).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        Self { daemon, client, home }
    }

    /// With the secret `app`, which holds `found`, and the policy `read`.
    pub async fn with_secret() -> Self {
        let vault = Self::start().await;
        vault.put("secret/data/app", json!({"data": {"value": "found"}})).await;
        vault
            .put("sys/policies/acl/read", json!({"policy": r#"path "secret/*" { capabilities = ["read"] }"#}))
            .await;
        vault
    }

    fn variables(&self) -> [(&'static str, String); 2] {
        let authority = self.home.path("vault-ca.pem").display().to_string();
        [("VAULT_ADDR", format!("https://{}", self.daemon.host)), ("VAULT_CACERT", authority)]
    }

    /// Through a new provider. Only the test's own programs are on the `PATH`, and so no real `aws`.
    pub async fn read(
        &self,
        settings: &str,
        variables: &[(&str, &str)],
        reference: &str,
    ) -> Result<String, Diagnostic> {
        configured(&self.home, &format!("type: vault, {settings}"));
        let own = Environment::from_iter(self.variables())
            .with("HOME", &self.home.root)
            .with("PATH", self.home.path("bin"));
        let environment =
            variables.iter().fold(own, |environment, (name, value)| environment.with(name, value));
        resolve(
            &Secrets::new(SecretOptions { environment, ..self.home.secret_options() }),
            &format!("secret://p/{reference}"),
        )
        .await
    }

    /// Tries for a while, since a new server or engine takes a moment to accept writes.
    pub async fn put(&self, path: &str, body: Json) {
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

#[tokio::test]
async fn what_works_for_the_vault_program_works() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::with_secret().await;
    let home = &vault.home;
    let path = |name: &str| home.path(name).display().to_string();
    let (authority, folder, config) = (home.read("vault-ca.pem"), path("authorities"), path("helper.hcl"));
    home.write("authorities/more/ca.crt", &authority);
    home.script("helper", "test \"$1\" = get && test -n \"$VAULT_ADDR\" && printf HUSH");
    home.write("helper.hcl", format!("# mine\ntoken_helper = \"{}\"\n", path("bin/helper")));
    home.write(".vault-token", "stale\n");
    let (no_file, root) = (("VAULT_CACERT", ""), ("VAULT_TOKEN", "HUSH"));
    for (variables, refusal) in [
        (&[root, no_file, ("VAULT_CAPATH", folder.as_str())][..], None),
        (&[root, no_file, ("VAULT_CACERT_BYTES", &authority)], None),
        (&[root, no_file, ("VAULT_SKIP_VERIFY", "1")], None),
        (&[root, no_file, ("VAULT_SKIP_VERIFY", "false")], Some("UnknownIssuer")),
        (&[root, ("VAULT_SKIP_VERIFY", "yes")], Some("VAULT_SKIP_VERIFY is `yes`")),
        (&[root, ("VAULT_TLS_SERVER_NAME", "localhost")], None),
        (&[root, ("VAULT_TLS_SERVER_NAME", "other.invalid")], Some("not valid for name")),
        (&[("VAULT_CONFIG_PATH", &config)], None),
        (&[("VAULT_CONFIG_PATH", &config), ("VAULT_TOKEN", "other")], Some("permission denied")),
        (&[], Some("permission denied")),
    ] {
        let mut program = home.command("vault");
        program.args(["kv", "get", "secret/app"]).envs(vault.variables()).envs(variables.iter().copied());
        let output = program.env("VAULT_MAX_RETRIES", "0").output().unwrap();
        assert_eq!(output.status.success(), refusal.is_none(), "{variables:?}: {output:?}");
        let result = vault.read("", variables, "app").await;
        match refusal {
            Some(words) => says(&result, words),
            None => assert_eq!(result, Ok("found".into()), "{variables:?}"),
        }
    }
}

#[tokio::test]
async fn an_agent_logs_in_with_the_app_role_that_variables_also_give() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::with_secret().await;
    vault.put("sys/auth/approle", json!({"type": "approle"})).await;
    vault.put("auth/approle/role/ci", json!({"role_id": "ci", "token_policies": ["read"]})).await;
    vault.put("auth/approle/role/ci/custom-secret-id", json!({"secret_id": "HUSH"})).await;
    let role = [("VAULT_ROLE_ID", "ci"), ("VAULT_SECRET_ID", "HUSH")];
    assert_eq!(vault.read("", &role, "app").await, Ok("found".into()));
    assert_eq!(vault.read("roleId: ci", &role[1..], "app").await, Ok("found".into()));
    says(&vault.read("", &[role[0], role[1], ("VAULT_TOKEN", "other")], "app").await, "permission denied");

    let home = &vault.home;
    let socket = home.path("agent.sock");
    let login = json!({"role_id_file_path": home.write("role", "ci"), "secret_id_file_path": home.write("secret", "HUSH"), "remove_secret_id_file_after_reading": false});
    let agent = Daemon::start(&home.path("agent.log"), |host| {
        let config = format!(
            "auto_auth {{\nmethod \"approle\" {{\nconfig = {}\n}}\n}}\napi_proxy {{\nuse_auto_auth_token = true\n}}\n\
             listener \"unix\" {{\naddress = {socket:?}\ntls_disable = true\n}}\n\
             listener \"tcp\" {{\naddress = \"{host}\"\ntls_disable = true\n}}\n",
            login.to_string().replace("\":", "\" = "),
        );
        let mut command = home.command("vault");
        command.args(["agent", "-config"]).arg(home.write("agent.hcl", config)).envs(vault.variables());
        command
    });
    for address in [format!("http://{}", agent.host), format!("unix://{}", socket.display())] {
        let variables = [("VAULT_AGENT_ADDR", address.as_str())];
        let mut result = vault.read("", &variables, "app").await;
        // The agent listens before it has logged in.
        for _ in 0..1200 {
            if result.is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
                result = vault.read("", &variables, "app").await;
            }
        }
        assert_eq!(result, Ok("found".into()), "{address}: {}", home.read("agent.log"));
    }
}

#[tokio::test]
async fn engines_are_detected_and_versions_read() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::with_secret().await;
    vault.put("secret/data/app", json!({"data": {"value": "second"}})).await;
    vault.put("secret/data/app", json!({"data": {"value": "third"}})).await;
    vault.put("secret/delete/app", json!({"versions": [2]})).await;
    vault.put("sys/mounts/old/kv", json!({"type": "kv"})).await;
    vault.put("old/kv/app", json!({"value": "plain"})).await;
    let root = [("VAULT_TOKEN", "HUSH")];
    for (settings, reference, value) in
        [("", "app", "third"), ("", "app?version=1#value", "found"), ("mount: old/kv", "app", "plain")]
    {
        assert_eq!(vault.read(settings, &root, reference).await, Ok(value.into()));
    }
    for (settings, reference, words) in [
        ("", "app?version=2", "has been deleted"),
        ("", "app?version=9", "404"),
        ("", "app?version=new", "not a whole number"),
        ("", "app#value?version=1", "comes after the key"),
        ("mount: old/kv", "app?version=1", "keeps no versions"),
        ("mount: old/kv, kvVersion: 2", "app", "404"),
    ] {
        says(&vault.read(settings, &root, reference).await, words);
    }
}

#[tokio::test]
async fn a_server_that_does_not_say_has_version_2_and_is_asked_once() {
    let server = Server::new(|request| match request.path() {
        "http://vault.invalid/v1/secret/data/a" => Reply::ok(r#"{"data": {"data": {"value": "v"}}}"#),
        _ => Reply::status(404),
    });
    let home = Home::new();
    configured(&home, "type: vault, address: 'http://vault.invalid'");
    let environment = home.environment().with("VAULT_PROXY_ADDR", &server.url).with("NO_PROXY", "*");
    let secrets = Secrets::new(SecretOptions { environment, ..home.secret_options() });
    assert_eq!(resolve(&secrets, "secret://p/a").await, Ok("v".into()));
    assert!(resolve(&secrets, "secret://p/b").await.unwrap_err().notes[0].contains("VAULT_PROXY_ADDR"));
    assert_eq!(server.targets().iter().filter(|target| target.contains("/sys/")).count(), 1);
}

#[tokio::test]
async fn one_login_serves_every_mount_whatever_its_name() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::with_secret().await;
    vault.put("sys/mounts/team/kv", json!({"type": "kv", "options": {"version": "2"}})).await;
    vault.put("team/kv/data/a/b", json!({"data": {"value": "nested"}})).await;
    vault.put("sys/mounts/team/old/kv", json!({"type": "kv"})).await;
    vault.put("team/old/kv/a", json!({"value": "plain"})).await;
    vault
        .put("sys/policies/acl/team", json!({"policy": r#"path "team/*" { capabilities = ["read"] }"#}))
        .await;
    vault.put("sys/auth/approle", json!({"type": "approle"})).await;
    vault.put("auth/approle/role/ci", json!({"role_id": "ci", "token_policies": ["read", "team"]})).await;
    vault.put("auth/approle/role/ci/custom-secret-id", json!({"secret_id": "HUSH", "num_uses": 1})).await;
    let home = &vault.home;
    home.write(".bowline.yaml", "secrets: {providers: {p: {type: vault}, q: {type: vault, mount: team/kv}}}");
    let environment = Environment::from_iter(vault.variables())
        .with("PATH", home.path("bin"))
        .with("VAULT_ROLE_ID", "ci")
        .with("VAULT_SECRET_ID", "HUSH");
    let secrets = Secrets::new(SecretOptions { environment, ..home.secret_options() });
    let all = "ref+vault://secret/app#/value ref+vault://team/kv/a/b#/value ref+vault://team/old/kv/a/value \
               $(secret://p/app) $(secret://q/a/b)";
    assert_eq!(resolve(&secrets, all).await.unwrap(), "found nested plain found nested");
    let absent = resolve(&secrets, "ref+vault://team/kv/gone#/value").await;
    says(&absent, "as `vault kv get` takes it");
    says(&absent, "the program `vals`");
}
