use bowline_core::{Diagnostic, Limit, Limits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Host, Lookup, Map, ParseCache, Renderer, Template, TemplateSet, Value};

struct TestHost;

impl Host for TestHost {
    fn fill_random(&self, buffer: &mut [u8]) {
        buffer.fill(7);
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }

    fn lookup(&self, query: Lookup<'_>) -> Result<Option<serde_json::Value>, Diagnostic> {
        match query.name {
            "denied" => Err(Diagnostic::new("forbidden").with_hint("grant access")),
            "absent" => Ok(None),
            name => Ok(Some(serde_json::json!({"name": name, "replicas": 2}))),
        }
    }
}

fn set_of(files: &[(&str, &str)], limits: &Limits) -> Result<TemplateSet, Diagnostic> {
    let mut set = TemplateSet::default();
    for &(name, source) in files {
        set.add(name, &Template::parse(name, source, limits)?, limits)?;
    }
    Ok(set)
}

/// Renders the last file.
fn render_files(files: &[(&str, &str)], limits: Limits) -> Result<String, Diagnostic> {
    let values = serde_json::json!({"images": {}, "apps": [{"name": "a"}], "port": 80.0});
    let data = Map::from_iter([("Values", Value::from(&values))]).into();
    let text =
        Renderer::new(&set_of(files, &limits)?, &TestHost, limits).render(files[files.len() - 1].0, &data)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn render(source: &str) -> Result<String, Diagnostic> {
    render_files(&[("t", source)], Limits::default())
}

/// The error with its notes and hint, a line each.
fn report(result: Result<String, Diagnostic>) -> Vec<String> {
    let error = result.unwrap_err();
    [error.to_string()].into_iter().chain(error.notes.clone()).chain(error.hint.clone()).collect()
}

#[test]
fn an_error_shows_its_line_and_the_calls_that_led_to_it() {
    let files = [
        (
            "_h.tpl",
            "{{ define \"tag\" }}\n  é {{ .Values.image.tag }}\n{{ end }}{{ define \"outer\" }}{{ template \"tag\" . }}{{ end }}",
        ),
        ("pod.yaml", "a: 1\nb: {{ tpl `{{ include \"outer\" . }}` . }}"),
    ];
    let result = render_files(&files, Limits::default());
    let excerpt = result.as_ref().unwrap_err().location.as_ref().unwrap().excerpt.clone();
    assert_eq!(excerpt.as_deref(), Some("  é {{ .Values.image.tag }}"));
    assert_eq!(
        report(result),
        [
            "_h.tpl:2:8: `.Values.image` is not set, so it has no field `tag`",
            "in `template \"tag\"` at _h.tpl:3:33",
            "in `include \"outer\"` at (tpl):1:4",
            "in the text given to `tpl` at pod.yaml:2:7",
            "set `image` in the values; only `images` is there",
        ]
    );
}

#[test]
fn errors_say_what_is_wrong_and_what_to_do() {
    let cases: [(&str, &[&str]); 12] = [
        (
            "{{ range .Values.apps }}{{ .probe.path }}{{ end }}",
            &["t:1:28: `.probe` is not set, so it has no field `path`", "set `apps[0].probe` in the values"],
        ),
        (
            "{{ dict.a.b }}",
            &[
                "t:1:4: `dict.a` is not set, so it has no field `b`",
                "set it, or write `(dict.a).b` if it is optional",
            ],
        ),
        (
            "{{ .Values.no | upper }}",
            &[
                "t:1:4: argument 1 of `upper` must be of type string, but `.Values.no` is not set",
                "set the value, or give it a `default`",
            ],
        ),
        (
            "{{ eq .Values.port 80 }}",
            &[
                "t:1:4: `eq` failed: cannot compare float64 with int",
                "a number from a values file is a float64; convert it with `int`",
            ],
        ),
        ("{{ required \"need a key\" .Values.key }}", &["t:1:4: need a key", "`.Values.key` is not set"]),
        ("{{ lookup `v1` `Secret` `` `denied` }}", &["t:1:4: `lookup` failed: forbidden", "grant access"]),
        ("{{ toYml . }}", &["t:1:4: there is no function `toYml`", "did you mean `toYaml`?"]),
        (
            "{{ $name := 1 }}{{ $nane }}",
            &["t:1:20: the variable `$nane` is not declared", "did you mean `$name`?"],
        ),
        (
            "{{ define `labels` }}a{{ end }}{{ include `label` . }}",
            &["t:1:35: there is no template `label`", "did you mean `labels`?"],
        ),
        ("\n{{ if 1 }}{{ with 2 }}{{ end }}", &["t:2:4: this `if` has no `{{ end }}`"]),
        ("{{ print (1 }}", &["t:1:13: expected `)`, found `}}`"]),
        (
            "{{ tpl `a {{ 1` . }}",
            &["(tpl):1:3: this action is never closed", "in the text given to `tpl` at t:1:4"],
        ),
    ];
    for (source, expected) in cases {
        assert_eq!(report(render(source)), expected);
    }
}

#[test]
fn a_long_trail_of_calls_is_cut() {
    let lines = report(render("{{ define `r` }}{{ include `r` . }}{{ end }}{{ include `r` . }}"));
    assert_eq!(lines[0], "t:1:20: `r` includes itself beyond Helm's limit of 1001 nested calls");
    assert_eq!((lines.len(), lines[5].as_str()), (11, "… 993 more calls …"));
    assert_eq!(lines[9], "in `include \"r\"` at t:1:48");
}

#[test]
fn the_last_definition_wins_unless_it_is_blank() {
    let files = [
        ("1", "{{ define `a` }}1{{ end }}{{ define `b` }}1{{ end }}"),
        (
            "2",
            "{{ define `a` }}2{{ end }}{{ define `b` }} {{ end }}{{ template `a` }}{{ template `b` }}{{ .no }}",
        ),
    ];
    assert_eq!(render_files(&files, Limits::default()).unwrap(), "21");
}

#[test]
fn one_text_is_parsed_once_and_blamed_under_each_name() {
    let (cache, limits, mut set) = (ParseCache::default(), Limits::default(), TemplateSet::default());
    let parse = |name| cache.parse(name, b"{{ fail `no` }}", &limits).unwrap();
    let (first, second) =
        (parse("a"), std::thread::scope(|scope| scope.spawn(|| parse("b")).join().unwrap()));
    assert!(std::sync::Arc::ptr_eq(&first, &second));
    for name in ["a", "b"] {
        set.add(name, &first, &limits).unwrap();
        let error = Renderer::new(&set, &TestHost, limits).render(name, &Value::Nil).unwrap_err();
        assert_eq!(error.to_string(), format!("{name}:1:4: no"));
    }
}

#[test]
fn only_distinct_files_count_towards_the_size_of_a_set() {
    let (limits, source) = (small_limits(), "{{1}}".repeat(8000));
    let (template, mut set) =
        (Template::parse("t", source.as_str(), &limits).unwrap(), TemplateSet::default());
    for name in ["a", "b", "c"] {
        set.add(name, &template, &limits).unwrap();
    }
    let error = set_of(&[("a", &source), ("b", &source), ("c", &source)], &limits).unwrap_err();
    assert!(error.hint.as_ref().unwrap().ends_with("RENDER_BYTES"));
}

#[test]
fn the_host_supplies_objects_and_generated_values() {
    let found = "{{ typeOf (lookup `v1` `Pod` `` `a`).replicas }} {{ lookup `v1` `Pod` `` `absent` }}";
    assert_eq!(render(found).unwrap(), "int64 map[]");
    let limits = Limits::default();
    for (source, generates) in [(found, false), ("{{ now }}", true), ("{{ randAlpha 1 }}", true)] {
        let set = set_of(&[("t", source)], &limits).unwrap();
        let mut renderer = Renderer::new(&set, &TestHost, limits);
        renderer.render("t", &Value::Nil).unwrap();
        assert_eq!(renderer.has_generated(), generates, "{source}");
    }
}

#[test]
fn a_failing_action_can_be_skipped_but_not_without_end() {
    let render = |source: &str| {
        let limits = Limits::default();
        let set = set_of(&[("t", source)], &limits).unwrap();
        Renderer::new(&set, &TestHost, limits).on_failure(super::OnFailure::Skip).render("t", &Value::Nil)
    };
    let nested =
        r#"{{ define "x" }}b{{ fail "no" }}c{{ end }}a{{ cat "-" (fail "no") }}{{ include "x" . | upper }}"#;
    assert_eq!(render(nested).unwrap(), b"aBC");
    assert!(render(r#"{{ range 20000 }}{{ fail "no" }}{{ end }}"#).is_err());
}

fn on_small_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

fn small_limits() -> Limits {
    Limits::default()
        .with(Limit::RenderBytes, 4 << 20)
        .with(Limit::RenderDepth, 500)
        .with(Limit::RenderItems, 10_000)
        .with(Limit::RenderSteps, 300_000)
}

#[test]
fn runaway_templates_are_refused_with_the_limit_named() {
    let looped = |start: &str, step: &str, end: &str| {
        format!(
            "{{{{ $v := {start} }}}}{{{{ $w := {start} }}}}{{{{ range 64 }}}}{{{{ {step} }}}}{{{{ end }}}}{{{{ {end} }}}}"
        )
    };
    let cyclic = |end| looped("dict", "$_ := list (set $v `a` $v) (set $w `a` $w)", end);
    let doubled = |end| looped("1", "$v = first (list (list $v $v) ($w = list $w $w))", end);
    let cases = [
        ("{{ define `r` }}{{ template `r` }}{{ end }}{{ template `r` }}".into(), "RENDER_DEPTH"),
        ("{{ tpl `{{ tpl . . }}` `{{ tpl . . }}` }}".into(), "RENDER_DEPTH"),
        ("{{ range 1000000000000 }}{{ end }}".into(), "RENDER_STEPS"),
        ("{{ $l := list }}{{ range 9000 }}{{ $l = append $l 1 }}{{ end }}".into(), "RENDER_STEPS"),
        ("{{ uniq (until 9000) }}".into(), "RENDER_STEPS"),
        (format!("{{{{ range 100000 }}}}{}{{{{ end }}}}", "x".repeat(100)), "RENDER_BYTES"),
        (looped("`a`", "$v = print $v $v", "1"), "RENDER_BYTES"),
        (looped("dict", "$_ := set $v (print .) (repeat 100000 `a`)", "1"), "RENDER_BYTES"),
        (looped("list 1", "$v = concat $v $v", "1"), "RENDER_ITEMS"),
        ("{{ repeat 1000000 `a` | printf `% #x` }}".into(), "RENDER_BYTES"),
        ("{{ tpl (repeat 100000 `{{1}}`) . }}".into(), "RENDER_BYTES"),
        (doubled("$v"), "RENDER_ITEMS"),
        (doubled("deepCopy $v"), "RENDER_BYTES"),
        (doubled("deepEqual $v $w"), "RENDER_STEPS"),
        (cyclic("$v"), "YAML_DEPTH"),
        (cyclic("toJson $v"), "YAML_DEPTH"),
        (cyclic("toYaml $v"), "YAML_DEPTH"),
        (cyclic("deepCopy $v"), "YAML_DEPTH"),
        (cyclic("deepEqual $v $w"), "YAML_DEPTH"),
        (cyclic("merge $v $w"), "YAML_DEPTH"),
        (format!("{{{{ {} }}}}", "(".repeat(100_000)), "YAML_DEPTH"),
        ("{{ if 1 }}".repeat(100_000), "YAML_DEPTH"),
    ];
    for (source, limit) in cases {
        let error = on_small_stack(|| render_files(&[("t", &source)], small_limits()).unwrap_err());
        assert!(error.hint.as_ref().is_some_and(|hint| hint.ends_with(limit)), "{source:.200}: {error}");
    }
}

#[test]
fn depth_within_the_limits_needs_no_stack_of_the_caller() {
    let limits = Limits::default().with(Limit::YamlDepth, 20_000);
    let cases = [
        "{{ $v := 1 }}{{ range 50000 }}{{ $v = list (dict `a` $v) }}{{ end }}1".to_owned(),
        "{{ $v := 1 }}{{ range 5000 }}{{ $v = list $v }}{{ end }}{{ deepCopy $v | print | trimAll `[]` }}"
            .to_owned(),
        format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000)),
        format!("{}1{}", "{{ if 1 }}".repeat(5000), "{{ end }}".repeat(5000)),
        format!("{{{{ if 0 }}}}{}{{{{ else }}}}1{{{{ end }}}}", "{{ else if 0 }}".repeat(30_000)),
    ];
    for source in cases {
        assert_eq!(on_small_stack(|| render_files(&[("t", &source)], limits)).unwrap(), "1");
    }
}

/// Pieces of templates in any order, most of them inside actions.
fn token_soup() -> impl Strategy<Value = String> {
    const WORDS: &str = r#"{{ }} -}} /* */ if else end range with define block template break ( ) | := = , . $ $x .a
        .Values "t" "\ `t` ' 'a' 1 -1.5 0x nil list dict set index include tpl and len printf é"#;
    let words = proptest::sample::select(WORDS.split_whitespace().collect::<Vec<_>>());
    let action = proptest::collection::vec((words, " ?"), 1..4).prop_map(|words| {
        format!("{{{{{}}}}}", words.iter().flat_map(|(word, space)| [*word, space]).collect::<String>())
    });
    proptest::collection::vec(action, 1..4).prop_map(|actions| actions.join("\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn any_template_renders_or_is_refused_at_a_place_in_it(source in token_soup()) {
        if let Err(error) = render_files(&[("t", &source)], small_limits()) {
            let place = error.location.as_ref().unwrap();
            prop_assert!(place.column.unwrap() <= place.excerpt.as_ref().unwrap().chars().count() + 1);
        }
    }

    #[test]
    fn text_without_actions_is_copied(text in r"([^{<]|\{[^{<]){0,20}") {
        prop_assert_eq!(render(&text).unwrap(), text);
    }

    #[test]
    fn a_quoted_string_reads_back(bytes: Vec<u8>, text: String) {
        let bytes = [&bytes, text.as_bytes()].concat();
        let mut quoted = Vec::new();
        crate::format::write_quoted(&mut quoted, &bytes);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        prop_assert_eq!(render(&format!("{{{{ printf `%x` {} }}}}", String::from_utf8(quoted).unwrap())).unwrap(), hex);
    }

    #[test]
    fn a_number_reads_back(integer: i64, float in proptest::num::f64::NORMAL) {
        let print = |verb: &str, literal: &str| render(&format!("{{{{ printf `%{verb}` {literal} }}}}")).unwrap();
        for verb in ["d", "#b", "O"] {
            prop_assert_eq!(print("d", &print(verb, &integer.to_string())), integer.to_string());
        }
        prop_assert_eq!(print("g", &print("x", &format!("{float:e}"))).parse(), Ok(float));
    }
}
