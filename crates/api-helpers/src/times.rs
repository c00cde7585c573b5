//! Times as people write and read them.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use purser_service::flags::long_duration;

const FORMS: &str = "expected a time ago such as 90m or 7d, a date such as 2026-01-31, or a time such as \
                     02:00, '2026-01-31 02:00' or 2026-01-31T02:00Z";

/// A time with no zone of its own is in `zone`.
pub fn parse_time(text: &str, zone: TimeZone) -> Result<Timestamp, &'static str> {
    read(text.trim(), &Timestamp::now().to_zoned(zone)).ok_or(FORMS)
}

/// In UTC, to the second.
pub fn time_text(time: Option<prost_types::Timestamp>) -> String {
    let time = time.and_then(|time| Timestamp::from_second(time.seconds).ok());
    time.map_or_else(|| "-".into(), |time| time.to_string())
}

fn read(text: &str, now: &Zoned) -> Option<Timestamp> {
    let text = &text.replace(" UTC", "Z");
    if text == "now" {
        return Some(now.timestamp());
    } else if let Ok(ago) = long_duration(text) {
        return now.timestamp().checked_sub(ago).ok();
    } else if let Some(time) = dated(text, now) {
        return Some(time);
    }
    // A time of day means the last time that it was.
    let clock = if text.find(':')? == 1 { format!("0{text}") } else { text.clone() };
    clock.get(..5)?.parse::<Time>().ok()?;
    let days = [now.date().tomorrow().ok()?, now.date(), now.date().yesterday().ok()?];
    days.into_iter()
        .filter_map(|day| dated(&format!("{day}T{clock}"), now))
        .find(|it| *it <= now.timestamp())
}

fn dated(text: &str, now: &Zoned) -> Option<Timestamp> {
    let local =
        || Some(text.parse::<DateTime>().ok()?.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    text.parse().ok().or_else(|| text.parse().ok().map(|it: Zoned| it.timestamp())).or_else(local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_write_them() {
        let now = "2026-03-10T09:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned(TimeZone::fixed(jiff::tz::offset(2)));
        for (text, expected) in [
            ("90m", "2026-03-10T07:30:00Z"),
            ("7d", "2026-03-03T09:00:00Z"),
            ("2026-03-09", "2026-03-08T22:00:00Z"),
            ("2026-03-09 02:00", "2026-03-09T00:00:00Z"),
            ("2026-03-09T02:00:30Z", "2026-03-09T02:00:30Z"),
            ("2026-03-09 02:00 UTC", "2026-03-09T02:00:00Z"),
            ("2026-03-09T02:00-05:00", "2026-03-09T07:00:00Z"),
            ("2:00", "2026-03-10T00:00:00Z"),
            ("23:00", "2026-03-09T21:00:00Z"),
            ("08:00Z", "2026-03-10T08:00:00Z"),
        ] {
            assert_eq!(read(text, &now).unwrap().to_string(), expected, "{text}");
        }
        for text in ["", "7", "03/09/2026", "2026-02-30", "25:00", "yesterday"] {
            assert_eq!(read(text, &now), None, "{text}");
        }
    }
}
