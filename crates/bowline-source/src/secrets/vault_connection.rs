//! The way to Vault, from a provider's keys and the variables that the `vault` program reads.

use std::path::Path;

use bowline_core::{Diagnostic, ErrorCode, Secret};
use bowline_net::{Network, Pem, Proxy};
use serde_json::Value as Json;

use super::SecretOptions;
use super::block::Block;
use crate::Environment;
use crate::http::{Address, Http, Request, Response, Tls};
use crate::task::Result;

pub(super) struct Connection {
    /// As it was written.
    address: Option<String>,
    namespace: Option<String>,
    /// An error if a variable is wrong. It is raised on use, so that it does not stand in the way of other providers.
    client: Result<(Http, Tls)>,
}

impl Connection {
    pub fn read(block: &mut Block, base: &Path, options: &SecretOptions) -> Result<Self> {
        let environment = &options.environment;
        let variable = |name| environment.text(name).map(str::to_owned);
        let address = block
            .text("address")?
            .or_else(|| variable("VAULT_AGENT_ADDR"))
            .or_else(|| variable("VAULT_ADDR"));
        let namespace = block.text("namespace")?.or_else(|| variable("VAULT_NAMESPACE"));
        let ca_file = block.text("caFile")?.map(|file| base.join(file));
        let client = network(environment, address.as_deref()).and_then(|network| {
            let tls = Tls {
                ca_file,
                cert_file: environment.path("VAULT_CLIENT_CERT"),
                key_file: environment.path("VAULT_CLIENT_KEY"),
                insecure: skips_verification(environment)?,
            };
            Ok((Http::through(network, options.limits, options.retry).with_mask(&options.mask), tls))
        });
        Ok(Self { address, namespace, client })
    }

    pub fn address(&self) -> Result<&str> {
        self.address.as_deref().ok_or_else(|| {
            Diagnostic::coded(ErrorCode::InvalidSecretReference, "the Vault provider has no address")
                .with_hint("set its `address`, or VAULT_ADDR")
        })
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default().trim_matches('/')
    }

    /// The URL of an endpoint of Vault's API, whose path is the parts joined.
    pub fn endpoint(&self, parts: &[&str]) -> Result<Address> {
        let address = self.address()?;
        let segments = || parts.iter().flat_map(|part| part.split('/')).filter(|segment| !segment.is_empty());
        if segments().any(|segment| matches!(segment, "." | "..")) {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                "a Vault path cannot hold `.` or `..`",
            ));
        }
        let server = Address::parse(if socket_of(address).is_some() { "http://localhost" } else { address })?;
        Ok(server.require_http()?.with_segments(["v1"].into_iter().chain(segments())))
    }

    pub async fn get(&self, endpoint: &Address, token: Option<&Secret>) -> Result<Response> {
        self.send(endpoint, |request| request.credential("x-vault-token", token.cloned())).await
    }

    pub async fn post(&self, endpoint: &Address, body: &Json) -> Result<Response> {
        self.send(endpoint, |request| request.post("application/json", Secret::new(body.to_string()))).await
    }

    async fn send(&self, endpoint: &Address, complete: impl FnOnce(Request) -> Request) -> Result<Response> {
        let (http, tls) = self.client.as_ref().map_err(Clone::clone)?;
        let request = Request::new(endpoint, tls)
            .header("x-vault-request", Some("true"))
            .header("x-vault-namespace", self.namespace.as_deref());
        http.send(&complete(request)).await
    }
}

/// Where an agent listens, if that is a Unix socket.
fn socket_of(address: &str) -> Option<&str> {
    address.strip_prefix("unix://")
}

fn network(environment: &Environment, address: Option<&str>) -> Result<Network> {
    let mut network = Network::new(environment);
    let file = |name| environment.path(name).map(Pem::Path);
    let bytes = environment.text("VAULT_CACERT_BYTES").map(|text| Pem::text("VAULT_CACERT_BYTES", text));
    network.authorities = file("VAULT_CACERT").or(bytes).or(file("VAULT_CAPATH")).or(network.authorities);
    network.server_name = environment.text("VAULT_TLS_SERVER_NAME").map(str::to_owned);
    network.socket = address.and_then(socket_of).map(Into::into);
    let mut proxies = ["VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY"].into_iter();
    network.proxy = proxies.find_map(|name| Some(Proxy::parse(environment.text(name)?, name))).transpose()?;
    Ok(network)
}

/// The spellings are those of Go's `strconv.ParseBool`.
fn skips_verification(environment: &Environment) -> Result<bool> {
    match environment.text("VAULT_SKIP_VERIFY") {
        None | Some("0" | "f" | "F" | "false" | "False" | "FALSE") => Ok(false),
        Some("1" | "t" | "T" | "true" | "True" | "TRUE") => Ok(true),
        Some(other) => {
            Err(Diagnostic::coded(ErrorCode::InvalidSetting, format!("VAULT_SKIP_VERIFY is `{other}`"))
                .with_hint("set it to `true` or `false`"))
        }
    }
}
