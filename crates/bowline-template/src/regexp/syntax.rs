//! Go's pattern syntax, read into the tree that the regex engine compiles.
//!
//! The engine's own parser cannot be used: it refuses patterns that Go accepts (`a{`, `[\w-.]`, `\Q..\E`)
//! and gives others another meaning (`\w`, `[a&&b]`, `[[a]]`, `\<`).

use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Dot, Hir, HirKind, Look, Repetition,
};

/// Counted repetitions may copy an expression this often, nested ones multiplied.
const MAX_COPIES: u32 = 1000;
/// Groups and repetitions may nest this deep.
pub const MAX_HEIGHT: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("missing closing )")]
    UnclosedGroup,
    #[error("unexpected )")]
    UnopenedGroup,
    #[error("missing closing ]")]
    UnclosedClass,
    #[error("invalid character class range")]
    ClassRange,
    #[error("invalid escape sequence")]
    Escape,
    #[error("invalid named capture")]
    CaptureName,
    #[error("invalid or unsupported Perl syntax")]
    GroupFlags,
    #[error("missing argument to repetition operator")]
    NothingToRepeat,
    #[error("invalid nested repetition operator")]
    DoubleRepetition,
    #[error("invalid repeat count")]
    RepeatCount,
    #[error("expression nests too deeply")]
    TooDeep,
    #[error("expression too large")]
    TooLarge,
    #[error("invalid UTF-8")]
    Encoding,
}

type Result<T> = std::result::Result<T, PatternError>;

/// Reads a pattern. The names are those of its groups by number, and empty for a group with none.
pub fn parse(pattern: &str) -> Result<(Hir, Vec<String>)> {
    let mut parser = Parser { rest: pattern, flags: Flags::default(), names: vec![String::new()], depth: 0 };
    let piece = parser.alternatives()?;
    if parser.rest.is_empty() { Ok((piece.hir, parser.names)) } else { Err(PatternError::UnopenedGroup) }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    lazy: bool,
}

/// An expression with the measures that are limited.
struct Piece {
    hir: Hir,
    copies: u32,
    height: u32,
}

impl From<Hir> for Piece {
    fn from(hir: Hir) -> Self {
        Self { hir, copies: 1, height: 0 }
    }
}

impl Piece {
    fn join(pieces: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Self {
        let copies = pieces.iter().map(|piece| piece.copies).max().unwrap_or(1);
        let height = pieces.iter().map(|piece| piece.height).max().unwrap_or(0);
        Self { hir: join(pieces.into_iter().map(|piece| piece.hir).collect()), copies, height }
    }

    fn wrap(self, wrap: impl FnOnce(Box<Hir>) -> Hir) -> Result<Self> {
        if self.height >= MAX_HEIGHT {
            return Err(PatternError::TooDeep);
        }
        Ok(Self { hir: wrap(Box::new(self.hir)), copies: self.copies, height: self.height + 1 })
    }

    fn repeat(mut self, min: u32, max: Option<u32>, greedy: bool) -> Result<Self> {
        self.copies = if max == Some(0) { 1 } else { self.copies.saturating_mul(max.unwrap_or(min).max(1)) };
        if self.copies > MAX_COPIES || max.is_some_and(|max| max < min) {
            return Err(PatternError::RepeatCount);
        }
        self.wrap(|sub| Hir::repetition(Repetition { min, max, greedy, sub }))
    }
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    names: Vec<String>,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let first = chars.next()?;
        self.rest = chars.as_str();
        Some(first)
    }

    /// The text up to `end`, which is passed over. Without an `end`, nothing is taken.
    fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn alternatives(&mut self) -> Result<Piece> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            branches.push(self.sequence()?);
        }
        Ok(Piece::join(branches, Hir::alternation))
    }

    fn sequence(&mut self) -> Result<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if let Some((min, max)) = self.quantifier() {
                let greedy = self.eat("?") == self.flags.lazy;
                let operand = pieces.pop().ok_or(PatternError::NothingToRepeat)?;
                pieces.push(operand.repeat(min, max, greedy)?);
                if self.quantifier().is_some() {
                    return Err(PatternError::DoubleRepetition);
                }
            } else if self.eat("(") {
                pieces.extend(self.group()?);
            } else if self.eat(r"\Q") {
                let quoted = self.take_until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                pieces.extend(
                    quoted.chars().map(|c| self.class(ranges(&[(c, c)]), false)).map(hir_of).map(Piece::from),
                );
            } else {
                pieces.push(self.atom()?.into());
            }
        }
        Ok(Piece::join(pieces, Hir::concat))
    }

    /// The bounds of a repetition. A brace that opens no well-formed count is an ordinary character.
    fn quantifier(&mut self) -> Option<(u32, Option<u32>)> {
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Some(bounds);
            }
        }
        let (min, rest) = count(self.rest.strip_prefix('{')?)?;
        let (max, rest) = match rest.strip_prefix(',') {
            Some(rest) => count(rest).map_or((None, rest), |(max, rest)| (Some(max), rest)),
            None => (Some(min), rest),
        };
        self.rest = rest.strip_prefix('}')?;
        Some((min, max))
    }

    /// What follows a `(`. A bare change of flags yields no expression.
    fn group(&mut self) -> Result<Option<Piece>> {
        let outer_flags = self.flags;
        let mut index = None;
        if self.eat("?P<") || self.eat("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let name = self.take_until(">").filter(is_name).ok_or(PatternError::CaptureName)?;
            index = Some(self.number_group(name)?);
        } else if !self.eat("?") {
            index = Some(self.number_group("")?);
        } else if self.change_flags()? == ')' {
            return Ok(None);
        }
        self.depth += 1;
        if self.depth > MAX_HEIGHT {
            return Err(PatternError::TooDeep);
        }
        let body = self.alternatives()?;
        self.depth -= 1;
        self.flags = outer_flags;
        if !self.eat(")") {
            return Err(PatternError::UnclosedGroup);
        }
        match index {
            Some(index) => body.wrap(|sub| Hir::capture(Capture { index, name: None, sub })).map(Some),
            None => Ok(Some(body)),
        }
    }

    fn number_group(&mut self, name: &str) -> Result<u32> {
        self.names.push(name.to_owned());
        u32::try_from(self.names.len() - 1).map_err(|_| PatternError::TooLarge)
    }

    /// Applies flags such as `i-s`, and returns the `:` or `)` that ends them.
    fn change_flags(&mut self) -> Result<char> {
        let mut enable = true;
        loop {
            match self.take_char() {
                Some('i') => self.flags.ignore_case = enable,
                Some('m') => self.flags.multi_line = enable,
                Some('s') => self.flags.dot_matches_newline = enable,
                Some('U') => self.flags.lazy = enable,
                Some('-') if enable && !self.rest.starts_with([':', ')']) => enable = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err(PatternError::GroupFlags),
            }
        }
    }

    fn atom(&mut self) -> Result<Hir> {
        let (start, end) =
            if self.flags.multi_line { (Look::StartLF, Look::EndLF) } else { (Look::Start, Look::End) };
        let assertions = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|(spelling, _)| self.eat(spelling)) {
            Ok(Hir::look(look))
        } else if self.eat(".") {
            Ok(Hir::dot(if self.flags.dot_matches_newline { Dot::AnyChar } else { Dot::AnyCharExceptLF }))
        } else if self.eat("[") {
            self.bracket_class().map(hir_of)
        } else if let Some(class) = self.escaped_class()? {
            Ok(hir_of(class))
        } else {
            let code = self.code_point()?;
            Ok(hir_of(self.class(code_points(code, code), false)))
        }
    }

    /// Finishes a set of characters: case is folded first, so that a negation excludes both cases.
    fn class(&self, mut class: ClassUnicode, negated: bool) -> ClassUnicode {
        if self.flags.ignore_case {
            class.case_fold_simple();
        }
        if negated {
            class.negate();
        }
        class
    }

    fn bracket_class(&mut self) -> Result<ClassUnicode> {
        let negated = self.eat("^");
        // The first member comes unconditionally, which makes a leading `]` an ordinary character.
        let mut class = self.class_member()?;
        while !self.eat("]") {
            class.union(&self.class_member()?);
        }
        if negated {
            class.negate();
        }
        Ok(class)
    }

    fn class_member(&mut self) -> Result<ClassUnicode> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            self.rest = rest;
            let (name, negated) = without_caret(name);
            return Ok(self.class(posix_class(name).ok_or(PatternError::ClassRange)?, negated));
        }
        if let Some(class) = self.escaped_class()? {
            return Ok(class);
        }
        let low = self.code_point()?;
        let high = if !self.rest.starts_with("-]") && self.eat("-") { self.code_point()? } else { low };
        if high < low { Err(PatternError::ClassRange) } else { Ok(self.class(code_points(low, high), false)) }
    }

    /// `\d`, `\s`, `\w`, `\p` or their upper-case negations, if one comes next.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let [b'\\', letter @ (b'd' | b's' | b'w' | b'p' | b'D' | b'S' | b'W' | b'P'), ..] =
            *self.rest.as_bytes()
        else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let class = match letter.to_ascii_lowercase() {
            b'd' => posix_class("digit"),
            b'w' => posix_class("word"),
            b's' => Some(ranges(&[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')])),
            _ if self.eat("{") => self.take_until("}").map(without_caret).and_then(|(name, caret)| {
                negated ^= caret;
                unicode_class(name)
            }),
            _ => self.take_char().and_then(|name| unicode_class(&name.to_string())),
        };
        Ok(Some(self.class(class.ok_or(PatternError::ClassRange)?, negated)))
    }

    /// One character, plain or escaped. An escape can name a surrogate, which no `char` holds.
    fn code_point(&mut self) -> Result<u32> {
        if self.eat("\\") {
            self.escape().ok_or(PatternError::Escape)
        } else {
            self.take_char().map(u32::from).ok_or(PatternError::UnclosedClass)
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal_length = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // A lone digit other than zero would be a back-reference.
        if octal_length > 1 || self.rest.starts_with('0') {
            return number(self.take_bytes(octal_length)?, 8);
        }
        match self.take_char()? {
            'x' if self.eat("{") => {
                number(self.take_until("}")?, 16).filter(|&code| code <= char::MAX.into())
            }
            'x' => number(self.take_bytes(2)?, 16),
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
        }
    }

    fn take_bytes(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }
}

fn number(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// The repeat count at the start of `text`, and what follows it.
fn count(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let is_count = digits == "0" || !digits.is_empty() && !digits.starts_with('0');
    is_count.then(|| (digits.parse().unwrap_or(u32::MAX), rest))
}

fn without_caret(name: &str) -> (&str, bool) {
    name.strip_prefix('^').map_or((name, false), |name| (name, true))
}

fn hir_of(class: ClassUnicode) -> Hir {
    Hir::class(Class::Unicode(class))
}

fn ranges(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|&(low, high)| ClassUnicodeRange::new(low, high)))
}

/// The characters between two code points, leaving out surrogates.
fn code_points(low: u32, high: u32) -> ClassUnicode {
    let low = char::from_u32(low).unwrap_or('\u{e000}');
    let high = char::from_u32(high).unwrap_or('\u{d7ff}');
    ClassUnicode::new((low <= high).then(|| ClassUnicodeRange::new(low, high)))
}

fn posix_class(name: &str) -> Option<ClassUnicode> {
    Some(ranges(match name {
        "alnum" => &[('0', '9'), ('A', 'Z'), ('a', 'z')],
        "alpha" => &[('A', 'Z'), ('a', 'z')],
        "ascii" => &[('\0', '\x7f')],
        "blank" => &[('\t', '\t'), (' ', ' ')],
        "cntrl" => &[('\0', '\x1f'), ('\x7f', '\x7f')],
        "digit" => &[('0', '9')],
        "graph" => &[('!', '~')],
        "lower" => &[('a', 'z')],
        "print" => &[(' ', '~')],
        "punct" => &[('!', '/'), (':', '@'), ('[', '`'), ('{', '~')],
        "space" => &[('\t', '\r'), (' ', ' ')],
        "upper" => &[('A', 'Z')],
        "word" => &[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')],
        "xdigit" => &[('0', '9'), ('A', 'F'), ('a', 'f')],
        _ => return None,
    }))
}

/// A general category or a script, from the engine's tables.
fn unicode_class(name: &str) -> Option<ClassUnicode> {
    if !name.chars().all(|c| c.is_ascii_alphabetic() || "_- ".contains(c)) {
        return None;
    }
    let hir = ["gc", "sc"]
        .iter()
        .find_map(|property| regex_syntax::parse(&format!(r"\p{{{property}={name}}}")).ok())?;
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        // A category of one character comes as a literal.
        HirKind::Literal(literal) => {
            str::from_utf8(&literal.0).ok()?.chars().next().map(|c| ranges(&[(c, c)]))
        }
        _ => None,
    }
}
