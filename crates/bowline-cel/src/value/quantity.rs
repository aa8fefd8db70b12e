//! Kubernetes quantities, such as `500m` and `2Gi`.

use std::cmp::Ordering;

const NANO: i32 = -9;
/// Kubernetes keeps a number of more digits than this as a decimal.
const INTEGER_DIGITS: usize = 18;

/// `digits` times ten to the power of `exponent`.
#[derive(Clone, Copy)]
pub struct Quantity {
    digits: i128,
    exponent: i32,
    /// Kubernetes has an integer and a decimal form, and `isInteger` is false for any value in the second.
    is_decimal: bool,
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { digits: number.into(), exponent: 0, is_decimal: false }
    }
}

impl Quantity {
    /// Also `None` for a quantity that needs more than 38 digits.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = Some(text).filter(|text| !text.is_empty())?.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole_digits = whole.trim_start_matches('0').len().max(1);
        let plain = Self {
            digits: format!("0{whole}{fraction}").parse().ok()?,
            exponent: -i32::try_from(fraction.len()).ok()?,
            is_decimal: false,
        };
        let magnitude =
            match ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(it, _)| **it == suffix) {
                Some((_, power)) => plain.times_1024(power, whole_digits)?,
                None => plain.times_10(decimal_exponent(suffix)?, whole_digits + fraction.len())?,
            };
        Some(if text.starts_with('-') { magnitude.negated() } else { magnitude })
    }

    fn times_10(self, power: i32, digit_count: usize) -> Option<Self> {
        let scaled = Self { exponent: self.exponent.checked_add(power)?, ..self };
        if digit_count <= INTEGER_DIGITS && scaled.exponent >= NANO {
            Some(scaled)
        } else {
            scaled.rounded_up()
        }
    }

    fn times_1024(self, power: usize, digit_count: usize) -> Option<Self> {
        let scaled = Self { digits: self.digits.checked_mul(1 << (10 * power))?, ..self };
        if self.exponent == 0 && digit_count + 3 * power < 15 {
            return Some(scaled);
        }
        let most = Self { is_decimal: true, ..i64::MAX.into() };
        if scaled.compare(&most).is_gt() { Some(most) } else { scaled.rounded_up() }
    }

    /// In the decimal form, which counts in billionths.
    fn rounded_up(self) -> Option<Self> {
        let digits = if self.exponent >= NANO {
            self.digits_at(NANO)?
        } else {
            let divisor = 10_u128.checked_pow(self.exponent.abs_diff(NANO)).unwrap_or(u128::MAX);
            self.digits.unsigned_abs().div_ceil(divisor).try_into().ok()?
        };
        Some(Self { digits, exponent: NANO, is_decimal: true })
    }

    /// The digits for an exponent that is no greater than its own.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        if self.digits == 0 {
            return Some(0);
        }
        self.digits.checked_mul(10_i128.checked_pow(self.exponent.abs_diff(exponent))?)
    }

    pub fn negated(self) -> Self {
        Self { digits: self.digits.saturating_neg(), ..self }
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let is_decimal = self.is_decimal || other.is_decimal;
        if !is_decimal && (self.digits == 0 || other.digits == 0) {
            return Some(if other.digits == 0 { self } else { other });
        }
        let exponent = self.exponent.min(other.exponent);
        let (left, right) = (self.digits_at(exponent)?, other.digits_at(exponent)?);
        let digits = left.checked_add(right)?;
        let overflows = [left, right, digits].into_iter().any(|number| i64::try_from(number).is_err());
        Some(Self { digits, exponent, is_decimal: is_decimal || overflows })
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        // Only one side is scaled, and if that overflows it is the greater in size.
        let digits = |it: &Self| it.digits_at(exponent).unwrap_or(it.digits.signum() * i128::MAX);
        digits(self).cmp(&digits(other))
    }

    pub fn sign(self) -> i64 {
        self.digits.cmp(&0) as i64
    }

    pub fn as_integer(self) -> Option<i64> {
        if self.is_decimal || self.exponent < 0 { None } else { self.digits_at(0)?.try_into().ok() }
    }

    pub fn as_double(self) -> f64 {
        self.digits as f64 * format!("1e{}", self.exponent).parse().unwrap_or(f64::NAN)
    }
}

fn decimal_exponent(suffix: &str) -> Option<i32> {
    let named = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((NANO..).step_by(3));
    let mut matching = named.filter(|&(name, _)| name == suffix).map(|(_, exponent)| exponent);
    matching.next().or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok())
}
