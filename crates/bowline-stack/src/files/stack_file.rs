//! The top level of `stack.yaml` and `release.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use bowline_core::event::Command;
use bowline_core::{Limit, Limits};

use super::defaults::Defaults;
use super::error::FileError;
use super::field::{Block, Field, File};
use super::node::{self, Kind};
use super::{hooks, names, repositories};
use crate::settings::Layer;
use crate::{Given, Hooks, NodeInput, Origin, Repository};

const API_VERSION: &str = "bowline/v1";
const TORQUE_API_VERSION: &str = "torque.dev/v1";

/// Whether the `apiVersion` is that of a stack file, of this version or another.
pub(super) fn is_own_api(version: &str) -> bool {
    [API_VERSION, TORQUE_API_VERSION].iter().any(|own| own.split('/').next() == version.split('/').next())
}

/// What the root file and its active profile say about the whole run.
#[derive(Default)]
pub(super) struct RunWide {
    pub hooks: Hooks,
    pub settings: Layer,
}

/// All that has been read so far.
pub(super) struct Contents {
    command: Command,
    limits: Limits,
    has_too_many_nodes: bool,
    pub name: Option<String>,
    pub profile: Option<Given<String>>,
    pub defined_profiles: BTreeSet<String>,
    pub repositories: BTreeMap<String, Repository>,
    pub run_wide: RunWide,
    pub nodes: Vec<NodeInput>,
}

impl Contents {
    pub fn new(command: Command, limits: Limits, profile: Option<Given<String>>) -> Self {
        Self {
            command,
            limits,
            has_too_many_nodes: false,
            name: None,
            profile,
            defined_profiles: BTreeSet::new(),
            repositories: BTreeMap::new(),
            run_wide: RunWide::default(),
            nodes: Vec::new(),
        }
    }

    /// Reads a `stack.yaml`, and leaves in `defaults` what the nodes at and below it inherit.
    pub fn read_stack(&mut self, file: &File, is_root: bool, defaults: &mut Defaults) {
        let Some(top) = file.top() else { return };
        read_top(file, top, "Stack", |block| {
            if is_root {
                self.read_root_keys(block)
            } else {
                refuse_root_keys(block)
            }
            read_scope(block, defaults, is_root.then_some(&mut self.run_wide), self.command);
            for profile in block.field("profiles").into_iter().flat_map(Field::entries) {
                self.read_profile(profile, is_root, defaults);
            }
            self.read_nodes(block.items("releases"), Kind::Release, defaults);
            self.read_nodes(block.items("manifests"), Kind::Manifests, defaults);
            self.read_nodes(block.items("compositions"), Kind::Composition, defaults);
        });
    }

    fn read_nodes<'a>(&mut self, fields: impl Iterator<Item = Field<'a>>, kind: Kind, defaults: &Defaults) {
        for field in fields {
            if !self.admits(field) {
                break;
            }
            self.nodes.extend(field.block(|block| node::read(block, kind, defaults.clone())).flatten());
        }
    }

    pub fn read_release(&mut self, file: &File, top: Field<'_>, defaults: &Defaults) {
        if self.admits(top) {
            read_top(file, top, "Release", |block| {
                self.nodes.extend(node::read(block, Kind::Release, defaults.clone()))
            });
        }
    }

    /// Whether there is room for one more node. Only the first that does not fit is reported.
    fn admits(&mut self, node: Field<'_>) -> bool {
        if !self.has_too_many_nodes
            && let Err(limit) = self.limits.check(Limit::Nodes, self.nodes.len() + 1)
        {
            node.error(limit);
            self.has_too_many_nodes = true;
        }
        !self.has_too_many_nodes
    }

    fn read_root_keys(&mut self, block: &mut Block<'_>) {
        self.name = block.field("name").and_then(names::label);
        let default_profile = block.field("defaultProfile").and_then(|field| {
            let value = field.read().filter(|name: &String| !name.is_empty())?;
            Some(Given {
                value,
                origin: Origin::File { key: "defaultProfile".to_owned(), place: field.place() },
            })
        });
        self.profile = self.profile.take().or(default_profile);
        self.repositories = repositories::read(block);
    }

    /// An inactive profile is read too, and thrown away, so that its errors show before the day it is used.
    fn read_profile(&mut self, profile: Field<'_>, is_root: bool, defaults: &mut Defaults) {
        let name = profile.key_text();
        self.defined_profiles.insert(name.to_owned());
        if profile.is_null() {
            return;
        }
        let (defaults, run_wide) = match &self.profile {
            Some(active) if active.value == name => (defaults, &mut self.run_wide),
            _ => (&mut Defaults::default(), &mut RunWide::default()),
        };
        profile.block(|block| read_scope(block, defaults, is_root.then_some(run_wide), self.command));
    }
}

/// Checks the header first: a file of another format gets one error, not one for each of its keys.
fn read_top<'a>(file: &File, top: Field<'a>, kind: &'static str, read: impl FnOnce(&mut Block<'a>)) {
    if let Some(version) = top.peek("apiVersion") {
        let Some(lenient) = version.choice(&[(API_VERSION, false), (TORQUE_API_VERSION, true)]) else {
            return;
        };
        file.lenient.set(lenient);
    }
    if top.peek("kind").is_some_and(|field| field.choice(&[(kind, ())]).is_none()) {
        return;
    }
    top.block(|block| {
        block.field("apiVersion");
        block.field("kind");
        read(block);
    });
}

/// The keys that a stack file and a profile have in common. `run_wide` is given in the root file alone.
fn read_scope(
    block: &mut Block<'_>,
    defaults: &mut Defaults,
    mut run_wide: Option<&mut RunWide>,
    command: Command,
) {
    block.block("defaults", |block| defaults.read_shared(block));
    hooks::read(block, &mut defaults.hooks, run_wide.as_deref_mut().map(|run_wide| &mut run_wide.hooks));
    for key in ["runner", "cli"] {
        match run_wide.as_deref_mut() {
            Some(run_wide) => {
                block.block(key, |block| run_wide.settings.read_block(key, block, command));
            }
            None => refuse_below_root(block, key),
        }
    }
}

fn refuse_root_keys(block: &mut Block<'_>) {
    // These two let a folder serve as a stack of its own as well.
    for key in ["name", "defaultProfile"] {
        if let Some(field) = block.refused(key) {
            field.warn(FileError::RootOnly(field.subject()));
        }
    }
    refuse_below_root(block, "repositories");
}

fn refuse_below_root(block: &mut Block<'_>, key: &'static str) {
    if let Some(field) = block.refused(key) {
        field.ineffective(FileError::RootOnly(field.subject()));
    }
}
