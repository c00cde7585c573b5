//! Stores violations, together with what keeps them from counting twice.

use std::collections::BTreeMap;

use purser_stats_core::history::{CLIENTS, RecordKind, Watched, Watermark};
use purser_stats_core::violations::{
    Changes, Sighting, StoredViolation, Tallies, Violation, resolve_policies,
};
use purser_stats_core::{Cause, DAY, Micros, Window};

use super::StoreState;
use crate::store::database::DbError;

impl StoreState {
    /// Counts each by how far it is above its stored watermark.
    pub(in crate::store) fn add_sightings(
        &mut self,
        sightings: Vec<Sighting>,
        now: Micros,
    ) -> Result<(), DbError> {
        if sightings.is_empty() {
            return Ok(());
        }
        self.fold_if_due(now)?;
        let ids = Vec::from_iter(sightings.iter().map(|it| it.watermark.id));
        let stored = self.records(RecordKind::Watermark, &ids, Watermark::level_in)?;
        let (mut risen, mut new) = (BTreeMap::<_, Watermark>::new(), Vec::new());
        for (sighting, stored) in sightings.into_iter().zip(stored) {
            let watermark = sighting.watermark;
            let counted =
                risen.get(&watermark.id).map(|it| (it.level, now)).or(stored).unwrap_or_default();
            if watermark.level > counted.0 {
                risen.insert(watermark.id, watermark);
                new.extend(sighting.above(counted));
            }
        }
        self.put_records(
            RecordKind::Watermark,
            &Vec::from_iter(risen.values().map(|it| it.to_record(now))),
        )?;
        self.add_violations(new, now)?;
        self.write_journal(std::iter::empty(), now)
    }

    pub(in crate::store) fn set_watermark(
        &mut self,
        watermark: Watermark,
        now: Micros,
    ) -> Result<(), DbError> {
        self.put_records(RecordKind::Watermark, &[watermark.to_record(now)])
    }

    /// Takes those of batches that are new. The caller writes the journal.
    pub(super) fn add_reported(
        &mut self,
        violations: Vec<Violation>,
        now: Micros,
    ) -> Result<(), DbError> {
        let mut watched = Watched::new("", CLIENTS, 365 * DAY);
        let oldest = now - self.options.history.kept(RecordKind::Violation);
        violations.iter().for_each(|it| watched.add(it.request.time.max(oldest)));
        self.watch(watched, now)?;
        self.add_violations(violations, now)
    }

    fn add_violations(
        &mut self,
        mut violations: Vec<Violation>,
        now: Micros,
    ) -> Result<(), DbError> {
        let (kind, history) = (RecordKind::Violation, self.options.history);
        let oldest = now - history.kept(kind);
        // Without their messages, a request's violations of one policy would be one row, counted for each.
        violations.retain(|it| {
            it.request.time >= oldest && !(it.is_further && self.options.omits_personal_data)
        });
        if violations.is_empty() {
            return Ok(());
        }
        for violation in &mut violations {
            violation.request.time = violation.request.time.min(now);
            violation.began = violation.began.max(oldest).min(violation.request.time);
            if self.options.omits_personal_data {
                violation.remove_personal_data();
            }
        }
        resolve_policies(&mut violations, &self.registry);
        let changes = Changes::of(&violations);
        let stored = self.records(kind, &changes.ids(), StoredViolation::from_record)?;
        self.put_records(kind, &changes.apply(stored, oldest, now))?;

        let Tallies { journal, earlier } = Tallies::of(&violations, &mut self.registry, now);
        self.increases = journal;
        for (time, tallies) in &earlier {
            let tallies =
                Vec::from_iter(tallies.iter().map(|(id, tally)| (*id, Cause::Admission, tally)));
            // An older period must not take the place of a newer one in a window's ring.
            let is_within =
                |window: &Window| *window != Window::LastFiveMinutes && *time >= window.start(now);
            self.add_to_slots(
                &Vec::from_iter(Window::ALL.into_iter().filter(is_within)),
                &tallies,
                *time,
            )?;
        }
        Ok(())
    }
}
