//! Numbers, times and labels as a reader expects them.

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::decide::label::Label;
use crate::decide::level::Level;
use crate::enforce::activity::Time;

/// Such as `50,000`.
pub fn number(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", self::number(thousands), number % 1000),
    }
}

/// Such as `1 file` or `2 directories`.
pub fn counted(count: u64, noun: &str) -> String {
    let noun = match noun.strip_suffix('y') {
        _ if count == 1 => noun.to_owned(),
        Some(stem) => format!("{stem}ies"),
        None if noun.ends_with('h') => format!("{noun}es"),
        None => format!("{noun}s"),
    };
    format!("{} {noun}", number(count))
}

pub fn bytes(count: u64) -> String {
    let units = [("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    match units.into_iter().find(|(_, size)| count as f64 >= *size) {
        Some((unit, size)) => format!("{:.1} {unit}", count as f64 / size),
        None => format!("{count} B"),
    }
}

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX)
}

pub fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned(TimeZone::system()).strftime(format).to_string()
}

pub fn minute(time: Timestamp) -> String {
    local(time, "%Y-%m-%d %H:%M")
}

pub fn label(label: Option<Label>) -> String {
    label.map_or("no label".to_owned(), |label| label.to_string())
}

/// A level's colour on a terminal.
pub fn level_style(level: Level) -> Style {
    match level {
        Level::Public => AnsiColor::Green.on_default(),
        Level::Internal => AnsiColor::Cyan.on_default(),
        Level::Confidential => AnsiColor::Yellow.on_default(),
        Level::Restricted => AnsiColor::Red.on_default(),
    }
}

/// Sorts the highest label first.
pub fn descending(label: Option<Label>) -> impl Ord + use<> {
    let names = label.map(|label| label.compartments.names());
    (std::cmp::Reverse((label.map(|label| label.level), names.map(<[_]>::len))), names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_well() {
        let texts = [counted(1, "push"), counted(2, "push"), counted(1_002_030, "directory")];
        assert_eq!(texts, ["1 push", "2 pushes", "1,002,030 directories"]);
        assert_eq!([999, 1000, 2_340_000].map(bytes), ["999 B", "1.0 kB", "2.3 MB"]);
    }
}
