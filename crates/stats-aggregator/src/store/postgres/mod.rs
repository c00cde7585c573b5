//! The PostgreSQL engine, which any number of replicas share.
//!
//! Writers take turns on the one row of `purser_head`, and stamp what they write with its version.
//! A replica thus finds all that it has not seen by asking for the rows above its last version.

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
use purser_stats_core::{KvKey, Place, Row};

use self::session::Session;
pub(super) use self::settings::Settings;
use self::statements::{Columns, column};
use super::database::{Access, Begun, Database, DbError, Deletion, FORMAT, Rows, Table, Visit};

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
        let format: i32 = head.try_get(0)?;
        if format as u32 != FORMAT {
            return Err(DbError::Newer(format as u32));
        }
        self.current = Head { version: head.try_get(1)?, generation: head.try_get(2)? };
        let before_us = self.current.version - i64::from(access == Access::Write);
        let changed = match self.seen {
            Some(seen) if seen.generation != self.current.generation => Some(Rows::All),
            // A pooler may have moved us to a server that is behind.
            Some(seen) if seen.version > before_us => Some(Rows::All),
            Some(seen) => (seen.version != before_us).then_some(Rows::New),
            None => Some(Rows::All),
        };
        Ok(Begun { now: head.try_get(3)?, changed })
    }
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

    fn scan(&mut self, table: Table, rows: Rows, visit: Visit<'_>) -> Result<(), DbError> {
        let above = self.seen.filter(|_| rows == Rows::New).map_or(-1, |seen| seen.version);
        let session = self.session()?;
        let mut found = pin!(session.stream(statements::scan(table), &[&above])?);
        while let Some(row) = session.wait(found.try_next())? {
            visit(statements::read(table, &row)?)?;
        }
        Ok(())
    }

    fn slots(&mut self, places: &[Place]) -> Result<Vec<Option<Vec<u8>>>, DbError> {
        let positions = column(places, |place| i16::from(place.position));
        let policies = column(places, |place| i64::from(place.policy));
        let causes = column(places, |place| i16::from(place.cause));
        let starts = column(places, |place| place.start);
        self.session()?.values(statements::SLOTS, &[&positions, &policies, &causes, &starts])
    }

    fn kv_entries(&mut self, keys: &[KvKey]) -> Result<Vec<Option<Vec<u8>>>, DbError> {
        self.session()?.values(statements::KV_ENTRIES, &[&column(keys, |key| key.as_slice())])
    }

    fn count_kv_entries(&mut self) -> Result<usize, DbError> {
        let counts: Vec<i64> = self.session()?.values("SELECT count(*) FROM purser_notes", &[])?;
        Ok(counts.into_iter().sum::<i64>() as usize)
    }

    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError> {
        let version = self.current.version;
        Columns::of(rows).insert(self.session()?, version)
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
            Deletion::Policy(id) => session.execute(&[
                ("DELETE FROM purser_slots WHERE policy = $1", &[&i64::from(id)]),
                ("DELETE FROM purser_policies WHERE id = $1", &[&i64::from(id)]),
                tell_replicas,
            ])?,
            // Not TRUNCATE, which would take the rows from under readers and pg_dump.
            Deletion::Journal => {
                session.execute(&[("DELETE FROM purser_journal", &[]), tell_replicas])?;
            }
            Deletion::Everything => session.execute(&[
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
