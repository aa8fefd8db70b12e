//! Registry credentials from Helm's and Docker's `config.json`, and from the programs that those name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bowline_core::{Diagnostic, ErrorCode, Location, Secret};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use crate::http::Login;
use crate::task::{Result, blocking};
use crate::{Environment, Options, files, program};

const DOCKER_HUB: &str = "https://index.docker.io/v1/";
const HELPER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Credential {
    Login(Login),
    /// Exchanged for an access token.
    IdentityToken(Secret),
    /// An access token already.
    RegistryToken(Secret),
}

/// As in Go, null counts as absent wherever it stands.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    auths: Option<BTreeMap<String, Option<AnyCase<Auth>>>>,
    #[serde(rename = "credhelpers")]
    cred_helpers: Option<BTreeMap<String, Option<String>>>,
    #[serde(rename = "credsstore")]
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Auth {
    #[serde(deserialize_with = "or_empty")]
    auth: String,
    #[serde(deserialize_with = "or_empty")]
    username: String,
    #[serde(deserialize_with = "or_empty")]
    password: String,
    #[serde(deserialize_with = "or_empty")]
    identitytoken: String,
    #[serde(deserialize_with = "or_empty")]
    registrytoken: String,
}

/// A struct with fields in lower case, whose keys match in any case, as in Go.
struct AnyCase<T>(T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for AnyCase<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::deserialize(deserializer)?.into_iter().filter(|(_, value)| !value.is_null());
        let fields: Json = fields.map(|(key, value)| (key.to_lowercase(), value)).collect();
        serde_json::from_value(fields).map(Self).map_err(D::Error::custom)
    }
}

fn or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn config_files(environment: &Environment) -> Vec<PathBuf> {
    let helm = environment.helm_file("HELM_REGISTRY_CONFIG", "registry/config.json");
    let docker = environment.path("DOCKER_CONFIG").or_else(|| environment.in_home(".docker"));
    helm.into_iter().chain(docker.map(|folder| folder.join("config.json"))).collect()
}

pub(super) async fn find(host: &str, options: &Options) -> Result<Option<Credential>> {
    for path in config_files(&options.environment) {
        let (file, limits) = (path.clone(), options.limits);
        let Some(text) = blocking(move || files::read_text_if_present(&file, &limits)).await? else {
            continue;
        };
        let config = parse(&path, &text)?;
        let helper =
            entry(&config.cred_helpers, host).and_then(Option::as_ref).or(config.creds_store.as_ref());
        if let Some(helper) = helper.filter(|helper| !helper.is_empty())
            && let Some(credential) = ask_helper(helper, host, options).await?
        {
            return Ok(Some(credential));
        }
        if let Some(Some(AnyCase(auth))) = entry(&config.auths, host)
            && let Some(credential) = auth.credential(&path, host)?
        {
            return Ok(Some(credential));
        }
    }
    Ok(None)
}

fn parse(path: &Path, text: &str) -> Result<Config> {
    if text.trim().is_empty() {
        return Ok(Config::default());
    }
    // The parser's own message may quote a credential.
    let config = serde_json::from_str::<Option<AnyCase<Config>>>(text);
    config.map(|config| config.map(|config| config.0).unwrap_or_default()).map_err(|error| {
        let file = path.display().to_string();
        Diagnostic::coded(
            ErrorCode::InvalidSetting,
            "the registry configuration is not JSON in Docker's format",
        )
        .with_location(match error.line() {
            0 => Location::file(file),
            line => Location::at(file, line, error.column().max(1)),
        })
    })
}

/// Keys are hosts, or in older files URLs.
fn entry<'a, T>(map: &'a Option<BTreeMap<String, T>>, host: &str) -> Option<&'a T> {
    let map = map.as_ref()?;
    map.get(host).or_else(|| map.iter().find(|(key, _)| server(key) == server(host)).map(|(_, value)| value))
}

fn server(key: &str) -> &str {
    let without_scheme = key.split_once("://").map_or(key, |(_, rest)| rest);
    match without_scheme.split_once('/').map_or(without_scheme, |(host, _)| host) {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

impl Auth {
    fn credential(&self, path: &Path, host: &str) -> Result<Option<Credential>> {
        Ok(if !self.registrytoken.is_empty() {
            Some(Credential::RegistryToken(Secret::new(&self.registrytoken)))
        } else if !self.identitytoken.is_empty() {
            Some(Credential::IdentityToken(Secret::new(&self.identitytoken)))
        } else if !self.auth.is_empty() {
            Some(Credential::Login(decode_login(&self.auth).ok_or_else(|| {
                Diagnostic::coded(
                    ErrorCode::InvalidSetting,
                    format!("the `auth` of {host} is not base64 of `user:password`"),
                )
                .with_location(Location::file(path.display().to_string()))
            })?))
        } else {
            (!self.username.is_empty()).then(|| Credential::Login(Login::new(&self.username, &self.password)))
        })
    }
}

fn decode_login(auth: &str) -> Option<Login> {
    let pair = String::from_utf8(STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()?;
    pair.split_once(':').map(|(username, password)| Login::new(username, password))
}

async fn ask_helper(helper: &str, host: &str, options: &Options) -> Result<Option<Credential>> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(default, deserialize_with = "or_empty")]
        username: String,
        #[serde(deserialize_with = "or_empty")]
        secret: String,
    }
    let name = format!("docker-credential-{helper}");
    let mut command = program::command(&name, &options.environment);
    let output =
        program::run(command.arg("get"), server(host).as_bytes(), HELPER_TIMEOUT, &options.limits).await?;
    // These words are the protocol's only way to say "none".
    if output.stdout.trim_ascii() == b"credentials not found in native keychain" {
        return Ok(None);
    }
    if !output.status.success() {
        return Err(output.failure(format!("`{name}` failed for {host} ({})", output.status)));
    }
    let AnyCase(answer) = serde_json::from_slice::<AnyCase<Answer>>(&output.stdout).map_err(|_| {
        Diagnostic::coded(
            ErrorCode::ProgramFailed,
            format!("`{name}` did not answer with credentials in JSON"),
        )
    })?;
    Ok(match answer.username.as_str() {
        _ if answer.secret.is_empty() => None,
        "<token>" => Some(Credential::IdentityToken(Secret::new(answer.secret))),
        username => Some(Credential::Login(Login::new(username, &answer.secret))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_hosts_under_their_older_names() {
        let keys = ["https://index.docker.io/v1/", "https://a.example", "a.example:5000"];
        let map = Some(keys.iter().map(|key| (key.to_string(), *key)).collect());
        for (host, key) in ["registry-1.docker.io", "a.example", "a.example:5000"].into_iter().zip(keys) {
            assert_eq!(entry(&map, host), Some(&key));
        }
        assert_eq!(entry(&map, "b.a.example"), None);
    }
}
