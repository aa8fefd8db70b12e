//! What `-h` shows of the commands that have more flags than fit on a screen.

use clap::Command;

const LONG_COMMANDS: [&str; 5] = ["apply", "delete", "diff", "rollback", "rerun-failed"];
const COMMON_FLAGS: &str =
    "allow-destroy prune dry-run output detailed-exitcode context sandbox tag release yes";
const RARE_GLOBAL_FLAGS: [&str; 4] = ["var-file", "stack-name", "no-color", "log-level"];

pub(super) fn shorten(root: Command) -> Command {
    let root = root.mut_args(|arg| {
        let is_rare = arg.get_long().is_some_and(|flag| RARE_GLOBAL_FLAGS.contains(&flag));
        arg.hide_short_help(is_rare)
    });
    root.mut_subcommands(|command| {
        if !LONG_COMMANDS.contains(&command.get_name()) {
            return command;
        }
        let examples = command.get_after_help().cloned().unwrap_or_default();
        let rest = format!("`bowline {} --help` has every flag, and examples.", command.get_name());
        command.after_help(rest).after_long_help(examples).mut_args(|arg| {
            let is_rare = arg.get_long().is_some_and(|flag| !COMMON_FLAGS.split(' ').any(|it| it == flag));
            arg.hide_short_help(is_rare)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::built_definition;

    #[test]
    fn the_short_help_fits_on_a_screen_and_the_long_one_has_the_rest() {
        for name in LONG_COMMANDS {
            let mut command = built_definition().find_subcommand(name).unwrap().clone().term_width(80);
            let (short, long) = (command.render_help().to_string(), command.render_long_help().to_string());
            assert!(short.lines().count() <= 40, "{short}");
            for word in ["--kubeconfig", "--var-file", "Examples:"] {
                assert!(long.contains(word) && !short.contains(word), "{name} {word}");
            }
        }
    }
}
