//! Finding the files that hooks and post-renderers read.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode, Limit};
use bowline_seal::{ArchiveError, File, Inputs};
use bowline_stack::{Call, Mention, Node, StackInfo, paths};

use super::gather::VirtualRoot;
use crate::engine::Stack;

/// The calls that a run of the command may make: those of its own hooks, and then those of the nodes.
pub(super) fn calls<'a>(
    command: Command,
    stack: &'a StackInfo,
    nodes: impl Iterator<Item = &'a Node>,
) -> Vec<Call<'a>> {
    stack.calls().into_iter().chain(nodes.flat_map(Node::calls)).filter(|call| call.is_for(command)).collect()
}

/// `portable` and the nodes are those of the stack as read from the virtual root.
pub(super) fn gather<'a>(
    stack: &Stack,
    virtual_root: &'a VirtualRoot,
    portable: &'a StackInfo,
    nodes: impl Iterator<Item = &'a Node>,
    inputs: &mut Inputs,
) -> Result<(), Diagnostic> {
    let root = &stack.declared().stack().root;
    let mut packer = Packer {
        stack,
        root,
        virtual_root,
        inputs,
        seen: BTreeSet::new(),
        warned: BTreeSet::new(),
        bytes: 0,
    };
    for call in calls(stack.command, portable, nodes) {
        packer.call(&call).map_err(|error| error.or_location(&call.place.location()))?;
    }
    Ok(())
}

struct Packer<'a> {
    stack: &'a Stack,
    root: &'a Path,
    virtual_root: &'a VirtualRoot,
    inputs: &'a mut Inputs,
    seen: BTreeSet<PathBuf>,
    warned: BTreeSet<String>,
    bytes: usize,
}

impl Packer<'_> {
    fn call(&mut self, call: &Call) -> Result<(), Diagnostic> {
        if let Some(way) = self.virtual_root.way_to(call.folder) {
            self.inputs.reach(&way);
        }
        let virtual_root = self.virtual_root;
        for (path, mention) in call.paths(|word| virtual_root.way_to(word.as_ref()).is_some()) {
            self.path(&path, mention, call)?;
        }
        Ok(())
    }

    fn path(&mut self, path: &Path, mention: Mention, call: &Call) -> Result<(), Diagnostic> {
        let Some(way) = self.virtual_root.way_to(path) else {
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
            let warning = Diagnostic::coded(ErrorCode::NotSealed, message)
                .with_location(call.place.location())
                .with_hint(hint);
            self.stack.context().events.warn(None, warning);
        }
    }

    /// Follows links. Hidden names inside a folder hold state, keys and version control, and are left out.
    fn pack(&mut self, path: &Path, real: &Path, ancestors: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
        let unreadable = |error| ArchiveError::Read(real.to_owned(), error);
        let Some(way) = self.virtual_root.way_to(path).filter(|_| self.seen.insert(path.to_owned())) else {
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
            return Err(Diagnostic::coded(ErrorCode::NotSealed, format!("`{way}` cannot be sealed"))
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
