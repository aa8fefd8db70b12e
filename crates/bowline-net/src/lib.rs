//! What the crates that talk to servers share: the choice of a proxy, whom to trust, one HTTP client builder, one
//! table of status codes, one retry loop, and maps through which callers share fetches.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod class;
mod client;
mod environment;
mod mask;
mod no_proxy;
mod once;
mod pem;
mod proxy;
mod retry;
mod shared_reads;
mod tls;
mod trust;

pub use class::{status_class, status_code, tls_fault, transport_class, transport_code, transport_hint};
pub use client::{Network, client_builder};
pub use environment::Environment;
pub use mask::Mask;
pub use once::OnceMap;
pub use proxy::{Proxies, Proxy};
pub use retry::{RetryPolicy, if_retryable};
pub use shared_reads::SharedReads;
pub use tls::{Identity, Tls, client_config, server_config};
pub use trust::Trust;

pub use self::pem::Pem;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
