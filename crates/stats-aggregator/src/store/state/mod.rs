//! A database together with what is kept of it in memory, and the transactions that change both.
//!
//! Memory is only ever a copy. Each transaction first reads what other replicas have written, so
//! all of them give the same answer, and any of them can be killed.

mod backup;
mod slots;
mod sources;

use purser_stats_core::{
    Batch, Journal, Micros, OpenMinute, Policy, PolicyKey, PolicyRegistry, Receipt, Refusal, Row,
    SenderWindow, Senders, Stored,
};

pub(crate) use self::backup::{Backup, MAX_BACKUP_BYTES};
use super::StoreMetrics;
use super::database::{Access, Database, DbError, Deletion, Rows, Table};

pub(super) struct StoreState {
    db: Box<dyn Database>,
    max_policies: usize,
    metrics: StoreMetrics,
    /// Memory may be ahead of the database after a failure, so it is read again.
    stale: bool,
    registry: PolicyRegistry,
    senders: Senders,
    open: OpenMinute,
    /// The last commit, until it is added to `open`.
    journal: Journal,
    increases: Vec<u8>,
    journal_time: Micros,
}

impl StoreState {
    pub(super) fn new(db: Box<dyn Database>, max_policies: usize, metrics: StoreMetrics) -> Self {
        Self {
            db,
            max_policies,
            metrics,
            stale: true,
            registry: PolicyRegistry::new(max_policies),
            senders: Senders::default(),
            open: OpenMinute::default(),
            journal: Journal::default(),
            increases: Vec::new(),
            journal_time: 0,
        }
    }

    /// Runs `job` at the database's time, and commits all of it or none.
    pub(super) fn transact<T>(
        &mut self,
        access: Access,
        job: impl FnOnce(&mut Self, Micros) -> Result<T, DbError>,
    ) -> Result<T, DbError> {
        self.add_up();
        if self.stale && access == Access::Write {
            // A long replay must not keep the other writers waiting.
            self.run(Access::Read, |_, _| Ok(()))?;
        }
        self.run(access, job)
    }

    fn run<T>(
        &mut self,
        access: Access,
        job: impl FnOnce(&mut Self, Micros) -> Result<T, DbError>,
    ) -> Result<T, DbError> {
        let outcome = self.begin(access).and_then(|now| job(self, now));
        let value =
            outcome.and_then(|value| self.db.commit().map(|()| value)).inspect_err(|_| {
                self.db.abandon();
                self.stale = true;
            })?;
        self.metrics.overflowed.inc_by(self.registry.take_overflowed());
        self.metrics.policies.set(self.registry.count() as i64);
        self.metrics.senders.set(self.senders.count() as i64);
        Ok(value)
    }

    fn begin(&mut self, access: Access) -> Result<Micros, DbError> {
        let begun = self.db.begin(access)?;
        if let Some(rows) = self.stale.then_some(Rows::All).or(begun.changed) {
            self.load(rows)?;
        }
        Ok(begun.now)
    }

    fn load(&mut self, rows: Rows) -> Result<(), DbError> {
        let Self { db, registry, senders, open, .. } = self;
        if rows == Rows::All {
            (*registry, *senders) = (PolicyRegistry::new(self.max_policies), Senders::default());
            *open = OpenMinute::default();
        }
        for table in [Table::Policies, Table::Senders, Table::Journal] {
            db.scan(table, rows, &mut |row| {
                match row {
                    Row::Policy { id, policy } => registry.restore(id, policy)?,
                    Row::Sender { name, sequences } => {
                        senders.restore(name, SenderWindow::from_bytes(sequences)?);
                    }
                    Row::Journal { time, stats, increases } => {
                        open.add(stats, time, registry)?;
                        open.add_increases(increases, time, registry)?;
                    }
                    Row::Slot { .. } | Row::KvEntry { .. } => {}
                }
                Ok(())
            })?;
        }
        self.stale = false;
        Ok(())
    }

    /// Stores the batches that are new, and what identifies them.
    pub(super) fn report<'a>(
        &mut self,
        batches: impl Iterator<Item = &'a Batch>,
        now: Micros,
    ) -> Result<Vec<Result<Receipt, Refusal>>, DbError> {
        self.fold_if_due(now)?;
        let receipts = batches.map(|batch| self.admit(batch, now)).collect();
        let mut windows = Vec::new();
        for (name, window) in self.senders.take_changes() {
            match window {
                Some(window) => windows.push((name, window.to_bytes())),
                None => self.db.delete(Deletion::Sender(&name))?,
            }
        }
        self.write_journal(
            windows.iter().map(|(name, sequences)| Row::Sender { name, sequences }),
            now,
        )?;
        Ok(receipts)
    }

    fn admit(&mut self, batch: &Batch, now: Micros) -> Result<Receipt, Refusal> {
        let receipt =
            batch.origin().map_or(Ok(Receipt::New), |origin| self.senders.admit(origin, now))?;
        if receipt == Receipt::New {
            self.journal.append(batch, &mut self.registry, now);
        }
        Ok(receipt)
    }

    /// Writes a journal, the policies that it is the first to name, and what keeps it from repeating.
    fn write_journal<'a>(
        &'a mut self,
        receipts: impl Iterator<Item = Row<'a>>,
        now: Micros,
    ) -> Result<(), DbError> {
        self.journal_time = now;
        let added = self.registry.take_added();
        let added = added.map(|(id, policy)| Row::Policy { id, policy: policy.clone() });
        let mut rows: Vec<_> = added.chain(receipts).collect();
        let (stats, increases) = (self.journal.bytes(), self.increases.as_slice());
        if !(stats.is_empty() && increases.is_empty()) {
            rows.push(Row::Journal { time: now, stats, increases });
        }
        self.db.put(&rows)
    }

    /// Adds the last commit to memory. The next transaction does, if nothing has by then.
    pub(super) fn add_up(&mut self) {
        let Self { open, registry, journal, increases, journal_time: time, .. } = self;
        if !(self.stale || journal.bytes().is_empty() && increases.is_empty()) {
            let added = open.add(journal.bytes(), *time, registry);
            // Reading it back from the database then reports the error.
            self.stale =
                added.and_then(|()| open.add_increases(increases, *time, registry)).is_err();
        }
        journal.clear();
        *increases = Vec::new();
    }

    pub(super) fn policies(&self) -> Vec<Policy> {
        self.registry.policies().cloned().collect()
    }

    /// Removes a policy, if it was last reported before `idle_since`.
    pub(super) fn remove(&mut self, key: &PolicyKey, idle_since: Micros) -> Result<bool, DbError> {
        let policy = self.registry.id_of(key).and_then(|id| self.registry.get(id));
        if policy.is_none_or(|policy| policy.last_report > idle_since) {
            return Ok(false);
        }
        // The journal must not name a policy that is gone, or whose number is reused.
        self.fold()?;
        self.registry.remove(key).map(|id| self.db.delete(Deletion::Policy(id))).transpose()?;
        Ok(true)
    }
}
