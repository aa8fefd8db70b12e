//! The order of keys: runs of digits compare as numbers, and letters follow other characters.

use std::borrow::Cow;
use std::cmp::Ordering;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::Dialect;

/// Sorts entries by key. Of several with one key, the last stays.
///
/// The order has cycles (`a2`, `a10`, `a1b`), on which the standard sorts may panic and Helm's own
/// result varies from run to run. A merge sort just settles on one.
pub(super) fn sort<V>(entries: &mut Vec<(Cow<[u8]>, V)>, dialect: Dialect) {
    let compare = |left: &(Cow<[u8]>, V), right: &(Cow<[u8]>, V)| compare(&left.0, &right.0, dialect);
    if entries.is_sorted_by(|left, right| compare(left, right).is_lt()) {
        return;
    }
    let mut back = entries.split_off(entries.len() / 2);
    sort(entries, dialect);
    sort(&mut back, dialect);
    let mut back = back.into_iter().peekable();
    for entry in std::mem::take(entries) {
        entries.extend(std::iter::from_fn(|| back.next_if(|other| compare(other, &entry).is_lt())));
        if back.peek().is_none_or(|other| other.0 != entry.0) {
            entries.push(entry);
        }
    }
    entries.extend(back);
}

fn compare(left: &[u8], right: &[u8], dialect: Dialect) -> Ordering {
    let (left_text, right_text) = (String::from_utf8_lossy(left), String::from_utf8_lossy(right));
    let difference =
        left_text.char_indices().zip(right_text.chars()).find(|((_, left), right)| left != right);
    let Some(((at, left_character), right_character)) = difference else {
        return left_text.len().cmp(&right_text.len()).then_with(|| left.cmp(right));
    };
    let shared_digits = || left_text[..at].chars().rev().take_while(|&character| is_digit(character));
    match (is_letter(left_character), is_letter(right_character)) {
        (true, true) => left_character.cmp(&right_character),
        (false, false) => {
            // A zero counts in full when it continues a number.
            let continues =
                [left_character, right_character].contains(&'0') && shared_digits().any(|digit| digit != '0');
            let rank = |text: &str, first| (number(&text[at..], continues.into()), first);
            rank(&left_text, left_character).cmp(&rank(&right_text, right_character))
        }
        (left, right) if dialect == Dialect::Pretty && shared_digits().next().is_some() => right.cmp(&left),
        (left, right) => left.cmp(&right),
    }
}

/// The value and length of the digits that start the text. It wraps around, as Helm's does.
fn number(text: &str, start: i64) -> (i64, usize) {
    text.chars().take_while(|&character| is_digit(character)).fold((start, 0), |(value, length), digit| {
        (value.wrapping_mul(10).wrapping_add(digit as i64 - '0' as i64), length + 1)
    })
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
        || !character.is_ascii() && get_general_category(character) == Category::DecimalNumber
}

fn is_letter(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphabetic();
    }
    get_general_category(character).abbreviation().starts_with('L')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(keys: &[&str]) -> Vec<(String, usize)> {
        let mut entries: Vec<_> = keys.iter().map(|key| Cow::from(key.as_bytes())).zip(0..).collect();
        sort(&mut entries, Dialect::Kubernetes);
        entries.into_iter().map(|(key, index)| (String::from_utf8_lossy(&key).into(), index)).collect()
    }

    #[test]
    fn keys_that_form_cycles_are_all_kept() {
        let keys: Vec<String> = (0..500).flat_map(|n| [format!("a{n}"), format!("a{n}b")]).rev().collect();
        assert_eq!(sorted(&keys.iter().map(String::as_str).collect::<Vec<_>>()).len(), keys.len());
    }

    #[test]
    fn the_last_of_equal_keys_stays() {
        assert_eq!(sorted(&["a10", "a2", "a10"]), [("a2".into(), 1), ("a10".into(), 2)]);
    }
}
