//! Text as people save and type it.

use std::borrow::Cow;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the file is not UTF-8 or UTF-16 text (first bad byte on line {line})")]
pub struct NotText {
    pub line: usize,
}

impl NotText {
    fn after(valid: &[u8]) -> Self {
        Self { line: 1 + valid.iter().filter(|&&byte| byte == b'\n').count() }
    }
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        _ => {
            let bytes = without_utf8_mark(bytes);
            str::from_utf8(bytes)
                .map(Cow::Borrowed)
                .map_err(|error| NotText::after(&bytes[..error.valid_up_to()]))
        }
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for letter in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(letter.map_err(|_| NotText::after(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(NotText::after(text.as_bytes())) }
}

/// The bytes without the byte order mark of UTF-8, which is the only one that Helm takes off a chart's files.
pub fn without_utf8_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let allowed = (typed.chars().count() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The hint for what [`closest`] found.
pub fn did_you_mean(closest: Option<&str>) -> Option<String> {
    closest.map(|name| format!("did you mean `{name}`?"))
}

/// `1 object`, `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        assert_eq!(decode(b"\xef\xbb\xbfa: 1").unwrap(), "a: 1");
        assert_eq!(decode(b"\xff\xfea\0\xe9\0").unwrap(), "aé");
        assert_eq!(decode(b"\xfe\xff\0a\0\xe9").unwrap(), "aé");
        assert_eq!(decode(b"a\nb\xe9\n"), Err(NotText { line: 2 }));
        assert_eq!(decode(b"\xff\xfea\0b"), Err(NotText { line: 1 }));
        assert_eq!(decode(b"\xff\xfe\x3d\xd8\x00\xde").unwrap(), "😀");
        assert_eq!(decode(b"\xff\xfe\n\0\x3d\xd8a\0"), Err(NotText { line: 2 }));
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        assert_eq!(closest("postgers", ["redis", "postgres"]), Some("postgres"));
        assert_eq!(closest("createnamespace", ["createNamespace"]), Some("createNamespace"));
        assert_eq!(closest("kafka", ["redis", "postgres"]), None);
    }
}
