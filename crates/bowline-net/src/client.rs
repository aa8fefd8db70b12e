//! The HTTP client for everything but clusters: sources, Vault, hooks and downloads.

use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::{Diagnostic, Limits};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
use url::Url;

use crate::{Environment, Pem, Proxies, Proxy, Tls, Trust, client_config};

/// The way to servers: the proxies and the trust that the environment sets, and what one service sets for itself.
#[derive(Clone, Debug)]
pub struct Network {
    proxies: Proxies,
    /// Trusted besides the system's roots, where no other CA file is configured. At first `BOWLINE_CA_FILE`.
    pub authorities: Option<Pem>,
    /// For every request, whatever the environment says.
    pub proxy: Option<Proxy>,
    /// Looked for in a server's certificate, in place of its host's name.
    pub server_name: Option<String>,
    /// A Unix socket that takes every request.
    pub socket: Option<PathBuf>,
}

impl Network {
    pub fn new(environment: &Environment) -> Self {
        let authorities = environment.path("BOWLINE_CA_FILE").map(Pem::Path);
        Self { proxies: Proxies::new(environment), authorities, proxy: None, server_name: None, socket: None }
    }

    /// The proxy that a request takes. Ask before sending it: a client goes past a proxy that is not valid.
    pub fn proxy_for(&self, url: &Url) -> Result<Option<Proxy>, Diagnostic> {
        match (&self.socket, &self.proxy) {
            (Some(_), _) => Ok(None),
            (None, Some(proxy)) => Ok(Some(proxy.clone())),
            (None, None) => self.proxies.for_url(url),
        }
    }

    /// A builder that follows no redirect and has no time limit, since those differ by caller.
    ///
    /// It reads the files that `tls` names.
    pub fn client_builder(&self, tls: &Tls, limits: &Limits) -> Result<ClientBuilder, Diagnostic> {
        let authorities = tls.ca_file.clone().map(Pem::Path).or_else(|| self.authorities.clone());
        let mut trust =
            if tls.insecure { Trust::anyone() } else { Trust::with_system(&authorities, limits)? };
        if let Some(name) = &self.server_name {
            trust = trust.for_name(name)?;
        }
        let network = self.clone();
        let choose = move |url: &Url| Some(network.proxy_for(url).ok()??.url().clone());
        let builder = Client::builder()
            .user_agent(concat!("bowline/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .tls_backend_preconfigured(client_config(&Arc::new(trust), tls.identity(limits)?.as_ref())?)
            .no_proxy();
        Ok(match &self.socket {
            Some(socket) => builder.unix_socket(socket.clone()),
            None => builder.proxy(reqwest::Proxy::custom(choose)),
        })
    }
}

/// [`Network::client_builder`] for the environment as it is.
pub fn client_builder(
    environment: &Environment,
    tls: &Tls,
    limits: &Limits,
) -> Result<ClientBuilder, Diagnostic> {
    Network::new(environment).client_builder(tls, limits)
}
