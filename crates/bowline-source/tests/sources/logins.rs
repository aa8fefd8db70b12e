//! The logins that a stack's `repositories` and their variables give.

use bowline_core::Secret;
use bowline_source::{Credentials, Options, Provenance, Repository, Sources};

use crate::local::{depending_on, subcharts};
use crate::registry::{certify, push, start};
use crate::secrets::listen;
use crate::server::{BASIC, Server};
use crate::support::{Home, installed, keeps_quiet, says, sendable};

const VARIABLES: [(&str, &str); 2] = [("SHOP_USERNAME", "me"), ("SHOP_PASSWORD", "HUSH")];
const PROVIDERS: &str = "secrets: {providers: {ci: {type: env}}}";

pub fn at(url: &str) -> Repository {
    Repository { url: url.to_owned(), ..Repository::default() }
}

fn with_login(url: &str, username: &str, password: &str) -> Repository {
    Repository { username: Some(Secret::new(username)), password: Some(Secret::new(password)), ..at(url) }
}

#[tokio::test]
async fn a_login_serves_each_way_to_name_a_chart_and_nothing_beside_it() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    for folder in ["team", "team-b"] {
        home.run("cp", &["-r", "site", folder]);
    }
    let server = Server::files_behind_password(home.root.clone());
    let url = format!("{}/team", server.url);
    home.write(".bowline.yaml", PROVIDERS);
    home.chart("by-alias", "parent", "1.0.0", &depending_on(&[("web", "*", "@shop")]));
    home.chart("by-url", "parent", "1.0.0", &depending_on(&[("web", "*", &format!("{url}/"))]));
    let half = Repository { username: Some(Secret::new("me")), ..at(&url) };
    for options in [
        home.with_repository(at(&url), &VARIABLES),
        home.with_repository(with_login(&url, "me", "HUSH"), &[("SHOP_PASSWORD", "outranked")]),
        home.with_repository(half, &[("SHOP_PASSWORD", "HUSH")]),
        home.with_repository(with_login(&url, "ref+echo://me", "secret://ci/PW"), &[("PW", "HUSH")]),
        home.with_repository(with_login("secret://ci/URL", "me", "literal://HUSH"), &[("URL", &url)]),
    ] {
        let heard = listen(&options.secrets);
        for reference in ["shop/web", &format!("{url}/web-1.0.0.tgz"), "by-alias", "by-url"] {
            home.clear_cache();
            sendable(Sources::new(options.clone()).chart(&home.request(reference, ""))).await.unwrap();
        }
        assert!(heard().contains(&"HUSH".to_owned()), "{:?}", heard());
        let provenance = Sources::new(options.clone()).provenance(&home.request("shop/web", ""), None).await;
        let Ok(Provenance::Repository { connection, .. }) = provenance else { panic!("{provenance:?}") };
        assert_ne!(connection.login, Credentials::None);
        says(&home.load(options, &format!("{url}-b/web-1.0.0.tgz"), "").await, "no credentials were sent");
    }
}

#[tokio::test]
async fn a_refusal_names_what_to_set() {
    let home = Home::new();
    let server = Server::files_behind_password(home.path("site"));
    for (variables, words) in [
        (&[][..], "set SHOP_USERNAME and SHOP_PASSWORD, or"),
        (&[("SHOP_PASSWORD", "HUSH"), ("SHOP_USERNAME", "")], "set SHOP_USERNAME, or"),
        (
            &[("SHOP_PASSWORD", "HUSH2"), ("SHOP_USERNAME", "me")],
            "check the `username` and `password` of `shop`",
        ),
    ] {
        let refused = home.load(home.with_repository(at(&server.url), variables), "shop/web", "").await;
        says(&refused, words);
        keeps_quiet(&refused);
        let sent = server.requests()[0].header("authorization").is_some();
        assert_eq!(sent, words.starts_with("check"));
    }
}

#[tokio::test]
async fn the_variables_of_a_name_are_those_of_helmfile() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    let server = Server::files_behind_password(home.path("site"));
    for (name, prefix) in [("my-charts", "MY_CHARTS"), ("a.b", "A.B"), ("a.b", "A_B")] {
        let environment = home
            .environment()
            .with(format!("{prefix}_USERNAME"), "me")
            .with(format!("{prefix}_PASSWORD"), "HUSH");
        let repositories = [(name.to_owned(), at(&server.url))].into();
        home.load(Options { environment, repositories, ..home.options() }, &format!("{name}/web"), "")
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn no_provider_is_asked_for_what_the_cache_has() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    home.write(".bowline.yaml", PROVIDERS);
    let server = Server::files_behind_password(home.path("site"));
    let shop = with_login(&server.url, "me", "secret://ci/PW");
    let unset = home.with_repository(shop.clone(), &[]);
    let failed = home.load(unset.clone(), "shop/web", "").await;
    says(&failed, "cannot get the `password` of the repository `shop`");
    says(&failed, "PW is not set");
    home.load(home.with_repository(shop, &[("PW", "HUSH")]), "shop/web", "").await.unwrap();
    home.load(Options { offline: true, ..unset }, "shop/web", "").await.unwrap();
}

#[tokio::test]
async fn a_login_reaches_another_host_only_with_pass_credentials() {
    let home = Home::new();
    home.package("web", &["1.0.0"], "first");
    let (index, archives) =
        (Server::files_behind_password(home.path("site")), Server::files(home.path("site")));
    home.helm(&format!("repo index site --url {}", archives.url));
    for (pass_credentials, sent) in [(false, None), (true, Some(BASIC))] {
        home.clear_cache();
        let shop = Repository { pass_credentials, ..at(&index.url) };
        home.load(home.with_repository(shop, &VARIABLES), "shop/web", "").await.unwrap();
        assert_eq!(archives.requests()[0].header("authorization"), sent);
    }
}

#[tokio::test]
async fn a_registrys_login_and_certificates_come_from_its_entry() {
    if !installed(&["docker-registry"]) {
        return;
    }
    let home = Home::new();
    let plain = start(&home, "plain", "");
    push(&home, &plain, "1.0.0", "first");
    let charts = format!("oci://{}/charts", plain.host);
    home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "^1", &charts)]));
    says(&home.load(home.with_shop(&charts), "shop/web", "").await, "set SHOP_USERNAME and SHOP_PASSWORD");
    for url in [&charts, &format!("oci://{}/beside", plain.host)] {
        home.clear_cache();
        let options = home.with_repository(at(url), &VARIABLES);
        assert_eq!(subcharts(&home.load(options.clone(), "parent", "").await.unwrap()), ["web-1.0.0"]);
        home.load(options, &format!("{charts}/web:1.0.0"), "").await.unwrap();
    }

    let authority = certify(&home, "ca", None);
    certify(&home, "server", Some(&authority));
    certify(&home, "client", Some(&authority));
    home.write(".bowline.yaml", PROVIDERS);
    let mutual = start(&home, "mutual", "certificate: server.crt, key: server.key, clientcas: [ca.crt]");
    let key = home.read("client.key");
    let pull = async |shop| {
        let variables = [VARIABLES[0], VARIABLES[1], ("KEY", &key), ("CERT", "client.crt")];
        home.load(home.with_repository(shop, &variables), "shop/web", "").await
    };
    let text = |text: &str| Some(text.to_owned());
    let known = Repository {
        cert_file: text("secret://ci/CERT"),
        key_file: text("secret://ci/KEY"),
        ..at(&format!("oci://{}/charts", mutual.host))
    };
    says(&pull(known.clone()).await, "invalid peer certificate");
    pull(Repository { ca_file: text("ca.crt"), ..known.clone() }).await.unwrap();
    pull(Repository { insecure_skip_tls_verify: true, ..known.clone() }).await.unwrap();
    says(&pull(Repository { plain_http: true, ..known }).await, "400 Bad Request");
}
