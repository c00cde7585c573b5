//! Why the service cannot start or go on.

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error(transparent)]
    Controller(#[from] purser_controller::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
    #[error("--strict-quotas has no effect without --resource-quotas=manage")]
    StrictWithoutManage,
}
