//! The code of a failed request, and its class, which says whether trying again may help.

use std::error::Error;
use std::io;

use bowline_core::{ErrorClass, ErrorCode};
use rustls::CertificateError;

/// The class of an HTTP status. A success, and a refusal that would only be repeated, are [`ErrorClass::Other`].
pub fn status_class(status: u16) -> ErrorClass {
    match status {
        408 | 504 => ErrorClass::Timeout,
        429 => ErrorClass::RateLimit,
        503 => ErrorClass::Unavailable,
        501 | 505 => ErrorClass::Other,
        500..=599 => ErrorClass::Server5xx,
        _ => ErrorClass::Other,
    }
}

/// The class of a request that got no whole answer.
pub fn transport_class(error: &reqwest::Error) -> ErrorClass {
    if error.is_timeout() {
        ErrorClass::Timeout
    } else if error.is_builder() || error.is_redirect() || tls_fault(error).is_some() {
        ErrorClass::Other
    } else {
        ErrorClass::Transport
    }
}

/// The code of an HTTP status with which a source refuses a request.
pub fn status_code(status: u16) -> ErrorCode {
    match status {
        401 | 403 | 407 => ErrorCode::SourceDenied,
        404 | 410 => ErrorCode::SourceNotFound,
        _ => ErrorCode::SourceFailed,
    }
}

/// The code of a request to a source that got no whole answer.
pub fn transport_code(error: &reqwest::Error) -> ErrorCode {
    if tls_fault(error).is_some() { ErrorCode::Tls } else { ErrorCode::SourceUnreachable }
}

/// The way on from a request that got no whole answer, if there is one for any kind of server.
pub fn transport_hint(error: &reqwest::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(fault) = tls_fault(error)? else { return None };
    let hint = match fault {
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "use a name that the certificate lists as a subjectAltName; its common name does not count"
        }
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            "check this machine's clock, or have the server's certificate renewed"
        }
        _ => "if the server has a private CA, name its certificate in BOWLINE_CA_FILE",
    };
    Some(hint.to_owned())
}

/// The TLS error among the causes, if there is one.
pub fn tls_fault(error: &reqwest::Error) -> Option<&rustls::Error> {
    let first: &(dyn Error + 'static) = error;
    // The `source` of an `io::Error` skips the error that it wraps.
    let mut causes = std::iter::successors(Some(first), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    });
    causes.find_map(|cause| cause.downcast_ref())
}
