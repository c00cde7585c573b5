//! The store's own metrics.

use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use purser_service::metrics::Metrics;

#[derive(Clone)]
pub(crate) struct StoreMetrics {
    pub(super) commit_seconds: Histogram,
    pub(super) failures: IntCounter,
    pub(super) overflowed: IntCounter,
    pub(super) policies: IntGauge,
    pub(super) senders: IntGauge,
    pub(super) damage: IntGauge,
    pub(super) history_bytes: IntGaugeVec,
    pub(super) trims: IntCounterVec,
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
            damage: metrics.gauge(
                "purser_stats_damage",
                "Losses in the store that were found within the last day.",
            )?,
            history_bytes: metrics.gauges(
                "purser_stats_history_bytes",
                "About what each kind of record takes in the store.",
                &["kind"],
            )?,
            trims: metrics.counters(
                "purser_stats_history_trims_total",
                "Times that old records were dropped for lack of space.",
                &["kind"],
            )?,
            policies: metrics.gauge("purser_stats_policies", "Policies in the store.")?,
            senders: metrics
                .gauge("purser_stats_senders", "Senders whose sequences are remembered.")?,
        })
    }
}
