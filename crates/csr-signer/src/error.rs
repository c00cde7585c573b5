//! Why the service cannot start or go on.

use purser_transport::FileError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Flags(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error(transparent)]
    Controller(#[from] purser_controller::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
}
