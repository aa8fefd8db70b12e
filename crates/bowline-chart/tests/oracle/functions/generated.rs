//! Seeded random input for the functions that parse it. `BOWLINE_TEST_ROUNDS` asks for more rounds than one.

use super::run;
use crate::harness::{Random, assert_both_fail, assert_same};

const CASES_PER_ROUND: usize = 500;
/// Each failure takes a Helm call of its own to confirm.
const FAILURES_PER_ROUND: usize = 6;

/// Compares the results of the cases that bowline renders, and a sample of its failures.
fn compare(case: impl Fn(&mut Random) -> String) {
    for seed in 0..std::env::var("BOWLINE_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap()) {
        let mut random = Random(seed);
        let (rendered, refused): (Vec<_>, Vec<_>) =
            (0..CASES_PER_ROUND).map(|_| case(&mut random)).partition(|case| run(case).is_ok());
        assert!(
            rendered.len() > CASES_PER_ROUND / 5,
            "few cases are valid; one of the others: {}",
            refused[0]
        );
        assert_same("", &rendered);
        assert_both_fail("", &refused[..refused.len().min(FAILURES_PER_ROUND)]);
    }
}

/// One choice from each slot, in which `¦` divides the choices.
fn phrase(random: &mut Random, slots: &[&str]) -> String {
    slots.iter().map(|slot| random.pick(&slot.split('¦').collect::<Vec<_>>())).collect()
}

/// A quoted string of up to `most` choices from one slot.
fn string(random: &mut Random, slot: &str, most: usize) -> String {
    let length = random.below(most + 1);
    format!("`{}`", phrase(random, &vec![slot; length]))
}

fn call(expression: String) -> String {
    format!("{{{{ {expression} }}}}")
}

/// Gives `argument` to each function in turn.
fn through(functions: &[&str], argument: &str) -> String {
    functions.iter().map(|function| call(format!("{argument} | {function}")) + "|").collect()
}

#[test]
fn version_ranges() {
    let term = [
        "¦¦=¦!=¦>¦<¦>=¦<=¦=>¦=<¦~¦~>¦^¦^",
        "¦¦¦ ¦v",
        "0¦0¦0¦1¦1¦1¦01¦x¦*",
        "¦.0¦.0¦.1¦.x¦.0.0¦.0.1¦.1.0¦.1.1¦.0.X¦.1.*¦.x.1",
        "¦¦¦¦-0¦-a¦-a.2¦+b",
    ];
    let versions = r#"list "0" "0.0.1" "0.0.2" "0.1" "0.1.1" "0.2" "1" "1.0.1+c" "1.1" "1.1.2" "2" "0-a" "1-0" "1-a.10" "1.1-a" "1.1.1-b""#;
    compare(|random| {
        let mut range = phrase(random, &term);
        for _ in 0..random.below(3) {
            range += &(phrase(random, &[" ¦,¦, ¦ , ¦ || ¦ || ¦||¦ - ¦ - ¦|¦"]) + &phrase(random, &term));
        }
        format!("{{{{ range {versions} }}}}{{{{ semverCompare `{range}` . }}}} {{{{ end }}}}")
    });
}

#[test]
fn case_conversions() {
    let functions = [
        "camelcase",
        "snakecase",
        "kebabcase",
        "title",
        "untitle",
        "swapcase",
        "upper",
        "lower",
        "initials",
        "nospace",
    ];
    let pieces = "a¦b¦cd¦A¦B¦CD¦1¦23¦_¦-¦ ¦.¦/¦+¦$¦é¦É¦ß¦ǅ¦中¦あ¦²¦—¦\u{a0}";
    compare(|random| through(&functions, &string(random, pieces, 8)));
}

#[test]
fn patterns() {
    let pieces = r"a¦a¦b¦A¦é¦.¦^¦$¦|¦*¦+¦?¦*?¦(¦)¦(a)¦(b|)¦(a*)¦(?:¦(?i)¦(?m)¦(?s)¦(?U)¦(?-i:¦(?P<n>¦[¦]¦[^¦[a-¦-¦[:alpha:]¦[:^lower:]¦{¦}¦{2}¦{0,1}¦{1,}¦{,1}¦{01}¦\¦\d¦\W¦\s¦\b¦\B¦\A¦\z¦\n¦\pL¦\Q¦\E¦\x61¦\141¦\-";
    compare(|random| {
        let (pattern, text) = (string(random, pieces, 6), string(random, "a¦a¦b¦A¦é¦1¦ ¦\n¦-¦{¦]", 6));
        let replaced = call(format!("regexReplaceAll {pattern} {text} `<$0,$1,$n>`"));
        let split = call(format!("regexSplit {pattern} {text} {} | toJson", random.pick(&[-1, 1, 2, 3])));
        // With an empty alternative in front, a pattern matches whenever it is valid.
        format!("{{{{ if regexMatch (print `|` {pattern}) `` }}}}{replaced}{split}{{{{ end }}}}")
    });
}

#[test]
fn damaged_base64_and_base32() {
    compare(|random| through(&["b64dec", "b32dec"], &string(random, "M¦M¦MF¦MFRG¦=¦=¦==¦====¦\n¦!", 7)));
}

#[test]
fn numbers() {
    compare(|random| {
        let text = string(random, "0¦0¦1¦7¦9¦.¦_¦-¦+¦e¦0x¦0b¦p", 5);
        let mut number =
            || format!(" {}e{}", random.below(20_001) as i32 - 10_000, random.below(30) as i32 - 20);
        let operands = number() + &number() + &number();
        let arithmetic =
            ["addf", "subf", "mulf", "divf"].map(|function| call(format!("{function}{operands}")));
        let rounded = call(format!("round{} {}", number(), random.below(12) as i32 - 3));
        through(&["int", "float64", "atoi", "toDecimal"], &text) + &arithmetic.join("|") + &rounded
    });
}

#[test]
fn time_layouts() {
    let pieces = "2006¦06¦01¦1¦Jan¦January¦02¦2¦_2¦002¦__2¦Mon¦Monday¦15¦03¦3¦04¦4¦05¦5¦PM¦pm¦MST¦-07¦-0700¦Z07:00¦Z070000¦.000¦,9¦.999¦ ¦ ¦  ¦-¦:¦T¦x";
    compare(|random| {
        let (layout, seconds) = (string(random, pieces, 7), random.below(1 << 32));
        let zone = phrase(random, &["UTC¦Asia/Kolkata¦America/New_York¦America/Sao_Paulo"]);
        let (old, new) = (string(random, "0¦1¦ ", 1), string(random, "9¦0¦ ¦.5", 1));
        let written = call(format!("$text := dateInZone {layout} {seconds} `{zone}`"));
        written
            + &through(
                &["print", &format!("toDate {layout}"), &format!("replace {old} {new} | toDate {layout}")],
                "$text",
            )
    });
}

#[test]
fn paths_and_urls() {
    compare(|random| through(&["base", "dir", "clean", "ext"], &string(random, "a¦b.c¦/¦/¦.¦..¦../", 7)));
    compare(|random| {
        let start = phrase(random, &["http://¦http://¦Db://¦a:¦//¦"]);
        let rest = string(random, "a¦B.c¦é¦/¦/¦:¦:80¦@¦u:p@¦?¦#¦%¦%41¦%25¦%c3¦[::1]¦]¦ ¦+¦!¦*¦^", 6);
        through(&["urlParse | toJson", "urlParse | urlJoin"], &format!("print `{start}` {rest}"))
    });
}
