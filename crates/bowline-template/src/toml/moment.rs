//! TOML's dates and times as Go times. One that has no offset is marked by the name of its zone.

use crate::time::{Time, Zone};

/// The layout of each form, with the name of its zone.
const FORMS: [(&str, &str); 7] = [
    ("2006-01-02T15:04:05.999999999Z07:00", ""),
    ("2006-01-02T15:04:05.999999999", "datetime-local"),
    ("2006-01-02", "date-local"),
    ("15:04:05.999999999", "time-local"),
    ("2006-01-02T15:04Z07:00", ""),
    ("2006-01-02T15:04", "datetime-local"),
    ("15:04", "time-local"),
];

pub(super) fn parse(text: &str) -> Option<Time> {
    FORMS.iter().find_map(|&(layout, zone)| {
        let zone = if zone.is_empty() { Zone::UTC } else { Zone::Fixed { offset: 0, name: zone.to_owned() } };
        Time::parse(layout, text, zone)
    })
}

pub(super) fn format(time: &Time) -> String {
    let zone = time.format("MST");
    time.format(FORMS.iter().find(|(_, name)| *name == zone).unwrap_or(&FORMS[0]).0)
}
