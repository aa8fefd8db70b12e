//! Requests to one repository of a registry, logging in when challenged.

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
    pub scope: String,
    pub tls: Tls,
    pub authorization: Mutex<Option<Secret>>,
}

/// How an answer to a challenge went.
enum Answer {
    Authorization(Secret),
    Refused(Response),
    None,
}

impl Session {
    /// A refusal is returned as a response. `credential` is only awaited if the registry asks.
    pub async fn get(
        &self,
        http: &Http,
        address: &Address,
        accept: Option<&str>,
        credential: impl Future<Output = Option<Credential>>,
    ) -> Result<Response> {
        let request = Request::new(address, &self.tls).header("accept", accept);
        let used = self.authorization.lock().await.clone();
        let response = http.send(&request.clone().credential("authorization", used.clone())).await?;
        let challenge = response.headers("www-authenticate").find_map(Challenge::parse);
        // Whoever a redirect led to does not get to ask for the registry's credentials.
        let challenged = response.status == StatusCode::UNAUTHORIZED && !response.left_origin;
        let Some(challenge) = challenge.filter(|_| challenged) else { return Ok(response) };

        let mut current = self.authorization.lock().await;
        if *current == used {
            match self.answer(http, challenge, credential.await).await? {
                Answer::Authorization(fresh) => *current = Some(fresh),
                Answer::Refused(refusal) => return Ok(refusal),
                Answer::None => return Ok(response),
            }
        }
        let request = request.credential("authorization", current.clone());
        drop(current);
        http.send(&request).await
    }

    async fn answer(
        &self,
        http: &Http,
        challenge: Challenge,
        credential: Option<Credential>,
    ) -> Result<Answer> {
        match (challenge, credential) {
            (_, Some(Credential::RegistryToken(token))) => Ok(bearer(token.expose())),
            (Challenge::Basic, Some(Credential::Login(login))) => Ok(Answer::Authorization(login.basic())),
            (Challenge::Basic, _) => Ok(Answer::None),
            (Challenge::Bearer { realm, service }, credential) => {
                let response =
                    http.send(&self.token_request(&realm, service.as_deref(), credential)?).await?;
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
        let mut parameters = vec![("scope", self.scope.as_str())];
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
