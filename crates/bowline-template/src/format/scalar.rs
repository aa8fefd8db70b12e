//! Numbers and strings under the flags, width and precision of one `printf` directive.

use std::io::Write;

use super::float::{Notation, format_float};
use super::quote::{fits_backquotes, hex_digits, is_print, runes, write_between};

/// A directive such as `%-8.3f`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spec {
    pub verb: char,
    pub plus: bool,
    pub minus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    /// `%+v`
    pub field_names: bool,
    /// `%#v`
    pub go_syntax: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Spec {
    /// `%v`
    pub const PLAIN: Self = Self {
        verb: 'v',
        plus: false,
        minus: false,
        sharp: false,
        space: false,
        zero: false,
        field_names: false,
        go_syntax: false,
        width: 0,
        precision: None,
    };

    pub fn with_verb(self, verb: char) -> Self {
        Self { verb, ..self }
    }

    fn fills_with_zeros(&self) -> bool {
        self.zero && !self.minus
    }

    pub fn pad(&self, out: &mut Vec<u8>, text: &[u8]) {
        self.pad_with(out, text, if self.fills_with_zeros() { b'0' } else { b' ' });
    }

    fn pad_with(&self, out: &mut Vec<u8>, text: &[u8], fill: u8) {
        if self.width == 0 {
            return out.extend_from_slice(text);
        }
        let padding = std::iter::repeat_n(fill, self.width - runes(text).take(self.width).count());
        if self.minus {
            out.extend_from_slice(text);
            out.extend(padding);
        } else {
            out.extend(padding);
            out.extend_from_slice(text);
        }
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.plus, self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    /// Writes nothing and returns false if the verb does not suit an integer.
    pub fn integer(&self, out: &mut Vec<u8>, number: i128, signed: bool) -> bool {
        let character = || u32::try_from(number).ok().and_then(char::from_u32).unwrap_or('\u{fffd}');
        match self.verb {
            'v' if self.go_syntax && !signed => Self { sharp: true, verb: 'x', ..*self }.digits(out, number),
            'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X' => self.digits(out, number),
            'c' => self.pad(out, character().to_string().as_bytes()),
            'q' => self.quoted(out, character().to_string().as_bytes(), b'\''),
            'U' => self.code_point(out, number as u64),
            _ => return false,
        }
        true
    }

    fn digits(&self, out: &mut Vec<u8>, number: i128) {
        let magnitude = number.unsigned_abs() as u64;
        if magnitude == 0 && self.precision == Some(0) {
            return self.pad_with(out, b"", b' ');
        }
        let sign = self.sign(number < 0);
        if matches!(self.verb, 'v' | 'd') && self.width == 0 && self.precision.is_none() {
            // Writing to a vector cannot fail.
            let _ = write!(out, "{sign}{magnitude}");
            return;
        }
        let (digits, marker) = match self.verb {
            'b' => (format!("{magnitude:b}"), "0b"),
            'o' | 'O' => (format!("{magnitude:o}"), "0"),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            _ => (magnitude.to_string(), ""),
        };
        let filled = if self.fills_with_zeros() { self.width.saturating_sub(sign.len()) } else { 0 };
        let digits = zero_extended(digits, self.precision.unwrap_or(filled));
        let is_marked = marker == "0" && digits.starts_with('0');
        let marker = if self.sharp && !is_marked { marker } else { "" };
        let octal = if self.verb == 'O' { "0o" } else { "" };
        self.pad_with(out, [sign, octal, marker, &digits].concat().as_bytes(), b' ');
    }

    fn code_point(&self, out: &mut Vec<u8>, number: u64) {
        let digits = zero_extended(format!("{number:X}"), self.precision.unwrap_or(0).max(4));
        let shown =
            u32::try_from(number).ok().and_then(char::from_u32).filter(|&c| self.sharp && is_print(c));
        let shown = shown.map(|character| format!(" '{character}'")).unwrap_or_default();
        self.pad_with(out, format!("U+{digits}{shown}").as_bytes(), b' ');
    }

    /// Writes nothing and returns false if the verb does not suit a float.
    pub fn float(&self, out: &mut Vec<u8>, number: f64) -> bool {
        let (notation, default_precision) = match self.verb {
            'v' | 'g' | 'G' => (Notation::General, None),
            'e' | 'E' => (Notation::Exponent, Some(6)),
            'f' | 'F' => (Notation::Fixed, Some(6)),
            'x' | 'X' => (Notation::Hex, None),
            'b' => (Notation::Binary, None),
            _ => return false,
        };
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let sign = if sign.is_empty() && number.is_infinite() { "+" } else { sign };
            self.pad_with(out, [sign, if number.is_nan() { "NaN" } else { "Inf" }].concat().as_bytes(), b' ');
            return true;
        }
        let mut text = format_float(number.abs(), notation, self.precision.or(default_precision));
        if self.sharp && notation != Notation::Binary {
            text = self.with_point_and_zeros(&text, notation);
        }
        if self.verb.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        if self.fills_with_zeros() {
            text = zero_extended(text, self.width.saturating_sub(sign.len()));
        }
        text.insert_str(0, sign);
        self.pad_with(out, text.as_bytes(), b' ');
        true
    }

    /// The `#` flag keeps the decimal point, and for some verbs the trailing zeros.
    fn with_point_and_zeros(&self, text: &str, notation: Notation) -> String {
        let exponent_mark = if notation == Notation::Hex { 'p' } else { 'e' };
        let (mantissa, exponent) = text.split_at(text.find(exponent_mark).unwrap_or(text.len()));
        let wanted = if matches!(self.verb, 'v' | 'g' | 'G' | 'x') { self.precision.unwrap_or(6) } else { 0 };
        let significant = mantissa.chars().filter(|&c| c != '.').skip_while(|&c| c == '0').count();
        let zeros = "0".repeat(wanted.saturating_sub(if mantissa == "0" { 1 } else { significant }));
        [mantissa, if mantissa.contains('.') { "" } else { "." }, &zeros, exponent].concat()
    }

    /// Writes nothing and returns false if the verb does not suit a string.
    pub fn string(&self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        let shown = self.truncated(text);
        match self.verb {
            'q' if self.sharp && fits_backquotes(shown) => self.pad(out, &[b"`", shown, b"`"].concat()),
            'q' => self.quoted(out, shown, b'"'),
            'v' if self.go_syntax => self.quoted(out, shown, b'"'),
            'v' | 's' => self.pad(out, shown),
            'x' | 'X' => self.hex(out, self.precision.and_then(|bytes| text.get(..bytes)).unwrap_or(text)),
            _ => return false,
        }
        true
    }

    fn truncated<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        let Some(characters) = self.precision else { return text };
        &text[..runes(text).take(characters).map(|rune| rune.map_or(1, char::len_utf8)).sum()]
    }

    fn quoted(&self, out: &mut Vec<u8>, text: &[u8], quote: u8) {
        let mut quoted = Vec::new();
        write_between(&mut quoted, text, quote, self.plus);
        self.pad(out, &quoted);
    }

    fn hex(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        let mut text = Vec::with_capacity(2 * bytes.len());
        for (index, byte) in bytes.iter().enumerate() {
            if self.space && index > 0 {
                text.push(b' ');
            }
            if self.sharp && (self.space || index == 0) {
                text.extend(b"0x");
            }
            text.extend(hex_digits(*byte));
        }
        if self.verb == 'X' {
            text.make_ascii_uppercase();
        }
        self.pad(out, &text);
    }
}

fn zero_extended(digits: String, length: usize) -> String {
    match length.saturating_sub(digits.len()) {
        0 => digits,
        zeros => "0".repeat(zeros) + &digits,
    }
}
