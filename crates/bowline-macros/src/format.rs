//! Format strings, for `format!` and `raw!`.

use std::mem::take;

use proc_macro2::{Span, TokenStream as Tokens};
use quote::quote_spanned;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, LitStr, Result, Token, parse_quote};

use crate::translate::infer;

/// One more text than arguments: they alternate.
pub struct Format {
    pub texts: Vec<String>,
    pub arguments: Vec<Expr>,
    span: Span,
}

impl Parse for Format {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let template: LitStr = input.parse()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        let given: Vec<Expr> = Punctuated::<Expr, Token![,]>::parse_terminated(input)?.into_iter().collect();
        let span = template.span();
        let (texts, holes) = split(&template.value()).map_err(|message| Error::new(span, message))?;
        let (mut next, mut used, mut arguments) = (0, vec![false; given.len()], Vec::new());
        for hole in holes {
            let position = match hole.as_str() {
                "" => Some(next).inspect(|_| next += 1),
                name => name.parse().ok().or_else(|| given.iter().position(|it| is_called(it, name))),
            };
            arguments.push(match position.map(|position| (position, given.get(position))) {
                Some((_, None)) => return Err(Error::new(span, "there are more `{}` than arguments")),
                Some((position, Some(argument))) => {
                    used[position] = true;
                    if let Expr::Assign(named) = argument { (*named.right).clone() } else { argument.clone() }
                }
                None => variable(&hole, span)?,
            });
        }
        match given.iter().zip(used).find(|(_, is_used)| !is_used) {
            Some((unused, _)) => Err(Error::new_spanned(unused, "this argument is never used")),
            None => Ok(Self { texts, arguments, span }),
        }
    }
}

impl Format {
    pub fn to_text(&self) -> Result<Tokens> {
        let as_text = |argument: &Expr| {
            let value = infer(argument)?;
            Ok(quote_spanned!(argument.span()=> ::bowline::__private::display(#value)))
        };
        let (texts, parts) = (&self.texts, self.arguments.iter().map(as_text).collect::<Result<Vec<_>>>()?);
        Ok(quote_spanned!(self.span=> ::bowline::__private::format(&[#(#texts),*], [#(#parts),*])))
    }
}

fn is_called(argument: &Expr, name: &str) -> bool {
    matches!(argument, Expr::Assign(named) if matches!(&*named.left, Expr::Path(path) if path.path.is_ident(name)))
}

fn variable(name: &str, span: Span) -> Result<Expr> {
    let mut variable: Ident = syn::parse_str(name).map_err(|_| {
        Error::new(
            span,
            format!("`{{{name}}}` is not supported: write `{{}}` or `{{name}}`, and `{{{{` for a brace"),
        )
    })?;
    variable.set_span(span);
    Ok(parse_quote!(#variable))
}

/// The texts, and what is inside each pair of braces between them.
fn split(template: &str) -> std::result::Result<(Vec<String>, Vec<String>), &'static str> {
    let (mut texts, mut holes, mut text) = (Vec::new(), Vec::new(), String::new());
    let mut rest = template;
    while let Some(at) = rest.find(['{', '}']) {
        text.push_str(&rest[..at]);
        let (brace, after) = rest[at..].split_at(1);
        rest = match (after.strip_prefix(brace), after.split_once('}')) {
            (Some(after), _) => {
                text.push_str(brace);
                after
            }
            (None, Some((hole, after))) if brace == "{" => {
                texts.push(take(&mut text));
                holes.push(hole.trim().to_owned());
                after
            }
            _ => return Err("a brace has no partner: double it to mean the brace itself"),
        };
    }
    texts.push(text + rest);
    Ok((texts, holes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_written_template_reads_back(parts in prop::collection::vec(("[aé{} ]{0,6}", "[a-z]{0,3}"), 0..4)) {
            let escape = |text: &str| text.replace('{', "{{").replace('}', "}}");
            let template: String = parts.iter().map(|(text, hole)| format!("{}{{{hole}}}", escape(text))).collect();
            let (mut texts, holes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            texts.push(String::new());
            prop_assert_eq!(split(&template), Ok((texts, holes)));
        }

        #[test]
        fn texts_and_holes_alternate(template in "[aé{}]{0,12}") {
            prop_assert!(split(&template).ok().is_none_or(|(texts, holes)| texts.len() == holes.len() + 1));
        }
    }
}
