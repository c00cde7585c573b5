//! What the store needs from a database, whichever it is. Every call blocks.

use purser_stats_core::{Corrupt, KvKey, Micros, Place, PolicyId, Row};

/// The format of the tables, the stored values and backups alike.
pub(super) const FORMAT: u32 = 1;

pub(super) trait Database {
    /// Everything else happens between this and [`commit`](Self::commit). Writers take turns, and
    /// a reader sees one moment.
    fn begin(&mut self, access: Access) -> Result<Begun, DbError>;

    /// Returns once the changes are on disk.
    fn commit(&mut self) -> Result<(), DbError>;

    /// Gives up the transaction, if there is one.
    fn abandon(&mut self);

    /// The journal comes in the order in which it was written.
    fn scan(&mut self, table: Table, rows: Rows, visit: Visit<'_>) -> Result<(), DbError>;

    /// The slots at these places, in order. `None` also where one was written for another period.
    fn slots(&mut self, places: &[Place]) -> Result<Vec<Option<Vec<u8>>>, DbError>;

    /// The values of these keys, in order.
    fn kv_entries(&mut self, keys: &[KvKey]) -> Result<Vec<Option<Vec<u8>>>, DbError>;

    fn count_kv_entries(&mut self) -> Result<usize, DbError>;

    /// Inserts or replaces. No key may come twice.
    fn put(&mut self, rows: &[Row<'_>]) -> Result<(), DbError>;

    fn delete(&mut self, deletion: Deletion<'_>) -> Result<(), DbError>;
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<(), DbError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

pub(super) struct Begun {
    /// The time by the database's clock, so that replicas agree.
    pub(super) now: Micros,
    /// What must be read again because others wrote since our last transaction.
    pub(super) changed: Option<Rows>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rows {
    All,
    /// The rows written since our last transaction. Slots and key-value entries cannot be asked for
    /// so.
    New,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Table {
    Policies,
    Senders,
    Slots,
    KvEntries,
    Journal,
}

impl Table {
    /// Policies come first, since other rows name them.
    pub(super) const ALL: [Self; 5] =
        [Self::Policies, Self::Senders, Self::Slots, Self::KvEntries, Self::Journal];
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Deletion<'a> {
    Sender(&'a str),
    /// A policy, with its slots.
    Policy(PolicyId),
    Journal,
    KvEntriesExpiredBy(Micros),
    Everything,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DbError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Column(#[from] rusqlite::types::FromSqlError),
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
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    /// The request is at fault and not the store, but its transaction must still be undone.
    #[error(transparent)]
    Request(#[from] super::StoreError),
}
