//! The SQLite engine. It holds the file exclusively, so nobody else ever writes.

mod rows;
mod salvage;
mod schema;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use purser_service::error_chain;
use purser_stats_core::{Micros, Row, Window};
use rusqlite::{Connection, Params, params_from_iter};

use super::OpenError;
use super::database::{
    Access, Begun, Database, DbError, Deletion, Keys, Rows, Table, Visit, VisitAt,
};
use super::record_sql::Query;

pub(super) struct Sqlite {
    db: Connection,
    path: PathBuf,
    /// A salvage that failed has closed the file.
    is_closed: bool,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self, OpenError> {
        Ok(Self { db: schema::open(path, false)?, path: path.into(), is_closed: false })
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<(), DbError> {
        self.db.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn query(
        &self,
        table: Table,
        sql: &str,
        params: impl Params,
        visit: Visit<'_>,
    ) -> Result<(), DbError> {
        let mut select = self.db.prepare_cached(sql)?;
        let mut found = select.query(params)?;
        while let Some(row) = found.next()? {
            let (row, is_intact) = rows::read(table, row);
            visit(row, is_intact)?;
        }
        Ok(())
    }

    fn find_each<P: Params>(
        &self,
        table: Table,
        sql: &str,
        keys: impl Iterator<Item = P>,
        visit: VisitAt<'_>,
    ) -> Result<(), DbError> {
        let mut select = self.db.prepare_cached(sql)?;
        for (at, key) in keys.enumerate() {
            if let Some(row) = select.query(key)?.next()? {
                let (row, is_intact) = rows::read(table, row);
                visit(at, row, is_intact);
            }
        }
        Ok(())
    }

    /// Opening it again salvages it.
    fn reopen(&mut self) -> Result<(), DbError> {
        (self.db, self.is_closed) = (Connection::open_in_memory()?, true);
        self.db = schema::open(&self.path, true)
            .map_err(|error| DbError::Settings(error_chain(&error)))?;
        self.is_closed = false;
        Ok(())
    }
}

fn now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as Micros
}

fn name(table: Table) -> &'static str {
    match table {
        Table::Policies => "policies",
        Table::Senders => "senders",
        Table::Slots => "slots",
        Table::KvEntries => "notes",
        Table::Journal => "journal",
        Table::Records => "purser_records",
    }
}

impl Database for Sqlite {
    fn begin(&mut self, _: Access) -> Result<Begun, DbError> {
        if self.is_closed {
            self.reopen()?;
        }
        self.execute("BEGIN", [])?;
        let format =
            self.db.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
        Ok(Begun { now: now(), format, changed: None })
    }

    fn commit(&mut self) -> Result<(), DbError> {
        self.execute("COMMIT", [])
    }

    fn abandon(&mut self) {
        // Some failures have rolled back by themselves.
        let _ = self.execute("ROLLBACK", []);
    }

    fn recover(&mut self, error: &DbError) {
        if matches!(error, DbError::Sqlite(error) if salvage::is_damage(error)) {
            // The next transaction tries again, and reports the error.
            let _ = self.reopen();
        }
    }

    fn upgrade_tables(&mut self, from: u32) -> Result<(), DbError> {
        Ok(schema::upgrade(&self.db, from)?)
    }

    fn scan(&mut self, table: Table, _: Rows, visit: Visit<'_>) -> Result<(), DbError> {
        let order =
            if matches!(table, Table::Policies | Table::Journal) { "ORDER BY id" } else { "" };
        self.query(table, &format!("SELECT * FROM {} {order}", name(table)), [], visit)
    }

    fn find(&mut self, keys: Keys<'_>, visit: VisitAt<'_>) -> Result<(), DbError> {
        match keys {
            Keys::Slots(places) => self.find_each(
                Table::Slots,
                "SELECT * FROM slots WHERE position = ? AND policy = ? AND cause = ?",
                places.iter().map(|place| (place.position, place.policy, place.cause)),
                visit,
            ),
            Keys::KvEntries(keys) => self.find_each(
                Table::KvEntries,
                "SELECT * FROM notes WHERE key = ?",
                keys.iter().map(|key| [key]),
                visit,
            ),
            Keys::Records(kind, ids) => self.find_each(
                Table::Records,
                "SELECT * FROM purser_records WHERE kind = ? AND id = ?",
                ids.iter().map(|id| (kind as u8, id)),
                visit,
            ),
        }
    }

    fn select(&mut self, query: &Query, visit: Visit<'_>) -> Result<(), DbError> {
        self.query(Table::Records, query.sql, params_from_iter(&query.values), visit)
    }

    fn numbers(&mut self, query: &Query) -> Result<Vec<(i64, i64)>, DbError> {
        let mut select = self.db.prepare_cached(query.sql)?;
        let pairs = select.query_map(params_from_iter(&query.values), |row| row.try_into())?;
        Ok(pairs.collect::<Result<_, _>>()?)
    }

    fn measure_journal(&mut self, _: Rows) -> Result<Option<(Micros, usize)>, DbError> {
        let sql = "SELECT max(time), sum(length(stats) + length(increases)) FROM journal";
        let (time, bytes): (Option<_>, Option<i64>) =
            self.db.query_row(sql, [], |row| row.try_into())?;
        Ok(time.zip(bytes.map(|it| it as usize)))
    }

    fn count_kv_entries(&mut self) -> Result<usize, DbError> {
        let count: u32 = self.db.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))?;
        Ok(count as usize)
    }

    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError> {
        Ok(rows.iter().try_for_each(|row| rows::put(&self.db, row))?)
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
            Deletion::Records(kind, ids) => ids.iter().try_for_each(|id| {
                self.execute(
                    "DELETE FROM purser_records WHERE kind = ? AND id = ?",
                    (kind as u8, id),
                )
            }),
            Deletion::RecordsWhere(query) => {
                self.execute(query.sql, params_from_iter(&query.values))
            }
            Deletion::Totals => Table::OF_TOTALS
                .into_iter()
                .try_for_each(|it| self.execute(&format!("DELETE FROM {}", name(it)), [])),
        }
    }
}
