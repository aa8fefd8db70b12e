//! References to secrets, and files that SOPS has encrypted. No error from here holds a secret value.

mod block;
mod config;
mod manifest;
mod provider;
mod reference;
mod sops;
mod text;
mod unsupported;
mod vals;
mod vault;
mod vault_aws;
mod vault_aws_keys;
mod vault_connection;
mod vault_jwt;
mod vault_login;
mod vault_token;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Digest, ErrorCode, Limits, Secret};
use bowline_net::OnceMap;
use futures::future::{BoxFuture, join_all};
use serde_json::{Map, Value as Json};

use self::config::Config;
pub use self::manifest::DecryptedDocument;
use self::reference::Reference;
use self::sops::Checksum;
pub use self::sops::{CIPHERTEXT, Decrypted};
use self::text::Part;
pub use self::text::{LITERAL, may_hold_reference, reference_in, unwritten_reference};
pub(crate) use self::unsupported::refuse_in_manifest;
pub use self::unsupported::{Unsupported, escape, escape_all, read_values, refuse_template, unescape};
use self::vals::Vals;
pub use self::vals::files_named_in;
use self::vault::Logins;
use crate::task::{Result, blocking};
use crate::{Environment, RetryPolicy};

/// It is base64 too, since charts decode such values.
const STAND_IN: &str = "c3RhbmRzLWluMDAw";

#[derive(Clone, Debug, Default)]
pub struct SecretOptions {
    pub environment: Environment,
    /// The stack's root, from which the repository's configuration is searched for.
    pub root: PathBuf,
    /// `--secret-config`: the only file to read.
    pub config: Option<PathBuf>,
    /// `--secret-provider`: replaces `defaultProvider`.
    pub provider: Option<String>,
    /// Refuse to ask Vault or `vals`.
    pub offline: bool,
    /// Gives a made-up value for one that cannot be had. Only for sealing, which renders to find edges and keeps
    /// no render.
    pub uses_stand_ins: bool,
    pub limits: Limits,
    pub retry: RetryPolicy,
    /// Hides secrets in the trace of a request.
    pub mask: bowline_net::Mask,
}

/// Shared by all nodes of a run, and by its clones. Each reference is fetched, and each file decrypted, once.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Shared>);

#[derive(Default)]
struct Shared {
    options: Arc<SecretOptions>,
    config: OnceMap<(), Arc<Config>>,
    /// By provider and path.
    values: OnceMap<(String, String), Secret>,
    vals: Vals,
    logins: Logins,
    /// By content and name.
    decrypted: OnceMap<(Digest, String, Checksum), Option<Decrypted>>,
    audience: Mutex<Audience>,
}

/// Who is told of each secret.
#[derive(Default)]
struct Audience {
    listener: Option<Listener>,
    /// Those from before there was a listener.
    unheard: Vec<Secret>,
}

type Listener = Box<dyn Fn(&str) + Send>;

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

impl Secrets {
    /// Reads nothing until the first reference.
    pub fn new(options: SecretOptions) -> Self {
        Self(Arc::new(Shared { options: Arc::new(options), ..Shared::default() }))
    }

    /// Has `listener` called with each value that a reference gives and each repository's password, before it is used.
    pub fn on_secret(&self, listener: impl Fn(&str) + Send + 'static) {
        let mut audience = locked(&self.0.audience);
        audience.unheard.drain(..).for_each(|secret| listener(secret.expose()));
        audience.listener = Some(Box::new(listener));
    }

    pub(crate) fn announce(&self, secret: &str) {
        match &mut *locked(&self.0.audience) {
            Audience { listener: Some(listener), .. } => listener(secret),
            Audience { unheard, .. } => unheard.push(Secret::new(secret)),
        }
    }

    /// The stack's root, where the paths in references start.
    pub fn root(&self) -> &Path {
        &self.0.options.root
    }

    /// Reads the configuration now, without asking any provider.
    pub async fn check(&self) -> Result<()> {
        self.config().await.map(drop)
    }

    /// The files that providers keep their secrets in, and those that `ref+file://` has read so far.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(self.config().await?.files().map(PathBuf::from).chain(self.0.vals.clear_files()).collect())
    }

    /// The files in the stack's repository that may configure providers, whether they exist or not.
    pub fn config_files(&self) -> Vec<PathBuf> {
        config::own_files(&self.0.options)
    }

    /// Replaces every reference in every string. One that starts with [`LITERAL`] loses that instead.
    ///
    /// On failure nothing is replaced.
    pub async fn resolve(&self, values: &mut Map<String, Json>) -> Result<()> {
        let mut places = leaves_in(values.values_mut());
        places.retain(|leaf| {
            leaf.as_str().is_some_and(|text| text.starts_with(LITERAL) || may_hold_reference(text))
        });
        let expansions: Vec<_> =
            places.iter().map(|place| self.expand(place.as_str().unwrap_or_default())).collect();
        let or_stand_in = |value: Result<Json>| match value {
            Err(_) if self.0.options.uses_stand_ins => Ok(STAND_IN.into()),
            value => value,
        };
        let expanded = join_all(expansions).await.into_iter().map(or_stand_in).collect::<Result<Vec<_>>>()?;
        places.into_iter().zip(expanded).for_each(|(place, value)| *place = value);
        Ok(())
    }

    /// As [`Secrets::resolve`], for a setting that takes only text.
    ///
    /// Boxed, or proving a run's future `Send` would pass the compiler's recursion limit in a user's crate.
    pub(crate) fn resolve_text<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move { as_text(&self.expand(text).await?) })
    }

    /// A text that is one reference and no more becomes its value, of whatever type.
    async fn expand(&self, text: &str) -> Result<Json> {
        let parts = text::parts(text);
        let mut joined = String::new();
        for &part in &parts {
            let named = |error: Diagnostic| {
                error.context(format!("cannot resolve `{}`", part.shown().unwrap_or_default()))
            };
            let mut value = match part {
                Part::Text(text) => {
                    joined.push_str(text);
                    continue;
                }
                Part::Secret(reference) => self.get(reference).await.map_err(named)?.expose().into(),
                Part::Vals(reference) => self.0.vals.get(reference, self).await.map_err(named)?,
            };
            for leaf in
                leaves_in([&mut value]).into_iter().filter(|leaf| leaf.is_string() || leaf.is_number())
            {
                self.announce(&as_text(leaf)?);
            }
            if parts.len() == 1 {
                return Ok(value);
            }
            joined += &as_text(&value).map_err(named)?;
        }
        Ok(joined.into())
    }

    /// Decrypts a values file if SOPS has encrypted it. `name` is for errors.
    pub async fn decrypt(&self, bytes: &[u8], name: &str) -> Result<Option<Decrypted>> {
        self.decrypt_with(bytes, name, Checksum::Check).await
    }

    async fn decrypt_with(&self, bytes: &[u8], name: &str, checksum: Checksum) -> Result<Option<Decrypted>> {
        if !sops::may_be_encrypted(bytes) {
            return Ok(None);
        }
        let key = (Digest::of(bytes), name.to_owned(), checksum);
        let decrypted =
            self.0.decrypted.get(key, sops::decrypt(bytes, name, checksum, &self.0.options)).await;
        let options = &self.0.options;
        if decrypted.is_err()
            && options.uses_stand_ins
            && let Some(stand_in) = sops::stand_in(bytes, name, &options.limits)
        {
            return Ok(Some(stand_in));
        }
        decrypted.map_err(|error| error.context(format!("cannot decrypt {name}")))
    }

    /// Reads a values file so that each value that SOPS has encrypted starts with [`CIPHERTEXT`]. The file is
    /// decrypted only if its keys cannot be seen otherwise.
    pub async fn read_encrypted(&self, bytes: &[u8], name: &str) -> Result<Map<String, Json>> {
        let limits = &self.0.options.limits;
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
        self.0
            .values
            .get((name.clone(), path.to_owned()), provider.get(path, &self.0.options, &self.0.logins))
            .await
    }

    async fn config(&self) -> Result<Arc<Config>> {
        let options = Arc::clone(&self.0.options);
        self.0.config.get((), blocking(move || Config::load(&options).map(Arc::new))).await
    }
}

/// Whether a path, or a URL before its query, ends with the extension.
fn has_extension(name: &str, extension: &str) -> bool {
    let path = if name.contains("://") { name.split('?').next().unwrap_or(name) } else { name };
    path.rsplit_once('.').is_some_and(|(_, found)| found == extension)
}

fn as_text(value: &Json) -> Result<String> {
    match value {
        Json::String(text) => Ok(text.clone()),
        Json::Number(_) | Json::Bool(_) => Ok(value.to_string()),
        _ => Err(Diagnostic::coded(
            ErrorCode::InvalidSecretReference,
            "it gives a map or a list, where text is needed",
        )),
    }
}

/// All that is neither a map nor a list.
fn leaves_in<'v>(values: impl IntoIterator<Item = &'v mut Json>) -> Vec<&'v mut Json> {
    let mut pending: Vec<&mut Json> = values.into_iter().collect();
    let mut leaves = Vec::new();
    while let Some(value) = pending.pop() {
        match value {
            Json::Array(items) => pending.extend(items),
            Json::Object(map) => pending.extend(map.values_mut()),
            leaf => leaves.push(leaf),
        }
    }
    leaves.reverse();
    leaves
}
