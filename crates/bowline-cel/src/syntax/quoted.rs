//! String and bytes literals.

use super::{Literal, Parse, SyntaxError};
use crate::Located;

/// The literal at the start of `text` and its length, or `None` if none starts there.
pub fn read(text: &str) -> Option<Parse<(Literal, usize)>> {
    let after_bytes = text.strip_prefix(['b', 'B']);
    let after_raw = after_bytes.unwrap_or(text).strip_prefix(['r', 'R']);
    let rest = after_raw.or(after_bytes).unwrap_or(text);
    let quote = [r#"""""#, "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote))?;
    let style = Style { quote, is_bytes: after_bytes.is_some(), is_raw: after_raw.is_some() };
    Some(style.content(text, text.len() - rest.len() + quote.len()))
}

struct Style {
    quote: &'static str,
    is_bytes: bool,
    is_raw: bool,
}

impl Style {
    fn content(&self, text: &str, mut position: usize) -> Parse<(Literal, usize)> {
        let mut content = Vec::new();
        while !text.as_bytes()[position..].starts_with(self.quote.as_bytes()) {
            position += match text.as_bytes()[position..] {
                [] => return Err(Located::new(0, SyntaxError::UnclosedString)),
                [b'\n' | b'\r', ..] if self.quote.len() == 1 => {
                    return Err(Located::new(0, SyntaxError::UnclosedString));
                }
                [b'\\', ..] if !self.is_raw => self
                    .escape(&text[position..], &mut content)
                    .ok_or(Located::new(position, SyntaxError::Escape))?,
                [b'\r', b'\n', ..] => 1,
                [byte, ..] => {
                    content.push(if byte == b'\r' { b'\n' } else { byte });
                    1
                }
            };
        }
        let literal = if self.is_bytes {
            Literal::Bytes(content.into())
        } else {
            Literal::String(String::from_utf8_lossy(&content).into())
        };
        Ok((literal, position + self.quote.len()))
    }

    /// Appends what the escape at the start of `text` stands for, and gives its length.
    fn escape(&self, text: &str, content: &mut Vec<u8>) -> Option<usize> {
        let number = |start: usize, end: usize, radix: u32| {
            let digits = text.get(start..end).filter(|digits| !digits.starts_with('+'))?;
            Some((u32::from_str_radix(digits, radix).ok()?, end))
        };
        let (code, length) = match *text.as_bytes().get(1)? {
            b'a' => (0x07, 2),
            b'b' => (0x08, 2),
            b't' => (0x09, 2),
            b'n' => (0x0a, 2),
            b'v' => (0x0b, 2),
            b'f' => (0x0c, 2),
            b'r' => (0x0d, 2),
            plain @ (b'\\' | b'\'' | b'"' | b'`' | b'?') => (plain.into(), 2),
            b'0'..=b'3' => number(1, 4, 8)?,
            b'x' | b'X' => number(2, 4, 16)?,
            b'u' if !self.is_bytes => number(2, 6, 16)?,
            b'U' if !self.is_bytes => number(2, 10, 16)?,
            _ => return None,
        };
        if self.is_bytes {
            content.push(code.try_into().ok()?);
        } else {
            content.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
        }
        Some(length)
    }
}
