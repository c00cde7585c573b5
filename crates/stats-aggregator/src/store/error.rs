use std::path::PathBuf;

use purser_stats_core::Refusal;

/// Why the store could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    // The value is not repeated, since a database URL may hold a password.
    #[error("--store must be sqlite://PATH")]
    Url,
    #[error("{} is not a purser store, and was left untouched", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} has store format {found} and this release reads up to {known}; it was left untouched, so run a newer release",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{} is in use by another process; a SQLite store has one writer", .0.display())]
    InUse(PathBuf),
    #[error("cannot open the store {}", path.display())]
    Other { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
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
}
