//! Floats in the notations of Go's `strconv.FormatFloat`.

/// Beyond this many digits, every `f64` goes on with zeros.
const EXACT_DIGITS: usize = 1100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `%f`
    Fixed,
    /// `%e`
    Exponent,
    /// `%g`, and `%v` when there is no precision.
    General,
    /// `%x`
    Hex,
    /// `%b`
    Binary,
}

/// Without a precision, gives the fewest digits that read back as the same number.
pub fn format_float(number: f64, notation: Notation, precision: Option<usize>) -> String {
    if number.is_nan() {
        return "NaN".to_owned();
    }
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let magnitude = number.abs();
    let text = match (notation, precision) {
        (Notation::Fixed, None) => Decimal::shortest(magnitude).fixed(),
        (Notation::Fixed, Some(places)) => {
            let exact = places.min(EXACT_DIGITS);
            format!("{magnitude:.exact$}") + &"0".repeat(places - exact)
        }
        (Notation::Exponent, None) => Decimal::shortest(magnitude).scientific(),
        (Notation::Exponent, Some(places)) => Decimal::rounded(magnitude, places).scientific(),
        (Notation::General, _) => general(magnitude, precision),
        (Notation::Hex, _) => hexadecimal(magnitude, precision),
        (Notation::Binary, _) => {
            let (mantissa, exponent) = binary_parts(magnitude);
            format!("{mantissa}p{:+}", exponent - 52)
        }
    };
    if number.is_sign_negative() { format!("-{text}") } else { text }
}

fn general(magnitude: f64, precision: Option<usize>) -> String {
    // The numbers in a values file are floats, and nearly all of them are small and whole.
    if precision.is_none() && magnitude < 1e6 && magnitude.fract() == 0.0 {
        return (magnitude as u32).to_string();
    }
    let precision = precision.map(|digits| digits.clamp(1, EXACT_DIGITS));
    let mut decimal = match precision {
        Some(digits) => Decimal::rounded(magnitude, digits - 1),
        None => Decimal::shortest(magnitude),
    };
    decimal.digits.truncate(decimal.digits.trim_end_matches('0').len().max(1));
    let threshold = precision.unwrap_or(6) as i32;
    if (-4..threshold).contains(&decimal.exponent) { decimal.fixed() } else { decimal.scientific() }
}

/// The number `d.ddd × 10^exponent`.
struct Decimal {
    digits: String,
    exponent: i32,
}

impl Decimal {
    fn shortest(magnitude: f64) -> Self {
        let decimal = Self::read(&format!("{magnitude:e}"));
        if decimal.digits.len() < 16 {
            return decimal;
        }
        // Between two equally close candidates Rust takes the upper, and Go the even one.
        let even = format!("{magnitude:.*e}", decimal.digits.len() - 1);
        if even.parse() == Ok(magnitude) { Self::read(&even) } else { decimal }
    }

    fn rounded(magnitude: f64, places: usize) -> Self {
        let exact = places.min(EXACT_DIGITS);
        let mut decimal = Self::read(&format!("{magnitude:.exact$e}"));
        decimal.digits += &"0".repeat(places - exact);
        decimal
    }

    fn read(scientific: &str) -> Self {
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
        Self { digits: mantissa.replace('.', ""), exponent: exponent.parse().unwrap_or(0) }
    }

    fn scientific(&self) -> String {
        let (first, rest) = self.digits.split_at(1);
        format!("{first}{}{rest}e{:+03}", if rest.is_empty() { "" } else { "." }, self.exponent)
    }

    fn fixed(mut self) -> String {
        let shift = self.exponent.unsigned_abs() as usize;
        if self.exponent < 0 {
            return format!("0.{}{}", "0".repeat(shift - 1), self.digits);
        }
        match (shift + 1).checked_sub(self.digits.len()) {
            Some(zeros) => self.digits.extend(std::iter::repeat_n('0', zeros)),
            None => self.digits.insert(shift + 1, '.'),
        }
        self.digits
    }
}

/// The mantissa with its leading bit, and the exponent of bit 52.
fn binary_parts(magnitude: f64) -> (u64, i32) {
    let bits = magnitude.to_bits();
    let fraction = bits & ((1 << 52) - 1);
    match (bits >> 52) as i32 {
        0 => (fraction, -1022),
        biased => (fraction | 1 << 52, biased - 1023),
    }
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = if magnitude == 0.0 { (0, 0) } else { binary_parts(magnitude) };
    if mantissa != 0 {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent -= shift as i32;
    }
    if let Some(places @ ..13) = precision {
        let unit = 1u64 << (52 - 4 * places);
        let is_odd = mantissa & unit != 0;
        mantissa = (mantissa + unit / 2 - u64::from(!is_odd)) & !(unit - 1);
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let all = format!("{mantissa:014x}");
    let (first, fraction) = all.split_at(1);
    let fraction = fraction.trim_end_matches('0');
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() && zeros.is_empty() { "" } else { "." };
    format!("0x{first}{point}{fraction}{zeros}p{exponent:+03}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_general_form_turns_to_an_exponent_where_go_does() {
        let cases = [
            (0.0, "0"),
            (-0.0, "-0"),
            (999_999.0, "999999"),
            (1e6, "1e+06"),
            (1_234_567.5, "1.2345675e+06"),
            (0.0001, "0.0001"),
            (0.000_01, "1e-05"),
            (1e100, "1e+100"),
            (2f64.powi(-25), "2.9802322387695312e-08"),
        ];
        for (number, text) in cases {
            assert_eq!(format_float(number, Notation::General, None), text);
        }
    }
}
