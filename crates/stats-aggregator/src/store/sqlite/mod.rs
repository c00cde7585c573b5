//! The SQLite engine. It holds the file exclusively, so nobody else ever writes.

mod schema;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use purser_stats_core::{KvKey, Micros, Place, Policy, PolicyKey, Row, Window};
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::OpenError;
use super::database::{Access, Begun, Database, DbError, Deletion, Rows, Table, Visit};

pub(super) struct Sqlite(Connection);

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self, OpenError> {
        let db = schema::open(path)?;
        db.set_prepared_statement_cache_capacity(32);
        Ok(Self(db))
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<(), DbError> {
        self.0.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn blobs<P: Params>(
        &self,
        sql: &str,
        keys: impl Iterator<Item = P>,
    ) -> Result<Vec<Option<Vec<u8>>>, DbError> {
        let mut select = self.0.prepare_cached(sql)?;
        keys.map(|key| Ok(select.query_row(key, |row| row.get(0)).optional()?)).collect()
    }

    fn put_one(&self, row: &Row<'_>) -> Result<(), DbError> {
        match row {
            Row::Policy { id, policy: Policy { key, first_report, last_report } } => self.execute(
                "REPLACE INTO policies VALUES (?, ?, ?, ?, ?, ?)",
                params![id, key.name, key.engine, key.cluster, first_report, last_report],
            ),
            Row::Sender { name, sequences } => {
                self.execute("REPLACE INTO senders VALUES (?, ?)", params![name, sequences])
            }
            Row::Slot { place, figures } => self.execute(
                "INSERT INTO slots VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET start = ?4, figures = ?5",
                params![place.position, place.policy, place.cause, place.start, figures],
            ),
            Row::KvEntry { key, expires, value } => {
                self.execute("REPLACE INTO notes VALUES (?, ?, ?)", params![key, expires, value])
            }
            Row::Journal { time, stats, increases } => self.execute(
                "INSERT INTO journal (time, increases, stats) VALUES (?, ?, ?)",
                params![time, increases, stats],
            ),
        }
    }
}

impl Database for Sqlite {
    fn begin(&mut self, _: Access) -> Result<Begun, DbError> {
        self.execute("BEGIN", [])?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Begun { now: now.as_micros() as Micros, changed: None })
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.execute("COMMIT", [])
    }

    fn abandon(&mut self) {
        // Some failures have rolled back by themselves.
        let _ = self.execute("ROLLBACK", []);
    }

    fn scan(&mut self, table: Table, _: Rows, visit: Visit<'_>) -> Result<(), DbError> {
        let mut select = self.0.prepare(match table {
            Table::Policies => "SELECT * FROM policies ORDER BY id",
            Table::Senders => "SELECT * FROM senders",
            Table::Slots => "SELECT * FROM slots",
            Table::KvEntries => "SELECT * FROM notes",
            Table::Journal => "SELECT * FROM journal ORDER BY id",
        })?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            visit(read(table, row)?)?;
        }
        Ok(())
    }

    fn slots(&mut self, places: &[Place]) -> Result<Vec<Option<Vec<u8>>>, DbError> {
        self.blobs(
            "SELECT figures FROM slots WHERE position = ? AND policy = ? AND cause = ? AND start = ?",
            places.iter().map(|place| (place.position, place.policy, place.cause, place.start)),
        )
    }

    fn kv_entries(&mut self, keys: &[KvKey]) -> Result<Vec<Option<Vec<u8>>>, DbError> {
        self.blobs("SELECT value FROM notes WHERE key = ?", keys.iter().map(|key| [key]))
    }

    fn count_kv_entries(&mut self) -> Result<usize, DbError> {
        let count: u32 = self.0.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?;
        Ok(count as usize)
    }

    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError> {
        rows.iter().try_for_each(|row| self.put_one(row))
    }

    fn delete(&mut self, deletion: Deletion<'_>) -> Result<(), DbError> {
        match deletion {
            Deletion::Sender(name) => self.execute("DELETE FROM senders WHERE sender = ?", [name]),
            Deletion::Policy(id) => {
                for slot in Window::ALL.into_iter().flat_map(|window| window.slots(0)) {
                    let place = (slot.position, id);
                    self.execute("DELETE FROM slots WHERE position = ? AND policy = ?", place)?;
                }
                self.execute("DELETE FROM policies WHERE id = ?", [id])
            }
            Deletion::Journal => self.execute("DELETE FROM journal", []),
            Deletion::KvEntriesExpiredBy(time) => {
                self.execute("DELETE FROM notes WHERE expires <= ?", [time])
            }
            Deletion::Everything => Ok(self.0.execute_batch(
                "DELETE FROM policies; DELETE FROM senders; DELETE FROM slots;
                 DELETE FROM notes; DELETE FROM journal;",
            )?),
        }
    }
}

fn read<'a>(table: Table, row: &'a rusqlite::Row<'_>) -> Result<Row<'a>, DbError> {
    let blob = |column| Ok::<_, DbError>(row.get_ref(column)?.as_blob()?);
    Ok(match table {
        Table::Policies => {
            let key = PolicyKey { name: row.get(1)?, engine: row.get(2)?, cluster: row.get(3)? };
            let (first_report, last_report) = (row.get(4)?, row.get(5)?);
            let policy = Policy { key: Arc::new(key), first_report, last_report };
            Row::Policy { id: row.get(0)?, policy }
        }
        Table::Senders => Row::Sender { name: row.get_ref(0)?.as_str()?, sequences: blob(1)? },
        Table::Slots => {
            let (position, policy) = (row.get(0)?, row.get(1)?);
            let place = Place { position, policy, cause: row.get(2)?, start: row.get(3)? };
            Row::Slot { place, figures: blob(4)? }
        }
        Table::KvEntries => {
            Row::KvEntry { key: row.get(0)?, expires: row.get(1)?, value: blob(2)? }
        }
        Table::Journal => Row::Journal { time: row.get(1)?, increases: blob(2)?, stats: blob(3)? },
    })
}
