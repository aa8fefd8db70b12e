//! What a release takes from a chart besides the printed manifest, and what a render takes from outside.

use std::fs;
use std::sync::{Arc, Mutex};

use bowline_chart::{
    Cluster, Entropy, Hook, KubeVersion, Options, Output, Rendered, SchemaLoader, Values, render, values,
};
use bowline_core::{Diagnostic, ErrorClass};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use crate::harness::{RELEASE, TestChart, helm, helm_template, offline, render_offline};

const HOOK: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: h\n  annotations:
    helm.sh/hook: pre-install,test\n    helm.sh/hook-weight: \"-2\"\n    helm.sh/hook-delete-policy: hook-failed
    helm.sh/hook-output-log-policy: hook-succeeded\nspec:\n  hostname: before\n";

fn options<'a>(seed: u8) -> Options<'a> {
    Options::new(Entropy::new([seed; 32], Timestamp::UNIX_EPOCH))
}

fn rendered(chart: &TestChart, options: &Options) -> Result<Rendered, Diagnostic> {
    render(&chart.load()?, &Values::new(), &RELEASE, Arc::new(offline()), options)
}

/// Without the times of files, which bowline does not store, and with one kind of number.
fn comparable(value: &Json) -> Json {
    match value {
        Json::Number(number) => number.as_f64().into(),
        Json::Array(items) => items.iter().map(comparable).collect(),
        Json::Object(map) => {
            let kept = map.iter().filter(|(key, _)| !key.ends_with("modtime"));
            kept.map(|(key, value)| (key.clone(), comparable(value))).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn the_parts_of_a_release_record_are_helms() {
    let chart = TestChart::new()
        .file(
            "Chart.yaml",
            "apiVersion: v2\nname: c\nversion: 1.0.0\nmaintainers: [{name: m}]\ndependencies:
            - {name: sub, version: 1.x, alias: used, import-values: [e]}
            - {name: sub, version: 1.x, alias: unused, condition: unused.enabled}",
        )
        .file(
            "Chart.lock",
            "generated: 2026-01-02T03:04:05.5Z\ndigest: d\ndependencies: [{name: sub, version: 1.0.0}]",
        )
        .file("values.yaml", "{a: 1, b: null, global: {g: 1}}")
        .file("values.schema.json", "{}")
        .file("README.md", "read me")
        .file("templates/NOTES.txt", "notes of {{ .Release.Name }}\n")
        .file(
            "templates/a.yaml",
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\n---\n{HOOK}"),
        )
        .file("charts/sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0")
        .file("charts/sub/templates/NOTES.txt", "not kept")
        .file("charts/sub/values.yaml", "{s: 1, exports: {e: {x: 1}}}");
    let install =
        "install rel ./chart --namespace ns --dry-run=client --output json --set unused.enabled=false";
    let record: Json =
        serde_json::from_str(&helm(chart.write().path(), install.split(' ')).unwrap()).unwrap();

    let (chart, mut user) = (chart.load().unwrap(), Values::new());
    values::set(&mut user, "unused.enabled=false").unwrap();
    assert_eq!(comparable(&chart.record(&user).unwrap()), comparable(&record["chart"]));
    let ours = render_offline(&chart, &user, offline()).unwrap();
    assert_eq!(ours.hooks, serde_json::from_value::<Vec<Hook>>(record["hooks"].clone()).unwrap());
    assert_eq!(json!([ours.manifest(), ours.notes]), json!([record["manifest"], record["info"]["notes"]]));
}

#[test]
fn a_post_renderer_sees_hooks_and_may_add_objects() {
    const ADDED: &str = "---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: added\n";
    let object = "# comment\napiVersion: v1\nkind: Service\nmetadata:\n  name: \"before\"\n";
    let chart = TestChart::new()
        .file("templates/a.yaml", format!("{object}---\n# nothing\n---\n{HOOK}---\n{object}"));
    let folder = chart.write();
    let plugin = json!({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": "edit", "version": "1.0.0", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "sh", "args": ["-c", "sed s/before/after/; cat added"]}]},
    });
    fs::create_dir_all(folder.path().join("plugins/edit")).unwrap();
    fs::write(folder.path().join("plugins/edit/plugin.yaml"), plugin.to_string()).unwrap();
    fs::write(folder.path().join("added"), ADDED).unwrap();
    let expected = helm_template(folder.path(), "./chart", &["--post-renderer=edit".to_owned()]).unwrap();

    let edit =
        |input: &[u8]| Ok((String::from_utf8_lossy(input).replace("before", "after") + ADDED).into_bytes());
    let ours = rendered(&chart, &Options { post_renderer: Some(&edit), ..options(0) }).unwrap();
    assert_eq!(ours.template_output(&Output::default()).unwrap(), expected);
}

#[test]
fn output_files_are_those_of_output_dir() {
    let chart = TestChart::new()
        .file("templates/a.yaml", format!("{HOOK}---\nkind: B\n"))
        .file("crds/c.yaml", "kind: C");
    let folder = chart.write();
    helm_template(folder.path(), "./chart", &["--output-dir=out".into(), "--include-crds".into()]).unwrap();
    let ours = rendered(&chart, &options(0)).unwrap();
    let files = ours.output_files(&Output { include_crds: true, ..Output::default() });
    assert_eq!(files.len(), 2);
    for (name, text) in files {
        assert_eq!(text, fs::read_to_string(folder.path().join("out").join(name)).unwrap());
    }
}

#[test]
fn generated_values_follow_from_the_seed() {
    let chart =
        TestChart::new().file("templates/a.yaml", "a: {{ randAlphaNum 40 }}\nb: {{ randAlphaNum 40 }}");
    let [first, again, other] = [1, 1, 2].map(|seed| rendered(&chart, &options(seed)).unwrap());
    assert!(first.generated && first == again && first != other);
    let object = first.documents[0].parse(&Default::default()).unwrap();
    assert_ne!(object["a"], object["b"]);
    assert!(!rendered(&TestChart::new().file("templates/a.yaml", "a: 1"), &options(1)).unwrap().generated);
}

/// Notes each question, and serves one Secret and one schema.
#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl Recorder {
    fn note(&self, question: &str) {
        self.0.lock().unwrap().push(question.to_owned());
    }
}

impl Cluster for Recorder {
    fn kube_version(&self) -> KubeVersion {
        self.note("version");
        KubeVersion::of_server("v1.33.1-eks-1", "1", "33+")
    }

    fn has_api(&self, api: &str) -> bool {
        self.note(api);
        true
    }

    fn api_versions(&self) -> Vec<String> {
        self.note("all");
        Vec::new()
    }

    fn lookup(&self, _: &str, kind: &str, _: &str, _: &str) -> Result<Option<Json>, Diagnostic> {
        self.note(kind);
        match kind {
            "Secret" => Ok(Some(json!({"data": {"key": "kept"}}))),
            _ => Err(Diagnostic::new("the server is busy").with_class(ErrorClass::Unavailable)),
        }
    }
}

impl SchemaLoader for Recorder {
    fn load(&self, url: &str) -> Result<Vec<u8>, Diagnostic> {
        self.note(url);
        Ok(json!({"required": ["name"]}).to_string().into_bytes())
    }
}

#[test]
fn the_cluster_is_asked_only_what_templates_read() {
    let run = |template: &str| {
        let (chart, cluster) =
            (TestChart::new().file("templates/a.yaml", template), Arc::new(Recorder::default()));
        let result = render(&chart.load().unwrap(), &Values::new(), &RELEASE, cluster.clone(), &options(0));
        (result.map(|rendered| rendered.documents[0].text.clone()), cluster.0.lock().unwrap().clone())
    };
    let (text, asked) = run(
        r#"a: {{ (lookup "v1" "Secret" "ns" "s").data.key }} {{ (deepCopy .).Capabilities.APIVersions.Has "x/v1" }}"#,
    );
    assert_eq!(
        (text.unwrap(), asked),
        ("a: kept true".to_owned(), vec!["Secret".to_owned(), "x/v1".to_owned()])
    );
    assert_eq!(run("a: {{ .Capabilities.KubeVersion }}").0.unwrap(), "a: v1.33.1-eks-1");
    assert_eq!(run(r#"{{ lookup "v1" "Pod" "" "" }}"#).0.unwrap_err().class, ErrorClass::Unavailable);
}

#[test]
fn a_schema_is_fetched_once_and_only_through_the_loader() {
    let chart =
        TestChart::new().file("values.schema.json", r#"{"$ref": "file:///other.json"}"#).load().unwrap();
    let run = |options: &Options| render(&chart, &Values::new(), &RELEASE, Arc::new(offline()), options);
    assert!(run(&options(0)).unwrap_err().message.starts_with("cannot load `file:///other.json`"));
    assert!(run(&Options { skip_schema_validation: true, ..options(0) }).is_ok());
    let loader = Arc::new(Recorder::default());
    for _ in 0..2 {
        let error = run(&Options { schema_loader: Some(loader.clone()), ..options(0) }).unwrap_err();
        assert_eq!(error.notes, ["at /: \"name\" is a required property"]);
    }
    assert_eq!(*loader.0.lock().unwrap(), ["file:///other.json"]);
}

#[test]
fn a_chart_that_is_read_on_two_threads_has_the_errors_of_a_small_one_in_their_order() {
    for padding in [String::new(), "# padding\n".repeat(10_000)] {
        let chart = TestChart::new()
            .file("values.schema.json", r#"{"$ref": "file:///other.json"}"#)
            .file("templates/a.yaml", "{{ first }} {{ end }}")
            .file("templates/b.yaml", &padding)
            .file("templates/c.yaml", "{{ else }}");
        let loader = Arc::new(Recorder::default());
        let error = rendered(&chart, &Options { schema_loader: Some(loader.clone()), ..options(0) });
        assert_eq!(error.unwrap_err().notes, ["at /: \"name\" is a required property"]);
        assert_eq!(*loader.0.lock().unwrap(), ["file:///other.json"]);
        let error = rendered(&chart, &Options { skip_schema_validation: true, ..options(0) }).unwrap_err();
        assert!(error.to_string().contains("/templates/c.yaml:1:"), "{error}");
    }
}

#[test]
fn charts_that_multiply_themselves_are_refused() {
    let chart_file = |dependencies: Json| {
        json!({"name": "c", "version": "1.0.0", "dependencies": dependencies}).to_string()
    };
    let aliases: Json =
        (0..10).map(|alias| json!({"name": "c", "version": "*", "alias": format!("a{alias}")})).collect();
    let nested = (0..12).fold(TestChart::new(), |chart, depth| {
        chart.file(&format!("{}Chart.yaml", "charts/c/".repeat(depth)), chart_file(aliases.clone()))
    });
    assert!(nested.bowline().unwrap_err().hint.as_ref().unwrap().ends_with("BOWLINE_LIMIT_SUBCHARTS"));

    let imports = json!([{"child": "m", "parent": "x"}, {"child": "m", "parent": "x.again"}]);
    let circular = TestChart::new()
        .file("Chart.yaml", chart_file(json!([{"name": "c", "version": "*", "import-values": imports}])))
        .file("charts/c/Chart.yaml", chart_file(json!([])))
        .file("charts/c/values.yaml", "m: {a: 1}");
    assert!(circular.bowline().unwrap_err().message.contains("levels of nesting"));
}

#[test]
fn a_long_chain_of_schema_references_is_followed() {
    let link = |at: usize| json!({"allOf": [{"$ref": format!("#/$defs/{at}")}]});
    let mut definitions: Json = (0..3000).map(|at| (at.to_string(), link(at + 1))).collect();
    definitions["3000"] = json!({"required": ["a"]});
    let schema = json!({"$ref": "#/$defs/0", "$defs": definitions});
    let error = TestChart::new().file("values.schema.json", schema.to_string()).bowline().unwrap_err();
    assert_eq!(error.notes, ["at /: \"a\" is a required property; no further failure was looked for"]);
}
