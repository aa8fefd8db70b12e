//! Definitions that use each other's kinds as resources.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::{Cycle, Dag, Diagnostic};

use super::error::Error;
use super::{Graph, compile};
use crate::problems::cycle_path;
use crate::{Definition, SchemaSet, Schemas};

/// Compiles each definition with the kinds of the others, ahead of `schemas`. The graphs are in the order of
/// the definitions; equal definitions share one.
pub fn compile_all(
    definitions: &[Definition],
    schemas: &dyn Schemas,
) -> Result<Vec<Arc<Graph>>, Vec<Diagnostic>> {
    let mut errors = Vec::new();
    let mut definers: HashMap<(&str, &str), usize> = HashMap::new();
    let mut firsts = Vec::new();
    for (position, definition) in definitions.iter().enumerate() {
        let first = *definers.entry((definition.api_version(), definition.kind())).or_insert(position);
        let is_same = definitions[first].document()["spec"] == definition.document()["spec"];
        firsts.push(if is_same { first } else { position });
    }
    let used: Vec<Vec<usize>> = definitions.iter().map(|definition| uses(definition, &definers)).collect();
    errors.extend(ambiguities(definitions, &definers, &firsts, &used));
    let dag = Dag::new(used).map_err(|Cycle(cycle)| {
        let path = cycle_path(cycle.iter().map(|&position| definitions[position].kind()));
        vec![Diagnostic::from(Error::Recursion(path)).with_location(definitions[cycle[0]].location())]
    })?;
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

fn uses(definition: &Definition, definers: &HashMap<(&str, &str), usize>) -> Vec<usize> {
    let kinds = definition.resources().iter().map(|resource| (resource.api_version(), resource.kind()));
    kinds.filter_map(|kind| definers.get(&kind).copied()).collect()
}

/// Two definitions may share a kind, unless a third uses that kind and could mean either.
fn ambiguities(
    definitions: &[Definition],
    definers: &HashMap<(&str, &str), usize>,
    firsts: &[usize],
    used: &[Vec<usize>],
) -> Vec<Diagnostic> {
    let ambiguity = |(definition, &own): (&Definition, &usize)| {
        let (api_version, kind) = (definition.api_version(), definition.kind());
        let first = definers[&(api_version, kind)];
        (own != first && used.iter().any(|uses| uses.contains(&first))).then(|| {
            let first = definitions[first].location().to_string();
            let error =
                Error::Redefined { api_version: api_version.to_owned(), kind: kind.to_owned(), first };
            Diagnostic::from(error).with_location(definition.location())
        })
    };
    definitions.iter().zip(firsts).filter_map(ambiguity).collect()
}
