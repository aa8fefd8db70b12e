//! What hosted registries do: token services, pages of tags, and blobs on another host.

use std::fs;

use bowline_core::Digest;
use bowline_source::{Flags, Options};
use serde_json::json;

use crate::server::{BASIC, Reply, Server};
use crate::support::{Home, keeps_quiet, says};

struct Hosted {
    home: Home,
    tokens: Server,
    registry: Server,
    storage: Server,
    web: String,
}

impl Hosted {
    fn new(storage: impl Fn(&[u8]) -> Reply + Send + Sync + 'static) -> Self {
        let home = Home::new();
        home.package("web", &["1.1.0"], "first");
        let archive = fs::read(home.path("site/web-1.1.0.tgz")).unwrap();
        let layer = json!({"mediaType": "application/tar+gzip", "digest": Digest::of(&archive)});
        let storage = Server::new(move |_| storage(&archive));
        let tokens = Server::new(|request| match request.header("authorization") {
            None if request.body.contains("refresh_token=HUSH") => Reply::ok(r#"{"access_token": "pass"}"#),
            None | Some(BASIC) => Reply::ok(r#"{"token": "pass"}"#),
            _ => Reply::status(401),
        });
        let challenge = format!(r#"Bearer realm="{}/token",service="hosted""#, tokens.url);
        let blobs = storage.url.clone();
        let registry = Server::new(move |request| match request.target.trim_start_matches("/v2/web/") {
            _ if request.header("authorization") != Some("Bearer pass") => {
                Reply::new(401, &[("www-authenticate", &challenge)], "")
            }
            "tags/list" => {
                let next = r#"</v2/web/tags/list?last=1.0.0>; rel="next""#;
                Reply::new(200, &[("link", next)], r#"{"tags": ["1.0.0"]}"#)
            }
            "tags/list?last=1.0.0" => Reply::ok(r#"{"tags": ["1.1.0", "1.9", "latest", "v2.0.0"]}"#),
            "manifests/image" => Reply::ok(r#"{"manifests": []}"#),
            path if path.starts_with("manifests/") => Reply::ok(json!({"layers": [layer]}).to_string()),
            _ => Reply::redirect(&blobs),
        });
        Self { web: format!("oci://{}/web", registry.host), home, tokens, registry, storage }
    }

    fn log_in(&self, auth: serde_json::Value) {
        self.home.write(".docker/config.json", json!({"auths": {&self.registry.host: auth}}).to_string());
    }
}

#[tokio::test]
async fn one_token_serves_a_whole_pull() {
    let hosted = Hosted::new(|archive| Reply::ok(archive));
    let Hosted { home, tokens, registry, storage, web } = &hosted;
    let options = Options { flags: Flags { plain_http: true, ..Flags::default() }, ..home.options() };
    assert_eq!(home.load(options, web, "").await.unwrap().version, "1.1.0");
    assert_eq!(tokens.targets(), ["/token?scope=repository%3Aweb%3Apull&service=hosted"]);
    assert_eq!(registry.requests().len(), 5);
    assert_eq!(storage.requests()[0].header("authorization"), None);

    hosted.log_in(json!({"username": "me", "password": "HUSH"}));
    home.load(home.options(), &format!("{web}:latest"), "").await.unwrap();
    assert_eq!(tokens.requests()[0].header("authorization"), Some(BASIC));

    hosted.log_in(json!({"auth": "bWU6", "identitytoken": "HUSH"}));
    home.load(home.options(), web, "1.1.0").await.unwrap();
    assert!(tokens.requests()[0].body.starts_with("grant_type=refresh_token"));

    says(&home.load(home.options(), &format!("{web}:image"), "").await, "is not a Helm chart");
    says(&home.load(home.options(), &format!("{web}@{}", Digest::of("")), "").await, "sent other content");
    hosted.log_in(json!({"username": "me", "password": "HUSH2"}));
    let refused = home.load(home.options(), web, "").await;
    says(&refused, "give no access");
    keeps_quiet(&refused);
}

#[tokio::test]
async fn a_challenge_from_another_host_is_not_answered() {
    let hosted = Hosted::new(|_| Reply::new(401, &[("www-authenticate", "Basic")], ""));
    hosted.log_in(json!({"username": "me", "password": "HUSH"}));
    says(&hosted.home.load(hosted.home.options(), &hosted.web, "").await, "credentials never follow");
    assert_eq!(hosted.storage.requests().len(), 1);
}

#[tokio::test]
async fn a_damaged_layer_is_refused() {
    let Hosted { home, web, .. } = Hosted::new(|archive| Reply::ok(&archive[1..]));
    says(&home.load(home.options(), &web, "").await, "does not match the digest");
}

/// The proxy is the only server that is reached.
#[tokio::test]
async fn plain_http_beyond_loopback_must_be_asked_for() {
    let (home, proxy) = (Home::new(), Server::new(|_| Reply::status(404)));
    let environment = home.environment().with("HTTP_PROXY", &proxy.url).with("HTTPS_PROXY", &proxy.url);
    for (listed, target) in
        [("", "registry.invalid:443"), ("a, registry.invalid", "http://registry.invalid/v2/web/tags/list")]
    {
        let environment = environment.clone().with("BOWLINE_PLAIN_HTTP_REGISTRIES", listed);
        home.load(Options { environment, ..home.options() }, "oci://registry.invalid/web", "")
            .await
            .unwrap_err();
        let mut targets = proxy.targets();
        targets.dedup();
        assert_eq!(targets, [target]);
    }
}
