//! `NO_PROXY`, as Go's `net/http` reads it.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

/// The hosts that are reached without a proxy. Any text is valid: an entry that makes no sense matches nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct NoProxy(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    All,
    Address(IpAddr),
    Network(IpNet),
    /// `example.com`: that name, and those below it.
    Domain(String),
    /// `.example.com` or `*.example.com`: only the names below it.
    Subdomains(String),
}

impl NoProxy {
    pub(crate) fn parse(list: &str) -> Self {
        Self(list.to_lowercase().split(',').filter_map(|entry| Entry::parse(entry.trim())).collect())
    }

    /// Whether the URL's server is listed, or is on loopback.
    pub(crate) fn covers(&self, url: &Url) -> bool {
        let Some(server) = Server::of(url) else { return true };
        let port = url.port_or_known_default();
        let matches =
            |entry: &Entry| entry.hosts.contain(server) && entry.port.is_none_or(|own| Some(own) == port);
        server.is_loopback() || self.0.iter().any(matches)
    }

    /// The list for a program that uses curl, which knows no ports and takes `.example.com` to include
    /// `example.com`. It is exact for `url`, and as near as can be for where a redirect may lead.
    pub(crate) fn for_curl(&self, url: &Url) -> String {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut list = ["localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
        if self.covers(url) {
            list.push(host.to_owned());
        }
        for entry in self.0.iter().filter(|entry| entry.port.is_none()) {
            match &entry.hosts {
                Hosts::All => return "*".to_owned(),
                Hosts::Address(address) => list.push(address.to_string()),
                Hosts::Network(network) => list.push(network.to_string()),
                Hosts::Subdomains(name) if name == host => {}
                Hosts::Domain(name) | Hosts::Subdomains(name) => list.push(name.clone()),
            }
        }
        list.join(",")
    }
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self { hosts: Hosts::All, port: None });
        }
        if let Ok(network) = text.parse() {
            return Some(Self { hosts: Hosts::Network(network), port: None });
        }
        let (host, port) = split_port(text);
        let port = if port.is_empty() { None } else { Some(port.parse().ok()?) };
        let hosts = if let Ok(address) = host.parse::<IpAddr>() {
            Hosts::Address(address.to_canonical())
        } else if let Some(name) = host.strip_prefix("*.").or_else(|| host.strip_prefix('.')) {
            Hosts::Subdomains(ascii_name(name)?)
        } else {
            Hosts::Domain(ascii_name(host)?)
        };
        Some(Self { hosts, port })
    }
}

/// The host and the port, which is empty if there is none. An IPv6 address has brackets only before a port.
fn split_port(text: &str) -> (&str, &str) {
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    let plain = || text.split_once(':').filter(|(_, port)| !port.contains(':'));
    bracketed.or_else(plain).unwrap_or((text, ""))
}

/// A name as a URL holds it, with Punycode for other letters.
fn ascii_name(name: &str) -> Option<String> {
    match Host::parse(name) {
        Ok(Host::Domain(name)) => Some(name),
        _ => None,
    }
}

impl Hosts {
    fn contain(&self, server: Server<'_>) -> bool {
        let is_below =
            |name: &str, domain: &str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        match (self, server) {
            (Self::All, _) => true,
            (Self::Address(own), Server::Address(address)) => *own == address,
            (Self::Network(network), Server::Address(address)) => network.contains(&address),
            (Self::Domain(domain), Server::Name(name)) => name == domain || is_below(name, domain),
            (Self::Subdomains(domain), Server::Name(name)) => is_below(name, domain),
            _ => false,
        }
    }
}

/// The host of a URL. A name is never looked up, so it matches no address.
#[derive(Clone, Copy)]
enum Server<'a> {
    Name(&'a str),
    Address(IpAddr),
}

impl<'a> Server<'a> {
    fn of(url: &'a Url) -> Option<Self> {
        Some(match url.host()? {
            Host::Domain(name) => Self::Name(name),
            Host::Ipv4(address) => Self::Address(address.into()),
            Host::Ipv6(address) => Self::Address(address.to_canonical()),
        })
    }

    fn is_loopback(self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn covers(list: &str, host: &str) -> bool {
        NoProxy::parse(list).covers(&format!("https://{host}").parse().unwrap())
    }

    #[test]
    fn entries_match_as_in_go() {
        for (list, covered, others) in [
            ("", "localhost 127.8.0.1 [::1] [::ffff:127.0.0.1]", "a.test a.localhost 0.0.0.0"),
            ("a.test", "a.test b.a.test A.TEST:8443", "ba.test a.test.org test"),
            (".a.test", "b.a.test c.b.a.test", "a.test"),
            ("*.a.test", "b.a.test", "a.test"),
            (
                "*a.test,b.*,https://c.test,d.test/,e.test f.test",
                "localhost",
                "a.test ba.test b.test c.test d.test e.test",
            ),
            (" , A.Test ,,<local>,:443", "a.test", "b.test local"),
            ("a.test:443,b.test:6443,c.test:", "a.test b.test:6443 c.test:1", "a.test:6443 b.test"),
            ("b.test,*", "a.test 192.0.2.1", ""),
            (
                "192.0.2.1,198.51.100.9/24,203.0.113.1:1",
                "192.0.2.1:5 198.51.100.200 203.0.113.1:1",
                "192.0.2.10 203.0.113.1",
            ),
            ("2.1,.2.1,192.0.2.*,192.0.2.0/33", "localhost", "192.0.2.1"),
            (
                "2001:db8::1,[2001:db8::2]:1,2001:db8:1::/48",
                "[2001:db8::1] [2001:db8::2]:1 [2001:db8:1::5]",
                "[2001:db8::2]",
            ),
            ("bücher.test", "xn--bcher-kva.test bücher.test", "bucher.test"),
        ] {
            covered.split_whitespace().for_each(|host| assert!(covers(list, host), "{list}: {host}"));
            others.split_whitespace().for_each(|host| assert!(!covers(list, host), "{list}: {host}"));
        }
    }

    #[test]
    fn curl_is_told_the_same_in_its_own_terms() {
        let for_curl = |list, url: &str| NoProxy::parse(list).for_curl(&url.parse().unwrap());
        assert_eq!(
            for_curl("a.test:8443,*.b.test", "https://a.test:8443"),
            "localhost,127.0.0.1,::1,a.test,b.test"
        );
        assert_eq!(for_curl("a.test:8443,.a.test", "https://a.test"), "localhost,127.0.0.1,::1");
        assert_eq!(for_curl("a.test,*", "https://b.test"), "*");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_entry_spoils_another(noise in r"[0-9a-c.,:/*<é\[\] ]{0,24}", name in "[x-z]{1,3}") {
            let host = format!("{name}.test");
            let lists = [format!("{noise},{host}"), format!("{host},{noise}")];
            prop_assert!(lists.iter().all(|list| covers(list, &host)));
            prop_assert_eq!(covers(&noise, &host), noise.split(',').any(|entry| entry.trim() == "*"));
        }
    }
}
