//! Errors and warnings, gathered so that one run reports them all.

use bowline_core::text::{closest, did_you_mean};
use bowline_core::{Diagnostic, ErrorCode};

use crate::place::Place;

/// More than anyone reads. The cap also bounds the time spent on finding places and suggestions.
pub(crate) const MAX_LISTED: usize = 100;

#[derive(Default)]
pub(crate) struct Problems {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Problems {
    pub fn error(&mut self, place: &Place, error: impl Into<Diagnostic>) {
        push(&mut self.errors, place, error.into());
    }

    pub fn warn(&mut self, place: &Place, warning: impl Into<Diagnostic>) {
        push(&mut self.warnings, place, warning.into());
    }

    /// Keeps the error of a result, and gives its value.
    pub fn take<T>(&mut self, place: &Place, result: Result<T, impl Into<Diagnostic>>) -> Option<T> {
        result.map_err(|error| self.error(place, error)).ok()
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() > MAX_LISTED
    }

    /// The warnings, or else the errors, in the order of the file.
    pub fn finish(self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        if self.errors.is_empty() { Ok(in_order(self.warnings)) } else { Err(in_order(self.errors)) }
    }
}

fn push(list: &mut Vec<Diagnostic>, place: &Place, problem: Diagnostic) {
    if list.len() < MAX_LISTED {
        list.push(problem.with_location(place.location()));
    } else if list.len() == MAX_LISTED {
        list.push(Diagnostic::coded(
            ErrorCode::MoreProblems,
            format!("only the first {MAX_LISTED} problems are listed"),
        ));
    }
}

fn in_order(mut list: Vec<Diagnostic>) -> Vec<Diagnostic> {
    list.sort_by_key(|problem| {
        problem.location.as_ref().map_or((Some(usize::MAX), None), |at| (at.line, at.column))
    });
    // An anchor is read once for each alias to it.
    list.dedup();
    list
}

/// The hint for a name that is not among the known ones.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const MOST_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    did_you_mean(closest(typed, known.iter().copied()))
        .or_else(|| (1..=MOST_LISTED).contains(&known.len()).then(|| format!("expected {}", one_of(known))))
}

/// ``` `a`, `b` or `c` ```.
pub(crate) fn one_of<T: std::fmt::Display>(choices: impl IntoIterator<Item = T>) -> String {
    let mut quoted: Vec<String> = choices.into_iter().map(|choice| format!("`{choice}`")).collect();
    let last = quoted.pop().unwrap_or_default();
    if quoted.is_empty() { last } else { format!("{} or {last}", quoted.join(", ")) }
}

/// `a -> b -> a`.
pub(crate) fn cycle_path<'a>(names: impl Iterator<Item = &'a str> + Clone) -> String {
    names.clone().chain(names.take(1)).collect::<Vec<_>>().join(" -> ")
}
