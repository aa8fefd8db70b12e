use bowline_cel::{Bindings, Declarations, Program};
use bowline_core::Limits;
use serde_json::{Value as Json, json};

use crate::support::program;

fn outcome(source: &str) -> Result<Json, &'static str> {
    let program = Program::parse(source, &Limits::default()).or(Err("invalid"))?;
    program.check(&Declarations::new()).or(Err("invalid"))?;
    program.evaluate(&Bindings::new()).or(Err("error"))?.ok_or("omitted")
}

#[test]
fn functions_give_what_they_give_in_kro() {
    let mut differences = Vec::new();
    for line in include_str!("library.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let (source, expected) = line.split_once(" => ").unwrap();
        let found = outcome(source);
        if found != serde_json::from_str(expected).or(Err(expected)) {
            differences.push(format!("{line}\n    found {found:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn extensions_are_allowed_only_on_request() {
    for (source, expected) in [
        ("[math.greatest(1, 2.5), math.least([3, 2]), math.sqrt(9)]", json!([2.5, 2, 3])),
        ("[sets.contains([1, 2], [2]), sets.contains([1], [2])]", json!([true, false])),
        ("[sets.equivalent([1, 2], [2, 1, 1]), sets.equivalent([1, 2], [1])]", json!([true, false])),
        ("[sets.intersects([1, 2], [2, 3]), sets.intersects([1], [])]", json!([true, false])),
        ("semver('v01.2', true) == semver('1.2.0')", json!(true)),
        ("['v1', '1.2-rc', '1.2.3-rc', 'x'].map(it, isSemver(it, true))", json!([true, false, true, false])),
    ] {
        let program = program(source);
        let refusal = program.check(&Declarations::new()).unwrap_err();
        assert!(refusal[0].to_string().starts_with("kro does not have"), "{source}");
        program.check(Declarations::new().allow_extensions()).unwrap();
        assert_eq!(program.evaluate(&Bindings::new()), Ok(Some(expected)), "{source}");
    }
}
