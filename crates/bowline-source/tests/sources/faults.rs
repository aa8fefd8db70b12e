//! Servers that fail, stall, redirect or send too much.

use std::sync::Mutex;
use std::time::Duration;

use bowline_core::{ErrorClass, Limit, Limits};
use bowline_source::{Options, RetryPolicy, Sources};

use crate::server::{BASIC, Reply, Server};
use crate::support::{Home, keeps_quiet, says};

fn playing(replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Server {
    let replies = Mutex::new(replies.into_iter());
    Server::new(move |_| replies.lock().unwrap().next().unwrap_or_else(|| Reply::ok("a: 1")))
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let home = Home::new();
    let cut_short = Reply::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\na:".to_vec());
    for fault in
        [Reply::status(500), Reply::new(429, &[("retry-after", "0")], ""), Reply::Raw(Vec::new()), cut_short]
    {
        let server = playing([fault]);
        assert_eq!(Sources::new(home.options()).values(&server.url).await.unwrap(), "a: 1");
        assert_eq!(server.requests().len(), 2);
    }
}

#[tokio::test]
async fn failures_are_classed_by_status() {
    let home = Home::new();
    for (status, class, attempts) in [
        (404, ErrorClass::Other, 1),
        (403, ErrorClass::Other, 1),
        (429, ErrorClass::RateLimit, 3),
        (502, ErrorClass::Server5xx, 3),
        (503, ErrorClass::Unavailable, 3),
    ] {
        let server = playing([status; 3].map(Reply::status));
        let sources = Sources::new(home.options());
        assert_eq!(sources.values(&server.url).await.unwrap_err().class, class);
        assert_eq!(server.requests().len(), attempts);
        assert_eq!(sources.values(&server.url).await.is_ok(), class.is_retryable());
    }
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let (home, server) = (Home::new(), Server::new(|_| Reply::Stall));
    let retry = RetryPolicy { attempts: 1, stall: Duration::from_millis(50), ..RetryPolicy::default() };
    let url = format!("http://me:HUSH@{}/?token=HUSH", server.host);
    let result = Sources::new(Options { retry, ..home.options() }).values(&url).await;
    keeps_quiet(&result);
    assert_eq!(result.unwrap_err().class, ErrorClass::Timeout);
}

#[tokio::test]
async fn a_large_download_names_the_limit() {
    let home = Home::new();
    let options = Options { limits: Limits::default().with(Limit::DownloadBytes, 10), ..home.options() };
    for reply in [Reply::ok([0; 11]), Reply::Raw(b"HTTP/1.1 200 OK\r\n\r\nof no stated length".to_vec())] {
        says(
            &Sources::new(options.clone()).values(&playing([reply]).url).await,
            "BOWLINE_LIMIT_DOWNLOAD_BYTES",
        );
    }
}

#[tokio::test]
async fn credentials_stop_at_a_redirect_to_another_host() {
    let home = Home::new();
    let other = playing([Reply::redirect("/again")]);
    let first = playing([Reply::redirect("/moved"), Reply::redirect(&other.url)]);
    let sources = Sources::new(home.options());
    assert_eq!(sources.values(&format!("http://me:HUSH@{}", first.host)).await.unwrap(), "a: 1");
    for (server, expected) in [(first, Some(BASIC)), (other, None)] {
        let requests = server.requests();
        assert_eq!(
            requests.iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
            [expected; 2]
        );
    }
    says(&sources.values(&Server::new(|_| Reply::redirect("/")).url).await, "redirects too many times");
    let to_a_file = format!("file://{}", home.write("values.yaml", "a: 2").display());
    says(&sources.values(&playing([Reply::redirect(&to_a_file)]).url).await, "is not an http");
}

#[tokio::test]
async fn the_proxy_is_used_except_for_loopback() {
    let (home, proxy, direct) = (Home::new(), playing([]), playing([]));
    let environment = home.environment().with("http_proxy", &proxy.url);
    let sources = Sources::new(Options { environment, ..home.options() });
    sources.values("http://charts.invalid/values.yaml").await.unwrap();
    sources.values(&direct.url).await.unwrap();
    assert_eq!(proxy.targets(), ["http://charts.invalid/values.yaml"]);
}
