//! Where in a file a value was written, for messages about a document that has already been read.

use bowline_core::{Limits, Location};

use super::error::excerpt;
use super::tree::{Node, Size, View};
use super::{parse, source};

/// What a location points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Value,
    /// The key of the value, or the value itself in a list.
    Key,
    /// A byte of a string, counted in the string as it was read.
    Byte(usize),
}

/// Finds a value by its keys and list indexes, in the [`Document`](super::Document) that starts on `line`.
/// For a path that leads nowhere it gives the last key that exists.
pub fn locate(
    file: &str,
    bytes: &[u8],
    line: usize,
    path: &[String],
    part: Part,
    limits: &Limits,
) -> Option<Location> {
    let text = source::prepare(bytes, limits).ok()?;
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let span = source::split(&text).ok()?.into_iter().find(|span| line_start < span.end)?;
    let tree = parse::document(&text[..span.end], span.start, limits, Size::default()).ok()?;
    let mut location = Location::at_offset(file, &text, offset(&text, tree.root(), path, part));
    location.excerpt = location.excerpt.as_deref().and_then(excerpt);
    Some(location)
}

fn offset(text: &str, root: Node, path: &[String], part: Part) -> usize {
    let (mut key, mut value) = (root, root);
    for step in path {
        let child = match value.view() {
            View::List => {
                step.parse().ok().and_then(|index| value.items().nth(index)).map(|item| (item, item))
            }
            View::Map => value.entry(step),
            View::Scalar(_) => None,
        };
        let Some(child) = child else { return key.offset() };
        (key, value) = child;
    }
    match (part, value.view()) {
        (Part::Key, _) => key.offset(),
        (Part::Byte(byte), View::Scalar(scalar)) => {
            value.offset() + align(&text[value.offset()..], &scalar.to_text(), byte).unwrap_or(0)
        }
        _ => value.offset(),
    }
}

/// Where a byte of a string stands in its written form, which has other white space, quotes and backslashes.
/// `None` if the two do not line up, as after an escape such as `\u00e9`.
fn align(written: &str, read: &str, byte: usize) -> Option<usize> {
    let header = if written.starts_with(['|', '>']) { written.find('\n')? } else { 0 };
    let mut letters = written.char_indices().skip_while(|&(at, _)| at < header);
    let mut found = 0;
    for (at, wanted) in read.char_indices().filter(|(_, letter)| !letter.is_whitespace()) {
        let mut escaped = false;
        (found, _) = letters
            .find(|&(_, letter)| {
                let is_filler =
                    letter.is_whitespace() || "\"'\\".contains(letter) || (escaped && "nt".contains(letter));
                escaped = letter == '\\';
                letter == wanted || !is_filler
            })
            .filter(|&(_, letter)| letter == wanted)?;
        if at >= byte {
            break;
        }
    }
    Some(found)
}
