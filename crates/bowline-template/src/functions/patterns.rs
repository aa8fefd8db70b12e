//! Searching, replacing and splitting with regular expressions.

use std::sync::Arc;

use bowline_core::LimitExceeded;

use super::Param::{Int, String as Text};
use super::strings::{at_most, string_list};
use super::{Args, CallError, CallResult, Context, Function};
use crate::regexp::{self, Pattern, Replacement, Subject};
use crate::value::{List, ListType, Value};

// A bad pattern fails the plain forms too, by a panic in Sprig. Only `regexMatch` forgives it.
pub static FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", &[Text, Text], |cx, args| match is_match(cx, args) {
        Err(CallError::Failed(_)) => Ok(false.into()),
        outcome => outcome,
    }),
    Function::new("mustRegexMatch", &[Text, Text], is_match),
    Function::new("regexFind", &[Text, Text], find),
    Function::new("mustRegexFind", &[Text, Text], find),
    Function::new("regexFindAll", &[Text, Text, Int], find_all),
    Function::new("mustRegexFindAll", &[Text, Text, Int], find_all),
    Function::new("regexReplaceAll", &[Text, Text, Text], replace_expanding),
    Function::new("mustRegexReplaceAll", &[Text, Text, Text], replace_expanding),
    Function::new("regexReplaceAllLiteral", &[Text, Text, Text], replace_literally),
    Function::new("mustRegexReplaceAllLiteral", &[Text, Text, Text], replace_literally),
    Function::new("regexSplit", &[Text, Text, Int], split),
    Function::new("mustRegexSplit", &[Text, Text, Int], split),
    Function::new("regexQuoteMeta", &[Text], |_, args| Ok(regexp::quote(args.str(0)).into())),
];

/// The first two arguments, which all these functions have in common.
fn search<'a>(cx: &mut Context<'_>, args: Args<'a>) -> CallResult<(Arc<Pattern>, Subject<'a>)> {
    let (source, text) = (args.str(0), args.str(1));
    let pattern = Pattern::cached(source)
        .map_err(|error| CallError::new(format!("error parsing regexp: {error}: `{source}`")))?;
    cx.spend_on_bytes(text.len().saturating_mul(pattern.weight()))?;
    // The subject keeps a list of the places that are not UTF-8.
    cx.check_items(text.utf8_chunks().map(|chunk| chunk.invalid().len()).sum())?;
    Ok((pattern, Subject::new(text)))
}

fn is_match(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (pattern, subject) = search(cx, args)?;
    Ok(pattern.is_match(&subject).into())
}

fn find(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (pattern, subject) = search(cx, args)?;
    let found = pattern.matches(&subject).next().unwrap_or_default();
    Ok(args.str(1)[found].into())
}

fn no_strings() -> Value {
    List::nil(ListType::Strings).into()
}

fn find_all(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (pattern, subject) = search(cx, args)?;
    let found = string_list(
        cx,
        pattern.matches(&subject).take(at_most(args.int(2))).map(|range| &args.str(1)[range]),
    )?;
    Ok(if found.is_true() { found } else { no_strings() })
}

fn replace_expanding(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    replace(cx, args, Replacement::Template(args.str(2)))
}

fn replace_literally(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    replace(cx, args, Replacement::Literal(args.str(2)))
}

fn replace(cx: &mut Context<'_>, args: Args<'_>, replacement: Replacement<'_>) -> CallResult {
    let (pattern, subject) = search(cx, args)?;
    let mut result = Vec::with_capacity(args.str(1).len());
    pattern.replace(&subject, replacement, |piece| -> Result<(), LimitExceeded> {
        cx.check_bytes(result.len() + piece.len())?;
        // Even empty pieces take time, and there can be one for each `$` in each match.
        cx.spend_on_items(1)?;
        result.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(result.into())
}

fn split(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (pattern, subject) = search(cx, args)?;
    let (text, most) = (args.str(1), at_most(args.int(2)));
    if most == 0 {
        return Ok(no_strings());
    }
    if text.is_empty() {
        return Ok(List::strings((!args.str(0).is_empty()).then_some(text)).into());
    }
    // An empty match at either end cuts nothing off, though one at the start counts towards the limit.
    let mut cuts = pattern
        .matches(&subject)
        .take(most)
        .filter(|cut| cut.end > 0 && cut.start < text.len())
        .take(most - 1);
    let mut start = Some(0);
    let pieces = std::iter::from_fn(|| {
        let (from, cut) = (start?, cuts.next());
        start = cut.as_ref().map(|cut| cut.end);
        Some(&text[from..cut.map_or(text.len(), |cut| cut.start)])
    });
    string_list(cx, pieces)
}
