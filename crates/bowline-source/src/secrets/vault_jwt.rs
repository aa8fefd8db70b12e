//! Vault's JWT login, with the ID token that a CI system gives its job.

use std::path::{Path, PathBuf};

use bowline_core::Secret;
use serde_json::Value as Json;

use super::SecretOptions;
use super::block::Block;
use super::vault_login::{Fields, denied, read_token};
use crate::http::{Address, Http, Request, Tls};
use crate::task::Result;

/// The name that GitLab's manual gives a job's ID token for Vault.
const DEFAULT_VARIABLE: &str = "VAULT_ID_TOKEN";

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Jwt {
    /// With none, the mount's default role.
    role: Option<String>,
    file: Option<PathBuf>,
    variable: Option<String>,
    /// For the token that GitHub Actions is asked for.
    audience: Option<String>,
}

impl Jwt {
    pub fn read(block: &mut Block, base: &Path) -> Result<Self> {
        let jwt = Self {
            role: block.text("jwtRole")?,
            file: block.text("jwtPath")?.map(|file| base.join(file)),
            variable: block.text("jwtVariable")?,
            audience: block.text("jwtAudience")?,
        };
        if [jwt.file.is_some(), jwt.variable.is_some(), jwt.audience.is_some()]
            .iter()
            .filter(|is_set| **is_set)
            .count()
            > 1
        {
            return Err(block.error(None, "may have only one of `jwtPath`, `jwtVariable` and `jwtAudience`"));
        }
        Ok(jwt)
    }

    pub fn is_configured(&self) -> bool {
        self.role.is_some() || self.file.is_some() || self.variable.is_some() || self.audience.is_some()
    }

    pub async fn fields(&self, options: &SecretOptions) -> Result<Fields> {
        let mut fields = vec![("jwt", self.token(options).await?)];
        fields.extend(self.role.as_ref().map(|role| ("role", Secret::new(role))));
        Ok(fields)
    }

    async fn token(&self, options: &SecretOptions) -> Result<Secret> {
        let environment = &options.environment;
        let variable = |name: &str| environment.text(name).map(|token| Secret::new(token.trim()));
        if let Some(file) = &self.file {
            return read_token(file, options);
        }
        if let Some(name) = &self.variable {
            return variable(name)
                .ok_or_else(|| denied(format!("the variable {name} is not set, or is empty")));
        }
        if let Some(token) = variable(DEFAULT_VARIABLE).filter(|_| self.audience.is_none()) {
            return Ok(token);
        }
        match environment.text("ACTIONS_ID_TOKEN_REQUEST_URL").zip(environment.text("ACTIONS_ID_TOKEN_REQUEST_TOKEN")) {
            Some((url, bearer)) => {
                let token = self.ask_github(url, bearer, options).await;
                token.map_err(|error| error.context("cannot get an ID token from GitHub Actions"))
            }
            None => Err(denied("there is no ID token for the JWT login").with_hint(format!(
                "set {DEFAULT_VARIABLE}, `jwtVariable` or `jwtPath`; in GitHub Actions, grant `id-token: write`; \
                 to log in with a browser, run `vault login -method=oidc` and give the provider no login"
            ))),
        }
    }

    async fn ask_github(&self, url: &str, bearer: &str, options: &SecretOptions) -> Result<Secret> {
        let mut address = Address::parse(url)?.require_http()?;
        if let Some(audience) = &self.audience {
            address = address.with_query(&[("audience", audience)]);
        }
        let request = Request::new(&address, &Tls::default())
            .credential("authorization", Some(Secret::new(format!("Bearer {bearer}"))));
        let http =
            Http::new(options.environment.clone(), options.limits, options.retry).with_mask(&options.mask);
        let answer: Json = serde_json::from_slice(&http.send(&request).await?.ok()?.body).unwrap_or_default();
        answer["value"].as_str().map(Secret::new).ok_or_else(|| denied("the answer holds no token"))
    }
}
