//! Timestamps and durations. CEL's timestamps reach a day further than jiff's.

use std::fmt;
use std::ops::RangeInclusive;

use bowline_core::duration;
use bowline_template::format::{Notation, format_float};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// The years 1 to 9999.
const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

#[derive(Clone, Copy)]
pub struct Timestamp {
    seconds: i64,
    subsecond: i32,
    /// The seconds east of UTC that it was written with, which only its text shows.
    offset: i32,
}

impl Timestamp {
    pub fn from_seconds(seconds: i64) -> Option<Self> {
        SECONDS.contains(&seconds).then_some(Self { seconds, subsecond: 0, offset: 0 })
    }

    /// Reads RFC 3339.
    pub fn parse(text: &str) -> Option<Self> {
        let (local, offset) = match text.strip_suffix('Z') {
            Some(local) => (local, 0),
            None => {
                let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
                let signed = has_shape(zone, "+00:00") || has_shape(zone, "-00:00");
                (local, Self::parse_offset(zone).filter(|_| signed)?)
            }
        };
        let (whole, fraction) = local.split_once('.').unwrap_or((local, "0"));
        if !has_shape(whole, "0000-00-00T00:00:00") || whole.ends_with("60") || !is_number(fraction) {
            return None;
        }
        let seconds = whole.parse::<DateTime>().ok()?.duration_since(EPOCH).as_secs() - i64::from(offset);
        let subsecond = format!("{fraction:0<9.9}").parse().ok()?;
        Some(Self { subsecond, offset, ..Self::from_seconds(seconds)? })
    }

    /// Reads the formats `date` and `date-time` of a schema, in which the zone may be left out.
    pub(super) fn parse_schema(text: &str) -> Option<Self> {
        ["", "Z", "T00:00:00Z"].into_iter().find_map(|rest| Self::parse(&format!("{text}{rest}")))
    }

    /// The seconds of `+05:30`, `-02:00` or `02:00`.
    pub fn parse_offset(text: &str) -> Option<i32> {
        let (hours, minutes) = text.strip_prefix(['+', '-']).unwrap_or(text).split_once(':')?;
        let part = |digits: &str, most: u8| digits.parse::<u8>().ok().filter(|&it| it <= most).map(i32::from);
        let seconds = part(hours, 23)? * 3600 + part(minutes, 59)? * 60;
        Some(if text.starts_with('-') { -seconds } else { seconds })
    }

    pub fn seconds(self) -> i64 {
        self.seconds
    }

    pub fn nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.subsecond)
    }

    pub fn is_zero(self) -> bool {
        self.seconds == *SECONDS.start() && self.subsecond == 0
    }

    pub fn shifted(self, nanos: i128) -> Option<Self> {
        let (total, second) = (self.nanos() + nanos, i128::from(NANOS_PER_SECOND));
        let whole = Self::from_seconds(total.div_euclid(second).try_into().ok()?)?;
        Some(Self { seconds: whole.seconds, subsecond: total.rem_euclid(second).try_into().ok()?, ..self })
    }

    pub fn in_utc(self) -> Self {
        Self { offset: 0, ..self }
    }

    /// The date and time on a clock that is `offset` seconds east of UTC.
    pub fn civil(self, offset: i32) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(self.seconds + i64::from(offset), self.subsecond))
    }

    /// As Kubernetes writes a time: whole seconds in UTC, and nothing for the zero time.
    pub(super) fn to_kubernetes(self) -> Option<String> {
        (!self.is_zero()).then(|| Self { subsecond: 0, ..self.in_utc() }.to_string())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.civil(self.offset);
        let minutes = self.offset.abs() / 60;
        match self.offset {
            0 => write!(f, "{local}Z"),
            ..0 => write!(f, "{local}-{:02}:{:02}", minutes / 60, minutes % 60),
            1.. => write!(f, "{local}+{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

/// In `shape`, `0` stands for any digit.
fn has_shape(text: &str, shape: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(shape.bytes())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The nanoseconds of a duration in Go's syntax.
pub fn parse_duration(text: &str) -> Option<i64> {
    let magnitude = |text| i64::try_from(duration::parse(text).ok()?.as_nanos()).ok();
    match text.strip_prefix('-') {
        Some(rest) if !rest.starts_with('+') => magnitude(rest).map(|nanos| -nanos),
        _ => magnitude(text),
    }
}

/// The format `duration` of a schema also has days, weeks and words, as in `3d` or `2 hours`.
pub(super) fn parse_schema_duration(text: &str) -> Option<i64> {
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1_000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", NANOS_PER_SECOND),
        (&["m"], "min", 60 * NANOS_PER_SECOND),
        (&["h", "hr"], "hour", 3_600 * NANOS_PER_SECOND),
        (&["d"], "day", 86_400 * NANOS_PER_SECOND),
        (&["w", "wk"], "week", 604_800 * NANOS_PER_SECOND),
    ];
    parse_duration(text).or_else(|| {
        let text = text.to_lowercase();
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
        let words = text.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty());
        let terms = numbers.zip(words).map(|(number, word)| {
            let unit =
                UNITS.iter().find(|(short, long, _)| short.contains(&word) || word.starts_with(long))?;
            number.parse::<i64>().ok()?.checked_mul(unit.2)
        });
        terms.reduce(|sum, term| sum?.checked_add(term?))?
    })
}

/// As Go writes a duration: `1h0m0s`, `1.5s`, `20ms`.
pub(super) fn duration_text(nanos: i64) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let minute = 60 * NANOS_PER_SECOND.unsigned_abs();
    let (minutes, rest) = (nanos.unsigned_abs() / minute, nanos.unsigned_abs() % minute);
    let (digits, unit) = match nanos.unsigned_abs() {
        1..1_000 => (0, "ns"),
        1_000..1_000_000 => (3, "µs"),
        1_000_000..1_000_000_000 => (6, "ms"),
        _ => (9, "s"),
    };
    let scale = 10_u64.pow(digits);
    let decimal = format!("{}.{:0width$}", rest / scale, rest % scale, width = digits as usize);
    let decimal = decimal.trim_end_matches('0').trim_end_matches('.');
    match minutes {
        0 => format!("{sign}{decimal}{unit}"),
        1..60 => format!("{sign}{minutes}m{decimal}{unit}"),
        60.. => format!("{sign}{}h{}m{decimal}{unit}", minutes / 60, minutes % 60),
    }
}

/// As CEL writes a duration: `3600s`.
pub fn seconds_text(nanos: i64) -> String {
    let seconds = (nanos / NANOS_PER_SECOND) as f64 + (nanos % NANOS_PER_SECOND) as f64 / 1e9;
    format_float(seconds, Notation::Fixed, None) + "s"
}
