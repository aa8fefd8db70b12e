//! Version ranges: `>=1.2 <2`, `^1.2`, `~1.2.3`, `1.x`, `1 - 2`, joined by `||`.

use super::version::is_identifier_char;
use super::{SemverError, Version};

const MAX_LENGTH: usize = 512;
const MAX_ALTERNATIVES: usize = 32;

#[derive(Clone, Debug)]
pub struct Constraint {
    /// A version must pass every comparison of one alternative.
    alternatives: Vec<Vec<Comparison>>,
}

impl Constraint {
    pub fn parse(text: &str) -> Result<Self, SemverError> {
        Some(text)
            .filter(|text| text.len() <= MAX_LENGTH)
            .and_then(|text| expand_hyphen_ranges(text).split("||").map(read_alternative).collect())
            .map(|alternatives| Self { alternatives })
            .filter(|constraint| constraint.alternatives.len() <= MAX_ALTERNATIVES)
            .ok_or_else(|| SemverError::Constraint(text.to_owned()))
    }

    /// Whether `version` is in range. A prerelease is only ever admitted by an alternative that names one.
    pub fn admits(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| {
            let names_prerelease = || comparisons.iter().any(|it| !it.bound.prerelease().is_empty());
            (version.prerelease().is_empty() || names_prerelease())
                && comparisons.iter().all(|comparison| comparison.admits(version))
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    Less,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first, so that the first match is the right one.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    /// With zeros for the numbers that were left open.
    bound: Version,
    /// How many numbers were written before the first wildcard or the end.
    given: usize,
}

impl Comparison {
    fn admits(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let leading = |count: usize| version.numbers()[..count].cmp(&bound.numbers()[..count]);
        let within = |count: usize| version >= bound && leading(count).is_eq();
        match (self.operator, self.given) {
            (Operator::Less, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Equal, 3) => version == bound,
            (Operator::Equal, given) => within(given),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => leading(2).is_ne() || version.prerelease() != bound.prerelease(),
            (Operator::NotEqual, _) => version != bound,
            (Operator::Greater, given @ (1 | 2)) => leading(given).is_gt(),
            (Operator::Greater, _) => version > bound,
            // In Helm `<=*` means `<=0.0`, and `^*` means `^0.0.0`.
            (Operator::AtMost, 0) => leading(2).is_le(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, given) => leading(given).is_le(),
            (Operator::Tilde, 3) if *bound.numbers() == [0; 3] => version >= bound,
            (Operator::Tilde, given) => within(given.min(2)),
            (Operator::Caret, given) if given == 1 || bound.major() > 0 => within(1),
            (Operator::Caret, given) if given == 2 || bound.minor() > 0 => within(2),
            (Operator::Caret, _) => within(3),
        }
    }
}

/// A version in which numbers may be wildcards or missing.
struct Pattern<'a> {
    core: &'a str,
    prerelease: &'a str,
    whole: &'a str,
}

impl<'a> Pattern<'a> {
    /// The longest pattern at the start of `text`, and what follows it.
    fn take(text: &'a str) -> Option<(Self, &'a str)> {
        let unprefixed = text.strip_prefix('v').unwrap_or(text);
        // Helm counts `|` among the wildcards here, which decides where a hyphen range starts.
        let after_core = skip_dotted(unprefixed, 3, |c| c.is_ascii_digit() || "xX*|".contains(c))?;
        let after_prerelease = skip_suffix(after_core, '-');
        let rest = skip_suffix(after_prerelease, '+');
        let core = unprefixed.strip_suffix(after_core)?;
        let prerelease = after_core.strip_suffix(after_prerelease)?;
        Some((Self { core, prerelease, whole: text.strip_suffix(rest)? }, rest))
    }

    fn compared_by(&self, operator: Operator) -> Option<Comparison> {
        let numbers: Vec<_> = self.core.split('.').take_while(|it| !matches!(*it, "x" | "X" | "*")).collect();
        let bound = match numbers.len() {
            0 => Version::parse(&format!("0{}", self.prerelease)),
            3 => Version::parse(self.whole),
            _ => Version::parse(&(numbers.join(".") + self.prerelease)),
        };
        Some(Comparison { operator, bound: bound.ok()?, given: numbers.len() })
    }
}

/// Skips between one and `most` dot-separated runs of `allowed` characters.
fn skip_dotted(text: &str, most: usize, allowed: fn(char) -> bool) -> Option<&str> {
    let skip_run = |text| Some(str::trim_start_matches(text, allowed)).filter(|rest| rest.len() < text.len());
    std::iter::successors(skip_run(text), |rest| skip_run(rest.strip_prefix('.')?)).take(most).last()
}

fn skip_suffix(text: &str, mark: char) -> &str {
    text.strip_prefix(mark).and_then(|rest| skip_dotted(rest, usize::MAX, is_identifier_char)).unwrap_or(text)
}

fn after_space(text: &str) -> Option<&str> {
    Some(text.trim_ascii_start()).filter(|rest| rest.len() < text.len())
}

/// Spells each `a - b` as two comparisons.
fn expand_hyphen_ranges(mut text: &str) -> String {
    let mut expanded = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        if let Some((low, high, rest)) = take_hyphen_range(text) {
            expanded.extend([">=", low, ",<=", high, " "]);
            text = rest;
        } else {
            expanded.push(first);
            text = &text[first.len_utf8()..];
        }
    }
    expanded
}

fn take_hyphen_range(text: &str) -> Option<(&str, &str, &str)> {
    let (low, rest) = Pattern::take(text.trim_ascii_start())?;
    let (high, rest) = Pattern::take(after_space(after_space(rest)?.strip_prefix('-')?)?)?;
    Some((low.whole, high.whole, rest.trim_ascii_start()))
}

fn read_alternative(text: &str) -> Option<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    let mut text = text.trim_ascii();
    loop {
        let (operator, rest) = OPERATORS
            .iter()
            .find_map(|(spelling, operator)| Some((*operator, text.strip_prefix(spelling)?)))
            .unwrap_or((Operator::Equal, text));
        let (pattern, rest) = Pattern::take(rest.trim_ascii_start())?;
        comparisons.push(pattern.compared_by(operator)?);
        if rest.is_empty() {
            return Some(comparisons);
        }
        text = match rest.trim_ascii_start().strip_prefix(',') {
            Some(rest) => rest.trim_ascii_start(),
            None => after_space(rest)?,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn admits(constraint: &str, version: &str) -> bool {
        Constraint::parse(constraint).unwrap().admits(&Version::parse(version).unwrap())
    }

    #[test]
    fn each_form_has_its_range() {
        for (constraint, inside, outside) in [
            ("1.2", "1.2.9", "1.3.0"),
            ("=1.2.0", "1.2.0+b1", "1.2.1"),
            (">1.2", "1.3.0", "1.2.9"),
            ("<=1.x", "1.9.9", "2.0.0"),
            ("!=1.2.x", "1.3.0", "1.2.5"),
            ("~1.2.3", "1.2.9", "1.3.0"),
            ("^1.2.3", "1.9.0", "2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("1.2 - 2", "2.9.0", "1.1.9"),
            (">= 1, < 2 || 4.x", "4.1.0", "3.0.0"),
            ("*", "7.0.0", "7.0.0-rc.1"),
            (">=1.20-0 <2", "v1.30.1-gke.1", "1.19.0"),
            ("<1-0 || >=2", "0.1.0-a", "2.1.0-a"),
        ] {
            assert!(admits(constraint, inside) && !admits(constraint, outside), "{constraint}");
        }
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in ["", " ", "1 ||", ">", "1,", ">1<2", "==1", "1.2.3.4", "1 -", "latest", "1x"] {
            assert!(Constraint::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_alternative_only_adds_versions(text in "[<>=~^]?[0-2x]{1}[0-2x.*|, é+-]{0,6}", version in "[0-2]\\.[0-2]") {
            if Constraint::parse(&text).is_ok() {
                let widened = format!("{text} || 1.1");
                prop_assert_eq!(admits(&widened, &version), admits(&text, &version) || version == "1.1");
            }
        }

        #[test]
        fn opposite_operators_split_the_stable_versions(bound in "[0-2](\\.[0-2x]){0,2}", version in "[0-2](\\.[0-2]){2}") {
            for (one, other) in [("<", ">="), (">", "<="), ("=", "!=")] {
                let [one, other] = [one, other].map(|operator| admits(&format!("{operator}{bound}"), &version));
                prop_assert_ne!(one, other);
            }
        }
    }
}
