//! The definitions of a stack, any of which another may use as a resource.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use bowline_compose::{BuiltinSchemas, Definition, Schemas};
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Location, NodeId, text};
use bowline_stack::{Composition, Node, NodeKind, Plan, SourcePath};
use futures::future::{join_all, try_join_all};
use tokio::sync::OnceCell;

use crate::context::{Context, shown_name};
use crate::faults::Errors;
use crate::inventory::payload::DefinitionFile;

type Loaded = (DefinitionFile, Definition);
type LoadedOnce = OnceCell<Result<Loaded, Errors>>;

#[derive(Default)]
pub struct Library {
    /// The paths and addresses of all definitions in the stack.
    references: BTreeSet<String>,
    /// That of each composition's own definition.
    by_node: HashMap<NodeId, String>,
    loaded: Mutex<HashMap<String, Arc<LoadedOnce>>>,
}

fn reference_of(source: &SourcePath) -> String {
    source.local.as_ref().map_or_else(|| source.reference.clone(), |path| path.display().to_string())
}

impl Library {
    pub fn of(plan: &Plan) -> Self {
        let sources = plan.nodes().iter().flat_map(|node| match &node.kind {
            NodeKind::Composition(composition) => {
                [&composition.definition].into_iter().chain(&composition.uses).collect()
            }
            _ => Vec::new(),
        });
        let by_node = plan.nodes().iter().filter_map(|node| match &node.kind {
            NodeKind::Composition(composition) => {
                Some((node.id.clone(), reference_of(&composition.definition)))
            }
            _ => None,
        });
        Self {
            references: sources.map(reference_of).collect(),
            by_node: by_node.collect(),
            loaded: Mutex::default(),
        }
    }

    pub fn references(&self) -> impl Iterator<Item = &str> {
        self.references.iter().map(String::as_str)
    }

    /// Checks that each output which the node reads of a composition is a field of that one's status.
    pub(crate) async fn check_references(&self, context: &Context, node: &Node) -> Result<(), Errors> {
        let mut errors = Vec::new();
        for reference in &node.references {
            let (Some(output), Some(source)) = (&reference.output, self.by_node.get(&reference.producer))
            else {
                continue;
            };
            // A definition's errors are for its own node to report.
            let Ok((_, definition)) = self.load(context, source).await else { continue };
            let declared =
                definition.document()["spec"]["schema"]["status"].as_object().into_iter().flatten();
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
                let error = Diagnostic::new(format!("`{}` has no output `{output}`", reference.producer));
                errors.push(error.with_location(reference.place.location()).with_hint(hint));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
    }

    /// The composition's definition, those under its `uses`, and those of other nodes whose kinds they lack.
    pub(super) async fn definitions_for(
        &self,
        context: &Context,
        composition: &Composition,
    ) -> Result<Vec<Loaded>, Errors> {
        let load = |source: &'_ SourcePath| {
            let (reference, place) = (reference_of(source), source.place.location());
            async move { self.load(context, &reference).await.map_err(|errors| errors.or_location(&place)) }
        };
        let mut chosen = try_join_all(
            [&composition.definition].into_iter().chain(&composition.uses).map(load).collect::<Vec<_>>(),
        )
        .await?;
        let mut others = None;
        let mut next = 0;
        while let Some((_, definition)) = chosen.get(next).cloned() {
            for resource in definition.resources().iter().filter(|resource| !resource.role().is_external()) {
                let defines = |(_, other): &&Loaded| {
                    (other.api_version(), other.kind()) == (resource.api_version(), resource.kind())
                };
                if BuiltinSchemas.find(resource.api_version(), resource.kind()).is_some()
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
        let loads: Vec<_> = self.references.iter().map(|reference| self.load(context, reference)).collect();
        join_all(loads).await.into_iter().flatten().collect()
    }

    async fn load(&self, context: &Context, reference: &str) -> Result<Loaded, Errors> {
        let once = locked(&self.loaded).entry(reference.to_owned()).or_default().clone();
        let read = || async {
            let (bytes, name) = (context.sources.values(reference).await?, shown_name(reference));
            let text = text::decode(&bytes).map_err(|error| {
                Diagnostic::new(error.to_string()).with_location(Location::at(&name, error.line, 1))
            })?;
            let definition = Definition::parse(&name, text.as_bytes(), &context.limits)?;
            Ok((DefinitionFile { name, text: text.into_owned() }, definition))
        };
        once.get_or_init(read).await.clone()
    }
}
