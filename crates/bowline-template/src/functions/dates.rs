//! Dates and durations. The methods of the values that they give are in `time_objects`.

use super::Param::{Any, String as Text};
use super::cast::saturating_decimal;
use super::time_objects::{TIME, local_zone, time_argument};
use super::{Args, CallError, CallResult, Context, Function};
use crate::time::{Duration, SECOND, Time, Zone};
use crate::value::Value;

const HTML_DATE: &str = "2006-01-02";

pub static FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |cx, _| Ok(Value::object(now(cx)))),
    Function::new("date", &[Text, Any], |cx, args| format(cx, &args.str(0).to_text(), &args[1], "Local")),
    Function::new("dateInZone", &[Text, Any, Text], date_in_zone),
    Function::new("date_in_zone", &[Text, Any, Text], date_in_zone),
    Function::new("htmlDate", &[Any], |cx, args| format(cx, HTML_DATE, &args[0], "Local")),
    Function::new("htmlDateInZone", &[Any, Text], |cx, args| {
        format(cx, HTML_DATE, &args[0], &args.str(1).to_text())
    }),
    Function::new("dateModify", &[Text, TIME], modify_or_keep),
    Function::new("date_modify", &[Text, TIME], modify_or_keep),
    Function::new("mustDateModify", &[Text, TIME], modify),
    Function::new("must_date_modify", &[Text, TIME], modify),
    Function::new("toDate", &[Text, Text], |cx, args| {
        parse(cx, args).or_else(|_| Ok(Value::object(Time::ZERO)))
    }),
    Function::new("mustToDate", &[Text, Text], parse),
    Function::new("unixEpoch", &[TIME], |_, args| {
        Ok(time_argument(args, 0).count(SECOND).to_string().into())
    }),
    Function::new("ago", &[Any], ago),
    Function::new("duration", &[Any], duration),
    Function::new("durationRound", &[Any], duration_in_largest_unit),
];

pub fn now(cx: &mut Context<'_>) -> Time {
    Time { nanos: cx.now().as_nanosecond(), zone: local_zone(cx) }
}

/// A time, or an integer as seconds since 1970. Anything else, a float included, stands for the present.
fn to_time(cx: &mut Context<'_>, value: &Value) -> Time {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => {
            Time { nanos: i128::from(*seconds) * SECOND, zone: Zone::UTC }
        }
        other => other.as_object().cloned().unwrap_or_else(|| now(cx)),
    }
}

fn format(cx: &mut Context<'_>, layout: &str, time: &Value, zone: &str) -> CallResult {
    let zone = match zone {
        "Local" => local_zone(cx),
        // Spares the reading of the zone database.
        "" | "UTC" => Zone::UTC,
        name => Zone::named(name).unwrap_or(Zone::UTC),
    };
    Ok(to_time(cx, time).in_zone(zone).format(layout).into())
}

fn date_in_zone(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    format(cx, &args.str(0).to_text(), &args[1], &args.str(2).to_text())
}

fn modify(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let text = args.str(0).to_text();
    let change =
        Duration::parse(&text).ok_or_else(|| CallError::new(format!("invalid duration `{text}`")))?;
    Ok(Value::object(time_argument(args, 1).plus(change.0.into())))
}

fn modify_or_keep(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    modify(cx, args).or_else(|_| Ok(args[1].clone()))
}

fn parse(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (layout, text) = (args.str(0).to_text(), args.str(1).to_text());
    let time = Time::parse(&layout, &text, local_zone(cx));
    time.map(Value::object)
        .ok_or_else(|| CallError::new(format!("`{text}` is not a time in the layout `{layout}`")))
}

fn ago(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let then = to_time(cx, &args[0]);
    Ok(now(cx).since(&then).round(Duration::SECOND).to_string().into())
}

/// Seconds, from a string or an `int64` only.
fn duration(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let seconds = match &args[0] {
        Value::String(text) => saturating_decimal(&text.to_text()),
        Value::Int64(seconds) => *seconds,
        _ => 0,
    };
    Ok(Duration(seconds.wrapping_mul(Duration::SECOND)).to_string().into())
}

fn duration_in_largest_unit(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    const UNITS: [(i64, &str); 6] = [
        (365 * Duration::DAY, "y"),
        (30 * Duration::DAY, "mo"),
        (Duration::DAY, "d"),
        (Duration::HOUR, "h"),
        (Duration::MINUTE, "m"),
        (Duration::SECOND, "s"),
    ];
    let duration = match &args[0] {
        Value::String(text) => Duration::parse(&text.to_text()),
        Value::Int64(nanos) => Some(Duration(*nanos)),
        other => other.as_object().map(|then| now(cx).since(then)),
    };
    let nanos = duration.unwrap_or_default().0.saturating_abs();
    // A unit must be exceeded, so exactly one hour is `60m`.
    let (count, name) = UNITS
        .into_iter()
        .find(|&(unit, _)| nanos > unit)
        .map_or((0, "s"), |(unit, name)| (nanos / unit, name));
    Ok(format!("{count}{name}").into())
}
