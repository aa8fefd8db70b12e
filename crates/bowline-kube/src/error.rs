//! What can go wrong with one request to the API server.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use bowline_core::{Diagnose, Diagnostic, ErrorClass, ErrorCode};
use serde::Deserialize;

/// The server's account of a refused request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub reason: String,
    pub message: String,
    details: Details,
    /// The pause that a `Retry-After` header asks for.
    #[serde(skip)]
    pub(crate) retry_after: Option<Duration>,
    /// Whether the reply is not in the API server's form, and so may be a proxy's.
    #[serde(skip)]
    pub(crate) is_foreign: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Details {
    causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl Status {
    /// Reads an error reply. Proxies and load balancers answer with text of their own.
    pub(crate) fn from_reply(code: http::StatusCode, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Self>(body).ok().filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| {
            let text = String::from_utf8_lossy(body);
            let first_line: String =
                text.trim().lines().next().unwrap_or_default().chars().take(200).collect();
            let reason = code.canonical_reason().unwrap_or("Unknown").replace(' ', "");
            let message = format!("{code} {first_line}").trim_end().to_owned();
            Self { reason, message, is_foreign: true, ..Self::default() }
        });
        Self { code: code.as_u16(), ..status }
    }

    pub(crate) fn causes(&self) -> &[Cause] {
        &self.details.causes
    }

    fn has_cause(&self, reason: &str) -> bool {
        self.details.causes.iter().any(|cause| cause.reason == reason)
    }

    /// The paths of the fields whose value has the wrong type.
    pub(crate) fn mistyped_fields(&self) -> Vec<&str> {
        let mistyped = self.details.causes.iter().filter(|cause| cause.reason == "FieldValueTypeInvalid");
        mistyped.map(|cause| cause.field.as_str()).collect()
    }

    /// Whether server-side apply would take a field that another manager set.
    pub(crate) fn is_field_conflict(&self) -> bool {
        self.code == 409 && self.has_cause("FieldManagerConflict")
    }

    /// Whether server-side apply refused unknown fields or duplicate list keys. The server sends these as
    /// a bare 500 with neither reason nor cause, so the start of the message is the only sign.
    pub(crate) fn is_schema_refusal(&self) -> bool {
        const STARTS: [&str; 2] = ["failed to create typed ", "failed to create manager for existing fields"];
        self.code == 500 && STARTS.iter().any(|start| self.message.starts_with(start))
    }

    fn error_code(&self) -> ErrorCode {
        match self.code {
            401 => ErrorCode::Unauthenticated,
            403 => ErrorCode::Forbidden,
            404 => ErrorCode::ObjectNotFound,
            409 if self.is_field_conflict() => ErrorCode::FieldConflict,
            409 => ErrorCode::WriteConflict,
            500 if self.is_schema_refusal() => ErrorCode::ApiRejected,
            408 | 410 | 429 => ErrorCode::ApiFailed,
            400..=499 => ErrorCode::ApiRejected,
            _ => ErrorCode::ApiFailed,
        }
    }

    fn class(&self) -> ErrorClass {
        match self.code {
            409 if self.reason == "Conflict" && !self.is_field_conflict() => ErrorClass::Conflict,
            _ if self.is_schema_refusal() => ErrorClass::Other,
            code => bowline_net::status_class(code),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{}", .0.message)]
    Refused(Status),
    #[error("{0}")]
    Transport(String),
    /// The connection is up, but one side does not accept the other's certificate.
    #[error("{0}")]
    Trust(String),
    /// The credentials had to be renewed, and could not be.
    #[error("{0}")]
    Login(Diagnostic),
    #[error("no answer within {} s", .0.as_secs())]
    Silent(Duration),
    #[error("{0}")]
    Malformed(String),
    #[error("the lock has not been renewed in time, so another run may hold it")]
    LockInDoubt,
    #[error("this run has lost its lock")]
    LockLost,
}

impl Fault {
    pub(crate) fn from_transport(error: &kube::Error) -> Self {
        let mut io_errors = chain(error).filter_map(|error| error.downcast_ref::<std::io::Error>());
        // rustls reports every TLS failure as invalid data.
        let is_tls = io_errors.any(|error| error.kind() == std::io::ErrorKind::InvalidData);
        if is_tls { Self::Trust(innermost(error)) } else { Self::Transport(innermost(error)) }
    }

    pub(crate) fn class(&self) -> ErrorClass {
        match self {
            Self::Refused(status) => status.class(),
            Self::Transport(_) => ErrorClass::Transport,
            Self::Silent(_) => ErrorClass::Timeout,
            Self::LockInDoubt => ErrorClass::Unavailable,
            Self::LockLost => ErrorClass::Interrupted,
            Self::Trust(_) | Self::Login(_) | Self::Malformed(_) => ErrorClass::Other,
        }
    }

    /// Whether the server may have carried the request out all the same.
    pub(crate) fn may_have_taken_effect(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Silent(_))
            || matches!(self, Self::Refused(status) if status.code >= 500 || status.code == 408)
    }

    /// Whether the very same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        self.class().is_retryable() && self.class() != ErrorClass::Conflict
    }
}

/// The message of the error that caused all the others.
pub(crate) fn innermost(error: &(dyn Error + 'static)) -> String {
    chain(error).last().map(ToString::to_string).unwrap_or_default()
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| wrapped(error))
}

/// The next error down. An I/O error's `source` skips the error that it wraps.
fn wrapped<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    }
}

/// A request that failed, after any retries.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct ApiError {
    /// Such as `apply Deployment shop/api`.
    action: String,
    #[source]
    fault: Box<Fault>,
    notes: Vec<String>,
}

impl ApiError {
    pub(crate) fn new(action: impl fmt::Display, fault: Fault) -> Self {
        Self { action: action.to_string(), fault: Box::new(fault), notes: Vec::new() }
    }

    pub(crate) fn with_notes(self, notes: Vec<String>) -> Self {
        Self { notes, ..self }
    }

    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    pub fn status(&self) -> Option<&Status> {
        match &*self.fault {
            Fault::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether the user lacks the right. Admission forbids with the same code and reason, so only the words tell.
    pub(crate) fn is_denied(&self) -> bool {
        self.is_forbidden()
            && self.status().is_some_and(|status| status.message.contains("is forbidden: User "))
    }

    /// Whether an admission webhook could not be asked. The server has no reason code for that.
    pub(crate) fn is_webhook_failure(&self) -> bool {
        self.status()
            .is_some_and(|status| status.code == 500 && status.message.contains("failed calling webhook"))
    }

    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// Whether the object changed since it was read.
    pub fn is_stale(&self) -> bool {
        self.fault.class() == ErrorClass::Conflict
    }
}

impl Diagnose for ApiError {
    fn code(&self) -> ErrorCode {
        match &*self.fault {
            Fault::Refused(status) => status.error_code(),
            Fault::Transport(_) | Fault::Silent(_) => ErrorCode::ClusterUnreachable,
            Fault::Trust(_) | Fault::Login(_) => ErrorCode::Unauthenticated,
            Fault::Malformed(_) => ErrorCode::ApiFailed,
            Fault::LockInDoubt | Fault::LockLost => ErrorCode::LockLost,
        }
    }

    fn class(&self) -> ErrorClass {
        self.fault.class()
    }

    fn notes(&self) -> Vec<String> {
        match &*self.fault {
            Fault::Login(error) => error.notes.clone(),
            _ => self.notes.clone(),
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match &*self.fault {
            Fault::Refused(status) if status.code == 401 => {
                "the credentials were refused; log in to the cluster again"
            }
            Fault::Refused(status) if status.is_field_conflict() => {
                "leave the field to its manager, or take it over with --force-conflicts or `apply.forceConflicts: true`"
            }
            Fault::Refused(status) if status.is_schema_refusal() => {
                "correct the object; for a release, `apply.serverSide: false` has the server drop unknown fields"
            }
            Fault::Refused(_) | Fault::Malformed(_) | Fault::LockLost => return None,
            Fault::Login(error) => error.hint.as_deref().unwrap_or("log in to the cluster again"),
            Fault::LockInDoubt => "check the connection to the cluster; on a slow one, raise --lock-ttl",
            Fault::Trust(_) => "check the certificate authority and the credentials in the kubeconfig",
            Fault::Transport(_) | Fault::Silent(_) => {
                "check that the cluster is running and that the kubeconfig and context point at it"
            }
        };
        Some(hint.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(code: u16, body: &str) -> Fault {
        Fault::Refused(Status::from_reply(http::StatusCode::from_u16(code).unwrap(), body.as_bytes()))
    }

    #[test]
    fn only_faults_of_the_server_are_transient() {
        assert!(fault(429, "slow down").is_transient());
        assert!(fault(502, "<html>").is_transient());
        assert!(
            fault(500, r#"{"reason":"InternalError","message":"failed calling webhook"}"#).is_transient()
        );
        assert!(!fault(403, r#"{"reason":"Forbidden","message":"denied: 500 429 timeout"}"#).is_transient());
        assert!(!fault(409, r#"{"reason":"Conflict","message":"modified"}"#).is_transient());
        assert!(
            !fault(500, r#"{"message":"failed to create typed patch object (a/b): .x: no"}"#).is_transient()
        );
    }

    #[test]
    fn a_field_conflict_is_not_a_stale_read() {
        let body =
            r#"{"reason":"Conflict","message":"m","details":{"causes":[{"reason":"FieldManagerConflict"}]}}"#;
        let error = ApiError::new("apply", fault(409, body));
        assert!(!error.is_stale() && !error.class().is_retryable());
        assert!(error.hint().unwrap().contains("forceConflicts"));
    }
}
