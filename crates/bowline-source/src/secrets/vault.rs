//! Secrets in Vault's key-value engines.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bowline_core::secret::MASK;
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
    mount: String,
    /// `None` if Vault is to be asked.
    engine: Option<Engine>,
    default_key: Option<String>,
    login: Login,
    /// Counts logins. It moves on when a token nears its end.
    generation: AtomicU64,
    tokens: OnceMap<u64, Token>,
    detected: OnceMap<(), Engine>,
    /// By path, with the version if one is named.
    documents: OnceMap<String, Arc<Json>>,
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
            mount: block.text("mount")?.unwrap_or_else(|| "secret".into()),
            engine,
            default_key: block.text("key")?,
            login: Login::read(&mut block, base, &options.environment)?,
            generation: AtomicU64::new(0),
            tokens: OnceMap::default(),
            detected: OnceMap::default(),
            documents: OnceMap::default(),
        })
    }

    /// `reference` is `PATH`, then optionally `?version=NUMBER`, then optionally `#KEY`.
    pub async fn get(&self, reference: &str, options: &SecretOptions) -> Result<Secret> {
        let (path, key) = reference.split_once('#').unwrap_or((reference, ""));
        if key.contains(VERSION_QUERY) {
            return Err(invalid("the version comes after the key"));
        }
        let document = self.documents.get(path.to_owned(), self.document(path, options)).await?;
        let key = Some(key).filter(|key| !key.is_empty()).or(self.default_key.as_deref());
        select(&document, key, &format!("the Vault secret {}/{path}", self.mount))
    }

    async fn document(&self, reference: &str, options: &SecretOptions) -> Result<Arc<Json>> {
        let (path, version) = split_version(reference)?;
        let plain = self.connection.endpoint(&[&self.mount, path])?;
        let token = self.token(options).await?;
        let engine = match self.engine {
            Some(engine) => engine,
            None => self.detected.get((), self.detect(token.as_ref())).await?,
        };
        let versioned = self.connection.endpoint(&[&self.mount, "data", path])?;
        let (endpoint, pointer) = match (engine, version) {
            (Engine::V1, None) => (plain, "/data"),
            (Engine::V1, Some(_)) => {
                let message =
                    format!("`{}` is a key-value engine of version 1, which keeps no versions", self.mount);
                return Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, message)
                    .with_hint("remove `?version=`"));
            }
            (Engine::V2, None) => (versioned, "/data/data"),
            (Engine::V2, Some(version)) => (versioned.with_query(&[("version", version)]), "/data/data"),
        };
        let response = self.connection.get(&endpoint, token.as_ref()).await?;
        let context = format!("cannot read {}/{reference} from Vault", self.mount);
        let mut answer = answer(&response, token.as_slice())
            .map_err(|error| explained(error, &response, token.as_ref()).context(&context))?;
        let data = answer.pointer_mut(pointer).map(Json::take).filter(Json::is_object);
        data.map(Arc::new).ok_or_else(|| {
            Diagnostic::coded(ErrorCode::SecretUnavailable, context).with_cause("the answer holds no data")
        })
    }

    /// Asks as the `vault` program does, which any token with a right under the mount may. A server that does not
    /// say is taken to have version 2.
    async fn detect(&self, token: Option<&Secret>) -> Result<Engine> {
        let endpoint = self.connection.endpoint(&["sys/internal/ui/mounts", &self.mount])?;
        let response = self.connection.get(&endpoint, token).await?;
        if status_class(response.status.as_u16()).is_retryable() {
            return Err(response.failure());
        }
        let mount = &answer(&response, &[]).unwrap_or_default()["data"];
        let is_first = mount["type"].is_string() && mount["options"]["version"] != "2";
        Ok(if is_first { Engine::V1 } else { Engine::V2 })
    }

    async fn token(&self, options: &SecretOptions) -> Result<Option<Secret>> {
        let generation = self.generation.load(Ordering::Relaxed);
        let token = self.tokens.get(generation, self.log_in(options)).await?;
        if token.replace_at.is_none_or(|time| Instant::now() < time) {
            return Ok(token.value);
        }
        self.generation.fetch_max(generation + 1, Ordering::Relaxed);
        Ok(self.tokens.get(generation + 1, self.log_in(options)).await?.value)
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

/// Adds to the failure of a read what its status means.
fn explained(error: Diagnostic, response: &Response, token: Option<&Secret>) -> Diagnostic {
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    match response.status {
        StatusCode::NOT_FOUND if body["data"]["metadata"].is_object() => error
            .with_code(ErrorCode::SecretUnavailable)
            .with_cause("that version of the secret has been deleted")
            .with_hint("name another with `?version=`, or restore it with `vault kv undelete`"),
        StatusCode::NOT_FOUND => {
            error.with_code(ErrorCode::SecretUnavailable).with_hint("check the path, `mount` and `kvVersion`")
        }
        StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN if token.is_none() => error
            .with_code(ErrorCode::SourceDenied)
            .with_cause("there is no Vault token")
            .with_hint("set VAULT_TOKEN, run `vault login`, or give the provider a login"),
        StatusCode::FORBIDDEN => error.with_hint("check the token, its policies and `kvVersion`"),
        _ => error,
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
