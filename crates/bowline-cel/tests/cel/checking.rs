use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bowline_cel::{Declarations, Program, Type};
use bowline_core::Diagnose;
use serde_json::json;

use crate::support::{embedded, program, widget};

fn declarations() -> Declarations {
    let mut declarations = Declarations::new();
    declarations.variable("app", widget("app")).variable("other", widget("other"));
    declarations.function("object", vec![Type::String, Type::String], Type::Dyn);
    declarations
}

#[track_caller]
fn type_of(source: &str) -> Type {
    program(source).check(&declarations()).unwrap()
}

/// Each error as `offset: message (hint)`.
fn faults(program: &Program) -> Vec<String> {
    let errors = program.check(&declarations()).unwrap_err();
    errors.iter().map(|it| format!("{}: {it} ({})", it.offset, it.hint().unwrap_or_default())).collect()
}

#[test]
fn types_follow_the_schema() {
    for (source, expected) in [
        ("app.metadata.namespace + app.metadata.__namespace__", "string"),
        ("app.metadata.labels", "map(string, string)"),
        ("app.data.key", "bytes"),
        ("app.spec.max__dash__age + app.spec.`max-age`", "int"),
        ("app.spec.ratio", "double"),
        ("app.spec.port", "dyn"),
        ("app.spec.memory", "dyn"),
        ("app.spec.lost", "dyn"),
        ("[app.spec.since + app.spec.every, app.spec.day]", "list(timestamp)"),
        ("app.spec.extra.id", "string"),
        ("app.spec.extra.any.thing", "dyn"),
        ("app.spec.inner.kind", "string"),
        ("app.spec.tree.children[0].children[1].value", "int"),
        ("app.spec.circle[0][0].size()", "int"),
        ("app.spec.env.filter(it, has(it.value))", "list(object(app.spec.env[]))"),
        ("app.spec.env.transformMapEntry(i, it, {it.name: i})", "map(string, int)"),
        ("app.?status.ready", "optional(bool)"),
        ("app.?spec.tags.orValue([])", "list(string)"),
        ("app.status.ready ? app.spec : null", "object(app.spec)"),
        ("app.status.ready ? 1 : omit()", "dyn"),
        ("[[], {}]", "list(dyn)"),
        ("{}", "map(dyn, dyn)"),
        ("object('Service', app.metadata.name).spec", "dyn"),
        ("runtime.condition(app, 'Ready')", "object(kro.run.Condition)"),
    ] {
        assert_eq!(type_of(source).to_string(), expected, "{source}");
    }
}

#[test]
fn each_fault_is_reported_once_with_what_to_do() {
    assert_eq!(
        faults(&embedded("${ap.a.b}-${app.spec.replcas.x.y}-${app.spec.replicas}-${app.?metadata.name}")),
        [
            "2: `ap` is not defined here (did you mean `app`?)",
            "21: `app.spec` has no field `replcas` (did you mean `replicas`?)",
            "45: only a string can be part of a longer text, and this is int (convert it with `string(...)`)",
            "71: only a string can be part of a longer text, and this is optional(string) \
             (give the optional a fallback with `.orValue(...)`)",
        ]
    );
    for (source, expected) in [
        (
            "random.seededStrng(1, 'a')",
            "7: there is no function `random.seededStrng` (did you mean `random.seededString`?)",
        ),
        ("'a'.lowerASCII()", "4: there is no function `lowerASCII` (did you mean `lowerAscii`?)"),
        ("app.spec.replicas * 1.5", "18: `*` is not defined for (int, double) ()"),
        ("object('Service')", "0: `object` is not defined for (string) ()"),
        ("app.metadata.name.x", "18: expected an object or a map, found string ()"),
        ("app.spec.tags.all(it, it)", "22: expected bool, found string ()"),
        ("app.spec['replicas']", "8: `[]` is not defined for (object(app.spec), string) ()"),
        ("has(app.status.redy)", "0: `app.status` has no field `redy` (did you mean `ready`?)"),
    ] {
        assert_eq!(faults(&program(source)), [expected]);
    }
    let errors = program("'a'.charAt('b')").check(&declarations()).unwrap_err();
    assert_eq!(errors[0].notes(), ["there is `<string>.charAt(int) -> string`"]);
}

#[test]
fn with_extensions_an_object_takes_a_key_in_brackets() {
    let node = Type::object("outputs.cert-manager", [("port".to_owned(), Type::Int)]);
    let mut declarations = Declarations::new();
    declarations
        .allow_extensions()
        .variable("outputs", Type::object("outputs", [("cert-manager".to_owned(), node)]));
    assert_eq!(program("outputs['cert-manager'].port").check(&declarations), Ok(Type::Int));
    assert!(program("outputs['cert-manger']").check(&declarations).unwrap_err()[0].hint().is_some());
}

#[test]
fn a_result_fits_a_field_by_structure() {
    let fit = |result: &str, field: &str| type_of(result).fits(&type_of(field)).map_err(|it| it.to_string());
    for (result, field) in [
        ("app", "other"),
        ("app.spec.tree.children[0]", "other.spec.tree"),
        ("app.?spec.replicas", "other.spec.replicas"),
        ("app.spec.port", "other.spec.tags"),
        ("true", "other.spec.port"),
        ("{'name': 'a'}", "other.spec.env[0]"),
        ("app.spec.env[0]", "other.metadata.labels"),
        ("app.status", "other.spec.extra"),
        ("{'key': base64.encode(b'a')}", "other.data"),
        ("[]", "other.spec.env"),
    ] {
        assert_eq!(fit(result, field), Ok(()), "{result}");
    }
    for (result, field, message) in [
        ("1", "other.spec.ratio", "expected double, found int"),
        ("[1]", "other.spec.tags", "expected string, found int"),
        ("'a'", "other.spec.tags", "expected list(string), found string"),
        ("app.status", "other.metadata", "`app.status` has the field `ready`, which `other.metadata` lacks"),
        ("app.status", "other.metadata.labels", "in the field `ready`: expected string, found bool"),
        ("{'name': 1}", "other.spec.env[0]", "in the field `name`: expected string, found int"),
    ] {
        assert_eq!(fit(result, field), Err(message.to_owned()));
    }
}

#[test]
fn a_reference_is_resolved_once_and_only_when_it_is_used() {
    static LOOKUPS: AtomicUsize = AtomicUsize::new(0);
    let resolver = |_: &str| {
        LOOKUPS.fetch_add(1, Ordering::Relaxed);
        Some(json!({"type": "string"}))
    };
    let schema = json!({"type": "object", "properties": {"a": {"$ref": "A"}, "b": {"$ref": "B"}}});
    let root = Type::from_schema_with("root", &schema, Arc::new(resolver));
    assert_eq!(
        [root.field("a"), root.field("a"), root.field("c")],
        [Some(Type::String), Some(Type::String), None]
    );
    assert_eq!(LOOKUPS.load(Ordering::Relaxed), 1);
}
