//! The URL, quantity and version libraries of Kubernetes.

use std::cmp::Ordering;

use bowline_template::semver::Version;

use super::{Table, run, texts};
use crate::budget::Budget;
use crate::value::Value::{Bool, Double, Int, Quantity as Amount, Semver, String as Text, Url as Address};
use crate::value::{Fault, Map, OVERFLOW, Outcome, Quantity, Url, Value};

const NOT_A_URL: Fault = Fault::Invalid("the text is not an absolute URL or path");
const NOT_A_QUANTITY: Fault = Fault::Invalid("the text is not a quantity such as 500m or 2Gi");
const NOT_WHOLE: Fault = Fault::Invalid("the quantity is not held as a whole number");

pub const TABLE: Table = &[
    (&["url(string) -> url"], run!([Text(text)] => Ok(Address(Url::parse(text).ok_or(NOT_A_URL)?.into())))),
    (&["isURL(string) -> bool"], run!([Text(text)] => Ok(Bool(Url::is_valid(text))))),
    (&["<url>.getScheme() -> string"], run!([Address(url)] => Ok(Value::text(&*url.scheme)))),
    (&["<url>.getHost() -> string"], run!([Address(url)] => Ok(Value::text(&*url.host)))),
    (&["<url>.getHostname() -> string"], run!([Address(url)] => Ok(Value::text(url.name_and_port().0)))),
    (&["<url>.getPort() -> string"], run!([Address(url)] => Ok(Value::text(url.name_and_port().1)))),
    (&["<url>.getEscapedPath() -> string"], run!([Address(url)] => Ok(Value::text(&*url.escaped_path)))),
    (&["<url>.getQuery() -> map(string, list(string))"], run!(|budget| [Address(url)] => query(url, budget))),
    (
        &["quantity(string) -> quantity"],
        run!([Text(text)] => Ok(Amount(Quantity::parse(text).ok_or(NOT_A_QUANTITY)?.into()))),
    ),
    (&["isQuantity(string) -> bool"], run!([Text(text)] => Ok(Bool(Quantity::parse(text).is_some())))),
    (&["sign(quantity) -> int"], run!([Amount(amount)] => Ok(Int(amount.sign())))),
    (&["<quantity>.isInteger() -> bool"], run!([Amount(amount)] => Ok(Bool(amount.as_integer().is_some())))),
    (
        &["<quantity>.asInteger() -> int"],
        run!([Amount(amount)] => amount.as_integer().map(Int).ok_or(NOT_WHOLE)),
    ),
    (
        &["<quantity>.asApproximateFloat() -> double"],
        run!([Amount(amount)] => Ok(Double(amount.as_double()))),
    ),
    (
        &["<quantity>.add(quantity) -> quantity", "<quantity>.add(int) -> quantity"],
        run!([Amount(left), right] => plus(**left, amount(right)?)),
    ),
    (
        &["<quantity>.sub(quantity) -> quantity", "<quantity>.sub(int) -> quantity"],
        run!([Amount(left), right] => plus(**left, amount(right)?.negated())),
    ),
    (&["semver(string) -> semver"], run!([Text(text)] => version(text, false))),
    (&["isSemver(string) -> bool"], run!([Text(text)] => Ok(Bool(version(text, false).is_ok())))),
    (&["<semver>.major() -> int"], run!([Semver(version)] => Ok(Int(version.major().cast_signed())))),
    (&["<semver>.minor() -> int"], run!([Semver(version)] => Ok(Int(version.minor().cast_signed())))),
    (&["<semver>.patch() -> int"], run!([Semver(version)] => Ok(Int(version.patch().cast_signed())))),
    (
        &["<quantity>.compareTo(quantity) -> int", "<semver>.compareTo(semver) -> int"],
        run!([left, right] => Ok(Int(compare(left, right)? as i64))),
    ),
    (
        &["<quantity>.isLessThan(quantity) -> bool", "<semver>.isLessThan(semver) -> bool"],
        run!([left, right] => Ok(Bool(compare(left, right)?.is_lt()))),
    ),
    (
        &["<quantity>.isGreaterThan(quantity) -> bool", "<semver>.isGreaterThan(semver) -> bool"],
        run!([left, right] => Ok(Bool(compare(left, right)?.is_gt()))),
    ),
];

/// Kubernetes has these, in a later version of the library than kro asks for.
pub const LOOSE_VERSIONS: Table = &[
    (&["semver(string, bool) -> semver"], run!([Text(text), Bool(is_loose)] => version(text, *is_loose))),
    (
        &["isSemver(string, bool) -> bool"],
        run!([Text(text), Bool(is_loose)] => Ok(Bool(version(text, *is_loose).is_ok()))),
    ),
];

fn query<'a>(url: &Url, budget: &Budget) -> Outcome<'a> {
    let entry = |(key, values): (String, Vec<String>)| {
        Ok((Value::text(key), texts(values.iter().map(String::as_str), budget)?))
    };
    Map::new(url.query().into_iter().map(entry).collect::<Result<_, Fault>>()?, budget).map(Value::Map)
}

fn amount(value: &Value<'_>) -> Result<Quantity, Fault> {
    match value {
        Amount(amount) => Ok(**amount),
        Int(number) => Ok((*number).into()),
        _ => Err(Fault::Types),
    }
}

fn plus<'a>(left: Quantity, right: Quantity) -> Outcome<'a> {
    Ok(Amount(left.plus(right).ok_or(OVERFLOW)?.into()))
}

fn compare(left: &Value<'_>, right: &Value<'_>) -> Result<Ordering, Fault> {
    match (left, right) {
        (Amount(left), Amount(right)) => Ok(left.compare(right)),
        (Semver(left), Semver(right)) => Ok(left.cmp(right)),
        _ => Err(Fault::Types),
    }
}

/// A loose version may have a `v`, leading zeros, and no minor or patch number.
fn version<'a>(text: &str, is_loose: bool) -> Outcome<'a> {
    let is_short_with_suffix =
        text.split(['-', '+']).next().is_some_and(|it| it != text && it.split('.').count() < 3);
    let parsed =
        if is_loose && !is_short_with_suffix { Version::parse(text) } else { Version::parse_strict(text) };
    Ok(Semver(parsed.or(Err(Fault::Invalid("the text is not a version such as 1.2.3")))?.into()))
}
