//! The built-in objects, and the namespace that templates share.

use crate::harness::TestChart;

const SUBCHART: &str = "apiVersion: v2\nname: sub\nversion: 2.0.0\n";

#[test]
fn release_chart_and_template() {
    let metadata = "apiVersion: v2\nname: c\nversion: 1.0.0\nannotations: {a: 1, b: true}\nkeywords: [k]
maintainers: [{name: m}]\ndependencies: [{name: sub, version: '*', tags: [t]}]";
    TestChart::new().file("Chart.yaml", metadata).file("charts/sub/Chart.yaml", SUBCHART).assert_cases(&[
        "{{ range $key, $value := . }}{{ $key }}={{ typeOf $value }} {{ end }}{{ typeOf . }}",
        "{{ .Release }} {{ typeOf .Release.Revision }} {{ .Template }}",
        "{{ toJson .Chart }} {{ .Chart.Nothing }} {{ .Chart.Annotations.nothing | quote }}",
        "{{ range $key, $value := .Chart }}{{ typeOf $value }} {{ end }}",
        "{{ with .Subcharts.sub }}{{ typeOf . }} {{ typeOf .Values }} {{ toJson .Chart }} {{ .Values }}{{ end }}",
        "{{ toYaml (omit . \"Capabilities\" \"Subcharts\") }}",
        "{{ $copy := deepCopy . }}{{ $copy.Files.Get \"x\" }}{{ $copy.Capabilities.APIVersions.Has \"v1\" }}",
    ]);
}

#[test]
fn capabilities() {
    TestChart::new().flag("--kube-version", "1.30.2-gke.1").flag("--api-versions", "x.io/v1/Y").assert_cases(&[
        "{{ with .Capabilities.KubeVersion }}{{ .Version }} {{ .GitVersion }} {{ .Major }} {{ .Minor }} {{ .String }}{{ end }}",
        "{{ .Capabilities.KubeVersion }} {{ $v := .Capabilities.KubeVersion }}{{ $v }} {{ print $v }} {{ toJson $v }}",
        "{{ .Capabilities.APIVersions }} {{ len .Capabilities.APIVersions }} {{ toYaml .Capabilities.APIVersions }}",
        "{{ with .Capabilities.APIVersions }}{{ .Has \"x.io/v1/Y\" }} {{ .Has \"x.io/v1\" }} {{ has \"v1\" . }}{{ end }}",
        "{{ range .Capabilities.APIVersions }}{{ . }},{{ end }} {{ join \",\" .Capabilities.APIVersions }}",
        "{{ regexMatch \"{(v[0-9])*[^}]*}}$\" (toString .Capabilities) }} {{ toString .Capabilities | trunc 40 }}",
        "{{ define \"all\" }}{{ .Capabilities }}{{ end }}{{ include \"all\" . | trunc 40 }}",
        "{{ semverCompare \">=4.2.0\" .Capabilities.HelmVersion.Version }} {{ toJson .Capabilities.HelmVersion | fromJson | keys | sortAlpha }}",
        "{{ lookup \"v1\" \"Secret\" \"ns\" \"a\" }}",
    ]);
}

#[test]
fn files() {
    let names = ["a.txt", "d/b.txt", "d/e/c.conf", "d/x-y", "crds/z.yaml", "README.md", "charts/s.tgz.prov"];
    let chart =
        names.iter().fold(TestChart::new(), |chart, name| chart.file(name, format!("{name}\n\nend\n")));
    let chart =
        chart.file("binary", b"\xff\x00").file("bom", "\u{feff}a\r\nb").file("values.schema.json", "{}");
    let patterns = [
        "*",
        "**",
        "d/*",
        "d/**",
        "**.txt",
        "**/*.txt",
        "d/**/*.conf",
        "{a,d/b}.txt",
        "?.txt",
        "[a-c]*",
        "[!a]*",
        "[abR]*",
        "d/x\\\\-y",
        "[",
        "{a.txt",
        "",
        "d/{e/*,*.txt}",
    ];
    let globs = patterns.map(|pattern| {
        format!("{{{{ range $name, $_ := .Files.Glob \"{pattern}\" }}}}{{{{ $name }}}} {{{{ end }}}}")
    });
    let mut cases = Vec::from(globs.each_ref().map(String::as_str));
    cases.extend([
        r#"{{ .Files.Get "binary" }} {{ .Files.Get "bom" }} {{ .Files.Get "values.yaml" }} {{ .Files.GetBytes "bom" }}"#,
        r#"{{ .Files.Lines "a.txt" | toJson }} {{ .Files.Lines "bom" | toJson }} {{ .Files.Lines "none" | toJson }}"#,
        r#"{{ (.Files.Glob "d/**").AsConfig }} {{ (.Files.Glob "b*").AsSecrets }} {{ (.Files.Glob "none").AsConfig }}"#,
        r#"{{ len .Files }} {{ index .Files "a.txt" | toString }} {{ .Files.binary }} {{ .Files.GetBytes "none" | toJson }}"#,
        r#"{{ if .Files.Glob "none" }}some{{ end }} {{ empty (.Files.Glob "none") }} {{ .Files.Glob "a*" | toYaml }}"#,
    ]);
    chart.assert_cases(&cases);
}

#[test]
fn later_files_redefine_and_see_what_earlier_ones_set() {
    let trace = "{{ $_ := set .Values.global.log.deep \"by\" (print .Values.global.log.deep.by .Template.Name) }}\
        # {{ .Values.global.log.deep.by }} {{ include \"who\" . }} {{ .Template.BasePath }}";
    let who = |name| format!("{{{{ define \"who\" }}}}{name}{{{{ end }}}}");
    TestChart::new()
        .file("values.yaml", "global: {log: {deep: {by: ''}}}")
        .file("templates/_a.tpl", who("a"))
        .file("templates/_z.tpl", who("z"))
        .file("templates/a.yaml", trace)
        .file("templates/b/c.yaml", trace)
        .file("templates/NOTES.txt", trace)
        .file("charts/sub/Chart.yaml", SUBCHART)
        .file("charts/sub/templates/_a.tpl", who("sub"))
        .file("charts/sub/templates/a.yaml", trace)
        .file("charts/lib/Chart.yaml", "apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library")
        .file("charts/lib/templates/ignored.yaml", "{{ broken")
        .assert_output();
}

#[test]
fn an_error_names_the_file_on_disk() {
    let error = TestChart::new()
        .file("charts/folder/Chart.yaml", SUBCHART)
        .file("charts/folder/templates/_a.tpl", "{{ define \"a\" }}\n{{ fail \"no\" }}{{ end }}")
        .file("charts/folder/templates/NOTES.txt", "{{ include \"a\" . }}")
        .assert_refused();
    assert_eq!(error.to_string(), "chart/charts/folder/templates/_a.tpl:2:4: no");
    assert_eq!(error.notes, ["in `include \"a\"` at chart/charts/folder/templates/NOTES.txt:1:4"]);
}
