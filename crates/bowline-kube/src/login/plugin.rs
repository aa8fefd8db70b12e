//! Credential plugins: the programs that a kubeconfig names under `exec`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::Stdio;

use bowline_core::{Diagnostic, Limits};
use bowline_net::{Environment, Identity, Pem};
use bowline_template::yaml;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::{Credentials, bearer, failed};

/// Far more than a token and a chain of certificates take.
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const COMPLAINTS_SHOWN: usize = 10;

#[derive(Clone, PartialEq)]
pub(crate) struct Plugin {
    pub command: PathBuf,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub removed_variables: Vec<String>,
    pub api_version: String,
    pub interactivity: Interactivity,
    pub install_hint: String,
    /// What it is told about the cluster, if it asks.
    pub cluster: Option<Value>,
}

/// Whether a plugin reads from the terminal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interactivity {
    Never,
    IfAvailable,
    Always,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    /// Runs it with no time limit, since someone may be logging in with a browser.
    pub(super) async fn run(&self, environment: &Environment) -> Result<Credentials, Diagnostic> {
        let name = self.command.display();
        let broken =
            |error: io::Error| failed(format!("cannot run the credential plugin `{name}`")).with_cause(error);
        let mut child = self.command(environment)?.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.missing(),
            _ => broken(error),
        })?;
        let (printed, complaints) =
            tokio::try_join!(read(child.stdout.take()), read(child.stderr.take())).map_err(broken)?;
        let status = child.wait().await.map_err(broken)?;
        if !status.success() {
            let complaints = String::from_utf8_lossy(&complaints);
            let lines: Vec<&str> =
                complaints.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            let error = failed(format!("the credential plugin `{name}` failed ({status})"));
            return Err(lines[lines.len().saturating_sub(COMPLAINTS_SHOWN)..]
                .iter()
                .fold(error, Diagnostic::with_cause));
        }
        self.credentials(&printed)
            .map_err(|error| error.context(format!("cannot use what the credential plugin `{name}` printed")))
    }

    fn command(&self, environment: &Environment) -> Result<Command, Diagnostic> {
        let is_interactive = self.interactivity != Interactivity::Never && io::stdin().is_terminal();
        if self.interactivity == Interactivity::Always && !is_interactive {
            return Err(failed(format!(
                "the credential plugin `{}` needs a terminal",
                self.command.display()
            ))
            .with_cause("it has `interactiveMode: Always`, and standard input is not one")
            .with_hint("run on a terminal, or use credentials that ask nothing"));
        }
        let mut request = json!({"kind": "ExecCredential", "apiVersion": self.api_version, "spec": {"interactive": is_interactive}});
        if let Some(cluster) = &self.cluster {
            request["spec"]["cluster"] = cluster.clone();
        }
        let mut command = Command::new(&self.command);
        command
            .args(&self.arguments)
            .env_clear()
            .envs(environment.variables())
            .envs(self.variables.iter().cloned());
        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        for name in &self.removed_variables {
            command.env_remove(name);
        }
        // Even a plugin that reads nothing may show an address to log in at.
        let may_be_watched = self.interactivity != Interactivity::Never || io::stderr().is_terminal();
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        command.stderr(if may_be_watched { Stdio::inherit() } else { Stdio::piped() });
        command.stdout(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }

    fn missing(&self) -> Diagnostic {
        let name = self.command.display();
        let advice = self.install_hint.lines().map(str::trim).filter(|line| !line.is_empty());
        let error = failed(format!("the credential plugin `{name}` was not found"))
            .with_hint(format!("install `{name}`, or correct `exec.command` in the kubeconfig"));
        advice.fold(error, Diagnostic::with_note)
    }

    /// No error quotes the output, which is secret.
    fn credentials(&self, printed: &[u8]) -> Result<Credentials, Diagnostic> {
        let limits = Limits::default();
        let ExecCredential { api_version, status } =
            yaml::deserialize(printed, &limits).map_err(|_| failed("it is not an ExecCredential"))?;
        if !api_version.is_empty() && api_version != self.api_version {
            return Err(failed(format!(
                "it has the version {api_version}, but the kubeconfig asks for {}",
                self.api_version
            ))
            .with_hint("upgrade the plugin, or correct `exec.apiVersion`"));
        }
        let identity = match (status.client_certificate_data.as_str(), status.client_key_data.as_str()) {
            ("", "") if status.token.is_empty() => {
                return Err(failed("it holds neither a token nor a certificate"));
            }
            ("", "") => None,
            ("", _) | (_, "") => return Err(failed("it holds a certificate or a key, but not both")),
            (certificate, key) => Some(Identity::read(
                &Pem::text("clientCertificateData", certificate),
                &Pem::text("clientKeyData", key),
                &limits,
            )?),
        };
        let expires = status.expiration_timestamp.map(|time| time.parse()).transpose();
        Ok(Credentials {
            authorization: if status.token.is_empty() { None } else { Some(bearer(&status.token)?) },
            identity,
            expires: expires.map_err(|_| {
                failed("its `expirationTimestamp` is not a time such as 2024-01-31T12:00:00Z")
            })?,
        })
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await? as u64 == MAX_OUTPUT_BYTES
    {
        return Err(io::Error::other("it printed more than 1 MiB"));
    }
    Ok(bytes)
}
