//! Exact decimal arithmetic, by which `addf 0.1 0.2` is 0.3.

use num_bigint::{BigInt, Sign};

/// The places to which a quotient is rounded.
const QUOTIENT_PLACES: i32 = 16;

/// `digits` times ten to the power of `exponent`.
pub struct Decimal {
    digits: BigInt,
    exponent: i32,
}

impl Decimal {
    /// The shortest decimal that reads back as `number`, if that is finite.
    pub fn new(number: f64) -> Option<Self> {
        let text = format!("{number:e}");
        let (mantissa, exponent) = text.split_once('e')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse::<i32>().ok()? - fraction.len() as i32;
        Some(Self { digits: [whole, fraction].concat().parse().ok()?, exponent })
    }

    pub fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// About how many digits it takes to write the number in full.
    pub fn length(&self) -> u64 {
        self.digits.bits() / 3 + u64::from(self.exponent.unsigned_abs())
    }

    /// The digits for an exponent that is no greater than its own.
    fn digits_at(&self, exponent: i32) -> BigInt {
        &self.digits * BigInt::from(10).pow(self.exponent.abs_diff(exponent))
    }

    pub fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        Some(Self { digits: self.digits_at(exponent) + other.digits_at(exponent), exponent })
    }

    pub fn subtract(self, other: Self) -> Option<Self> {
        self.add(Self { digits: -other.digits, ..other })
    }

    pub fn multiply(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.digits * other.digits,
            exponent: self.exponent.checked_add(other.exponent)?,
        })
    }

    /// Rounds half away from zero.
    pub fn divide(self, other: Self) -> Option<Self> {
        let scaled = Self { exponent: self.exponent.checked_add(QUOTIENT_PLACES)?, ..self };
        let exponent = scaled.exponent.min(other.exponent);
        let doubled = (scaled.digits_at(exponent) * 2u8).checked_div(&other.digits_at(exponent))?;
        let away = if doubled.sign() == Sign::Minus { -1 } else { 1 };
        Some(Self { digits: (doubled + away) / 2, exponent: -QUOTIENT_PLACES })
    }
}
