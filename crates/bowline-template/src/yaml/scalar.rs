//! The text of plain, quoted and block scalars. It is borrowed wherever it stands on one line unescaped.
//!
//! `margin` is always the first column that belongs to the scalar: one more than its parent's indentation.

use std::borrow::Cow;

use super::cursor::{Context, Cursor, END, is_separator};
use super::error::Fault;
use super::source::{breaks, is_break};

/// The bytes at which a plain scalar may end.
const MAY_END_PLAIN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte as usize] =
            is_break(byte) || matches!(byte, END | b':' | b'#' | b',' | b'?' | b'[' | b']' | b'{' | b'}');
        byte += 1;
    }
    table
};

/// Joins two lines across the white space between them: one newline is a space, and more lose the first.
fn fold(white_space: &str, text: &mut String) {
    let mut breaks = breaks(white_space).peekable();
    if breaks.next_if_eq(&'\n').is_some() && breaks.peek().is_none() {
        text.push(' ');
    }
    text.extend(breaks);
}

/// What becomes of the line breaks that end a block scalar.
#[derive(Clone, Copy)]
enum Chomping {
    Strip,
    Clip,
    Keep,
}

impl<'a> Cursor<'a> {
    pub fn at_plain(&self, context: Context) -> bool {
        match self.peek() {
            b'-' => !is_separator(self.ahead(1)) && !self.at_document_marker(),
            b'.' => !self.at_document_marker(),
            indicator @ (b'?' | b':') => !self.at_pair_indicator(indicator, context),
            b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' => false,
            b'|' | b'>' | b'\'' | b'"' | b'%' | b'@' | b'`' => false,
            byte => !is_separator(byte),
        }
    }

    /// The part of a plain scalar on this line. The cursor ends after any blanks that follow it.
    pub fn plain_line(&mut self, context: Context) -> &'a str {
        let start = self.offset;
        let mut previous = b' ';
        loop {
            let byte = self.peek();
            let ends = MAY_END_PLAIN[byte as usize]
                && match byte {
                    b':' => is_separator(self.ahead(1)),
                    b'#' => is_separator(previous),
                    _ => is_separator(byte) || context == Context::Flow,
                };
            if ends {
                return self.since(start).trim_ascii_end();
            }
            previous = byte;
            self.offset += 1;
        }
    }

    pub fn plain(&mut self, margin: usize, context: Context) -> Result<Cow<'a, str>, Fault> {
        let mut text = Cow::Borrowed(self.plain_line(context));
        self.at_margin = false;
        while is_break(self.peek()) {
            let gap_start = self.offset;
            self.at_margin = true;
            while self.eat_break() {
                self.skip_spaces();
                if self.peek() == b'\t' && self.column() < margin {
                    return Err(self.bad_token("found a tab character that violates indentation"));
                }
                self.skip_blanks();
            }
            if (context == Context::Block && self.column() < margin) || self.at_document_marker() {
                break;
            }
            let gap = self.since(gap_start);
            let line = self.plain_line(context);
            if !line.is_empty() {
                fold(gap, text.to_mut());
                text.to_mut().push_str(line);
                self.at_margin = false;
            }
        }
        Ok(text)
    }

    pub fn quoted(&mut self) -> Result<Cow<'a, str>, Fault> {
        let (opening, quote) = (self.offset, self.peek());
        let escape = if quote == b'"' { b'\\' } else { quote };
        self.offset += 1;
        self.at_margin = false;
        let mut text = String::new();
        loop {
            let run =
                self.take_while(|byte| byte != quote && byte != escape && byte != END && !is_break(byte));
            match (self.peek(), self.ahead(1)) {
                (END, _) => return Err(self.unfinished("found unexpected end of stream", opening)),
                (b'\'', b'\'') => {
                    text.extend([run, "'"]);
                    self.offset += 2;
                }
                (b'\'' | b'"', _) => {
                    self.offset += 1;
                    return Ok(if text.is_empty() { Cow::Borrowed(run) } else { Cow::Owned(text + run) });
                }
                (b'\\', next) if is_break(next) => {
                    text.push_str(run);
                    self.offset += 1;
                    text.extend(breaks(self.quoted_gap()?).skip(1));
                }
                (b'\\', _) => {
                    text.push_str(run);
                    text.push(self.escape()?);
                }
                _ => {
                    text.push_str(run.trim_ascii_end());
                    fold(self.quoted_gap()?, &mut text);
                }
            }
        }
    }

    fn quoted_gap(&mut self) -> Result<&'a str, Fault> {
        let start = self.offset;
        while self.eat_break() {
            self.skip_blanks();
        }
        if self.at_document_marker() {
            return Err(self.bad_token("found unexpected document indicator"));
        }
        Ok(self.since(start))
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let character = match self.ahead(1) {
            b'x' => return self.hex_escape(2),
            b'u' => return self.hex_escape(4),
            b'U' => return self.hex_escape(8),
            itself @ (b' ' | b'\t' | b'"' | b'\'' | b'\\') => char::from(itself),
            letter => NAMED_ESCAPES
                .iter()
                .find_map(|&(name, character)| (name == letter).then_some(character))
                .ok_or_else(|| self.bad_token("found unknown escape character"))?,
        };
        self.offset += 2;
        Ok(character)
    }

    fn hex_escape(&mut self, digits: usize) -> Result<char, Fault> {
        let code = (2..2 + digits)
            .try_fold(0, |code, at| Some(code << 4 | char::from(self.ahead(at)).to_digit(16)?))
            .ok_or_else(|| self.bad_token("did not find expected hexdecimal number"))?;
        let character = char::from_u32(code)
            .ok_or_else(|| self.bad_token("found invalid Unicode character escape code"))?;
        self.offset += 2 + digits;
        Ok(character)
    }

    /// Reads a `|` or `>` scalar.
    pub fn block_scalar(&mut self, margin: usize) -> Result<String, Fault> {
        let folded = self.peek() == b'>';
        let (chomping, increment) = self.block_header()?;
        let stated = increment.map(|increment| margin.saturating_sub(1) + increment);
        let mut gap_start = self.offset;
        let widest = self.skip_empty_lines(stated.unwrap_or(usize::MAX))?;
        let indent = stated.unwrap_or(widest.max(margin).max(1));

        let mut text = String::new();
        let mut after_prose = false;
        while self.column() == indent && self.peek() != END {
            let is_prose = folded && !matches!(self.peek(), b' ' | b'\t');
            if after_prose && is_prose {
                fold(self.since(gap_start), &mut text);
            } else {
                text.extend(breaks(self.since(gap_start)));
            }
            after_prose = is_prose;
            let line_start = self.offset;
            self.skip_to_line_end();
            text.push_str(self.since(line_start));
            gap_start = self.offset;
            self.eat_break();
            self.skip_empty_lines(indent)?;
        }
        let kept = match chomping {
            Chomping::Strip => 0,
            Chomping::Clip => usize::from(!text.is_empty()),
            Chomping::Keep => usize::MAX,
        };
        text.extend(breaks(self.since(gap_start)).take(kept));
        self.at_margin = true;
        Ok(text)
    }

    fn block_header(&mut self) -> Result<(Chomping, Option<usize>), Fault> {
        let (mut chomping, mut increment) = (None, None);
        loop {
            self.offset += 1;
            match self.peek() {
                b'-' if chomping.is_none() => chomping = Some(Chomping::Strip),
                b'+' if chomping.is_none() => chomping = Some(Chomping::Keep),
                b'0' if increment.is_none() => {
                    return Err(self.bad_token("found an indentation indicator equal to 0"));
                }
                digit @ b'1'..=b'9' if increment.is_none() => increment = Some(usize::from(digit - b'0')),
                _ => break,
            }
        }
        self.finish_line()?;
        Ok((chomping.unwrap_or(Chomping::Clip), increment))
    }

    /// Passes lines that hold at most `indent` spaces, then the next line's indentation. Returns the
    /// widest indentation seen.
    fn skip_empty_lines(&mut self, indent: usize) -> Result<usize, Fault> {
        let mut widest = 0;
        loop {
            while self.peek() == b' ' && self.column() < indent {
                self.offset += 1;
            }
            if self.peek() == b'\t' && self.column() < indent {
                return Err(self.bad_token("found a tab character where an indentation space is expected"));
            }
            widest = widest.max(self.column());
            if !self.eat_break() {
                return Ok(widest);
            }
        }
    }
}

/// The characters that a backslash and one letter stand for between double quotes.
pub(super) const NAMED_ESCAPES: [(u8, char); 13] = [
    (b'n', '\n'),
    (b't', '\t'),
    (b'r', '\r'),
    (b'0', '\0'),
    (b'a', '\x07'),
    (b'b', '\x08'),
    (b'v', '\x0b'),
    (b'f', '\x0c'),
    (b'e', '\x1b'),
    (b'N', '\u{85}'),
    (b'_', '\u{a0}'),
    (b'L', '\u{2028}'),
    (b'P', '\u{2029}'),
];
