//! Outputs, inputs and readiness rules.

use bowline_core::{Diagnostic, ObjectRef};
use bowline_stack::{Changes, OutputError, OutputValues, Selector, Verdict};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{names, node, releases, stack};

const SHOP: &str = r#"
releases:
  - {name: db, chart: c, cluster: {name: data}, outputs: {host: h, port: 1}}
  - name: api
    chart: c
    inputs:
      typed: [yes, "yes", 0755, 9007199254740993, 1.5, ~, ---, 2024-01-01]
      db:
        port: ${outputs.db.port + 1}
        url: pg://me:HUSH@${outputs["default/db"].host}
      gone: ["${omit()}"]
"#;

#[test]
fn inputs_are_typed_and_computed() {
    let plan = stack(SHOP).plan();
    let (db, inputs) = (node(&plan, "db"), node(&plan, "api").templated().next().unwrap());
    let given = |values: Value| OutputValues::from([(db.id.clone(), values.as_object().unwrap().clone())]);
    assert_eq!(
        Value::from(inputs.evaluate(&given(json!({"host": "h", "port": 1}))).unwrap()),
        json!({
            "typed": [true, "yes", 493, 9_007_199_254_740_993_i64, 1.5, null, "---", "2024-01-01"],
            "db": {"port": 2, "url": "pg://me:HUSH@h"},
            "gone": [],
        })
    );
    let missing = inputs.evaluate(&given(json!({"host": "h"}))).unwrap_err();
    assert!(missing.to_string().starts_with("stack.yaml:9:"), "{missing}");
    assert_eq!(missing.message, "`outputs.db.port` is not set");

    let partial = inputs.partial();
    assert_eq!(partial.values["db"]["port"], "${outputs.db.port + 1}");
    assert_eq!(partial.unknown, [["db", "port"], ["db", "url"], ["gone", "0"]]);
    assert_eq!(inputs.place_of(["db", "url", "deeper"]).to_string(), "stack.yaml:10:9");

    let shown = &serde_json::to_value(node(&plan, "api")).unwrap()["inputs"];
    assert_eq!(shown["db"]["url"], r#"***${outputs["default/db"].host}"#);
    assert_eq!(shown["typed"][0], "***");
}

#[test]
fn a_reference_orders_but_does_not_demand_its_producer() {
    let plan = stack(SHOP).plan();
    assert_eq!(node(&plan, "api").needs[0].reasons()[0], "reads the output `port` at stack.yaml:9:17");
    for (include_deps, expected) in [(false, "api"), (true, "db api")] {
        let selector = Selector { releases: vec!["api".to_owned()], include_deps, ..Selector::default() };
        let selected = plan.select(&selector, &Changes::default()).unwrap();
        assert_eq!(names(&selected, 0..selected.nodes().len()), expected);
        assert_eq!(node(&selected, "api").references[0].producer.as_str(), "data/default/db");
    }
}

#[test]
fn bad_expressions_are_found_at_load() {
    let root = r#"
releases:
  - name: a
    chart: c
    inputs:
      a: ${outputs["d" + "b"].host}
      b: "${outputs.cert-manager.host}"
      ${c}: 1
    outputs:
      a: ${omit()}
    apply:
      readyWhen:
        - {kind: A, expression: "${size(self.status)}"}
        - {kind: A, expression: self.ready}
"#;
    assert_snapshot!(stack(root).messages(), @r#"
    error: stack.yaml:6:12: the node whose outputs are read cannot be computed
      hint: name it, as in `outputs.db` or `outputs["data/db"]`
    error: stack.yaml:7:26: `manager` is not defined here
      hint: a name with `-` in it goes in brackets, as in `outputs["cert-manager"]`
    error: stack.yaml:8:7: a key cannot hold `${...}`
      hint: compute the whole mapping in one expression
    error: stack.yaml:10:12: an output cannot be omitted
      hint: give `null`, and omit it where it is read
    error: stack.yaml:13:33: the expression must give true or false, but its type is int
    error: stack.yaml:14:33: `expression` must be one `${...}` and nothing else, but is `self.ready`
      hint: write it as `${self.status.phase == "Ready"}`
    "#);
}

#[test]
fn references_must_lead_to_one_declared_output() {
    let tree = releases(&[
        "a, inputs: {v: '${outputs.db.host}'}",
        "b, inputs: {v: '${outputs.cahce.host}'}",
        "c, inputs: {v: '${outputs.cache.hots}'}",
        "cache, outputs: {host: h}",
        "db, cluster: {name: east}",
        "db, cluster: {name: west}",
    ]);
    assert_snapshot!(tree.messages(), @r#"
    error: stack.yaml:2:40: `db` names several nodes
      hint: write one of `outputs["east/default/db"]`, `outputs["west/default/db"]`
    error: stack.yaml:3:40: there is no node `cahce` to read outputs from
      hint: did you mean `cache`?
    error: stack.yaml:4:40: `cache` has no output `hots`
      hint: did you mean `host`?
    "#);
    assert_snapshot!(releases(&["a, inputs: {v: '${outputs.a.x}'}, outputs: {x: y}"]).messages(), @r"
    error: stack.yaml:2:40: the needs form a cycle: default/default/a -> default/default/a
      note: `default/default/a` needs `default/default/a`: reads the output `x` at stack.yaml:2:40
      hint: remove one of these needs
    ");
}

#[test]
fn outputs_read_live_objects() {
    let root = r#"
manifests:
  - name: m
    path: m
    outputs:
      password: ${string(object("Secret", "db").data["password"]) + object("Secret", "db").type}
      near: ${object("Service", "postgres").spec.ip}
      far: ${object("Service", "other", "postgres").spec.ip}
      later: ${object("Service", "postgres").status.address}
      misspelt: ${object("Service", "postgers").spec}
      computed: ${object("Ser" + "vice", "postgres").spec.ip}
"#;
    let objects = [
        (
            ObjectRef::new("", "Secret", Some("default"), "db"),
            json!({"data": {"password": "cHc="}, "type": "T"}),
        ),
        (ObjectRef::new("", "Service", Some("other"), "postgres"), json!({"spec": {"ip": 2}})),
        (
            ObjectRef::new("", "Service", Some("default"), "postgres"),
            json!({"spec": {"ip": 1}, "status": {}}),
        ),
    ];
    let objects: Vec<_> = objects.iter().map(|(id, live)| (id, live)).collect();
    let plan = stack(root).plan();
    let outputs = &node(&plan, "m").outputs;
    let value = |name: &str| outputs[name].evaluate(&objects);

    assert_eq!(
        ["password", "near", "far"].map(|name| value(name).unwrap()),
        [json!("pwT"), json!(1), json!(2)]
    );
    assert!(
        matches!(value("later"), Err(OutputError::Pending { path, .. }) if path.ends_with("status.address"))
    );
    assert_eq!(
        Diagnostic::from(value("misspelt").unwrap_err()).hint.as_deref(),
        Some("did you mean `postgres`?")
    );
    assert_eq!(["password", "near", "computed"].map(|name| outputs[name].is_secret()), [true, false, true]);
    assert_eq!(outputs["far"].kinds(), Some(["Service".to_owned()].into()));
}

#[test]
fn all_readiness_rules_of_a_kind_must_hold() {
    let root = r#"
defaults: {apply: {readyWhen: [{kind: Db, expression: "${self.status.up}"}]}}
releases:
  - {name: a, chart: c, apply: {readyWhen: [{group: g, kind: Db, expression: "${self.status.count > 1}"}]}}
"#;
    let plan = stack(root).plan();
    let judge = |group, kind, status: Value| {
        node(&plan, "a")
            .apply
            .ready_when
            .judge(&ObjectRef::new(group, kind, None, "x"), &json!({"status": status}))
    };
    let waiting = |reason: &str| Some(Verdict::Waiting(reason.to_owned()));
    assert_eq!(judge("g", "Other", json!({})), None);
    assert_eq!(judge("g", "Db", json!({})), waiting("`self.status.up` is not set in `${self.status.up}`"));
    assert_eq!(
        judge("g", "Db", json!({"up": true, "count": 1})),
        waiting("`${self.status.count > 1}` is false")
    );
    assert_eq!(judge("g", "Db", json!({"up": true, "count": 2})), Some(Verdict::Ready));
    assert_eq!(judge("h", "Db", json!({"up": true})), Some(Verdict::Ready));
    assert!(matches!(judge("g", "Db", json!({"up": "yes"})), Some(Verdict::Failed(_))));
}

#[test]
fn aliases_cannot_nest_inputs_beyond_the_limit() {
    let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(200), "]".repeat(200));
    let root = format!(
        "x-a: &a {}\nreleases: [{{name: a, chart: c, inputs: {{v: {}}}}}]",
        nested("1"),
        nested("*a")
    );
    assert!(stack(root).messages().contains("BOWLINE_LIMIT_YAML_DEPTH"));
}

#[test]
fn a_placeholder_is_an_error_that_shows_the_escape() {
    let release =
        |text: &str| stack(format!("releases: [{{name: a, chart: c, inputs: {{to: ['{text}']}}}}]"));
    for (text, escape) in [
        ("${1}", r#"`${"${1}"}`"#),
        ("/v2/${12}/${2}", r#"`${"${12}"}`"#),
        ("${type}", r#"`${"${type}"}`"#),
        ("${HOME}", r#"`${"${x}"}`"#),
        ("${1:-none}", r#"`${"${x}"}`"#),
    ] {
        let spec = format!("compositions: [{{name: a, definition: d, spec: {{to: '{text}'}}}}]");
        let output = format!("manifests: [{{name: a, path: p, outputs: {{to: '{text}'}}}}]");
        for messages in [release(text), stack(spec), stack(output)].map(|tree| tree.messages()) {
            assert!(messages.starts_with("error: stack.yaml:1:") && messages.contains(escape), "{messages}");
        }
    }
    for (text, value) in [(r#"/${"${1}"}"#, json!("/${1}")), ("${1 + 1}", json!(2)), ("${true}", json!(true))]
    {
        let plan = release(text).plan();
        let values = node(&plan, "a").templated().next().unwrap().evaluate(&OutputValues::new()).unwrap();
        assert_eq!(values["to"][0], value);
    }
}
