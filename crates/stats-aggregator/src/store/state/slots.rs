//! Moves the open minute into slots, and reads both back as one.

use std::sync::Arc;

use purser_stats_core::{
    Corrupt, Engine, Figures, Micros, OpenMinute, Place, PolicyId, PolicyKey, Row, Statuses,
    Stored, Tally, Window,
};

use super::StoreState;
use crate::store::database::{DbError, Deletion};
use crate::store::{Part, Record};

/// How many slots are held in memory, and sent to the database, at a time.
const SLOTS_AT_ONCE: usize = 1000;

impl StoreState {
    pub(super) fn fold_if_due(&mut self, now: Micros) -> Result<(), DbError> {
        if self.open.is_due(now) { self.fold() } else { Ok(()) }
    }

    /// Moves the open minute into its slots and empties the journal.
    pub(in crate::store) fn fold(&mut self) -> Result<(), DbError> {
        let tallies: Vec<_> = self.open.tallies().collect();
        for window in Window::ALL {
            let Some(slot) = self.open.slot(window) else { return Ok(()) };
            for chunk in tallies.chunks(SLOTS_AT_ONCE) {
                let places: Vec<_> =
                    chunk.iter().map(|(id, cause, _)| Place::new(slot, *id, *cause)).collect();
                let stored = self.db.slots(&places)?.into_iter().zip(chunk);
                let merged = stored.map(|(stored, (.., open))| merged(window, stored, open));
                let merged = merged.collect::<Result<Vec<_>, _>>()?;
                let rows = places.into_iter().zip(&merged);
                let rows: Vec<_> =
                    rows.map(|(place, figures)| Row::Slot { place, figures }).collect();
                self.db.put(&rows)?;
            }
        }
        let mut reported: Vec<_> = tallies.into_iter().map(|(id, ..)| id).collect();
        reported.dedup();
        let row = |id| Some(Row::Policy { id, policy: self.registry.get(id)?.clone() });
        self.db.put(&reported.into_iter().filter_map(row).collect::<Vec<_>>())?;
        self.db.delete(Deletion::Journal)?;
        self.open = OpenMinute::default();
        Ok(())
    }

    pub(in crate::store) fn read(
        &mut self,
        keys: &[Arc<PolicyKey>],
        parts: &[Part],
        now: Micros,
    ) -> Result<Vec<Record>, DbError> {
        let ids: Vec<_> = keys.iter().filter_map(|key| self.registry.id_of(key)).collect();
        let places = ids.iter().flat_map(|id| {
            parts.iter().flat_map(move |(cause, window)| {
                window.slots(now).map(move |slot| Place::new(slot, *id, *cause))
            })
        });
        let mut stored = self.db.slots(&places.collect::<Vec<_>>())?.into_iter();
        let is_observed = keys.iter().any(|key| Engine::named(&key.engine).is_some());
        let statuses = if is_observed { self.statuses()? } else { Statuses::default() };
        let mut records = Vec::with_capacity(ids.len());
        for id in ids {
            let policy = self.registry.get(id).cloned().ok_or(Corrupt::PolicyNumber(id))?;
            let is_behind = statuses.is_behind(&policy.key, now);
            let mut record = Record { policy, read_at: now, is_behind, parts: Vec::new() };
            for &part in parts {
                let tally = self.read_part(&mut stored, id, part, now)?;
                record.parts.extend((!tally.figures.is_empty()).then_some((part, tally)));
            }
            records.push(record);
        }
        Ok(records)
    }

    fn read_part(
        &self,
        stored: &mut impl Iterator<Item = Option<Vec<u8>>>,
        id: PolicyId,
        (cause, window): Part,
        now: Micros,
    ) -> Result<Tally, Corrupt> {
        let mut sum = Tally::default();
        for (slot, stored) in window.slots(now).zip(stored) {
            let open = self.open.get(id, cause).filter(|_| self.open.slot(window) == Some(slot));
            if window == Window::Total {
                sum = decoded(stored)?;
                open.into_iter().for_each(|open| sum.merge(open));
                sum.settle();
            } else {
                sum.figures.merge(&decoded(stored)?);
                open.into_iter().for_each(|open| sum.figures.merge(&open.figures));
            }
        }
        Ok(sum)
    }
}

/// A stored slot with the open minute added. Only totals have breakdowns.
fn merged(window: Window, stored: Option<Vec<u8>>, open: &Tally) -> Result<Vec<u8>, Corrupt> {
    if window == Window::Total {
        let mut tally: Tally = decoded(stored)?;
        tally.merge(open);
        return Ok(tally.to_bytes());
    }
    let mut figures: Figures = decoded(stored)?;
    figures.merge(&open.figures);
    Ok(figures.to_bytes())
}

fn decoded<T: Stored + Default>(stored: Option<Vec<u8>>) -> Result<T, Corrupt> {
    stored.map_or_else(|| Ok(T::default()), |bytes| T::from_bytes(&bytes))
}
