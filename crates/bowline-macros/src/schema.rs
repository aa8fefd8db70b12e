//! `#[schema]`: serde's and schemars' derives, reached through `bowline`.

use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Field, Lit, LitStr, Result, Token, parse_quote};

/// The keys that take a value, each with its keyword in JSON Schema.
const KEYWORDS: [(&str, &str); 8] = [
    ("minimum", "minimum"),
    ("maximum", "maximum"),
    ("min_length", "minLength"),
    ("max_length", "maxLength"),
    ("pattern", "pattern"),
    ("min_items", "minItems"),
    ("max_items", "maxItems"),
    ("one_of", "enum"),
];

pub fn expand(arguments: Tokens, item: Tokens) -> Result<Tokens> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[schema]` takes arguments only on fields"));
    }
    let mut item: DeriveInput = syn::parse2(item)?;
    let name = item.ident.clone();
    let mut defaults = Vec::new();
    if let Data::Struct(data) = &mut item.data {
        for (position, field) in data.fields.iter_mut().enumerate() {
            let function = format_ident!("__default_{position}");
            if let Some(value) = rewrite(field, &format!("{name}::{function}"))? {
                let kind = &field.ty;
                defaults.push(quote!(fn #function() -> #kind { #value }));
            }
        }
    }
    let renames = |it: &Attribute| {
        it.path().is_ident("serde") && it.to_token_stream().to_string().contains("rename_all")
    };
    let casing = (!item.attrs.iter().any(renames)).then(|| quote!(#[serde(rename_all = "camelCase")]));
    let (generics, parameters, bounds) = item.generics.split_for_impl();
    let is_choice =
        matches!(&item.data, Data::Enum(data) if data.variants.iter().all(|it| it.fields.is_empty()));
    let as_text = is_choice.then(|| {
        quote! {
            impl ::bowline::__private::Printable for #name { const IS_TEXT: bool = true; }
            impl ::bowline::__private::Assign<::std::string::String> for #name {}
        }
    });
    let as_operand = item.generics.params.is_empty().then(|| {
        quote! {
            impl ::bowline::Operand for #name {
                type Type = Self;

                fn to_expr(&self) -> ::bowline::Expr<Self> {
                    ::bowline::Expr::constant(self)
                }
            }
        }
    });
    Ok(quote! {
        #[derive(::bowline::serde::Serialize, ::bowline::serde::Deserialize, ::bowline::schemars::JsonSchema)]
        #[serde(crate = "::bowline::serde")]
        #[schemars(crate = "::bowline::schemars")]
        #casing
        #item

        impl #generics #name #parameters #bounds { #(#defaults)* }
        #as_text
        #as_operand
    })
}

/// Replaces a field's `#[schema(...)]` with serde's and schemars' attributes. Gives its default, if it names one.
fn rewrite(field: &mut Field, default_function: &str) -> Result<Option<Tokens>> {
    let (own, others): (Vec<_>, Vec<_>) = field.attrs.drain(..).partition(|it| it.path().is_ident("schema"));
    field.attrs = others;
    let (mut default, mut keywords, mut rules) = (None, Vec::new(), Vec::new());
    let mut read = |key: ParseNestedMeta<'_>| {
        if key.path.is_ident("default") && key.input.peek(Token![=]) {
            default = Some(match key.value()?.parse()? {
                Expr::Lit(text) if matches!(text.lit, Lit::Str(_)) => {
                    quote_spanned!(text.span()=> #text.into())
                }
                value => value.into_token_stream(),
            });
            field.attrs.push(parse_quote!(#[serde(default = #default_function)]));
        } else if key.path.is_ident("default") {
            field.attrs.push(parse_quote!(#[serde(default)]));
        } else if key.path.is_ident("unique_items") {
            keywords.push(quote!("uniqueItems" = true));
        } else if key.path.is_ident("immutable") {
            rules.push("self == oldSelf".to_owned());
        } else if key.path.is_ident("validation") {
            rules.push(key.value()?.parse::<LitStr>()?.value());
        } else {
            let (_, keyword) =
                KEYWORDS.iter().find(|(name, _)| key.path.is_ident(name)).ok_or_else(|| {
                    let known = KEYWORDS.map(|(name, _)| name).join(", ");
                    key.error(format!(
                        "expected one of: default, {known}, unique_items, validation, immutable"
                    ))
                })?;
            let value: Expr = key.value()?.parse()?;
            keywords.push(quote!(#keyword = #value));
        }
        Ok(())
    };
    own.iter().try_for_each(|attribute| attribute.parse_nested_meta(&mut read))?;
    if !rules.is_empty() {
        keywords.push(quote!("x-kubernetes-validations" = [#({"rule": #rules}),*]));
    }
    if !keywords.is_empty() {
        field.attrs.push(parse_quote!(#[schemars(extend(#(#keywords),*))]));
    }
    Ok(default)
}
