//! Mistakes and hostile input, which are refused before anything is written.

use std::net::TcpListener;

use crate::support::TestStack;
use crate::support::documents::SETTINGS;

#[test]
fn a_mistake_anywhere_stops_the_run_before_its_first_write() {
    let stack = TestStack::new("mistakes");
    stack.chart("app", &[SETTINGS]).chart("broken", &["a: 1\nb: {{ .Values.no.such }}"]);
    let cases: [(&[&str], &[&str]); 4] = [
        (&["name: b, chart: ./missing"], &["stack.yaml:5", "missing"]),
        (&["name: b, chart: ./app, neds: [app]"], &["stack.yaml:5", "`neds`", "`needs`"]),
        (&["name: b, chart: ./broken, needs: [app]"], &["broken/templates/all.yaml:2", ".Values.no"]),
        (
            &["name: b, chart: ./app, needs: [c]", "name: c, chart: ./app, needs: [b]"],
            &["stack.yaml:", "cycle"],
        ),
    ];
    for (releases, texts) in cases {
        stack.releases(&[&["name: app, chart: ./app"], releases].concat()).run("apply").fails_with(texts);
        assert!(!stack.has("Namespace", "mistakes"));
    }
}

#[test]
fn a_flag_that_another_makes_idle_is_refused() {
    let stack = TestStack::offline("idle");
    stack.chart("app", &[SETTINGS]).app("");
    for (command, flag) in [
        ("apply --plan-only --dry-run", "--dry-run"),
        ("delete --plan-only --diff", "--diff"),
        ("status --follow -o json", "--follow"),
        ("status --tail 5", "--tail"),
        ("status -o raw --console-details", "--console-details"),
        ("audit --events 5", "--events"),
        ("audit --include-plan=false", "--include-plan"),
        ("audit -o json --include-events=false --events 5", "--events"),
        ("runs trim --keep 1 --profile prod", "--profile"),
    ] {
        stack.run(command).fails_with(&[&format!("so {flag} does not apply")]);
    }
}

#[test]
fn a_reader_of_json_hears_that_a_rollback_names_no_node() {
    let stack = TestStack::offline("misnamed");
    let run = stack.chart("app", &[SETTINGS]).app("").run_json("rollback nothing").fails_with(&["nothing"]);
    assert_eq!(run.events_of("run-refused").len(), 1, "{run}");
}

#[test]
fn an_unreachable_cluster_is_named() {
    // It accepts each connection only to close it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let stack = TestStack::offline("unreachable");
    let kubeconfig = format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c}} }}]\nclusters: [{{name: c, cluster: {{server: 'http://{address}'}} }}]"
    );
    stack.chart("app", &[SETTINGS]).app("").file("config", kubeconfig);
    stack
        .run("apply --kubeconfig config")
        .fails_with(&["cannot reach the API server at http://[SERVER]", "hint:"]);
}

#[test]
fn hostile_templates_and_values_are_refused_with_the_limit_named() {
    let stack = TestStack::offline("hostile");
    for template in [
        r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#,
        r#"{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}"#,
        r#"{{ $_ := set .Values "t" "{{ tpl .Values.t . }}" }}{{ tpl .Values.t . }}"#,
        r#"{{ repeat 99999999999 "x" }}"#,
        "{{ range until 2000000000 }}x{{ end }}",
    ] {
        stack.chart("app", &[template]).run("template r ./app").fails_with(&["all.yaml:1", "limit of "]);
    }
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "));
    stack
        .chart("app", &[SETTINGS])
        .file("bomb.yaml", format!("l0: &l0 x\n{}", String::from_iter((1..12).map(level))));
    stack.run("template r ./app -f bomb.yaml").fails_with(&["bomb.yaml", "BOWLINE_LIMIT_"]);
}

#[test]
fn hostile_archives_are_refused() {
    let stack = TestStack::offline("archives");
    stack.archive("escape.tgz", &[("app/../../escaped", b"x")]);
    stack.run("template r escape.tgz").fails_with(&["escape.tgz", "escaped"]);
    stack.archive("bomb.tgz", &[("app/zeros", &vec![0; 101 << 20])]);
    stack.run("template r bomb.tgz").fails_with(&["bomb.tgz", "BOWLINE_LIMIT_"]);
}
