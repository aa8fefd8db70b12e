//! Giving git the proxies and the trust that every other request has.

use std::path::Path;

use bowline_net::{Network, Pem, Proxies, Proxy, Trust};
use tokio::process::Command;

use super::{git, run};
use crate::Options;
use crate::files::{self, Keeping};
use crate::http::Address;
use crate::task::{Result, blocking};

/// Those that change whom bowline trusts, and that git may not read.
const TRUST_VARIABLES: [&str; 3] = ["BOWLINE_CA_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"];
const BUNDLE: &str = "authorities.pem";

/// Sets up a command that may reach `address`, with `scratch` for a file that it needs. Gives the proxy that the
/// environment has for it.
pub(super) async fn configure(
    command: &mut Command,
    address: &Address,
    scratch: &Path,
    options: &Options,
) -> Result<Option<Proxy>> {
    let (environment, url) = (&options.environment, address.url());
    if !matches!(url.scheme(), "http" | "https") {
        return Ok(None);
    }
    let proxies = Proxies::new(environment);
    command.envs(proxies.curl_variables(url));
    if TRUST_VARIABLES.iter().any(|name| environment.path(name).is_some()) {
        let bundle = scratch.join(BUNDLE);
        if !bundle.exists() {
            write_bundle(&bundle, address, scratch, options).await?;
        }
        command.env("GIT_SSL_CAINFO", &bundle).env("GIT_PROXY_SSL_CAINFO", &bundle);
    }
    proxies.for_url(url)
}

/// git takes a single file, which replaces its own. So this one has both what git trusts and what bowline does.
async fn write_bundle(bundle: &Path, address: &Address, scratch: &Path, options: &Options) -> Result<()> {
    let (environment, limits) = (&options.environment, options.limits);
    let mut lookup = git(scratch, environment);
    lookup.args(["config", "--type=path", "--get-urlmatch", "http.sslCAInfo", &address.to_string()]);
    let configured = String::from_utf8_lossy(&run(&mut lookup, &limits).await?.stdout).trim().to_owned();
    let of_git = Pem::Path(environment.path("GIT_SSL_CAINFO").unwrap_or_else(|| configured.into()));
    let authorities = Network::new(environment).authorities;
    let bundle = bundle.to_owned();
    blocking(move || {
        let mut text = Trust::with_system(&authorities, &limits)?.bundle();
        text.extend(of_git.read(&limits).iter().map(|pem| pem.expose()));
        Ok(files::replace(&bundle, text.as_bytes(), Keeping::Cached)?)
    })
    .await
}
