//! Literals of structs, maps and lists.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream as Tokens, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprStruct, Ident, LitStr, Macro, Member, Result, Token, parse_quote, token};

use crate::translate::{self, Mode, infer, is_named, name_of};

/// Braces without a type are not Rust, so they are dressed as a call of this macro before they are parsed.
const UNTYPED: &str = "__untyped";

/// The variable that holds the `Slot` being filled.
pub fn slot() -> Ident {
    Ident::new("__slot", Span::mixed_site())
}

pub fn mark_untyped_braces(input: Tokens) -> Tokens {
    let mut output: Vec<TokenTree> = Vec::new();
    for token in input {
        let TokenTree::Group(group) = &token else {
            output.push(token);
            continue;
        };
        if is_foreign_macro(&output) {
            output.push(token);
            continue;
        }
        if group.delimiter() == Delimiter::Brace && holds_entries(group, &output) {
            let name = Ident::new(UNTYPED, group.span());
            output.extend(quote_spanned!(group.span()=> #name !));
        }
        let mut marked = Group::new(group.delimiter(), mark_untyped_braces(group.stream()));
        marked.set_span(group.span());
        output.push(marked.into());
    }
    output.into_iter().collect()
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn is_foreign_macro(before: &[TokenTree]) -> bool {
    matches!(before, [.., TokenTree::Ident(name), bang]
        if is_mark(bang, '!') && !["vec", "format", "if", "match"].iter().any(|known| name == known))
}

fn holds_entries(braces: &Group, before: &[TokenTree]) -> bool {
    let starts_value = before.last().is_none_or(|last| is_mark(last, ':') || is_mark(last, ','));
    let may_be_block = match before {
        [.., first, second] if is_mark(first, '=') && is_mark(second, '>') => true,
        [.., last] => is_mark(last, '|') || is_mark(last, '='),
        [] => false,
    };
    let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':' && punct.spacing() == Spacing::Alone);
    match &braces.stream().into_iter().take(3).collect::<Vec<_>>()[..] {
        [] | [TokenTree::Ident(_)] => starts_value,
        [_, second, third] if is_mark(second, ':') && !is_mark(third, ':') => starts_value || may_be_block,
        [first, second, ..] => {
            (starts_value || may_be_block)
                && (is_colon(second) || is_mark(second, ',') || is_mark(first, '.'))
        }
        [_] => false,
    }
}

enum Entry {
    Field(Member, Expr),
    /// A string, or an ordinary Rust value in parentheses.
    Keyed(Tokens, Expr),
    Rest(Expr),
}

impl Parse for Entry {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if input.parse::<Option<Token![..]>>()?.is_some() {
            return Ok(Self::Rest(input.parse()?));
        }
        if input.peek(LitStr) || input.peek(token::Paren) {
            let key = match input.parse()? {
                TokenTree::Group(group) => group.stream(),
                text => text.into(),
            };
            input.parse::<Token![:]>()?;
            return Ok(Self::Keyed(key, input.parse()?));
        }
        if input.peek(Token![type]) {
            return Err(input.error("fields have their Rust names: write `type_`"));
        }
        let name: Ident = input.parse()?;
        let value = match input.parse::<Option<Token![:]>>()? {
            Some(_) => input.parse()?,
            None => parse_quote!(#name),
        };
        Ok(Self::Field(name.into(), value))
    }
}

pub fn is_untyped(expr: &Expr) -> bool {
    matches!(expr, Expr::Macro(call) if is_named(&call.mac, UNTYPED))
}

pub fn is_literal(call: &Macro) -> bool {
    is_named(call, UNTYPED) || is_named(call, "vec")
}

/// `None` for an expression that is no such literal, or whose type has to be checked against the slot.
pub fn translate(expr: &Expr, mode: Mode) -> Result<Option<Tokens>> {
    let span = expr.span();
    Ok(Some(match expr {
        Expr::Array(array) => list(&array.elems, mode, span)?,
        Expr::Macro(call) if is_named(&call.mac, "vec") => {
            list(&call.mac.parse_body_with(Punctuated::parse_terminated)?, mode, span)?
        }
        Expr::Macro(call) if is_named(&call.mac, UNTYPED) => {
            let entries = call.mac.parse_body_with(Punctuated::<Entry, Token![,]>::parse_terminated)?;
            let entries: Vec<Entry> = entries.into_iter().collect();
            match mode {
                Mode::Fill => record(slot().into_token_stream(), &entries, span)?,
                Mode::Infer => map(&entries, span)?,
            }
        }
        Expr::Struct(ExprStruct { path, fields, rest, .. }) if mode == Mode::Infer => {
            let fields = fields.iter().map(|field| Entry::Field(field.member.clone(), field.expr.clone()));
            let rest = rest.iter().filter(|rest| !is_default(rest)).map(|rest| Entry::Rest((**rest).clone()));
            let start = quote_spanned!(span=> ::bowline::__private::Slot::<#path>::new());
            record(start, &fields.chain(rest).collect::<Vec<_>>(), span)?
        }
        _ => return Ok(None),
    }))
}

fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(call) if matches!(&*call.func, Expr::Path(path)
        if path.path.segments.last().is_some_and(|segment| segment.ident == "default")))
}

/// A closure that fills the slot that it is given.
fn filler(value: &Expr) -> Result<Tokens> {
    let (slot, filled) = (slot(), translate::translate(value, Mode::Fill)?);
    Ok(quote!(|#slot| {
        let #slot = #slot.__unopt().__plain();
        #filled
    }))
}

fn record(start: Tokens, entries: &[Entry], span: Span) -> Result<Tokens> {
    let mut chain = quote_spanned!(span=> #start.record());
    for entry in entries {
        chain.extend(match entry {
            Entry::Field(member, value) => {
                let (name, fill) = (name_of(member), filler(value)?);
                quote_spanned!(member.span()=> .field(#name, |it| &it.#member, #fill))
            }
            Entry::Keyed(key, value) => {
                let fill = filler(value)?;
                quote_spanned!(key.span()=> .entry(::std::convert::AsRef::<str>::as_ref(&#key), #fill))
            }
            Entry::Rest(rest) => {
                let value = infer(rest)?;
                quote_spanned!(rest.span()=> .rest(#value))
            }
        });
    }
    Ok(quote_spanned!(span=> #chain.finish()))
}

/// A map whose first value decides the type of all.
fn map(entries: &[Entry], span: Span) -> Result<Tokens> {
    let start = match entries.first() {
        Some(Entry::Keyed(_, first)) => {
            let first = infer(first)?;
            quote_spanned!(span=> ::bowline::__private::Slot::map_of(|| #first))
        }
        Some(Entry::Rest(first)) => {
            let first = infer(first)?;
            quote_spanned!(span=> ::bowline::__private::Slot::of(|| #first))
        }
        _ => return Err(Error::new(span, "the type of this is not known: write `Type { ... }`")),
    };
    record(start, entries, span)
}

fn list(items: &Punctuated<Expr, Token![,]>, mode: Mode, span: Span) -> Result<Tokens> {
    let start = match (mode, items.first()) {
        (Mode::Fill, _) => slot().into_token_stream(),
        (Mode::Infer, Some(first)) => {
            let first = infer(first)?;
            quote_spanned!(span=> ::bowline::__private::Slot::list_of(|| #first))
        }
        (Mode::Infer, None) => return Ok(quote_spanned!(span=> ::bowline::__private::EmptyList)),
    };
    let fillers = items.iter().map(filler).collect::<Result<Vec<_>>>()?;
    Ok(quote_spanned!(span=> #start.list() #(.item(#fillers))* .finish()))
}
