//! Everything that is kept by time. Each kind of [`Record`] has its own lifetime and its own share of
//! the size limit, and all kinds are stored, found, trimmed and exported in one way.
//!
//! A record's value is a protobuf message, so it can gain fields with no new store format. To add a
//! kind, give it a number in [`RecordKind`], and a message that makes a [`Record`].

mod certificates;
mod coverage;
mod damage;
mod limits;
mod periods;
mod usage;
mod watermark;

use serde::{Deserialize, Serialize};

pub use self::certificates::{Certificate, CertificateFilter, Delivery};
pub use self::coverage::{AGGREGATOR, CLIENTS, Coverage, Gap, Watched};
pub use self::damage::{Damage, Damaged};
pub use self::limits::{Dropped, HistoryLimits, excess};
pub use self::periods::{PeriodFigures, Resolution};
pub use self::usage::{Grouping, Held, USAGE, UsageDay, UsageKey, UsageSum, UsageSums};
pub use self::watermark::Watermark;
use crate::sources::id_of;
use crate::{Micros, PolicyKey, TimeRange};

/// How many values a record can be found by, besides its owner.
pub const TAGS: usize = 4;

/// The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordKind {
    FiveMinutes = 1,
    Hour = 2,
    Violation = 3,
    Watermark = 4,
    Watched = 5,
    Dropped = 6,
    Damage = 7,
    /// The bytes of a damaged row.
    SetAside = 8,
    Usage = 9,
    Certificate = 10,
    /// What one sender of certificates has delivered.
    Delivery = 11,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub kind: u8,
    /// Unique within the kind.
    pub id: i64,
    /// The times that it is about. It expires by the last.
    pub first: Micros,
    pub last: Micros,
    /// Whose it is, usually a [`tag`] of a namespace. Owners share their kind's space fairly.
    pub owner: i64,
    /// Zero where there is none.
    pub tags: [i64; TAGS],
    pub value: Vec<u8>,
}

/// Records of one kind that overlap a range, latest first.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    pub kind: RecordKind,
    pub by: Option<Lookup>,
    pub range: TimeRange,
    /// The `last` and `id` of the record to go on after.
    pub after: Option<(Micros, i64)>,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Lookup {
    Owner(i64),
    /// A place in [`Record::tags`], and its value.
    Tag(usize, i64),
}

impl RecordKind {
    pub const ALL: [Self; 11] = [
        Self::FiveMinutes,
        Self::Hour,
        Self::Violation,
        Self::Watermark,
        Self::Watched,
        Self::Dropped,
        Self::Damage,
        Self::SetAside,
        Self::Usage,
        Self::Certificate,
        Self::Delivery,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::FiveMinutes => "five-minutes",
            Self::Hour => "hour",
            Self::Violation => "violation",
            Self::Watermark => "watermark",
            Self::Watched => "watched",
            Self::Dropped => "dropped",
            Self::Damage => "damage",
            Self::SetAside => "set-aside",
            Self::Usage => "usage",
            Self::Certificate => "certificate",
            Self::Delivery => "delivery",
        }
    }
}

impl Record {
    /// A record of one moment, with no owner and no tags.
    pub fn new(kind: RecordKind, id: i64, time: Micros, value: Vec<u8>) -> Self {
        Self { kind: kind as u8, id, first: time, last: time, value, ..Self::default() }
    }

    /// About what it takes in a database, with its index entries and the pages' free space.
    pub fn size(&self) -> i64 {
        let indexes = 3 + self.tags.iter().filter(|tag| **tag != 0).count();
        (64 + self.value.len() * 5 / 4 + 44 * indexes) as i64
    }
}

impl Selection {
    pub fn all(kind: RecordKind, limit: usize) -> Self {
        let range = TimeRange { since: Micros::MIN, until: Micros::MAX };
        Self { kind, by: None, range, after: None, limit }
    }
}

/// What a text is found by. It is never zero.
pub fn tag(parts: &[&str]) -> i64 {
    id_of(&Vec::from_iter(parts.iter().map(|it| it.as_bytes()))) as i64 | 1
}

/// An id that sorts by a count of periods, so that what is written together is stored together.
fn timed_id(period: i64, tag: i64) -> i64 {
    const TAG_BITS: u32 = 39;
    (period << TAG_BITS | (tag as u64 >> (64 - TAG_BITS)) as i64) & i64::MAX
}

/// A policy, as a record's value names it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct PolicyName {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) engine: String,
    #[prost(string, tag = "3")]
    pub(crate) cluster: String,
}

impl From<&PolicyKey> for PolicyName {
    fn from(key: &PolicyKey) -> Self {
        let [name, engine, cluster] = key.names().map(String::from);
        Self { name, engine, cluster }
    }
}

impl From<PolicyName> for PolicyKey {
    fn from(PolicyName { name, engine, cluster }: PolicyName) -> Self {
        Self { name: name.into(), engine: engine.into(), cluster: cluster.into() }
    }
}
