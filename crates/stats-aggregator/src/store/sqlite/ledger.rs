//! The file together with what is kept of it in memory, and the transactions that change both.

use std::path::Path;
use std::sync::Arc;

use purser_stats_core::{
    Admission, Batch, Directory, Figures, Journal, Micros, OpenMinute, Policy, PolicyId, PolicyKey,
    Refusal, Senders, Tally, Window,
};
use rusqlite::Connection;

use super::tables::{self, Slots};
use super::{Fault, schema};
use crate::store::{Meters, OpenError, Part, Record};

pub(super) struct Ledger {
    pub(super) db: Connection,
    max_policies: usize,
    meters: Meters,
    directory: Directory,
    senders: Senders,
    open: OpenMinute,
    /// The last commit, until it is added to `open`.
    journal: Journal,
    journal_time: Micros,
}

impl Ledger {
    pub(super) fn open(
        path: &Path,
        max_policies: usize,
        meters: Meters,
    ) -> Result<Self, OpenError> {
        let mut ledger = Self {
            db: schema::open(path)?,
            max_policies,
            meters,
            directory: Directory::new(max_policies),
            senders: Senders::default(),
            open: OpenMinute::default(),
            journal: Journal::default(),
            journal_time: 0,
        };
        ledger
            .reload()
            .map_err(|fault| OpenError::Other { path: path.into(), source: fault.into() })?;
        Ok(ledger)
    }

    /// Forgets everything that was not committed.
    pub(super) fn reload(&mut self) -> Result<(), Fault> {
        self.journal.clear();
        self.open = OpenMinute::default();
        self.directory = tables::load_directory(&self.db, self.max_policies)?;
        self.senders = tables::load_senders(&self.db)?;
        tables::replay_journal(&self.db, |bytes, time| {
            self.open.add(bytes, time, &mut self.directory)
        })?;
        self.update_gauges();
        Ok(())
    }

    /// Stores the batches that are new, and what identifies them, in one transaction.
    /// [`add_up`](Self::add_up) must follow.
    pub(super) fn commit<'a>(
        &mut self,
        batches: impl Iterator<Item = &'a Batch>,
        now: Micros,
    ) -> Result<Vec<Result<Admission, Refusal>>, Fault> {
        if self.open.is_due(now) {
            self.fold()?;
        }
        self.journal_time = now;
        let admissions = batches.map(|batch| self.admit(batch, now)).collect();

        let transaction = self.db.transaction()?;
        for (id, policy) in self.directory.take_added() {
            tables::add_policy(&transaction, id, policy)?;
        }
        for (sender, window) in self.senders.take_changes() {
            tables::set_sender(&transaction, &sender, window)?;
        }
        if !self.journal.bytes().is_empty() {
            tables::append_journal(&transaction, self.journal.bytes(), now)?;
        }
        transaction.commit()?;

        self.meters.overflowed.inc_by(self.directory.take_overflowed());
        self.update_gauges();
        Ok(admissions)
    }

    fn admit(&mut self, batch: &Batch, now: Micros) -> Result<Admission, Refusal> {
        let admission =
            batch.origin().map_or(Ok(Admission::New), |origin| self.senders.admit(origin, now))?;
        if admission == Admission::New {
            self.journal.append(batch, &mut self.directory, now);
        }
        Ok(admission)
    }

    /// Makes the last commit visible to reads.
    pub(super) fn add_up(&mut self) -> Result<(), Fault> {
        self.open.add(self.journal.bytes(), self.journal_time, &mut self.directory)?;
        self.journal.clear();
        Ok(())
    }

    /// Moves the open minute into its slots and empties the journal, in one transaction.
    pub(super) fn fold(&mut self) -> Result<(), Fault> {
        let transaction = self.db.transaction()?;
        let mut slots = Slots::new(&transaction)?;
        for window in Window::ALL {
            let Some(slot) = self.open.slot(window) else { return Ok(()) };
            for (id, cause, open) in self.open.tallies() {
                if window == Window::Total {
                    slots.update((slot, id, cause), |tally: &mut Tally| tally.merge(open))?;
                } else {
                    slots.update((slot, id, cause), |figures: &mut Figures| {
                        figures.merge(&open.figures)
                    })?;
                }
            }
        }
        drop(slots);
        for (id, policy) in
            self.open.tallies().filter_map(|(id, ..)| Some((id, self.directory.get(id)?)))
        {
            tables::set_last_report(&transaction, id, policy.last_report)?;
        }
        tables::clear_journal(&transaction)?;
        transaction.commit()?;
        self.open = OpenMinute::default();
        Ok(())
    }

    pub(super) fn policies(&self) -> Vec<Policy> {
        self.directory.policies().cloned().collect()
    }

    pub(super) fn read(
        &self,
        keys: &[Arc<PolicyKey>],
        parts: &[Part],
        now: Micros,
    ) -> Result<Vec<Record>, Fault> {
        // One transaction is much cheaper than one for each row.
        let transaction = self.db.unchecked_transaction()?;
        let mut slots = Slots::new(&transaction)?;
        let mut records = Vec::with_capacity(keys.len());
        for id in keys.iter().filter_map(|key| self.directory.id_of(key)) {
            let Some(policy) = self.directory.get(id).cloned() else { continue };
            let mut record =
                Record { policy, read_at: now, parts: Vec::with_capacity(parts.len()) };
            for &part in parts {
                let tally = self.read_part(&mut slots, id, part, now)?;
                record.parts.extend((tally.figures.evaluations() > 0).then_some((part, tally)));
            }
            records.push(record);
        }
        Ok(records)
    }

    fn read_part(
        &self,
        slots: &mut Slots<'_>,
        id: PolicyId,
        (cause, window): Part,
        now: Micros,
    ) -> Result<Tally, Fault> {
        let mut sum = Tally::default();
        for slot in window.slots(now) {
            let open = self.open.get(id, cause).filter(|_| self.open.slot(window) == Some(slot));
            if window == Window::Total {
                sum = slots.get((slot, id, cause))?.unwrap_or_default();
                open.into_iter().for_each(|open| sum.merge(open));
            } else {
                let stored: Option<Figures> = slots.get((slot, id, cause))?;
                stored
                    .iter()
                    .chain(open.map(|open| &open.figures))
                    .for_each(|figures| sum.figures.merge(figures));
            }
        }
        Ok(sum)
    }

    pub(super) fn remove(&mut self, key: &PolicyKey) -> Result<bool, Fault> {
        if self.directory.id_of(key).is_none() {
            return Ok(false);
        }
        // The journal must not name a policy that is gone, or whose number is reused.
        self.fold()?;
        let transaction = self.db.transaction()?;
        self.directory.remove(key).map(|id| tables::remove_policy(&transaction, id)).transpose()?;
        transaction.commit()?;
        self.update_gauges();
        Ok(true)
    }

    fn update_gauges(&self) {
        self.meters.policies.set(self.directory.count() as i64);
        self.meters.senders.set(self.senders.count() as i64);
    }
}
