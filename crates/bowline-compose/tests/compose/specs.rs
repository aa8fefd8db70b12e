//! SimpleSchema, and the defaulting and validation of a spec.

use bowline_compose::{Definition, FieldPath};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{assert_all_say, listed, parse, refusal, rgd};

/// Every type and marker. The API server is given the same schema and specs.
pub const SCHEMA: &str = r#"
types:
  Port:
    name: Name
    number: integer | default=80 minimum=1 maximum=65535 immutable=true
  Name: string | required=true minLength=2 maxLength=4
  Range: {low: integer, high: integer}
spec:
  tier: string | enum="web, db" default=web description="Which tier"
  size: integer | enum=1,2,4
  ratio: float | minimum=0.5 maximum=2
  debug: boolean | default=false
  motd: string | default="a\nb"
  token: string | pattern="^\d+$" immutable=true
  extra: object
  tags: '[]string | uniqueItems=true minItems=1 maxItems=2'
  ports: '[]Port | listType=map listMapKey=name'
  grid: '[][]integer | default=[[1], []]'
  byName: map[string]Port
  range: Range | validation="self.low <= self.high"
  grows: integer | validation="self >= oldSelf"
  limits:
    cpu: {request: string | default=100m}
  owner:
    name: Name
    team: string | default=none
"#;

/// A spec, and what is said of it. Nothing is said of a valid one.
pub fn new_specs() -> Vec<(Value, &'static str)> {
    vec![
        (json!({}), ""),
        (json!({"tier": null, "size": null, "limits": {"cpu": null}, "byName": {"a": null}}), ""),
        (json!({"size": 4, "ratio": 2, "extra": {"a": [null]}, "owner": {"name": "éééé"}}), ""),
        (
            json!({"ports": [{"name": "aa"}, {"name": "bb", "number": 1}], "byName": {"x": {"name": "xx"}}}),
            "",
        ),
        (json!({"range": {"low": 1, "high": 1}, "grows": 0, "tags": ["a", "b"]}), ""),
        (json!({"tier": "hunter2"}), "`spec.tier` must be `web` or `db`"),
        (json!({"size": 3}), "`spec.size` must be `1`, `2` or `4`"),
        (json!({"size": 1.5}), "`spec.size` must be an integer, but is a float"),
        (json!({"ratio": 0.4}), "`spec.ratio` must be at least 0.5"),
        (json!({"debug": "hunter2"}), "`spec.debug` must be a boolean, but is a string"),
        (json!({"token": 12}), "`spec.token` must be a string, but is an integer [put it in quotes]"),
        (json!({"token": "hunter2"}), r"`spec.token` must match the pattern `^\d+$`"),
        (json!({"token": "٣"}), r"`spec.token` must match the pattern `^\d+$`"),
        (json!({"extra": []}), "`spec.extra` must be a map, but is a list"),
        (json!({"tags": []}), "`spec.tags` must have at least 1 item"),
        (json!({"tags": [null]}), "`spec.tags[0]` must be a string, but is null"),
        (
            json!({"tags": ["hunter2", "hunter2"]}),
            "`spec.tags[1]` repeats item 0, and the items must be unique",
        ),
        (json!({"ports": [{"name": "aa"}, {"name": "aa"}]}), "`spec.ports[1]` has the same `name` as item 0"),
        (json!({"ports": [{"name": "aa", "number": 0}]}), "`spec.ports[0].number` must be at least 1"),
        (json!({"byName": {"a.b": {}}}), r#"`spec.byName["a.b"].name` is required"#),
        (json!({"owner": {"name": "hunter2"}}), "`spec.owner.name` must have at most 4 characters"),
        (json!({"range": {"low": 2, "high": 1}}), "`spec.range` breaks the rule `self.low <= self.high`"),
        (json!({"range": {"low": 2}}), "`spec.range` cannot be checked by the rule"),
        (json!({"teir": "web"}), "`spec.teir` is not a field of this composition [did you mean `tier`?]"),
    ]
}

pub fn deployed() -> Value {
    json!({"token": "1", "grows": 5, "ports": [{"name": "aa", "number": 1}], "byName": {"x": {"name": "xx"}}})
}

/// As [`new_specs`], for specs that follow [`deployed`].
pub fn changed_specs() -> Vec<(Value, &'static str)> {
    vec![
        (json!({}), ""),
        (json!({"token": "1", "grows": 6, "ports": [{"name": "bb"}, {"name": "aa", "number": 1}]}), ""),
        (json!({"token": "2"}), "`spec.token` is immutable"),
        (json!({"grows": 4}), "`spec.grows` breaks the rule `self >= oldSelf`"),
        (json!({"ports": [{"name": "bb"}, {"name": "aa"}]}), "`spec.ports[1].number` is immutable"),
        (json!({"byName": {"x": {"name": "xx", "number": 81}}}), "`spec.byName.x.number` is immutable"),
    ]
}

/// Fields that kro passes on and the API server then refuses, each with its OpenAPI form.
pub fn refused_by_the_server() -> Vec<(&'static str, Value, &'static str)> {
    let item = json!({"type": "object", "properties": {"a": {"type": "string"}}});
    let list = |items: &Value, list_type: &str, keys: &[&str]| json!({"type": "array", "items": items, "x-kubernetes-list-type": list_type, "x-kubernetes-list-map-keys": keys});
    let ruled = |rule: &str| json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule}]});
    vec![
        (
            "integer | default=0 minimum=1",
            json!({"type": "integer", "default": 0, "minimum": 1}),
            "`default` must be at least 1",
        ),
        (
            "string | default=a enum=b",
            json!({"type": "string", "default": "a", "enum": ["b"]}),
            "`default` must be `b`",
        ),
        ("[]Item | listType=map", list(&item, "map", &[]), "needs a `listMapKey`"),
        (
            "[]Item | listType=map listMapKey=a",
            list(&item, "map", &["a"]),
            "must be required or have a default",
        ),
        ("[]Item | listType=map listMapKey=b", list(&item, "map", &["b"]), "is not a field of the items"),
        ("[]Item | uniqueItems=true", list(&item, "set", &[]), "only scalars and plain lists"),
        ("[]Fixed", list(&ruled("self == oldSelf"), "atomic", &[]), "nothing identifies them"),
        ("integer | validation=self", ruled("self"), "must give a bool, but this one gives int"),
        ("integer | validation=self.a", ruled("self.a"), "the validation rule is not valid"),
    ]
}

fn field(text: &str) -> String {
    let types = "types: {Item: {a: string}, Fixed: integer | immutable=true}";
    refusal(&rgd(&format!("spec: {{a: {}}}\n{types}", json!(text)), ""))
}

fn said(definition: &Definition, spec: &Value, previous: Option<&Value>, unknown: &[FieldPath]) -> String {
    let violations = definition.spec().admit(spec, previous, unknown).err().unwrap_or_default();
    listed(&violations.into_iter().map(|violation| violation.error).collect::<Vec<_>>())
}

#[test]
fn markers_become_openapi() {
    let schema = parse(&rgd(SCHEMA, "")).unwrap().spec().to_openapi();
    let name = json!({"type": "string", "minLength": 2, "maxLength": 4});
    let immutable = json!([{"rule": "self == oldSelf", "message": "field is immutable"}]);
    let number = json!({"type": "integer", "default": 80, "minimum": 1, "maximum": 65535, "x-kubernetes-validations": immutable});
    let port =
        json!({"type": "object", "required": ["name"], "properties": {"name": name, "number": number}});
    let fields = &schema["properties"];
    assert_eq!(fields["byName"], json!({"type": "object", "additionalProperties": port}));
    assert_eq!(
        fields["tier"],
        json!({"type": "string", "enum": ["web", "db"], "default": "web", "description": "Which tier"})
    );
    assert_eq!(fields["extra"], json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    assert_eq!(fields["tags"]["x-kubernetes-list-type"], "set");
    let defaults = [&schema["default"], &fields["limits"]["default"], &fields["owner"]["default"]];
    assert_eq!(defaults, [&json!({}), &json!({}), &Value::Null]);
}

#[test]
fn defaults_fill_an_empty_spec() {
    assert_eq!(
        parse(&rgd(SCHEMA, "")).unwrap().spec().admit(&Value::Null, None, &[]).unwrap(),
        json!({"tier": "web", "debug": false, "motd": "a\nb", "grid": [[1], []], "limits": {"cpu": {"request": "100m"}}}),
    );
}

#[test]
fn a_fault_names_its_field_and_never_its_value() {
    let (definition, deployed) = (parse(&rgd(SCHEMA, "")).unwrap(), deployed());
    let new = new_specs().into_iter().map(|case| (case, None));
    for ((spec, expected), previous) in
        new.chain(changed_specs().into_iter().map(|case| (case, Some(&deployed))))
    {
        let said = said(&definition, &spec, previous, &[]);
        assert!(said.starts_with(expected) && said.is_empty() == expected.is_empty(), "{spec}: {said}");
        assert!(!said.contains("hunter2") && !said.contains('\n'), "{said}");
    }
}

#[test]
fn what_is_not_known_yet_is_skipped() {
    let definition = parse(&rgd(SCHEMA, "")).unwrap();
    let spec = json!({"size": "${a}", "token": "${a}", "tags": ["${a}", "${a}"], "range": {"low": 2, "high": "${a}"}, "owner": {}, "ratio": 9});
    let mut unknown = [&["size"][..], &["token"], &["range", "high"], &["owner", "name"]]
        .map(FieldPath::from_keys)
        .to_vec();
    unknown.extend([0, 1].map(|index| FieldPath::from_keys(["tags"]).index(index)));
    assert_eq!(said(&definition, &spec, Some(&deployed()), &unknown), "`spec.ratio` must be at most 2");
}

#[test]
fn a_faulty_field_is_refused() {
    assert_all_say(refused_by_the_server().into_iter().map(|(text, _, expected)| (field(text), expected)));
    assert_all_say([
        (field("int"), "unknown type `int` [did you mean `integer`?]"),
        (field("[]Itme"), "did you mean `Item`?"),
        (field("string default=a"), "put `|` between"),
        (field("map[integer]string"), "the keys of a map must be strings"),
        (field("[]"), "the type is missing"),
        (field("string |"), "no marker follows"),
        (field("string | default=two words"), "8:37: `words` is not a marker"),
        (field("string | required=true | default=a"), "write `|` once"),
        (field("string | defualt=a"), "did you mean `default`?"),
        (field("string | default=\"a"), "unmatched quote"),
        (field("[]string | default=[\"a\""), "unmatched bracket"),
        (field("[]string | default=[a]"), "`default` must be JSON"),
        (field("integer | default=1.5"), "`default` must be an integer"),
        (field("string | required=yes"), "must be `true` or `false`"),
        (field("string | enum=a,,b"), "none empty"),
        (field("boolean | enum=true"), "applies only to strings and integers"),
        (field("integer | minLength=1"), "applies only to strings"),
        (field("string | pattern=(?=a)"), "not a valid regular expression"),
        (field("[]string | uniqueItems=true listType=atomic"), "the list type is already `set`"),
        (field("[]Item | listMapKey=a"), "`listMapKey` needs `listType=map`"),
        (refusal(&rgd("spec: {a: [string]}", "")), "write a list type in quotes"),
        (refusal(&rgd("types: {A: {b: B}, B: '[]A'}", "")), "in a cycle: A -> B -> A"),
    ]);
}

#[test]
fn named_types_cannot_grow_without_bound() {
    let types = |count: usize, fields: &[&str]| {
        let uses =
            |level: usize| fields.iter().map(|name| format!("{name}: T{}, ", level + 1)).collect::<String>();
        let types: String = (0..count).map(|level| format!("T{level}: {{{}}}, ", uses(level))).collect();
        refusal(&rgd(&format!("spec: {{a: T0}}\ntypes: {{{types} T{count}: string | default=a}}"), ""))
    };
    assert_all_say([
        (types(60, &["a", "b"]), "BOWLINE_LIMIT_YAML_ALIAS_NODES"),
        (types(1000, &["a"]), "BOWLINE_LIMIT_YAML_DEPTH"),
        (types(250, &["a"]), "accepted"),
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_defaults_of_an_accepted_field_are_valid_and_final(
        name in r"(\[\]|map\[string\]){0,2}(string|integer|float|boolean|object)",
        markers in r#"( (default|default|enum|minimum|maxLength|minItems|uniqueItems|pattern|immutable)=(1|-2|0\.5|true|a|\[\]|\[1,1\]|\{\}|\{"a":\[\]\}|"a,b")){1,3}"#,
    ) {
        match parse(&rgd(&format!("spec: {{a: {}}}", json!(format!("{name} |{markers}"))), "")) {
            Ok(definition) => {
                let spec = definition.spec().admit(&Value::Null, None, &[]).unwrap();
                prop_assert_eq!(definition.spec().admit(&spec, Some(&spec), &[]), Ok(spec));
            }
            Err(errors) => prop_assert!(errors.iter().all(|error| error.location.as_ref().unwrap().line == Some(8))),
        }
    }
}
