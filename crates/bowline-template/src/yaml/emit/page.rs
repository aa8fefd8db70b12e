//! The text being written: lines, indentation, and scalars in each style.

use super::style::{Style, is_break, is_printable};
use crate::yaml::scalar::NAMED_ESCAPES;

/// A scalar is folded at the first space beyond this column.
pub(super) const WIDTH: usize = 80;

#[derive(Default)]
pub(super) struct Page {
    text: String,
    /// The characters on the last line.
    column: usize,
    /// Whether the line holds more than indentation.
    has_content: bool,
}

impl Page {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn finish(mut self) -> String {
        self.new_line(0);
        self.text
    }

    /// Ends the line, unless a scalar has just done so, and indents the next.
    pub fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.text.push('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
        self.has_content = false;
    }

    /// Writes text that has no break, a space apart from what precedes it.
    pub fn word(&mut self, word: &str) {
        if std::mem::replace(&mut self.has_content, true) {
            self.put(" ");
        }
        self.put(word);
    }

    pub fn colon(&mut self) {
        self.put(":");
    }

    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += if text.is_ascii() { text.len() } else { text.chars().count() };
    }

    /// `indent` is that of the scalar's further lines.
    pub fn scalar(&mut self, text: &str, style: Style, indent: usize, may_fold: bool) {
        let width = if may_fold { WIDTH } else { usize::MAX };
        match style {
            Style::Plain if self.column + text.len() < width => self.word(text),
            Style::Plain => {
                self.word("");
                self.folded(text, indent, width);
            }
            Style::Single => self.single_quoted(text, indent, width),
            Style::Double => self.double_quoted(text, indent, width),
            Style::Literal => self.literal(text, indent),
        }
    }

    /// Writes one line of text. Only a lone space between two words can become a line break.
    fn folded(&mut self, text: &str, indent: usize, width: usize) {
        let mut words = text.split(' ');
        let mut previous = words.next().unwrap_or_default();
        self.put(previous);
        for word in words {
            if self.column > width && !previous.is_empty() && !word.is_empty() {
                self.new_line(indent);
                self.has_content = true;
            } else {
                self.put(" ");
            }
            self.put(word);
            previous = word;
        }
    }

    /// Writes text with its own line breaks, and indents each line that is not empty.
    fn lines(&mut self, text: &str, indent: usize, width: usize) {
        for line in text.split_inclusive(is_break) {
            let content = line.trim_end_matches(is_break);
            if self.column == 0 && !content.is_empty() {
                self.new_line(indent);
            }
            if width == usize::MAX {
                self.put(content)
            } else {
                self.folded(content, indent, width)
            }
            if content.len() < line.len() {
                self.text.push_str(&line[content.len()..]);
                self.column = 0;
            }
        }
    }

    fn single_quoted(&mut self, text: &str, indent: usize, width: usize) {
        self.word("'");
        self.lines(&text.replace('\'', "''"), indent, width);
        self.put("'");
        self.has_content = true;
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.word(if text.starts_with(|first| first == ' ' || is_break(first)) { "|2" } else { "|" });
        self.put(match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        });
        self.new_line(0);
        self.lines(text, indent, usize::MAX);
    }

    fn double_quoted(&mut self, text: &str, indent: usize, width: usize) {
        // Helm escapes every character of a text that starts with a byte order mark.
        let escapes_all = text.starts_with('\u{feff}');
        self.word("\"");
        for (at, character) in text.char_indices() {
            let rest = &text[at + character.len_utf8()..];
            if escapes_all
                || !is_printable(character)
                || is_break(character)
                || matches!(character, '"' | '\\')
            {
                self.escape(character);
            } else if character == ' '
                && self.column > width
                && at > 0
                && !rest.is_empty()
                && !text[..at].ends_with(' ')
            {
                self.new_line(indent);
                // Without the backslash, further spaces would be read as indentation.
                self.put(if rest.starts_with(' ') { "\\" } else { "" });
            } else {
                self.text.push(character);
                self.column += 1;
            }
        }
        self.put("\"");
        self.has_content = true;
    }

    fn escape(&mut self, character: char) {
        let name =
            NAMED_ESCAPES.iter().find(|&&(_, named)| named == character).map(|&(name, _)| char::from(name));
        match (name.or(matches!(character, '"' | '\\').then_some(character)), u32::from(character)) {
            (Some(name), _) => {
                self.text.extend(['\\', name]);
                self.column += 2;
            }
            (None, code @ ..=0xff) => self.put(&format!("\\x{code:02X}")),
            (None, code @ ..=0xffff) => self.put(&format!("\\u{code:04X}")),
            (None, code) => self.put(&format!("\\U{code:08X}")),
        }
    }
}
