//! The PostgreSQL engine, which any number of replicas share.
//!
//! Writers take turns on the one row of `purser_head`, and stamp what they write with its version.
//! A replica thus finds all that it has not seen by asking for the rows above its last version.
//!
//! A replica that freezes in its turn holds up the others for 10 s. `synchronous_commit` is turned on
//! for our transactions, and times come from the database's clock.

mod options;
mod schema;
mod session;
mod settings;
mod statements;
mod tls;

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use purser_service::error_chain;
use purser_stats_core::migration::FORMAT;
use purser_stats_core::{Micros, Row};
use tokio_postgres::types::ToSql;

use self::session::{Session, Values};
pub(super) use self::settings::Settings;
use self::statements::column;
use super::database::{
    Access, Begun, Database, DbError, Deletion, Keys, Rows, Table, Visit, VisitAt,
};
use super::record_sql::Query;

/// Calls that queued behind a failed attempt to connect do not each wait for another.
const RECONNECT_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Postgres {
    settings: Settings,
    session: Option<Session>,
    away: Option<(Instant, String)>,
    /// The head as of our last transaction in this session, and as of the open one.
    seen: Option<Head>,
    current: Head,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Head {
    version: i64,
    /// Rises when rows are deleted that replicas hold in memory.
    generation: i64,
}

impl Postgres {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, session: None, away: None, seen: None, current: Head::default() }
    }

    fn connect(&mut self) -> Result<(), DbError> {
        if let Some((since, cause)) = &self.away
            && since.elapsed() < RECONNECT_AFTER
        {
            return Err(DbError::Away(cause.clone()));
        }
        self.session = Some(Session::connect(&self.settings).map_err(|error| {
            let cause = error_chain(&error);
            self.away = Some((Instant::now(), cause.clone()));
            if session::may_pass(&error) { DbError::Away(cause) } else { error }
        })?);
        Ok(())
    }

    fn session(&mut self) -> Result<&mut Session, DbError> {
        self.session.as_mut().ok_or_else(|| DbError::Away("no connection".into()))
    }

    fn begin_in_session(&mut self, access: Access) -> Result<Begun, DbError> {
        let head = self.session()?.begin(access)?;
        let format = head.try_get::<_, i32>(0)? as u32;
        if format > FORMAT {
            return Err(DbError::Newer(format));
        }
        self.current = Head { version: head.try_get(1)?, generation: head.try_get(2)? };
        let before_us = self.current.version - i64::from(access == Access::Write);
        let changed = match self.seen {
            Some(seen) if seen.generation != self.current.generation => Some(Rows::All),
            // A pooler may have moved us to a server that is behind.
            Some(seen) if seen.version > before_us => Some(Rows::All),
            Some(seen) => (seen.version != before_us).then_some(Rows::After(seen.version)),
            None => Some(Rows::All),
        };
        Ok(Begun { now: head.try_get(3)?, format, changed })
    }

    fn each_row(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
        mut visit: impl FnMut(&tokio_postgres::Row) -> Result<(), DbError>,
    ) -> Result<(), DbError> {
        let session = self.session()?;
        let mut found = pin!(session.stream(sql, values)?);
        while let Some(row) = session.wait(found.try_next())? {
            visit(&row)?;
        }
        Ok(())
    }

    fn query(
        &mut self,
        table: Table,
        sql: &'static str,
        values: Values<'_>,
        visit: Visit<'_>,
    ) -> Result<(), DbError> {
        self.each_row(sql, values, |row| {
            let (row, is_intact) = statements::read(table, row)?;
            visit(row, is_intact)
        })
    }
}

fn version_before(rows: Rows) -> i64 {
    match rows {
        Rows::All => -1,
        Rows::After(version) => version,
    }
}

fn values(query: &Query) -> Vec<&(dyn ToSql + Sync)> {
    column(&query.values, |value| value as _)
}

impl Database for Postgres {
    fn begin(&mut self, access: Access) -> Result<Begun, DbError> {
        if self.session.is_some() {
            match self.begin_in_session(access) {
                // The server may have restarted while we were idle.
                Err(DbError::Postgres(_)) => self.abandon(),
                outcome => return outcome,
            }
        }
        self.connect()?;
        self.begin_in_session(access)
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.session()?.execute(&[("COMMIT", &[])])?;
        self.seen = Some(self.current);
        Ok(())
    }

    /// The next server may be a standby that is behind, so nothing is trusted across sessions.
    fn abandon(&mut self) {
        (self.session, self.seen) = (None, None);
    }

    fn upgrade_tables(&mut self, from: u32) -> Result<(), DbError> {
        self.session()?.execute_script(&schema::upgrades(from))
    }

    fn scan(&mut self, table: Table, rows: Rows, visit: Visit<'_>) -> Result<(), DbError> {
        self.query(table, statements::scan(table), &[&version_before(rows)], visit)
    }

    fn find(&mut self, keys: Keys<'_>, visit: VisitAt<'_>) -> Result<(), DbError> {
        let found = |row: &tokio_postgres::Row| {
            let (read, is_intact) = statements::read(keys.table_and_count().0, row)?;
            visit(row.try_get::<_, i64>("place")? as usize - 1, read, is_intact);
            Ok(())
        };
        match keys {
            Keys::Slots(places) => {
                let positions = column(places, |place| i16::from(place.position));
                let policies = column(places, |place| i64::from(place.policy));
                let causes = column(places, |place| i16::from(place.cause));
                self.each_row(statements::FIND_SLOTS, &[&positions, &policies, &causes], found)
            }
            Keys::KvEntries(keys) => self.each_row(
                statements::FIND_KV_ENTRIES,
                &[&column(keys, |key| key.as_slice())],
                found,
            ),
            Keys::Records(kind, ids) => {
                self.each_row(statements::FIND_RECORDS, &[&(kind as i64), &ids], found)
            }
        }
    }

    fn select(&mut self, query: &Query, visit: Visit<'_>) -> Result<(), DbError> {
        self.query(Table::Records, query.sql, &values(query), visit)
    }

    fn numbers(&mut self, query: &Query) -> Result<Vec<(i64, i64)>, DbError> {
        let mut pairs = Vec::new();
        self.each_row(query.sql, &values(query), |row| {
            pairs.push((row.try_get(0)?, row.try_get(1)?));
            Ok(())
        })?;
        Ok(pairs)
    }

    fn measure_journal(&mut self, rows: Rows) -> Result<Option<(Micros, usize)>, DbError> {
        let query = Query { sql: statements::MEASURE_JOURNAL, values: vec![version_before(rows)] };
        Ok(self.numbers(&query)?.pop().map(|(time, bytes)| (time, bytes as usize)))
    }

    fn count_kv_entries(&mut self) -> Result<usize, DbError> {
        let counts: Vec<i64> = self.session()?.values("SELECT count(*) FROM purser_notes", &[])?;
        Ok(counts.into_iter().sum::<i64>() as usize)
    }

    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError> {
        let version = self.current.version;
        statements::insert(self.session()?, rows, version)
    }

    fn delete(&mut self, deletion: Deletion<'_>) -> Result<(), DbError> {
        let session = self.session()?;
        let tell_replicas = ("UPDATE purser_head SET generation = generation + 1", &[][..]);
        match deletion {
            // A replica that still remembers the sender only recognises more resends.
            Deletion::Sender(name) => {
                let sql = "DELETE FROM purser_senders WHERE sender = $1";
                return session.execute(&[(sql, &[&name.as_bytes()])]);
            }
            Deletion::KvEntriesExpiredBy(time) => {
                let sql = "DELETE FROM purser_notes WHERE expires <= $1";
                return session.execute(&[(sql, &[&time])]);
            }
            Deletion::Records(kind, ids) => {
                let sql = "DELETE FROM purser_records WHERE kind = $1 AND id = ANY ($2)";
                return session.execute(&[(sql, &[&(kind as i64), &ids])]);
            }
            Deletion::RecordsWhere(query) => {
                return session.execute(&[(query.sql, &values(query))]);
            }
            Deletion::Policy(id) => session.execute(&[
                ("DELETE FROM purser_slots WHERE policy = $1", &[&i64::from(id)]),
                ("DELETE FROM purser_policies WHERE id = $1", &[&i64::from(id)]),
                tell_replicas,
            ])?,
            // Not TRUNCATE, which would take the rows from under readers and pg_dump.
            Deletion::Journal => {
                session.execute(&[("DELETE FROM purser_journal", &[]), tell_replicas])?;
            }
            Deletion::Totals => session.execute(&[
                ("DELETE FROM purser_policies", &[]),
                ("DELETE FROM purser_senders", &[]),
                ("DELETE FROM purser_slots", &[]),
                ("DELETE FROM purser_notes", &[]),
                ("DELETE FROM purser_journal", &[]),
                tell_replicas,
            ])?,
        }
        self.current.generation += 1;
        Ok(())
    }
}
