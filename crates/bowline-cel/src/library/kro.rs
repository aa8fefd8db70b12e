//! kro's own functions: seeded values, merging, `omit` and conditions.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::{Table, run};
use crate::budget::{Budget, descend};
use crate::types::CONDITION_FIELDS;
use crate::value::Value::{Int, Map as Fields, String as Text};
use crate::value::{Fault, Map, Outcome, Value};

pub const TABLE: Table = &[
    (&["omit() -> dyn"], run!([] => Ok(Value::Omit))),
    (
        &["random.seededInt(int, int, string) -> int"],
        run!([Int(least), Int(end), Text(seed)] => seeded_int(*least, *end, seed)),
    ),
    (
        &["random.seededString(int, string) -> string"],
        run!(|budget| [Int(length), Text(seed)] => seeded_string(*length, seed, budget)),
    ),
    (
        &["<map(K, V)>.merge(map(K, V)) -> map(K, V)"],
        run!(|budget| [Fields(base), Fields(overlay)] => {
            Map::new([base.entries(budget)?, overlay.entries(budget)?].concat(), budget).map(Fields)
        }),
    ),
    (
        &["<dyn>.deepMerge(dyn) -> dyn"],
        run!(|budget| [Fields(base), Fields(overlay)] => deep_merge(base, overlay, budget).map(Fields)),
    ),
    (
        &["runtime.newCondition(map(string, string)) -> condition"],
        run!(|budget| [Fields(fields)] => new_condition(fields, budget)),
    ),
    (
        &["runtime.condition(dyn, string) -> condition"],
        run!(|budget| [Fields(object), Text(wanted)] => find_condition(object, wanted, budget)),
    ),
];

fn seeded_int<'a>(least: i64, end: i64, seed: &str) -> Outcome<'a> {
    if least >= end {
        return Err(Fault::Invalid("the minimum must be less than the maximum"));
    }
    let word = u64::from_be_bytes(Sha256::digest(seed).as_chunks().0[0]);
    Ok(Int(least.wrapping_add_unsigned(word % end.abs_diff(least))))
}

/// The hash has eight words, so the text repeats every eight characters.
fn seeded_string<'a>(length: i64, seed: &str, budget: &Budget) -> Outcome<'a> {
    let length = usize::try_from(length).ok().filter(|&length| length > 0);
    let length = length.ok_or(Fault::Invalid("the length must be positive"))?;
    budget.spend(length)?;
    let hash = Sha256::digest(seed);
    let characters =
        hash.as_chunks().0.iter().filter_map(|&word| char::from_digit(u32::from_be_bytes(word) % 36, 36));
    Ok(Value::text(characters.cycle().take(length).collect::<String>()))
}

fn deep_merge<'a>(base: &Map<'a>, overlay: &Map<'a>, budget: &Budget) -> Result<Map<'a>, Fault> {
    match (base.len(), overlay.len()) {
        (_, 0) => return Ok(base.clone()),
        (0, _) => return Ok(overlay.clone()),
        _ => {}
    }
    let mut entries = base.entries(budget)?;
    for (key, value) in overlay.entries(budget)? {
        let merged = match (base.find(&key, budget)?, value) {
            (Some(Fields(below)), Fields(above)) => Fields(descend(|| deep_merge(&below, &above, budget))?),
            (_, value) => value,
        };
        entries.push((key, merged));
    }
    Map::new(entries, budget)
}

fn new_condition<'a>(fields: &Map<'a>, budget: &Budget) -> Outcome<'a> {
    if !fields.entries(budget)?.iter().all(|(_, value)| matches!(value, Text(_))) {
        return Err(Fault::Invalid("every field of a condition must be a string"));
    }
    if text_field(fields, "type", budget)?.is_empty() {
        return Err(Fault::Invalid("the type must not be empty"));
    }
    if !["True", "False", "Unknown"].contains(&&*text_field(fields, "status", budget)?) {
        return Err(Fault::Invalid("the status must be True, False or Unknown"));
    }
    condition(fields, budget)
}

/// An object without the condition gives one whose fields are all empty.
fn find_condition<'a>(object: &Map<'a>, wanted: &str, budget: &Budget) -> Outcome<'a> {
    const MALFORMED: Fault = Fault::Invalid("`status.conditions` is not a list of objects");
    let conditions = match object.field("status", budget)? {
        Some(Fields(status)) => status.field("conditions", budget)?,
        Some(_) => return Err(MALFORMED),
        None => None,
    };
    if let Some(conditions) = conditions {
        let Value::List(conditions) = conditions else { return Err(MALFORMED) };
        for item in conditions.iter(budget) {
            let Fields(fields) = item? else { return Err(MALFORMED) };
            if *text_field(&fields, "type", budget)? == *wanted {
                return condition(&fields, budget);
            }
        }
    }
    condition(&Map::new(Vec::new(), budget)?, budget)
}

/// A map with exactly the four fields of a condition.
fn condition<'a>(fields: &Map<'a>, budget: &Budget) -> Outcome<'a> {
    let entries =
        CONDITION_FIELDS.iter().map(|&name| Ok((Value::text(name), Text(text_field(fields, name, budget)?))));
    Map::new(entries.collect::<Result<_, Fault>>()?, budget).map(Fields)
}

fn text_field(fields: &Map<'_>, name: &str, budget: &Budget) -> Result<Arc<str>, Fault> {
    Ok(if let Some(Text(text)) = fields.field(name, budget)? { text } else { "".into() })
}
