//! An agent for a test's cluster, and clients that have no kubeconfig.

use std::process::Command;

use reqwest::blocking::Client;

use super::{Run, Running, TestStack};

/// Its files are in `../agent` of the stack. The client `ci` may use any stack, and signs with `../agent/key.json`.
pub struct TestAgent<'s> {
    stack: &'s TestStack,
    pub process: Running,
    pub url: String,
}

/// With no proxy and no time limit.
pub fn http() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap()
}

impl<'s> TestAgent<'s> {
    pub const TOKEN: &'static str = "token-of-the-client-ci";

    /// `grant` is further keys of its one grant, which is for the stacks whose names start with this one's.
    pub fn start(stack: &'s TestStack, grant: &str, rest: &str) -> Self {
        Self::configure(stack, grant, rest);
        Self::listen(stack, "0")
    }

    pub fn configure(stack: &TestStack, grant: &str, rest: &str) {
        if !stack.path("../agent/key.json").exists() {
            stack.run("keygen --out ../agent/key.json").succeeds();
        }
        let (name, kubeconfig) = (&stack.name, stack.cluster().kubeconfig().display());
        let config = format!(
            "stateDir: state\nclients: [{{name: ci, tokenFile: token}}]\ngrants:\n\
             - {{keys: [key.pub.json], stacks: ['{name}*'], kubeconfig: '{kubeconfig}', {grant}}}\n{rest}\n"
        );
        stack.file("../agent/token", format!("{}\n", Self::TOKEN)).file("../agent/agent.yaml", config);
    }

    /// Starts one with the configuration that is there.
    pub fn listen(stack: &'s TestStack, address: &str) -> Self {
        Self::of(stack, Self::starter(stack, address))
    }

    /// It has the variable `PW`, which no client has.
    pub fn starter(stack: &TestStack, address: &str) -> Command {
        let mut command = stack.command(&format!("agent --config ../agent/agent.yaml --listen {address}"));
        command.env_remove("KUBECONFIG").env("PW", "only-the-agent-knows");
        command
    }

    pub fn of(stack: &'s TestStack, mut command: Command) -> Self {
        let mut process = stack.start(&mut command);
        let url = process.wait_for_match("listening", r#""url":"([^"]+)""#);
        Self { stack, process, url }
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.stack.command(&format!("{arguments} --remote-agent {}", self.url));
        command.env_remove("KUBECONFIG").env("BOWLINE_REMOTE_TOKEN", Self::TOKEN);
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.stack.start(&mut self.command(arguments)).finish()
    }

    /// Seals and signs.
    pub fn start_signed(&self, arguments: &str) -> Running {
        self.stack.start(&mut self.command(&format!("{arguments} --key ../agent/key.json")))
    }

    pub fn signed(&self, arguments: &str) -> Run {
        self.start_signed(arguments).finish()
    }

    /// Writes a bundle of the stack as it is now, and signs it.
    pub fn bundle(&self, file: &str) {
        self.stack.run(&format!("plan --bundle {file}")).succeeds();
        self.stack.run(&format!("sign --bundle {file} --key ../agent/key.json")).succeeds();
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let response = http().get(format!("{}{path}", self.url)).bearer_auth(Self::TOKEN).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    /// Of each recorded run, newest first.
    pub fn statuses(&self) -> Vec<String> {
        let runs = self.run("runs --output json --limit 100").succeeds().json();
        runs.as_array().unwrap().iter().map(|run| run["status"].as_str().unwrap().to_owned()).collect()
    }
}
