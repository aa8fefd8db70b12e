//! `--listen`, `--ws-listen` and `status --serve`.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::Value;
use tungstenite::client::IntoClientRequest;

use crate::support::documents::SETTINGS;
use crate::support::{Browser, Relay, Running, TestStack, http};

const MARKER: &str = "marker-secret-7f3a9c";
const MARKUP: &str = "<img src=x onerror=document.title=1></pre><script>document.title=1</script>";

/// `app` waits at one gate. `bad` then waits at another, and fails with markup and a secret. It blocks `last`.
fn failing(name: &str) -> TestStack {
    let stack = TestStack::new(name);
    stack
        .chart("app", &[SETTINGS])
        .chart("empty", &[])
        .script("fail", &format!("echo '{MARKUP}' $PW; false"));
    stack.file(".bowline.yaml", "secrets: {defaultProvider: ci, providers: {ci: {type: env}}}");
    let fail = "{type: script, script: {command: [./fail]}}";
    stack.releases(&[
        &format!(
            "name: app, chart: ./app, set: {{colour: 'secret://PW'}}, hooks: {{preApply: [{}]}}",
            stack.gate("first")
        ),
        &format!(
            "name: bad, chart: ./empty, needs: [app], hooks: {{preApply: [{}, {fail}]}}",
            stack.gate("second")
        ),
        "name: last, chart: ./empty, needs: [bad]",
    ]);
    stack
}

/// The address and the token.
fn printed(process: &mut Running) -> (String, String) {
    (process.wait_for_match("Events:", "http://([^/]+)/"), process.wait_for_match("Events:", r"token=(\w+)"))
}

fn events_in(stream: &str) -> Vec<Value> {
    let data =
        stream.split("event: end").next().unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_stream_has_each_event_once_and_no_secret_and_needs_the_token() {
    let stack = failing("live-streams");
    let mut run = stack.start(stack.command("apply --output json --ws-listen :0").env("PW", MARKER));
    let (address, token) = printed(&mut run);
    assert!(address.starts_with("127.0.0.1:"));
    run.wait_for("at the gate");

    let get = |path: &str| http().get(format!("http://{address}{path}"));
    for path in ["/", "/page", "/events", "/ws"] {
        assert_eq!(get(path).send().unwrap().status(), 401);
        assert_eq!(get(&format!("{path}?token=wrong")).send().unwrap().status(), 401);
        for (name, value) in [("origin", "http://example.com"), ("origin", "null"), ("host", "example.com")] {
            assert_eq!(get(path).bearer_auth(&token).header(name, value).send().unwrap().status(), 403);
        }
    }
    let socket_url = format!("ws://{address}/ws?token={token}");
    let mut foreign = socket_url.as_str().into_client_request().unwrap();
    foreign.headers_mut().insert("origin", "http://example.com".parse().unwrap());
    assert!(tungstenite::connect(foreign).is_err());

    let stream = |path: &str| get(path).bearer_auth(&token);
    let beginning = BufReader::new(stream("/events").send().unwrap()).lines().take(6);
    let beginning = beginning.map(Result::unwrap).collect::<Vec<_>>().join("\n");
    let resumed = stream("/events").header("last-event-id", "2").send().unwrap();
    let (pages, _never_read) = (stream("/page").send().unwrap(), stream("/events").send().unwrap());
    let (mut socket, _) = tungstenite::connect(&socket_url).unwrap();
    stack.open_gate("first");
    stack.open_gate("second");
    let run = run.finish().fails_with(&[]);
    let events = run.events();

    let (resumed, pages) = (resumed.text().unwrap(), pages.text().unwrap());
    assert_eq!([events_in(&beginning), events_in(&resumed)].concat(), events);
    let messages = std::iter::from_fn(|| socket.read().ok().filter(|message| message.is_text()));
    let messages: Vec<Value> =
        messages.map(|message| serde_json::from_str(message.to_text().unwrap()).unwrap()).collect();
    assert_eq!(messages, events);
    for text in [&resumed, &pages] {
        assert!(
            text.contains(" ***") && !text.contains(MARKER) && text.ends_with("event: end\ndata: {}\n\n"),
            "{text}"
        );
    }
}

#[test]
fn the_page_follows_a_run_comes_back_after_a_cut_and_shows_markup_as_text() {
    let stack = failing("live-page");
    let Some(mut browser) = Browser::open(&stack) else { return };
    let mut run = stack.start(stack.command("apply --listen 0").env("PW", MARKER));
    let (address, token) = printed(&mut run);
    let relay = Relay::start(&address);
    browser.visit(&format!("http://{}/?token={token}", relay.address));
    browser.wait_for("#connection", "Live");
    browser.wait_for("#n0", "running");
    browser.evaluate("window.isSamePage = true");

    relay.cut();
    browser.wait_for("#connection", "Reconnecting");
    stack.open_gate("first");
    run.wait_for("installed, revision 1");
    relay.mend();
    browser.wait_for("#n0", "succeeded");
    browser.wait_for("#connection", "Live");

    stack.open_gate("second");
    run.finish().fails_with(&[]);
    browser.wait_for("#connection", "Ended");
    browser.wait_for("h1", "failed");
    browser.wait_for("#n2", "blocked");
    browser.wait_for(".cause", &format!("{MARKUP} ***"));
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main script').length"), 0);
    assert_eq!(browser.evaluate("window.isSamePage"), true);

    let mut server = stack.start(&mut stack.command("status --serve"));
    let (address, token) = printed(&mut server);
    browser.visit(&format!("http://{address}/?token={token}"));
    browser.wait_for("#connection", "Ended");
    browser.wait_for(".cause", MARKUP);
    server.signal(Signal::INT);
    server.finish().succeeds();
}
