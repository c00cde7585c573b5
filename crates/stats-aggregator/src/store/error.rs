use std::path::PathBuf;

use purser_stats_core::Refusal;

/// Why the store could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    // The value is not repeated, since a database URL may hold a password.
    #[error("--store must be sqlite://PATH or postgres://USER@HOST/DATABASE")]
    Url,
    #[error("--store is not a usable PostgreSQL URL: {0}")]
    PostgresUrl(String),
    #[error("{} is not a purser store, and was left untouched", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} has store format {found} and this release reads up to {known}; it was left untouched, so run a newer release",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{} is in use by another process; a SQLite store has one writer", .0.display())]
    InUse(PathBuf),
    #[error("cannot open the store {place}")]
    Other { place: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot start the store's thread")]
    Thread(#[source] Box<dyn std::error::Error + Send + Sync>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("more reports are waiting than the store can take; retry later")]
    Overloaded,
    #[error("the store failed, so retry later: {0}")]
    Failed(String),
    #[error("the store is closed")]
    Closed,
    #[error("another replica has taken over this source")]
    LeaseLost,
    #[error("the store holds as many baselines as it may; retry later")]
    TooManyBaselines,
    #[error(
        "the store holds {0} policies or their history, and is only overwritten when told to replace them"
    )]
    NotEmpty(usize),
    #[error("the backup {0}")]
    BadBackup(String),
    #[error("a backup holds at most 1 GiB")]
    BackupTooLarge,
}
