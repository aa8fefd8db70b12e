use std::fs;

use bowline_cel::{Argument, Bindings, Declarations, Program};
use bowline_core::Limits;
use bowline_template::yaml::{self, Numbers};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::support::{corpus, embedded, program};

fn evaluate(program: &Program) -> Json {
    program.evaluate(&Bindings::new()).unwrap().unwrap()
}

#[test]
fn a_program_can_be_shared_between_threads() {
    fn shared<T: Send + Sync>(_: T) {}
    shared((program("1"), Declarations::new(), Bindings::new()));
}

#[test]
fn only_an_expression_that_is_the_whole_string_keeps_its_type() {
    for (text, is_standalone, expected) in [
        ("${1 + 1}", true, json!(2)),
        (r#"${{"a": {"b": 1}}}"#, true, json!({"a": {"b": 1}})),
        (r#"${"${HOME}"}"#, true, json!("${HOME}")),
        (r#"${"}\"{"}"#, true, json!("}\"{")),
        ("${'a'}\n", false, json!("a\n")),
        ("${'a'}${'b'}", false, json!("ab")),
        ("$${'a'} $VAR $(date) é ${", false, json!("$a $VAR $(date) é ${")),
    ] {
        let program = embedded(text);
        assert_eq!((program.is_standalone(), evaluate(&program)), (is_standalone, expected), "{text}");
    }
    assert_eq!(embedded("é ${a}-${ b }").expressions(), [5..6, 10..13]);
    for text in ["", "$a {b}", "${a", r#"${"a}"#] {
        assert!(Program::embedded(text, &Limits::default()).unwrap().is_none(), "{text}");
    }
}

#[test]
fn an_error_has_its_offset_in_the_whole_string() {
    for (text, offset, message) in [
        ("a ${b + ${c}}", 8, "`${` is inside another expression"),
        ("a ${b +}", 7, "expected a value, found the end of the expression"),
        ("${}", 2, "expected a value, found the end of the expression"),
        ("${a} ${b c}", 9, "expected an operator, found `c`"),
        ("${'}'}", 2, "this string has no closing quote"),
        (r"${'\d'}", 3, "this escape sequence is not valid"),
        ("${a = 1}", 4, "`=` has no meaning in an expression"),
        ("${namespace.a}", 2, "`namespace` is a reserved word"),
        ("${9223372036854775808}", 2, "this number is too large"),
        ("${a.map(1, 2)}", 8, "`map` needs the name of a new variable here"),
    ] {
        let error = Program::embedded(text, &Limits::default()).unwrap_err();
        assert_eq!((error.offset, error.to_string().as_str()), (offset, message), "{text}");
    }
}

#[test]
fn references_have_their_static_paths() {
    let paths = |text: &str| -> Vec<String> {
        embedded(text)
            .references()
            .into_iter()
            .map(|it| [vec![it.variable], it.path].concat().join("/"))
            .collect()
    };
    assert_eq!(
        paths(r#"${outputs.db.host}:${outputs["cert-manager"].?x}"#),
        ["outputs/db/host", "outputs/cert-manager/x"]
    );
    assert_eq!(paths("${a.b[c.d].e + a.f[0].g}"), ["a/b", "c/d", "a/f"]);
    assert_eq!(paths("${has(a.b) ? 'c.d' : e.f.split(g).h}"), ["a/b", "e/f", "g"]);
    assert_eq!(paths("${x.map(x, x.a + y + .x.b) + [x]}"), ["x", "y", "x/b", "x"]);
    assert_eq!(paths("${cel.bind(v, v.a, v.b.all(k, w, k == w.c))}"), ["v/a"]);
    assert_eq!(paths("${type(json.marshal(json.a)) == string}"), ["json/a"]);
    assert_eq!(paths("${runtime.newCondition({type: 'A', status: a.status})}"), ["a/status"]);
    assert_eq!(embedded("a-${b.c}").references()[0].offset, 4);
}

#[test]
fn calls_show_their_literal_arguments() {
    let source =
        "[object('Service', a), runtime.newCondition({type: 'A', status: b.c}), a.all(x, x.trim() == 1 + 1)]";
    let calls: Vec<_> = program(source).calls().into_iter().map(|it| (it.function, it.arguments)).collect();
    let variable = |name: &str| Argument::Variable(name.into());
    assert_eq!(
        calls,
        [
            ("object".into(), vec![Argument::Text("Service".into()), variable("a")]),
            ("runtime.newCondition".into(), vec![Argument::Map([("type".into(), "A".into())].into())]),
            ("all".into(), vec![]),
            ("trim".into(), vec![variable("x")]),
        ]
    );
}

#[test]
fn every_expression_of_the_public_definitions_parses() {
    let Some(folder) = corpus("rgds") else { return };
    let limits = Limits::default();
    let mut pending: Vec<Json> = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|it| it.path().is_dir()) {
        let documents =
            yaml::read_all(&fs::read(entry.path().join("rgd.yaml")).unwrap(), Numbers::Integers, &limits);
        pending.extend(documents.unwrap().into_iter().map(|document| document.value));
    }
    let mut count = 0;
    while let Some(json) = pending.pop() {
        match json {
            Json::Array(items) => pending.extend(items),
            Json::Object(entries) => pending.extend(entries.into_values()),
            Json::String(text) => {
                let parsed =
                    Program::embedded(&text, &limits).unwrap_or_else(|error| panic!("{text}: {error}"));
                count += parsed.map_or(0, |program| program.expressions().len());
            }
            _ => {}
        }
    }
    assert_eq!(count, 1045);
}

/// Integer arithmetic with no more brackets than it needs: its text, its precedence and its value.
fn arithmetic() -> impl Strategy<Value = (String, u8, Option<i64>)> {
    type Operator = (&'static str, u8, fn(i64, i64) -> Option<i64>);
    const OPERATORS: [Operator; 5] = [
        ("+", 0, i64::checked_add),
        ("-", 0, i64::checked_sub),
        ("*", 1, i64::checked_mul),
        ("/", 1, i64::checked_div),
        ("%", 1, i64::checked_rem),
    ];
    let number =
        prop_oneof![9 => -50..50_i64, 1 => any::<i64>()].prop_map(|it| (it.to_string(), 2, Some(it)));
    number.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), prop::sample::select(&OPERATORS), inner).prop_map(
            |(left, (symbol, level, apply), right)| {
                let bracket =
                    |text: &str, needed: bool| if needed { format!("({text})") } else { text.to_owned() };
                let text = format!(
                    "{} {symbol} {}",
                    bracket(&left.0, left.1 < level),
                    bracket(&right.0, right.1 <= level)
                );
                (text, level, left.2.zip(right.2).and_then(|(left, right)| apply(left, right)))
            },
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..ProptestConfig::default()
    })]

    #[test]
    fn arithmetic_agrees_with_rust((text, _, value) in arithmetic()) {
        prop_assert_eq!(program(&text).evaluate(&Bindings::new()).ok().flatten(), value.map(Json::from));
    }

    #[test]
    fn any_text_can_be_quoted_inside_a_string(
        before in "[^$]{0,5}",
        text in r#"[${}"'\\\n\r\x00é😀a]{0,12}"#,
    ) {
        let program = embedded(&format!("{before}${{{}}}", json!(text)));
        prop_assert_eq!(evaluate(&program), json!(before + &text));
    }

    #[test]
    fn any_source_is_refused_at_a_place_inside_it_or_runs(
        source in r#"(\$\{|[{}()\[\].,?:!<+"'`\\ é-]|a|r|b|0x|1|e|u|//|\n| in |\.map\(|has\(|\|\|){0,10}"#
    ) {
        let limits = Limits::default();
        for parsed in [Program::parse(&source, &limits).map(Some), Program::embedded(&source, &limits)] {
            match parsed {
                Err(error) => prop_assert!(source.is_char_boundary(error.offset)),
                Ok(None) => {}
                Ok(Some(program)) => {
                    let faults = program.check(&Declarations::new()).err().unwrap_or_default();
                    let failure = program.evaluate(&Bindings::new()).err().map(|it| it.offset);
                    let mut offsets = faults.iter().map(|it| it.offset).chain(failure);
                    prop_assert!(offsets.all(|offset| source.is_char_boundary(offset)));
                }
            }
        }
    }

    #[test]
    fn a_test_of_text_agrees_with_its_conversion(
        text in r"(http://|[0-9]{1,20}|[-+.:/%@\[\]?é]|e|Ki|m|v|ff|1\.2\.3){0,6}"
    ) {
        for kind in ["URL", "Quantity", "IP", "CIDR", "Semver"] {
            let (test, conversion) = (format!("is{kind}"), kind.to_lowercase());
            let converted = program(&format!("{conversion}('{text}') != null")).evaluate(&Bindings::new());
            prop_assert_eq!(evaluate(&program(&format!("{test}('{text}')"))), json!(converted.is_ok()));
        }
    }

    #[test]
    fn times_read_back_from_their_text(
        nanos in -i64::MAX..=i64::MAX,
        shift in 0..60_u32,
        seconds in -50_000_000_000..240_000_000_000_i64,
    ) {
        let duration = format!("duration('{}ns')", nanos >> shift);
        let written = evaluate(&program(&duration));
        let time = format!("timestamp({seconds}) + {duration}");
        let source = format!("duration({written}) == {duration} && timestamp(string({time})) == {time}");
        prop_assert_eq!(evaluate(&program(&source)), json!(true));
    }
}
