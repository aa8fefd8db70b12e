//! Writing `bowline.lock`, and obeying it.

use bowline_core::Digest;
use bowline_source::{LockRequest, Options, Sources, lock};

use crate::local::{depending_on, subcharts};
use crate::server::Server;
use crate::support::{Home, says, sendable};

/// The first word of each change.
pub async fn relock(options: &Options, request: &LockRequest) -> Vec<String> {
    let changes = sendable(lock(options.clone(), request)).await.unwrap().changes;
    changes.iter().map(|change| change.to_string().split(' ').next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn the_file_is_sorted_and_holds_no_credentials() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    home.write("site/values.yaml", "a: 1");
    let server = Server::files_behind_password(home.path("site"));
    let private = format!("http://me:HUSH@{}", server.host);
    let values = vec![format!("{private}/values.yaml?token=HUSH"), "local.yaml".to_owned()];
    let request =
        LockRequest { charts: vec![home.request("shop/web", "^1")], values, ..LockRequest::default() };
    assert_eq!(relock(&home.with_shop(&private), &request).await, ["added", "added"]);

    let (url, chart) = (&server.url, Digest::of(std::fs::read(home.path("site/web-1.0.0.tgz")).unwrap()));
    let (query, values) = (&Digest::of("token=HUSH").hex()[..16], Digest::of("a: 1"));
    let expected = format!(
        r#"{{
  "version": 1,
  "sources": [
    {{
      "source": "{url}#web",
      "requested": "^1",
      "resolved": "1.0.0",
      "digest": "{chart}",
      "url": "{url}/web-1.0.0.tgz"
    }},
    {{
      "source": "{url}/values.yaml?{query}",
      "digest": "{values}"
    }}
  ]
}}
"#
    );
    assert_eq!(home.read("bowline.lock"), expected);
}

#[tokio::test]
async fn pins_hold_until_they_are_updated() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    let server = Server::files(home.path("site"));
    let options = home.with_shop(&server.url);
    home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "1.x", "@shop")]));
    let charts = vec![home.request("shop/web", "^1"), home.request("parent", "")];
    let mut request = LockRequest { charts, ..LockRequest::default() };
    relock(&options, &request).await;
    home.publish("web", &["1.1.0"], "later");
    home.write("bowline.lock", format!("\u{feff}{}", home.read("bowline.lock").replace('\n', "\r\n")));
    server.requests();

    assert_eq!(home.load(options.clone(), "shop/web", "^1").await.unwrap().version, "1.0.0");
    assert!(relock(&options, &request).await.is_empty());
    assert!(server.requests().is_empty());
    home.clear_cache();
    assert_eq!(subcharts(&home.load(options.clone(), "parent", "").await.unwrap()), ["web-1.0.0"]);
    assert_eq!(server.targets(), ["/web-1.0.0.tgz"]);

    says(&home.load(options.clone(), "shop/web", ">=1").await, "run `bowline lock`");
    request.charts[0] = home.request("shop/web", ">=1");
    assert_eq!(relock(&options, &request).await, ["added", "removed"]);
    assert_eq!(home.load(options.clone(), "shop/web", ">=1").await.unwrap().version, "1.0.0");

    request.update = true;
    assert_eq!(relock(&options, &request).await, ["updated", "updated"]);
    assert_eq!(home.load(options.clone(), "shop/web", ">=1").await.unwrap().version, "1.1.0");

    let before = home.read("bowline.lock");
    request.charts = vec![home.request("shop/web", "^7"), home.request("shop/gone", "")];
    assert_eq!(lock(options, &request).await.unwrap_err().len(), 2);
    assert_eq!(home.read("bowline.lock"), before);
}

#[tokio::test]
async fn other_content_under_a_pin_is_an_error() {
    let home = Home::new();
    home.publish("web", &["1.0.0"], "first");
    home.write("site/values.yaml", "a: 1");
    let server = Server::files(home.path("site"));
    let (options, values) = (home.with_shop(&server.url), format!("{}/values.yaml", server.url));
    let charts = vec![home.request("shop/web", "1.0.0")];
    let request =
        LockRequest { charts, values: vec![values.clone()], update: true, ..LockRequest::default() };
    relock(&options, &request).await;
    home.publish("web", &["1.0.0"], "second");
    home.write("site/values.yaml", "a: 2");
    home.clear_cache();

    let sources = Sources::new(options.clone());
    says(&sources.chart(&request.charts[0]).await, "no longer has the content that the lockfile pins");
    assert_eq!(sendable(sources.schema(&values)).await.unwrap(), "a: 2");
    says(&sendable(sources.values(&values)).await, "no longer has the content that the lockfile pins");
    assert_eq!(relock(&options, &request).await, ["updated", "updated"]);
    assert_eq!(Sources::new(options).values(&values).await.unwrap(), "a: 2");
}

#[tokio::test]
async fn locking_accepts_a_stale_index_and_pins_the_real_digest() {
    // With a query the pin has no URL, and each download goes through the index.
    for query in ["", "?token=1"] {
        let home = Home::new();
        home.publish("web", &["1.0.0"], "first");
        let server = Server::files(home.path("site"));
        let options = home.with_shop(&format!("{}{query}", server.url));
        let description = async || {
            home.load(options.clone(), "shop/web", "").await.map(|it| it.chart.metadata().description.clone())
        };
        home.package("web", &["1.0.0"], "second");
        says(&description().await, "`bowline lock` pins it");
        // The cache gets the archive that the index is still about.
        home.publish("web", &["1.0.0"], "second");
        description().await.unwrap();
        home.package("web", &["1.0.0"], "third");

        let request = LockRequest { charts: vec![home.request("shop/web", "")], ..LockRequest::default() };
        let warnings = lock(options.clone(), &request).await.unwrap().warnings;
        assert!(
            matches!(&warnings[..], [only] if only.message.contains("in its repository's index")),
            "{warnings:?}"
        );
        let real = Digest::of(std::fs::read(home.path("site/web-1.0.0.tgz")).unwrap());
        assert!(home.read("bowline.lock").contains(&real.to_string()));
        home.clear_cache();
        assert_eq!(description().await.unwrap(), "third");

        home.package("web", &["1.0.0"], "fourth");
        home.clear_cache();
        says(&description().await, "no longer has the content that the lockfile pins");
        assert!(lock(options.clone(), &request).await.is_err());
    }
}
