//! The reader on input that nobody thought of.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::support::{node, pairs_by_key, seeded, stack};

const SAMPLE: &str = "\
name: shop
defaults: &d {namespace: web, apply: {timeout: 1m}, verify: {requireConditions: [{kind: A, type: B}]}}
runner: {concurrency: 4, limits: {maxParallelKind: {Job: 1}}}
hooks:
  preApply:
    - {type: script, script: {command: [./a]}}
releases:
  - name: db
    <<: *d
    chart: ./db
    set: {a.b: 'é'}
  - {name: api, chart: c, needs: [web/db], wave: 1}
";

const PIECES: [&str; 30] = [
    "\n",
    "  ",
    "- ",
    ": ",
    ", ",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "*d",
    "<<",
    "? ",
    "|",
    ">",
    "'",
    "\"",
    "#",
    "---",
    "!!str ",
    "~",
    "\t",
    "\r",
    "\0",
    "é",
    "\u{feff}",
    "name",
    "releases",
    "99999999999999999999",
];

/// Loading returns, and whatever it reports points into the file.
fn check(text: &str) -> Result<(), TestCaseError> {
    let problems = match stack(text).load() {
        Ok(stack) => stack.plan.warnings().to_vec(),
        Err(problems) => {
            prop_assert!(!problems.errors.is_empty());
            problems.errors
        }
    };
    for problem in problems {
        let line = problem.location.as_ref().and_then(|location| location.line);
        let lines = 1..=text.matches(['\n', '\r']).count() + 2;
        prop_assert!(line.is_some_and(|line| lines.contains(&line)), "{problem}");
    }
    Ok(())
}

#[test]
fn the_sample_is_sound() {
    assert_eq!(stack(SAMPLE).messages(), "");
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_run_of_yaml_pieces_is_read_or_refused(pieces in prop::collection::vec(select(&PIECES[..]), 0..25)) {
        check(&pieces.concat())?;
    }

    #[test]
    fn a_damaged_file_is_read_or_refused(
        edits in prop::collection::vec((0..SAMPLE.len(), 0..8usize, select(&PIECES[..])), 1..4),
    ) {
        let mut text = SAMPLE.to_owned();
        for (at, length, piece) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), piece);
        }
        check(&text)?;
    }

    #[test]
    fn quoted_text_arrives_unchanged(value in "[ -~é世\n\t]{0,30}") {
        let file = json!({"releases": [{"name": "a", "chart": "c", "set": {"key": value}}]});
        let plan = stack(file.to_string()).plan();
        prop_assert_eq!(&pairs_by_key(node(&plan, "a"))["key"].value, &value);
    }
}
