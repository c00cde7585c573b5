use std::time::Duration;

use purser_service::error_chain;

/// Why a run failed. Every failure is retried; any error converts into one with `?`.
#[derive(Debug)]
pub struct Failure {
    pub(super) message: String,
    pub(super) ignorable: bool,
    pub(super) wait_at_least: Duration,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ignorable: false, wait_at_least: Duration::ZERO }
    }

    /// A failure that is part of normal work, and so is logged at debug level only.
    pub fn ignorable(message: impl Into<String>) -> Self {
        Self { ignorable: true, ..Self::new(message) }
    }

    /// A conflict from the API server is ignorable, and its `Retry-After` is obeyed.
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut failure = Self::new(error_chain(error));
        for cause in std::iter::successors(Some(error), |error| error.source()) {
            if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
                let seconds =
                    status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                // The API server's flow control answers in plain text, with no details.
                let floor = u32::from(status.code == 429);
                failure.wait_at_least = Duration::from_secs(seconds.max(floor).into());
                failure.ignorable = status.is_conflict();
            }
        }
        failure
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::of(&error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_api(reason: &str, code: u16) -> Failure {
        kube::Error::Api(kube::core::Status::failure("refused", reason).with_code(code).boxed())
            .into()
    }

    #[test]
    fn api_errors_are_told_apart() {
        assert!(from_api("Conflict", 409).ignorable);
        assert!(!from_api("Forbidden", 403).ignorable);
        assert_eq!(from_api("TooManyRequests", 429).wait_at_least, Duration::from_secs(1));
        assert_eq!(from_api("Forbidden", 403).wait_at_least, Duration::ZERO);
    }
}
