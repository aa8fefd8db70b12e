//! The IP and CIDR libraries of Kubernetes.

use std::net::IpAddr;

use super::{Table, run};
use crate::value::Value::{Bool, Cidr as Network, Int, Ip, String};
use crate::value::{Cidr, Fault, parse_ip};

pub const TABLE: Table = &[
    (&["ip(string) -> ip"], run!([String(text)] => ip(text).map(Ip))),
    (&["isIP(string) -> bool"], run!([String(text)] => Ok(Bool(ip(text).is_ok())))),
    (&["ip.isCanonical(string) -> bool"], run!([String(text)] => Ok(Bool(ip(text)?.to_string() == **text)))),
    (&["<ip>.family() -> int"], run!([Ip(address)] => Ok(Int(if address.is_ipv4() { 4 } else { 6 })))),
    (&["<ip>.isUnspecified() -> bool"], run!([Ip(address)] => Ok(Bool(address.is_unspecified())))),
    (&["<ip>.isLoopback() -> bool"], run!([Ip(address)] => Ok(Bool(address.is_loopback())))),
    (&["<ip>.isGlobalUnicast() -> bool"], run!([Ip(address)] => Ok(Bool(is_global_unicast(*address))))),
    (&["<ip>.isLinkLocalUnicast() -> bool"], run!([Ip(address)] => Ok(Bool(is_local_unicast(*address))))),
    (&["<ip>.isLinkLocalMulticast() -> bool"], run!([Ip(address)] => Ok(Bool(is_local_multicast(*address))))),
    (&["cidr(string) -> cidr"], run!([String(text)] => cidr(text).map(Network))),
    (&["isCIDR(string) -> bool"], run!([String(text)] => Ok(Bool(cidr(text).is_ok())))),
    (&["<cidr>.ip() -> ip"], run!([Network(network)] => Ok(Ip(network.address)))),
    (&["<cidr>.prefixLength() -> int"], run!([Network(network)] => Ok(Int(network.length.into())))),
    (&["<cidr>.masked() -> cidr"], run!([Network(network)] => Ok(Network(network.masked())))),
    (
        &["<cidr>.containsIP(ip) -> bool", "<cidr>.containsIP(string) -> bool"],
        run! {
            [Network(network), Ip(address)] => Ok(Bool(network.contains(*address))),
            [Network(network), String(text)] => Ok(Bool(network.contains(ip(text)?))),
        },
    ),
    (
        &["<cidr>.containsCIDR(cidr) -> bool", "<cidr>.containsCIDR(string) -> bool"],
        run! {
            [Network(outer), Network(inner)] => Ok(Bool(covers(*outer, *inner))),
            [Network(outer), String(text)] => Ok(Bool(covers(*outer, cidr(text)?))),
        },
    ),
];

fn ip(text: &str) -> Result<IpAddr, Fault> {
    parse_ip(text).ok_or(Fault::Invalid("the text is not an IP address"))
}

fn cidr(text: &str) -> Result<Cidr, Fault> {
    Cidr::parse(text).ok_or(Fault::Invalid("the text is not a network such as 10.0.0.0/8"))
}

fn covers(outer: Cidr, inner: Cidr) -> bool {
    outer.length <= inner.length && outer.contains(inner.address)
}

/// Private addresses count as global.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    !is_special && !is_local_unicast(address) && !matches!(address, IpAddr::V4(it) if it.is_broadcast())
}

fn is_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}
