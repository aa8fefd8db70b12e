//! Reading a time by a layout.

use jiff::civil::Date;

use super::layout::{Element, MONTHS, Padding, Unit, WEEKDAYS, elements, shortened};
use super::{DAY_SECONDS, SECOND, Time, Zone, wall_nanos};

impl Time {
    /// A text that names no zone is taken to be in `local`.
    pub fn parse(layout: &str, text: &str, local: Zone) -> Option<Self> {
        let mut reader = Reader { rest: text, ..Reader::default() };
        let mut elements = elements(layout).peekable();
        while let Some(element) = elements.next() {
            if element == Element::Literal(' ') && elements.peek() == Some(&element) {
                continue;
            }
            reader.read(element)?;
            // Seconds may have a fraction that the layout does not show.
            let is_seconds = matches!(element, Element::Number(Unit::Second, _));
            let next_field = || elements.clone().find(|element| !matches!(element, Element::Literal(_)));
            if is_seconds && !matches!(next_field(), Some(Element::Fraction { .. })) {
                reader.read_fraction(None);
            }
        }
        reader.rest.is_empty().then(|| reader.into_time(local))?
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: Option<i16>,
    day: Option<i16>,
    day_of_year: Option<i16>,
    hour: i16,
    minute: i16,
    second: i16,
    nanosecond: i32,
    is_afternoon: Option<bool>,
    is_utc: bool,
    offset: Option<i32>,
    zone_name: &'a str,
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

impl<'a> Reader<'a> {
    fn read(&mut self, element: Element) -> Option<()> {
        match element {
            // Spaces stand for any number of them, and for none at the end.
            Element::Literal(' ') if self.rest.is_empty() => {}
            Element::Literal(' ') => self.rest = self.rest.strip_prefix(' ')?.trim_start_matches(' '),
            Element::Literal(c) => self.rest = self.rest.strip_prefix(c)?,
            Element::Number(unit, padding) => self.read_unit(unit, padding)?,
            Element::MonthName { short } => self.month = Some(self.name(&MONTHS, short)? + 1),
            Element::WeekdayName { short } => _ = self.name(&WEEKDAYS, short)?,
            Element::HalfDay(spellings) => self.is_afternoon = Some(self.one_of(&spellings)? == 1),
            Element::ZoneName => match self.take(zone_name_length(self.rest)?)? {
                "UTC" => self.is_utc = true,
                name => self.zone_name = name,
            },
            Element::Offset { zulu: true, .. } if self.one_of(&["Z"]).is_some() => self.is_utc = true,
            Element::Offset { parts, separator, .. } => {
                self.offset = Some(self.read_offset(parts, separator)?)
            }
            Element::Fraction { trimmed: true, .. } => _ = self.read_fraction(None),
            Element::Fraction { digits, .. } => self.read_fraction(Some(digits))?,
        }
        Some(())
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn one_of(&mut self, spellings: &[&str]) -> Option<usize> {
        let index = spellings.iter().position(|spelling| self.rest.starts_with(spelling))?;
        self.take(spellings[index].len()).and(Some(index))
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i16> {
        let comes_next =
            |name: &str| self.rest.get(..name.len()).is_some_and(|text| text.eq_ignore_ascii_case(name));
        let (index, name) =
            (0..).zip(names.iter().map(|name| shortened(name, short))).find(|(_, name)| comes_next(name))?;
        self.take(name.len()).and(Some(index))
    }

    /// Up to `width` digits, or with `exact` that many.
    fn number(&mut self, width: usize, exact: bool) -> Option<i16> {
        let length = leading_digits(self.rest).min(width);
        self.take(length).filter(|_| length == width || !exact)?.parse().ok()
    }

    fn read_unit(&mut self, unit: Unit, padding: Padding) -> Option<()> {
        if padding == Padding::Spaces {
            self.rest = (1..unit.width()).fold(self.rest, |rest, _| rest.strip_prefix(' ').unwrap_or(rest));
        }
        let number = self.number(unit.width(), padding == Padding::Zeros && unit != Unit::Hour)?;
        match (unit, number) {
            (Unit::ShortYear, ..69) => self.year = 2000 + number,
            (Unit::ShortYear, _) => self.year = 1900 + number,
            (Unit::Year, _) => self.year = number,
            (Unit::Month, 1..=12) => self.month = Some(number),
            (Unit::Day, _) => self.day = Some(number),
            (Unit::DayOfYear, _) => self.day_of_year = Some(number),
            (Unit::Hour, ..24) | (Unit::HalfDayHour, ..=12) => self.hour = number,
            (Unit::Minute, ..60) => self.minute = number,
            (Unit::Second, ..60) => self.second = number,
            _ => return None,
        }
        Some(())
    }

    fn read_offset(&mut self, parts: usize, separator: &str) -> Option<i32> {
        let sign = [1, -1][self.one_of(&["+", "-"])?];
        let mut offset = 0;
        for (before, most, seconds) in
            [("", 24, 3600), (separator, 60, 60), (separator, 60, 1)].into_iter().take(parts)
        {
            self.one_of(&[before])?;
            offset += seconds * i32::from(self.number(2, true).filter(|&number| number <= most)?);
        }
        Some(sign * offset)
    }

    /// A point and this many digits, or all that follow it. Nothing is consumed if they are not there.
    fn read_fraction(&mut self, length: Option<usize>) -> Option<()> {
        let text = self.rest.strip_prefix(['.', ','])?;
        let available = leading_digits(text);
        let length = Some(length.unwrap_or(available)).filter(|length| (1..=available).contains(length))?;
        self.nanosecond = format!("{:0<9.9}", &text[..length]).parse().ok()?;
        self.rest = &text[length..];
        Some(())
    }

    fn date(&self) -> Option<Date> {
        let Some(day_of_year) = self.day_of_year else {
            return Date::new(self.year, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8).ok();
        };
        let date = Date::new(self.year, 1, 1).ok()?.with().day_of_year(day_of_year).build().ok()?;
        let agrees =
            |stated: Option<i16>, actual: i8| stated.is_none_or(|stated| stated == i16::from(actual));
        (agrees(self.month, date.month()) && agrees(self.day, date.day())).then_some(date)
    }

    fn into_time(self, local: Zone) -> Option<Time> {
        let hour = match (self.is_afternoon, self.hour) {
            (Some(true), ..12) => self.hour + 12,
            (Some(false), 12) => 0,
            _ => self.hour,
        };
        let wall =
            wall_nanos(self.date()?.at(hour as i8, self.minute as i8, self.second as i8, self.nanosecond));
        Some(match (self.is_utc, self.offset, self.zone_name) {
            (true, ..) => Time { nanos: wall, zone: Zone::UTC },
            (_, Some(offset), name) => at_offset(wall, offset, name, local),
            (_, None, "") => Time::at_wall_clock(wall, local),
            (_, None, name) => in_abbreviated_zone(wall, name, local),
        })
    }
}

/// An offset that the local zone has at the time is taken for that zone.
fn at_offset(wall: i128, offset: i32, name: &str, local: Zone) -> Time {
    let nanos = wall - i128::from(offset) * SECOND;
    let (local_offset, local_name) = local.at(nanos);
    let is_local = offset == local_offset && (name.is_empty() || name == local_name);
    Time { nanos, zone: if is_local { local } else { Zone::Fixed { offset, name: name.to_owned() } } }
}

/// Only the local zone's abbreviations mean anything. With any other, the text is read as if it were UTC.
fn in_abbreviated_zone(wall: i128, name: &str, local: Zone) -> Time {
    let seasons = [0, 91, 182, 273].map(|days| local.at(wall + i128::from(days * DAY_SECONDS) * SECOND));
    if let Some((offset, _)) = seasons.into_iter().find(|(_, local_name)| local_name == name) {
        return Time { nanos: wall - i128::from(offset) * SECOND, zone: local };
    }
    let hours: i32 = name.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
    Time { nanos: wall, zone: Zone::Fixed { offset: hours * 3600, name: name.to_owned() } }
}

/// The length of what Go takes for the name of a zone at the start of `text`.
fn zone_name_length(text: &str) -> Option<usize> {
    if let Some(rest) = text.strip_prefix("GMT") {
        return Some(3 + signed_hours_length(rest).unwrap_or(0));
    }
    let capitals = &text[..text.bytes().take_while(u8::is_ascii_uppercase).count()];
    match capitals.len() {
        _ if text.starts_with("UTC") => Some(3),
        _ if text.starts_with("ChST") || text.starts_with("MeST") => Some(4),
        0 if text.len() >= 3 => signed_hours_length(text),
        3 => Some(3),
        length @ (4 | 5) if capitals.ends_with('T') || capitals == "WITA" => Some(length),
        _ => None,
    }
}

fn signed_hours_length(text: &str) -> Option<usize> {
    let unsigned = text.strip_prefix(['+', '-'])?;
    let length = leading_digits(unsigned);
    unsigned[..length].parse::<u8>().is_ok_and(|hours| hours < 24).then_some(1 + length)
}
