//! Writes a past into a new store, for `purser up --demo`. The API stamps each report with the present.

use purser_proto::stats::v1::{PolicyStat, ReportUsageRequest, TimeRange};
use purser_service::error_chain;
use purser_service::metrics::Metrics;
use purser_stats_core::Batch;

use super::{RecordApi, range, stat};
use crate::store::{Store, StoreMetrics};
use crate::{Error, Flags, history};

/// What was reported in one stretch of time, which lies within one hour of the clock.
pub struct PastReports {
    pub range: TimeRange,
    pub stats: Vec<PolicyStat>,
    pub usage: Vec<purser_proto::stats::v1::Usage>,
}

/// The stretches come in order. Time between two of them becomes a gap.
pub async fn backfill(flags: Flags, past: impl Iterator<Item = PastReports>) -> Result<(), Error> {
    let (options, metrics) =
        (flags.history.options(flags.max_policies), StoreMetrics::new(&Metrics::default())?);
    let store = Store::open(&flags.store, options, metrics).await?;
    for reports in past {
        add(&store, reports).await.map_err(|error| Error::Backfill(error_chain(&*error)))?;
    }
    store.close().await;
    Ok(())
}

async fn add(
    store: &Store,
    PastReports { range, stats, usage }: PastReports,
) -> Result<(), Box<dyn std::error::Error>> {
    let times = range::from_message(range)?;
    let mut batch = Batch::new("", 0, stats.iter().map(stat::from_message))?;
    batch.violations.extend(stats.iter().filter_map(|it| stat::violation(it, "", times.since)));
    let mut running = history::running();
    running.add_range(times);
    store.report_at(batch, running, times).await?;
    let request = ReportUsageRequest { range: Some(range), usage, ..Default::default() };
    Ok(RecordApi::new(store.clone(), "").add_usage(request).await.map(drop)?)
}
