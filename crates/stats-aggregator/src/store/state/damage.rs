//! Notes damaged rows, so that the store can go on without them and say what it lacks.
//!
//! A reader cannot write, so what it finds is held here until the next commit. If that never comes,
//! the row is still there to be found again.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use purser_stats_core::history::{Damage, Damaged, Record, RecordKind, Selection};
use purser_stats_core::{
    Corrupt, DAY, MINUTE, Micros, Policy, PolicyId, PolicyRegistry, Row, TimeRange,
};

use super::StoreState;
use crate::store::database::DbError;

const MAX_SET_ASIDE_BYTES: usize = 64 << 10;

pub(super) struct DamageLog {
    /// The time of the open transaction.
    pub(super) now: Micros,
    retention: Micros,
    /// By id, each with the bytes of its row.
    unsaved: BTreeMap<i64, (Damage, Vec<u8>)>,
    nameless_policies: Vec<PolicyId>,
    /// Their rows are deleted, or every load would find them again.
    lost_senders: BTreeSet<String>,
}

impl DamageLog {
    pub(super) fn new(retention: Micros) -> Self {
        Self {
            now: 0,
            retention,
            unsaved: BTreeMap::new(),
            nameless_policies: Vec::new(),
            lost_senders: BTreeSet::new(),
        }
    }

    pub(super) fn check<T>(
        &mut self,
        row: &Row<'_>,
        is_intact: bool,
        registry: &PolicyRegistry,
        decode: impl Fn(&Row<'_>) -> Result<T, Corrupt>,
    ) -> Option<T> {
        let value = is_intact.then(|| decode(row).ok()).flatten();
        if value.is_none() {
            self.note(row, registry);
        }
        value
    }

    pub(super) fn note(&mut self, row: &Row<'_>, registry: &PolicyRegistry) {
        let minute =
            |time: Micros| TimeRange { since: time, until: time.saturating_add(1) }.aligned(MINUTE);
        let damaged = match row {
            Row::Policy { .. } => Damaged::AnyFigures(
                "the name of a policy, whose figures are now under (damaged)",
                TimeRange::default(),
            ),
            Row::Sender { name, .. } => {
                self.lost_senders.insert((*name).into());
                Damaged::Sender
            }
            Row::Slot { place, .. } => match registry.get(place.policy) {
                Some(policy) => Damaged::Figures(&policy.key),
                None => Damaged::AnyFigures("the totals of some policy", TimeRange::default()),
            },
            Row::KvEntry { .. } => Damaged::AnyFigures(
                "a source's baseline, and what it counted in one round",
                minute(self.now),
            ),
            Row::Journal { time, .. } => {
                Damaged::AnyFigures("the stats of one commit", minute(*time))
            }
            Row::Record(record) => {
                let kind = RecordKind::ALL.into_iter().find(|it| *it as u8 == record.kind);
                // Whole days, so that many damaged records are few losses.
                Damaged::Records(
                    kind,
                    TimeRange { since: record.first, until: record.last.saturating_add(1) }
                        .aligned(DAY),
                )
            }
        };
        let mut damage = Damage::new(damaged, self.retention, self.now);
        if self.unsaved.len() > Damage::MAX_NAMED {
            damage = Damage::of_many([damage], self.now);
        }
        self.unsaved.entry(damage.id()).or_insert_with(|| {
            tracing::error!(lost = damage.what, "a stored row is damaged, and is set aside");
            let mut bytes = Vec::new();
            row.append_to(&mut bytes);
            (damage, bytes[..bytes.len().min(MAX_SET_ASIDE_BYTES)].into())
        });
    }

    /// Stores a policy's stand-in, so that its row is not found damaged at every start.
    pub(super) fn replace_policy(&mut self, id: PolicyId) {
        if !self.nameless_policies.contains(&id) {
            self.nameless_policies.push(id);
        }
    }

    pub(super) fn lost_senders(&self) -> impl Iterator<Item = &String> {
        self.lost_senders.iter()
    }

    pub(super) fn is_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    pub(super) fn unsaved_records(&self) -> impl Iterator<Item = Row<'static>> {
        let records = self.unsaved.iter().flat_map(|(id, (damage, bytes))| {
            [damage.to_record(), Record::new(RecordKind::SetAside, *id, self.now, bytes.clone())]
        });
        records.map(|it| Row::Record(Cow::Owned(it)))
    }

    pub(super) fn unsaved_rows(&self) -> Vec<Row<'static>> {
        let policies = self
            .nameless_policies
            .iter()
            .map(|&id| Row::Policy { id, policy: Policy::damaged(id) });
        policies.chain(self.unsaved_records()).collect()
    }

    pub(super) fn saved(&mut self) {
        self.unsaved.clear();
        self.nameless_policies.clear();
        self.lost_senders.clear();
    }
}

impl StoreState {
    /// All that still matters. Call it after reading, which may find more.
    pub(in crate::store) fn damage(&mut self, now: Micros) -> Result<Vec<Damage>, DbError> {
        let mut selection = Selection::all(RecordKind::Damage, Damage::MAX_NAMED + 1);
        selection.range.since = now;
        let stored = self.select(selection, Damage::from_record)?.values();
        let unsaved = self.damage.unsaved.values().map(|(damage, _)| damage.clone());
        let all = BTreeMap::from_iter(stored.chain(unsaved).map(|it| (it.id(), it)));
        self.metrics.damage.set(all.values().filter(|it| it.found > now - DAY).count() as i64);
        Ok(if all.len() > Damage::MAX_NAMED {
            vec![Damage::of_many(all.into_values(), now)]
        } else {
            all.into_values().collect()
        })
    }

    /// Sets a damaged journal aside before any policy can take the number of one that is lost.
    pub(in crate::store) fn settle_damage(&mut self) -> Result<(), DbError> {
        self.read_journal()?;
        if self.damage.is_saved() { Ok(()) } else { self.fold() }
    }
}
