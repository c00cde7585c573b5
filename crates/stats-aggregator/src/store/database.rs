//! What the store needs from a database, whichever it is. Every call blocks.

use purser_stats_core::history::RecordKind;
use purser_stats_core::migration::FORMAT;
use purser_stats_core::{Corrupt, KvKey, Micros, Place, PolicyId, Row};

use super::record_sql::Query;

pub(super) trait Database {
    /// Everything else happens between this and [`commit`](Self::commit). Writers take turns, and
    /// a reader sees one moment.
    fn begin(&mut self, access: Access) -> Result<Begun, DbError>;

    /// Returns once the changes are on disk.
    fn commit(&mut self) -> Result<(), DbError>;

    /// Gives up the transaction, if there is one.
    fn abandon(&mut self);

    /// Mends the database after a failure that says that it is damaged, and would otherwise recur.
    fn recover(&mut self, _: &DbError) {}

    /// Brings the tables from an older format to this one. Their values are the caller's job.
    fn upgrade_tables(&mut self, from: u32) -> Result<(), DbError>;

    /// The journal comes in the order in which it was written.
    fn scan(&mut self, table: Table, rows: Rows, visit: Visit<'_>) -> Result<(), DbError>;

    /// Visits the rows that exist, each with the place of its key.
    fn find(&mut self, keys: Keys<'_>, visit: VisitAt<'_>) -> Result<(), DbError>;

    /// Runs a query for whole records.
    fn select(&mut self, query: &Query, visit: Visit<'_>) -> Result<(), DbError>;

    /// Runs a query for pairs of numbers.
    fn numbers(&mut self, query: &Query) -> Result<Vec<(i64, i64)>, DbError>;

    /// The latest time and the size of part of the journal, unless it is empty.
    fn measure_journal(&mut self, rows: Rows) -> Result<Option<(Micros, usize)>, DbError>;

    fn count_kv_entries(&mut self) -> Result<usize, DbError>;

    /// Inserts or replaces. No key may come twice.
    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError>;

    fn delete(&mut self, deletion: Deletion<'_>) -> Result<(), DbError>;
}

/// Takes a row, and whether it matches its stored checksum.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Row<'_>, bool) -> Result<(), DbError>;
pub(super) type VisitAt<'a> = &'a mut dyn FnMut(usize, Row<'_>, bool);

#[derive(Clone, Copy)]
pub(super) enum Keys<'a> {
    /// Finds them whatever period they were written for, since that too may be damaged.
    Slots(&'a [Place]),
    KvEntries(&'a [KvKey]),
    Records(RecordKind, &'a [i64]),
}

impl Keys<'_> {
    pub(super) fn table_and_count(self) -> (Table, usize) {
        match self {
            Self::Slots(places) => (Table::Slots, places.len()),
            Self::KvEntries(keys) => (Table::KvEntries, keys.len()),
            Self::Records(_, ids) => (Table::Records, ids.len()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Begun {
    /// The time by the database's clock, so that replicas agree.
    pub(super) now: Micros,
    /// That of the tables, which is this release's or older.
    pub(super) format: u32,
    /// What must be read again because others wrote since our last transaction.
    pub(super) changed: Option<Rows>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rows {
    All,
    /// The rows written after this version of the store. Only policies, senders and the journal can
    /// be asked for so.
    After(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Table {
    Policies,
    Senders,
    Slots,
    KvEntries,
    Journal,
    Records,
}

impl Table {
    /// All but the records. Policies come first, since other rows name them.
    pub(super) const OF_TOTALS: [Self; 5] =
        [Self::Policies, Self::Senders, Self::Slots, Self::KvEntries, Self::Journal];
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Deletion<'a> {
    Sender(&'a str),
    /// A policy, with its slots.
    Policy(PolicyId),
    Journal,
    KvEntriesExpiredBy(Micros),
    Records(RecordKind, &'a [i64]),
    /// By a statement of [`record_sql`](super::record_sql).
    RecordsWhere(&'a Query),
    /// Everything but the records.
    Totals,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DbError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
    #[error("PostgreSQL did not answer in time")]
    Timeout,
    #[error("PostgreSQL is away: {0}")]
    Away(String),
    #[error("{0}")]
    Settings(String),
    #[error(
        "it has store format {0} and this release reads up to {FORMAT}; it was left untouched, so run a newer release"
    )]
    Newer(u32),
    #[error("it has store format {0}, and has not been migrated yet")]
    Older(u32),
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    /// The request is at fault and not the store, but its transaction must still be undone.
    #[error(transparent)]
    Request(#[from] super::StoreError),
}
