//! Secrets in Vault's key-value engines.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bowline_core::secret::MASK;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode, Secret};
use bowline_net::{OnceMap, status_class};
use reqwest::StatusCode;
use serde_json::Value as Json;

use super::SecretOptions;
use super::block::Block;
use super::provider::missing_key;
use super::vault_connection::Connection;
use super::vault_login::{Login, Proof};
use crate::http::Response;
use crate::task::Result;

const VERSION_QUERY: &str = "?version=";

pub(super) struct Vault {
    connection: Connection,
    /// `None` if each path starts with its mount.
    mount: Option<String>,
    /// `None` if Vault is to be asked.
    engine: Option<Engine>,
    default_key: Option<String>,
    login: Login,
    /// By the path that Vault was asked about.
    detected: OnceMap<String, Mount>,
    /// By path, with the version if one is named.
    documents: OnceMap<String, Arc<Json>>,
}

/// The tokens of a run. All that log in to one Vault in one way share them, since a secret ID may be good only once.
#[derive(Default)]
pub(super) struct Logins(Mutex<Vec<(Identity, Arc<Tokens>)>>);

#[derive(PartialEq, Eq)]
struct Identity {
    address: String,
    namespace: String,
    login: Login,
}

#[derive(Default)]
struct Tokens {
    /// Counts logins. It moves on when a token nears its end.
    generation: AtomicU64,
    by_generation: OnceMap<u64, Token>,
}

impl Logins {
    fn of(&self, vault: &Vault) -> Result<Arc<Tokens>> {
        let identity = Identity {
            address: vault.connection.address()?.trim_end_matches('/').to_owned(),
            namespace: vault.connection.namespace().to_owned(),
            login: vault.login.clone(),
        };
        let mut all = locked(&self.0);
        let index = all.iter().position(|(known, _)| *known == identity).unwrap_or_else(|| {
            all.push((identity, Arc::default()));
            all.len() - 1
        });
        Ok(Arc::clone(&all[index].1))
    }
}

#[derive(Clone)]
struct Mount {
    path: String,
    engine: Engine,
}

/// The version of a key-value engine. Only the second keeps versions of a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Engine {
    V1,
    V2,
}

#[derive(Clone)]
struct Token {
    /// With `None`, an agent in front of Vault may add its own.
    value: Option<Secret>,
    replace_at: Option<Instant>,
}

impl Vault {
    pub fn read(mut block: Block, base: &Path, options: &SecretOptions) -> Result<Self> {
        let engine = match block.take("kvVersion") {
            Json::Null => None,
            version if version == 2 => Some(Engine::V2),
            version if version == 1 => Some(Engine::V1),
            _ => return Err(block.error(Some("kvVersion"), "must be 1 or 2")),
        };
        Ok(Self {
            connection: Connection::read(&mut block, base, options)?,
            mount: Some(block.text("mount")?.unwrap_or_else(|| "secret".into())),
            engine,
            default_key: block.text("key")?,
            login: Login::read(&mut block, base, &options.environment)?,
            detected: OnceMap::default(),
            documents: OnceMap::default(),
        })
    }

    /// For references that start with their mount, whose name may have slashes.
    pub fn without_mount(self) -> Self {
        Self { mount: None, ..self }
    }

    /// `reference` is `PATH`, then optionally `?version=NUMBER`, then optionally `#KEY`.
    pub async fn get(&self, reference: &str, options: &SecretOptions, logins: &Logins) -> Result<Secret> {
        if options.offline {
            return Err(Diagnostic::coded(ErrorCode::Offline, "Vault cannot be asked in an offline run"));
        }
        let (path, key) = reference.split_once('#').unwrap_or((reference, ""));
        if key.contains(VERSION_QUERY) {
            return Err(invalid("the version comes after the key"));
        }
        let path = self.mount.as_ref().map_or_else(|| path.to_owned(), |mount| format!("{mount}/{path}"));
        let document = self.documents.get(path.clone(), self.document(&path, options, logins)).await?;
        let key = Some(key).filter(|key| !key.is_empty()).or(self.default_key.as_deref());
        select(&document, key, &format!("the Vault secret {path}"))
    }

    /// `reference` starts with the mount.
    async fn document(&self, reference: &str, options: &SecretOptions, logins: &Logins) -> Result<Arc<Json>> {
        let (path, version) = split_version(reference)?;
        let plain = self.connection.endpoint(&[path])?;
        let token = self.token(options, logins).await?;
        let asked = self.mount.as_deref().unwrap_or(path);
        let mount = match self.engine {
            Some(engine) => Mount { path: asked.to_owned(), engine },
            None => self.detected.get(asked.to_owned(), self.detect(asked, token.as_ref())).await?,
        };
        let below = path.strip_prefix(&mount.path).unwrap_or_default();
        let versioned = self.connection.endpoint(&[&mount.path, "data", below])?;
        let (endpoint, pointer) = match (mount.engine, version) {
            (Engine::V1, None) => (plain, "/data"),
            (Engine::V1, Some(_)) => {
                let message =
                    format!("`{}` is a key-value engine of version 1, which keeps no versions", mount.path);
                return Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, message)
                    .with_hint("remove `?version=`"));
            }
            (Engine::V2, None) => (versioned, "/data/data"),
            (Engine::V2, Some(version)) => (versioned.with_query(&[("version", version)]), "/data/data"),
        };
        let response = self.connection.get(&endpoint, token.as_ref()).await?;
        let context = format!("cannot read {reference} from Vault");
        let mut answer = answer(&response, token.as_slice())
            .map_err(|error| self.explained(error, &response, token.as_ref()).context(&context))?;
        let data = answer.pointer_mut(pointer).map(Json::take).filter(Json::is_object);
        data.map(Arc::new).ok_or_else(|| {
            Diagnostic::coded(ErrorCode::SecretUnavailable, context).with_cause("the answer holds no data")
        })
    }

    /// Asks as the `vault` program does, which any token with a right under the mount may. A server that does not
    /// say is taken to have version 2, mounted at the first segment.
    async fn detect(&self, path: &str, token: Option<&Secret>) -> Result<Mount> {
        let endpoint = self.connection.endpoint(&["sys/internal/ui/mounts", path])?;
        let response = self.connection.get(&endpoint, token).await?;
        if status_class(response.status.as_u16()).is_retryable() {
            return Err(response.failure());
        }
        let mount = &answer(&response, &[]).unwrap_or_default()["data"];
        let is_first = mount["type"].is_string() && mount["options"]["version"] != "2";
        // Vault leaves out the namespaces that the path may start with.
        let named = mount["path"].as_str().and_then(|name| {
            let start = format!("/{path}/").find(&format!("/{name}"))?;
            path.get(..start + name.trim_end_matches('/').len())
        });
        let found = self.mount.as_deref().or(named).or(path.split('/').next()).unwrap_or(path);
        Ok(Mount { path: found.to_owned(), engine: if is_first { Engine::V1 } else { Engine::V2 } })
    }

    async fn token(&self, options: &SecretOptions, logins: &Logins) -> Result<Option<Secret>> {
        let tokens = logins.of(self)?;
        let generation = tokens.generation.load(Ordering::Relaxed);
        let token = tokens.by_generation.get(generation, self.log_in(options)).await?;
        if token.replace_at.is_none_or(|time| Instant::now() < time) {
            return Ok(token.value);
        }
        tokens.generation.fetch_max(generation + 1, Ordering::Relaxed);
        Ok(tokens.by_generation.get(generation + 1, self.log_in(options)).await?.value)
    }

    /// Adds to the failure of a read what its status means.
    fn explained(&self, error: Diagnostic, response: &Response, token: Option<&Secret>) -> Diagnostic {
        let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
        let (if_absent, if_denied) = match self.mount {
            Some(_) => {
                ("check the path, `mount` and `kvVersion`", "check the token, its policies and `kvVersion`")
            }
            None => {
                ("write the path as `vault kv get` takes it", "check the path, the token and its policies")
            }
        };
        match response.status {
            StatusCode::NOT_FOUND if body["data"]["metadata"].is_object() => error
                .with_code(ErrorCode::SecretUnavailable)
                .with_cause("that version of the secret has been deleted")
                .with_hint("name another with `?version=`, or restore it with `vault kv undelete`"),
            StatusCode::NOT_FOUND => error.with_code(ErrorCode::SecretUnavailable).with_hint(if_absent),
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN if token.is_none() => error
                .with_code(ErrorCode::SourceDenied)
                .with_cause("there is no Vault token")
                .with_hint("set VAULT_TOKEN, run `vault login`, or give the provider a login"),
            StatusCode::FORBIDDEN => error.with_hint(if_denied),
            _ => error,
        }
    }

    async fn log_in(&self, options: &SecretOptions) -> Result<Token> {
        let failed = |error: Diagnostic| error.context("cannot log in to Vault");
        let fields = match self.login.proof(self.connection.address()?, options).await.map_err(failed)? {
            Proof::Token(value) => return Ok(Token { value, replace_at: None }),
            Proof::Login(fields) => fields,
        };
        let body: Json = fields.iter().map(|(name, value)| (*name, value.expose())).collect();
        let endpoint = self.connection.endpoint(&["auth", &self.login.mount, "login"])?;
        let started = Instant::now();
        let response = self.connection.post(&endpoint, &body).await?;
        let is_secret = |name: &str| !matches!(name, "role" | "iam_http_request_method");
        let sent: Vec<Secret> =
            fields.into_iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value).collect();
        let answer = answer(&response, &sent).map_err(failed)?;
        let value = answer["auth"]["client_token"].as_str().ok_or_else(|| {
            Diagnostic::coded(ErrorCode::SourceFailed, "Vault answered the login without a token")
        })?;
        let lease = answer["auth"]["lease_duration"].as_u64().filter(|&seconds| seconds > 0);
        Ok(Token {
            value: Some(Secret::new(value)),
            replace_at: lease.and_then(|seconds| started.checked_add(Duration::from_secs(seconds) / 4 * 3)),
        })
    }
}

fn invalid(message: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidSecretReference, message).with_hint("write PATH?version=3#KEY")
}

fn split_version(reference: &str) -> Result<(&str, Option<&str>)> {
    match reference.split_once(VERSION_QUERY) {
        None => Ok((reference, None)),
        Some((path, version)) if version.parse::<u64>().is_ok() => Ok((path, Some(version))),
        Some(_) => Err(invalid("the version is not a whole number")),
    }
}

/// The JSON of a success. Vault's complaints may repeat what was sent, so that is masked in them.
fn answer(response: &Response, sent: &[Secret]) -> Result<Json> {
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    if response.status.is_success() {
        return Ok(body);
    }
    let masked = |text: &str| {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let sent = sent.iter().map(Secret::expose).filter(|secret| !secret.is_empty());
        sent.fold(line, |line, secret| line.replace(secret, MASK))
    };
    let complaints = body["errors"].as_array().into_iter().flatten().filter_map(Json::as_str);
    Err(complaints.map(masked).fold(response.failure(), Diagnostic::with_cause))
}

/// A key that is named must exist. With none, `value` is taken, or else the only entry.
fn select(document: &Json, key: Option<&str>, name: &str) -> Result<Secret> {
    let keys: Vec<&str> =
        document.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str)).collect();
    let key = match (key, keys.as_slice()) {
        (Some(key), _) => key,
        (None, [only]) => only,
        (None, keys) if keys.contains(&"value") => "value",
        (None, keys) => {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                format!("{name} has the keys [{}], and none is named", keys.join(", ")),
            )
            .with_hint("end the reference with #KEY"));
        }
    };
    match document.get(key).ok_or_else(|| missing_key(name, key, document))? {
        Json::String(value) => Ok(Secret::new(value)),
        scalar @ (Json::Number(_) | Json::Bool(_)) => Ok(Secret::new(scalar.to_string())),
        _ => Err(Diagnostic::coded(ErrorCode::SecretUnavailable, format!("`{key}` in {name} is not text"))),
    }
}
