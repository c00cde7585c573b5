//! The `purser_webhook_*` families. The API server counts every call, so all are exact.

use purser_api_helpers::FiguresExt;
use purser_proto::stats::v1::Figures;

use super::times::add_times;
use crate::exposition::{Family, Labels};

pub(super) struct Webhooks(pub(super) [Family; 5]);

impl Webhooks {
    pub(super) fn new() -> Self {
        Self([
            Family::counter("purser_webhook_calls_total", "Calls to the admission webhook."),
            Family::counter(
                "purser_webhook_blocked_total",
                "Requests that the webhook refused, or that failed closed on it.",
            ),
            Family::counter("purser_webhook_errors_total", "Calls that failed or timed out."),
            Family::counter(
                "purser_webhook_failed_open_total",
                "Failed calls after which the request was let through.",
            ),
            Family::histogram("purser_webhook_duration_seconds", "Time that calls took."),
        ])
    }

    pub(super) fn add(&mut self, labels: &Labels, figures: &Figures) {
        let [calls, blocked, errors, failed_open, duration] = &mut self.0;
        calls.sample(labels, figures.evaluations());
        blocked.sample(labels, figures.blocked());
        errors.sample(labels, figures.errors());
        failed_open.sample(labels, figures.failed_open());
        if let Some((_, latency)) = figures.phases().next() {
            add_times(duration, labels, latency);
        }
    }
}
