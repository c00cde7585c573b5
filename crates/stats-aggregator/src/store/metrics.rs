//! The store's own metrics.

use prometheus::{Histogram, IntCounter, IntGauge};
use purser_service::metrics::Metrics;

#[derive(Clone)]
pub(crate) struct StoreMetrics {
    pub(super) commit_seconds: Histogram,
    pub(super) failures: IntCounter,
    pub(super) overflowed: IntCounter,
    pub(super) policies: IntGauge,
    pub(super) senders: IntGauge,
}

impl StoreMetrics {
    pub(crate) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            commit_seconds: metrics
                .timer("purser_stats_commit_duration_seconds", "How long group commits took.")?,
            failures: metrics
                .counter("purser_stats_store_failures_total", "Store operations that failed.")?,
            overflowed: metrics.counter(
                "purser_stats_overflowed_total",
                "Stats of policies past --max-policies.",
            )?,
            policies: metrics.gauge("purser_stats_policies", "Policies in the store.")?,
            senders: metrics
                .gauge("purser_stats_senders", "Senders whose sequences are remembered.")?,
        })
    }
}
