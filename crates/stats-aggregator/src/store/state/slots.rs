//! Moves the open minute into slots, and reads both back as one.

use std::sync::Arc;

use purser_stats_core::{
    Cause, Corrupt, Engine, Figures, Micros, Place, PolicyId, PolicyKey, Row, Statuses, Stored,
    Tally, Window,
};

use super::StoreState;
use crate::store::database::{DbError, Deletion, Keys};
use crate::store::{Part, Reading};

/// How many slots are held in memory, and sent to the database, at a time.
const SLOTS_AT_ONCE: usize = 1000;

impl StoreState {
    pub(super) fn fold_if_due(&mut self, now: Micros) -> Result<(), DbError> {
        if self.open.is_due(now) { self.fold() } else { Ok(()) }
    }

    /// Moves the open minute into its slots and its periods, and empties the journal.
    pub(in crate::store) fn fold(&mut self) -> Result<(), DbError> {
        self.read_journal()?;
        let open = std::mem::take(&mut self.open);
        let Some(time) = open.time() else { return Ok(()) };
        let tallies: Vec<_> = open.tallies().collect();
        self.add_to_slots(&Window::ALL, &tallies, time)?;
        let mut reported: Vec<_> = tallies.into_iter().map(|(id, ..)| id).collect();
        reported.dedup();
        let row = |id| Some(Row::Policy { id, policy: self.registry.get(id)?.clone() });
        self.db.put(&reported.into_iter().filter_map(row).collect::<Vec<_>>())?;
        self.db.delete(Deletion::Journal)
    }

    /// Adds what happened at `time` to some windows' slots, and to the history.
    pub(super) fn add_to_slots(
        &mut self,
        windows: &[Window],
        tallies: &[(PolicyId, Cause, &Tally)],
        time: Micros,
    ) -> Result<(), DbError> {
        for chunk in tallies.chunks(SLOTS_AT_ONCE) {
            for window in windows {
                let places = Vec::from_iter(
                    chunk
                        .iter()
                        .map(|(id, cause, _)| Place::new(window.slot_at(time), *id, *cause)),
                );
                let stored = self.find(Keys::Slots(&places), decode)?.into_iter().zip(chunk);
                let merged =
                    Vec::from_iter(stored.map(|(stored, (.., more))| {
                        merged(*window, stored.unwrap_or_default(), more)
                    }));
                let rows = places
                    .into_iter()
                    .zip(&merged)
                    .map(|(place, figures)| Row::Slot { place, figures });
                self.db.put(&Vec::from_iter(rows))?;
            }
            let named = chunk.iter().filter_map(|(id, cause, tally)| {
                Some((self.registry.get(*id)?.key.clone(), *cause, *tally))
            });
            self.add_to_periods(&Vec::from_iter(named), time)?;
        }
        Ok(())
    }

    pub(in crate::store) fn read(
        &mut self,
        keys: &[Arc<PolicyKey>],
        parts: &[Part],
        now: Micros,
    ) -> Result<Vec<Reading>, DbError> {
        self.read_journal()?;
        let ids: Vec<_> = keys.iter().filter_map(|key| self.registry.id_of(key)).collect();
        let places = ids.iter().flat_map(|id| {
            parts.iter().flat_map(move |(cause, window)| {
                window.slots(now).map(move |slot| Place::new(slot, *id, *cause))
            })
        });
        let mut stored = self.find(Keys::Slots(&places.collect::<Vec<_>>()), decode)?.into_iter();
        let damage = self.damage(now)?;
        let is_observed = keys.iter().any(|key| Engine::named(&key.engine).is_some());
        let statuses = if is_observed { self.statuses()? } else { Statuses::default() };
        let mut readings = Vec::with_capacity(ids.len());
        for id in ids {
            let policy = self.registry.get(id).cloned().ok_or(Corrupt::PolicyNumber(id))?;
            let damaged = Vec::from_iter(
                damage.iter().filter(|it| it.affects_totals(&policy)).map(|it| it.what.clone()),
            );
            let is_behind = statuses.is_behind(&policy.key, now);
            let mut reading =
                Reading { policy, read_at: now, is_behind, damaged, parts: Vec::new() };
            for &part in parts {
                let tally = self.read_part(&mut stored, id, part, now);
                reading.parts.extend((!tally.figures.is_empty()).then_some((part, tally)));
            }
            readings.push(reading);
        }
        Ok(readings)
    }

    fn read_part(
        &self,
        stored: &mut impl Iterator<Item = Option<Tally>>,
        id: PolicyId,
        (cause, window): Part,
        now: Micros,
    ) -> Tally {
        let mut sum = Tally::default();
        for (slot, stored) in window.slots(now).zip(stored) {
            let open = self.open.get(id, cause).filter(|_| self.open.slot(window) == Some(slot));
            if window == Window::Total {
                sum = stored.unwrap_or_default();
                open.into_iter().for_each(|open| sum.merge(open));
                sum.settle();
            } else {
                stored.iter().chain(open).for_each(|it| sum.figures.merge(&it.figures));
            }
        }
        sum
    }
}

/// A stored slot with more added. Only totals have breakdowns.
fn merged(window: Window, mut stored: Tally, more: &Tally) -> Vec<u8> {
    if window == Window::Total {
        stored.merge(more);
        return stored.to_bytes();
    }
    stored.figures.merge(&more.figures);
    stored.figures.to_bytes()
}

pub(super) fn decode(row: &Row<'_>) -> Result<Tally, Corrupt> {
    match row {
        Row::Slot { place, figures } if place.position == 0 => Tally::from_bytes(figures),
        Row::Slot { figures, .. } => Figures::from_bytes(figures).map(Tally::from),
        _ => Err(Corrupt::Row),
    }
}
