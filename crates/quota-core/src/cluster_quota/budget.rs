//! A limit on the hours for which pods hold resources, in each period of the calendar.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Amounts;
use super::schema;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["hours"]))]
pub struct Budget {
    /// When what was spent returns to zero. A week begins on Monday.
    period: Period,
    /// Where periods begin at midnight, as in Europe/Berlin. UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 64))]
    time_zone: Option<String>,
    /// For each resource, the amount times hours. 2 GPUs for 3 hours are 6, and 2Gi for 3 hours are 6Gi.
    #[schemars(schema_with = "schema::hours")]
    pub hours: Amounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
enum Period {
    Day,
    Week,
    #[default]
    Month,
}

/// The names of a budget whose hours are spent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Exhausted {
    pub(crate) names: BTreeSet<String>,
    /// The end of the period.
    pub(crate) until: Timestamp,
}

impl Exhausted {
    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

/// As in "budget of requests.cpu hours until 2027-01-01T00:00:00Z".
impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.names.iter().cloned()).join(" and ");
        write!(f, "budget of {names} hours until {}", self.until)
    }
}

impl Budget {
    /// The name of the time zone, if no zone has it. Periods are then in UTC.
    pub fn unknown_time_zone(&self) -> Option<&str> {
        self.time_zone.as_deref().filter(|it| TimeZone::get(it).is_err())
    }

    /// The period that a time is in. `None` at the ends of the calendar.
    pub(crate) fn period_at(&self, time: Timestamp) -> Option<Range<Timestamp>> {
        let zone = self.time_zone.as_deref().and_then(|it| TimeZone::get(it).ok());
        let zone = zone.unwrap_or(TimeZone::UTC);
        let today = zone.to_datetime(time).date();
        let (first, length) = match self.period {
            Period::Day => (today, 1.day()),
            Period::Week => {
                (today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?, 1.week())
            }
            Period::Month => (today.first_of_month(), 1.month()),
        };
        let midnight = |day: jiff::civil::Date| zone.to_timestamp(day.into()).ok();
        Some(midnight(first)?..midnight(first.checked_add(length).ok()?)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_period_follows_the_calendar_of_its_zone() {
        for (period, zone, time, expected) in [
            ("Month", "UTC", "2028-02-29T23:59:59Z", "2028-02-01T00:00:00Z..2028-03-01T00:00:00Z"),
            (
                "Month",
                "Asia/Tokyo",
                "2026-12-31T15:00:00Z",
                "2026-12-31T15:00:00Z..2027-01-31T15:00:00Z",
            ),
            (
                "Week",
                "No/Where",
                "2027-01-03T12:00:00Z",
                "2026-12-28T00:00:00Z..2027-01-04T00:00:00Z",
            ),
            (
                "Day",
                "Europe/Berlin",
                "2026-03-29T12:00:00Z",
                "2026-03-28T23:00:00Z..2026-03-29T22:00:00Z",
            ),
            // This day has no midnight.
            (
                "Day",
                "America/Santiago",
                "2024-09-08T12:00:00Z",
                "2024-09-08T04:00:00Z..2024-09-09T03:00:00Z",
            ),
        ] {
            let budget = Budget::deserialize(json!({"period": period, "timeZone": zone})).unwrap();
            assert_eq!(format!("{:?}", budget.period_at(time.parse().unwrap()).unwrap()), expected);
            assert_eq!(budget.unknown_time_zone().is_some(), zone == "No/Where");
        }
    }
}
