//! Regular expressions, in Go's syntax.

use std::sync::Arc;

use bowline_template::regexp::{Pattern, Subject};

use super::strings::at_most;
use super::{Table, run, texts};
use crate::budget::Budget;
use crate::value::Value::{Bool, Int, String};
use crate::value::{Fault, Outcome, Value};

/// Finding a pattern in the cache, or compiling a small one, is the work of many steps.
const PATTERN_STEPS: usize = 64;

pub const TABLE: Table = &[
    (
        &["matches(string, string) -> bool", "<string>.matches(string) -> bool"],
        run!(|budget| [String(text), String(pattern)] => {
            Ok(Bool(compile(pattern, text, budget)?.is_match(&Subject::new(text.as_bytes()))))
        }),
    ),
    (
        &["<string>.find(string) -> string"],
        run!(|budget| [String(text), String(pattern)] => find(text, pattern, budget)),
    ),
    (
        &["<string>.findAll(string) -> list(string)", "<string>.findAll(string, int) -> list(string)"],
        run! { |budget|
            [String(text), String(pattern)] => find_all(text, pattern, usize::MAX, budget),
            [String(text), String(pattern), Int(most)] => find_all(text, pattern, at_most(*most), budget),
        },
    ),
];

/// A rough count of the pattern's states: `x{500}` has 500.
fn states(pattern: &str) -> usize {
    let bounds = pattern
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split_once('}')?.0.rsplit(',').find_map(|it| it.parse::<u16>().ok()));
    pattern.len() + bounds.map(usize::from).sum::<usize>()
}

/// Also pays for a search of `text`, which may visit every state at every byte.
fn compile(pattern: &str, text: &str, budget: &Budget) -> Result<Arc<Pattern>, Fault> {
    let states = states(pattern);
    let has_unicode_class = pattern.contains("\\p") || pattern.contains("\\P");
    budget.spend(PATTERN_STEPS + states * if has_unicode_class { PATTERN_STEPS } else { 1 })?;
    budget.spend_bytes(text.len().saturating_mul(states / 4))?;
    Pattern::cached(pattern.as_bytes())
        .or(Err(Fault::Invalid("the regular expression is invalid or too large")))
}

fn find<'a>(text: &str, pattern: &str, budget: &Budget) -> Outcome<'a> {
    let first = compile(pattern, text, budget)?.matches(&Subject::new(text.as_bytes())).next();
    Ok(Value::text(first.and_then(|span| text.get(span)).unwrap_or("")))
}

fn find_all<'a>(text: &str, pattern: &str, most: usize, budget: &Budget) -> Outcome<'a> {
    let (pattern, subject) = (compile(pattern, text, budget)?, Subject::new(text.as_bytes()));
    texts(pattern.matches(&subject).take(most).filter_map(|span| text.get(span)), budget)
}
