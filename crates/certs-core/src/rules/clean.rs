//! When a request is deleted.

use jiff::{SignedDuration, Timestamp};

const SETTLED: SignedDuration = SignedDuration::from_hours(1);
const UNSETTLED: SignedDuration = SignedDuration::from_hours(24);

/// The times that matter in a request's life. Those of conditions are their `lastUpdateTime`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub created: Option<Timestamp>,
    pub approved: Option<Timestamp>,
    pub denied: Option<Timestamp>,
    pub failed: Option<Timestamp>,
    /// Whether the request has any condition, of whatever type.
    pub has_conditions: bool,
    pub issued: bool,
    /// Absent also when the certificate cannot be read.
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deadline {
    pub at: Timestamp,
    /// Why the request is deleted, such as `NeverIssued`.
    pub reason: &'static str,
}

impl History {
    /// The earliest deadline that applies. There is none for a request that holds only other
    /// controllers' conditions, since someone is at work on it.
    pub fn deadline(&self) -> Option<Deadline> {
        let after = |time: Option<Timestamp>, wait| time?.checked_add(wait).ok();
        let issued = self.issued && self.approved.is_some();
        [
            ("Issued", after(self.approved.filter(|_| issued), SETTLED)),
            ("Expired", self.expires.filter(|_| issued)),
            ("Denied", after(self.denied, SETTLED)),
            ("Failed", after(self.failed, SETTLED)),
            ("NeverDecided", after(self.created.filter(|_| !self.has_conditions), UNSETTLED)),
            ("NeverIssued", after(self.approved.filter(|_| !issued), UNSETTLED)),
        ]
        .into_iter()
        .filter_map(|(reason, at)| Some(Deadline { at: at?, reason }))
        .min_by_key(|deadline| deadline.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minutes: i64) -> Option<Timestamp> {
        Timestamp::from_second(minutes * 60).ok()
    }

    #[test]
    fn each_state_has_its_deadline() {
        let pending = History { created: minute(0), ..History::default() };
        let noted = History { has_conditions: true, ..pending };
        let approved = History { approved: minute(10), ..noted };
        let issued = History { issued: true, expires: minute(9999), ..approved };
        for (history, expected) in [
            (pending, Some((1440, "NeverDecided"))),
            (History { issued: true, expires: minute(1), ..pending }, Some((1440, "NeverDecided"))),
            (noted, None),
            (approved, Some((1450, "NeverIssued"))),
            (issued, Some((70, "Issued"))),
            (History { expires: None, ..issued }, Some((70, "Issued"))),
            (History { expires: minute(20), ..issued }, Some((20, "Expired"))),
            (History { denied: minute(5), ..noted }, Some((65, "Denied"))),
            (History { failed: minute(30), ..approved }, Some((90, "Failed"))),
            (History { denied: Some(Timestamp::MAX), ..noted }, None),
        ] {
            let found = history.deadline().map(|d| (d.at.as_second() / 60, d.reason));
            assert_eq!(found, expected, "{history:?}");
        }
    }
}
