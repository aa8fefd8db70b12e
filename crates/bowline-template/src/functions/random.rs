//! Random strings and numbers, all drawn from the host.

use std::ops::RangeInclusive;

use super::Param::{Int, String as Text};
use super::radix::encode_base64;
use super::{Args, CallError, CallResult, Context, Function};
use crate::value::Value;

const DIGITS: RangeInclusive<u8> = b'0'..=b'9';
const CAPITALS: RangeInclusive<u8> = b'A'..=b'Z';
const SMALL_LETTERS: RangeInclusive<u8> = b'a'..=b'z';

pub static FUNCTIONS: &[Function] = &[
    Function::new("randAlphaNum", &[Int], |cx, args| {
        string(cx, args.int(0), &[DIGITS, CAPITALS, SMALL_LETTERS])
    }),
    Function::new("randAlpha", &[Int], |cx, args| string(cx, args.int(0), &[CAPITALS, SMALL_LETTERS])),
    Function::new("randNumeric", &[Int], |cx, args| string(cx, args.int(0), &[DIGITS])),
    Function::new("randAscii", &[Int], |cx, args| string(cx, args.int(0), &[b' '..=b'~'])),
    Function::new("randBytes", &[Int], bytes),
    Function::new("randInt", &[Int, Int], integer),
    Function::new("shuffle", &[Text], shuffle),
    Function::new("uuidv4", &[], uuid),
];

pub fn array<const N: usize>(cx: &mut Context<'_>) -> [u8; N] {
    let mut bytes = [0; N];
    cx.fill_random(&mut bytes);
    bytes
}

/// A number below `bound`. With 128 bits drawn for at most 64, the remainder's bias cannot be measured.
fn below(cx: &mut Context<'_>, bound: u64) -> u64 {
    (u128::from_le_bytes(array(cx)) % u128::from(bound)) as u64
}

fn string(cx: &mut Context<'_>, length: i64, ranges: &[RangeInclusive<u8>]) -> CallResult {
    let length = usize::try_from(length).unwrap_or(0);
    cx.check_memory(length)?;
    cx.spend(length / 4)?;
    let alphabet: Vec<u8> = ranges.iter().cloned().flatten().collect();
    let mut text = Vec::with_capacity(length);
    while text.len() < length {
        // Scaling two bytes, less the few values that would favour some characters.
        let draws = array::<128>(cx);
        let scaled =
            draws.as_chunks().0.iter().map(|&pair| usize::from(u16::from_le_bytes(pair)) * alphabet.len());
        let fair = scaled.filter(|scaled| scaled & 0xffff >= 0x1_0000 % alphabet.len());
        text.extend(fair.map(|scaled| alphabet[scaled >> 16]).take(length - text.len()));
    }
    Ok(text.into())
}

fn bytes(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let count =
        usize::try_from(args.int(0)).map_err(|_| CallError::new("the number of bytes is negative"))?;
    cx.check_memory(count.div_ceil(3).saturating_mul(4))?;
    let mut bytes = vec![0; count];
    cx.fill_random(&mut bytes);
    Ok(encode_base64(&bytes).into())
}

fn integer(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (min, max) = (args.int(0), args.int(1));
    let span = max.checked_sub(min).filter(|&span| span > 0);
    let span = span.ok_or_else(|| CallError::new(format!("cannot draw a number from {min} up to {max}")))?;
    Ok(Value::Int(min + below(cx, span.unsigned_abs()).cast_signed()))
}

fn shuffle(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    cx.spend(args.str(0).len())?;
    let mut chars: Vec<char> = args.str(0).to_text().chars().collect();
    for last in (1..chars.len()).rev() {
        chars.swap(last, below(cx, last as u64 + 1) as usize);
    }
    Ok(String::from_iter(chars).into())
}

fn uuid(cx: &mut Context<'_>, _: Args<'_>) -> CallResult {
    let mut bytes: [u8; 16] = array(cx);
    bytes[6] = 0x40 | bytes[6] & 0x0f; // version 4
    bytes[8] = 0x80 | bytes[8] & 0x3f; // the variant of RFC 9562
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| data_encoding::HEXLOWER.encode(&bytes[group]));
    Ok(groups.join("-").into())
}
