//! Tests run on threads with 2 MiB of stack.

use bowline_cel::{Bindings, Declarations, EvalError, Program, SyntaxError, TypeError};
use bowline_core::{Diagnose, Limit, Limits};
use serde_json::json;

use crate::support::program;

fn nested(open: &str, core: &str, close: &str, times: usize) -> String {
    [open.repeat(times), core.to_owned(), close.repeat(times)].concat()
}

/// Binds `a` again and again to `step`, which uses the `a` before it.
fn rebound(start: &str, step: &str, times: usize, end: &str) -> String {
    format!("cel.bind(a, {start}, {})", nested(&format!("cel.bind(a, {step}, "), end, ")", times))
}

fn refused_in_parsing(text: &str, limits: &Limits) -> Limit {
    match Program::embedded(text, limits).map(drop).map_err(|located| located.error) {
        Err(SyntaxError::Limit(exceeded)) => exceeded.limit,
        other => panic!("{text:.60}: {other:?}"),
    }
}

fn refused_in_evaluation(source: &str, limits: &Limits) -> Limit {
    match Program::parse(source, limits).unwrap().evaluate(&Bindings::new()).map(drop).map_err(|it| it.error)
    {
        Err(EvalError::Limit(exceeded)) => exceeded.limit,
        other => panic!("{source:.60}: {other:?}"),
    }
}

const NESTINGS: [(&str, &str, &str); 10] = [
    ("(", "1", ")"),
    ("[", "1", "]"),
    ("-(", "1", ")"),
    ("dyn(", "1", ")"),
    ("", "1", "+1"),
    ("", "'a'", ".trim()"),
    ("", "dyn({})", ".?a"),
    ("false?1:", "1", ""),
    ("optional.of(", "1", ")"),
    ("[1].all(x,", "true", ")"),
];

#[test]
fn deep_nesting_and_long_chains_are_refused() {
    for (open, core, close) in NESTINGS {
        let text = format!("${{{}}}", nested(open, core, close, 5_000));
        assert_eq!(refused_in_parsing(&text, &Limits::default()), Limit::ExpressionDepth);
    }
    let long = format!("${{'{}'}}", "a".repeat(100_000));
    assert_eq!(refused_in_parsing(&long, &Limits::default()), Limit::ExpressionBytes);
}

#[test]
fn nesting_up_to_the_limit_works() {
    let sources = NESTINGS.map(|(open, core, close)| nested(open, core, close, 245));
    for source in
        sources.into_iter().chain([nested("", "true", "&&true", 10_000), nested("!", "true", "", 10_000)])
    {
        let program = program(&source);
        assert!(program.references().is_empty());
        program.check(&Declarations::new()).unwrap();
        program.evaluate(&Bindings::new()).unwrap();
    }
}

#[test]
fn variables_cannot_build_endless_types_or_values() {
    let deep = rebound("1", &nested("[", "a", "]", 100), 100, "a");
    assert_eq!(refused_in_evaluation(&deep, &Limits::default()), Limit::ExpressionDepth);
    for source in [deep, rebound("1", "{a: a}", 100, "a")] {
        let errors = program(&source).check(&Declarations::new()).unwrap_err();
        assert!(matches!(errors[0].error, TypeError::Limit(_)));
    }
}

#[test]
fn costly_work_is_refused() {
    let limits = Limits::default().with(Limit::ExpressionSteps, 100_000);
    let doubled = |end: &str| rebound("[1]", "[a, a]", 60, end);
    for source in [
        "lists.range(9223372036854775807)",
        "random.seededString(9223372036854775807, 'a')",
        "cel.bind(a, lists.range(999), a.map(x, a.map(y, a.map(z, 1))))",
        "cel.bind(a, lists.range(999), a.all(x, a.all(y, true))) || true",
        "lists.range(9999).distinct()",
        "cel.bind(a, random.seededString(9999, 'a'), a.replace('', a))",
        "cel.bind(a, random.seededString(9999, 'a'), a.split('').join(a))",
        "random.seededString(9999, 'a').matches('.{999}!')",
        &rebound("'a'", "a + a", 60, "a"),
        &rebound("[1]", "a + a", 60, "a"),
        &rebound("'\"'", "json.marshal(a)", 60, "a"),
        &doubled("a"),
        &doubled("a == a"),
        &doubled("a.flatten(99)"),
        &doubled("'%s'.format([a])"),
        &rebound("{}", "{'x': a, 'y': a}", 60, "a.deepMerge(a)"),
    ] {
        assert_eq!(refused_in_evaluation(source, &limits), Limit::ExpressionSteps, "{source:.60}");
    }
    assert_eq!(refused_in_parsing(&r#""${""#.repeat(5_000), &limits), Limit::ExpressionSteps);
}

#[test]
fn the_default_allows_large_collections_and_says_how_to_allow_more() {
    let sum =
        program("lists.range(10000).map(i, {'name': 'item-' + string(i)}).map(it, size(it.name)).sum()");
    assert_eq!(sum.evaluate(&Bindings::new()), Ok(Some(json!(88_890))));
    let error = program("lists.range(9999999)").evaluate(&Bindings::new()).unwrap_err();
    assert_eq!(error.to_string(), "the limit of 5000000 steps of an expression is exceeded");
    assert!(error.hint().unwrap().ends_with("BOWLINE_LIMIT_EXPRESSION_STEPS"));
}
