//! A start time, as people type it.

use jiff::civil::{DateTime, Time, Weekday};
use jiff::{Span, Timestamp, Zoned};

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn parse(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let time = resolve(&text.trim().to_ascii_lowercase(), now).ok_or(
        "give a date such as 2027-01-04, a time such as 14:30 or \"2027-01-04 14:30\", \
         an age such as 2h or 3d, or today, yesterday or a weekday",
    )?;
    if time > now.timestamp() { Err("that is in the future".to_owned()) } else { Ok(time) }
}

fn resolve(text: &str, now: &Zoned) -> Option<Timestamp> {
    let weekday = WEEKDAYS.iter().zip(Weekday::Monday.cycle_forward());
    let mut weekday = weekday.filter(|(name, _)| text.len() >= 3 && name.starts_with(text));
    let days_ago = match text {
        "today" => Some(0),
        "yesterday" => Some(1),
        _ => weekday.next().map(|(_, day)| now.weekday().since(day)),
    };
    let local = |time: DateTime| Some(time.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    if let Some(days) = days_ago {
        local(now.date().checked_sub(Span::new().days(days)).ok()?.into())
    } else if let Ok(time) = text.parse::<Timestamp>() {
        Some(time)
    } else if let Ok(time) = text.parse::<DateTime>() {
        local(time)
    } else if let Ok(time) = Time::strptime("%H:%M", text).or(Time::strptime("%H:%M:%S", text)) {
        let day = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
        local(day.to_datetime(time))
    } else {
        Some(now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_type_is_understood_in_their_time_zone() {
        let now: Zoned = "2027-01-06T15:00+02:00[+02:00]".parse().unwrap();
        for (text, expected) in [
            ("2027-01-04", "2027-01-03T22:00:00Z"),
            ("2027-01-04 09:30", "2027-01-04T07:30:00Z"),
            ("2027-01-04T09:30:00Z", "2027-01-04T09:30:00Z"),
            ("9:30", "2027-01-06T07:30:00Z"),
            ("23:00", "2027-01-05T21:00:00Z"),
            ("2h", "2027-01-06T11:00:00Z"),
            ("90m", "2027-01-06T11:30:00Z"),
            ("3 days ago", "2027-01-03T13:00:00Z"),
            ("1w", "2026-12-30T13:00:00Z"),
            ("today", "2027-01-05T22:00:00Z"),
            (" Yesterday", "2027-01-04T22:00:00Z"),
            ("mon", "2027-01-03T22:00:00Z"),
            ("Thursday", "2026-12-30T22:00:00Z"),
        ] {
            assert_eq!(parse(text, &now).map(|it| it.to_string()), Ok(expected.into()), "{text}");
        }
        for text in ["", "2", "soon", "01/04/2027", "2027-02-30", "2028-01-01", "99999999y"] {
            assert!(parse(text, &now).is_err(), "{text}");
        }
    }
}
