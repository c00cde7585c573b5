//! Checks reports, hands them to the store, and answers after the commit.

use std::sync::Arc;
use std::time::SystemTime;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use prometheus::{IntCounter, IntCounterVec};
use purser_proto::stats::v1::{ReportRequest, ReportResponse};
use purser_service::metrics::Metrics;
use purser_service::{Caller, Shutdown};
use purser_stats_core::{Batch, Receipt, Refusal};
use tonic::{Status, Streaming};

use super::error::ApiError;
use super::{range, stat};
use crate::store::{Store, StoreError};

/// Past this, a stream is slowed by HTTP/2's flow control.
const STREAM_BATCHES_IN_FLIGHT: usize = 16;

#[derive(Clone)]
pub(super) struct Ingest {
    store: Store,
    /// The cluster of reports that name none.
    cluster: Arc<str>,
    batches: IntCounterVec,
    stats: IntCounter,
}

impl Ingest {
    pub(super) fn new(store: Store, cluster: &str, metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            store,
            cluster: cluster.into(),
            batches: metrics.counters(
                "purser_stats_batches_total",
                "Reported batches, by outcome.",
                &["outcome"],
            )?,
            stats: metrics
                .counter("purser_stats_stored_total", "Stats that were stored and acknowledged.")?,
        })
    }

    pub(super) fn cluster(&self) -> &str {
        &self.cluster
    }

    /// Frees the decoded request before the wait for the commit.
    pub(super) fn submit(
        &self,
        request: ReportRequest,
        caller: Option<&Caller>,
    ) -> Result<impl Future<Output = Result<ReportResponse, ApiError>> + use<>, ApiError> {
        let (sequence, count) = (request.sequence, request.stats.len() as u32);
        let cluster = if request.cluster.is_empty() { &*self.cluster } else { &request.cluster };
        let mut batch =
            Batch::new(&request.sender, sequence, request.stats.iter().map(stat::from_message))
                .and_then(|batch| batch.in_cluster(cluster))
                .inspect_err(|_| self.batches.with_label_values(&["invalid"]).inc())?;
        let now = range::micros(SystemTime::now().into());
        batch
            .violations
            .extend(request.stats.iter().filter_map(|it| stat::violation(it, cluster, now)));
        if let Some(caller) = caller {
            batch.scope_sender(caller.id());
        }
        let (committed, ingest) = (self.store.report(batch), self.clone());
        Ok(async move {
            let receipt = committed.await;
            ingest.batches.with_label_values(&[outcome_label(&receipt)]).inc();
            let duplicate = receipt? == Receipt::Duplicate;
            let counted = if duplicate { 0 } else { count };
            ingest.stats.inc_by(counted.into());
            Ok(ReportResponse { sequence, duplicate, counted })
        })
    }

    /// Nothing that follows an invalid batch is stored.
    pub(super) fn stream(
        self,
        requests: Streaming<ReportRequest>,
        caller: Option<Caller>,
        shutdown: Shutdown,
    ) -> BoxStream<'static, Result<ReportResponse, Status>> {
        let submitted = stream::try_unfold(
            (self, requests, caller, shutdown),
            async |(ingest, mut requests, caller, shutdown)| {
                let next = shutdown
                    .run_until_cancelled(requests.message())
                    .await
                    .ok_or(ApiError::ShuttingDown)?;
                let Some(request) = next? else { return Ok::<_, Status>(None) };
                Ok(Some((
                    ingest.submit(request, caller.as_ref())?.err_into::<Status>(),
                    (ingest, requests, caller, shutdown),
                )))
            },
        );
        // Not `try_buffered`, whose error would overtake the answers to earlier batches.
        submitted.map(async |reply| reply?.await).buffered(STREAM_BATCHES_IN_FLIGHT).boxed()
    }
}

fn outcome_label(receipt: &Result<Receipt, StoreError>) -> &'static str {
    match receipt {
        Ok(Receipt::New) => "stored",
        Ok(Receipt::Duplicate) => "duplicate",
        Err(StoreError::Refused(Refusal::TooOld { .. })) => "too_old",
        Err(StoreError::Refused(Refusal::TooManySenders)) => "too_many_senders",
        Err(StoreError::Overloaded) => "overloaded",
        Err(_) => "failed",
    }
}
