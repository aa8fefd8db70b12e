//! Finding a cluster's address and credentials the way kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use bowline_core::dns::is_loopback;
use bowline_core::{Diagnose, ErrorCode, Location, text};
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Which cluster to reach. What is left out comes from `KUBECONFIG`, `~/.kube/config` or the pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("no kubeconfig was found, and bowline is not running in a pod")]
    NotFound { tried: Vec<PathBuf> },
    #[error("cannot read the kubeconfig")]
    Read { path: PathBuf, source: KubeconfigError },
    /// The parser's own message is left out, since it quotes lines that may hold credentials.
    #[error("the kubeconfig is not valid")]
    Syntax { location: Location },
    #[error("the kubeconfig has no current context")]
    NoContext { known: Vec<String> },
    #[error("the kubeconfig has no context named `{name}`")]
    UnknownContext { name: String, known: Vec<String> },
    #[error("cannot use the kubeconfig's context `{name}`")]
    Context { name: String, source: KubeconfigError },
    #[error("cannot use the pod's service account")]
    InCluster(#[source] InClusterError),
    #[error("cannot load the credentials for {server}")]
    Credentials { server: String, source: Box<dyn std::error::Error + Send + Sync> },
}

impl Diagnose for ConfigError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::InCluster(..) | Self::Credentials { .. } => ErrorCode::Unauthenticated,
            _ => ErrorCode::InvalidKubeconfig,
        }
    }

    fn location(&self) -> Option<Location> {
        match self {
            Self::Read { path, .. } => Some(Location::file(path.display().to_string())),
            Self::Syntax { location } => Some(location.clone()),
            _ => None,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::NotFound { tried } => {
                tried.iter().map(|path| format!("looked for {}", path.display())).collect()
            }
            Self::NoContext { known } | Self::UnknownContext { known, .. } if !known.is_empty() => {
                vec![format!("its contexts are: {}", known.join(", "))]
            }
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NotFound { .. } => {
                "set KUBECONFIG or pass --kubeconfig; --sandbox needs no cluster".to_owned()
            }
            Self::Syntax { .. } => "`kubectl config view` says what is wrong with it".to_owned(),
            Self::NoContext { .. } => "pass --context, or set `cluster.context` in the stack".to_owned(),
            Self::UnknownContext { name, known } => {
                format!("did you mean `{}`?", text::closest(name, known.iter().map(String::as_str))?)
            }
            _ => return None,
        })
    }
}

impl Target {
    /// The configuration, and the name of its context unless it is a pod's.
    pub(crate) async fn load(&self) -> Result<(kube::Config, Option<String>), ConfigError> {
        let mut paths = self.candidate_files();
        let tried = paths.clone();
        // As with kubectl, only a file that was named outright has to exist.
        paths.retain(|path| self.kubeconfig.is_some() || path.exists());
        if !paths.is_empty() {
            let (config, context) = self.select_context(merge_files(paths)?).await?;
            Ok((config, Some(context)))
        } else if self.context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            Ok((kube::Config::incluster().map_err(ConfigError::InCluster)?, None))
        } else {
            Err(ConfigError::NotFound { tried })
        }
    }

    fn candidate_files(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }

    async fn select_context(&self, kubeconfig: Kubeconfig) -> Result<(kube::Config, String), ConfigError> {
        let known: Vec<String> = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
        let Some(name) = self.context.clone().or(kubeconfig.current_context.clone()) else {
            return Err(ConfigError::NoContext { known });
        };
        if !known.contains(&name) {
            return Err(ConfigError::UnknownContext { name, known });
        }
        let has_own_proxy = names_a_proxy(&kubeconfig, &name);
        let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .map_err(|source| ConfigError::Context { name: name.clone(), source })?;
        // kubectl never sends loopback traffic to HTTPS_PROXY; kube would.
        if config.cluster_url.host().is_some_and(is_loopback) && !has_own_proxy {
            config.proxy_url = None;
        }
        Ok((config, name))
    }
}

/// Fits a configuration to a client that does its own retrying.
pub(crate) fn tuned(mut config: kube::Config) -> kube::Config {
    config.default_retry = false;
    config.connect_timeout =
        Some(config.connect_timeout.map_or(CONNECT_TIMEOUT, |own| own.min(CONNECT_TIMEOUT)));
    config.disable_compression |= config.cluster_url.host().is_some_and(is_loopback);
    config
}

fn merge_files(paths: Vec<PathBuf>) -> Result<Kubeconfig, ConfigError> {
    paths.into_iter().try_fold(Kubeconfig::default(), |merged, path| {
        let next = Kubeconfig::read_from(&path).and_then(|mut next| {
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next)
        });
        next.map_err(|source| match source {
            KubeconfigError::Parse(error) => {
                let file = path.display().to_string();
                let location = match error.location() {
                    Some(place) => Location::at(file, place.line() as usize, place.column() as usize),
                    None => Location::file(file),
                };
                ConfigError::Syntax { location }
            }
            source => ConfigError::Read { path, source },
        })
    })
}

fn names_a_proxy(kubeconfig: &Kubeconfig, context: &str) -> bool {
    let context = kubeconfig.contexts.iter().find(|named| named.name == context);
    let cluster = context.and_then(|named| named.context.as_ref()).map(|context| &context.cluster);
    kubeconfig
        .clusters
        .iter()
        .filter(|named| Some(&named.name) == cluster)
        .any(|named| named.cluster.as_ref().is_some_and(|cluster| cluster.proxy_url.is_some()))
}
