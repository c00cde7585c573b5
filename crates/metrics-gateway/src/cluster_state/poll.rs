use parking_lot::Mutex;
use purser_health_core::UnixSeconds;

/// How something that cannot be watched fared when it was last asked.
pub(crate) struct Poll {
    pub(crate) name: &'static str,
    outcome: Mutex<Option<Result<(), String>>>,
}

impl Poll {
    pub(super) fn new(name: &'static str) -> Self {
        Self { name, outcome: Mutex::new(None) }
    }

    /// `None` before the first try has ended.
    pub(crate) fn outcome(&self) -> Option<Result<(), String>> {
        self.outcome.lock().clone()
    }

    pub(super) fn note<T>(&self, result: Result<T, String>) -> Option<T> {
        let outcome = result.as_ref().map(drop).map_err(String::clone);
        let is_news = self.outcome.lock().replace(outcome.clone()).as_ref() != Some(&outcome);
        if let (Err(error), true) = (outcome, is_news) {
            tracing::warn!(poll = self.name, error, "a poll failed; retrying");
        }
        result.ok()
    }
}

pub(crate) fn now() -> UnixSeconds {
    jiff::Timestamp::now().as_second()
}
