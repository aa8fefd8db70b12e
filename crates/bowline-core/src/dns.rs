//! Host names, and the labels that Kubernetes names share with them.

use std::net::IpAddr;

/// Lower-case letters, digits and inner hyphens. The length is for the caller to limit.
pub fn is_label(text: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.bytes().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

/// `host` is written as in a URL, with an IPv6 address in brackets.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
