//! Why a controller cannot start.

use std::fmt::Debug;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
    #[error(
        "these must increase in this order, from above zero: --leader-elect-retry-period, \
         --leader-elect-renew-deadline, --leader-elect-lease-duration"
    )]
    ElectionTiming,
}
