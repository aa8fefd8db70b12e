//! Changing the case of letters and the style of identifiers.

use super::Function;
use super::Param::String as Text;
use super::runes::{Category, category, to_lower, to_title, to_upper};
use crate::value::{Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("upper", &[Text], |_, args| {
        Ok(map_chars(args.str(0), <[u8]>::to_ascii_uppercase, to_upper))
    }),
    Function::new("lower", &[Text], |_, args| {
        Ok(map_chars(args.str(0), <[u8]>::to_ascii_lowercase, to_lower))
    }),
    Function::new("title", &[Text], |_, args| {
        Ok(map_initials(&args.str(0).to_text(), ends_word, to_title).into())
    }),
    Function::new("untitle", &[Text], |_, args| Ok(untitle(&args.str(0).to_text()).into())),
    Function::new("swapcase", &[Text], |_, args| Ok(swap_case(&args.str(0).to_text()).into())),
    Function::new("camelcase", &[Text], |_, args| Ok(pascal_case(&args.str(0).to_text()).into())),
    Function::new("snakecase", &[Text], |_, args| Ok(delimited_case(&args.str(0).to_text(), '_').into())),
    Function::new("kebabcase", &[Text], |_, args| Ok(delimited_case(&args.str(0).to_text(), '-').into())),
];

fn map_chars(text: &Str, map_ascii: fn(&[u8]) -> Vec<u8>, map: fn(char) -> char) -> Value {
    if text.is_ascii() {
        map_ascii(text).into()
    } else {
        text.to_text().chars().map(map).collect::<String>().into()
    }
}

fn map_initials(text: &str, ends_word: fn(char) -> bool, map: fn(char) -> char) -> String {
    let previous = [' '].into_iter().chain(text.chars());
    text.chars().zip(previous).map(|(c, previous)| if ends_word(previous) { map(c) } else { c }).collect()
}

fn ends_word(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() }
}

fn untitle(text: &str) -> String {
    map_initials(text, char::is_whitespace, to_lower)
}

fn swap_case(text: &str) -> String {
    let previous = [' '].into_iter().chain(text.chars());
    let swap = |(c, previous): (char, char)| match category(c) {
        Category::Upper | Category::Title => to_lower(c),
        Category::Lower if previous.is_whitespace() => to_title(c),
        Category::Lower => to_upper(c),
        _ => c,
    };
    text.chars().zip(previous).map(swap).collect()
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

fn is_upper(c: char) -> bool {
    category(c) == Category::Upper
}

/// Splits off the characters at the start of `text` that `belongs` accepts.
fn take_run(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// Capitalises each word and drops one connector before it. Leading and trailing connectors stay.
fn pascal_case(text: &str) -> String {
    let (leading, mut rest) = take_run(text, is_connector);
    let mut result = leading.to_owned();
    if rest.is_empty() {
        // Sprig repeats the last character of a string that has no word.
        result.extend(leading.chars().next_back());
    }
    while let Some(initial) = rest.chars().next() {
        let (word, after) = take_run(&rest[initial.len_utf8()..], |c| !is_connector(c));
        let (capitals, tail) = take_run(word, |c| is_upper(initial) && is_upper(c));
        result.push(to_upper(initial));
        result.extend(capitals.chars().map(to_lower));
        result.push_str(tail);
        let (connectors, after) = take_run(after, is_connector);
        result.push_str(connectors);
        if !after.is_empty() {
            result.pop();
        }
        rest = after;
    }
    result
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Connector,
    Punctuation,
    Capital,
    Small,
    Number,
    Symbol,
}

fn kind(c: char) -> Kind {
    let is_ideograph =
        matches!(c, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
    match category(c) {
        _ if is_connector(c) => Kind::Connector,
        Category::Punctuation => Kind::Punctuation,
        Category::Upper => Kind::Capital,
        Category::Lower | Category::Title | Category::Caseless if !is_ideograph => Kind::Small,
        Category::Number => Kind::Number,
        _ => Kind::Symbol,
    }
}

/// The first word of `text`, with the kind of its first character.
fn first_word(text: &str) -> Option<(Kind, &str)> {
    let first = text.chars().next()?;
    let (run, rest) = match kind(first) {
        // `-` and `_` are punctuation too, when other punctuation leads.
        Kind::Punctuation => take_run(text, |c| category(c) == Category::Punctuation),
        own => take_run(text, |c| kind(c) == own),
    };
    let small = || take_run(rest, |c| kind(c) == Kind::Small).0;
    let length = match run.char_indices().next_back() {
        // The last capital before small letters belongs to them: `HTTPServer` is `HTTP` and `Server`.
        Some((0, _)) if is_upper(first) => run.len() + small().len(),
        Some((last, _)) if is_upper(first) && !small().is_empty() => last,
        _ => run.len(),
    };
    Some((kind(first), &text[..length]))
}

/// Lower-case words with `delimiter` between them.
fn delimited_case(text: &str, delimiter: char) -> String {
    let mut result = String::with_capacity(text.len());
    let (mut rest, mut previous, mut in_number) = (text, Kind::Connector, false);
    while let Some((kind, word)) = first_word(rest) {
        rest = &rest[word.len()..];
        // A number with small letters after it is one word, as in `http_2xx`; any other sticks to the word before.
        let continues = in_number && matches!(kind, Kind::Small | Kind::Number);
        let is_suffix = kind == Kind::Number && rest.chars().next().map(self::kind) != Some(Kind::Small);
        let separates = |kind| matches!(kind, Kind::Connector | Kind::Punctuation);
        if !(continues || is_suffix || separates(previous) || separates(kind)) {
            result.push(delimiter);
        }
        result.extend(word.chars().map(|c| match kind {
            Kind::Connector => delimiter,
            Kind::Capital if is_upper(c) => to_lower(c),
            _ => c,
        }));
        (previous, in_number) = (kind, continues || kind == Kind::Number);
    }
    result
}
