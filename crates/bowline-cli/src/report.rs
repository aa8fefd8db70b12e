//! How errors and warnings look.

use bowline::{Diagnostic, Location};
use console::{Color, StyledObject, Term, measure_text_width, style};

use crate::output::printable;

/// Of a longer line, this many characters are shown on either side of the column.
const EXCERPT_REACH: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// Styled for standard error, so plain where that is no terminal or NO_COLOR is set.
pub fn styled<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr()
}

/// Wrapped on a terminal. In a log each sentence stays on one line, where it can be searched for.
pub fn render(severity: Severity, diagnostic: &Diagnostic) -> String {
    let terminal = Some(Term::stderr()).filter(Term::is_term).and_then(|term| term.size_checked());
    render_within(terminal.map_or(usize::MAX, |(_, columns)| columns.into()), severity, diagnostic)
}

fn render_within(width: usize, severity: Severity, diagnostic: &Diagnostic) -> String {
    let (word, color) = match severity {
        Severity::Error => ("error", Color::Red),
        Severity::Warning => ("warning", Color::Yellow),
    };
    let message = hanging(&diagnostic.message, word.len() + 2, width);
    let mut lines = vec![format!("{}: {}", styled(word).fg(color).bold(), styled(message).bold())];
    lines.extend(diagnostic.location.iter().flat_map(place));
    let causes = diagnostic.causes.iter().map(|cause| ("cause", cause));
    let notes = diagnostic.notes.iter().map(|note| ("note", note));
    for (label, text) in causes.chain(notes).chain(diagnostic.hint.iter().map(|hint| ("hint", hint))) {
        lines.push(format!("  {}: {}", styled(label).cyan(), hanging(text, label.len() + 4, width)));
    }
    lines.join("\n")
}

fn hanging(text: &str, indent: usize, width: usize) -> String {
    let lines = text.lines().flat_map(|line| wrapped(&printable(line), width.saturating_sub(indent + 1)));
    lines.collect::<Vec<_>>().join(&format!("\n{}", " ".repeat(indent)))
}

/// Breaks at spaces only, so that a name or a path can still be copied.
pub fn wrapped(line: &str, width: usize) -> Vec<String> {
    let (mut lines, mut current, mut used) = (Vec::new(), String::new(), 0);
    for word in line.split_inclusive(' ') {
        if used > 0 && used + measure_text_width(word.trim_end()) > width {
            lines.push(std::mem::take(&mut current).trim_end().to_owned());
            used = 0;
        }
        current.push_str(word);
        used += measure_text_width(word);
    }
    lines.push(current);
    lines
}

fn place(location: &Location) -> Vec<String> {
    let mut lines = vec![format!("  {} {}", styled("-->").blue(), printable(&location.to_string()))];
    let (Some(line), Some(excerpt)) = (location.line, &location.excerpt) else { return lines };
    let characters: Vec<char> = excerpt.chars().collect();
    let column = location.column.unwrap_or(1).saturating_sub(1).min(characters.len());
    let (start, end) = (
        column.saturating_sub(EXCERPT_REACH),
        characters.len().min(column.max(EXCERPT_REACH) + EXCERPT_REACH),
    );
    let part = |from: usize, to: usize| printable(&String::from_iter(&characters[from..to]));
    let before = format!("{}{}", if start > 0 { "…" } else { "" }, part(start, column));
    let after = format!("{}{}", part(column, end), if end < characters.len() { "…" } else { "" });
    let gutter = |label: &str| styled(format!("  {label:>width$} |", width = line.to_string().len())).blue();
    lines.push(format!("{} {before}{after}", gutter(&line.to_string())));
    lines.push(format!(
        "{} {}{}",
        gutter(""),
        " ".repeat(measure_text_width(&before)),
        styled("^").red().bold()
    ));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(diagnostic: &Diagnostic) -> String {
        console::strip_ansi_codes(&render_within(usize::MAX, Severity::Error, diagnostic)).into_owned()
    }

    #[test]
    fn the_caret_stands_under_the_column_even_after_wide_characters() {
        let error = Diagnostic::new("unknown key")
            .with_location(Location::at("stack.yaml", 2, 6).quoting("a: 1\n名前:\t{x: 1}"))
            .with_cause("one\ntwo \u{1b}[2J\u{7}")
            .with_hint("remove it");
        insta::assert_snapshot!(plain(&error), @r"
        error: unknown key
          --> stack.yaml:2:6
          2 | 名前: {x: 1}
            |        ^
          cause: one
                 two �
          hint: remove it
        ");
    }

    #[test]
    fn a_terminal_gets_lines_that_fit_it() {
        let error =
            Diagnostic::new("the pod cannot become ready").with_hint("raise apply.failureGrace a bit");
        insta::assert_snapshot!(console::strip_ansi_codes(&render_within(24, Severity::Error, &error)), @r"
        error: the pod cannot
               become ready
          hint: raise
                apply.failureGrace
                a bit
        ");
    }

    #[test]
    fn a_long_line_is_cut_around_the_column() {
        let line = format!("{}X{}", "a".repeat(500), "b".repeat(500));
        let shown = plain(&Diagnostic::new("m").with_location(Location::at("f", 1, 501).quoting(&line)));
        let [_, _, excerpt, caret] = shown.lines().collect::<Vec<_>>()[..] else { panic!("{shown}") };
        assert_eq!(excerpt.chars().position(|c| c == 'X'), caret.chars().position(|c| c == '^'));
        assert!(excerpt.chars().count() < 140);
    }
}
