//! A headless Chromium, and a relay through which its connections can be cut.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Signal, kill_process_group};
use serde_json::{Value, json};
use tungstenite::WebSocket;
use tungstenite::stream::MaybeTlsStream;

use super::{Running, TestStack, eventually, find_program, http};

pub struct Browser {
    page: WebSocket<MaybeTlsStream<TcpStream>>,
    process: Running,
}

impl Browser {
    /// `None` if the test is to be skipped. It resolves no name, so it stays on loopback.
    pub fn open(stack: &TestStack) -> Option<Self> {
        let flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run --no-proxy-server \
            --disable-background-networking --disable-component-update --remote-debugging-port=0 about:blank";
        let mut command = stack.clean_command(&find_program("chromium")?, flags);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", stack.path("../browser").display()));
        let mut process = stack.start(command.env("PATH", std::env::var_os("PATH")?).process_group(0));
        let address = process.wait_for_match("DevTools listening", "ws://([^/]+)/");
        let tab = http().put(format!("http://{address}/json/new")).send().unwrap().text().unwrap();
        let tab: Value = serde_json::from_str(&tab).unwrap();
        let (page, _) = tungstenite::connect(tab["webSocketDebuggerUrl"].as_str().unwrap()).unwrap();
        Some(Self { page, process })
    }

    pub fn visit(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"]
            .take()
    }

    /// Returns once the element's text holds this.
    #[track_caller]
    pub fn wait_for(&mut self, selector: &str, text: &str) {
        let script = format!("document.querySelector({})?.textContent", json!(selector));
        eventually(&format!("{selector} shows `{text}`"), || {
            self.evaluate(&script).as_str().is_some_and(|it| it.contains(text))
        });
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.page.send(json!({"id": 1, "method": method, "params": parameters}).to_string().into()).unwrap();
        loop {
            let mut answer: Value =
                serde_json::from_str(self.page.read().unwrap().to_text().unwrap()).unwrap();
            if answer["id"] == 1 {
                return answer["result"].take();
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        kill_process_group(self.process.pid(), Signal::KILL).ok();
    }
}

/// Passes connections on to an address.
pub struct Relay {
    pub address: String,
    /// `None` while it is cut.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub fn start(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), open: Arc::default() };
        relay.mend();
        let (target, open) = (target.to_owned(), relay.open.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut open = open.lock().unwrap();
                let (Some(open), Ok(far)) = (open.as_mut(), TcpStream::connect(&target)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || {
                        copy(&mut from, &mut to).ok();
                        to.shutdown(Shutdown::Both).ok();
                    });
                }
                open.push(near);
            }
        });
        relay
    }

    pub fn cut(&self) {
        for connection in self.open.lock().unwrap().take().into_iter().flatten() {
            connection.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn mend(&self) {
        *self.open.lock().unwrap() = Some(Vec::new());
    }
}
