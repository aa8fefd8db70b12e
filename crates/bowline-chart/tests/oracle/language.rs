//! The template language, Go's built-in functions and `printf`.

use crate::harness::{Random, TestChart, assert_both_fail, assert_same};

pub const VALUES: &str =
    "{i: 3, big: 1000000, id: 9007199254740993, s: str, m: {b: 1, a: x}, l: [1, a, null], AsMap: key}";

#[test]
fn text_is_trimmed_and_comments_vanish() {
    assert_same(
        VALUES,
        &[
            "a \t\r\n{{- 1 -}} \t\r\n b {{-3}} {{ 4\n-}}\n c {{-\t5  -}} d",
            "a {{/* x }} {{ */}} b {{- /* y\n */ -}} c {{- /**/}} d",
            "{ {{ 1 }}} }} {{`{{`}} \u{a0}{{- 1 -}}\u{a0} \x0c{{- 2 }}",
            "{{if(true)}}a{{end}}{{$x:=1}}{{$x|print|len}}{{ 1 | }}{{ (2 | ) }}{{ print\n1\n2 }}",
            "{{ $é1 := dict \"ü_2\" 1 }}{{ $é1.ü_2 }}{{ $1 := 2 }}{{ $1 }}{{ dict.a }}{{ (dict \"a\" (dict \"b\" 1)).a.b }}",
        ],
    );
}

#[test]
fn literals_have_go_types() {
    let literals = [
        r"0 -0 +7 010 0o17 0O17 0b11 0x1F 0X_1f 1_000 0_7 9223372036854775807 -9223372036854775808 -0x1e",
        r"1. .5 -.5 1.0 1e3 1E-3 1_0.0_1e0_1 0x1p4 0x1.8p-1 0x.8P1 09.5 1e-400 -0.0 123456789.0",
        r"'a' 'é' '\n' '\'' '\x41' '\xff' '\u00e9' '\101' '\U0001F600' 'e' '.'",
        r#""a\tb\a\b\f\v\r\n\\\"" "\x00\xff\377" "\u00e9\U0001F600" `a\n"` '"' true false nil"#,
        "`a\r\nb`",
    ];
    let mut cases: Vec<_> = literals
        .map(|all| format!("{{{{ range list {all} }}}}{{{{ printf \"%T %v|\" . . }}}}{{{{ end }}}}"))
        .into();
    cases.push(r#"{{ trunc 2.0 "abcdef" }} {{ trunc 1e0 "ab" }} {{ trunc '\x01' "ab" }} {{ round 1.55 1 18446744073709551615 }}"#.into());
    cases.push(
        "{{ if false }}{{ 1i }}{{ 1+2i }}{{ 18446744073709551615 }}{{ nil }}{{ 1 2 }}{{ len }}{{ end }}"
            .into(),
    );
    assert_same(VALUES, &cases);
}

#[test]
fn variables_have_go_scopes() {
    assert_same(
        VALUES,
        &[
            "{{ $x := 1 }}{{ if true }}{{ $x := 2 }}{{ $x = 3 }}{{ $x }}{{ end }}{{ $x }}{{ with 1 }}{{ $x = 4 }}{{ end }}{{ $x }}",
            "{{ $x := 1 }}{{ $x := list $x }}{{ $x }}{{ range 2 }}{{ $x := list $x . }}{{ $x }}{{ end }}",
            "{{ if $x := 0 }}{{ else if $y := 0 }}{{ else }}{{ $x }}{{ $y }}{{ end }}",
            "{{ $x := 1 }}{{ if false }}{{ $x := 2 }}{{ $y := 1 }}{{ else }}{{ $x }}{{ if false }}{{ $y }}{{ end }}{{ end }}",
            "{{ if false }}{{ $z = 1 }}{{ $z }}{{ $w := $w }}{{ end }}{{ ($a := 1) }}{{ $a }}{{ print ($a = 2) $a }}",
            "{{ with 1 }}{{ $.Values.i }}{{ $ := . }}{{ $ }}{{ end }}{{ $.Values.s }}{{ $ = 5 }}{{ $ }}{{ .Values.s }}",
            "{{ $i := 9 }}{{ $v := 9 }}{{ range $i, $v = list 4 5 }}{{ end }}{{ $i }}{{ $v }}{{ range $v = list 7 }}{{ end }}{{ $v }}",
            "{{ range $i, $v := list }}{{ else }}{{ $i }}{{ $v }}{{ end }}{{ range $v, $v := list 7 }}{{ $v }}{{ end }}",
        ],
    );
}

#[test]
fn branches_and_loops() {
    assert_same(
        VALUES,
        &[
            r#"{{ range list 0 0.0 "" list dict nil "false" "0" }}{{ if . }}T{{ else }}F{{ end }}{{ end }}"#,
            r#"{{ with 0 }}a{{ else with "" }}b{{ else with 3 }}{{ . }}{{ else }}d{{ end }}{{ with 0 }}{{ else }}{{ .Values.s }}{{ end }}"#,
            "{{ range 3 }}{{ . }}{{ end }} {{ range $n := add 1 1 }}{{ typeOf $n }}{{ end }} {{ range -1 }}{{ else }}none{{ end }}",
            "{{ range $k, $v := .Values.m }}{{ $k }}={{ $v }};{{ end }}{{ range $v := .Values.m }}{{ $v }}{{ end }}",
            "{{ range $i, $v := .Values.l }}{{ $i }}{{ $v }}{{ . }}{{ end }}{{ range .Values.no }}a{{ else }}b{{ end }}",
            "{{ range 6 }}{{ if eq . 1 }}{{ continue }}{{ end }}{{ with eq . 4 }}{{ break }}{{ end }}{{ . }}{{ end }}",
            "{{ range 2 }}a{{ range list }}{{ else }}{{ break }}x{{ end }}b{{ range list }}{{ else }}{{ continue }}{{ end }}c{{ end }}",
            r#"{{ $m := dict "a" 1 "b" 2 }}{{ range $k, $v := $m }}{{ $_ := set $m "b" 5 }}{{ $_ := set $m "c" 6 }}{{ $v }}{{ end }}"#,
            r#"{{ or "a" (fail "x") }} {{ and false .Values.no.x }} {{ or 0 "" list }} {{ and 1 nil }} {{ 2 | and 1 }} {{ 2 | or }}"#,
            r#"{{ not 0 }} {{ not .Values }} {{ not nil }} {{ (or .Values.no .Values.no).x }} {{ .Values.no | or 0 }}"#,
        ],
    );
}

#[test]
fn there_are_two_kinds_of_nothing() {
    assert_same(
        VALUES,
        &[
            r#"[{{ (.Values.no).x }}{{ $v := .Values.no }}{{ $v.x.y }}] {{ hasKey $v "a" }} {{ .Values.no | keys }} {{ $v.x 1 }}"#,
            r#"[{{ .Values.no | quote }}] {{ .Values.no | toString }} {{ .Values.no | toYaml }} {{ printf "%s" .Values.no }}"#,
            r#"{{ define "nv" }}{{ .Values.no }}{{ end }}{{ include "nv" . | len }} {{ tpl "{{ .Values.no }}" . | len }}"#,
            r#"{{ include "nv" nil }} {{ template "nv" }} {{ template "nv" .Values.no }} {{ tpl "a<no <no value>value>" 1 }}"#,
            r#"{{ (split "," "a")._7 | upper }}|{{ index (split "," "a") "b" | len }}|{{ index .Values "no" }}|{{ (first list).a }}"#,
            r#"{{ range list nil }}{{ (.).a }}{{ $x := . }}{{ $x.a }}{{ end }} {{ hasKey nil "a" }}"#,
        ],
    );
}

#[test]
fn values_have_a_type_with_methods() {
    assert_same(
        VALUES,
        &[
            r#"{{ typeOf .Values.m }}, {{ typeOf .Values.l }}, {{ typeOf (splitList "," "a") }}, {{ typeOf .Values }}, {{ typeOf . }}"#,
            r#"{{ typeOf .Values.AsMap }} {{ index .Values "AsMap" }} {{ .Values.AsMap.AsMap }} {{ dig "m" "a" "d" .Values.AsMap }}"#,
            r#"{{ .Values.Table "m" }} {{ "m" | .Values.Table | typeOf }} {{ .Values.PathValue "m.a" }} {{ .PathValue "Values.l" }}"#,
            r#"{{ (.Values.Table "m").YAML }} {{ typeOf (unset .Values "no") }} {{ typeOf (deepCopy .Values) }} {{ typeOf (merge .Values) }}"#,
        ],
    );
}

#[test]
fn comparisons_and_built_ins() {
    TestChart::new().file("values.yaml", VALUES).file("f", "ab").flag("--set", "set=1000000").assert_cases(&[
        r#"{{ eq .Values.set 1000000 }} {{ eq 1 2 1 }} {{ eq .Values.no "a" }} {{ eq .Values.m nil }} {{ eq nil .Values.no }} {{ eq 1 1 "a" }}"#,
        r#"{{ ne 1 2 }} {{ ne "a" nil }} {{ eq true true }} {{ eq 1.5 1.5 }} {{ eq (concat) nil }} {{ eq (concat) list }} {{ eq (index "a" 0) 97 }}"#,
        r#"{{ eq .Capabilities .Capabilities }} {{ eq (semver "1.0.0") (semver "1.0.0") }} {{ eq (semver "1.0.0").Major 1 }}"#,
        r#"{{ range list (list 1 2) (list 2.0 2.0) (list "b" "a") (list -1 (index "a" 0)) (list (float64 "nan") 1.0) }}
           {{ lt (first .) (last .) }} {{ le (first .) (last .) }} {{ gt (first .) (last .) }} {{ ge (first .) (last .) }}{{ end }}"#,
        r#"{{ len "é" }} {{ len .Values.l }} {{ len .Values.m }} {{ len .Files }} {{ len (.Files.GetBytes "f") }}"#,
        r#"{{ index .Values "m" "a" }} {{ index .Values.l (add 0 1) }} {{ index "ab" 1 }} {{ index 5 }} {{ index .Files "f" 0 | typeOf }}"#,
        r#"{{ print 1 2 "a" 3 "b" "c" nil nil }} {{ println 1 "a" "b" }} {{ println }} {{ print }} {{ .Values.l }} {{ .Values.id }}"#,
        r#"{{ range list "<a b='c'>&\"=\\\x00\x1f\x7f\xff é\u00a0\U000e0001+~-_./" 1 nil }}{{ html . }} {{ js . }} {{ urlquery . 1 . }}{{ end }}"#,
        r#"{{ range $i, $b := .Files.GetBytes "f" }}{{ $i }}{{ typeOf $b }}{{ end }} {{ lookup "v1" "Secret" "a" "b" | toJson }}"#,
        r#"{{ $b := .Files.GetBytes "f" }}{{ printf "%v %s %d %q %x %#v %c %t %#v" $b $b $b $b $b $b $b $b (list $b) }}"#,
        r#"{{ $v := .Capabilities.HelmVersion }}{{ printf "%v|%+v|%d|%s" $v $v $v (semver "v1.2") | replace $v.Version "" }}"#,
    ]);
}

#[test]
fn templates_call_each_other() {
    assert_same(
        VALUES,
        &[
            r#"{{ define "a" }}[{{ . }}{{ $ }}]{{ end }}{{ template "a" 1 }}{{ template `a` $x := 2 }}{{ $x }}{{ 3 | include "a" | len }}"#,
            r#"{{ block "b" .Values.i }}{{ . }}{{ end }}{{ include "b" 4 }}"#,
            r#"{{ define "c" }} {{/* blank */}} {{ end }}{{ define "c" }}c{{ end }}{{ define "c" }}{{ end }}{{ include "c" . }}"#,
            r#"{{ tpl `{{ define "a" }}own{{ end }}{{ include "a" 1 }}{{ tpl "{{ template \"a\" }}" . }}` . }}{{ include "a" 1 }}"#,
            r#"{{ tpl `{{ define "a" }} {{ end }}{{ define "new" }} {{ end }}{{ include "a" 1 }}{{ include "new" 1 }}` . }}"#,
            r#"{{ define "outer" }}{{ template "c" }}{{ end }}{{ tpl `{{ define "c" }}inner{{ end }}{{ include "outer" . }}` . }}"#,
            r#"[{{ tpl "" . }}{{ tpl " " . }}{{ tpl "{a}" nil }}{{ tpl "{{ . }}" 1 }}{{ tpl "{{ . }}" 2 }}{{ tpl `{{ tpl " " . }}` . }}]"#,
            r#"{{ define "t" }}{{ if . }}{{ template "t" sub . 1 }}{{ else }}end{{ end }}{{ end }}{{ template "t" 5000 }}"#,
            r#"{{ define "i" }}{{ if . }}{{ include "i" (sub . 1) }}{{ else }}end{{ end }}{{ end }}{{ include "i" 1000 }}"#,
            r#"{{ $t := `{{ if .n }}{{ tpl .t (dict "t" .t "n" (sub .n 1)) }}{{ else }}end{{ end }}` }}{{ tpl $t (dict "t" $t "n" 1500) }}"#,
        ],
    );
}

#[test]
fn what_helm_cannot_parse_is_refused() {
    let cases = [
        "{{ if false }}{{ env \"HOME\" }}{{ end }}",
        "{{ if true }}{{ $x := 1 }}{{ end }}{{ if false }}{{ $x }}{{ end }}",
        "{{ $x := 1 }}{{ define \"a\" }}{{ $x }}{{ end }}",
        "{{ define \"a\" }}1{{ end }}{{ define \"a\" }}2{{ end }}",
        "{{ define \"c/templates/_0\" }}1{{ end }}2",
        "{{ if 1 }}{{ define \"a\" }}{{ end }}{{ end }}",
        "{{ range 0 }}{{ else }}{{ break }}{{ end }}",
        "{{ with 1 }}{{ else if 1 }}{{ end }}",
        "{{ if 1 }}{{ else }}{{ else }}{{ end }}",
        "{{ $a, $b := 1 }}",
        "{{ /* c */ }}",
        "{{/* c */ }}",
        "{{ .Values.a-b }}",
        "{{ $x := 1 }}{{ $x=2 }}",
        "{{ print \"a\"\"b\" }}",
        "{{ \"a\".b }}",
        "{{ if false }}{{ 1 | 2 }}{{ end }}",
        "{{ if false }}{{ 08 }}{{ end }}",
        "{{ if false }}{{ 1__0 }}{{ end }}",
        "{{ if false }}{{ 18446744073709551616 }}{{ end }}",
        "{{ \"\\d\" }}",
        "{{ 'ab' }}",
        "{{ () }}",
        "{{ }}",
    ];
    assert_both_fail(VALUES, &cases);
}

#[test]
fn what_fails_in_helm_fails() {
    let expressions = [
        ".Values.no.x",
        ".Values.s.x",
        ".Values.m.a 1",
        "hasKey .Values.no \"a\"",
        "hasKey (split \"\" \"a\") \"a\"",
        ".Values.no | upper",
        "upper 1",
        "upper",
        "trunc .Values.i \"abcdef\"",
        "trunc (add 1 1) \"abcdef\"",
        "trunc 1.5 \"a\"",
        "ternary 1 2 \"true\"",
        "nil",
        "9223372036854775808",
        "1 | (print)",
        "$y = 1",
        "len .Values.no",
        "len 1",
        "index .Values.no \"a\"",
        "index .Values \"no\" \"a\"",
        "index .Values.l 3",
        "index .Values.l 1.0",
        "index .Values 1",
        "call .Values",
        "eq .Values.i 3",
        "eq 1",
        "eq list list",
        "eq list \"a\"",
        "gt .Values.no 1",
        "lt true false",
        ".Values.Table \"s\"",
        ".Values.PathValue \"m\"",
        "include \"none\" .",
        "tpl \"{{\" .",
        "tpl .Values.no .",
        "required \"m\" \"\"",
        "required \"m\" .Values.no",
        "fail \"m\"",
    ];
    let templates = [
        "{{ range .Values.i }}x{{ end }}",
        "{{ range \"ab\" }}{{ end }}",
        "{{ range $i, $n := 0 }}{{ end }}",
        "{{ range list nil }}{{ .a }}{{ end }}",
        "{{ if false }}{{ $x := 1 }}{{ else }}{{ $x }}{{ end }}",
        r#"{{ tpl `{{ define "x" }}1{{ end }}` . }}{{ template "x" }}"#,
        r#"{{ define "i" }}{{ if . }}{{ include "i" (sub . 1) }}{{ end }}{{ end }}{{ include "i" 1001 }}"#,
    ];
    assert_both_fail(VALUES, &[actions(&expressions), templates.map(String::from).into()].concat());
}

/// One action for each expression.
pub fn actions(expressions: &[&str]) -> Vec<String> {
    expressions.iter().map(|expression| format!("{{{{ {expression} }}}}")).collect()
}

#[test]
fn printf_marks_what_does_not_fit() {
    let expressions = [
        r#"printf "%d %s %.0f %q %03d %x" .Values.i 1 .Values.big "é\n" 1 "hi""#,
        r#"printf "%s %s" "a""#,
        r#"printf "a" 1 nil "b""#,
        r#"printf "%[2]s%[1]s%s" "a" "b""#,
        r#"printf "%s %T %p %w" .Values.m .Values.m 1 list"#,
        r#"printf "%[0]d %[3]d %[x]d %[1]2d %[1].2d %.[1]*d %[2]*[1]d %[" 1 4"#,
        r#"printf "%.|%!|%é|%\xff|%5%|%." 1 2 3 4 5"#,
        r#"printf "%99999999999d|" 1"#,
        r#"printf "%#v %#v %#v" (concat) (merge nil) (splitList "," "a,b")"#,
        r#"printf "%.2000f|%.2000e|%.2000g|%.20x" 0.1 0.1 0.1 0.1"#,
    ];
    assert_same(VALUES, &actions(&expressions));
}

#[test]
fn printf_agrees_on_random_directives() {
    let mut random = Random(1);
    let mut call = || {
        let flags: String = (0..random.below(4)).map(|_| random.pick(&['+', '-', '#', ' ', '0'])).collect();
        let width = random.pick(&["", "", "1", "7", "24", "*"]);
        let precision = random.pick(&["", "", "", ".", ".1", ".3", ".14", ".*"]);
        let verb = random.pick(b"vvvsssdddqqxxXffeEgGFbcoOUtTz") as char;
        let stars = [width, precision].into_iter().filter(|part| part.ends_with('*'));
        let stars: Vec<_> = stars.map(|_| random.pick(&["5", "-9", "0", "2.0"])).collect();
        let operand = random_operand(&mut random, 2);
        format!("{{{{ printf \"%{flags}{width}{precision}{verb}\" {} {operand} }}}}\n", stars.join(" "))
    };
    let cases: Vec<String> = (0..1000).map(|_| (0..6).map(|_| call()).collect()).collect();
    assert_same(VALUES, &cases);
}

fn random_operand(random: &mut Random, depth: usize) -> String {
    let bits = random.below(usize::MAX) as u64;
    match random.below(if depth == 0 { 8 } else { 10 }) {
        0 => random.pick(&["nil", "true", "false", "0", "0.0", "-0.0", "(index `é` 0)", "(add 7)"]).into(),
        1 => (bits as i64 >> random.below(64)).to_string(),
        2 => random
            .pick(&[
                "10",
                "39",
                "233",
                "0xd800",
                "0x1f600",
                "(float64 `-inf`)",
                "(float64 `inf`)",
                "(float64 `nan`)",
            ])
            .into(),
        3 => format!("{:e}", f64::from_bits(bits & !(1 << 52))),
        4 => format!("{}e{}", random.below(2000), random.below(16) as i32 - 8),
        5 => format!("{:e}", (bits as i64 >> random.below(64)) as f64 / f64::from(1 << random.below(30))),
        6 | 7 => {
            let pieces = [
                "a", "Z", " ", "é", "😀", "`", "'", r#"\""#, r"\\", r"\n", r"\t", r"\x7f", r"\xff",
                r"\u00a0", r"\ufeff",
            ];
            format!("\"{}\"", (0..random.below(5)).map(|_| random.pick(&pieces)).collect::<String>())
        }
        8 => format!("(list {} {})", random_operand(random, depth - 1), random_operand(random, depth - 1)),
        _ => format!(
            "(dict `b` {} `a` {})",
            random_operand(random, depth - 1),
            random_operand(random, depth - 1)
        ),
    }
}
