//! What the API needs from a database, whichever it is.

mod error;
mod sqlite;

use std::sync::Arc;

use futures::future::BoxFuture;
use prometheus::{Histogram, IntCounter, IntGauge};
use purser_service::metrics::Metrics;
use purser_stats_core::{Admission, Batch, Cause, Micros, Policy, PolicyKey, Tally, Window};

pub use self::error::OpenError;
pub(crate) use self::error::StoreError;

#[tonic::async_trait]
pub(crate) trait Store: Send + Sync {
    /// Takes the batch at once, so that calls keep their order, and resolves after its commit.
    fn report(&self, batch: Batch) -> BoxFuture<'static, Result<Admission, StoreError>>;

    /// Every policy, in no particular order.
    async fn policies(&self) -> Result<Vec<Policy>, StoreError>;

    /// The policies that still exist, in the order given. Each record is consistent in itself and
    /// holds every acknowledged report. Ask for a few hundred at most.
    async fn read(
        &self,
        keys: Vec<Arc<PolicyKey>>,
        parts: Vec<Part>,
    ) -> Result<Vec<Record>, StoreError>;

    /// False if there was no such policy.
    async fn remove(&self, key: Arc<PolicyKey>) -> Result<bool, StoreError>;

    /// Resolves once the loop that takes reports has had a turn. Liveness rests on this, so it must
    /// not wait for a remote database.
    async fn heartbeat(&self);

    /// Resolves if the store can never work again.
    async fn stopped(&self);

    async fn close(&self);
}

pub(crate) type Part = (Cause, Window);

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) policy: Policy,
    pub(crate) read_at: Micros,
    /// Parts in which nothing was reported are left out. Only totals have breakdowns.
    pub(crate) parts: Vec<(Part, Tally)>,
}

impl Record {
    pub(crate) fn part(&self, wanted: Part) -> Option<&Tally> {
        self.parts.iter().find(|(part, _)| *part == wanted).map(|(_, tally)| tally)
    }
}

#[derive(Clone)]
pub(crate) struct Meters {
    commit_seconds: Histogram,
    failures: IntCounter,
    overflowed: IntCounter,
    policies: IntGauge,
    senders: IntGauge,
}

impl Meters {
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

pub(crate) async fn open(
    url: &str,
    max_policies: usize,
    meters: Meters,
) -> Result<Arc<dyn Store>, OpenError> {
    match url.strip_prefix("sqlite://") {
        Some(path) if !path.is_empty() => {
            Ok(Arc::new(sqlite::SqliteStore::open(path.into(), max_policies, meters).await?))
        }
        _ => Err(OpenError::Url),
    }
}
