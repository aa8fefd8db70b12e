//! The repositories that `helm repo add` has stored.

use std::path::PathBuf;

use bowline_core::Limits;
use serde::Deserialize;

use crate::http::{Address, Login, Tls};
use crate::remote::Access;
use crate::task::Result;
use crate::{Environment, files, settings};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HelmRepositories {
    repositories: Vec<HelmRepository>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HelmRepository {
    pub name: String,
    pub url: String,
    username: String,
    password: String,
    #[serde(rename = "caFile")]
    ca_file: String,
    #[serde(rename = "certFile")]
    cert_file: String,
    #[serde(rename = "keyFile")]
    key_file: String,
    insecure_skip_tls_verify: bool,
    pass_credentials_all: bool,
}

impl HelmRepositories {
    pub fn file(environment: &Environment) -> Option<PathBuf> {
        environment.helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")
    }

    pub fn load(environment: &Environment, limits: &Limits) -> Result<Self> {
        let Some(path) = Self::file(environment) else { return Ok(Self::default()) };
        let text = files::read_text_if_present(&path, limits)?;
        settings::deserialize(&text.unwrap_or_default(), &path, limits)
    }

    pub fn all(&self) -> &[HelmRepository] {
        &self.repositories
    }

    /// The repository at this address, or the innermost one above it.
    pub fn holding(&self, address: &Address) -> Option<&HelmRepository> {
        let folder = |address: &Address| format!("{}/", address.to_string().trim_end_matches('/'));
        let inside = folder(address);
        let depth = |repository: &HelmRepository| {
            let outer = folder(&Address::parse(&repository.url).ok()?);
            inside.starts_with(&outer).then_some(outer.len())
        };
        self.repositories
            .iter()
            .rev()
            .filter(|repository| depth(repository).is_some())
            .max_by_key(|found| depth(found))
    }
}

impl HelmRepository {
    pub fn access(&self) -> Access {
        let path = |text: &str| (!text.is_empty()).then(|| PathBuf::from(text));
        let has_login = !self.username.is_empty() || !self.password.is_empty();
        Access {
            login: has_login.then(|| Login::new(&self.username, &self.password)),
            pass_credentials: self.pass_credentials_all,
            tls: Tls {
                ca_file: path(&self.ca_file),
                cert_file: path(&self.cert_file),
                key_file: path(&self.key_file),
                insecure: self.insecure_skip_tls_verify,
            },
            ..Access::default()
        }
    }
}
