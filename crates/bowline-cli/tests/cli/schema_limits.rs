//! Checking a values schema has a limit on its work.

use serde_json::{Map, Value, json};

use crate::support::{Run, TestStack};

const LIMIT: &str = "BOWLINE_LIMIT_SCHEMA_STEPS";

/// Renders under a tenth of the usual limit, which a debug build reaches sooner.
fn check(schema: &Value, values: &Value) -> Run {
    let stack = TestStack::offline("schema");
    stack
        .chart("app", &[])
        .file("app/values.schema.json", schema.to_string())
        .file("app/values.yaml", values.to_string());
    stack.start(stack.command("template x ./app").env(LIMIT, "1000000")).finish()
}

/// Definitions that each use the next as `level` says, and end in `last`.
fn chain(levels: usize, level: impl Fn(Value) -> Value, last: Value) -> Value {
    let define = |index| (format!("d{index}"), level(json!({"$ref": format!("#/$defs/d{}", index + 1)})));
    let definitions: Map<_, _> = (0..levels).map(define).chain([(format!("d{levels}"), last)]).collect();
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

#[test]
fn references_that_multiply_are_refused_by_the_limit() {
    let levels: [fn(Value) -> Value; 6] = [
        |next| json!({"allOf": [next, next]}),
        |next| json!({"anyOf": [next, next]}),
        |next| json!({"oneOf": [next, {"not": next}]}),
        |next| json!({"if": next, "else": next}),
        |next| json!({"dependentSchemas": {"a": next, "b": next}}),
        |next| json!({"allOf": [next], "unevaluatedProperties": false}),
    ];
    for level in levels {
        check(&chain(40, level, json!({"type": "string"})), &json!({"a": 1, "b": 2}))
            .fails_with(&["values.schema.json", LIMIT]);
    }
}

#[test]
fn a_small_schema_that_multiplies_along_the_values_is_refused() {
    let schema = json!({"properties": {"a": {"$ref": "#"}}, "patternProperties": {"a": {"$ref": "#"}}, "required": ["b"]});
    let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({"a": inner}));
    check(&schema, &nested(40)).fails_with(&[LIMIT]);
    check(&schema, &nested(2)).fails_with(&["\"b\" is a required property"]);
}

#[test]
fn references_in_a_circle_end() {
    check(&json!({"allOf": [{"$ref": "#"}]}), &json!({})).succeeds();
    let all: Vec<_> = (0..20).map(|index| json!({"$ref": format!("#/$defs/d{index}")})).collect();
    let definitions: Map<_, _> = (0..20).map(|index| (format!("d{index}"), json!({"allOf": all}))).collect();
    check(&json!({"$ref": "#/$defs/d0", "$defs": definitions}), &json!({})).fails_with(&[LIMIT]);
}

#[test]
fn patterns_count_by_their_size_and_by_the_text_that_they_search() {
    let large = |index| format!("^{index}[^a]{{1000}}");
    let by_value: Map<_, _> =
        (0..5000).map(|index| (index.to_string(), json!({"pattern": large(index)}))).collect();
    check(&json!({"properties": by_value}), &json!({})).fails_with(&[LIMIT]);
    let by_key: Map<_, _> = (0..5000).map(|index| (large(index), json!(true))).collect();
    check(&json!({"patternProperties": by_key}), &json!({})).fails_with(&[LIMIT]);
    check(&json!({"properties": {"a": {"pattern": large(0)}}}), &json!({"a": "b".repeat(500_000)}))
        .fails_with(&[LIMIT]);

    let backtracking = json!({"patternProperties": {"^(a+)+$": false}});
    check(&backtracking, &json!({"a".repeat(100) + "b": 1})).succeeds();
}

#[test]
fn only_so_many_failures_are_gathered_and_listed() {
    let schema = json!({"additionalProperties": {"items": {"type": "string"}}});
    let run = check(&schema, &json!({"a": vec![1; 500]})).fails_with(&["(500 failures)"]);
    assert_eq!(run.stderr.matches("is not of type").count(), 100);

    let long_key = "k".repeat(1000);
    check(&schema, &json!({long_key: vec![1; 100_000]})).fails_with(&["no further failure was looked for"]);
}

#[test]
fn a_file_that_a_schema_refers_to_is_not_quoted() {
    let other = TestStack::offline("other");
    other.file("logins.json", r#"{"auth": "HUSH", "entry": {"type": "HUSH"}, "list": {"minimum": "HUSH"}}"#);
    for pointer in ["auth", "entry", "list"] {
        let schema = json!({"$ref": format!("file://{}#/{pointer}", other.path("logins.json").display())});
        let run = check(&schema, &json!({})).fails_with(&["the values schema is invalid"]);
        assert!(!run.to_string().contains("HUSH"), "{run}");
    }
}

#[test]
fn a_file_that_a_schema_refers_to_is_not_sealed() {
    let stack = TestStack::new("schema-file");
    let schema = json!({"$ref": format!("file://{}", stack.path("../logins.json").display())});
    stack.file("../logins.json", r#"{"auth": "HUSH", "required": ["size"]}"#).chart("app", &[]);
    stack.file("app/values.schema.json", schema.to_string()).app("set: {size: 1}");
    stack.run("seal --out ../sealed").succeeds();
    let archive = std::fs::File::open(stack.path("../sealed/inputs.tar.gz")).unwrap();
    let packed = std::io::read_to_string(flate2::read::GzDecoder::new(archive)).unwrap();
    assert!(packed.contains("logins.json") && !packed.contains("HUSH"));

    stack.run("diff --sealed-dir ../sealed").succeeds();
    stack.file("../logins.json", r#"{"required": ["colour"]}"#);
    stack.run("diff --sealed-dir ../sealed").fails_with(&["colour"]);
}
