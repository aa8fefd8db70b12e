//! Durations as Go writes them: `90s`, `1h30m`, `1.5h`, `250ms`.

use std::time::Duration;

use jiff::SignedDuration;

use crate::{Diagnose, ErrorCode};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a duration")]
pub struct InvalidDuration(String);

impl Diagnose for InvalidDuration {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidDuration
    }

    fn hint(&self) -> Option<String> {
        Some("write a number with a unit, such as `90s`, `5m` or `1h30m`".to_owned())
    }
}

const SECOND: u128 = 1_000_000_000;

/// Reads a duration that is zero or positive.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    nanoseconds(text.strip_prefix('+').unwrap_or(text))
        .and_then(|nanos| i64::try_from(nanos).ok())
        .map(|nanos| Duration::from_nanos(nanos.unsigned_abs()))
        .ok_or_else(|| InvalidDuration(text.to_owned()))
}

fn nanoseconds(mut text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: u128 = 0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        total = total.checked_add(scaled(number, unit_length(unit)?)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

fn unit_length(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

fn scaled(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit)? / 10u128.pow(fraction.len() as u32))
}

/// Writes a duration in the form that [`parse`] reads, without units that are zero.
pub fn format(duration: Duration) -> String {
    let mut rest = duration.as_nanos();
    let mut text = String::new();
    for unit in ["h", "m", "s", "ms", "us", "ns"] {
        let length = unit_length(unit).unwrap_or(1);
        if rest >= length {
            text.push_str(&format!("{}{unit}", rest / length));
            rest %= length;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// For people: `4.2s`, `3m07s`.
pub fn brief(duration: SignedDuration) -> String {
    match duration.as_secs() {
        ..60 => format!("{:.1}s", duration.as_secs_f64().max(0.0)),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_the_forms_that_go_reads() {
        for (text, millis) in
            [("90s", 90_000), ("1h30m", 5_400_000), ("1.5h", 5_400_000), (".5s", 500), ("0", 0)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "m", "5 m", "-1s", "1d", "1.2.3s", ".s", "9999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_reads_back(nanos in 0..=i64::MAX as u64) {
            let duration = Duration::from_nanos(nanos);
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }

        #[test]
        fn what_is_read_is_written_to_the_same_value(text in "[0-9.hmsµn+-]{0,40}") {
            if let Ok(duration) = parse(&text) {
                prop_assert_eq!(parse(&format(duration)), Ok(duration));
            }
        }
    }
}
