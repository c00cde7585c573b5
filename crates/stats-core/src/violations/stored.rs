//! A stored row: every repeat of one violation, counted by time and by witness.

use std::collections::BTreeMap;

use prost::Message;

use super::{Action, Request, Violation, Witness, bare, refusal};
use crate::history::{PolicyName, Record, RecordKind, Resolution, tag};
use crate::observed::add_each;
use crate::{Corrupt, Engine, Micros};

/// The places in a record's tags.
pub(super) const WORKLOAD_TAG: usize = 0;
pub(super) const USER_TAG: usize = 1;
pub(super) const POLICY_TAG: usize = 2;
pub(super) const ACTION_TAG: usize = 3;

#[derive(Clone, PartialEq, Message)]
pub struct StoredViolation {
    #[prost(message, required, tag = "1")]
    pub(super) policy: PolicyName,
    /// An [`Action`].
    #[prost(uint32, tag = "2")]
    pub(super) action: u32,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "4")]
    pub(super) workload: String,
    #[prost(string, tag = "5")]
    pub(super) user: String,
    /// The latest.
    #[prost(string, tag = "6")]
    pub(super) message: String,
    #[prost(bool, tag = "7")]
    pub(super) is_dry_run: bool,
    #[prost(bool, tag = "8")]
    is_workload_resolved: bool,
    /// In order, one for five minutes or, when older, for an hour.
    #[prost(message, repeated, tag = "9")]
    pub(super) periods: Vec<Period>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Period {
    #[prost(int64, tag = "1")]
    pub(super) first: Micros,
    /// From the first to the last.
    #[prost(int64, tag = "2")]
    pub(super) length: Micros,
    /// By witness.
    #[prost(uint64, repeated, tag = "3")]
    pub(super) counts: Vec<u64>,
    /// Only in a row with no workload: by witness, the requests that are in rows with one.
    #[prost(uint64, repeated, tag = "4")]
    pub(super) named_elsewhere: Vec<u64>,
}

/// What some violations add to rows, by the rows' ids.
#[derive(Default)]
pub struct Changes<'a>(BTreeMap<i64, Vec<(&'a Violation, Part)>>);

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Itself,
    /// An audit event of the same request may name no workload. Its row must not count it again.
    Unnamed,
}

impl<'a> Changes<'a> {
    pub fn of(violations: &'a [Violation]) -> Self {
        let mut changes = Self::default();
        for violation in violations {
            let workload = &violation.request.workload;
            let mut add = |identity, part| {
                changes.0.entry(id(violation, identity)).or_default().push((violation, part))
            };
            add(&workload.identity, Part::Itself);
            if workload.is_generated && violation.witness != Witness::Audit {
                add("", Part::Unnamed);
            }
        }
        changes
    }

    pub fn ids(&self) -> Vec<i64> {
        self.0.keys().copied().collect()
    }

    /// `stored` holds the rows of [`ids`](Self::ids), in order. Periods before `oldest` are dropped.
    pub fn apply(
        &self,
        stored: Vec<Option<StoredViolation>>,
        oldest: Micros,
        now: Micros,
    ) -> Vec<Record> {
        let changed = self.0.iter().zip(stored).filter_map(|((id, changes), stored)| {
            let mut row = stored.unwrap_or_default();
            changes.iter().for_each(|(violation, part)| row.add(violation, *part));
            row.compact(oldest, now);
            row.to_record(*id)
        });
        changed.collect()
    }
}

/// Leaves out what one witness knows and another does not: a constraint's kind, a webhook's type,
/// and which user a controller is.
fn id(Violation { policy, action, message, request, .. }: &Violation, workload: &str) -> i64 {
    let (engine, name) = match Engine::named(&policy.engine) {
        Some(engine) if engine.is_webhook() => ("webhook", &*policy.name),
        Some(_) => (&*policy.engine, bare(&policy.name)),
        None => (&*policy.engine, &*policy.name),
    };
    let user = if request.workload.is_controlled { "" } else { &request.user };
    let dry_run = if request.is_dry_run { "dry run" } else { "" };
    let gist = refusal::gist(message);
    tag(&[
        &policy.cluster,
        engine,
        name,
        action.name(),
        &request.namespace,
        workload,
        user,
        &gist,
        dry_run,
    ])
}

impl StoredViolation {
    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    pub(super) fn action(&self) -> Action {
        Action::ALL.get(self.action as usize).copied().unwrap_or(Action::Deny)
    }

    fn add(&mut self, violation: &Violation, part: Part) {
        let Request { time, namespace, workload, user, is_dry_run } = &violation.request;
        if self.periods.is_empty() || violation.policy.name.len() >= self.policy.name.len() {
            self.policy = (&violation.policy).into();
        }
        (self.action, self.is_dry_run) = (violation.action as u32, *is_dry_run);
        self.namespace.clone_from(namespace);
        self.message.clone_from(&violation.message);
        if !user.is_empty() {
            self.user.clone_from(user);
        }
        if part == Part::Itself && (workload.is_resolved || !self.is_workload_resolved) {
            (self.workload, self.is_workload_resolved) =
                (workload.shown.clone(), workload.is_resolved);
        }
        let mut period =
            Period { first: violation.began, length: time - violation.began, ..Period::default() };
        let counts =
            if part == Part::Itself { &mut period.counts } else { &mut period.named_elsewhere };
        counts.resize(violation.witness as usize, 0);
        counts.push(violation.count);
        self.periods.push(period);
    }

    fn compact(&mut self, oldest: Micros, now: Micros) {
        let start = |period: &Period| {
            let is_recent = period.first >= Resolution::Hour.start(now - Resolution::FINE_FOR);
            if is_recent { Resolution::FiveMinutes } else { Resolution::Hour }.start(period.first)
        };
        self.periods.retain(|it| it.last() >= oldest);
        self.periods.sort_by_key(|it| it.first);
        self.periods.dedup_by(|later, earlier| {
            let is_same = start(later) == start(earlier);
            is_same.then(|| earlier.merge(later)).is_some()
        });
    }

    fn to_record(&self, id: i64) -> Option<Record> {
        let known = |text: &str| if text.is_empty() { 0 } else { tag(&[text]) };
        let mut tags = [0; crate::history::TAGS];
        tags[WORKLOAD_TAG] = known(bare(&self.workload));
        tags[USER_TAG] = known(&self.user);
        tags[POLICY_TAG] = known(bare(&self.policy.name));
        tags[ACTION_TAG] = i64::from(self.action) + 1;
        Some(Record {
            last: self.periods.iter().map(Period::last).max()?,
            owner: tag(&[&self.namespace]),
            tags,
            ..Record::new(
                RecordKind::Violation,
                id,
                self.periods.first()?.first,
                self.encode_to_vec(),
            )
        })
    }
}

impl Period {
    pub(super) fn last(&self) -> Micros {
        self.first.saturating_add(self.length)
    }

    /// `later` does not begin before this.
    pub(super) fn merge(&mut self, later: &Self) {
        self.length = self.last().max(later.last()).saturating_sub(self.first);
        for (sums, more) in
            [(&mut self.counts, &later.counts), (&mut self.named_elsewhere, &later.named_elsewhere)]
        {
            sums.resize(sums.len().max(more.len()), 0);
            add_each(sums, more);
        }
    }
}
