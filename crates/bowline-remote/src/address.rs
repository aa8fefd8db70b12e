//! Addresses to listen on, and the names of loopback.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Takes `PORT`, `:PORT`, `localhost:PORT` and `IP:PORT`. With no host it is loopback, never every interface.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or_else(|| text.strip_prefix(':')).unwrap_or(text);
    match port.parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| "write a port, or an IP address and a port, as in 127.0.0.1:8080"),
    }
}

/// `host` has no port. An IPv6 address may be in brackets.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_name_that_only_starts_like_loopback_is_not() {
        assert!(["localhost", "127.0.0.2", "[::1]"].into_iter().all(is_loopback));
        assert!(
            !["localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", ""].into_iter().any(is_loopback)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_port_alone_is_on_loopback(port: u16, prefix in "(localhost:|:)?") {
            prop_assert_eq!(listen_address(&format!("{prefix}{port}")), Ok((Ipv4Addr::LOCALHOST, port).into()));
        }

        #[test]
        fn an_address_reads_as_it_prints(host: IpAddr, port: u16) {
            let address = SocketAddr::new(host, port);
            prop_assert_eq!(listen_address(&address.to_string()), Ok(address));
        }

        #[test]
        fn only_an_address_that_is_written_leaves_loopback(text in "[0-9a-f:.\\[\\]]{0,12}|\\PC*") {
            if let Ok(address) = listen_address(&text) {
                prop_assert!(address.ip().is_loopback() || text.parse() == Ok(address));
            }
        }
    }
}
