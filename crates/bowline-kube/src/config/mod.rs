//! Finding a cluster's address and credentials as client-go does, and so kubectl and Helm.

mod context;
mod custom;
mod file;
mod user;

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, Limits, text};
use bowline_net::{Environment, Pem, Proxy};
use http::HeaderMap;
use url::Url;

use self::file::Kubeconfig;
use crate::login::{Login, Method};

const POD_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Which cluster to reach. What is left out comes from `KUBECONFIG`, `~/.kube/config` or the pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// How to reach one API server and log in to it, whichever source has said so.
pub(crate) struct Settings {
    pub endpoint: Endpoint,
    pub login: Login,
    /// The kubeconfig's context, if there is one.
    pub context: Option<String>,
    /// Why the kubeconfig's credentials are not sent, for the error of a request that the server refuses.
    pub anonymity: Option<String>,
}

/// An API server, and the way to it.
pub(crate) struct Endpoint {
    /// With no login and no query. Its path goes in front of each request's.
    pub url: Url,
    /// If set, nothing else is trusted.
    pub authorities: Option<Pem>,
    pub is_insecure: bool,
    pub server_name: Option<String>,
    /// Takes the place of the environment's proxies.
    pub proxy: Option<Proxy>,
    pub compresses: bool,
    /// Sent with every request, such as those for impersonation.
    pub headers: HeaderMap,
}

impl Endpoint {
    fn new(url: Url) -> Self {
        Self {
            url,
            authorities: None,
            is_insecure: false,
            server_name: None,
            proxy: None,
            compresses: true,
            headers: HeaderMap::new(),
        }
    }

    pub(crate) fn server(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }
}

impl Target {
    /// Reads the kubeconfig files. It runs no plugin.
    pub(crate) fn load(&self, environment: &Environment) -> Result<Settings, Diagnostic> {
        self.load_beside(environment, Path::new(POD_FOLDER))
    }

    fn load_beside(&self, environment: &Environment, pod_folder: &Path) -> Result<Settings, Diagnostic> {
        let tried = self.candidate_files(environment);
        let present = self.present_among(&tried);
        let kubeconfig = Kubeconfig::merged(&present, &Limits::default())?;
        let name = self.context_in(&kubeconfig);
        if let Some(context) = kubeconfig.contexts.get(name) {
            return context::settings(&kubeconfig, name, context);
        }
        if name.is_empty()
            && let Some(settings) = of_pod(environment, pod_folder)?
        {
            return Ok(settings);
        }
        if present.is_empty() {
            let error = invalid("no kubeconfig was found, and bowline is not running in a pod")
                .with_hint("set KUBECONFIG or pass --kubeconfig; --sandbox needs no cluster");
            return Err(tried
                .iter()
                .fold(error, |error, path| error.with_note(format!("looked for {}", path.display()))));
        }
        Err(no_such_context(&kubeconfig, name))
    }

    /// Whether nothing names a cluster: there is no kubeconfig, and bowline is not running in a pod.
    pub fn is_unset(&self, environment: &Environment) -> bool {
        self.context.is_none()
            && self.present_among(&self.candidate_files(environment)).is_empty()
            && environment.text("KUBERNETES_SERVICE_HOST").is_none()
    }

    /// The namespace of the context, or else that of the pod, if either has one.
    pub fn namespace(&self, environment: &Environment) -> Result<Option<String>, Diagnostic> {
        let tried = self.candidate_files(environment);
        let kubeconfig = Kubeconfig::merged(&self.present_among(&tried), &Limits::default())?;
        let context = kubeconfig.contexts.get(self.context_in(&kubeconfig));
        let of_pod = || {
            environment.text("KUBERNETES_SERVICE_HOST").filter(|_| context.is_none())?;
            let from_file = || std::fs::read_to_string(Path::new(POD_FOLDER).join("namespace")).ok();
            Some(environment.text("POD_NAMESPACE").map(str::to_owned).or_else(from_file)?.trim().to_owned())
        };
        Ok(context.map(|it| it.value.namespace.clone()).or_else(of_pod).filter(|name| !name.is_empty()))
    }

    /// Only a file that was named outright has to exist.
    fn present_among<'p>(&self, files: &'p [PathBuf]) -> Vec<&'p PathBuf> {
        files.iter().filter(|path| self.kubeconfig.is_some() || path.exists()).collect()
    }

    fn context_in<'k>(&'k self, kubeconfig: &'k Kubeconfig) -> &'k str {
        self.context.as_deref().filter(|name| !name.is_empty()).unwrap_or(&kubeconfig.current_context)
    }

    fn candidate_files(&self, environment: &Environment) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        match environment.path("KUBECONFIG") {
            Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => environment.in_home(".kube/config").into_iter().collect(),
        }
    }
}

fn invalid(message: impl Into<String>) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidKubeconfig, message)
}

fn no_such_context(kubeconfig: &Kubeconfig, name: &str) -> Diagnostic {
    let known: Vec<&str> = kubeconfig.contexts.keys().map(String::as_str).collect();
    let error = if name.is_empty() {
        invalid("the kubeconfig has no current context")
            .with_hint("pass --context, or set `cluster.context` in the stack")
    } else {
        let hint = text::did_you_mean(text::closest(name, known.iter().copied()));
        hint.into_iter()
            .fold(invalid(format!("the kubeconfig has no context named `{name}`")), Diagnostic::with_hint)
    };
    if known.is_empty() { error } else { error.with_note(format!("its contexts are: {}", known.join(", "))) }
}

/// The pod's service account, or `None` outside a pod.
fn of_pod(environment: &Environment, folder: &Path) -> Result<Option<Settings>, Diagnostic> {
    let host = environment.text("KUBERNETES_SERVICE_HOST");
    let Some((host, port)) = host.zip(environment.text("KUBERNETES_SERVICE_PORT")) else { return Ok(None) };
    let unusable = |cause: String| {
        Diagnostic::coded(ErrorCode::Unauthenticated, "cannot use the pod's service account")
            .with_cause(cause)
    };
    let token = folder.join("token");
    if !token.is_file() {
        return Err(unusable(format!("there is no {}, and no kubeconfig names a context", token.display()))
            .with_hint("set `automountServiceAccountToken: true` on the pod, or give it a kubeconfig"));
    }
    let address = if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    };
    let url =
        Url::parse(&address).map_err(|error| unusable(format!("{address} is not a valid URL: {error}")))?;
    let authorities = Some(folder.join("ca.crt")).filter(|file| file.exists()).map(Pem::Path);
    Ok(Some(Settings {
        endpoint: Endpoint { authorities, ..Endpoint::new(url) },
        login: Login { certificate: None, method: Method::TokenFile { path: token, fallback: None } },
        context: None,
        anonymity: None,
    }))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;

    /// In a pod whose API server is `[::1]:443`. Nothing is sent.
    fn load(kubeconfig: &str, context: Option<&str>) -> Result<Settings, Diagnostic> {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("token"), "t").unwrap();
        fs::write(folder.path().join("config"), kubeconfig).unwrap();
        let pod = [("KUBERNETES_SERVICE_HOST", "::1"), ("KUBERNETES_SERVICE_PORT", "443")];
        let environment = Environment::from_iter(pod).with("KUBECONFIG", folder.path().join("config"));
        Target { kubeconfig: None, context: context.map(str::to_owned) }
            .load_beside(&environment, folder.path())
    }

    #[test]
    fn a_pod_uses_its_account_only_if_no_context_is_named() {
        for empty in ["", "# none\n", "{apiVersion: v1, kind: Config, clusters: null, current-context: ''}"] {
            let settings = load(empty, None).unwrap();
            assert_eq!(settings.endpoint.server(), "https://[::1]");
            assert!(matches!(settings.login.method, Method::TokenFile { .. }));
        }
        let refusal = |kubeconfig, context| load(kubeconfig, context).err().unwrap().gist();
        assert!(refusal("", Some("prod")).contains("no context named `prod`"));
        assert!(refusal("current-context: prod", None).contains("no context named `prod`"));
        let dangling = "{current-context: a, contexts: [{name: a, context: {cluster: gone}}]}";
        assert!(refusal(dangling, None).contains("no cluster named `gone`"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_field_panics_or_shows_a_credential(
            server in r"(https://|http://|x://)?(me:hush@)?[a-c1:/\[\]%é ]{0,8}",
            key in "token|password|client-key-data|client-certificate-data|exec|as-groups",
            noise in r"[a=\n\té ]{0,4}",
        ) {
            let kubeconfig = json!({
                "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": server}}],
                "users": [{"name": "a", "user": {key: format!("hush{noise}")}}],
            });
            let shown = match load(&kubeconfig.to_string(), None) {
                Ok(settings) => settings.endpoint.server().to_owned(),
                Err(error) => format!("{error:?}"),
            };
            prop_assert!(!shown.contains("hush"), "{}", shown);
        }
    }
}
