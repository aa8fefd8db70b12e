//! The one error of the library.

use std::fmt;

use bowline_core::{Diagnostic, ErrorCode};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// All that went wrong in one call: each problem with its place, its causes and what to do.
///
/// `Debug` prints the same text as `Display`, so that a `main` which returns it reads well.
///
/// ```
/// use bowline::{Diagnostic, Error};
///
/// let error = Error::from(Diagnostic::new("the change is not approved").with_hint("ask for a review"));
/// assert_eq!(error.to_string(), "the change is not approved\n  hint: ask for a review");
/// ```
#[derive(Clone)]
pub struct Error {
    problems: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    #[cfg(feature = "engine")]
    report: Option<Box<crate::stack::Report>>,
}

impl Error {
    /// At least one.
    pub fn problems(&self) -> &[Diagnostic] {
        &self.problems
    }

    /// The code of the first problem.
    pub fn code(&self) -> ErrorCode {
        self.problems[0].code
    }

    /// These may explain a problem: a misspelt key may be why a required one is missing.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// What became of each node, if a run had begun. Without a report, no node was touched.
    #[cfg(feature = "engine")]
    pub fn report(&self) -> Option<&crate::stack::Report> {
        self.report.as_deref()
    }

    #[cfg(feature = "engine")]
    pub(crate) fn with_report(self, report: crate::stack::Report) -> Self {
        Self { report: Some(Box::new(report)), ..self }
    }

    /// Not a `From`, which would make the internal type part of the interface.
    #[cfg(feature = "engine")]
    pub(crate) fn of(problems: bowline_stack::Problems) -> Self {
        Self { warnings: problems.warnings, ..problems.errors.into() }
    }

    /// The first problem, with the others as its notes.
    #[cfg(feature = "engine")]
    pub(crate) fn into_diagnostic(mut self) -> Diagnostic {
        let first = self.problems.remove(0);
        self.problems.iter().fold(first, |first, other| first.with_note(format!("also {other}")))
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        vec![problem].into()
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(mut problems: Vec<Diagnostic>) -> Self {
        if problems.is_empty() {
            problems.push(Diagnostic::coded(ErrorCode::Internal, "it failed, and no cause was given"));
        }
        Self {
            problems,
            warnings: Vec::new(),
            #[cfg(feature = "engine")]
            report: None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "\n" })?;
            let excerpt = problem.location.iter().filter_map(|location| location.excerpt.as_ref());
            excerpt.into_iter().try_for_each(|line| write!(f, "\n  at: {}", line.trim()))?;
            problem.notes.iter().try_for_each(|note| write!(f, "\n  note: {note}"))?;
            problem.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
