//! Numbers in Go's syntax.

/// `strconv.ParseInt` with base 0, for a caller that checks the range: a sign, then decimal digits or those
/// of the base that `0x`, `0b`, `0o` or a bare `0` announces. Underscores may separate digits.
pub fn parse_integer(text: &str) -> Option<i128> {
    let (is_negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let digits = if radix == 10 { digits } else { digits.strip_prefix('_').unwrap_or(digits) };
    let magnitude = i128::from_str_radix(&plain_digits(digits, radix)?, radix).ok()?;
    Some(if is_negative { -magnitude } else { magnitude })
}

/// `strconv.ParseFloat` for a finite decimal or hexadecimal number.
pub fn parse_finite_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    let magnitude = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => {
            let digits = &unsigned[2..];
            let (mantissa, exponent) = digits.strip_prefix('_').unwrap_or(digits).split_once(['p', 'P'])?;
            let (whole, fraction) = mantissa_digits(mantissa, 16)?;
            hexadecimal(&whole, &fraction, exponent_value(exponent)?)
        }
        _ => {
            let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
            let (whole, fraction) = mantissa_digits(mantissa, 10)?;
            format!("{whole}.{fraction}e{}", exponent_value(exponent)?).parse().ok()?
        }
    };
    magnitude.is_finite().then_some(if is_negative { -magnitude } else { magnitude })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// The digits without the underscores between them.
fn plain_digits(text: &str, radix: u32) -> Option<String> {
    let is_group = |group: &str| !group.is_empty() && group.chars().all(|digit| digit.is_digit(radix));
    text.split('_').all(is_group).then(|| text.replace('_', ""))
}

/// The digits on each side of the point, of which one side may have none.
fn mantissa_digits(mantissa: &str, radix: u32) -> Option<(String, String)> {
    match mantissa.split_once('.').unwrap_or((mantissa, "")) {
        (whole, "") => Some((plain_digits(whole, radix)?, String::new())),
        ("", fraction) => Some((String::new(), plain_digits(fraction, radix)?)),
        (whole, fraction) => Some((plain_digits(whole, radix)?, plain_digits(fraction, radix)?)),
    }
}

fn exponent_value(text: &str) -> Option<i64> {
    let (is_negative, digits) = split_sign(text);
    let magnitude = i64::from(plain_digits(digits, 10)?.parse().unwrap_or(i32::MAX));
    Some(if is_negative { -magnitude } else { magnitude })
}

fn hexadecimal(whole: &str, fraction: &str, exponent: i64) -> f64 {
    let mut exponent = exponent - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in whole.chars().chain(fraction.chars()).filter_map(|digit| digit.to_digit(16)) {
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | u64::from(digit);
        } else {
            // Digits that do not fit can still break a tie in rounding.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    // Two factors, since one power of two could overflow where the product does not.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}
