//! The one namespace that all templates of a release share.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bowline_core::{Diagnostic, Limit, Limits, Location};
use foldhash::{HashMap, HashSet};

use crate::syntax::tree::Body;
use crate::syntax::{Mistake, Template, locate};
use crate::value::Str;

/// Files and the templates that they define, by name.
#[derive(Clone, Debug, Default)]
pub struct TemplateSet {
    by_name: HashMap<Str, Named>,
    /// The addresses of the distinct trees, and their size. One that is shared takes memory only once.
    trees: HashSet<usize>,
    footprint: usize,
}

/// A template, and the name of the file that it came from.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub file: Arc<str>,
    pub body: Arc<Body>,
}

impl TemplateSet {
    /// Adds a file and its definitions. Each replaces an earlier one of its name, unless it is blank.
    pub fn add(&mut self, name: &str, template: &Template, limits: &Limits) -> Result<(), Diagnostic> {
        self.add_from(name, name, template, limits)
    }

    /// The same for a template that errors are to locate in `file` rather than under its name.
    pub fn add_from(
        &mut self,
        file: &str,
        name: &str,
        template: &Template,
        limits: &Limits,
    ) -> Result<(), Diagnostic> {
        if self.trees.insert(Arc::as_ptr(&template.root).addr()) {
            self.footprint += template.footprint;
        }
        limits
            .check(Limit::RenderBytes, self.footprint)
            .map_err(|limit| Diagnostic::from(limit).with_location(Location::file(file)))?;
        if let Some(twin) = template.definitions.get(name.as_bytes())
            && !twin.is_blank
            && !template.root.is_blank
        {
            let error = Diagnostic::from(Mistake::DefinedTwice(name.to_owned()));
            return Err(error.with_location(locate(file, &twin.source, twin.offset)));
        }
        let (name, file) = (Str::from(name), Arc::from(file));
        for (name, body) in std::iter::once((&name, &template.root)).chain(&template.definitions) {
            let entry = self.by_name.entry(name.clone());
            if !body.is_blank || matches!(entry, Entry::Vacant(_)) {
                entry.insert_entry(Named { file: Arc::clone(&file), body: Arc::clone(body) });
            }
        }
        Ok(())
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&Named> {
        self.by_name.get(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().filter_map(|name| str::from_utf8(name).ok())
    }
}
