//! What pasted text brings along, and YAML misreads.

use crate::text::decode;
use crate::{Diagnostic, ErrorCode, Location};

const FALSE_SPACES: [char; 6] = ['\u{a0}', '\u{200b}', '\u{202f}', '\u{2060}', '\u{3000}', '\u{feff}'];

/// A note on what pasted text brings along and YAML trips over, if it is on or just before the line of an error.
///
/// `text_of` gives a line by its number. A broken line often shows as an error on the next.
pub fn damage_near<'a>(line: usize, text_of: impl Fn(usize) -> Option<&'a str>) -> Option<String> {
    const COLUMNS_SEARCHED: usize = 500;
    [line, line.saturating_sub(1)].into_iter().find_map(|line| {
        let text = text_of(line)?;
        if text.starts_with("```") {
            return Some(format!("line {line} is a Markdown code fence, which is not YAML"));
        }
        let (found, column) = text.chars().zip(1..=COLUMNS_SEARCHED).find(|(c, _)| FALSE_SPACES.contains(c))?;
        let code = u32::from(found);
        Some(format!("line {line} has the invisible character U+{code:04X} in column {column}, which is not a space to YAML"))
    })
}

/// A warning of the first false space that stands for indentation, or follows a key or a dash.
///
/// YAML mostly takes it for a part of the key or of a text, and so reports nothing.
pub fn false_space(file: &str, bytes: &[u8]) -> Option<Diagnostic> {
    let text = decode(bytes).ok().filter(|text| !text.is_ascii())?;
    let mut block_scalar_under = None;
    for (line, number) in text.lines().zip(1..) {
        // Files that are joined may each start with a byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        let content = line.trim_start_matches(' ');
        if content.is_empty() || block_scalar_under.is_some_and(|parent| line.len() - content.len() > parent)
        {
            continue;
        }
        let entry = content.trim_start_matches("- ");
        let key = entry.split_once(':').filter(|(key, _)| !key.contains([' ', '#', '"', '\'']));
        let parent = if key.is_some() { entry } else { content };
        block_scalar_under = starts_block_scalar(entry).then_some(line.len() - parent.len());
        let places =
            [Some(entry), entry.strip_prefix('-'), key.map(|(_, rest)| rest.trim_start_matches(' '))];
        if let Some(rest) = places.into_iter().flatten().find(|rest| rest.starts_with(FALSE_SPACES)) {
            let code = u32::from(rest.chars().next()?);
            let column = line.chars().count() - rest.chars().count() + 1;
            let what = if code == 0xa0 { "no-break space" } else { "invisible character" };
            let message = format!("the {what} U+{code:04X} is not a space to YAML");
            // With no excerpt, since the line may hold a password.
            let warning = Diagnostic::coded(ErrorCode::InvalidYaml, message);
            return Some(
                warning
                    .with_location(Location::at(file, number, column))
                    .with_hint("replace it, and any others in the file, with plain spaces"),
            );
        }
    }
    None
}

fn starts_block_scalar(line: &str) -> bool {
    let last = line.split(" #").next().and_then(|code| code.split_whitespace().next_back());
    let rest = last.and_then(|word| word.strip_prefix(['|', '>']));
    rest.is_some_and(|rest| rest.chars().all(|c| matches!(c, '+' | '-' | '1'..='9')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_warning_points_at_a_false_space(text in "[aé:|# \n\u{a0}-]{0,24}") {
            if let Some(at) = false_space("f", text.as_bytes()).and_then(|it| it.location.clone()) {
                let line = text.lines().nth(at.line.unwrap() - 1).unwrap();
                prop_assert_eq!(line.chars().nth(at.column.unwrap() - 1), Some('\u{a0}'));
            }
        }
    }

    #[test]
    fn paste_damage_is_found_on_the_line_or_the_one_before() {
        let note = |line| {
            damage_near(line, |number| {
                ["```yaml", "a:\u{a0}1", "b: 2", "c: 3"].get(number.checked_sub(1)?).copied()
            })
        };
        assert_eq!(note(1).unwrap(), "line 1 is a Markdown code fence, which is not YAML");
        assert!(note(3).unwrap().starts_with("line 2 has the invisible character U+00A0 in column 3"));
        assert_eq!(note(4), None);
    }

    #[test]
    fn a_false_space_is_named_only_where_it_stands_for_a_real_one() {
        let place = |text: &str| {
            let warning = false_space("f", text.replace('~', "\u{a0}").as_bytes());
            warning.and_then(|it| it.location.clone()).map(|at| at.to_string())
        };
        for (text, expected) in [
            ("a:\n~~b: 1", "f:2:1"),
            ("a:\n  é:~1", "f:2:5"),
            ("a: ~1", "f:1:4"),
            ("a:\r\n  -~b", "f:2:4"),
            ("- a: |\n    ~text\n  b:~1", "f:3:5"),
        ] {
            assert_eq!(place(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["a: Prix~:~5", "# a:~b", "a: >- # c\n  ~b:~c\n\n  -~d", "- |\n  ~a", "a: 1\n\u{feff}---"]
        {
            assert_eq!(place(text), None, "{text}");
        }
    }
}
