//! Errors of several nodes, gathered so that one cause is told once.

use bowline_core::{Diagnostic, ErrorCode, Location, NodeId};
use bowline_kube::ApiError;
use bowline_stack::Problems;

const MAX_LISTED: usize = 50;
const MAX_NAMED: usize = 3;

/// All that is wrong with one node.
#[derive(Clone, Debug)]
pub(crate) struct Errors(Vec<Diagnostic>);

impl From<Vec<Diagnostic>> for Errors {
    fn from(errors: Vec<Diagnostic>) -> Self {
        Self(errors)
    }
}

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

impl From<ApiError> for Errors {
    fn from(error: ApiError) -> Self {
        Diagnostic::from(error).into()
    }
}

impl bowline_core::Retryable for Errors {
    fn is_retryable(&self) -> bool {
        self.0.iter().any(|error| error.class.is_retryable())
    }
}

impl Errors {
    pub(crate) fn or_location(self, location: &Location) -> Self {
        Self(self.0.into_iter().map(|error| error.or_location(location)).collect())
    }
}

/// The first error with the others as its notes, for where only one can be told.
pub(crate) fn merged(errors: impl Into<Errors>) -> Diagnostic {
    let all = errors.into().0.into_iter();
    all.reduce(|first, other| first.with_note(format!("also {other}")))
        .unwrap_or_else(|| Diagnostic::coded(ErrorCode::Internal, "it is not valid"))
}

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
    pub(crate) fn keep<T>(&mut self, node: &NodeId, result: Result<T, impl Into<Errors>>) -> Option<T> {
        result.map_err(|errors| errors.into().0.into_iter().for_each(|error| self.add(node, error))).ok()
    }

    pub(crate) fn check(self) -> Result<(), Problems> {
        let mut errors: Vec<Diagnostic> =
            self.listed.into_iter().map(|(error, nodes)| error.with_note(naming(&nodes))).collect();
        if self.unlisted > 0 {
            errors.push(Diagnostic::coded(
                ErrorCode::MoreProblems,
                format!("{} more errors are not listed", self.unlisted),
            ));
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
