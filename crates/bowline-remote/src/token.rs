//! Bearer tokens.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use bowline_core::{Diagnostic, Digest, ErrorCode};
use subtle::ConstantTimeEq;

use crate::Result;

/// 128 random bits, in hex.
pub(crate) fn random() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|_| Diagnostic::coded(ErrorCode::System, "the system gives no random numbers"))?;
    Ok(hex::encode(bytes))
}

/// It takes the same time wherever they differ, and whatever their lengths.
pub(crate) fn matches(given: &str, expected: &str) -> bool {
    Digest::of(given).as_bytes().ct_eq(Digest::of(expected).as_bytes()).into()
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
