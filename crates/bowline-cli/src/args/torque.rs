//! The flags that torque takes on every command. A pipeline often passes the same to all, so where one of its
//! commands has no use for a flag, it is taken with a warning.

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// Those that change no cluster. On any other, passing over a flag could do harm.
const COMMANDS: [&str; 11] =
    ["plan", "graph", "explain", "status", "runs", "audit", "export", "seal", "keygen", "sign", "verify"];

/// Each is also its own id, which sets it apart from a flag that is obeyed.
const WITH_VALUE: &str = "--kubeconfig --context --output --secret-provider --secret-config --cluster --tag \
    --from-path --release --git-range --remote-agent --remote-token --remote-tls-ca --remote-tls-client-cert \
    --remote-tls-client-key --remote-tls-server-name";
const SWITCHES: &str = "--include-deps --include-dependents --git-include-deps --git-include-dependents \
    --allow-missing-deps --infer-deps --infer-config-refs --remote-tls --remote-tls-insecure-skip-verify";

pub(super) fn add_unused(root: Command) -> Command {
    root.mut_subcommands(
        |command| if COMMANDS.contains(&command.get_name()) { complete(command) } else { command },
    )
}

fn complete(command: Command) -> Command {
    let hidden = |flag: &'static str| {
        let short = [("--kubeconfig", 'k'), ("--context", 'K')].into_iter().find(|(long, _)| *long == flag);
        let arg = Arg::new(flag).long(flag.trim_start_matches("--")).short(short.map(|(_, letter)| letter));
        arg.action(ArgAction::Append).hide(true).help("Changes nothing in this command")
    };
    let switches = SWITCHES.split_whitespace().map(|flag| hidden(flag).num_args(0..=1).require_equals(true));
    let is_lacking = |arg: &Arg| command.get_arguments().all(|own| own.get_long() != arg.get_long());
    let lacking: Vec<Arg> =
        WITH_VALUE.split_whitespace().map(hidden).chain(switches).filter(is_lacking).collect();
    command.args(lacking)
}

pub(super) fn is_unused(arg: &Arg) -> bool {
    arg.get_id().as_str().starts_with("--")
}

/// The flags that were given and change nothing.
pub fn unused(given: &ArgMatches) -> Vec<String> {
    let Some((_, given)) = given.subcommand() else { return Vec::new() };
    let ids = given.ids().map(|id| id.as_str()).filter(|id| id.starts_with("--"));
    ids.filter(|id| given.value_source(id) == Some(ValueSource::CommandLine)).map(str::to_owned).collect()
}
