//! The list functions of CEL, of Kubernetes and of kro.

use std::cmp::Ordering;

use super::{Table, found, operators, position, run};
use crate::budget::{Budget, descend};
use crate::value::Value::{Bool, Int, List as Items};
use crate::value::{Fault, List, Outcome, Value};

pub const TABLE: Table = &[
    (&["lists.range(int) -> list(int)"], run!(|budget| [Int(count)] => range(*count, budget))),
    (
        &["<list(T)>.slice(int, int) -> list(T)"],
        run!(|budget| [Items(list), Int(start), Int(end)] => slice(list, *start, *end, budget)),
    ),
    (
        &["<list(T)>.reverse() -> list(T)"],
        run!(|budget| [Items(list)] => Value::list(list.iter(budget).rev().collect::<Result<_, _>>()?, budget)),
    ),
    (
        &["<list(list(T))>.flatten() -> list(T)", "<list(dyn)>.flatten(int) -> list(dyn)"],
        run! { |budget|
            [Items(list)] => flatten(list, 1, budget),
            [Items(list), Int(levels)] => flatten(list, *levels, budget),
        },
    ),
    (&["<list(T)>.distinct() -> list(T)"], run!(|budget| [Items(list)] => distinct(list, budget))),
    (&["<list(ordered)>.sort() -> list(ordered)"], run!(|budget| [Items(list)] => sort(list, budget))),
    (&["<list(ordered)>.isSorted() -> bool"], run!(|budget| [Items(list)] => is_sorted(list, budget))),
    (
        &["<list(ordered)>.min() -> ordered"],
        run!(|budget| [Items(list)] => extreme(list, Ordering::Less, budget)),
    ),
    (
        &["<list(ordered)>.max() -> ordered"],
        run!(|budget| [Items(list)] => extreme(list, Ordering::Greater, budget)),
    ),
    (
        &["<list(number)>.sum() -> number", "<list(duration)>.sum() -> duration"],
        run!(|budget| [Items(list)] => sum(list, budget)),
    ),
    (
        &["<list(T)>.indexOf(T) -> int"],
        run!(|budget| [Items(list), item] => item.position_in(list.iter(budget), budget).map(found)),
    ),
    (
        &["<list(T)>.lastIndexOf(T) -> int"],
        run!(|budget| [Items(list), item] => {
            let from_end = item.position_in(list.iter(budget).rev(), budget)?;
            Ok(found(from_end.map(|distance| list.len() - 1 - distance)))
        }),
    ),
    (
        &["lists.setAtIndex(list(T), int, T) -> list(T)"],
        run!(|budget| [Items(list), Int(index), item] => splice(list, *index, 1, Some(item), budget)),
    ),
    (
        &["lists.insertAtIndex(list(T), int, T) -> list(T)"],
        run!(|budget| [Items(list), Int(index), item] => splice(list, *index, 0, Some(item), budget)),
    ),
    (
        &["lists.removeAtIndex(list(T), int) -> list(T)"],
        run!(|budget| [Items(list), Int(index)] => splice(list, *index, 1, None, budget)),
    ),
];

pub const SETS: Table = &[
    (
        &["sets.contains(list(T), list(T)) -> bool"],
        run!(|budget| [Items(all), Items(some)] => all.contains_all(some, budget).map(Bool)),
    ),
    (
        &["sets.equivalent(list(T), list(T)) -> bool"],
        run!(|budget| [Items(one), Items(other)] => {
            Ok(Bool(one.contains_all(other, budget)? && other.contains_all(one, budget)?))
        }),
    ),
    (
        &["sets.intersects(list(T), list(T)) -> bool"],
        run!(|budget| [Items(one), Items(other)] => intersects(one, other, budget)),
    ),
];

fn range<'a>(count: i64, budget: &Budget) -> Outcome<'a> {
    budget.spend(count.try_into().or(Err(Fault::Invalid("the size must not be negative")))?)?;
    Value::list((0..count).map(Int).collect(), budget)
}

fn slice<'a>(list: &List<'a>, start: i64, end: i64, budget: &Budget) -> Outcome<'a> {
    let end = position(end, list.len())?;
    let items = (position(start, end)?..end).filter_map(|index| list.get(index, budget).transpose());
    Value::list(items.collect::<Result<_, _>>()?, budget)
}

fn flatten<'a>(list: &List<'a>, levels: i64, budget: &Budget) -> Outcome<'a> {
    fn append<'a>(
        flat: &mut Vec<Value<'a>>,
        list: &List<'a>,
        levels: u64,
        budget: &Budget,
    ) -> Result<(), Fault> {
        for item in list.iter(budget) {
            match item? {
                Items(inner) if levels > 0 => descend(|| append(flat, &inner, levels - 1, budget))?,
                other => flat.push(other),
            }
        }
        Ok(())
    }
    let mut flat = Vec::new();
    append(
        &mut flat,
        list,
        levels.try_into().or(Err(Fault::Invalid("the depth must not be negative")))?,
        budget,
    )?;
    Value::list(flat, budget)
}

fn distinct<'a>(list: &List<'a>, budget: &Budget) -> Outcome<'a> {
    let mut kept: Vec<Value<'a>> = Vec::new();
    for item in list.iter(budget) {
        let item = item?;
        if item.position_in(kept.iter().cloned().map(Ok), budget)?.is_none() {
            kept.push(item);
        }
    }
    Value::list(kept, budget)
}

fn sort<'a>(list: &List<'a>, budget: &Budget) -> Outcome<'a> {
    Value::sorted_by_key(list.to_vec(budget)?.into_iter().map(|item| (item.clone(), item)).collect(), budget)
}

fn order(left: &Value<'_>, right: &Value<'_>, budget: &Budget) -> Result<Ordering, Fault> {
    budget.spend_bytes(right.text_bytes())?;
    left.compare(right)
}

fn is_sorted<'a>(list: &List<'a>, budget: &Budget) -> Outcome<'a> {
    for pair in list.to_vec(budget)?.windows(2) {
        if order(&pair[0], &pair[1], budget)?.is_gt() {
            return Ok(Bool(false));
        }
    }
    Ok(Bool(true))
}

/// The first item beyond which no other lies in the given direction.
pub fn extreme<'a>(list: &List<'a>, direction: Ordering, budget: &Budget) -> Outcome<'a> {
    let first = list.get(0, budget)?.ok_or(Fault::Invalid("the list is empty"))?;
    list.iter(budget).try_fold(first, |best, item| {
        let item = item?;
        Ok(if order(&best, &item, budget)? == direction.reverse() { item } else { best })
    })
}

/// The evaluator answers for an empty list.
fn sum<'a>(list: &List<'a>, budget: &Budget) -> Outcome<'a> {
    let mut items = list.iter(budget);
    let first = items.next().ok_or(Fault::Types)??;
    if first.as_double().is_none() && !matches!(first, Value::Duration(_)) {
        return Err(Fault::Types);
    }
    items.try_fold(first, |total, item| operators::add(&[total, item?], budget))
}

/// Puts `item` in the place of `removed` items from `index` on.
fn splice<'a>(
    list: &List<'a>,
    index: i64,
    removed: u8,
    item: Option<&Value<'a>>,
    budget: &Budget,
) -> Outcome<'a> {
    let start = position(index, list.len())?;
    let end = position(index + i64::from(removed), list.len())?;
    let mut items = list.to_vec(budget)?;
    items.splice(start..end, item.cloned());
    Value::list(items, budget)
}

fn intersects<'a>(one: &List<'a>, other: &List<'a>, budget: &Budget) -> Outcome<'a> {
    for item in one.iter(budget) {
        if other.contains(&item?, budget)? {
            return Ok(Bool(true));
        }
    }
    Ok(Bool(false))
}
