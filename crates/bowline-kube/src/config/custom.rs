//! A `kube::Config` that the library's caller has made.

use bowline_core::{Diagnostic, Limits};
use bowline_net::{Pem, Proxy};
use bowline_template::yaml;

use super::context::server_url;
use super::file::User;
use super::{Endpoint, Settings, invalid};
use crate::login::Method;

impl Settings {
    /// Takes the caller at its word: unlike a kubeconfig's, these credentials are sent over plain HTTP too.
    pub(crate) fn of_config(config: &kube::Config) -> Result<Self, Diagnostic> {
        Self::convert(config).map_err(|error| error.context("cannot use the `kube::Config`"))
    }

    fn convert(config: &kube::Config) -> Result<Self, Diagnostic> {
        let (url, _) = server_url(&config.cluster_url.to_string())?;
        let listed = config
            .root_cert
            .as_ref()
            .map(|all| Pem::of_certificates("root_cert", all.iter().map(Vec::as_slice)));
        let mut endpoint = Endpoint {
            authorities: config.root_cert_file.clone().map(Pem::Path).or(listed),
            is_insecure: config.accept_invalid_certs,
            server_name: config.tls_server_name.clone().filter(|name| !name.is_empty()),
            proxy: config
                .proxy_url
                .as_ref()
                .map(|url| Proxy::parse(&url.to_string(), "`proxy_url`"))
                .transpose()?,
            compresses: !config.disable_compression,
            headers: config.headers.iter().cloned().collect(),
            ..Endpoint::new(url)
        };
        // `AuthInfo` is written as a kubeconfig's user is.
        let written = serde_json::to_vec(&config.auth_info).unwrap_or_default();
        let user: User = yaml::deserialize(&written, &Limits::default())
            .map_err(|_| invalid("its `auth_info` is not valid"))?;
        user.impersonate(&mut endpoint.headers)?;
        let exec = config.auth_info.exec.as_ref();
        let mut login =
            user.login(None, &endpoint, exec.and_then(|exec| exec.cluster.as_ref()?.config.as_ref()))?;
        if let Method::Plugin(plugin) = &mut login.method {
            plugin.removed_variables = exec.and_then(|exec| exec.drop_env.clone()).unwrap_or_default();
        }
        Ok(Self { endpoint, login, context: None, anonymity: None })
    }
}
