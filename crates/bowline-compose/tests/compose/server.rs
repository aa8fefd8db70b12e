//! A real API server, shared by the tests that compare with one.

mod admission;
mod builtin_table;

use std::sync::LazyLock;

use bowline_sandbox::{Options, Sandbox};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

pub static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

pub struct Server {
    runtime: Runtime,
    client: kube::Client,
    sandbox: Sandbox,
}

impl Server {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let (sandbox, client) = runtime.block_on(async {
            let sandbox = Sandbox::start(&Options::from_env().unwrap(), |_| {}).await.unwrap();
            let kubeconfig = Kubeconfig::read_from(sandbox.kubeconfig()).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .unwrap();
            config.proxy_url = None;
            (sandbox, config.try_into().unwrap())
        });
        Self { runtime, client, sandbox }
    }

    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null).unwrap()
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", "application/json");
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.runtime
            .block_on(self.client.request(request.body(body).unwrap()))
            .map_err(|error| error.to_string())
    }
}
