//! One version: its two grammars and its order.

use std::cmp::Ordering;
use std::fmt;

use super::SemverError;

const MAX_LENGTH: usize = 256;

/// A semantic version. Equality and order are those of precedence: spelling and metadata play no part.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: String,
    metadata: String,
    original: String,
}

impl Version {
    /// Reads a version leniently: a `v` prefix, leading zeros and a missing minor or patch are accepted.
    pub fn parse(text: &str) -> Result<Self, SemverError> {
        Self::read(text, text.strip_prefix('v').unwrap_or(text), |_| true)
    }

    /// Reads a version that is spelt exactly as SemVer 2.0 demands.
    pub fn parse_strict(text: &str) -> Result<Self, SemverError> {
        Self::read(text, text, |core| core.split('.').count() == 3 && !core.split('.').any(is_padded_number))
    }

    fn read(original: &str, text: &str, accepts: impl Fn(&str) -> bool) -> Result<Self, SemverError> {
        let (text, metadata) = split_suffix(text, '+');
        let (core, prerelease) = split_suffix(text, '-');
        let is_valid = original.len() <= MAX_LENGTH
            && accepts(core)
            && prerelease.is_none_or(is_prerelease)
            && metadata.is_none_or(is_identifier_list);
        let numbers = read_numbers(core).filter(|_| is_valid);
        Ok(Self {
            numbers: numbers.ok_or_else(|| SemverError::Version(original.to_owned()))?,
            prerelease: prerelease.unwrap_or_default().to_owned(),
            metadata: metadata.unwrap_or_default().to_owned(),
            original: original.to_owned(),
        })
    }

    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }

    /// What follows the `-`; empty for a stable version.
    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }

    /// What follows the `+`, if anything.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// The text as it was written. `Display` gives the canonical form.
    pub fn original(&self) -> &str {
        &self.original
    }

    pub(crate) fn numbers(&self) -> &[u64; 3] {
        &self.numbers
    }
}

fn split_suffix(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(head, suffix)| (head, Some(suffix)))
}

fn read_numbers(core: &str) -> Option<[u64; 3]> {
    let mut numbers = [0; 3];
    for (place, digits) in core.split('.').enumerate() {
        *numbers.get_mut(place)? = digits.parse().ok()?;
    }
    Some(numbers)
}

fn is_padded_number(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}

fn is_identifier_list(text: &str) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.chars().all(is_identifier_char))
}

fn is_prerelease(text: &str) -> bool {
    is_identifier_list(text) && !text.split('.').any(is_padded_number)
}

/// A part of a prerelease. Numbers come before words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(u64),
    Word(&'a str),
}

fn identifiers(prerelease: &str) -> impl Iterator<Item = Identifier<'_>> {
    prerelease.split('.').map(|part| part.parse().map_or(Identifier::Word(part), Identifier::Number))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.numbers, self.prerelease.is_empty())
            .cmp(&(other.numbers, other.prerelease.is_empty()))
            .then_with(|| identifiers(&self.prerelease).cmp(identifiers(&other.prerelease)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major(), self.minor(), self.patch())?;
        for (mark, suffix) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !suffix.is_empty() {
                write!(f, "{mark}{suffix}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_the_lenient_grammar_completes_a_version() {
        for (text, canonical) in [("v1", "1.0.0"), ("1.2-rc.1+b", "1.2.0-rc.1+b"), ("01.002.3", "1.2.3")] {
            let version = Version::parse(text).unwrap();
            assert_eq!((version.to_string().as_str(), version.original()), (canonical, text));
            assert!(Version::parse_strict(text).is_err(), "{text}");
        }
        for text in
            ["", "V1", "1.", "1.2.3.4", " 1", "1-", "1-01", "1+", "1-a..b", "1.x", "18446744073709551616"]
        {
            assert!(Version::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn versions_sort_by_precedence() {
        let ascending = ["0.9", "1-2", "1-10", "1-a", "1-a.1", "1-a.b", "1-b", "1", "1.0.1", "1.2", "1.10"];
        assert!(ascending.map(|text| Version::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(Version::parse("v1+a"), Version::parse("1.0.0+b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_canonical_form_is_strict_and_equal(text in "v?[0-9]{1,3}[0-9.]{0,4}[0-2aé.+-]{0,5}") {
            if let Ok(version) = Version::parse(&text) {
                prop_assert_eq!(Version::parse_strict(&version.to_string()), Ok(version));
            } else {
                prop_assert!(Version::parse_strict(&text).is_err());
            }
        }
    }
}
