//! Cuts a template into text and actions, and an action into tokens.

use bowline_core::{Limit, Limits};
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::error::{Mistake, Parsed};
use super::tree::Span;
use crate::format::runes;

/// About how many bytes of tree a token turns into.
const TOKEN_FOOTPRINT: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, a function's name, `true`, `false` or `nil`.
    Word,
    Dot,
    /// One or more fields, such as `.a.b`.
    Fields,
    Variable,
    Number,
    Character,
    String,
    Declare,
    Assign,
    Comma,
    Pipe,
    Open,
    Close,
    /// The `}}`.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    pub follows_space: bool,
}

pub enum Piece {
    Text(Span),
    /// The start of an action, whose tokens are to be read next.
    Action,
    EndOfFile,
}

pub struct Lexer<'a> {
    source: &'a [u8],
    limits: &'a Limits,
    position: usize,
    action_start: usize,
    /// About how many bytes the tree of all that was read takes.
    pub footprint: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a [u8], limits: &'a Limits) -> Self {
        Self { source, limits, position: 0, action_start: 0, footprint: 0 }
    }

    /// Reads on outside an action, passing over comments and the white space that trim markers remove.
    pub fn piece(&mut self) -> Parsed<Piece> {
        loop {
            let (start, rest) = (self.position, self.rest());
            if rest.is_empty() {
                return Ok(Piece::EndOfFile);
            }
            let length = memchr::memchr_iter(b'{', rest).find(|&at| rest.get(at + 1) == Some(&b'{'));
            let (mut text, after) = rest.split_at(length.unwrap_or(rest.len()));
            self.position += text.len();
            let trims = matches!(after, [_, _, b'-', space, ..] if is_space(*space));
            while trims && let [kept @ .., b' ' | b'\t' | b'\r' | b'\n'] = text {
                text = kept;
            }
            if !text.is_empty() {
                self.count()?;
                return Ok(Piece::Text(Span { start, end: start + text.len() }));
            }
            self.action_start = self.position;
            self.position += if trims { 4 } else { 2 };
            if !self.rest().starts_with(b"/*") {
                return Ok(Piece::Action);
            }
            self.comment()?;
        }
    }

    fn comment(&mut self) -> Parsed<()> {
        self.position += 2;
        let length = memchr::memmem::find(self.rest(), b"*/");
        self.position += length.ok_or_else(|| Mistake::Unclosed("comment").at(self.action_start))? + 2;
        if self.close_action() { Ok(()) } else { Err(Mistake::TextAfterComment.at(self.position)) }
    }

    /// Passes over a `}}`, or a ` -}}` and the white space after it.
    fn close_action(&mut self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => self.position += 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {
                self.position += 4;
                self.skip_while(is_space);
            }
            _ => return false,
        }
        true
    }

    /// Reads on inside an action, whose last token is [`Kind::End`].
    pub fn token(&mut self) -> Parsed<Token> {
        self.count()?;
        let before = self.position;
        self.skip_while(is_space);
        let (start, follows_space) = (self.position, self.position > before);
        let trims = follows_space && self.rest().starts_with(b"-}}");
        self.position -= usize::from(trims);
        if self.close_action() {
            let span = Span { start, end: start + 2 + usize::from(trims) };
            return Ok(Token { kind: Kind::End, span, follows_space });
        }
        let kind = self.token_kind()?;
        Ok(Token { kind, span: Span { start, end: self.position }, follows_space })
    }

    fn token_kind(&mut self) -> Parsed<Kind> {
        let (kind, length) = match self.rest() {
            [] => return Err(Mistake::Unclosed("action").at(self.action_start)),
            [b':', b'=', ..] => (Kind::Declare, 2),
            [b'=', ..] => (Kind::Assign, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'|', ..] => (Kind::Pipe, 1),
            [b'(', ..] => (Kind::Open, 1),
            [b')', ..] => (Kind::Close, 1),
            [b'"' | b'`', ..] => (Kind::String, self.quoted_length()?),
            [b'\'', ..] => (Kind::Character, self.quoted_length()?),
            [b'+' | b'-' | b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => return Ok(self.number()),
            [b'.', ..] => return self.fields(),
            [b'$', ..] => {
                self.position += 1;
                return self.name().map(|()| Kind::Variable);
            }
            rest if name_character(rest).is_some() => return self.name().map(|()| Kind::Word),
            rest => return Err(Mistake::Character(first_character(rest)).at(self.position)),
        };
        self.position += length;
        Ok(kind)
    }

    fn quoted_length(&self) -> Parsed<usize> {
        let rest = self.rest();
        let (quote, mut length) = (rest[0], 1);
        let is_raw = quote == b'`';
        loop {
            match rest[length..] {
                [byte, ..] if byte == quote => return Ok(length + 1),
                [b'\\', escaped, ..] if !is_raw && escaped != b'\n' => length += 2,
                [byte, ..] if is_raw || byte != b'\n' => length += 1,
                _ => return Err(Mistake::Unclosed("quoted text").at(self.position)),
            }
        }
    }

    /// Takes all that might belong to the number, and leaves judging it to the parser.
    fn number(&mut self) -> Kind {
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte));
        Kind::Number
    }

    fn fields(&mut self) -> Parsed<Kind> {
        let start = self.position;
        loop {
            self.position += 1;
            self.name()?;
            if self.position == start + 1 {
                return Ok(Kind::Dot);
            }
            match self.rest() {
                [b'.', next @ ..] if name_character(next).is_some() && !next[0].is_ascii_digit() => {}
                _ => return Ok(Kind::Fields),
            }
        }
    }

    fn name(&mut self) -> Parsed<()> {
        loop {
            self.skip_while(|byte| byte.is_ascii_alphanumeric());
            match self.rest() {
                [] | [b' ' | b'\t' | b'\r' | b'\n' | b'.' | b',' | b'|' | b':' | b'(' | b')', ..] => {
                    return Ok(());
                }
                [b'}', b'}', ..] => return Ok(()),
                rest => match name_character(rest) {
                    Some(character) => self.position += character.len_utf8(),
                    None => return Err(Mistake::CharacterInName(first_character(rest)).at(self.position)),
                },
            }
        }
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.source[self.position..]
    }

    #[inline]
    fn count(&mut self) -> Parsed<()> {
        self.footprint += TOKEN_FOOTPRINT;
        self.limits
            .check(Limit::RenderBytes, self.footprint)
            .map_err(|limit| Mistake::from(limit).at(self.position))
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn first_character(text: &[u8]) -> char {
    runes(&text[..text.len().min(4)]).next().and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// The first character, if a name may contain it.
#[inline]
fn name_character(text: &[u8]) -> Option<char> {
    let first = *text.first()?;
    if first.is_ascii() {
        return (first == b'_' || first.is_ascii_alphanumeric()).then_some(first.into());
    }
    Some(first_character(text)).filter(|&character| {
        matches!(
            get_general_category(character),
            Category::UppercaseLetter
                | Category::LowercaseLetter
                | Category::TitlecaseLetter
                | Category::ModifierLetter
                | Category::OtherLetter
                | Category::DecimalNumber
        )
    })
}
