//! The two glob dialects that Helm uses. In both, `*` and `?` stop at `/`.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `.helmignore` and `--show-only`: `[^a]` negates a class.
    Shell,
    /// `.Files.Glob`: `[!a]` negates a class, `**` crosses folders and `{a,b}` offers a choice.
    Files,
}

/// A pattern as a nondeterministic automaton, so that matching never backtracks.
#[derive(Clone, Debug)]
pub(crate) struct Glob(Vec<Step>);

#[derive(Clone, Debug)]
enum Step {
    One(Class),
    Many(Class),
    /// Carries on at any of these steps without reading a character.
    Fork(Vec<usize>),
}

#[derive(Clone, Debug)]
struct Class {
    negated: bool,
    ranges: Vec<(char, char)>,
}

impl Class {
    fn only(character: char) -> Self {
        Self { negated: false, ranges: vec![(character, character)] }
    }

    fn except(characters: &str) -> Self {
        Self { negated: true, ranges: characters.chars().map(|character| (character, character)).collect() }
    }

    fn contains(&self, character: char) -> bool {
        self.ranges.iter().any(|&(low, high)| (low..=high).contains(&character)) != self.negated
    }

    /// Reads what follows a `[`.
    fn parse(pattern: &mut Peekable<Chars>, dialect: Dialect) -> Option<Self> {
        let negated = pattern.next_if_eq(if dialect == Dialect::Shell { &'^' } else { &'!' }).is_some();
        let member = |pattern: &mut Peekable<Chars>| match pattern.next()? {
            '\\' => pattern.next(),
            ']' => None,
            '-' if dialect == Dialect::Shell => None,
            character => Some(character),
        };
        let mut ranges = Vec::new();
        while ranges.is_empty() || pattern.next_if_eq(&']').is_none() {
            let low = member(pattern)?;
            // A class of the files dialect is either one range or a list of characters.
            if (dialect == Dialect::Shell || ranges.is_empty()) && pattern.next_if_eq(&'-').is_some() {
                let high = member(pattern)?;
                if dialect == Dialect::Files && (high < low || pattern.peek() != Some(&']')) {
                    return None;
                }
                ranges.push((low, high));
            } else {
                ranges.push((low, low));
            }
        }
        Some(Self { negated, ranges })
    }
}

/// An open `{`: where it stands, where its alternatives start, and where all but the last one end.
struct Choice {
    fork: usize,
    starts: Vec<usize>,
    ends: Vec<usize>,
}

impl Choice {
    fn close(self, steps: &mut [Step]) {
        for end in self.ends {
            steps[end] = Step::Fork(vec![steps.len()]);
        }
        steps[self.fork] = Step::Fork(self.starts);
    }
}

impl Glob {
    /// `None` if the pattern is malformed.
    pub fn new(pattern: &str, dialect: Dialect) -> Option<Self> {
        let extended = dialect == Dialect::Files;
        let mut pattern = pattern.chars().peekable();
        let mut steps = Vec::new();
        let mut choices: Vec<Choice> = Vec::new();
        while let Some(character) = pattern.next() {
            let here = steps.len();
            let step = match (character, choices.last_mut()) {
                ('*', _) if extended && pattern.next_if_eq(&'*').is_some() => Step::Many(Class::except("")),
                ('*', _) => Step::Many(Class::except("/")),
                ('?', _) => Step::One(Class::except("/")),
                ('[', _) => Step::One(Class::parse(&mut pattern, dialect)?),
                ('\\', _) if extended && pattern.peek().is_none() => break,
                ('\\', _) => Step::One(Class::only(pattern.next()?)),
                ('{', _) if extended => {
                    choices.push(Choice { fork: here, starts: vec![here + 1], ends: Vec::new() });
                    Step::Fork(Vec::new())
                }
                (',', Some(choice)) => {
                    choice.ends.push(here);
                    choice.starts.push(here + 1);
                    Step::Fork(Vec::new())
                }
                ('}', Some(_)) => {
                    choices.pop()?.close(&mut steps);
                    continue;
                }
                _ => Step::One(Class::only(character)),
            };
            steps.push(step);
        }
        choices.into_iter().for_each(|choice| choice.close(&mut steps));
        Some(Self(steps))
    }

    pub fn matches(&self, text: &str) -> bool {
        let mut active = vec![false; self.0.len() + 1];
        let mut next = active.clone();
        active[0] = true;
        self.follow_forks(&mut active);
        for character in text.chars() {
            next.fill(false);
            for (index, step) in self.0.iter().enumerate().filter(|&(index, _)| active[index]) {
                match step {
                    Step::One(class) if class.contains(character) => next[index + 1] = true,
                    Step::Many(class) if class.contains(character) => next[index] = true,
                    _ => {}
                }
            }
            if !next.contains(&true) {
                return false;
            }
            self.follow_forks(&mut next);
            std::mem::swap(&mut active, &mut next);
        }
        active[self.0.len()]
    }

    /// Every move that reads nothing leads forwards, so one pass finds them all.
    fn follow_forks(&self, active: &mut [bool]) {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Many(_) if active[index] => active[index + 1] = true,
                Step::Fork(targets) if active[index] => targets.iter().for_each(|&to| active[to] = true),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_dialects_differ_in_classes_choices_and_double_stars() {
        for (pattern, text, shell, files) in [
            ("*.yaml", "a.yaml", true, true),
            ("*.yaml", "d/a.yaml", false, false),
            ("**.yaml", "d/a.yaml", false, true),
            ("d/**/a", "d/a", false, false),
            ("a?c", "a/c", false, false),
            ("[a-c]x", "bx", true, true),
            ("[^a]", "b", true, false),
            ("[!a]", "b", false, true),
            ("{a,b{c,d}}.x", "bd.x", false, true),
            ("{a,b}", "{a,b}", true, false),
            (r"\*", "*", true, true),
        ] {
            let matches = |dialect| Glob::new(pattern, dialect).unwrap().matches(text);
            assert_eq!((matches(Dialect::Shell), matches(Dialect::Files)), (shell, files), "{pattern}");
        }
        assert!(["[", "[]", "[a-]", "a\\"].iter().all(|bad| Glob::new(bad, Dialect::Shell).is_none()));
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn escaped_text_matches_itself_alone(text in r"[ab/*?\[\]{},!^\\-]{0,10}") {
            let escaped: String = text.chars().flat_map(|character| ['\\', character]).collect();
            let glob = Glob::new(&escaped, Dialect::Files).unwrap();
            let longer = format!("{text}a");
            prop_assert!(glob.matches(&text) && !glob.matches(&longer));
        }

        #[test]
        fn a_leading_double_star_only_adds_matches(pattern in r"[ab/?\[\]{},!-]{0,10}", text in "[ab/]{0,4}") {
            if Glob::new(&pattern, Dialect::Files).is_some_and(|glob| glob.matches(&text)) {
                let (wider, longer) = (format!("**{pattern}"), format!("a/{text}"));
                prop_assert!(Glob::new(&wider, Dialect::Files).unwrap().matches(&longer));
            }
        }
    }
}
