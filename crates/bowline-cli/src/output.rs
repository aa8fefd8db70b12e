//! Standard output carries data, and standard error everything that is said about it.

use std::io::{ErrorKind, Write};

use bowline::{Diagnostic, ErrorCode};
use serde::Serialize;

/// A reader that has seen enough, such as `head`, is no failure.
pub fn data(text: &str) -> Result<(), Diagnostic> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Diagnostic::coded(ErrorCode::FileUnwritable, "cannot write the output").with_cause(error))
        }
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> Result<(), Diagnostic> {
    data(&json_text(value)?)
}

pub fn json_text(value: &impl Serialize) -> Result<String, Diagnostic> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Diagnostic::coded(ErrorCode::Internal, "cannot write JSON").with_cause(error))?;
    Ok(text + "\n")
}

/// Adds a line end. A closed log is no reason to abandon a deployment, so a failure is ignored.
pub fn note(text: &str) {
    std::io::stderr().write_all(format!("{text}\n").as_bytes()).ok();
}

/// As [`note`], for a line that another program has printed.
pub fn log_line(line: &str) {
    note(&printable(line));
}

/// Text from a chart, a cluster or a hook, with nothing left in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    console::strip_ansi_codes(text).chars().map(shown).collect()
}
