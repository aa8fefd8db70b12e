//! A position in a YAML text, and the small tokens: white space, indicators, anchors and tags.

use super::error::{Fault, Problem};
use super::source::{breaks, find_break, is_break};

/// What [`Cursor::peek`] gives past the end. No accepted text holds it.
pub(super) const END: u8 = 0;

/// Whether a node stands inside brackets or braces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    Block,
    Flow,
}

/// White space, a line break or the end: the only bytes this low that [`super::source`] lets through.
#[inline(always)]
pub(super) const fn is_separator(byte: u8) -> bool {
    byte <= b' '
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub offset: usize,
    pub line_start: usize,
    /// Only indentation and `-`, `?` or `:` precede on this line, so a block collection may start here.
    pub at_margin: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, offset: usize) -> Self {
        Self { text, offset, line_start: offset, at_margin: true }
    }

    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.ahead(0)
    }

    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> u8 {
        let (bytes, offset) = (self.text.as_bytes(), self.offset + distance);
        if offset < bytes.len() { bytes[offset] } else { END }
    }

    #[inline(always)]
    pub fn column(&self) -> usize {
        self.offset - self.line_start
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.offset]
    }

    pub fn bad_token(&self, problem: &'static str) -> Fault {
        Problem::Token(problem).at(self.offset)
    }

    /// The fault for a token that began at `start` and should have ended by now.
    pub fn unfinished(&self, problem: &'static str, start: usize) -> Fault {
        Problem::Unfinished(problem, breaks(self.since(start)).count()).at(start)
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.offset += usize::from(found);
        found
    }

    /// `accept` must treat all bytes beyond ASCII alike, and refuse [`END`].
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let start = self.offset;
        while accept(self.peek()) {
            self.offset += 1;
        }
        self.since(start)
    }

    pub fn skip_spaces(&mut self) {
        while self.peek() == b' ' {
            self.offset += 1;
        }
    }

    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(), b' ' | b'\t') {
            self.offset += 1;
        }
    }

    pub fn skip_to_line_end(&mut self) {
        self.offset += find_break(self.rest()).unwrap_or(self.rest().len());
    }

    #[inline(always)]
    pub fn eat_break(&mut self) -> bool {
        let found = is_break(self.peek());
        if found {
            self.offset += 1;
            self.line_start = self.offset;
        }
        found
    }

    /// Ends a line on which only a comment may follow.
    pub fn finish_line(&mut self) -> Result<(), Fault> {
        self.skip_blanks();
        if self.peek() == b'#' {
            self.skip_to_line_end();
        }
        if self.eat_break() || self.peek() == END {
            Ok(())
        } else {
            Err(self.bad_token("did not find expected comment or line break"))
        }
    }

    /// Passes white space and comments. A tab that would count as indentation is left to be refused.
    pub fn skip_to_token(&mut self, context: Context) {
        loop {
            if self.at_margin && context == Context::Block {
                self.skip_spaces();
            } else {
                self.skip_blanks();
            }
            if self.peek() == b'#' {
                self.skip_to_line_end();
            }
            if !self.eat_break() {
                return;
            }
            self.at_margin = true;
        }
    }

    #[inline(always)]
    pub fn at_indicator(&self, indicator: u8) -> bool {
        self.peek() == indicator && is_separator(self.ahead(1))
    }

    /// Inside brackets `?` and `:` need no space after them.
    pub fn at_pair_indicator(&self, indicator: u8, context: Context) -> bool {
        self.peek() == indicator && (context == Context::Flow || is_separator(self.ahead(1)))
    }

    pub fn at_document_marker(&self) -> bool {
        self.column() == 0
            && matches!(self.rest(), [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..])
            && is_separator(self.ahead(3))
    }

    pub fn at_directive(&self) -> bool {
        self.column() == 0 && self.peek() == b'%'
    }

    pub fn at_document_end(&self) -> bool {
        self.peek() == END || self.at_directive() || self.at_document_marker()
    }

    /// Reads `&name` or `*name`.
    pub fn anchor_name(&mut self) -> Result<&'a str, Fault> {
        self.offset += 1;
        self.at_margin = false;
        let name = self.take_while(is_word);
        if name.is_empty() || !(is_separator(self.peek()) || b"?:,]}%@`".contains(&self.peek())) {
            return Err(self.bad_token("did not find expected alphabetic or numeric character"));
        }
        Ok(name)
    }

    /// Reads a tag as its handle and the rest. A verbatim tag, and `!` alone, have no handle.
    pub fn tag(&mut self) -> Result<(&'a str, &'a str), Fault> {
        self.at_margin = false;
        let parts = if self.ahead(1) == b'<' {
            self.offset += 2;
            let uri = self.tag_uri()?;
            if !self.eat(b'>') {
                return Err(self.bad_token("did not find the expected '>'"));
            }
            ("", uri)
        } else {
            match self.tag_handle() {
                "!" if is_separator(self.peek()) => ("", "!"),
                handle => (handle, self.tag_uri()?),
            }
        };
        if is_separator(self.peek()) {
            Ok(parts)
        } else {
            Err(self.bad_token("did not find expected whitespace or line break"))
        }
    }

    /// Reads `!`, `!!` or `!name!`, standing on the first `!`.
    pub fn tag_handle(&mut self) -> &'a str {
        let start = self.offset;
        self.offset += 1;
        self.take_while(is_word);
        if !self.eat(b'!') {
            self.offset = start + 1;
        }
        self.since(start)
    }

    pub fn tag_uri(&mut self) -> Result<&'a str, Fault> {
        let uri = self.take_while(|byte| is_word(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte));
        let is_escape =
            |rest: &str| rest.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
        if uri.is_empty() {
            Err(self.bad_token("did not find expected tag URI"))
        } else if !uri.split('%').skip(1).all(is_escape) {
            Err(self.bad_token("did not find URI escaped octet"))
        } else {
            Ok(uri)
        }
    }
}
