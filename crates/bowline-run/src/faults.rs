//! Errors of several nodes, gathered so that one cause is told once.

use bowline_core::{Diagnostic, NodeId};
use bowline_stack::Problems;

const MAX_LISTED: usize = 50;
const MAX_NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Faults {
    listed: Vec<(Diagnostic, Vec<NodeId>)>,
    unlisted: usize,
}

impl Faults {
    pub(crate) fn add(&mut self, node: &NodeId, error: Diagnostic) {
        if let Some((_, nodes)) = self.listed.iter_mut().find(|(known, _)| *known == error) {
            nodes.push(node.clone());
        } else if self.listed.len() < MAX_LISTED {
            self.listed.push((error, vec![node.clone()]));
        } else {
            self.unlisted += 1;
        }
    }

    /// The value, unless it is an error, which is then added.
    pub(crate) fn keep<T>(&mut self, node: &NodeId, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.add(node, error)).ok()
    }

    pub(crate) fn check(self) -> Result<(), Problems> {
        let mut errors: Vec<Diagnostic> =
            self.listed.into_iter().map(|(error, nodes)| error.with_note(naming(&nodes))).collect();
        if self.unlisted > 0 {
            errors.push(Diagnostic::new(format!("{} more nodes have errors", self.unlisted)));
        }
        if errors.is_empty() { Ok(()) } else { Err(Problems { errors, warnings: Vec::new() }) }
    }
}

fn naming(nodes: &[NodeId]) -> String {
    let named: Vec<&str> = nodes.iter().take(MAX_NAMED).map(NodeId::as_str).collect();
    match nodes.len() - named.len() {
        0 => format!("for {}", named.join(", ")),
        more => format!("for {} and {more} more", named.join(", ")),
    }
}
