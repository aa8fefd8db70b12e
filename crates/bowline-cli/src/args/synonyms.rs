//! What Helm, Helmfile and torque call a command or a flag, for the error that such a word gets.

use clap::error::{ContextKind, ContextValue, ErrorKind};

#[rustfmt::skip]
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["sync", "install", "upgrade"], "`bowline apply` installs and upgrades"),
    (&["destroy", "uninstall"], "`bowline delete` uninstalls"),
    (&["lint"], "`bowline validate` checks the stack and its charts"),
    (&["deps", "dependency", "repos", "fetch", "pull"], "charts are fetched as they are needed, and `bowline lock` pins them"),
    (&["build", "show-dag"], "`bowline plan` lists the nodes and their order"),
    (&["write-values", "get"], "`bowline values NODE` prints a node's values"),
    (&["-e", "--environment"], "an environment is a profile: use --profile"),
    (&["--state-values-set", "--state-values-set-string"], "state values are variables: use --var"),
    (&["--state-values-file"], "state values are variables: use --var-file"),
    (&["-f", "--file"], "the stack is named with --config"),
    (&["-n", "--namespace"], "a namespace is selected with `-l namespace=NAME`"),
    (&["--kube-context"], "use --context"),
    (&["--include-needs", "--include-transitive-needs"], "use --include-deps"),
    (&["--skip-needs"], "needs that are not selected have to be deployed, unless --allow-missing-deps is given"),
    (&["--remote-agent"], "only apply, delete, diff, status, runs, audit and export go through an agent"),
    (&["--mirror-bus"], "--listen serves the events of a run"),
    (&["--wait", "--atomic", "--timeout", "--create-namespace"], "this is a key under `apply` in the stack's files"),
];

/// Puts our word in the place of clap's guess, which goes by spelling.
pub fn explain(mut error: clap::Error) -> clap::Error {
    let unknown = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    let Some(unknown) = unknown.map(ToString::to_string) else { return error };
    if let Some((_, advice)) = SYNONYMS.iter().find(|(words, _)| words.contains(&unknown.as_str())) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
    error
}
