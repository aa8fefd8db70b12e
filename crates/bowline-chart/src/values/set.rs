//! The `--set` family: assignments such as `a.b[0]=x,c={1,2}`.

use bowline_core::{Diagnose, Diagnostic, ErrorCode};
use serde_json::Value as Json;

use super::{Values, merge};

const MAX_INDEX: usize = 65_536;
const MAX_NAME_DEPTH: usize = 30;
const MAX_PATH_LENGTH: usize = 128;

/// Errors name the key and never the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum SetError {
    #[error("key `{0}` has no value")]
    NoValue(String),
    #[error("key `{0}` has an empty name in it")]
    EmptyName(String),
    #[error("key `{0}` needs a list index from 0 to {MAX_INDEX}, followed by `]` and then `.`, `[` or `=`")]
    BadIndex(String),
    #[error("key `{0}` is nested more than {MAX_NAME_DEPTH} names deep")]
    TooDeep(String),
    #[error("the list given for `{0}` does not end with `}}`")]
    OpenList(String),
    #[error("cannot set `{key}`: it leads through an earlier value that is not a {expected}")]
    Mismatch { key: String, expected: &'static str },
    #[error("the value of `{0}` is not JSON")]
    NotJson(String, #[source] serde_json::Error),
    #[error("the values are not a JSON object")]
    NotJsonObject(#[source] serde_json::Error),
    #[error("cannot read the file for `{0}`")]
    File(String, #[source] Diagnostic),
    #[error("the file for `{0}` is not UTF-8 text")]
    NotText(String),
}

impl Diagnose for SetError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::File(..) => ErrorCode::FileUnreadable,
            _ => ErrorCode::InvalidValues,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NoValue(_) => Some("write `key=value`; a comma inside a value is written `\\,`".to_owned()),
            Self::EmptyName(_) => Some("a dot inside a name is written `\\.`".to_owned()),
            Self::NotText(_) => Some("encode a binary file with base64 first".to_owned()),
            _ => None,
        }
    }
}

/// `--set`: `true`, `false`, `null` and plain integers are typed, and all else is a string.
pub fn set(values: &mut Values, assignments: &str) -> Result<(), SetError> {
    assign_texts(values, assignments, |_, text| Ok(typed(text)))
}

/// `--set-string`.
pub fn set_string(values: &mut Values, assignments: &str) -> Result<(), SetError> {
    assign_texts(values, assignments, |_, text| Ok(Json::String(text)))
}

/// `--set-file`: each value is a path, whose content `read` gives.
pub fn set_file(
    values: &mut Values,
    assignments: &str,
    mut read: impl FnMut(&str) -> Result<Vec<u8>, Diagnostic>,
) -> Result<(), SetError> {
    assign_texts(values, assignments, |key, path| {
        let bytes = read(&path).map_err(|error| SetError::File(key.to_owned(), error))?;
        String::from_utf8(bytes).map(Json::String).map_err(|_| SetError::NotText(key.to_owned()))
    })
}

/// `--set-literal`: one assignment, in which commas and backslashes mean nothing.
pub fn set_literal(values: &mut Values, assignment: &str) -> Result<(), SetError> {
    if assignment.is_empty() {
        return Ok(());
    }
    let mut input = Input { rest: assignment, literal: true };
    input.key()?.assign(values, Json::from(input.rest))
}

/// `--set-json`: assignments of JSON values, or one JSON object to merge.
pub fn set_json(values: &mut Values, assignments: &str) -> Result<(), SetError> {
    if assignments.trim_start().starts_with('{') {
        let mut object: Values = serde_json::from_str(assignments.trim()).map_err(SetError::NotJsonObject)?;
        object.values_mut().for_each(numbers_to_floats);
        merge(values, object);
        return Ok(());
    }
    let mut input = Input { rest: assignments, literal: false };
    while !input.rest.is_empty() {
        let key = input.key()?;
        let value = input.json().map_err(|error| SetError::NotJson(key.text.to_owned(), error))?;
        key.assign(values, value)?;
    }
    Ok(())
}

fn assign_texts(
    values: &mut Values,
    assignments: &str,
    mut convert: impl FnMut(&str, String) -> Result<Json, SetError>,
) -> Result<(), SetError> {
    let mut input = Input { rest: assignments, literal: false };
    while !input.rest.is_empty() {
        let key = input.key()?;
        if input.rest.is_empty() {
            return key.assign_final_blank(values);
        }
        let value = if input.skip('{') {
            let items = input.list().ok_or_else(|| SetError::OpenList(key.text.to_owned()))?;
            items.into_iter().map(|item| convert(key.text, item)).collect()
        } else {
            convert(key.text, input.until(&[',']).0)
        };
        key.assign(values, value?)?;
    }
    Ok(())
}

fn typed(text: String) -> Json {
    let words = [("true", Json::Bool(true)), ("false", Json::Bool(false)), ("null", Json::Null)];
    if let Some((_, value)) = words.into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)) {
        return value;
    }
    match text.parse::<i64>() {
        Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

fn numbers_to_floats(value: &mut Json) {
    match value {
        Json::Number(number) => *value = number.as_f64().into(),
        Json::Array(items) => items.iter_mut().for_each(numbers_to_floats),
        Json::Object(map) => map.values_mut().for_each(numbers_to_floats),
        _ => {}
    }
}

struct Input<'a> {
    rest: &'a str,
    literal: bool,
}

impl<'a> Input<'a> {
    fn skip(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    /// Reads up to and including one of `stops`, or to the end.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let mut characters = self.rest.chars();
        let mut text = String::new();
        let stop = loop {
            match characters.next() {
                Some('\\') if !self.literal => text.extend(characters.next()),
                Some(character) if !stops.contains(&character) => text.push(character),
                stop => break stop,
            }
        };
        self.rest = characters.as_str();
        (text, stop)
    }

    /// Reads a key and its `=`.
    fn key(&mut self) -> Result<Key<'a>, SetError> {
        let start = self.rest;
        let read_so_far = |input: &Self| start[..start.len() - input.rest.len()].trim_end_matches(['=', ',']);
        let name_ends: &[char] = if self.literal { &['=', '[', '.'] } else { &['=', '[', '.', ','] };
        let (mut path, mut depth) = (Vec::new(), 0);
        loop {
            let (name, mut stop) = self.until(name_ends);
            if matches!(stop, None | Some(',')) {
                return Err(SetError::NoValue(read_so_far(self).to_owned()));
            }
            if name.is_empty() {
                return Err(SetError::EmptyName(read_so_far(self).to_owned()));
            }
            path.push(Step::Name(name));
            depth += usize::from(stop == Some('.'));
            while stop == Some('[') {
                let (index, next) =
                    self.index().ok_or_else(|| SetError::BadIndex(read_so_far(self).into()))?;
                path.push(Step::Index(index));
                stop = Some(next);
            }
            if depth > MAX_NAME_DEPTH || path.len() > MAX_PATH_LENGTH {
                return Err(SetError::TooDeep(read_so_far(self).to_owned()));
            }
            if stop == Some('=') {
                return Ok(Key { text: read_so_far(self), path });
            }
        }
    }

    /// Reads what follows a `[`: the index, and the character after its `]`.
    fn index(&mut self) -> Option<(usize, char)> {
        let index = self.until(&[']', '=']);
        let number = index.0.parse().ok().filter(|&number| index.1 == Some(']') && number <= MAX_INDEX)?;
        Some((number, ['.', '[', '='].into_iter().find(|&next| self.skip(next))?))
    }

    /// Reads what follows a `{`.
    fn list(&mut self) -> Option<Vec<String>> {
        let mut items = Vec::new();
        loop {
            let (item, stop) = self.until(&[',', '}']);
            items.push(item);
            if stop? == '}' {
                self.skip(',');
                return Some(items);
            }
        }
    }

    /// Reads a JSON value, or nothing as null, and the comma after it.
    fn json(&mut self) -> serde_json::Result<Json> {
        self.rest = self.rest.trim_start();
        if self.skip(',') {
            return Ok(Json::Null);
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter();
        let mut value = stream.next().transpose()?.unwrap_or(Json::Null);
        numbers_to_floats(&mut value);
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        Ok(value)
    }
}

enum Step {
    Name(String),
    Index(usize),
}

struct Key<'a> {
    text: &'a str,
    path: Vec<Step>,
}

impl Key<'_> {
    fn assign(&self, values: &mut Values, value: Json) -> Result<(), SetError> {
        self.within(values, |root| self.slot(root, &self.path).map(|slot| *slot = value))
    }

    /// An empty value that ends the text. Helm stops short there, and adds no list item to hold it.
    fn assign_final_blank(&self, values: &mut Values) -> Result<(), SetError> {
        self.within(values, |root| {
            let mut assigned = root.clone();
            *self.slot(&mut assigned, &self.path)? = Json::from("");
            let Some(at) = self.first_missing_item(root) else {
                *root = assigned;
                return Ok(());
            };
            let named = self.path[..at].iter().rposition(|step| matches!(step, Step::Name(_)));
            let list = self.slot(root, &self.path[..=named.unwrap_or_default()])?;
            if list.is_null() {
                *list = Json::Array(Vec::new());
            }
            Ok(())
        })
    }

    /// The first step that leads to a map in a list which is too short to have it.
    fn first_missing_item(&self, root: &Json) -> Option<usize> {
        let leads_to_map = |&at: &usize| matches!(self.path[at..], [Step::Index(_), Step::Name(_), ..]);
        (0..self.path.len()).filter(leads_to_map).find(|&at| find(root, &self.path[..=at]).is_none())
    }

    fn within(
        &self,
        values: &mut Values,
        change: impl FnOnce(&mut Json) -> Result<(), SetError>,
    ) -> Result<(), SetError> {
        let mut root = Json::Object(std::mem::take(values));
        let result = change(&mut root);
        if let Json::Object(changed) = root {
            *values = changed;
        }
        result
    }

    /// The place at `path`, with the maps and lists on the way made as needed.
    fn slot<'v>(&self, root: &'v mut Json, path: &[Step]) -> Result<&'v mut Json, SetError> {
        let (mut slot, mut is_new, mut in_list) = (root, false, false);
        for step in path {
            slot = match step {
                Step::Name(name) => {
                    if is_new || (in_list && !slot.is_object()) {
                        *slot = Json::Object(Values::new());
                    }
                    let map = slot.as_object_mut().ok_or_else(|| self.mismatch("map"))?;
                    (is_new, in_list) = (!map.contains_key(name), false);
                    map.entry(name).or_insert(Json::Null)
                }
                &Step::Index(index) => {
                    if is_new {
                        *slot = Json::Array(Vec::new());
                    }
                    let items = slot.as_array_mut().ok_or_else(|| self.mismatch("list"))?;
                    items.resize(items.len().max(index + 1), Json::Null);
                    (is_new, in_list) = (items[index].is_null(), true);
                    &mut items[index]
                }
            };
        }
        Ok(slot)
    }

    fn mismatch(&self, expected: &'static str) -> SetError {
        SetError::Mismatch { key: self.text.to_owned(), expected }
    }
}

fn find<'v>(root: &'v Json, path: &[Step]) -> Option<&'v Json> {
    path.iter().try_fold(root, |value, step| match step {
        Step::Name(name) => value.get(name),
        Step::Index(index) => value.get(index),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    type Setter = fn(&mut Values, &str) -> Result<(), SetError>;

    fn parsed(setter: Setter, text: &str) -> Result<Json, SetError> {
        let mut values = Values::new();
        setter(&mut values, text).map(|()| Json::Object(values))
    }

    fn escaped(text: &str) -> String {
        text.chars().flat_map(|character| ['\\', character]).collect()
    }

    #[test]
    fn integers_and_floats_stay_apart() {
        assert_eq!(parsed(set, "a=1,b=1.5,c=007").unwrap(), json!({"a": 1, "b": "1.5", "c": "007"}));
        assert_eq!(parsed(set_json, "a=[1]").unwrap(), json!({"a": [1.0]}));
    }

    #[test]
    fn files_are_read_through_the_caller() {
        let mut values = Values::new();
        set_file(&mut values, "a=x,b={y,z}", |path| Ok(path.repeat(2).into_bytes())).unwrap();
        assert_eq!(Json::Object(values), json!({"a": "xx", "b": ["yy", "zz"]}));
        let binary = set_file(&mut Values::new(), "a=x", |_| Ok(vec![0xff]));
        assert!(matches!(binary, Err(SetError::NotText(_))));
    }

    #[test]
    fn a_malformed_assignment_is_refused_without_its_value() {
        let deep = format!("{}a=hunter2", "a.".repeat(31));
        for text in
            ["a=1,b", "a[0", "a[0]", "a[0=hunter2", "a[-1]=1", "a[65537]=1", "=hunter2", "a={hunter2", &deep]
        {
            assert!(!parsed(set, text).unwrap_err().to_string().contains("hunter2"), "{text}");
        }
        assert_eq!(
            parsed(set, "a=1,a.b=2").unwrap_err().to_string(),
            "cannot set `a.b`: it leads through an earlier value that is not a map"
        );
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn escaped_names_and_values_come_through(outer in ".{1,6}", inner in ".{1,6}", value in ".{0,12}") {
            let text = format!("{}[1].{}={},", escaped(&outer), escaped(&inner), escaped(&value));
            prop_assert_eq!(parsed(set_string, &text).unwrap(), json!({outer: [null, {inner: value}]}));
        }

        #[test]
        fn a_literal_is_taken_as_it_is(value in ".{0,20}") {
            prop_assert_eq!(parsed(set_literal, &format!("a.b={value}")).unwrap(), json!({"a": {"b": value}}));
        }

        #[test]
        fn repeating_an_accepted_assignment_changes_nothing(text in r#"[ab01.=\[\]{}\\"é]{0,14}"#) {
            for setter in [set, set_string, set_literal, set_json] {
                let mut values = Values::new();
                if text.matches('=').count() == 1 && setter(&mut values, &text).is_ok() {
                    let once = values.clone();
                    setter(&mut values, &text).unwrap();
                    prop_assert_eq!(values, once);
                }
            }
        }
    }
}
