//! What the scrape, the page and the API share.

use std::sync::Arc;

use axum::http::StatusCode;
use prometheus::IntCounter;
use purser_service::metrics::Metrics;
use purser_service::{Service, StatusHandle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cluster_state::ClusterState;
use crate::outbox::Outbox;
use crate::sources::SourceService;

/// Each holds a whole answer in memory and makes every source work.
const MAX_SCRAPES: usize = 32;

pub(crate) struct Gateway {
    pub(crate) sources: Vec<SourceService>,
    pub(crate) cluster: Option<ClusterState>,
    pub(crate) max_series: usize,
    pub(crate) status: StatusHandle,
    pub(crate) metrics: Metrics,
    pub(crate) outbox: Outbox,
    turns: Arc<Semaphore>,
    refused: IntCounter,
}

impl Gateway {
    pub(crate) fn new(
        service: &Service,
        sources: Vec<SourceService>,
        cluster: Option<ClusterState>,
        max_series: usize,
    ) -> Self {
        Self {
            sources,
            cluster,
            max_series,
            status: service.status.clone(),
            metrics: service.metrics.clone(),
            outbox: Outbox::new(service.refusals("unread_answers")),
            turns: Arc::new(Semaphore::new(MAX_SCRAPES)),
            refused: service.refusals("scrapes"),
        }
    }

    /// A turn to build a scrape or a page. It is not held while a slow client reads the answer.
    pub(crate) fn admit(&self) -> Result<OwnedSemaphorePermit, (StatusCode, &'static str)> {
        self.turns.clone().try_acquire_owned().map_err(|_| {
            self.refused.inc();
            (StatusCode::SERVICE_UNAVAILABLE, "too many scrapes are under way; try again\n")
        })
    }
}
