//! Which proxy a request takes, by the rules of Go's `net/http`, which kubectl, Helm and Vault all follow.

use std::fmt;

use bowline_core::{Diagnostic, ErrorCode, Secret};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Environment;
use crate::no_proxy::NoProxy;

const SOCKS_PORT: u16 = 1080;

/// A proxy, and the setting that names it. It prints without its login.
#[derive(Clone)]
pub struct Proxy {
    url: Url,
    setting: &'static str,
}

impl Proxy {
    /// Reads a URL, or `host:port` for an HTTP proxy. No error quotes the text, which may hold a password.
    pub fn parse(text: &str, setting: &'static str) -> Result<Self, Diagnostic> {
        let invalid = |cause: &dyn fmt::Display| {
            Diagnostic::coded(ErrorCode::InvalidSetting, format!("the proxy in {setting} is not a valid URL"))
                .with_cause(cause)
                .with_hint(
                    "write it as http://HOST:PORT, with any special character of a login percent-encoded",
                )
        };
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let scheme = match scheme.to_lowercase().as_str() {
            "http" => "http",
            "https" => "https",
            // Go has a SOCKS proxy look names up under either scheme.
            "socks5" | "socks5h" => "socks5h",
            _ => return Err(invalid(&"its scheme is none of http, https and socks5")),
        };
        let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| invalid(&error))?;
        // After a `/` or `#` in a password, the user's name would pass for the host.
        let has_stray_login = url[url::Position::BeforePath..].contains('@');
        if has_stray_login || url.host_str().is_none_or(str::is_empty) {
            return Err(invalid(&"it names no host"));
        }
        if url.port_or_known_default().is_none() {
            url.set_port(Some(SOCKS_PORT)).map_err(|()| invalid(&"it names no host"))?;
        }
        Ok(Self { url, setting })
    }

    /// The whole URL, with the login.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// `SCHEME://HOST:PORT`.
    pub fn address(&self) -> String {
        let host = self.url.host_str().unwrap_or_default();
        format!("{}://{host}:{}", self.url.scheme(), self.url.port_or_known_default().unwrap_or(SOCKS_PORT))
    }

    pub fn is_socks(&self) -> bool {
        self.url.scheme() == "socks5h"
    }

    /// The user and the password, decoded.
    pub fn login(&self) -> Option<(String, Secret)> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        if self.url.username().is_empty() && self.url.password().is_none() {
            return None;
        }
        Some((decoded(self.url.username()), Secret::new(decoded(self.url.password().unwrap_or_default()))))
    }

    /// For the error of a request that took this proxy.
    pub fn note(&self) -> String {
        format!("the request went through {self}")
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {}, which {} names", self.address(), self.setting)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The proxies that the environment sets. One that is not valid is an error only for a request that would take it.
#[derive(Clone, Debug)]
pub struct Proxies {
    https: Option<Result<Proxy, Diagnostic>>,
    http: Option<Result<Proxy, Diagnostic>>,
    exempt: NoProxy,
}

impl Proxies {
    pub fn new(environment: &Environment) -> Self {
        let first = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| Some((environment.text(name)?, name)))
        };
        let proxy = |names| first(names).map(|(text, name)| Proxy::parse(text, name));
        Self {
            https: proxy(["HTTPS_PROXY", "https_proxy"]),
            http: proxy(["HTTP_PROXY", "http_proxy"]),
            exempt: first(["NO_PROXY", "no_proxy"]).map(|(list, _)| NoProxy::parse(list)).unwrap_or_default(),
        }
    }

    /// The proxy for a request, or `None` for one that goes directly.
    pub fn for_url(&self, url: &Url) -> Result<Option<Proxy>, Diagnostic> {
        let proxy = match url.scheme() {
            _ if self.exempt.covers(url) => &None,
            "https" => &self.https,
            "http" => &self.http,
            _ => &None,
        };
        proxy.clone().transpose()
    }

    /// The variables that make a program built on curl, such as git, choose as [`Proxies::for_url`] does.
    pub fn curl_variables(&self, url: &Url) -> Vec<(&'static str, String)> {
        let exempt = self.exempt.for_curl(url);
        let mut variables = vec![("NO_PROXY", exempt.clone()), ("no_proxy", exempt)];
        variables.extend(["ALL_PROXY", "all_proxy"].map(|name| (name, String::new())));
        for (names, proxy) in
            [(["HTTPS_PROXY", "https_proxy"], &self.https), (["HTTP_PROXY", "http_proxy"], &self.http)]
        {
            let Some(Ok(proxy)) = proxy else { continue };
            // With no port, curl would take 1080 for any proxy.
            let login = &proxy.url[url::Position::BeforeUsername..url::Position::BeforeHost];
            let address = proxy.address().replacen("://", &format!("://{login}"), 1);
            variables.extend(names.map(|name| (name, address.clone())));
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn chosen(variables: &[(&str, &str)], url: &str) -> Result<Option<String>, Diagnostic> {
        let proxies = Proxies::new(&variables.iter().copied().collect());
        Ok(proxies.for_url(&url.parse().unwrap())?.map(|proxy| proxy.address()))
    }

    #[test]
    fn the_scheme_chooses_and_capitals_come_first() {
        let variables = [
            ("HTTPS_PROXY", "a:1"),
            ("https_proxy", "b:1"),
            ("HTTP_PROXY", ""),
            ("http_proxy", "socks5://c"),
        ];
        assert_eq!(chosen(&variables, "https://x.test").unwrap().unwrap(), "http://a:1");
        assert_eq!(chosen(&variables, "http://x.test").unwrap().unwrap(), "socks5h://c:1080");
        assert_eq!(chosen(&[("HTTP_PROXY", "a:1"), ("ALL_PROXY", "a:1")], "https://x.test"), Ok(None));
    }

    #[test]
    fn a_broken_proxy_stops_only_the_requests_that_would_take_it() {
        for broken in ["ftp://a", "http://", "http://me:12/34@a:1", "a:port"] {
            let variables = [("HTTPS_PROXY", broken)];
            assert!(chosen(&variables, "https://x.test").unwrap_err().message.contains("HTTPS_PROXY"));
            assert_eq!(chosen(&variables, "https://localhost"), Ok(None));
        }
    }

    #[test]
    fn curl_gets_the_port_and_the_login() {
        let proxies = Proxies::new(&Environment::default().with("HTTP_PROXY", "me:p%40ss@a"));
        let variables = proxies.curl_variables(&"http://x.test".parse().unwrap());
        assert!(variables.contains(&("http_proxy", "http://me:p%40ss@a:80".to_owned())), "{variables:?}");
        assert!(variables.contains(&("all_proxy", String::new())), "{variables:?}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_password_is_never_shown(scheme in "(http://|socks5://|x://)?", noise in r"[0-9a:/@#?%\[é ]{0,6}") {
            let shown = match Proxy::parse(&format!("{scheme}me:hush{noise}@proxy.test:1"), "HTTPS_PROXY") {
                Ok(proxy) => proxy.note(),
                Err(error) => format!("{error:?}"),
            };
            prop_assert!(!shown.contains("hush"), "{}", shown);
        }
    }
}
