//! Requests to one repository of a registry, logging in when challenged.

use std::collections::HashMap;

use bowline_core::{Diagnostic, ErrorCode, Secret};
use reqwest::StatusCode;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::challenge::Challenge;
use super::credentials::Credential;
use crate::http::{Address, Http, Request, Response, Tls};
use crate::task::Result;

pub(super) struct Session {
    /// `scheme://host/v2/repository/`.
    pub base: Address,
    /// What a token is asked for if the challenge names no scope.
    scope: String,
    tls: Tls,
    grants: Mutex<Grants>,
}

/// The values of `Authorization` that challenges have led to.
#[derive(Default)]
struct Grants {
    /// Sent before any challenge.
    latest: Option<Secret>,
    /// A registry may want one token for tags and another for content.
    by_scope: HashMap<String, Secret>,
}

/// How an answer to a challenge went.
enum Answer {
    Authorization(Secret),
    Refused(Response),
    None,
}

impl Session {
    pub fn new(base: Address, repository: &str, tls: Tls) -> Self {
        Self { base, scope: format!("repository:{repository}:pull"), tls, grants: Mutex::default() }
    }

    /// A refusal is returned as a response. `credential` is only awaited if the registry asks.
    pub async fn get(
        &self,
        http: &Http,
        address: &Address,
        accept: Option<&str>,
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Response> {
        let request = Request::new(address, &self.tls).header("accept", accept);
        let send = |authorization| {
            let request = request.clone().credential("authorization", authorization);
            async move { Box::pin(http.send(&request)).await }
        };
        let mut used = self.grants.lock().await.latest.clone();
        let mut response = send(used.clone()).await?;
        let Some(challenge) = challenge_of(&response) else { return Ok(response) };
        let scope = self.scope_of(&challenge).to_owned();

        // The token for this scope may have been at hand, and may have expired since.
        let known = self.grants.lock().await.by_scope.get(&scope).cloned();
        if known.is_some() && known != used {
            used = known;
            response = send(used.clone()).await?;
            if challenge_of(&response).is_none() {
                return Ok(response);
            }
        }
        let mut grants = self.grants.lock().await;
        if grants.by_scope.get(&scope).is_none_or(|current| Some(current) == used.as_ref()) {
            match Box::pin(self.answer(http, challenge, credential.await)).await? {
                Answer::Authorization(fresh) => grants.by_scope.insert(scope.clone(), fresh),
                Answer::Refused(refusal) => return Ok(refusal),
                Answer::None => return Ok(response),
            };
        }
        let fresh = grants.by_scope.get(&scope).cloned();
        grants.latest.clone_from(&fresh);
        drop(grants);
        send(fresh).await
    }

    fn scope_of<'a>(&'a self, challenge: &'a Challenge) -> &'a str {
        match challenge {
            Challenge::Bearer { scope: Some(scope), .. } => scope,
            _ => &self.scope,
        }
    }

    async fn answer(
        &self,
        http: &Http,
        challenge: Challenge,
        credential: Option<Credential>,
    ) -> Result<Answer> {
        let scope = self.scope_of(&challenge);
        match (&challenge, credential) {
            (_, Some(Credential::RegistryToken(token))) => Ok(bearer(token.expose())),
            (Challenge::Basic, Some(Credential::Login(login))) => Ok(Answer::Authorization(login.basic())),
            (Challenge::Basic, _) => Ok(Answer::None),
            (Challenge::Bearer { realm, service, .. }, credential) => {
                let response =
                    http.send(&self.token_request(realm, service.as_deref(), scope, credential)?).await?;
                if response.is_refusal() {
                    return Ok(Answer::Refused(response));
                }
                read_token(&response.ok()?)
            }
        }
    }

    fn token_request(
        &self,
        realm: &str,
        service: Option<&str>,
        scope: &str,
        credential: Option<Credential>,
    ) -> Result<Request> {
        let realm = self.base.join(realm)?.require_http()?;
        let may_be_plain = !self.base.is_https() && (realm.is_loopback() || !self.base.is_loopback());
        if !realm.is_https() && !may_be_plain {
            return Err(Diagnostic::coded(
                ErrorCode::Tls,
                format!("{} asks for a login at {realm}, which does not use TLS", self.base),
            ));
        }
        // OAuth takes several scopes in one parameter, and the registry's own protocol in one each.
        let mut parameters: Vec<_> = match credential {
            Some(Credential::IdentityToken(_)) => vec![("scope", scope)],
            _ => scope.split_whitespace().map(|scope| ("scope", scope)).collect(),
        };
        parameters.extend(service.map(|service| ("service", service)));
        Ok(match &credential {
            Some(Credential::IdentityToken(token)) => {
                let form = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs([("grant_type", "refresh_token"), ("client_id", "bowline")])
                    .append_pair("refresh_token", token.expose())
                    .extend_pairs(parameters)
                    .finish();
                Request::new(&realm, &self.tls).post("application/x-www-form-urlencoded", Secret::new(form))
            }
            Some(Credential::Login(login)) => {
                Request::new(&realm.with_query(&parameters), &self.tls).login(Some(login))
            }
            _ => Request::new(&realm.with_query(&parameters), &self.tls),
        })
    }
}

/// Whoever a redirect led to does not get to ask for the registry's credentials.
fn challenge_of(response: &Response) -> Option<Challenge> {
    if response.status != StatusCode::UNAUTHORIZED || response.left_origin {
        return None;
    }
    response.headers("www-authenticate").find_map(Challenge::parse)
}

fn read_token(response: &Response) -> Result<Answer> {
    #[derive(Default, Deserialize)]
    struct Tokens {
        token: Option<String>,
        access_token: Option<String>,
    }
    let Tokens { token, access_token } = serde_json::from_slice(&response.body).unwrap_or_default();
    let token = [token, access_token].into_iter().flatten().find(|token| !token.is_empty());
    token.as_deref().map(bearer).ok_or_else(|| {
        Diagnostic::coded(ErrorCode::SourceFailed, format!("{} answered without a token", response.address))
    })
}

fn bearer(token: &str) -> Answer {
    Answer::Authorization(Secret::new(format!("Bearer {token}")))
}
