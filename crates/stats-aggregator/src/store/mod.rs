//! Keeps the figures, on SQLite or PostgreSQL. All but the SQL is the same for both.

mod database;
mod error;
mod handle;
mod ledger;
mod postgres;
mod sqlite;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;

use prometheus::{Histogram, IntCounter, IntGauge};
use purser_service::metrics::Metrics;
use purser_stats_core::{Cause, Micros, Policy, Tally, Window};

use self::database::{Access, Database, Fault};
pub use self::error::OpenError;
pub(crate) use self::error::StoreError;
pub(crate) use self::handle::Store;
use self::ledger::Ledger;
pub(crate) use self::ledger::{Backup, MAX_BACKUP_BYTES};

pub(crate) type Part = (Cause, Window);

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) policy: Policy,
    pub(crate) read_at: Micros,
    /// Its source is down.
    pub(crate) is_behind: bool,
    /// Parts in which nothing was reported are left out. Only totals have breakdowns.
    pub(crate) parts: Vec<(Part, Tally)>,
}

impl Record {
    pub(crate) fn part(&self, wanted: Part) -> Option<&Tally> {
        self.parts.iter().find(|(part, _)| *part == wanted).map(|(_, tally)| tally)
    }
}

#[derive(Clone)]
pub(crate) struct Meters {
    commit_seconds: Histogram,
    failures: IntCounter,
    overflowed: IntCounter,
    policies: IntGauge,
    senders: IntGauge,
}

impl Meters {
    pub(crate) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            commit_seconds: metrics
                .timer("purser_stats_commit_duration_seconds", "How long group commits took.")?,
            failures: metrics
                .counter("purser_stats_store_failures_total", "Store operations that failed.")?,
            overflowed: metrics.counter(
                "purser_stats_overflowed_total",
                "Stats of policies past --max-policies.",
            )?,
            policies: metrics.gauge("purser_stats_policies", "Policies in the store.")?,
            senders: metrics
                .gauge("purser_stats_senders", "Senders whose sequences are remembered.")?,
        })
    }
}

enum Location {
    Sqlite(PathBuf),
    Postgres(Box<postgres::Settings>),
}

impl Location {
    fn parse(url: &str) -> Result<Self, OpenError> {
        // A URL that comes from a Secret keeps the line end and the mark of its file.
        let url = purser_text_core::decode(url.as_bytes());
        let url = url.trim();
        match url.split_once("://") {
            Some(("sqlite", path)) if !path.is_empty() => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", _)) => {
                let settings = postgres::Settings::parse(url, std::env::var("PGPASSWORD").ok());
                Ok(Self::Postgres(settings.map_err(OpenError::PostgresUrl)?.into()))
            }
            _ => Err(OpenError::Url),
        }
    }

    /// A server that is away is no error, since replicas must outlast that at any other time too.
    fn open(self, max_policies: usize, meters: Meters) -> Result<Ledger, OpenError> {
        let (place, db): (_, Box<dyn Database>) = match self {
            Self::Sqlite(path) => {
                (path.display().to_string(), Box::new(sqlite::Sqlite::open(&path)?))
            }
            Self::Postgres(settings) => {
                (settings.describe(), Box::new(postgres::Postgres::new(*settings)))
            }
        };
        let mut ledger = Ledger::new(db, max_policies, meters);
        match ledger.transact(Access::Read, |_, _| Ok(())) {
            Ok(()) | Err(Fault::Away(_) | Fault::Timeout) => Ok(ledger),
            Err(fault) => Err(OpenError::Other { place, source: fault.into() }),
        }
    }
}
