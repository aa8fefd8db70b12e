//! Finding the files that hooks and post-renderers read.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, Limit, Location};
use bowline_seal::{ArchiveError, File, Inputs};
use bowline_stack::{Hook, HookAction, Hooks, Node, paths};

use super::gather::Nowhere;
use crate::engine::Stack;

/// A program that a run may start.
pub(super) struct Call<'a> {
    words: &'a [String],
    /// Its `files`.
    listed: &'a [PathBuf],
    pub folder: &'a Path,
    location: Location,
}

/// The calls of the run's own hooks, and then those of the nodes.
pub(super) fn calls<'a>(
    command: Command,
    root: &'a Path,
    run_once: &'a Hooks,
    nodes: impl Iterator<Item = &'a Node>,
) -> Vec<Call<'a>> {
    let of_hooks = |hooks: &'a Hooks, home: &'a Path| {
        let lists = match command {
            Command::Delete => [&hooks.pre_delete, &hooks.post_delete],
            _ => [&hooks.pre_apply, &hooks.post_apply],
        };
        lists.into_iter().flatten().filter_map(move |hook: &'a Arc<Hook>| {
            let (words, folder) = match &hook.action {
                HookAction::Kubectl { args } => (args, home),
                HookAction::Script { command, work_dir, .. } => {
                    (command, work_dir.as_deref().unwrap_or(home))
                }
                HookAction::Http { .. } => return None,
            };
            Some(Call { words, listed: &hook.files, folder, location: hook.place.location() })
        })
    };
    let mut calls: Vec<Call> = of_hooks(run_once, root).collect();
    for node in nodes {
        calls.extend(of_hooks(&node.hooks, &node.dir));
        calls.extend(node.apply.post_renderer.iter().filter(|_| node.release().is_some()).map(|renderer| {
            Call {
                words: &renderer.command,
                listed: &renderer.files,
                folder: &renderer.work_dir,
                location: node.place.location(),
            }
        }));
    }
    calls
}

/// The hooks and nodes are those of the stack as read from nowhere.
pub(super) fn gather<'a>(
    stack: &Stack,
    nowhere: &'a Nowhere,
    run_once: &'a Hooks,
    nodes: impl Iterator<Item = &'a Node>,
    inputs: &mut Inputs,
) -> Result<(), Diagnostic> {
    let root = &stack.declared().stack().root;
    let mut packer =
        Packer { stack, root, nowhere, inputs, seen: BTreeSet::new(), warned: BTreeSet::new(), bytes: 0 };
    for call in calls(stack.command, nowhere.root(), run_once, nodes) {
        packer.call(&call).map_err(|error| error.or_location(&call.location))?;
    }
    Ok(())
}

struct Packer<'a> {
    stack: &'a Stack,
    root: &'a Path,
    nowhere: &'a Nowhere,
    inputs: &'a mut Inputs,
    seen: BTreeSet<PathBuf>,
    warned: BTreeSet<String>,
    bytes: usize,
}

/// How sure it is that a word of a command is a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mention {
    /// Under `files`.
    Listed,
    /// The stack's loader takes it for one.
    Certain,
    /// It is spelt like one, or follows a flag that takes one.
    Likely,
    /// It counts if a file has that name, but not a folder: `kubectl get secrets` does not read `secrets/`.
    Possible,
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

impl Packer<'_> {
    fn call(&mut self, call: &Call) -> Result<(), Diagnostic> {
        if let Some(way) = self.nowhere.way_to(call.folder) {
            self.inputs.reach(&way);
        }
        for path in call.listed {
            self.path(path, Mention::Listed, call)?;
        }
        let mut previous = "";
        for word in call.words {
            let is_resolved = self.nowhere.way_to(word.as_ref()).is_some();
            let found =
                if is_resolved { vec![(word.as_str(), Mention::Certain)] } else { mentions(previous, word) };
            for (word, mention) in found {
                self.path(&paths::join(call.folder, word.as_ref()), mention, call)?;
            }
            previous = word;
        }
        Ok(())
    }

    fn path(&mut self, path: &Path, mention: Mention, call: &Call) -> Result<(), Diagnostic> {
        let Some(way) = self.nowhere.way_to(path) else {
            if mention == Mention::Listed || path.starts_with(self.root) {
                let message = format!("{} is not sealed, since its path is absolute", path.display());
                self.warn(call, message, "write it relative to the stack file");
            }
            return Ok(());
        };
        self.inputs.reach(&way);
        let real = paths::join(self.root, way.as_ref());
        match mention {
            Mention::Listed => return self.pack(path, &real, &mut Vec::new()),
            Mention::Possible if !real.is_file() => {}
            Mention::Likely if !real.exists() => {}
            Mention::Certain if !real.exists() => {
                let message = format!("`{way}` is not sealed, since it does not exist");
                self.warn(call, message, "the hook fails unless an earlier one writes it");
            }
            // The whole stack may hold a provider's secrets, so it is taken only when `files` asks for it.
            _ if self.root.starts_with(&real) => {
                if call.listed.is_empty() {
                    let message = format!("the folder `{way}` is not sealed, since it holds the whole stack");
                    self.warn(call, message, "list what the program reads under `files`");
                }
            }
            _ => return self.pack(path, &real, &mut Vec::new()),
        }
        Ok(())
    }

    /// Once, however many nodes inherit the hook.
    fn warn(&mut self, call: &Call, message: String, hint: &str) {
        if self.warned.insert(message.clone()) {
            let warning = Diagnostic::new(message).with_location(call.location.clone()).with_hint(hint);
            self.stack.context().events.warn(None, warning);
        }
    }

    /// Follows links. Hidden names inside a folder hold state, keys and version control, and are left out.
    fn pack(&mut self, path: &Path, real: &Path, ancestors: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
        let unreadable = |error| ArchiveError::Read(real.to_owned(), error);
        let Some(way) = self.nowhere.way_to(path).filter(|_| self.seen.insert(path.to_owned())) else {
            return Ok(());
        };
        let about = real.metadata().map_err(unreadable)?;
        let size = usize::try_from(about.len()).unwrap_or(usize::MAX);
        self.bytes = self.bytes.saturating_add(size.max(512));
        self.stack.context().limits.check(Limit::BundleBytes, self.bytes)?;
        if about.is_file() {
            let is_executable = about.permissions().mode() & 0o100 != 0;
            let bytes = fs::read(real).map_err(unreadable)?;
            return self.inputs.add_hook_file(&way, File { bytes, is_executable });
        }
        let folder = real.canonicalize().map_err(unreadable)?;
        if !about.is_dir() || ancestors.contains(&folder) {
            return Err(Diagnostic::new(format!("`{way}` cannot be sealed"))
                .with_cause("it is no regular file, or is a link to a folder that contains it"));
        }
        ancestors.push(folder);
        for entry in fs::read_dir(real).map_err(unreadable)? {
            let name = entry.map_err(unreadable)?.file_name();
            if !name.as_encoded_bytes().starts_with(b".") {
                self.pack(&path.join(&name), &real.join(&name), ancestors)?;
            }
        }
        ancestors.pop();
        Ok(())
    }
}
