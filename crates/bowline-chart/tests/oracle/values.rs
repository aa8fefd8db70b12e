//! The `--set` family, coalescing, subcharts and schemas.

use serde_json::{Map, Value as Json, json};

use crate::harness::{Random, TestChart};

/// Prints the values with the types of their numbers.
const SHOW: &str = r#"{{ printf "%#v" .Values }} {{ printf "%s" .Values }}"#;

/// A chart file with more lines, and a template that prints the chart's values and dependencies.
fn with_chart(chart: TestChart, folder: &str, name: &str, more: &str, values: &str) -> TestChart {
    chart
        .file(&format!("{folder}Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"))
        .file(&format!("{folder}values.yaml"), values)
        .file(
            &format!("{folder}templates/show.yaml"),
            "# {{ toJson .Values }}\n# {{ toJson .Chart.Dependencies }}",
        )
}

#[test]
fn assignments_are_typed_and_ordered() {
    TestChart::new()
        .flag("--set-literal", r"lit.a,b[1]=x,y\z")
        .flag("--set-string", "s=1,t=null,u={1,true},a=string")
        .flag("--set", "a=1,b=1.5,c=007,d=TRUE,e=,f=-3,g=yes,h=-07,i=null,j=+4,k=9223372036854775808,z=0")
        .flag("--set", r"x\.y=a\,b,l={1,b}m[1].k=v,n={},o=[],p=b=c,q[1][2]=é,r=a\")
        .flag("--set", "gone[0].a=")
        .flag("--set", "kept[0].a=1,kept[0].b=")
        .flag("--set-json", r#"js={"b":1}, jl=[2] jn=,file.l[0]=1e3"#)
        .flag("--set-json", r#" {"file": {"b": 2}}"#)
        .flag("--values", "file: {a: 1, l: [a, b]}\n---\nfile: {c: 3}")
        .assert_cases(&[SHOW]);
}

#[test]
fn malformed_assignments_are_refused() {
    for text in ["a", "a=1,a.b=2", "a=null,a[0]=1", "a[0]=1,a[0][0]=1", "a={b", "a[65537]=1"] {
        TestChart::new().flag("--set", text).assert_refused();
    }
}

/// An assignment below the key `root`. Names and indexes are few, so that several of them meet.
fn random_assignment(random: &mut Random, root: usize, flag: &str) -> String {
    let mut text = format!("k{root}");
    for _ in 0..random.below(4) {
        text += random.pick(&[".a", ".a", ".b", r".c\.d", "[0]", "[0]", "[2]", ". é"]);
    }
    let values: &[&str] = match flag {
        "--set-json" => &["1", "null", "", r#"{"a":[1,{}]}"#, "[[],2.5]", r#" "a,b" "#],
        _ => &[
            "", "", "1", "-0", "01", "1.0", "Null", "false", "a b", r"a\,b", "{}", "{1,,x}", "a=b", "[]",
            "a}",
        ],
    };
    format!("{text}={}", random.pick(values))
}

#[test]
fn random_assignments_agree() {
    let mut random = Random(1);
    let mut all = TestChart::new();
    let mut refused = Vec::new();
    for root in 0..400 {
        let flag = random.pick(&["--set", "--set", "--set-string", "--set-json", "--set-literal"]);
        let mut texts: Vec<String> =
            (0..=random.below(3)).map(|_| random_assignment(&mut random, root, flag)).collect();
        if random.below(2) == 0 {
            texts = vec![texts.join(",")];
        }
        let add = |chart: TestChart| texts.iter().fold(chart, |chart, text| chart.flag(flag, text));
        match add(TestChart::new()).bowline() {
            Ok(_) => all = add(all),
            Err(_) => refused.push(add(TestChart::new())),
        }
    }
    assert!(refused.len() < 200);
    all.assert_cases(&Vec::from_iter(
        (0..400).map(|root| format!("{{{{ printf \"%s\" .Values.k{root} }}}}")),
    ));
    refused.iter().take(12).for_each(|chart| drop(chart.assert_refused()));
}

fn random_table(random: &mut Random, depth: usize) -> Map<String, Json> {
    let entry = |random: &mut Random| {
        let key = random.pick(&["a", "a", "b", "flag"]).to_owned();
        let value = match random.below(if depth == 0 { 4 } else { 9 }) {
            0 => Json::Null,
            1 => json!(random.below(100)),
            2 => json!(random.below(3) > 0),
            3 => json!([{"a": null}]),
            _ => random_table(random, depth - 1).into(),
        };
        (key, value)
    };
    (0..random.below(4)).map(|_| entry(random)).collect()
}

/// Values for a chart, with sections for its subcharts and theirs, of which `below` has the names.
fn random_values(random: &mut Random, below: &[&[&str]]) -> Json {
    let mut values = random_table(random, 2);
    if random.below(3) > 0 {
        values.insert("global".into(), random_table(random, 3).into());
    }
    for name in below.first().copied().unwrap_or_default() {
        if random.below(3) > 0 {
            values.insert(name.to_string(), random_values(random, &below[1..]));
        }
    }
    values.into()
}

fn random_dependency(random: &mut Random, name: &str, alias: &str) -> Json {
    let local = if alias.is_empty() { name } else { alias };
    let import = |random: &mut Random| json!({"child": random.pick(&["a", "b", "a.a"]), "parent": random.pick(&["a", "b", "c.a"])});
    json!({
        "name": name,
        "alias": alias,
        "version": "1.x",
        "condition": random.pick(&["", "L.flag", "L.flag,flag", "global.flag", "a.flag,L.a.flag"]).replace('L', local),
        "import-values": Vec::from_iter((0..random.below(3)).map(|_| import(random))),
    })
}

/// Many trees of three levels lie side by side under one chart, so that one Helm call renders them all.
#[test]
fn random_chart_trees_agree() {
    const LEVELS: &[&[&str]] = &[&["mid", "twin"], &["leaf"]];
    let mut random = Random(2);
    let (mut chart, mut user, mut trees) = (TestChart::new(), Map::new(), Vec::new());
    for index in 0..150 {
        let name = format!("tree{index}");
        let middle =
            json!([random_dependency(&mut random, "mid", ""), random_dependency(&mut random, "mid", "twin")]);
        let bottom = json!([random_dependency(&mut random, "leaf", "")]);
        let mut folder = String::new();
        for (level, (name, dependencies)) in
            [(&*name, middle), ("mid", bottom), ("leaf", json!(null))].into_iter().enumerate()
        {
            folder += &format!("charts/{name}/");
            let values = random_values(&mut random, &LEVELS[level..]).to_string();
            chart = with_chart(chart, &folder, name, &format!("dependencies: {dependencies}"), &values);
        }
        user.insert(name.clone(), random_values(&mut random, LEVELS));
        trees.push(json!({"name": name, "version": "1.0.0"}));
    }
    let top = json!({"apiVersion": "v2", "name": "c", "version": "1.0.0", "dependencies": trees});
    chart.file("Chart.yaml", top.to_string()).flag("--values", Json::from(user).to_string()).assert_output();
}

#[test]
fn tags_conditions_aliases_and_imports() {
    let dependencies = "dependencies:
        - {name: sub, version: ^1, alias: by-tag, tags: [up, down]}
        - {name: sub, version: ^1, alias: off-by-tag, tags: [down, unset]}
        - {name: sub, version: ^1, alias: overruled, tags: [down], condition: 'word,none,yes.please'}
        - {name: sub, version: ^1, alias: own-default, condition: own-default.enabled}
        - {name: sub, version: ^1, alias: plainly-off, condition: plainly-off.enabled}
        - {name: sub, version: ^1, alias: imports, import-values: [e, {child: m, parent: imp}, {child: m, parent: .}]}
        - {name: other, version: ^2, alias: out-of-range}";
    let values = "{tags: {up: true, down: false}, word: 'false', 'yes': {please: true}, imp: {p: 2},
        plainly-off: {enabled: false}, by-tag: {m: {q: null}}, global: {g: {h: {i: 1}}}}";
    let chart = with_chart(TestChart::new(), "", "c", dependencies, values);
    let sub = "{enabled: false, exports: {e: {x: 1}}, m: {p: 1, q: 1}, global: {g: {h: {j: 2}}}}";
    let chart =
        with_chart(with_chart(chart, "charts/sub/", "sub", "", sub), "charts/z/", "other", "", "a: 1");
    let output = chart.file("charts/sub/crds/a.yaml", "kind: A").flag("--include-crds", "").assert_output();
    assert!(output.contains("c/charts/overruled/crds/a.yaml") && !output.contains("c/charts/own-default"));
}

#[test]
fn version_one_charts_declare_dependencies_apart() {
    with_chart(TestChart::new(), "charts/sub/", "sub", "", "a: 1")
        .file("Chart.yaml", "name: c\nversion: 1.0\nappVersion: 1.10\ndescription: |\n  two\n  lines\n")
        .file("requirements.yaml", "dependencies: [{name: sub, version: '*', alias: other}]")
        .assert_cases(&["{{ .Chart }} {{ .Values }} {{ range $name, $_ := .Files }}{{ $name }}{{ end }}"]);
}

#[test]
fn charts_that_cannot_be_installed_are_refused() {
    let error = |more| with_chart(TestChart::new(), "", "c", more, "").assert_refused().to_string();
    assert_eq!(error("type: library"), "chart/Chart.yaml: `c` is a library chart, which cannot be installed");
    assert!(error("kubeVersion: <1.30").ends_with("needs Kubernetes `<1.30`, but the version is v1.34.3"));
    assert!(error("apiVersion: v3").ends_with("only v1 and v2 are supported"));
    assert!(error("dependencies: [{name: sub}]").ends_with("missing from charts/: sub"));
    let chart = with_chart(TestChart::new(), "charts/sub/", "sub", "", "").flag("--set", "sub=false");
    assert!(chart.assert_refused().message.starts_with("the values under `sub`"));
}

#[test]
fn every_schema_failure_is_listed_without_its_value() {
    let top = json!({"properties": {"n": {"minimum": 5}, "password": {"type": "integer"}}});
    let error = with_chart(TestChart::new(), "charts/sub/", "sub", "", "")
        .file("values.schema.json", top.to_string())
        .file("charts/sub/values.schema.json", json!({"required": ["global", "name"]}).to_string())
        .flag("--set", "n=1,password=hunter2")
        .assert_refused();
    assert_eq!(
        error.notes,
        [
            "at /n: the number is less than the minimum of 5",
            "at /password: the string is not of type \"integer\"",
            "at /sub: \"name\" is a required property"
        ]
    );
}

#[test]
fn schemas_are_read_by_their_draft() {
    let chart = |draft: &str, rule: Json, value: &str| {
        let mut schema = json!({"properties": {"v": rule}});
        if !draft.is_empty() {
            schema["$schema"] = draft.into();
        }
        TestChart::new()
            .file("values.schema.json", schema.to_string())
            .file("values.yaml", format!("v: {value}"))
    };
    chart("http://json-schema.org/draft-04/schema#", json!({"type": "integer"}), "3").assert_output();
    chart("http://json-schema.org/schema#", json!({"format": "ipv4", "$ref": "urn:any"}), "x")
        .assert_output();
    chart("https://json-schema.org/draft-07/schema", json!({"format": "ipv4"}), "x").assert_refused();
    let patterns = [r"^[\w-.]+$", r"(?i)^A", r"^\pL", r"^[[:alpha:]]", r"\Aa\-\.\z", r"^(?P<n>a)\_?", "a{|-"];
    let all = json!({"allOf": patterns.map(|pattern| json!({"pattern": pattern}))});
    chart("", all.clone(), "a-.").assert_output();
    chart("http://json-schema.org/draft-07/schema#", all, "a-.").assert_output();
    chart("", json!({"pattern": r"^\w$"}), "é").assert_refused();
}

#[test]
fn schemas_are_read_as_loosely_as_in_helm() {
    let accepted = [
        (json!({"$ref": "#/definitions/Map<a, []b>"}), "a"),
        (json!({"$schema": "http://json-schema.org/schema#", "contentEncoding": "base64"}), "!"),
        (json!({"format": "uri"}), "https://example.com/{{ .Release.Name }}"),
        (json!({"format": "uri-reference"}), "a b"),
        (json!({"format": "hostname"}), "ab--c.example."),
        (json!({"format": "regex"}), r"(?i)[\w-.]"),
        (json!({"format": "duration"}), "PT5M"),
        (json!({"patternProperties": {r"^[\w-.]+\d-$": {}}}), "a"),
    ];
    let chart = |cases: &[(Json, &str)]| {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"Map<a, []b>": {}, "unused": {"$ref": "absent.json#/a"}},
            "properties": {"v": {"items": Vec::from_iter(cases.iter().map(|(rule, _)| rule))}},
        });
        let values = json!({"v": Vec::from_iter(cases.iter().map(|(_, value)| value))});
        TestChart::new()
            .file("values.schema.json", schema.to_string())
            .file("values.yaml", values.to_string())
    };
    chart(&accepted).assert_output();
    let refused = ["uri", "hostname", "regex", "semver", "uuid", "duration"]
        .map(|name| (json!({"format": name}), "5m("));
    assert_eq!(chart(&refused).assert_refused().notes.len(), refused.len());
    assert_eq!(chart(&refused).helm().unwrap_err().matches("- at ").count(), refused.len());
}
