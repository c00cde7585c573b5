//! The process's own metrics. Those of each ClusterQuota are served by the gateway.

use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec};
use purser_service::metrics::Metrics;
use purser_stats_client::Outcome;

#[derive(Clone)]
pub(super) struct WebhookMetrics {
    reviews: HistogramVec,
    ledger_writes: IntCounterVec,
}

impl WebhookMetrics {
    pub(super) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            reviews: metrics.timers(
                "purser_cluster_quota_review_duration_seconds",
                "How long the webhook took to decide, by result.",
                &["result"],
            )?,
            ledger_writes: metrics.counters(
                "purser_cluster_quota_ledger_writes_total",
                "Writes of a ClusterQuota's ledger, by result.",
                &["result"],
            )?,
        })
    }

    pub(super) fn review(&self, outcome: Outcome, took: Duration) {
        let result = match outcome {
            Outcome::Pass => "pass",
            Outcome::Fail => "fail",
            Outcome::Warn => "warn",
            Outcome::Skip => "skip",
            _ => "error",
        };
        self.reviews.with_label_values(&[result]).observe(took.as_secs_f64());
    }

    pub(super) fn ledger_write(&self, result: &'static str) {
        self.ledger_writes.with_label_values(&[result]).inc();
    }
}
