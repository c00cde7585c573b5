//! Reads and writes records of any kind, and keeps each kind within its lifetime and its share.

use std::borrow::Cow;

use purser_stats_core::history::{Dropped, Lookup, Record, RecordKind, Selection, Watched, excess};
use purser_stats_core::violations::StoredViolation;
use purser_stats_core::{Corrupt, Micros, Row};

use super::StoreState;
use crate::store::database::{DbError, Deletion, Keys};
use crate::store::record_sql::Query;

/// Keeps each statement well within a remote database's deadline.
const DELETED_AT_ONCE: usize = 5000;
/// A kind is measured again after this part of its share was written, which bounds its overshoot.
const MEASURED_EVERY: i64 = 16;

pub(crate) type Decode<T> = fn(&Record) -> Result<T, Corrupt>;

pub(crate) struct Selected<T> {
    /// Each with its place, which a later selection can go on after.
    pub(crate) found: Vec<((Micros, i64), T)>,
    /// Where to go on, if there may be more.
    pub(crate) next: Option<(Micros, i64)>,
}

impl<T> Selected<T> {
    pub(crate) fn values(self) -> impl Iterator<Item = T> {
        self.found.into_iter().map(|(_, value)| value)
    }
}

fn decode_row<T>(row: &Row<'_>, decode: Decode<T>) -> Result<T, Corrupt> {
    if let Row::Record(record) = row { decode(record) } else { Err(Corrupt::Row) }
}

impl StoreState {
    pub(in crate::store) fn records<T>(
        &mut self,
        kind: RecordKind,
        ids: &[i64],
        decode: Decode<T>,
    ) -> Result<Vec<Option<T>>, DbError> {
        self.find(Keys::Records(kind, ids), |row| decode_row(row, decode))
    }

    pub(in crate::store) fn select<T>(
        &mut self,
        selection: Selection,
        decode: Decode<T>,
    ) -> Result<Selected<T>, DbError> {
        let Self { db, registry, damage, .. } = self;
        let (mut found, mut last, mut count) = (Vec::new(), None, 0);
        db.select(&Query::select(selection), &mut |row, is_intact| {
            let Row::Record(record) = &row else { return Ok(()) };
            (last, count) = (Some((record.last, record.id)), count + 1);
            found.extend(
                last.zip(damage.check(&row, is_intact, registry, |row| decode_row(row, decode))),
            );
            Ok(())
        })?;
        Ok(Selected { found, next: last.filter(|_| count == selection.limit) })
    }

    pub(super) fn put_records(
        &mut self,
        kind: RecordKind,
        records: &[Record],
    ) -> Result<(), DbError> {
        *self.unmeasured.entry(kind).or_default() += records.iter().map(Record::size).sum::<i64>();
        self.db.put(&Vec::from_iter(records.iter().map(|it| Row::Record(Cow::Borrowed(it)))))
    }

    /// Adds to the times at which a source was read.
    pub(in crate::store) fn watch(
        &mut self,
        mut watched: Watched,
        now: Micros,
    ) -> Result<(), DbError> {
        if watched.is_empty() {
            return Ok(());
        }
        watched.end_by(now);
        let earlier = self.records(RecordKind::Watched, &[watched.id()], Watched::from_record)?;
        earlier.iter().flatten().for_each(|it| watched.merge(it));
        self.put_records(RecordKind::Watched, &[watched.to_record()])
    }

    /// Deletes some of a kind's expired records, and returns whether there are more.
    pub(in crate::store) fn expire(
        &mut self,
        kind: RecordKind,
        now: Micros,
    ) -> Result<bool, DbError> {
        let expired = self.db.numbers(&Query::expired(
            kind,
            now - self.options.history.kept(kind),
            DELETED_AT_ONCE,
        ))?;
        self.db
            .delete(Deletion::Records(kind, &Vec::from_iter(expired.iter().map(|(_, id)| *id))))?;
        if let Some((until, _)) = expired.last().filter(|_| kind != RecordKind::Dropped) {
            self.put_records(RecordKind::Dropped, &[Dropped::expired(kind, *until, now)])?;
        }
        Ok(expired.len() == DELETED_AT_ONCE)
    }

    pub(super) fn trim_what_grew(&mut self) -> Result<(), DbError> {
        for kind in RecordKind::ALL {
            let (share, written) = (self.options.history.share(kind), self.unmeasured.get(&kind));
            if share.zip(written).is_some_and(|(share, written)| *written > share / MEASURED_EVERY)
            {
                self.trim(kind)?;
            }
        }
        Ok(())
    }

    /// Drops the oldest records of the largest owners, if the kind is over its share.
    pub(in crate::store) fn trim(&mut self, kind: RecordKind) -> Result<(), DbError> {
        self.unmeasured.remove(&kind);
        let sizes = self.db.numbers(&Query::sizes(kind))?;
        let total = sizes.iter().map(|(_, bytes)| bytes).sum::<i64>();
        let cuts =
            self.options.history.share(kind).map(|share| excess(sizes, share)).unwrap_or_default();
        self.metrics
            .history_bytes
            .with_label_values(&[kind.name()])
            .set(total - cuts.iter().map(|it| it.1).sum::<i64>());
        for (owner, bytes) in cuts {
            let namespace = self.namespace_of(kind, owner)?;
            let until = self.drop_oldest(kind, owner, bytes)?;
            let earlier = self.records(
                RecordKind::Dropped,
                &[Dropped::id(kind, &namespace)],
                Dropped::from_record,
            )?;
            let until = earlier.into_iter().flatten().fold(until, |until, it| until.max(it.until));
            self.put_records(RecordKind::Dropped, &[Dropped::record(kind, namespace, until)])?;
            self.metrics.trims.with_label_values(&[kind.name()]).inc();
        }
        Ok(())
    }

    fn namespace_of(&mut self, kind: RecordKind, owner: i64) -> Result<String, DbError> {
        if kind != RecordKind::Violation {
            return Ok(String::new());
        }
        let any = Selection { by: Some(Lookup::Owner(owner)), ..Selection::all(kind, 2) };
        Ok(self
            .select(any, StoredViolation::from_record)?
            .values()
            .next()
            .unwrap_or_default()
            .namespace)
    }

    /// Returns the time up to which they are gone.
    fn drop_oldest(
        &mut self,
        kind: RecordKind,
        owner: i64,
        mut bytes: i64,
    ) -> Result<Micros, DbError> {
        let mut until = 0;
        while bytes > 0 {
            let oldest = self.db.numbers(&Query::oldest_of(kind, owner, DELETED_AT_ONCE))?;
            if oldest.is_empty() {
                break;
            }
            for (time, size) in oldest {
                if bytes > 0 {
                    (until, bytes) = (time, bytes - size.max(1));
                }
            }
            self.db.delete(Deletion::RecordsWhere(&Query::delete_of(kind, owner, until)))?;
        }
        Ok(until)
    }
}
