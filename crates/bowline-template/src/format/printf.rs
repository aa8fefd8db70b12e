//! Reads a format string and hands each directive its argument.

use bowline_core::{Limit, LimitExceeded, Limits};

use super::printer::Printer;
use super::quote::runes;
use super::scalar::Spec;
use crate::value::Value;

/// The largest width, precision or argument number that Go takes seriously.
const LARGEST: usize = 1_000_000;

/// `fmt.Sprintf`. A directive that is malformed or does not suit its argument prints a marker.
pub fn sprintf(format: &[u8], args: &[Value], limits: &Limits) -> Result<Vec<u8>, LimitExceeded> {
    let out = Vec::with_capacity(format.len() + 32);
    let mut run = Run { rest: format, args, next: 0, reordered: false, bad_index: false, out, limits };
    while let Some(percent) = run.rest.iter().position(|&byte| byte == b'%') {
        run.out.extend_from_slice(&run.rest[..percent]);
        run.rest = &run.rest[percent + 1..];
        run.directive()?;
        limits.check(Limit::RenderBytes, run.out.len())?;
    }
    run.out.extend_from_slice(run.rest);
    run.report_unused()?;
    Ok(run.out)
}

struct Run<'a> {
    rest: &'a [u8],
    args: &'a [Value],
    next: usize,
    /// Whether any directive has named its argument, as `%[2]s` does.
    reordered: bool,
    /// Whether the present directive has done so wrongly.
    bad_index: bool,
    out: Vec<u8>,
    limits: &'a Limits,
}

impl Run<'_> {
    fn directive(&mut self) -> Result<(), LimitExceeded> {
        if let ([b's' | b'v', rest @ ..], Some(Value::String(text))) = (self.rest, self.args.get(self.next)) {
            self.out.extend_from_slice(text);
            self.rest = rest;
            self.next += 1;
            return Ok(());
        }
        let Some(spec) = self.spec() else {
            self.out.extend(b"%!(NOVERB)");
            return Ok(());
        };
        match self.args.get(self.next) {
            _ if spec.verb == '%' => self.out.push(b'%'),
            _ if self.bad_index => self.out.extend(format!("%!{}(BADINDEX)", spec.verb).bytes()),
            None => self.out.extend(format!("%!{}(MISSING)", spec.verb).bytes()),
            Some(value) => {
                self.next += 1;
                Printer::new(&mut self.out, spec, self.limits).operand(value)?;
            }
        }
        Ok(())
    }

    /// Reads what follows a `%`; `None` if the text ends before a verb.
    fn spec(&mut self) -> Option<Spec> {
        self.bad_index = false;
        let mut spec = self.flags();
        let mut just_indexed = self.width(&mut spec);
        if self.rest.len() > 1 && self.eat(b'.') {
            self.bad_index |= just_indexed;
            just_indexed = self.precision(&mut spec);
        }
        if !just_indexed {
            self.index();
        }
        let verb = runes(&self.rest[..self.rest.len().min(4)]).next()?;
        self.rest = &self.rest[verb.map_or(1, char::len_utf8)..];
        spec.verb = verb.unwrap_or(char::REPLACEMENT_CHARACTER);
        if matches!(spec.verb, 'v' | 'w') {
            spec.go_syntax = std::mem::take(&mut spec.sharp);
            spec.field_names = std::mem::take(&mut spec.plus);
        }
        Some(spec)
    }

    fn flags(&mut self) -> Spec {
        let mut spec = Spec::PLAIN;
        loop {
            let flag = match self.rest.first() {
                Some(b'#') => &mut spec.sharp,
                Some(b'0') => &mut spec.zero,
                Some(b'+') => &mut spec.plus,
                Some(b'-') => &mut spec.minus,
                Some(b' ') => &mut spec.space,
                _ => return spec,
            };
            *flag = true;
            self.rest = &self.rest[1..];
        }
    }

    /// Returns whether it read an index that no `*` has used.
    fn width(&mut self, spec: &mut Spec) -> bool {
        let indexed = self.index();
        if self.eat(b'*') {
            match self.integer_argument() {
                Some(width) => (spec.width, spec.minus) = (width.unsigned_abs(), spec.minus || width < 0),
                None => self.out.extend(b"%!(BADWIDTH)"),
            }
            return false;
        }
        if let Some(width) = take_number(&mut self.rest) {
            spec.width = width;
            self.bad_index |= indexed;
        }
        indexed
    }

    /// Returns whether it read an index that no `*` has used.
    fn precision(&mut self, spec: &mut Spec) -> bool {
        let indexed = self.index();
        if !self.eat(b'*') {
            spec.precision = take_number(&mut self.rest).or(Some(0));
            return indexed;
        }
        spec.precision = self.integer_argument().and_then(|digits| digits.try_into().ok());
        if spec.precision.is_none() {
            self.out.extend(b"%!(BADPREC)");
        }
        false
    }

    /// Reads a `[n]` if there is one, and returns whether it held a number.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return false;
        }
        self.reordered = true;
        let close = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() >= 2);
        let number = close.and_then(|close| {
            let mut digits = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            take_number(&mut digits).filter(|_| digits.is_empty())
        });
        match number {
            Some(number) if (1..=self.args.len()).contains(&number) => self.next = number - 1,
            _ => self.bad_index = true,
        }
        number.is_some()
    }

    fn integer_argument(&mut self) -> Option<isize> {
        let value = self.args.get(self.next)?;
        self.next += 1;
        isize::try_from(value.as_integer()?).ok().filter(|number| number.unsigned_abs() <= LARGEST)
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).inspect(|rest| self.rest = rest).is_some()
    }

    fn report_unused(&mut self) -> Result<(), LimitExceeded> {
        if self.reordered || self.next >= self.args.len() {
            return Ok(());
        }
        for (index, value) in self.args[self.next..].iter().enumerate() {
            self.out.extend(if index == 0 { "%!(EXTRA " } else { ", " }.bytes());
            if !value.is_nil() {
                self.out.extend(value.type_name().bytes().chain(*b"="));
            }
            Printer::new(&mut self.out, Spec::PLAIN, self.limits).operand(value)?;
        }
        self.out.push(b')');
        Ok(())
    }
}

/// Takes leading digits. Go gives up on the rest of the text when they run far past its largest number.
fn take_number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(LARGEST) {
            *text = &[];
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
