//! Takes audit events, over HTTP and from files.
//!
//! A request may have 64 MiB and 100,000 violations, and a file's line 16 MiB. What is malformed or
//! larger is left out and counted. Rotated files are read unless compressed or over six days old.

mod files;
mod http;

use std::sync::Arc;

use prometheus::IntCounterVec;
use purser_service::metrics::Metrics;
use purser_stats_core::history::Watermark;
use purser_stats_core::violations::{AuditBatch, AuditReader};
use tokio::sync::Semaphore;

use crate::sources::SourceSink;
use crate::store::StoreError;

/// Each is held in memory whole, and further ones wait.
const BODIES_AT_ONCE: usize = 2;

#[derive(Clone)]
pub(crate) struct AuditSink {
    source: SourceSink,
    bodies: Arc<Semaphore>,
    events: IntCounterVec,
}

impl AuditSink {
    pub(crate) fn new(source: SourceSink, metrics: &Metrics) -> prometheus::Result<Self> {
        let events = metrics.counters(
            "purser_stats_audit_events_total",
            "Audit events that were taken, or refused as malformed or too large.",
            &["outcome"],
        )?;
        Ok(Self { source, bodies: Semaphore::new(BODIES_AT_ONCE).into(), events })
    }

    fn reader(&self) -> AuditReader {
        AuditReader::new(self.source.cluster())
    }

    async fn commit(
        &self,
        batch: AuditBatch,
        progress: Option<Watermark>,
    ) -> Result<(), StoreError> {
        let AuditBatch { sightings, watched, taken, refused, problem } = batch;
        self.source.store().add_sightings(sightings, watched, progress).await?;
        self.events.with_label_values(&["taken"]).inc_by(taken);
        self.refuse(refused, problem.as_deref());
        Ok(())
    }

    fn refuse(&self, count: u64, problem: Option<&str>) {
        let refused = self.events.with_label_values(&["refused"]);
        if count > 0 && refused.get() == 0 {
            tracing::warn!(problem, "audit input is refused; later refusals are only counted");
        }
        refused.inc_by(count);
    }
}
