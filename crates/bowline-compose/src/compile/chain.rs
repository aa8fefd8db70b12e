//! Definitions that use each other's kinds as resources.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::{Cycle, Dag, Diagnostic};

use super::error::Error;
use super::{Graph, compile};
use crate::problems::cycle_path;
use crate::{Definition, Resource, SchemaSet, Schemas};

/// The first definition of each `apiVersion` and kind.
type Definers<'a> = HashMap<(&'a str, &'a str), usize>;

/// Compiles each definition with the kinds of the others, ahead of `schemas`. The graphs are in the order of
/// the definitions; equal definitions share one.
pub fn compile_all(
    definitions: &[Definition],
    schemas: &dyn Schemas,
) -> Result<Vec<Arc<Graph>>, Vec<Diagnostic>> {
    let mut definers = Definers::new();
    let mut firsts = Vec::new();
    for (position, definition) in definitions.iter().enumerate() {
        let first = *definers.entry((definition.api_version(), definition.kind())).or_insert(position);
        let is_same = definitions[first].document()["spec"] == definition.document()["spec"];
        firsts.push(if is_same { first } else { position });
    }
    let dag = order(definitions, &definers)?;
    let rivals = definitions.iter().zip(&firsts).filter_map(|(definition, &own)| {
        let first = definers[&(definition.api_version(), definition.kind())];
        // Two definitions may share a kind, unless a third uses that kind and could mean either.
        (own != first && !dag.dependents(first).is_empty())
            .then(|| redefined(definition, &definitions[first]))
    });
    let mut errors: Vec<Diagnostic> = rivals.collect();
    let mut known = SchemaSet::new();
    let mut graphs = HashMap::new();
    for &position in dag.order().iter().filter(|&&position| firsts[position] == position) {
        match compile(&definitions[position], &(&known, schemas)) {
            Ok(graph) => {
                if !dag.dependents(position).is_empty() {
                    known.add_graph(&graph);
                }
                graphs.insert(position, Arc::new(graph));
            }
            Err(found) => errors.extend(found),
        }
    }
    if errors.is_empty() {
        Ok(firsts.iter().map(|first| Arc::clone(&graphs[first])).collect())
    } else {
        Err(errors)
    }
}

/// Each definition after those whose kinds it uses. Kinds that are only read may form a cycle, and then go
/// unchecked.
fn order(definitions: &[Definition], definers: &Definers<'_>) -> Result<Dag, Vec<Diagnostic>> {
    let dag = |counts: fn(&&Resource) -> bool| {
        let uses = |definition: &Definition| {
            let resources = definition.resources().iter().filter(counts);
            resources.filter_map(|it| definers.get(&(it.api_version(), it.kind())).copied()).collect()
        };
        Dag::new(definitions.iter().map(uses).collect())
    };
    dag(|_| true).or_else(|_| dag(|resource| !resource.role().is_external())).map_err(|Cycle(cycle)| {
        let path = cycle_path(cycle.iter().map(|&position| definitions[position].kind()));
        vec![Diagnostic::from(Error::Recursion(path)).with_location(definitions[cycle[0]].location())]
    })
}

fn redefined(definition: &Definition, first: &Definition) -> Diagnostic {
    let (api_version, kind) = (definition.api_version().to_owned(), definition.kind().to_owned());
    let error = Error::Redefined { api_version, kind, first: first.location().to_string() };
    Diagnostic::from(error).with_location(definition.location())
}
