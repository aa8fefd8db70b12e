//! The command line as torque's users write it: flags before the command, and `=BOOL` on any switch.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// Gives the words as clap wants them, and the long names of the switches that were turned off.
pub fn normalise(root: &Command, mut words: Vec<OsString>) -> (Vec<OsString>, Vec<String>) {
    let (mut command, mut start) = (root, words.len().min(1));
    while let Some((child, position)) = find_command(root, command, &words[start..]) {
        words[start..=start + position].rotate_right(1);
        (command, start) = (child, start + 1);
    }
    if let Some(plan) = root.find_subcommand("plan")
        && start == 1
        && Flags(root, root).leading(&words[1..]) < words.len() - 1
        && Flags(root, plan).leading(&words[1..]) == words.len() - 1
    {
        words.insert(1, "plan".into());
        (command, start) = (plan, 2);
    }
    let rest = words.split_off(start);
    let (rest, switched_off) = Flags(root, command).spell_out(rest);
    words.extend(rest);
    (words, switched_off)
}

/// The first subcommand of `parent` that only its own flags lead up to, and its place.
fn find_command<'c>(root: &Command, parent: &'c Command, words: &[OsString]) -> Option<(&'c Command, usize)> {
    // Helmfile's flags are its own.
    let children = parent.get_subcommands().filter(|child| child.get_name() != "helmfile");
    let placed = children.filter_map(|child| {
        let lengths = child.get_subcommands().chain([child]).map(|leaf| Flags(root, leaf).leading(words));
        let position = lengths
            .filter(|&position| words.get(position).is_some_and(|word| word == child.get_name()))
            .min()?;
        Some((child, position))
    });
    placed.min_by_key(|(_, position)| *position)
}

/// Those of the root, which are global, and those of one command.
struct Flags<'c>(&'c Command, &'c Command);

impl Flags<'_> {
    fn all(&self) -> impl Iterator<Item = &Arg> {
        self.1.get_arguments().chain(self.0.get_arguments())
    }

    fn long(&self, name: &str) -> Option<&Arg> {
        self.all().find(|arg| {
            arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name))
        })
    }

    /// How many words the flag takes up with its value. `None` if the word is no known flag.
    fn width(&self, word: &OsString) -> Option<usize> {
        let takes_next = |arg: &Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
        let word = word.to_string_lossy();
        if let Some(long) = word.strip_prefix("--") {
            return match long.split_once('=') {
                Some((name, _)) => self.long(name).map(|_| 1),
                None => self.long(long).map(|arg| 1 + usize::from(takes_next(arg))),
            };
        }
        let mut letters = word.strip_prefix('-').filter(|letters| !letters.is_empty())?.chars();
        while let Some(letter) = letters.next() {
            if takes_next(self.all().find(|arg| arg.get_short() == Some(letter))?) {
                return Some(if letters.as_str().is_empty() { 2 } else { 1 });
            }
        }
        Some(1)
    }

    /// How many of the first words are flags and their values.
    fn leading(&self, words: &[OsString]) -> usize {
        let mut count = 0;
        while let Some(width) = words.get(count).and_then(|word| self.width(word)) {
            count += width;
        }
        count
    }

    /// `--switch=true` becomes `--switch`, and `--switch=false` nothing. The last use of each counts.
    fn spell_out(&self, words: Vec<OsString>) -> (Vec<OsString>, Vec<String>) {
        let (mut kept, mut switched_off) = (Vec::<OsString>::new(), Vec::new());
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            if let Some((name, is_on)) = self.switch(&word) {
                let flag = OsString::from(format!("--{name}"));
                kept.retain(|earlier| *earlier != flag);
                switched_off.retain(|off| off != name);
                if is_on {
                    kept.push(flag)
                } else {
                    switched_off.push(name.to_owned())
                }
                continue;
            }
            let values = if word == "--" { usize::MAX } else { self.width(&word).unwrap_or(1) - 1 };
            kept.push(word);
            kept.extend(words.by_ref().take(values));
        }
        (kept, switched_off)
    }

    fn switch(&self, word: &OsString) -> Option<(&str, bool)> {
        let word = word.to_str()?.strip_prefix("--")?;
        let (name, value) = word.split_once('=').unwrap_or((word, "true"));
        let arg = self.long(name).filter(|arg| matches!(arg.get_action(), ArgAction::SetTrue))?;
        Some((arg.get_long()?, truth(value)?))
    }
}

/// What a flag or a variable that is true or false may say.
pub fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "true" | "t" | "yes" | "y" | "on" => Some(true),
        "0" | "false" | "f" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::args::definition;

    fn normal(root: &Command, line: &str) -> String {
        let words = ["bowline"].into_iter().chain(line.split_whitespace()).map(OsString::from).collect();
        normalise(root, words).0[1..].join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn the_command_comes_first_and_a_switch_has_no_value() {
        let root = definition();
        for (written, meant) in [
            ("--output json plan", "plan --output json"),
            ("-o json", "plan -o json"),
            ("--profile apply -kconfig delete --yes=1", "delete --profile apply -kconfig --yes"),
            ("--profile prod sandbox --no-color=true down", "sandbox down --profile prod --no-color"),
            ("apply --prune --prune=false --dry-run=false", "apply --dry-run=false"),
            ("apply --lock-owner --yes=false", "apply --lock-owner --yes=false"),
            ("apply --yes=perhaps", "apply --yes=perhaps"),
            ("explain -- --why=false", "explain -- --why=false"),
            ("--no-color helmfile apply", "--no-color helmfile apply"),
            ("--version", "--version"),
            ("--profile", "--profile"),
            ("", ""),
        ] {
            assert_eq!(normal(&root, written), meant);
        }
    }

    #[test]
    fn no_line_loses_a_value() {
        let root = definition();
        let config =
            ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
        let word = "apply|runs|trim|sandbox|up|-|--|-k|-yo|--tag|--config|--prune|--prune=0|--yes=true|x|-é";
        proptest!(config, |(words in prop::collection::vec(word, 0..7))| {
            let once = normal(&root, &words.join(" "));
            prop_assert_eq!(once.matches('x').count(), words.iter().filter(|word| *word == "x").count() + words.iter().filter(|word| *word == "sandbox").count());
            prop_assert_eq!(once.matches("--tag").count(), words.iter().filter(|word| *word == "--tag").count());
        });
    }
}
