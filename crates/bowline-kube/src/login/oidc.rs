//! The `oidc` provider of a kubeconfig: an ID token, and a refresh token that gets the next.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bowline_core::{Diagnostic, Limits};
use bowline_net::{Environment, Network, Pem, Proxy, Tls};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::{Credentials, basic, bearer, failed};

/// A token this near its end is not sent.
const MARGIN_SECONDS: i64 = 10;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// An empty text is a setting that is absent.
#[derive(Clone, PartialEq)]
pub(crate) struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    pub id_token: String,
    pub refresh_token: String,
    pub authorities: Option<Pem>,
    /// The file that holds the tokens.
    pub kubeconfig: Option<PathBuf>,
}

impl Oidc {
    pub(super) async fn credentials(&mut self, environment: &Environment) -> Result<Credentials, Diagnostic> {
        if expiry(&self.id_token).is_none_or(|end| end <= Timestamp::now()) {
            self.refresh(environment).await.map_err(|error| error.context("cannot renew the `id-token`"))?;
        }
        Ok(Credentials::with_header(bearer(&self.id_token)?, expiry(&self.id_token)))
    }

    async fn refresh(&mut self, environment: &Environment) -> Result<(), Diagnostic> {
        if self.refresh_token.is_empty() {
            return Err(failed("there is no `refresh-token`").with_hint("log in to the cluster again"));
        }
        let mut network = Network::new(environment);
        network.authorities = self.authorities.clone().or(network.authorities);
        let builder = network.client_builder(&Tls::default(), &Limits::default())?.timeout(TIMEOUT);
        let client =
            builder.build().map_err(|error| failed("cannot set up an HTTP client").with_cause(error))?;
        let discovery =
            parse_url(&format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/')))?;
        let metadata = exchange(&network, &discovery, client.get(discovery.clone())).await?;
        let endpoint = parse_url(metadata["token_endpoint"].as_str().unwrap_or_default())?;
        let mut answer = exchange(&network, &endpoint, self.with_header(&client, &endpoint)?).await;
        if answer.is_err() {
            // Providers differ in where they want the client's login.
            let login = [("client_id", self.client_id.as_str()), ("client_secret", &self.client_secret)];
            answer = exchange(&network, &endpoint, self.request(&client, &endpoint, &login)).await;
        }
        let answer = answer?;
        let id_token =
            answer["id_token"].as_str().ok_or_else(|| failed("the provider's answer has no `id_token`"))?;
        let refresh_token = answer["refresh_token"].as_str().filter(|token| !token.is_empty());
        let refresh_token = refresh_token.unwrap_or(&self.refresh_token).to_owned();
        // A provider that has issued a new refresh token takes the old one no more, from kubectl either.
        if let Some(file) = self.kubeconfig.as_ref().filter(|_| refresh_token != self.refresh_token) {
            let changes = [(self.id_token.as_str(), id_token), (&self.refresh_token, &refresh_token)];
            rewrite(file, changes).map_err(|error| {
                failed(format!("cannot save the new `refresh-token` in {}", file.display())).with_cause(error)
            })?;
        }
        self.id_token = id_token.to_owned();
        self.refresh_token = refresh_token;
        Ok(())
    }

    fn with_header(&self, client: &Client, endpoint: &Url) -> Result<RequestBuilder, Diagnostic> {
        let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        let login = basic(&encoded(&self.client_id), &encoded(&self.client_secret))?;
        Ok(self.request(client, endpoint, &[]).header(AUTHORIZATION, login))
    }

    fn request(&self, client: &Client, endpoint: &Url, more: &[(&str, &str)]) -> RequestBuilder {
        let form = Serializer::new(String::new())
            .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", &self.refresh_token)])
            .extend_pairs(more.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        client.post(endpoint.clone()).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
    }
}

/// When a JWT is no longer worth sending. `None` if it is not one.
fn expiry(token: &str) -> Option<Timestamp> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let end = serde_json::from_slice::<Value>(&payload).ok()?["exp"].as_f64()?;
    Timestamp::from_second((end as i64).saturating_sub(MARGIN_SECONDS)).ok()
}

fn parse_url(text: &str) -> Result<Url, Diagnostic> {
    Url::parse(text).map_err(|error| failed("the provider's address is not a valid URL").with_cause(error))
}

/// The JSON of a success. Of a refusal only the code is shown, since its text may repeat a token.
async fn exchange(network: &Network, url: &Url, request: RequestBuilder) -> Result<Value, Diagnostic> {
    let proxy = network.proxy_for(url)?;
    let failure = |cause: String| {
        let error =
            failed(format!("the request to {} failed", url.origin().ascii_serialization())).with_cause(cause);
        proxy.iter().map(Proxy::note).fold(error, Diagnostic::with_note)
    };
    let broken = |error: reqwest::Error| failure(crate::error::innermost(&error.without_url()));
    let mut reply = request.send().await.map_err(broken)?;
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Some(chunk) = reply.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if reply.status().is_success() {
        return Ok(answer);
    }
    let cause = format!("{} {}", reply.status(), answer["error"].as_str().unwrap_or_default());
    Err(failure(cause.trim_end().to_owned()).with_hint("log in to the cluster again"))
}

/// Replaces each old token with the new one, and leaves the rest of the file as it is.
fn rewrite(file: &Path, changes: [(&str, &str); 2]) -> io::Result<()> {
    let file = fs::canonicalize(file)?;
    let mut text = fs::read_to_string(&file)?;
    for (old, new) in changes.into_iter().filter(|(old, _)| !old.is_empty()) {
        if new.contains(|letter: char| !letter.is_ascii_graphic() || "\"'\\,{}[]".contains(letter)) {
            return Err(io::Error::other("it holds characters that would change the file's meaning"));
        }
        text = text.replace(old, new);
    }
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    draft.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
    draft.write_all(text.as_bytes())?;
    draft.persist(&file).map(drop).map_err(|error| error.error)
}
