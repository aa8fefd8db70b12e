use bowline_core::{Limit, Limits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

fn object(text: impl AsRef<[u8]>) -> Result<Json, Error> {
    read(text.as_ref(), Numbers::Integers, &Limits::default())
}

fn all(text: &str) -> Result<Vec<(usize, Json)>, Error> {
    let documents = read_all(text.as_bytes(), Numbers::Integers, &Limits::default())?;
    Ok(documents.into_iter().map(|document| (document.line, document.value)).collect())
}

fn head(text: &str) -> Result<Head, Error> {
    read_head(text.as_bytes(), &Limits::default())
}

fn described(error: Error) -> String {
    error.in_file("f").to_string()
}

#[test]
fn the_number_mode_decides_what_stays_an_integer() {
    let text = b"[1, 1.0, 1.5, 0755, 9007199254740993, 18446744073709551615]";
    assert_eq!(object(text).unwrap(), json!([1, 1, 1.5, 493, 9007199254740993_i64, 1.8446744073709552e19]));
    assert_eq!(
        read::<Json>(text, Numbers::Floats, &Limits::default()).unwrap(),
        json!([1.0, 1.0, 1.5, 493.0, 9007199254740992.0, 1.8446744073709552e19])
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "a: |\n  é\n  b\nc: 'd\n  e' # f\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.into(), format!("\u{feff}{text}").into(), text.replace('\n', "\r\n").into(), utf16] {
        assert_eq!(object(saved).unwrap(), json!({"a": "é\nb\n", "c": "d e"}));
    }
}

#[test]
fn all_documents_come_with_their_lines() {
    assert_eq!(
        all("---\n# c\na: 1\n--- # d\n\n---\n- |\n  x").unwrap(),
        [(3, json!({"a": 1})), (7, json!(["x\n"]))]
    );
    assert_eq!(all("").unwrap(), []);
    assert_eq!(described(all("a: 1\n--- b").unwrap_err()), "f:2:1: invalid document separator");
    assert_eq!(described(all("a: &x 1\n---\nb: *x").unwrap_err()), "f:3:4: unknown anchor 'x' referenced");
}

#[test]
fn an_error_names_its_place() {
    for (text, expected) in [
        (&b"a:\n  b: 1\n c: 2"[..], "f:3:2: did not find expected key"),
        (b"a: b: c", "f:1:5: mapping values are not allowed in this context"),
        (b"a: 1\nb\nc: 2", "f:2:1: could not find expected ':'"),
        (b"a: \"b\nc: d\n", "f:1:4: found unexpected end of stream"),
        (b"a: {{ b }}", "f:1:5: invalid map key: a map"),
        (b"a: 1\r\nb: \x1b", "f:2:4: control characters are not allowed"),
        (b"a: 1\nb: \xe9", "f:2:1: the text is not UTF-8 or UTF-16"),
        (b"a: &a [*a]", "f:1:8: anchor 'a' value contains itself"),
        (b"a: .inf", "f:1:4: unsupported value: +Inf"),
    ] {
        assert_eq!(described(object(text).unwrap_err()), expected);
    }
    let tab = object("a:\n\tb: 1").unwrap_err().in_file("f");
    assert_eq!(tab.hint.as_deref(), Some("indent YAML with spaces, not tabs"));
    assert_eq!(tab.location.as_ref().unwrap().excerpt.as_deref(), Some("\tb: 1"));
}

#[test]
fn a_head_is_read_as_helm_fills_a_struct() {
    let text =
        "Kind: 1.10\napiVersion:\nspec: [1]\nmetadata: {<<: {name: yes}, annotations: {w: -5, v: 1.0, e: }}";
    let Head { api_version, kind, metadata } = head(text).unwrap();
    assert_eq!([api_version, kind, metadata.name], ["", "1.1", "true"]);
    assert_eq!(json!(metadata.annotations), json!({"w": "-5", "v": "1", "e": ""}));
    assert_eq!(head("# nothing").unwrap(), Head::default());
    assert_eq!(described(head("\nwords").unwrap_err()), "f:2:1: expected a map, found text");
    assert_eq!(described(head("metadata:\n  name: [a]").unwrap_err()), "f:2:9: expected text, found a list");
    assert!(head("kind: A\nspec: {a: [}").is_err());
}

#[test]
fn growth_through_aliases_is_refused() {
    let levels = |count: usize| -> String {
        let level = |n| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(10));
        std::iter::once("- &a0 x\n".to_owned()).chain((0..count).map(level)).collect()
    };
    let few_but_huge = format!("- &a {}\n{}", "x".repeat(1 << 20), "- *a\n".repeat(100));
    let chain: String = (0..300).map(|n| format!("- &a{} [*a{n}]\n", n + 1)).collect();
    for (text, limit) in [
        (levels(30), "values copied by YAML aliases"),
        (format!("---\n{}", levels(5)).repeat(20), "values copied by YAML aliases"),
        (few_but_huge, "bytes in a YAML file"),
        (format!("- &a0 x\n{chain}"), "levels of nesting"),
    ] {
        assert!(all(&text).unwrap_err().to_string().contains(limit), "{limit}");
    }
}

#[test]
fn size_and_depth_are_limited() {
    for opening in ["[", "{a: ", "- ", "? "] {
        let error = object(opening.repeat(100_000)).unwrap_err();
        assert_eq!(error.to_string(), "the limit of 256 levels of nesting is exceeded");
    }
    let deepest = "[a: ".repeat(128) + &"]".repeat(128);
    assert_eq!(deserialize::<Json>(deepest.as_bytes(), &Limits::default()), Ok(object(&deepest).unwrap()));
    let error = read_head(b"a: 1", &Limits::default().with(Limit::YamlBytes, 3)).unwrap_err();
    assert!(error.in_file("f").hint.as_ref().unwrap().ends_with("BOWLINE_LIMIT_YAML_BYTES"));
}

fn json_tree() -> impl Strategy<Value = Json> {
    let text = || "[a-c0-2 \n\t:#'\"\\\\é😀.-]{0,12}|( ?[a-z]{1,9}){20}";
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        text().prop_map(Json::from)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_makes_the_reader_panic(text in "([\\]\\[{}:,?&*!|>'\"%#\\\\ \t\r\naé1\u{2028}-]|: |- |---|<<){0,30}") {
        for error in [object(&text).err(), all(&text).err(), head(&text).err()].into_iter().flatten() {
            prop_assert!(error.line() <= text.len() + 2);
        }
    }

    #[test]
    fn json_is_yaml(tree in json_tree()) {
        prop_assert_eq!(object(format!("{tree:#}")).unwrap(), tree);
    }

    #[test]
    fn what_is_written_reads_back(tree in json_tree()) {
        let written = to_string(&(&tree).into(), Dialect::Kubernetes, &Limits::default()).unwrap();
        prop_assert_eq!(object(written).unwrap(), tree);
    }
}
