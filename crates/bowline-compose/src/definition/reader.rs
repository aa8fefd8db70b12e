//! Takes values of the expected shape from a document, and reports all others.

use super::error::Error;
use crate::json::describe;
use crate::place::Entry;
use crate::problems::{Problems, suggest};
use crate::template::Expression;

/// A sort of name and its syntax.
pub(super) struct Naming {
    pub noun: &'static str,
    pub rule: &'static str,
    pub accepts: fn(&str) -> bool,
}

#[derive(Default)]
pub(super) struct Reader {
    pub problems: Problems,
}

impl Reader {
    pub fn error(&mut self, entry: &Entry<'_>, error: Error) {
        self.problems.error(&entry.place, error);
    }

    pub fn required<'e, 'a>(&mut self, entry: &'e Entry<'a>) -> Option<&'e Entry<'a>> {
        if !entry.is_set() {
            self.problems.error(&entry.place.key(), Error::Missing(entry.place.name()));
        }
        entry.is_set().then_some(entry)
    }

    /// Whether the entry has the shape. One that is not set has none, and is not reported.
    pub fn expect(&mut self, entry: &Entry<'_>, expected: &'static str) -> bool {
        let found = describe(entry.value);
        if entry.is_set() && found != expected {
            self.error(entry, Error::Shape { name: entry.place.name(), expected, found });
        }
        found == expected
    }

    pub fn required_map(&mut self, entry: &Entry<'_>) -> Option<()> {
        self.required(entry)?;
        self.expect(entry, "a map").then_some(())
    }

    /// Whether it is a map. Reports its keys that are not `known`.
    pub fn record(&mut self, entry: &Entry<'_>, known: &[&str]) -> bool {
        for (key, field) in entry.fields().filter(|(key, _)| !known.contains(key)) {
            let hint = suggest(key, known.iter().copied());
            self.problems.error(&field.place.key(), Error::UnknownKey { key: key.to_owned(), hint });
        }
        self.expect(entry, "a map")
    }

    pub fn required_record(&mut self, entry: &Entry<'_>, known: &[&str]) -> Option<()> {
        self.required(entry)?;
        self.record(entry, known).then_some(())
    }

    pub fn list<'a>(&mut self, entry: &Entry<'a>) -> Vec<Entry<'a>> {
        self.expect(entry, "a list");
        entry.items().collect()
    }

    pub fn short_list<'a>(&mut self, entry: &Entry<'a>, max: usize) -> Vec<Entry<'a>> {
        let items = self.list(entry);
        if items.len() > max {
            self.error(entry, Error::TooMany { name: entry.place.name(), max });
        }
        items
    }

    pub fn text<'a>(&mut self, entry: &Entry<'a>) -> Option<&'a str> {
        self.expect(entry, "a string");
        entry.value.as_str()
    }

    pub fn required_text<'a>(&mut self, entry: &Entry<'a>) -> Option<&'a str> {
        self.required(entry).and_then(|entry| self.text(entry))
    }

    pub fn text_map(&mut self, entry: &Entry<'_>) {
        self.expect(entry, "a map");
        for (_, field) in entry.fields() {
            self.text(&field);
        }
    }

    pub fn name<'a>(&mut self, entry: &Entry<'a>, naming: &Naming) -> Option<&'a str> {
        let text = self.required_text(entry)?;
        if !(naming.accepts)(text) {
            self.error(entry, naming.refuse(text));
        }
        Some(text)
    }

    pub fn choice<'a>(&mut self, entry: &Entry<'a>, choices: &[&str]) -> Option<&'a str> {
        let text = self.required_text(entry)?;
        if !choices.contains(&text) {
            let hint = suggest(text, choices.iter().copied());
            self.error(entry, Error::Choice { name: entry.place.name(), text: text.to_owned(), hint });
        }
        Some(text)
    }

    pub fn standalone(&mut self, entry: &Entry<'_>) -> Option<Expression> {
        let text = self.required_text(entry)?;
        if !(text.starts_with("${") && text.ends_with('}')) {
            self.error(entry, Error::NotStandalone(entry.place.name()));
            return None;
        }
        let parsed = Expression::try_parse(text, &entry.place, &mut self.problems)?;
        let expression = parsed.filter(|expression| expression.program.is_standalone());
        if expression.is_none() {
            self.error(entry, Error::NotStandalone(entry.place.name()));
        }
        expression
    }

    pub fn standalones(&mut self, entry: &Entry<'_>) -> Vec<Expression> {
        self.list(entry).iter().filter_map(|item| self.standalone(item)).collect()
    }

    pub fn refuse_omit(&mut self, expression: &Expression, setting: &'static str) {
        expression.calls_of("omit").for_each(|place| self.problems.error(&place, Error::Omit(setting)));
    }

    pub fn refuse_runtime(&mut self, expression: &Expression) {
        for call in
            expression.program.calls().into_iter().filter(|call| call.function.starts_with("runtime."))
        {
            self.problems
                .error(&expression.place.byte(call.offset), Error::Runtime { function: call.function });
        }
    }
}

impl Naming {
    pub fn refuse(&self, text: &str) -> Error {
        Error::Invalid { text: text.to_owned(), noun: self.noun, rule: self.rule }
    }
}
