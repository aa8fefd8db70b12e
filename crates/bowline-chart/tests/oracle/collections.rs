//! Sprig's functions on lists, maps, defaults and types.

use crate::harness::{Random, TestChart, assert_both_fail, assert_same};
use crate::language::{VALUES, actions};

/// Prints each expression with its types and nil-ness showing.
fn shown(expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let show = |expression: &str| format!("{{{{ $r := {expression} }}}}{{{{ printf \"%T %#v\" $r $r }}}}");
    expressions.into_iter().map(|expression| show(expression.as_ref())).collect()
}

#[test]
fn list_functions_take_every_kind_of_list() {
    let lists = [
        "list",
        "(concat)",
        "(tuple 1)",
        r#"(list 1 1.0 "1" (add 1) nil "" 0 1 nil "1" (list 1) (list 1) dict (dict "a" 1) (dict "a" 1) false)"#,
        r#"(splitList "," "b,a,,b")"#,
        "(until 3)",
        r#"(.Files.GetBytes "f")"#,
    ];
    let with_must_form = [
        "append L 1",
        "push L nil",
        "prepend L list",
        "first L",
        "last L",
        "rest L",
        "initial L",
        "reverse L",
        "compact L",
        "uniq L",
        "without L",
        r#"without L 1 "b" nil (list 1)"#,
        "has 1 L",
        r#"has "a" L"#,
        "slice L",
        "slice L 1",
        r#"slice L "0" 1.5"#,
        "chunk 2 L",
    ];
    let must = |call: &str| format!("must{}{}", call[..1].to_uppercase(), &call[1..]);
    let others =
        ["concat L L", "sortAlpha L", r#"join "-" L"#, "deepCopy L", "deepEqual L L", "deepEqual L list"];
    let calls = with_must_form
        .map(must)
        .into_iter()
        .chain(with_must_form.into_iter().chain(others).map(String::from));
    let expressions = calls.flat_map(|call| lists.map(|list| call.replace(" L", &format!(" {list}"))));
    TestChart::new().file("f", "aba").assert_cases(&shown(expressions));
}

#[test]
fn maps_defaults_and_types() {
    let expressions = [
        r#"list (has 1 .Values.l) (has 1.0 .Values.l) (has 1 nil) (chunk -1 (list 1 2)) (chunk -2 (list 1))"#,
        r#"list (sortAlpha nil) (sortAlpha 1) (sortAlpha dict) (join "," nil) (join "," 1.5) (join "," .Values.m)"#,
        r#"dict "a" 1 2 3 nil 4 (list 1) 5 "a" 6 "odd""#,
        r#"list (get .Values "s") (get .Values "no") (get (dict "a" nil) "a") (get nil "a")"#,
        r#"list (set (dict "a" 1) "b" nil) (unset (dict "a" 1) "a") (unset nil "a") (hasKey (dict "a" nil) "a")"#,
        r#"list (pluck "a" .Values.m dict nil (dict "a" nil)) (pluck "a")"#,
        r#"list (keys .Values.m (dict "a" 1) | sortAlpha) keys (values (dict "a" 1)) (values nil)"#,
        r#"list (pick .Values "s" "no") (pick nil) (omit .Values.m "a" "no") (omit nil "a")"#,
        r#"list (dig "a" 0 .Values.m) (dig "x" "y" 0 .Values.m) (dig "a" "b" 0 (dict "a" (dict "b" nil)))"#,
        r#"list (default 1) (default 1 0) (default 1 nil 2) (default true false) (default 1 "a") (default 1 dict)"#,
        r#"list (empty 0.0) (empty " ") (empty .Capabilities) (empty .Files) (empty nil)"#,
        r#"list coalesce (coalesce nil 0 "" 2 3) all (all 1 0) (all 1 "a") any (any 0 nil) (any 0 1)"#,
        r#"list (ternary 1 2 true) (false | ternary 1 nil) (required "m" false) (required "m" list) (required "m" 0)"#,
        r#"list (typeIs "float64" .Values.i) (typeIs "int" .Values.i) (typeIsLike "semver.Version" (semver "1"))"#,
        r#"list (kindIs "map" .Values) (kindIs "invalid" .Values.no) (typeIsLike "int" 1) (typeIsLike "a" 1)"#,
        r#"list (deepEqual nil nil) (deepEqual 1 1.0) (deepEqual .Values .Values.AsMap) (deepEqual (semver "1") (semver "1"))"#,
        r#"list (deepEqual (dict "a" 1) (dict "b" 1)) (deepEqual .Values (mustDeepCopy .Values)) (deepCopy (merge nil))"#,
        r#"merge (dict "a" false "b" 0 "e" 1) (dict "a" true "b" 1 "e" 2 "g" nil)"#,
        r#"mergeOverwrite (dict "a" true "e" 1 "f" (dict "x" 1)) (dict "a" false "e" nil "f" dict)"#,
        r#"list (merge nil (dict "a" 1)) (merge nil nil) (merge nil dict) (merge (dict "a" (split "" "x")) (dict "a" (split "" "yz")))"#,
        r#"mergeOverwrite (dict "a" (dict "k" 1)) (dict "a" (split "" "x"))"#,
    ];
    let templates = [
        r#"{{ range list nil 1 (add 1) 1.0 "" true list dict .Files .Capabilities .Capabilities.KubeVersion .Capabilities.APIVersions }}
           {{ typeOf . }} {{ kindOf . }}{{ end }}"#,
        r#"{{ $s := dict "n" (dict "a" 1) }}{{ $_ := mergeOverwrite dict $s (dict "n" (dict "b" 2)) }}{{ $s }}"#,
        r#"{{ $m := dict "l" (list dict) }}{{ $c := deepCopy $m }}{{ $_ := set (first $c.l) "a" 1 }}{{ $m }} {{ $c }}"#,
        r#"{{ $m := dict "a" dict }}{{ $_ := set (omit $m).a "b" 1 }}{{ $_ := set (omit $m) "c" 1 }}{{ $m }} {{ merge $m $m }}"#,
        r#"{{ $c := mergeOverwrite (deepCopy .) . (dict "x" 1) }}{{ $c.x }} {{ $c.Capabilities.KubeVersion }} {{ $c.Release.Name }}"#,
    ];
    assert_same(VALUES, &[shown(expressions), templates.map(String::from).into()].concat());
}

#[test]
fn wrong_collections_are_refused() {
    let expressions = [
        "append nil 1",
        r#"prepend "a" 1"#,
        "concat list nil",
        "first .Values.no",
        "mustLast dict",
        "uniq nil",
        "has 1 dict",
        "slice (list 1) 2",
        "slice (list 1) 1 0",
        r#"slice "abc" 1"#,
        "chunk 0 (list 1)",
        "chunk -1 (list 1)",
        r#"set nil "a" 1"#,
        "get .Values 1",
        "keys .Files",
        "merge dict .Values.no",
        r#"merge (dict "a" (split "" "x")) (dict "a" (dict "k" "v"))"#,
        r#"dig "m" "a" "d" .Values"#,
        r#"dig "a" "b" 0 .Values.m"#,
        r#"dig "a" "b" 0 (dict "a" nil)"#,
        r#"dig 1 0 dict"#,
        r#"dig 0 dict"#,
        "deepCopy .Values.no",
    ];
    assert_both_fail(VALUES, &actions(&expressions));
}

/// The sources are printed too, since a merge shares their maps and then writes into them.
#[test]
fn merges_agree_on_random_maps() {
    let mut random = Random(2);
    let mut case = || {
        let [a, b, c] = [(); 3].map(|()| random_map(&mut random, 3));
        let function = random.pick(&["merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite"]);
        format!(
            "{{{{ $a := {a} }}}}{{{{ $b := {b} }}}}{{{{ $c := {c} }}}}{{{{ printf \"%#v\" (list ({function} $a $b $c) $a $b $c) }}}}"
        )
    };
    assert_same("", &(0..800).map(|_| case()).collect::<Vec<_>>());
}

fn random_map(random: &mut Random, depth: usize) -> String {
    const LEAVES: [&str; 14] = [
        "nil",
        "nil",
        "0",
        "1",
        "0.0",
        "true",
        "false",
        "``",
        "`x`",
        "list",
        "(list 1)",
        "(until 2)",
        "(concat)",
        "(merge nil)",
    ];
    let mut map = "(dict".to_owned();
    for _ in 0..random.below(4) {
        let value = if depth > 0 && random.below(2) == 0 {
            random_map(random, depth - 1)
        } else {
            random.pick(&LEAVES).into()
        };
        map += &format!(" `{}` {value}", random.pick(&["a", "b", "c"]));
    }
    map + ")"
}
