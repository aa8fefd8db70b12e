//! Sprig's functions for strings, patterns, numbers, dates, encodings, URLs, versions and cryptography.

mod generated;
mod secrets;

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use bowline_core::Diagnostic;

use crate::harness::{TestChart, assert_both_fail, assert_same};

const VALUES: &str = "{big: 1000000, m: {b: 1, a: x}, l: [1, a, null]}";

/// Every function that Helm offers.
const NAMES: &str = include_str!("names.txt");

fn cases(table: &str) -> Vec<&str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

/// How bowline alone fares with a template, whose output is dropped.
fn run(template: &str) -> Result<(), Diagnostic> {
    let caller = r#"{{ $_ := include "c/templates/_case" . }}"#;
    TestChart::new().file("templates/_case", template).file("templates/a.yaml", caller).bowline().map(drop)
}

#[test]
fn results_are_helm_s() {
    assert_same(VALUES, &cases(include_str!("same.txt")));
}

#[test]
fn failures_are_helm_s() {
    assert_both_fail(VALUES, &cases(include_str!("failing.txt")));
}

#[test]
fn huge_results_are_refused_by_a_named_limit() {
    for (expression, limit) in [
        (r#"repeat 9000000000000000000 "abc""#, "BYTES"),
        (r#"indent 9000000000000000000 "a\nb\nc""#, "BYTES"),
        (r#"repeat 20000 "\n" | nindent 20000"#, "BYTES"),
        (r#"repeat 20000 "a" | replace "a" (repeat 20000 "b")"#, "BYTES"),
        (r#"repeat 300 "a" | wrapWith 1 (repeat 1000000 "b")"#, "BYTES"),
        (r#"regexReplaceAll ".+" (repeat 20000 "a") (repeat 20000 "$0")"#, "BYTES"),
        (r#"repeat 50000000 "a" | regexMatch (repeat 20 "[ab]{1000}")"#, "STEPS"),
        ("randAlpha 1000000000000", "BYTES"),
        ("randBytes 9000000000000000000", "BYTES"),
        ("until 1000000000000", "ITEMS"),
        ("untilStep 9000000000000000000 -9000000000000000000 -1", "ITEMS"),
        ("seq 1000000000000", "ITEMS"),
        (r#"repeat 5000000 "," | split ",""#, "ITEMS"),
    ] {
        let error = run(&format!("{{{{ {expression} }}}}")).expect_err(expression);
        let variable = format!("BOWLINE_LIMIT_RENDER_{limit}");
        assert!(error.hint.as_deref().is_some_and(|hint| hint.contains(&variable)), "{expression}: {error}");
    }
}

#[test]
fn every_name_is_known() {
    let mention = |name: &str| format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}");
    assert_same("", &NAMES.split_whitespace().map(mention).collect::<Vec<_>>());
    assert_both_fail("", &["env", "expandenv"].map(mention));
}

/// Adds the words of the test data under `folder`: on each line, those from the first quote or action on.
fn collect_words(folder: &Path, words: &mut HashSet<String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            collect_words(&path, words);
            continue;
        }
        let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        let data = text.lines().filter_map(|line| Some(&line[line.find("{{").or_else(|| line.find('"'))?..]));
        words.extend(
            data.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).map(str::to_owned),
        );
    }
}

#[test]
fn every_name_has_a_case() {
    let mut words = HashSet::new();
    collect_words(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle"), &mut words);
    let untested: Vec<_> = NAMES.split_whitespace().filter(|name| !words.contains(*name)).collect();
    assert!(untested.is_empty(), "no case compares these with Helm: {untested:?}");
}
