//! Secrets in Vault's key-value engines.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bowline_core::secret::MASK;
use bowline_core::{Diagnostic, ErrorCode, Secret};
use bowline_net::OnceMap;
use reqwest::StatusCode;
use serde_json::Value as Json;

use super::SecretOptions;
use super::block::Block;
use super::provider::missing_key;
use super::vault_login::{Method, Proof};
use crate::http::{Address, Http, Request, Response, Tls};
use crate::task::Result;

pub(super) struct Vault {
    address: Option<String>,
    namespace: Option<String>,
    mount: String,
    is_versioned: bool,
    default_key: Option<String>,
    tls: Tls,
    method: Method,
    http: Http,
    /// Counts logins. It moves on when a token nears its end.
    generation: AtomicU64,
    tokens: OnceMap<u64, Token>,
    documents: OnceMap<String, Arc<Json>>,
}

#[derive(Clone)]
struct Token {
    value: Secret,
    replace_at: Option<Instant>,
}

impl Vault {
    pub fn read(mut block: Block, base: &Path, options: &SecretOptions) -> Result<Self> {
        let environment = &options.environment;
        let variable = |name| environment.text(name).map(str::to_owned);
        let is_versioned = match block.take("kvVersion") {
            Json::Null => true,
            version if version == 2 => true,
            version if version == 1 => false,
            _ => return Err(block.error(Some("kvVersion"), "must be 1 or 2")),
        };
        let ca_file = block.text("caFile")?.map(|file| base.join(file));
        Ok(Self {
            address: block.text("address")?.or_else(|| variable("VAULT_ADDR")),
            namespace: block.text("namespace")?.or_else(|| variable("VAULT_NAMESPACE")),
            mount: block.text("mount")?.unwrap_or_else(|| "secret".into()),
            is_versioned,
            default_key: block.text("key")?,
            tls: Tls {
                ca_file: ca_file.or_else(|| environment.path("VAULT_CACERT")),
                cert_file: environment.path("VAULT_CLIENT_CERT"),
                key_file: environment.path("VAULT_CLIENT_KEY"),
                insecure: false,
            },
            method: Method::read(&mut block, base)?,
            http: Http::new(environment.clone(), options.limits, options.retry),
            generation: AtomicU64::new(0),
            tokens: OnceMap::default(),
            documents: OnceMap::default(),
        })
    }

    /// `reference` is `PATH` or `PATH#KEY`.
    pub async fn get(&self, reference: &str, options: &SecretOptions) -> Result<Secret> {
        let (path, key) = reference.split_once('#').unwrap_or((reference, ""));
        let document = self.documents.get(path.to_owned(), self.document(path, options)).await?;
        let key = Some(key).filter(|key| !key.is_empty()).or(self.default_key.as_deref());
        select(&document, key, &format!("the Vault secret {}/{path}", self.mount))
    }

    async fn document(&self, path: &str, options: &SecretOptions) -> Result<Arc<Json>> {
        let (infix, pointer) = if self.is_versioned { ("data", "/data/data") } else { ("", "/data") };
        let request = self.request(&[&self.mount, infix, path])?;
        let token = self.token(options).await?;
        let response = self.http.send(&request.credential("x-vault-token", Some(token.clone()))).await?;
        let context = format!("cannot read {}/{path} from Vault", self.mount);
        let mut answer = answer(&response, &[&token]).map_err(|error| match response.status {
            StatusCode::NOT_FOUND => error
                .context(&context)
                .with_code(ErrorCode::SecretUnavailable)
                .with_hint("check the path, `mount` and `kvVersion`"),
            StatusCode::FORBIDDEN => {
                error.context(&context).with_hint("check the token, its policies and `kvVersion`")
            }
            _ => error.context(&context),
        })?;
        let data = answer.pointer_mut(pointer).map(Json::take).filter(Json::is_object);
        data.map(Arc::new).ok_or_else(|| {
            Diagnostic::coded(ErrorCode::SecretUnavailable, context).with_cause("the answer holds no data")
        })
    }

    async fn token(&self, options: &SecretOptions) -> Result<Secret> {
        let generation = self.generation.load(Ordering::Relaxed);
        let token = self.tokens.get(generation, self.log_in(options)).await?;
        if token.replace_at.is_none_or(|time| Instant::now() < time) {
            return Ok(token.value);
        }
        self.generation.fetch_max(generation + 1, Ordering::Relaxed);
        Ok(self.tokens.get(generation + 1, self.log_in(options)).await?.value)
    }

    async fn log_in(&self, options: &SecretOptions) -> Result<Token> {
        let (mount, fields) = match self.method.proof(options)? {
            Proof::Token(value) => return Ok(Token { value, replace_at: None }),
            Proof::Login { mount, fields } => (mount, fields),
        };
        let body: Json = fields.iter().map(|(name, value)| (*name, value.expose())).collect();
        let request =
            self.request(&["auth", mount, "login"])?.post("application/json", Secret::new(body.to_string()));
        let started = Instant::now();
        let response = self.http.send(&request).await?;
        let sent: Vec<&Secret> = fields.iter().map(|(_, value)| value).collect();
        let answer = answer(&response, &sent).map_err(|error| error.context("cannot log in to Vault"))?;
        let value = answer["auth"]["client_token"].as_str().map(Secret::new);
        let lease = answer["auth"]["lease_duration"].as_u64().filter(|&seconds| seconds > 0);
        Ok(Token {
            value: value.ok_or_else(|| {
                Diagnostic::coded(ErrorCode::SourceFailed, "Vault answered the login without a token")
            })?,
            replace_at: lease.and_then(|seconds| started.checked_add(Duration::from_secs(seconds) / 4 * 3)),
        })
    }

    fn request(&self, parts: &[&str]) -> Result<Request> {
        let address = self.address.as_deref().ok_or_else(|| {
            Diagnostic::coded(ErrorCode::InvalidSecretReference, "the Vault provider has no address")
                .with_hint("set its `address`, or VAULT_ADDR")
        })?;
        let segments = || parts.iter().flat_map(|part| part.split('/')).filter(|segment| !segment.is_empty());
        if segments().any(|segment| matches!(segment, "." | "..")) {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                "a Vault path cannot hold `.` or `..`",
            ));
        }
        let address =
            Address::parse(address)?.require_http()?.with_segments(["v1"].into_iter().chain(segments()));
        Ok(Request::new(&address, &self.tls)
            .header("x-vault-request", Some("true"))
            .header("x-vault-namespace", self.namespace.as_deref()))
    }
}

/// The JSON of a success. Vault's complaints may repeat what was sent, so that is masked in them.
fn answer(response: &Response, sent: &[&Secret]) -> Result<Json> {
    let body: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    if response.status.is_success() {
        return Ok(body);
    }
    let masked = |text: &str| {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let sent = sent.iter().map(|secret| secret.expose()).filter(|secret| !secret.is_empty());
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
