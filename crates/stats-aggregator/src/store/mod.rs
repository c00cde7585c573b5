//! Keeps the figures, on SQLite or PostgreSQL. All but the SQL is the same for both.

mod database;
mod error;
mod handle;
mod history;
mod location;
mod metrics;
mod postgres;
mod reading;
mod record_sql;
mod sqlite;
mod state;
#[cfg(test)]
mod tests;
mod writer;

pub use self::error::OpenError;
pub(crate) use self::error::StoreError;
pub(crate) use self::handle::Store;
pub(crate) use self::metrics::StoreMetrics;
pub(crate) use self::reading::{Part, Reading};
pub(crate) use self::state::{Backup, MAX_BACKUP_BYTES, Selected, StoreOptions, UsageReport};
