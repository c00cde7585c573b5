//! Why the service cannot start or go on.

use crate::store::OpenError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("the store's writer stopped")]
    WriterStopped,
    #[error("cannot write the past: {0}")]
    Backfill(String),
}
