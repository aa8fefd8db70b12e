//! The other spellings in which the server may store a value that it was sent.

use serde_json::Value;

use super::fields::is_empty;

/// Text in these is stored as it comes.
const VERBATIM: [&str; 8] =
    ["data", "labels", "annotations", "matchLabels", "env", "args", "command", "image"];
const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// Whether the server may have made `stored` of `sent`, at the field that `keys` lead to.
pub(super) fn may_be_stored_as(keys: &[&str], sent: &Value, stored: &Value) -> bool {
    let key = keys.iter().rfind(|key| !key.is_empty()).copied().unwrap_or_default();
    let is_verbatim = key != "divisor" && keys.iter().any(|key| VERBATIM.contains(key));
    match (sent, stored) {
        _ if sent == stored => true,
        // Zero values are left out, and so are the fields of features that are switched off.
        (Value::Null, _) | (_, Value::Null) => true,
        (Value::Object(fields), _) => fields
            .iter()
            .all(|(name, sent)| may_be_stored_as(&[keys, &[name.as_str()]].concat(), sent, &stored[name])),
        (Value::Array(sent), Value::Array(stored)) if sent.len() == stored.len() => {
            sent.iter().zip(stored).all(|(sent, stored)| may_be_stored_as(keys, sent, stored))
        }
        (Value::Array(_), _) => is_empty(sent) && matches!(key, "policyTypes" | "clusterIPs" | "ipFamilies"),
        // Base64 loses its line ends.
        (Value::String(sent), Value::String(stored)) if sent.replace(['\r', '\n'], "") == *stored => true,
        _ if is_verbatim => false,
        // The server keeps this old name in step with `serviceAccountName`.
        _ if key == "serviceAccount" || sent == "" => true,
        _ if sent == 0 && takes_zero_for_unset(key) => true,
        _ => match (quantity(sent), quantity(stored)) {
            (Some(sent), Some(stored)) => is_same_quantity(sent, stored),
            _ => false,
        },
    }
}

fn takes_zero_for_unset(key: &str) -> bool {
    matches!(
        key,
        "targetPort"
            | "nodePort"
            | "timeoutSeconds"
            | "periodSeconds"
            | "successThreshold"
            | "failureThreshold"
    )
}

/// A Kubernetes quantity, such as `500m`, `1.5Gi` or `1e3`.
pub(crate) fn quantity(value: &Value) -> Option<f64> {
    let Value::String(text) = value else { return value.as_f64() };
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let (digits, scale) = suffixed.unwrap_or((text, 1.0));
    Some(digits.parse::<f64>().ok()? * scale).filter(|amount| amount.is_finite())
}

/// The server rounds a quantity up to a thousandth.
fn is_same_quantity(sent: f64, stored: f64) -> bool {
    let error = sent.abs() * 1e-14;
    (-error..0.000_999_9 + error).contains(&(stored - sent))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn another_spelling_is_told_from_another_value() {
        for (path, sent, stored, expected) in [
            ("limits.cpu", json!("1000m"), json!("1"), true),
            ("limits.cpu", json!(0.5), json!("500m"), true),
            ("limits.cpu", json!("0.0001"), json!("1m"), true),
            ("limits.cpu", json!("100m"), json!("101m"), false),
            ("limits.memory", json!("0.5Gi"), json!("512Mi"), true),
            ("limits.memory", json!("1G"), json!("1Gi"), false),
            ("spec.replicas", json!(0), json!(3), false),
            ("ports.targetPort", json!(0), json!(80), true),
            ("spec.clusterIP", json!(""), json!("10.0.0.1"), true),
            ("spec.paused", json!(false), json!(true), false),
            ("data.size", json!("1.0"), json!("1"), false),
            ("data.note", json!(""), json!("x"), false),
            ("data.key", json!("YWJj\nZGVm\n"), json!("YWJjZGVm"), true),
            ("containers.args", json!(["a"]), json!(["a", "b"]), false),
        ] {
            let keys: Vec<&str> = path.split('.').collect();
            assert_eq!(may_be_stored_as(&keys, &sent, &stored), expected, "{path}: {sent} as {stored}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_quantity_equals_itself_in_a_smaller_unit_and_not_its_neighbour(
            amount in 1u64..1_000_000,
            units in prop::sample::select(vec![("", "m", 1000), ("M", "k", 1000), ("Gi", "Mi", 1024), ("Ki", "", 1024)]),
            junk in ".*",
        ) {
            let (large, small, ratio) = units;
            let sent = json!(format!("{amount}{large}"));
            let stored = |amount: u64| json!(format!("{amount}{small}"));
            prop_assert!(may_be_stored_as(&["cpu"], &sent, &stored(amount * ratio)));
            prop_assert!(!may_be_stored_as(&["cpu"], &sent, &stored(amount * ratio + 1)));
            prop_assert!(!may_be_stored_as(&["cpu"], &sent, &stored(amount * ratio - 1)));
            prop_assert!(quantity(&json!(junk)).is_none_or(f64::is_finite));
        }
    }
}
