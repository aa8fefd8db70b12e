//! Sources and secrets against real programs on loopback. A scripted server stands in only to log requests,
//! inject faults, and play what no installable program does.

mod faults;
mod git;
mod local;
mod lockfile;
mod logins;
mod manifests;
mod plugins;
mod references;
mod registry;
mod repository;
mod secrets;
mod server;
mod signatures;
mod sparse;
mod support;
mod tokens;
mod vault;
mod vault_logins;
