//! Flags for how a run is shown, served and kept.

use std::net::SocketAddr;
use std::path::PathBuf;

use bowline_remote::listen_address;
use clap::{Args, ValueEnum};

use super::Format;

#[derive(Args, Default)]
#[command(next_help_heading = "Output")]
pub struct ConsoleArgs {
    /// With `json`, one event a line on standard output
    #[arg(short, long, value_enum)]
    pub output: Option<Format>,
    #[command(flatten)]
    pub view: View,
}

/// What the console shows of a run.
#[derive(Args, Clone, Copy, Default, PartialEq, Eq)]
#[command(next_help_heading = "Output")]
pub struct View {
    /// On a terminal, show the latest objects and hook output under each running node
    #[arg(long)]
    pub console_details: bool,
    /// Show only these nodes while it runs; the summary has all [default: all]
    #[arg(long, value_enum, value_name = "NODES", hide_short_help = true)]
    pub console_filter: Option<NodeFilter>,
    /// On a terminal, show a panel of the latest hooks
    #[arg(long, hide_short_help = true)]
    console_hooks: bool,
    /// On a terminal, cut no name and no finished node's line short
    #[arg(long, hide_short_help = true)]
    pub console_wide: bool,
    /// As --console-details, with this many lines for each node
    #[arg(long, value_name = "N", hide = true)]
    console_details_tail: Option<usize>,
    /// As --console-hooks, with this many lines
    #[arg(long, value_name = "N", hide = true)]
    console_hooks_tail: Option<usize>,
    /// Also show when a node starts to render and to wait
    #[arg(long, hide = true)]
    pub console_noisy_phases: bool,
    /// Show each revision and object that is written
    #[arg(long, value_enum, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    helm_logs: Option<HelmLogs>,
    /// As --helm-logs, and stronger
    #[arg(long, value_enum, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    console_helm: Option<HelmLogs>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum NodeFilter {
    All,
    /// Not those that have succeeded
    Running,
    /// Those that have failed, are blocked or are in trouble
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum HelmLogs {
    #[value(aliases = ["false", "0"])]
    Off,
    /// In a log, and under each running node on a terminal
    #[value(aliases = ["true", "1"])]
    On,
    /// On a terminal too, as lines that stay
    All,
}

impl View {
    pub fn helm_logs(&self) -> HelmLogs {
        self.console_helm.or(self.helm_logs).unwrap_or(HelmLogs::Off)
    }

    /// For each running node.
    pub fn detail_lines(&self) -> usize {
        let is_on = self.console_details || self.helm_logs() == HelmLogs::On;
        self.console_details_tail.unwrap_or(if is_on { 4 } else { 0 })
    }

    pub fn hook_lines(&self) -> usize {
        self.console_hooks_tail.unwrap_or(if self.console_hooks { 8 } else { 0 })
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Watching")]
pub struct ListenArgs {
    /// Serve the run's audit page, kept current, and its events; a port alone is on loopback
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,
    /// As --listen, and print the address of the events over WebSocket
    #[arg(long, value_name = "ADDR", value_parser = listen_address, hide_short_help = true)]
    pub ws_listen: Option<SocketAddr>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Watching")]
pub struct WatchArgs {
    #[command(flatten)]
    pub listen: ListenArgs,
    /// Export the run at its end, whatever its outcome [default: bowline-capture-TIME.tgz]
    #[arg(long, value_name = "FILE", require_equals = true, hide_short_help = true)]
    pub capture: Option<Option<PathBuf>>,
    /// A tag for the manifest of that export
    #[arg(long, value_name = "KEY=VALUE", requires = "capture", value_parser = tag, hide = true)]
    pub capture_tag: Vec<(String, String)>,
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("write a key and a value, as in team=shop")
}
