//! A database together with what is kept of it in memory, and the transactions that change both.
//!
//! Memory is only ever a copy. Each transaction first reads what other replicas have written, so
//! all of them give the same answer, and any of them can be killed. Their journals are the exception:
//! those are added up only by a replica that is asked for figures, or whose turn it is to fold.

mod backup;
mod certificates;
mod damage;
mod periods;
mod records;
mod slots;
mod sources;
mod usage;
mod violations;

use std::collections::HashMap;

use purser_stats_core::history::{HistoryLimits, RecordKind};
use purser_stats_core::migration::FORMAT;
use purser_stats_core::{
    Batch, Corrupt, Journal, Micros, OpenMinute, Policy, PolicyKey, PolicyRegistry, Receipt,
    Refusal, Row, SenderWindow, Senders, Stored,
};

pub(crate) use self::backup::{Backup, MAX_BACKUP_BYTES};
use self::damage::DamageLog;
pub(crate) use self::records::Selected;
pub(crate) use self::usage::UsageReport;
use super::StoreMetrics;
use super::database::{Access, Database, DbError, Deletion, Keys, Rows, Table};

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoreOptions {
    pub(crate) max_policies: usize,
    pub(crate) history: HistoryLimits,
    pub(crate) omits_personal_data: bool,
}

pub(super) struct StoreState {
    db: Box<dyn Database>,
    options: StoreOptions,
    metrics: StoreMetrics,
    /// Memory may be ahead of the database after a failure, so it is read again.
    stale: bool,
    registry: PolicyRegistry,
    senders: Senders,
    open: OpenMinute,
    /// The part of the journal that `open` lacks.
    unread: Option<Rows>,
    /// The last commit, until it is added to `open`.
    journal: Journal,
    increases: Vec<u8>,
    journal_time: Micros,
    damage: DamageLog,
    /// The bytes of each kind of record that were written since its size was measured.
    unmeasured: HashMap<RecordKind, i64>,
}

impl StoreState {
    pub(super) fn new(db: Box<dyn Database>, options: StoreOptions, metrics: StoreMetrics) -> Self {
        Self {
            db,
            options,
            damage: DamageLog::new(options.history.retention),
            unmeasured: HashMap::new(),
            unread: None,
            metrics,
            stale: true,
            registry: PolicyRegistry::new(options.max_policies),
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
        if self.stale {
            // A long load must not keep the other writers waiting.
            match self.run(Access::Read, |_, _| Ok(())) {
                Err(DbError::Older(_)) => self.run(Access::Write, |_, _| Ok(()))?,
                outcome => outcome?,
            }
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
            outcome.and_then(|value| self.commit(access).map(|()| value)).inspect_err(|error| {
                self.db.abandon();
                self.db.recover(error);
                self.stale = true;
            })?;
        self.metrics.overflowed.inc_by(self.registry.take_overflowed());
        self.metrics.policies.set(self.registry.count() as i64);
        self.metrics.senders.set(self.senders.count() as i64);
        Ok(value)
    }

    fn begin(&mut self, access: Access) -> Result<Micros, DbError> {
        let begun = self.db.begin(access)?;
        self.damage.now = begun.now;
        if begun.format < FORMAT && access == Access::Read {
            return Err(DbError::Older(begun.format));
        } else if begun.format < FORMAT {
            self.migrate(begun.format)?;
        } else if let Some(rows) = self.stale.then_some(Rows::All).or(begun.changed) {
            self.load(rows)?;
        }
        Ok(begun.now)
    }

    fn commit(&mut self, access: Access) -> Result<(), DbError> {
        if access == Access::Read {
            return self.db.commit();
        }
        self.trim_what_grew()?;
        for sender in self.damage.lost_senders().filter(|it| !self.senders.knows(it)) {
            self.db.delete(Deletion::Sender(sender))?;
        }
        self.db.put(&self.damage.unsaved_rows())?;
        self.db.commit()?;
        self.damage.saved();
        Ok(())
    }

    fn load(&mut self, rows: Rows) -> Result<(), DbError> {
        let Self { db, registry, senders, open, damage, .. } = self;
        if rows == Rows::All {
            (*registry, *senders) =
                (PolicyRegistry::new(self.options.max_policies), Senders::default());
            (*open, self.unread) = (OpenMinute::default(), None);
        }
        for table in [Table::Policies, Table::Senders] {
            db.scan(table, rows, &mut |row, is_intact| {
                let restored = match &row {
                    _ if !is_intact => Err(Corrupt::Checksum),
                    Row::Policy { id, policy } => registry.restore(*id, policy.clone()),
                    Row::Sender { name, sequences } => {
                        SenderWindow::from_bytes(sequences).map(|it| senders.restore(name, it))
                    }
                    _ => Ok(()),
                };
                if restored.is_err() {
                    damage.note(&row, registry);
                    if let Row::Policy { id, .. } = row
                        && registry.restore(id, Policy::damaged(id)).is_ok()
                    {
                        damage.replace_policy(id);
                    }
                }
                Ok(())
            })?;
        }
        if let Some((time, bytes)) = db.measure_journal(rows)? {
            open.note_unread(time, bytes);
            self.unread.get_or_insert(rows);
        }
        self.stale = false;
        Ok(())
    }

    /// Brings `open`, and the policies' last reports, up to date.
    pub(super) fn read_journal(&mut self) -> Result<(), DbError> {
        let Self { db, registry, open, damage, unread, .. } = self;
        let Some(rows) = unread.take() else { return Ok(()) };
        open.forget_unread();
        db.scan(Table::Journal, rows, &mut |row, is_intact| {
            let Row::Journal { time, stats, increases } = row else { return Ok(()) };
            let mut add = || {
                open.add(stats, time, registry)
                    .and_then(|()| open.add_increases(increases, time, registry))
            };
            if !is_intact || add().is_err() {
                damage.note(&row, registry);
            }
            Ok(())
        })
    }

    /// The values of the rows with these keys, in order. A damaged one is noted, and counts as absent.
    fn find<T>(
        &mut self,
        keys: Keys<'_>,
        decode: impl Fn(&Row<'_>) -> Result<T, Corrupt>,
    ) -> Result<Vec<Option<T>>, DbError> {
        let Self { db, registry, damage, .. } = self;
        let mut found = Vec::from_iter((0..keys.table_and_count().1).map(|_| None));
        if !found.is_empty() {
            db.find(keys, &mut |at, row, is_intact| match (keys, &row) {
                // A slot of another period counts as empty.
                (Keys::Slots(wanted), Row::Slot { place, .. })
                    if is_intact && *place != wanted[at] => {}
                _ => found[at] = damage.check(&row, is_intact, registry, &decode),
            })?;
        }
        Ok(found)
    }

    /// Stores the batches that are new, and what identifies them.
    pub(super) fn report<'a>(
        &mut self,
        batches: impl Iterator<Item = &'a Batch>,
        now: Micros,
    ) -> Result<Vec<Result<Receipt, Refusal>>, DbError> {
        self.fold_if_due(now)?;
        let (mut receipts, mut violations) = (Vec::new(), Vec::new());
        for batch in batches {
            if *receipts.push_mut(self.admit(batch, now)) == Ok(Receipt::New) {
                violations.extend_from_slice(&batch.violations);
            }
        }
        self.add_reported(violations, now)?;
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
            if self.unread.is_some() {
                open.note_unread(*time, journal.bytes().len() + increases.len());
            } else {
                let added = open.add(journal.bytes(), *time, registry);
                // Reading it back from the database then reports the error.
                self.stale =
                    added.and_then(|()| open.add_increases(increases, *time, registry)).is_err();
            }
        }
        journal.clear();
        *increases = Vec::new();
    }

    pub(super) fn policies(&mut self) -> Result<Vec<Policy>, DbError> {
        self.read_journal()?;
        Ok(self.registry.policies().cloned().collect())
    }

    /// Removes a policy, if it was last reported before `idle_since`.
    pub(super) fn remove(&mut self, key: &PolicyKey, idle_since: Micros) -> Result<bool, DbError> {
        self.read_journal()?;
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
