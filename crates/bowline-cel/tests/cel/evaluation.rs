use bowline_cel::{Bindings, Data, EvalError, Program};
use bowline_core::{Diagnostic, Limit, Limits};
use serde_json::{Value as Json, json};

use crate::support::{embedded, program, widget};

const SECRET: &str = "hunter2";

/// The same object is `app`, which has a schema, and `raw`, which has none.
fn evaluate(program: &Program) -> Result<Option<Json>, EvalError> {
    let object = json!({
        "metadata": {"name": "web", "namespace": "shop", "labels": {"z": "1", "a": "2"}},
        "data": {"password": "aHVudGVyMg==", "broken": SECRET.replace('u', "!")},
        "spec": {
            "replicas": 2.0, "ratio": 3, "prices": [], "port": "http", "max-age": 5,
            "since": "2024-01-02T03:04:05+01:00", "day": "2024-01-02", "every": "2d",
            "tags": ["a", "b"], "env": [{"name": "A", "value": "1"}, {"name": "B"}],
        },
        "status": null,
    });
    let (shape, secret) = (widget("app"), json!(SECRET));
    let mut bindings = Bindings::new();
    bindings
        .variable("app", Data::typed(&object, &shape))
        .variable("raw", &object)
        .variable("secret", &secret);
    bindings.function("object", |arguments| match arguments[0].as_str() {
        Some("Widget") => Ok(Data::typed(&object, &shape)),
        _ => Err("the kind must be a string".to_owned()),
    });
    program.evaluate(&bindings).map_err(|located| located.error)
}

#[test]
fn a_schema_gives_values_their_types() {
    for (source, expected) in [
        ("[string(app.data.password), raw.data.password]", json!([SECRET, "aHVudGVyMg=="])),
        ("app.data", json!({"password": "aHVudGVyMg==", "broken": "h!nter2"})),
        ("[app.spec.replicas + 1, app.spec.ratio / 2.0, raw.spec.ratio / 2]", json!([3, 1.5, 1])),
        ("app.spec.prices.sum() + 0.5", json!(0.5)),
        (
            "[app.spec.since, app.spec.day + app.spec.every]",
            json!(["2024-01-02T02:04:05Z", "2024-01-04T00:00:00Z"]),
        ),
        ("[app.spec.max__dash__age, app.metadata.__namespace__]", json!([5, "shop"])),
        ("[has(app.status), has(raw.status)]", json!([false, true])),
        ("[app.spec.tags == ['b', 'a'], raw.spec.tags == ['b', 'a']]", json!([true, false])),
        ("[app.spec.tags + ['a', 'c'], raw.spec.tags + ['a']]", json!([["a", "b", "c"], ["a", "b", "a"]])),
        (
            "app.spec.env + [{'name': 'A'}, {'name': 'C'}]",
            json!([{"name": "A"}, {"name": "B"}, {"name": "C"}]),
        ),
        ("string(object('Widget', 'web').data['password'])", json!(SECRET)),
        ("app.metadata.labels.map(key, key) + {'y': 1, 'b': 2}.map(key, key)", json!(["a", "z", "b", "y"])),
    ] {
        assert_eq!(evaluate(&program(source)), Ok(Some(expected)), "{source}");
    }
}

#[test]
fn omit_removes_what_holds_it() {
    assert_eq!(evaluate(&program("has(app.status) ? 1 : omit()")), Ok(None));
    assert_eq!(evaluate(&program("{'a': omit(), 'b': [1, omit()]}")), Ok(Some(json!({"b": [1]}))));
    assert_eq!(evaluate(&program("app.?status.ready")), Ok(Some(Json::Null)));
}

#[test]
fn missing_data_is_pending_and_named() {
    for (text, path) in [
        ("${app.spec.memory == '1Gi'}", "app.spec.memory"),
        ("${app.status.ready}", "app.status"),
        ("${raw.status.ready}", "raw.status.ready"),
        ("a-${app.spec.tags[2]}", "app.spec.tags[2]"),
        ("${app.metadata.labels[secret]}", "app.metadata.labels[secret]"),
        ("${app.spec.env.map(it, it.value)}", "it.value"),
        ("${database.host}", "database"),
        ("${object('Widget',\n  'db').absent}", "object('Widget', 'db').absent"),
        ("${true && app.spec.tree.value > 0}", "app.spec.tree"),
    ] {
        assert_eq!(evaluate(&embedded(text)), Err(EvalError::Pending { path: path.to_owned() }));
    }
    assert_eq!(evaluate(&program("app.status.ready || true")), Ok(Some(json!(true))));
}

#[test]
fn other_failures_are_final_and_quote_no_value() {
    for (text, message) in [
        ("${int(secret)}", "cannot evaluate `int(secret)`: the text is not a whole number in range"),
        ("${secret + 1}", "cannot evaluate `secret + 1`: it is not defined for (string, int)"),
        ("${secret.name}", "cannot evaluate `secret.name`: it is not defined for (string, string)"),
        (
            "${app.data.broken}",
            "cannot evaluate `app.data.broken`: the data does not have the format of its schema",
        ),
        ("${app.data.password}", "`app.data.password` gives a value of type bytes that has no JSON form"),
        ("a${raw.spec.ratio}", "`raw.spec.ratio` gives int, but only a string can be part of a longer text"),
        ("${object(1, secret)}", "cannot evaluate `object(1, secret)`: the kind must be a string"),
    ] {
        assert_eq!(evaluate(&embedded(text)).unwrap_err().to_string(), message);
    }
    for source in
        ["json.unmarshal(secret)", "'a'.matches(secret + '(')", "url(secret)", "('%' + secret).format([1])"]
    {
        let error = evaluate(&program(source)).unwrap_err();
        assert!(
            !error.is_pending() && !format!("{:?}", Diagnostic::from(error)).contains(SECRET),
            "{source}"
        );
    }
}

#[test]
fn only_what_is_read_of_an_object_costs_anything() {
    let large = json!({"items": vec![json!({"name": "a".repeat(100)}); 10_000]});
    let limits = Limits::default().with(Limit::ExpressionSteps, 50);
    let program = Program::parse("size(large.items) + size(large.items[9999].name)", &limits).unwrap();
    assert_eq!(program.evaluate(Bindings::new().variable("large", &large)), Ok(Some(json!(10_100))));
}
