//! The conformance cases of the CEL specification, read from `shared/corpus/cel` beside the checkout.

use std::collections::BTreeSet;
use std::fs;

use bowline_cel::{Bindings, Declarations, Program};
use bowline_core::Limits;
use serde_json::{Value as Json, json};

use crate::support::corpus;
use crate::textproto::Node;

const APPLICABLE: usize = 1673;

/// Each is explained in `docs/expressions.md`.
const FAILING: &[&str] = &[
    "basic/reserved_const/false",
    "basic/reserved_const/null",
    "basic/reserved_const/true",
    "bindings_ext/bind/shadowing_namespace_resolution",
    "bindings_ext/bind/shadowing_namespace_resolution_selector",
    "fields/qualified_identifier_resolution/ident_with_longest_prefix_check",
    "fields/qualified_identifier_resolution/list_field_select_unsupported",
    "fields/qualified_identifier_resolution/map_field_select",
    "fields/qualified_identifier_resolution/map_value_repeat_key",
    "fields/qualified_identifier_resolution/map_value_repeat_key_heterogeneous",
    "fields/qualified_identifier_resolution/qualified_ident",
    "fields/qualified_identifier_resolution/qualified_identifier_resolution_unchecked",
    "network_ext/ipv4/ipv4_equals_ipv6",
    "network_ext/ipv4/ipv4_not_equals_ipv6",
    "optionals/optionals/map_null_entry_no_such_key",
    "optionals/optionals/map_present_key_invalid_field",
    "string_ext/value_errors/indexof_out_of_range",
    "string_ext/value_errors/lastindexof_out_of_range",
    "timestamps/duration_converters/get_milliseconds",
];

#[test]
fn all_but_the_known_cases_pass() {
    let Some(folder) = corpus("cel") else { return };
    let (mut applicable, mut failing, mut reasons) = (0, BTreeSet::new(), Vec::new());
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "textproto")) {
        let file = Node::parse(&fs::read_to_string(&path).unwrap());
        for section in file.all("section") {
            for case in section.all("test").filter(|case| !builds_a_message(case.text_of("expr"))) {
                applicable += 1;
                if let Err(reason) = run(case) {
                    let name = [&file, section, case].map(|node| node.text_of("name")).join("/");
                    reasons.push(format!("{name}: {}: {reason}", case.text_of("expr")));
                    failing.insert(name);
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(&failing), FAILING, "\n{}", reasons.join("\n"));
    assert_eq!(applicable, APPLICABLE);
    assert!(failing.len() * 50 <= applicable);
}

#[test]
fn the_docs_list_the_failing_cases() {
    let docs = include_str!("../../../../docs/expressions.md");
    for name in FAILING {
        assert!(docs.contains(&format!("`{}`", name.rsplit('/').next().unwrap())), "{name}");
    }
}

/// Kubernetes objects are not protocol buffers, so `Name{field: 1}` does not apply.
fn builds_a_message(source: &str) -> bool {
    source.contains("TestAllTypes") || ["Value{", "Any{", "Struct{"].iter().any(|it| source.contains(it))
}

fn run(case: &Node) -> Result<(), String> {
    let parse = |source: &str| Program::parse(source, &Limits::default()).map_err(|error| error.to_string());
    let source = case.all("bindings").fold(case.text_of("expr").to_owned(), |body, binding| {
        let value = literal(binding.get("value").and_then(|it| it.get("value")).unwrap());
        format!("cel.bind({}, {value}, {body}\n)", binding.text_of("key"))
    });
    let program = parse(&source)?;
    let expects_error = case.get("eval_error").is_some();
    if case.text_of("disable_check") != "true" && !expects_error {
        program.check(Declarations::new().allow_extensions()).map_err(|errors| errors[0].to_string())?;
    }
    let (probe, expected) = match case.get("value") {
        Some(value) => probe(value, "result"),
        None if expects_error => ("type(result) == type".to_owned(), Json::Null),
        None => ("result".to_owned(), json!(true)),
    };
    match parse(&format!("cel.bind(result, {source}\n, {probe})"))?.evaluate(&Bindings::new()) {
        Err(_) if expects_error => Ok(()),
        Ok(Some(found)) if found == expected => Ok(()),
        found => Err(format!("expected {expected}, found {found:?}")),
    }
}

/// An expression that shows the exact type and content of `subject` as JSON, with what it must give if
/// `subject` is the expected `value`. JSON alone would lose bytes, NaN and the types of numbers.
fn probe(value: &Node, subject: &str) -> (String, Json) {
    let (kind, content) = &value.fields[0];
    let (clause, type_name, text) = match kind.as_str() {
        "list_value" => {
            let items = content.all("values").enumerate().map(|(index, item)| (index.to_string(), item));
            return probe_container("list", items, subject);
        }
        "map_value" => {
            let entries =
                content.all("entries").map(|it| (literal(it.get("key").unwrap()), it.get("value").unwrap()));
            return probe_container("map", entries, subject);
        }
        "bytes_value" => ("%x", "bytes", content.scalar.iter().map(|byte| format!("{byte:02x}")).collect()),
        "double_value" => {
            ("%s", "double", content.text().parse::<f64>().unwrap().to_string().replace("inf", "Infinity"))
        }
        "null_value" => ("%s", "null_type", "null".to_owned()),
        _ => ("%s", kind.trim_end_matches("_value").trim_end_matches("64"), content.text().to_owned()),
    };
    (format!("'%s {clause}'.format([type({subject}), {subject}])"), json!(format!("{type_name} {text}")))
}

fn probe_container<'a>(
    type_name: &str,
    members: impl Iterator<Item = (String, &'a Node)>,
    subject: &str,
) -> (String, Json) {
    let (probes, expected): (Vec<_>, Vec<_>) =
        members.map(|(key, it)| probe(it, &format!("{subject}[{key}]"))).unzip();
    let source = format!("[type({subject}) == {type_name}, size({subject}), [{}]]", probes.join(", "));
    (source, json!([true, expected.len(), expected]))
}

/// A value as CEL source.
fn literal(value: &Node) -> String {
    let (kind, content) = &value.fields[0];
    let entry = |it: &Node| ["key", "value"].map(|part| literal(it.get(part).unwrap())).join(": ");
    match kind.as_str() {
        "list_value" => format!("[{}]", content.all("values").map(literal).collect::<Vec<_>>().join(", ")),
        "map_value" => format!("{{{}}}", content.all("entries").map(entry).collect::<Vec<_>>().join(", ")),
        "object_value" => {
            let duration = &content.fields[0].1;
            format!("duration('{}s{}ns')", duration.text_of("seconds"), duration.text_of("nanos"))
        }
        "string_value" => json!(content.text()).to_string(),
        "bytes_value" => format!("b'{}'", content.scalar.escape_ascii()),
        "uint64_value" => format!("{}u", content.text()),
        "double_value" => format!("double('{}')", content.text()),
        "null_value" => "null".to_owned(),
        _ => content.text().to_owned(),
    }
}
