//! Who is asking, and which stacks that client may deploy, stop and read.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::ORIGIN;
use axum::http::request::Parts;
use bowline_core::{Diagnostic, ErrorCode};
use serde_json::json;

use super::Shared;
use super::config::{Client, Config, Patterns};
use crate::http::{Peer, Refusal, is_for_loopback};
use crate::{Result, token};

/// A client that has logged in. Each route but the probes takes one.
#[derive(Clone)]
pub(super) struct Caller {
    pub name: String,
    address: IpAddr,
    stacks: Patterns,
}

impl Caller {
    pub fn may_use(&self, stack: &str) -> bool {
        self.stacks.matches(stack)
    }

    pub fn require(&self, stack: &str) -> Result<()> {
        if self.may_use(stack) {
            return Ok(());
        }
        let message = format!("the agent does not let the client `{}` use the stack `{stack}`", self.name);
        Err(Diagnostic::coded(ErrorCode::NotAllowed, message)
            .with_hint("its operator can add the stack to that client's `stacks`"))
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.name, self.address)
    }
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refusal> {
        let peer = parts.extensions.get::<Peer>();
        let peer =
            peer.ok_or_else(|| Diagnostic::coded(ErrorCode::Internal, "a request has no connection"))?;
        // The change that cannot be read may be the one that revokes this client, or its key.
        if shared.metrics.is_config_stale.load(Ordering::Relaxed) {
            return Err(Refusal::busy("the agent's configuration has become wrong, and its log says how"));
        }
        identify(parts, peer, &shared.config()).map_err(|error| {
            shared.metrics.count_refusal(error.code);
            shared.log("login-refused", json!({"address": peer.address.ip(), "error": error.message}));
            Refusal(StatusCode::UNAUTHORIZED, error)
        })
    }
}

fn identify(parts: &Parts, peer: &Peer, config: &Config) -> Result<Caller> {
    let refuse = |message: &str| Diagnostic::coded(ErrorCode::NotAllowed, message);
    // A web page can send requests to loopback, and a browser would add the user's certificate.
    if parts.headers.contains_key(ORIGIN) || (config.clients.is_empty() && !is_for_loopback(&parts.headers)) {
        return Err(refuse("the agent takes no request from a web page, or under another site's name"));
    }
    let address = peer.address.ip();
    if config.clients.is_empty() {
        return Ok(Caller { name: "anonymous".to_owned(), address, stacks: Patterns::all() });
    }
    let given = token::bearer(&parts.headers);
    let fits = |client: &&Client| {
        client
            .token
            .as_ref()
            .is_none_or(|token| given.is_some_and(|given| token::matches(given, token.expose())))
            && (client.common_name.is_none() || client.common_name == peer.common_name)
    };
    match config.clients.iter().find(fits) {
        Some(client) => Ok(Caller { name: client.name.clone(), address, stacks: client.stacks.clone() }),
        None if given.is_none() && peer.common_name.is_none() => Err(refuse(
            "the agent needs a token or a client certificate",
        )
        .with_hint("set BOWLINE_REMOTE_TOKEN, or pass --remote-token-file or --remote-tls-client-cert")),
        None => Err(refuse("the agent knows no client with this token or certificate")
            .with_hint("its operator lists them under `clients`; one that has both needs both")),
    }
}
