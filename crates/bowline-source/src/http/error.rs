//! What can go wrong with a request, and whether trying again may help.

use bowline_core::{Diagnose, ErrorClass, ErrorCode, LimitExceeded};
use bowline_net::{status_class, tls_fault, transport_class, transport_hint};
use reqwest::StatusCode;

use super::Address;

#[derive(Debug, thiserror::Error)]
pub(super) enum HttpError {
    #[error("{address} answered {status}")]
    Status { address: Address, status: StatusCode, left_origin: bool },
    /// The source has had its URL removed.
    #[error("cannot fetch {0}")]
    Transport(Address, #[source] reqwest::Error),
    #[error("{0} is too large")]
    TooLarge(Address, #[source] LimitExceeded),
    #[error("{0} redirects too many times")]
    RedirectLoop(Address),
    #[error("{from} redirects to {to}, which does not use TLS")]
    Downgrade { from: Address, to: Address },
    #[error("{from} redirects a login to another host, {to}")]
    LoginRedirected { from: Address, to: Address },
    #[error("the value for the header {0} holds characters that HTTP does not allow")]
    BadHeader(&'static str),
    #[error("cannot set up an HTTP client")]
    Client(#[source] reqwest::Error),
}

impl Diagnose for HttpError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Status { status, .. } => bowline_net::status_code(status.as_u16()),
            Self::Transport(_, error) => bowline_net::transport_code(error),
            Self::TooLarge(..) => ErrorCode::LimitExceeded,
            Self::RedirectLoop(_) => ErrorCode::SourceFailed,
            Self::Downgrade { .. } | Self::LoginRedirected { .. } => ErrorCode::Tls,
            Self::BadHeader(_) => ErrorCode::InvalidSetting,
            Self::Client(_) => ErrorCode::System,
        }
    }

    fn class(&self) -> ErrorClass {
        match self {
            Self::Status { status, .. } => status_class(status.as_u16()),
            Self::Transport(_, error) => transport_class(error),
            _ => ErrorClass::Other,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Status { left_origin: true, status, .. } if is_refusal(*status) => {
                vec!["the request was redirected to this host, and credentials never follow it there".into()]
            }
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::TooLarge(_, limit) => limit.hint(),
            Self::LoginRedirected { .. } => {
                Some("if you trust that host, configure its address instead".into())
            }
            Self::Transport(_, error) => match tls_fault(error)? {
                rustls::Error::InvalidMessage(_) => Some(
                    "the server does not speak TLS: use http://, or for a registry set `plainHttp` under `repositories` \
                     or list its host in BOWLINE_PLAIN_HTTP_REGISTRIES"
                        .into(),
                ),
                _ => transport_hint(error),
            },
            _ => None,
        }
    }
}

pub(super) fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
