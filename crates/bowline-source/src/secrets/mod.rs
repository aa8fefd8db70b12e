//! `secret://` references and encrypted values files. No error from here holds a secret value.

mod block;
mod config;
mod provider;
mod reference;
mod sops;
mod unsupported;
mod vault;
mod vault_aws;
mod vault_aws_keys;
mod vault_connection;
mod vault_jwt;
mod vault_login;
mod vault_token;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bowline_core::{Digest, Limits, Secret};
use bowline_net::OnceMap;
use futures::future::join_all;
use serde_json::{Map, Value as Json};

use self::config::Config;
use self::reference::{PREFIX, Reference};
pub use self::sops::{CIPHERTEXT, Decrypted};
pub(crate) use self::unsupported::refuse_in_manifest;
pub use self::unsupported::{LITERAL, Unsupported, escape, read_values, refuse_template, unescape};
use crate::task::{Result, blocking};
use crate::{Environment, RetryPolicy};

#[derive(Clone, Debug, Default)]
pub struct SecretOptions {
    pub environment: Environment,
    /// The stack's root, from which the repository's configuration is searched for.
    pub root: PathBuf,
    /// `--secret-config`: the only file to read.
    pub config: Option<PathBuf>,
    /// `--secret-provider`: replaces `defaultProvider`.
    pub provider: Option<String>,
    /// Refuse to ask Vault.
    pub offline: bool,
    pub limits: Limits,
    pub retry: RetryPolicy,
    /// Hides secrets in the trace of a request.
    pub mask: bowline_net::Mask,
}

/// Shared by all nodes of a run. Each reference is fetched, and each file decrypted, once.
pub struct Secrets {
    options: Arc<SecretOptions>,
    config: OnceMap<(), Arc<Config>>,
    /// By provider and path.
    values: OnceMap<(String, String), Secret>,
    /// By content and name.
    decrypted: OnceMap<(Digest, String), Option<Decrypted>>,
}

impl Secrets {
    /// Reads nothing until the first reference.
    pub fn new(options: SecretOptions) -> Self {
        Self {
            options: Arc::new(options),
            config: OnceMap::default(),
            values: OnceMap::default(),
            decrypted: OnceMap::default(),
        }
    }

    /// Reads the configuration now, without asking any provider.
    pub async fn check(&self) -> Result<()> {
        self.config().await.map(drop)
    }

    /// The files that providers keep their secrets in.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(self.config().await?.files().map(PathBuf::from).collect())
    }

    /// The files in the stack's repository that may configure providers, whether they exist or not.
    pub fn config_files(&self) -> Vec<PathBuf> {
        config::own_files(&self.options)
    }

    /// Replaces every string that starts with `secret://`, and returns each reference with its value. A string
    /// that starts with [`LITERAL`] loses that.
    ///
    /// On failure nothing is replaced.
    pub async fn resolve(&self, values: &mut Map<String, Json>) -> Result<BTreeMap<String, Secret>> {
        let places = strings_in(values.values_mut());
        let references: BTreeSet<&str> =
            places.iter().map(|place| place.as_str()).filter(|text| text.starts_with(PREFIX)).collect();
        let fetched = join_all(references.into_iter().map(|reference| async move {
            let value = self.get(reference).await;
            Ok((
                reference.to_owned(),
                value.map_err(|error| error.context(format!("cannot resolve `{reference}`")))?,
            ))
        }));
        let used: BTreeMap<String, Secret> = fetched.await.into_iter().collect::<Result<_>>()?;
        for place in places {
            if let Some(secret) = used.get(place.as_str()) {
                *place = secret.expose().to_owned();
            } else if place.starts_with(LITERAL) {
                place.drain(..LITERAL.len());
            }
        }
        Ok(used)
    }

    /// Decrypts a values file if SOPS has encrypted it. `name` is for errors.
    pub async fn decrypt(&self, bytes: &[u8], name: &str) -> Result<Option<Decrypted>> {
        if !sops::may_be_encrypted(bytes) {
            return Ok(None);
        }
        let decrypted = self
            .decrypted
            .get((Digest::of(bytes), name.to_owned()), sops::decrypt(bytes, name, &self.options))
            .await;
        decrypted.map_err(|error| error.context(format!("cannot decrypt {name}")))
    }

    /// Reads a values file so that each value that SOPS has encrypted starts with [`CIPHERTEXT`]. The file is
    /// decrypted only if its keys cannot be seen otherwise.
    pub async fn read_encrypted(&self, bytes: &[u8], name: &str) -> Result<Map<String, Json>> {
        let limits = &self.options.limits;
        if sops::hides_keys(bytes, name)
            && let Some(decrypted) = self.decrypt(bytes, name).await?
        {
            let mut values = read_values(decrypted.text.expose().as_bytes(), name, limits)?;
            values.values_mut().for_each(sops::conceal);
            return Ok(values);
        }
        let mut values = read_values(bytes, name, limits)?;
        if values.get("sops").is_some_and(sops::is_metadata) {
            values.remove("sops");
        }
        Ok(values)
    }

    async fn get(&self, reference: &str) -> Result<Secret> {
        let Reference { provider, path } = Reference::parse(reference)?;
        let config = self.config().await?;
        let (name, provider) = config.provider(provider)?;
        self.values.get((name.clone(), path.to_owned()), provider.get(path, &self.options)).await
    }

    async fn config(&self) -> Result<Arc<Config>> {
        let options = Arc::clone(&self.options);
        self.config.get((), blocking(move || Config::load(&options).map(Arc::new))).await
    }
}

/// Whether a path, or a URL before its query, ends with the extension.
fn has_extension(name: &str, extension: &str) -> bool {
    let path = if name.contains("://") { name.split('?').next().unwrap_or(name) } else { name };
    path.rsplit_once('.').is_some_and(|(_, found)| found == extension)
}

fn strings_in<'v>(values: impl IntoIterator<Item = &'v mut Json>) -> Vec<&'v mut String> {
    let mut pending: Vec<&mut Json> = values.into_iter().collect();
    let mut places = Vec::new();
    while let Some(value) = pending.pop() {
        match value {
            Json::Array(items) => pending.extend(items),
            Json::Object(map) => pending.extend(map.values_mut()),
            Json::String(text) => places.push(text),
            _ => {}
        }
    }
    places
}
