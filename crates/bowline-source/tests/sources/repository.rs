//! HTTP repositories that Helm has indexed, and the cache.

use std::fs;

use bowline_core::Secret;
use bowline_source::{Flags, Options, Sources};
use futures::future::join_all;

use crate::local::depending_on;
use crate::server::{BASIC, Server};
use crate::support::{Home, keeps_quiet, says};

#[tokio::test]
async fn many_requests_fetch_each_thing_once() {
    let home = Home::new();
    home.publish("web", &["1.0.0", "1.2.0+b1", "2.0.0", "3.0.0-rc.1"], "first");
    let server = Server::files(home.path("site"));
    let sources = Sources::new(home.with_shop(&server.url));
    let cases = [("", "2.0.0"), ("2.0.0", "2.0.0"), ("1.x", "1.2.0+b1"), ("1.2.0", "1.2.0+b1")].repeat(10);
    join_all(cases.into_iter().map(async |(requested, expected)| {
        assert_eq!(sources.chart(&home.request("shop/web", requested)).await.unwrap().version, expected);
    }))
    .await;
    assert_eq!(server.targets(), ["/index.yaml", "/web-1.2.0+b1.tgz", "/web-2.0.0.tgz"]);

    assert_eq!(home.load(home.with_shop(&server.url), "shop/web", "").await.unwrap().version, "2.0.0");
    let again = server.requests();
    assert!(again.len() == 1 && again[0].header("if-none-match").is_some(), "{again:?}");

    let flags = Flags { repo: Some(server.url.clone()), devel: true, ..Flags::default() };
    assert_eq!(
        home.load(Options { flags, ..home.options() }, "web", "").await.unwrap().version,
        "3.0.0-rc.1"
    );
    let direct = format!("{}/web-1.0.0.tgz", server.url);
    assert_eq!(home.load(home.options(), &direct, "").await.unwrap().version, "1.0.0");
    says(&home.load(home.options(), &direct, "^2").await, "has version 1.0.0");
    says(&sources.chart(&home.request("shop/wbe", "")).await, "did you mean `web`?");
    says(
        &home.load(home.with_shop(&format!("{}/x", server.url)), "shop/web", "").await,
        "not a chart repository",
    );
}

#[tokio::test]
async fn the_cache_serves_offline_runs_and_mends_itself() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    home.write("site/values.yaml", "a: 1");
    let server = Server::files(home.path("site"));
    let (online, values) = (home.with_shop(&server.url), format!("{}/values.yaml", server.url));
    let offline = Options { offline: true, ..online.clone() };
    says(&home.load(offline.clone(), "shop/web", "^1").await, "#web `^1` is not in the cache");
    join_all((0..4).map(async |_| home.load(online.clone(), "shop/web", "^1").await.unwrap())).await;
    Sources::new(online.clone()).values(&values).await.unwrap();
    server.requests();

    for version in ["^1", "1.0.0"] {
        assert_eq!(home.load(offline.clone(), "shop/web", version).await.unwrap().version, "1.0.0");
    }
    assert_eq!(Sources::new(offline.clone()).values(&values).await.unwrap(), "a: 1");
    assert!(server.requests().is_empty());

    for kind in ["blobs", "indexes", "pins"] {
        for entry in fs::read_dir(home.path(".cache/bowline/sources/v1").join(kind)).unwrap() {
            let path = entry.unwrap().path();
            fs::write(&path, String::from_utf8_lossy(&fs::read(&path).unwrap()).replace("1.0.0", "1.0.1"))
                .unwrap();
        }
        let damaged = home.load(offline.clone(), "shop/web", "^1").await;
        assert_eq!(damaged.is_ok(), kind == "indexes", "{kind}");
        assert_eq!(home.load(online.clone(), "shop/web", "^1").await.unwrap().version, "1.0.0");
    }

    home.clear_cache();
    home.package("web", &["1.0.0"], "replaced without a new index");
    says(&home.load(online, "shop/web", "").await, "does not match the digest");
    assert!(!home.path(".cache/bowline/sources/v1/blobs").exists());
}

#[tokio::test]
async fn helms_stored_credentials_are_used() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    let server = Server::files_behind_password(home.path("site"));
    says(&home.load(home.with_shop(&server.url), "shop/web", "").await, "no credentials were sent");
    let wrong =
        home.load(home.with_shop(&format!("http://me:HUSH2@{}?key=HUSH", server.host)), "shop/web", "").await;
    says(&wrong, "check the user name and password");
    keeps_quiet(&wrong);

    home.helm(&format!("repo add private {} --username me --password HUSH", server.url));
    for reference in ["private/web", "shop/web", &format!("{}/web-1.0.0.tgz", server.url)] {
        home.clear_cache();
        home.load(home.with_shop(&server.url), reference, "").await.unwrap();
    }
    home.write(".config/helm/repositories.yaml", "repositories:\n- password: *HUSH\n");
    let broken = home.load(home.options(), "private/web", "").await;
    says(&broken, "repositories.yaml:2:");
    keeps_quiet(&broken);
}

#[tokio::test]
async fn credentials_reach_another_host_only_when_passed() {
    let home = Home::new();
    home.package("web", &["1.0.0"], "first");
    let (index, archives) =
        (Server::files_behind_password(home.path("site")), Server::files(home.path("site")));
    home.helm(&format!("repo index site --url {}", archives.url));
    let with_login = |pass_credentials| {
        let (username, password) = (Some("me".to_owned()), Some(Secret::new("HUSH")));
        Options {
            flags: Flags { username, password, pass_credentials, ..Flags::default() },
            ..home.with_shop(&index.url)
        }
    };
    for (pass, sent) in [(false, None), (true, Some(BASIC))] {
        home.clear_cache();
        home.load(with_login(pass), "shop/web", "").await.unwrap();
        assert_eq!(archives.requests()[0].header("authorization"), sent);
    }
    home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "*", &archives.url)]));
    home.load(with_login(true), "parent", "").await.unwrap();
    assert_eq!(archives.requests()[0].header("authorization"), None);
}

#[tokio::test]
async fn archives_are_asked_for_as_helm_asks() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    let server = Server::files(home.path("site"));
    let url = format!("{}/web-1.0.0.tgz", server.url);
    let accepted = || server.requests().pop().unwrap().header("accept").map(str::to_owned);
    home.helm(&format!("pull {url}"));
    let by_helm = accepted();
    for reference in ["shop/web", &url] {
        home.clear_cache();
        home.load(home.with_shop(&server.url), reference, "").await.unwrap();
        assert_eq!(accepted(), by_helm);
    }
    Sources::new(home.options()).values(&format!("{}/index.yaml", server.url)).await.unwrap();
    assert_ne!(accepted(), by_helm);
}
