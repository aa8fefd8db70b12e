//! The HTTP client for everything but clusters: sources, Vault, hooks and downloads.

use bowline_core::{Diagnostic, ErrorCode, Limits};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy};

use crate::{Environment, Tls};

/// A builder with the proxies and the trust that the environment sets, `BOWLINE_CA_FILE` included.
///
/// It follows no redirect and has no time limit, since those differ by caller. It reads the files that `tls` names.
pub fn client_builder(
    environment: &Environment,
    tls: &Tls,
    limits: &Limits,
) -> Result<ClientBuilder, Diagnostic> {
    let tls = tls.clone().or(Tls { ca_file: environment.path("BOWLINE_CA_FILE"), ..Tls::default() });
    let builder = Client::builder()
        .user_agent(concat!("bowline/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .tls_backend_preconfigured(tls.client_config(limits)?)
        .no_proxy();
    Ok(proxies(environment)?.into_iter().fold(builder, ClientBuilder::proxy))
}

/// The proxies that Helm would use: by scheme, and never for loopback.
fn proxies(environment: &Environment) -> Result<Vec<Proxy>, Diagnostic> {
    let variable = |name: &str| environment.text(name).or_else(|| environment.text(&name.to_lowercase()));
    let exempt = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
    let named = [
        ("HTTPS_PROXY", variable("HTTPS_PROXY").map(Proxy::https)),
        ("HTTP_PROXY", variable("HTTP_PROXY").map(Proxy::http)),
    ];
    let mut proxies = Vec::new();
    for (name, proxy) in named {
        let Some(proxy) = proxy else { continue };
        let proxy = proxy.map_err(|_| {
            Diagnostic::coded(ErrorCode::InvalidSetting, format!("the proxy in {name} is not a valid URL"))
        })?;
        proxies.push(proxy.no_proxy(NoProxy::from_string(&exempt)));
    }
    Ok(proxies)
}
