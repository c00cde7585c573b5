//! Carries one source's points into the store, and counts them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGaugeVec};
use purser_service::Shutdown;
use purser_service::metrics::Metrics;
use purser_stats_core::history::Watched;
use purser_stats_core::{
    Collector, KnownPolicies, Micros, Rejections, Source, SourceLease, Statuses,
};
use tokio::sync::watch;

use crate::store::{Store, StoreError};

/// Half of an exporter's usual timeout.
const POLICY_LIST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct SourceMetrics {
    points: IntCounterVec,
    pub(super) rounds: IntCounterVec,
    pub(super) up: IntGaugeVec,
    pub(super) targets: IntGaugeVec,
    pub(super) retired: IntCounter,
}

impl SourceMetrics {
    pub(super) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            points: metrics.counters(
                "purser_stats_points_total",
                "Points from sources: accepted, rejected as malformed, or shadowed by another source.",
                &["source", "outcome"],
            )?,
            rounds: metrics.counters(
                "purser_stats_source_rounds_total",
                "Times that this replica read a source.",
                &["source", "outcome"],
            )?,
            up: metrics.gauges(
                "purser_stats_source_up",
                "Whether the last round was whole. Only the replica that reads the source has it.",
                &["source"],
            )?,
            targets: metrics.gauges(
                "purser_stats_source_targets",
                "Processes that the last round expected, and that it reached.",
                &["source", "state"],
            )?,
            retired: metrics.counter(
                "purser_stats_retired_total",
                "Deleted policies whose figures were removed.",
            )?,
        })
    }
}

#[derive(Clone)]
pub(crate) struct SourceSink {
    pub(super) source: Source,
    pub(super) store: Store,
    pub(super) cluster: Arc<str>,
    /// How long this source may be silent before another speaks for its policies.
    pub(super) term: Duration,
    /// Held by whoever reads a source that every replica could.
    pub(super) lease: Option<SourceLease>,
    pub(super) policies: watch::Sender<Arc<KnownPolicies>>,
    /// Cancelled once `policies` has been looked for, or if it never will be.
    pub(super) policies_listed: Shutdown,
    /// When this replica last stored that a push had come.
    pub(super) push_noted: Arc<Mutex<Option<Instant>>>,
    pub(super) metrics: SourceMetrics,
}

impl SourceSink {
    pub(crate) fn cluster(&self) -> &Arc<str> {
        &self.cluster
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn term(&self) -> Duration {
        self.term
    }

    /// An empty record of when this source was read.
    pub(super) fn watched(&self) -> Watched {
        Watched::new(&self.cluster, self.source.name(), self.term.as_micros() as Micros)
    }

    /// Stores how a round went, for every replica to tell. The store logs its own failures.
    pub(super) async fn record(&self, problem: Option<String>) {
        if problem.is_none() {
            let _ = self.store.watch(self.watched()).await;
        }
        self.record_status(problem).await;
    }

    pub(crate) async fn record_status(&self, problem: Option<String>) {
        let (source, cluster, term) = (self.source, self.cluster.clone(), self.term);
        let record = move |statuses: &mut Statuses, now| {
            statuses.record(&cluster, source, problem.as_deref(), term, now);
        };
        let _ = self.store.change_statuses(record).await;
    }

    /// Stores that our cluster's Kyverno pushes, often enough for that never to lapse.
    pub(crate) async fn note_push(&self) {
        let is_due = {
            let mut noted = self.push_noted.lock();
            noted.take_if(|noted| noted.elapsed() > self.term / 8);
            let is_due = noted.is_none();
            noted.get_or_insert_with(Instant::now);
            is_due
        };
        if is_due {
            self.record(None).await;
        }
    }

    /// Runs `collect` off the async threads, and commits what it gathered unless it fails.
    pub(crate) async fn commit<T: Send + 'static, E: Send + 'static>(
        &self,
        collect: impl FnOnce(&mut Collector<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<Result<(T, Rejections), E>, StoreError> {
        let (source, cluster, term) = (self.source, self.cluster.clone(), self.term);
        // The first push after a start carries all that happened meanwhile, and needs the settings.
        let _ = tokio::time::timeout(POLICY_LIST_TIMEOUT, self.policies_listed.cancelled()).await;
        let policies = self.policies.borrow().clone();
        let collected = tokio::task::spawn_blocking(move || {
            let mut collector = Collector::new(source, &cluster, term, &policies);
            collect(&mut collector).map(|value| (value, collector.finish()))
        });
        let (value, (samples, rejections)) =
            match collected.await.map_err(|_| StoreError::Closed)? {
                Ok(collected) => collected,
                Err(error) => return Ok(Err(error)),
            };
        let accepted = samples.points();
        let shadowed =
            if samples.is_empty() { 0 } else { self.store.observe(samples, self.lease).await? };
        let points = |outcome| self.metrics.points.with_label_values(&[source.name(), outcome]);
        if rejections.points > 0 && points("rejected").get() == 0 {
            let (source, first) = (source.name(), &rejections.first);
            tracing::warn!(
                source,
                first,
                "malformed points are rejected; later ones are only counted"
            );
        }
        points("accepted").inc_by(accepted - shadowed);
        points("shadowed").inc_by(shadowed);
        points("rejected").inc_by(rejections.points);
        Ok(Ok((value, rejections)))
    }
}
