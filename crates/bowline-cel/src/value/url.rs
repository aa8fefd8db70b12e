//! URLs as Go reads them. Unlike a browser, it neither normalises a path nor drops a default port.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use percent_encoding::{percent_decode_str, percent_encode_byte};

/// Allowed in a user name, a host and a path, beside letters and digits.
const PLAIN: &str = "-._~!$&'()*+,;=:";

/// An absolute URL or an absolute path.
#[derive(Default, PartialEq, Eq)]
pub struct Url {
    pub scheme: String,
    user: String,
    pub host: String,
    pub escaped_path: String,
    /// What follows the scheme when it does not start with a slash.
    opaque: String,
    query: String,
    fragment: String,
}

impl Url {
    /// Kubernetes first reads the text as the target of a request, in which `#` is nothing special.
    pub fn is_valid(text: &str) -> bool {
        Self::read(text, true).is_some()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rest, fragment) =
            Some(text).filter(|text| Self::is_valid(text))?.split_once('#').unwrap_or((text, ""));
        decode(fragment)?;
        Some(Self { fragment: fragment.to_owned(), ..Self::read(rest, false)? })
    }

    fn read(text: &str, is_request: bool) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let (scheme, rest) =
            text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url =
            Self { scheme: scheme.to_ascii_lowercase(), query: query.to_owned(), ..Self::default() };
        if text == "*" {
            return Some(Self { escaped_path: text.to_owned(), ..url });
        }
        if !path.starts_with('/') {
            return (!scheme.is_empty()).then(|| Self { opaque: path.to_owned(), ..url });
        }
        if let Some(rest) = path.strip_prefix("//")
            && !(scheme.is_empty() && (is_request || rest.starts_with('/')))
        {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            url.read_authority(authority)?;
        }
        Some(Self { escaped_path: escaped_path(path)?, ..url })
    }

    fn read_authority(&mut self, authority: &str) -> Option<()> {
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        decode(user).filter(|_| user.chars().all(|c| is_plain(c, "%@")))?;
        let (name, port) = match host.strip_prefix('[') {
            Some(bracketed) => {
                let (address, port) = bracketed.rsplit_once(']')?;
                let address = address.split_once("%25").map_or(address, |(address, _zone)| address);
                address.parse::<Ipv6Addr>().ok().map(|_| ("", port))?
            }
            // Other schemes may list several hosts, each with a port.
            None if matches!(&*self.scheme, "http" | "https") => {
                host.split_at(host.find(':').unwrap_or(host.len()))
            }
            None => host.split_at(host.rfind(':').unwrap_or(host.len())),
        };
        let port_is_valid =
            port.is_empty() || port.strip_prefix(':')?.bytes().all(|byte| byte.is_ascii_digit());
        // Only bytes outside ASCII, and the percent sign itself, may be escaped in a name.
        let escapes_are_valid = name.split('%').skip(1).all(|rest| rest >= "8" || rest.starts_with("25"));
        let name_is_valid = name.chars().all(|c| !c.is_ascii() || is_plain(c, "%]<>\""));
        (self.user, self.host) = (user.to_owned(), String::from_utf8_lossy(&decode(host)?).into_owned());
        (port_is_valid && escapes_are_valid && name_is_valid).then_some(())
    }

    /// The host without brackets, and the port or an empty string.
    pub fn name_and_port(&self) -> (&str, &str) {
        let split =
            self.host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
        let (name, port) = split.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name), port)
    }

    /// Malformed pairs are left out.
    pub fn query(&self) -> BTreeMap<String, Vec<String>> {
        let text = |part: &str| Some(String::from_utf8_lossy(&decode(&part.replace('+', " "))?).into_owned());
        let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pair in self.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let Some((key, value)) = text(key).zip(text(value)) {
                values.entry(key).or_default().push(value);
            }
        }
        values
    }

    pub(super) fn text_bytes(&self) -> usize {
        let Self { scheme, user, host, escaped_path, opaque, query, fragment } = self;
        [scheme, user, host, escaped_path, opaque, query, fragment].into_iter().map(String::len).sum()
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn is_plain(c: char, also: &str) -> bool {
    c.is_ascii_alphanumeric() || PLAIN.contains(c) || also.contains(c)
}

/// `None` if a percent sign is not followed by two hexadecimal digits.
fn decode(text: &str) -> Option<Vec<u8>> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).collect())
}

/// The path as it was written if that is validly escaped, and otherwise escaped afresh.
fn escaped_path(path: &str) -> Option<String> {
    let decoded = decode(path)?;
    if path.chars().all(|c| is_plain(c, "/@[]%")) {
        return Some(path.to_owned());
    }
    let mut escaped = String::new();
    for byte in decoded {
        if byte.is_ascii_alphanumeric() || b"-._~$&+,/:;=@".contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped.push_str(percent_encode_byte(byte));
        }
    }
    Some(escaped)
}
