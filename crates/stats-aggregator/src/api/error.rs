//! Every way that a call fails, and its gRPC code.

use purser_stats_core::{InvalidBatch, Refusal};
use tonic::{Code, Status};

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(transparent)]
    Batch(#[from] InvalidBatch),
    #[error("{0}")]
    Argument(&'static str),
    #[error("engine: is needed, since several have a policy of this name: {0:?}")]
    SeveralEngines(Vec<Box<str>>),
    #[error("cluster: is needed, since several have a policy of this name: {0:?}")]
    SeveralClusters(Vec<Box<str>>),
    #[error("another export or import is running; retry later")]
    BackupRunning,
    #[error("no stats have been reported for this policy")]
    NotFound,
    #[error("{0} watches are open; retry later")]
    TooManyWatches(usize),
    #[error("the client left the stream waiting for 30 s")]
    Stalled,
    #[error("no policy has this name; `purser stats --sort name` lists them")]
    NoSuchPolicy,
    #[error("policy: several have this name, so give it in full: {0:?}")]
    SeveralNames(Vec<Box<str>>),
    #[error("standing violations are not read; give the aggregator --watch-policy-reports")]
    ReportsNotWatched,
    #[error("standing violations cannot be read: {0}")]
    ReportsUnreadable(String),
    #[error("the server is shutting down; retry")]
    ShuttingDown,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let code = match &error {
            ApiError::Batch(_)
            | ApiError::Argument(_)
            | ApiError::SeveralNames(_)
            | ApiError::SeveralEngines(_)
            | ApiError::SeveralClusters(_) => Code::InvalidArgument,
            ApiError::NotFound | ApiError::NoSuchPolicy => Code::NotFound,
            ApiError::Stalled => Code::Aborted,
            ApiError::ReportsNotWatched => Code::FailedPrecondition,
            ApiError::TooManyWatches(_) | ApiError::BackupRunning => Code::ResourceExhausted,
            ApiError::ShuttingDown | ApiError::ReportsUnreadable(_) => Code::Unavailable,
            ApiError::Store(error) => match error {
                StoreError::BadBackup(_) => Code::InvalidArgument,
                StoreError::NotEmpty(_) => Code::FailedPrecondition,
                StoreError::Refused(Refusal::TooOld { .. }) | StoreError::BackupTooLarge => {
                    Code::OutOfRange
                }
                StoreError::Overloaded
                | StoreError::Refused(Refusal::TooManySenders)
                | StoreError::TooManyBaselines => Code::ResourceExhausted,
                StoreError::Failed(_) | StoreError::Closed | StoreError::LeaseLost => {
                    Code::Unavailable
                }
            },
        };
        Self::new(code, error.to_string())
    }
}
