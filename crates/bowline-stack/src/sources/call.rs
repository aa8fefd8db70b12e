//! The programs that a stack names, and the paths among their arguments.

use std::path::{Path, PathBuf};

use bowline_core::event::Command;

use crate::{Place, SourcePath, paths};

/// A program that a run may start.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub(super) words: &'a [String],
    /// Its `files`.
    pub listed: &'a [PathBuf],
    /// Where it runs.
    pub folder: &'a Path,
    pub place: &'a Place,
    /// The command whose hook it is. `None` for a program that runs whenever the node is rendered.
    pub(super) command: Option<Command>,
}

/// How sure it is that a word of a command is a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    /// Under `files`.
    Listed,
    /// The stack's loader takes it for one.
    Certain,
    /// It is spelt like one, or follows a flag that takes one.
    Likely,
    /// It counts if a file has that name, but not a folder: `kubectl get secrets` does not read `secrets/`.
    Possible,
}

impl Call<'_> {
    /// Whether a run of the command may start it. A rollback has the hooks of `apply`.
    pub fn is_for(&self, command: Command) -> bool {
        self.command.is_none_or(|own| (own == Command::Delete) == (command == Command::Delete))
    }

    /// Whether it is a hook, rather than a program whose output is applied.
    pub fn is_hook(&self) -> bool {
        self.command.is_some()
    }

    /// The absolute paths that it may read. `is_resolved` tells the words that the loader has made absolute.
    pub fn paths(&self, is_resolved: impl Fn(&str) -> bool) -> Vec<(PathBuf, Mention)> {
        let mut paths: Vec<_> = self.listed.iter().map(|path| (path.clone(), Mention::Listed)).collect();
        let mut previous = "";
        for word in self.words {
            let found = if is_resolved(word) {
                vec![(word.as_str(), Mention::Certain)]
            } else {
                mentions(previous, word)
            };
            paths.extend(
                found.iter().map(|(word, mention)| (paths::join(self.folder, word.as_ref()), *mention)),
            );
            previous = word;
        }
        paths
    }
}

impl SourcePath {
    /// The program that prints the source, if one does.
    pub fn call(&self) -> Option<Call<'_>> {
        let Self { command, base, place, reference: _, local: _ } = self;
        (!command.is_empty()).then_some(Call {
            words: command,
            listed: &[],
            folder: base,
            place,
            command: None,
        })
    }
}

/// The paths that an argument may name, as a whole, after `=`, or as words of a line for a shell.
fn mentions<'w>(flag: &'w str, argument: &'w str) -> Vec<(&'w str, Mention)> {
    let judge = |flag: &str, word: &'w str| {
        let takes_path = flag.starts_with('-')
            && ["-k", "-kustomize", "file", "filename"].iter().any(|end| flag.ends_with(end));
        let is_likely = takes_path || word.contains('/') || word.starts_with('.');
        (word, if is_likely { Mention::Likely } else { Mention::Possible })
    };
    let mut found = vec![judge(flag, argument)];
    if argument.contains(char::is_whitespace) {
        // What follows `>` is written, and a hidden file is most often one of credentials.
        let read = argument.split([';', '&', '|', '\n']).filter_map(|command| command.split('>').next());
        let words =
            read.flat_map(|command| command.split(|c: char| c.is_whitespace() || "\"'`<()=".contains(c)));
        let is_hidden = |word: &&str| word.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
        found.extend(words.filter(|word| !is_hidden(word)).map(|word| (word, Mention::Possible)));
    } else if let Some(((flag, _), (_, value))) = argument.split_once('=').zip(argument.rsplit_once('=')) {
        found.push(judge(flag, value));
    }
    found.retain(|(word, _)| !word.is_empty());
    found
}
