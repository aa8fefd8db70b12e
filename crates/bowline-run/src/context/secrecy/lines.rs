//! Texts that are secret in part, such as a file with a password in it, or a URL with a login.

use std::collections::{HashMap, HashSet};

use bowline_core::secret::MASK;

/// `text` with a mask for the part of each line in which one of the `others` differs.
pub(super) fn shared_text(text: &str, others: &[&str]) -> String {
    let lines: Vec<&str> = text.split('\n').collect();
    let counterparts: Vec<_> = others.iter().map(|other| counterparts(&lines, other)).collect();
    let shown = |(index, line): (usize, &&str)| {
        let others: Option<Vec<&str>> = counterparts.iter().map(|lines| lines[index]).collect();
        others.map_or_else(|| MASK.to_owned(), |others| shared_line(line, &others))
    };
    lines.iter().enumerate().map(shown).collect::<Vec<_>>().join("\n")
}

/// For each line, the one of `other` that stands in its place.
fn counterparts<'t>(lines: &[&'t str], other: &'t str) -> Vec<Option<&'t str>> {
    let other: Vec<&str> = other.split('\n').collect();
    if other.len() == lines.len() {
        return other.into_iter().map(Some).collect();
    }
    let mut surplus: HashMap<&str, isize> = HashMap::new();
    lines.iter().for_each(|line| *surplus.entry(line).or_default() += 1);
    other.iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
    lines.iter().map(|line| (surplus[line] <= 0).then_some(*line)).collect()
}

/// Two words often share a character at either end by chance, so only the part up to a separator is kept.
fn shared_line(line: &str, others: &[&str]) -> String {
    if others.iter().all(|other| *other == line) {
        return line.to_owned();
    }
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    };
    let start = others.iter().map(|other| shared(&mut line.chars().zip(other.chars()))).min().unwrap_or(0);
    let prefix = line[..start].trim_end_matches(char::is_alphanumeric);
    let rest = &line[prefix.len()..];
    let ends =
        others.iter().map(|other| shared(&mut rest.chars().rev().zip(other[prefix.len()..].chars().rev())));
    // The padding of base64, escaped or not, tells of the length.
    let suffix = rest[rest.len() - ends.min().unwrap_or(0)..]
        .trim_start_matches(|c: char| c.is_alphanumeric() || matches!(c, '=' | '%' | '\\'));
    [prefix, MASK, suffix].concat()
}

/// What one or more revisions may show of a text.
pub(super) struct ShownLines<'m> {
    texts: Vec<Vec<&'m str>>,
    all: HashSet<&'m str>,
    /// The lines that have a mask in them, the longest first.
    partial: Vec<&'m str>,
}

impl<'m> ShownLines<'m> {
    pub(super) fn new(texts: impl Iterator<Item = &'m str>) -> Self {
        let texts: Vec<Vec<&str>> = texts.map(|text| text.split('\n').collect()).collect();
        let all: HashSet<&str> = texts.iter().flatten().copied().collect();
        let mut partial: Vec<&str> = all.iter().copied().filter(|line| line.contains(MASK)).collect();
        partial.sort_unstable_by_key(|line| (std::cmp::Reverse(line.len()), *line));
        Self { texts, all, partial }
    }

    /// Only lines that are known to be public are shown. One mask stands for a run of others.
    pub(super) fn hide(&self, text: &str) -> String {
        let mut lines: Vec<&str> = self.pairs(text).map(|(_, shown)| shown).collect();
        lines.dedup_by(|a, b| a == b && a.trim() == MASK);
        lines.join("\n")
    }

    pub(super) fn secret_parts<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.pairs(text)
            .filter(|(line, shown)| line != shown)
            .map(|(line, shown)| behind(shown, line).unwrap_or(line))
    }

    /// Each line, and what may be shown of it.
    fn pairs<'t>(&self, text: &'t str) -> impl Iterator<Item = (&'t str, &'m str)> {
        let fits = |shown: &str, line: &str| shown == line || behind(shown, line).is_some();
        let lines: Vec<&str> = text.split('\n').collect();
        let same_form = self.texts.iter().find(|shown| {
            shown.len() == lines.len() && shown.iter().zip(&lines).all(|(shown, line)| fits(shown, line))
        });
        lines.into_iter().enumerate().map(move |(index, line)| {
            let known = || self.all.get(line).or_else(|| self.partial.iter().find(|shown| fits(shown, line)));
            (line, same_form.map(|shown| &shown[index]).or_else(known).copied().unwrap_or(MASK))
        })
    }
}

/// The part of `line` that the mask in `shown` stands for.
fn behind<'t>(shown: &str, line: &'t str) -> Option<&'t str> {
    let (prefix, suffix) = shown.split_once(MASK)?;
    line.strip_prefix(prefix)?.strip_suffix(suffix)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_text_around_a_secret_is_shown() {
        assert_eq!(shared_text("db://app:abc@db:5432", &["db://app:axc@db:5432"]), "db://app:***@db:5432");
        assert_eq!(shared_text("YQ==", &["Yg=="]), MASK);
        assert_eq!(
            shared_text("a: 1\nkey: |\n  x\n  y\nb: 2", &["a: 1\nkey: z\nb: 2"]),
            "a: 1\n***\n***\n***\nb: 2"
        );
    }

    #[test]
    fn an_edited_text_shows_only_the_lines_that_are_known() {
        let shown = ShownLines::new(["host: db\npassword: ***"].into_iter());
        assert_eq!(shown.hide("password: abc\npw: abc\nabc\nhost: db"), "password: ***\n***\nhost: db");
        assert_eq!(shown.secret_parts("host: db\npassword: abc").collect::<Vec<_>>(), ["abc"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_differs_is_never_shown(before in "[aé:=* \n]{0,8}", after in "[aé:=* \n]{0,8}", secret in "X[X:\n]{0,4}", other in "[Y:\n]{0,4}") {
            let [text, other] = [secret, other].map(|middle| format!("{before}{middle}{after}"));
            let shown = shared_text(&text, &[&other]);
            prop_assert!(!shown.contains('X'));
            prop_assert!(!ShownLines::new([shown.as_str()].into_iter()).hide(&text).contains('X'));
        }
    }
}
