//! What a store has lost, kept so that each answer which lacks it can say so.

use prost::Message;

use super::{PolicyName, Record, RecordKind, tag};
use crate::{Corrupt, DAY, HOUR, MINUTE, Micros, Policy, PolicyKey, TimeRange};

/// What a damaged row held.
#[derive(Clone, Copy, Debug)]
pub enum Damaged<'a> {
    /// One policy's totals or recent figures.
    Figures(&'a PolicyKey),
    /// Part of the totals of any policy, and of their history around a time.
    AnyFigures(&'static str, TimeRange),
    Sender,
    /// Records of a kind, or of any, about some time in a range.
    Records(Option<RecordKind>, TimeRange),
}

#[derive(Clone, PartialEq, Message)]
pub struct Damage {
    /// What was lost, in words.
    #[prost(string, tag = "1")]
    pub what: String,
    #[prost(int64, tag = "2")]
    pub found: Micros,
    /// From this time on it affects no answer.
    #[prost(int64, tag = "3")]
    expires: Micros,
    #[prost(bool, tag = "4")]
    of_totals: bool,
    /// Absent if it may be any policy's.
    #[prost(message, optional, tag = "5")]
    policy: Option<PolicyName>,
    /// The [`RecordKind`]s that lack something between the two times.
    #[prost(uint32, repeated, tag = "6")]
    kinds: Vec<u32>,
    #[prost(int64, tag = "7")]
    since: Micros,
    #[prost(int64, tag = "8")]
    until: Micros,
}

impl Damage {
    /// Past this many, answers do not name each one.
    pub const MAX_NAMED: usize = 100;
    pub const BASELINES: &str = "some sources' baselines, and what they counted meanwhile";

    pub fn new(damaged: Damaged<'_>, retention: Micros, now: Micros) -> Self {
        let for_ever =
            Self { found: now, expires: Micros::MAX - 1, of_totals: true, ..Self::default() };
        let within = |kinds: &[RecordKind], TimeRange { since, until }, damage| Self {
            kinds: kinds.iter().map(|it| *it as u32).collect(),
            since,
            until,
            ..damage
        };
        match damaged {
            Damaged::Figures(key) => {
                let what = format!("some figures of the policy {}", key.name);
                Self { what, policy: Some(key.into()), ..for_ever }
            }
            Damaged::AnyFigures(what, range) => within(
                &[RecordKind::FiveMinutes, RecordKind::Hour],
                range,
                Self { what: what.into(), ..for_ever },
            ),
            Damaged::Sender => {
                let what = "a sender's sequences, so a resent batch may count twice".into();
                Self { what, expires: now + HOUR, ..for_ever }
            }
            Damaged::Records(kind, range) => {
                let what = match kind {
                    Some(RecordKind::FiveMinutes | RecordKind::Hour) => {
                        "a period of some policy's figures"
                    }
                    Some(RecordKind::Violation) => "a stored violation",
                    Some(RecordKind::Usage) => "a day of some namespace's or quota's usage",
                    Some(RecordKind::Certificate) => "the record of an issued certificate",
                    Some(RecordKind::Watermark) => {
                        "a count of what was read, so a violation may count twice"
                    }
                    _ => "part of the history",
                };
                let kinds = match &kind {
                    Some(RecordKind::Watermark) => &[RecordKind::Violation],
                    Some(
                        kind @ (RecordKind::FiveMinutes
                        | RecordKind::Hour
                        | RecordKind::Violation
                        | RecordKind::Usage
                        | RecordKind::Certificate),
                    ) => std::slice::from_ref(kind),
                    _ => &RecordKind::ALL[..],
                };
                let expires = range.until.min(now).saturating_add(retention).max(now + DAY);
                within(
                    kinds,
                    range,
                    Self { what: what.into(), expires, of_totals: false, ..for_ever },
                )
            }
        }
    }

    /// Stands for more than can be named.
    pub fn of_many(some: impl IntoIterator<Item = Self>, now: Micros) -> Self {
        let of_totals = some.into_iter().any(|it| it.of_totals);
        let range = TimeRange { since: 0, until: now }.aligned(DAY);
        let what = format!(
            "over {} parts of {}",
            Self::MAX_NAMED,
            if of_totals { "the store" } else { "the history" }
        );
        Self { what, of_totals, ..Self::new(Damaged::Records(None, range), Micros::MAX / 2, now) }
    }

    /// Whether baselines may be missing that no round has replaced yet.
    pub fn lacks_baselines(&self, now: Micros) -> bool {
        self.what == Self::BASELINES && now.saturating_sub(self.found) < 10 * MINUTE
    }

    /// A policy that was removed since has started again from zero.
    pub fn affects_totals(&self, policy: &Policy) -> bool {
        self.of_totals
            && policy.first_report <= self.found
            && self.policy.as_ref().is_none_or(|it| *it == PolicyName::from(&*policy.key))
    }

    pub fn affects_records(&self, kind: RecordKind, range: TimeRange) -> bool {
        self.kinds.contains(&(kind as u32)) && self.since < range.until && range.since < self.until
    }

    /// The same for the same loss, however often it is found.
    pub fn id(&self) -> i64 {
        let PolicyName { engine, cluster, .. } = self.policy.clone().unwrap_or_default();
        tag(&[
            &self.what,
            &engine,
            &cluster,
            &format!("{:?} {} {}", self.kinds, self.since, self.until),
        ])
    }

    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    pub fn to_record(&self) -> Record {
        let record = Record::new(RecordKind::Damage, self.id(), self.found, self.encode_to_vec());
        Record { last: self.expires, ..record }
    }
}
