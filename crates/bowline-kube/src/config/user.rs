//! Which of a user's credentials count, in client-go's order.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnostic, Limits};
use bowline_net::Pem;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::context::{beside, pem};
use super::file::{AuthProvider, Exec, User};
use super::{Endpoint, invalid};
use crate::login::{Interactivity, Login, Method, Oidc, Plugin, bearer};

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";
/// The server decodes the name of an `Impersonate-Extra-` header.
const NOT_IN_HEADER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl User {
    /// Refuses the combinations that client-go refuses in a file.
    pub(super) fn check(&self) -> Result<(), Diagnostic> {
        let both = |what: &str| Err(invalid(format!("it has both {what}")).with_hint("remove one of them"));
        let has_basic = !self.username.is_empty() || !self.password.is_empty();
        if (has_basic && !self.token.is_empty()) || (!self.username.is_empty() && !self.token_file.is_empty())
        {
            return both("a token and a `username` or `password`");
        }
        if self.exec.is_some() && self.auth_provider.is_some() {
            return both("`exec` and `auth-provider`");
        }
        let has_details =
            !self.as_uid.is_empty() || !self.as_groups.is_empty() || !self.as_user_extra.is_empty();
        if has_details && self.as_user.is_empty() {
            return Err(invalid("it has `as-uid`, `as-groups` or `as-user-extra`, but no `as`"));
        }
        if self.exec.as_ref().is_some_and(|exec| exec.api_version == V1 && exec.interactive_mode.is_empty()) {
            return Err(invalid(format!("`exec` has no `interactiveMode`, which {V1} requires"))
                .with_hint("add `interactiveMode: IfAvailable`"));
        }
        Ok(())
    }

    pub(super) fn impersonate(&self, headers: &mut HeaderMap) -> Result<(), Diagnostic> {
        let mut fields = vec![("user".to_owned(), &self.as_user), ("uid".to_owned(), &self.as_uid)];
        fields.retain(|(_, value)| !value.is_empty());
        fields.extend(self.as_groups.iter().map(|group| ("group".to_owned(), group)));
        for (key, values) in &self.as_user_extra {
            let name = format!("extra-{}", utf8_percent_encode(key, NOT_IN_HEADER_NAMES));
            fields.extend(values.iter().map(|value| (name.clone(), value)));
        }
        for (name, value) in fields {
            let unfit =
                || invalid(format!("the {name} to impersonate holds a character that HTTP does not allow"));
            let header = HeaderName::try_from(format!("impersonate-{name}")).map_err(|_| unfit())?;
            let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| unfit())?;
            headers.try_append(header, value).map_err(|_| invalid("it has too much to impersonate"))?;
        }
        Ok(())
    }

    /// A token comes first, then a password, then a provider. A plugin is run only if there is nothing else, not
    /// even a certificate. `plugin_config` is the cluster's extension for it.
    pub(super) fn login(
        &self,
        kubeconfig: Option<&Path>,
        endpoint: &Endpoint,
        plugin_config: Option<&Value>,
    ) -> Result<Login, Diagnostic> {
        let certificate = self.certificate(kubeconfig)?;
        let oidc = self.auth_provider.as_ref().map(|provider| provider.oidc(kubeconfig)).transpose()?;
        let plugin =
            self.exec.as_ref().map(|exec| exec.plugin(kubeconfig, endpoint, plugin_config)).transpose()?;
        let method = if !self.token_file.is_empty() {
            let fallback = if self.token.is_empty() { None } else { bearer(&self.token).ok() };
            Method::TokenFile { path: beside(kubeconfig, &self.token_file), fallback }
        } else if !self.token.is_empty() {
            Method::Header(bearer(&self.token)?)
        } else if !self.username.is_empty() {
            Method::basic(&self.username, &self.password)?
        } else if let Some(oidc) = oidc {
            Method::Oidc(Box::new(oidc))
        } else if let (Some(plugin), None) = (plugin, &certificate) {
            Method::Plugin(plugin)
        } else {
            Method::None
        };
        Ok(Login { certificate, method })
    }

    /// With its key. A key alone is passed over.
    fn certificate(&self, kubeconfig: Option<&Path>) -> Result<Option<(Pem, Pem)>, Diagnostic> {
        let names = ["client-certificate", "client-certificate-data"];
        let Some(certificate) =
            pem(names, &self.client_certificate, &self.client_certificate_data, kubeconfig)?
        else {
            return Ok(None);
        };
        let key =
            pem(["client-key", "client-key-data"], &self.client_key, &self.client_key_data, kubeconfig)?;
        let key = key.ok_or_else(|| {
            invalid("it has a client certificate, but no `client-key` or `client-key-data`")
        })?;
        Ok(Some((certificate, key)))
    }
}

impl AuthProvider {
    fn oidc(&self, kubeconfig: Option<&Path>) -> Result<Oidc, Diagnostic> {
        let replacement = match self.name.as_str() {
            "oidc" => None,
            "gcp" => Some("the credential plugin gke-gcloud-auth-plugin"),
            "azure" => Some("the credential plugin kubelogin"),
            _ => Some("a credential plugin"),
        };
        if let Some(replacement) = replacement {
            return Err(invalid(format!(
                "the `auth-provider` `{}` is not supported, nor is it by kubectl",
                self.name
            ))
            .with_hint(format!("use {replacement}")));
        }
        let optional = |key: &str| self.config.get(key).cloned().unwrap_or_default();
        let required = |key: &str| match optional(key) {
            value if value.is_empty() => Err(invalid(format!("its `auth-provider` has no `{key}`"))),
            value => Ok(value),
        };
        let names = ["idp-certificate-authority", "idp-certificate-authority-data"];
        let data = optional(names[1]);
        let path = if data.is_empty() { optional(names[0]) } else { String::new() };
        Ok(Oidc {
            issuer: required("idp-issuer-url")?,
            client_id: required("client-id")?,
            client_secret: optional("client-secret"),
            id_token: optional("id-token"),
            refresh_token: optional("refresh-token"),
            // client-go takes this path from the working directory.
            authorities: pem(names, &path, &data, None)?,
            kubeconfig: kubeconfig.map(Path::to_owned),
        })
    }
}

impl Exec {
    fn plugin(
        &self,
        kubeconfig: Option<&Path>,
        endpoint: &Endpoint,
        config: Option<&Value>,
    ) -> Result<Plugin, Diagnostic> {
        if self.command.is_empty() {
            return Err(invalid("`exec` has no `command`"));
        }
        if ![V1, V1_BETA].contains(&self.api_version.as_str()) {
            return Err(invalid(format!(
                "`exec.apiVersion` is `{}`, which is not supported",
                self.api_version
            ))
            .with_hint(format!(
                "use {V1_BETA} or {V1}; the tool that wrote the kubeconfig may need an upgrade"
            )));
        }
        if self.env.iter().any(|variable| variable.name.is_empty()) {
            return Err(invalid("an item of `exec.env` has no `name`"));
        }
        let interactivity = match self.interactive_mode.as_str() {
            "Never" => Interactivity::Never,
            "IfAvailable" | "" => Interactivity::IfAvailable,
            "Always" => Interactivity::Always,
            other => {
                return Err(invalid(format!("`exec.interactiveMode` is `{other}`"))
                    .with_hint("use Never, IfAvailable or Always"));
            }
        };
        Ok(Plugin {
            command: if self.command.contains('/') {
                beside(kubeconfig, &self.command)
            } else {
                self.command.clone().into()
            },
            arguments: self.args.clone(),
            variables: self
                .env
                .iter()
                .map(|variable| (variable.name.clone(), variable.value.clone()))
                .collect(),
            removed_variables: Vec::new(),
            api_version: self.api_version.clone(),
            interactivity,
            install_hint: self.install_hint.clone(),
            cluster: if self.provide_cluster_info { Some(cluster_info(endpoint, config)?) } else { None },
        })
    }
}

/// The `spec.cluster` of an ExecCredential.
fn cluster_info(endpoint: &Endpoint, config: Option<&Value>) -> Result<Value, Diagnostic> {
    let mut cluster = json!({"server": endpoint.server(), "config": config});
    if let Some(authorities) = &endpoint.authorities {
        cluster["certificate-authority-data"] =
            BASE64_STANDARD.encode(authorities.read(&Limits::default())?.expose()).into();
    }
    if let Some(name) = &endpoint.server_name {
        cluster["tls-server-name"] = name.as_str().into();
    }
    if let Some(proxy) = &endpoint.proxy {
        cluster["proxy-url"] =
            proxy.url().as_str().trim_end_matches('/').replacen("socks5h:", "socks5:", 1).into();
    }
    if endpoint.is_insecure {
        cluster["insecure-skip-tls-verify"] = true.into();
    }
    if !endpoint.compresses {
        cluster["disable-compression"] = true.into();
    }
    Ok(cluster)
}
