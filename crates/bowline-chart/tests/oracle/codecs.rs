//! Reading and writing YAML, JSON and TOML.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::harness::{Random, TestChart, assert_both_fail, assert_same};

const VALUES: &str = "
{i: 3, big: 1000000, id: 9007199254740993, s: str, m: {b: 1, a: x}, l: [1, a, null], keys: {on: 1, 1: 2, n: 4},
 y11: [yes, No, on, OFF, y, n, ~, 0755, 0o17, 089, 0x1F, 0b11, 1_000, 1e3, 1:30, 2001-01-01, .5, 1.10],
 anch: &a {p: 1, q: 2}, mrg: {q: 3, <<: *a}, dup: {a: 1, a: 2}}";

const WRITERS: [&str; 11] = [
    "toYaml",
    "mustToYaml",
    "toYamlPretty",
    "toJson",
    "mustToJson",
    "toPrettyJson",
    "mustToPrettyJson",
    "toRawJson",
    "mustToRawJson",
    "toToml",
    "mustToToml",
];

/// An expression that gives these bytes.
fn literal(text: impl AsRef<[u8]>) -> String {
    format!("(b64dec \"{}\")", BASE64_STANDARD.encode(text))
}

fn through(functions: &[&str], expressions: &[impl AsRef<str>]) -> Vec<String> {
    let calls = |expression: &str| {
        functions.iter().map(|function| format!("{{{{ {expression} | {function} }}}}\n")).collect::<String>()
    };
    expressions.iter().map(|expression| calls(expression.as_ref())).collect()
}

fn texts_through(functions: &[&str], texts: &[&str]) -> Vec<String> {
    through(functions, &texts.iter().map(literal).collect::<Vec<_>>())
}

#[test]
fn values_are_typed_by_yaml_1_1() {
    assert_same(
        VALUES,
        &[
            "{{ .Values.big }} {{ .Values.big | quote }} {{ .Values.big | toYaml }} {{ .Values.id }}",
            "{{ .Values.y11 | toJson }} {{ range .Values.y11 }}{{ typeOf . }} {{ end }}",
            "{{ .Values.keys | toJson }} {{ .Values.mrg }} {{ .Values.dup }}",
            r#"{{ $_ := set .Values.anch "p" 5 }}{{ .Values.mrg }}"#,
            r#"{{ $v := fromYaml "a: &a {b: 1}\nc: *a" }}{{ $_ := set $v.a "b" 2 }}{{ $v }}"#,
        ],
    );
    assert_same("a: 1\nb: {c: 1}\n--- # more\nb: {d: 2}\ne: |\n  no final break", &["{{ toJson .Values }}"]);
    for values in ["a: .inf", "- a", "a: 1\n--- b: 2", "a:\n\tb: 1"] {
        TestChart::new().file("values.yaml", values).assert_refused();
    }
}

#[test]
fn every_writer_takes_every_type() {
    let values = [
        ".Values",
        ".Values.m",
        r#"dict "a" "x\n" "b" "x\ny" "c" "x\n\n" "d" " x\ny" "e" "x \ny" "f" "\tx\n""#,
        r#"dict "k" (repeat 18 "word " | trim) (repeat 129 "k") (list 1) (repeat 128 "k") 2"#,
        r#"dict "e" dict "l" (list 1234567.5 (list 3)) "n" nil "a" "<&>""#,
        r#"dict "_" 1 "1" 1 "9" 1 "10" 1 "B" 1 "a-b" 1 "a2" 1 "a10" 1 "ab" 1 "a02" 1 "<<" 1"#,
        r#"list "" "yes" "y" "~" "1e3" "0755" "1_000" "1:30" "2001-01-01" "\t" "\r" "😀" "0o-7""#,
        r##"list "a: b" "a #b" "*" "- a" " a" "{a}" "@a" "---" "1.2.3" "a:b" "-a" "it's" "a\"b" "é" "<<""##,
        r#"list "\ufeffa b" "a\u2028b" "a\u2028 b" "a \u0085 b" "\x00\x1b\b\f""#,
        r#"dict "a\xff" "\xfe" "b" (repeat 60 "\xff") (repeat 60 "\xfe") 1"#,
        "list 0.00001 1e-7 1e21 1e20 1e19 -0.0 3.0 1e6 9223372036854775807 (add 1 2)",
        r#"dict "t" (list (dict "a" 1) (dict "b" (dict "c" 2))) "m" (list 1 (dict "a" 1 "z" nil)) "a b" dict"#,
        r#"dict "list" (rest list) "map" (fromJson "null") "bytes" (.Files.GetBytes "f")"#,
        r#"dict "split" (split "," "a,b") "strings" (splitList "," "a,b") "ints" (until 2)"#,
        r#"dict "time" (toDate "2006-01-02" "2020-03-04") "version" (semver "1.2.3-a")"#,
        r#"dict "span" ((toDate "2006" "2021").Sub (toDate "2006" "2020"))"#,
        ".Capabilities.KubeVersion",
        ".Capabilities.APIVersions",
        ".Files",
        ".Release",
        r#""text""#,
        "3",
        "list",
        "dict",
    ];
    TestChart::new()
        .file("values.yaml", "m: {b: 1, a: [x]}")
        .file("f", "hi")
        .assert_cases(&through(&WRITERS, &values));
}

#[test]
fn what_a_format_cannot_hold_is_swallowed_or_fails() {
    let values = [
        r#"list (float64 "Inf") (float64 "NaN")"#,
        r#"list "\x7f""#,
        r#"dict "a\u0085b" 1"#,
        r#"dict (repeat 1022 "k") 1"#,
        r#"dict (repeat 1023 "k") 1"#,
        r#"dict "a" (list 1 nil)"#,
        "list dict",
    ];
    assert_same("", &through(&["toYaml", "toYamlPretty", "toJson", "toPrettyJson", "toToml"], &values));
    assert_same("", &through(&WRITERS[..9], &[".Values.no"]));
    assert_both_fail(
        "",
        &[
            r#"{{ mustToYaml "\x7f" }}"#,
            r#"{{ float64 "Inf" | mustToJson }}"#,
            r#"{{ float64 "Inf" | mustToPrettyJson }}"#,
            r#"{{ float64 "Inf" | toRawJson }}"#,
            r#"{{ float64 "Inf" | mustToRawJson }}"#,
            "{{ list dict | mustToToml }}",
            "{{ toToml .Values.no }}",
            r#"{{ mustFromJson "{" }}"#,
        ],
    );
}

#[test]
fn yaml_is_read_as_sloppily_as_helm_reads_it() {
    let texts = [
        "",
        "# nothing",
        "words",
        "1",
        "yes",
        "- a\n- {b: 1}",
        "a: [\n1,\n2\n]\nb: 'x\ny'",
        "a: {b:c, d:, 'e':f, ? g}\nh: [i: j, k:l]",
        "a:\t1\t# tabs\nb: x\n \t\nc: [\t1]",
        "a:\n|\n  level with its key",
        "  a: 1\nb: what follows the first document is dropped",
        "{a: 1} and so is this",
        "a: 1\n---\n]]]",
        "%YAML 1.1\n%TAG !e! tag:yaml.org,2002:\n---\na: !e!int '1'",
        "a: !!binary aGk=\nb: !!float 1\nc: !other 1\nd: ! 1\ne: !!str",
        "a: &a-1 {b: 1}\nc: {<<: [*a-1, {b: 2, d: 3}], '<<': 4}",
        "1.10: a\n0x10: b\n1550526.25: c\n.inf: d",
        // Apart from `.inf`: both become the same key, and Helm would keep either by the order of a Go map.
        "1e40: e",
        "\u{feff}a: |\r\n  b\r\n  c\u{2028}  d\u{85}e: f",
        "a: b: c",
        "a: 1\n b: 2",
        "a:\n  b: 1\n c: 2",
        "a: 1\nb\nc: 2",
        "a: 1\nb: [1",
        "a: 1\nb: \"c\n",
        "a:\n\tb: 1",
        "a: 1\nb: @c",
        "a: \"\\/\"",
        "a: *b",
        "a: &b [*b]",
        "a: \x1b",
        "a: .nan",
        "a: !!int b",
        "<<: 1",
    ];
    assert_same("", &texts_through(&["fromYaml | toJson", "fromYamlArray | toJson"], &texts));
}

#[test]
fn json_is_read_with_go_s_errors() {
    let good = [
        r#"{"a": [1, 2.5e3, -0, true, null], "a b": {"c": 1, "c": 2}}"#,
        r#" ["\ud83d\ude00 \ud83d \ude00 \ud83d\u0041 \/\b"] "#,
        "null",
        "1",
        "true",
        r#""text""#,
    ];
    let bad = [
        "",
        "{",
        "a: 1",
        "{'a': 1}",
        "[1,]",
        "[1 2]",
        r#"{"a" 1}"#,
        "{} x",
        "tru",
        "-",
        "1.e",
        "\"\n\"",
        "é",
    ];
    let mut cases =
        texts_through(&["fromJson | toJson", "fromJsonArray | toJson"], &[&good[..], &bad].concat());
    cases.extend(texts_through(&["mustFromJson | printf \"%T %[1]v\""], &good));
    assert_same("", &cases);
}

#[test]
fn toml_is_read_into_go_s_types() {
    let document = literal(
        "i = 0x10\nf = 1e3\ns = '''\na'''\nl = [1, {a = true}]\nd = 1979-05-27T07:32:00.5-08:00\n\
         [t.u]\n'k k' = -inf\nl = [1979-05-27, 07:32:00, 07:32, 1979-05-27 07:32:00]\n[[many]]\na = 1\n[[many]]\n",
    );
    let mut cases = through(&["fromToml | toToml", "fromToml | toYamlPretty"], &[&document]);
    cases.push(format!("{{{{ range fromToml {document} }}}}{{{{ typeOf . }}}} {{{{ end }}}}"));
    cases.extend(texts_through(&["fromToml | keys"], &["", "a", "a = 1\na = 2", "a = 9223372036854775808"]));
    assert_same("", &cases);
}

/// Compares seeded cases, a batch to a Helm call. `BOWLINE_TEST_ROUNDS` asks for more batches than one.
fn assert_random(batch: usize, case: impl Fn(&mut Random) -> String) {
    let rounds = std::env::var("BOWLINE_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut random = Random(seed);
        assert_same("", &(0..batch).map(|_| case(&mut random)).collect::<Vec<_>>());
    }
}

/// Up to `most` pieces, each picked from a list that is divided by `¦`.
fn joined(random: &mut Random, pieces: &str, most: usize) -> String {
    let pieces: Vec<&str> = pieces.split('¦').collect();
    (0..=random.below(most)).map(|_| random.pick(&pieces)).collect()
}

fn nearly_a_number(random: &mut Random) -> String {
    let pieces = "0¦0¦1¦1¦7¦8¦9¦_¦-¦+¦.¦.¦:¦e¦E¦x¦0x¦0o¦0b¦59¦60¦inf¦y¦Off¦~¦2001-02-¦28¦29¦T1:2:3¦Z¦+01:00¦e999¦\
                  9223372036854775808¦18446744073709551615";
    joined(random, pieces, 4)
}

fn any_text(random: &mut Random) -> Vec<u8> {
    let prose = "word ¦a longer run of words ¦xxxxxxxxxxxxxxxxxxxxxxxxx¦ ¦  ¦é¦a¦1¦-¦:¦: ¦#¦'¦\"¦\\¦,¦[¦{¦&¦*¦|¦%¦?¦<¦---";
    let most = random.pick(&[2, 5, 40]);
    match random.below(8) {
        0 | 1 => nearly_a_number(random).into(),
        2 | 3 => joined(random, &format!("{prose}¦\n¦\n¦\n\n¦end\n"), most).into(),
        4 => joined(random, &format!("{prose}¦\t¦\r¦\n¦😀¦\u{2028}¦\u{85}¦\u{feff}¦\u{a0}¦\0"), most).into(),
        5 => [joined(random, prose, most).as_bytes(), &b"\xff"[..random.below(2)]].concat(),
        _ => joined(random, prose, most).into(),
    }
}

/// A key has no digit before a letter, where Helm's order has cycles and so changes from run to run.
fn any_key(random: &mut Random) -> String {
    let stem = joined(random, "a¦b¦B¦é¦_¦-¦.¦ ¦#¦y¦a key of many words that goes on and on¦\n", 5);
    literal(stem + &joined(random, "¦¦0¦1¦2¦10¦-", 3))
}

fn any_value(random: &mut Random, depth: usize) -> String {
    let count = random.below(4);
    match random.below(if depth == 0 { 6 } else { 12 }) {
        0 => random.pick(&["nil", "true", "false", "0", "-7", "(int64 5)"]).to_owned(),
        1 => format!("{}.{}e{}", random.below(1 << 20), random.below(100), random.below(40) as i32 - 20),
        2..6 => literal(any_text(random)),
        6..9 => {
            (0..count).fold("(list".to_owned(), |list, _| list + " " + &any_value(random, depth - 1)) + ")"
        }
        _ => {
            let entries =
                (0..count).map(|_| format!(" {} {}", any_key(random), any_value(random, depth - 1)));
            format!("(dict{})", entries.collect::<String>())
        }
    }
}

#[test]
fn random_values_are_written_alike() {
    assert_random(500, |random| {
        let value = format!("dict {} {}", any_key(random), any_value(random, 3));
        let calls = through(&["toYaml", "toYamlPretty", "toJson", "toToml"], &["$v"]).concat();
        format!("{{{{ $v := {value} }}}}{calls}")
    });
}

/// Prints what the text holds, or only that it is refused.
fn outcome_of_reading(text: &str) -> String {
    format!(
        "{{{{ $v := fromYaml {} }}}}{{{{ if $v.Error }}}}refused{{{{ else }}}}{{{{ toJson $v }}}}{{{{ end }}}}",
        literal(text)
    )
}

#[test]
fn random_scalars_are_typed_alike() {
    assert_random(1000, |random| {
        let form = random.pick(&["a: @", "a: @", "a: [@]", "@: a", "a: !!float @", "a: !!timestamp @"]);
        outcome_of_reading(&form.replace('@', &nearly_a_number(random)))
    });
}

#[test]
fn damaged_documents_are_read_or_refused_alike() {
    let documents = [
        "a: 1\nb:\n  c: x y\n  d: [1, 2]\n",
        "a:\n- b\n- c: d\n  e: f\n- - g\n",
        "a: |\n  x\n   y\n\n  z\nb: >-\n  p\n  q\n\n   r\nc: |2+\n   s\n\n",
        "a: {b: c, \"d\": [e, f: g], h}\n",
        "a: &x {p: 1}\nb: *x\nc:\n  <<: *x\n  q: &y !!str z\n",
        "a: \"x\\n y\\\n  z\"\nb: 'p''q\n\n r'\n",
        "? a\n: b # c\n? |\n  d\n: - e\n    f\n",
    ];
    let damage = "¦¦ ¦ ¦\n¦\n¦\n  ¦\t¦\r\n¦:¦: ¦-¦- ¦?¦? ¦#¦ #¦,¦[¦]¦{¦}¦\"¦'¦|¦>¦&x ¦*x¦!¦%¦\\¦é¦\u{2028}¦\n---\n¦k: v";
    assert_random(1000, |random| {
        let mut text = random.pick(&documents).to_owned();
        for _ in 0..=random.below(3) {
            let start = text.floor_char_boundary(random.below(text.len()));
            let end = text.floor_char_boundary(start + random.below(2));
            text.replace_range(start..end, &joined(random, damage, 1));
        }
        outcome_of_reading(&format!("first: 0\n{text}"))
    });
}
