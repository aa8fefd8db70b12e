//! Paths to the fields of an object, such as `spec.containers[name=web].image`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// In a pattern, `*` stands for any run of characters.
    Key(String),
    Index(usize),
    /// The item of a list whose fields have these values. In a pattern, none stands for every item.
    Item(Vec<(String, String)>),
}

/// The place of one field, or a pattern for several. The default is the empty path, to the whole value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Step>);

#[derive(Debug, thiserror::Error)]
#[error("it is not a path to a field")]
pub struct InvalidFieldPath;

impl Step {
    /// The step to `item` in a list whose items are told apart by `keys`.
    pub fn to_item(item: &Value, keys: &[String]) -> Self {
        Self::Item(keys.iter().filter_map(|key| Some((key.clone(), scalar_text(&item[key])?))).collect())
    }

    /// The key as it is, or the index in decimal.
    pub fn name(&self) -> String {
        match self {
            Self::Key(key) => key.clone(),
            Self::Index(index) => index.to_string(),
            Self::Item(_) => self.to_string(),
        }
    }

    /// An item may leave out a key that has a default, such as a port's protocol.
    pub fn position_in(&self, list: &[Value]) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => Some(*index).filter(|&index| index < list.len()),
            Self::Item(keys) => {
                let loosely = |item: &Value| {
                    let mut given = keys.iter().filter(|(key, _)| !item[key].is_null()).peekable();
                    given.peek().is_some() && given.all(|pair| has(item, pair))
                };
                let exactly = |item: &Value| keys.iter().all(|pair| has(item, pair));
                list.iter().position(exactly).or_else(|| list.iter().position(loosely))
            }
        }
    }

    pub fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        match (self, parent) {
            (Self::Key(key), _) => parent.get(key),
            (_, Value::Array(list)) => list.get(self.position_in(list)?),
            _ => None,
        }
    }

    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        match (self, parent) {
            (Self::Key(key), parent) => parent.get_mut(key),
            (_, Value::Array(list)) => self.position_in(list).map(|index| &mut list[index]),
            _ => None,
        }
    }

    fn covers(&self, step: &Self, parent: &Value) -> bool {
        let position = || step.position_in(parent.as_array()?);
        match (self, step) {
            (Self::Key(pattern), Self::Key(key)) => matches_pattern(pattern, key),
            (_, Self::Key(_)) => false,
            // A JSON pointer does not tell an index from a key.
            (Self::Key(index), _) => index == "*" || index.parse().is_ok_and(|i| position() == Some(i)),
            (Self::Index(index), _) => position() == Some(*index),
            (Self::Item(keys), _) => {
                step.find(parent).is_some_and(|item| keys.iter().all(|pair| has(item, pair)))
            }
        }
    }
}

impl FieldPath {
    pub fn from_keys<S: AsRef<str>>(keys: impl IntoIterator<Item = S>) -> Self {
        keys.into_iter().map(|key| Step::Key(key.as_ref().to_owned())).collect()
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    pub fn join(&self, below: &Self) -> Self {
        self.0.iter().chain(&below.0).cloned().collect()
    }

    /// Whether the value at this path is the one at `other`, or holds it. Neither is taken as a pattern.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// The part of the value at `base` that this path leads to, if any.
    pub fn within(&self, base: &Self) -> Option<Self> {
        self.overlaps(base).then(|| self.0.iter().skip(base.0.len()).cloned().collect())
    }

    /// The key at each step, with nothing for a step into a list.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|step| if let Step::Key(key) = step { key.as_str() } else { "" }).collect()
    }

    /// The value at the path, even if it is null.
    pub fn get<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(root, |value, step| step.find(value))
    }

    pub fn get_mut<'v>(&self, root: &'v mut Value) -> Option<&'v mut Value> {
        self.0.iter().try_fold(root, |value, step| step.find_mut(value))
    }

    /// The value at the path. A null counts as absent.
    pub fn find<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        self.get(root).filter(|value| !value.is_null())
    }

    /// Whether, taken as a pattern, it names the field of `root` at `path` or one that holds that field.
    pub fn covers(&self, path: &Self, root: &Value) -> bool {
        let mut parent = root;
        self.0.len() <= path.0.len()
            && self.0.iter().zip(&path.0).all(|(pattern, step)| {
                let covers = pattern.covers(step, parent);
                parent = step.find(parent).unwrap_or(&Value::Null);
                covers
            })
    }

    /// Sets the field or, with no value, removes it. Does nothing if what would hold it is absent.
    pub fn put(&self, root: &mut Value, value: Option<Value>) {
        let Some((last, way)) = self.0.split_last() else { return };
        let parent = way.iter().try_fold(root, |parent, step| step.find_mut(parent));
        match (last, parent, value) {
            (Step::Key(key), Some(Value::Object(fields)), Some(value)) => {
                drop(fields.insert(key.clone(), value))
            }
            (Step::Key(key), Some(Value::Object(fields)), None) => drop(Map::remove(fields, key)),
            (_, Some(Value::Array(list)), value) => match (last.position_in(list), value) {
                (Some(index), Some(value)) => list[index] = value,
                (Some(index), None) => drop(list.remove(index)),
                (None, value) => list.extend(value),
            },
            _ => {}
        }
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

fn has(item: &Value, (key, value): &(String, String)) -> bool {
    scalar_text(&item[key]).as_ref() == Some(value)
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// `*` stands for any run of characters.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-*$".contains(c)
}

fn is_value_character(c: char) -> bool {
    is_key_character(c) || "./:".contains(c)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |text: &str| match !text.is_empty() && text.chars().all(is_value_character) {
            true => text.to_owned(),
            false => Value::from(text).to_string(),
        };
        match self {
            Self::Key(key) if !key.is_empty() && key.chars().all(is_key_character) => write!(f, ".{key}"),
            Self::Key(key) => write!(f, "[{}]", Value::from(key.as_str())),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Item(keys) if keys.is_empty() => f.write_str("[*]"),
            Self::Item(keys) => {
                let pairs: Vec<_> = keys.iter().map(|(k, v)| format!("{}={}", word(k), word(v))).collect();
                write!(f, "[{}]", pairs.join(","))
            }
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text: String = self.0.iter().map(Step::to_string).collect();
        f.write_str(text.strip_prefix('.').unwrap_or(&text))
    }
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads what [`fmt::Display`] writes, and JSON pointers.
impl FromStr for FieldPath {
    type Err = InvalidFieldPath;

    fn from_str(text: &str) -> Result<Self, InvalidFieldPath> {
        if let Some(pointer) = text.strip_prefix('/') {
            let key = |part: &str| Step::Key(part.replace("~1", "/").replace("~0", "~"));
            return Ok(Self(pointer.split('/').map(key).collect()));
        }
        let dotted = if text.starts_with(['.', '[']) { text.to_owned() } else { format!(".{text}") };
        let (mut reader, mut steps) = (Reader(&dotted), Vec::new());
        while !reader.0.is_empty() {
            steps.push(reader.step().ok_or(InvalidFieldPath)?);
        }
        Ok(Self(steps))
    }
}

/// What is left to read.
struct Reader<'t>(&'t str);

impl Reader<'_> {
    fn step(&mut self) -> Option<Step> {
        if self.skip('.').is_some() {
            return self.run(is_key_character).map(Step::Key);
        }
        self.skip('[')?;
        let is_quoted = self.0.starts_with('"');
        let mut word = self.word()?;
        if self.skip(']').is_some() {
            return match word.as_str() {
                _ if is_quoted => Some(Step::Key(word)),
                "*" => Some(Step::Item(Vec::new())),
                index => index.parse().ok().map(Step::Index),
            };
        }
        let mut keys = Vec::new();
        loop {
            self.skip('=')?;
            keys.push((word, self.word()?));
            if self.skip(',').is_none() {
                return self.skip(']').map(|()| Step::Item(keys));
            }
            word = self.word()?;
        }
    }

    fn word(&mut self) -> Option<String> {
        if !self.0.starts_with('"') {
            return self.run(is_value_character);
        }
        let mut strings = serde_json::Deserializer::from_str(self.0).into_iter();
        let word = strings.next()?.ok()?;
        self.0 = self.0.get(strings.byte_offset()..)?;
        Some(word)
    }

    fn run(&mut self, belongs: fn(char) -> bool) -> Option<String> {
        let (run, rest) = self.0.split_at(self.0.find(|c| !belongs(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        (!run.is_empty()).then(|| run.to_owned())
    }

    fn skip(&mut self, expected: char) -> Option<()> {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn path(text: &str) -> FieldPath {
        text.parse().unwrap()
    }

    #[test]
    fn a_pattern_covers_the_fields_below_it() {
        let root = json!({"list": [{"name": "a", "x": {"k/1": 1}}, {"name": "b", "x": {"k/1": 2}}]});
        let field = path(r#"list[name=b].x["k/1"]"#);
        assert_eq!(field.find(&root), Some(&json!(2)));
        for pattern in ["list", ".list[1]", r#"list[*].x["k/*"]"#, "/list/1/x/k~11", "l*t[name=b].*"] {
            assert!(path(pattern).covers(&field, &root), "{pattern}");
        }
        for pattern in ["list[0]", "list[name=a]", "list.x", r#"list[*].x["k/1"].deeper"#, "lis"] {
            assert!(!path(pattern).covers(&field, &root), "{pattern}");
        }
    }

    #[test]
    fn an_item_that_spells_out_its_key_goes_before_one_that_leaves_it_to_a_default() {
        let ports = json!([{"port": 53}, {"port": 53, "protocol": "UDP"}]);
        assert_eq!(path("[port=53,protocol=UDP]").find(&ports), Some(&ports[1]));
        assert_eq!(path("[port=53,protocol=TCP]").find(&ports), Some(&ports[0]));
        assert_eq!(path("[port=54,protocol=TCP]").find(&ports), None);
    }

    #[test]
    fn what_is_not_a_path_is_refused() {
        for text in ["", "a..b", "a[", "a[x]", "a[x=]", "a b", "a.b/c", r#"a["b]"#] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let word = || r#"[a0*.,=/"\\\[\] é]{0,4}"#;
        let step = prop_oneof![
            word().prop_map(Step::Key),
            any::<usize>().prop_map(Step::Index),
            vec((word(), word()), 0..3).prop_map(Step::Item),
        ];
        vec(step, 1..5)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_path_reads_back_as_it_is_written(steps in steps()) {
            let written = FieldPath(steps);
            prop_assert_eq!(path(&written.to_string()), written);
        }

        #[test]
        fn any_text_is_read_or_refused(text in r#"[a1*.,=/~"\\\[\] é]{0,12}"#) {
            if let Ok(read) = text.parse::<FieldPath>() {
                prop_assert_eq!(path(&read.to_string()), read);
            }
        }
    }
}
