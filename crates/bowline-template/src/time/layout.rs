//! Layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written, and formatting by them.

use super::{Reading, Time};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    ShortYear,
    Year,
    Month,
    Day,
    DayOfYear,
    Hour,
    HalfDayHour,
    Minute,
    Second,
}

impl Unit {
    /// The digits of the padded form.
    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::DayOfYear => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    None,
    Zeros,
    Spaces,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Literal(char),
    Number(Unit, Padding),
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    /// The spellings for before and after noon.
    HalfDay([&'static str; 2]),
    ZoneName,
    /// Hours, and minutes and seconds if there are that many `parts`. With `zulu`, UTC is written `Z`.
    Offset {
        zulu: bool,
        parts: usize,
        separator: &'static str,
    },
    Fraction {
        point: char,
        digits: usize,
        trimmed: bool,
    },
}

/// The first spelling that fits wins.
const SPELLINGS: [(&str, Element); 23] = {
    use Element::Number;
    [
        ("January", Element::MonthName { short: false }),
        ("Jan", Element::MonthName { short: true }),
        ("Monday", Element::WeekdayName { short: false }),
        ("Mon", Element::WeekdayName { short: true }),
        ("MST", Element::ZoneName),
        ("PM", Element::HalfDay(["AM", "PM"])),
        ("pm", Element::HalfDay(["am", "pm"])),
        ("2006", Number(Unit::Year, Padding::Zeros)),
        ("002", Number(Unit::DayOfYear, Padding::Zeros)),
        ("__2", Number(Unit::DayOfYear, Padding::Spaces)),
        ("_2", Number(Unit::Day, Padding::Spaces)),
        ("15", Number(Unit::Hour, Padding::Zeros)),
        ("01", Number(Unit::Month, Padding::Zeros)),
        ("02", Number(Unit::Day, Padding::Zeros)),
        ("03", Number(Unit::HalfDayHour, Padding::Zeros)),
        ("04", Number(Unit::Minute, Padding::Zeros)),
        ("05", Number(Unit::Second, Padding::Zeros)),
        ("06", Number(Unit::ShortYear, Padding::Zeros)),
        ("1", Number(Unit::Month, Padding::None)),
        ("2", Number(Unit::Day, Padding::None)),
        ("3", Number(Unit::HalfDayHour, Padding::None)),
        ("4", Number(Unit::Minute, Padding::None)),
        ("5", Number(Unit::Second, Padding::None)),
    ]
};

pub fn elements(mut layout: &str) -> impl Iterator<Item = Element> + Clone {
    std::iter::from_fn(move || {
        let mut chars = layout.chars();
        let (first, after) = (chars.next()?, chars.as_str());
        let special = match first {
            '-' | 'Z' => take_offset(first == 'Z', after),
            '.' | ',' => take_fraction(first, after),
            '_' if after.starts_with("2006") => None,
            _ => take_spelling(layout),
        };
        let (element, rest) = special.unwrap_or((Element::Literal(first), after));
        layout = rest;
        Some(element)
    })
}

fn take_spelling(layout: &str) -> Option<(Element, &str)> {
    SPELLINGS.iter().find_map(|&(spelling, element)| {
        let rest = layout.strip_prefix(spelling)?;
        let is_inside_word =
            matches!(spelling, "Jan" | "Mon") && rest.starts_with(|c: char| c.is_ascii_lowercase());
        (!is_inside_word).then_some((element, rest))
    })
}

fn take_offset(zulu: bool, layout: &str) -> Option<(Element, &str)> {
    [("070000", 3, ""), ("07:00:00", 3, ":"), ("0700", 2, ""), ("07:00", 2, ":"), ("07", 1, "")]
        .into_iter()
        .find_map(|(spelling, parts, separator)| {
            Some((Element::Offset { zulu, parts, separator }, layout.strip_prefix(spelling)?))
        })
}

fn take_fraction(point: char, layout: &str) -> Option<(Element, &str)> {
    let digit = layout.chars().next().filter(|digit| matches!(digit, '0' | '9'))?;
    let rest = layout.trim_start_matches(digit);
    let element = Element::Fraction { point, digits: layout.len() - rest.len(), trimmed: digit == '9' };
    (!rest.starts_with(|c: char| c.is_ascii_digit())).then_some((element, rest))
}

impl Time {
    pub fn format(&self, layout: &str) -> String {
        let (reading, (offset, zone_name)) = (self.reading(), self.zone.at(self.nanos));
        let civil = reading.civil;
        let mut text = String::new();
        for element in elements(layout) {
            match element {
                Element::Literal(c) => text.push(c),
                Element::Number(unit, padding) => text += &padded(reading.get(unit), unit.width(), padding),
                Element::MonthName { short } => text += shortened(MONTHS[civil.month() as usize - 1], short),
                Element::WeekdayName { short } => text += shortened(WEEKDAYS[reading.weekday()], short),
                Element::HalfDay(spellings) => text += spellings[usize::from(civil.hour() >= 12)],
                Element::ZoneName if zone_name.is_empty() => text += &offset_text(offset, 2, ""),
                Element::ZoneName => text += &zone_name,
                Element::Offset { zulu: true, .. } if offset == 0 => text.push('Z'),
                Element::Offset { parts, separator, .. } => text += &offset_text(offset, parts, separator),
                Element::Fraction { point, digits, trimmed } => {
                    let fraction = &format!("{point}{:09}", civil.subsec_nanosecond())[..=digits.min(9)];
                    text += if trimmed { fraction.trim_end_matches(['0', point]) } else { fraction };
                }
            }
        }
        text
    }
}

impl Reading {
    /// Days since Sunday.
    pub fn weekday(&self) -> usize {
        self.civil.weekday().to_sunday_zero_offset() as usize
    }

    fn get(&self, unit: Unit) -> i64 {
        match unit {
            Unit::ShortYear => self.year.abs() % 100,
            Unit::Year => self.year,
            Unit::Month => self.civil.month().into(),
            Unit::Day => self.civil.day().into(),
            Unit::DayOfYear => self.civil.day_of_year().into(),
            Unit::Hour => self.civil.hour().into(),
            Unit::HalfDayHour => i64::from(self.civil.hour() + 11) % 12 + 1,
            Unit::Minute => self.civil.minute().into(),
            Unit::Second => self.civil.second().into(),
        }
    }
}

pub fn shortened(name: &str, short: bool) -> &str {
    if short { &name[..3] } else { name }
}

fn padded(number: i64, width: usize, padding: Padding) -> String {
    match padding {
        Padding::None => number.to_string(),
        Padding::Zeros => format!("{number:0width$}", width = width + usize::from(number < 0)),
        Padding::Spaces => format!("{number:width$}"),
    }
}

fn offset_text(offset: i32, parts: usize, separator: &str) -> String {
    let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    let numbers = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|number| format!("{number:02}"));
    format!("{sign}{}", numbers[..parts].join(separator))
}
