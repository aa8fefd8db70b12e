//! Flags of `bowline agent`, and of the commands that can go through one.

use std::net::SocketAddr;
use std::path::PathBuf;

use bowline_remote::listen_address;
use clap::Args;

#[derive(Args)]
pub struct AgentArgs {
    /// In place of the configuration's `listen`; a port alone is on loopback
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Agent")]
pub struct RemoteArgs {
    /// Go through the agent at this address, which has the clusters' credentials and the journal
    #[arg(long, value_name = "URL")]
    pub remote_agent: Option<String>,
    /// The file that holds the token for it [default: BOWLINE_REMOTE_TOKEN has the token]
    #[arg(long, value_name = "FILE", requires = "remote_agent", hide_short_help = true)]
    pub remote_token_file: Option<PathBuf>,
    /// The token itself, which other users of the machine can then see
    #[arg(
        long,
        value_name = "TOKEN",
        requires = "remote_agent",
        conflicts_with = "remote_token_file",
        hide = true
    )]
    pub remote_token: Option<String>,
    /// The authority of the agent's certificate, trusted besides the system's
    #[arg(long, value_name = "FILE", requires = "remote_agent", hide_short_help = true)]
    pub remote_tls_ca: Option<PathBuf>,
    /// A client certificate to log in with
    #[arg(long, value_name = "FILE", requires = "remote_agent", hide_short_help = true)]
    pub remote_tls_client_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "remote_agent", hide_short_help = true)]
    pub remote_tls_client_key: Option<PathBuf>,
    /// The name to look for in the agent's certificate [default: its host]
    #[arg(long, value_name = "NAME", requires = "remote_agent", hide_short_help = true)]
    pub remote_tls_server_name: Option<String>,
    /// Use TLS for an address that has no scheme, even on loopback
    #[arg(long, requires = "remote_agent", hide = true)]
    pub remote_tls: bool,
    /// Take any certificate for the agent's
    #[arg(long, requires = "remote_agent", hide = true)]
    pub remote_tls_insecure_skip_verify: bool,
}

/// For the commands that send a bundle.
#[derive(Args, Default)]
#[command(next_help_heading = "Agent")]
pub struct SendArgs {
    #[command(flatten)]
    pub remote: RemoteArgs,
    /// Sign what is sent with this private key [default: that of `keygen`; --from-bundle is sent as it is]
    #[arg(long, value_name = "FILE", requires = "remote_agent", hide_short_help = true)]
    pub key: Option<PathBuf>,
}
