//! URLs as Go's `net/url` reads and writes them, which is not as browsers do, and host names.

use std::net::Ipv6Addr;

use percent_encoding::{percent_decode, percent_encode_byte};

use super::Param::{Map as Dict, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::{Map, Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Text], parse),
    Function::new("urlJoin", &[Dict], join),
    // As in Helm without `--enable-dns`: a chart could send values out in the names that it asks for.
    Function::new("getHostByName", &[Text], |_, _| Ok("".into())),
];

/// The punctuation that each part of a URL holds without escaping, besides `-._~`.
const USER_MARKS: &[u8] = b"$&+,;=";
const HOST_MARKS: &[u8] = b"$&+,;=!'()*:[]<>\"";
const PATH_MARKS: &[u8] = b"$&+,;=/:@";
const FRAGMENT_MARKS: &[u8] = b"$&+,;=/:@?!()*";

#[derive(Debug, thiserror::Error)]
enum UrlError {
    #[error("invalid control character")]
    Control,
    #[error("first path segment cannot contain a colon")]
    Colon,
    #[error("invalid user name or password")]
    User,
    #[error("invalid host")]
    Host,
    #[error("invalid port")]
    Port,
    #[error("invalid escape")]
    Escape,
}

/// The host, path and fragment are decoded; the other parts are as they stand in a URL.
#[derive(Debug, Default, PartialEq)]
struct Url {
    scheme: Str,
    opaque: Str,
    user: Option<Str>,
    host: Str,
    path: Str,
    query: Str,
    fragment: Str,
}

// The messages leave the URL out, since it may hold a password.
fn parse(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let url =
        Url::parse(args.str(0)).map_err(|error| CallError::new(format!("unable to parse url: {error}")))?;
    let parts = [
        ("hostname", host_name(&url.host).into()),
        ("scheme", url.scheme),
        ("opaque", url.opaque),
        ("userinfo", url.user.unwrap_or_default()),
        ("host", url.host),
        ("path", url.path),
        ("query", url.query),
        ("fragment", url.fragment),
    ];
    Ok(Map::from_iter(parts).into())
}

fn join(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let part = |key| match args.map(0).get(key) {
        None => Ok(Str::EMPTY),
        Some(Value::String(text)) => Ok(text),
        Some(other) => {
            Err(CallError::new(format!("the key {key} must be a string, not {}", other.kind_name())))
        }
    };
    // Sprig reads the user as part of a made-up URL, so one with a `/`, `?` or `#` is dropped.
    let user = Some(part("userinfo")?)
        .filter(|user| !user.is_empty())
        .map(|user| Url::parse(&[b"a://", &*user, b"@b"].concat()));
    let user =
        user.transpose().map_err(|error| CallError::new(format!("unable to parse userinfo: {error}")))?;
    let url = Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        user: user.and_then(|url| url.user),
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    };
    Ok(url.to_bytes().into())
}

/// What comes before the first `mark`, and the rest, which starts with it.
fn split_before(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    text.split_at(memchr::memchr(mark, text).unwrap_or(text.len()))
}

fn split_around(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    let (before, rest) = split_before(text, mark);
    (before, rest.get(1..).unwrap_or_default())
}

impl Url {
    fn parse(text: &[u8]) -> Result<Self, UrlError> {
        let (text, fragment) = split_around(text, b'#');
        if text.iter().any(u8::is_ascii_control) {
            return Err(UrlError::Control);
        }
        let (text, query) = split_around(text, b'?');
        let (scheme, rest) = split_scheme(text).unwrap_or((b"", text));
        let (query, fragment) = (query.into(), decode(fragment)?.into());
        let mut url = Self { scheme: scheme.to_ascii_lowercase().into(), query, fragment, ..Self::default() };
        match rest {
            [b'/', b'/', b'/', ..] if scheme.is_empty() => url.path = decode(rest)?.into(),
            [b'/', b'/', rest @ ..] => {
                let (authority, path) = split_before(rest, b'/');
                let at = memchr::memrchr(b'@', authority);
                url.host = read_host(&authority[at.map_or(0, |at| at + 1)..], &url.scheme)?.into();
                url.user = at.map(|at| normalise_user(&authority[..at])).transpose()?;
                url.path = decode(path)?.into();
            }
            _ if !scheme.is_empty() && !rest.starts_with(b"/") => url.opaque = rest.into(),
            _ if looks_like_scheme(rest) => return Err(UrlError::Colon),
            _ => url.path = decode(rest)?.into(),
        }
        Ok(url)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut text = Vec::new();
        if !self.scheme.is_empty() {
            text.extend(self.scheme.iter().chain(b":"));
        }
        if self.opaque.is_empty() {
            self.write_location(&mut text);
        }
        text.extend_from_slice(&self.opaque);
        if !self.query.is_empty() {
            text.extend(b"?".iter().chain(&*self.query));
        }
        if !self.fragment.is_empty() {
            text.extend(b"#".iter().chain(&encode(&self.fragment, FRAGMENT_MARKS)));
        }
        text
    }

    fn write_location(&self, text: &mut Vec<u8>) {
        let (has_host, has_path) = (!self.host.is_empty(), !self.path.is_empty());
        if has_host || self.user.is_some() || has_path && !self.scheme.is_empty() {
            text.extend(b"//");
        }
        text.extend(self.user.iter().flat_map(|user| user.iter().chain(b"@")));
        text.extend(encode(&self.host, HOST_MARKS));
        if has_host && has_path && !self.path.starts_with(b"/") {
            text.push(b'/');
        } else if text.is_empty() && looks_like_scheme(&self.path) {
            text.extend(b"./");
        }
        text.extend(if self.path == "*" { self.path.to_vec() } else { encode(&self.path, PATH_MARKS) });
    }
}

fn split_scheme(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (scheme, rest) = split_before(text, b':');
    let is_scheme = scheme.first()?.is_ascii_alphabetic()
        && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
    is_scheme.then_some((scheme, rest.get(1..)?))
}

fn looks_like_scheme(path: &[u8]) -> bool {
    split_before(path, b'/').0.contains(&b':')
}

fn normalise_user(text: &[u8]) -> Result<Str, UrlError> {
    if !text.iter().all(|&byte| is_plain(byte, USER_MARKS) || b"!'()*:@%".contains(&byte)) {
        return Err(UrlError::User);
    }
    let parts = text.splitn(2, |&byte| byte == b':').map(|part| Ok(encode(&decode(part)?, USER_MARKS)));
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(&b':').into())
}

fn is_port(text: &[u8]) -> bool {
    text.split_first().is_none_or(|(colon, digits)| *colon == b':' && digits.iter().all(u8::is_ascii_digit))
}

fn read_host(text: &[u8], scheme: &[u8]) -> Result<Vec<u8>, UrlError> {
    let port_start = match memchr::memrchr(b'[', text) {
        Some(0) => {
            Some(memchr::memrchr(b']', text).filter(|&end| is_ipv6(&text[1..end])).ok_or(UrlError::Host)? + 1)
        }
        Some(_) => return Err(UrlError::Host),
        None if escapes_ascii(text) => return Err(UrlError::Escape),
        None if matches!(scheme, b"http" | b"https") => memchr::memchr(b':', text),
        // Databases list several hosts, each with a port.
        None => memchr::memrchr(b':', text),
    };
    if !is_port(&text[port_start.unwrap_or(text.len())..]) {
        return Err(UrlError::Port);
    }
    let is_allowed = |&byte: &u8| !byte.is_ascii() || byte == b'%' || is_plain(byte, HOST_MARKS);
    if text.iter().all(is_allowed) { decode(text) } else { Err(UrlError::Host) }
}

/// An address, perhaps with a zone after an escaped `%`.
fn is_ipv6(text: &[u8]) -> bool {
    let (address, zone) = split_before(text, b'%');
    let is_zone = zone.is_empty() || zone.strip_prefix(b"%25").is_some_and(|name| !name.is_empty());
    is_zone && str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

/// Whether an ASCII character other than `%` is escaped, which a host name may not do.
fn escapes_ascii(host: &[u8]) -> bool {
    host.windows(3).any(|window| matches!(window, [b'%', b'0'..=b'7', _]) && window != b"%25")
}

/// The host without its port and brackets.
fn host_name(host: &[u8]) -> &[u8] {
    let port_start = memchr::memrchr(b':', host).filter(|&colon| is_port(&host[colon..]));
    match &host[..port_start.unwrap_or(host.len())] {
        [b'[', name @ .., b']'] | name => name,
    }
}

fn is_plain(byte: u8, marks: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || marks.contains(&byte)
}

fn encode(text: &[u8], marks: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| (!is_plain(*byte, marks)).then(|| percent_encode_byte(*byte).as_bytes());
    text.iter().flat_map(|byte| escape(byte).unwrap_or(std::slice::from_ref(byte))).copied().collect()
}

fn decode(text: &[u8]) -> Result<Vec<u8>, UrlError> {
    let is_escape =
        |at: usize| text.get(at + 1..at + 3).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    if memchr::memchr_iter(b'%', text).all(is_escape) {
        Ok(percent_decode(text).collect())
    } else {
        Err(UrlError::Escape)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_read_is_written_to_the_same_url(text in r"(https://|db://|db:)([a1é/:@?#%\[\] ]|%2F|%25|\[::1\]){0,8}") {
            if let Ok(url) = Url::parse(text.as_bytes()) {
                prop_assert_eq!(Url::parse(&url.to_bytes()).unwrap(), url);
            }
        }
    }
}
