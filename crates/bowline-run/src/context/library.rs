//! The definitions of a stack, any of which another may use as a resource.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bowline_compose::{BuiltinSchemas, Definition, Schemas};
use bowline_core::{Diagnostic, ErrorCode, Limits, Location, NodeId, text};
use bowline_net::OnceMap;
use bowline_stack::{Composition, Node, NodeKind, Plan, SourcePath};
use futures::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};

use super::faults::{Errors, merged};
use super::{Context, shown_name};

/// A definition as it was read, and as a revision stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DefinitionFile {
    pub name: String,
    pub text: String,
}

/// A file and its definitions, the outermost first.
type Loaded = (DefinitionFile, Vec<Definition>);

#[derive(Default)]
pub struct Library {
    /// All definitions in the stack, each once.
    entries: BTreeMap<Origin, Arc<LibraryEntry>>,
    /// Each composition's own definition.
    by_node: HashMap<NodeId, Arc<LibraryEntry>>,
}

struct LibraryEntry {
    source: SourcePath,
    loaded: OnceMap<(), Loaded, Errors>,
}

/// Where a definition comes from. It is the same for all nodes that name one file, or run one command in one folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Address(String),
    Command { words: Vec<String>, folder: PathBuf },
}

impl Origin {
    fn of(source: &SourcePath) -> Self {
        match source.address() {
            Some(address) => Self::Address(address),
            None => Self::Command { words: source.command.clone(), folder: source.base.clone() },
        }
    }
}

impl Library {
    pub fn of(plan: &Plan) -> Self {
        let mut library = Self::default();
        for node in plan.nodes() {
            let NodeKind::Composition(composition) = &node.kind else { continue };
            let own = library.enter(&composition.definition);
            library.by_node.insert(node.id.clone(), own);
            composition.uses.iter().for_each(|source| drop(library.enter(source)));
        }
        library
    }

    fn enter(&mut self, source: &SourcePath) -> Arc<LibraryEntry> {
        let new = || Arc::new(LibraryEntry { source: source.clone(), loaded: OnceMap::default() });
        self.entries.entry(Origin::of(source)).or_insert_with(new).clone()
    }

    /// What was read from the file or printed by the command.
    pub async fn text_of(&self, context: &Context, source: &SourcePath) -> Result<String, Diagnostic> {
        Ok(self.load(context, source).await.map_err(merged)?.0.text)
    }

    async fn load(&self, context: &Context, source: &SourcePath) -> Result<Loaded, Errors> {
        let entry = self.entries.get(&Origin::of(source));
        let entry = entry
            .ok_or_else(|| Diagnostic::coded(ErrorCode::Internal, "this definition is not in the stack"))?;
        entry.load(context).await.map_err(|errors| errors.or_location(&source.place.location()))
    }

    /// Checks that each output which the node reads of a composition is a field of that one's status.
    pub(crate) async fn check_references(&self, context: &Context, node: &Node) -> Result<(), Errors> {
        let mut errors = Vec::new();
        for reference in &node.references {
            let (Some(output), Some(entry)) = (&reference.output, self.by_node.get(&reference.producer))
            else {
                continue;
            };
            // A definition's errors are for its own node to report.
            let Ok((_, definitions)) = entry.load(context).await else { continue };
            let declared =
                definitions[0].document()["spec"]["schema"]["status"].as_object().into_iter().flatten();
            let fields: BTreeSet<&str> =
                declared.map(|(name, _)| name.as_str()).chain(["conditions", "state"]).collect();
            if !fields.contains(output.as_str()) {
                let hint = text::closest(output, fields.iter().copied()).map_or_else(
                    || {
                        format!(
                            "its outputs are the fields of its status: {}",
                            Vec::from_iter(fields.clone()).join(", ")
                        )
                    },
                    |field| format!("did you mean `{field}`?"),
                );
                let error = Diagnostic::coded(
                    ErrorCode::UnknownOutput,
                    format!("`{}` has no output `{output}`", reference.producer),
                );
                errors.push(error.with_location(reference.place.location()).with_hint(hint));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
    }

    /// The composition's definition, those under its `uses`, and those of other nodes whose kinds they lack.
    pub(crate) async fn definitions_for(
        &self,
        context: &Context,
        composition: &Composition,
    ) -> Result<Vec<Loaded>, Errors> {
        let load = |source| self.load(context, source);
        let mut chosen = try_join_all(composition.definitions().map(load).collect::<Vec<_>>()).await?;
        let mut others = None;
        let mut next = 0;
        while let Some((_, definitions)) = chosen.get(next).cloned() {
            for (api_version, kind) in definitions.iter().flat_map(kinds_used).collect::<Vec<_>>() {
                let defines = |(_, others): &&Loaded| {
                    others.iter().any(|other| (other.api_version(), other.kind()) == (api_version, kind))
                };
                if BuiltinSchemas.find(api_version, kind).is_some()
                    || chosen.iter().any(|loaded| defines(&loaded))
                {
                    continue;
                }
                if others.is_none() {
                    others = Some(self.load_all(context).await);
                }
                // If several differ, compiling them says which.
                chosen.extend(others.iter().flatten().filter(defines).cloned());
            }
            next += 1;
        }
        Ok(chosen)
    }

    /// A definition with errors is passed over here; its own node reports them.
    async fn load_all(&self, context: &Context) -> Vec<Loaded> {
        let loads: Vec<_> = self.entries.values().map(|entry| entry.load(context)).collect();
        join_all(loads).await.into_iter().flatten().collect()
    }
}

impl LibraryEntry {
    async fn load(&self, context: &Context) -> Result<Loaded, Errors> {
        let read = async {
            let SourcePath { reference, command, base, .. } = &self.source;
            let (bytes, name) = if let Some(key) = self.source.address() {
                bowline_source::refuse_template(&shown_name(&key))?;
                (context.sources.values(&key).await?, shown_name(&key))
            } else {
                (context.sources.printed(command, base).await?, format!("the output of `{reference}`"))
            };
            let text = text::decode(&bytes).map_err(|error| {
                Diagnostic::coded(ErrorCode::InvalidDefinition, error.to_string())
                    .with_location(Location::at(&name, error.line, 1))
            })?;
            let file = DefinitionFile { name, text: text.into_owned() };
            let definitions = file.parse(&context.limits)?;
            Ok((file, definitions))
        };
        self.loaded.get((), read).await
    }
}

/// The API version and kind of each object that the definition makes.
fn kinds_used(definition: &Definition) -> impl Iterator<Item = (&str, &str)> {
    let made = definition.resources().iter().filter(|resource| !resource.role().is_external());
    made.map(|resource| (resource.api_version(), resource.kind()))
}

impl DefinitionFile {
    /// The definition that uses the others comes first. Never empty.
    pub(crate) fn parse(&self, limits: &Limits) -> Result<Vec<Definition>, Errors> {
        let mut all = Definition::parse_all(&self.name, self.text.as_bytes(), limits)?;
        let used: BTreeSet<(&str, &str)> = all.iter().flat_map(kinds_used).collect();
        let outermost: Vec<usize> =
            (0..all.len()).filter(|&at| !used.contains(&(all[at].api_version(), all[at].kind()))).collect();
        match outermost[..] {
            // They use each other in a circle, which compiling them reports.
            [] => {}
            [only] => all[..=only].rotate_right(1),
            [first, second, ..] => {
                let message = format!(
                    "`{}` and `{}` are both defined here, and neither uses the other",
                    all[first].kind(),
                    all[second].kind()
                );
                let error = Diagnostic::coded(ErrorCode::InvalidDefinition, message)
                    .with_location(all[second].location());
                return Err(error.with_hint("give each a file or a command of its own").into());
            }
        }
        Ok(all)
    }
}
