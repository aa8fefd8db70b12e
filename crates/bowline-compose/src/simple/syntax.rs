//! The text of one field: `TYPE | key=value key=value`.

use super::error::Error;

const MAX_WRAPPERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wrapper {
    List,
    Map,
}

/// `[]map[string]Port` is `Port` in two wrappers, outermost first.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct TypeName<'a> {
    pub wrappers: Vec<Wrapper>,
    pub base: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Marker<'a> {
    pub key: &'a str,
    pub value: String,
    /// Where it starts in the field's text.
    pub offset: usize,
}

pub(super) fn parse_type(field: &str) -> Result<TypeName<'_>, Error> {
    let mut base = field.split_once('|').map_or(field, |(name, _)| name).trim();
    let mut wrappers = Vec::new();
    while let Some((wrapper, rest)) = unwrap(base) {
        if wrappers.len() == MAX_WRAPPERS {
            return Err(Error::TooDeep(MAX_WRAPPERS));
        }
        wrappers.push(wrapper);
        base = rest.trim_start();
    }
    match base {
        "" => Err(Error::NoType),
        _ if base.starts_with("map[") => Err(Error::MapKey),
        _ => Ok(TypeName { wrappers, base }),
    }
}

fn unwrap(name: &str) -> Option<(Wrapper, &str)> {
    let list = name.strip_prefix("[]").map(|rest| (Wrapper::List, rest));
    list.or_else(|| Some((Wrapper::Map, name.strip_prefix("map[string]")?)))
}

/// An error comes with its offset in the field's text.
pub(super) fn parse_markers(field: &str) -> Result<Vec<Marker<'_>>, (usize, Error)> {
    let Some((_, mut rest)) = field.split_once('|') else { return Ok(Vec::new()) };
    if rest.trim().is_empty() {
        return Err((field.len() - rest.len() - 1, Error::NoMarkers));
    }
    let mut markers = Vec::new();
    loop {
        rest = rest.trim_start();
        let offset = field.len() - rest.len();
        if rest.is_empty() {
            return Ok(markers);
        }
        let (key, after_key) =
            rest.split_at(rest.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(rest.len()));
        let Some(after_sign) = after_key.trim_start().strip_prefix('=') else {
            return Err((offset, Error::BareWord(key.to_owned())));
        };
        let (value, after_value) =
            after_sign.split_at(value_length(after_sign).map_err(|error| (offset, error))?);
        markers.push(Marker { key, value: unquote(value), offset });
        rest = after_value;
    }
}

/// A value ends at white space that is outside quotes and brackets.
fn value_length(text: &str) -> Result<usize, Error> {
    let (mut quoted, mut open) = (false, 0_usize);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '"' => quoted = !quoted,
            '\\' if quoted => drop(letters.next()),
            _ if quoted => {}
            '[' | '{' => open += 1,
            ']' | '}' => open = open.checked_sub(1).ok_or(Error::Unbalanced("bracket"))?,
            _ if open == 0 && letter.is_whitespace() => return Ok(at),
            _ => {}
        }
    }
    match (quoted, open) {
        (true, _) => Err(Error::Unbalanced("quote")),
        (_, 1..) => Err(Error::Unbalanced("bracket")),
        _ => Ok(text.len()),
    }
}

fn unquote(value: &str) -> String {
    let Some(inner) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return value.to_owned();
    };
    let mut text = String::with_capacity(inner.len());
    let mut letters = inner.chars().peekable();
    while let Some(letter) = letters.next() {
        text.push(letters.next_if(|next| letter == '\\' && matches!(next, '"' | '\\')).unwrap_or(letter));
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pairs(field: &str) -> Vec<(&str, String)> {
        parse_markers(field).unwrap().into_iter().map(|marker| (marker.key, marker.value)).collect()
    }

    #[test]
    fn quotes_and_brackets_hold_a_value_together() {
        let field = r#"[]string | default=["a b", "]"] pattern="a|\d \"\\" description= required =true"#;
        let expected = [
            ("default", r#"["a b", "]"]"#),
            ("pattern", r#"a|\d "\"#),
            ("description", ""),
            ("required", "true"),
        ];
        assert_eq!(pairs(field), expected.map(|(key, value)| (key, value.to_owned())));
    }

    #[test]
    fn wrappers_nest_sixteen_deep() {
        assert_eq!(parse_type(&("[]".repeat(16) + "string")).unwrap().wrappers.len(), 16);
        assert!(matches!(parse_type(&("[]".repeat(17) + "string")), Err(Error::TooDeep(16))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_written_type_reads_back(lists in prop::collection::vec(any::<bool>(), 0..=16), base in "[A-Za-z]{1,8}") {
            let prefix: String = lists.iter().map(|&list| if list { "[]" } else { "map[string] " }).collect();
            let wrappers = lists.iter().map(|&list| if list { Wrapper::List } else { Wrapper::Map }).collect();
            let field = format!(" {prefix}{base} | a=|");
            prop_assert_eq!(parse_type(&field).unwrap(), TypeName { wrappers, base: &base });
        }

        #[test]
        fn quoted_values_read_back(markers in prop::collection::vec(("[a-z]{1,6}", r#"[aé =|"\\\[\]{}\n]{0,12}"#), 1..5)) {
            let quote = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#);
            let text: String = markers.iter().map(|(key, value)| format!(" {key}=\"{}\"", quote(value))).collect();
            let field = format!("string |{text}");
            let expected: Vec<_> = markers.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
            prop_assert_eq!(pairs(&field), expected);
        }

        #[test]
        fn every_offset_is_where_its_marker_starts(field in r#"[aé\u{a0} ==|"\\\[\]{}]{0,24}"#) {
            match parse_markers(&field) {
                Ok(markers) => prop_assert!(markers.iter().all(|it| field[it.offset..].starts_with(it.key))),
                Err((offset, _)) => prop_assert!(offset < field.len() && field.is_char_boundary(offset)),
            }
        }
    }
}
