//! Base64 and base32. Text that does not decode gives Go's error message as the result, so its offset matters.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::Function;
use super::Param::String as Text;
use crate::value::Value;

pub static FUNCTIONS: &[Function] = &[
    Function::new("b64enc", &[Text], |_, args| Ok(encode_base64(args.str(0)).into())),
    Function::new("b64dec", &[Text], |_, args| Ok(or_message(decode_base64(args.str(0))))),
    Function::new("b32enc", &[Text], |_, args| Ok(data_encoding::BASE32.encode(args.str(0)).into())),
    Function::new("b32dec", &[Text], |_, args| Ok(or_message(decode_base32(args.str(0))))),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("illegal base{radix} data at input byte {offset}")]
pub struct Undecodable {
    radix: u8,
    offset: usize,
}

fn or_message(decoded: Result<Vec<u8>, Undecodable>) -> Value {
    decoded.map_or_else(|error| error.to_string().into(), Value::from)
}

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub fn encode_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

fn without_line_breaks(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| !is_line_break(byte)).collect()
}

pub fn decode_base64(text: &[u8]) -> Result<Vec<u8>, Undecodable> {
    BASE64
        .decode(without_line_breaks(text))
        .map_err(|_| Undecodable { radix: 64, offset: base64_fault(text) })
}

/// The offset that Go blames in text that is not base64.
fn base64_fault(text: &[u8]) -> usize {
    let mut symbols = text.iter().copied().enumerate().filter(|&(_, byte)| !is_line_break(byte)).peekable();
    let is_digit = |&(_, byte): &(usize, u8)| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    let in_last_group = std::iter::from_fn(|| symbols.next_if(is_digit)).count() % 4;
    match (in_last_group, symbols.next(), symbols.next(), symbols.next()) {
        (_, None, ..) => text.len() - in_last_group,
        (2, Some((_, b'=')), None, _) => text.len(),
        (2, Some((_, b'=')), Some((_, b'=')), Some((extra, _)))
        | (3, Some((_, b'=')), Some((extra, _)), _) => extra,
        (2, Some((_, b'=')), Some((not_padding, _)), _) => not_padding - 1,
        (_, Some((stray, _)), ..) => stray,
    }
}

/// Decoded by hand, since Go ignores spare bits and up to a few bytes after the padding.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>, Undecodable> {
    let text = without_line_breaks(text);
    let (digits, padding) = text.split_at(text.iter().map_while(base32_digit).count());
    if let Some(offset) = base32_fault(digits.len(), padding) {
        return Err(Undecodable { radix: 32, offset });
    }
    let mut bytes = Vec::with_capacity(digits.len() / 8 * 5 + 5);
    for group in digits.chunks(8) {
        let bits = group.iter().filter_map(base32_digit).fold(0, |bits, digit| bits << 5 | u64::from(digit));
        bytes.extend_from_slice(&(bits << (64 - 5 * group.len())).to_be_bytes()[..group.len() * 5 / 8]);
    }
    Ok(bytes)
}

fn base32_digit(symbol: &u8) -> Option<u8> {
    match symbol {
        b'A'..=b'Z' => Some(symbol - b'A'),
        b'2'..=b'7' => Some(symbol - b'2' + 26),
        _ => None,
    }
}

/// The offset that Go blames if `padding` is not a fit end for this many digits.
fn base32_fault(digits: usize, padding: &[u8]) -> Option<usize> {
    let in_last_group = digits % 8;
    if padding.is_empty() {
        return (in_last_group > 0).then_some(digits - in_last_group);
    }
    if padding[0] != b'=' || in_last_group < 2 || padding.len() > 8 {
        return Some(digits);
    }
    let Some(needed) = padding.get(..8 - in_last_group) else { return Some(digits + padding.len()) };
    match needed.iter().position(|&byte| byte != b'=') {
        Some(stray) => Some(digits + stray - 1),
        None => matches!(in_last_group, 3 | 6).then_some(digits),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_encoded_decodes(bytes: Vec<u8>) {
            prop_assert_eq!(decode_base64(encode_base64(&bytes).as_bytes()), Ok(bytes.clone()));
            prop_assert_eq!(decode_base32(data_encoding::BASE32.encode(&bytes).as_bytes()), Ok(bytes));
        }

        #[test]
        fn a_fault_lies_within_the_text(text in "[AB=\n!]{0,20}") {
            for error in [decode_base64(text.as_bytes()), decode_base32(text.as_bytes())].into_iter().filter_map(Result::err) {
                prop_assert!(error.offset <= text.len());
            }
        }
    }
}
