//! The process's own metrics. Those of each quota are served by the gateway.

use prometheus::{IntCounter, IntCounterVec, IntGaugeVec};
use purser_controller::WatchCause;
use purser_quota_core::{KindReport, QuotaTracker, SyncState};
use purser_service::metrics::Metrics;

pub(crate) struct QuotaMetrics {
    pub(crate) writes: IntCounterVec,

    pub(crate) drifts: IntCounter,
    stalled: IntGaugeVec,
}

impl QuotaMetrics {
    pub(crate) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            writes: metrics.counters(
                "purser_quota_status_writes_total",
                "Updates of a quota's status, by result.",
                &["result"],
            )?,

            drifts: metrics.counter(
                "purser_quota_drifts_total",
                "Times that recorded and true usage were found to differ lastingly.",
            )?,
            stalled: metrics.gauges(
                "purser_quota_stalled_kinds",
                "Kinds that some quota names and that cannot be read, by cause.",
                &["cause"],
            )?,
        })
    }

    pub(crate) fn show_stalls(&self, tracker: &QuotaTracker) {
        let cause = |report: KindReport| match report.state {
            SyncState::Stale(error) => Some(error.cause),
            _ => None,
        };
        let stalled: Vec<_> = tracker.kinds().filter_map(cause).collect();
        for cause in WatchCause::ALL {
            let kinds = stalled.iter().filter(|it| **it == cause).count();
            self.stalled.with_label_values(&[cause.label()]).set(kinds as i64);
        }
    }
}
