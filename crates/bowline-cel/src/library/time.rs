use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Table, run};
use crate::value::Value::{Duration, Int, String, Timestamp as Time};
use crate::value::{Fault, NANOS_PER_SECOND, OVERFLOW, Outcome, Timestamp, Value, parse_duration};

const NOT_A_TIME: Fault = Fault::Invalid("the text is not a time such as 2024-01-31T12:00:00Z");
const NOT_A_DURATION: Fault = Fault::Invalid("the text is not a duration such as 1h30m");

pub const TABLE: Table = &[
    (
        &[
            "timestamp(timestamp) -> timestamp",
            "timestamp(string) -> timestamp",
            "timestamp(int) -> timestamp",
        ],
        run! {
            [Time(time)] => Ok(Time(*time)),
            [String(text)] => Timestamp::parse(text).map(Time).ok_or(NOT_A_TIME),
            [Int(seconds)] => Timestamp::from_seconds(*seconds).map(Time).ok_or(OVERFLOW),
        },
    ),
    (
        &["duration(duration) -> duration", "duration(string) -> duration"],
        run! {
            [Duration(nanos)] => Ok(Duration(*nanos)),
            [String(text)] => parse_duration(text).map(Duration).ok_or(NOT_A_DURATION),
        },
    ),
    (&["<timestamp>.getFullYear() -> int", "<timestamp>.getFullYear(string) -> int"], |arguments, _| {
        part(arguments, |time| time.year())
    }),
    (&["<timestamp>.getMonth() -> int", "<timestamp>.getMonth(string) -> int"], |arguments, _| {
        part(arguments, |time| time.month() - 1)
    }),
    (&["<timestamp>.getDayOfYear() -> int", "<timestamp>.getDayOfYear(string) -> int"], |arguments, _| {
        part(arguments, |time| time.day_of_year() - 1)
    }),
    (&["<timestamp>.getDayOfMonth() -> int", "<timestamp>.getDayOfMonth(string) -> int"], |arguments, _| {
        part(arguments, |time| time.day() - 1)
    }),
    (&["<timestamp>.getDate() -> int", "<timestamp>.getDate(string) -> int"], |arguments, _| {
        part(arguments, |time| time.day())
    }),
    (&["<timestamp>.getDayOfWeek() -> int", "<timestamp>.getDayOfWeek(string) -> int"], |arguments, _| {
        part(arguments, |time| time.weekday().to_sunday_zero_offset())
    }),
    (&["<timestamp>.getHours() -> int", "<timestamp>.getHours(string) -> int"], |arguments, _| {
        part(arguments, |time| time.hour())
    }),
    (&["<timestamp>.getMinutes() -> int", "<timestamp>.getMinutes(string) -> int"], |arguments, _| {
        part(arguments, |time| time.minute())
    }),
    (&["<timestamp>.getSeconds() -> int", "<timestamp>.getSeconds(string) -> int"], |arguments, _| {
        part(arguments, |time| time.second())
    }),
    (
        &["<timestamp>.getMilliseconds() -> int", "<timestamp>.getMilliseconds(string) -> int"],
        |arguments, _| part(arguments, |time| time.millisecond()),
    ),
    (
        &["<duration>.getHours() -> int"],
        run!([Duration(nanos)] => Ok(Int(nanos / (3600 * NANOS_PER_SECOND)))),
    ),
    (
        &["<duration>.getMinutes() -> int"],
        run!([Duration(nanos)] => Ok(Int(nanos / (60 * NANOS_PER_SECOND)))),
    ),
    (&["<duration>.getSeconds() -> int"], run!([Duration(nanos)] => Ok(Int(nanos / NANOS_PER_SECOND)))),
    (&["<duration>.getMilliseconds() -> int"], run!([Duration(nanos)] => Ok(Int(nanos / 1_000_000)))),
];

/// A part of a timestamp, in UTC unless a zone is given.
fn part<'a, N: Into<i64>>(arguments: &[Value<'a>], pick: fn(DateTime) -> N) -> Outcome<'a> {
    let civil = match arguments {
        [Time(time)] => time.civil(0),
        [Time(time), String(zone)] => {
            time.civil(offset(*time, zone).ok_or(Fault::Invalid("the time zone is unknown"))?)
        }
        _ => return Err(Fault::Types),
    };
    Ok(Int(pick(civil).into()))
}

fn offset(time: Timestamp, zone: &str) -> Option<i32> {
    if zone.contains(':') {
        return Timestamp::parse_offset(zone);
    }
    let zone = if zone.is_empty() { TimeZone::UTC } else { TimeZone::get(zone).ok()? };
    let instant = jiff::Timestamp::from_second(time.seconds()).unwrap_or(jiff::Timestamp::MAX);
    Some(zone.to_offset(instant).seconds())
}
