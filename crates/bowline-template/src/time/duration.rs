//! Signed lengths of time.

use std::fmt;

/// A number of nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Duration(pub i64);

impl Duration {
    pub const MICROSECOND: i64 = 1_000;
    pub const MILLISECOND: i64 = 1_000 * Self::MICROSECOND;
    pub const SECOND: i64 = 1_000 * Self::MILLISECOND;
    pub const MINUTE: i64 = 60 * Self::SECOND;
    pub const HOUR: i64 = 60 * Self::MINUTE;
    pub const DAY: i64 = 24 * Self::HOUR;

    pub fn saturating(nanos: i128) -> Self {
        Self(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with('+'));
        let nanos = bowline_core::duration::parse(negated.unwrap_or(text)).ok()?.as_nanos() as i64;
        Some(Self(if negated.is_some() { -nanos } else { nanos }))
    }

    /// The nearest multiple of `unit`, with halves away from zero. A unit that is not positive changes nothing.
    pub fn round(self, unit: i64) -> Self {
        let (nanos, unit) = (i128::from(self.0), i128::from(unit.max(1)));
        Self::saturating((nanos + nanos.signum() * (unit / 2)) / unit * unit)
    }

    pub fn in_units(self, unit: i64) -> f64 {
        (self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64
    }
}

/// Go's form: `1h0m2.5s`, `250ms`, `0s`.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.unsigned_abs();
        let (hour, minute) = (Self::HOUR as u64, Self::MINUTE as u64);
        if self.0 < 0 {
            f.write_str("-")?;
        }
        if total >= hour {
            write!(f, "{}h", total / hour)?;
        }
        if total >= minute {
            write!(f, "{}m", total % hour / minute)?;
        }
        let (places, unit) = match total.checked_ilog10() {
            Some(0..3) => (0, "ns"),
            Some(3..6) => (3, "µs"),
            Some(6..9) => (6, "ms"),
            _ => (9, "s"),
        };
        let (rest, scale) = (total % minute, 10u64.pow(places as u32));
        let number = format!("{}.{:0places$}", rest / scale, rest % scale);
        write!(f, "{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
    }
}
