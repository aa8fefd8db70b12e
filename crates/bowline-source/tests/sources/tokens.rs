//! What hosted registries do: token services, pages of tags, and blobs on another host.

use std::fs;
use std::sync::Arc;

use bowline_core::Digest;
use bowline_source::{Flags, Options, Sources};
use serde_json::json;

use crate::server::{BASIC, Reply, Request, Server};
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

fn challenge(request: &Request, scope: &str) -> Reply {
    let realm = format!("http://{}/token", request.header("host").unwrap());
    Reply::new(401, &[("www-authenticate", &format!(r#"Bearer realm="{realm}",scope="{scope}""#))], "")
}

/// Serves `web` in version 1.1.0 under any tag, and these manifests under their digests.
fn serve_chart(home: &Home, request: &Request, manifests: &[String]) -> Reply {
    let name = request.path().rsplit('/').next().unwrap();
    match manifests.iter().find(|manifest| Digest::of(manifest).to_string() == name) {
        Some(manifest) => Reply::ok(manifest),
        None if request.path().contains("/blobs/") => Reply::ok(archive_of(home)),
        None if name.starts_with("sha256:") => Reply::status(404),
        None => Reply::ok(&manifests[0]),
    }
}

fn archive_of(home: &Home) -> Vec<u8> {
    fs::read(home.path("site/web-1.1.0.tgz")).unwrap()
}

/// A home with the packaged chart, and the manifest of that.
fn packaged() -> (Arc<Home>, String) {
    let home = Home::new();
    home.package("web", &["1.1.0"], "first");
    let layer = json!({"mediaType": "application/tar+gzip", "digest": Digest::of(archive_of(&home))});
    (Arc::new(home), json!({"layers": [layer]}).to_string())
}

#[tokio::test]
async fn a_token_is_asked_for_with_the_scope_of_each_challenge() {
    let (home, manifest) = packaged();
    let files = Arc::clone(&home);
    let registry = Server::new(move |request| {
        let is_for_tags = request.path().ends_with("/tags/list");
        let action = if is_for_tags { "metadata_read" } else { "pull" };
        if request.path() == "/token" {
            let action = if request.target.contains("metadata_read") { "metadata_read" } else { "pull" };
            Reply::ok(json!({"token": action}).to_string())
        } else if request.header("authorization") != Some(&format!("Bearer {action}")) {
            challenge(request, &format!("repository:mirror/web:{action} registry:other"))
        } else if is_for_tags {
            Reply::ok(r#"{"tags": ["1.1.0"]}"#)
        } else {
            serve_chart(&files, request, std::slice::from_ref(&manifest))
        }
    });
    let (sources, web) = (Sources::new(home.options()), format!("oci://{}/web", registry.host));
    // The last goes back to the first token.
    for version in ["first", "^1", "second"] {
        sources.chart(&home.request(&web, version)).await.unwrap();
    }
    let asked: Vec<_> =
        registry.targets().into_iter().filter(|target| target.starts_with("/token")).collect();
    let expected =
        |action| format!("/token?scope=repository%3Amirror%2Fweb%3A{action}&scope=registry%3Aother");
    assert_eq!(asked, ["metadata_read", "pull"].map(expected));
}

#[tokio::test]
async fn a_chart_is_found_in_an_image_index() {
    let (home, chart) = packaged();
    let image =
        json!({"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": "sha512:0"}]});
    let image = image.to_string();
    let index = |children: &[&str]| {
        json!({"manifests": Vec::from_iter(children.iter().map(|it| json!({"digest": Digest::of(it)})))})
            .to_string()
    };
    let inner = index(&[&chart]);
    let pull = async |top: String| {
        let (files, manifests) =
            (Arc::clone(&home), [top.clone(), image.clone(), inner.clone(), chart.clone()]);
        let registry = Server::new(move |request| serve_chart(&files, request, &manifests));
        home.load(home.options(), &format!("oci://{}/web:1.1.0", registry.host), "").await?;
        home.load(home.options(), &format!("oci://{}/web@{}", registry.host, Digest::of(top)), "").await
    };
    pull(index(&[&chart])).await.unwrap();
    pull(index(&[&image, "not mirrored", &inner])).await.unwrap();
    says(&pull(index(&[&image])).await, "is not a Helm chart");
    says(&pull(index(&[image.as_str(); 40])).await, "only 32 manifests");

    let forged =
        Server::new(move |request| Reply::ok(if request.path().contains("sha256") { "{}" } else { &inner }));
    says(
        &home.load(home.options(), &format!("oci://{}/web:1.1.0", forged.host), "").await,
        "sent other content",
    );
}

#[tokio::test]
async fn pages_of_tags_are_followed_behind_a_redirect_without_credentials() {
    let (home, manifest) = packaged();
    let pages = Server::new(|request| match (request.target.as_str(), request.header("authorization")) {
        ("/v2/moved/tags/list", _) => Reply::new(
            200,
            &[("link", r#"</v2/moved/tags/list?last=1.0.0>; rel="next""#)],
            r#"{"tags": ["1.0.0"]}"#,
        ),
        (target, _) if target.starts_with("/token") => Reply::ok(r#"{"token": "anonymous"}"#),
        (_, None) => challenge(request, "repository:moved:pull"),
        _ => Reply::ok(r#"{"tags": ["1.1.0"]}"#),
    });
    let (files, moved) = (Arc::clone(&home), format!("{}/v2/moved/tags/list", pages.url));
    let registry = Server::new(move |request| match request.path() {
        _ if request.header("authorization") != Some(BASIC) => {
            Reply::new(401, &[("www-authenticate", "Basic")], "")
        }
        "/v2/web/tags/list" => Reply::redirect(&moved),
        _ => serve_chart(&files, request, std::slice::from_ref(&manifest)),
    });
    home.write(
        ".docker/config.json",
        json!({"auths": {&registry.host: {"auth": "bWU6SFVTSA=="}}}).to_string(),
    );
    home.load(home.options(), &format!("oci://{}/web", registry.host), "^1.1").await.unwrap();
    assert!(pages.requests().iter().all(|request| request.header("authorization") != Some(BASIC)));
}

#[tokio::test]
async fn null_in_a_docker_configuration_is_absent() {
    let hosted = Hosted::new(|archive| Reply::ok(archive));
    let host = &hosted.registry.host;
    hosted.home.write(".config/helm/registry/config.json", "null");
    let login = json!({"auth": "bWU6SFVTSA==", "username": null, "password": null, "identitytoken": null, "email": null});
    let config =
        json!({"auths": {"a.example": null, host: login}, "credHelpers": {host: null}, "credsStore": null});
    hosted.home.write(".docker/config.json", config.to_string());
    hosted.home.load(hosted.home.options(), &hosted.web, "").await.unwrap();
    assert_eq!(hosted.tokens.requests()[0].header("authorization"), Some(BASIC));
}

#[tokio::test]
async fn the_keys_of_a_docker_configuration_match_in_any_case() {
    let hosted = Hosted::new(|archive| Reply::ok(archive));
    let host = &hosted.registry.host;
    hosted.home.script("docker-credential-test", r#"echo '{"username": "me", "secret": "HUSH"}'"#);
    for config in [
        json!({"Auths": {host: {"Auth": "bWU6SFVTSA=="}}}),
        json!({"auths": {host: {"UserName": "me", "Password": "HUSH"}}}),
        json!({"credsstore": "test"}),
        json!({"CredHelpers": {host: "test"}}),
    ] {
        hosted.home.clear_cache();
        hosted.home.write(".docker/config.json", config.to_string());
        hosted.home.load(hosted.home.options(), &hosted.web, "").await.unwrap();
        assert_eq!(hosted.tokens.requests()[0].header("authorization"), Some(BASIC), "{config}");
    }
}
