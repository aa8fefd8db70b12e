//! Questions about the text ahead that leave the cursor where it is.

use super::cursor::{Context, Cursor, END};
use super::error::{Fault, Problem};

/// The most characters between the start of a key and its `:`, unless it is written with `?`.
const LONGEST_KEY: usize = 1024;

impl Cursor<'_> {
    /// Whether a scalar or an alias starts here that a `:` makes a key.
    pub fn at_key(&self, context: Context) -> bool {
        let mut cursor = *self;
        // An anchor, a tag and the key itself, at most.
        for _ in 0..3 {
            let well_formed = match cursor.peek() {
                b'&' | b'*' => cursor.anchor_name().is_ok(),
                b'!' => cursor.tag().is_ok(),
                b'"' | b'\'' => cursor.quoted().is_ok(),
                _ => cursor.at_plain(context) && !cursor.plain_line(context).is_empty(),
            };
            cursor.skip_blanks();
            if !well_formed || cursor.peek() == b':' && cursor.ends_key(self, context) {
                return well_formed;
            }
        }
        false
    }

    /// Whether the `:` of a key that began at `start` is here.
    pub fn ends_key(&self, start: &Cursor, context: Context) -> bool {
        self.at_pair_indicator(b':', context)
            && self.line_start == start.line_start
            && (self.offset - start.offset <= LONGEST_KEY
                || self.since(start.offset).chars().count() <= LONGEST_KEY)
    }

    /// The fault for a token that has no place here, unless the token has a fault of its own.
    pub fn unexpected(&self, problem: &'static str, margin: usize, context: Context) -> Fault {
        self.check_token(margin, context).err().unwrap_or_else(|| Problem::Grammar(problem).at(self.offset))
    }

    /// Checks that the next token is well formed, without using it.
    pub fn check_token(&self, margin: usize, context: Context) -> Result<(), Fault> {
        let mut cursor = *self;
        let misplaced = |problem| match context {
            Context::Block if !self.at_margin => Err(self.bad_token(problem)),
            _ => Ok(()),
        };
        match cursor.peek() {
            _ if cursor.at_document_marker() => Ok(()),
            _ if cursor.at_plain(context) => cursor.plain(margin, context).map(drop),
            b'-' => misplaced("block sequence entries are not allowed in this context"),
            b'?' => misplaced("mapping keys are not allowed in this context"),
            b':' => misplaced("mapping values are not allowed in this context"),
            b'"' | b'\'' => cursor.quoted().map(drop),
            b'&' | b'*' => cursor.anchor_name().map(drop),
            b'!' => cursor.tag().map(drop),
            b'|' | b'>' if context == Context::Block => cursor.block_scalar(margin).map(drop),
            b'%' if cursor.at_directive()
                && !cursor.rest().starts_with(b"%YAML ")
                && !cursor.rest().starts_with(b"%TAG ") =>
            {
                Err(cursor.bad_token("found unknown directive name"))
            }
            b'%' if cursor.at_directive() => Ok(()),
            END | b',' | b'[' | b']' | b'{' | b'}' => Ok(()),
            _ => Err(cursor.bad_token("found character that cannot start any token")),
        }
    }
}
